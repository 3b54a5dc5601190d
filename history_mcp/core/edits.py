"""Applying an edit to a file's text, as the coding agent's tool did."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from history_mcp.core.parts import Edit

_LINE_NUMBERS = re.compile(r"-\d+(?:,\d+)? \+\d+(?:,\d+)? @@")
_END_OF_FILE = "*** End of File"


class Hunk(NamedTuple):
    """A stretch of a patch, with its context lines on both sides."""

    anchor: str  # a line that comes somewhere before it
    old: list[str]
    new: list[str]
    at_end: bool


def apply_edits(text: str | None, edits: Iterable[Edit]) -> str | None:
    """The text after the edits. None if it is not known, or if the tool could not have made them to this text."""
    for edit in edits:
        if edit.too_large or edit.operation == "delete":
            text = None
        elif edit.operation == "write":
            text = edit.new
        elif text is not None and has_crlf(text) and "\r" not in edit.old:
            # The tools edit such a file with plain line ends, and put its own back.
            text = _change(text.replace("\r\n", "\n"), edit)
            text = text and text.replace("\r\n", "\n").replace("\n", "\r\n")
        else:
            text = _change(text, edit)
    return text


def has_crlf(text: str) -> bool:
    """Whether the text has line ends, and all are CRLF."""
    return "\r" in text and 0 < text.count("\r\n") == text.count("\n")


def deleting_line_ends(text: str, edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """Where Claude Code is told to delete text that ends a line, it deletes the line end too."""
    return tuple(
        replace(edit, old=f"{edit.old}\n")
        if edit.old and not edit.new and not edit.old.endswith("\n") and f"{edit.old}\n" in text.replace("\r\n", "\n")
        else edit
        for edit in edits
    )


def hunks_of(patch: str) -> Iterator[Hunk]:
    for section in re.split(r"(?m)^@@", "@@\n" + patch.removesuffix("\n"))[1:]:
        anchor, *lines = section.removesuffix("\n").split("\n")
        old = [line[1:] for line in lines if line[:1] in ("", " ", "-")]
        new = [line[1:] for line in lines if line[:1] in ("", " ", "+")]
        anchor = "" if _LINE_NUMBERS.match(anchor.strip()) else anchor.strip()
        if anchor or old or new:
            yield Hunk(anchor, old, new, _END_OF_FILE in lines)


def _change(text: str | None, edit: Edit) -> str | None:
    if edit.operation == "patch":
        return None if text is None else _patch(text, edit.new)
    if not edit.old:  # how some tools make a file
        return None if text and text.strip() else edit.new
    head, found, tail = (text or "").partition(edit.old)
    if not found or (not edit.replace_all and edit.old in tail):
        return None
    return f"{head}{edit.new}{tail.replace(edit.old, edit.new) if edit.replace_all else tail}"


def _patch(text: str, patch: str) -> str | None:
    """Each hunk goes to the first place after the last one where it fits. The file always gets a final line end."""
    lines, position = text.removesuffix("\n").split("\n") if text else [], 0
    for hunk in hunks_of(patch):
        if hunk.anchor:
            if (found := _find(lines, [hunk.anchor], position)) is None:
                return None
            position = found + 1
        if not hunk.old:
            lines += hunk.new
            continue
        old, new = hunk.old, hunk.new
        start = _find(lines, old, max(len(lines) - len(old), 0) if hunk.at_end else position)
        if start is None and not old[-1]:  # the blank line stood for the final line end
            old, new = old[:-1], new[:-1] if new[-1:] == [""] else new
            start = _find(lines, old, position)
        if start is None:
            return None
        lines[start : start + len(old)] = new
        position = start + len(new)
    return "".join(f"{line}\n" for line in lines)


def _find(lines: list[str], wanted: list[str], start: int) -> int | None:
    for tidy in (str, str.rstrip, str.strip):
        tidied = [tidy(line) for line in wanted]
        for at in range(start, len(lines) - len(wanted) + 1):
            if all(tidy(lines[at + offset]) == line for offset, line in enumerate(tidied)):
                return at
    return None
