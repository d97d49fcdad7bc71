#!/usr/bin/env bash
# Profiles two real programs, built without frame pointers, and shows what can be asked afterwards.
set -euo pipefail

build=$(realpath "$1")
workloads=$(realpath "$(dirname "$0")/../workloads")
db=$build/demo/pmc.db
rm -rf "$build/demo"
mkdir "$build/demo"

pmcctl=("$build/pmcctl" --db "$db")
if ((EUID != 0 && $(cat /proc/sys/kernel/perf_event_paranoid) > 2)); then
    echo "This kernel lets only root profile (kernel.perf_event_paranoid), so this uses sudo."
    pmcctl=(sudo "${pmcctl[@]}")
elif ((EUID != 0)) && command -v sudo >/dev/null; then
    echo "Reading Python's functions takes BPF, which only root may load, so this uses sudo."
    pmcctl=(sudo "${pmcctl[@]}")
fi

show() {
    printf '\n$ pmcctl %s\n' "$*"
    "${pmcctl[@]}" "$@"
}

cd "$workloads"
cat >"$build/demo/both" <<'END'
/usr/bin/python3 records.py 100 >/dev/null &
sqlite3 -cmd '.parameter set @rows 400000' :memory: '.read orders.sql' >/dev/null
wait
END
show record --name demo -- sh "$build/demo/both"
show ps
show report --limit 15
show report --comm python3 --by line --limit 5
show query "SELECT s.comm, k.module, count(*) AS samples
    FROM samples s JOIN stacks k ON k.id = s.stack_id GROUP BY 1, 2 ORDER BY 3 DESC LIMIT 5"
printf '\nThe most frequent stack of sqlite3, from "pmcctl export --format folded":\n'
"${pmcctl[@]}" export --format folded --comm sqlite3 |
    awk '$NF > most { most = $NF; line = $0 } END { gsub(";", "\n  ", line); print line }'
printf '\nThe recording is in %s\n' "$db"
