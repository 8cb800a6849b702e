# Tells whoever changes a workload in the 20 minutes before Thursday's maintenance that it is coming.
apiVersion: addons.projectcapsule.dev/v1alpha1
kind: ChangeWindow
metadata:
  name: warn-ahead
spec:
  schedules:
    - {name: maintenance, cron: "0 18 * * thu", duration: 2h, timeZone: Europe/London}
  namespaceSelectors:
    - matchLabels: {kubernetes.io/metadata.name: dev}
  targets:
    - {name: workloads, apiVersion: apps, kind: "*"}
  config:
    admission:
      warnings:
        - name: coming
          targets: [workloads]
          operations: [CREATE, UPDATE]
          subresources: ["", scale]
          when: BeforeStart
          within: 20m
          message: "Maintenance starts in {{ .window.startsIn }}, at {{ .window.start }}."
