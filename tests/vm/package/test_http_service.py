"""pmcd-web's unit. This file's name comes before that of the test that purges the package."""

import re
import subprocess
from pathlib import Path

MANUAL = Path(__file__).parents[3] / "docs/http.md"
TOKEN = "/var/lib/pmcd-web/token"
GET = f"""get() {{
    for _ in {{1..100}}; do exec 3<>/dev/tcp/127.0.0.1/7117 && break; sleep 0.2; done 2>/dev/null
    printf 'GET %s HTTP/1.0\\r\\nAuthorization: Bearer %s\\r\\n\\r\\n' "$1" "$(cat {TOKEN})" >&3
    sed '1,/^\\r$/d' <&3
}}; get"""
DROP_IN = "/run/systemd/system/pmcd-web.service.d"


def test_pmcd_web_is_off_until_enabled_and_then_serves_from_its_sandbox(guest):
    assert guest.run("systemctl is-enabled pmcd-web", status=1).out == "disabled"
    guest.run(f"! systemctl is-active pmcd-web && test ! -e {TOKEN}")
    guest.run("pmcctl record -F 199 --name web -- ratio 200; systemctl enable --now pmcd-web")
    wanted = guest.json("pmcctl report --json web")["total"]
    assert guest.json(f"{GET} '/api/v1/top?recording=web'")["total"] == wanted > 0
    token = guest.run(f"cat {TOKEN}").out
    assert guest.run(f"stat -c %a {TOKEN}").out == "600"
    guest.run("systemd-analyze security --threshold=20 pmcd-web")

    # In the same sandbox, a client can read the file but cannot reach the daemon.
    guest.run(
        f"""mkdir {DROP_IN}
        printf '%s\\n' [Service] 'ExecStartPre=pmcctl --db /var/lib/pmcd/pmc.db list' \\
            'ExecStartPre=sh -c "! pmcctl --socket /run/pmcd/pmcd.sock status"' >{DROP_IN}/try.conf
        systemctl daemon-reload && systemctl restart pmcd-web"""
    )
    assert guest.run(f"cat {TOKEN}").out == token
    guest.run("systemctl stop pmcd.socket pmcd")
    assert guest.json(f"{GET} '/api/v1/top?recording=web'")["total"] == wanted
    log = guest.run("journalctl -u pmcd-web -o cat").out
    assert "created a token" in log and "Address family not supported" in log and token not in log

    # The manual's settings for TLS, with a key that only root can read.
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout -"
    pem = subprocess.check_output(command.split(), text=True, stderr=subprocess.DEVNULL)
    settings = re.search(r"(?s)```ini\n(.*?)```", MANUAL.read_text())[1]
    guest.run(
        f"""echo '{settings.replace("0.0.0.0", "127.0.0.1")}' >{DROP_IN}/try.conf
        (umask 077; echo '{pem}' | tee /etc/pmcd/web-{{cert,key}}.pem >/dev/null)
        systemctl daemon-reload; systemctl restart pmcd-web; rm /etc/pmcd/web-*.pem
        for _ in {{1..100}}; do
            [[ $(journalctl -u pmcd-web -o cat) == *https://127.0.0.1:7117/* ]] && exit
            sleep 0.2
        done; exit 1"""
    )
    guest.run(
        f"""systemctl disable --now pmcd-web; rm -r {DROP_IN}; systemctl daemon-reload
        systemctl start pmcd && pmcctl delete web"""
    )
