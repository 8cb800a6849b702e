# Has Argo CD keep one Application for each cluster that the placement lists. Argo CD must know each cluster under the
# name of its WorkloadCluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rota-placements
  namespace: argocd
data:
  apiVersion: orchestra.multicluster.x-k8s.io/v1alpha1
  # Argo CD wants the plural here.
  kind: multikubernetesclusterplacements
  statusListKey: clusters
  matchKey: name
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: read-placements
  namespace: argocd
rules:
  - apiGroups: [orchestra.multicluster.x-k8s.io]
    resources: [multikubernetesclusterplacements]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: read-placements
  namespace: argocd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: read-placements
subjects:
  - kind: ServiceAccount
    name: argocd-applicationset-controller
    namespace: argocd
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: web
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusterDecisionResource:
        configMapRef: rota-placements
        name: web
        # Argo CD polls, by default only every three minutes.
        requeueAfterSeconds: 10
  template:
    metadata:
      name: "web-{{.name}}"
      labels:
        example.com/placement-state: "{{.state}}"
    spec:
      project: default
      source:
        repoURL: https://git.example.com/shop.git
        targetRevision: HEAD
        path: web
      destination:
        server: "{{.server}}"
        namespace: shop
      syncPolicy:
        automated: {prune: true}
        syncOptions: [CreateNamespace=true]
