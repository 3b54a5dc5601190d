"""`token`: who may use `serve --http`."""

import sys
from datetime import UTC, datetime
from typing import Any

import click

from history_mcp.cli.context import current_app, current_settings
from history_mcp.core.encoding import decode_text
from history_mcp.core.shell import command_line, our_command
from history_mcp.core.tenants import tenants_of_flag
from history_mcp.core.text import day
from history_mcp.http.access_file import AccessFile
from history_mcp.http.grants import READ_SCOPE, WRITE_SCOPE, Access, Grant, Grants
from history_mcp.http.passphrase import Passphrase
from history_mcp.http.settings import RemoteSettings
from history_mcp.views.console import emit_json

MAX_PIPED_BYTES = 16_384


@click.group()
def command() -> None:
    """Give and take away access over HTTP."""


@command.command()
@click.argument("name", default="")
@click.option("--write", is_flag=True, help="Let it write memory too.")
@click.option("--chat", is_flag=True, help="Let it use the chat model too, on your key.")
@click.option("--tenant", "tenants", multiple=True, metavar="NAME", help="A tenant it may read; may be repeated.")
@click.option("--days", type=click.IntRange(1, 36_500), metavar="N", help="Let it expire.  [default: never]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def create(name: str, write: bool, chat: bool, tenants: tuple[str, ...], days: int | None, as_json: bool) -> None:
    """Make a token, such as `token create laptop`. It is shown once."""
    remote = RemoteSettings.load(current_app())
    names = tenants_of_flag(part for given in tenants for part in given.split(",")) or [remote.tenant]
    file = _access_file()
    scopes = [READ_SCOPE, WRITE_SCOPE] if write else [READ_SCOPE]
    grant, token = Grants(file).create_token(name, Access(scopes, names, chat), days and days * 86_400)
    # Flags given to the last server are not in the settings.
    url = remote.resource if remote.public_url else str(file.meta().get("url", remote.resource))
    line = command_line(["claude", "mcp", "add", "--scope", "user", "--transport", "http", "history", url])
    line += f' --header "Authorization: Bearer {token}"'
    if as_json:
        emit_json(_described(grant) | {"token": token, "url": url, "command": line})
        return
    click.echo(
        f"Token {grant.id} ({grant.name}) may {_access(grant)}: {', '.join(grant.tenants)}. It is shown only now:"
    )
    click.echo(f"\n{token}\n\nOn the machine that will use it, run:\n\n{line}")


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_tokens(as_json: bool) -> None:
    """List tokens and approved OAuth clients."""
    grants = Grants(_access_file()).all()
    if as_json:
        emit_json([_described(grant) for grant in grants])
    elif not grants:
        click.echo(f"No client has access; `{our_command('token', 'create', 'NAME')}` makes a token.")
    else:
        rows = [("ID", "KIND", "MAY", "TENANTS", "LAST USED", "EXPIRES", "NAME"), *map(_row, grants)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@command.command()
@click.argument("reference", metavar="ID_OR_NAME", required=False)
@click.option("--all", "everything", is_flag=True, help="Every token and every OAuth client.")
def revoke(reference: str | None, everything: bool) -> None:
    """End a token's or an OAuth client's access, at once."""
    if (reference is not None) == everything:
        raise click.UsageError("Give one id or name, or --all")
    grants = Grants(_access_file())
    chosen = grants.all() if reference is None else [grants.named(reference)]
    for grant in chosen:
        grants.revoke(grant.id)
    click.echo("\n".join(f"Revoked {grant.id} ({grant.name})." for grant in chosen) or "No client had access.")


@command.command()
def passphrase() -> None:
    """Set the passphrase that approves OAuth clients.

    It is asked for at a terminal, and otherwise read from standard input.
    """
    file = _access_file()
    if sys.stdin and sys.stdin.isatty():
        text = click.prompt("New passphrase", hide_input=True, confirmation_prompt="Once more", err=True)
    else:
        text = decode_text(sys.stdin.buffer.read(MAX_PIPED_BYTES)) if sys.stdin else ""
    Passphrase(file).set(text)
    click.echo("The passphrase is set. Clients approved before keep their access until `token revoke`.")


def _access_file() -> AccessFile:
    return AccessFile(current_settings().home)


def _access(grant: Grant) -> str:
    allowed = {"read": True, "write": WRITE_SCOPE in grant.scopes, "chat": grant.may_chat}
    *others, last = filter(allowed.get, allowed)
    return f"{', '.join(others)} and {last}" if others else last


def _kind(grant: Grant) -> str:
    return "oauth" if grant.client else "token"


def _row(grant: Grant) -> tuple[str, ...]:
    used, expires = (day(datetime.fromtimestamp(at, UTC)) if at else "never" for at in (grant.last_used, grant.expires))
    expires = "expired" if grant.has_expired else expires
    return grant.id, _kind(grant), _access(grant), ",".join(grant.tenants), used, expires, grant.name


def _described(grant: Grant) -> dict[str, Any]:
    times = {"created": grant.created, "last_used": grant.last_used, "expires": grant.expires}
    described = {"id": grant.id, "name": grant.name, "kind": _kind(grant), "scopes": grant.scopes}
    dates = {key: at and datetime.fromtimestamp(at, UTC).isoformat() for key, at in times.items()}
    return described | {"chat": grant.may_chat, "tenants": grant.tenants} | dates
