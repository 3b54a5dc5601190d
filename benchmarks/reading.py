#!/usr/bin/env python3
"""Measure a hand-off and `stats` in searches, within one run, and print a Markdown table.

The hand-off is that of a history's longest conversation; the history is only read. `stats` runs over invented
conversations, a twentieth of which are forks. Calls alternate with searches, and the medians are compared.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import get_args

from history_mcp import History
from history_mcp.core.results import StatsGrouping
from history_mcp.views.hits import render_hits

_ROUNDS = 12
_COMMAND_ROUNDS = 3
_WORDS = [f"{first}{second}" for first in "ka lo mi nu pe ra si to".split() for second in map(str, range(250))]  # noqa: SIM905
_TURNS, _CALLS_A_TURN = 3, 2
_FORK_SHARE = 0.05


def compare(work: Callable[[], object], search: Callable[[], object], rounds: int) -> str:
    """The cells of a row: the work's time, a search's time, and their ratio."""
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(rounds + 1):
        for each, taken in zip((work, search), times, strict=True):
            start = time.perf_counter()
            each()
            taken.append(time.perf_counter() - start)
    ours, searching = (median(taken[1:]) for taken in times)
    return f"{ours * 1000:,.0f} ms | {searching * 1000:,.0f} ms | {ours / searching:.1f}"


def searching(history: History, queries: Sequence[str]) -> Callable[[], str]:
    """What the search tool does, with another query each time."""
    turns = cycle(queries)
    return lambda: render_hits(history.search(next(turns)))


def opened(root: Path, scratch: Path) -> History:
    history = History(home=scratch / "data", index=scratch / "index", roots=[root], semantic="off")
    history.refresh()
    return history


def handoff_row(root: Path, scratch: Path) -> str:
    with opened(root, scratch) as history:
        conversations = [each.conversation for each in history.recent(limit=2**40).conversations]
        longest = max(conversations, key=lambda each: each.message_count)
        titles = [each.title for each in conversations if len(each.title.split()) > 3]
        queries = [" ".join(title.split()[:8]) for title in random.Random(0).sample(titles, min(len(titles), _ROUNDS))]
        cells = compare(lambda: history.read(longest.id, handoff=True), searching(history, queries), _ROUNDS)
    return f"| Hand-off of {longest.message_count:,} messages | {cells} | 3 |"


def stats_rows(count: int, scratch: Path) -> Iterator[str]:
    write_conversations(root := scratch / "projects", count)
    chance, groupings = random.Random(1), cycle(get_args(StatsGrouping))
    queries = [" ".join(chance.sample(_WORDS, 4)) for _ in range(_ROUNDS)]
    with opened(root, scratch) as history:
        cells = compare(lambda: history.stats(by=next(groupings)), searching(history, queries), _ROUNDS)
        yield f"| `stats` over {count:,} conversations, in a running process | {cells} | 10 |"
    flags = ["--home", scratch / "data", "--index", scratch / "index", "--root", root, "--semantic", "off"]

    def command(*words: str) -> Callable[[], object]:
        line = [sys.executable, "-m", "history_mcp", *flags, *words]
        return lambda: subprocess.run(list(map(str, line)), check=True, capture_output=True)

    yield f"| The same as commands | {compare(command('stats'), command('search', queries[0]), _COMMAND_ROUNDS)} | 10 |"


def write_conversations(root: Path, count: int) -> None:
    chance = random.Random(0)
    records: list[dict[str, object]] = []
    for number in range(count):
        session, project = str(uuid.UUID(int=chance.getrandbits(128))), f"/work/p{number % 50}"
        records = records if chance.random() < _FORK_SHARE else []
        for place, (role, message) in enumerate(_messages(chance)):
            moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_700_000_000 + number * 3000 + place * 40))
            chain = {"uuid": uuid.uuid4().hex, "parentUuid": records[-1]["uuid"] if records else None}
            where = {"timestamp": moment, "cwd": project, "gitBranch": f"topic-{number % 300}"}
            records.append({"type": role, "message": {"role": role, **message}, **chain, **where})
        path = root / project.replace("/", "-") / f"{session}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(record | {"sessionId": session}) + "\n" for record in records)
        path.write_text("".join(lines), encoding="utf-8")


def _messages(chance: random.Random) -> Iterator[tuple[str, dict[str, object]]]:
    def words(count: int) -> str:
        return " ".join(chance.choices(_WORDS, k=count))

    def reply(block: dict[str, object]) -> tuple[str, dict[str, object]]:
        usage = {"input_tokens": 3, "output_tokens": chance.randrange(900), "cache_read_input_tokens": 40_000}
        return "assistant", {"id": uuid.uuid4().hex, "model": "model", "content": [block], "usage": usage}

    for _ in range(_TURNS):
        yield "user", {"content": words(12)}
        for _ in range(_CALLS_A_TURN):
            call = uuid.uuid4().hex
            yield reply({"type": "tool_use", "id": call, "name": "Bash", "input": {"command": words(4)}})
            yield "user", {"content": [{"type": "tool_result", "tool_use_id": call, "content": words(20)}]}
        yield reply({"type": "text", "text": words(30)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, nargs="?", help="a folder of projects; without it, only `stats`")
    parser.add_argument("--conversations", type=int, default=20_000, help="how many to invent; 0 leaves `stats` out")
    arguments = parser.parse_args()
    print("| What | Time | A search | Searches | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=scratch, CLAUDE_CONFIG_DIR=scratch)
        if arguments.history:
            print(handoff_row(arguments.history, Path(scratch, "handoff")), flush=True)
        for row in stats_rows(arguments.conversations, Path(scratch, "stats")) if arguments.conversations else ():
            print(row, flush=True)


if __name__ == "__main__":
    main()
