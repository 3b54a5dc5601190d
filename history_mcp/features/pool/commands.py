"""The pool's commands: `push`, and `pool` for its machines and logins."""

import sys
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING

import click

from history_mcp.core.errors import HistoryError, InputError, NotFoundError
from history_mcp.core.tenants import tenants_of_flag
from history_mcp.core.text import counted, day, minute, one_line
from history_mcp.features.commands import current_host, json_option
from history_mcp.features.pool.access import open_pool
from history_mcp.features.pool.settings import StoreKind
from history_mcp.views.console import emit, emit_json, progress_bar

if TYPE_CHECKING:
    from history_mcp.features.pool.pool import Pool

_SHORTEST_PASSWORD = 12
_yes = click.option("--yes", "-y", is_flag=True, help="Go ahead. Without it, only say what would be done.")


@click.command()
def push() -> None:
    """Send what is new to the pool, and return when it is there.

    It indexes first. If it is cut short, the next push carries on where it stopped.
    The pool is named under [pool] in config.toml; `serve` and `watch` then push by themselves.
    """
    current_host().settings.refuse_read_only()
    opened = _open_pool()
    options, database = opened.options, opened.database
    database.permitted((), writing=True)  # so that a wrong address is reported now, not after indexing
    pushers, failures = {}, []
    with progress_bar(after=0.5) as show:
        for pipeline in current_host().pipelines():
            try:
                pipeline.refresh(rebuild=False, timeout=None, on_progress=show)
            except HistoryError as error:  # if embedding failed, for example, the messages can still be sent
                failures.append(error)
            pusher = pushers[StoreKind.of(pipeline)] = opened.pusher(pipeline)
            for progress in chain(pusher.push(), pusher.push_vectors()):
                show(progress)
    sent = [counted(pushers[StoreKind.HISTORY].added_messages, "new message")]
    if StoreKind.MEMORY in pushers:
        sent.append(f"{counted(pushers[StoreKind.MEMORY].added_messages, 'section')} of notes and documents")
    if vectors := sum(pusher.added_vectors for pusher in pushers.values()):
        sent.append(f"the vectors of {counted(vectors, 'text')}")
    place = f"{database.label} (machine {options.machine}; tenant {', '.join(options.destinations)})"
    emit(f"Pushed {', '.join(sent)} to {place}.")
    if failures:
        raise failures[0]


@click.group()
def pool() -> None:
    """Look after the pool's machines and logins."""


@pool.command()
@json_option
def status(as_json: bool) -> None:
    """List the machines that have pushed, by tenant."""
    opened = _open_pool()
    machines = opened.admin.machines()
    if as_json:
        emit_json({"machines": [each._asdict() | {"pushed": each.pushed.isoformat()} for each in machines]})
        return
    ending = "." if machines else ", and holds nothing that this login can see."
    emit(f"The pool at {opened.database.label} is ready{ending}")
    for each in machines:
        held = counted(each.messages, "message")
        if each.sections:
            held += f", {counted(each.sections, 'section')} of notes"
        emit(f"{one_line(each.tenant, 70)} · {one_line(each.name, 70)} · {held} · pushed {minute(each.pushed)}")


@pool.command()
@click.argument("login")
@click.option("--tenant", "tenants", multiple=True, required=True, metavar="NAME", help="May be repeated.")
@click.option("--write", is_flag=True, help="Let it push too.")
def grant(login: str, tenants: tuple[str, ...], write: bool) -> None:
    """Let a database login read some tenants.

    A login that does not exist is made, with a password from a prompt or standard input.

    Example: history-mcp pool grant laptop --tenant shop --write
    """
    names = sorted(set(tenants_of_flag(tenants)))
    is_new = _open_pool().admin.grant(login, names, writes=write, password=_new_password)
    emit(
        f"{'The new login ' if is_new else ''}{login} may {'read and push to' if write else 'read'} {', '.join(names)}."
    )


@pool.command()
@click.argument("login")
@click.option("--tenant", "tenants", multiple=True, metavar="NAME", help="May be repeated.  [default: all]")
def revoke(login: str, tenants: tuple[str, ...]) -> None:
    """Take tenants from a login, at once."""
    names = sorted(set(tenants_of_flag(tenants)))
    emit(f"{login} no longer has {', '.join(_open_pool().admin.revoke(login, names))}.")


@pool.command()
def logins() -> None:
    """List the logins that were granted tenants."""
    granted = _open_pool().admin.logins()
    for login, tenant, writes in granted:
        emit(f"{one_line(login, 70)} · {tenant} · {'reads and pushes' if writes else 'reads'}")
    if not granted:
        emit("Only the pool's owner has access; `pool grant` adds a login.")


@pool.command()
@click.argument("machine")
@_yes
def remove(machine: str, yes: bool) -> None:
    """Remove all that only one machine has pushed."""
    opened = _open_pool()
    writable = opened.database.permitted(None, writing=True)
    found = [each for each in opened.admin.machines() if each.name == machine and each.tenant in writable]
    if not found:
        raise NotFoundError(f"No machine {one_line(machine, 70)!r} can be removed by this login; see `pool status`.")
    held = f"{counted(sum(each.messages for each in found), 'message')} in {', '.join(each.tenant for each in found)}"
    if not yes:
        raise InputError(f"{machine} has {held}, and the pool's may be the only copy; add --yes to remove them.")
    for each in found:
        opened.admin.remove_machine(machine, each.tenant)
    emit(f"Removed {machine}'s {held}. What another machine also has is still there.")


@pool.command()
@click.argument("session_id", metavar="ID")
@_yes
def forget(session_id: str, yes: bool) -> None:
    """Forget a conversation that this machine does not have."""
    opened = _open_pool()
    reader = opened.reader(opened.options.destinations)
    reader.storage.refresh()
    found = reader.conversation(session_id)
    named = " · ".join(one_line(part, 60) for part in (found.id, day(found.ended), found.machine, found.title))
    if not yes:
        raise InputError(f"That is {named}; add --yes to forget it, here and in the pool.")
    forgotten = current_host().history.forget([found.id])
    emit("\n".join([f"Forgot {named}.", *forgotten.remarks]))
    if forgotten.warnings:
        raise HistoryError(" ".join(forgotten.warnings))


def _open_pool() -> "Pool":
    """The pool that the settings name, closed when the command ends."""
    return click.get_current_context().with_resource(closing(open_pool(current_host())))


def _new_password() -> str:
    if sys.stdin.isatty():
        password: str = click.prompt("Its password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        password = sys.stdin.readline(2000).removeprefix("\ufeff").rstrip("\r\n")
    if len(password) < _SHORTEST_PASSWORD or not password.isprintable():
        raise InputError(f"A new login needs a password of {_SHORTEST_PASSWORD} or more printable characters.")
    return password


COMMANDS = (push, pool)
