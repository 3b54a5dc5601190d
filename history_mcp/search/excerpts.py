"""A stretch of a message as an excerpt: on one line, cut between words, with its keywords marked."""

import re
from collections.abc import Sequence

import numpy as np

from history_mcp.core.model import CLAUDES_WORDS, Message, Role
from history_mcp.core.text import flattened, main_command
from history_mcp.search.locate import Folded, Mark
from history_mcp.search.matching import Match
from history_mcp.search.passages import Passages, shown_text
from history_mcp.search.results import Excerpt

_SENTENCE_END = re.compile(r"[.!?]\s+|[。！？]|\n\s*")
_SPACE, _PUNCTUATION = re.compile(r"\s"), re.compile(r"\W")
# Private-use characters carry the highlights through the tidying of white space and control codes.
_OPEN, _CLOSE = "\U0010fffc", "\U0010fffd"
_BOLD = re.compile(r"(?<![^\s(])\*\*(?=[^\s/*])([^*\n]{1,200})(?<![\s/,])\*\*")  # but not a glob, a power or **kwargs
_LINE_BREAK = re.compile(r"(?<=[^\s\\])[ \t]*\n\s*(?=\S)")
_WORD_END, _WORD_START = re.compile(r"[!-~]{1,200}(?!\S)"), re.compile(r"(?<!\S)[!-~]{1,200}\Z")
_PHRASE_REACH = 60  # characters that a passage is stretched by, if a phrase runs over its edge


def marks_in(text: str, start: int, end: int, matches: Sequence[Match], words: int) -> list[Mark]:
    """Exactly where a stretch has the keywords whose bits are set, in order."""
    for reach in (0, _PHRASE_REACH):
        stretch = Folded(text[start : end + reach])
        marks = [
            Mark(left + start, right + start, number)
            for number, match in enumerate(matches)
            if words >> number & 1
            for left, right in match.places(stretch, thorough=bool(reach))
        ]
        if marks or not words:
            break
    return sorted(marks)


def excerpt(message: Message, text: str, start: int, end: int, marks: list[Mark]) -> Excerpt:
    if not start and _is_command(message):
        start = min([command, *(mark.start for mark in marks)]) if (command := _command_start(text)) < end else 0
    pieces, at = [], start
    for mark in marks:
        if at <= mark.start < end:
            pieces += [_bare(text[at : mark.start]), _OPEN, _bare(text[mark.start : mark.end]), _CLOSE]
            at = mark.end
    end = max(end, at)
    line = "".join(pieces) + _bare(text[at:end])
    if message.role in CLAUDES_WORDS:
        line = _BOLD.sub(r"\1", line)
    elif _is_command(message):  # two commands that ran together on one line would read as one
        line = _LINE_BREAK.sub(" ⏎ ", line).replace("\\\n", " ")
    line = flattened(line)
    line = line.replace(_CLOSE + _OPEN, "").replace(f"{_CLOSE} {_OPEN}", " ")
    before = "…" if start and not text[:start].isspace() else ""
    after = "…" if end < len(text) and not text[end:].isspace() else ""
    shown, *rest = (before + line + after).split(_OPEN)
    highlights = []
    for piece in rest:
        highlights.append((len(shown), len(shown) + piece.index(_CLOSE)))
        shown += piece.replace(_CLOSE, "")
    return Excerpt(
        number=message.number,
        agent=message.agent,
        role=message.role,
        time=message.time,
        text=shown,
        highlights=tuple(highlights),
        tool=message.tool,
        action=message.action,
        outcome=message.outcome,
        undone=message.undone,
        command=message.parts.command if message.role is Role.CALL else "",
    )


def passage_excerpt(passages: Passages, first: int, last: int, width: int | None = None) -> Excerpt:
    """Passages of one message that adjoin, from `first` to `last`, or about `width` characters of them."""
    row, weighted = int(passages.rows[first]), passages.weighted
    text, start, end = passages.texts[row].text, passages.spans[first][0], passages.spans[last][1]
    words = int(np.bitwise_or.reduce(passages.words[first : last + 1]))
    marks = marks_in(text, start, end, weighted.matches, words & weighted.marked or words)
    if width:
        start, end = narrowed(text, start, end, marks, weighted.weights.tolist(), width)
    return excerpt(passages.messages[row], text, start, end, marks)


def opening(message: Message, width: int, start: int = 0) -> Excerpt:
    """A message that has no keyword to show, from its start or from a place in it."""
    text = shown_text(message)
    if _is_command(message) and not start:
        start = _command_start(text)
    return excerpt(message, text, *narrowed(text, start, len(text), [], (), width), [])


def narrowed(
    text: str, start: int, end: int, marks: list[Mark], weights: Sequence[float], width: int
) -> tuple[int, int]:
    """About `width` characters of a stretch, around its densest cluster of marks or else from its start."""
    if end - start <= width:
        return start, end
    first, last = densest_stretch(marks, weights, width * 5 // 6) if marks else (start, start)
    left, right = _window(text[start : min(end, last + width + 1)], first - start, last - start, width)
    left, right = start + left, start + right
    # A path or a URL is never cut, so that it can be copied.
    if left > start and not text[left - 1].isspace() and (word := _WORD_START.search(text, max(left - 200, 0), left)):
        left = max(word.start(), start)
    if not text[right - 1 : right].isspace() and (word := _WORD_END.match(text, right)):
        right = min(word.end(), end)
    return left, right


def densest_stretch(marks: list[Mark], weights: Sequence[float], width: int) -> tuple[int, int]:
    """The start and end of the stretch within `width` whose keywords weigh most; of several, the tightest."""
    best, place = (0.0, 0), (marks[0].start, marks[0].end)
    for index, (start, _, _) in enumerate(marks):
        words, weight = 0, 0.0
        for _, end, keyword in marks[index : index + 64]:
            if end - start > width:
                break
            if not words >> keyword & 1:
                words |= 1 << keyword
                weight += weights[keyword]
                if (merit := (int(weight * 1e4), start - end)) > best:
                    best, place = merit, (start, end)
    return place


def _is_command(message: Message) -> bool:
    return message.role is Role.CALL and message.action == "command"


def _command_start(text: str) -> int:
    """Where a command starts, after a leading `cd` and the like."""
    return max(text.find(main_command(text)[:12]), 0)


def _window(text: str, first: int, last: int, width: int) -> tuple[int, int]:
    """Widen a stretch to the start of its sentence and then onwards, stopping between words."""
    if len(text) <= width:
        return 0, len(text)
    last = min(last, first + width)
    spare = width - (last - first)
    earliest = max(first - spare * 2 // 3, 0)
    ends = [found.end() for found in _SENTENCE_END.finditer(text, earliest, first)]
    left = ends[-1] if ends else 0 if not earliest else _word_start(text, first - spare // 3, first)
    right = left + width
    if right >= len(text):
        return (left if ends or not left else _word_start(text, len(text) - width, left)), len(text)
    if ends := [found.start() + 1 for found in _SENTENCE_END.finditer(text, max(last, left + width * 3 // 5), right)]:
        return left, ends[-1]
    space = text.rfind(" ", max(last, right - 20), right)
    return left, space if space > 0 else right


def _word_start(text: str, earliest: int, latest: int) -> int:
    limit = min(earliest + 20, latest)
    gap = _SPACE.search(text, earliest, limit) or _PUNCTUATION.search(text, earliest, limit)
    return gap.end() if gap else earliest


def _bare(text: str) -> str:
    return text.replace(_OPEN, "").replace(_CLOSE, "")
