"""The memory that a large JSON output takes, beside the same report as text."""

import subprocess

import measure
from support import harness

RUNS_OF_WORKLOAD = 500  # each adds about a dozen stacks of a hundred frames, all different


def record(runs: int) -> harness.Client:
    client = harness.Client("--db", harness.new_directory() / "pmc.db")
    script = f'for i in $(seq {runs}); do "$0" once; done'
    sampling = ("-e", "cpu-clock", "-F", "3000", "--call-graph", "dwarf,8192")
    workload = ("sh", "-c", script, harness.build("restless.c"))
    command = [*client.command, "record", *sampling, "--", *workload]
    subprocess.run(command, check=True, capture_output=True, env=harness.environment())
    return client


def run(client: harness.Client, *arguments: str) -> tuple[int, int]:
    """The bytes that it prints, and its peak resident memory in bytes."""
    peak = harness.scratch() / "peak"
    # A child of this process would start with its peak memory.
    command = ["time", "-f", "%M", "-o", peak, *client.command, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=harness.environment()) as process:
        printed = sum(map(len, iter(lambda: process.stdout.read(1 << 16), b"")))
    assert process.returncode == 0, command
    return printed, int(peak.read_text()) * 1024


def json_tree() -> None:
    rows = []
    for scale in (1, 10):
        client = record(scale * RUNS_OF_WORKLOAD)
        _, as_text = run(client, "report", "--tree")
        printed, as_json = run(client, "report", "--tree", "--json")
        is_met = as_json < 2 * as_text
        rows.append(
            [
                f"{printed / 1e6:.0f}",
                f"{as_text / 1e6:.0f}",
                f"{as_json / 1e6:.0f}",
                f"{as_json / as_text:.2f}",
                measure.verdict(is_met, f"the JSON tree's memory at {scale} times the size"),
            ]
        )
    measure.print_table(
        "Peak memory of `pmcctl --db FILE report --tree`",
        ["JSON, MB", "as text, MB", "with --json, MB", "ratio", "target: under 2"],
        rows,
    )
