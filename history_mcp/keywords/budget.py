"""Which of a message's text is indexed. All of it, but for very long tool output."""

import re
from collections.abc import Iterator

from history_mcp.core.failures import ERROR_WORDS
from history_mcp.core.model import Role

HEAD_CHARS = 8_000
TAIL_CHARS = 4_000
ERROR_CHARS = 4_000
OUTPUT_CHARS = HEAD_CHARS + TAIL_CHARS + ERROR_CHARS
PIECE_CHARS = 100_000

_ERROR_CONTEXT_CHARS = 200
_LONGEST_WORD_CHARS = 200
_BREAK = re.compile(r"[\s,;\"/。，、]")
# Three spellings of each word are found several times faster than with IGNORECASE.
_ERROR_WORD = re.compile(
    "|".join(sorted({re.escape(form) for word in ERROR_WORDS for form in (word, word.capitalize(), word.upper())}))
)


def indexed_text(role: Role, tool: str, text: str) -> str:
    """A call with its tool's name; a long output's head, tail and error-looking lines; anything else as it is."""
    if role is Role.CALL:
        return text if text.startswith(tool) else f"{tool} {text}"
    if role not in (Role.OUTPUT, Role.ERROR) or len(text) <= OUTPUT_CHARS:
        return text
    start, end = _next_break(text, HEAD_CHARS), _next_break(text, len(text) - TAIL_CHARS - _LONGEST_WORD_CHARS)
    return "\n".join([text[:start], *_error_lines(text, start, end), text[end:]])


def pieces(text: str) -> Iterator[str]:
    """The text in one or more pieces, cut between words, so that a huge message is analysed in bounded memory."""
    start = 0
    while (end := _next_break(text, start + PIECE_CHARS)) < len(text):
        yield text[start:end]
        start = end
    yield text[start:]


def _next_break(text: str, place: int) -> int:
    found = _BREAK.search(text, place, place + _LONGEST_WORD_CHARS)
    return found.start() if found else place


def _error_lines(text: str, start: int, end: int) -> Iterator[str]:
    """Each distinct line once, so that one warning repeated does not crowd out the error after it."""
    seen: set[str] = set()
    room = ERROR_CHARS
    while room > 0 and (found := _ERROR_WORD.search(text, start, end)):
        earliest = max(start, found.start() - _ERROR_CONTEXT_CHARS)
        latest = min(end, found.end() + _ERROR_CONTEXT_CHARS)
        line_start = max(earliest, text.rfind("\n", earliest, found.start()) + 1)
        line_end = text.find("\n", found.end(), latest)
        start = line_end if line_end >= 0 else _next_break(text, latest)
        if (line := text[line_start:start]) not in seen:
            seen.add(line)
            room -= len(line)
            yield line
