"""The plain settings, each with the function that reads its value from a flag, a variable or `config.toml`.

A function raises ValueError with the end of a sentence that begins "NAME cannot be used: ".
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

from history_mcp.core.model import SourceName

SemanticMode = Literal["auto", "on", "off"]
WatcherMode = Literal["auto", "poll"]

_TRUE, _FALSE = ("true", "1", "yes", "on", "t", "y"), ("false", "0", "no", "off", "f", "n")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("it should be text in quotes")
    return value


def _path(value: object) -> str:
    if not isinstance(value, str | Path):
        raise ValueError("it should be a path in quotes")
    # In double quotes, TOML reads "C:\temp\new" as holding a tab and a line break.
    if re.search(r"[\0\b\t\n\f\r]", str(value).rstrip()):
        raise ValueError("it holds a NUL, tab or line break; write a path with backslashes in single quotes")
    return str(value)


def _list_of(read: Callable[[object], str]) -> Callable[[object], tuple[str, ...]]:
    def read_list(value: object) -> tuple[str, ...]:
        items = [value] if isinstance(value, str | Path) else value
        if not isinstance(items, list | tuple):
            raise ValueError("it should be a list, such as ['one', 'two']")
        return tuple(map(read, items))

    return read_list


def _choice(value: object, choices: tuple[str, ...]) -> str:
    if (word := str(value).strip().lower()) not in choices:
        raise ValueError(f"it should be {', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}")
    return word


def _semantic_mode(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else _choice(value, get_args(SemanticMode))


def _switch(value: object) -> bool:
    if (word := str(value).strip().lower()) not in _TRUE + _FALSE:
        raise ValueError("it should be true or false")
    return word in _TRUE


def _weight(value: object) -> float:
    with suppress(ValueError):
        if 0 <= (weight := float(str(value))) <= 100:
            return weight
    raise ValueError("it should be a number from 0 to 100")


def _source_names(value: object) -> tuple[str, ...]:
    """A list of names, or one text with commas between them."""
    known, items = get_args(SourceName), value if isinstance(value, list | tuple) else [value]
    text = re.sub(r"claude[ _.]+(code|ai)\b", r"claude-\1", ",".join(map(str, items)).lower())
    names = [name.removesuffix("-cli") for name in re.findall(r"[^\s,;:\[\]'\"]+", text)]
    for name in names:
        if name not in known:
            raise ValueError(f"there is no source {name[:40]!r}; the sources are {', '.join(known)}")
    return tuple(name for name in known if name in names)


READERS: dict[str, Callable[[object], Any]] = {
    "index": _path,
    "roots": _list_of(_path),
    "sources": _source_names,
    "semantic": _semantic_mode,
    "model": _path,
    "archive": _switch,
    "exclude_projects": _list_of(_path),
    "secret_patterns": _list_of(_text),
    "watcher": lambda value: _choice(value, get_args(WatcherMode)),
    "keyword_weight": _weight,
    "meaning_weight": _weight,
    "recency_weight": _weight,
}
