#!/usr/bin/env bash
# image.sh DIR PACKAGE PROGRAM...: makes DIR/disk.img of what bootstrap.sh left in DIR, with the
# package, not yet installed, and the programs.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

agent=$(dirname "$0")/../agent
cache=$1
package=$2
shift 2
tree=$cache/tree
bin=$tree/usr/local/bin

# Hard links, so files are only ever added: a change would reach the cached root.
rm -rf "$tree" "$cache/disk.img"
cp -al "$cache/root" "$tree"
install -m 644 "$package" "$tree/root/pmcd.deb"
install -t "$bin" "$@" "$agent.sh"
install -D -m 644 -t "$tree/usr/local/app" "$(dirname "$0")"/../../workloads/app/*.py
install -m 644 -t "$tree/etc/systemd/system" "$agent.service"
objcopy --only-keep-debug "$bin/inlined" "$bin/inlined.debug"
objcopy --strip-all --add-gnu-debuglink="$bin/inlined.debug" "$bin/inlined"

mke2fs -q -t ext4 -d "$tree" "$cache/disk.img" 2G >/dev/null
rm -rf "$tree"
