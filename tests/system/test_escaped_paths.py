"""A path is stored as clean text, and still leads back to its file."""

import os
import shutil
import sqlite3
import subprocess

import pytest

from support.harness import WORKLOADS, Client

# As on the disk, and as stored.
FOLDERS = {
    "byte": (b"caf\xe9", r"caf\xe9"),
    "systemd": (rb"a\x2db caf\xc3\xa9", r"a\x2db caf\xc3\xa9"),
    "lookalike": (rb"caf\xe9", r"caf\x5cxe9"),
    "mixed": (b"\xff\n" + rb"\x2d\xff\x5c", r"\xff\x0a\x2d\x5cxff\x5cx5c"),
}


def record_stripped(directory, name):
    """Builds in that folder, and puts the debug file in its place only after the recording."""
    folder = directory / os.fsdecode(name)
    folder.mkdir()
    for source in ("ratio.c", "spin.h"):
        shutil.copy(WORKLOADS / source, folder)
    script = (
        "gcc -O2 -g -o ratio ratio.c && objcopy --only-keep-debug ratio ../ratio.debug &&"
        " objcopy --strip-all --add-gnu-debuglink=../ratio.debug ratio"
    )
    subprocess.run(["sh", "-c", script], check=True, cwd=folder)
    client = Client("--db", directory / "pmc.db", db=directory / "pmc.db")
    client.record("--", folder / "ratio", 100)
    assert "three_parts" not in client.rows()
    shutil.move(directory / "ratio.debug", folder)
    return client, folder


def check_found(client):
    assert client.json("resolve")["improved"] > 0
    [part] = client.json("annotate", "three_parts")["rows"]
    assert part["instructions"]
    assert any("three_parts" in (line["text"] or "") for line in part["lines"])


@pytest.mark.parametrize("kind", FOLDERS)
def test_resolve_and_annotate_find_the_files(directory, kind):
    name, stored = FOLDERS[kind]
    client, folder = record_stripped(directory, name)
    check_found(client)
    path = f"{directory}/{stored}/ratio"
    assert (path,) in client.sql("SELECT path FROM mappings")
    assert (path,) in client.sql("SELECT exe FROM processes")
    client.run("export", "--format", "gmon", "--program", folder / "ratio", "-o", folder / "gmon")


def test_a_path_as_format_1_stored_it(directory):
    """There a backslash was never escaped."""
    client, _ = record_stripped(directory, rb"caf\xe9")
    connection = sqlite3.connect(client.db)
    with connection:
        connection.execute(r"UPDATE module SET path = replace(path, '\x5c', '\')")
    connection.close()
    assert (rf"{directory}/caf\xe9/ratio",) in client.sql("SELECT path FROM mappings")
    check_found(client)
