"""Which project a git worktree belongs to. Worktrees are short-lived, so their paths must often tell."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_INSIDE = re.compile(r"[/\\]\.(?:(?:\w+[/\\])?worktrees|conductor)[/\\](?=.)")  # also as .claude/worktrees
_BESIDE = re.compile(r"(?<=[^/\\])[-._]worktrees[/\\](?=.)")
_APP_FOLDER = re.compile(r"[/\\]\.(?:codex|cursor|windsurf|superset)[/\\]|(?<=[/\\]\.claude)-worktrees")
_HOME = re.compile(r"(?:[A-Za-z]:)?[/\\](?:(?:home|Users)[/\\][^/\\]+|root)")
_GIT_LINK = re.compile(r"gitdir: (.+)[/\\]\.git[/\\]worktrees[/\\]")
_LONGEST_PATH = 4096


@lru_cache(maxsize=1024)
def repository_of(project: str) -> str:
    """The main checkout's folder, or the project itself if it is no worktree."""
    if not project or len(project) > _LONGEST_PATH:
        return project
    return _from_git_link(project) or _from_path(project) or project


def _from_path(project: str) -> str:
    for pattern in (_INSIDE, _BESIDE):
        if found := pattern.search(project):
            owner = project[: found.start()]
            # A folder such as ~/.worktrees holds those of many projects.
            return "" if _HOME.fullmatch(owner) or _APP_FOLDER.match(project, found.start()) else owner
    return ""


def _from_git_link(project: str) -> str:
    link = Path(project, ".git")
    with suppress(OSError, ValueError):
        if link.is_absolute() and link.is_file():
            with link.open(encoding="utf-8", errors="replace") as file:
                found = _GIT_LINK.match(file.read(_LONGEST_PATH))
            if found:
                return found[1] if Path(found[1]).is_absolute() else str(Path(project, found[1]).resolve())
    return ""
