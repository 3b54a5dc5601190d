"""`hook`: what Claude Code runs at the start of a conversation, and after `remember`."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

import click

from history_mcp.core import extras
from history_mcp.core.errors import HistoryError
from history_mcp.core.shell import our_command, under_run_sh
from history_mcp.features.commands import current_host
from history_mcp.features.memory import briefing, scan
from history_mcp.features.memory.feature import MemoryFeature
from history_mcp.vectors.embedder import in_background

_INPUT_SECONDS = 1.0
_WAIT_SECONDS = 4.0  # for the extra's install, and again for changed files
_MOST_INPUT_BYTES = 4_000_000


@click.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def hook() -> None:
    """Print the notes that a conversation starts with.

    Claude Code runs it, once `setup --memory` has added the hooks. It exits 0 whatever happens.

    Standard input is the hook's event, a JSON object. `cwd` is the project's folder (default: the current one), and
    `session_id` the conversation that is starting. If `hook_event_name` is given and is not SessionStart, changed
    notes are read and nothing is printed.
    """
    event: dict[str, Any] = {}
    with suppress(OSError, ValueError, TypeError, RecursionError):  # TimeoutError is an OSError
        event = dict(in_background(_read_event).result(_INPUT_SECONDS))
    try:
        text = _briefing(event)
    except Exception:  # noqa: BLE001 - a failing hook would put its error into every conversation
        text = f"history-mcp could not read its notes, so none are shown. `{our_command('dump')}` names the cause."
    if text and event.get("hook_event_name", "SessionStart") == "SessionStart":
        sys.stdout.buffer.write(text.encode(errors="replace") + b"\n")


def _read_event() -> Any:
    data = b""
    # Not sys.stdin: a thread that still waits in its buffer would abort Python's exit.
    while len(data) < _MOST_INPUT_BYTES and (more := os.read(0, 65536)):
        data += more
    return json.loads(data)


def _briefing(event: dict[str, Any]) -> str:
    if under_run_sh() and not extras.is_installed("memory") and not _install_extra():
        return "history-mcp is still installing what it needs to read its notes, so none are shown this time."
    host = current_host()
    mirror = host.feature(MemoryFeature).access.open().mirror
    stale = mirror.sync_own_within(_WAIT_SECONDS)
    folder = str(event.get("cwd") or host.settings.current_project)
    projects = {folder, scan.project_of(folder), scan.project_of(os.path.realpath(folder))}
    recent = []
    with suppress(HistoryError):  # the notes do not depend on the history's store
        conversations = host.history_pipeline.store.storage.conversations().values()
        recent = [c for c in conversations if {c.project, c.repository} & projects and c.id != event.get("session_id")]
    return briefing.compose(mirror.store.storage, projects, recent, stale, mirror.problems(scan.FACTS, scan.NOTES))


def _install_extra() -> bool:
    """False if the install takes too long. It then goes on after the hook, in a session of its own."""
    command = [sys.executable, "-Pc", "from history_mcp.core.extras import require; require('memory')"]
    null = subprocess.DEVNULL
    install = subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)
    with suppress(subprocess.TimeoutExpired):
        if install.wait(_WAIT_SECONDS):
            raise extras.MissingExtraError("The extra 'memory' could not be installed.")
    return install.returncode == 0
