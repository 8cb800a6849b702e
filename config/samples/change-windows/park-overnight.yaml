# Scales the Deployments in the namespace dev to zero on week nights and at the weekend, in every staging cluster, and
# gives each its size back in the morning. Apply parker.yaml in those clusters first.
apiVersion: addons.projectcapsule.dev/v1alpha1
kind: ChangeWindow
metadata:
  name: park-overnight
spec:
  clusterSelector:
    matchLabels: {fleet: staging}
  schedules:
    - {name: nights, cron: "0 20 * * mon-fri", duration: 11h, timeZone: Europe/Berlin}
    - {name: weekend, cron: "0 6 * * sat", duration: 49h, timeZone: Europe/Berlin}
  namespaceSelectors:
    - matchLabels: {kubernetes.io/metadata.name: dev}
  targets:
    - {name: deployments, apiVersion: apps/v1, kind: Deployment}
  serviceAccount: {namespace: dev, name: parker}
  actions:
    - name: park
      targets: [deployments]
      capture:
        size: {subresource: scale, path: /spec/replicas}
      onStart:
        apply:
          subresource: scale
          force: true
          template: "spec: {replicas: 0}"
      onEnd:
        apply:
          subresource: scale
          template: "spec: {replicas: {{ .captured.size }} }"
