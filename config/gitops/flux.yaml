# A Flux Kustomization for a folder of ScheduledMachines. docs/gitops.md explains it.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: machines
  namespace: flux-system
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./machines
  prune: true
  # Deleting this object by mistake leaves the machines on their timetables.
  deletionPolicy: Orphan
  wait: true
  # Longer than a host takes to join, or to drain.
  timeout: 20m
  healthCheckExprs:
    - apiVersion: 5spot.finos.org/v1alpha1
      kind: ScheduledMachine
      current: >-
        status.conditions.exists(c, c.type == 'Ready' && (c.status == 'True' || c.reason == 'AtCapacity'))
      failed: >-
        status.conditions.exists(c, c.type == 'Ready' && c.status == 'False' &&
        c.reason in ['SpecInvalid', 'JoinFailed', 'NameTaken', 'NodeLeftBehind', 'TeardownStalled'])
