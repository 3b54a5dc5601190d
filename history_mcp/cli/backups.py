"""`backup` and `restore`."""

from pathlib import Path

import click

from history_mcp.cli import options
from history_mcp.cli.context import open_history
from history_mcp.core.errors import FAILED
from history_mcp.core.shell import our_command
from history_mcp.core.text import counted
from history_mcp.views.console import emit, progress_bar, remark


@click.command("backup")
@click.argument("path", required=False, type=options.TypedPath())
def backup_command(path: Path | None) -> None:
    """Write a consistent copy of the store and the notes, also while servers run.

    PATH is a new file or an existing folder; by default, `backups` in the home folder.
    """
    with progress_bar(after=2) as show:
        target = open_history().backup(path, show)
    emit(f"Wrote {target}\nTo restore it, run: {our_command('restore', target)}")


@click.command("restore")
@click.argument("path", type=options.TypedPath())
def restore_command(path: Path) -> None:
    """Put back whatever a backup has and this home lacks.

    Nothing newer is lost, what was forgotten stays out, and servers may keep running.

    Example: history-mcp restore ~/history-20260301-120000.sqlite3
    """
    with progress_bar(after=2) as show:
        restored, warnings = open_history().restore(path, show)
    if restored.was_damaged:
        emit("The backup is damaged; what can be read of it was used.")
    if restored.messages:
        emit(f"Put back {counted(restored.messages, 'message')} of {counted(restored.conversations, 'conversation')}.")
    else:
        emit("No message of the backup was missing.")
    if restored.files:
        emit(f"Put back {counted(restored.files, 'file')} of notes.")
    for other in restored.set_beside:
        emit(f"{other.with_suffix('')} has changed since and was kept; the backup's version is {other.name}.")
    if restored.to_forget:
        emit(f"As in the backup, {counted(len(restored.to_forget), 'conversation')} forgotten; see `forget --list`.")
    if restored.spared:
        spared = counted(len(restored.spared), "conversation")
        emit(f"Kept {spared} that the backup has as forgotten, since this store has the only copy.")
        emit(f"To forget here too, run: {our_command('forget', *restored.spared)}")
    remark(warnings)
    click.get_current_context().exit(FAILED if warnings else 0)
