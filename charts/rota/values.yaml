image:
  # Required: where you pushed the image that `make image` builds.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  # sha256:..., which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
# The node agent's image, as workload clusters pull it. The default is the image above.
agentImage: ""

replicas: 3
shards: 32

# Serve only these namespaces, and hold no rights in any other. They must exist. Empty means all.
watchNamespaces: []
# Which kubeconfig Secrets get a WorkloadCluster by themselves: all, or needed.
discover: all
# More API groups for bootstrap and infrastructure objects, such as [example.com].
providerGroups: []
# More kinds that may be a gate, such as [{group: example.com, kind: Tariff, resource: tariffs}].
gateKinds: []

changeWindows:
  enabled: false
placements:
  enabled: false
# Namespaces whose clusters the change windows and placements of any namespace may use.
inventoryNamespaces: []

logLevel: info
# Where probes and metrics are served. In an IPv6 cluster, "[::]".
listenAddress: 0.0.0.0
# More flags for `rota run`, such as [--join-timeout=40m].
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

crds:
  # They are upgraded with the release, and stay when it is uninstalled.
  install: true
flowSchema:
  # Keeps Lease renewals out of the queues that a busy API server makes rota's other requests wait in.
  enabled: true
networkPolicy:
  # Lets only the peers in `from` reach the metrics. With none, nothing may.
  enabled: false
  from: []
serviceAccount:
  annotations: {}

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# There is no CPU limit, since a throttled replica renews its Lease late.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
affinity: {}
# The replicas are spread over each of these where there is room.
spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]
podLabels: {}
podAnnotations: {}
