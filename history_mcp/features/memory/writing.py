"""Writing drafts to the notes and the facts file, under one lock."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from datetime import date
from itertools import count
from pathlib import Path
from typing import Literal

from history_mcp.core.encoding import encode_like
from history_mcp.core.errors import HistoryError, InputError, NotFoundError
from history_mcp.core.files import write_file
from history_mcp.core.text import clean, one_line
from history_mcp.features.memory import facts, notes, scan
from history_mcp.features.memory.drafts import MAX_CONTEXT_CHARS, Draft
from history_mcp.features.memory.facts import MAX_FACTS_BYTES, MAX_PART_CHARS, Fact, FactsFile
from history_mcp.features.memory.files import locked_folders, read_bytes, text_of
from history_mcp.features.memory.items import FileFault, Item
from history_mcp.features.memory.mirror import Mirror
from history_mcp.features.memory.results import ItemName, Remembered
from history_mcp.features.memory.values import checked_name, folded, parse_day, slug
from history_mcp.masking import MARK

_NAME_WORDS = 8


def remember_all(mirror: Mirror, drafts: Sequence[Draft], project: str) -> list[Remembered]:
    """Save the drafts. Nothing is written unless all of them can be. Raises HistoryError."""
    mirror.follow_settings()
    parser = mirror.parser
    checked = [_checked(draft, parser.redact) for draft in drafts]
    folders = [parser.options.notes]
    if any(draft.touches_facts for draft in checked):  # a team's facts may lie where this user cannot write
        folders.append(parser.options.facts.resolve().parent)
    try:
        with locked_folders(*folders):
            batch = _PendingWrites(mirror, project and parser.redact(clean(scan.project_of(project))))
            outcomes = [batch.add(draft) for draft in checked]
            batch.write()
    except OSError as error:
        place = error.filename or parser.options.notes
        raise HistoryError(
            f"{place} cannot be written ({error.strerror}); check permissions and free space."
        ) from error
    return [
        replace(outcome, masked=str(new).count(MARK) > str(old).count(MARK))
        for outcome, old, new in zip(outcomes, drafts, checked, strict=True)
    ]


def _checked(draft: Draft, redact: Callable[[str], str]) -> Draft:
    """The draft, masked and tidied. Raises InputError."""
    texts = {}
    for name in (field.name for field in fields(Draft) if field.type is str):
        text, limit = getattr(draft, name), MAX_CONTEXT_CHARS if name == "context" else MAX_PART_CHARS
        if len(text) > limit:
            raise InputError(f"{name} has {len(text):,} characters; shorten it to {limit:,}, or ingest it as a file.")
        text = redact(clean(text)).strip()
        texts[name] = text if name in ("context", "replaces") else " ".join(text.split())
    draft = Draft(supersede=draft.supersede, **texts)
    if draft.is_fact:
        if lacking := [name for name in ("subject", "predicate", "object") if not texts[name]]:
            raise InputError(f"A fact needs subject, predicate and object; add {' and '.join(lacking)}.")
        fact = Fact(draft.subject, draft.predicate, draft.object, source=draft.source, context=draft.context)
        fact = facts.masked(fact, redact)
        draft = replace(draft, object=fact.object, source=fact.source, context=fact.context)
    elif draft.supersede or draft.valid_from or draft.valid_to or draft.confidence:
        raise InputError("Dates, confidence and supersede are for facts; add subject, predicate and object.")
    elif not (draft.context or draft.replaces):
        raise InputError("There is nothing to remember; give some text, or a fact's subject, predicate and object.")
    confidence = facts.plain_confidence(draft.confidence.lower())
    if not re.fullmatch(r"|high|medium|low|1|0(?:\.\d+)?", confidence):
        raise InputError("confidence must be a number from 0 to 1, or high, medium or low.")
    return replace(draft, confidence=confidence, category=draft.category and checked_name("category", draft.category))


class _PendingWrites:
    """Changes held in memory, under the lock, until `write`."""

    def __init__(self, mirror: Mirror, project: str) -> None:
        self._mirror, self._options, self._project = mirror, mirror.parser.options, project
        self._today = date.today()
        mirror.sync_own_within()
        stored = mirror.store.storage.conversations().values()
        self._notes = {each.id: Item.of(each) for each in stored if each.id.startswith(("note:", "claude:"))}
        self._new: dict[Path, bytes] = {}
        self._retired: dict[Path, bytes] = {}
        self._before: dict[Path, bytes] = {}
        self._facts: FactsFile | None = None

    def add(self, draft: Draft) -> Remembered:
        if draft.touches_facts:
            self._open_facts()
        replaced = self._find(draft.replaces) if draft.replaces else None
        if draft.is_fact:
            outcome = self._add_fact(draft, replaced)
        elif draft.context:
            outcome = self._add_note(draft, replaced)
        else:
            assert replaced
            return Remembered("retired", self._retire(replaced, self._today), replaced.path)
        if replaced and replaced.id not in (outcome.entry.id, *(entry.id for entry in outcome.retired)):
            return replace(outcome, retired=(*outcome.retired, self._retire(replaced, self._start(draft))))
        return outcome

    def write(self) -> None:
        """New files are written first, so a crash may leave both an entry and its replacement, but never neither."""
        writes = dict(self._new)
        if self._facts and self._facts.changed:
            with _refusing(path := self._options.facts):
                writes[path] = encode_like(self._before[path], self._facts.edited())
        writes |= self._retired
        for path in writes.keys() & self._before.keys():
            if path.exists() and not path.stat().st_mode & 0o200:
                raise FileFault(0, "it is read-only; make it writable").refusal(path)
            if self._read(path) != self._before[path]:  # an editor takes no lock
                raise FileFault(0, "it changed just now; try again").refusal(path)
        for path, data in writes.items():
            write_file(path, data)
        self._mirror.sync_paths(scan.FACTS, [str(self._options.facts)])
        self._mirror.sync_paths(scan.NOTES, list(map(str, self._new | self._retired)))

    def _add_note(self, draft: Draft, replaced: Item | None) -> Remembered:
        category = draft.category or (replaced.category if replaced else "") or notes.DEFAULT_CATEGORY
        fingerprint = notes.fingerprint(draft.context)
        for item in self._notes.values():
            applies = item.project in ("", self._project) or not self._project or item.category == "feedback"
            if item.fingerprint == fingerprint and applies and item is not replaced:
                return Remembered("duplicate", ItemName(item.id, item.title), item.path)
        first_line = draft.context.lstrip("#> ").partition("\n")[0]
        name = draft.name or one_line(" ".join(first_line.split()[:_NAME_WORDS]), 100)
        path = self._free_path(category, slug(name) or "note")
        head = {"name": name, "description": draft.description or one_line(draft.context, 150), "type": category}
        project = replaced.project if replaced else self._project
        details = {"source": draft.source, "project": project, "replaces": draft.replaces}
        self._new[path] = notes.new_note({**head, "created": self._today, **details}, draft.context).encode()
        note_id = self._mirror.parser.note_id(path)
        self._notes[note_id] = Item(
            note_id, "note", name, category, str(path), project=project, fingerprint=fingerprint
        )
        return Remembered("saved", ItemName(note_id, name), str(path))

    def _add_fact(self, draft: Draft, replaced: Item | None) -> Remembered:
        file, start = self._open_facts(), self._start(draft)
        end = _day("valid_to", draft.valid_to)
        if end and draft.valid_from and end < start:
            raise InputError("valid_to is before valid_from; swap them.")
        since = None if end and end <= start and not draft.valid_from else start
        details = (draft.confidence, draft.category, draft.source, self._project, draft.context)
        new = Fact(draft.subject, draft.predicate, draft.object, since, end, *details)
        topic = new.topic
        same_topic = {at: fact for at, fact in enumerate(file.facts) if fact.topic == topic}
        same = next((fact for fact in same_topic.values() if _restates(new, fact, start, replaced)), None)
        same_topic = {at: fact for at, fact in same_topic.items() if fact is not same and fact.holds_from(start)}
        closing = [at for at, fact in same_topic.items() if draft.supersede or (replaced and replaced.id == fact.id)]
        retired = tuple(self._entry(file.close(at, start)) for at in closing)
        others = tuple(self._entry(fact) for at, fact in same_topic.items() if at not in closing)
        if not same:
            file.facts.append(new)
        action: Literal["saved", "duplicate"] = "duplicate" if same else "saved"
        return Remembered(action, self._entry(same or new), str(self._options.facts), retired, others)

    def _find(self, name: str) -> Item:
        if name.startswith("fact:"):
            for fact in self._open_facts().facts:
                if fact.id == name and fact.holds_from(self._today):
                    return Item(
                        name, "fact", self._entry(fact).title, "", str(self._options.facts), project=fact.project
                    )
        elif name.startswith("claude:"):
            raise InputError("That note is Claude Code's own, which is never written from here; edit its file.")
        elif item := self._notes.get(name) or self._notes.get(f"note:{name}"):
            return item
        raise NotFoundError(f"No current note or fact has the id {one_line(name, 80)!r}; recall shows each one's id.")

    def _retire(self, item: Item, day: date) -> ItemName:
        if item.kind == "fact":
            file = self._open_facts()
            for at in [at for at, fact in enumerate(file.facts) if fact.id == item.id and fact.holds_from(day)]:
                file.close(at, day)
            return ItemName(item.id, item.title)
        paths = [*map(Path, self._mirror.known(scan.NOTES)), *self._new]
        path = self._inside(next(path for path in paths if self._mirror.parser.note_id(path) == item.id))
        if not self._new.pop(path, None):
            data = self._before[path] = self._read(path)
            with _refusing(path):
                self._retired[path] = encode_like(data, notes.retired(text_of(data), self._today))
        del self._notes[item.id]
        return ItemName(item.id, item.title)

    def _open_facts(self) -> FactsFile:
        if self._facts is None:
            path = self._options.facts
            data = self._before[path] = self._read(path)
            with _refusing(path):
                file = FactsFile(text_of(data))
            if file.faults:
                raise file.faults[0].refusal(path)
            self._facts = file
        return self._facts

    def _free_path(self, category: str, stem: str) -> Path:
        folder = self._options.notes / category
        paths = (folder / f"{stem}{f'-{number}' if number > 1 else ''}.md" for number in count(1))
        return self._inside(next(path for path in paths if not os.path.lexists(path) and path not in self._new))

    def _inside(self, path: Path) -> Path:
        if not Path(os.path.realpath(path)).is_relative_to(self._options.notes.resolve()):
            raise FileFault(0, "a link leads it out of the notes folder; choose another category").refusal(path)
        return path

    def _read(self, path: Path) -> bytes:
        with _refusing(path), suppress(FileNotFoundError):
            return read_bytes(path, MAX_FACTS_BYTES)
        return b""

    def _start(self, draft: Draft) -> date:
        return _day("valid_from", draft.valid_from) or self._today

    def _entry(self, fact: Fact) -> ItemName:
        return ItemName(fact.id, one_line(facts.masked(fact, self._mirror.parser.redact).statement, 200))


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except FileFault as fault:
        raise fault.refusal(path) from None


def _restates(new: Fact, old: Fact, start: date, replaced: Item | None) -> bool:
    """Whether a new fact says only what an old one with the same subject and predicate says."""
    if folded(old.object) != folded(new.object) or (replaced and replaced.id == old.id):
        return False
    holds = old.holds_from(start) and (old.valid_from or start) <= max(start, date.today())
    return (holds and new.valid_to is None) or (old.id, old.valid_to) == (new.id, new.valid_to)


def _day(name: str, text: str) -> date | None:
    try:
        return parse_day(name, text, relative=True)
    except InputError as error:
        raise InputError(f"{error}.") from None
