"""Running an allowed command: no shell, no input, few variables, and no process left behind."""

import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from history_mcp.core.cancelling import check_cancelled
from history_mcp.core.errors import InputError
from history_mcp.core.text import clean
from history_mcp.features.models.shell.rules import AllowedCommand
from history_mcp.masking import MARK

MAX_OUTPUT_BYTES = 256_000

_VARIABLES = ("HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "SSL_CERT_FILE")
_SHORTEST_SECRET = 16  # a passed variable's shorter value is taken for a name, such as a profile's
_POLL_SECONDS = 0.05
# Claude Code stops a server with SIGKILL. This outlives us, sees its input close, and ends the command's group.
_WATCHDOG = "import os, sys; os.read(0, 1); os.killpg(int(sys.argv[1]), 9)"


@dataclass(frozen=True)
class CommandRun:
    line: str
    outcome: str  # "exit 0", or why it was stopped
    output: str  # masked


def run(allowed: AllowedCommand, seconds: float, pass_env: Sequence[str], mask: Callable[[str], str]) -> CommandRun:
    """Raises InputError if it cannot be started."""
    if os.name != "posix":
        raise InputError("Not run: commands need Linux or macOS.")
    rule, name = allowed.rule, allowed.arguments[0]
    # A relative entry would find a program in whatever repository the server was started from.
    path = os.pathsep.join(folder for folder in os.get_exec_path() if folder.startswith("/"))
    if not (program := shutil.which(name, path=path)) or not program.startswith("/"):
        raise InputError(f"Not run: {name} is not on PATH.")
    kept = {name: os.environ[name] for name in (*_VARIABLES, *rule.variables, *pass_env) if name in os.environ}
    arguments = [program, *allowed.arguments[1:], *rule.appended]
    try:
        with _started(arguments, {**kept, "PATH": path, **rule.environment}) as process:
            data, stopped = _collect(process, seconds)
    except OSError as error:
        raise InputError(f"Not run: {name} cannot be started ({error.strerror}).") from error
    # Part of a secret may no longer look like one, so an unfinished line goes.
    output = clean((data[: data.rfind(b"\n") + 1] if stopped else data).decode(errors="replace"))
    for value in (kept.get(name, "") for name in pass_env):
        output = output.replace(value, MARK) if len(value) >= _SHORTEST_SECRET else output
    return CommandRun(mask(allowed.line), stopped or f"exit {process.returncode}", mask(output))


@contextmanager
def _started(arguments: list[str], environment: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """In an empty folder, where a name finds no file, and in a session without a terminal to prompt on."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=environment,
            start_new_session=True,
        ) as process,
    ):
        watchdog = None
        try:
            watchdog = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a group that has ended
                os.killpg(process.pid, signal.SIGKILL)
            if watchdog:
                watchdog.kill()
                watchdog.communicate()


def _collect(process: subprocess.Popen[bytes], seconds: float) -> tuple[bytes, str]:
    """The output, and why we stopped reading if it was not finished."""
    assert process.stdout
    data, deadline = bytearray(), time.monotonic() + seconds
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            check_cancelled()
            has_ended = process.poll() is not None  # a child of it may keep the pipe open
            if selector.select(0 if has_ended else _POLL_SECONDS):
                if not (piece := os.read(process.stdout.fileno(), 65536)):
                    selector.unregister(process.stdout)
                data += piece
                if len(data) > MAX_OUTPUT_BYTES:
                    return bytes(data[:MAX_OUTPUT_BYTES]), f"stopped at {MAX_OUTPUT_BYTES // 1000} kB of output"
            elif has_ended:
                return bytes(data), ""
    return bytes(data), f"stopped after {seconds:.3g} s"
