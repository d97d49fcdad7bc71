"""The exports that keep threads and times, and Go's compiler, each with its makers' own reader."""

import collections
import json
import re
import shutil
import subprocess

import pytest

from support.harness import ROOT, WORKLOADS, Daemon, build, environment, new_directory

pytestmark = [pytest.mark.long, pytest.mark.root, pytest.mark.xdist_group("viewers")]
VIEWERS, RUNTIMES = ROOT / "build/viewers", ROOT / "build/runtimes"
ODD = b'"\\</script>\n\xff'
EVENTS = ("cpu-clock", "page-faults", "off-cpu")


@pytest.fixture(scope="module")
def recorded():
    program = new_directory() / "odd"
    rename = ("objcopy", "--redefine-sym", b"one_part=" + ODD, build("ratio.c"), program)
    subprocess.run(rename, check=True)
    script = f"{program} 100 & {build('recursion.c')} 3 50; sleep 0.2; {program} 100; wait"
    with Daemon() as daemon:
        daemon.record("-e", ",".join(EVENTS), "--", "sh", "-c", script)
        yield daemon


def own_weights(client, event):
    """By thread and function."""
    weights = collections.Counter()
    for row in client.json("report", "--event", event, "--by", "thread,function")["rows"]:
        weights[row["tid"], row["function"]] += row["self"]
    return +weights


def speedscope(client, form, event):
    """Pairs of a thread's id and its profile, and the names of the frames."""
    import jsonschema  # only the long tests install it

    file = json.loads(client.run("export", "--format", form, "--event", event).stdout)
    schema = VIEWERS / "speedscope/dist/release/file-format-schema.json"
    jsonschema.validate(file, json.loads(schema.read_text()))
    threads = [(int(re.search(r"/(\d+)\)$", each["name"])[1]), each) for each in file["profiles"]]
    return threads, [frame["name"] for frame in file["shared"]["frames"]]


@pytest.mark.parametrize("event", EVENTS)
def test_speedscope_has_reports_weights(recorded, event):
    threads, names = speedscope(recorded, "speedscope", event)
    weights = collections.Counter()
    for tid, profile in threads:
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            weights[tid, names[stack[-1]]] += weight
    assert weights == own_weights(recorded, event)


def test_speedscope_has_each_stack_at_its_time(recorded):
    threads, names = speedscope(recorded, "speedscope-timed", "cpu-clock")
    started = recorded.value("SELECT started_ns FROM recordings")
    weights = collections.Counter()
    for tid, profile in threads:
        stack, now = [], profile["startValue"]
        for event in profile["events"]:
            assert now <= event["at"] <= profile["endValue"]
            if stack:
                weights[tid, names[stack[-1]]] += event["at"] - now
            now = event["at"]
            if event["type"] == "O":
                stack.append(event["frame"])
            else:
                assert stack.pop() == event["frame"]
        last = "SELECT max(time_ns) FROM samples WHERE tid = ? AND event = 'cpu-clock'"
        assert not stack and now + started <= recorded.value(last, tid) + 20e6
    assert +weights == own_weights(recorded, "cpu-clock")
    assert max(profile["events"][0]["at"] for _, profile in threads) > 250e6
    refused = ("export", "--format", "speedscope-timed", "--event", "page-faults")
    assert "measure time" in recorded.refusal(*refused)


@pytest.mark.parametrize("event", EVENTS)
def test_firefox_profiler_has_reports_weights(recorded, directory, event):
    def profiler(*arguments):
        script = VIEWERS / "@firefox-devtools/profiler-cli/dist/profiler-cli.js"
        command = [RUNTIMES / "nodejs-24/bin/node", script, *arguments]
        own = environment(PROFILER_CLI_SESSION_DIR=str(directory / "sessions"))
        return subprocess.check_output(command, env=own, text=True)

    recorded.run("export", "--event", event, "-o", directory / "firefox.json")
    weights, unit = collections.Counter(), 1 if event == "page-faults" else 1e6
    profiler("load", directory / "firefox.json")
    try:
        for thread in json.loads(profiler("thread", "list", "--json"))["threads"]:
            chosen = ("--thread", thread["threadHandle"], "--limit", "9999", "--json")
            for function in json.loads(profiler("thread", "functions", *chosen))["functions"]:
                weights[thread["tid"], function["name"]] += round(function["selfSamples"] * unit)
    finally:
        profiler("stop", "--all")
    assert +weights == own_weights(recorded, event)


@pytest.mark.parametrize("flags", ["", "-s -w"], ids=["with DWARF", "stripped"])
def test_go_optimises_with_our_profile(daemon, directory, flags):
    shutil.copy(WORKLOADS / "shapes.go", directory / "main.go")
    (directory / "go.mod").write_text("module shapes\ngo 1.21\n")

    def go_build(*arguments):
        own = environment(
            GOCACHE=str(ROOT / "build/go-cache"), CGO_ENABLED="0", GOTOOLCHAIN="local"
        )
        command = [RUNTIMES / "go-1.23/bin/go", "build", f"-ldflags={flags}", *arguments]
        done = subprocess.run(command, cwd=directory, env=own, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    assert "inlining call to weigh" not in go_build("-gcflags=-m")
    daemon.record(directory / "shapes")
    daemon.run("export", "-o", directory / "cpu.pprof")
    assert "inlining call to weigh" in go_build("-gcflags=-m", "-pgo=cpu.pprof")
