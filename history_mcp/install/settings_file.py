"""Editing Claude Code's settings.json so that all else in it survives, and the edit can be taken back."""

import copy
import difflib
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from history_mcp.core.encoding import decode_text
from history_mcp.core.errors import SettingsError
from history_mcp.core.files import read_json, write_file
from history_mcp.install.backups import back_up, backups_of


class SettingsFile:
    """Changes are made in memory, can be shown with `diff`, and reach the disk with `save`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._data, self._before = read_json(path)
        self.values = copy.deepcopy(self._before)

    @property
    def changed(self) -> bool:
        return self.values != self._before

    def add(self, keys: Sequence[str], items: Sequence[Any]) -> None:
        """Append to the list at these keys each item that it lacks."""
        holder: Any = self.values
        for depth, key in enumerate(keys, 1):
            shape = list if depth == len(keys) else dict
            if holder.get(key) is None:
                holder[key] = shape()
            if not isinstance(holder := holder[key], shape):
                expected = "a list" if shape is list else "an object"
                raise SettingsError(f"{self.path}: {'.'.join(keys[:depth])} is not {expected}; mend it first.")
        holder += [item for item in items if item not in holder]

    def remove(self, keys: Sequence[str], is_ours: Callable[[Any], bool]) -> None:
        """Take our items out of the list at these keys, with any list or object that this leaves empty."""
        holders: list[Any] = [self.values]
        for key in keys:
            holders.append(holders[-1].get(key) if isinstance(holders[-1], dict) else None)
        items = holders.pop()
        if not isinstance(items, list) or not any(map(is_ours, items)):
            return
        items[:] = [item for item in items if not is_ours(item)]
        for holder, key in reversed(list(zip(holders, keys, strict=True))):
            if not holder[key]:
                del holder[key]

    def diff(self) -> list[str]:
        """The changed lines, without the lines around them, which may hold API keys."""
        before, after = (self._text(values).splitlines() for values in (self._before, self.values))
        plain_before, plain_after = ([line.rstrip(",") for line in lines] for lines in (before, after))
        lines = []
        matcher = difflib.SequenceMatcher(None, plain_before, plain_after)
        for kind, start, end, new_start, new_end in matcher.get_opcodes():
            if kind != "equal":
                lines += [f"- {line}" for line in before[start:end]]
                lines += [f"+ {line}" for line in after[new_start:new_end]]
        return lines

    def save(self) -> Path | None:
        """Write any change, and return the backup of what was there. Raises SettingsError."""
        if not self.changed:
            return None
        try:
            data = self._earlier_form() or self._encoded()
            if read_json(self.path)[0] != self._data:
                raise SettingsError(f"{self.path} has changed meanwhile, and was left alone; run this again.")
            if self._data is not None and not self.path.stat().st_mode & 0o200:
                raise SettingsError(f"{self.path} is read-only; make it writable, or edit it as --dry-run shows.")
            if not self.values and not backups_of(self.path) and not self.path.is_symlink():
                self.path.unlink()  # we made it, and it holds nothing else
                return None
            backup = None if self._data is None else back_up(self.path)
            write_file(self.path, data)
        except OSError as error:
            raise SettingsError(f"{self.path} cannot be written ({error.strerror}); check its folder.") from error
        return backup

    def _earlier_form(self) -> bytes | None:
        """A backup that says the same, so that undoing gives back the user's own layout."""
        for backup in backups_of(self.path):
            with suppress(SettingsError):
                data, values = read_json(backup)
                if _without_empties(values, self._before) == _without_empties(self.values, self._before):
                    return data
        return None

    def _text(self, values: dict[str, Any]) -> str:
        indent = re.search(r'\n([ \t]+)"', decode_text(self._data or b""))
        try:
            return json.dumps(values, indent=indent[1] if indent else 2, ensure_ascii=False, allow_nan=False) + "\n"
        except ValueError as error:
            raise SettingsError(f"{self.path} holds a number that JSON does not allow; mend it first.") from error

    def _encoded(self) -> bytes:
        line_end = "\r\n" if b"\r\n" in (self._data or b"") else "\n"
        # The handler writes a lone surrogate as the JSON escape that it was read from.
        return self._text(self.values).replace("\n", line_end).encode(errors="backslashreplace")


def _without_empties(value: Any, current: Any) -> Any:
    """Leaves out an empty list or object that is now filled: `remove` cannot know that it was there before `add`."""
    if not (isinstance(value, dict) and isinstance(current, dict)):
        return value
    inner = {key: _without_empties(item, current.get(key)) for key, item in value.items()}
    return {key: item for key, item in inner.items() if item not in ({}, [], None) or not current.get(key)}
