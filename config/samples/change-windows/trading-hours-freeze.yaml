# While the market is open, only the group on-call may change the desks' ScheduledMachines or their timetables.
# Anyone who could before can still throw a kill switch or run `rota reclaim`.
apiVersion: addons.projectcapsule.dev/v1alpha1
kind: ChangeWindow
metadata:
  name: trading-hours-freeze
spec:
  schedules:
    - {name: market, cron: "30 9 * * mon-fri", duration: 6h30m, timeZone: America/Toronto}
  namespaceSelectors:
    - matchLabels: {kubernetes.io/metadata.name: desks}
  targets:
    - {name: machines, apiVersion: 5spot.finos.org, kind: ScheduledMachine}
    - {name: schedules, apiVersion: rota.dev, kind: Schedule}
    - {name: calendars, apiVersion: rota.dev, kind: Calendar}
  admission:
    - name: freeze
      targets: [machines, schedules, calendars]
      operations: [CREATE, UPDATE, DELETE]
      audience:
        exclude:
          - {kind: Group, name: on-call}
      message: "{{ .target.metadata.name }} is frozen until the close, at {{ .window.end }}. Ask on-call."
