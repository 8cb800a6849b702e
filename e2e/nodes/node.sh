#!/bin/sh
# Runs containerd and a kubelet as the Node $1, number $2, of the cluster in the kubeconfig $3. $4 is a folder with the
# images to load, which gets the logs. It expects a mount namespace of its own, inside those of isolate.sh.
set -eu
name=$1 number=$2 kubeconfig=$3 folder=$4

for private in /run /var/lib /var/log; do mount -t tmpfs tmpfs $private; done
mkdir /run/networks
cat >/run/networks/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.$number.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}
]}
END
cat >/run/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:local"
restrict_oom_score_adj = true
disable_apparmor = true
containerd.snapshotter = "native"
cni = {bin_dir = "$CNI_PATH", conf_dir = "/run/networks"}
END
cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
providerID: local://$name
port: $((10250 + number))
healthzPort: 0
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [10.200.0.1]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: /var/lib/volume-plugins
cgroupsPerQOS: false
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
failSwapOn: false
oomScoreAdj: 0
featureGates: {KubeletInUserNamespace: true}
END

containerd --config /run/containerd.toml >"$folder/$name-containerd.log" 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do kill -0 $! && sleep 0.2 || exit 1; done
for image in "$folder"/*.tar; do
  ctr --namespace k8s.io images import --snapshotter native "$image"
done
exec "$KUBELET" --config /run/kubelet.yaml --kubeconfig "$kubeconfig" \
  --hostname-override "$name" --node-ip 10.200.0.1
