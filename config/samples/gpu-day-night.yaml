# One GPU server serves inference by day and training by night. Both objects name the same host, so the later one
# waits until the earlier is wholly gone; leaveTime has that happen by the hour.
apiVersion: 5spot.finos.org/v1alpha1
kind: ScheduledMachine
metadata:
  name: gpu-1-day
spec:
  clusterName: inference
  schedule:
    timezone: Europe/London
    hoursOfDay: ["08:00-20:00"]
    leaveTime: 10m
  bootstrapSpec:
    apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
    kind: K0sWorkerConfig
    spec:
      version: v1.34.1+k0s.0
  infrastructureSpec:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: RemoteMachine
    spec:
      address: 192.0.2.21
      user: root
      sshKeyRef: {name: ssh-key}
---
apiVersion: 5spot.finos.org/v1alpha1
kind: ScheduledMachine
metadata:
  name: gpu-1-night
spec:
  clusterName: training
  schedule:
    timezone: Europe/London
    hoursOfDay: ["20:00-08:00"]
    leaveTime: 30m # time to write a checkpoint
  gracefulShutdownTimeout: 20m
  bootstrapSpec:
    apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
    kind: K0sWorkerConfig
    spec:
      version: v1.34.1+k0s.0
  infrastructureSpec:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: RemoteMachine
    spec:
      address: 192.0.2.21
      user: root
      sshKeyRef: {name: ssh-key}
