#!/bin/sh
# Creates this folder's clusters, loads the image archive $1 into them, runs the rest of the arguments, and deletes them.
set -eu
archive=$1
shift
work=$(mktemp -d)
created=
trap 'for name in $created; do kind delete cluster --name "$name" --kubeconfig "$work/$name"; done; rm -rf "$work"' EXIT
trap 'exit 1' INT TERM

for cluster in management workload-1 workload-2; do
  kind create cluster --config "$(dirname "$0")/$cluster.yaml" --kubeconfig "$work/rota-$cluster" --wait 5m
  created="$created rota-$cluster"
  kind load image-archive "$archive" --name "rota-$cluster"
done

export ROTA_TEST_MANAGEMENT="$work/rota-management"
export ROTA_TEST_WORKLOAD_1="$work/rota-workload-1" ROTA_TEST_WORKLOAD_1_INSIDE=https://rota-workload-1-control-plane:6443
export ROTA_TEST_WORKLOAD_2="$work/rota-workload-2" ROTA_TEST_WORKLOAD_2_INSIDE=https://rota-workload-2-control-plane:6443
export ROTA_TEST_NODE_EXEC='docker exec rota-workload-1-worker'
"$@"
