"""What pmcctl asks of a daemon for --capture and --call-graph, and how it reads the answer."""

import contextlib
import shutil
import socket
import struct
import threading

import pytest

from support.formats import FIXTURES
from support.harness import Client
from support.wire import frame, messages


@contextlib.contextmanager
def older_daemon(directory):
    """One that ignores the fields that it does not know. Yields a client and its requests."""
    requests = []

    def serve():
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            while header := stream.read(4):
                request = messages().Request.FromString(stream.read(struct.unpack(">I", header)[0]))
                requests.append(request)
                recording = {"recording": {"id": 7, "state": "stopped", "kind": "record"}}
                first = {"hello": {"protocol": 1}} if request.HasField("hello") else recording
                for reply in first, {"done": {}}:
                    peer.sendall(frame(messages().Reply(**reply).SerializeToString()))

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(directory / "older"))
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        yield Client("--socket", directory / "older"), requests


def test_bpf_is_never_swapped_silently(directory):
    with older_daemon(directory) as (client, requests):
        said = client.refusal("record", "--capture", "bpf", "--", "touch", directory / "ran")
    assert "no BPF capture" in said and not (directory / "ran").exists()
    assert [each.WhichOneof("kind") for each in requests] == ["hello", "start", "stop", "remove"]


@pytest.mark.parametrize("size, sent", [("65536", 65528), ("8K", 8192), ("1M", 1 << 20)])
def test_the_options_reach_the_daemon(directory, size, sent):
    options = "--capture", "perf", "--no-runtime-frames", "--call-graph", f"dwarf,{size}"
    with older_daemon(directory) as (client, requests):
        client.detach("-a", *options)
    start = requests[1].start
    assert (start.stack_bytes, start.capture) == (sent, start.CAPTURE_PERF)
    assert start.no_runtime_frames


@pytest.mark.parametrize(
    "option", ["--capture=ebpf", *(f"--call-graph=dwarf,{size}" for size in ("2M", "4", "x", ""))]
)
def test_wrong_values_are_refused(directory, option):
    said = Client("--db", directory / "pmc.db").refusal("record", option, "true", status=2)
    assert option.split("=")[0] in said


def test_recordings_of_release_1_were_captured_by_perf(directory):
    client = Client("--db", shutil.copy(FIXTURES / "format-1.db", directory))
    expected = {("record", "perf"), ("stat", None)}
    assert {(row["kind"], row["capture"]) for row in client.json("list")["rows"]} == expected
    client.run("export", "deep", "--format", "db", "-o", directory / "copy")
    assert Client(db=directory / "copy").value("SELECT capture FROM recordings") == "perf"
