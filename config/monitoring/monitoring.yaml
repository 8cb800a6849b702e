# Generated from charts/rota by `make generate`. Change the chart's templates, not this file.
---
# Source: rota/templates/monitoring.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: rota-dashboard
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
    grafana_dashboard: "1"
data:
  rota.json: |
    {
      "uid": "rota",
      "title": "rota",
      "tags": ["rota", "cluster-api"],
      "schemaVersion": 39,
      "time": {"from": "now-24h", "to": "now"},
      "refresh": "1m",
      "graphTooltip": 1,
      "templating": {
        "list": [
          {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"},
          {"type": "query", "name": "namespace", "label": "Installation", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "query": "label_values(rota_build_info, namespace)", "refresh": 2, "multi": true, "includeAll": true, "allValue": ".*", "current": {"text": "All", "value": "$__all"}},
          {"type": "query", "name": "cluster", "label": "Cluster", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "query": "label_values(rota_cluster_up, cluster)", "refresh": 2, "multi": true, "includeAll": true, "allValue": ".*", "current": {"text": "All", "value": "$__all"}},
          {"type": "query", "name": "group", "label": "Group", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "query": "label_values(rota_machines, group)", "refresh": 2, "multi": true, "includeAll": true, "allValue": ".*", "current": {"text": "All", "value": "$__all"}}
        ]
      },
      "panels": [
        {
          "id": 1, "type": "stat", "title": "Machines in", "gridPos": {"x": 0, "y": 0, "w": 4, "h": 4},
          "description": "Machines that exist, leaving ones too.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "blue", "value": null}]}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum(rota_machines{namespace=~\"$namespace\", cluster=~\"$cluster\", group=~\"$group\", phase=~\"Active|ShuttingDown|EmergencyRemove\"}) or vector(0)", "legendFormat": "in", "instant": true}
          ]
        },
        {
          "id": 2, "type": "stat", "title": "Machines out", "gridPos": {"x": 4, "y": 0, "w": 4, "h": 4},
          "description": "Machines that their owners have.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "blue", "value": null}]}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum(rota_machines{namespace=~\"$namespace\", cluster=~\"$cluster\", group=~\"$group\", phase!~\"Active|ShuttingDown|EmergencyRemove\"}) or vector(0)", "legendFormat": "out", "instant": true}
          ]
        },
        {
          "id": 3, "type": "stat", "title": "Overdue", "gridPos": {"x": 8, "y": 0, "w": 4, "h": 4},
          "description": "Machines that should be out by now and are not.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "green", "value": null}, {"color": "red", "value": 1}]}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum(rota_machines_overdue{namespace=~\"$namespace\", cluster=~\"$cluster\", group=~\"$group\"})", "legendFormat": "overdue", "instant": true}
          ]
        },
        {
          "id": 4, "type": "stat", "title": "Stalled teardowns", "gridPos": {"x": 12, "y": 0, "w": 4, "h": 4},
          "description": "Machines that Cluster API has not removed.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "green", "value": null}, {"color": "red", "value": 1}]}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum(rota_machines_stalled{namespace=~\"$namespace\", cluster=~\"$cluster\", group=~\"$group\"})", "legendFormat": "stalled", "instant": true}
          ]
        },
        {
          "id": 5, "type": "stat", "title": "Unreachable clusters", "gridPos": {"x": 16, "y": 0, "w": 4, "h": 4},
          "description": "Clusters that do not answer.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "green", "value": null}, {"color": "red", "value": 1}]}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum(1 - max by (cluster_namespace, cluster) (rota_cluster_up{namespace=~\"$namespace\", cluster=~\"$cluster\"}))", "legendFormat": "down", "instant": true}
          ]
        },
        {
          "id": 6, "type": "stat", "title": "Unowned shards", "gridPos": {"x": 20, "y": 0, "w": 4, "h": 4},
          "description": "Shards that no live replica holds.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "green", "value": null}, {"color": "red", "value": 1}]}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum(max by (namespace) (rota_shards_unowned{namespace=~\"$namespace\"}))", "legendFormat": "unowned", "instant": true}
          ]
        },
        {
          "id": 7, "type": "timeseries", "title": "Machines by phase", "gridPos": {"x": 0, "y": 4, "w": 12, "h": 8},
          "description": "Every ScheduledMachine.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "decimals": 0, "custom": {"stacking": {"mode": "normal"}, "fillOpacity": 40, "lineInterpolation": "stepAfter"}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum by (phase) (rota_machines{namespace=~\"$namespace\", cluster=~\"$cluster\", group=~\"$group\"})", "legendFormat": "{{phase}}"}
          ]
        },
        {
          "id": 8, "type": "timeseries", "title": "Machines lent to each cluster", "gridPos": {"x": 12, "y": 4, "w": 12, "h": 8},
          "description": "Machines in the phase Active.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "decimals": 0, "custom": {"stacking": {"mode": "normal"}, "fillOpacity": 40, "lineInterpolation": "stepAfter"}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum by (cluster_namespace, cluster) (rota_machines{namespace=~\"$namespace\", cluster=~\"$cluster\", group=~\"$group\", phase=\"Active\"})", "legendFormat": "{{cluster_namespace}}/{{cluster}}"}
          ]
        },
        {
          "id": 9, "type": "bargauge", "title": "Machine-hours harvested", "gridPos": {"x": 0, "y": 12, "w": 8, "h": 8},
          "description": "Hours that lent machines were Ready in the chosen range, by their rota.dev/group label.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "decimals": 1, "thresholds": {"mode": "absolute", "steps": [{"color": "blue", "value": null}]}}, "overrides": []},
          "options": {"orientation": "horizontal", "displayMode": "basic"},
          "targets": [
            {"refId": "A", "expr": "sum by (group) (label_replace(increase(rota_machine_seconds_total{namespace=~\"$namespace\", cluster=~\"$cluster\", group=~\"$group\", state=\"ready\"}[$__range]), \"group\", \"no group\", \"group\", \"\")) / 3600", "legendFormat": "{{group}}", "instant": true}
          ]
        },
        {
          "id": 10, "type": "bargauge", "title": "Machine-hours lost to reclaims", "gridPos": {"x": 8, "y": 12, "w": 8, "h": 8},
          "description": "Scheduled hours for which owners took their machines back.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "decimals": 1, "thresholds": {"mode": "absolute", "steps": [{"color": "blue", "value": null}]}}, "overrides": []},
          "options": {"orientation": "horizontal", "displayMode": "basic"},
          "targets": [
            {"refId": "A", "expr": "sum by (group) (label_replace(increase(rota_machine_seconds_total{namespace=~\"$namespace\", cluster=~\"$cluster\", group=~\"$group\", state=\"reclaimed\"}[$__range]), \"group\", \"no group\", \"group\", \"\")) / 3600", "legendFormat": "{{group}}", "instant": true}
          ]
        },
        {
          "id": 11, "type": "timeseries", "title": "Scheduled and Ready", "gridPos": {"x": 16, "y": 12, "w": 8, "h": 8},
          "description": "The gap is time that was offered and not used.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum by (state) (rate(rota_machine_seconds_total{namespace=~\"$namespace\", cluster=~\"$cluster\", group=~\"$group\"}[$__rate_interval]))", "legendFormat": "{{state}}"}
          ]
        },
        {
          "id": 12, "type": "timeseries", "title": "Lateness in joining", "gridPos": {"x": 0, "y": 20, "w": 12, "h": 8},
          "description": "From an opening to the Machine's creation, in all clusters. There are points only where machines joined.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "s", "min": 0, "custom": {"drawStyle": "points"}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "histogram_quantile(0.5, sum by (le) (rate(rota_join_lateness_seconds_bucket{namespace=~\"$namespace\"}[$__rate_interval])))", "legendFormat": "median"},
            {"refId": "B", "expr": "histogram_quantile(0.99, sum by (le) (rate(rota_join_lateness_seconds_bucket{namespace=~\"$namespace\"}[$__rate_interval])))", "legendFormat": "p99"}
          ]
        },
        {
          "id": 13, "type": "timeseries", "title": "Lateness in leaving", "gridPos": {"x": 12, "y": 20, "w": 12, "h": 8},
          "description": "Machines past their drain's deadline and the time allowed for a teardown.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "decimals": 0, "custom": {"stacking": {"mode": "normal"}, "fillOpacity": 40, "lineInterpolation": "stepAfter"}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum by (cluster_namespace, cluster) (rota_machines_overdue{namespace=~\"$namespace\", cluster=~\"$cluster\", group=~\"$group\"})", "legendFormat": "{{cluster_namespace}}/{{cluster}}"}
          ]
        },
        {
          "id": 14, "type": "state-timeline", "title": "Cluster health", "gridPos": {"x": 0, "y": 28, "w": 12, "h": 8},
          "description": "Whether each cluster answers.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "mappings": [{"type": "value", "options": {"0": {"text": "down", "color": "red"}, "1": {"text": "up", "color": "green"}}}]}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "max by (cluster_namespace, cluster) (rota_cluster_up{namespace=~\"$namespace\", cluster=~\"$cluster\"})", "legendFormat": "{{cluster_namespace}}/{{cluster}}"}
          ]
        },
        {
          "id": 15, "type": "timeseries", "title": "Shards by replica", "gridPos": {"x": 12, "y": 28, "w": 12, "h": 8},
          "description": "The stack is level while every shard has a holder.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "decimals": 0, "custom": {"stacking": {"mode": "normal"}, "fillOpacity": 40, "lineInterpolation": "stepAfter"}}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "rota_shards_held{namespace=~\"$namespace\"}", "legendFormat": "{{instance}}"}
          ]
        },
        {
          "id": 16, "type": "timeseries", "title": "API requests", "gridPos": {"x": 0, "y": 36, "w": 8, "h": 8},
          "description": "Code 0 means no answer.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "reqps", "min": 0}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum by (server, code) (rate(rota_requests_total{namespace=~\"$namespace\"}[$__rate_interval]))", "legendFormat": "{{server}} {{code}}"}
          ]
        },
        {
          "id": 17, "type": "timeseries", "title": "Steps", "gridPos": {"x": 8, "y": 36, "w": 8, "h": 8},
          "description": "What the replicas do for machines.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []},
          "targets": [
            {"refId": "A", "expr": "sum by (step, result) (rate(rota_steps_total{namespace=~\"$namespace\"}[$__rate_interval]))", "legendFormat": "{{step}} {{result}}"}
          ]
        },
        {
          "id": 18, "type": "bargauge", "title": "Days left in Calendars", "gridPos": {"x": 16, "y": 36, "w": 8, "h": 8},
          "description": "Until each validUntil.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "fieldConfig": {"defaults": {"unit": "short", "min": 0, "decimals": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "blue", "value": null}]}}, "overrides": []},
          "options": {"orientation": "horizontal", "displayMode": "basic"},
          "targets": [
            {"refId": "A", "expr": "(min by (calendar_namespace, calendar) (rota_calendar_expiry_timestamp_seconds{namespace=~\"$namespace\"}) - time()) / 86400", "legendFormat": "{{calendar_namespace}}/{{calendar}}", "instant": true}
          ]
        }
      ]
    }
---
# Source: rota/templates/monitoring.yaml
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: rota
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
spec:
  groups:
    - name: rota
      rules:
        - alert: RotaDown
          expr: absent(rota_build_info)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No replica of rota is ready, so no machine joins or leaves.
            description: Read the last line of a replica's log. If they are running, Prometheus cannot scrape them.
        - alert: RotaShardUnowned
          # A replica that is cut off from the API server sees no vacancy, and may not yet know the count.
          expr: >-
            max by (namespace) (rota_shards_unowned) > 0
            or clamp_min(max by (namespace) (rota_shards), 1) - sum by (namespace) (rota_shards_held) > 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value }} of rota's shards have no replica that may write for them."
            description: Their machines neither join nor leave. Check that the replicas can renew their Leases.
        - alert: RotaShardNotServing
          expr: sum by (namespace) (rota_shards_held - rota_shards_serving > 0)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value }} of rota's shards are held, but their machines cannot be listed."
            description: Their machines neither join nor leave. The holder's log names the request that fails.
        - alert: RotaMachineOverdue
          expr: sum by (cluster_namespace, cluster, group) (rota_machines_overdue) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value }} machines should have left {{ $labels.cluster_namespace }}/{{ $labels.cluster }} by now."
            description: Their owners do not have them back. `rota status NAME` says what each waits for.
        - alert: RotaTeardownStalled
          expr: sum by (cluster_namespace, cluster, group) (rota_machines_stalled) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Cluster API has not removed {{ $value }} Machines of {{ $labels.cluster_namespace }}/{{ $labels.cluster }}."
            description: Their hosts cannot be lent again until it does. `rota status NAME` gives Cluster API's reason.
        - alert: RotaMachineInvalid
          expr: sum by (cluster_namespace, cluster, group) (rota_machines{phase="Error"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} machines of {{ $labels.cluster_namespace }}/{{ $labels.cluster }} have no usable timetable."
            description: They will not join. The spec is invalid, or a Schedule, Calendar or gate is missing.
        - alert: RotaClusterUnreachable
          expr: max by (cluster_namespace, cluster) (rota_cluster_up) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "rota cannot reach {{ $labels.cluster_namespace }}/{{ $labels.cluster }}."
            description: Its machines will leave without a drain, and reclaims go unseen. Its WorkloadCluster says why.
        - alert: RotaCalendarExpiring
          expr: min by (calendar_namespace, calendar) (rota_calendar_expiry_timestamp_seconds) - time() < 30 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Calendar {{ $labels.calendar_namespace }}/{{ $labels.calendar }} ends within 30 days, or has ended."
            description: Holidays after its end count as ordinary days. Add the coming dates and move validUntil.
---
# Source: rota/templates/monitoring.yaml
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rota
  namespace: "rota-system"
  labels:
    app.kubernetes.io/instance: rota
    app.kubernetes.io/name: rota
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rota
      app.kubernetes.io/instance: "rota"
  endpoints:
    - {port: http, path: /metrics, interval: 30s}
