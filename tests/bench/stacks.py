"""How many stacks are whole and named, on real programs with default options."""

import shutil
import subprocess
import time

from measure import PeakMemory, print_table, verdict
from support import harness, programs


def record_redis(daemon):
    with programs.redis() as (pid, load):
        daemon.record("-p", pid, "--", *load)


def whole():
    workloads = {
        **programs.commands(1),
        "redis-server": None,
        "Rust": [programs.rust_words(), 2000],
        "Go": [programs.go_words(), 1000],
    }
    runs = [(name, command, []) for name, command in workloads.items()]
    # Without BPF, for comparison: the target is for the default.
    runs += [(name, workloads[name], ["--capture", "perf"]) for name in workloads if "g++" in name]
    rows = []
    for name, command, options in runs:
        with harness.Daemon() as daemon:
            daemon.record(*options, "--", *command) if command else record_redis(daemon)
            stacks = daemon.stacks()
            share = 100 * programs.reaching_entry(daemon, stacks).count / stacks.count
            reasons = daemon.sql(
                """SELECT k.truncation, count(*) FROM samples s JOIN stacks k
                                    ON k.id = s.stack_id WHERE k.truncated
                   GROUP BY 1 ORDER BY 2 DESC"""
            )
        target = 99.9 if "g++" in name else 99.5
        rows.append(
            [
                ", ".join([name, *options[1:]]),
                f"{stacks.count:,}",
                f"{share:.2f}",
                ", ".join(f"{why} {n}" for why, n in reasons),
                ""
                if options
                else f"{target}: " + verdict(share >= target, f"whole stacks on {name}"),
            ]
        )
    print_table(
        "Whole stacks at 999 Hz",
        ["program", "samples", "% that reach the entry", "cut by", "target"],
        rows,
    )


def rings():
    def peak(command, *options):
        with harness.Daemon() as daemon:
            client, most = daemon.start("record", "-e", "cpu-clock", *options, "--", *command), 0
            while client.poll() is None:
                most = max(most, daemon.ring_bytes())
                time.sleep(0.1)
        return most / 2**20

    rows, commands = [], programs.commands(0.5)
    for name, hz in (("sqlite3", 999), ("sqlite3", 4999), ("python3", 999), ("g++", 999)):
        ours, before = (peak(commands[name], "-F", hz, "--capture", way) for way in ("bpf", "perf"))
        met = verdict(ours <= before / 4, f"rings for {name} at {hz} Hz")
        rows.append([name, hz, f"{before:.1f}", f"{ours:.1f}", f"{ours / before:.2f}: {met}"])
    print_table(
        "Rings at their largest, in MiB", ["program", "Hz", "perf", "BPF", "target: 0.25"], rows
    )


def jit():
    rows = []
    for name, command in {"Node.js": programs.node(4000), "Java": programs.java(4000)}.items():
        with harness.Daemon() as daemon:
            daemon.record("--", *command, cwd=daemon.directory)
            named, report = 100 * programs.named_jit_share(daemon), daemon.json("report")
            programs.remove_perf_maps(daemon)
        rows.append(
            [
                name,
                f"{report['samples']:,}",
                f"{100 - 100 * report['truncated'] / report['samples']:.2f}",
                f"{named:.2f}",
                verdict(named >= 99, f"JIT names for {name}"),
            ]
        )
    print_table(
        "Generated code at 999 Hz",
        ["runtime", "samples", "% whole", "% of JIT leaves named", "target: 99"],
        rows,
    )


def parallel_build():
    with harness.Daemon() as daemon:
        daemon.record(
            "-a",
            "--no-runtime-frames",
            "-F",
            999,
            "--",
            "make",
            "-s",
            "-j4",
            "-C",
            harness.ROOT,
            f"BUILD={daemon.directory}/build",
            "all",
            env={"PATH": "/usr/bin:/bin"},
        )
        # Right: the thread has its program's name, and the stack starts there or in the loader.
        [(samples, processes, good)] = daemon.sql(
            """
            WITH s AS MATERIALIZED (
                SELECT process_id, comm, stack_id, count(*) AS n FROM samples GROUP BY 1, 2, 3),
            build (id) AS (
                SELECT id FROM processes WHERE args LIKE 'make -s -j4 %'
                UNION SELECT p.id FROM processes p JOIN build b ON p.parent_id = b.id)
            SELECT sum(n), count(DISTINCT p.id), sum(n * (NOT k.truncated AND s.comm = p.comm AND (
                SELECT p.exe LIKE '%/' || module OR module LIKE 'ld-linux%'
                       OR function LIKE '%clone3'
                FROM frames WHERE stack_id = k.id AND depth = 0)))
            FROM s JOIN processes p ON p.id = s.process_id JOIN stacks k ON k.id = s.stack_id
            WHERE p.id IN build AND k.module != '[kernel]'"""
        )
        lost = daemon.value("SELECT lost FROM recordings")
    print_table(
        "`record -a -F 999` during `make -j4` of this project",
        [
            "user samples",
            "in images",
            "lost",
            "% with the right program and a whole stack",
            "target: 98",
        ],
        [
            [
                f"{samples:,}",
                f"{processes:,}",
                lost,
                f"{100 * good / samples:.2f}",
                verdict(good >= 0.98 * samples, "a parallel build"),
            ]
        ],
    )


def build_large_program(directory, copies=32):
    """Each copy is a unit with megabytes of types and an inlined loop, and all of them run."""
    members = " ".join(f"long member{n};" for n in range(12))
    (directory / "unit.c").write_text(
        "".join(f"struct type{n} {{ {members} }};\n" for n in range(25000))
        + "static inline void loop(void) { for (volatile int i = 0; i < 100000000; i++); }\n"
        "void work(void) { loop(); }\n"
    )
    (directory / "main.c").write_text(
        "".join(f"void u{n}_work(void);" for n in range(copies))
        + "int main(void) {"
        + "".join(f"u{n}_work();" for n in range(copies))
        + "}"
    )
    subprocess.run(
        f"""gcc -O2 -g -fno-eliminate-unused-debug-types -c unit.c &&
        for n in $(seq 0 {copies - 1}); do objcopy --prefix-symbols=u${{n}}_ unit.o u$n.o; done &&
        gcc -O2 -g -o large main.c u[0-9]*.o""",
        shell=True,
        check=True,
        cwd=directory,
    )
    sections = subprocess.check_output(["size", "-A", directory / "large"], text=True).splitlines()
    return sum(int(line.split()[1]) for line in sections if line.startswith(".debug_"))


def large_debug_information():
    directory = harness.new_directory()
    size = build_large_program(directory)
    with harness.Daemon() as daemon:
        with PeakMemory(lambda: [daemon.pid]) as own:
            daemon.record("--", directory / "large")
        report = daemon.json("report")
    shutil.rmtree(directory)
    inlined = (
        report["rows"][0]["samples"] * (report["rows"][0]["name"] == "loop") / report["samples"]
    )
    print_table(
        "A program with much debug information",
        [
            "debug MB",
            "samples",
            "lost",
            "% in the inlined function",
            "daemon's peak MB",
            "target: none lost, 150 MB",
        ],
        [
            [
                f"{size / 1e6:.0f}",
                f"{report['samples']:,}",
                report["lost"],
                f"{100 * inlined:.1f}",
                f"{own.bytes / 1e6:.0f}",
                verdict(
                    size > 100e6 and not report["lost"] and own.bytes < 150e6 and inlined > 0.9,
                    "large debug information",
                ),
            ]
        ],
    )
