"""`import`: a claude.ai or ChatGPT export."""

from dataclasses import asdict
from pathlib import Path

import click

from history_mcp.cli import options
from history_mcp.cli.context import open_history
from history_mcp.core.errors import InputError
from history_mcp.core.text import counted
from history_mcp.sources import format_named
from history_mcp.views.console import emit, emit_json, progress_bar, remark


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=options.TypedPath())
@options.as_json
def command(paths: tuple[Path, ...], as_json: bool) -> None:
    """Add a claude.ai or ChatGPT export to the history.

    FILE is the zip as downloaded, its folder, or its JSON. Importing again adds only what is new.
    """
    history = open_history()
    with progress_bar(after=0.3) as show:
        done = history.import_export(paths, show)
    if not done.sources:
        raise InputError(f"Nothing was imported: {counted(done.damaged, 'conversation')} damaged; download it again.")
    if as_json:
        emit_json(asdict(done))
    else:
        labels = " and ".join(format_named(name).label for name in done.sources)
        others = {
            "with new messages": done.grown,
            "already there": done.unchanged,
            "forgotten and left out": done.forgotten,
            "without text": done.empty,
            "damaged and left out": done.damaged,
        }
        parts = [counted(done.new, "new conversation"), *(f"{count:,} {how}" for how, count in others.items() if count)]
        emit(f"{labels}: {', '.join(parts)}. {counted(done.messages, 'message')} added.")
    if done.unreadable:
        names = ", ".join(done.unreadable[:5]) + (", …" if len(done.unreadable) > 5 else "")
        remark([f"Passed over as damaged or encrypted: {names}. If one is no attachment, download the export again."])
    remark(history.notices())
