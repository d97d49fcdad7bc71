"""One guest for all of these tests, with the package installed. Each leaves the service running."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.guest import VM, X86_64, Guest


def has_kvm():
    """Where it is nested, /dev/kvm can open and yet run nothing, so this boots the kernel once."""
    if not os.access("/dev/kvm", os.W_OK) or not re.search(
        r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()
    ):
        return False
    options = "-accel kvm -m 256 -nodefaults -display none -no-reboot -append panic=-1 -kernel"
    command = ["timeout", "5", *X86_64.qemu.split(), *options.split(), VM / "kernel" / "vmlinuz"]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def installed():
    guest = Guest("package", X86_64, "-accel", "kvm" if has_kvm() else "tcg")
    try:
        guest.expect(rb"@@ready@@")
        guest.run(
            """systemctl is-system-running --wait
            dpkg -i /root/pmcd.deb
            printf '%s\\n' 'u alice 1001' 'u bob 1002' 'u carol 1003' 'm carol pmcd' |
                systemd-sysusers -
            install -d -m 700 -o alice /home/alice"""
        )
        yield guest
    finally:
        guest.close()


@pytest.fixture
def guest(installed):
    yield installed
    installed.run("journalctl -q -u pmcd -o cat --cursor-file /root/cursor")  # for the log
