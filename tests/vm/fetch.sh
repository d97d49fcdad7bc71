#!/usr/bin/env bash
# fetch.sh DIR PACKAGE...: unpacks arm64 packages and their dependencies into DIR/root, and
# Debian's cloud kernel into DIR/kernel. It uses this machine's apt sources, and needs no root.
set -euo pipefail

mkdir -p "$1"
cache=$(realpath "$1")
shift
apt=$cache/apt
root=$cache/root

arm64_apt() {
    local program=$1
    shift
    "$program" -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
        -o Dir::State::Lists="$apt/lists" -o Dir::State::status="$apt/status" \
        -o Dir::State::extended_states="$apt/extended_states" -o Dir::Cache="$apt" \
        -o Dir::Cache::pkgcache=pkgcache.bin -o Debug::NoLocking=true \
        -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -c "$apt/no-hooks" "$@"
}

unpack() {
    local into=$1 package=$2
    shift 2
    dpkg-deb --fsys-tarfile "$package" | tar -x -C "$into" --keep-directory-symlink "$@"
}

rm -rf "$root" "$cache/kernel" "$apt"
mkdir -p "$apt"/{lists,archives}/partial "$cache/kernel" "$root"/usr/{bin,sbin,lib}
touch "$apt/status"
# The machine's hooks would act on its own package state.
printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$apt/no-hooks"

# One unreachable third-party source should not stop what Debian's own can supply.
arm64_apt apt-get -o Acquire::Retries=0 update || true
arm64_apt apt-get install -y --download-only --no-install-recommends "$@"
# By itself, since its dependencies only serve to make an initrd.
kernel=$(arm64_apt apt-cache depends linux-image-cloud-arm64 | awk '/Depends:/ {print $2}')
(cd "$apt" && arm64_apt apt-get download "$kernel")

ln -s usr/bin usr/sbin usr/lib "$root"
for package in "$apt"/archives/*.deb; do
    unpack "$root" "$package" --exclude=./usr/share/{doc,man,info,locale}
done
unpack "$cache/kernel" "$apt"/linux-image-*.deb
mv "$cache"/kernel/boot/vmlinuz-* "$cache/kernel/vmlinuz"

# The linker would follow an absolute link out of the sysroot.
find "$root/usr/lib" -type l -lname '/*' -name '*.so*' -printf '%p %l\n' |
    while read -r link target; do
        ln -sfnr "$root$target" "$link"
    done
rm -rf "$apt"
