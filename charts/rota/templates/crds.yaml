{{- /* Helm never upgrades what is in a chart's crds/ folder. Deleting a CRD would take every machine out. */}}
{{- $keep := dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Delete=false,Prune=false"
  "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- /* Other controllers serve these groups too, so their CRDs are left alone until rota is asked to. */}}
{{- $switches := dict
  "addons.projectcapsule.dev" .Values.changeWindows
  "orchestra.multicluster.x-k8s.io" .Values.placements }}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if (get $switches $crd.spec.group | default (dict "enabled" true)).enabled }}
---
{{ merge $crd (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
