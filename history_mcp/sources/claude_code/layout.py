"""Which files under a history root are transcripts, and whose."""

import errno
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from history_mcp.core.batch import Transcript as Transcript
from history_mcp.core.model import DEFAULT_SOURCE
from history_mcp.core.results import Problem
from history_mcp.core.system import long_path
from history_mcp.sources.format import describe_file, name_of_original, problem_with

REBUILT = "72656275-696c-4000-8000-"  # begins the uuid of each record in a transcript of our own making

_SUBAGENTS = "subagents"
_AGENT_PREFIX = "agent-"
_HOUSEKEEPING = ("agent-acompact-", "agent-aprompt_suggestion-")
_MAX_DEPTH = 8


def scan(root: Path) -> tuple[list[Transcript], list[Problem]]:
    """Every transcript under a `projects` folder, and what had to be passed over."""
    found = sorted(_walk(str(root), ()), key=lambda item: item.path)
    return [item for item in found if isinstance(item, Transcript)], [p for p in found if isinstance(p, Problem)]


def identify(root: Path, path: str) -> Transcript | Problem | None:
    """What one path is; None if it is missing or no transcript."""
    try:
        parts = Path(path).relative_to(root).parts
    except ValueError:
        return None
    return _describe(path, parts)


def _walk(folder: str, parts: tuple[str, ...]) -> Iterator[Transcript | Problem]:
    try:
        with os.scandir(long_path(folder)) as listing:
            entries = list(listing)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        yield problem_with(folder, error)
        return
    for entry in entries:
        path, inner = f"{folder}{os.sep}{entry.name}", (*parts, entry.name)
        if found := _describe(path, inner):
            yield found
        elif len(inner) < _MAX_DEPTH and (len(inner) != 3 or entry.name == _SUBAGENTS):
            try:
                if not entry.is_dir():
                    continue
                if entry.is_symlink() and _leads_back(path, len(inner)):
                    raise OSError(errno.ELOOP, "")
            except OSError as error:
                yield problem_with(path, error)
            else:
                yield from _walk(path, inner)


def _leads_back(link: str, depth: int) -> bool:
    target = Path(link).resolve()
    return any(parent.resolve().is_relative_to(target) for parent in list(Path(link).parents)[:depth])


def _describe(path: str, parts: Sequence[str]) -> Transcript | Problem | None:
    return describe_file(path, DEFAULT_SOURCE, *owner, parts[0]) if (owner := _owner(parts)) else None


def _owner(parts: Sequence[str]) -> tuple[str, str] | None:
    """The conversation and the subagent that a path below the root belongs to."""
    if len(parts) < 2 or not parts[-1].endswith(".jsonl") or parts[-1].startswith((".", *_HOUSEKEEPING)):
        return None
    stem = name_of_original(parts[-1].removesuffix(".jsonl").partition(".orphaned-")[0])
    agent = stem.removeprefix(_AGENT_PREFIX) if stem.startswith(_AGENT_PREFIX) else ""
    if len(parts) == 2:
        return ("", agent) if agent else (stem, "")
    is_subagent = agent and 3 < len(parts) <= _MAX_DEPTH and parts[2] == _SUBAGENTS
    return (name_of_original(parts[1]), agent) if is_subagent else None
