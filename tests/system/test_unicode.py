"""Globs match characters and columns align, whatever the locale."""

import re
import subprocess
import unicodedata

import pytest

from support.hard_cases import put
from support.harness import Client, Daemon, build, environment, new_directory, wait_for
from support.web import Web

CUT = "名前のスレ".encode()[:14]  # as the kernel cuts a long name
COMMS = ["café", "cafe", "caffè", "中文", "e\u0301e\u0301", CUT]
GLOBS = {
    "caf?": {"café", "cafe"},
    "caf??": {"caffè"},
    "caf[éx]": {"café"},
    "caf[!é]": {"cafe"},
    "??": {"中文"},
    "名?の*": {r"名前のス\xe3\x83"},
}
MODULES = ["数据库引擎", "cafe\u0301-cre\u0300me", "plain", "非常に長い名前の付いたプログラム"]


def width(text):
    return sum(
        0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF")
        for each in text
    )


def comms_in(rows):
    return {row["name"] for row in rows} - {"renamed"}


@pytest.fixture(scope="module")
def recorded():
    with Daemon() as daemon:
        daemon.record("--", build("hard/names.c"), *COMMS, input="\n")
        folder = new_directory()
        script = ";".join(f"{put(build('symbols.c'), folder / name)} 1" for name in MODULES)
        daemon.record("-e", "cpu-clock:u", "--", "sh", "-c", script, *["長い引数"] * 30)
        yield daemon


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_a_glob_matches_characters(recorded, locale):
    direct = Client("--db", recorded.db, prefix=["env", f"LC_ALL={locale}"])
    for glob, wanted in GLOBS.items():
        for client in (recorded, direct):
            assert (
                comms_in(client.json("report", 1, "--by", "comm", "--comm", glob)["rows"]) == wanted
            )


def test_a_glob_matches_characters_over_http(recorded):
    with Web(recorded.db) as web:
        for glob, wanted in GLOBS.items():
            assert comms_in(web.rows("top", recording=1, by="comm", comm=glob)) == wanted


@pytest.mark.parametrize("glob", ["caf?", "名?の*"])
def test_only_matches_characters(daemon, glob):
    daemon.record("--only", glob, "--", build("hard/names.c"), *COMMS, input="\n")
    assert comms_in(daemon.json("report", "--by", "comm")["rows"]) == GLOBS[glob]


def check_aligned(lines, heading, word, columns):
    """In each module's row, `word` starts in the column of `heading`."""
    starts = [
        width(line[: line.index(text)])
        for text in (heading, word)
        for line in lines
        if text in line
    ]
    assert len(starts) == 1 + len(MODULES) and len(set(starts)) == 1, "\n".join(lines)
    assert max(map(width, lines)) <= columns


@pytest.mark.parametrize("columns", [70, 120])
def test_tables_align(recorded, columns):
    text = recorded.run("report", 2, env=environment(LC_ALL="C", COLUMNS=str(columns))).stdout
    lines = [line for line in text.splitlines() if re.search("^Recording|FUNCTION|spin_00", line)]
    check_aligned(lines, "FUNCTION", "spin_00", columns)
    assert width(lines[0]) >= columns - 1


def test_nothing_is_cut_within_a_character(recorded):
    for padding in ("", "x", "xx"):
        recorded.record("--", "sh", "-c", f"true {padding}{'長' * 60}; {build('symbols.c')} 1")
        text = recorded.run("ps").stdout
        assert "長長" in text and "\\x" not in text


def test_top_aligns_in_any_locale(recorded, directory):
    def tmux(*arguments):
        command = ["tmux", "-u", "-S", directory / "tmux", "-f", "/dev/null", *arguments]
        return subprocess.check_output(command, text=True, env=environment(LC_ALL="C.UTF-8"))

    def screen_with(word, count):
        text = tmux("capture-pane", "-p")
        return text.count(word) >= count and text

    tmux(
        "new-session",
        "-d",
        "-x",
        "80",
        "-y",
        "40",
        "env",
        "LC_ALL=C",
        *recorded.command,
        "top",
        "2",
    )
    try:
        wait_for(lambda: screen_with("Processes", 1), "top to start")
        tmux("send-keys", "f")
        text = wait_for(lambda: screen_with("spin_00", len(MODULES)), "the functions")
    finally:
        tmux("send-keys", "q")
    check_aligned(text.splitlines(), "FUNCTION", "spin_00", 80)
    assert all(name in text for name in MODULES[:3])
