"""Fitting a message's text into a given number of characters.

A message's lines after the first are indented, so that none can pass for a line of ours. Sizes count that indent.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from history_mcp.core.text import clean

_LINE_START = re.compile(r"\n(?=[^\n])")
_THROUGH_LAST_SPACE = re.compile(r".*\s", re.DOTALL)
_THROUGH_LAST_MARK = re.compile(r".*\W", re.DOTALL)
_SPACE = re.compile(r"\s")
_GAP_CHARS = len(" [… 999,999,999 characters …] ")
_SMALLEST_WINDOW = 250


class Stretch(NamedTuple):
    text: str  # ready to print
    end: int  # where the message's text goes on


def indented(text: str) -> str:
    return _LINE_START.sub("\n  ", clean(text).rstrip())


def fit(text: str, start: int, room: int) -> Stretch:
    """As much of the text from `start` as fits, ending between words unless one word fills the room."""
    piece = text[start : start + max(room, 1)]
    if len(shown := indented(piece)) > room:
        longest = bisect_right(range(len(piece)), room, key=lambda size: len(indented(piece[: size + 1])))
        piece = piece[: max(longest, 1)]
    elif start + len(piece) == len(text):
        return Stretch(shown, len(text))
    size = _break_before(piece, text[start + len(piece) : start + len(piece) + room // 2])
    return Stretch(indented(piece[:size]), start + size)


def splits_word(text: str, place: int) -> bool:
    return 0 < place < len(text) and not (text[place - 1].isspace() or text[place].isspace())


def abridge(text: str, room: int, places: Sequence[int] = ()) -> Stretch:
    """The whole text if it fits; else the stretches around the first `places`, or with none its start and end.

    The result's `end` is where its first gap begins.
    """
    whole = fit(text, 0, room)
    if whole.end == len(text):
        return whole
    if room < 4 * _GAP_CHARS:
        head = fit(text, 0, room - 1)
        return Stretch(head.text + "…", head.end)
    shown, reached, unbroken = "", 0, 0
    for start, width in _windows(text, room, places):
        start = max(reached, _word_start(text, start))
        stretch = fit(text, start, width)
        shown += (_gap(start - reached) if start > reached else " " * bool(reached)) + stretch.text
        unbroken = stretch.end if start == unbroken else unbroken
        reached = stretch.end
    if reached < len(text):
        shown += _gap(len(text) - reached)
    return Stretch(shown.strip(" "), unbroken)


def _windows(text: str, room: int, places: Sequence[int]) -> list[tuple[int, int]]:
    """(start, room) of each stretch to show."""
    if not places:
        tail = (room - 2 * _GAP_CHARS) // 3
        return [(0, 2 * tail), (len(text) - max(tail - 2 * text.count("\n", -tail), tail // 3), tail)]
    chosen: list[int] = []
    for count in range(max(1, min(3, room // _SMALLEST_WINDOW)), 0, -1):
        width = (room - (count + 1) * _GAP_CHARS) // count
        chosen = []
        for place in places:
            if len(chosen) < count and all(abs(place - other) > width * 2 // 3 for other in chosen):
                chosen.append(place)
        if len(chosen) == count:
            break
    # A quarter of the width before the place leaves it inside even when every line there is indented.
    return [(max(0, place - width // 4), width) for place in sorted(chosen)]


def _break_before(piece: str, following: str) -> int:
    """How much of a piece to keep, so that it ends with a line or a word."""
    if following[:1].isspace():
        return len(piece)
    if (line := piece.rfind("\n", len(piece) * 4 // 5)) > 0:
        return line + 1
    half = len(piece) // 2
    # Chinese, or minified code, may have no space for pages: there a comma or a bracket is the better place.
    word_ends = _SPACE.search(following) or len(following) < half
    space = _THROUGH_LAST_SPACE.match(piece, 0 if word_ends else half)
    mark = space or _THROUGH_LAST_MARK.match(piece, half)
    return mark.end() if mark else len(piece)


def _word_start(text: str, place: int) -> int:
    space = _SPACE.search(text, place, place + 20) if splits_word(text, place) else None
    return space.end() if space else place


def _gap(characters: int) -> str:
    return f" [… {characters:,} characters …] "
