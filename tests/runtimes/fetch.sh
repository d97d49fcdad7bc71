#!/usr/bin/env bash
# fetch.sh DIR SUITE package|source|root NAME...: unpacks into DIR, from any suite of Debian, one
# package, the upstream source of one, or several with all that they need. It uses this machine's
# mirror, and installs nothing.
set -euo pipefail

into=$1 suite=$2 kind=$3
shift 3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists,archives}/partial "$work/unpacked"
touch "$work/status"
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
printf '%s %s %s main\n' deb "$mirror" "$suite" deb-src "$mirror" "$suite" >"$work/sources.list"
printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$work/no-hooks"

own_apt() {
    local program=$1
    shift
    (cd "$work/archives" && "$program" -qq -c "$work/no-hooks" -o Dir::State::Lists="$work/lists" \
        -o Dir::State::status="$work/status" -o Dir::State::extended_states="$work/states" \
        -o Dir::Cache="$work" -o Dir::Etc::SourceList="$work/sources.list" \
        -o Dir::Etc::SourceParts=- -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" \
        -o Acquire::Languages=none "$@")
}

own_apt apt-get update
if [[ $kind == source ]]; then
    # A suite can list several versions, and a mirror lack the newest.
    for version in $(own_apt apt-cache showsrc "$1" | sed -n 's/^Version: //p'); do
        own_apt apt-get source --download-only --tar-only "$1=$version" && break
    done
    tar -xf "$work"/archives/*.orig.tar.xz -C "$work/unpacked" --strip-components 1
else
    if [[ $kind == package ]]; then
        own_apt apt-get download "$1"
    else
        own_apt apt-get install -y --download-only --no-install-recommends base-files "$@"
    fi
    for package in "$work"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x -C "$work/unpacked" --keep-directory-symlink
    done
fi
mkdir -p "$(dirname "$into")"
mv "$work/unpacked" "$into"
