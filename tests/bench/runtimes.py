"""Application frames: how many samples have them, and what they cost beside py-spy and rbspy."""

import contextlib
import random
import signal
import socket
import statistics
import subprocess
import time

from measure import cpu_seconds, print_table, spread, verdict
from support import harness, interpreters

SHOP = harness.WORKLOADS / "shop"
SPIES = harness.ROOT / "build" / "runtimes"
# A sample is in application code if its native stack goes through one of these.
LOOPS = {"_PyEval_EvalFrameDefault", "rb_vm_exec", "execute_ex"}
SCRIPTS = {
    "Python": [
        "/usr/bin/python3",
        "-c",
        "import json, time\n"
        "while time.process_time() < 0.2: json.loads(json.dumps([str(n) for n in range(99)]))",
    ],
    "Ruby": [
        "/usr/bin/ruby",
        "-rjson",
        "-e",
        "JSON.parse((0..99).map(&:to_s).to_json) while Process.times.utime < 0.2",
    ],
    "PHP": [
        "/usr/bin/php",
        "-r",
        "for ($end = hrtime(true) + 19e7; hrtime(true) < $end;)"
        " json_decode(json_encode(array_map(fn ($n) => strval($n), range(0, 99))));",
    ],
}


def share_with_frames(daemon):
    running = [
        sample
        for sample in interpreters.samples(daemon)
        if any(frame.function in LOOPS for frame in sample.frames)
    ]
    good = [
        sample
        for sample in running
        if interpreters.app_frames(sample)
        and not interpreters.MARKS & set(interpreters.names(sample))
        and sample.truncation != "app-frames"
    ]
    whole = sum(not sample.truncation for sample in running)
    return len(running), 100 * len(good) / len(running), 100 * whole / len(running)


@contextlib.contextmanager
def http_server(*command, workers=2):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = "%s:%d" % probe.getsockname()
    server = subprocess.Popen(
        [str(word).format(address) for word in command],
        cwd=SHOP,
        env=harness.environment(PYTHONDONTWRITEBYTECODE="1"),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        ask = ["curl", "-sf", "--noproxy", "*", "-o", "/dev/null", f"http://{address}/"]
        harness.wait_for(lambda: subprocess.run(ask).returncode == 0, "the server to answer")
        harness.wait_for(lambda: len(harness.children(server.pid)) == workers, "its workers")
        yield server.pid, ["wrk", "-t1", "-c4", "-d10s", f"http://{address}/"]
    finally:
        server.terminate()
        server.wait()


@contextlib.contextmanager
def fpm_server(opcache):
    directory = harness.new_directory(0o777)
    script = directory / "shop.php"
    script.write_text((SHOP / "shop.php").read_text())
    settings = [f"-dopcache.enable={opcache}", "-dopcache.file_update_protection=0"]
    with interpreters.php_fpm(directory, *settings) as server:
        assert "item &lt;400&gt;" in server.request(script, "")
        ask = f"SCRIPT_FILENAME={script} REQUEST_METHOD=GET cgi-fcgi -bind -connect {server.socket}"
        yield server.pid, ["bash", "-c", f"while ((SECONDS < 10)); do {ask} </dev/null; done"]


def applications():
    servers = {
        "Flask under gunicorn": http_server("gunicorn", "-w2", "-b{}", "shop:app"),
        "Sinatra under puma": http_server("puma", "-w2", "-t4", "-btcp://{}"),
        "Twig under PHP-FPM": fpm_server(1),
        "the same without opcache": fpm_server(0),
    }
    rows = []
    for name, server in servers.items():
        with server as (pid, load), harness.Daemon() as daemon:
            daemon.record("-p", ",".join(map(str, [pid, *harness.children(pid)])), "--", *load)
            count, share, whole = share_with_frames(daemon)
        met = verdict(share >= 99, f"frames of {name}")
        rows.append([name, f"{count:,}", f"{share:.2f}", f"{whole:.2f}", f"99: {met}"])
    for name, command in SCRIPTS.items():
        runs = []
        for _ in range(9):
            with harness.Daemon() as daemon:
                daemon.record("--", *command)
                runs.append(share_with_frames(daemon))
        counts, shares, wholes = zip(*runs)
        met = verdict(statistics.median(shares) >= 90, f"frames of a short {name} script")
        rows.append(
            [
                f"{name} for 200 ms",
                spread(counts, ","),
                spread(shares, ".1f"),
                spread(wholes, ".1f"),
                f"90: {met}",
            ]
        )
    print_table(
        "Application frames at 999 Hz",
        ["", "samples in application code", "% with its frames", "% whole", "target"],
        rows,
    )


SETTLING, WINDOW, ROUNDS = 2, 5, 5


def measure_window(workload, pids):
    """Requests a second, the profiler's CPU seconds, and the Unix times between which they are."""

    def progress():
        start = time.monotonic()
        while float((words := workload.stdout.readline().split())[0]) < start:
            pass
        return float(words[0]), int(words[1])

    time.sleep(SETTLING)
    (began, before), used, since = progress(), cpu_seconds(pids()), time.time_ns()
    time.sleep(WINDOW)
    (ended, after), used, until = progress(), cpu_seconds(pids()) - used, time.time_ns()
    return (after - before) / (ended - began), used, (since, until)


def under_pmcd(workload, hz):
    with harness.Daemon() as daemon:
        daemon.detach("-F", hz, "-p", workload.pid)
        rate, used, window = measure_window(
            workload, lambda: [daemon.pid, *harness.children(daemon.pid)]
        )
        daemon.run("stop")
        count = daemon.value("SELECT count(*) FROM samples WHERE time_ns BETWEEN ? AND ?", *window)
    return rate, 1e6 * used / count


def under_spy(workload, hz, command):
    output = harness.new_directory() / "stacks"
    words = [str(word).format(pid=workload.pid, hz=hz, output=output) for word in command]
    began = time.time_ns()
    spy = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    rate, used, (since, until) = measure_window(workload, lambda: [spy.pid])
    spy.send_signal(signal.SIGINT)
    spy.wait()
    count = sum(int(line.rsplit(" ", 1)[1]) for line in output.read_text().splitlines())
    return rate, 1e6 * used / (count * (until - since) / (until - began))


PEERS = {
    "py-spy": (
        ["/usr/bin/python3", "-B", SHOP / "shop.py"],
        "record -p {pid} -r {hz} -f raw -o {output}",
    ),
    "rbspy": (
        ["/usr/bin/ruby", SHOP / "shop.rb"],
        "record -p {pid} -r {hz} --format collapsed -f {output} --raw-file {output}.raw --silent",
    ),
}


def spies():
    rows, shuffler = [], random.Random(1)
    for peer, (command, arguments) in PEERS.items():
        spy = [SPIES / f"{peer}-latest" / "bin" / peer, *arguments.split()]
        workload = subprocess.Popen([*command, "3600"], stdout=subprocess.PIPE, text=True)
        try:
            for hz in (100, 999):
                ways = {
                    "alone": lambda: measure_window(workload, list)[:2],
                    "pmcd": lambda: under_pmcd(workload, hz),
                    "peer": lambda: under_spy(workload, hz, spy),
                }
                rounds = [
                    {way: ways[way]() for way in shuffler.sample(list(ways), len(ways))}
                    for _ in range(ROUNDS)
                ]
                less = [each["peer"][1] / each["pmcd"][1] for each in rounds]
                faster = [each["pmcd"][0] / each["peer"][0] for each in rounds]
                rows.append(
                    [
                        peer,
                        hz,
                        *(
                            spread([each[way][1] for each in rounds], ".1f")
                            for way in ("peer", "pmcd")
                        ),
                        spread(less, ".1f")
                        + "× less: "
                        + verdict(statistics.median(less) >= 10, f"CPU beside {peer} at {hz} Hz"),
                        *(
                            spread([each[way][0] / each["alone"][0] for each in rounds], ".2f")
                            for way in ("peer", "pmcd")
                        ),
                        verdict(
                            statistics.median(faster) > 1, f"slowdown beside {peer} at {hz} Hz"
                        ),
                    ]
                )
        finally:
            workload.kill()
            workload.wait()
    print_table(
        f"Beside the profilers for one runtime, median (range) of {ROUNDS} shuffled rounds",
        [
            "peer",
            "Hz",
            "its CPU µs a sample",
            "pmcd's",
            "target: 10×",
            "the program's speed under it",
            "under pmcd",
            "target: higher",
        ],
        rows,
    )
