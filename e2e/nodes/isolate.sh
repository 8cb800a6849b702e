#!/bin/sh
# Runs a command in network, mount and PID namespaces of its own, in which kubelets cannot change the host's settings.
# $1 is a folder for the nodes' logs. When the command ends, so does everything that it started.
set -eu
logs=$1

if [ $$ != 1 ]; then
  [ "$(id -u)" = 0 ] || { echo 'a kubelet needs root' >&2; exit 1; }
  for program in containerd ctr runc dnsmasq ip "${CNI_PATH:=/usr/lib/cni}/ptp"; do
    command -v "$program" >/dev/null || {
      echo "$program is missing; on Debian: apt-get install containerd runc containernetworking-plugins dnsmasq-base iproute2" >&2
      exit 1
    }
  done
  status=0
  [ -e /sys/fs/cgroup/cgroup.controllers ] || version1=--cgroup
  CNI_PATH=$CNI_PATH unshare ${version1:-} --mount --net --ipc --uts --pid --fork --kill-child --mount-proc "$0" "$@" || status=$?
  # A container's cgroup stays when it is killed.
  cat "$logs"/*-containerd.log | grep -oE '\b[0-9a-f]{64}\b' | sort -u >"$logs/containers"
  find /sys/fs/cgroup -type d | grep -Ff "$logs/containers" | xargs -r rmdir
  find /sys/fs/cgroup -type d -name k8s.io -links 2 | xargs -r rmdir
  exit $status
fi
shift

# The kubelet insists on these three values. Settings under net/ belong to the namespace.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for private in /run /dev/shm; do mount -t tmpfs tmpfs $private; done
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
  echo "${setting#*=}" >"/run/$(basename "${setting%=*}")"
  mount --bind "/run/$(basename "${setting%=*}")" "/proc/sys/${setting%=*}"
done

# Mounted anew, each cgroup v1 hierarchy begins at our own cgroup, so the containers stay within its limits.
hierarchies=$(awk '$3 == "cgroup" { print $2, $4 }' /proc/mounts)
[ -z "$hierarchies" ] || echo "$hierarchies" | while read -r folder options; do
  umount "$folder"
  mount -t cgroup -o "$(echo "$options" | sed 's/,release_agent=[^,]*//')" cgroup "$folder"
done

# The nodes' address, with a default route that leads nowhere, and the two clusters' `kubernetes` Services.
ip link set lo up
ip link add eth0 up type veth peer name nowhere
ip link set nowhere up
ip address add 10.200.0.1/24 dev eth0
ip route add default dev eth0
for address in 10.96.0.1 10.97.0.1 10.98.0.1; do ip address add $address dev lo; done
dnsmasq --conf-file=/dev/null --pid-file= --no-resolv --no-hosts --listen-address=10.200.0.1 --bind-interfaces \
  --local=/#/ --host-record=workload-1.test,10.97.0.1 --host-record=workload-2.test,10.98.0.1

# This shell stays as process 1, to reap orphans.
"$@" &
wait $!
