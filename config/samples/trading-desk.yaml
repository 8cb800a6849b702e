# A trading desk's workstations join the risk cluster at 19:00 and are out by 07:00, whatever happens. They stay all
# weekend and on exchange holidays, and come in at 13:00 on an early close. One edit to the Schedule changes them all.
apiVersion: rota.dev/v1alpha1
kind: Schedule
metadata:
  name: after-hours
spec:
  timezone: America/Toronto
  hoursOfDay: ["19:00-07:00"]
  cron: "* * * * sat,sun"
  exceptions:
    - {calendar: exchange-closed, active: true}
  leaveTime: 20m # the drain starts at 06:40, and what is left at 06:58 is deleted
---
apiVersion: rota.dev/v1alpha1
kind: Calendar
metadata:
  name: exchange-closed
spec:
  timezone: America/Toronto
  validUntil: "2027-12-31"
  dates: # an illustration: take the real ones from your exchange, with `rota calendar import`
    - {date: "2027-01-01", name: New Year's Day}
    - {date: "2027-02-15", name: Family Day}
    - {date: "2027-03-26", name: Good Friday}
    - {date: "2027-05-24", name: Victoria Day}
    - {date: "2027-07-01", name: Canada Day}
    - {date: "2027-08-02", name: Civic Holiday}
    - {date: "2027-09-06", name: Labour Day}
    - {date: "2027-10-11", name: Thanksgiving}
    - {date: "2027-12-24", from: "13:00", name: Early close}
    - {date: "2027-12-27", endDate: "2027-12-28", name: Christmas and Boxing Day}
---
apiVersion: 5spot.finos.org/v1alpha1
kind: ScheduledMachine
metadata:
  name: desk-01
  labels: {rota.dev/group: trading-desk}
spec:
  clusterName: risk
  schedule:
    ref: {name: after-hours}
  nodeTaints:
    - {key: example.com/borrowed, value: "true", effect: NoSchedule}
  bootstrapSpec:
    apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
    kind: K0sWorkerConfig
    spec:
      version: v1.34.1+k0s.0
  infrastructureSpec:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: RemoteMachine
    spec:
      address: 192.0.2.11
      user: root
      sshKeyRef: {name: ssh-key}
---
apiVersion: 5spot.finos.org/v1alpha1
kind: ScheduledMachine
metadata:
  name: desk-02
  labels: {rota.dev/group: trading-desk}
spec:
  clusterName: risk
  schedule:
    ref: {name: after-hours}
  nodeTaints:
    - {key: example.com/borrowed, value: "true", effect: NoSchedule}
  bootstrapSpec:
    apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
    kind: K0sWorkerConfig
    spec:
      version: v1.34.1+k0s.0
  infrastructureSpec:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: RemoteMachine
    spec:
      address: 192.0.2.12
      user: root
      sshKeyRef: {name: ssh-key}
