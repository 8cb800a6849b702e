# What the manager needs besides, with --placements.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rota-placements
rules:
  - apiGroups: [orchestra.multicluster.x-k8s.io]
    resources: [multikubernetesclusterplacements]
    verbs: [list, watch]
  - apiGroups: [orchestra.multicluster.x-k8s.io]
    resources: [multikubernetesclusterplacements/status]
    verbs: [patch]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [list, watch]
