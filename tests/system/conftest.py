import ctypes
import os
import subprocess
from pathlib import Path

import pytest

from support import browser, harness
from support.clickhouse import Cluster, Server
from support.page import SIZE, Page

CLONE_NEWNS = 0x20000


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items[:] = items[:: int(os.environ.get("EVERY", 1))]


def pytest_runtest_setup(item):
    if os.geteuid() == 0:
        return
    if item.get_closest_marker("root"):
        pytest.skip("needs root")
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("kernel.perf_event_paranoid keeps ordinary users out; run the tests as root")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") and harness.NO_PMU not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"in CI only a missing PMU excuses a skip: {report.longrepr}"


@pytest.fixture
def daemon():
    with harness.Daemon() as started:
        yield started
        # A recording of all CPUs also meets the files of other workers' tests, which damage theirs.
        own = harness.scratch()
        failures = [line for line in started.log.splitlines() if "an inspector" in line]
        # And on a busy machine, anyone's large program can take too long.
        excuses = (f"{own.parent}/pmcd-", "ran out of time")
        assert not [
            line for line in failures if f"{own}/" in line or not any(x in line for x in excuses)
        ]


@pytest.fixture
def directory():
    return harness.new_directory(0o777)


@pytest.fixture
def spawn():
    """Starts a workload, waits for its first line, and ends it after the test."""
    started = []

    def start(*command, **options):
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
            **options,
        )
        started.append(process)
        process.words = process.stdout.readline().split()
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def cgroup():
    """An empty cgroup, laid out as a service. Ask for it before `spawn`, which then ends first."""
    unit = (
        harness.cgroup_root()
        / f"pmcdtest{os.getpid()}.slice"
        / f"pmcdtest{os.getpid()}-unit.service"
    )
    unit.mkdir(parents=True)
    yield unit
    for path in (unit, unit.parent):
        harness.wait_for(
            lambda: not path.exists()
            or subprocess.run(["rmdir", path], capture_output=True).returncode == 0,
            "the cgroup to empty",
        )


@pytest.fixture
def own_mounts():
    """Gives the test, and all that it starts, mounts that nothing else sees, until it ends."""
    libc = ctypes.CDLL(None, use_errno=True)
    before, place = os.open("/proc/thread-self/ns/mnt", os.O_RDONLY), os.getcwd()
    assert libc.unshare(CLONE_NEWNS) == 0, os.strerror(ctypes.get_errno())
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    yield
    assert libc.setns(before, CLONE_NEWNS) == 0, os.strerror(ctypes.get_errno())
    os.close(before)
    os.chdir(place)


@pytest.fixture
def small_disk(own_mounts):
    """An empty filesystem of 32 MiB."""
    path = harness.new_directory()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", path], check=True)
    return path


@pytest.fixture
def unsteady(own_mounts, spawn):
    """The server of a FUSE filesystem, which shows its directory `behind` at `path`."""
    behind, path = harness.new_directory(), harness.new_directory()
    server = spawn(harness.build("unsteady.c", "-lfuse3"), behind, path)
    assert server.words, "cannot mount through FUSE"
    server.behind, server.path = behind, path
    return server


@pytest.fixture(scope="module")
def shards():
    with Cluster([Server(), Server()]) as servers:
        yield servers


@pytest.fixture(scope="module")
def driver():
    with browser.chromium(*SIZE) as started:
        yield started


@pytest.fixture
def visit(driver):
    """Makes a Page. Afterwards, it must have been quiet and have called only its own server."""
    browser.console_errors(driver)
    yield lambda web: Page(driver, web)
    fetched = driver.execute_script(
        "return performance.getEntriesByType('resource')"
        ".map(({name}) => new URL(name).origin === location.origin)"
    )
    # It goes on asking after a recording that has not stopped, also once its server has gone.
    errors = [error for error in browser.console_errors(driver) if "net::ERR_" not in error]
    driver.get("about:blank")
    assert errors == [] and len(fetched) > 10 and all(fetched)
