#!/bin/sh
# Packs the static Linux binary $1 as the image $2, in the archive $3 that `docker load` and its kin read.
# The image has that file, the trusted roots in $CA_BUNDLE and nothing else. The same inputs give the same bytes.
set -eu
binary=$1 name=$2 archive=$3
roots=${CA_BUNDLE:-/etc/ssl/certs/ca-certificates.crt}
[ -s "$roots" ] || { echo "there are no certificates in $roots: set CA_BUNDLE to a PEM file of trusted roots" >&2; exit 1; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
pack() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX "$@"; }

program=$(basename "$binary")
install -D -m 755 "$binary" "$work/root/$program"
install -D -m 644 "$roots" "$work/root/etc/ssl/certs/ca-certificates.crt"
pack --file "$work/layer.tar" --directory "$work/root" etc "$program"

cat >"$work/config.json" <<END
{
  "os": "linux",
  "architecture": "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')",
  "config": {"User": "65532:65532", "Entrypoint": ["/$program"], "Env": ["PATH=/"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d ' ' -f 1)"]}
}
END
echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name\"], \"Layers\": [\"layer.tar\"]}]" >"$work/manifest.json"
pack --file "$archive" --directory "$work" manifest.json config.json layer.tar
echo "$archive holds $name"
