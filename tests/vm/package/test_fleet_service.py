"""pmcd-push's unit. This file's name comes before that of the test that purges the package."""

import base64

DROP_IN = "/run/systemd/system/pmcd-push.service.d"
CREDENTIALS = "/etc/pmcd/clickhouse.credentials"
AWAIT = "for _ in {{1..150}}; do {} && exit; sleep 0.2; done; exit 1"


def test_pmcd_push_is_off_until_enabled_and_then_calls_from_its_sandbox(guest):
    assert guest.run("systemctl is-enabled pmcd-push", status=1).out == "disabled"
    # The guest has no ClickHouse, so this listener only notes what it is sent.
    guest.run(
        f"""systemd-run -u listener systemd-socket-activate -l 127.0.0.1:8123 -a --inetd \\
            sh -c 'timeout 1 cat >>/run/heard'
        mkdir {DROP_IN}
        printf '%s\\n' [Service] \\
            'Environment="PMCD_PUSH_OPTIONS=--clickhouse http://127.0.0.1:8123"' \\
            'ExecStartPre=sh -c "! pmcctl --socket /run/pmcd/pmcd.sock status"' >{DROP_IN}/try.conf
        systemctl daemon-reload && systemctl start pmcd pmcd-push"""
    )
    guest.run(AWAIT.format("grep -q 'FROM system.settings' /run/heard"))
    guest.run(AWAIT.format("systemctl show -p StatusText pmcd-push | grep 'not up to date'"))
    guest.run(f"umask 077; echo writer:word >{CREDENTIALS}; systemctl restart pmcd-push")
    guest.run(AWAIT.format(f"grep -q {base64.b64encode(b'writer:word').decode()} /run/heard"))
    guest.run(
        f"systemctl stop pmcd-push listener; rm -r {DROP_IN} {CREDENTIALS}; systemctl daemon-reload"
    )
