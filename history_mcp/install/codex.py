"""Our server's entry in Codex. Codex's settings are only ever read here: the `codex` program changes them."""

import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from history_mcp.core.encoding import decode_text
from history_mcp.core.shell import command_line
from history_mcp.install import programs
from history_mcp.install.claude import Server
from history_mcp.sources.format import home_of


def registered() -> dict[str, Server]:
    """Codex's servers by name. Empty if its settings cannot be read."""
    table: Any = {}
    with suppress(OSError, ValueError):
        table = tomllib.loads(decode_text((home_of("CODEX_HOME", "~/.codex") / "config.toml").read_bytes()))
    return {server.name: server for server in Server.all_in(table.get("mcp_servers"))}


def register(server: Server, *, dry_run: bool) -> Iterator[str]:
    """Codex passes a server almost nothing of its environment, so `server` must name every folder."""
    earlier = registered().get(server.name)
    options = [word for name, value in server.variables.items() for word in ("--env", f"{name}={value}")]
    command = ["codex", "mcp", "add", server.name, *options, "--", *server.command]
    if earlier == server:
        yield f"Already registered with Codex as {server.name!r}."
    elif earlier and not earlier.is_ours():
        yield f"Codex has another server named {server.name!r}; choose a name for this one with --name."
    else:
        yield from _run(command, f"Registered with Codex as {server.name!r}.", dry_run=dry_run)


def unregister(name: str, *, dry_run: bool) -> Iterator[str]:
    return _run(["codex", "mcp", "remove", name], f"Removed the server {name!r} from Codex.", dry_run=dry_run)


def _run(command: list[str], done: str, *, dry_run: bool) -> Iterator[str]:
    if dry_run or not shutil.which("codex"):
        yield from programs.describe_unrun([command], dry_run=dry_run)
        return
    try:
        programs.run(command)
    except programs.ProgramError as error:  # Claude Code's part is done, and the rest is still worth doing
        yield from (f"{error}; when that is mended, run:", f"  {command_line(command)}")
    else:
        yield done
