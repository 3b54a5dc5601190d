"""A note: Markdown, with `name`, `description` and `type` in its front matter."""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from pathlib import PurePath
from typing import NamedTuple

from history_mcp.core.errors import InputError
from history_mcp.core.model import stable_hash
from history_mcp.core.text import clean, one_line
from history_mcp.features.memory import yaml_text
from history_mcp.features.memory.items import FileFault, Item, ItemSection, ParsedFile, ParsedItem
from history_mcp.features.memory.sections import split_sections
from history_mcp.features.memory.values import folded, parse_day, slug, start_of
from history_mcp.features.memory.yaml_text import Node, Value

MAX_NOTE_BYTES = 1_000_000
DEFAULT_CATEGORY = "note"
_FOLDER_CATEGORIES = {"projects": "project", "references": "reference", "notes": "note"}
_OPENING = re.compile(r"\s*+---[^\S\n]*+\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[^\S\n]*+$", re.MULTILINE)
_KEYS = ("name", "title", "description", "type", "category", "project", "source", "retired")
_KEY_LINE = re.compile(rf"^ {{0,4}}({'|'.join(_KEYS)}): (.*)\n", re.MULTILINE)
_EMPTY = Node("map", 0, 0, 1)


class _NoteLayout(NamedTuple):
    """Offsets in a note's text."""

    start: int  # of the front matter
    end: int
    body: int


def read_note(text: str, known: Item, redact: Callable[[str], str]) -> ParsedFile:
    """`known` has what the file's path tells. Faulty front matter is reported, and read as far as it can be."""
    parsed = ParsedFile()
    try:
        head, layout = _front_matter(text)
        values, body = {key: _field(head, key) for key in _KEYS}, text[layout.body :]
    except FileFault as fault:
        parsed.faults.append((fault.line, fault.cause))
        head, (values, body) = _EMPTY, _salvaged(text)
    values = {key: redact(clean(value)) for key, value in values.items()}
    if values.get("retired", "").lower() not in ("", "false", "no"):
        return parsed
    try:
        time = _time(head)
    except FileFault as fault:
        parsed.faults.append((fault.line, fault.cause))
        time = None

    body, description = redact(clean(body)).strip(), values.get("description", "")
    name = values.get("name") or values.get("title")
    sections = [ItemSection(section.text) for section in split_sections(body, ".md")]
    if folded(description.rstrip("…")) not in folded(body):
        sections.insert(0, ItemSection(description))
    if sections or name:
        item = Item(
            known.id,
            "note",
            one_line(name or known.title, 100),
            slug(values.get("type") or values.get("category", "")) or known.category,
            known.path,
            project=known.project or values.get("project", "")[:1000],
            source=one_line(values.get("source", ""), 200),
            fingerprint=fingerprint(body or description),
        )
        parsed.items.append(ParsedItem(item, sections or [ItemSection(item.title)], time))
    return parsed


def category_of_folder(relative: PurePath) -> str:
    """The category of a note that names no type: its subfolder."""
    folder = slug(relative.parts[0]) if len(relative.parts) > 1 else ""
    return _FOLDER_CATEGORIES.get(folder, folder) or DEFAULT_CATEGORY


def fingerprint(body: str) -> str:
    return str(stable_hash(folded(body)))


def new_note(fields: Mapping[str, Value], body: str) -> str:
    return "\n".join(["---", *yaml_text.lines(fields), "---", "", body, ""])


def retired(text: str, today: date) -> str:
    """The note's text with a `retired:` line in its front matter. Raises FileFault."""
    head, layout = _front_matter(text)
    if not layout.body:
        return new_note({"retired": today}, text).removesuffix("\n")
    old = text[layout.start : layout.end]
    if head.pairs:
        new = yaml_text.apply(old, [yaml_text.set_value(old, head, "retired", today)])
    else:
        new = f"{old}retired: {today}\n"
    if yaml_text.parse(new).text("retired") != str(today):
        raise FileFault(head.line, f"its layout cannot be edited safely; add `retired: {today}` by hand")
    return text[: layout.start] + new + text[layout.end :]


def _front_matter(text: str) -> tuple[Node, _NoteLayout]:
    if not (opening := _OPENING.match(text)):
        return _EMPTY, _NoteLayout(0, 0, 0)
    line = text.count("\n", 0, opening.end())
    if not (closing := _CLOSING.search(text, opening.end())):
        raise FileFault(line, "the front matter never ends; add a line of --- below it")
    head = yaml_text.parse(text[opening.end() : closing.start()], line + 1)
    if head.kind == "list" or head.value:
        raise FileFault(head.line, "the front matter must be lines such as `name: …`")
    return head, _NoteLayout(opening.end(), closing.start(), closing.end())


def _salvaged(text: str) -> tuple[dict[str, str], str]:
    """The keys and the body of a note whose front matter is not valid YAML, as with one unquoted colon."""
    if not ((opening := _OPENING.match(text)) and (closing := _CLOSING.search(text, opening.end()))):
        return {}, text
    head = text[opening.end() : closing.start()]
    values = {key: value.strip(" \t\"'") for key, value in reversed(_KEY_LINE.findall(head))}
    return values, _KEY_LINE.sub("", head) + text[closing.end() :]


def _field(head: Node, key: str) -> str:
    """Claude Code files some keys under `metadata`. A list, which other note apps allow, counts as its words."""
    node = head.get(key) or (head.get("metadata") or _EMPTY).get(key)
    if node is None:
        return ""
    return node.value.strip() or ", ".join(item.value[:200] for item in node.items[:20])


def _time(head: Node) -> datetime | None:
    for key in ("updated", "created", "date"):
        if (node := head.get(key)) and node.value:
            try:
                day = parse_day(key, node.value)
            except InputError as error:
                raise FileFault(node.line, str(error)) from None
            return start_of(day) if day else None
    return None
