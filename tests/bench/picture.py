"""picture.py FILE: takes the README's picture of the page, from programs that it runs itself."""

import shlex
import sys

from support import browser, harness, programs
from support.page import Page
from support.web import Web


def main(path):
    python, sqlite = (shlex.join(programs.commands(0.4)[name]) for name in ("python3", "sqlite3"))
    compiler = shlex.join(programs.commands(1)["g++"])
    script = f"{python}; {compiler} & {sqlite}; {python} & {sqlite}; wait; {python}"
    harness.TIMEOUT = 600
    db = harness.new_directory() / "pmc.db"
    # With a name, the page does not show the command, which holds paths.
    harness.Client("--db", db).record("--name", "build-and-test", "--", "sh", "-c", script)
    with Web(db) as web, browser.chromium(1280, 940) as driver:
        page = Page(driver, web).open(theme="light")
        page.drag(0.3, 0.72)
        page.hover("h1", 0, 0)
        driver.save_screenshot(path)


main(sys.argv[1])
