#!/usr/bin/env bash
# bootstrap.sh DIR LIBRARY-dev...: installs a small Debian with systemd and those libraries into
# DIR/root, and unpacks its cloud kernel into DIR/kernel. It uses this machine's Debian mirrors.
set -euo pipefail

if ((EUID != 0)) || [[ $(dpkg --print-architecture) != amd64 ]]; then
    echo "The guest for the package can be made only by root on x86-64; try 'make test-vm'." >&2
    exit 1
fi
cache=$(realpath "$1")
shift
libraries=$(apt-cache depends --important "$@" | awk '/Depends: lib/ && !/-dev/ {print $2}' | xargs)

rm -rf "$cache"/{root,kernel}
mkdir "$cache/kernel"
# By itself, since its dependencies only serve to make an initrd.
# shellcheck disable=SC2016
download_kernel='export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG; cd "$1/tmp" && apt-get -qq download \
    $(apt-cache depends linux-image-cloud-amd64 | sed -n "s/.*Depends: //p") &&
    dpkg-deb --fsys-tarfile linux-image-*.deb |
    tar -x --wildcards -O "./boot/vmlinuz-*" >"$1/../kernel/vmlinuz"'

# shellcheck disable=SC2016
apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u |
    mmdebstrap --quiet --mode=root --variant=essential --skip=chroot/mount \
        --aptopt='APT::Sandbox::User "root"' --dpkgopt=force-unsafe-io \
        --include="systemd systemd-sysv sqlite3 python3 $libraries" \
        --customize-hook="$download_kernel" \
        "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$cache/root" -
