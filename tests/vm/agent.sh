#!/bin/bash
# Runs in the guest. It reads scripts from the console, each ended by a NUL, and prints what each
# wrote between markers, for support/guest.py.

stty raw -echo
echo '@@ready@@'
while IFS= read -r -d '' script; do
    # New files, since a process left in the background still holds the old ones.
    rm -f /run/agent.out /run/agent.err
    (
        set -e -o pipefail
        eval "$script"
    ) </dev/null >/run/agent.out 2>/run/agent.err
    status=$?
    printf '@@out@@%s@@err@@%s@@status@@%d@@end@@\n' \
        "$(</run/agent.out)" "$(</run/agent.err)" "$status"
done
