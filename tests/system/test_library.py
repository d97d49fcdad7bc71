"""libpmcd, as a program that links it sees it."""

import re
import subprocess

from support.harness import BUILD, ROOT, environment, library_user


def run(program, socket, *arguments, status=0):
    done = subprocess.run(
        [program, *arguments],
        capture_output=True,
        text=True,
        timeout=60,
        env=environment(PMCD_SOCKET=str(socket)),
    )
    assert (done.returncode, done.stderr) == (status, ""), done
    return done.stdout


def test_a_sibling_thread_is_read_live_and_after_its_exit(daemon):
    *readings, recording = map(
        str.split, run(library_user(), daemon.socket, "sibling").splitlines()
    )
    assert [counted for _, _, counted in readings] == ["0", "1", "1", "1", "1"]
    # A sanitizer adds faults of its own; the main thread's would be 500 a turn.
    for (event, value, _), pages in zip(readings, (0, 1000, 2000, 3000, 3000)):
        assert event == "page-faults" and pages <= int(value) <= pages + 200
    assert daemon.json("report", *recording)["totals"][0]["value"] == int(readings[-1][1])


def test_a_program_samples_itself(daemon):
    live, stored, recording = map(
        str.split, run(library_user(), daemon.socket, "sample").splitlines()
    )
    assert int(live[1]) > 190e6 and int(stored[1]) == daemon.json("report", *recording)["total"]
    assert daemon.stacks(*recording).through("main", "sampled_work").whole().count > 150


def test_a_pthread_t_is_told_from_a_tid(daemon):
    assert re.fullmatch(
        r"-22 0x\w+ is not a tid; .*gettid\(\).* not a pthread_t\n",
        run(library_user(), daemon.socket, "pthread_t", status=1),
    )


def test_without_a_daemon_the_error_names_the_cure(directory):
    assert "systemctl start pmcd" in run(library_user(), directory / "sock", "sample", status=1)


def test_the_example(daemon):
    output = run(BUILD / "monitor", daemon.socket)
    clocks = [
        int(value) for value in re.findall(r"^task-clock (\d+), page-faults \d+$", output, re.M)
    ]
    assert len(clocks) >= 3 and clocks == sorted(clocks) and clocks[-1] > 300e6
    assert daemon.json("report", 1)["totals"][0]["value"] >= 500e6


def test_only_the_api_is_exported_under_a_versioned_name():
    declared = set(
        re.findall(r"\b(pmcd_\w+)\(.*;", (ROOT / "lib/pmcd/pmcd.h").read_text().replace(",\n", ","))
    )
    symbols = subprocess.check_output(
        ["nm", "-D", "--defined-only", BUILD / "libpmcd.so"], text=True
    )
    assert {line.split()[-1] for line in symbols.splitlines()} == {"PMCD_1"} | {
        f"{name}@@PMCD_1" for name in declared
    }
    dynamic = subprocess.check_output(["readelf", "-d", BUILD / "libpmcd.so"], text=True)
    assert "soname: [libpmcd.so.1]" in dynamic and "sqlite" not in dynamic
