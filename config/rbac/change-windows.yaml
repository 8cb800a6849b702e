# Generated from charts/rota by `make generate`. Change the chart's templates, not this file.
---
# Source: rota/templates/change-windows.yaml
# What the manager needs besides, under --change-windows. It may impersonate no service account until one is granted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rota-change-windows
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [addons.projectcapsule.dev]
    resources: [changewindows]
    verbs: [list, watch, patch]
  - apiGroups: [addons.projectcapsule.dev]
    resources: [changewindows/status]
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  # A write to scale carries no labels, so a rule with a selector has to know the parents' names.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, replicasets]
    verbs: [list, watch]
  # The mark by which a window's actions pass its own rules.
  - apiGroups: [authentication.k8s.io]
    resources: [userextras/rota.dev/change-window]
    verbs: [impersonate]
---
# Source: rota/templates/change-windows.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rota-change-windows
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rota-change-windows
subjects:
  - kind: ServiceAccount
    name: rota
    namespace: "rota-system"
---
# Source: rota/templates/change-windows.yaml
# The journals.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rota-change-windows
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch, create, patch, delete]
---
# Source: rota/templates/change-windows.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rota-change-windows
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: rota-change-windows
subjects:
  - kind: ServiceAccount
    name: rota
    namespace: "rota-system"
