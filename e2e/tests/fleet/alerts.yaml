# promtool's tests of the alerts. A sample is a minute.
rule_files: [../../../charts/rota/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy fleet, through a failover, a short outage and a scrape that fails
    interval: 1m
    input_series:
      - {series: 'rota_build_info{namespace="r", pod="a"}', values: 1x10 stale 1x20}
      - {series: 'rota_shards{namespace="r", pod="a"}', values: 32x30}
      - {series: 'rota_shards_unowned{namespace="r", pod="a"}', values: 0x4 16 0x25}
      - {series: 'rota_shards_held{namespace="r", pod="a"}', values: 16x5 32x25}
      - {series: 'rota_shards_held{namespace="r", pod="b"}', values: 16x4 stale}
      - {series: 'rota_shards_serving{namespace="r", pod="a"}', values: 16x6 32x24}
      - {series: 'rota_cluster_up{cluster_namespace="n", cluster="c", pod="a"}', values: 1x10 0x2 1x17}
      - {series: 'rota_machines{cluster_namespace="n", cluster="c", phase="Active"}', values: 9x30}
      - {series: 'rota_machines{cluster_namespace="n", cluster="c", phase="Error"}', values: 1 0x30}
      - {series: 'rota_machines_overdue{cluster_namespace="n", cluster="c"}', values: 0x30}
      - {series: 'rota_machines_stalled{cluster_namespace="n", cluster="c"}', values: 0x30}
      # 31 days after the tests' clock starts.
      - {series: 'rota_calendar_expiry_timestamp_seconds{calendar_namespace="n", calendar="h"}', values: 2678400x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: no replica
    interval: 1m
    input_series:
      - {series: 'rota_build_info{namespace="r", pod="a"}', values: 1 1 stale}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="RotaDown", alertstate="firing", severity="critical"}'}

  - name: shards that are vacant, fenced off, never counted, or not listed
    interval: 1m
    input_series:
      - {series: 'rota_build_info{pod="a"}', values: 1x9}
      - {series: 'rota_shards_unowned{namespace="vacant", pod="a"}', values: 3x9}
      - {series: 'rota_shards_unowned{namespace="vacant", pod="b"}', values: 3x9}
      - {series: 'rota_shards{namespace="fenced"}', values: 32x9}
      - {series: 'rota_shards_held{namespace="fenced"}', values: 0x9}
      - {series: 'rota_shards{namespace="new"}', values: 0x9}
      - {series: 'rota_shards_held{namespace="new"}', values: 0x9}
      - {series: 'rota_shards_held{namespace="unlisted"}', values: 32x9}
      - {series: 'rota_shards_serving{namespace="unlisted"}', values: 30x9}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: '{alertname="RotaShardUnowned", namespace="vacant"}'}
          - {value: 1, labels: '{alertname="RotaShardUnowned", namespace="fenced"}'}
          - {value: 1, labels: '{alertname="RotaShardUnowned", namespace="new"}'}
          - {value: 1, labels: '{alertname="RotaShardNotServing", namespace="unlisted"}'}

  - name: trouble with machines and clusters outlasts a move to another replica
    interval: 1m
    input_series:
      - {series: 'rota_build_info{pod="a"}', values: 1x20}
      - {series: 'rota_machines_overdue{cluster_namespace="n", cluster="late", group="g", pod="a"}', values: 2x14 0x5}
      - {series: 'rota_machines_overdue{cluster_namespace="n", cluster="late", group="g", pod="b"}', values: 0x14 2x5}
      - {series: 'rota_machines_stalled{cluster_namespace="n", cluster="stuck", pod="a"}', values: 1x20}
      - {series: 'rota_machines{cluster_namespace="n", cluster="typo", phase="Error", pod="a"}', values: 1x20}
      - {series: 'rota_cluster_up{cluster_namespace="n", cluster="dark", pod="a"}', values: 0x12 stale}
      - {series: 'rota_cluster_up{cluster_namespace="n", cluster="dark", pod="b"}', values: _x13 0x7}
      # 29 days ahead, and past.
      - {series: 'rota_calendar_expiry_timestamp_seconds{calendar_namespace="n", calendar="soon"}', values: 2505600x20}
      - {series: 'rota_calendar_expiry_timestamp_seconds{calendar_namespace="n", calendar="over"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, cluster, calendar) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="RotaMachineOverdue", cluster="late"}'}
          - {value: 1, labels: '{alertname="RotaTeardownStalled", cluster="stuck"}'}
          - {value: 1, labels: '{alertname="RotaMachineInvalid", cluster="typo"}'}
          - {value: 1, labels: '{alertname="RotaClusterUnreachable", cluster="dark"}'}
          - {value: 1, labels: '{alertname="RotaCalendarExpiring", calendar="soon"}'}
          - {value: 1, labels: '{alertname="RotaCalendarExpiring", calendar="over"}'}
    alert_rule_test:
      - alertname: RotaMachineOverdue
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, cluster_namespace: "n", cluster: late, group: g}
            exp_annotations:
              summary: 2 machines should have left n/late by now.
              description: Their owners do not have them back. `rota status NAME` says what each waits for.
