#!/usr/bin/env python3
"""Fit the weights in history_mcp/search/weights.py, and report how they do on questions that were held out.

Each set is a history and a file of questions, as for from_memory.py; `evidence` and `searches` may be left out. The
questions fall into four folds by their right conversation. Each fold is scored with weights fitted on the other three,
and the weights that are printed are fitted on all. The passages depend on the order, so after `--write` run it again.
"""

import argparse
import os
import re
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from from_memory import has_answer
from numpy.typing import NDArray
from ranking import read_questions

from history_mcp import History
from history_mcp.search import weights
from history_mcp.search.order import order_matches
from history_mcp.search.page import leading_answers
from history_mcp.search.rank import rank
from history_mcp.search.request import SearchRequest
from history_mcp.search.searcher import Searcher
from history_mcp.search.verdict import verdict_features

_TABLES = {"ORDER": weights.ORDER, "ANSWER": weights.ANSWER, "VERDICT": weights.VERDICT}
_PENALTIES = {"ORDER": 0.3, "ANSWER": 0.7, "VERDICT": 0.03}  # on the squares of the weights
_FOLDS = 4
_CONVERSATIONS = 25  # of a question's best, among which the right one is to be chosen
_PASSAGES = 8  # about as many as a result shows
_ABSENT_WEIGHT = 4.0  # the sets have few questions about absent topics
_STEPS, _LONGEST_STEP = 40, 3.0

Floats = NDArray[np.float64]


class Choice(NamedTuple):
    """Options, of which some are right: a question's conversations or passages, or "discussed" and "not"."""

    label: str  # the set, and how the question was asked
    fold: int
    features: Floats  # over options and a table's features
    right: NDArray[np.bool_]
    weight: float = 1.0


def choices_of(
    searcher: Searcher, question: dict[str, Any], also: list[str], label: str
) -> Iterator[tuple[str, Choice]]:
    """What one question teaches, by the name of each table."""
    sessions = tuple(question["sessions"])
    fold = zlib.crc32((sessions or (question["query"],))[0].encode()) % _FOLDS

    def choice(table: str, features: Mapping[str, Any], right: list[bool], weight: float = 1.0) -> tuple[str, Choice]:
        columns = np.stack([features[name] for name in _TABLES[table]], axis=1).astype(np.float64)
        return table, Choice(label, fold, columns, np.array(right, np.bool_), weight)

    search = searcher.prepare(SearchRequest(question["query"], also=also, project=question.get("project")))
    if not search.query.keywords:
        return
    ranking = rank(search)
    nearest = searcher.nearest(search, ranking)
    ordering = order_matches(search, ranking, nearest)
    if not len(keys := ordering.order[:_CONVERSATIONS]):
        return
    if sessions:
        right = [search.corpus.conversations[key].id.startswith(sessions) for key in keys.tolist()]
        yield choice("ORDER", {name: values[keys] for name, values in ranking.features.items()}, right)
    if question.get("evidence") and (answers := leading_answers(search, ordering, ranking, nearest)):
        texts = map(answers.passages.text, range(len(answers.keys)))
        yield choice("ANSWER", answers.features, [has_answer(text, question) for text in texts])
    if "searches" in question and search.query.is_question:
        features = {name: [value, 0] for name, value in verdict_features(search, ranking, int(keys[0])).items()}
        yield choice("VERDICT", features, [bool(sessions), not sessions], 1 if sessions else _ABSENT_WEIGHT)


def fitted(table: str, choices: list[Choice]) -> Floats:
    """The weights under which a softmax gives the right options the most probability, by Newton's method."""
    choices = [each for each in choices if each.right.any()]
    found = np.array(list(_TABLES[table].values()))
    if not choices:
        return found
    free = np.array([name not in weights.SET_BY_RULE for name in _TABLES[table]])
    features, right = (
        np.concatenate([each.features for each in choices]),
        np.concatenate([each.right for each in choices]),
    )
    sizes, stress = np.array([len(each.right) for each in choices]), np.array([each.weight for each in choices])
    starts, columns, penalty = np.cumsum(sizes) - sizes, features[:, free], _PENALTIES[table]
    for _ in range(_STEPS):
        values = features @ found
        odds = np.exp(values - np.maximum.reduceat(values, starts).repeat(sizes))
        chances = odds / np.add.reduceat(odds, starts).repeat(sizes)
        wanted = odds * right / np.add.reduceat(odds * right, starts).repeat(sizes)
        slope = columns.T @ ((chances - wanted) * stress.repeat(sizes)) + penalty * found[free]
        means = np.add.reduceat(columns * chances[:, None], starts)
        curvature = (columns.T * chances * stress.repeat(sizes)) @ columns - (means.T * stress) @ means
        step = np.linalg.solve(curvature + penalty * np.eye(len(slope)), slope)
        found[free] -= step * min(1, _LONGEST_STEP / (np.abs(step).max() or 1))
        if np.abs(step).max() < 0.01:
            break
    return found


def held_out(table: str, choices: list[Choice]) -> dict[str, float]:
    """By label, how often the best option is right; for passages, one of the best few."""
    outcomes = defaultdict(list)
    for fold in range(_FOLDS):
        found = fitted(table, [each for each in choices if each.fold != fold])
        for each in (each for each in choices if each.fold == fold):
            best = np.argsort(-each.features @ found)[: _PASSAGES if table == "ANSWER" else 1]
            label = each.label + (", absent" if table == "VERDICT" and each.right[1] else "")
            outcomes[label].append(each.right[best].any())
    return {label: fmean(some) for label, some in sorted(outcomes.items())}


def write(table: str, found: Floats) -> None:
    path = Path(weights.__file__)
    before, start, rest = path.read_text(encoding="utf-8").partition(f"\n{table} = {{")
    for name, value in zip(_TABLES[table], found, strict=True):
        rest = re.sub(rf'(?<="{name}": )-?[\d.]+', f"{round(value, 1) + 0:.1f}", rest, count=1)
    path.write_text(before + start + rest, encoding="utf-8")


def gather(history: Path, questions: Path, home: Path) -> Iterator[tuple[str, Choice]]:
    os.environ["CLAUDE_CONFIG_DIR"] = str(history)
    with History(home=home, index=home / "index", roots=history, semantic="off") as opened:
        opened.refresh()
        for question in read_questions(questions, may_be_absent=True):
            label = f"{history.name}/{questions.stem}"
            yield from choices_of(opened._searcher, question, [], f"{label}, as typed")
            if also := question.get("searches"):
                yield from choices_of(opened._searcher, question, also, f"{label}, rephrased")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", nargs=2, type=Path, action="append", required=True, metavar=("HISTORY", "QUESTIONS"))
    parser.add_argument("--home", type=Path, help="keep each history's store and index in this folder, by its name")
    parser.add_argument("--write", action="store_true", help="put the fitted weights in weights.py")
    options = parser.parse_args()
    choices = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for history, questions in options.set:
            if not (history / "projects").is_dir():
                parser.error(f"{history} has no projects folder")
            for table, choice in gather(history, questions, (options.home or Path(scratch)) / history.name):
                choices[table].append(choice)
    for table, some in choices.items():
        found = fitted(table, some)
        print(
            f"{table}: " + ", ".join(f"{name} {value:.1f}" for name, value in zip(_TABLES[table], found, strict=True))
        )
        for label, share in held_out(table, some).items():
            print(f"  held out, {label}: {share:.3f}")
        if options.write:
            write(table, found)


if __name__ == "__main__":
    main()
