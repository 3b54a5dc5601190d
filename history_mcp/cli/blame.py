"""`blame`: the conversation that wrote each line of a file."""

import os
import re
from pathlib import Path

import click

from history_mcp.cli import options
from history_mcp.cli.context import caught_up_history
from history_mcp.core.encoding import decode_text
from history_mcp.core.errors import InputError
from history_mcp.core.evidence import MAX_FILE_BYTES
from history_mcp.core.shell import our_command
from history_mcp.core.text import counted
from history_mcp.views.console import emit, emit_json, remark
from history_mcp.views.files import blame_lines, blame_record

_WITH_LINES = re.compile(r"(.+):(\d{1,9})(?:[-,](\d{1,9}))?", re.DOTALL)


@click.command()
@click.argument("place", metavar="PATH[:LINE[-LINE]]")
@options.as_json
def command(place: str, as_json: bool) -> None:
    """Say which conversation wrote each line of a file, and why.

    Example: history-mcp blame src/cart.py:40-55
    """
    named = None if os.path.lexists(place) else _WITH_LINES.fullmatch(place)
    path = Path(os.path.abspath(Path(named[1] if named else place).expanduser()))  # noqa: PTH100 - links stay as named
    text = _read(path)
    history = caught_up_history()
    lines = history.blame(str(path), text)
    if named:
        first, last = int(named[2]), int(named[3] or named[2])
        if not 1 <= first <= min(last, len(lines)):
            raise InputError(f"{path} has {counted(len(lines), 'line')}; name some of those, the first one first.")
        lines = lines[first - 1 : last]
    if as_json:
        emit_json(blame_record(str(path), lines, history.notices()))
    else:
        emit("\n".join(blame_lines(lines)) or f"{path} is empty.")
    remark(history.notices())


def _read(path: Path) -> str:
    if not path.exists():
        raise InputError(f"There is no file {path}; if it was lost, try `{our_command('recover', path.name)}`.")
    if not path.is_file():
        raise InputError(f"{path} is not a plain file; name a text file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes; search for a line with --kind edit.")
    text = decode_text(path.read_bytes())
    if "\0" in text:
        raise InputError(f"{path} is binary; name a text file.")
    return text
