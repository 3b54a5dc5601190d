"""Notes, facts and documents are all items, and each item is stored as a conversation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Literal, NamedTuple

from history_mcp.core.errors import InputError
from history_mcp.core.model import Conversation

ItemKind = Literal["fact", "note", "document"]

OWN_COLLECTION = "memory"  # the one that notes and facts are in


@dataclass(frozen=True, slots=True)
class Item:
    """An item without its text. The fields are stored as its conversation's attributes, which the pool carries too."""

    id: str  # "fact:<hash>", "note:<path>", "claude:<project>/<file>" or "doc:<hash>"
    kind: ItemKind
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

    @property
    def is_claudes(self) -> bool:
        """Whether it is one of Claude Code's own notes, which we never write."""
        return self.id.startswith("claude:")

    def attributes(self) -> dict[str, str]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name))}

    def is_current(self, today: date) -> bool:
        return self.valid_from <= today.isoformat() < (self.valid_to or "~")


class ItemSection(NamedTuple):
    """One message of an item. `label` is a document's line number and heading, and is kept in `Message.tool`."""

    text: str
    label: str = ""


class ParsedItem(NamedTuple):
    item: Item
    sections: list[ItemSection]
    time: datetime | None = None  # None for the time of the file


@dataclass
class ParsedFile:
    """What one file gave, already masked."""

    items: list[ParsedItem] = field(default_factory=list)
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
