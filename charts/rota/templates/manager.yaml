{{- $values := .Values }}
{{- range $values.inventoryNamespaces }}
{{- if and $values.watchNamespaces (not (has . $values.watchNamespaces)) }}
{{- fail (printf "inventoryNamespaces names %s, which watchNamespaces leaves out" .) }}
{{- end }}
{{- end }}
{{- $gates := list }}
{{- range $values.gateKinds }}{{ $gates = append $gates (printf "%s.%s" .kind .group) }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
{{ include "rota.metadata" (dict "root" .) }}
  {{- with $values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "rota.metadata" (dict "root" .) }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "rota.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "rota.labels" . | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "rota.name" . }}
      # A Service's variables could be taken for rota's own, which begin with ROTA_ too.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: {{ include "rota.image" . | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            - run
            - --namespace=$(POD_NAMESPACE)
            - --replica=$(POD_NAME)
            - --listen={{ $values.listenAddress }}:8080
            - --shards={{ $values.shards }}
            - --discover={{ $values.discover }}
            - --log-level={{ $values.logLevel }}
            {{- range $flag, $list := dict
              "watch-namespaces" $values.watchNamespaces
              "inventory-namespaces" $values.inventoryNamespaces
              "provider-groups" $values.providerGroups
              "gate-kinds" $gates }}
            {{- if $list }}
            - --{{ $flag }}={{ join "," $list }}
            {{- end }}
            {{- end }}
            {{- if $values.changeWindows.enabled }}
            - --change-windows
            {{- end }}
            {{- if $values.placements.enabled }}
            - --placements
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - name: ROTA_AGENT_IMAGE
              value: {{ $values.agentImage | default (include "rota.image" .) | quote }}
            {{- with $values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with $values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $values.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $values.spreadOver }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "rota.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick $values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}{{ dict $field $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      {{- with $values.extraVolumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "rota.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "rota.selector" . | nindent 6 }}
---
apiVersion: v1
kind: Service
{{ include "rota.metadata" (dict "root" . "suffix" "metrics") }}
spec:
  # Each replica has its own figures, so there is no use for one address.
  clusterIP: None
  selector: {{- include "rota.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if $values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "rota.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels: {{- include "rota.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- with $values.networkPolicy.from }}
  ingress:
    - ports: [{port: http}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
