"""Times recall beside a history search in one server, and the installed hook beside a bare Python start.

    python benchmarks/memory.py HISTORY [--notes 5000] [--documents 10000] [--facts 500]

HISTORY is a Claude Code folder. Notes and documents are made of its sentences, so that one query matches in both.
"""

import argparse
import json
import random
import re
import resource
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from client import RUN_SH, Home, scratch_home

CATEGORIES = ("feedback", "project", "reference", "journal")
PROJECTS = 20
QUERIES = 80
ROUNDS = 3
HOOK_RUNS = 30


def sentences_in(history: Path) -> list[str]:
    found = set()
    for path in sorted(history.rglob("*.jsonl"))[:500]:
        for text in re.findall(r'"type": ?"text", ?"text": ?"((?:[^"\\]|\\.)*)"', path.read_text(errors="replace")):
            found.update(part.strip() for part in re.split(r"\\n|(?<=[.?!]) ", text) if 30 < len(part) < 200)
    return sorted(found)


def write_memory(home: Home, documents: Path, sentences: list[str], sizes: argparse.Namespace) -> int:
    """Returns the characters written."""
    chance, notes, files = random.Random(1), home.data / "notes", {}

    def prose(count: int) -> str:
        return " ".join(chance.choices(sentences, k=count))

    for number in range(sizes.notes):
        category = CATEGORIES[number % len(CATEGORIES)]
        head = f"name: {quoted(prose(1)[:40])}\ntype: {category}\nproject: /work/p{chance.randrange(PROJECTS)}"
        files[notes / category / f"{number}.md"] = f"---\n{head}\n---\n{prose(3)}\n"
    for number in range(sizes.documents):
        sections = (f"## {prose(1)[:40]}\n\n{prose(5)}\n\n" for _ in range(4))
        files[documents / str(number % 200) / f"{number}.md"] = "".join(sections)
    fact = "  - subject: service {}\n    predicate: is\n    object: {}\n    valid_from: 2025-01-01\n    valid_to: {}\n"
    ends = ("null", "null", "2025-06-01")
    facts = (fact.format(number // 3, quoted(prose(1)[:60]), ends[number % 3]) for number in range(sizes.facts))
    files[notes / "facts.yaml"] = "facts:\n" + "".join(facts)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, errors="replace")
    return sum(map(len, files.values()))


def quoted(text: str) -> str:
    return json.dumps("".join(filter(str.isprintable, text)), ensure_ascii=False)


def queries_for(history: Path, sentences: list[str]) -> list[str]:
    if (questions := history / "questions.jsonl").exists():
        return [json.loads(line)["query"] for line in questions.read_text().splitlines()][:QUERIES]
    words = (re.findall(r"\w{4,}", sentence) for sentence in random.Random(2).sample(sentences, QUERIES))
    return [" ".join(some[:4]) for some in words if some]


def milliseconds(work: Callable[..., object], *arguments: object, **keywords: object) -> float:
    start = time.perf_counter()
    work(*arguments, **keywords)
    return (time.perf_counter() - start) * 1000


def time_tools(home: Home, queries: list[str]) -> None:
    with home.serve("serve", "--memory") as server:
        times: dict[str, list[float]] = {"search_conversations": [], "recall": []}
        for turn in range(ROUNDS + 1):
            for query in queries:
                for tool, taken in times.items():
                    elapsed = milliseconds(server.call, tool, query=query)
                    taken += [elapsed] * bool(turn)  # the first round warms both
        search, recall = map(statistics.median, times.values())
        slow_search, slow_recall = (statistics.quantiles(taken, n=20)[-1] for taken in times.values())
        print(f"history search: median {search:.1f} ms, 95th percentile {slow_search:.1f} ms")
        print(f"recall: median {recall:.1f} ms, 95th percentile {slow_recall:.1f} ms")
        print(f"recall / search: {recall / search:.2f} (target: at most 2)")
        writes, reads = [], []
        for number in range(5):
            writes.append(milliseconds(server.call, "remember", context=f"Benchmark marker{number}"))
            reads.append(milliseconds(server.call, "recall", query=f"marker{number}"))
        print(f"remember: {statistics.median(writes):.0f} ms; the recall after it: {statistics.median(reads):.0f} ms")


def time_hook(home: Home) -> None:
    built = Path(home.env.get("HISTORY_MCP_RUN_DIR", RUN_SH.parent)).glob(".venv/server-*/ready")
    python = max(built, key=lambda mark: mark.stat().st_mtime).parent / "bin/python"
    printing = "from history_mcp.app import read_settings; from history_mcp.install.hooks import hook_command; "
    printing += "print(hook_command(read_settings(), {}))"
    command = subprocess.check_output([python, "-c", printing], env=home.env, text=True)
    event = json.dumps({"hook_event_name": "SessionStart", "cwd": "/work/p3"}).encode()

    def hook() -> None:
        assert b"Current facts" in subprocess.check_output(command, shell=True, env=home.env, input=event)

    bare, usual, edited = [], [], []
    for number in range(HOOK_RUNS):
        with (home.data / "notes/facts.yaml").open("a") as file:
            file.write(f"  - {{subject: edit, predicate: is, object: {number}}}\n")
        edited.append(wall_and_cpu(hook))
        usual.append(wall_and_cpu(hook))
        bare.append(wall_and_cpu(lambda: subprocess.check_call([python, "-c", "pass"], env=home.env)))
    bare_wall, bare_cpu = map(statistics.median, zip(*bare, strict=True))
    print(f"bare Python: {bare_wall:.1f} ms")
    for name, taken in (("hook", usual), ("hook, first after an edit by hand with no server running", edited)):
        wall, cpu = map(statistics.median, zip(*taken, strict=True))
        print(f"{name}: {wall:.0f} ms, {wall / bare_wall:.1f} times; {cpu / bare_cpu:.1f} by CPU time")


def wall_and_cpu(run_child: Callable[[], object]) -> tuple[float, float]:
    """A busy system favours the shorter process, which CPU time does not."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return milliseconds(run_child), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("history", type=Path)
    for name, default in (("notes", 5000), ("documents", 10_000), ("facts", 500)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave it")
    given = parser.parse_args()
    sentences = sentences_in(given.history)
    with scratch_home(given.history, given.keep) as home:
        documents = home.data.parent / "documents"
        size = write_memory(home, documents, sentences, given)
        print(f"{given.notes:,} notes, {given.facts:,} facts and {given.documents:,} documents: {size / 1e6:.0f} MB")
        home.run("index")
        print(f"first build: {milliseconds(home.run, 'ingest', str(documents)) / 1000:.0f} s")
        time_tools(home, queries_for(given.history, sentences))
        time_hook(home)


if __name__ == "__main__":
    main()
