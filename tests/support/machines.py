"""Machines that we lack: their sysfs, and a daemon and perf that run as if on one."""

import json
import subprocess
from pathlib import Path

from support import harness

X86_FORMAT = {
    "event": "config:0-7",
    "umask": "config:8-15",
    "edge": "config:18",
    "inv": "config:23",
    "cmask": "config:24-31",
}
INTEL_FORMAT = {**X86_FORMAT, "ldlat": "config1:0-15"}
INTEL_EVENTS = {
    "cpu-cycles": "event=0x3c",
    "instructions": "event=0xc0",
    "branch-misses": "event=0xc5",
}
SLOTS = {
    "slots": "event=0x00,umask=0x4",
    "topdown-retiring": "event=0x00,umask=0x80",
    "topdown-bad-spec": "event=0x00,umask=0x81",
    "topdown-fe-bound": "event=0x00,umask=0x82",
    "topdown-be-bound": "event=0x00,umask=0x83",
    "mem-stores": "event=0xd0,umask=0x82",
}
ATOM_EVENTS = {
    "topdown-retiring": "event=0xc2,umask=0x0",
    "topdown-bad-spec": "event=0x73,umask=0x0",
    "topdown-fe-bound": "event=0x71,umask=0x0",
    "topdown-be-bound": "event=0x74,umask=0x0",
}
ARM_EVENTS = {
    "cpu_cycles": 0x11,
    "inst_retired": 0x08,
    "br_mis_pred": 0x10,
    "op_retired": 0x3A,
    "op_spec": 0x3B,
    "stall_slot_backend": 0x3D,
    "stall_slot_frontend": 0x3E,
    "stall_slot": 0x3F,
}


def pmu(kind, formats, events, **files):
    return {
        "type": kind,
        **{f"format/{name}": text for name, text in formats.items()},
        **{f"events/{name}": text for name, text in events.items()},
        **{name.replace("__", "/"): text for name, text in files.items()},
    }


def intel_core(name, more, kind=4, **files):
    return pmu(kind, INTEL_FORMAT, {**INTEL_EVENTS, **more}, caps__pmu_name=name, **files)


def memory_controller(kind):
    events = {
        "cas_count_read": "event=0x04,umask=0x0f",
        "cas_count_read.scale": "6.103515625e-5",
        "cas_count_read.unit": "MiB",
    }
    return pmu(kind, X86_FORMAT, events, cpumask=0)


POWER = pmu(
    22,
    {"event": "config:0-7"},
    {
        "energy-pkg": "event=0x02",
        "energy-pkg.scale": "2.3283064365386962890625e-10",
        "energy-pkg.unit": "Joules",
    },
    cpumask=0,
)
ZEN = {
    "cpu": pmu(
        4,
        {**X86_FORMAT, "event": "config:0-7,32-35"},
        {"cpu-cycles": "event=0x76", "instructions": "event=0xc0", "branch-misses": "event=0xc3"},
    ),
    "power": POWER,
}

# For each, the model for libpfm4, that for perf, and the PMUs.
MACHINES = {
    "icelake": (
        "icx",
        "GenuineIntel-6-6A-6",
        {
            "cpu": intel_core("icelake", SLOTS),
            "uncore_imc_0": memory_controller(20),
            "uncore_imc_1": memory_controller(21),
            "uncore_imc_free_running_0": pmu(23, X86_FORMAT, {}, cpumask=0),
            "power": POWER,
        },
    ),
    "alderlake": (
        "perf",
        "GenuineIntel-6-97-2",
        {
            "cpu_core": intel_core("alderlake_hybrid", SLOTS, cpus=0),
            "cpu_atom": intel_core("alderlake_hybrid", ATOM_EVENTS, 10, cpus=1),
            "power": POWER,
        },
    ),
    "zen3-6.1": ("amd64_fam19h_zen3", "AuthenticAMD-25-1-1", ZEN),
    "zen3": ("amd64_fam19h_zen3", "AuthenticAMD-25-1-1", ZEN),
    "graviton": (
        "perf",
        "none",
        {
            "armv8_pmuv3_0": pmu(
                8,
                {"event": "config:0-15"},
                {name: f"event={code:#06x}" for name, code in ARM_EVENTS.items()},
                cpus="0-1",
            )
        },
    ),
    "cloud": ("skl", "GenuineIntel-6-55-4", {"cpu": intel_core("skylake", {})}),
}
GRAVITON_CPUINFO = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd40\n"


def show_as(path, text):
    """For this test's mounts only."""
    file = harness.new_directory() / "text"
    file.write_text(f"{text}\n")
    subprocess.run(["mount", "--bind", file, path], check=True)


class Machine(harness.Daemon):
    """It needs the fixture own_mounts. `rates` maps (type, config) to a rate, or (rate, share)."""

    def __init__(self, name, rates=None, watchdog=False):
        model, cpuid, pmus = MACHINES[name]
        sysfs = harness.new_directory()
        for pmu_name, files in {"software": {"type": 1}, **pmus}.items():
            for path, text in {"perf_event_mux_interval_ms": 4, **files}.items():
                (sysfs / pmu_name / path).parent.mkdir(parents=True, exist_ok=True)
                (sysfs / pmu_name / path).write_text(f"{text}\n")
        subprocess.run(["mount", "--bind", sysfs, "/sys/bus/event_source/devices"], check=True)
        if name == "graviton":
            show_as("/proc/cpuinfo", GRAVITON_CPUINFO)
        planted = ""
        for (kind, config), rate in (rates or {}).items():
            planted += ",%d:%x=%f@%f" % (
                kind,
                config,
                *(rate if isinstance(rate, tuple) else (rate, 1)),
            )
        self.opens_path = Path(harness.new_directory() / "opens")
        self.prefix = [
            "env",
            f"LD_PRELOAD={harness.build('machines/stand_in.c', '-shared', '-fPIC')}",
            "ASAN_OPTIONS=verify_asan_link_order=0",
            f"MACHINE={name}",
            f"MACHINE_RATES={planted}",
            f"MACHINE_LOG={self.opens_path}",
            f"LIBPFM_FORCE_PMU={model}",
            f"PERF_CPUID={cpuid}",
            *(["MACHINE_WATCHDOG=1"] if watchdog else []),
        ]
        super().__init__(self.prefix)

    def opens(self):
        """The hardware events that have opened since it was last asked."""
        self.opens_path.touch()
        lines = self.opens_path.read_text().splitlines()
        self.opens_path.unlink()
        return [json.loads(line) for line in lines]

    def perf(self, *arguments):
        return subprocess.run([*self.prefix, "perf", *arguments], capture_output=True, text=True)

    def stat(self, *arguments):
        """For a busy command, with its totals by name and its notices as one text."""
        found = self.json("stat", *arguments, "--", *BUSY)
        found["totals"] = {row["event"]: row for row in found["totals"]}
        found["notices"] = "\n".join(found["notices"])
        return found


BUSY = ["awk", "BEGIN { for (i = 0; i < 2000000; i++); }"]
