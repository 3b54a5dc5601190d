"""The steps of `setup` that change Claude Code or config.toml. Each gives lines to print; a dry run changes nothing."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence

import tomlkit
from tomlkit.exceptions import TOMLKitError

from history_mcp.core.encoding import decode_text, encode_like
from history_mcp.core.errors import HistoryError
from history_mcp.core.files import write_file
from history_mcp.core.settings import ENV_PREFIX, Settings
from history_mcp.core.shell import command_line
from history_mcp.install import claude, hooks, programs
from history_mcp.install.claude import Server
from history_mcp.install.programs import ProgramError
from history_mcp.install.settings_file import SettingsFile


def add_sources(settings: Settings, names: Sequence[str], *, dry_run: bool) -> tuple[bool, str]:
    """Add these to `sources` in config.toml, and keep all else in it. Gives whether that was done, and what to say."""
    wanted, path, variable = [*settings.sources, *names], settings.config_path, f"{ENV_PREFIX}SOURCES"
    line = f"sources = {json.dumps(wanted)}"
    if os.environ.get(variable, "").strip():
        return False, f"{variable} decides what is read; set it to {','.join(wanted)}."
    if dry_run:
        return False, f"Would put `{line}` into {path}."
    before = path.read_bytes() if path.exists() else b""
    try:
        document = tomlkit.parse(decode_text(before))
    except TOMLKitError:
        return False, f"To read them, put `{line}` at the top of {path}."
    document["sources"] = wanted
    write_file(path, encode_like(before, document.as_string()))
    return True, f"Put `{line}` into {path}. Servers that are running follow it too."


def choose_name(wanted: str | None) -> str:
    """The name asked for, or else the one that we already have. Raises HistoryError if another server has it."""
    servers = claude.registered()
    ours = [server.name for server in servers.values() if server.is_ours()]
    ours += [server.name for server in claude.ours_in_projects() if server.name not in servers]
    name = wanted or next(iter(ours), claude.DEFAULT_NAME)
    if name in servers and not servers[name].is_ours():
        raise HistoryError(f"Claude Code has another server named {name!r}; choose a name for this one with --name.")
    return name


def register(server: Server, *, dry_run: bool) -> Iterator[str]:
    """Register for all projects, in place of our entries for single ones."""
    yield from _register(server, dry_run=dry_run)
    for local in claude.ours_in_projects():
        if local.variables.items() <= server.variables.items() and set(local.command[1:]) <= set(server.command):
            yield from unregister_in_project(local, dry_run=dry_run)
        elif local.name != server.name:  # a project's entry hides a user-wide one of the same name
            yield f"{local.name!r} in {local.project} has settings of its own, and stays. Claude sees both there."


def unregister_in_project(server: Server, *, dry_run: bool) -> Iterator[str]:
    command = server.remove_command()
    if dry_run or not shutil.which("claude"):
        yield f"It is also registered as {server.name!r} for {server.project} alone. In that folder:"
        yield from programs.describe_unrun([command], dry_run=dry_run)
        return
    try:
        programs.run(command, server.project)
    except ProgramError as error:
        yield f"{error}; when that is mended, run this in {server.project}: {command_line(command)}"
    else:
        yield f"Removed the entry {server.name!r}, which was for {server.project} alone."


def _register(server: Server, *, dry_run: bool) -> Iterator[str]:
    earlier = claude.registered().get(server.name)
    if earlier == server:
        yield f"Already registered for all projects as {server.name!r}."
        return
    if claude.plugin_is_enabled() and not earlier:
        yield "The history-mcp plugin is enabled and brings the server, so there is nothing to register."
        return
    commands = [*([earlier.remove_command()] if earlier else []), server.add_command()]
    if dry_run or not shutil.which("claude"):
        yield from programs.describe_unrun(commands, dry_run=dry_run)
        return
    try:
        for command in commands:
            programs.run(command)
    except ProgramError as error:
        if "already exists" not in error.said:
            raise HistoryError(f"{error}; when that is mended, run: {command_line(server.add_command())}") from error
        yield f"A server named {server.name!r} is already registered, and was left as it is."
    else:
        yield f"Registered for all projects as {server.name!r}. New Claude Code sessions will have it."


def our_names(wanted: str | None) -> list[str]:
    """The names to undo: the one asked for, or else all that we have."""
    ours = [server.name for server in claude.registered().values() if server.is_ours()]
    return [wanted] if wanted else ours or [claude.DEFAULT_NAME] * (not claude.ours_in_projects())


def unregister(name: str, *, dry_run: bool) -> Iterator[str]:
    server = claude.registered().get(name)
    if server and not server.is_ours():
        yield f"The server named {name!r} is not ours, and stays."
        return
    command = Server(name, []).remove_command()
    if dry_run or not shutil.which("claude"):
        yield from programs.describe_unrun([command], dry_run=dry_run)
        return
    try:
        programs.run(command)
    except ProgramError as error:
        if server:
            raise HistoryError(f"{error}; when that is mended, run: {command_line(command)}") from error
        yield f"No server named {name!r} was removed: {error.said or error}"
    else:
        yield f"Removed the server {name!r} from Claude Code."


def has_memory(name: str) -> bool:
    """Whether an earlier `setup --memory` is in force, which a plain `setup` must not undo."""
    servers = [*claude.registered().values(), *claude.ours_in_projects()]
    return any(server.name == name and "--memory" in server.command for server in servers)


def edited_settings(name: str, *, allow_tools: bool, hook: str = "", compaction: bool = False) -> SettingsFile | None:
    """Claude Code's settings with what was asked for, not yet saved. None if nothing was."""
    # The plugin brings its own hook after a compaction, so one from an earlier setup would say everything twice.
    is_doubled = claude.plugin_is_enabled() and hooks.has_compaction_hook(claude.settings_path())
    if not (allow_tools or hook or compaction or is_doubled):
        return None
    settings = SettingsFile(claude.settings_path())
    names = [name]
    if claude.plugin_is_enabled():
        names = [claude.PLUGIN_NAME, *(names if name in claude.registered() else ())]
    for each in names if allow_tools else ():
        settings.add(claude.ALLOW_LIST, claude.allow_rules(each, memory=bool(hook)))
    if hook:
        hooks.add_hooks(settings, names, hook)
    if is_doubled:
        hooks.remove_compaction_hook(settings)
    elif compaction:
        hooks.add_compaction_hook(settings, name)
    return settings


def restored_settings(names: list[str]) -> SettingsFile:
    """Claude Code's settings without anything that `edited_settings` adds, not yet saved."""
    settings = SettingsFile(claude.settings_path())
    rules = [rule for name in (*names, claude.PLUGIN_NAME) for rule in claude.allow_rules(name, memory=True)]
    settings.remove(claude.ALLOW_LIST, rules.__contains__)
    hooks.remove_hooks(settings)
    return settings


def save(settings: SettingsFile | None, *, dry_run: bool, adding: Sequence[str] = ()) -> Iterator[str]:
    if not (settings and settings.changed):
        return
    if dry_run:
        yield f"Would change {settings.path}{', keeping a backup' * settings.path.exists()}:"
        yield from (f"  {line}" for line in settings.diff())
    else:
        backup = settings.save()
        change = f", to add {' and '.join(adding)}" if adding else ""
        yield f"Changed {settings.path}{change}" + (f"; what it held is in {backup.name}." if backup else ".")
