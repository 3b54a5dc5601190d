"""The checks of `doctor`. A problem will not mend by itself; a note is only worth knowing."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from history_mcp import sources
from history_mcp.app import Application
from history_mcp.core.errors import DamagedStoreError, HistoryError
from history_mcp.core.results import Status
from history_mcp.core.settings import APP_NAME, Settings
from history_mcp.core.shell import our_command
from history_mcp.core.text import counted, size
from history_mcp.install import claude, service
from history_mcp.library.history import ManagedHistory
from history_mcp.library.status import Finding, bytes_in
from history_mcp.store.rescue import set_aside_files
from history_mcp.vectors import open_embedder

CATCH_UP_SECONDS = 5.0
LOW_DISK_BYTES = 200_000_000


def examine(app: Application, table_shapes: Mapping[str, type], *, repair: bool) -> Iterator[Finding]:
    """Every finding. A store that cannot be used is one of them, and hides only the checks that need it."""
    settings = app.settings
    yield from (faulty_tables := list(_tables(settings, table_shapes)))
    yield from _roots(settings)
    yield from _unread_sources(settings)
    try:
        yield from _history(app, repair=repair)
    except DamagedStoreError:
        yield _damaged(settings.store_path, [])
    except HistoryError as error:
        yield Finding.of_error("store", error)
    if not faulty_tables:
        yield from (finding for feature in app.features for finding in feature.findings())
    yield from _free_space(settings)
    yield from _registration()
    yield from _service(settings)


def _history(app: Application, *, repair: bool) -> Iterator[Finding]:
    history, settings = app.history, app.settings
    # Before any writing, which would set a damaged store aside unasked.
    faults = history.check_store(repair=repair)
    if faults and not repair:
        yield _damaged(settings.store_path, faults)
        return
    history.catch_up(timeout=CATCH_UP_SECONDS)
    status = history.status()
    yield from _store(status)
    yield _transcripts(history, settings, status)
    yield from _records(status)
    yield from _index(status)
    yield _model(app, status)


def _tables(settings: Settings, shapes: Mapping[str, type]) -> Iterator[Finding]:
    """An opt-in part checks its table of config.toml only when it is used."""
    for name in filter(settings.tables.get, settings.tables):
        try:
            settings.section(name, shapes[name])
        except HistoryError as error:
            yield Finding("settings", "problem", str(error), f"Mend or remove that line under [{name}].")


def _roots(settings: Settings) -> Iterator[Finding]:
    roots = sources.roots(settings)
    there = list(filter(os.path.exists, roots))
    missing = [str(root) for root in roots if root not in there]
    if not there:
        message = f"No history was found at {' or '.join(missing)}."
        fix = "Hold a first conversation in Claude Code; if you have, set CLAUDE_CONFIG_DIR or `roots` to its folder."
        yield Finding("roots", "problem", message, fix)
        return
    yield Finding("roots", "ok", ", ".join(map(str, there)))
    usual = [str(Path(folder, "projects").expanduser()) for folder in ("~/.claude", "~/.config/claude")]
    if missing := [root for root in missing if root not in usual and Path(root) in settings.roots]:
        yield Finding("roots", "problem", f"Not there: {', '.join(missing)}.", "Mount it, or take it out of `roots`.")


def _unread_sources(settings: Settings) -> Iterator[Finding]:
    if found := sources.found(settings):
        message = f"Also on this machine, and not read: {', '.join(each.label for each in found.values())}."
        yield Finding("agents", "note", message, f"To search them too, run `{our_command('setup', '--other-agents')}`.")


def _damaged(path: Path, faults: list[str]) -> Finding:
    fix = f"Run `{our_command('doctor', '--repair')}`: it sets the file aside, and keeps all that can be read of it."
    return Finding("store", "problem", f"{path} is damaged.", fix, tuple(faults))


def _store(status: Status) -> Iterator[Finding]:
    yield Finding("store", "ok", f"{status.store} ({size(status.store_bytes)}) passes its integrity check.")
    if aside := set_aside_files(status.store):
        message = "A damaged store was set aside. What could be read was kept, but archived conversations may be lost."
        fix = "If any are missing, restore a backup. Then delete these files."
        yield Finding("store", "problem", message, fix, tuple(map(str, aside)))


def _transcripts(history: ManagedHistory, settings: Settings, status: Status) -> Finding:
    files = sources.transcripts(settings)
    subagents = sum(bool(each.agent) for each in files)
    kinds = {"archived": status.archived, "prompts only": status.prompts_only}
    among = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    message = (
        f"{counted(len(files), 'file')} ({size(sum(each.size for each in files))}; {subagents:,} of subagents), "
        f"{counted(status.conversations, 'conversation')}{among and f' ({among})'}"
        f"{f', {status.forgotten:,} forgotten' if status.forgotten else ''}, {counted(status.messages, 'message')}."
    )
    unknown = {each.conversation for each in files if not each.agent} - history.conversation_ids()
    if unknown and not (status.progress or status.error):
        message += f" No conversation comes of {counted(len(unknown), 'file')}: only housekeeping, or left out by you."
    return Finding("transcripts", "ok", message)


def _records(status: Status) -> Iterator[Finding]:
    if whole := [f"{each.path}: {each.cause}" for each in status.problems if not each.line]:
        fix = "Mend each cause, or move the path out of the history. A transcript is a readable file in UTF-8."
        yield Finding("records", "problem", f"{counted(len(whole), 'path')} could not be read.", fix, tuple(whole))
    places = tuple(f"{each.path}:{each.line}: {each.cause}" for each in status.problems if each.line)
    if status.skipped:
        causes = ", ".join(f"{cause} ({count:,})" for cause, count in status.skipped.items())
        fix = "All else in those files was read. A line that you mend is read again; an update may know a new kind."
        yield Finding("records", "note", f"Skipped: {causes}.", fix, places)
    elif not whole:
        yield Finding("records", "ok", "None skipped or damaged.")


def _index(status: Status) -> Iterator[Finding]:
    where = f"{status.index} ({size(status.index_bytes)})"
    if status.error:
        yield Finding(
            "index", "problem", f"Indexing fails. {status.error}", f"Mend that, then run `{our_command('index')}`."
        )
    elif status.unindexed_messages or status.progress:
        behind = f"{counted(status.unindexed_messages, 'message')} behind" if status.unindexed_messages else "behind"
        yield Finding(
            "index", "note", f"{where} is {behind}.", f"Run `{our_command('index')}`, or let a server catch up."
        )
    else:
        yield Finding("index", "ok", f"{where} is current, with no lag.")
    if status.indexer_pid in (None, os.getpid()):
        yield Finding("lock", "ok", "Free: no server or watcher is running on this index.")
    else:
        yield Finding("lock", "ok", f"Held by process {status.indexer_pid}.")


def _model(app: Application, status: Status) -> Finding:
    settings = app.settings
    try:
        if embedder := open_embedder(settings, app.embedding_service()):
            embedder.load()
    except HistoryError as error:
        return Finding.of_error("model", error)
    if embedder is None and settings.semantic == "auto":
        return Finding(
            "model", "note", "Search by meaning is off.", f"Run `{our_command('setup')}`, which offers the model."
        )
    return Finding("model", "ok", f"Search by meaning is {status.meaning}.")


def _free_space(settings: Settings) -> Iterator[Finding]:
    folders = dict.fromkeys((settings.home, settings.index))
    used = ", ".join(f"{size(bytes_in(folder.rglob('*')))} in {folder}" for folder in folders)
    existing = (next(filter(os.path.exists, (folder, *folder.parents))) for folder in folders)
    free = min(shutil.disk_usage(folder).free for folder in existing)
    if free < LOW_DISK_BYTES:
        fix = "Free some space, or move HISTORY_MCP_HOME and HISTORY_MCP_INDEX to another disk."
        yield Finding("disk", "problem", f"Only {size(free)} free; {used}.", fix)
    else:
        yield Finding("disk", "ok", f"{used}; {size(free)} free.")


def _registration() -> Iterator[Finding]:
    servers = [server for server in claude.registered().values() if server.is_ours()]
    plugin = claude.plugin_is_enabled()
    names = [server.name for server in servers]
    ways = [*map(repr, names), *["the plugin"] * plugin]
    local = [f"{each.name!r} in {each.project}" for each in claude.ours_in_projects() if each.name not in names]
    if claude.plugin_is_turned_on() and not plugin:
        fix = f"Run `claude plugin uninstall {APP_NAME}@{APP_NAME}`; `{our_command('setup')}` takes its place."
        yield Finding("claude code", "note", "The plugin does not run on Windows.", fix)
    if plugin and (seconds := claude.plugin_off_for()):
        message = f"Claude Code gave up on starting the plugin, and leaves it off for {seconds / 60:.0f} more minutes."
        fix = f"To have it back at once, delete {claude.failures_path()} and start Claude Code again."
        yield Finding("claude code", "problem", message, fix)
    elif gone := [server for server in servers if not shutil.which(server.command[0])]:
        for server in gone:
            message = f"The server {server.name!r} starts {server.command[0]}, which cannot be run."
            yield Finding("claude code", "problem", message, f"Run `{our_command('setup', '--name', server.name)}`.")
    elif not ways:
        message = f"Not registered for all projects{', only as ' * bool(local)}{' and '.join(local)}."
        yield Finding("claude code", "note", message, f"Run `{our_command('setup')}`.")
    elif local:
        message = f"Claude sees each tool more than once: as {' and '.join([*ways, *local])}."
        yield Finding(
            "claude code", "note", message, f"Run `{our_command('setup')}`, which removes those for one project."
        )
    elif len(ways) > 1:
        message = f"Claude sees each tool more than once: as {' and '.join(ways)}."
        yield Finding(
            "claude code", "note", message, f"Run `{our_command('setup', '--undo', '--name', servers[0].name)}`."
        )
    else:
        yield Finding("claude code", "ok", f"Registered for all projects as {ways[0]}.")


def _service(settings: Settings) -> Iterator[Finding]:
    if not service.IS_AVAILABLE:
        message = "Windows has no service: history is archived only while a server or command runs."
        yield Finding("service", "note", message, f"To keep up at other times, {service.alternative()}.")
        return
    state, install = service.status(manager := service.find_manager()), our_command("service", "install")
    if state.running:
        yield Finding("service", "ok", "Running.")
    elif state.installed:
        message = f"Installed but not running: {state.detail}."
        fix = service.obstacle(manager, settings) or f"Read `{state.log}`, then run `{install}`."
        yield Finding("service", "problem", message, fix)
    else:
        message = "Not installed: history is archived only while a server or command runs."
        yield Finding("service", "note", message, f"Run `{install}`.")
