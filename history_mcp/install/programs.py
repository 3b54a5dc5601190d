"""Running another program for its answer."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence

from history_mcp.core.errors import HistoryError
from history_mcp.core.shell import command_line, startable
from history_mcp.core.text import one_line

TIMEOUT_SECONDS = 60


class ProgramError(HistoryError):
    """A program is missing, hung or failed."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(message)
        self.said = said


def run(command: Sequence[str], folder: str = "") -> str:
    """What the program printed. Raises ProgramError, with what it said."""
    try:
        done = subprocess.run(
            startable(shutil.which(command[0]) or command[0], command[1:]),
            cwd=folder or None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except FileNotFoundError as error:
        raise ProgramError(f"{command[0]} is not on PATH") from error
    except OSError as error:
        raise ProgramError(f"{command[0]} cannot be started ({error.strerror})") from error
    except subprocess.TimeoutExpired as error:
        raise ProgramError(f"{command[0]} gave no answer in {TIMEOUT_SECONDS} s") from error
    if done.returncode:
        said = one_line(f"{done.stderr} {done.stdout}", 300)
        raise ProgramError(f"`{command_line(command[:3])}` failed ({said or f'exit status {done.returncode}'})", said)
    return done.stdout


def describe_unrun(commands: Sequence[Sequence[str]], *, dry_run: bool) -> Iterator[str]:
    """The lines that show a program's commands in a dry run, or when the program is missing."""
    program = commands[0][0]
    yield "Would run:" if dry_run and shutil.which(program) else f"`{program}` is not on PATH. Once it is, run:"
    yield from (f"  {command_line(command)}" for command in commands)
