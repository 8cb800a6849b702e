apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: rota-workload-1
nodes:
  - role: control-plane
  # The Node that is lent, and runs the agent.
  - role: worker
# The tests' other Nodes have no kubelet, and send no heartbeats.
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs:
        node-monitor-grace-period: 1h
        node-startup-grace-period: 1h
