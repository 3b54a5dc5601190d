"""`export`: a conversation with its subagents, or a part of it, as one file."""

import os
import sys
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import click

from history_mcp import sources
from history_mcp.cli import options
from history_mcp.cli.context import caught_up_history, current_settings
from history_mcp.core.errors import InputError
from history_mcp.library.exporting import ExportOptions, export_document
from history_mcp.views.console import in_terminal, remark
from history_mcp.views.export import Document, as_markdown
from history_mcp.views.records import json_pieces, transcript_record

_SUFFIXES = {".json": "json", ".html": "html", ".htm": "html"}


@click.command()
@options.session_id
@click.option(
    "-f",
    "--format",
    "kind",
    type=click.Choice(["markdown", "md", "json", "html"], case_sensitive=False),
    help="Default: by the file's ending, else markdown.",
)
@click.option("-o", "--output", type=options.TypedPath(dir_okay=False), help="Default: standard output.")
@click.option("--from", "first", type=click.IntRange(1), metavar="N", help="Start at message N.")
@click.option("--to", "last", type=click.IntRange(1), metavar="N", help="End with message N.")
@click.option("--no-tools", is_flag=True, help="Leave out tool calls, their output and subagents.")
@click.option("--no-thinking", is_flag=True, help="Leave out the model's thinking.")
@click.option("--short-paths", is_flag=True, help="Write ~ for home folders.")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def command(session_id: str, kind: str | None, output: Path | None, as_json: bool, **chosen: Any) -> None:
    """Write a conversation as Markdown, JSON or one HTML page."""
    output = None if output == Path("-") else output
    if output:
        _refuse_own_files(output)
    kind = kind or ("json" if as_json else _SUFFIXES.get(output.suffix.lower() if output else "", "markdown"))
    history = caught_up_history()
    pieces = _pieces(export_document(history, session_id, ExportOptions(**chosen)), kind, history.notices())
    if output:
        with open(output, "w", encoding="utf-8", errors="replace", opener=partial(os.open, mode=0o600)) as file:
            file.writelines(pieces)
        remark([f"Wrote {output}."])
    else:
        if not in_terminal():  # a document is UTF-8 wherever it is made
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
        sys.stdout.writelines(pieces)
    remark(history.notices())


def _pieces(document: Document, kind: str, notices: Iterable[str]) -> Iterable[str]:
    if kind == "json":
        everything = chain.from_iterable(map(document.messages, ["", *(thread.agent for thread in document.threads)]))
        record = transcript_record(
            document.conversation, lambda _: document.files_edited, document.threads, everything, notices
        )
        return chain(json_pieces(record, ascii_only=in_terminal()), "\n")
    if kind == "html":
        from history_mcp.views.html import as_html  # it brings jinja2 and pygments

        return as_html(document)
    return as_markdown(document)


def _refuse_own_files(output: Path) -> None:
    settings = current_settings()
    target = Path(os.path.realpath(output))
    places = (
        place
        for root, each in sources.roots(settings, sources.NAMES).items()
        for place in (root, each.prompt_log(root), *each.polled(root))
        if place
    )
    roots = [Path(os.path.realpath(place)) for place in places]
    store = Path(os.path.realpath(settings.store_path))
    in_history = any(target.is_relative_to(root) for root in roots if root.name)
    if in_history or (target.parent == store.parent and target.name.startswith(store.name)):
        raise InputError(f"{output} lies in the history itself, which an export never writes to; name another file.")
