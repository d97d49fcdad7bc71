"""Runs the real pmcd-web on loopback, for the system tests and the benchmarks."""

import http.client
import json
import re
import signal
import subprocess
import sys
from urllib.parse import urlencode

from support import harness


class Web:
    """`with Web(db) as web:` serves a database at `web.url`, to those who have `web.token`."""

    def __init__(self, db, *arguments, prefix=(), tls=None):
        self.directory = harness.new_directory(0o777)
        self.token_path = self.directory / "token"
        self.log_path = self.directory / "log"
        self.tls = tls
        with open(self.log_path, "w") as log:
            self.process = subprocess.Popen(
                [*prefix, harness.program("pmcd-web"), "--db", db, "--listen", "127.0.0.1:0"]
                + ["--token-file", self.token_path, "--create-token", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env=harness.environment(),
            )
        self.pid = self.process.pid
        found = harness.wait_for(self._announcement, "pmcd-web to listen")
        self.url, self.host, self.port = found[1], found[2], int(found[3])
        self.token = self.token_path.read_text().strip()
        self.authorization = {"Authorization": f"Bearer {self.token}"}

    def _announcement(self):
        assert self.process.poll() is None, self.log
        return re.search(r" on (https?://\[?([^/\]]+)\]?:(\d+))/\n", self.log)

    @property
    def log(self):
        return self.log_path.read_text()

    def connect(self):
        where = {"host": self.host, "port": self.port, "timeout": harness.TIMEOUT}
        if self.tls:
            return http.client.HTTPSConnection(**where, context=self.tls)
        return http.client.HTTPConnection(**where)

    def request(self, path, method="GET", headers=None, body=None, status=None, **parameters):
        """The response, with its `body`. Given `headers`, it sends no token of its own."""
        target = f"{path}?{urlencode(parameters)}" if parameters else path
        connection = self.connect()
        try:
            connection.request(
                method, target, body, self.authorization if headers is None else headers
            )
            response = connection.getresponse()
            response.body = response.read()
        finally:
            connection.close()
        assert status in (None, response.status), (target, response.status, response.body[:500])
        return response

    def json(self, route, **parameters):
        return json.loads(self.request(f"/api/v1/{route}", status=200, **parameters).body)

    def rows(self, route, **parameters):
        return self.json(route, **parameters)["rows"]

    def refusal(self, status, path, **options):
        """The sentence with which a request fails."""
        return json.loads(self.request(path, status=status, **options).body)["error"]

    def workers(self):
        return harness.children(self.pid)

    def close(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(harness.TIMEOUT) == 0, self.log
        finally:
            self.process.kill()
            self.process.wait()
        assert not any(word in self.log for word in harness.SANITIZER_WORDS), self.log
        assert self.token not in self.log

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.log, file=sys.stderr)
        self.close()
