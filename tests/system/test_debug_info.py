"""Lines and inlined frames, wherever their debug information is kept."""

import http.server
import os
import re
import shutil
import subprocess
import threading

import pytest

from support.debug_files import CHAIN, install, run, split
from support.harness import NOBODY, WORKLOADS, Client, Daemon, as_user, build, environment, wait_for


def marked(name, source="inlined.c"):
    lines = (WORKLOADS / source).read_text().split("\n")
    number = next(n for n, line in enumerate(lines, 1) if f"mark: {name} " in line)
    return f"{WORKLOADS / source}:{number}"


def check_lines(client):
    assert client.stacks().through(*CHAIN).whole().count > 70
    rows = client.rows("--by", "line")
    assert rows[marked("innermost")]["samples"] > 70
    for function in CHAIN:
        assert rows[marked(function)]["function"] == function
        assert rows[marked(function)]["total"] >= rows[marked("innermost")]["self"]


def check_unnamed(client):
    assert not set(CHAIN) & client.rows().keys()
    assert (
        client.stacks().where(lambda frames: frames[-1].startswith("inlined+0x")).whole().count > 70
    )


def build_id(path):
    return re.search(
        r"Build ID: (\w+)", subprocess.check_output(["readelf", "-n", path], text=True)
    )[1]


def tree_place(program):
    return f".build-id/{build_id(program)[:2]}/{build_id(program)[2:]}.debug"


def with_debug_root(root):
    """A prefix under which a command sees `root` as /usr/lib/debug."""
    root.mkdir(exist_ok=True)
    return [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount --bind {root} /usr/lib/debug && exec "$@"',
        "-",
    ]


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ["-g"]),
        ("gcc", ["-gdwarf-4"]),
        ("gcc", ["-g", "-gz"]),
        ("gcc", ["-g", "-flto"]),
        ("gcc", ["-g", "-Wl,--compress-debug-sections=zstd"]),
        ("gcc", ["-g", "-gz=zlib-gnu"]),
        ("gcc", ["-g", "-fno-asynchronous-unwind-tables"]),
        ("clang", ["-g"]),
        ("clang", ["-g", "-fuse-ld=lld"]),
    ],
)
def test_lines_and_inlined_frames(daemon, compiler, flags):
    daemon.record("--", build("inlined.c", *flags, compiler=compiler))
    check_lines(daemon)


def test_sql_and_text_show_them_too(daemon):
    daemon.record("--", build("inlined.c", "-g"))
    [(stack, function, place, folded)] = daemon.sql(
        """SELECT k.id, k.function, k.file || ':' || k.line, k.folded FROM samples s
           JOIN stacks k ON k.id = s.stack_id GROUP BY 1 ORDER BY count(*) DESC LIMIT 1"""
    )
    assert (function, place) == ("innermost", marked("innermost")) and folded.endswith(
        ";".join(CHAIN)
    )
    assert daemon.sql(
        "SELECT function, inlined FROM frames WHERE stack_id = ? ORDER BY depth", stack
    )[-4:] == [("main", 0), ("outer", 0), ("middle", 1), ("innermost", 1)]
    assert re.search(
        r" inlined +inlined\.c:\d+ +innermost$", daemon.run("report", "--by", "line").stdout, re.M
    )


def test_objects_of_clang_and_gcc_together_both_have_lines(daemon, directory):
    run("clang", "-O2", "-g", "-c", "-o", directory / "other.o", WORKLOADS / "other_object.c")
    daemon.record("--", build("inlined.c", "-g", str(directory / "other.o")))
    check_lines(daemon)
    assert daemon.rows("--by", "line")[marked("other_object", "other_object.c")]["samples"] > 70


@pytest.mark.parametrize("place", ["inlined.debug", ".debug/inlined.debug"])
@pytest.mark.parametrize(
    "flags", [[], ["-Wl,--build-id=none"], ["-fno-asynchronous-unwind-tables"]]
)
def test_a_debug_link(daemon, directory, place, flags):
    program, debug = split(directory, *flags)
    install(debug, directory / place)
    daemon.record("--", program)
    check_lines(daemon)


@pytest.mark.parametrize(
    "flag", ["-Wl,--build-id=sha1", "-Wl,--build-id=none", "-Wl,--build-id=0x1234567890"]
)
def test_the_debug_file_of_another_build_is_refused(daemon, directory, flag):
    program, _ = split(directory, flag)
    _, other = split(directory / "other", flag, "-DANOTHER_BUILD")
    install(other, directory / "inlined.debug")
    daemon.record("--", program)
    check_unnamed(daemon)


@pytest.mark.root
@pytest.mark.parametrize("whose", ["daemon", "target"])
@pytest.mark.parametrize("by", ["build ID", "path"])
def test_the_global_debug_directory(directory, whose, by):
    program, debug = split(directory, link=by == "path")
    root = directory / "root"
    install(
        debug, root / (tree_place(program) if by == "build ID" else f".{directory}/inlined.debug")
    )
    inside = with_debug_root(root)
    with Daemon(prefix=inside if whose == "daemon" else ()) as daemon:
        daemon.record("--", *(inside if whose == "target" else ()), program)
        check_lines(daemon)


def shrink_with_dwz(name):
    def prepare(program):
        twin = shutil.copy(program, program.parent / "twin")
        run("dwz", "-m", program.parent / "hidden" / "common.debug", "-M", name, program, twin)

    return prepare


@pytest.mark.parametrize("name", ["../common.debug", "{}/common.debug"])
def test_a_dwz_supplement(daemon, directory, name):
    program, debug = split(directory, prepare=shrink_with_dwz(name.format(directory)))
    install(debug, directory / ".debug" / debug.name)
    daemon.record("--", program)
    # The inlined functions' names are in the supplement; without it nothing is made up.
    assert daemon.stacks().through("main", "outer").count > 70 and "innermost" not in daemon.rows()
    install(debug.parent / "common.debug", directory / "common.debug")
    daemon.run("resolve")
    check_lines(daemon)


def test_mini_debug_info(daemon, directory):
    program, debug = split(directory, link=False)
    run("strip", "--strip-debug", debug)
    run("xz", debug)
    run("objcopy", f"--add-section=.gnu_debugdata={debug}.xz", program)
    daemon.record("--", program)
    assert daemon.stacks().through("main", "outer").count > 70


@pytest.mark.root
def test_a_link_does_not_open_what_its_user_could_not_read(daemon, directory):
    program, debug = split(directory)
    debug.parent.chmod(0o700)
    (directory / "inlined.debug").symlink_to(debug)
    daemon.record("--", *as_user(NOBODY), program)
    check_unnamed(daemon)
    # Nor when root runs a program of that user's making.
    theirs = shutil.copy(program, directory / "theirs")
    os.chown(theirs, NOBODY, NOBODY)
    daemon.record("--", theirs)
    assert "outer" not in daemon.rows() and daemon.json("resolve")["improved"] == 0
    debug.parent.chmod(0o755)
    daemon.run("resolve")
    check_lines(daemon)


def test_a_fifo_in_a_debug_files_place_holds_up_nothing(daemon, directory):
    program, _ = split(directory)
    os.mkfifo(directory / "inlined.debug")
    daemon.record("--", program)
    check_unnamed(daemon)


def test_resolve_names_again_and_never_makes_it_worse(directory):
    program, debug = split(directory)
    client = Client("--db", directory / "pmc.db", db=directory / "pmc.db")
    client.record("--", program)
    check_unnamed(client)
    assert re.search(rf"no debug file +{program}$", client.run("resolve").stdout, re.M)
    install(debug, directory / debug.name)
    assert client.json("resolve")["improved"] > 2
    check_lines(client)
    named = client.stacks()
    assert client.json("resolve")["improved"] == 0

    def outcome():
        return {row["path"]: row["outcome"] for row in client.json("resolve")["rows"]}[str(program)]

    (directory / debug.name).unlink()
    assert outcome() == "read"
    shutil.copy(build("ratio.c", "-g"), program)
    assert outcome() == "changed"
    program.unlink()
    assert outcome() == "gone" and client.stacks() == named
    client.run("delete", 1)
    assert client.value("SELECT (SELECT count(*) FROM frame) + (SELECT count(*) FROM symbol)") == 0


def test_debuginfod_is_asked_only_by_resolve_and_only_if_configured(directory):
    program, debug = split(directory, link=False, prepare=shrink_with_dwz("/nowhere/common.debug"))
    for path in (debug, debug.parent / "common.debug"):
        install(path, directory / "served" / "buildid" / build_id(path) / "debuginfo")
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=directory / "served")

        def log_message(self, *_):
            asked.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        configured = environment(
            DEBUGINFOD_URLS=f"http://127.0.0.1:{server.server_port}",
            DEBUGINFOD_CACHE_PATH=str(directory / "cache"),
            no_proxy="127.0.0.1",
        )
        client = Client("--db", directory / "pmc.db", db=directory / "pmc.db")
        client.record("--", program, env=configured)
        client.run("resolve")
        assert asked == []
        check_unnamed(client)
        client.run("resolve", env=configured)
        server.shutdown()
    check_lines(client)


@pytest.mark.root
def test_bpf_programs_loaded_before_and_during_a_recording(daemon, spawn):
    workload = spawn(build("bpf_filter.c"), "wait", "before", "during", "in_its_place")
    daemon.detach("-p", workload.pid)
    workload.communicate("\n")
    wait_for(lambda: daemon.value("SELECT state FROM recordings") == "stopped", "the end")
    spans = daemon.sql(
        """SELECT substr(k.function, 27), count(*), min(time_ns), max(time_ns)
                          FROM samples s JOIN stacks k ON k.id = s.stack_id
                          WHERE k.module = '[bpf]' AND k.function LIKE 'bpf_prog_%'
                          AND k.folded LIKE '%;main;send_through;%' GROUP BY 1 ORDER BY 3"""
    )
    assert [name for name, *_ in spans] == ["before", "during", "in_its_place"]
    assert min(count for _, count, *_ in spans) > 30
    assert spans[0][3] < spans[1][2] and spans[1][3] < spans[2][2]


@pytest.mark.root
def test_debug_files_mounted_in_a_user_namespace_name_nothing_outside_it(daemon, directory, spawn):
    program, debug = split(directory, link=False)
    install(debug, directory / "root" / tree_place(program))
    daemon.detach("-a", "-F", 999, "--call-graph", "none")  # which fills no ring
    mount = f"mount --bind {directory}/root /usr/lib/debug; echo; exec {program} -1"
    inside = spawn("unshare", "--map-root-user", "--mount", "sh", "-c", mount)
    wait_for(lambda: "innermost" in daemon.rows("--pid", inside.pid), "its own names")
    outside = spawn("sh", "-c", f"echo; exec {program}")
    outside.wait()
    daemon.run("stop")
    rows = daemon.rows("--pid", outside.pid)
    assert "innermost" not in rows and sum(row["samples"] for row in rows.values()) > 70
