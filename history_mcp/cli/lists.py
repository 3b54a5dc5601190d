"""`recent`, `stats` and `projects`."""

from typing import Any

import click

from history_mcp.cli import options
from history_mcp.cli.context import caught_up_history
from history_mcp.core.errors import NOT_FOUND
from history_mcp.library.requests import RecentRequest, StatsRequest
from history_mcp.views.console import emit, emit_json, in_terminal, remark
from history_mcp.views.lists import (
    NO_HISTORY,
    folded_runs,
    nothing_fits,
    nothing_recent,
    project_entry,
    recent_entries,
    recent_heading,
)
from history_mcp.views.records import projects_record, recent_record, stats_record
from history_mcp.views.stats import aligned, stats_cells, stats_remarks


@click.command("recent")
@options.declared(RecentRequest, automated={"default": False})
@options.as_json
def recent_command(automated: bool, as_json: bool, **arguments: Any) -> None:
    """List the latest conversations.

    With --json, scripted and scheduled runs are always listed.
    """
    history = caught_up_history()
    recent = history.recent(automated=automated or as_json, **arguments)
    if as_json:
        emit_json(recent_record(recent, history.files_edited))
    elif not recent.stored:
        emit(NO_HISTORY)
    elif not recent.conversations:
        remark([nothing_recent(recent, RecentRequest(**arguments).filters)])
    elif in_terminal():
        from history_mcp.cli.terminal.lists import print_recent

        print_recent(recent)
    else:
        heading = [recent_heading(recent)] if recent.totals else []
        emit("\n".join([*heading, *recent_entries(recent)]))
        if (reached := recent.offset + len(recent.conversations)) < recent.total:
            remark([f"{recent.total:,} conversations. Next page: --offset {reached}"])
    remark([*folded_runs(recent, "--automated"), *recent.notices])
    if recent.stored and not recent.conversations:
        click.get_current_context().exit(NOT_FOUND)


@click.command("stats")
@options.declared(StatsRequest)
@options.as_json
def stats_command(as_json: bool, **arguments: Any) -> None:
    """Count conversations, prompts, commits, pull requests and tokens.

    Only what happened within the dates, and on the branch, is counted. What a fork copied is counted once.
    """
    stats = caught_up_history().stats(**arguments)
    if as_json:
        emit_json(stats_record(stats))
    elif not stats.stored:
        emit(NO_HISTORY)
    elif not stats.total.conversations:
        remark([nothing_fits(StatsRequest(**arguments).filters)])
    elif in_terminal():
        from history_mcp.cli.terminal.lists import print_stats

        print_stats(stats)
    else:
        emit("\n".join(aligned(stats_cells(stats, exact=True))))
    remark([*stats_remarks(stats), *stats.notices])
    if stats.stored and not stats.total.conversations:
        click.get_current_context().exit(NOT_FOUND)


@click.command("projects")
@options.as_json
def projects_command(as_json: bool) -> None:
    """List the projects, with their worktrees."""
    history = caught_up_history()
    notices, projects = history.notices(), history.projects()
    if as_json:
        emit_json(projects_record(projects, notices))
    elif not projects:
        emit(NO_HISTORY)
    elif in_terminal():
        from history_mcp.cli.terminal.lists import print_projects

        print_projects(projects)
    else:
        for project in projects:
            emit(project_entry(project))
    remark(notices)
