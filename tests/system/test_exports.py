"""Each export, as its own tools read it, beside pmcctl report."""

import collections
import contextlib
import csv
import gzip
import io
import os
import re
import shutil
import signal
import sqlite3
import subprocess
from xml.etree import ElementTree

import pytest

from support import browser
from support.harness import (
    NOBODY,
    WORKLOADS,
    Client,
    Daemon,
    as_user,
    build,
    new_directory,
    wait_for,
)

STREAMED = ("folded", "pprof", "svg", "perf-script", "callgrind", "db")
SPINNERS = ("three_parts", "one_part", "innermost")
SVG = "{http://www.w3.org/2000/svg}"

# As given, and as every format should show them.
FUNCTIONS = {
    "spin_named": (b"(<b>&amp;\"q';]]>\n\x1b[2J\xff", r"""(<b>&amp;"q';]]>\x0a\x1b[2J\xff"""),
    "spin_renamed": (b"=cmd|'/c x'!A1+0x1f", "=cmd|'/c x'!A1+0x1f"),
}
THREADS = {
    b"<script>\"'&;": "<script>\"'&;",
    b"\r\n\x07\xc3\xef\xbf\xbe": r"\x0d\x0a\x07\xc3\xef\xbf\xbe",
    b"=1+1": "=1+1",
    b"# 1 2/3 4.5:": "# 1 2/3 4.5:",
    b"{": "{",
    b"": "",
}


def tool(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not re.sub("tagfocus:Interpreted.*\n", "", done.stderr)
    return done.stdout


def export(client, form, *arguments):
    path = new_directory(0o777) / "out"
    client.run("export", "--format", form, "-o", path, *arguments)
    return path


def pprof(path, *options):
    return tool("go", "tool", "pprof", "-symbolize=none", *options, path)


def pprof_top(path, *options):
    text = pprof(path, "-top", "-unit=ns", "-nodefraction=0", *options)
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+% +(.*)$", text, re.M)
    return {name.removesuffix(" (inline)"): (int(flat), int(cum)) for flat, cum, name in rows}


def callgrind_costs(path, *options):
    text = tool("callgrind_annotate", "--auto=no", "--threshold=100", *options, path)
    rows = re.findall(r"^ *([\d,]+) \(.*?%\)  [^:\n]*:(.*) \[.*\]$", text, re.M)
    return {name: int(cost.replace(",", "")) for cost, name in rows}


def gprof_seconds(program, path):
    text = tool("gprof", "--brief", "--flat-profile", program, path)
    rows = re.findall(r"^ *[\d.]+ +[\d.]+ +([\d.]+) .* (\S+)$", text, re.M)
    return {name: float(seconds) for seconds, name in rows}


def is_own_time(seconds, rows, name):
    """As gprof has it: rounded, and with what is inlined there."""
    return -0.006 < seconds - rows[name]["self"] / 1e9 < 0.006 + 0.02 * seconds


Sample = collections.namedtuple("Sample", "comm pid tid time weight frames")


def perf_samples(path):
    """Takes only what the importers of both Firefox Profiler and speedscope read the same way."""
    samples = []
    for block in path.read_text().removesuffix("\n\n").split("\n\n"):
        head, *lines = block.split("\n")
        comm, pid, tid, time, weight = re.fullmatch(
            r"([^\s#{].+?) (\d+)/(\d+) \[\d+\] (\d+\.\d{6}): +(\d+) \S+:", head
        ).groups()
        # One takes the first number after a space for the id, and the other the last.
        assert not re.search(r"\s\d", comm)
        frames = [re.fullmatch(r"\t *[0-9a-f]+ (.+) \(([^\s()]+)\)", line)[1] for line in lines]
        # They would skip the one, and cut the other short.
        assert not any(re.search(r"^\(|\+0x[0-9a-f]+$", frame) for frame in frames)
        samples.append(Sample(comm.strip(), int(pid), int(tid), float(time), int(weight), frames))
    return samples


def svg_titles(path):
    return [title.text.split("\n") for title in ElementTree.parse(path).iter(SVG + "title")]


def change(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.fixture(scope="module")
def recorded():
    """1 is of two programs and two events, 2 of odd names, and 3 of counts."""
    with Daemon(config="allow_users = yes\n") as daemon:
        daemon.ratio, daemon.inlined = build("ratio.c", "-g"), build("inlined.c", "-g", "-no-pie")
        script = f"{daemon.ratio} 400; {daemon.inlined} 150"
        daemon.record("-e", "cpu-clock,page-faults", "--name", "both", "--", "sh", "-c", script)
        odd = new_directory() / "a (b) <c>;"
        shutil.copy(build("hard/names.c"), odd)
        for name, (given, _) in FUNCTIONS.items():
            subprocess.run(
                ["objcopy", "--redefine-sym", name.encode() + b"=" + given, odd], check=True
            )
        daemon.record("--name", "odd", "--", odd, *THREADS, input="\n")
        daemon.run("stat", "--name", "counted", "--by", "process", "--", "sh", "-c", "true & wait")
        yield daemon


def test_pprof_agrees_with_report(recorded):
    top, rows = pprof_top(export(recorded, "pprof", "both")), recorded.rows("both")
    for name in (*SPINNERS, "work", "middle", "outer"):
        assert top[name] == (rows[name]["self"], rows[name]["total"])
    assert sum(flat for flat, _ in top.values()) == recorded.json("report", "both")["total"]


def test_pprof_has_mappings_build_ids_lines_and_labels(recorded):
    path = export(recorded, "pprof", "both")
    raw = pprof(path, "-raw")
    mappings = re.findall(r"^\d+: 0x\w+/0x\w+/0x0 (\S+) (\w*)", raw, re.M)
    for program in (recorded.ratio, recorded.inlined):
        assert (
            program,
            re.search(r"Build ID: (\w+)", tool("readelf", "-n", program))[1],
        ) in mappings
    assert mappings[0][0] == recorded.ratio
    source = (WORKLOADS / "inlined.c").read_text().split("\n")
    line = {
        text.split("mark: ")[1][:-3]: at for at, text in enumerate(source, 1) if "mark: " in text
    }
    chain = (
        rf"{name} \S+/inlined.c:{line[name]}\b.*\n" for name in ("innermost", "middle", "outer")
    )
    assert re.search(" +".join(chain), raw)

    thread = recorded.rows("both", "--by", "thread")["inlined"]
    # Before its exec it had the same ids under another name.
    by_id = recorded.json("report", "both", "--pid", thread["pid"])["total"]
    for label, total in (
        ("thread=^inlined$", thread["self"]),
        (f"tid={thread['tid']}", by_id),
        (f"pid={thread['pid']}", by_id),
    ):
        top = pprof_top(path, f"-tagfocus={label}")
        assert sum(flat for flat, _ in top.values()) == total


def test_pprof_names_nothing_that_the_filter_left_out(recorded):
    packed = gzip.decompress(export(recorded, "pprof", "both", "--comm", "inlined").read_bytes())
    assert b"innermost" in packed and b"/ratio" not in packed and b"three_parts" not in packed


def test_callgrind_agrees_with_report(recorded):
    path, rows = export(recorded, "callgrind", "both"), recorded.rows("both")
    own, inclusive = callgrind_costs(path), callgrind_costs(path, "--inclusive=yes")
    for name in SPINNERS:
        assert own[name] == rows[name]["self"]
    for name in (*SPINNERS, "work", "middle", "outer"):
        assert inclusive[name] == rows[name]["total"]
    annotated = tool("callgrind_annotate", "--threshold=60", path)
    assert re.search(rf"{rows['one_part']['self']:,} .*SPINNER\(one_part\)", annotated)


def test_gprof_agrees_with_report(recorded):
    path, rows = export(recorded, "gmon", "both"), recorded.rows("both")
    flat = gprof_seconds(recorded.ratio, path)
    assert list(flat)[:2] == ["three_parts", "one_part"]
    for name in ("three_parts", "one_part"):
        assert is_own_time(flat[name], rows, name)
    graph = tool("gprof", "--brief", "--graph", recorded.ratio, path)
    assert re.search(r"main \[.*\n\[.* work \[.*\n.* three_parts \[.*\n.* one_part \[", graph)

    # This one is not position-independent, and gprof knows nothing of inlining.
    other = export(recorded, "gmon", "both", "--program", "inlined")
    seconds = gprof_seconds(recorded.inlined, other)["outer"]
    assert is_own_time(seconds, rows, "innermost")


def test_gmon_refuses_another_build(recorded, directory):
    shutil.copy(recorded.inlined, directory / "ratio")
    refused = recorded.run(
        *("export", "both", "--format", "gmon", "-o", directory / "gmon.out"),
        *("--program", directory / "ratio"),
        status=1,
    )
    assert "not the binary that ran" in refused.stderr and os.listdir(directory) == ["ratio"]


def test_perf_script_has_every_sample(recorded):
    samples = perf_samples(export(recorded, "perf-script", "both", "--weight"))
    stored = recorded.sql(
        """SELECT comm, pid, tid, time_ns / 1000, weight FROM samples
           WHERE recording_id = 1 AND event = 'cpu-clock' ORDER BY time_ns, cpu"""
    )
    assert [(*each[:3], round(each.time * 1e6), each.weight) for each in samples] == stored
    leaves, rows = collections.Counter(each.frames[0] for each in samples), recorded.rows("both")
    assert all(leaves[name] == rows[name]["samples"] for name in SPINNERS)
    assert ["innermost", "middle", "outer", "main"] in (each.frames[:4] for each in samples)


def test_svg_is_whole_without_its_script(recorded):
    path = export(recorded, "svg", "both")
    titles, report = svg_titles(path), recorded.json("report", "both")
    share = 100 * recorded.rows("both")["three_parts"]["total"] / report["total"]
    [details] = [details for name, details in titles if name == "three_parts"]
    assert f"{share:.2f}%, in ratio" in details
    assert not re.search(r"href|src=|url\(|@import", path.read_text())


@pytest.mark.parametrize("form", [*STREAMED[:-1], "gmon"])
def test_a_filter_gives_the_same_over_the_socket_and_from_the_file(recorded, form):
    [(since, until)] = recorded.sql(
        "SELECT min(time_ns) / 1e9, avg(time_ns) / 1e9 FROM samples WHERE comm = 'ratio'"
    )
    chosen = ("both", "--comm", "rat*", "--since", f"@{since:.6f}", "--until", f"@{until:.6f}")
    part = export(recorded, form, *chosen).read_bytes()
    assert part == export(Client("--db", recorded.db), form, *chosen).read_bytes()
    assert part != export(recorded, form, "both", "--comm", "rat*").read_bytes()


def test_another_event_and_an_empty_selection(recorded):
    faults = ("both", "--event", "page-faults")
    total = recorded.json("report", *faults)["total"]
    assert f"of {total} total" in pprof(export(recorded, "pprof", *faults), "-top")
    assert (
        sum(each.weight for each in perf_samples(export(recorded, "perf-script", *faults))) == total
    )

    nothing = ("both", "--comm", "nobody")
    assert "passes the filter" in recorded.run("export", "--format", "svg", *nothing).stderr
    assert "Samples:" in pprof(export(recorded, "pprof", *nothing), "-raw")
    assert len(svg_titles(export(recorded, "svg", *nothing))) <= 1
    assert Client("--db", export(recorded, "db", *nothing)).json("report")["samples"] == 0


def views_of(client, *chosen):
    return [
        *(client.rows(*chosen, "--by", key) for key in ("function", "line", "thread", "cpu")),
        client.rows(*chosen, "--event", "page-faults"),
        sorted(client.stacks(*chosen)),
    ]


def test_a_database_stands_alone_and_holds_one_recording(recorded):
    path = export(recorded, "db", "both")
    assert os.listdir(path.parent) == [path.name]
    copy = Client("--db", path, db=path)
    assert views_of(copy) == views_of(recorded, "both")
    assert copy.run("report").stdout == recorded.run("report", "both").stdout
    assert copy.json("ps") == recorded.json("ps", "both")
    folded = """SELECT event, time_ns, folded, file, line FROM samples
                JOIN stacks k ON k.id = stack_id WHERE recording_id = 1 ORDER BY 1, 2, cpu"""
    assert copy.sql(folded) == recorded.sql(folded)
    assert copy.value("PRAGMA integrity_check") == "ok"
    assert copy.sql("SELECT name FROM recordings") == [("both",)]
    assert not re.search(rb"counted|<script>|a \(b\)|=cmd", path.read_bytes())

    copy.record("--", recorded.ratio, 100)
    assert "three_parts" in copy.rows(2) and copy.rows(1) == recorded.rows("both")


def test_a_database_holds_only_what_the_filter_chose(recorded):
    path = export(recorded, "db", "both", "--comm", "inlined")
    assert views_of(Client("--db", path)) == views_of(recorded, "both", "--comm", "inlined")
    assert b"three_parts" not in path.read_bytes()
    assert Client(db=path).sql("SELECT comm FROM processes") == [("inlined",)]


def test_a_database_from_a_file_of_an_older_format(recorded):
    old = export(recorded, "db", "both")
    change(old, "ALTER TABLE recording DROP COLUMN expired_lost")
    assert Client("--db", export(Client("--db", old), "db")).rows() == recorded.rows("both")


def test_a_database_of_counts(recorded):
    copy = Client("--db", export(recorded, "db", "counted"))
    by_process = ("report", "counted", "--by", "process")
    assert copy.json(*by_process) == recorded.json(*by_process) and copy.json(*by_process)["rows"]


@pytest.mark.root
def test_a_confined_user_exports_only_their_own(recorded):
    user = Client("--socket", recorded.socket, prefix=as_user(NOBODY), cwd="/")
    user.record("--name", "own", "--", recorded.inlined, 50)
    path = export(user, "db")
    assert Client("--db", path).rows() == user.rows("own")
    assert Client(db=path).sql("SELECT DISTINCT uid FROM processes") == [(NOBODY,)]
    assert not re.search(rb"three_parts|/ratio|<script>", path.read_bytes())
    for form in (*STREAMED, "gmon"):
        assert "no recording" in user.refusal("export", "--format", form, 1)


def test_a_file_appears_whole_or_not_at_all(recorded, directory):
    path = directory / "out"
    path.write_text("before")
    path.chmod(0o600)
    command = ("export", "both", "--format", "perf-script", "-o", path)
    # A write fails half way.
    prefix = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=10000"]
    limited = Client("--socket", recorded.socket, prefix=prefix)
    assert "File too large" in limited.run(*command, status=1).stderr
    assert os.listdir(directory) == ["out"] and path.read_text() == "before"
    # A signal ends it half way.
    limited = Client("--socket", recorded.socket, prefix=["prlimit", "--fsize=10000", "--core=0"])
    limited.run(*command, status=-signal.SIGXFSZ)
    assert os.listdir(directory) == ["out"] and path.read_text() == "before"

    recorded.run(*command)
    assert os.listdir(directory) == ["out"] and path.stat().st_mode & 0o777 == 0o600
    assert path.read_text() == recorded.run(*command[:-2]).stdout
    assert "name another" in recorded.refusal(*command[:-1], directory / "missing" / "out")
    assert "is a database" in recorded.refusal(*command[:-1], recorded.db)


def test_binary_formats_stay_off_a_terminal(recorded):
    master, terminal = os.openpty()
    for form in ("pprof", "db", "gmon"):
        command = [*recorded.command, "export", "both", "--format", form]
        done = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True)
        assert done.returncode == 2 and "name a file with -o" in done.stderr
    os.close(master)
    os.close(terminal)


@pytest.mark.parametrize("source", ["recorded", "someone else's file"])
def test_odd_names_stay_text(recorded, source):
    client, functions = recorded, {shown for _, shown in FUNCTIONS.values()}
    if source != "recorded":
        client = Client("--db", path := export(recorded, "db", "odd"))
        raw, _ = FUNCTIONS["spin_named"]
        text = f"CAST(x'{raw.hex()}' AS TEXT)"
        change(
            path,
            f"""UPDATE symbol SET name = {text} WHERE name LIKE '(<b>%';
                UPDATE recording SET target = {text}; UPDATE channel SET event = {text}""",
        )
    paths = {form: export(client, form, "odd") for form in STREAMED}
    for form in ("folded", "svg", "perf-script", "callgrind"):
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", paths[form].read_bytes().decode())

    rows, threads = client.rows("odd"), set(THREADS.values()) - {""}
    top, costs = pprof_top(paths["pprof"]), callgrind_costs(paths["callgrind"])
    assert all(top[name][0] == costs[name] == rows[name]["self"] for name in functions)
    labels = pprof(paths["pprof"], "-tags")
    assert all(f": {name}\n" in labels for name in threads)
    assert functions | threads <= {name for name, _ in svg_titles(paths["svg"])}
    assert len(list(ElementTree.parse(paths["svg"]).iter(SVG + "script"))) == 1
    samples = perf_samples(paths["perf-script"])
    assert {f"[{name}]" for name in functions} <= {each.frames[0] for each in samples}
    assert len({each.comm for each in samples}) > len(THREADS)
    assert {name.replace(";", ":") for name in functions | threads} <= {
        frame for frames, _ in client.stacks("odd") for frame in (frames[0], frames[-1])
    }
    assert Client("--db", paths["db"]).rows() == rows


def test_csv_gives_a_spreadsheet_no_formula(recorded):
    names = (
        "SELECT comm, function FROM samples JOIN stacks k ON k.id = stack_id WHERE recording_id = 2"
    )
    text = recorded.run("query", "--csv", names).stdout
    cells = {cell for row in csv.reader(io.StringIO(text)) for cell in row}
    shown = {*THREADS.values(), *(shown for _, shown in FUNCTIONS.values())}
    assert {"'" + name if name.startswith("=") else name for name in shown} <= cells
    assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in cells)
    for name in ("a;+1", "a\t+1", "a =1"):  # whatever it takes for the separator
        assert recorded.run("query", "--csv", f"SELECT '{name}' AS a").stdout == f'a\n"{name}"\n'


@pytest.fixture(scope="module")
def large(recorded):
    """The same samples over and over: enough to be read in parts."""
    path = export(recorded, "db", "both", "--event", "cpu-clock")
    change(
        path,
        """CREATE TEMP TABLE span AS SELECT stopped_ns - started_ns AS ns,
               900000 / samples AS copies FROM recording;
           INSERT INTO sample WITH RECURSIVE n (i) AS
               (SELECT 1 UNION ALL SELECT i + 1 FROM n, span WHERE i < copies)
               SELECT channel_id, time_ns + i * ns, cpu, task_id, stack_id, weight
               FROM n CROSS JOIN span CROSS JOIN sample;
           UPDATE recording SET samples = (SELECT count(*) FROM sample),
               stopped_ns = stopped_ns + (SELECT ns * copies FROM span)""",
    )
    client = Client("--db", path, db=path)
    client.times = (
        client.value("SELECT samples FROM recordings") // recorded.json("report", 1)["samples"]
    )
    return client


def test_a_large_recording_is_read_in_parts_with_the_same_result(recorded, large):
    assert sorted(large.stacks()) == sorted(
        (frames, count * large.times) for frames, count in recorded.stacks("both")
    )
    one_cpu = Client("--db", large.db, prefix=["taskset", "-c", str(min(os.sched_getaffinity(0)))])
    for arguments in (["--by", "line"], ["--by", "cpu", "--comm", "ratio"]):
        assert large.rows(*arguments) == one_cpu.rows(*arguments)
    assert pprof_top(export(large, "pprof")) == pprof_top(export(one_cpu, "pprof"))


def test_gmon_holds_more_than_its_16_bit_bins(recorded, large):
    seconds = gprof_seconds(recorded.ratio, export(large, "gmon"))["three_parts"]
    assert is_own_time(seconds, large.rows(), "three_parts")


def test_an_interrupted_export_leaves_nothing(large, directory):
    with large.start("export", "--format", "perf-script", "-o", directory / "out") as process:
        wait_for(lambda: os.listdir(directory), "the draft")
        process.terminate()
    assert process.returncode == -signal.SIGTERM and os.listdir(directory) == []


@pytest.mark.long
def test_svg_zooms_and_searches_in_chromium(recorded):
    from selenium.webdriver import ActionChains, Keys

    def open_graph(recording):
        path = export(recorded, "svg", recording)
        driver.get(path.rename(path.with_suffix(".svg")).as_uri())

    def box(name):
        return driver.execute_script(
            """return Array.from(document.querySelectorAll('.box'))
                   .find((box) => box.firstChild.textContent.split('\\n')[0] === arguments[0])
                   .querySelector('rect')""",
            name,
        )

    def width(name):
        return driver.execute_script("return arguments[0].getBoundingClientRect().width", box(name))

    def texts(selector):
        script = "return Array.from(document.querySelectorAll(arguments[0]), (e) => e.textContent)"
        return driver.execute_script(script, selector)

    rows, total = recorded.rows("both"), recorded.json("report", "both")["total"]
    share = {name: rows[name]["total"] / total for name in (*SPINNERS, "work")}
    with browser.chromium() as driver:
        open_graph("both")
        whole = width("total")
        assert width("one_part") == pytest.approx(whole * share["one_part"], abs=1)
        box("work").click()
        assert width("work") == whole and width("innermost") == 0
        assert width("one_part") == pytest.approx(whole * share["one_part"] / share["work"], abs=1)
        driver.find_element("id", "reset").click()
        assert width("innermost") == pytest.approx(whole * share["innermost"], abs=1)

        ActionChains(driver).send_keys("/", "E_PART").perform()
        assert sorted(texts(".found text")) == ["one_part", "three_parts"]
        [status] = texts("#status")
        matched = 100 * (share["one_part"] + share["three_parts"])
        assert float(status.split("%")[0]) == pytest.approx(matched, abs=0.06)
        box("one_part").click()
        ActionChains(driver).send_keys(Keys.ESCAPE).perform()
        assert width("three_parts") > 0

        recorded.record("--name", "long", build("long_names.cc"))
        open_graph("long")
        labels = [text for text in texts(".box:not(.hidden) text") if len(text) > 12]
        assert len(labels) > 10 and all("split" in text for text in labels[-10:])

        open_graph("odd")
        shown = FUNCTIONS["spin_named"][1]
        box(shown).click()
        assert shown in texts(".box:not(.hidden) text")
        assert len(texts("script")) == 1 and not texts("b")
        assert browser.console_errors(driver) == []
