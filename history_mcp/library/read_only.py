"""Searching a home that cannot be written, such as a mounted backup, through a temporary copy.

The store may need a migration, and its index a build, so opening them read-only would not do.
"""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from history_mcp.core.errors import StoreError
from history_mcp.core.locking import try_lock
from history_mcp.core.settings import APP_NAME, Settings

_PREFIX = f"{APP_NAME}-read-only-"


def with_scratch(settings: Settings) -> Settings:
    """The same settings, but for a private folder that takes all writes. It is deleted when the process ends."""
    _delete_abandoned_copies()
    try:
        scratch = Path(tempfile.mkdtemp(prefix=_PREFIX))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        if (descriptor := try_lock(scratch / "lock")) is not None:
            atexit.register(os.close, descriptor)  # runs first: Windows does not delete an open file
            os.write(descriptor, b"in use")
    except OSError as error:
        raise _no_room(settings, error) from error
    return replace(settings, scratch=scratch, index=scratch / "index")


def _delete_abandoned_copies() -> None:
    """Killed processes leave their copies behind. An empty lock file is one that its owner is about to lock."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/lock"):
        with suppress(OSError):
            if lock.stat().st_size and (descriptor := try_lock(lock)) is not None:
                os.close(descriptor)
                shutil.rmtree(lock.parent)


def copy_store(settings: Settings) -> None:
    """Copy the store and its vectors into the private folder. The index is built anew."""
    vectors = settings.home / "vectors"
    try:
        for original in (*settings.home.glob(f"{settings.store_path.stem}.*"), *vectors.rglob("*")):
            if original.is_file() and not original.name.endswith(("-shm", ".lock")):
                copy = settings.data / original.relative_to(settings.home)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(original, copy)
    except OSError as error:
        raise _no_room(settings, error) from error


def _no_room(settings: Settings, error: OSError) -> StoreError:
    return StoreError(
        f"{settings.home} is read-only, and no temporary copy of its store can be made ({error.strerror}); check that "
        "it can be read, or set TMPDIR to a folder with room for it."
    )
