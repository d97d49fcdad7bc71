"""pmcd-web as a server: the token, TLS, CORS, its limits, and a database that comes and goes."""

import base64
import contextlib
import http.client
import json
import os
import re
import select
import shutil
import socket
import sqlite3
import ssl
import struct
import subprocess
from pathlib import Path

import pytest

from support.harness import NOBODY, ROOT, TIMEOUT, Daemon, build, new_directory, program, wait_for
from support.routes import recorded
from support.web import Web

COUNT_UP = "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c {}) "
ENDLESS = COUNT_UP.format("") + "SELECT count(*) FROM recordings, c"
ORIGIN = "https://grafana.example.org"
QUERY = "/api/v1/query"


@pytest.fixture(scope="module")
def db():
    return recorded().db


@pytest.fixture(scope="module")
def web(db):
    with Web(db, "--cors-origin", ORIGIN) as started:
        yield started


@pytest.fixture(scope="module")
def certificate():
    """The options that serve it, and a client's context that trusts it."""
    directory = new_directory()
    cert, key = directory / "cert", directory / "key"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test"
    command += f" -addext subjectAltName=IP:127.0.0.1 -out {cert} -keyout {key}"
    subprocess.run(command.split(), check=True, capture_output=True)
    return ("--tls-cert", cert, "--tls-key", key), ssl.create_default_context(cafile=cert)


@pytest.fixture(params=["plain", "tls"])
def either(request, db, certificate):
    options, context = certificate if request.param == "tls" else ((), None)
    with Web(db, *options, tls=context) as started:
        yield started


def begin(web, sql):
    """Sends a query, and leaves its answer for later."""
    connection = web.connect()
    connection.request("POST", QUERY, sql, web.authorization)
    return connection


def error_of(connection, status):
    with contextlib.closing(connection):
        response = connection.getresponse()
        assert response.status == status
        return json.loads(response.read())["error"]


def raw(web):
    connection = web.connect()
    connection.connect()
    return connection.sock


def read_all(stream):
    found = b""
    with contextlib.suppress(ConnectionResetError, ssl.SSLEOFError), stream:
        while more := stream.recv(1 << 16):
            found += more
    return found


def exchange(web, text):
    stream = raw(web)
    stream.sendall(text.encode("latin-1"))
    return read_all(stream)


def failure(*arguments, status=1):
    """The last line with which it refuses to start."""
    done = subprocess.run(
        [program("pmcd-web"), *map(str, arguments)], capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == status, done.stderr
    return done.stderr.splitlines()[-1]


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


def test_every_route_wants_the_token(web):
    routes = re.findall(r'\{"(/[^"]+)",', (ROOT / "client/web/route.c").read_text())
    assert "/metrics" in routes
    for path in ("/", "/main.js", "/missing", *routes):
        response = web.request(path, headers={}, status=401)
        assert response.headers["WWW-Authenticate"].startswith("Basic ")
        assert list(json.loads(response.body)) == ["error"]
    for method in ("POST", "HEAD", "OPTIONS", "DELETE", "TRACE"):
        web.request(QUERY, method, headers={}, status=401, sql="SELECT 1")


def test_only_the_whole_token_will_do(web):
    token = web.token
    assert re.fullmatch("[0-9a-f]{48}", token) and web.token_path.stat().st_mode & 0o777 == 0o600
    right = [f"Bearer {token}", f"bearer  {token}"]
    right += [basic(f"{name}:{token}") for name in ("", "a", "ab", "grafana")]
    wrong = ["", "Bearer", "Bearer ", token, f"Bearer {token[:-1]}", f"Bearer {token}0"]
    wrong += [f"Digest {token}", f"Basic {token}", basic(token), basic(f"{token}:"), "Basic ===="]
    wrong += [basic(f"a:{token[:-1]}"), "Basic " + "A" * 2048, "Bearer " + "x" * 5000]
    for value in right + wrong:
        status = 200 if value in right else 401
        web.request("/api/v1/recordings", headers={"Authorization": value}, status=status)
    web.request("/api/v1/recordings", headers={}, status=401, token=token)
    assert token not in web.refusal(400, "/api/v1/recordings", token=token) + web.log
    # Having shown it once counts for nothing.
    with contextlib.closing(web.connect()) as connection:
        connection.request("GET", "/metrics", headers=web.authorization)
        assert b"pmcd_up" in connection.getresponse().read()
        connection.request("GET", "/metrics")
        assert connection.getresponse().status == 401


def test_it_does_not_start_with_bad_settings(db, directory, web, certificate):
    token = directory / "token"
    usual = ("--db", db, "--token-file", token, "--listen", "127.0.0.1:0")
    assert "--token-file" in failure("--db", db, status=2)
    assert "no option -x;" in failure("-xy", status=2)
    assert "no option --tokn;" in failure("--tokn=secret", status=2)
    assert "--create-token" in failure(*usual)
    for text in ("", "\n", "two words"):
        token.write_text(text)
        assert "one word" in failure(*usual, "--create-token")
    token.write_text("0123456789abcdef\n")
    (_, cert, _, key), _ = certificate
    assert "both" in failure(*usual, "--tls-cert", cert, status=2)
    assert "PEM certificate" in failure(*usual, "--tls-cert", key, "--tls-key", key)
    assert "PEM key" in failure(*usual, "--tls-cert", cert, "--tls-key", cert)
    assert "one origin" in failure(*usual, "--cors-origin", "*", status=2)
    assert "in use" in failure(*usual, "--listen", f"127.0.0.1:{web.port}")
    assert "a port" in failure(*usual, "--listen", "127.0.0.1")


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "0:0"])
def test_plain_http_is_refused_off_loopback(db, directory, address):
    # With no token there, it would serve nothing even if the check were gone.
    said = failure("--db", db, "--token-file", directory / "none", "--listen", address)
    assert "--tls-cert" in said and "--allow-plain-http" in said


def test_tls(db, certificate):
    options, context = certificate
    with Web(db, *options, tls=context) as web:
        assert web.url.startswith("https://") and web.rows("top")
        web.request("/", headers={}, status=401)
        web.tls = None
        plain = f"GET /metrics HTTP/1.0\r\nAuthorization: Bearer {web.token}\r\n\r\n"
        assert b"HTTP" not in exchange(web, plain)
        web.tls = context
        assert len(web.rows("query", sql="SELECT zeroblob(500000) AS b")[0]["b"]) == 10**6


def test_cors_is_only_for_the_named_origins(web):
    def ask(origin, method="GET", **more):
        return web.request("/api/v1/recordings", method, {"Origin": origin, **more})

    allowed = "Access-Control-Allow-Origin"
    preflight = ask(ORIGIN, "OPTIONS")
    assert (preflight.status, preflight.headers[allowed], preflight.body) == (204, ORIGIN, b"")
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    assert ask(ORIGIN).status == 401
    from_afar = {**web.authorization, "Sec-Fetch-Site": "cross-site"}
    answer = ask(ORIGIN, **from_afar)
    assert (answer.status, answer.headers[allowed], answer.headers["Vary"]) == (
        200,
        ORIGIN,
        "Origin",
    )
    assert "Access-Control-Allow-Credentials" not in answer.headers
    for origin in ("null", f"{ORIGIN}.example.net", ORIGIN.replace("https", "http")):
        answers = ask(origin, "OPTIONS"), ask(origin, **web.authorization), ask(origin, **from_afar)
        assert [(each.status, each.headers[allowed]) for each in answers] == [
            (status, None) for status in (401, 200, 403)
        ]


def test_other_methods_and_broken_requests(web):
    for method, path in (("POST", "/api/v1/top"), ("DELETE", QUERY), ("PUT", "/")):
        assert "GET" in web.request(path, method, status=405).headers["Allow"]
    web.refusal(404, f"{web.host}:{web.port}", method="CONNECT")
    token = f"Authorization: Bearer {web.token}\r\n"
    inner = f"GET /metrics HTTP/1.1\r\n{token}\r\n"
    head = exchange(web, f"HEAD / HTTP/1.1\r\n{token}Content-Length: {len(inner)}\r\n\r\n{inner}")
    assert (
        head.startswith(b"HTTP/1.1 405") and head.endswith(b"\r\n\r\n") and b"pmcd_up" not in head
    )
    for text in (
        "\x00\xff\r\n\r\n",
        "GET\r\n\r\n",
        "BREW / HTTP/1.1\r\n\r\n",
        f"OPTIONS * HTTP/1.1\r\n{token}\r\n",
        f"POST {QUERY} HTTP/1.1\r\n{token}Content-Length: -1\r\n\r\n",
        f"POST {QUERY} HTTP/1.1\r\n{token}Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n",
    ):
        assert re.match(rb"HTTP/1.[01] (4..|501)", exchange(web, text)), text
    assert web.rows("recordings")


def test_the_size_of_a_request_is_limited(web):
    def sql(size):
        return "SELECT 1".ljust(size)

    assert web.rows("query", method="POST", body=sql(64 << 10))
    assert "64 KiB" in web.refusal(413, QUERY, method="POST", body=sql((64 << 10) + 1))
    assert "POST" in web.refusal(414, QUERY, sql=sql(8 << 10))
    # Neither waits for the rest.
    huge = exchange(web, f"POST {QUERY} HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n")
    assert huge.startswith(b"HTTP/1.1 413")
    assert exchange(web, "GET / HTTP/1.1\r\n" + "A: b\r\n" * 5000).startswith(b"HTTP/1.1 400")


def test_rows_and_memory_are_limited(db):
    with Web(db, "--max-rows", 5, "--query-memory", "4M") as web:
        assert len(web.rows("query", sql=COUNT_UP.format("LIMIT 5") + "SELECT n FROM c")) == 5
        for bound in ("LIMIT 6", ""):
            sql = COUNT_UP.format(bound) + "SELECT n FROM c"
            assert "--max-rows" in web.refusal(422, QUERY, sql=sql)
        assert "--max-rows" in web.refusal(422, "/api/v1/top")
        assert len(web.rows("flamegraph")) <= 5
        sql = COUNT_UP.format("") + "SELECT zeroblob(1000) FROM c ORDER BY -n"
        assert re.search(r"4.*--query-memory", web.refusal(422, QUERY, sql=sql))


@pytest.mark.long
def test_the_size_of_an_answer_is_limited(web):
    sql = COUNT_UP.format("") + "SELECT printf('%.*c', 1000000, 'x') FROM c"
    assert "larger than 64" in web.refusal(422, QUERY, sql=sql)


@pytest.mark.long
def test_answers_that_are_not_taken_are_limited(db):
    sql = COUNT_UP.format("LIMIT 60") + "SELECT printf('%.*c', 1000000, 'x') AS t FROM c"
    with Web(db) as web:
        held = []
        while (response := begin(web, sql).getresponse()).status == 200 and len(held) < 8:
            held.append(response)
        assert (response.status, len(held)) == (503, 5) and b"slow clients" in response.read()
        for response in held:
            response.close()
        wait_for(lambda: is_served(web), "room")


def test_those_who_wait_for_seconds_take_no_worker_and_are_limited(daemon, spawn):
    daemon.detach("-p", spawn("sh", "-c", "echo; exec cat").pid)
    target = "/debug/pprof/profile?seconds=600"
    with Web(daemon.db, "--workers", 1) as web:
        connections = [web.connect() for _ in range(16)]
        for connection in connections:
            connection.request("GET", target, headers=web.authorization)
        wait_for(lambda: len(web.workers()) == 16, "the workers")
        assert "too many requests" in web.refusal(503, target) and web.rows("recordings")
        for connection in connections:
            connection.close()
        wait_for(lambda: not web.workers(), "them to end")


def test_time_is_limited_and_waiting_too(db):
    with Web(db, "--query-time", "300ms", "--workers", 1) as web:
        connections = [begin(web, ENDLESS) for _ in range(8)]
        responses = [connection.getresponse() for connection in connections]
        said = {(each.status, json.loads(each.read())["error"].split()[-1]) for each in responses}
        assert said == {(504, "--query-time"), (503, "--workers")}
        assert web.workers() == []


def test_a_full_queue_refuses_at_once_and_the_page_is_still_served(db):
    with Web(db, "--workers", 1) as web:
        running = begin(web, ENDLESS)
        wait_for(web.workers, "the worker")
        waiting = [begin(web, "SELECT 1") for _ in range(64)]
        web.request("/", status=200)
        response = web.request("/metrics", status=503)
        assert response.headers["Retry-After"] and b"too many requests" in response.body
        for connection in waiting[3:] + [running]:
            connection.close()
        assert [connection.getresponse().status for connection in waiting[:3]] == [200] * 3


def test_connections_are_limited_and_strangers_go_first(db):
    with Web(db, "--max-connections", 3) as web:
        strangers = [raw(web) for _ in range(20)]
        known = []
        for _ in range(3):
            known.append(begin(web, "SELECT 1"))
            assert known[-1].getresponse().read()
        assert all(b"--max-connections" in read_all(stranger) for stranger in strangers)
        assert read_all(raw(web)).startswith(b"HTTP/1.1 503")
        known[0].request("GET", "/metrics", headers=web.authorization)
        assert known[0].getresponse().status == 200
        known.pop().close()
        wait_for(lambda: is_served(web), "room")


def is_served(web):
    with contextlib.suppress(ConnectionError):
        return web.request("/metrics").status == 200


def test_it_outlasts_running_out_of_descriptors(db):
    with Web(db, prefix=["prlimit", "--nofile=24"]) as web:
        strangers = [raw(web) for _ in range(30)]
        wait_for(lambda: "raise the descriptor limit" in web.log, "the complaint")
        for stranger in strangers:
            stranger.close()
        wait_for(lambda: is_served(web), "room")
        assert web.log.count("\n") < 100


@pytest.mark.long
def test_a_request_that_trickles_in_is_dropped(web):
    with raw(web) as stream:
        stream.sendall(b"GET / HTTP/1.1\r\n")
        stream.settimeout(0.5)

        def is_dropped():
            try:
                stream.sendall(b"A: b\r\n")
                return stream.recv(1) == b""
            except TimeoutError:
                return False
            except ConnectionError:
                return True

        wait_for(is_dropped, "the server to give up", TIMEOUT)


@pytest.mark.parametrize("how", ["close", "reset"])
def test_a_query_stops_when_its_client_goes(either, how):
    connection = begin(either, ENDLESS)
    wait_for(either.workers, "the worker")
    connection.sock.sendall(b"GET /next")
    assert either.rows("recordings") and either.workers()
    if how == "reset":
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()
    wait_for(lambda: not either.workers(), "the worker to end")


def test_requests_sent_ahead_are_answered_in_order(either):
    def request(number):
        head = f"POST {QUERY} HTTP/1.1\r\nAuthorization: Bearer {either.token}\r\n"
        return f"{head}Content-Length: 40000\r\n\r\n" + f"SELECT {number} AS n".ljust(40000)

    answers = exchange(either, "".join(map(request, range(20))) + "GET / HTTP/1.1\r\n\r\n")
    assert list(map(int, re.findall(rb'"n":(\d+)', answers))) == list(range(20))


def test_a_dead_worker_and_a_shutdown_end_their_requests(db):
    with Web(db) as web:
        connection = begin(web, ENDLESS)
        [worker] = wait_for(web.workers, "the worker")
        os.kill(worker, 9)
        assert "failed" in error_of(connection, 500)
        connection = begin(web, ENDLESS)
        [worker] = wait_for(web.workers, "the worker")
    assert not Path(f"/proc/{worker}").exists()
    with pytest.raises(http.client.RemoteDisconnected):
        connection.getresponse()


def test_a_slow_client_holds_no_transaction(daemon):
    daemon.record("true")
    sql = (
        COUNT_UP.format("LIMIT 16") + "SELECT printf('%.*c', 1000000, 'x') AS t FROM recordings, c"
    )
    with Web(daemon.db) as web:
        response = begin(web, sql).getresponse()
        daemon.record("true")
        daemon.close()
        # This needs every reader to have let go.
        with contextlib.closing(sqlite3.connect(daemon.db, timeout=0)) as writer:
            writer.executescript("UPDATE recording SET name = id")
            assert writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
        assert web.workers() == []
        assert len(json.loads(response.read())["rows"]) == 16


def test_workers_rest_when_the_wal_has_grown(directory):
    path = directory / "pmc.db"
    subprocess.run(["sqlite3", recorded().db, f"VACUUM INTO '{path}'"], check=True)
    with Web(path) as web, open(f"{path}-wal", "wb") as wal:
        running = begin(web, ENDLESS)
        [worker] = wait_for(web.workers, "the worker")
        # Only its size is looked at, and an empty one is ignored by SQLite.
        wal.truncate(65 << 20)
        waiting = begin(web, "SELECT 1")
        web.request("/", status=200)
        assert web.workers() == [worker] and not select.select([waiting.sock], [], [], 0.5)[0]
        running.close()
        wait_for(lambda: worker not in web.workers(), "the worker to end")
        wal.truncate(0)
        assert waiting.getresponse().status == 200


def test_a_database_that_is_missing_foreign_or_replaced(db, directory):
    path = directory / "pmc.db"

    def names():
        return [row["name"] for row in web.rows("recordings")]

    def replace(script):
        subprocess.run(["sqlite3", db, f"VACUUM INTO '{directory}/new'"], check=True)
        subprocess.run(["sqlite3", directory / "new", script], check=True)
        (directory / "new").rename(path)

    with Web(path) as web:
        assert "start pmcd" in web.refusal(503, "/metrics") and not path.exists()
        web.request("/", status=200)
        shutil.copy(ROOT / "README.md", path)
        assert "not a pmcd database" in web.refusal(503, "/api/v1/top")
        replace("")
        assert names()[-1] == "nightly"
        replace("UPDATE recording SET name = 'other'")
        assert names()[-1] == "other"
        replace("DELETE FROM frame")
        assert "damaged" in web.refusal(500, "/api/v1/top")
        path.unlink()
        web.refusal(503, "/api/v1/recordings")


def status_of(pid):
    return dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{pid}/status").read_text()))


@pytest.mark.root
def test_a_member_of_the_group_serves_it_running_killed_and_stopped(spawn):
    group, directory = 54321, new_directory()
    os.chown(directory, 0, group)
    directory.chmod(0o2750)
    user = ["setpriv", "--reuid=54322", "--regid=54322"]

    def seen():
        up = re.search(rb"\npmcd_up (\d)", web.request("/metrics", status=200).body)[1]
        assert web.rows("top", recording=1)[0]["name"] == "three_parts"
        return int(up), web.rows("recordings")[-1]["state"]

    with Daemon(directory=directory, config=f"group = {group}") as daemon:
        daemon.record("--", build("ratio.c"), 1)
        daemon.detach("-p", spawn("sh", "-c", "echo; exec cat").pid)
        with Web(daemon.db, prefix=[*user, "--clear-groups"]) as stranger:
            assert "group" in stranger.refusal(503, "/api/v1/top")
        with Web(daemon.db, prefix=[*user, f"--groups={group}"]) as web:
            assert seen() == (1, "running")
            daemon.kill()
            assert seen() == (0, "interrupted")
            web.refusal(409, "/debug/pprof/profile", seconds=1)
            with daemon.again():
                assert seen() == (1, "interrupted")
            assert seen() == (0, "interrupted")
        with Web(daemon.db) as web:
            status = status_of(web.pid)
            assert set(status["Uid"].split()) == {str(NOBODY)} and status["Groups"].strip() == ""
            assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
            assert seen() == (0, "interrupted")


def test_the_man_page_has_every_option():
    usage = subprocess.check_output([program("pmcd-web"), "--help"], text=True)
    page = (ROOT / "docs/man/pmcd-web.8.scd").read_text()
    entries = "".join(re.findall(r"(?m)^\*--.*", page))
    assert set(re.findall(r"(?m)^  (--[\w-]+)", usage)) == set(re.findall(r"--[\w-]+", entries))


def test_a_worker_serves_on_for_a_while_but_not_after_sql(db):
    with Web(db) as web:
        wanted = web.rows("top")
        [worker] = web.workers()
        assert "no recording" in web.refusal(404, "/api/v1/top", recording=999)
        assert web.rows("top") == wanted and web.workers() == [worker]
        os.kill(worker, 9)
        wait_for(lambda: ") Z " in Path(f"/proc/{worker}/stat").read_text(), "it to die")
        assert web.rows("top") == wanted
        assert web.rows("query", sql="SELECT 1") and web.workers() == []
        assert web.rows("top") == wanted
        wait_for(lambda: not web.workers(), "the idle worker to end")
