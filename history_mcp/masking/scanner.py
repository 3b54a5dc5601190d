"""Running the masking rules. One RE2 pass finds which rules' triggers a text holds, and only those rules are run."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, AnyStr, NamedTuple

import re2

from history_mcp.masking import MARK

Span = tuple[int, int]

# Rules compile a pattern when they first need it, and it is then kept.
# No pattern may be possessive or atomic: before Python 3.11.5 those can end at the wrong place.
compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)

# RE2 reads bytes. Encoding a window at a time spares a huge text a copy; the overlap is longer than a real trigger.
_WINDOW = 1 << 16
_OVERLAP = 1 << 10


class Rule(NamedTuple):
    """A cheap pattern that says a secret may be near, and the function that finds it.

    `trigger` is an RE2 pattern. It sees every character outside ASCII as "?".
    `read(text, start, end)` gets the place of one trigger and yields the secrets there, in order. To keep masking
    linear it may look only a bounded way past what it yields; triggers inside a yielded span are skipped.
    """

    trigger: str
    read: Callable[[str, int, int], Iterable[Span]]


class Scanner:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._options = re2.Options()
        self._options.encoding = re2.Options.Encoding.LATIN1
        self._options.never_capture = True
        self._options.log_errors = False
        self._options.max_mem = 16 << 20
        self._all_triggers = re2.Set.SearchSet(self._options)
        for rule in rules:
            self._all_triggers.Add(rule.trigger.encode())
        self._all_triggers.Compile()
        self._triggers: dict[int, Any] = {}

    def mask(self, text: str) -> str:
        spans = sorted(self._secrets(text))
        return replace_spans(text, spans, MARK) if spans else text

    def _secrets(self, text: str) -> Iterator[Span]:
        read_up_to: dict[int, int] = {}
        for offset in range(0, len(text), _WINDOW):
            # One byte a character, so that places in the window are places in the text.
            lead = min(offset, 1)
            base = offset - lead
            window = text[base : offset + _WINDOW + _OVERLAP].encode("ascii", "replace")
            for number in self._all_triggers.Match(window) or ():
                read = self._rules[number].read
                for hit in self._trigger(number).finditer(window, lead):
                    start, end = hit.span()
                    if start >= lead + _WINDOW:
                        break
                    if base + start >= read_up_to.get(number, 0):
                        for span in read(text, base + start, base + end):
                            read_up_to[number] = span[1]
                            yield span

    def _trigger(self, number: int) -> Any:
        if number not in self._triggers:
            self._triggers[number] = re2.compile(self._rules[number].trigger.encode(), self._options)
        return self._triggers[number]


def starts_word(text: str, at: int) -> bool:
    """Whether a word can begin here: also after an escaped line break, a percent escape or a colour code."""
    before = text[at - 1 : at]
    if not (before.isascii() and before.isalnum()):
        return True
    escape = compiled(r"(?:\\[nrt]|\\u00[0-9a-fA-F]{2}|%[0-9A-F]{2}|\[[0-9;]*m)\Z")
    return escape.search(text, max(0, at - 12), at) is not None


def replace_spans(text: AnyStr, spans: Iterable[Span], mark: AnyStr) -> AnyStr:
    """Put one mark in place of each run of overlapping or touching spans, which come sorted by their starts."""
    return mark.join(_kept(text, spans))


def _kept(text: AnyStr, spans: Iterable[Span]) -> Iterator[AnyStr]:
    done = 0
    for start, end in spans:
        if start > done or not done:
            yield text[done:start]
        done = max(done, end)
    yield text[done:]
