"""Backups of the user's files that we edit."""

import itertools
import os
from pathlib import Path

from history_mcp.core.files import write_file
from history_mcp.core.settings import APP_NAME


def backups_of(path: Path) -> list[Path]:
    """Our backups of a file, newest first."""
    found = (other for other in path.parent.glob(f"*.{APP_NAME}-*.bak") if other.name.startswith(f"{path.name}."))
    return sorted(found, key=lambda backup: (len(backup.name), backup.name), reverse=True)


def back_up(path: Path) -> Path:
    """A copy beside the file. No earlier backup is ever overwritten, and none is made twice."""
    data = path.read_bytes()
    for backup in backups_of(path):
        if backup.read_bytes() == data:
            return backup
    names = (path.with_name(f"{path.name}.{APP_NAME}-{number}.bak") for number in itertools.count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    write_file(backup, data)
    return backup
