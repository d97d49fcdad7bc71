"""Databases of every released format, which this version must open whole."""

import json
import shutil
import subprocess

import pytest

from support.formats import FIXTURES, UNIT, answer, view_digest
from support.harness import Client, Daemon, build, new_directory, wait_for
from support.store import check_whole, column, gaps, steady, wait_for_samples

# The fixtures grow older, and the disk may be nearly full.
KEEP_ALL = "max_age = unlimited\nmin_free = 0\n"


def like(expected, found):
    """`found` without the fields that later versions have added."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: like(expected[key], found[key]) for key in expected if key in found}
    if isinstance(expected, list) and isinstance(found, list):
        return [*map(like, expected, found), *found[len(expected) :]]
    return found


class Fixture:
    """A copy of one, since opening it may migrate it."""

    def __init__(self, path):
        self.db = new_directory() / "pmc.db"
        shutil.copyfile(path, self.db)
        self.client = Client("--db", self.db, db=self.db)
        expected = json.loads(path.with_suffix(".json").read_text())
        self.views, self.answers = expected["views"], expected["answers"]

    def check_views(self, client):
        found = {name: view_digest(client, name, *view[:2]) for name, view in self.views.items()}
        assert found == {name: view[2] for name, view in self.views.items()}

    def check_answers(self, client, recording=""):
        commands = [command for command in self.answers if recording in command]
        assert commands
        for command in commands:
            expected = self.answers[command]
            assert like(expected, answer(client, command)) == expected, command


@pytest.fixture(params=sorted(FIXTURES.glob("*.db")), ids=lambda path: path.stem)
def old(request):
    return Fixture(request.param)


def test_every_format_has_a_fixture(daemon):
    for version in range(1, daemon.value("PRAGMA user_version") + 1):
        header = (FIXTURES / f"format-{version}.db").read_bytes()
        assert int.from_bytes(header[60:64], "big") == version


def test_pmcctl_reads_it_whole(old):
    old.check_views(old.client)
    old.check_answers(old.client)


def test_its_recordings_can_be_taken_out(old, directory):
    for name in ("inlined", "deep", "waits", "faults"):
        old.client.run("export", name, "--format", "db", "-o", directory / name)
        taken = Client("--db", directory / name)
        for command in (each for each in old.answers if each.startswith(f"export {name} ")):
            assert answer(taken, command) == old.answers[command]
        assert taken.json("report", name)["rows"] == old.client.json("report", name)["rows"]


def test_a_daemon_records_into_it_and_keeps_it_whole(old):
    with Daemon(db=old.db, config=KEEP_ALL) as daemon:
        daemon.record("--name", "new", "--", build("ratio.c"))
        daemon.run("stat", "-e", "page-faults", "--", build("family.c"), "processes")
        assert daemon.stacks("new").whole().through("main", "work", "three_parts").count > 0
        old.check_views(daemon)
        old.check_answers(daemon)
        daemon.run("delete", "new")
    check_whole(old.db)
    old.check_views(old.client)
    old.check_answers(old.client)


@pytest.fixture
def unit(cgroup):
    (cgroup / UNIT).mkdir()
    yield cgroup / UNIT
    remove = ["rmdir", cgroup / UNIT]
    wait_for(lambda: subprocess.run(remove, capture_output=True).returncode == 0, "it to empty")


@pytest.mark.root
def test_its_persistent_recording_resumes(old, unit, spawn):
    steady(spawn, cgroup=unit)
    # To this daemon alone, the unit is at the top of the hierarchy, as it was when it was recorded.
    rebind = f'mount --bind {unit.parent} {unit.parents[2]} && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", rebind, "sh"]
    with Daemon(prefix, db=old.db, config=KEEP_ALL) as daemon:
        recording = daemon.value("SELECT id FROM recordings WHERE name = 'always'")
        wait_for_samples(daemon, recording)
        assert column(daemon, recording, "state") == "running"
        daemon.run("stop", "always")
        assert len(gaps(daemon, "paused")) == 2
        old.check_answers(daemon, "always --until")
        check_whole(old.db)
