"""Each kind of tracing once, in a guest. Their kernel is older, and has only cgroup v2."""

from .guest import wait_until

PROGRAM = "/usr/local/bin/incidents"


def first(guest, options=""):
    return guest.json(f"pmcctl report --json --waiters {options}")["rows"][0]


def check_causes(guest):
    pid = guest.run(f"sleep 600 | {PROGRAM} deadlock >/tmp/ready 2>&1 & echo $!").out
    wait_until(guest, "test -s /tmp/ready")
    wait_until(guest, f"[[ $(pmcctl stacks {pid}) == *take_both*transfer*take_both*audit* ]]")
    guest.run(f"kill {pid}")

    guest.run(f"echo | pmcctl record -e off-cpu -- {PROGRAM} lock 10")
    assert first(guest, "--wakers")["name"] == "rebuild_index"

    group = "/sys/fs/cgroup/quota"
    throttled = f"echo $$ >{group}/cgroup.procs; exec {PROGRAM} throttled 300"
    guest.run(
        f"""echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
        mkdir {group}; echo 20000 >{group}/cpu.max
        printf '\\n\\n' | pmcctl record --min-wait 1ms -e syscall -- sh -c '{throttled}'"""
    )
    theirs = int(guest.run(f"grep throttled_usec {group}/cpu.stat; rmdir {group}").out.split()[1])
    ours = guest.stacks("--event off-cpu --weight").matching(r"\[throttled\]$").total()
    assert 0.8 < ours / 1000 / theirs < 1.2
    calls = guest.json("pmcctl report --json --by syscall")["rows"]
    assert {row["name"]: row["samples"] for row in calls}["write"] == 3
    assert guest.stacks("--event syscall").matching(r";main;.*;\[write\]$").total()

    probe = f"uprobe:{PROGRAM}:handle_order"
    guest.run(f"echo | pmcctl record --heap -e {probe} -- {PROGRAM} orders 50")
    assert (
        guest.stacks(f"--event {probe} --weight").matching(";take_orders;handle_order$").total()
        == 100
    )
    guest.run("pmcctl record --heap -- dd if=/dev/zero of=/dev/null bs=4M count=1")
    assert guest.json("pmcctl report --json")["total"] >= 4 << 20
