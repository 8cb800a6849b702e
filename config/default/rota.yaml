# Generated from charts/rota by `make generate`. Change the chart's templates, not this file.
---
# Source: rota/templates/manager.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rota
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: rota
      app.kubernetes.io/instance: "rota"
---
# Source: rota/templates/manager.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rota
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
---
# Source: rota/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rota-manager
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [5spot.finos.org]
    resources: [scheduledmachines]
    verbs: [get, list, watch, patch]
  - apiGroups: [5spot.finos.org]
    resources: [scheduledmachines/status]
    verbs: [patch]
  - apiGroups: [5spot.finos.org]
    resources: [scheduledmachines/finalizers]
    verbs: [update]
  - apiGroups: [rota.dev]
    resources: [schedules, calendars]
    verbs: [list, watch]
  - apiGroups: [rota.dev]
    resources: [hosts, workloadclusters]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [rota.dev]
    resources: [workloadclusters/status]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list, watch]
  # Bootstrap and infrastructure objects, whose kinds the specs name.
  - apiGroups:
      - bootstrap.cluster.x-k8s.io
      - infrastructure.cluster.x-k8s.io
      - k0smotron.io
    resources: ["*"]
    verbs: [get, create, delete]
  # Gates.
  - apiGroups: [spotschedules.5spot.finos.org]
    resources: ["*"]
    verbs: [list, watch]
  - apiGroups: [addons.projectcapsule.dev]
    resources: [changewindows]
    verbs: [list, watch]
  # Workload clusters' kubeconfigs.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Source: rota/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rota-crds
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
rules:
  # The check at start-up that none is older than the binary.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - calendars.rota.dev
      - changewindows.addons.projectcapsule.dev
      - hosts.rota.dev
      - multikubernetesclusterplacements.orchestra.multicluster.x-k8s.io
      - scheduledmachines.5spot.finos.org
      - schedules.rota.dev
      - workloadclusters.rota.dev
    verbs: [get]
---
# Source: rota/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rota-manager
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rota-manager
subjects:
  - kind: ServiceAccount
    name: rota
    namespace: "rota-system"
---
# Source: rota/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rota-crds
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rota-crds
subjects:
  - kind: ServiceAccount
    name: rota
    namespace: "rota-system"
---
# Source: rota/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rota-leases
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
---
# Source: rota/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rota-leases
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: rota-leases
subjects:
  - kind: ServiceAccount
    name: rota
    namespace: "rota-system"
---
# Source: rota/templates/manager.yaml
apiVersion: v1
kind: Service
metadata:
  name: rota-metrics
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
spec:
  # Each replica has its own figures, so there is no use for one address.
  clusterIP: None
  selector:
    app.kubernetes.io/name: rota
    app.kubernetes.io/instance: "rota"
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# Source: rota/templates/manager.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rota
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 3
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: rota
      app.kubernetes.io/instance: "rota"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: rota
        app.kubernetes.io/name: rota
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: rota
      # A Service's variables could be taken for rota's own, which begin with ROTA_ too.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: "rota:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --namespace=$(POD_NAMESPACE)
            - --replica=$(POD_NAME)
            - --listen=0.0.0.0:8080
            - --shards=32
            - --discover=all
            - --log-level=info
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - name: ROTA_AGENT_IMAGE
              value: "rota:0.1.0"
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 64Mi
      topologySpreadConstraints:
        - topologyKey: "kubernetes.io/hostname"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: rota
              app.kubernetes.io/instance: "rota"
        - topologyKey: "topology.kubernetes.io/zone"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: rota
              app.kubernetes.io/instance: "rota"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
---
# Source: rota/templates/flow-schema.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: rota-leases
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
spec:
  # Kubernetes' own level for elections, so no seats are taken from any other.
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: rota
            namespace: "rota-system"
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["rota-system"]
          verbs: ["*"]
