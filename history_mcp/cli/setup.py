"""`setup`: from a fresh clone to a first answer."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import click

from history_mcp import sources
from history_mcp.app import Application
from history_mcp.cli.context import current_app, current_settings, given_flags
from history_mcp.cli.search import print_hits
from history_mcp.core.errors import HistoryError
from history_mcp.core.extras import install_command, is_installed
from history_mcp.core.settings import Settings
from history_mcp.core.shell import command_line, our_command, under_run_sh
from history_mcp.core.text import counted, size
from history_mcp.install import claude, codex, hooks, launcher, service, setup
from history_mcp.install.claude import Server
from history_mcp.library.history import ManagedHistory
from history_mcp.views.console import emit, progress_bar, wrapped

SAMPLE_WORDS, SAMPLE_HITS = 3, 3


def _checked_name(context: click.Context, _: click.Parameter, name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"\w[\w-]{0,39}", name, re.ASCII):
        raise click.BadParameter("use up to 40 letters, digits, hyphens and underscores")
    return name


@click.command()
@click.option("--dry-run", is_flag=True, help="Show all that would be done, and do none of it.")
@click.option("--undo", is_flag=True, help="Take the server out of Claude Code and Codex. Stored history stays.")
@click.option("-y", "--yes", is_flag=True, help="Ask nothing, and accept the offer of the model.")
@click.option("--no-model", is_flag=True, help="Do not offer the model for search by meaning.")
@click.option("--name", metavar="NAME", callback=_checked_name, help="In Claude Code.  [default: history]")
@click.option("--allow-tools", is_flag=True, help="Let Claude use the four reading tools without asking.")
@click.option("--compaction-hook", is_flag=True, help="After a compaction, give Claude your instructions back.")
@click.option("--memory", is_flag=True, help="Add notes, facts and documents, and start each conversation with them.")
@click.option("--other-agents", is_flag=True, help="Also read other coding agents' histories on this machine.")
@click.option("--codex", "with_codex", is_flag=True, help="Add the server to Codex too.")
def command(
    dry_run: bool,
    undo: bool,
    yes: bool,
    no_model: bool,
    name: str | None,
    allow_tools: bool,
    compaction_hook: bool,
    memory: bool,
    other_agents: bool,
    with_codex: bool,
) -> None:
    """Index your history and add the server to Claude Code.

    It can be run again at any time. Without a terminal it asks nothing, and only the flags accept its offers.
    """
    settings = current_settings()
    if undo:
        _undo(settings, name, dry_run=dry_run)
        return
    # Whatever can be refused is refused before anything changes.
    name = setup.choose_name(name)
    memory = memory or setup.has_memory(name)
    server = claude.this_server(name, given_flags(), memory=memory)
    hook = hooks.hook_command(settings, given_flags()) if memory else ""
    edited_settings = partial(setup.edited_settings, name, allow_tools=allow_tools, hook=hook)
    edited_settings(compaction=compaction_hook)

    may_ask = not (yes or dry_run)
    settings = _offer_sources(settings, dry_run=dry_run, accepted=other_agents, may_ask=may_ask)
    _heading("Index")
    history = _index(settings, dry_run=dry_run)
    _heading("Search by meaning")
    _say([_offer_model(settings, dry_run=dry_run, yes=yes, declined=no_model)])
    if memory:
        _heading("Memory")
        _prepare_memory(settings, dry_run=dry_run)
    _heading("Claude Code")
    _say(setup.register(server, dry_run=dry_run))
    compaction_hook = _offer_compaction_hook(accepted=compaction_hook, may_ask=may_ask)
    claude_settings = edited_settings(compaction=compaction_hook)
    added = {
        "the permissions for our tools": allow_tools,
        "the hooks for notes": hook,
        "the hook after a compaction": compaction_hook,
    }
    _say(setup.save(claude_settings, dry_run=dry_run, adding=[what for what, wanted in added.items() if wanted]))
    _offer_codex(server, dry_run=dry_run, accepted=with_codex, may_ask=may_ask)
    if history:
        _sample_search(history)
        if not (name in claude.registered() or claude.plugin_is_enabled() or shutil.which("claude")):
            emit(f"\nClaude Code does not have the server yet. Run: {command_line(server.add_command())}")
    else:
        emit("\nA sample search would come last. Nothing was changed.")


def _offer_sources(settings: Settings, *, dry_run: bool, accepted: bool, may_ask: bool) -> Settings:
    """The settings, with the sources that were added."""
    if not (found := sources.found(settings)):
        return settings
    _heading("Other agents")
    _say([f"Also on this machine, and not read: {', '.join(each.label for each in found.values())}."])
    names = [name for name, each in found.items() if accepted or (may_ask and _confirm(f"Read {each.label} too?"))]
    if not names:
        _say([f"To search them too, run `{our_command('setup', '--other-agents')}`."])
        return settings
    added, said = setup.add_sources(settings, names, dry_run=dry_run)
    _say([said])
    return replace(settings, sources=(*settings.sources, *names)) if added else settings


def _offer_compaction_hook(*, accepted: bool, may_ask: bool) -> bool:
    """Whether Claude Code's settings are to have it. One that is there is kept, under the server's present name."""
    if claude.plugin_is_enabled():
        if accepted or hooks.has_compaction_hook(claude.settings_path()):
            _say(["The plugin brings the hook after a compaction, so Claude Code's settings need none."])
        return False
    if accepted or hooks.has_compaction_hook(claude.settings_path()):
        return True
    if may_ask and _confirm("After a compaction, give Claude your instructions back, word for word?", default=True):
        return True
    later = our_command("setup", "--compaction-hook")
    _say([f"To give Claude your instructions back after a compaction, run `{later}`."])
    return False


def _offer_codex(server: Server, *, dry_run: bool, accepted: bool, may_ask: bool) -> None:
    ours = [name for name, each in codex.registered().items() if each.is_ours()]
    if not (accepted or ours or shutil.which("codex")):
        return
    _heading("Codex")
    if accepted or ours or (may_ask and _confirm("Let Codex search it too? Its provider sees what it reads.")):
        server = replace(server, name=next(iter(ours), server.name), variables=launcher.variables(given_flags()))
        _say(codex.register(server, dry_run=dry_run))
    else:
        _say([f"To let Codex search this history too, run `{our_command('setup', '--codex')}`."])


def _index(settings: Settings, *, dry_run: bool) -> ManagedHistory | None:
    transcripts = sources.transcripts(settings)
    found = f"{counted(len(transcripts), 'transcript')} ({size(sum(each.size for each in transcripts))})"
    roots = list(sources.roots(settings))
    _say([f"Found {found} in {', '.join(map(str, list(filter(os.path.exists, roots)) or roots))}."])
    if not transcripts:
        _say(["New ones are picked up as they come. If yours are elsewhere, set CLAUDE_CONFIG_DIR."])
    if dry_run:
        _say([f"Would store them in {settings.store_path}", f"and index them in {settings.index}."])
        return None
    # Vectors would take minutes, so they are left to the server's background.
    history = click.get_current_context().with_resource(Application(replace(settings, semantic="off"))).history
    with progress_bar(after=0.3) as show:
        history.refresh(on_progress=show)
    status = history.status()
    _say([f"{counted(status.conversations, 'conversation')} indexed, and stored in {status.store}.", *status.notices])
    if settings.archive:
        _say(["That copy outlives Claude Code's own clean-up; `forget` removes from it."])
    return history


def _offer_model(settings: Settings, *, dry_run: bool, yes: bool, declined: bool) -> str:
    from history_mcp.vectors import describe_download, fetch_model

    if settings.semantic == "off":
        return "Off, as `semantic` is set to off."
    if current_app().embedding_service() or (download := describe_download(settings)) is None:
        return "Nothing to download."
    can_download = under_run_sh() or is_installed("semantic")  # the package never installs anything itself
    first = "" if can_download else f"`{install_command('semantic')}` in the clone, and then "
    later = f"Keyword search works without it; to add it later, run {first}`{our_command('setup', '--yes')}`."
    if declined or not can_download:
        return f"Left out. {later}"
    _say(["A small model, run on this machine, finds what you put in other words.", f"It downloads {download}."])
    wanted = yes or settings.semantic == "on"
    if dry_run:
        return "Would download it." if wanted else "Would ask first."
    if not (wanted or _confirm("Download it?", default=True)):
        return f"Not downloaded. {later}"
    try:
        fetch_model(settings)
    except HistoryError as error:
        return f"{error} {later}"
    return f"Downloaded. The server fills in the vectors in the background; `{our_command('index')}` does it now."


def _prepare_memory(settings: Settings, *, dry_run: bool) -> None:
    for feature in current_app().features:
        if feature.name == "memory":
            _say(feature.set_up(dry_run=dry_run))
    if claude.plugin_is_enabled() and settings.given("memory", "enabled").lower() not in ("true", "1", "yes", "on"):
        _say([f"For the plugin's server, put `enabled = true` under `[memory]` in {settings.config_path}."])


def _sample_search(history: ManagedHistory) -> None:
    titles = [listed.conversation.title for listed in history.recent(limit=20).conversations]
    # A short title is most often a real one, not the start of a prompt, and its longest words are its topic.
    for title in sorted(titles, key=lambda title: not SAMPLE_WORDS <= len(title.split()) <= 8):
        words = list(dict.fromkeys(re.findall(r"[^\W\d_]{2,20}", title.lower())))
        query = " ".join(sorted(sorted(words, key=len)[-SAMPLE_WORDS:], key=words.index))
        if query and (result := history.search(query, limit=SAMPLE_HITS)).total:
            _heading(f"A sample search: {our_command('search', query)}")
            print_hits(replace(result, hits=result.hits[: result.total]))
            emit(f'\nIn Claude Code, try: "find when we discussed {query}".')
            break
    else:
        emit('\nOnce there is some history, ask Claude Code to "find when we discussed" a topic.')
    how = our_command("service", "install") if service.IS_AVAILABLE else service.alternative()
    emit(f"To keep up when no window is open: {how}")


def _undo(settings: Settings, name: str | None, *, dry_run: bool) -> None:
    names = setup.our_names(name)
    in_projects = [server for server in claude.ours_in_projects() if name in (None, server.name)]
    _heading("Claude Code")
    for each in names:
        _say(setup.unregister(each, dry_run=dry_run))
    for server in in_projects:
        _say(setup.unregister_in_project(server, dry_run=dry_run))
    _say(setup.save(setup.restored_settings([*names, *(server.name for server in in_projects)]), dry_run=dry_run))
    for server in codex.registered().values():
        if server.is_ours() and name in (None, server.name):
            _heading("Codex")
            _say(codex.unregister(server.name, dry_run=dry_run))
    _heading("What stays")
    _say([f"{settings.home} has the store and any model. It may hold the only copy of old conversations."])
    _say([f"{settings.index} has the index, which is safe to delete."])
    if service.IS_AVAILABLE and service.find_manager().path.exists():
        _say([f"The service goes on until `{our_command('service', 'uninstall')}`."])


def _confirm(question: str, *, default: bool = False) -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and click.confirm(f"  {question}", default=default))


def _heading(text: str) -> None:
    click.echo("\n" + (text if os.environ.get("NO_COLOR") else click.style(text, bold=True)))


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        # An indented line is a command or part of a diff, which must stay whole to be copied.
        emit("  " + "\n  ".join([line] if line.startswith(" ") else wrapped(line, 2)))
        sys.stdout.flush()
