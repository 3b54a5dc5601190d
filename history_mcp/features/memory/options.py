"""What the user has set: the `[memory]` table, and collections.json, which lists what was ingested."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from history_mcp.core.errors import SettingsError
from history_mcp.core.files import read_json, write_file
from history_mcp.core.locking import locked
from history_mcp.core.settings import Settings, make_private_folder
from history_mcp.features.memory.items import OWN_COLLECTION
from history_mcp.features.memory.values import slug

DEFAULT_CATEGORY = "document"


class MemoryOptions(NamedTuple):
    enabled: bool
    notes: Path
    facts: Path
    allowed_folders: tuple[Path, ...]


class MemoryTable(BaseModel):
    enabled: bool = False
    notes: str = ""
    facts: str = ""
    allowed_folders: list[str] | str = []


def load_options(settings: Settings) -> MemoryOptions:
    """Relative paths start from the home folder. Raises SettingsError."""

    def located(path: str | Path) -> Path:
        return Path(os.path.normpath(settings.home / os.path.expanduser(path)))  # noqa: PTH111 - never raises

    given = settings.section("memory", MemoryTable)
    notes = located(given.notes or "notes")
    allowed = [given.allowed_folders] if isinstance(given.allowed_folders, str) else given.allowed_folders
    return MemoryOptions(
        given.enabled, notes, located(given.facts or notes / "facts.yaml"), tuple(map(located, filter(None, allowed)))
    )


class IngestedPath(NamedTuple):
    """A folder or a single file, by its real path."""

    path: str
    category: str


def collections_path(home: Path) -> Path:
    return home / "collections.json"


def read_collections(home: Path) -> dict[str, list[IngestedPath]]:
    """Raises SettingsError."""
    path = collections_path(home)
    try:
        collections = {
            name: [
                IngestedPath(os.path.normpath(home / tree["path"]), slug(tree.get("category", "")) or DEFAULT_CATEGORY)
                for tree in trees
            ]
            for name, trees in read_json(path)[1].items()
        }
    except (TypeError, KeyError, AttributeError):
        raise SettingsError(f'{path} was left alone: write each collection as "name": [{{"path": "…"}}].') from None
    if any(name != slug(name) or name in ("", OWN_COLLECTION) for name in collections):
        raise SettingsError(f"{path} was left alone: name collections in lower-case letters, digits and hyphens.")
    return collections


@contextmanager
def editing_collections(home: Path) -> Iterator[dict[str, list[IngestedPath]]]:
    make_private_folder(home)
    with locked(collections_path(home).with_suffix(".lock")):
        yield (collections := read_collections(home))
        values = {name: [tree._asdict() for tree in trees] for name, trees in sorted(collections.items()) if trees}
        text = json.dumps(values, indent=2, ensure_ascii=False) + "\n"
        write_file(collections_path(home), text.encode(errors="backslashreplace"))
