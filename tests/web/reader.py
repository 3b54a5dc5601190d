"""A real `history-mcp web`, and a real browser in front of it."""

import os
import re
import subprocess
from contextlib import contextmanager
from functools import cached_property

import httpx2
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import wait_until


class Reader:
    """The command, running over a box. Closing it checks that it stopped cleanly and logged nothing."""

    def __init__(self, box, *flags, port=0, **variables):
        self.box = box
        env = {name: value for name, value in os.environ.items() if not name.startswith(("CLAUDE", "HISTORY_MCP_"))}
        self.process = subprocess.Popen(
            [*box.command, "web", "--port", str(port), *(flags if "BROWSER" in variables else ["--no-open", *flags])],
            env=env | box.env | variables,
            cwd=box.root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        printed = re.search(r"(http://127\.0\.0\.1:(\d+))/\S+", self.process.stdout.readline())
        assert printed, self.process.communicate()[1]
        self.link, self.origin, self.port = printed[0], printed[1], int(printed[2])

    @cached_property
    def url(self):
        """Where the link lands: the manual's addresses lie below it."""
        return self.origin + self.client(let_in=False).get(self.link).headers["location"].rstrip("/")

    def client(self, *, let_in=True):
        client = httpx2.Client(base_url=self.url if let_in else self.origin, trust_env=False, timeout=60)
        if let_in:
            client.get(self.link)
        return client

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        logged = self.process.communicate(timeout=60)[1]
        assert not logged and self.process.returncode == 0, logged


def clipboard(page, what):
    expect(page.locator("#toast")).to_have_text(f"Copied {what}")
    page.locator("#toast").evaluate("toast => void (toast.textContent = '')")
    return page.evaluate("navigator.clipboard.readText()")


@contextmanager
def slow_answer(page, address):
    """Holds back the first request whose address has this pattern. Yields a function that waits until it is made."""
    held = []
    page.route(re.compile(address), lambda route: route.continue_() if held else held.append(route))
    yield lambda: wait_until(lambda: page.evaluate("0") or held)  # Playwright hears of requests only during its calls
    held[0].continue_()


def accessibility_faults(page):
    """What axe calls serious or critical, in light and in dark."""
    faults = []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        for fault in Axe().run(page).response["violations"]:
            if fault["impact"] in ("serious", "critical"):
                faults += [(scheme, fault["id"], node["html"][:150]) for node in fault["nodes"][:3]]
    return faults
