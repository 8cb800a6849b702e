apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rota-manager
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
  - apiGroups: [bootstrap.cluster.x-k8s.io, infrastructure.cluster.x-k8s.io, k0smotron.io]
    resources: ["*"]
    verbs: [get, create, delete]
  - apiGroups: [spotschedules.5spot.finos.org]
    resources: ["*"]
    verbs: [list, watch]
  - apiGroups: [addons.projectcapsule.dev]
    resources: [changewindows]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Bound cluster-wide even where rota-manager is bound in a few namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rota-crds
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rota-leases
  namespace: rota-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
