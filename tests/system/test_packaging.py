"""The package's dependencies follow from what was built, on whichever release that was."""

import re
import subprocess

from support.harness import BUILD, ROOT


def owner_of_linked(name):
    """The package of the library that -lNAME stands for here."""
    link = subprocess.check_output(["gcc", f"-print-file-name=lib{name}.so"], text=True).strip()
    file = subprocess.check_output(["realpath", link], text=True).strip()
    return subprocess.check_output(["dpkg", "-S", file], text=True).split(":")[0]


def test_libraries_that_are_loaded_on_first_use_are_depended_on_but_not_named():
    [depends] = re.findall(r"^Depends:.*", (ROOT / "debian/control").read_text(), re.MULTILINE)
    assert "${late:Depends}" in depends and not re.search(r"\blib", depends)
    programs = [BUILD / name for name in ("pmcd", "pmcctl", "pmcd-web", "pmcd-push")]
    found = subprocess.check_output([ROOT / "debian/late-depends", *programs], text=True)
    packages = {each.split()[0] for each in found.split(",")}
    assert packages >= {owner_of_linked(name) for name in ("capstone", "curl", "pfm")}
