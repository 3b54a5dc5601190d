#!/usr/bin/env python3
"""Measure speed, memory and size on a history, as ratios to two floors of the same run, and print a Markdown table.

Everything goes through run.sh, in temporary homes. The history is only read. benchmarks/README.md has the method.
"""

import argparse
import math
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import orjson
import psutil
import speed_growth
import speed_serving
from client import CallError, Home, Server
from speed_build import MB, Build, Question, first_build, search_while_building
from speed_floors import build_floor, records, scan_floor, transcripts

PARTS = ("building", "idle", "starting", "growth")
_DRAWN_QUESTIONS = 80

Figures = Iterator[tuple[str, float]]


class Row(NamedTuple):
    label: str
    form: str
    limit: float | None = None
    aim: str = "about 1"  # where there is no limit


ROWS = {
    "build": Row("Complete first build ÷ build floor", "{:.2f}", 2.7),
    "own words": Row("All the person's own words searchable ÷ build floor", "{:.2f}", 1.5),
    "median": Row("Search, median ÷ scan floor", "{:.2f}", 0.35),
    "p95": Row("Search, 95th percentile ÷ scan floor", "{:.2f}", 0.8),
    "also median": Row("Search with `also`, median ÷ scan floor", "{:.2f}", 0.55),
    "also p95": Row("Search with `also`, 95th percentile ÷ scan floor", "{:.2f}", 0.8),
    "phrase": Row("A phrase of common words ÷ scan floor", "{:.2f}", 2),
    "memory": Row("Peak memory of `index`, all processes", "{:.0f} MB", 260),
    "server memory": Row("Peak memory of a server's first build, all processes", "{:.0f} MB", 300),
    "disk": Row("Store and index ÷ transcripts", "{:.2f}", 0.3),
    "p95 building": Row("Search during the first build, 95th percentile ÷ scan floor", "{:.2f}", 3),
    "idle memory": Row("Idle server, memory", "{:.0f} MB", 120),
    "built memory": Row("Idle server, memory just after its own first build", "{:.0f} MB", 120),
    "unused memory": Row("Idle server without the lock, private memory", "{:.0f} MB", 80),
    "used memory": Row("Idle server without the lock, private memory after it has searched", "{:.0f} MB", 80),
    "idle cpu": Row("Idle server, share of a core", "{:.2%}", 0.002),
    "idle wakes": Row("Idle server, wake-ups a minute", "{:.0f}", 60),
    "together": Row("50 searches at once at a fresh server ÷ one by one, time", "{:.2f}"),
    "together memory": Row("50 searches at once at a fresh server ÷ one by one, peak memory", "{:.2f}"),
    "handshake": Row("Handshake, added to a bare SDK server's", "{:.0%}", 0.2),
    "cli": Row("Search from the shell ÷ scan floor", "{:.1f}", 6),
    "cli least": Row("Python importing only numpy and click ÷ scan floor", "{:.1f}", aim=""),
    "cli mcp": Row("Search from the shell, imports of `mcp`", "{:.0f}", 0),
    "meaning": Row("Added to a search by meaning ÷ scan floor", "{:.2f}", 0.3),
    "append": Row("An append, huge ÷ small conversation and history", "{:.2f}"),
    "around": Row("Reading around a message, huge ÷ small conversation", "{:.2f}"),
    "larger build": Row("Larger history: build ÷ this one's, per tenfold size", "{:.1f}", 11),
    "larger memory": Row("Larger history: peak memory ÷ this one's", "{:.2f}", 1.5),
    "larger median": Row("Larger history: search, median ÷ its scan floor", "{:.2f}", 0.3),
    "larger p95": Row("Larger history: search, 95th percentile ÷ its scan floor", "{:.2f}", 0.8),
}


class Subject(NamedTuple):
    """A history and its floors."""

    folder: Path
    size: int
    build_floor: float
    scan_floor: float


def percentile_95(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


def say(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


def history_folder(text: str) -> Path:
    folder = Path(text).expanduser().resolve()
    folder = folder.parent if folder.name == "projects" else folder
    if not transcripts(folder):
        raise argparse.ArgumentTypeError(f"{folder} has no transcripts; name a folder that holds `projects`")
    return folder


def size_of(history: Path) -> int:
    return sum(path.stat().st_size for path in transcripts(history))


def read_questions(path: Path) -> list[Question]:
    try:
        lines = [orjson.loads(line) for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
        return [
            {"query": line["query"]} | ({"project": line["project"]} if "project" in line else {}) for line in lines
        ]
    except (OSError, ValueError, KeyError, TypeError):
        sys.exit(f'{path} cannot be used; each line should be like {{"query": "retry loop"}}, in UTF-8.')


def draw_questions(history: Path) -> list[Question]:
    """A few words each from the history's own prompts."""
    chance, files = random.Random(0), sorted(transcripts(history))
    questions = []
    for path in chance.choices(files, k=_DRAWN_QUESTIONS * 3):
        contents = [record["message"].get("content") for record in islice(records(path), 200)]
        prompt = chance.choice([content for content in contents if isinstance(content, str)] or [""])
        if words := [word for word in prompt.split() if word.isalpha() and len(word) < 40]:
            questions.append({"query": " ".join(chance.sample(words, min(len(words), chance.randint(2, 6))))})
    return questions[:_DRAWN_QUESTIONS]


class Run:
    """All the measurements of one history."""

    def __init__(self, options: argparse.Namespace, subject: Subject, scratch: Path) -> None:
        self.options, self.subject, self.scratch = options, subject, scratch
        self.home = self.new_home("main", subject.folder)

    def new_home(self, name: str, history: Path, **settings: str) -> Home:
        return Home(history, self.scratch / name, **settings)

    def figures(self) -> Figures:
        parts = set(PARTS) - set(self.options.skip)
        # run.sh builds its environment, and Python its bytecode, before anything is timed.
        speed_growth.Conversation(self.scratch / "warm" / "projects", 1)
        self.new_home("warm", self.scratch / "warm").run("index")

        build = first_build(self.home)
        say(f"{build.messages:,} messages indexed in {build.seconds:.1f} s")
        yield "build", build.seconds / self.subject.build_floor
        yield "own words", build.own_words_seconds / self.subject.build_floor
        yield "memory", build.peak_bytes / MB
        yield "disk", build.disk_bytes / self.subject.size

        with self.home.serve() as server:
            speed_serving.settle(server)
            times = speed_serving.search_times(server, self.options.questions)
            say(f"a search takes {median(times) * 1000:.1f} ms")
            yield "median", median(times) / self.subject.scan_floor
            yield "p95", percentile_95(times) / self.subject.scan_floor
            yield "phrase", speed_serving.slowest_common_phrase(server) / self.subject.scan_floor
            python = psutil.Process(server.process.pid).cmdline()[0]
            if "idle" in parts:
                yield from self.idle(server)
        yield from self.other_wordings()
        if "building" in parts:
            yield from self.building(build)
        if "starting" in parts:
            yield from self.starting(python)
        if self.options.meaning:
            yield from self.meaning(median(times))
        if "growth" in parts:
            yield from self.growth()
        if self.options.larger:
            yield from self.larger(build)

    def other_wordings(self) -> Figures:
        with self.home.serve() as server:
            speed_serving.settle(server)
            times = speed_serving.search_times(server, speed_serving.with_other_wordings(self.options.questions))
        yield "also median", median(times) / self.subject.scan_floor
        yield "also p95", percentile_95(times) / self.subject.scan_floor

    def idle(self, holder: Server) -> Figures:
        with self.home.serve() as unused, self.home.serve() as used:
            speed_serving.search_times(used, self.options.questions)
            idle = speed_serving.idle([holder, unused, used], self.options.idle_seconds)
        yield "idle memory", idle[0].resident_bytes / MB
        yield "unused memory", idle[1].private_bytes / MB
        yield "used memory", idle[2].private_bytes / MB
        yield "idle cpu", max(each.core_share for each in idle)
        yield "idle wakes", max(each.wakes_a_minute for each in idle)

    def building(self, build: Build) -> Figures:
        home = self.new_home("served", self.subject.folder)
        served = search_while_building(home, self.options.questions, build)
        yield "p95 building", percentile_95(served.search_seconds) / self.subject.scan_floor
        yield "server memory", served.peak_bytes / MB
        yield "built memory", served.resting_bytes / MB

    def starting(self, python: str) -> Figures:
        yield "handshake", speed_serving.handshake_overhead(self.home, python)
        seconds, imports_mcp = speed_serving.command_line_search(self.home, self.options.questions)
        yield "cli", seconds / self.subject.scan_floor
        yield "cli least", speed_serving.least_command_seconds(self.home, python) / self.subject.scan_floor
        yield "cli mcp", imports_mcp
        burst, queue = (
            speed_serving.first_searches(self.home, self.options.questions, together=each) for each in (True, False)
        )
        yield "together", burst.seconds / queue.seconds
        yield "together memory", burst.peak_bytes / queue.peak_bytes

    def meaning(self, keyword_seconds: float) -> Figures:
        home = self.new_home("main", self.subject.folder, semantic="on")
        home.run("index")
        with home.serve() as server:
            speed_serving.settle(server)
            seconds = median(speed_serving.search_times(server, self.options.questions))
        yield "meaning", (seconds - keyword_seconds) / self.subject.scan_floor

    def growth(self) -> Figures:
        lone = self.new_home("lone", self.scratch / "lone")
        small = speed_growth.costs(lone, self.scratch / "small", speed_growth.SMALL_BYTES)
        huge = speed_growth.costs(self.home, self.scratch / "huge", self.options.conversation_mb * MB)
        say(f"an append takes {small.append_cpu_seconds * 1000:.0f} ms of CPU time")
        yield "append", huge.append_cpu_seconds / small.append_cpu_seconds
        yield "around", huge.read_seconds / small.read_seconds

    def larger(self, build: Build) -> Figures:
        folder = self.options.larger
        floor = scan_floor(folder)  # which also brings the files into the cache
        home = self.new_home("larger", folder)
        larger = first_build(home)
        say(f"{larger.messages:,} messages in {larger.seconds:.1f} s; scan floor {floor * 1000:.0f} ms")
        yield "larger build", larger.seconds / build.seconds * 10 * self.subject.size / size_of(folder)
        yield "larger memory", larger.peak_bytes / build.peak_bytes
        with home.serve() as server:
            speed_serving.settle(server)
            times = speed_serving.search_times(server, self.options.questions)
        yield "larger median", median(times) / floor
        yield "larger p95", percentile_95(times) / floor


def print_table(subject: Subject, figures: dict[str, float]) -> None:
    print(
        f"{subject.size / MB:,.0f} MB of transcripts, {psutil.cpu_count()} cores. Build floor "
        f"{subject.build_floor:.1f} s, scan floor {subject.scan_floor * 1000:.0f} ms. A missed target is bold.\n"
    )
    print("| | Measured | Target |\n|---|---|---|")
    for name, (label, form, limit, aim) in ROWS.items():
        if name in figures:
            shown = form.format(figures[name])
            shown = f"**{shown}**" if limit is not None and figures[name] > limit else shown
            print(f"| {label} | {shown} | {aim if limit is None else '≤ ' + form.format(limit)} |")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=history_folder, help="a folder that holds `projects`, like ~/.claude")
    parser.add_argument("--questions", type=Path, help="JSON lines with `query` (default: words of its own prompts)")
    parser.add_argument("--skip", nargs="+", choices=PARTS, default=[], help="parts to leave out")
    parser.add_argument("--larger", type=history_folder, help="a history about ten times the size, to compare with")
    parser.add_argument("--meaning", action="store_true", help="also time search by meaning (fetches the model; slow)")
    parser.add_argument("--conversation-mb", type=int, default=1000, help="the size of the huge conversation")
    parser.add_argument("--idle-seconds", type=int, default=90, help="how long idle servers are watched")
    options = parser.parse_args()
    if min(options.conversation_mb, options.idle_seconds) < 1:
        parser.error("--conversation-mb and --idle-seconds must be 1 or more")
    if not shutil.which("rg"):
        parser.error("the scan floor needs ripgrep; install it, so that `rg` is on PATH")
    options.questions = read_questions(options.questions) if options.questions else draw_questions(options.history)
    if not options.questions:
        parser.error("there are no questions to ask; name a file of them with --questions")
    return options


def main() -> None:
    options = parse_options()
    scan = scan_floor(options.history)
    subject = Subject(options.history, size_of(options.history), build_floor(options.history, 3), scan)
    with tempfile.TemporaryDirectory(prefix="history-mcp-") as scratch:
        figures = dict(Run(options, subject, Path(scratch)).figures())
    print_table(subject, figures)


if __name__ == "__main__":
    try:
        main()
    except (CallError, subprocess.CalledProcessError, TimeoutError) as error:
        sys.exit(f"The benchmark stopped: {error}")
