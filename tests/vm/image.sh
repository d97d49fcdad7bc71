#!/usr/bin/env bash
# image.sh DIR PROGRAM...: makes DIR/disk.img of what fetch.sh left in DIR, the installation in
# DIR/stage, and the programs.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

here=$(dirname "$0")
cache=$1
shift
tree=$cache/tree
modules=(af_alg algif_hash wp512 overlay)

# Hard links, so files are only ever added: a change would reach the cached root.
rm -rf "$tree" "$cache/disk.img"
cp -al "$cache/root" "$tree"
cp -r --remove-destination "$cache/stage/." "$tree"
install -D -t "$tree/usr/local/bin" "$@" "$here/agent.sh"
install -D -m 644 -t "$tree/usr/local/app" "$here"/../workloads/app/*.*
install -D -m 644 -t "$tree/etc/systemd/system" "$here/agent.service"
mkdir -p "$tree"/{proc,sys,dev,run,tmp,var/tmp,modules}
for module in "${modules[@]}"; do
    cp "$(find "$cache/kernel" -name "$module.ko")" "$tree/modules"
done

# What the packages' installation scripts would have done.
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >"$tree/etc/passwd"
printf '%s\n' root:x:0: nogroup:x:65534: >"$tree/etc/group"
: >"$tree/etc/machine-id"
chmod 1777 "$tree"/{tmp,var/tmp}

mke2fs -q -t ext4 -d "$tree" "$cache/disk.img" 1G >/dev/null
rm -rf "$tree"
