"""Works the page of pmcd-web as a person would, for the tests, the benchmark and the picture."""

import re
from urllib.parse import parse_qsl, urlencode, urlsplit

from support import browser, harness

SETTLE = """
    const [done] = arguments;
    const message = document.getElementById("page-message");
    const check = () => {
        const isOpen = message.hidden ? !document.getElementById("main").hidden
                                      : message.textContent !== "Loading…";
        if (isOpen && !document.querySelector('[aria-busy="true"]')) done();
        else setTimeout(check, 20);
    };
    check();
"""
AXIS_WIDTH = 40  # LEFT in axis.js
ROW_HEIGHT = 20  # ROW in flame.js
SIZE = (1280, 1000)
NAMES = "#legend .name"
STATUS = "#flame-status b"
VIEW_MESSAGE = "#view-card .message"


def number(text):
    return float(re.search(r"[\d.]+", text.replace(",", ""))[0])


def selection(page):
    return int(page.state["since"]), int(page.state["until"])


def forgive_failed_requests(page):
    errors = browser.console_errors(page.driver)
    assert errors and all("Failed to load resource" in error for error in errors)


class Page:
    """Each action returns once all that it made the page load has been drawn."""

    def __init__(self, driver, web):
        self.driver = driver
        driver.set_script_timeout(harness.TIMEOUT)
        self.url = web and web.url.replace("://", f"://anyone:{web.token}@") + "/"

    def open(self, **state):
        self.driver.get("about:blank")
        self.driver.get(f"{self.url}#{urlencode(state)}")
        return self.settle()

    def reload(self):
        self.driver.refresh()
        self.settle()

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def settle(self):
        self.driver.execute_async_script(SETTLE)
        return self

    @property
    def state(self):
        return dict(parse_qsl(urlsplit(self.run("return location.href")).fragment))

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        """Of those that are in sight."""
        return self.run(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((each) => each.checkVisibility()).map((each) => each.textContent.trim())",
            selector,
        )

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def choose(self, menu, value):
        self.click(f'#{menu} option[value="{value}"]')

    def _actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def press(self, *keys, shift=False):
        """Characters, or Selenium's names for keys, such as ENTER."""
        from selenium.webdriver import Keys

        actions = self._actions()
        if shift:
            actions.key_down(Keys.SHIFT)
        actions.send_keys(*(getattr(Keys, key) if key.isupper() else key for key in keys))
        if shift:
            actions.key_up(Keys.SHIFT)
        actions.perform()
        self.settle()

    def _place(self, selector, along, down, margin=0):
        box = self.run("return arguments[0].getBoundingClientRect()", self.find(selector))
        left = box["left"] + margin
        return round(left + along * (box["right"] - left - 1)), round(box["top"] + down)

    def _point(self, *places, is_pressed):
        actions = self._actions()
        mouse = actions.w3c_actions.pointer_action
        mouse.move_to_location(*places[0])
        if is_pressed:
            mouse.pointer_down()
            mouse.move_to_location(*places[-1])
            mouse.pointer_up()
        actions.perform()
        self.settle()

    def drag(self, start, end):
        """Across the timeline, from 0 to 1."""
        places = (self._place("#timeline", along, 80, AXIS_WIDTH) for along in (start, end))
        self._point(*places, is_pressed=True)

    def hover(self, selector, along, down):
        """Returns the tooltip."""
        self._point(self._place(selector, along, down), is_pressed=False)
        return self.text("#tip")

    def box_at(self, along, level):
        return self.hover("#flame", along, (level + 0.5) * ROW_HEIGHT).split("\n")[0]

    def click_box(self, along, level):
        self._point(self._place("#flame", along, (level + 0.5) * ROW_HEIGHT), is_pressed=True)

    def figure(self, title):
        """From the summary."""
        return dict(zip(self.texts("#summary dt"), self.texts("#summary dd"))).get(title)

    def column(self, title):
        return self.texts(f"tbody td:nth-child({self.texts('th').index(title) + 1})")

    def pixels(self, selector):
        return self.run("return arguments[0].toDataURL()", self.find(selector))

    def colour_at(self, along, level):
        """Of a box of the flame graph: its red, green and blue."""
        return self.run(
            """const canvas = document.getElementById("flame");
            const pen = new OffscreenCanvas(1, 1).getContext("2d");
            pen.drawImage(canvas, -arguments[0] * canvas.width, -arguments[1] * 20 - 2);
            return [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3)""",
            along,
            level,
        )

    def type(self, selector, text):
        """In place of what a box holds."""
        self.run("arguments[0].select()", self.find(selector))
        self.find(selector).send_keys(text + "\n")
        self.settle()

    def legend(self):
        """Each series' share."""
        return dict(zip(self.texts(NAMES), self.texts("#legend button .soft")))
