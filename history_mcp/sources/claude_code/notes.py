"""Claude Code's own notes, its "auto memory": where they are, and which project they belong to."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import orjson

from history_mcp.core.errors import SettingsError
from history_mcp.core.files import read_json
from history_mcp.sources.files import open_regular

_CWD = re.compile(rb'"cwd": ?("(?:[^"\\]|\\.){1,4096}")')
_TRANSCRIPTS_TRIED = 5
_BYTES_TRIED = 200_000


class NoteFolders(NamedTuple):
    owners: dict[str, Path | None]  # by folder of notes: its project's folder of transcripts, or None if it is shared
    inputs: list[str]  # the answer holds until one of these files or folders changes


def find_note_folders(roots: list[Path]) -> NoteFolders:
    """Each project's `memory`, and what `autoMemoryDirectory` names in the user's settings or a project's."""
    found = NoteFolders({}, [])
    for root in roots:
        found.inputs.append(str(root))
        _add_named(found, root.parent / "settings.json", None)
        with suppress(OSError):
            for folder in sorted(filter(os.path.isdir, root.iterdir())):
                found.owners[str(folder / "memory")] = folder
                if not Path(project := project_in(folder)).is_absolute():
                    found.inputs.append(str(folder))  # a transcript may yet tell
                    continue
                for name in ("settings.json", "settings.local.json"):
                    _add_named(found, Path(project, ".claude", name), folder)
    return found


def _add_named(found: NoteFolders, settings: Path, owner: Path | None) -> None:
    if "\0" in str(settings):
        return
    found.inputs.append(str(settings))
    with suppress(SettingsError):  # Claude Code ignores such a file too
        named = read_json(settings)[1].get("autoMemoryDirectory")
        if isinstance(named, str) and named.startswith(("/", "~/")) and "\0" not in named:
            folder = os.path.normpath(os.path.expanduser(named))  # noqa: PTH111 - never raises
            found.owners[folder] = owner if found.owners.get(folder, owner) == owner else None


def project_in(folder: Path) -> str:
    """The path that a project folder's transcripts name, or else its encoded name: notes outlive transcripts."""
    with suppress(OSError, orjson.JSONDecodeError):
        for transcript in islice(filter(Path.is_file, folder.glob("*.jsonl")), _TRANSCRIPTS_TRIED):
            with open_regular(transcript) as file:
                if found := _CWD.search(file.read(_BYTES_TRIED)):
                    return str(orjson.loads(found[1]))
    return folder.name
