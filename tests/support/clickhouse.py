"""Real ClickHouse servers on loopback, and pmcd-push."""

import json
import os
import signal
import socket
import subprocess
import urllib.error
import urllib.request

from support import harness

PASSWORD = "a 'pass:word\\"
CLUSTER = "fleet"
SERVER = harness.ROOT / os.environ.get("CLICKHOUSE_SERVER", "build/clickhouse-server")

CONFIG = """<yandex>
<logger><level>warning</level><log>{home}/log</log></logger>
<listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<path>{data}/</path><tmp_path>{home}/tmp/</tmp_path>
<users_config>users.xml</users_config><default_profile>default</default_profile>
<mark_cache_size>10000000</mark_cache_size><timezone>Pacific/Auckland</timezone>
<remote_servers><{cluster}>{shards}</{cluster}></remote_servers>
</yandex>"""
SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
USER = """<{0}><password>{1}</password><networks><ip>127.0.0.1</ip></networks>
<profile>{2}</profile><quota>default</quota></{0}>"""
PROFILE = """<{0}>{1}
<connect_timeout_with_failover_ms>5000</connect_timeout_with_failover_ms></{0}>"""
# With these a server drops rows without a word.
CARELESS = """<skip_unavailable_shards>1</skip_unavailable_shards>
<result_overflow_mode>break</result_overflow_mode>"""
PROFILES = {
    "writer": "",
    "reader": "<readonly>1</readonly>",
    "careless": CARELESS,
    "careless_reader": f"{CARELESS}<readonly>1</readonly>",
}
USERS = f"""<yandex><quotas><default/></quotas>
<profiles>{PROFILE.format("default", "")}
{"".join(PROFILE.format(*pair) for pair in PROFILES.items())}</profiles>
<users>{USER.format("default", "", "default")}
{"".join(USER.format(name, PASSWORD, name) for name in PROFILES)}</users></yandex>"""


def reserve_port():
    """While this socket is bound, no one else is given its port, yet a server can listen there."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def credentials(user):
    """The options with which to be one of PROFILES."""
    file = harness.new_directory() / "credentials"
    file.touch(0o600)
    file.write_text(f"{user}:{PASSWORD}")
    return "--credentials", file


def environment():
    return harness.environment(no_proxy="*")


class Server:
    def __init__(self, data=None):
        self.home = harness.new_directory()
        self.data = data or self.home / "data"
        self.holders = [reserve_port(), reserve_port()]
        self.http, self.tcp = (holder.getsockname()[1] for holder in self.holders)
        self.url, self.process = f"http://127.0.0.1:{self.http}", None

    def configure(self, cluster):
        shards = "".join(SHARD.format(server.tcp) for server in cluster)
        (self.home / "users.xml").write_text(USERS)
        (self.home / "config.xml").write_text(
            CONFIG.format(cluster=CLUSTER, shards=shards, **vars(self))
        )

    def start(self):
        self.process = subprocess.Popen(
            [SERVER, f"--config-file={self.home}/config.xml"],
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def answers(self):
        assert self.process.poll() is None, (self.home / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.tcp)) == 0

    def wait(self):
        harness.wait_for(self.answers, "ClickHouse to listen")

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def run(self, statement, database="default"):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"{self.url}/?database={database}&output_format_json_quote_64bit_integers=0"
        try:
            return opener.open(url, statement.encode(), harness.TIMEOUT).read()
        except urllib.error.HTTPError as error:
            raise AssertionError(error.read().decode()) from None

    def sql(self, statement, database="pmcd"):
        answer = self.run(f"{statement} FORMAT JSONCompact", database)
        return [tuple(row) for row in json.loads(answer)["data"]]

    def value(self, statement, database="pmcd"):
        [(value,)] = self.sql(statement, database)
        return value


class Cluster(list):
    """Running servers, each a shard."""

    def __enter__(self):
        for server in self:
            server.configure(self)
            server.start()
        for server in self:
            server.wait()
        return self

    def __exit__(self, *_):
        for server in self:
            server.kill()
            for holder in server.holders:
                holder.close()


class Store:
    """One database of a cluster, as pmcd-push and pmcctl see it."""

    made = 0

    def __init__(self, servers, init=True):
        Store.made += 1
        self.name, self.servers = f"db{Store.made}", servers
        self.url = self.url_of(servers[0])
        self.client = harness.Client("--clickhouse", self.url, prefix=["env", "no_proxy=*"])
        for server in servers if init else ():
            cluster = ("--cluster", CLUSTER) if len(servers) > 1 else ()
            push("--clickhouse", self.url_of(server), "--init", *cluster)

    def url_of(self, server):
        return f"{server.url}/?database={self.name}"

    def arguments(self, db, host, *more):
        return ["--clickhouse", self.url, "--db", db, "--host", host, *more]

    def push(self, db, host, *more, **options):
        return push(*self.arguments(db, host, "--once", *more), **options)

    def start(self, db, host, *more, **options):
        command = [harness.program("pmcd-push"), *map(str, self.arguments(db, host, *more))]
        return subprocess.Popen(command, env=environment(), **options)

    def sql(self, statement):
        return self.servers[0].sql(statement, self.name)

    def value(self, statement):
        return self.servers[0].value(statement, self.name)


def push(*arguments, status=0, program=None):
    """Runs pmcd-push, and returns what it said."""
    done = subprocess.run(
        [program or harness.program("pmcd-push"), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=harness.TIMEOUT,
        env=environment(),
    )
    assert status is None or done.returncode == status, done.stderr
    assert not any(word in done.stderr for word in harness.SANITIZER_WORDS), done.stderr
    return done.stdout + done.stderr
