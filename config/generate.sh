#!/bin/sh
# Writes every generated file below the folder $3, from the binary $1 and the chart, with the helm $2.
set -eu
rota=$1 helm=$2 out=$3

rm -rf "$out/crds" "$out/charts/rota/files/crds"
"$rota" crds --dir "$out/crds"
"$rota" crds --dir "$out/charts/rota/files/crds"
mkdir -p "$out/docs"
"$rota" reference >"$out/docs/reference.md"

render() {
  file=$out/config/$1
  shift
  mkdir -p "$(dirname "$file")"
  text=$("$helm" template rota charts/rota --namespace rota-system --kube-version 1.34.0 \
    --set image.repository=rota,crds.install=false "$@")
  printf '%s\n' "# Generated from charts/rota by \`make generate\`. Change the chart's templates, not this file." \
    "$text" >"$file"
}

render default/rota.yaml
render rbac/manager.yaml --show-only templates/rbac.yaml --show-only templates/flow-schema.yaml
render rbac/change-windows.yaml --show-only templates/change-windows.yaml --set changeWindows.enabled=true
render rbac/placements.yaml --show-only templates/placements.yaml --set placements.enabled=true
render monitoring/monitoring.yaml --show-only templates/monitoring.yaml \
  --set monitoring.serviceMonitor.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true
