"""What `make install` puts in place: units, settings, man pages and completion."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

from support.harness import ROOT, TIMEOUT, environment, new_directory, program


def output(*command):
    return subprocess.check_output(command, text=True, env=environment())


def make(target, *variables):
    output("make", "-C", ROOT, target, *variables)


def files(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def commands():
    found = re.findall(r"^  ([a-z][a-z-]*) +\w", output(program("pmcctl"), "--help"), re.MULTILINE)
    return [name for name in found if name != "pmcctl"]


def options(*command):
    return re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", output(*command, "--help"), re.MULTILINE)


@pytest.fixture(scope="module")
def prefix():
    directory = new_directory()
    prefix = directory / "opt"
    make("install", f"PREFIX={prefix}", f"DESTDIR={directory}/stage")
    assert not prefix.exists()
    return Path(f"{directory}/stage{prefix}").rename(prefix)


def test_the_installed_programs_work(prefix, directory):
    output(prefix / "bin/pmcctl", "--db", directory / "db", "record", "true")


def test_links_in_the_installed_docs_lead_somewhere(prefix):
    docs = prefix / "share/doc/pmcd"
    text = "".join(page.read_text() for page in docs.glob("*.md"))
    targets = set(re.findall(r"\]\(([\w./-]+)(?:#[^)]*)?\)", text))
    assert "performance.md" in targets
    assert [target for target in targets if not (docs / target).exists()] == []


def test_the_units_are_sound_and_name_what_was_installed(prefix):
    units = prefix / "lib/systemd/system"
    start = f"{prefix}/bin/pmcd --config {prefix}/etc/pmcd/pmcd.conf"
    assert f"ExecStart={start}\n" in (units / "pmcd.service").read_text()
    assert f"ExecReload={start} --check-config\n" in (units / "pmcd.service").read_text()
    output(*start.split(), "--check-config")
    checked = subprocess.run(
        ["systemd-analyze", "verify", "--recursive-errors=no", "--man=no", *units.iterdir()],
        capture_output=True,
        text=True,
    )
    assert (checked.returncode, checked.stderr) == (0, "")
    output(
        "systemd-analyze", "security", "--offline=true", "--threshold=40", units / "pmcd.service"
    )


def test_settings_outlast_install_and_uninstall(directory):
    make("install", f"DESTDIR={directory}")
    settings = directory / "etc/pmcd/pmcd.conf"
    assert settings.read_text() == (ROOT / "systemd/pmcd.conf").read_text()
    settings.write_text("max_age = 1d\n")
    make("install", f"DESTDIR={directory}")
    make("uninstall", f"DESTDIR={directory}")
    assert settings.read_text() == "max_age = 1d\n"
    assert files(directory) == {f"etc/pmcd/{path.name}" for path in ROOT.glob("systemd/*.conf")}


def undocumented(prefix, page, words):
    """Those that are in bold on no line that begins an entry."""
    text = (prefix / f"share/man/man{page[-1]}" / page).read_text().replace("\\-", "-")
    entries = "".join(re.findall(r"^\\fB.*\n(?=\.RS)", text, re.MULTILINE))
    assert words
    return [word for word in words if f"\\fB{word}\\fR" not in entries]


def test_man_pages_have_every_command_option_and_setting(prefix):
    assert undocumented(prefix, "pmcctl.1", commands() + options(program("pmcctl"))) == []
    assert undocumented(prefix, "pmcd.8", options(program("pmcd"))) == []
    assert undocumented(prefix, "pmcd-push.8", options(program("pmcd-push"))) == []
    settings = output(program("pmcd"), "--config", "/dev/null", "--check-config")
    assert undocumented(prefix, "pmcd.conf.5", re.findall(r"(?m)^(\w+) =", settings)) == []


@pytest.fixture
def complete(prefix, directory):
    """Types a line into a real bash, has it insert every completion, and returns the last words."""
    ours, theirs = pty.openpty()
    (directory / "bashrc").write_text(
        "PS1=; . /usr/share/bash-completion/bash_completion\n"
        """bind '"\\C-o": insert-completions'; bind -x '"\\C-t": echo "<<$READLINE_LINE>>"'\n"""
    )
    bash = subprocess.Popen(
        ["setsid", "--ctty", "bash", "--rcfile", directory / "bashrc", "-i"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=directory,
        env=environment(
            PATH=f"{prefix}/bin:{os.environ['PATH']}",
            XDG_DATA_DIRS=f"{prefix}/share",
            HOME=str(directory),
            TERM="dumb",
        ),
    )
    os.close(theirs)

    def ask(keys, pattern):
        os.write(ours, keys.encode())
        shown = b""
        while not (found := re.search(pattern, shown)):
            assert select.select([ours], [], [], TIMEOUT)[0], shown
            shown += os.read(ours, 1 << 16)
        return found[1].decode()

    def type_line(line):
        # The terminal would act on these keys itself, until readline has taken it over.
        ask("\x15echo $((6 * 7))@\n", rb"(42)@")
        completed = ask(f"{line}\x0f\x14", rb"<<(.*)>>")
        return set(re.findall(r"(?:\\.|\S)+", completed[line.rindex(" ") :]))

    yield type_line
    bash.kill()
    bash.wait()
    os.close(ours)


def test_completion_of_commands_and_options(complete, directory):
    assert {"record", "events"} < set(commands()) == complete("pmcctl ")
    assert complete("pmcctl --db report rec") == {"record"}
    for command in commands():
        assert complete(f"pmcctl {command} --") == set(options(program("pmcctl"), command))
    assert complete("pmcctl record -F 99 -a --name x --deta") == {"--detach"}
    assert complete("pmcctl export --format fol") == {"folded"}
    assert complete("pmcctl report --frames ") == {"app", "all", "native"}
    assert complete("pmcctl top --capture ") == {"auto", "bpf", "perf"}
    assert complete("pmcctl export -o bashr") == {"bashrc"}
    assert complete("pmcctl --db=bashr") == {"--db=bashrc"}
    assert complete("pmcctl record --label a=b -e cs:u -- sha256s") == {"sha256sum"}
    assert complete("pmcctl record --label a=b -e cs:u -- cat bashr") == {"bashrc"}
    assert complete("pmcctl stat cat bashr") == {"bashrc"}


def test_completion_of_recordings(complete, daemon, spawn, directory):
    daemon.record("--name", "night", "--label", "name=label", "true")
    daemon.record("--name", "a $(touch ran)", "true")
    daemon.detach("-p", spawn("sh", "-c", "echo; exec cat").pid, "--name", "noon")
    everything = {"1", "2", "3", "night", "noon", r"a\ \$\(touch\ ran\)"}
    assert complete(f"pmcctl --socket {daemon.socket} report ") == everything
    assert complete(f"pmcctl delete --db={daemon.db} n") == {"night", "noon"}
    assert complete(f"pmcctl --socket {daemon.socket} stop ") == {"3", "noon"}
    assert complete(f"pmcctl --socket {daemon.socket} report night ") == set()
    assert complete(f"pmcctl --socket {daemon.socket} report --limit ") == set()
    assert complete(f"pmcctl --socket {daemon.socket} list ") == set()
    assert not (directory / "ran").exists()
