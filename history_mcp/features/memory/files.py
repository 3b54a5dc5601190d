"""Reading the user's files safely, and locking their folders."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from history_mcp.core.encoding import decode_text
from history_mcp.core.locking import locked
from history_mcp.core.settings import APP_NAME, make_private_folder
from history_mcp.features.memory.items import FileFault


def read_bytes(path: str | Path, limit: int) -> bytes:
    """Raises FileFault, or FileNotFoundError."""
    try:
        # Opening a named pipe would otherwise wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
        with os.fdopen(descriptor, "rb") as file:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise FileFault(0, "not a regular file")
            if status.st_size > limit:
                raise FileFault(0, f"larger than {limit // 10**6} MB")
            return file.read(limit)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise FileFault(0, f"cannot be read ({error.strerror})") from error


def text_of(data: bytes) -> str:
    # Some tools double the byte-order mark, and DOS ended a file with Ctrl-Z.
    return decode_text(data).lstrip("\ufeff").rstrip("\x1a\x00")


@contextmanager
def locked_folders(*folders: Path) -> Iterator[None]:
    """The locks lie beside the files, which several homes may share, in a folder that git ignores."""
    with ExitStack() as stack:
        for folder in sorted({folder.resolve() / f".{APP_NAME}" for folder in folders}):
            make_private_folder(folder)
            stack.enter_context(locked(folder / "lock"))
            if not (folder / ".gitignore").exists():
                (folder / ".gitignore").write_text("*\n")
        yield
