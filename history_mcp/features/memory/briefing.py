"""The text that the hook gives a new conversation: feedback, facts, notes and recent conversations, within a budget."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

from history_mcp.core.model import Conversation
from history_mcp.core.paths import folder_name, last_part
from history_mcp.core.results import Problem
from history_mcp.core.text import counted, day, one_line
from history_mcp.features.memory.items import Item, place
from history_mcp.store.storage import Storage

MAX_CHARS = 10_000  # Claude Code passes on only the start of a longer text
RECENT_CONVERSATIONS = 5
_OPENING = (
    "The user's saved memory (history-mcp) holds the following. It is a record of what was noted earlier, and the "
    "recall tool has each entry in full."
)
_CLOSING_CHARS = 300
_ENTRY_CHARS = 600
_PROBLEMS_SHOWN = 3
_THIS_PROJECT, _NO_PROJECT, _OTHER_PROJECT = range(3)


@dataclass
class _Group:
    """One heading with its entries."""

    heading: str
    noun: str
    share: int  # the characters that it gets before any group gets more
    total: int
    entries: Iterator[str]
    lines: list[str] = field(default_factory=list)
    waiting: str = ""  # the entry that did not fit last time

    def fill(self, room: int) -> int:
        """Take entries in order while they fit, and return the room used."""
        used = 0
        while entry := self.waiting or next(self.entries, ""):
            self.waiting = entry
            if used + (cost := _length(entry) + (0 if self.lines else len(self.heading) + 2)) > room:
                break
            self.lines.append(entry)
            used, self.waiting = used + cost, ""
        return used


def compose(
    storage: Storage,
    projects: set[str],
    recent: Iterable[Conversation],
    stale: Collection[str],
    problems: Sequence[Problem],
) -> str:
    """Empty if there is nothing to say. `projects` are this project's paths. Items of `stale` files are left out."""
    home = os.path.expanduser("~")  # noqa: PTH111 - never raises
    names = {
        name for path in projects for name in (path, last_part(path), folder_name(path), path.replace(home, "~", 1))
    }

    def nearness(item: Item) -> int:
        return _NO_PROJECT if not item.project else _THIS_PROJECT if item.project in names else _OTHER_PROJECT

    newest_first = sorted(storage.conversations().values(), key=lambda each: (each.ended, each.key), reverse=True)
    items = [(each.key, Item.of(each)) for each in newest_first if not each.id.startswith("doc:")]
    items.sort(key=lambda pair: (nearness(pair[1]), pair[1].is_claudes))
    found: dict[str, list[tuple[int, Item]]] = {"feedback": [], "fact": [], "note": []}
    for key, item in items:
        name = "feedback" if item.kind == "note" and item.category == "feedback" else item.kind
        if _belongs(item, is_near=nearness(item) != _OTHER_PROJECT):
            found[name].append((key, item))

    def group(name: str, heading: str, noun: str, share: int) -> _Group:
        fresh = ((key, item) for key, item in found[name] if item.path not in stale)
        entries = (_item_entry(storage, key, item, nearness(item) == _OTHER_PROJECT) for key, item in fresh)
        return _Group(heading, noun, share, len(found[name]), entries)

    latest = sorted(recent, key=lambda each: each.ended, reverse=True)[:RECENT_CONVERSATIONS]
    titles = (_entry(f"{day(each.ended)}: {each.title}", [each.id[:8]]) for each in latest)
    groups = [
        group("feedback", "Feedback that the user has given:", "feedback note", 3000),
        group("fact", "Current facts:", "fact", 2800),
        group("note", "Notes on this project, then general ones:", "note", 2400),
        _Group("The last conversations in this project:", "conversation", 900, len(latest), titles),
    ]
    remarks = [
        _inert(f"Not read in full: {place(p.path, p.line)}: {p.cause}.", 300) for p in problems[:_PROBLEMS_SHOWN]
    ]
    if stale:
        remarks.append(f"{counted(len(stale), 'changed file')} could not be read in time.")
    return _fitted(groups, remarks)


def _belongs(item: Item, *, is_near: bool) -> bool:
    if item.kind == "fact":
        return item.is_current(date.today())
    if item.is_claudes:
        return is_near and not item.id.endswith("/MEMORY")  # Claude Code loads that index itself
    return is_near or item.category == "feedback"


def _fitted(groups: list[_Group], remarks: list[str]) -> str:
    room = MAX_CHARS - len(_OPENING) - _CLOSING_CHARS - sum(map(_length, remarks))
    for each in groups:
        room -= each.fill(min(each.share, room))
    for each in groups:
        room -= each.fill(room)
    if left := [counted(each.total - len(each.lines), each.noun) for each in groups if each.total > len(each.lines)]:
        remarks.append(f"Left out: {', '.join(left)}. The recall tool finds them.")
    blocks = ["\n".join([each.heading, *each.lines]) for each in groups if each.lines]
    blocks += ["\n".join(remarks)] if remarks else []
    return "\n\n".join([_OPENING, *blocks]) if blocks else ""


def _item_entry(storage: Storage, key: int, item: Item, names_project: bool) -> str:
    text = " — ".join(section.text for section in storage.walk(key)).lstrip("#> ")
    if item.kind == "fact":
        text = text.partition("\n")[0]
    elif not one_line(text, 200).startswith(item.title[:-1]):
        text = f"{item.title}: {text}"
    origin = last_part(item.project) if names_project else ""
    details = {"since": item.valid_from, "until": item.valid_to, "confidence": item.confidence, "from": origin}
    return _entry(text, [*(f"{word} {value}" for word, value in details.items() if value), item.id])


def _entry(text: str, details: Iterable[str]) -> str:
    return f"- {_inert(text, _ENTRY_CHARS)} ({_inert(', '.join(details), 250)})"


def _inert(text: str, limit: int) -> str:
    """Claude Code wraps the briefing in a tag, by which our parser knows to skip it. No note may close that tag."""
    return one_line(text, limit).replace("-reminder>", "-reminder›").replace("-hook>", "-hook›")


def _length(line: str) -> int:
    """A line's length with its line end, in UTF-16 units, which is how Claude Code counts."""
    return len(line.encode("utf-16-le", "replace")) // 2 + 1
