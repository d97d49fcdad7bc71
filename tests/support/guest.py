"""Boots a guest, and runs shell scripts in it through agent.sh on its console."""

import collections
import json
import os
import re
import select
import shlex
import subprocess
import time
from pathlib import Path

VM = Path(os.environ.get("PMCD_VM", Path(__file__).resolve().parents[2] / "build" / "vm"))
TIMEOUT = 180

KERNEL_ARGUMENTS = [
    "root=/dev/nvme0n1",
    "rootwait",
    "rw",
    "loglevel=1",
    "init=/lib/systemd/systemd",
    "systemd.show_status=0",
    # Slow under emulation, and of no use here.
    "cryptomgr.notests",
    "systemd.mask=ldconfig.service",
    "systemd.mask=systemd-firstboot.service",
    "systemd.mask=systemd-journal-catalog-update.service",
    # Emulated interrupts are so slow that the kernel would lower the sampling rate by itself.
    "sysctl.kernel.perf_cpu_time_max_percent=0",
]

AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
# From the entry point to main. libc has no symbol for the function that calls main.
START = r"_start;__libc_start_main;[^;]+;main"

Result = collections.namedtuple("Result", "out err status")
Machine = collections.namedtuple("Machine", "qemu kernel_arguments")

# It starts nothing but the daemon and the agent.
ARM64 = Machine(
    "qemu-system-aarch64 -M virt -cpu cortex-a57 -no-reboot",
    "console=ttyAMA0 panic=-1 systemd.unit=agent.service systemd.wants=pmcd.service",
)
# It boots as any Debian does, and can reboot.
X86_64 = Machine(
    "qemu-system-x86_64 -M q35 -cpu qemu64,+rdrand -smp 2",
    "console=ttyS0 systemd.wants=agent.service systemd.mask=serial-getty@ttyS0.service "
    "systemd.mask=getty.target "
    # QEMU translates code anew for each address that it runs at, and is slow to read an HPET.
    "norandmaps mitigations=off tsc=reliable",
)


class Stacks(collections.Counter):
    """Samples or weights by folded stack."""

    def matching(self, pattern):
        return Stacks({stack: n for stack, n in self.items() if re.search(pattern, stack)})

    def share(self, pattern):
        return self.matching(pattern).total() / self.total()


class Guest:
    def __init__(self, name, machine, *options):
        self.log = open(VM / f"{name}.log", "wb", buffering=0)
        self.started = time.monotonic()
        self.unread = b""
        self.qemu = subprocess.Popen(
            [
                *machine.qemu.split(),
                "-m",
                "1G",
                *options,
                "-nodefaults",
                "-display",
                "none",
                "-serial",
                "stdio",
                "-nic",
                "none",
                "-drive",
                f"file={VM / 'disk.img'},format=raw,if=none,id=root,snapshot=on",
                "-device",
                "nvme,drive=root,serial=root",
                "-kernel",
                VM / "kernel" / "vmlinuz",
                "-append",
                " ".join([*KERNEL_ARGUMENTS, machine.kernel_arguments]),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )

    def close(self):
        self.qemu.kill()
        self.qemu.communicate()
        self.log.close()

    def expect(self, pattern):
        deadline = time.monotonic() + TIMEOUT
        while not (found := re.search(pattern, self.unread, re.DOTALL)):
            ready = select.select([self.qemu.stdout], [], [], max(deadline - time.monotonic(), 0))
            text = self.qemu.stdout.read(1 << 16) if ready[0] else b""
            if not text:
                # Otherwise each of the remaining tests would wait as long.
                self.qemu.kill()
                raise RuntimeError(
                    f"the guest hung or died; see {self.log.name}, which ends:\n"
                    + self.unread[-2000:].decode(errors="replace")
                )
            self.log.write(text)
            self.unread += text
        self.unread = self.unread[found.end() :]
        return [group.decode(errors="replace") for group in found.groups()]

    def run(self, script, status=0):
        """Runs bash with -e and pipefail, as root. A status of None accepts any."""
        self.log.write(f"\n{time.monotonic() - self.started:.1f}s $ {script}\n".encode())
        self.qemu.stdin.write(script.encode() + b"\0")
        self.expect(rb"@@out@@")
        out, err, actual = self.expect(rb"\A(.*)@@err@@(.*)@@status@@(\d+)@@end@@")
        assert status in (None, int(actual)), f"{script}\nexited with {actual}:\n{out}\n{err}"
        return Result(out, err, int(actual))

    def reboot(self):
        self.qemu.stdin.write(b"systemctl reboot\0")
        self.expect(rb"@@ready@@")

    def json(self, script):
        """The object that ends the output; a measured command may have printed before it."""
        out = self.run(script).out
        return json.loads(out[out.index("{") :])

    def sql(self, statement, options=""):
        return self.json(f"pmcctl query --json {options} {shlex.quote(statement)}")["rows"]

    def samples(self, condition, options=""):
        """Counts of samples, whatever their periods."""
        rows = self.sql(
            "SELECT s.comm || ';' || k.folded AS stack, count(*) AS samples FROM samples s"
            f" JOIN stacks k ON k.id = s.stack_id WHERE {condition} GROUP BY 1",
            options,
        )
        return Stacks({row["stack"]: row["samples"] for row in rows})

    def stacks(self, arguments=""):
        """The folded export, which has weights where periods differ, as those of cycles do."""
        lines = self.run(f"pmcctl export --format folded {arguments}").out.splitlines()
        return Stacks({stack: int(n) for stack, n in (line.rsplit(" ", 1) for line in lines)})

    def notices(self, recording=None):
        """Those stored with the named recording, or the latest."""
        where = f"WHERE name = '{recording}'" if recording else ""
        [row] = self.sql(f"SELECT notices FROM recordings {where} ORDER BY id DESC LIMIT 1")
        return json.loads(row["notices"])

    def perf_events_held(self, pid):
        """Descriptors and rings. A client's descriptor can close while they are being listed."""
        listing = f"readlink /proc/{pid}/fd/* || true; cat /proc/{pid}/maps"
        return int(self.run(f"{{ {listing}; }} | grep -c perf_event", status=None).out)


def wait_until(guest, condition):
    guest.run(f"for _ in {{1..150}}; do if {condition}; then exit; fi; sleep 0.2; done; exit 1")
