# Build workers that are Ready by nine on working days and stay off on holidays. To have them on a Saturday:
#
#   rota wake -l rota.dev/group=build --for 8h
apiVersion: rota.dev/v1alpha1
kind: Calendar
metadata:
  name: office-closed
spec:
  timezone: Europe/Berlin
  validUntil: "2027-12-31"
  dates:
    - {date: "2027-01-01", name: New Year's Day}
    - {date: "2027-03-26", endDate: "2027-03-29", name: Easter}
    - {date: "2027-05-06", name: Ascension Day}
    - {date: "2027-05-17", name: Whit Monday}
    - {date: "2027-12-24", from: "12:00", endDate: "2027-12-31", name: Winter break}
---
apiVersion: 5spot.finos.org/v1alpha1
kind: ScheduledMachine
metadata:
  name: build-1
  labels: {rota.dev/group: build}
spec:
  clusterName: ci
  schedule:
    timezone: Europe/Berlin
    daysOfWeek: [mon-fri]
    hoursOfDay: ["09:00-18:00"]
    exceptions:
      - {calendar: office-closed, active: false}
    leadTime: 15m
  bootstrapSpec:
    apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
    kind: K0sWorkerConfig
    spec:
      version: v1.34.1+k0s.0
  infrastructureSpec:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: RemoteMachine
    spec:
      address: 192.0.2.31
      user: root
      sshKeyRef: {name: ssh-key}
