"""The lock on an index, and the note in which its holder tells other processes how it is doing.

The note is written over itself in the lock's file, so it still gets through when the disk is full.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import orjson

from history_mcp.core.locking import try_lock
from history_mcp.core.results import Progress
from history_mcp.core.settings import make_private_folder

if sys.platform == "win32":
    from history_mcp.core import windows

_PROCESSES = Path("/proc")
_NOTE_BYTES = 4096
_LONGEST_ERROR = 600


class Note(NamedTuple):
    pid: int
    fingerprint: str = ""  # see `Syncer.fingerprint`
    progress: Progress | None = None
    error: str = ""
    failures: int = 0  # rises with each failed attempt, so that a waiter can tell a fresh error from an old one

    def is_suspended(self) -> bool:
        return sys.platform != "win32" and _state(self.pid) == b"T"

    def trouble(self) -> str:
        if self.is_suspended():
            return f"Process {self.pid} holds the index but is suspended; resume it (fg) or end it."
        return self.error


class IndexLock:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "lock"
        self._descriptor: int | None = None
        self._published: Note | None = None

    def acquire(self) -> bool:
        make_private_folder(self.folder)
        self._descriptor = try_lock(self.path)
        return self._descriptor is not None

    def is_held(self) -> bool:
        """Whether this object holds it. Deleting the folder takes the lock away."""
        try:
            return self._descriptor is not None and os.path.samestat(os.fstat(self._descriptor), self.path.stat())
        except OSError:
            return False

    def publish(self, note: Note) -> None:
        if self._descriptor is None or note == self._published:
            return
        error = note.error[:_LONGEST_ERROR].encode(errors="replace").decode()
        self._write(orjson.dumps([note.pid, note.fingerprint, note.progress, error, note.failures]))
        self._published = note

    def close(self) -> None:
        if self._descriptor is not None:
            self._write(b"")
            os.close(self._descriptor)
        self._descriptor = self._published = None

    def holder(self) -> Note | None:
        """The note of the living process that holds the lock, if one does."""
        try:
            pid, fingerprint, progress, error, failures = orjson.loads(self.path.read_bytes())
            note = Note(
                int(pid), str(fingerprint), Progress(**progress) if progress else None, str(error), int(failures)
            )
            return note if _is_running(note.pid) else None
        except (OSError, ValueError, TypeError, OverflowError):
            return None

    def _write(self, data: bytes) -> None:
        assert self._descriptor is not None
        with suppress(OSError):
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            os.write(self._descriptor, data.ljust(_NOTE_BYTES))


def _is_running(pid: int) -> bool:
    """For a process that is gone, this may raise OSError instead of returning False."""
    if sys.platform == "win32":
        return windows.is_running(pid)
    os.kill(pid, 0)  # sends nothing
    return _state(pid) != b"Z"


def _state(pid: int) -> bytes:
    """The process's state letter, where the system tells it."""
    if not _PROCESSES.is_dir():
        return _state_by_ps(pid, int(time.monotonic())) if pid != os.getpid() else b""
    try:
        return (_PROCESSES / f"{pid}/stat").read_bytes().rpartition(b") ")[2][:1]
    except OSError:
        return b""


@lru_cache(maxsize=8)
def _state_by_ps(pid: int, _second: int) -> bytes:
    """As on macOS. Waiters ask many times a second, so an answer is kept for one."""
    try:
        return subprocess.run(["/bin/ps", "-o", "state=", "-p", str(pid)], capture_output=True).stdout.strip()[:1]
    except OSError:
        return b""
