apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rota.metadata" (dict "root" . "suffix" "manager" "namespace" false) }}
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
      {{- range .Values.providerGroups }}
      - {{ quote . }}
      {{- end }}
    resources: ["*"]
    verbs: [get, create, delete]
  # Gates.
  - apiGroups: [spotschedules.5spot.finos.org]
    resources: ["*"]
    verbs: [list, watch]
  - apiGroups: [addons.projectcapsule.dev]
    resources: [changewindows]
    verbs: [list, watch]
  {{- range .Values.gateKinds }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ quote .resource }}]
    verbs: [list, watch]
  {{- end }}
  # Workload clusters' kubeconfigs.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{- include "rota.bindings" (dict "root" . "suffix" "manager" "kind" "ClusterRole" "namespaces" .Values.watchNamespaces) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rota.metadata" (dict "root" . "suffix" "crds" "namespace" false) }}
rules:
  # The check at start-up that none is older than the binary.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
      - {{ base $path | trimSuffix ".yaml" }}
      {{- end }}
    verbs: [get]
{{- include "rota.bindings" (dict "root" . "suffix" "crds" "kind" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "rota.metadata" (dict "root" . "suffix" "leases") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
{{- include "rota.bindings" (dict "root" . "suffix" "leases" "kind" "Role" "namespaces" (list .Release.Namespace)) }}
