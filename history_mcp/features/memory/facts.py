"""facts.yaml: a list of subject, predicate and object, each with the time in which it holds."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date

from history_mcp.core.errors import InputError
from history_mcp.core.model import stable_hash
from history_mcp.core.text import clean, one_line
from history_mcp.features.memory import yaml_text
from history_mcp.features.memory.drafts import MAX_CONTEXT_CHARS
from history_mcp.features.memory.items import FileFault, Item, ItemSection, ParsedFile, ParsedItem
from history_mcp.features.memory.values import folded, parse_day, slug, start_of
from history_mcp.features.memory.yaml_text import Node, Value

MAX_FACTS_BYTES = 5_000_000
MAX_FACTS = 50_000
MAX_PART_CHARS = 2000
DEFAULT_CATEGORY = "fact"
_MOST_TEXT = 4 * MAX_FACTS_BYTES  # once aliases are counted each time they are used
_SHORTEST_SECRET = 7
_PARTS = ("subject", "predicate", "object")
_DATES = ("valid_from", "valid_to")
_DETAILS = ("confidence", "category", "source", "project", "context")


@dataclass(frozen=True)
class Fact:
    subject: str
    predicate: str
    object: str
    valid_from: date | None = None
    valid_to: date | None = None  # the first day on which it no longer holds
    confidence: str = ""
    category: str = ""
    source: str = ""
    project: str = ""
    context: str = ""

    @property
    def id(self) -> str:
        """The id does not depend on `valid_to`, so it stays the same when the fact is closed."""
        return f"fact:{stable_hash(f'{self.topic} {folded(self.object)} {self.valid_from}') % 16**10:010x}"

    @property
    def topic(self) -> str:
        """Equal for facts with the same subject and predicate."""
        return str(stable_hash("\n".join(folded(re.sub("[_-]", " ", part)) for part in (self.subject, self.predicate))))

    @property
    def statement(self) -> str:
        return f"{self.subject} {self.predicate} {self.object}"

    def holds_from(self, day: date) -> bool:
        """Whether the fact has not ended by that day."""
        return self.valid_to is None or self.valid_to > max(day, self.valid_from or day)

    def fields(self) -> dict[str, Value]:
        values: dict[str, Value] = {name: value or "" for name, value in vars(self).items()}
        if re.fullmatch(r"[01](?:\.\d+)?", self.confidence):
            values["confidence"] = float(self.confidence)
        return values


class FactsFile:
    """Facts are closed and added in memory, and `edited` gives the new text. Opening raises FileFault."""

    def __init__(self, text: str) -> None:
        self._text, self._root = text, yaml_text.parse(text)
        self.faults: list[FileFault] = []
        self.facts: list[Fact] = []
        self._nodes: list[Node] = []
        size = 0
        for node in self._entries():
            try:
                found = _facts_in(node)
            except FileFault as fault:
                self.faults.append(fault)
                continue
            self.facts += found
            self._nodes += [node] * len(found)
            size += sum(len(fact.statement + fact.context + fact.source + fact.project) for fact in found)
            if len(self.facts) > MAX_FACTS or size > _MOST_TEXT:
                raise FileFault(node.line, f"more than {MAX_FACTS:,} facts or 20 MB of text; move some to notes")
        self._original = list(self.facts)

    @property
    def changed(self) -> bool:
        return self.facts != self._original

    def close(self, index: int, day: date) -> Fact:
        fact = self.facts[index]
        self.facts[index] = replace(fact, valid_to=max(day, fact.valid_from or day))
        return self.facts[index]

    def edited(self) -> str:
        """Raises FileFault if the text would not read back as intended."""
        text = self._text if self._text.endswith("\n") else self._text + "\n"
        closings = {
            node.start: (node, fact.valid_to)
            for node, old, fact in zip(self._nodes, self._original, self.facts, strict=False)
            if fact.valid_to and fact != old
        }
        edits = [yaml_text.set_value(text, node, "valid_to", day) for node, day in closings.values()]
        if added := self.facts[len(self._original) :]:
            edits += yaml_text.append_to_list(text, self._root, "facts", [fact.fields() for fact in added])
        text = yaml_text.apply(text, edits).removesuffix("\n") + "\n"
        try:
            is_right = [(f.id, f.valid_to) for f in FactsFile(text).facts] == [(f.id, f.valid_to) for f in self.facts]
        except FileFault:
            is_right = False
        if not is_right:
            line = min((node.line for node, _ in closings.values()), default=self._root.line)
            raise FileFault(line, "this cannot be edited safely; give each fact an entry of its own, with no aliases")
        if len(text.encode()) > MAX_FACTS_BYTES:
            raise FileFault(0, "it would grow past 5 MB; move closed facts to another file")
        return text

    def _entries(self) -> list[Node]:
        root = self._root
        listed = root if root.kind != "map" else root.get("facts")
        if listed is None or listed.value or listed.kind == "map":
            raise FileFault((listed or root).line, "a list is expected; write `facts:`, then `- subject: …` for each")
        return [node for node in listed.items if node.kind != "scalar" or node.value]


def read_facts(text: str, path: str, redact: Callable[[str], str]) -> ParsedFile:
    """A faulty entry is reported and left out. Raises FileFault if the file as a whole does not parse."""
    file = FactsFile(text)
    # Of two entries with one id, as when a fact was closed and stated again on one day, the open one counts.
    facts = {fact.id: fact for fact in sorted(file.facts, key=lambda fact: fact.valid_to or date.max)}
    parsed = ParsedFile(faults=[(fault.line, fault.cause) for fault in file.faults])
    for name, written in facts.items():
        fact = masked(written, redact)
        item = Item(
            name,
            "fact",
            one_line(fact.statement, 100),
            slug(fact.category) or DEFAULT_CATEGORY,
            path,
            project=fact.project,
            source=one_line(fact.source, 200),
            fingerprint=fact.topic,
            valid_from=str(fact.valid_from or ""),
            valid_to=str(fact.valid_to or ""),
            confidence=one_line(fact.confidence, 20),
        )
        sections = [ItemSection(f"{' '.join(fact.statement.split())}\n{fact.context}".removesuffix("\n"))]
        parsed.items.append(ParsedItem(item, sections, start_of(fact.valid_from) if fact.valid_from else None))
    return parsed


def masked(fact: Fact, redact: Callable[[str], str]) -> Fact:
    """The object is judged as a value of its predicate: `db password hunter2` is a secret, though no part is one."""
    parts = {name: redact(clean(getattr(fact, name))) for name in (*_PARTS, *_DETAILS)}
    key = "_".join(f"{parts['subject']} {parts['predicate']}".split()).removesuffix("_is") + ": "
    given = parts["object"]
    # In code, `has_password` is a flag. Here it is one only if its value could not be a password.
    if len(given) >= _SHORTEST_SECRET and " " not in given and re.search(r"\d", given):
        key = re.sub(r"[_-](?:has|have|uses?)(?=[_-])", "", key, flags=re.IGNORECASE)
    value = redact(key + given)
    if value.startswith(key) and (value := value.removeprefix(key)) != given:
        parts["object"] = value
        for name in ("context", "source") if len(given) >= _SHORTEST_SECRET else ():
            parts[name] = parts[name].replace(given, value)
    return Fact(valid_from=fact.valid_from, valid_to=fact.valid_to, **parts)


def plain_confidence(text: str) -> str:
    """A share as a decimal, however it was written. A word such as "high" stays."""
    if not (number := re.fullmatch(r"(\d{0,3}[.,]?\d{1,9}) ?(%?)", text)):
        return text
    return f"{float(number[1].replace(',', '.')) / (100 if number[2] else 1):g}"


def _facts_in(node: Node) -> list[Fact]:
    """One entry's facts: several, if its object is a list."""
    if node.kind != "map":
        raise FileFault(node.line, "a fact needs the keys subject, predicate and object")
    listed = node.get("object")
    objects = [item.value.strip() for item in listed.items] if listed and listed.items else [node.text("object")]
    subject, predicate = node.text("subject"), node.text("predicate")
    for name, values in zip(_PARTS, ([subject], [predicate], objects), strict=True):
        if not all(0 < len(value) <= MAX_PART_CHARS for value in values):
            raise FileFault(node.line, f"this fact needs its {name}, of at most {MAX_PART_CHARS:,} characters")
    details = {name: node.text(name)[:MAX_CONTEXT_CHARS] for name in _DETAILS}
    details["confidence"] = plain_confidence(details["confidence"])
    start, end = (_day(node, name) for name in _DATES)
    if start and end and end < start:
        raise FileFault(node.line, "this fact's valid_to is before its valid_from; swap them")
    return [Fact(subject, predicate, value, start, end, **details) for value in objects]


def _day(node: Node, name: str) -> date | None:
    try:
        return parse_day(name, node.text(name))
    except InputError as error:
        raise FileFault((node.get(name) or node).line, str(error)) from None
