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
