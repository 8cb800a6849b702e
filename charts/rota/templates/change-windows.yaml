{{- if .Values.changeWindows.enabled -}}
# What the manager needs besides, under --change-windows. It may impersonate no service account until one is granted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "rota.metadata" (dict "root" . "suffix" "change-windows" "namespace" false) }}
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
{{- include "rota.bindings" (dict "root" . "suffix" "change-windows" "kind" "ClusterRole") }}
---
# The journals.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "rota.metadata" (dict "root" . "suffix" "change-windows") }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch, create, patch, delete]
{{- include "rota.bindings" (dict "root" . "suffix" "change-windows" "kind" "Role" "namespaces" (list .Release.Namespace)) }}
{{- end }}
