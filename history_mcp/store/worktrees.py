"""Which project a removed worktree belongs to, when an app kept it far from that project.

Git's link to the main checkout went with the worktree. Its path still has the repository's name, and the other
conversations tell which folder goes by that name.
"""

import re
import sqlite3
from collections import defaultdict
from typing import NamedTuple

from history_mcp.core.paths import last_part, project_key
from history_mcp.store import conversations

# `shared` is what the worktrees of one repository have in common. They are one project, even if no other is found.
_MANAGED = (
    re.compile(r"(?P<shared>.*/\.codex/worktrees)/[^/]+/(?P<name>[^/]+)"),
    re.compile(
        r"(?P<shared>.*/(?:conductor/workspaces|\.claude-worktrees|\.(?:cursor|windsurf|superset)/worktrees"
        r"|opencode/worktree))/(?P<name>[^/]+)/[^/]+"
    ),
)


class _Checkout(NamedTuple):
    project: str
    repository: str
    remote: int  # the hash of its address for git; 0 if that is not known


def join_worktrees(sql: sqlite3.Connection) -> None:
    query = (
        "SELECT project, repository, remote FROM conversations WHERE project != '' GROUP BY 1, 2, 3 ORDER BY count(*)"
    )
    checkouts = list(map(_Checkout._make, sql.execute(query)))
    removed: dict[_Checkout, str] = {}
    siblings, by_name = defaultdict[str, list[_Checkout]](list), defaultdict[str, list[_Checkout]](list)
    for checkout in checkouts:
        shared = shared_folder(checkout.project)
        if shared and checkout.repository in ("", checkout.project, shared):
            removed[checkout] = shared
        elif checkout.repository:
            siblings[shared].append(checkout)
            by_name[last_part(checkout.repository)].append(checkout)
    for checkout, shared in removed.items():
        owner = _owner(checkout, siblings[shared]) or _owner(checkout, by_name[last_part(shared)]) or shared
        if owner != checkout.repository:
            same = "SELECT key FROM conversations WHERE (project, repository, remote) = (?, ?, ?)"
            for (key,) in sql.execute(same, checkout).fetchall():
                conversations.update(sql, key, repository=owner)


def shared_folder(project: str) -> str:
    """The folder that an app's worktrees of one repository share. Empty if the project is no such worktree."""
    path = project.replace("\\", "/")
    found = next(filter(None, (pattern.match(path) for pattern in _MANAGED)), None) if "work" in path else None
    return f"{project[: found.end('shared') + 1]}{found['name']}" if found else ""


def _owner(worktree: _Checkout, candidates: list[_Checkout]) -> str:
    """The most used folder with the same remote; else the only one that is not known to have another."""
    if same := [each.repository for each in candidates if worktree.remote and each.remote == worktree.remote]:
        return same[-1]
    folders = {project_key(each.repository): each.repository for each in candidates}
    for each in candidates:
        if worktree.remote and each.remote:
            folders.pop(project_key(each.repository), None)
    return folders.popitem()[1] if len(folders) == 1 else ""
