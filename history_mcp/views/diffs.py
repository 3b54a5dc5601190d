"""An edit, or two versions of a file, as the lines of a diff."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from history_mcp.core.parts import Edit
from history_mcp.core.text import clean

LineKind = Literal["added", "removed", "same", "note"]

_KINDS: dict[str, LineKind] = {"+": "added", "-": "removed", " ": "same", "": "same"}
_SIGNS: dict[LineKind, str] = {"added": "+", "removed": "-", "same": " ", "note": ""}
_MAX_PAIRS = 250_000  # of an old and a new line; comparing them is quadratic at worst
_CONTEXT_LINES = 3


class DiffLine(NamedTuple):
    kind: LineKind
    text: str
    changed: tuple[int, int] = (0, 0)  # the part that differs from the line it replaces


def edit_diff(edit: Edit) -> list[DiffLine]:
    old, new = lines_of(edit.old), lines_of(edit.new)
    if edit.operation == "patch":
        return list(_patch(new))
    if len(old) * len(new) > _MAX_PAIRS:
        return list(_replaced(old, new))
    return list(_compared(old, new, SequenceMatcher(None, old, new).get_opcodes()))


def file_diff(old_text: str, new_text: str) -> Iterator[DiffLine]:
    """Only the changed lines and their neighbours, each group under a note of where it begins in the new text."""
    old, new = lines_of(old_text), lines_of(new_text)
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        yield DiffLine("note", f"Line {group[0][3] + 1:,}")
        yield from _compared(old, new, group)


def diff_text(lines: Iterable[DiffLine]) -> str:
    return "\n".join(_SIGNS[line.kind] + line.text for line in lines)


def lines_of(text: str) -> list[str]:
    """A file's lines, safe to print. Only a newline ends one, so they are numbered as an editor numbers them."""
    return [clean(line).replace("\n", "") for line in text.removesuffix("\n").split("\n")] if text else []


def _compared(old: list[str], new: list[str], changes: Iterable[tuple[str, int, int, int, int]]) -> Iterator[DiffLine]:
    for change, old_start, old_end, new_start, new_end in changes:
        if change == "equal":
            yield from (DiffLine("same", line) for line in old[old_start:old_end])
        else:
            yield from _replaced(old[old_start:old_end], new[new_start:new_end])


def _replaced(old: list[str], new: list[str]) -> Iterator[DiffLine]:
    sides: tuple[tuple[LineKind, list[str], list[str]], ...] = (("removed", old, new), ("added", new, old))
    for kind, lines, others in sides:
        for place, line in enumerate(lines):
            yield DiffLine(kind, line, _difference(line, others[place]) if len(old) == len(new) else (0, 0))


def _difference(line: str, other: str) -> tuple[int, int]:
    """What lies between the start and the end that two lines share, if they are more alike than not."""
    start = _shared_start(line, other)
    end = _shared_start(line[start:][::-1], other[start:][::-1])
    return (start, len(line) - end) if 2 * (start + end) > max(len(line), len(other)) else (0, 0)


def _shared_start(one: str, other: str) -> int:
    differing = (at for at, (mine, theirs) in enumerate(zip(one, other, strict=False)) if mine != theirs)
    return next(differing, min(len(one), len(other)))


def _patch(lines: list[str]) -> Iterator[DiffLine]:
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        # Only as a pair do these name the file. Alone, one is a removed "-- comment" or an added "++ i".
        names_file = (line[:4], after[:4]) == ("--- ", "+++ ") or (before[:4], line[:4]) == ("--- ", "+++ ")
        if not names_file:
            yield DiffLine(_KINDS[line[:1]], line[1:]) if line[:1] in _KINDS else DiffLine("note", line)
