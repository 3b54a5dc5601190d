"""A call's parts as one small JSON value.

The message's text repeats most of them, so a long part is stored as its place in that text. Defaults are left out.
"""

from dataclasses import fields
from typing import Any

import orjson

from history_mcp.core.evidence import Evidence
from history_mcp.core.parts import NO_PARTS, Edit, Parts, Question, Todo

_SHORTEST_REFERENCE = 20  # characters; a reference to less would be longer than the text itself
_REFERENCE = "@"  # the key of [leading whitespace, start, end, trailing whitespace]
_MEMBER_TYPES = {"edits": Edit, "questions": Question, "todos": Todo, "evidence": Evidence}
_DEFAULTS: dict[object, dict[str, object]] = {
    shape: {field.name: field.default for field in fields(shape)} for shape in (Parts, *_MEMBER_TYPES.values())
}


def pack_parts(parts: Parts, text: str) -> bytes | None:
    return orjson.dumps(_packed(parts, text)) if parts else None


def unpack_parts(data: bytes | None, text: str) -> Parts:
    """`text` must be the text that the parts were packed with."""
    return _unpacked(orjson.loads(data), text, Parts) if data else NO_PARTS


def _packed(value: Any, text: str) -> Any:
    if isinstance(value, str):
        middle = value.strip()
        if len(middle) < _SHORTEST_REFERENCE or (start := text.find(middle)) < 0:
            return value
        before = value[: len(value) - len(value.lstrip())]
        return {_REFERENCE: [before, start, start + len(middle), value[len(before) + len(middle) :]]}
    if isinstance(value, tuple):
        return [_packed(member, text) for member in value]
    if defaults := _DEFAULTS.get(type(value)):
        given = defaults.items()
        return {name: _packed(member, text) for name, default in given if (member := getattr(value, name)) != default}
    return value


def _unpacked(value: Any, text: str, shape: Any) -> Any:
    if isinstance(value, list):
        return tuple(_unpacked(member, text, shape) for member in value)
    if not isinstance(value, dict):
        return value
    if _REFERENCE in value:
        before, start, end, after = value[_REFERENCE]
        return before + text[start:end] + after
    return shape(**{name: _unpacked(member, text, _MEMBER_TYPES.get(name)) for name, member in value.items()})
