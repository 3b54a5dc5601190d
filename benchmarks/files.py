"""What `recover` and `blame` cost against a search from the shell, and what keeping files adds to a first build.

python benchmarks/files.py [--history CLAUDE_CONFIG_DIR] [--runs 5]

The first part uses an invented file of 2,000 lines with 500 versions, once with `originalFile` in each record and
once without. The second builds a history twice: as it is, and with the keys that show files renamed, so that the same
bytes are parsed and nothing is kept. Times are CPU seconds, since they depend least on what else the machine does.
"""

import argparse
import os
import random
import tempfile
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median

import orjson
from client import scratch_home

LINES, VERSIONS, CONVERSATIONS = 2_000, 500, 50
MOST_SEARCHES, MOST_GROWTH = 2.0, 1.1
_HIDDEN_KEYS = (b'"filePath"', b'"backupFileName"')


def cpu_seconds(action: Callable[[], object]) -> float:
    before = os.times()
    action()
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def write_history(folder: Path, path: Path, *, has_original: bool) -> str:
    """Returns the file's last text."""
    rng, clock = random.Random(1), datetime(2026, 1, 1, tzinfo=UTC)
    lines = [f"    total_{number} = weigh(basket, {rng.randrange(10**6)})\n" for number in range(LINES)]

    def call(tool: str, arguments: dict[str, str], output: str, result: object) -> Iterator[dict[str, object]]:
        name = f"toolu_{uuid.uuid4().hex}"
        use = {"type": "tool_use", "id": name, "name": tool, "input": {"file_path": str(path)} | arguments}
        yield {"type": "assistant", "message": {"content": [use]}}
        answer = {"type": "tool_result", "tool_use_id": name, "content": output}
        yield {"type": "user", "message": {"content": [answer]}, "toolUseResult": result}

    (project := folder / "projects" / "-work-shop").mkdir(parents=True)
    for _ in range(CONVERSATIONS):
        text = "".join(lines)
        file = {"filePath": str(path), "content": text, "startLine": 1, "totalLines": LINES + 1}
        records = list(call("Read", {}, text, {"file": file}))
        for _ in range(VERSIONS // CONVERSATIONS):
            at, before = rng.randrange(3, LINES - 6), "".join(lines)
            old, context = "".join(lines[at : at + 3]), lines[at - 3 : at]
            lines[at : at + 3] = [f"    fee_{rng.randrange(10**9)} = charge(basket)\n" for _ in range(3)]
            new = "".join(lines[at : at + 3])
            patch = [{"newStart": at - 2, "lines": [f" {line[:-1]}" for line in (*context, *lines[at : at + 6])]}]
            result = {"filePath": str(path), "oldString": old, "newString": new, "structuredPatch": patch}
            records.append({"type": "user", "message": {"content": f"Charge a fee for the basket at line {at}."}})
            details = result | {"originalFile": before if has_original else None}
            records += call("Edit", {"old_string": old, "new_string": new}, "Updated.", details)
        with (project / f"{uuid.uuid4()}.jsonl").open("wb") as transcript:
            for record in records:
                clock += timedelta(seconds=5)
                envelope = {"uuid": str(uuid.uuid4()), "timestamp": clock, "cwd": str(path.parent)}
                transcript.write(orjson.dumps(record | envelope) + b"\n")
    return "".join(lines)


def measure_commands(runs: int, *, has_original: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="history-mcp-") as scratch:
        path = Path(scratch, "basket.py")
        path.write_text(text := write_history(Path(scratch), path, has_original=has_original), encoding="utf-8")
        with scratch_home(Path(scratch)) as home:
            home.run("index")
            assert home.run("recover", str(path)) == text
            commands = {
                "search": ("search", "fee basket"),
                "recover": ("recover", str(path)),
                "blame": ("blame", str(path)),
            }
            rounds = [
                {name: cpu_seconds(partial(home.run, *each)) for name, each in commands.items()} for _ in range(runs)
            ]
    seconds = {name: median(each[name] for each in rounds) for name in commands}
    for name in ("recover", "blame"):
        label = f"{name}, {'with' if has_original else 'without'} originalFile"
        print(f"{label:32} {seconds[name] / seconds['search']:.2f} searches (at most {MOST_SEARCHES})")


def measure_build(history: Path, runs: int) -> None:
    def build(folder: Path) -> float:
        with scratch_home(folder) as home:
            return cpu_seconds(partial(home.run, "index"))

    with tempfile.TemporaryDirectory(prefix="history-mcp-") as scratch:
        for transcript in (history / "projects").rglob("*.jsonl"):
            data = transcript.read_bytes()
            for key in _HIDDEN_KEYS:
                data = data.replace(key, key.upper())
            (copy := Path(scratch, transcript.relative_to(history))).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)
        growth = median(build(history) / build(Path(scratch)) for _ in range(runs))
    print(f"{'first build':32} {growth:.2f} times that without files (at most {MOST_GROWTH})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--history", type=Path, help="a real history, for the first build")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    for has_original in (True, False):
        measure_commands(arguments.runs, has_original=has_original)
    if arguments.history:
        measure_build(arguments.history, arguments.runs)


if __name__ == "__main__":
    main()
