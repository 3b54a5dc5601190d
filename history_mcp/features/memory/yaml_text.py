"""Reading YAML with every value as it was typed, and editing it in place, so that all other lines stay as they are.

A library that loads and dumps a whole document would also change the indents and spacing of lines that people wrote.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple

import yaml

from history_mcp.features.memory.items import FileFault

Value = str | float | date

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DEEPEST = 20
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
# What word processors and web pages put in place of spaces. Each becomes one space, so offsets stay right.
_ODD_SPACES = re.compile("[\u00a0\u2007\u202f\u2028\u2029\x85]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


@dataclass(slots=True)
class Node:
    """`start` and `end` are offsets in the text. An alias shares its target's content, which is never expanded."""

    kind: Literal["scalar", "list", "map"]
    start: int
    end: int
    line: int
    value: str = ""  # empty for a null
    items: list["Node"] = field(default_factory=list)
    pairs: dict[str, tuple["Node", "Node"]] = field(default_factory=dict)  # by plain key: the key and its value
    is_flow: bool = False

    def get(self, key: str) -> "Node | None":
        """A key's value, here or in the mappings that `<<` merges in."""
        merged = self.pairs["<<"][1] if "<<" in self.pairs else None
        for holder in (self, *((merged.items[:_DEEPEST] or [merged]) if merged else ())):
            if key in holder.pairs:
                return holder.pairs[key][1]
        return None

    def text(self, key: str) -> str:
        """A key's value as text, or empty. Raises FileFault if it is a list or a mapping."""
        node = self.get(key)
        if node and node.kind != "scalar":
            raise FileFault(node.line, f"{key} must be one value; put it in quotes")
        return node.value.strip() if node else ""


class TextEdit(NamedTuple):
    start: int
    end: int
    text: str


def parse(text: str, first_line: int = 1) -> Node:
    """The one document in a text; a null if it has none. Raises FileFault."""
    plain = _ODD_SPACES.sub(" ", text)
    if odd := _UNPRINTABLE.search(plain):
        raise FileFault(first_line + text.count("\n", 0, odd.start()), "not valid YAML; remove the control character")
    builder = _NodeBuilder(plain, first_line)
    try:
        documents = list(builder.documents())
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed only later, and a key with no colon on the next line.
        is_late = error.context_mark and re.search("quoted|flow|simple key", error.context or "")
        mark = error.context_mark if is_late else error.problem_mark
        place = mark.index if mark else 0
        cause = f"not valid YAML ({error.problem}); {_advice(text[place - _column(text, place) : place + 3])}"
        raise FileFault(first_line + text.count("\n", 0, place), cause) from None
    if len(documents) > 1:
        raise FileFault(documents[1].line, "a second YAML document begins here; remove the --- above it")
    return documents[0] if documents else Node("scalar", len(text), len(text), first_line)


def apply(text: str, edits: list[TextEdit]) -> str:
    """The text after the edits. Insertions at one offset keep their order."""
    pieces, done = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit.start):
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def set_value(text: str, mapping: Node, key: str, value: Value) -> TextEdit:
    if key in mapping.pairs:
        old = mapping.pairs[key][1]
        return TextEdit(old.start, old.end, f" {scalar(value)}" if text[old.start - 1] == ":" else scalar(value))
    keys, values = zip(*mapping.pairs.values(), strict=True)
    if mapping.is_flow:
        return TextEdit(values[-1].end, values[-1].end, f", {key}: {scalar(value)}")
    end = _line_end(text, mapping.end)
    return TextEdit(end, end, f"\n{' ' * _column(text, keys[0].start)}{key}: {scalar(value)}")


def append_to_list(text: str, root: Node, key: str, mappings: list[dict[str, Value]]) -> list[TextEdit]:
    """Add to the list that the root is, or has under this key, in the style that it is written in."""
    target = root if root.kind == "list" else root.get(key)
    if target is None:  # the text has only comments
        end = len(text.rstrip("\n"))
        return [TextEdit(end, end, ("\n" if end else "") + f"{key}:{_block_items(mappings, '  - ')}")]
    if root.is_flow or (target.is_flow and target.items):
        added = ", ".join("{" + ", ".join(lines(mapping)) + "}" for mapping in mappings)
        end = target.items[-1].end if target.items else target.end - 1
        return [TextEdit(end, end, f", {added}" if target.items else added)]
    end = _line_end(text, target.end)
    if not target.items:
        start = len(text[: target.start].rstrip(" "))
        return [TextEdit(start, target.end, ""), TextEdit(end, end, _block_items(mappings, "  - "))]
    dash = " " * _column(text, text.rindex("-", 0, target.items[0].start)) + "- "
    # Comments that are indented under the last item are about it.
    while comment := re.compile(rf"\n {{{len(dash)},}}+#[^\n]*+").match(text, end):
        end = comment.end()
    return [TextEdit(end, end, _block_items(mappings, dash))]


def lines(mapping: Mapping[str, Value]) -> list[str]:
    return [f"{key}: {scalar(value)}" for key, value in mapping.items() if value != ""]


def scalar(value: Value) -> str:
    """A value as YAML on one line, quoted wherever any YAML reader would take it for something else."""
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    return yaml.safe_dump([value], default_flow_style=True, default_style=style, allow_unicode=True, width=2**30)[1:-2]


def _advice(line: str) -> str:
    if line.lstrip(" -").startswith("\t"):
        return "indent with spaces, not tabs"
    if line.startswith(("```", "<<<", "===", ">>>")):
        return "remove the code fence or the marks of a merge conflict"
    return "check that line's indent, and put any text with a colon in quotes"


def _block_items(mappings: list[dict[str, Value]], dash: str) -> str:
    return "".join(f"\n{dash}" + f"\n{' ' * len(dash)}".join(lines(mapping)) for mapping in mappings)


def _column(text: str, place: int) -> int:
    return place - text.rfind("\n", 0, place) - 1


def _line_end(text: str, place: int) -> int:
    end = text.find("\n", place)
    return len(text) if end < 0 else end


class _NodeBuilder:
    """Nodes from the parser's events. PyYAML's own composer has no limit on depth."""

    def __init__(self, text: str, first_line: int) -> None:
        self._text, self._first_line = text, first_line
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        self._anchors: dict[str | None, Node] = {}

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and ((node := self._node(event, 0)).kind != "scalar" or node.value):
                yield node

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        assert event.start_mark and event.end_mark
        node = Node("scalar", event.start_mark.index, event.end_mark.index, self._first_line + event.start_mark.line)
        if isinstance(event, yaml.AliasEvent):
            if (target := self._anchors.get(event.anchor)) is None:
                raise FileFault(node.line, "a value that starts with * names no anchor; put it in quotes")
            node.kind, node.value, node.items, node.pairs = target.kind, target.value, target.items, target.pairs
            return node
        if isinstance(event, yaml.ScalarEvent):
            node.value = "" if not event.style and event.value in _NULLS else event.value
            if event.style in ("|", ">"):
                node.end = node.start + len(self._text[node.start : node.end].rstrip())
        elif depth >= _DEEPEST:
            raise FileFault(node.line, f"nested more than {_DEEPEST} deep; flatten it")
        elif isinstance(event, yaml.CollectionStartEvent):
            self._fill(node, event, depth)
        self._anchors[event.anchor] = node
        return node

    def _fill(self, node: Node, opening: yaml.CollectionStartEvent, depth: int) -> None:
        children = []
        while isinstance(event := next(self._events), yaml.NodeEvent):
            children.append(self._node(event, depth + 1))
        assert event.end_mark
        node.is_flow = bool(opening.flow_style)
        node.end = event.end_mark.index if node.is_flow else children[-1].end
        if isinstance(opening, yaml.SequenceStartEvent):
            node.kind, node.items = "list", children
            return
        node.kind = "map"
        for key, value in zip(children[::2], children[1::2], strict=True):
            plain = re.sub(r"[- ]|(?<=[a-z])(?=[A-Z])", "_", key.value[:100].strip()).lower()
            if node.pairs.setdefault(plain, (key, value))[0] is not key:
                raise FileFault(key.line, "this key is given twice; remove one, or begin a new entry with a dash")
