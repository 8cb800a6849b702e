{{- if .Values.placements.enabled -}}
# What the manager needs besides, with --placements.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rota.metadata" (dict "root" . "suffix" "placements" "namespace" false) }}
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
{{- include "rota.bindings" (dict "root" . "suffix" "placements" "kind" "ClusterRole" "namespaces" .Values.watchNamespaces) }}
{{- end }}
