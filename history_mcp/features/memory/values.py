"""Names, texts and dates as people type them, brought into one form."""

import re
import unicodedata
from datetime import date, datetime, time

from history_mcp.core.errors import InputError
from history_mcp.core.text import one_line
from history_mcp.search.dates import AmbiguousDateError, parse_span

MAX_NAME_CHARS = 60

_ISO_DAY = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[Tt ]\d.*)?")
_OPEN = frozenset({"", "-", "–", "—", "none", "null", "nil", "n/a", "na", "present", "current", "ongoing", "open"})
_LONGEST_DATE = 60


def slug(text: str) -> str:
    """A name of letters, digits and hyphens, fit for a file on any system. It may be empty."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text[: MAX_NAME_CHARS * 8]).lower())
    name = "-".join(words)
    if len(name) > MAX_NAME_CHARS:
        name = name[: MAX_NAME_CHARS + 1].rpartition("-")[0] or name[:MAX_NAME_CHARS]
    return name.encode()[:180].decode(errors="ignore")


def checked_name(argument: str, text: str) -> str:
    """The name of a category or collection, as it is stored. Raises InputError."""
    name = slug(text)
    if not name or len(text) > MAX_NAME_CHARS or re.search(r"\.\.|^\s*[/\\~]|\x00", text):
        raise InputError(
            f"{argument} {one_line(text, 40)!r} cannot be used; give a short name, not a path, such as ci-cd."
        )
    return name


def folded(text: str) -> str:
    """Equal for texts that differ only in case, spacing or a full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".!")


def parse_day(name: str, text: str, *, relative: bool = False) -> date | None:
    """The first day that a text names, or None for an open end. Raises InputError rather than guess.

    Only with `relative` may it depend on today's date, as "yesterday" and "3 March" do.
    """
    text = text.strip()
    if text.lower() in _OPEN:
        return None
    try:
        if iso := _ISO_DAY.fullmatch(text):
            return date(*map(int, iso.groups()))  # as written, whatever zone follows
        if len(text) <= _LONGEST_DATE and (relative or re.search(r"\d{4}", text)):
            return parse_span(name, text).start.date()
    except AmbiguousDateError as error:
        raise InputError(str(error).rstrip(".")) from None  # callers go on with the sentence
    except ValueError:
        pass
    raise InputError(f"{name} is not a date with its year; write it like 2026-03-04")


def start_of(day: date) -> datetime:
    return datetime.combine(min(max(day, date(1971, 1, 1)), date(2099, 1, 1)), time()).astimezone()
