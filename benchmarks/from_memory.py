#!/usr/bin/env python3
"""Score search on questions asked from memory, through the real MCP tools.

Each line of the questions file has `query`, the right `sessions` (none for a topic that was never discussed),
`evidence` (phrases of the answer) and `searches` (other wordings, written from the question alone).

The columns: `shown`, the result has words of the answer; `read`, it does or the `around` call that it suggests does;
`denied`, a topic that was discussed is called never discussed; `weak`, a right first hit is called a weak match;
`absent` and `claimed`, a topic that was never discussed is denied, or is said to match.
"""

import argparse
import re
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from client import Server, hit_ids, scratch_home
from ranking import read_questions

_PLACE = re.compile(r'get_conversation\(sessionId="([^"]+)"(?:, agent="([^"]+)")?, around=(\d+)\)$')
_COLUMNS = ("hit@1", "hit@5", "shown", "read", "denied", "weak", "absent", "claimed", "chars")


class Outcome(NamedTuple):
    rank: int  # of the first right conversation; 0 if none is listed
    is_absent: bool  # the topic was never discussed
    is_weak: bool  # no match is claimed
    is_denied: bool
    is_shown: bool
    is_read: bool
    characters: int


def has_answer(text: str, question: dict[str, Any]) -> bool:
    def words(text: str) -> str:
        return " ".join(re.findall(r"[^\W_]+", text.lower()))

    return any(words(phrase) in words(text) for phrase in question.get("evidence", ()))


def ask(server: Server, question: dict[str, Any], also: list[str]) -> Outcome:
    answer = server.call("search_conversations", query=question["query"], also=also)
    hits, sessions = hit_ids(answer), question["sessions"]
    rank = next((n for n, hit in enumerate(hits, 1) if any(each.startswith(hit) for each in sessions)), 0)
    is_read = is_shown = has_answer(answer, question)
    if rank == 1 and not is_shown and (place := _PLACE.search(answer)):
        page = server.call("get_conversation", sessionId=place[1], agent=place[2], around=int(place[3]))
        is_read = has_answer(page, question)
    is_weak = not hits or answer.startswith("Weak match")
    is_denied = not hits or (is_weak and "never discussed" in answer.splitlines()[0])
    return Outcome(rank, not sessions, is_weak, is_denied, is_shown, is_read, len(answer))


def figures(outcomes: list[Outcome]) -> str:
    real = [each for each in outcomes if not each.is_absent]
    shares = [
        [each.rank == 1 for each in real],
        [0 < each.rank <= 5 for each in real],
        [each.is_shown for each in real],
        [each.is_read for each in real],
        [each.is_denied for each in real],
        [each.is_weak for each in real if each.rank == 1],
        [each.is_denied for each in outcomes if each.is_absent],
        [not each.is_weak for each in outcomes if each.is_absent],
    ]
    cells = [f"{fmean(some):.3f}" if some else "-" for some in shares]
    return "".join(f"{cell:>8}" for cell in [*cells, f"{median(each.characters for each in outcomes):.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, help="a folder that holds projects/")
    parser.add_argument("--questions", type=Path, help="default: questions.jsonl in the history")
    parser.add_argument("--home", type=Path, help="keep the store and index here, and reuse them next time")
    parser.add_argument("--semantic", choices=("off", "on", "auto"), default="off", help="on fetches the model")
    parser.add_argument("--misses", action="store_true", help="list the questions whose first hit is wrong")
    options = parser.parse_args()
    if not (options.history / "projects").is_dir():
        parser.error(f"{options.history} has no projects folder")
    questions = read_questions(options.questions or options.history / "questions.jsonl", may_be_absent=True)

    with scratch_home(options.history, options.home, semantic=options.semantic) as home:
        home.run("index")
        with home.serve() as server:
            ways = {
                "as typed": [ask(server, each, []) for each in questions],
                "rephrased": [ask(server, each, each.get("searches", [])) for each in questions],
            }
    for way, outcomes in ways.items() if options.misses else ():
        for question, outcome in zip(questions, outcomes, strict=True):
            if outcome.rank != 1 and not outcome.is_absent:
                print(f"{way}, rank {outcome.rank or 'none'}: {question['query']}")
    print(f"{'':<22}{''.join(f'{name:>8}' for name in _COLUMNS)}")
    for way, outcomes in ways.items():
        for part, some in (("", outcomes), (", odd lines", outcomes[::2]), (", even lines", outcomes[1::2])):
            if some:
                print(f"{way + part:<22}{figures(some)}")


if __name__ == "__main__":
    main()
