"""What trees, diff and annotate share: filters, sources, empty results, access and odd names."""

import json
import os
import re
import subprocess
from xml.etree import ElementTree

import pytest

from support.harness import Client, Daemon, build, environment
from support.users import ALICE, BOB, OPEN, UserWire, client

VIEWS = {
    "tree": ["report", "--tree", "1"],
    "callers": ["report", "--callers", "main", "1"],
    "diff": ["diff", "1", "1"],
    "annotate": ["annotate", "main", "1"],
}


@pytest.fixture(scope="module")
def recorded():
    cpus = sorted(os.sched_getaffinity(0))
    script = (
        f"taskset -c {cpus[0]} {build('ratio.c')} 100;"
        f"taskset -c {cpus[-1]} {build('recursion.c')} 3 50"
    )
    with Daemon() as daemon:
        daemon.record("-e", "cpu-clock,task-clock", "sh", "-c", script)
        daemon.run("stat", "-e", "cpu-clock", "true")
        daemon.record("-c", 10**10, "true")
        yield daemon


def test_every_filter_selects_what_it_does_for_report(recorded):
    pid, cpu, time, cgroup = recorded.sql(
        "SELECT s.pid, cpu, time_ns, cgroup FROM samples s JOIN processes p ON p.id = process_id"
        " WHERE s.comm = 'ratio' ORDER BY time_ns LIMIT 1 OFFSET 80"
    )[0]
    time = f"@{time // 10**9}.{time % 10**9:09}"
    file, everything = Client("--db", recorded.db), recorded.json("report", 1)["samples"]
    narrowing = [("--since", time), ("--until", time), ("--comm", "rec*")]
    narrowing += [(flag, pid) for flag in ("--pid", "--tid", "--under")]
    for choice in (*narrowing, ("--cpu", cpu), ("--cgroup", cgroup), ("--event", "task-clock")):
        report = recorded.json("report", 1, *choice)
        assert report["samples"] and (choice not in narrowing or report["samples"] < everything)
        main = sum(row["total"] for row in report["rows"] if row["name"] == "main")
        answers = {name: recorded.json(*view, *choice) for name, view in VIEWS.items()}
        for name, answer in answers.items():
            assert answer == file.json(*VIEWS[name], *choice)
            assert (answer["event"], answer["total"]) == (report["event"], report["total"])
        assert answers["tree"]["rows"][0]["total"] == report["total"]
        assert answers["diff"]["base"]["total"] == report["total"]
        assert answers["annotate"]["function_total"] == main
        assert sum(row["total"] for row in answers["callers"]["rows"] if row["level"] == 1) == main


@pytest.mark.parametrize("view", VIEWS)
def test_an_empty_result_says_why(recorded, view):
    def why(recording, *choice):
        words = [recording if word == "1" else word for word in VIEWS[view]]
        done = recorded.run(*words, *choice)
        assert "FUNCTION" not in done.stdout and "NAME" not in done.stdout
        return done.stderr

    for choice in (("--comm", "nobody"), ("--cpu", 60000)):
        assert "of recording 1 is of this event and passes the filter" in why(1, *choice)
    assert "ran in a cgroup like '/nowhere'" in why(1, "--cgroup", "/nowhere")
    assert "the chosen time is outside recording 1" in why(1, "--until", "1h")
    assert view == "diff" or "has counts, not samples" in why(2)
    assert "idle or too brief" in why(3)
    assert "it has cpu-clock, task-clock" in recorded.refusal(*VIEWS[view], "--event", "cs")


@pytest.mark.root
def test_a_confined_user_sees_only_their_own():
    with Daemon(config=OPEN) as daemon:
        client(daemon, ALICE).record("--name", "own", build("recursion.c"), 3, 30)
        client(daemon, BOB).record("--name", "bobs", build("ratio.c"), 1)
        daemon.record("--name", "roots", build("ratio.c"), 1)
        wire, own = UserWire(daemon, ALICE), {"recording": "own"}

        def requests(chosen):
            yield {"tree": {"filter": chosen}}
            yield {"tree": {"filter": chosen, "callers": b"main"}}
            yield {"code": {"filter": chosen, "function": b"main"}}
            yield {"code": {"filter": chosen}}
            yield {"timeline": {"filter": chosen, "limit": 5}}
            yield {"losses": chosen}
            for kind, more in (("tree", {}), ("diff", {}), ("dump", {"format": "svg"})):
                yield {kind: {"filter": own, "base_filter": chosen, **more}}
                yield {kind: {"filter": chosen, "base_filter": own, **more}}

        def answer(request):
            replies = wire.call(**request)
            sent = b"".join(reply.SerializeToString() for reply in replies)
            assert b"three_parts" not in sent and b"/ratio" not in sent
            return replies[-1]

        # Left out, it is their own latest, though others have recorded since.
        for request in (*requests(own), *requests({"recording": ""}), {"diff": {}}):
            assert answer(request).WhichOneof("kind") == "done", request
        for other in ("2", "3", "bobs", "roots"):
            for request in requests({"recording": other}):
                assert f"there is no recording '{other}'" in answer(request).error.message, request


def test_odd_names_stay_text(daemon, directory):
    raw = b'<b>&"q";%s%n\n\x1b[2J\xc2\x9b\xff\xe2\x80\xae'
    stored = r"""<b>&"q";%s%n\x0a\x1b[2J\xc2\x9b\xff\xe2\x80\xae"""
    program = os.fsencode(directory) + b"/\x1b]0;t\x07<i>"
    subprocess.run(
        ["objcopy", "--redefine-sym", b"bottom=" + raw, build("recursion.c"), program], check=True
    )
    daemon.record(build("recursion.c"), 1, 100)
    daemon.record(program, 1, 100)

    def output(*arguments, status=0):
        done = subprocess.run(
            [*daemon.command, *arguments], capture_output=True, env=environment(COLUMNS="300")
        )
        assert done.returncode == status, done.stderr
        text = (done.stdout + done.stderr).decode()
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text)
        return text if status else done.stdout.decode()

    for view in (
        ["report", "--tree"],
        ["report", "--callers", raw],
        ["report", "--callers", stored],
        ["diff", "1", "2"],
        ["annotate", raw],
        ["annotate", "descend"],
    ):
        assert stored in output(*view)
        assert json.dumps(stored) in json.dumps(json.loads(output(*view, "--json")))
    assert stored in output("diff", "1", "2", "--fail-above", "5", status=1).splitlines()[-1]
    assert r"\x1b]0;t\x07<i>" in output("diff", "1", "2", "--by", "comm")
    assert stored in output("annotate", raw[:-4], status=1)
    assert stored in output("annotate", "[<d]*", status=1)
    drawing = ElementTree.fromstring(output("diff", "1", "2", "--format", "svg"))
    assert any(title.text.startswith(stored) for title in drawing.findall(".//{*}title"))
