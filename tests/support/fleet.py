"""What the fleet's tests share: comparing with the hosts, and a proxy that can misbehave."""

import collections
import contextlib
import http.client
import http.server
import re
import sqlite3
import ssl
import subprocess
import threading
import urllib.parse

from support.harness import Client, new_directory, wait_for

SECOND = 10**9

Answer = collections.namedtuple("Answer", "status body headers", defaults=(b"", {}))


def local_client():
    db = new_directory(0o777) / "pmc.db"
    return Client("--db", db, db=db)


def change(client, script):
    with contextlib.closing(sqlite3.connect(client.db, isolation_level=None)) as db:
        db.executescript(script)


def age(client, seconds):
    """Makes a stopped recording look as if it had gone on, so that its samples have settled."""
    change(client, f"UPDATE recording SET updated_ns = updated_ns + {seconds * SECOND}")


def at(time_ns):
    return f"@{time_ns // SECOND}.{time_ns % SECOND:09}"


def report(clients, *arguments):
    """The reports of these clients, added up."""
    sums = collections.Counter()
    for client in clients:
        answer = client.json("report", *arguments)
        sums.update({field: answer[field] for field in ("total", "samples", "lost", "truncated")})
        for row in answer["rows"]:
            key = tuple(row.get(field) for field in ("name", "module", "pid", "tid"))
            sums.update({(*key, field): row[field] for field in ("self", "total", "samples")})
    return +sums


def folded(clients, *arguments):
    sums = collections.Counter()
    for client in clients:
        for frames, weight in client.stacks("--weight", *arguments):
            sums[tuple(frames)] += weight
    return sums


def check_equal(store, clients, *arguments):
    assert report([store.client], *arguments) == report(clients, *arguments) != {}
    assert folded([store.client], *arguments) == folded(clients, *arguments)


def notices(store, *arguments):
    return "\n".join(store.client.json("report", *arguments)["notices"])


@contextlib.contextmanager
def pushing(store, db, *more):
    """A pusher that keeps running. Yields a function that reads its log."""
    log = new_directory() / "log"
    with open(log, "w") as file, store.start(
        db, "host", "--interval", "100ms", *more, stderr=file
    ) as pusher:
        try:
            yield log.read_text
        finally:
            pusher.terminate()
            print(log.read_text())  # pytest shows it if the test fails
    assert pusher.returncode == 0, log.read_text()


def wait_until_complete(store):
    statement = "SELECT min(complete) FROM recordings FINAL"
    wait_for(lambda: store.sql(statement) == [(1,)], "all to be shipped")


def pprof_stacks(client, *options):
    """The samples of each stack, from the leaf on, as Go's pprof reads them in an export."""
    path = new_directory() / "pprof"
    client.run("export", "--format", "pprof", "-o", path)
    command = "go tool pprof -symbolize=none -sample_index=samples -traces".split()
    sums = collections.Counter()
    for trace in subprocess.check_output([*command, *options, path], text=True).split("--+--")[1:]:
        if found := re.search(r"^ +(\d+)   (.*)\n-", trace, re.M | re.S):
            sums[tuple(line.strip() for line in found[2].split("\n"))] += int(found[1])
    return sums


class Request(http.server.BaseHTTPRequestHandler):
    """One that came to a relay. `table` is the one that it inserts a batch into, or None."""

    def forward(self, path=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.behind)) as to:
            to.request("POST", path or self.path, self.body, dict(self.headers))
            answer = to.getresponse()
            own = {k: v for k, v in answer.getheaders() if k.startswith("X-ClickHouse")}
            try:
                return Answer(answer.status, answer.read(), own)
            except http.client.IncompleteRead as broken:
                return Answer(answer.status, broken.partial, own)

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.parameters = dict(urllib.parse.parse_qsl(self.path.partition("?")[2]))
        inserts = re.match(r"INSERT INTO (\w+)", self.parameters.get("query", ""))
        self.table = inserts and inserts[1]
        assert not inserts or self.headers["Content-Encoding"] == "gzip"
        if answer := self.server.answer(self):
            self.send_response(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            with contextlib.suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(answer.body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def relay(server, answer=Request.forward, certificate=None):
    """A proxy. It hangs up where `answer` returns None for a request. Yields its port."""
    with http.server.HTTPServer(("127.0.0.1", 0), Request) as listener:
        listener.behind, listener.answer = server.http, answer
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            listener.socket = context.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, args=[0.02]).start()
        try:
            yield listener.server_port
        finally:
            listener.shutdown()
