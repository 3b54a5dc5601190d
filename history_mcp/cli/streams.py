"""The standard streams, set up so that output is right in any locale, console or pipe."""

import codecs
import errno
import io
import os
import stat
import sys
from pathlib import Path
from typing import TextIO

from history_mcp.core.shell import current_shell

if sys.platform == "win32":
    from history_mcp.core import windows

_STAND_INS = dict(zip("·–—‘’“”•─│▁▂▃▄▅▆▇█", "---''\"\"*-|_.-=+*#@", strict=True)) | {"…": "..."}


def prepare_streams() -> None:
    codecs.register_error("plainer", _plainer)
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # the shell closed it
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        else:
            stream.reconfigure(encoding=_encoding_for(stream), errors="plainer", newline="\n")
    if sys.platform == "win32":
        windows.allow_escape_codes(1)
        if sys.stdin and sys.stdin.isatty() and not windows.is_console(0):
            sys.stdin = io.TextIOWrapper(io.BytesIO())  # Windows calls the null device a terminal, and we would ask it


def is_closed_pipe(error: OSError) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument."""
    is_invalid_write = error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and is_invalid_write and _is_pipe(sys.stdout))


def discard_output() -> None:
    """Python flushes stdout as it exits, and would complain a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _encoding_for(stream: TextIO) -> str:
    if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING"):
        # PowerShell and cmd read a pipe in their console's code page. Git Bash, programs and files take UTF-8.
        consoles = [descriptor for descriptor in (1, 2) if windows.is_console(descriptor)]
        if consoles and _is_pipe(stream) and current_shell() != "posix":
            return os.device_encoding(consoles[0]) or "utf-8"
        return "utf-8"
    # Python calls an unset locale ASCII; whatever reads us there nearly always takes UTF-8.
    return "utf-8" if stream.encoding == "ascii" else stream.encoding


def _is_pipe(stream: TextIO) -> bool:
    return stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode)


def _plainer(error: UnicodeError) -> tuple[str, int]:
    """Stand-ins for the characters that the stream's encoding lacks."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(_STAND_INS.get(each, "?") for each in error.object[error.start : error.end]), error.end
