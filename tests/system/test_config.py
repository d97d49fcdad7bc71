"""pmcd.conf, --check-config and reloading. tests/unit/test_config.c has the spellings."""

import os
import re
import signal
import subprocess

import pytest

from support.harness import (
    ROOT,
    SANITIZER_WORDS,
    Daemon,
    environment,
    new_directory,
    program,
    wait_for,
)

DAY_NS = 86400 * 10**9
UNUSUAL = """\
socket = "/tmp/a b #c"
database = /tmp/it's"here
max_age = 1.5h
max_size = 2GB
min_free = 2.5 %
store_arguments = none
runtime_frames = no
group = 61100
allow_users = yes
user_recordings = 7
user_frequency = 99
user_threads = 3
user_size = unlimited
query_time = 1500ms
query_memory = 1.5 GiB
"""


def pmcd(*arguments, status=0):
    done = subprocess.run(
        [program("pmcd"), *arguments], capture_output=True, text=True, timeout=30, env=environment()
    )
    assert not any(word in done.stderr for word in SANITIZER_WORDS), done.stderr
    assert done.returncode == status, done
    return done


def check(text, status=0):
    path = new_directory() / "pmcd.conf"
    path.write_bytes(os.fsencode(text))
    return pmcd("--config", path, "--check-config", status=status)


def settings(text):
    return dict(line.split(" = ", 1) for line in check(text).stdout.splitlines())


def test_the_sample_shows_every_default():
    sample = (ROOT / "systemd/pmcd.conf").read_text()
    shown = dict(re.findall(r"^#(\w+) = (.*)", sample, re.MULTILINE))
    assert shown == settings("") == settings(sample)
    assert settings(re.sub(r"^#(?=\w)", "", sample, flags=re.MULTILINE)) == shown
    assert (shown["max_age"], shown["max_size"], shown["min_free"]) == ("7d", "2 GiB", "5%")
    assert shown["allow_users"] == "no"


def test_what_check_config_prints_reads_back_the_same():
    printed, defaults = check(UNUSUAL).stdout, settings("")
    assert check(printed).stdout == printed
    assert all(value != defaults[key] for key, value in settings(printed).items())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(encoding):
    text = "[Retention]\r\nMAX_SIZE = 3 gib\r\nAllow-Users = YES\r\n"
    assert settings(text.encode(encoding)) == settings("max_size = 3G\nallow_users = yes")
    assert settings(text.encode(encoding))["max_size"] == "3 GiB"


def test_a_bad_file_names_its_line_and_starts_nothing(directory):
    path = directory / "pmcd.conf"
    path.write_text("# comment\r\n\r\nmax_age = 1d\r\nmax_sise = 1G\r\n")
    places = ("--socket", directory / "sock", "--db", directory / "db")
    for arguments in (["--check-config"], places):
        done = pmcd("--config", path, *arguments, status=1)
        assert (done.stdout, done.stderr) == (
            "",
            f"pmcd: {path}:4: there is no setting 'max_sise'; the nearest is 'max_size'\n",
        )
    for unreadable in (directory / "absent", directory):
        assert f"cannot read {unreadable}" in pmcd("--config", unreadable, *places, status=1).stderr
    assert list(directory.iterdir()) == [path]


def test_check_config_shows_what_flags_override():
    shown = pmcd("--config", os.devnull, "--socket", "/a", "--db", "/b", "--check-config").stdout
    assert "socket = /a\ndatabase = /b\n" in shown


def limits(daemon):
    status = daemon.json("status")
    return status["max_age_ns"], status["max_size_bytes"], status["config_error"]


def test_a_reload_takes_all_of_a_file_or_nothing():
    with Daemon(config="max_age = 2d\nmax_size = 1G") as daemon:
        recording = daemon.detach("-p", os.getpid(), "-F", 9)
        assert limits(daemon) == (2 * DAY_NS, 1 << 30, None)
        verdict = daemon.reload("max_age = 3d\nmax_size = lots")
        assert f"{daemon.config_path}:2: max_size wants a size" in verdict
        age, size, error = limits(daemon)
        assert (age, size) == (2 * DAY_NS, 1 << 30) and error in verdict
        assert f"NOT RELOADED: {error}" in daemon.run("status").stdout

        assert "reloaded" in daemon.reload("max_age = 3d")
        assert limits(daemon) == (3 * DAY_NS, 2 << 30, None)
        daemon.config_path.unlink()
        os.kill(daemon.pid, signal.SIGHUP)
        assert "cannot read" in wait_for(lambda: limits(daemon)[2], "the reload")
        assert limits(daemon)[0] == 3 * DAY_NS
        assert [each["id"] for each in daemon.json("status")["running"]] == [recording]


def test_the_last_of_many_reloads_wins():
    with Daemon(config="") as daemon:
        draft = daemon.directory / "draft"
        for days in range(1, 101):
            draft.write_text(f"max_age = {days}d")
            draft.replace(daemon.config_path)
            os.kill(daemon.pid, signal.SIGHUP)
        wait_for(lambda: limits(daemon)[0] == 100 * DAY_NS, "the last reload")
        os.kill(daemon.pid, signal.SIGHUP)


def test_places_come_from_flags_then_the_file_and_change_only_at_a_restart(directory):
    places = f"socket = {directory}/sock\ndatabase = {directory}/db\n"
    with Daemon(config=places) as daemon:
        assert daemon.json("status")["database"] == str(daemon.db)
        assert not list(directory.iterdir())
        daemon.reload(f"socket = {directory}/a\ndatabase = {directory}/b\ngroup = 61100")
        for key in ("socket", "database", "group"):
            assert re.search(f"{key} stays .* until a restart", daemon.log)
        assert not list(directory.iterdir()) and daemon.db.stat().st_gid != 61100
        daemon.config_path.write_text(places)
    with subprocess.Popen(
        [program("pmcd"), "--config", daemon.config_path],
        stderr=subprocess.PIPE,
        text=True,
        env=environment(),
    ) as process:
        line = process.stderr.readline()
        process.terminate()
    assert f"listening on {directory}/sock, storing in {directory}/db" in line
