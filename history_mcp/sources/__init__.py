"""Coding agents' histories as messages. Nothing outside this package knows their folders, records or tools."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import get_args

from history_mcp.core.batch import Transcript
from history_mcp.core.model import SourceName
from history_mcp.core.settings import Settings
from history_mcp.sources.claude_code import ClaudeCode
from history_mcp.sources.claude_code.cowork import Cowork
from history_mcp.sources.format import Format

NAMES: tuple[str, ...] = get_args(SourceName)
IMPORTED = ("claude-ai", "chatgpt")  # the others are read where their agents keep them
# The environment variables that move a history from its usual place.
VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CODEX_SQLITE_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME", "OPENCODE_DB")


@cache
def format_named(name: str) -> Format:
    """The format of a source. Those of other coding agents are optional, and are imported when first needed."""
    match name:
        case "claude-code":
            return ClaudeCode()
        case "cowork":
            return Cowork()
        case "codex":
            from history_mcp.sources.codex import Codex

            return Codex()
        case "gemini":
            from history_mcp.sources.gemini import Gemini

            return Gemini()
        case "copilot":
            from history_mcp.sources.copilot import Copilot

            return Copilot()
        case "opencode":
            from history_mcp.sources.opencode import OpenCode

            return OpenCode()
        case "claude-ai" | "chatgpt":
            from history_mcp.sources.exports import ChatGPT, ClaudeAI

            return ClaudeAI() if name == ClaudeAI.name else ChatGPT()
    raise KeyError(name)


def roots(settings: Settings, names: Iterable[str] | None = None) -> dict[Path, Format]:
    """Where the agents that are read, or the named ones, keep their histories."""
    formats = map(format_named, settings.sources if names is None else names)
    return {root: each for each in formats for root in each.roots(settings)}


def rebuilt_roots(settings: Settings, names: Iterable[str] | None = None) -> dict[Path, Format]:
    """The folders of the transcripts that `resume` wrote for archived conversations."""
    formats = map(format_named, settings.sources if names is None else names)
    return {settings.home / "resumed" / each.name: each for each in formats if each.rebuilds}


def turned_off(settings: Settings) -> list[str]:
    return [name for name in NAMES if name not in (*settings.sources, *IMPORTED)]


def found(settings: Settings) -> dict[str, Format]:
    """The agents that have a history on this machine, and are not read."""
    others = roots(settings, turned_off(settings))
    return {each.name: each for root, each in others.items() if each.is_present(root)}


def transcripts(settings: Settings, names: Iterable[str] | None = None) -> list[Transcript]:
    """The transcripts that are in the roots now."""
    scanned = (item for root, each in roots(settings, names).items() for item in each.scan(root))
    return [item for item in scanned if isinstance(item, Transcript)]
