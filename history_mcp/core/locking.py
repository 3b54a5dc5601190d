"""OS file locks, which the system releases however their holder dies."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from history_mcp.core.errors import HistoryError
from history_mcp.core.system import open_shared

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        os.lseek(descriptor, 1 << 30, os.SEEK_SET)  # past any content, which others must still be able to read
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another holds it."""
    descriptor = open_shared(path, os.O_RDWR | os.O_CREAT)
    try:
        _lock(descriptor)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError | PermissionError):
            return None
        raise
    return descriptor


@contextmanager
def locked(path: Path, timeout: float = 300) -> Iterator[None]:
    """Hold a lock, waiting for it if need be."""
    deadline = time.monotonic() + timeout
    while (descriptor := try_lock(path)) is None:
        if time.monotonic() > deadline:
            raise HistoryError(f"Another process has held {path} for too long; stop it and try again.")
        time.sleep(0.01)
    try:
        yield
    finally:
        os.close(descriptor)
