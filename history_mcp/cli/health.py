"""`status` and `doctor`: the state of things, and how to mend what is wrong."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict

import click

from history_mcp.app import HTTP_TABLE
from history_mcp.cli import options
from history_mcp.cli.context import caught_up_history, current_app
from history_mcp.core.results import Status
from history_mcp.core.text import counted, one_line, size
from history_mcp.features.base import StatusLine
from history_mcp.library.status import Finding
from history_mcp.views.console import amount, emit, emit_json, in_terminal, wrapped
from history_mcp.views.records import status_record

SHOWN_PLACES = 20
COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}
LEVEL_WIDTH, CHECK_WIDTH = 9, 13
INDENT = LEVEL_WIDTH + CHECK_WIDTH


@click.command("status")
@options.as_json
def status_command(as_json: bool) -> None:
    """Show what is stored and indexed, and where."""
    status, lines = caught_up_history().status(), current_app().status_lines()
    if as_json:
        emit_json(status_record(status) | {name: line.record for name, line in lines.items()})
        return
    rows = [(name, one_line(value, 1000)) for name, value in _rows(status, lines)]
    if in_terminal():
        from history_mcp.cli.terminal.lists import print_facts

        print_facts(rows)
    else:
        for name, value in rows:
            emit(f"{name + ':':15}{value}")


def _rows(status: Status, features: Mapping[str, StatusLine]) -> Iterator[tuple[str, str]]:
    yield "Version", status.version
    for root, exists in status.roots.items():
        yield "Root", root if exists else f"{root} (not there)"
    yield "Transcripts", f"{counted(status.files, 'file')} with content, {size(status.transcript_bytes)}"
    kinds = {"archived": status.archived, "prompts only": status.prompts_only}
    among = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    forgotten = f"; {status.forgotten:,} forgotten" if status.forgotten else ""
    yield "Conversations", f"{status.conversations:,}{among and f' ({among})'}{forgotten}"
    behind = f" ({status.unindexed_messages:,} not yet indexed)" if status.unindexed_messages else ""
    yield "Messages", f"{status.messages:,}{behind}"
    yield "Store", f"{status.store} ({size(status.store_bytes)})"
    yield "Index", f"{status.index} ({size(status.index_bytes)})"
    yield "Indexer", _indexer(status)
    yield "Meaning", status.meaning
    yield from ((name.capitalize(), line.text) for name, line in features.items())
    yield from (("Chat", line) for line in status.chat)
    if status.error:
        yield "Error", status.error
    if skipped := sum(status.skipped.values()):
        yield "Skipped", f"{counted(skipped, 'record')}; `doctor` lists them"
    if status.problems:
        yield "Problems", f"{counted(len(status.problems), 'place')} could not be read; `doctor` lists them"
    for notice in status.notices:
        if not (status.error and status.error in notice):
            yield "Note", notice


def _indexer(status: Status) -> str:
    if status.indexer_pid in (None, os.getpid()):
        return "not running; it runs inside `serve` and `watch`"
    doing = f"{status.progress.stage}, {amount(status.progress)}" if status.progress else "watching"
    return f"process {status.indexer_pid}, {doing}"


@click.command("doctor")
@click.option("--repair", is_flag=True, help="Set a damaged store aside, and keep what can be read of it.")
@options.as_json
def doctor_command(repair: bool, as_json: bool) -> None:
    """Check everything, and say how to mend what is wrong.

    Also called `health`. Exits with 1 if it finds a problem; notes alone leave it at 0.
    """
    from history_mcp.http.settings import RemoteSettings
    from history_mcp.install.doctor import examine

    app, findings = current_app(), []
    shapes = {name: shape for feature in app.features for name, shape in feature.table_shapes().items()}
    for finding in examine(app, shapes | {HTTP_TABLE: RemoteSettings}, repair=repair):
        findings.append(finding)
        if not as_json:
            _print(finding)
    problems = sum(finding.level == "problem" for finding in findings)
    if as_json:
        emit_json({"healthy": not problems, "findings": list(map(asdict, findings))})
    else:
        emit(f"\n{counted(problems, 'problem')} found." if problems else "\nNo problems found.")
    click.get_current_context().exit(1 if problems else 0)


def _print(finding: Finding) -> None:
    places = list(finding.places[:SHOWN_PLACES])
    if hidden := len(finding.places) - len(places):
        places.append(f"and {hidden:,} more, which --json lists")
    paragraphs = [finding.message, *places, *([f"Fix: {finding.fix}"] if finding.fix else [])]
    first, *rest = (line for paragraph in paragraphs for line in wrapped(one_line(paragraph, 2000), INDENT))
    level = finding.level.ljust(LEVEL_WIDTH)
    level = level if os.environ.get("NO_COLOR") else click.style(level, fg=COLOURS[finding.level])
    click.echo(f"{level}{finding.check:{CHECK_WIDTH}}{first}")
    for line in rest:
        click.echo(" " * INDENT + line)
