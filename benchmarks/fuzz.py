"""Fuzz the line reader and the record parser with seeded mutations of the demo history.

    python benchmarks/fuzz.py [--seconds 600] [--seed 0]

Each case mutates records (their fields, types and markup) and then their bytes. It fails if reading raises or hangs,
if an entry is not clean, if a position cannot be verified, or if the sound record after the damage is lost.
"""

import argparse
import faulthandler
import json
import random
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(REPOSITORY))

from history_mcp.core.batch import Position  # noqa: E402
from history_mcp.core.model import Entry  # noqa: E402
from history_mcp.masking import Redactor  # noqa: E402
from history_mcp.sources import jsontext, lines, salvage  # noqa: E402
from history_mcp.sources.claude_code.layout import Transcript, identify  # noqa: E402
from history_mcp.sources.claude_code.prompts import read_prompts  # noqa: E402
from history_mcp.sources.claude_code.records import read_batches  # noqa: E402
from history_mcp.sources.lines import is_intact  # noqa: E402

HANG_SECONDS = 60
PATHS = ("p/s.jsonl", "p/s.jsonl", "p/agent-a1.jsonl", "p/s/subagents/agent-aside_question-1.jsonl")
ENCODINGS = ("utf-8-sig", "cp1252")
UNCLEAN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
TAGS = "system-reminder command-name command-args task-notification result bash-input persisted-output tick status"
WORDS = [
    *(f"<{slash}{tag}>" for tag in TAGS.split() for slash in ("", "/")),
    *("user", "assistant", "system", "attachment", "progress", "summary", "queue-operation", "enqueue", "dequeue"),
    *("remove", "popAll", "text", "tool_use", "tool_result", "queued_command", "local_command", "away_summary"),
    *("AskUserQuestion", "TodoWrite", "Warmup", "Read", "ExitPlanMode", "Agent", "advisor", "advisor_tool_result"),
    *("pr-link", "relocated", "continued-in", "scheduled_task_fire", "peer", "channel", "sdk-cli", "HEAD"),
    *('<channel source="a" user="b">', "</channel>", '<agent-message from="a">', "</agent-message>"),
    *("A peer sent a message:\n", "[Subagent hand-back]\n", "Implement the following plan:\n\n#", "https://a/pull/1"),
    *("mcp__memory__recall", "2.0.42", "tool-results/a.txt", "The user doesn't want to proceed", "the user said:"),
    *("The user answered:", '"="', "[Pasted text #1]", "0001-01-01T00:00:00+23:59", "side question", "/x", '{"a":'),
    *(
        "\x1b[31m",
        "\x1b]0;",
        "\0",
        "\r",
        "\ud83d",
        "\u2028",
        "\x9b",
        "İ",
        "😀",
        "\n  1→",
        " ",
        "",
        "an error " * 12_000,
    ),
]
KEYS = [
    *("type", "subtype", "message", "content", "text", "uuid", "parentUuid", "sessionId", "timestamp", "cwd"),
    *("isSidechain", "isMeta", "agentId", "forkedFrom", "origin", "kind", "attachment", "prompt", "operation"),
    *("toolUseResult", "answers", "annotations", "userFeedback", "is_error", "name", "input", "id", "planContent"),
    *("isCompactSummary", "version", "todos", "plan", "command", "display", "pastedContents", "contentHash"),
    *("worktreeSession", "entrypoint", "teamName", "agentName", "prNumber", "prUrl", "relocatedCwd", "gitBranch"),
    *("continuedInSessionId", "backgroundTaskId", "toolDenialKind", "promptSource", "rebuiltFrom"),
]
BYTES = (b"\0" * 50, b"\n", b"\r", b"{", b"}", b'"', b"\\", b"\\u", b"\xff", b"\xef\xbb\xbf", b"[" * 1500, b"\n{\n ")
LAST = b'\n\n{"type":"ai-title","aiTitle":"x"}\n{"type":"summary","summary":"the end","leafUuid":"z"}\n'


def any_value(rng: random.Random, depth: int = 0) -> Any:
    match rng.randrange(7 if depth < 3 else 5):
        case 0:
            return rng.choice([None, True, False, 0, -1, 1770000000, 10**30, 1e308, float("nan")])
        case 1 | 2:
            return rng.choice(WORDS)
        case 3 | 4:
            return "".join(rng.choices(WORDS, k=rng.randrange(6)))
        case 5:
            return [any_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return {rng.choice(KEYS): any_value(rng, depth + 1) for _ in range(rng.randrange(4))}


def mutated(rng: random.Random, value: Any) -> Any:
    if isinstance(value, dict) and value and rng.random() < 0.95:
        key = rng.choice([rng.choice(KEYS), rng.choice(list(value)), "message" if "message" in value else "content"])
        return value | {key: mutated(rng, value.get(key))}
    if isinstance(value, list) and value and rng.random() < 0.9:
        return [mutated(rng, item) for item in value]
    return value + rng.choice(WORDS) if isinstance(value, str) and rng.random() < 0.3 else any_value(rng)


def make_case(rng: random.Random, corpus: list[dict[str, Any]]) -> bytes:
    start = rng.randrange(len(corpus))
    records = corpus[start : start + rng.randint(1, 12)]
    for _ in range(rng.randrange(4)):
        operation = rng.choice(("enqueue", "dequeue", "remove", "popAll"))
        queued = {"type": "queue-operation", "operation": operation, "content": rng.choice((None, "go on", "/x"))}
        records.insert(rng.randrange(len(records)), queued)
    for _ in range(rng.randrange(20)):
        index = rng.randrange(len(records))
        records[index] = mutated(rng, records[index])
    plain = rng.random() < 0.5
    text = "".join(json.dumps(record, ensure_ascii=plain) + "\n" for record in records)
    data = bytearray(text.encode(rng.choice(ENCODINGS) if rng.random() < 0.1 else "utf-8", errors="replace"))
    for _ in range(rng.choice((0, 0, 1, 3, 10))):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice((0, 1, 200))] = rng.choice((b"", rng.choice(BYTES), rng.randbytes(3), data[:90]))
    return bytes(data)


def check_entry(entry: Entry) -> None:
    assert entry.text and entry.text == entry.text.strip() and entry.origin and entry.time > 0, entry
    assert not UNCLEAN.search(entry.text + entry.tool + entry.branch + entry.agent), entry
    entry.origin.encode()


def check_case(rng: random.Random, root: Path, data: bytes, redact: Redactor) -> None:
    """Read the case as it grows in random steps, as a transcript and then as a prompt list."""
    path = root / rng.choice(PATHS)
    path.parent.mkdir(parents=True, exist_ok=True)
    data = b"{}\n" + data + LAST  # a file that opens like UTF-16 is refused
    position, titles = Position(), []
    for size in [*sorted(rng.choices(range(len(data)), k=rng.randrange(3))), len(data)]:
        path.write_bytes(data[:size])
        transcript = identify(root, str(path))
        assert isinstance(transcript, Transcript)
        for batch in read_batches(transcript, position, redact):
            assert position.offset < batch.position.offset <= size
            position = batch.position
            titles += [title.text for title in batch.titles]
            for entry in batch.entries:
                check_entry(entry)
        assert is_intact(str(path), position, thorough=True)
    assert titles[-1:] == ["the end"], "the record after the damage was lost"
    for _, prompts in read_prompts(path, Position(), redact):
        for prompt in prompts:
            if prompt.entry.text:
                check_entry(prompt.entry)


def shrink_limits(rng: random.Random) -> None:
    """Let small cases take the paths that are meant for huge ones."""
    lines.BLOCK_BYTES = rng.choice((256, 4096, 256 << 10))
    large = rng.choice((300, 4 << 20, 4 << 20))
    for module in (jsontext, lines, salvage):
        vars(module)["LARGE_BYTES"] = large
    jsontext._PIECE_BYTES = large // 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0, help="the first case; each case is made from its number")
    options = parser.parse_args()
    files = sorted((REPOSITORY / "fixtures" / "demo").rglob("*.jsonl"))
    corpus = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    redact, deadline, case, size = Redactor(()), time.monotonic() + options.seconds, options.seed, 0
    with tempfile.TemporaryDirectory() as folder:
        while case == options.seed or time.monotonic() < deadline:
            rng = random.Random(case)
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            shrink_limits(rng)
            data = make_case(rng, corpus)
            try:
                check_case(rng, Path(folder), data, redact)
            except Exception as error:
                error.add_note(f"Repeat it with --seed {case} --seconds 0")
                raise
            case, size = case + 1, size + len(data)
    print(f"{case - options.seed:,} cases, {size / 1e6:,.0f} MB, in {options.seconds:g} s: no crash, hang or loss")


if __name__ == "__main__":
    main()
