# Generated from charts/rota by `make generate`. Change the chart's templates, not this file.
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
