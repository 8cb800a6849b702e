# For each cluster that park-overnight.yaml selects: the account that it acts as, and rota's right to act as it.
apiVersion: v1
kind: ServiceAccount
metadata: {name: parker, namespace: dev}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: parker, namespace: dev}
rules:
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments/scale], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: parker, namespace: dev}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: parker}
subjects:
  - {kind: ServiceAccount, name: parker, namespace: dev}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: act-as-parker, namespace: dev}
rules:
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [parker], verbs: [impersonate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: act-as-parker, namespace: dev}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: act-as-parker}
subjects:
  # The user of the kubeconfig that rota has for this cluster.
  - {kind: ServiceAccount, name: rota, namespace: rota-system}
