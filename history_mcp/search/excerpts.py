"""A stretch of a message as an excerpt: on one line, cut between words, with its keywords marked."""

import re
from collections.abc import Sequence
from itertools import islice

from history_mcp.core.model import CLAUDES_WORDS, Message, Role
from history_mcp.core.text import flattened, main_command
from history_mcp.search.locate import Folded, Mark
from history_mcp.search.matching import Match
from history_mcp.search.results import Excerpt
from history_mcp.store.storage import Storage

_SENTENCE_END = re.compile(r"[.!?]\s+|[。！？]|\n\s*")
_SPACE, _PUNCTUATION = re.compile(r"\s"), re.compile(r"\W")
# Private-use characters carry the highlights through the tidying of white space and control codes.
_OPEN, _CLOSE = "\U0010fffc", "\U0010fffd"
_FAILURE = re.compile(
    r"error|exception|traceback|fail|fatal|panic|denied|refused|cannot|can't|unable|not found|no such"
    r"|undefined|invalid",
    re.IGNORECASE,
)
_FOLLOW_UP_REACH = 6  # messages after an error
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
    if not start and message.role is Role.CALL and message.action == "command":
        start = min([command, *(mark.start for mark in marks)]) if (command := _command_start(text)) < end else 0
    pieces, at = [], start
    for mark in marks:
        if at <= mark.start < end:
            pieces += [_bare(text[at : mark.start]), _OPEN, _bare(text[mark.start : mark.end]), _CLOSE]
            at = mark.end
    end = max(end, at)
    line = "".join(pieces) + _bare(text[at:end])
    # Markdown's bold would read as a highlight.
    line = flattened(line.replace("**", "") if message.role in CLAUDES_WORDS else line)
    line = line.replace(_CLOSE + _OPEN, "").replace(f"{_CLOSE} {_OPEN}", " ")
    before = "…" if start and not text[:start].isspace() else ""
    after = "…" if end < len(text) and not text[end:].isspace() else ""
    shown, *rest = (before + line + after).split(_OPEN)
    highlights = []
    for piece in rest:
        highlights.append((len(shown), len(shown) + piece.index(_CLOSE)))
        shown += piece.replace(_CLOSE, "")
    return Excerpt(
        message.number, message.agent, message.role, message.time, shown, tuple(highlights), message.tool,
        action=message.action, outcome=message.outcome, undone=message.undone,
        command=message.parts.command if message.role is Role.CALL else "",
    )  # fmt: skip


def opening(message: Message, width: int, start: int = 0) -> Excerpt:
    """A message that has no keyword to show, from its start or from a place in it."""
    text = message.text
    if message.role is Role.CALL and message.action == "command" and not start:
        start = _command_start(text)
    return excerpt(message, text, *narrowed(text, start, len(text), [], (), width), [])


def narrowed(
    text: str, start: int, end: int, marks: list[Mark], weights: Sequence[float], width: int
) -> tuple[int, int]:
    """About `width` characters of a stretch, around its richest cluster of marks or else from its start."""
    if end - start <= width:
        return start, end
    first, last = richest(marks, weights, width * 5 // 6) if marks else (start, start)
    left, right = _window(text[start : min(end, last + width + 1)], first - start, last - start, width)
    return start + left, start + right


def richest(marks: list[Mark], weights: Sequence[float], width: int) -> tuple[int, int]:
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


def is_failure(excerpt: Excerpt) -> bool:
    """Many failures are not flagged: a test run that reports them, or an error that the person pasted."""
    if excerpt.role is Role.ERROR:
        return True
    is_report = excerpt.role is Role.USER or (excerpt.role is Role.OUTPUT and excerpt.action != "read")
    return is_report and any(
        _FAILURE.search(excerpt.text, max(start - 12, 0), end + 12) for start, end in excerpt.highlights
    )


def what_came_next(storage: Storage, failure: Message, roles: frozenset[Role]) -> Message | None:
    """Claude's next words after an error, or failing that its next action, before the person speaks again."""
    fallback = None
    for message in islice(storage.walk(failure.conversation, failure.agent, failure.number + 1), _FOLLOW_UP_REACH):
        if message.role is Role.USER:
            return fallback or message
        if message.role is Role.ASSISTANT and message.role in roles:
            return message
        if message.role is Role.CALL and message.role in roles:
            fallback = fallback or message
    return fallback


def _command_start(text: str) -> int:
    """Past a leading `cd` and the like."""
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
