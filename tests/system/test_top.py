"""top, in a real terminal: a tmux server of the test's own."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time

import pytest

from support.fleet import change
from support.hard_cases import release
from support.harness import Client, Daemon, build, children, environment, new_directory, wait_for
from support.made_stacks import CART, SHOP, recordings_of

HEAD = 4


class Terminal:
    def __init__(self):
        self.directory = new_directory()
        self.command = ["tmux", "-u", "-S", self.directory / "tmux", "-f", "/dev/null"]
        self.is_open = False

    def tmux(self, *arguments):
        return subprocess.check_output(
            [*self.command, *map(str, arguments)], text=True, env=environment(LC_ALL="C.UTF-8")
        )

    def start(self, client, *arguments):
        """The shell that runs it notes the terminal's modes before and after, and its status."""
        top = shlex.join(map(str, [*client.command, "top", *arguments]))
        script = (
            "unset LINES COLUMNS;"  # which readline exports, and which fix the size for curses
            f" cd {self.directory}; trap : INT; echo earlier text; stty -g >before;"
            f" TMPDIR=$PWD {top}; status=$?; stty -g >after; echo status $status; read line"
        )
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "sh", "-c", script)
        self.is_open = True

    def programs(self):
        return children(int(self.tmux("display-message", "-p", "#{pane_pid}")))

    @property
    def pid(self):
        [pid] = self.programs()
        return pid

    def lines(self):
        return self.tmux("capture-pane", "-p").splitlines()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, pattern):
        """Waits for it, with ^ and $ at each line."""

        def look():
            time.sleep(0.03)  # each look costs a process
            return re.search(pattern, "\n".join(self.lines()), re.M)

        try:
            return wait_for(look, pattern)
        except AssertionError:
            print(*self.lines(), sep="\n")
            raise

    def lists(self, names):
        """Waits until the rows begin with those of these names."""
        self.shows(rf"\A(.*\n){{{HEAD}}}" + "".join(rf".* {re.escape(name)}\n" for name in names))

    def has_ended(self, status):
        self.shows(rf"^status {status}$")
        assert self.lines()[0] == "earlier text"
        assert (self.directory / "after").read_text() == (self.directory / "before").read_text()
        modes = "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}"
        assert self.tmux("display-message", "-p", modes) == "0 1 0\n"

    def close(self):
        if self.is_open:
            self.tmux("kill-server")
        self.is_open = False


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    # A hang-up in the middle of LeakSanitizer's last look would leave it spinning for ever.
    if opened.is_open and opened.programs():
        opened.press("C-c")
        wait_for(lambda: not opened.programs(), "top to end")
    opened.close()


@pytest.fixture
def bursts(spawn):
    return spawn(build("bursts.c"))


@pytest.fixture(scope="module")
def recorded():
    with Daemon() as daemon:
        script = f"{build('ratio.c')} 200; {build('recursion.c')} 30 80"
        daemon.record("-e", "cpu-clock:u", "sh", "-c", script)
        yield daemon


def recordings(daemon):
    return [(row["id"], row["state"]) for row in daemon.json("list")["rows"]]


@pytest.mark.parametrize("source", ["socket", "db"])
def test_from_process_to_function_to_callers_and_back(terminal, recorded, source):
    terminal.start(recorded if source == "socket" else Client("--db", recorded.db), 1)
    terminal.lists(["ratio", "recursion"])
    report = recorded.json("report", "--by", "process")
    first = report["rows"][0]
    terminal.shows(rf"^ *{100 * first['self'] / report['total']:.1f}% +{first['pid']}  ratio$")
    terminal.press("Down", "Enter")
    terminal.shows(r"^Functions in recursion \(\d+\)$")
    terminal.lists(["bottom"])
    assert "three_parts" not in "".join(terminal.lines())
    terminal.press("Enter")
    terminal.shows("^Callers of bottom in recursion")
    terminal.lists(["bottom", "descend [recursive]", "main"])
    terminal.press("Escape")
    terminal.shows("^Functions in recursion")
    terminal.press("Left", "Up", "Right")
    terminal.lists(["three_parts", "one_part"])
    terminal.press("q")
    terminal.has_ended(0)


def test_sort_and_filter(terminal, recorded):
    terminal.start(recorded, 1, "--comm", "ratio")
    terminal.lists(["ratio"])
    rows = recorded.json("report", "--comm", "ratio")["rows"]
    terminal.press("f")
    terminal.shows(r"\*SELF")
    terminal.lists(row["name"] for row in rows[:2])
    terminal.press("s")
    terminal.shows(r"\*TOTAL")
    terminal.lists(row["name"] for row in sorted(rows, key=lambda row: -row["total"])[:6])
    terminal.press("s", "/", "_PARTq", "BSpace", "Enter")
    terminal.shows(r"^Functions, with '_PART'\n.*\*FUNCTION\n")
    terminal.lists(["one_part", "three_parts"])
    terminal.press("/", "xx", "Enter", "Enter")
    terminal.shows("No row has that in its name")
    terminal.press("Escape")
    terminal.shows("^Functions$")
    terminal.shows(" main$|__libc_start_main$")


def test_resize(terminal, recorded):
    terminal.start(recorded, 1)
    terminal.lists(["ratio"])
    terminal.press("f")
    for columns, lines in ((120, 40), (10, 2), (44, 7)):
        terminal.tmux("resize-window", "-x", columns, "-y", lines)
        terminal.shows(rf"\ARecording.*\n(.*\n){{{lines - 2}}}Enter open.*\Z")
    terminal.lists(["three_parts"])
    terminal.press("End")
    terminal.shows(rf"\A(.*\n){{{HEAD}}}  0\.0%")
    terminal.press("Home")
    terminal.lists(["three_parts"])


def test_it_is_live_pauses_and_removes_its_recording(terminal, daemon, bursts):
    terminal.start(daemon, "--pid", bursts.pid, "--event", "cpu-clock", "--since", "1h")
    terminal.shows("No samples yet")
    assert recordings(daemon) == [(1, "running")]
    release(bursts)
    terminal.lists(["bursts"])
    terminal.press("f", "p")
    terminal.shows(r"\[paused\]")
    release(bursts)
    wait_for(lambda: "late" in daemon.rows(), "the second burst")
    terminal.press("Left", "f", "s")
    terminal.shows(r"\*TOTAL(.|\n)* early$")
    assert " late" not in "".join(terminal.lines())
    terminal.press("p")
    terminal.shows(" late$")
    terminal.press("q")
    terminal.has_ended(0)
    assert recordings(daemon) == []


@pytest.mark.parametrize("target", ["-p", pytest.param("-a", marks=pytest.mark.root)])
def test_a_running_recording_is_used_and_left_running(terminal, daemon, bursts, target):
    chosen = ("--pid", bursts.pid) if target == "-p" else ("--under", bursts.pid)
    daemon.detach(*(("-p", bursts.pid) if target == "-p" else ("-a",)), "--call-graph", "none")
    daemon.record("true")
    terminal.start(daemon, *chosen)
    terminal.shows(r"^Recording 1: .*, the last 10\.00s$")
    terminal.press("+", "+", "+", "-")
    terminal.shows(r"the last 40\.00s$")
    release(bursts)
    terminal.shows(rf"100\.0% +{bursts.pid}  bursts$")
    terminal.press("q")
    terminal.has_ended(0)
    assert recordings(daemon) == [(1, "running"), (2, "stopped")]


@pytest.mark.parametrize("ending", ["C-c", "SIGTERM", "SIGHUP", "SIGQUIT", "closed"])
def test_however_it_ends_it_cleans_up(terminal, daemon, bursts, ending):
    terminal.start(daemon, "--pid", bursts.pid)
    terminal.shows("^Processes")
    assert terminal.tmux("display-message", "-p", "#{alternate_on}") == "1\n"
    assert recordings(daemon) == [(1, "running")]
    if ending == "closed":
        terminal.close()
    elif ending == "C-c":
        terminal.press(ending)
        terminal.has_ended(0)
    else:
        os.kill(terminal.pid, signal.Signals[ending])
        terminal.has_ended(128 + signal.Signals[ending])
    wait_for(lambda: recordings(daemon) == [], "the recording to go")


def test_the_recording_of_a_killed_top_is_deleted(terminal, daemon, bursts):
    terminal.start(daemon, "--pid", bursts.pid)
    terminal.shows("^Processes")
    assert daemon.value("SELECT labels ->> 'temporary' FROM recordings") == "top"
    os.kill(terminal.pid, signal.SIGKILL)
    wait_for(lambda: recordings(daemon) == [], "the recording to go")


@pytest.mark.parametrize(
    "when, ending",
    [
        ("later", "q"),
        pytest.param("later", "SIGTERM", marks=pytest.mark.long),
        pytest.param("at once", "q", marks=pytest.mark.long),
    ],
)
def test_it_can_be_ended_while_the_daemon_is_frozen(terminal, daemon, bursts, when, ending):
    if when == "at once":
        daemon.freeze()
    terminal.start(daemon, "--pid", bursts.pid)
    if when == "later":
        terminal.shows("^Processes")
        daemon.freeze()
    terminal.shows("^Waiting for the daemon, which has not answered for")
    if ending == "q":
        terminal.press("q")
    else:
        os.kill(terminal.pid, signal.SIGTERM)
    terminal.has_ended(0 if ending == "q" else 128 + signal.SIGTERM)
    os.kill(daemon.pid, signal.SIGCONT)
    wait_for(lambda: recordings(daemon) == [], "the recording to go")


@pytest.mark.long
def test_it_goes_on_when_the_daemon_does_and_no_key_is_lost(terminal, daemon, bursts):
    terminal.start(daemon, "--pid", bursts.pid)
    terminal.shows("^Processes")
    daemon.freeze()
    terminal.shows("^Waiting for the daemon")
    terminal.press("f", "p")
    os.kill(daemon.pid, signal.SIGCONT)
    terminal.shows(r"\[paused\]\n.*\nFunctions\n(.*\n)*Enter open")


def test_a_second_top_outlives_the_first(terminal, daemon, bursts):
    first = Terminal()
    try:
        for each in (first, terminal):
            each.start(daemon, "--pid", bursts.pid)
            each.shows("^Processes")
        first.press("q")
        first.has_ended(0)
    finally:
        first.close()
    release(bursts)
    terminal.lists(["bursts"])
    terminal.press("q")
    terminal.has_ended(0)
    wait_for(lambda: recordings(daemon) == [], "both recordings to go")


@pytest.mark.long
def test_it_records_by_itself_once_a_recording_that_it_found_ends(terminal, daemon, bursts):
    found = daemon.detach("-p", bursts.pid)
    terminal.start(daemon, "--pid", bursts.pid)
    terminal.shows("^Recording 1: ")
    daemon.run("stop", found)
    terminal.shows("^Recording 2: ")
    release(bursts)
    terminal.lists(["bursts"])


def test_the_daemon_goes_away(terminal, daemon, bursts):
    terminal.start(daemon, "--pid", bursts.pid)
    terminal.shows("^Processes")
    daemon.kill()
    terminal.has_ended(1)
    terminal.shows("the daemon closed the connection")


@pytest.mark.long
@pytest.mark.root
def test_without_a_daemon_it_leaves_no_file(terminal, bursts):
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /run && exec "$@"', "-"]
    terminal.start(Client(prefix=hide), "--under", bursts.pid, "-F", 49)
    terminal.shows(f"^Recording 1: under {bursts.pid}")
    assert list(terminal.directory.glob("pmcctl-*/pmc.db"))
    release(bursts)
    terminal.lists(["bursts"])
    terminal.press("q")
    terminal.has_ended(0)
    assert {path.name for path in terminal.directory.iterdir()} == {"tmux", "before", "after"}


@pytest.mark.long
@pytest.mark.root
def test_it_finds_a_program_by_its_name(terminal, daemon, spawn, directory):
    program = shutil.copy(build("ratio.c"), directory / directory.name)
    spawn(program, -1, "wait").stdin.write("\n")
    terminal.start(daemon, "-p", program.name)
    terminal.shows(f"^Recording 1: program {program.name}")
    terminal.lists([program.name])


def test_odd_names_stay_text(terminal, daemon, directory):
    program = os.fsencode(directory) + b"/\x1b]2;t\x07%s%n"
    raw = "naïve漢字\n\x1b[2J%n".encode() + b"\xff"
    subprocess.run(
        ["objcopy", "--redefine-sym", b"bottom=" + raw, build("recursion.c"), program], check=True
    )
    daemon.record(program, 1, 50)
    terminal.start(daemon, 1)
    terminal.lists([r"\x1b]2;t\x07%s%n"])
    terminal.press("Enter")
    terminal.lists([r"naïve漢字\x0a\x1b[2J%n\xff"])
    terminal.press("Enter")
    terminal.lists([r"naïve漢字\x0a\x1b[2J%n\xff", "descend", "main"])
    assert terminal.tmux("display-message", "-p", "#{pane_title}") != "t\n"


def test_it_says_why_it_shows_nothing(terminal, recorded):
    assert "top needs a terminal" in recorded.refusal("top", status=2)
    terminal.start(recorded, 1, "--comm", "nobody")
    terminal.shows("passes the filter")
    for arguments, words in (([7], "no recording '7'"), ([1, "--event", "cs"], "no event 'cs'")):
        other = Terminal()
        try:
            other.start(recorded, *arguments)
            other.has_ended(1)
            other.shows(words)
        finally:
            other.close()


def test_application_functions_and_whole_notices(terminal):
    client = recordings_of(shop=SHOP)
    notice = f"Python 2.7 gives no frames, {10 * 'and so on '}; use 3.9"
    change(client, f"""UPDATE recording SET notices = '["{notice}", "a later one"]'""")
    terminal.start(client)
    terminal.shows(r"^Note: Python 2.7 .*\n.*; use 3.9\nNote: a later one\nEnter open")
    terminal.press("f")
    terminal.shows(rf"{CART} +Cart.price\n.* \.\./tax/cart.py +Cart.price$")
    terminal.press("Down", "Enter")
    terminal.shows(r"ITS CALLERS\n 15.0%  Cart.price \(.*tax/cart.py\)\n 15.0%  <module>")
