{{/* The stem of every object's name. It leaves room for the longest suffix. */}}
{{- define "rota.name" -}}
{{- ternary .Release.Name (printf "%s-rota" .Release.Name) (contains "rota" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{- define "rota.selector" -}}
app.kubernetes.io/name: rota
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rota.labels" -}}
{{ include "rota.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "rota.image" -}}
{{- $repository := required "set image.repository to where you pushed the image that `make image` builds" .Values.image.repository -}}
{{- if .Values.image.digest }}{{ $repository }}@{{ .Values.image.digest }}
{{- else }}{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{/* An object's metadata. Takes `root`, and maybe `suffix`, `namespace` (false for none) and `labels`. */}}
{{- define "rota.metadata" -}}
metadata:
  name: {{ include "rota.name" .root }}{{ with .suffix }}-{{ . }}{{ end }}
  {{- with ternary .namespace .root.Release.Namespace (hasKey . "namespace") }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- merge (include "rota.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
{{- end }}

{{/* Gives the manager a role. Takes `root`, `suffix`, `kind`, and `namespaces`, where none means the whole cluster. */}}
{{- define "rota.bindings" -}}
{{- range .namespaces | default (list false) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not . }}Cluster{{ end }}RoleBinding
{{ include "rota.metadata" (dict "root" $.root "suffix" $.suffix "namespace" .) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $.kind }}
  name: {{ include "rota.name" $.root }}-{{ $.suffix }}
subjects:
  - kind: ServiceAccount
    name: {{ include "rota.name" $.root }}
    namespace: {{ quote $.root.Release.Namespace }}
{{- end }}
{{- end }}
