"""Opening files that belong to another program."""

import errno
import os
import sqlite3
import stat
from pathlib import Path
from typing import BinaryIO

from history_mcp.core.system import open_shared
from history_mcp.sources.jsontext import Record, load, mapping

_MAX_SIDECAR_BYTES = 16 << 20
_MAX_OBJECT_BYTES = 256 << 20
_BUSY_SECONDS = 1.0


def open_regular(path: str | Path, *, follow_links: bool = True) -> BinaryIO:
    """Open for reading, without blocking us or the file's owner. Raises OSError for a FIFO, a device or a folder."""
    extra = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOCTTY", 0)
    if not follow_links:
        extra |= getattr(os, "O_NOFOLLOW", 0)
    file = open(path, "rb", opener=lambda name, flags: open_shared(name, flags | extra))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "not a regular file", str(path))
    return file


def open_database(path: Path) -> sqlite3.Connection:
    """Open another program's SQLite file so that it is never changed, and its owner never has to wait for long.

    Raises OSError or sqlite3.Error.
    """
    # Only SQLite may open the file: closing any other descriptor would drop this process's locks on it.
    if not stat.S_ISREG((path := path.resolve()).stat().st_mode):
        raise OSError(errno.EINVAL, "not a regular file", str(path))
    # Even to read, SQLite may make a log beside a file that has none. Nobody is writing such a file.
    at_rest = not any(Path(f"{path}{log}").exists() for log in ("-wal", "-journal"))
    sql = sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable={at_rest:d}", timeout=_BUSY_SECONDS, uri=True)
    sql.text_factory = lambda data: data.decode(errors="replace")
    return sql


def read_object(path: str | Path, max_bytes: int = _MAX_OBJECT_BYTES) -> Record:
    """A file that is one JSON object. Raises OSError, also while the file is being written."""
    with open_regular(path) as file:
        data = file.read(min(os.fstat(file.fileno()).st_size, max_bytes))
    try:
        return mapping(load(data))
    except (ValueError, RecursionError) as error:
        raise OSError(f"it is cut short, damaged, not UTF-8 or larger than {max_bytes >> 20} MiB") from error


def read_sidecar(path: Path) -> Record:
    """The object in a small JSON file beside a transcript; empty if there is none to be had."""
    try:
        return read_object(path, _MAX_SIDECAR_BYTES)
    except (OSError, ValueError):
        return {}
