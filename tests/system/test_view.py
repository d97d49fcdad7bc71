"""pmcctl view: from a recording to the page, for its user alone."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import users
from support.fleet import local_client
from support.harness import Client, Daemon, as_user, build, children, environment, program, wait_for
from support.page import STATUS, Page


@contextlib.contextmanager
def viewing(client, directory, *arguments, **variables):
    program("pmcd-web")
    own = environment(TMPDIR=str(directory), **{"BROWSER": "true", **variables})
    command = [*client.command, "view", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=own, cwd="/") as view:
        try:
            view.url = urlsplit(view.stdout.readline().strip())
            yield view
        finally:
            view.send_signal(signal.SIGINT)


def get(url, path, token):
    with contextlib.closing(http.client.HTTPConnection(url.hostname, url.port)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        answer = connection.getresponse()
        return answer.status, answer.read()


@pytest.mark.long
@pytest.mark.root
def test_the_browser_arrives_signed_in_and_nobody_else_can(driver, directory):
    client = local_client()
    for name in ("wanted", "later"):
        client.record("--name", name, build("ratio.c"), 100)
    opener = client.db.with_name("browser")
    opener.write_text('#!/bin/sh\necho "$1" >"$0.new" && mv "$0.new" "$0.argument"\n')
    opener.chmod(0o755)
    with viewing(client, directory, "wanted", BROWSER=str(opener)) as view:
        wait_for(opener.with_suffix(".argument").exists, "the browser")
        link = Path(opener.with_suffix(".argument").read_text().strip())
        driver.get(link.as_uri())
        wait_for(lambda: driver.title == "wanted · pmcd", "the page")
        assert Page(driver, None).settle().text(STATUS) == "total"
        driver.get("about:blank")

        assert view.url.hostname == "127.0.0.1" and get(view.url, "/", "guess")[0] == 401
        for pid in (view.pid, *children(view.pid)):
            assert view.url.password.encode() not in Path(f"/proc/{pid}/cmdline").read_bytes()
        for path in link.parent.iterdir():
            assert subprocess.run([*as_user(users.BOB), "test", "-r", path]).returncode == 1
    assert view.returncode == 0 and os.listdir(directory) == []


@pytest.mark.root
def test_a_daemons_user_gets_a_copy_of_their_own_recording(directory):
    with Daemon(config=users.OPEN) as daemon:
        alice = users.client(daemon, users.ALICE)
        daemon.record("--name", "roots", "true")
        alice.record("--name", "hers", build("ratio.c"), 1)
        assert "no recording" in alice.refusal("view", "roots")
        with viewing(alice, directory) as view:
            _, body = get(view.url, "/api/v1/recordings", view.url.password)
            assert [row["name"] for row in json.loads(body)["rows"]] == ["hers"]
    assert os.listdir(directory) == []


def test_the_server_ends_with_it(directory):
    client = local_client()
    assert "no daemon to ask and no" in Client("--db", client.db).refusal("view")
    client.record("true")
    with viewing(client, directory) as view:
        assert get(view.url, "/", view.url.password)[0] == 200
        view.kill()

    def is_gone():
        with contextlib.suppress(ConnectionError):
            return not get(view.url, "/", "")
        return True

    wait_for(is_gone, "pmcd-web to end")
