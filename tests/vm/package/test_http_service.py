"""pmcd-web's unit. This file's name comes before that of the test that purges the package."""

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
    guest.run(
        f"""systemctl disable --now pmcd-web; rm -r {DROP_IN}; systemctl daemon-reload
        systemctl start pmcd && pmcctl delete web"""
    )
