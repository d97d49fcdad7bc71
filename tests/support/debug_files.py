"""A program whose debug information is kept apart from it."""

import shutil
import subprocess

from support.harness import build

CHAIN = ("main", "outer", "middle", "innermost")


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def split(directory, *flags, link=True, prepare=lambda program: None):
    """A stripped copy of the workload, and its debug file where nothing will look."""
    program, debug = directory / "inlined", directory / "hidden" / "inlined.debug"
    debug.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(build("inlined.c", "-g", *flags), program)
    prepare(program)
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), program)
    return program, debug


def install(debug, place):
    place.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(debug, place)
