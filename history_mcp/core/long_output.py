"""Cutting a long output to its head, its tail and the lines between them that look like errors."""

import re
from collections.abc import Iterator

from history_mcp.core.failures import ERROR_WORDS

_LONGEST_WORD_CHARS = 200
_BREAK = re.compile(r"[\s,;\"/。，、]")
# Three spellings of each word are found several times faster than with IGNORECASE.
_ERROR_WORD = re.compile(
    "|".join(sorted({re.escape(form) for word in ERROR_WORDS for form in (word, word.capitalize(), word.upper())}))
)


def cut_middle(text: str, head_chars: int, tail_chars: int, error_chars: int) -> tuple[str, list[str], str]:
    """About so much of the head, of the first and the last error lines between, and of the tail."""
    start, end = next_break(text, head_chars), next_break(text, len(text) - tail_chars - _LONGEST_WORD_CHARS)
    return text[:start], first_and_last(list(error_lines(text[start:end])), error_chars), text[end:]


def error_lines(text: str, context_chars: int = 200) -> Iterator[str]:
    """The lines that hold an error word. Of a long line, only so many characters on each side of the word."""
    lowered, start = text.lower(), 0
    if not any(word in lowered for word in ERROR_WORDS):  # ten times faster than the search below
        return
    while found := _ERROR_WORD.search(text, start):
        earliest, latest = max(start, found.start() - context_chars), found.end() + context_chars
        line_start = max(earliest, text.rfind("\n", earliest, found.start()) + 1)
        line_end = text.find("\n", found.end(), latest)
        start = line_end if line_end >= 0 else next_break(text, latest)
        yield text[line_start:start]


def first_and_last(lines: list[str], chars: int) -> list[str]:
    """Each distinct line once, so that a repeated warning does not crowd out the error after it."""
    distinct, kept = list(dict.fromkeys(lines)), set()
    for order in (distinct, distinct[::-1]):
        room = chars // 2
        for line in order:
            if room > 0 and line not in kept:
                kept.add(line)
                room -= len(line)
    return [line for line in distinct if line in kept]


def next_break(text: str, place: int) -> int:
    """The first gap between words from a place on; the place itself inside a very long word."""
    found = _BREAK.search(text, place, place + _LONGEST_WORD_CHARS)
    return found.start() if found else place
