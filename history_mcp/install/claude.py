"""Our server's entry in Claude Code. The list of servers is only ever read here: the `claude` program changes it."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from history_mcp.core.errors import SettingsError
from history_mcp.core.files import read_json
from history_mcp.core.settings import APP_NAME
from history_mcp.install import launcher

DEFAULT_NAME = "history"
PLUGIN_NAME = f"plugin_{APP_NAME}_search"  # the server's part of the names of the plugin's tools
READING_TOOLS = ("search_conversations", "get_conversation", "list_recent", "list_projects")
MEMORY_READING_TOOLS = ("recall", "list_collections")
ALLOW_LIST = ("permissions", "allow")
_MAX_STATE_BYTES = 200_000_000
_PLUGIN_OFF_SECONDS = 15 * 60


@dataclass(frozen=True)
class Server:
    """A client's entry for an MCP server."""

    name: str
    command: list[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    project: str = ""  # the one folder that it is for, as after a plain `claude mcp add`

    @classmethod
    def all_in(cls, table: object, project: str = "") -> Iterator[Self]:
        for name, entry in table.items() if isinstance(table, dict) else ():
            with suppress(AttributeError, TypeError, ValueError):
                program, *arguments = map(str, [entry.get("command") or entry.get("url"), *(entry.get("args") or ())])
                if project and program.endswith("run.sh"):
                    program = launcher.absolute(Path(project, program))
                yield cls(name, [program, *arguments], dict(entry.get("env") or {}), project)

    def is_ours(self) -> bool:
        """Whether it is any installation of history-mcp, one that has since been moved included."""
        program = Path(self.command[0])
        if APP_NAME in self.command or "history_mcp" in self.command or program.stem == APP_NAME:
            return True
        if os.path.exists(program):  # noqa: PTH110 - never raises
            return program.resolve().name == "run.sh" and (program.resolve().parent / "history_mcp").is_dir()
        return program.name == "run.sh" and (self.name == DEFAULT_NAME or program.parent.name == APP_NAME)

    def add_command(self) -> list[str]:
        options = [word for name, value in self.variables.items() for word in ("--env", f"{name}={value}")]
        # --env takes any number of words, so another option has to stand between it and the name.
        options += ["--transport", "stdio"] if options else []
        return ["claude", "mcp", "add", "--scope", "user", *options, self.name, "--", *self.command]

    def remove_command(self) -> list[str]:
        return ["claude", "mcp", "remove", "--scope", "local" if self.project else "user", self.name]


def this_server(name: str, flags: Mapping[str, Any], *, memory: bool = False) -> Server:
    variables = launcher.variables(flags)
    variables.pop("CLAUDE_CONFIG_DIR", None)  # Claude Code passes on its own
    return Server(name, [*launcher.command(), "serve", *["--memory"] * memory], variables)


def registered() -> dict[str, Server]:
    """The servers that are registered for all projects, by name. Empty if Claude Code's file cannot be read."""
    return {server.name: server for server in Server.all_in(_table(_state_path(), "mcpServers"))}


def ours_in_projects() -> list[Server]:
    """Our entries for single projects that are still there."""
    projects = _table(_state_path(), "projects")
    tables = {path: each.get("mcpServers") for path, each in projects.items() if isinstance(each, dict)}
    servers = (server for path, table in tables.items() for server in Server.all_in(table, path))
    return [server for server in servers if server.is_ours() and os.path.isdir(server.project)]  # noqa: PTH112


def plugin_is_enabled() -> bool:
    """Whether the plugin brings the server. It cannot on Windows, since it starts run.sh."""
    return sys.platform != "win32" and plugin_is_turned_on()


def plugin_is_turned_on() -> bool:
    plugins = _table(settings_path(), "enabledPlugins")
    return any(enabled for name, enabled in plugins.items() if name.partition("@")[0] == APP_NAME)


def plugin_off_for() -> float:
    """For how many more seconds Claude Code will not start the plugin, because a start of it took too long."""
    failed = _table(failures_path(), f"plugin:{APP_NAME}:search").get("timestamp")
    return max(0, failed / 1000 + _PLUGIN_OFF_SECONDS - time.time()) if isinstance(failed, int | float) else 0


def failures_path() -> Path:
    return settings_path().with_name("mcp-needs-auth-cache.json")


def settings_path() -> Path:
    return Path(launcher.absolute(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"), "settings.json")


def allow_rules(name: str, *, memory: bool = False) -> list[str]:
    return [f"mcp__{name}__{tool}" for tool in READING_TOOLS + MEMORY_READING_TOOLS * memory]


def _state_path() -> Path:
    return Path(launcher.absolute(os.environ.get("CLAUDE_CONFIG_DIR") or "~"), ".claude.json")


def _table(path: Path, key: str) -> dict[str, Any]:
    try:
        table = read_json(path, _MAX_STATE_BYTES)[1].get(key)
    except SettingsError:
        return {}
    return table if isinstance(table, dict) else {}
