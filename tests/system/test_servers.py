"""One command attaches to a real server under load. `make bench` has the exact ratio."""

import pytest

from support import servers

pytestmark = [pytest.mark.root, pytest.mark.long, pytest.mark.alone]


@pytest.mark.parametrize(
    "start, function", [(servers.postgres, "PostgresMain"), (servers.nginx, "deflate")]
)
def test_every_busy_process_is_sampled(daemon, start, function):
    with start() as server:
        for target in server.targets:
            recording, used, sampled = servers.attach(daemon, server, target, 0.5)
            busy = {pid for pid in used if used[pid] > 30e6}
            assert busy and busy <= set(sampled) <= set(used)
            assert 0.6 < sum(sampled.values()) / sum(used.values()) < 1.2
            report = daemon.json("report", recording)
            assert daemon.rows(recording)[function]["total"] > report["total"] / 2
            assert list(daemon.rows(recording, "--by", "exe"))[0].endswith(server.name)
