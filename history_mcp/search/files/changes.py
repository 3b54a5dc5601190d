"""The lines that a change added. Whitespace and blank lines do not count, so reformatting changes none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from history_mcp.core.edits import hunks_of
from history_mcp.core.parts import Edit
from history_mcp.search.files.steps import Step

_CONTEXT_LINES = 4


@dataclass(eq=False)
class Change:
    """One stretch of a file after a step. The lines are as `bare_lines` gives them."""

    step: Step
    lines: list[str]
    added: set[int]  # indexes into `lines`
    has_fragments: bool = False  # its first and last line may each be only part of one
    is_doubtful: bool = False  # it wrote over a text that is not known, which may have had these lines already


def bare(line: str) -> str:
    return "".join(line.split())


def bare_lines(text: str) -> list[str]:
    return list(filter(None, map(bare, text.split("\n"))))


def changes_of(step: Step, before: str | None, after: str | None) -> Iterator[Change]:
    """From the file's whole texts where both are known, since an edit may hold parts of lines. Else from the edits."""
    if before is not None and after is not None:
        yield _compare(step, *map(bare_lines, _differing(before, after)))
        return
    for edit in step.edits:
        for old, new in sides_of(edit):
            change = _compare(step, old, new)
            change.has_fragments = edit.operation == "replace"
            change.is_doubtful = edit.operation == "write" and all(each.gap != "absent" for each in step.evidence)
            yield change


def sides_of(edit: Edit) -> list[tuple[list[str], list[str]]]:
    """The bare lines before and after, for each stretch that an edit changed."""
    if edit.operation == "patch":
        return [(bare_lines("\n".join(each.old)), bare_lines("\n".join(each.new))) for each in hunks_of(edit.new)]
    return [(bare_lines(edit.old), bare_lines(edit.new))]


def _compare(step: Step, old: Sequence[str], new: list[str]) -> Change:
    added = set(range(len(new)))
    for _, start, count in SequenceMatcher(None, old, new).get_matching_blocks():
        added.difference_update(range(start, start + count))
    return Change(step, new, added)


def _differing(before: str, after: str) -> tuple[str, str]:
    """Both texts without the lines that they begin and end with alike, but for a few of context."""
    start = _shared_length(before, after, from_end=False)
    tail = min(_shared_length(before, after, from_end=True), min(len(before), len(after)) - start)
    end = len(before) - tail
    for _ in range(_CONTEXT_LINES + 1):
        start = max(before.rfind("\n", 0, start), 0)
        end = before.find("\n", end) + 1 or len(before)
    return before[start:end], after[start : len(after) - (len(before) - end)]


def _shared_length(one: str, other: str, *, from_end: bool) -> int:
    """By halving, so that the comparing is done in C."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if from_end:
            is_alike = one[len(one) - middle : len(one) - low] == other[len(other) - middle : len(other) - low]
        else:
            is_alike = one[low:middle] == other[low:middle]
        low, high = (middle, high) if is_alike else (low, middle - 1)
    return low
