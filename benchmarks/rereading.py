"""CPU time to store one more message of a transcript that is read whole, and to store a conversation full of rewinds.

python benchmarks/rereading.py [--messages 12800]
"""

import argparse
import os
import random
import sys
import tempfile
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orjson

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from history_mcp import History
from history_mcp.core.batch import Position, Transcript
from history_mcp.masking import Redactor
from history_mcp.sources import format_named

BEGAN = datetime(2026, 5, 1, tzinfo=UTC)
RANDOM = random.Random(1)
WORDS = ["".join(RANDOM.choices("aeioubcdfghlmnprst", k=RANDOM.randint(2, 9))) for _ in range(5_000)]


def words(count: int) -> str:
    return " ".join(RANDOM.choices(WORDS, k=count))


def stamp(second: int) -> str:
    return (BEGAN + timedelta(seconds=second)).isoformat()


def append(path: Path, records: list[dict[str, object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.writelines(orjson.dumps(record) + b"\n" for record in records)


def cpu_seconds(job: Callable[[], object]) -> float:
    """Of this process and of the workers that have ended."""
    before = sum(os.times()[:4])
    job()
    return sum(os.times()[:4]) - before


def gemini_turn(number: int) -> list[dict[str, object]]:
    """Four messages: a prompt, a reply, a command and its output."""
    call = {"name": "run_shell_command", "args": {"command": words(6)}, "status": "success", "result": words(150)}
    return [
        {"id": f"u{number}", "timestamp": stamp(2 * number), "type": "user", "content": words(20)},
        {"id": f"g{number}", "timestamp": stamp(2 * number + 1), "type": "gemini", "content": words(80)}
        | {"toolCalls": [call]},
    ]


def whole_transcript(folder: Path, messages: int) -> None:
    os.environ |= {"GEMINI_CLI_HOME": str(folder), "HISTORY_MCP_SOURCES": "gemini"}
    root, turns = folder / ".gemini/tmp", messages // 4
    path = root / "shop/chats/session-2026-05-01T00-00-abcdef12.jsonl"
    append(path, [{"sessionId": "abcdef12"}, *(record for number in range(turns) for record in gemini_turn(number))])
    with History(home=folder / "home", index=folder / "index", semantic="off") as history:
        first = cpu_seconds(history.refresh)
        append(path, gemini_turn(turns))
        again = cpu_seconds(history.refresh)
    gemini = format_named("gemini")
    [transcript] = (each for each in gemini.scan(root) if isinstance(each, Transcript))
    parsing = cpu_seconds(lambda: list(gemini.read(transcript, Position(), Redactor())))
    print(f"Gemini, {messages:,} messages: {first:.2f} s at first")
    print(f"One more turn: {again:.2f} s, {again / parsing:.1f} times the parsing alone")


def rewinds(folder: Path, turns: int, *, rewound: bool) -> float:
    os.environ["HISTORY_MCP_SOURCES"] = "claude-code"
    records: list[dict[str, object]] = []
    parent = None
    for number in range(4 * turns):
        name, role = str(uuid.UUID(int=RANDOM.getrandbits(128))), ("user", "assistant")[number % 2]
        envelope = {"uuid": name, "parentUuid": parent, "timestamp": stamp(number), "cwd": "/work/shop"}
        records.append({"type": role, "message": {"role": role, "content": words(10)}, **envelope})
        parent = records[-3]["uuid"] if rewound and number % 4 == 3 else name
    append(folder / "projects/-work-shop/talk.jsonl", records)
    with History(home=folder / "home", index=folder / "index", roots=[folder], semantic="off") as history:
        return cpu_seconds(history.refresh)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=12_800)
    parser.add_argument("--rewinds", type=int, default=8_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        whole_transcript(Path(scratch, "whole"), arguments.messages)
        plain = rewinds(Path(scratch, "plain"), arguments.rewinds, rewound=False)
        rewound = rewinds(Path(scratch, "rewound"), arguments.rewinds, rewound=True)
    print(f"{arguments.rewinds:,} rewinds: {rewound:.2f} s, {rewound / plain:.2f} times the same turns without them")


if __name__ == "__main__":
    main()
