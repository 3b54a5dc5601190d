"""What Linux, macOS and Windows do differently with files, behind functions that mean the same on each."""

import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_IN_USE_SECONDS = 3.0
_IN_USE_ERRORS = (5, 32, 33)  # Windows's "access denied", "sharing violation" and "lock violation"
_VARIABLE_AT_START = re.compile(r"\$(?:env:)?(\w+)|\$\{(\w+)\}|%(\w+)%")
_GIT_BASH_DRIVE = re.compile(r"^/([A-Za-z])/")

if sys.platform == "win32":
    from history_mcp.core import windows

    open_shared = windows.open_shared
    long_path = windows.long_path

    def make_private(path: Path) -> None:
        with suppress(OSError):  # a disk such as FAT keeps no permissions
            windows.restrict_to_user(path)

else:

    def open_shared(path: str | Path, flags: int) -> int:
        """Open a file so that others may still write, rename or delete it. It serves as the `opener` of `open`."""
        return os.open(path, flags, 0o600)

    def long_path(path: str | Path) -> str:
        """The path in a form that the system accepts at any length."""
        return os.fspath(path)

    def make_private(path: Path) -> None:
        """Call this on a new file or folder. Here the mode that it was made with has already made it private."""


def expand_typed_path(path: str) -> str:
    """A path that may begin with ~, with a variable in any shell's spelling, or on Windows with Git Bash's /c/."""
    if start := _VARIABLE_AT_START.match(path):
        name = start[1] or start[2] or start[3]
        path = os.environ.get(name, "~" if name == "HOME" else start[0]) + path[start.end() :]
    path = os.path.expanduser(path)  # noqa: PTH111 - Path's raises on an unknown user
    return _GIT_BASH_DRIVE.sub(r"\1:/", path) if sys.platform == "win32" else path


def in_true_case(path: Path) -> Path:
    """On Windows, an absolute path in the letter case that the disk has, so that one folder has one stored name."""
    real = Path(os.path.realpath(path)) if sys.platform == "win32" else path
    return real if real == path else path  # Windows paths compare without case, so this follows no link


def retry_while_in_use(change: Callable[[], object]) -> None:
    """Replace or delete a file. Windows refuses while a reader or a virus scanner has it open, which soon passes."""
    deadline = time.monotonic() + _IN_USE_SECONDS
    while True:
        try:
            change()
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE_ERRORS or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def delete_or_empty(path: Path) -> None:
    """Get rid of a file's bytes now. Windows cannot delete a file that another process has open, but can empty it."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError as error:
        if getattr(error, "winerror", None) not in _IN_USE_ERRORS:
            raise
        os.truncate(path, 0)
