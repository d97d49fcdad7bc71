"""Every command in the guide runs, against programs and servers of the test's own."""

import os
import re
import shutil
import subprocess

import pytest

from support import servers
from support.harness import ROOT, TIMEOUT, Daemon, build, environment, program
from support.incidents import incidents, leaks
from support.users import own_uid

pytestmark = [pytest.mark.root, pytest.mark.long]
# What the output must have, for the commands that begin so.
SHOWN = {
    "report --limit": "checksum",
    "report --tree": r"ms .* checksum",
    "report --callers asprintf": "load",
    "report --callers save_order": "slow_io",
    "report --focus": "Focus: ",
    "report --by time": "#### .* checksum",
    "annotate": "Hottest line: orders.c:2[45]",
    "report --by process,function": "nginx",
    "report --by service": "billing.py",
    "report --service": "python3",
    "diff base.db new.db --tree --min": "Blame:  checksum",
    "report --event off-cpu --limit": "WAITED",
    "stacks": "epoll_wait",
    "report --wakers": "rebuild_index",
    "report --by syscall": "WORST",
    "report --event inuse": "MiB .* leak_session",
}


def commands():
    blocks = re.findall(r"(?s)```(sh)?\n(.*?)```", (ROOT / "docs/guide.md").read_text())
    for is_script, text in blocks:
        yield from re.findall(r"(?m)^(?:\$ )?(pmcctl .*)" if is_script else r"(?m)^\$ (.*)", text)


def test_every_recipe_works(directory):
    for place, flags in ((".", ()), ("base", ()), ("new", ("-DROUNDS=30",))):
        (directory / place).mkdir(exist_ok=True)
        shutil.copy(build("orders.c", "-g", *flags), directory / place)
    for workload in incidents(), leaks():
        shutil.copy(workload, directory)
    (directory / "inserts.sql").write_text("CREATE TABLE t (x);" + "INSERT INTO t VALUES (1);" * 20)
    (directory / "billing.py").write_text("while True: pass\n")
    billing = ("/usr/bin/python3", "-B", directory / "billing.py")

    with Daemon(config="runtime_frames = no\n") as daemon, servers.nginx() as nginx:
        path = f"{os.path.dirname(program('pmcctl'))}:{os.environ['PATH']}"
        own = environment(PMCD_SOCKET=str(daemon.socket), PATH=path)
        ours = {
            "-p nginx": f"-p {nginx.name}",
            "cat /run/nginx.pid": f"echo {nginx.pid}",
            "-u postgres": f"-u {own_uid()}",
            "10s": "500ms",
            "02:00": "+0s",
            "03:12": "+100ms",
            "03:15": "+1m",
            "--persist": "--persist && sleep 1 && pmcctl stop",
        }
        checked = set()
        for typed in commands():
            command = re.sub("|".join(ours), lambda found: ours[found[0]], typed)
            load = billing if " -a " in typed else nginx.load if "10s" in typed else None
            with servers.running(*load or ("sleep", TIMEOUT)):
                done = subprocess.run(
                    ["bash", "-c", command],
                    input="\n" * 3,
                    cwd=directory,
                    env=own,
                    capture_output=True,
                    text=True,
                )
            assert done.returncode == ("--fail-above" in typed), (command, done.stderr)
            for start in filter(lambda start: typed.startswith(f"pmcctl {start}"), SHOWN):
                assert re.search(SHOWN[start], done.stdout), (command, done.stdout)
                checked.add(start)
    assert checked == set(SHOWN)
    assert "**Blame:** `checksum`" in (directory / "summary.md").read_text()
