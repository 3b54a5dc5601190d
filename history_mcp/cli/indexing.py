"""`index` and `watch`: the indexer, with no server around it."""

import logging
import signal
import time
from contextlib import suppress

import click

from history_mcp import sources
from history_mcp.cli.context import current_app, current_settings
from history_mcp.core.heap import share_one_arena
from history_mcp.core.settings import APP_NAME
from history_mcp.core.text import counted
from history_mcp.views.console import emit, progress_bar, remark


@click.command("index")
@click.option("--rebuild", is_flag=True, help="Build the index anew from the store. Archived conversations are kept.")
def index_command(rebuild: bool) -> None:
    """Index all that is new, and return when it is done."""
    began = time.monotonic()
    app = current_app()
    with progress_bar(after=0.3) as show:
        app.refresh(rebuild=rebuild, on_progress=show)
    status = app.history.status()
    held = f"{counted(status.conversations, 'conversation')} and {counted(status.messages, 'message')}"
    emit(f"The index holds {held} ({time.monotonic() - began:.1f} s).")
    remark(status.notices)
    if status.problems:
        remark([f"{counted(len(status.problems), 'place')} in the transcripts could not be read; `doctor` lists them."])


@click.command("watch")
def watch_command() -> None:
    """Keep the archive and the index current until stopped."""
    share_one_arena()
    logging.basicConfig(format=f"{APP_NAME}: %(message)s")
    with suppress(KeyboardInterrupt):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        current_app().watch()
        remark([f"Watching {', '.join(map(str, sources.roots(current_settings())))}. Ctrl-C stops."])
        while True:
            time.sleep(3600)
