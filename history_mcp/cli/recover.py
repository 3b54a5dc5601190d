"""`recover`: give back a file that an agent changed."""

import sys
from pathlib import Path

import click

from history_mcp.cli import options
from history_mcp.cli.context import caught_up_history
from history_mcp.core.errors import NOT_FOUND, InputError
from history_mcp.core.shell import our_command
from history_mcp.core.text import clean
from history_mcp.library.reader import Reader
from history_mcp.search.files.results import FileVersion, RecoveredFile, UnknownFileError
from history_mcp.views.console import emit, emit_json, in_terminal, remark
from history_mcp.views.files import about, recovered_record, version_lines, version_record


@click.command()
@click.argument("path")
@click.option("--at", metavar="ID[#N]|DATE", help="After that conversation's last change or message N, or on that day.")
@click.option("--before", metavar="ID", help="Before that conversation's first change.")
@click.option("--version", type=int, metavar="N", help="The version with this number in --list.")
@click.option("--list", "lists", is_flag=True, help="Every version, with the request that it answered.")
@click.option("-o", "--output", type=options.TypedPath(), metavar="FILE", help="Write to this new file.")
@options.as_json
def command(
    path: str, at: str | None, before: str | None, version: int | None, lists: bool, output: Path | None, as_json: bool
) -> None:
    """Give back a file that an agent changed.

    PATH is the file's path or its last parts. With no option, this prints its latest known content.

    Example: history-mcp recover src/cart.py --before 3f9a2c71 -o cart.old.py
    """
    if lists and any(each is not None for each in (at, before, version, output)):
        raise InputError("--list shows every version; leave out --at, --before, --version and -o.")
    history = caught_up_history()
    try:
        if lists:
            _list(history, path, as_json=as_json)
            return
        found = history.recover(path, at=at, before=before, version=version)
    except UnknownFileError as error:
        remark([str(error), *history.notices()])
        click.get_current_context().exit(NOT_FOUND)
    if found.text is not None and output:
        _write_new(output, found.text)
    if as_json:
        emit_json(recovered_record(found, history.notices()))
    elif not output:
        _print(found)
    remark([*([] if as_json else about(found, _how_to_get)), *history.notices()])
    if found.text is None:
        click.get_current_context().exit(NOT_FOUND)


def _list(history: Reader, path: str, *, as_json: bool) -> None:
    versions = history.file_versions(path)
    if as_json:
        emit_json({"versions": map(version_record, versions), "notices": list(history.notices())})
    else:
        emit("\n".join(version_lines(versions)))
        if known := [each for each in versions if each.is_known]:
            remark([f"Print one: {_how_to_get(known[-1])}"])
    remark(history.notices())


def _print(found: RecoveredFile) -> None:
    """A pipe gets the very bytes. A terminal gets no control code to act on."""
    text = found.text or ""
    if in_terminal():
        sys.stdout.write(clean(text).removesuffix("\n") + "\n" * bool(text))
    else:
        sys.stdout.buffer.write(text.encode(errors="replace"))


def _write_new(path: Path, text: str) -> None:
    try:
        with path.open("xb") as file:
            file.write(text.encode(errors="replace"))
    except FileExistsError:
        raise InputError(f"{path} exists, and recover overwrites nothing; name a new file.") from None
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write {path} ({error.strerror}); name a new file in another folder.") from None


def _how_to_get(version: FileVersion) -> str:
    return our_command("recover", version.path, "--version", str(version.version))
