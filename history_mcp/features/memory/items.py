"""Notes, facts and documents as one kind of thing, and how that is kept in a conversation's fields."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time
from typing import Any, Literal, NamedTuple

from history_mcp.core.errors import InputError
from history_mcp.core.model import Conversation
from history_mcp.core.text import one_line
from history_mcp.search.dates import AmbiguousDateError, parse_span

Kind = Literal["fact", "note", "document"]

OWN_COLLECTION = "memory"  # the one that notes and facts are in
MAX_NAME_CHARS = 60

_ISO_DAY = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[Tt ]\d.*)?")
_OPEN = frozenset({"", "-", "–", "—", "none", "null", "nil", "n/a", "na", "present", "current", "ongoing", "open"})
_LONGEST_DATE = 60


@dataclass(frozen=True, slots=True)
class Item:
    """All but the text. Its fields are its conversation's attributes, so any Storage can carry it."""

    id: str  # "fact:<hash>", "note:<path>", "claude:<project>/<file>" or "doc:<hash>"
    kind: Kind
    title: str
    category: str
    path: str
    collection: str = OWN_COLLECTION
    project: str = ""
    source: str = ""  # where it came from, in its author's words
    fingerprint: str = ""  # equal for notes that say the same, and for facts of one subject and predicate
    valid_from: str = ""  # ISO dates; `valid_to` is the first day on which a fact no longer holds
    valid_to: str = ""
    confidence: str = ""

    @classmethod
    def of(cls, conversation: Conversation) -> "Item":
        fields: Mapping[str, Any] = conversation.attributes
        return cls(**{name: fields[name] for name in cls.__slots__ if name in fields})

    def attributes(self) -> dict[str, str]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name))}

    def is_current(self, today: date) -> bool:
        return self.valid_from <= today.isoformat() < (self.valid_to or "~")


class Section(NamedTuple):
    """One message of an item. `label` is a document's line number and heading, and is kept in `Message.tool`."""

    text: str
    label: str = ""


class Parsed(NamedTuple):
    item: Item
    sections: list[Section]
    time: datetime | None = None  # the file's own, if None


@dataclass
class ParsedFile:
    """What one file gave, already masked."""

    items: list[Parsed] = field(default_factory=list)
    faults: list[tuple[int, str]] = field(default_factory=list)  # line (0 for the whole file) and cause


class FileFault(Exception):
    """A file, or a line of it, cannot be used. The cause says what to do."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line, self.cause = line, cause

    def refusal(self, path: object) -> InputError:
        return InputError(f"{place(path, self.line)}: {self.cause}. The file was left as it is, and nothing was saved.")


def place(path: object, line: int) -> str:
    return f"{path}, line {line}" if line else str(path)


def slug(text: str) -> str:
    """A name of letters, digits and hyphens, fit for a file on any system. It may be empty."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text[: MAX_NAME_CHARS * 8]).lower())
    name = "-".join(words)
    if len(name) > MAX_NAME_CHARS:
        name = name[: MAX_NAME_CHARS + 1].rpartition("-")[0] or name[:MAX_NAME_CHARS]
    return name.encode()[:180].decode(errors="ignore")


def checked_name(argument: str, text: str) -> str:
    """A category or collection as it is kept. Raises InputError."""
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
