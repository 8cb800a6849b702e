# Generated from charts/rota by `make generate`. Change the chart's templates, not this file.
---
# Source: rota/templates/placements.yaml
# What the manager needs besides, with --placements.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rota-placements
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [orchestra.multicluster.x-k8s.io]
    resources: [multikubernetesclusterplacements]
    verbs: [list, watch, patch]
  - apiGroups: [orchestra.multicluster.x-k8s.io]
    resources: [multikubernetesclusterplacements/status]
    verbs: [patch]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [list, watch]
---
# Source: rota/templates/placements.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rota-placements
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rota-placements
subjects:
  - kind: ServiceAccount
    name: rota
    namespace: "rota-system"
