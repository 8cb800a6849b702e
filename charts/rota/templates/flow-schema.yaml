{{- if .Values.flowSchema.enabled -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "rota.metadata" (dict "root" . "suffix" "leases" "namespace" false) }}
spec:
  # Kubernetes' own level for elections, so no seats are taken from any other.
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "rota.name" . }}
            namespace: {{ quote .Release.Namespace }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ quote .Release.Namespace }}]
          verbs: ["*"]
{{- end }}
