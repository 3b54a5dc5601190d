"""JSON values from bytes: fields of the wrong type are empty, and a huge value takes little memory."""

import json
import re
from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import Any, Self

import orjson

Record = dict[str, Any]

LARGE_BYTES = 4 << 20  # a larger value is taken apart rather than parsed whole, which can cost ten times its size
_PIECE_BYTES = 1 << 20
_MAX_LARGE_DEPTH = 16
_MAX_IDENTIFIER_CHARS = 200
_MEMBERS_KEPT_AT_EACH_END = 20_000
# Restated results, progress, images and snapshots: nothing is read from these when they are large.
_BULK = frozenset({"toolUseResult", "data", "normalizedMessages", "snapshot", "base64"})

# For `match_long`.
STRING = rb'"(?:[^"\\]|\\.)*"'
_NEXT_BRACKET = rb'(?:[^"{}\[\]]|' + STRING + rb")*[{}\[\]]"
# Whole characters only: an escape, a surrogate pair or a UTF-8 sequence is never divided.
_CHARACTERS = rb"(?:[^\\]|\\[^u]|\\u(?:[^dD]...|[dD][^89abAB]..|[dD][89abAB]..(?:\\u....|[^\\]|\\[^u])))*"

_SCALAR = re.compile(rb"[\w.+-]+")
_SPACE = re.compile(rb"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")


class LongText(str):
    """A string too long to hold twice. As a `str` it holds only the start of the text; `pieces` gives all of it."""

    _source: tuple[bytes, int, int]

    @classmethod
    def within(cls, data: bytes, start: int, end: int) -> Self:
        text = cls(next(_decode_pieces(data, start, end)))
        text._source = data, start, end
        return text


def pieces(text: str) -> Iterator[str]:
    """All of a string from a record, in parts of a manageable size."""
    return _decode_pieces(*text._source) if isinstance(text, LongText) else iter((text,))


def string(value: object) -> str:
    """A field that should be a string; empty if it is anything else."""
    return value if isinstance(value, str) else ""


def identifier(value: object) -> str:
    """A field that should be a short string; empty if it is anything else."""
    return value if type(value) is str and len(value) <= _MAX_IDENTIFIER_CHARS else ""


def integer(value: object) -> int:
    """A field that should be a whole number; 0 if it is anything else."""
    return value if type(value) is int else 0


def mapping(value: object) -> Record:
    """A field that should be an object; empty if it is anything else."""
    return value if isinstance(value, dict) else {}


def objects_in(value: object) -> list[Record]:
    """The objects in a field that should be a list of them."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def texts_in(value: object) -> list[str]:
    """The texts in a field that is a string, or a list of strings and of blocks with a `text`."""
    items = value if isinstance(value, list) else [value]
    found = (item.get("text") if isinstance(item, dict) else item for item in items)
    return [text for text in found if isinstance(text, str)]


def load(data: bytes) -> Any:
    """One value, free of surrogates. Raises ValueError, or RecursionError when it is nested too deeply."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # JavaScript writes halves of surrogate pairs, and Copilot has written raw line ends inside strings.
        value = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


def load_at(data: bytes, start: int, depth: int = 0) -> tuple[Any, int]:
    """The value that begins at `start`, however large, and where it ends. Raises like `load`."""
    if end := _end_of_value(data, start, start + LARGE_BYTES):
        return load(data[start:end]), end
    opener = data[start : start + 1]
    if opener == b'"' and (end := _end_of_value(data, start, len(data))):
        return LongText.within(data, start + 1, end - 1), end
    if opener not in (b"{", b"[") or len(data) - start <= LARGE_BYTES:
        raise ValueError("not a JSON value")
    if depth > _MAX_LARGE_DEPTH:
        raise RecursionError
    return _load_members(data, start, depth)


def match_long(pattern: bytes, data: bytes, start: int, limit: int) -> int:
    """Where a match that begins at `start` ends, or 0. RE2 takes no memory for each turn of a group, as `re` does."""
    found = _compiled(pattern).match(data, start, limit)
    return found.end() if found else 0


@cache
def _compiled(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.encoding, options.dot_nl = re2.Options.Encoding.LATIN1, True
    return re2.compile(pattern, options)


def _load_members(data: bytes, start: int, depth: int) -> tuple[Any, int]:
    keyed = data.startswith(b"{", start)
    first: list[tuple[str, Any]] = []
    last: deque[tuple[str, Any]] = deque(maxlen=_MEMBERS_KEPT_AT_EACH_END)
    at, count = start, 0
    while at == start or data.startswith(b",", at):
        at, key, count = at + 1, "", count + 1
        if keyed:
            key_start = _after_space(data, at)
            key_end = match_long(STRING, data, key_start, len(data))
            if not (key_end and data.startswith(b":", colon := _after_space(data, key_end))):
                raise ValueError("a key is missing")
            key, at = load(data[key_start:key_end]), colon + 1
        at = _after_space(data, at)
        if key in _BULK and (end := _end_of_value(data, at, len(data))) > at + _PIECE_BYTES:
            value = None
        else:
            value, end = load_at(data, at, depth + 1)
        (first if count <= _MEMBERS_KEPT_AT_EACH_END else last).append((key, value))
        at = _after_space(data, end)
    if not data.startswith(b"}" if keyed else b"]", at):
        raise ValueError("a bracket is missing")
    if left_out := count - len(first) - len(last):
        first.append(("…", f"[… {left_out:,} items left out …]"))
    members = [*first, *last]
    return dict(members) if keyed else [value for _, value in members], at + 1


def _after_space(data: bytes, at: int) -> int:
    return found.end() if (found := _SPACE.match(data, at)) else at


def _end_of_value(data: bytes, start: int, limit: int) -> int:
    """Where the value ends, or 0 if that is not before `limit`."""
    if data.startswith(b'"', start):
        return match_long(STRING, data, start, limit)
    if not data.startswith((b"{", b"["), start):
        found = _SCALAR.match(data, start, limit)
        return found.end() if found else 0
    at, depth = start, 0
    while at := match_long(_NEXT_BRACKET, data, at, limit):
        depth += 1 if data[at - 1] in b"{[" else -1
        if not depth:
            return at
    return 0


def _decode_pieces(data: bytes, start: int, end: int) -> Iterator[str]:
    while start < end:
        stop = min(start + _PIECE_BYTES, end)
        if stop < end:
            stop -= next((back for back in range(4) if data[stop - back] & 0xC0 != 0x80), 0)
            if (whole := match_long(_CHARACTERS, data, start, stop)) > start:
                stop = whole
        try:
            yield load(b'"' + data[start:stop] + b'"')
        except ValueError:  # a broken escape: the words around it are still worth having
            yield data[start:stop].decode(errors="replace")
        start = stop
