#!/usr/bin/env python3
"""Measure the browser reader on a history, as ratios within the run, and print a Markdown table.

It needs Chromium, only reads the history, and fails if a ratio is over its limit. Each question is put once to the page
and once to the tool, turn about. The short conversations are the five nearest to 20 messages. "Served" ends at the
page's last byte, and "drawn" at the first frame with the message in view.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlencode, urlsplit

from client import RUN_SH, Home, scratch_home
from playwright.sync_api import sync_playwright
from speed import draw_questions, read_questions
from speed_build import Question
from speed_floors import timed
from speed_serving import settle

_SHORT_MESSAGES = 20
_SHORT_ONES = 5
_ROUNDS = 15
# From the request to the first frame after the page's script has put the message in view.
_FIRST_SCREEN = """
addEventListener("DOMContentLoaded", () =>
  requestAnimationFrame(() => setTimeout(() => (window.shown = performance.now() / 1000))));
"""


@contextmanager
def reader(home: Home) -> Iterator[str]:
    """The link of a running reader."""
    command = [RUN_SH, "web", "--no-open", "--port", "0"]
    with subprocess.Popen(command, env=home.env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            process.terminate()


def page_timer(link: str) -> Callable[[str], float]:
    """Gives the seconds from a request to the last byte of its page."""
    address = urlsplit(link)
    connection = HTTPConnection(address.netloc)
    connection.request("GET", f"/?{address.query}")
    headers = connection.getresponse().headers
    base, cookie = headers["Location"].rstrip("/"), {"Cookie": headers["Set-Cookie"].partition(";")[0]}
    connection.close()

    def fetch(path: str) -> None:
        connection.request("GET", base + path, headers=cookie)
        with connection.getresponse() as answer:
            assert answer.read() and answer.status == 200, path

    return lambda path: timed(lambda: fetch(path))


def searches(home: Home, link: str, questions: list[Question]) -> tuple[float, float]:
    """The medians of the page and of the tool. Each is asked each question once, turn about."""
    with home.serve() as server:
        settle(server)
        time_page = page_timer(link)
        time_page("/?q=warm+up")
        pairs = [
            (
                time_page("/?" + urlencode({"q": question["query"], "project": question.get("project", "")})),
                timed(lambda question=question: server.call("search_conversations", **question)),
            )
            for question in questions
        ]
    return median(page for page, _ in pairs), median(tool for _, tool in pairs)


def screens(home: Home) -> dict[str, list[str]]:
    listed = json.loads(home.run("recent", "--json", "--limit", "1000000"))["conversations"]
    longest = max(listed, key=lambda each: each["message_count"])
    short = sorted(listed, key=lambda each: abs(each["message_count"] - _SHORT_MESSAGES))[:_SHORT_ONES]
    print(f"The longest of {len(listed):,} conversations has {longest['message_count']:,} messages.\n")
    return {
        "short": [f"/c/{each['id']}" for each in short],
        "start": [f"/c/{longest['id']}"],
        "end": [f"/c/{longest['id']}?m={longest['message_count']}"],
    }


def medians(paths: Mapping[str, list[str]], measure: Callable[[str], float]) -> dict[str, float]:
    rounds = [{name: measure(each[turn % len(each)]) for name, each in paths.items()} for turn in range(_ROUNDS)]
    return {name: median(times[name] for times in rounds) for name in paths}


def in_browser(link: str, paths: Mapping[str, list[str]], chromium: str) -> dict[str, float]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1440, "height": 900}, bypass_csp=True)
        page.add_init_script(_FIRST_SCREEN)
        page.goto(link)
        home = page.url.rstrip("/")

        def measure(path: str) -> float:
            page.goto(home + path)
            return page.wait_for_function("window.shown").json_value()

        return medians(paths, measure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, help="a folder like ~/.claude")
    parser.add_argument("--questions", type=Path, help="JSON lines with query; default: drawn from the prompts")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the store and index here, for the next run")
    arguments = parser.parse_args()
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or sys.exit("Chromium is not on the PATH.")
    questions = read_questions(arguments.questions) if arguments.questions else draw_questions(arguments.history)
    with scratch_home(arguments.history, arguments.keep) as home:
        home.run("index")
        paths = screens(home)
        with reader(home) as link:
            rows = [("A search page ÷ the tool's search", *searches(home, link, questions), 2)]
            served, drawn = medians(paths, page_timer(link)), in_browser(link, paths, chromium)
    for how, times in (("served", served), ("drawn in Chromium", drawn)):
        for at in ("start", "end"):
            rows.append((f"Longest conversation at its {at} ÷ a short one, {how}", times[at], times["short"], 3))
    print("| Median | Ratio | Limit | Milliseconds |\n|---|---|---|---|")
    for label, ours, floor, limit in rows:
        print(f"| {label} | {ours / floor:.2f} | {limit} | {ours * 1000:.0f} ÷ {floor * 1000:.0f} |")
    sys.exit(any(ours / floor > limit for _, ours, floor, limit in rows))


if __name__ == "__main__":
    main()
