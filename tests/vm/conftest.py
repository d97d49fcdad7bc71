"""One boot for each module, with the QEMU options that the module names."""

import pytest

from support.guest import ARM64, AS_NOBODY, Guest, wait_until


@pytest.fixture(scope="module")
def booted(request):
    guest = Guest(request.module.__name__, ARM64, *request.module.QEMU_OPTIONS)
    try:
        guest.expect(rb"@@ready@@")
        yield guest, guest.json("pmcctl status --json")["pid"]
    finally:
        guest.close()


@pytest.fixture
def guest(booted):
    """After each test, the daemon must be the same process and hold no perf event."""
    guest, pid = booted
    yield guest
    status = guest.json("pmcctl status --json")
    assert status["pid"] == pid, "the daemon died"
    for recording in status["running"]:
        guest.run(f"pmcctl stop {recording['id']}")
    assert guest.perf_events_held(pid) == 0


@pytest.fixture
def allow_users(guest):
    guest.run("echo 'allow_users = yes' >/etc/pmcd/pmcd.conf; systemctl reload pmcd")
    wait_until(guest, f"{AS_NOBODY} pmcctl list")
    yield
    guest.run(": >/etc/pmcd/pmcd.conf; systemctl reload pmcd")
