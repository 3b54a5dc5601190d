"""`forget`: remove conversations for good."""

import sys
from collections.abc import Sequence

import click

from history_mcp.cli.context import current_settings, open_history
from history_mcp.core.errors import InputError
from history_mcp.core.model import Conversation
from history_mcp.core.text import counted, day, one_line
from history_mcp.library.forgetting import Choice
from history_mcp.library.history import ManagedHistory
from history_mcp.views.console import emit, progress_bar

_MOST_LISTED = 20


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--project", help="Conversations of this project.")
@click.option("--before", metavar="DATE", help="Those that ended before this date.")
@click.option("--since", metavar="DATE", help="Those that ended on or after this date.")
@click.option("--until", metavar="DATE", help="Those that ended on or before this date.")
@click.option("--archived", is_flag=True, help="Those whose transcripts are gone.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--undo", is_flag=True, help="Let the named ones, or a project's, be read again.")
@click.option("--list", "listing", is_flag=True, help="Print the ids that are forgotten.")
def command(
    ids: tuple[str, ...],
    project: str | None,
    before: str | None,
    since: str | None,
    until: str | None,
    archived: bool,
    yes: bool,
    undo: bool,
    listing: bool,
) -> None:
    """Remove conversations from the store, and keep them out.

    The text also leaves our backups and indexes. The coding agents' own files are never touched.
    Conditions given together must all hold.

    Example: history-mcp forget --project shop --before 2026-03
    """
    history = open_history()
    if listing:
        for name in history.forgotten():
            emit(one_line(name, 200))
    elif not undo:
        _forget(history, Choice(ids, project, since, until, before, archived), yes)
    elif before or since or until or archived or not (ids or project):
        raise InputError("--undo takes ids or --project; `forget --list` shows the forgotten ids.")
    else:
        named, back, remarks = history.undo_forgetting(ids, project)
        if not named:
            raise InputError("No forgotten conversation has a transcript in that project; see `forget --list`.")
        lost = f" The text of {named - back} is no longer on this machine." if back < named else ""
        emit(f"{counted(back, 'conversation')} read again.{lost}")
        for remark in remarks:
            emit(remark)


def _forget(history: ManagedHistory, choice: Choice, yes: bool) -> None:
    with progress_bar(after=2) as show:
        plan = history.plan_forgetting(choice, show)
    if not plan.ids:
        emit("No conversation fits, so nothing was forgotten.")
        click.get_current_context().exit(1)
    if plan.conversations:
        emit(f"To forget: {counted(len(plan.conversations), 'conversation')}\n{_listed(plan.conversations)}")
        if plan.only_copies:
            only_here = counted(plan.only_copies, "conversation")
            emit(f"The store has the only copy of some or all of {only_here}: forgetting that cannot be undone.")
    if plan.copies:
        emit(f"These hold copies of some of the text; forget them too to remove it:\n{_listed(plan.copies)}")
    if plan.conversations and not yes and not _is_confirmed():
        emit("Nothing was forgotten.")
        click.get_current_context().exit(1)

    remarks, warnings = history.forget(plan.ids)
    emit(f"Forgot {counted(len(plan.ids), 'conversation')}. The coding agent's own files were not touched.")
    for remark in remarks:
        emit(remark)
    if choice.project:
        emit(f"To keep out its new conversations too, set exclude_projects in {current_settings().config_path}.")
    for warning in warnings:
        click.echo(warning, err=True)
    click.get_current_context().exit(2 if warnings else 0)


def _is_confirmed() -> bool:
    click.echo("Forget? [y/N] ", nl=False, err=True)
    if not (answer := sys.stdin.readline()):
        click.echo(err=True)
        raise InputError("Nothing was forgotten, as no answer came; add --yes to go ahead without being asked.")
    return answer.strip().lower() in ("y", "yes")


def _listed(conversations: Sequence[Conversation]) -> str:
    lines = [
        f"  {one_line(each.id, 40)} · {day(each.ended)} · {one_line(each.project, 60)} · {one_line(each.title, 60)}"
        for each in conversations[:_MOST_LISTED]
    ]
    if len(conversations) > _MOST_LISTED:
        lines.append(f"  and {len(conversations) - _MOST_LISTED:,} more")
    return "\n".join(lines)
