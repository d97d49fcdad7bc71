"""The installations of Java and Node.js to test, and the programs that they run."""

import collections
import dataclasses
import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from . import harness, interpreters
from .interpreters import MARKS


@functools.cache
def classes():
    """With the library of their native method."""
    into = harness.new_directory(0o755)
    sources = sorted((interpreters.scripts() / "shop").glob("*.java"))
    subprocess.run(["javac", "-encoding", "UTF-8", "-d", into, *sources], check=True)
    include = Path(shutil.which("javac")).resolve().parents[1] / "include"
    flags = ("-shared", "-fPIC", f"-I{include}", f"-I{include}/linux")
    shutil.copy(harness.build("app/points_jni.c", *flags), into / "libpoints.so")
    return into


@functools.cache
def scripts():
    addon = harness.build("app/points_addon.c", "-shared", "-fPIC")
    return Path(shutil.copy(addon, interpreters.scripts() / "points.node")).parent


@dataclasses.dataclass(frozen=True)
class Runtime:
    name: str
    language: str
    program: tuple

    def command(self, script, *arguments, flags=()):
        if self.language == "javascript":
            return [*self.program, *flags, scripts() / f"{script}.js", *arguments]
        paths = ["-cp", classes(), f"-Djava.library.path={classes()}"]
        encodings = ["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]
        return [*self.program, *paths, *encodings, *flags, f"shop.{script.title()}", *arguments]

    @functools.cached_property
    def version(self):
        output = subprocess.check_output([*self.program, "--version"], text=True)
        return int(output.removeprefix("openjdk ").removeprefix("v").split(".")[0].split()[0])


JAVA = Runtime("java", "java", ("/usr/bin/java",))
NODE = Runtime("node", "javascript", ("/usr/bin/node",))


def installed(prefix):
    if prefix.name.startswith("openjdk-"):
        return [Runtime(prefix.name, "java", (prefix / "bin" / "java",))]
    if prefix.name.startswith("nodejs-"):
        return [Runtime(prefix.name, "javascript", (prefix / "bin" / "node",))]
    if prefix.name == "debian-12":
        # It is stripped, and keeps our pids.
        program = ("unshare", "-m", *interpreters.in_root(prefix, "node")[3:])
        return [Runtime("debian-12-node", "javascript", program)]
    return []


def for_each(*languages):
    """Runs a test with this machine's, unless `make test-runtimes` has named others."""
    prefixes = [Path(word).absolute() for word in os.environ.get("PMCD_RUNTIMES", "").split()]
    others = [each for prefix in prefixes for each in installed(prefix)]
    marks = [pytest.mark.each_runtime] if others else []
    cases = [
        pytest.param(each, marks=marks, id=each.name)
        for each in others or (JAVA, NODE)
        if not languages or each.language in languages
    ]
    return pytest.mark.parametrize("runtime", cases)


def shortfalls(samples):
    """How many are cut, have a mark, or have generated code without a name, by what."""
    found = collections.Counter()
    for sample in samples:
        marks = {each.function for each in sample.frames} & MARKS
        unnamed = {each.module for each in sample.frames} & {"[anon]"}
        found.update({sample.truncation, *marks, *unnamed} - {None})
    return found
