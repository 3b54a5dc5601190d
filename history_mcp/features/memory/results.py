"""What memory's operations return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from history_mcp.core.results import Problem
from history_mcp.core.text import counted
from history_mcp.features.memory.items import Item
from history_mcp.library.status import Finding
from history_mcp.search.results import Strength


class Rendered(NamedTuple):
    text: str
    record: dict[str, Any]  # for --json


class ItemName(NamedTuple):
    id: str
    title: str


@dataclass(frozen=True)
class Remembered:
    """What became of one draft."""

    action: Literal["saved", "duplicate", "retired"]
    entry: ItemName  # for a duplicate, the item that was already there
    path: str
    retired: tuple[ItemName, ...] = ()
    also_current: tuple[ItemName, ...] = ()  # other values of a fact's subject and predicate
    masked: bool = False


@dataclass(frozen=True)
class Memo:
    """An item with its text. In a search, a long item has only its best section."""

    item: Item
    text: str
    time: datetime
    is_current: bool = True
    line: int = 0  # of a document's section
    heading: str = ""
    excerpt: str = ""  # the part of the text that matches best
    partial: bool = False  # it has only some of the query, or is near it in meaning
    machine: str = ""


@dataclass(frozen=True)
class Recalled:
    query: str
    category: str
    collection: str
    memos: tuple[Memo, ...]
    strength: Strength
    total: int  # items that match, wholly or in part
    searched: int
    missing: tuple[str, ...]
    corrections: Mapping[str, str]
    notices: tuple[str, ...]
    answer: Rendered = field(default_factory=lambda: Rendered("", {}))  # a chat model's, shown in place of the hits


class CollectionSummary(NamedTuple):
    name: str
    kinds: Mapping[str, int]
    categories: Mapping[str, int]
    updated: datetime


@dataclass(frozen=True)
class Ingested:
    collection: str
    path: str
    documents: int
    skipped: dict[str, str]  # the cause, by path


@dataclass(frozen=True)
class MemoryStatus:
    folder: str = ""
    notes: int = 0
    facts: int = 0
    documents: int = 0
    problems: list[Problem] = field(default_factory=list)  # in notes and facts
    error: str = ""  # why memory cannot be read at all

    def describe(self) -> str:
        text = f"{counted(self.notes, 'note')} and {counted(self.facts, 'fact')} in {self.folder}; "
        text += counted(self.documents, "document")
        if self.problems:
            text += f"; {counted(len(self.problems), 'place')} could not be read, which `doctor` lists"
        return self.error or text

    def finding(self) -> Finding:
        if self.error:
            return Finding.of_error("memory", self.error)
        if not self.problems:
            return Finding("memory", "ok", f"{self.describe()}.")
        places = tuple(f"{each.path}{f':{each.line}' if each.line else ''}: {each.cause}" for each in self.problems)
        message = f"{counted(len(places), 'place')} in notes and facts could not be read."
        return Finding("memory", "problem", message, "Mend each by hand: such a file is never overwritten.", places)
