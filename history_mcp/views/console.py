"""What a command prints: plain text or JSON on stdout, and remarks and progress on stderr."""

import shutil
import sys
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from history_mcp.core.results import Progress
from history_mcp.core.text import clean, one_line
from history_mcp.views.records import json_pieces

SILENT_SECONDS = 2.0  # a shorter wait gets no progress bar


def in_terminal() -> bool:
    return sys.stdout.isatty()


def emit(text: str) -> None:
    sys.stdout.write(clean(text) + "\n")


def wrapped(text: str, indent: int) -> list[str]:
    """In a terminal, the lines of a paragraph that fit after an indent. Paths are never broken."""
    if not in_terminal():
        return [text]
    width = max(shutil.get_terminal_size().columns - indent, 30)
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def emit_json(value: object) -> None:
    # Escapes are exact in any encoding, and leave a terminal nothing to act on.
    sys.stdout.writelines(json_pieces(value, ascii_only=in_terminal() or sys.stdout.encoding.lower() != "utf-8"))
    sys.stdout.write("\n")


def remark(lines: Iterable[str]) -> None:
    """Say something about the answer on stderr, so that it stays out of a pipe."""
    for line in lines:
        sys.stdout.flush()
        print(one_line(line, 1000), file=sys.stderr)


def wait_for_index(await_index: Callable[[float | None, Callable[[Progress], None]], None]) -> None:
    """At a terminal, wait until indexing is done. In a pipe, wait only a moment if another process is indexing."""
    with progress_bar(after=SILENT_SECONDS) as show:
        await_index(None if in_terminal() and sys.stderr.isatty() else SILENT_SECONDS, show)


@contextmanager
def progress_bar(*, after: float = 0.0) -> Iterator[Callable[[Progress], None]]:
    """An `on_progress` that draws on stderr if that is a terminal, once `after` seconds have passed."""
    latest: dict[str, Progress] = {}
    done = threading.Event()
    drawing = threading.Thread(target=_draw, args=(latest, after, done.wait), daemon=True)
    if sys.stderr.isatty():
        drawing.start()
    try:
        yield lambda progress: latest.update({progress.stage: progress})
    finally:
        done.set()
        if drawing.is_alive():
            drawing.join()


def _draw(latest: dict[str, Progress], after: float, finished_within: Callable[[float], bool]) -> None:
    if finished_within(after):
        return

    from rich import progress as bars
    from rich.console import Console

    columns = ("{task.description}", bars.BarColumn(30), bars.TaskProgressColumn(), "{task.fields[amount]}")
    tasks: dict[str, bars.TaskID] = {}
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        while not finished_within(0.1):
            for stage, progress in list(latest.items()):
                if stage not in tasks:
                    tasks[stage] = display.add_task(stage.capitalize(), amount="")
                display.update(tasks[stage], completed=progress.done, total=progress.total, amount=amount(progress))


def amount(progress: Progress) -> str:
    if progress.stage == "reading":
        return f"{progress.done / 1e6:,.0f} of {progress.total / 1e6:,.0f} MB"
    unit = "messages" if progress.stage in ("indexing", "pushing") else "passages"
    return f"{progress.done:,} of {progress.total:,} {unit}"
