"""Finding the files of notes and facts. Paths are plain text here, since there may be thousands at each answer."""

# ruff: noqa: PTH111, PTH112, PTH113, PTH116, PTH118, PTH120

import os
from collections.abc import Iterable

from history_mcp.indexer.repositories import repository_of

STORE_NAME = "memory.sqlite3"
# The groups that files belong to. Each collection is a further one, under its own name.
NOTES, FACTS, CLAUDES = ":notes", ":facts", ":claude"
NOTE_ENDINGS = (".md", ".markdown")
OWN_GROUPS = (FACTS, NOTES, CLAUDES)
UNREADABLE = "unreadable"  # the stamp of a folder that cannot be listed
_DEEPEST = 12


def stamp(path: str | os.PathLike[str]) -> str:
    """A file's size and times, which differ after any write. Empty if there is no such file."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError:
        return UNREADABLE
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def scan_file(path: str) -> dict[str, str]:
    return {path: found} if (found := stamp(path)) else {}


def scan_notes(folder: str) -> dict[str, str]:
    """Markdown files at any depth. Links are followed, but no folder is entered twice."""
    found: dict[str, str] = {}
    entered: set[str] = set()
    waiting = [(folder, 0)]
    for path, depth in waiting:
        if depth <= _DEEPEST and (real := os.path.realpath(path)) not in entered:
            entered.add(real)
            waiting += [(inner, depth + 1) for inner in sorted(_list_notes(path, found))]
    return found


def scan_claudes(folders: Iterable[str]) -> dict[str, str]:
    """Claude Code's own notes."""
    found: dict[str, str] = {}
    for folder in folders:
        _list_notes(folder, found)
    return found


def project_of(folder: str) -> str:
    """The main checkout of the repository that a folder is in, or else the folder itself."""
    path, home = folder, os.path.expanduser("~")
    while path != home and path != os.path.dirname(path):
        link = os.path.join(path, ".git")
        if os.path.isdir(link):
            return path
        if os.path.isfile(link):
            return repository_of(path)
        path = os.path.dirname(path)
    return folder


def _list_notes(folder: str, found: dict[str, str]) -> list[str]:
    """Add the stamps of a folder's notes to `found`, and return its subfolders."""
    folders = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith("."):
                    continue
                if entry.name.lower().endswith(NOTE_ENDINGS) and not entry.is_dir(follow_symlinks=False):
                    found |= scan_file(entry.path)
                elif os.path.isdir(entry):
                    folders.append(entry.path)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError:
        found[folder] = UNREADABLE
    return folders
