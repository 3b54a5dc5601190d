"""Our hooks in Claude Code's settings: those of `setup --memory`, and the one after a compaction."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from history_mcp.core.errors import SettingsError
from history_mcp.core.settings import ENV_PREFIX, Settings
from history_mcp.core.shell import command_line, powershell_string, quote
from history_mcp.install import launcher
from history_mcp.install.settings_file import SettingsFile
from history_mcp.server.compaction import HOOK_TOOL, hook_group

_EVENTS = ("SessionStart", "PostToolUse")
_TIMEOUT_SECONDS = 10
_MARK = f"{ENV_PREFIX}HOME="
# Even an installation that has been deleted must not put an error into each conversation.
_ENDING, _POWERSHELL_ENDING = " hook 2>/dev/null || true", " hook 2>$null } catch {}; exit 0"


def hook_command(settings: Settings, flags: Mapping[str, Any]) -> str:
    """The line for the shell in which Claude Code runs hooks. Naming the home folder marks it as ours."""
    variables = launcher.variables(flags) | {f"{ENV_PREFIX}HOME": str(settings.home)}
    variables.pop("CLAUDE_CONFIG_DIR", None)  # Claude Code passes on its own
    if sys.platform == "win32" and not _has_git_bash():
        assignments = [f"$env:{name}={powershell_string(value)};" for name, value in sorted(variables.items())]
        start = command_line(launcher.command(), shell="powershell")
        return " ".join([*assignments, "try {", start]) + _POWERSHELL_ENDING
    assignments = [f"{name}={quote(value, 'posix')}" for name, value in sorted(variables.items())]
    return " ".join([*assignments, command_line(launcher.command(), shell="posix")]) + _ENDING


def add_hooks(file: SettingsFile, servers: Sequence[str], command: str) -> None:
    shell = {"shell": "powershell"} if command.endswith(_POWERSHELL_ENDING) else {}
    handlers = [{"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS, **shell}]
    matcher = "|".join(f"mcp__{server}__remember" for server in servers)
    groups = ({"hooks": handlers}, {"matcher": matcher, "hooks": handlers})
    for event, group in zip(_EVENTS, groups, strict=True):
        _remove_from(file, event, _is_for_memory, keep=group)
        file.add(("hooks", event), [group])


def add_compaction_hook(file: SettingsFile, server: str) -> None:
    group = hook_group(server)
    _remove_from(file, "SessionStart", _is_for_compaction, keep=group)
    file.add(("hooks", "SessionStart"), [group])


def remove_compaction_hook(file: SettingsFile) -> None:
    _remove_from(file, "SessionStart", _is_for_compaction)


def has_compaction_hook(path: Path) -> bool:
    """False too if the file cannot be read."""
    try:
        file = SettingsFile(path)
    except SettingsError:
        return False
    remove_compaction_hook(file)
    return file.changed


def remove_hooks(file: SettingsFile) -> None:
    for event in _EVENTS:
        _remove_from(file, event, _is_for_memory)
    remove_compaction_hook(file)


def _has_git_bash() -> bool:
    """On Windows, Claude Code runs hooks in Git Bash where that is installed, and otherwise in PowerShell."""
    git = shutil.which("git")
    folders = [*(Path(git).parents[:3] if git else ()), Path(os.environ.get("PROGRAMFILES", ""), "Git")]
    is_named = bool(os.environ.get("CLAUDE_CODE_GIT_BASH_PATH") or os.environ.get("MSYSTEM"))
    return is_named or any((folder / "bin/bash.exe").is_file() for folder in folders)


def _remove_from(file: SettingsFile, event: str, is_ours: Callable[[Any], bool], keep: object = None) -> None:
    def loses_all(group: Any) -> bool:
        """Takes ours out of a group to which the user has added handlers."""
        handlers = group.get("hooks") if isinstance(group, dict) and group != keep else None
        if not isinstance(handlers, list) or not handlers:
            return False
        if others := [handler for handler in handlers if not is_ours(handler)]:
            handlers[:] = others
        return not others

    file.remove(("hooks", event), loses_all)


def _is_for_compaction(handler: Any) -> bool:
    return isinstance(handler, dict) and (handler.get("type"), handler.get("tool")) == ("mcp_tool", HOOK_TOOL)


def _is_for_memory(handler: Any) -> bool:
    command = handler.get("command") if isinstance(handler, dict) else None
    return isinstance(command, str) and _MARK in command and command.endswith((_ENDING, _POWERSHELL_ENDING))
