"""Java and Node.js with no flags: how much is whole and named, how right it is, and its cost."""

import collections
import contextlib
import functools
import json
import re
import subprocess
import time
import zipfile

from measure import cpu_seconds, memory_of, print_table, verdict
from runtimes import SHOP, http_server
from support import compilers, harness, interpreters, programs

JDK = harness.ROOT / "build" / "runtimes" / "openjdk-21" / "lib" / "jvm"
CHURN_MINUTES = 4
PERF_MAP = ["-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]


@functools.cache
def shop_classes():
    into = harness.new_directory()
    subprocess.run(["javac", "-d", into, SHOP / "Shop.java"], check=True)
    return into


@functools.cache
def jdk_sources():
    into = harness.new_directory()
    with zipfile.ZipFile(JDK / "lib" / "src.zip") as archive:
        archive.extractall(into, [name for name in archive.namelist() if "java.xml/" in name])
    return into


def java_service(flags):
    return ["java", *flags, "-cp", shop_classes(), "Shop", "{}"]


def node_service(flags):
    return ["node", *flags, SHOP / "shop.js", "{}"]


def javac(flags, again=False):
    sources = ["--module-source-path", jdk_sources(), "--module", "java.xml", "-nowarn"]
    if again:
        files = sorted(jdk_sources().rglob("*.java"))
        arguments = [*sources[:2], "-nowarn", "-d", harness.new_directory(), *files]
        return [JDK / "bin" / "java", SHOP / "Recompile.java", *arguments]
    output = ["-d", harness.new_directory()]
    return [JDK / "bin" / "javac", *(f"-J{flag}" for flag in flags), *sources, *output]


def tsc(flags, again=False):
    project = harness.ROOT / ".ci" / "tsconfig.json"
    if again:
        return ["node", SHOP / "recompile.js", project]
    return ["node", *flags, "/usr/bin/tsc", "--project", project, "--skipLibCheck", "false"]


def own_cpu(daemon):
    return cpu_seconds([daemon.pid, *harness.children(daemon.pid)])


@contextlib.contextmanager
def served(daemon, command, flags, options):
    """Each of these three yields what to do while the cost is measured."""
    with http_server(*command(flags), workers=0) as (pid, load):
        subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
        daemon.detach(*options, "-p", pid)
        subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
        yield lambda: subprocess.run(load, check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def launched(daemon, command, flags, options):
    """The daemon has met the runtime's files before, but all of this process's code is new."""
    daemon.record(*options, "--", *command(flags))
    yield lambda: daemon.record(*options, "--", *command(flags))


@contextlib.contextmanager
def repeated(daemon, command, flags, options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command(flags, again=True), text=True, **pipes) as compiler:

        def compile_for(seconds):
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                print(file=compiler.stdin, flush=True)
                assert compiler.stdout.readline() == "0\n"

        daemon.detach(*options, "-p", compiler.pid)
        compile_for(40)
        yield lambda: compile_for(10)


def profile(command, way, flags=(), options=()):
    """The samples of the measured time, and the profiler's CPU µs for each."""
    with harness.Daemon() as daemon:
        with way(daemon, command, flags, options) as run:
            since, before = time.time_ns(), own_cpu(daemon)
            run()
            used, until = own_cpu(daemon) - before, time.time_ns()
        harness.wait_for(lambda: not daemon.json("status")["running"], "the end")
        programs.remove_perf_maps(daemon)
        samples = interpreters.samples(daemon, f"time_ns BETWEEN {since} AND {until}")
    return samples, 1e6 * used / len(samples)


def named_share(samples):
    """Of the frames that stand for generated code: functions, marks, stubs, and the unnamed."""
    frames = [
        frame
        for sample in samples
        for frame in sample.frames
        if frame.language or frame.module in ("[jit]", "[anon]")
    ]
    unnamed = sum(each.module == "[anon]" or each.function in interpreters.MARKS for each in frames)
    return 100 - 100 * unnamed / len(frames)


def own_time(samples):
    """Samples by their innermost function with a source."""
    found = collections.Counter()
    for sample in samples:
        functions = [frame.function for frame in sample.frames if frame.language and frame.file]
        if functions and "[garbage collection]" not in interpreters.names(sample):
            found[re.sub(r"<anonymous:\d+>", "", functions[-1])] += 1
    return found


def by_cpu_prof(command, way):
    directory = harness.new_directory()
    flags = ["--cpu-prof", f"--cpu-prof-dir={directory}"]
    if way is served:
        with http_server(*command(flags), workers=0) as (_, load):
            for _ in range(2):
                subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
    else:
        subprocess.run(command(flags), check=True)
    (path,) = directory.iterdir()
    nodes = {node["id"]: node for node in json.loads(path.read_text())["nodes"]}
    callers = {child: node for node in nodes.values() for child in node.get("children", ())}
    found = collections.Counter()
    for node in nodes.values():
        count = node["hitCount"]
        while node and not node["callFrame"]["url"]:
            node = callers.get(node["id"])
        if node:
            found[node["callFrame"]["functionName"]] += count
    return found


def by_perf_map(command, way):
    """A map leaves out inlined methods. So ours stand in for it, having been checked against it."""
    samples, _ = profile(command, way, PERF_MAP)
    agreed = []
    for sample in samples:
        outermost = None
        for frame in sample.frames:
            method = frame.module == "[jit]" and re.search(r" ([\w.$<>/]+)\(", frame.function)
            if method and "Lambda" not in method[1]:  # whose classes it gives other names
                agreed.append(method[1] == outermost)
            is_method = frame.language or (frame.module == "[jit]" and "." in frame.function)
            outermost = (outermost or frame.function) if is_method and not method else None
    print(
        f"{100 * sum(agreed) / len(agreed):.2f}% of {len(agreed):,} frames agree with the perf map"
    )
    assert sum(agreed) > 0.95 * len(agreed)
    return own_time(samples)


def agreement(ours, theirs):
    """How many of the peer's ten have a share here that is within a factor of 2, or one point."""

    def share(counts, name):
        suffixed = sum(
            n for each, n in counts.items() if each.split(".")[-1] == name.split(".")[-1]
        )
        return 100 * (counts[name] or suffixed) / counts.total()

    pairs = [(share(ours, name), share(theirs, name)) for name, _ in theirs.most_common(11) if name]
    return sum(abs(a - b) < 1 or b / 2 < a < 2 * b for a, b in pairs[:10])


def frames():
    rows = []
    for name, command, way, peer, capture in (
        ("a Java service", java_service, served, by_perf_map, "bpf"),
        ("the same", java_service, served, None, "perf"),
        ("a Node.js service", node_service, served, by_cpu_prof, "bpf"),
        ("the same", node_service, served, None, "perf"),
        ("javac, from its start", javac, launched, by_perf_map, "bpf"),
        ("the same", javac, launched, None, "perf"),
        ("javac, again and again", javac, repeated, None, "bpf"),
        ("tsc, from its start", tsc, launched, by_cpu_prof, "bpf"),
        ("the same", tsc, launched, None, "perf"),
        ("tsc, again and again", tsc, repeated, None, "bpf"),
    ):
        samples, cost = profile(command, way, options=("--capture", capture))
        whole = 100 - 100 * sum(bool(each.truncation) for each in samples) / len(samples)
        named = named_share(samples)
        agreed = agreement(own_time(samples), peer(command, way)) if peer else ""
        checks = {"whole": whole >= 99, "named": named >= 99, "top ten": agreed in (10, "")}
        checks["CPU"] = cost < 25 or way is launched
        missed = ", ".join(what for what, is_met in checks.items() if not is_met)
        outcome = verdict(not missed, f"{missed} for {name}") if capture == "bpf" else ""
        figures = [f"{len(samples):,}", f"{whole:.2f}", f"{named:.2f}", agreed, f"{cost:.1f}"]
        rows.append([name, capture, *figures, outcome])
    print_table(
        "Java and Node.js at 999 Hz",
        ["", "capture", "samples", "% whole", "% of generated frames named"]
        + ["of the peer's top ten", "CPU µs a sample", "target: 99, 99, 10, and 25 if warm"],
        rows,
    )


def peaks_under_churn(runtime):
    flags = ["-XX:+UseSerialGC", "-Xmx32m"] if runtime is compilers.JAVA else []
    # A segment keeps what it has met for an hour, or an eighth of this. That is compressed too.
    with harness.Daemon(config=f"max_age = {CHURN_MINUTES}m\n") as daemon:
        log = daemon.directory / "made"
        command = runtime.command("churn", 60 * CHURN_MINUTES, 4, flags=flags)
        client = daemon.start("record", "--", "sh", "-c", f'exec "$@" >{log}', "-", *command)
        sizes = []
        while client.poll() is None:
            pids = [daemon.pid, *harness.children(daemon.pid)]
            sizes.append(sum(map(memory_of, pids)) / 2**20)
            time.sleep(1)
        made = len(log.read_text().splitlines())
    third = len(sizes) // 3
    return made, [max(sizes[part * third : (part + 1) * third]) for part in range(3)]


def churn():
    """A class or script every few milliseconds, where a busy service has some thousands an hour."""
    rows = []
    for runtime in (compilers.JAVA, compilers.NODE):
        made, peaks = peaks_under_churn(runtime)
        outcome = verdict(peaks[2] < 1.05 * peaks[1], f"flat memory under {runtime.name}")
        rows.append([runtime.name, f"{made:,}", *(f"{peak:.0f}" for peak in peaks), outcome])
    print_table(
        f"Code that comes and goes for {CHURN_MINUTES} minutes: our peak MiB in each third",
        ["", "classes or scripts", "first", "second", "last", "target: within 5%"],
        rows,
    )
