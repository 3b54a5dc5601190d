"""Which project a removed worktree belongs to, when an app kept it far from that project.

Git's link to the main checkout went with the worktree. Its path still has the repository's name, and the other
conversations tell which folder goes by that name.
"""

import sqlite3
from collections import defaultdict
from typing import NamedTuple

from history_mcp.core.paths import folded, is_unplaced_worktree, last_part, project_key, worktree_group
from history_mcp.store import conversations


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
    placed: list[_Checkout] = []
    by_group, by_name = defaultdict[str, list[_Checkout]](list), defaultdict[str, list[_Checkout]](list)
    for checkout in checkouts:
        group = worktree_group(checkout.project)
        if is_unplaced_worktree(checkout.project, checkout.repository):
            removed[checkout] = group
        elif checkout.repository:
            placed.append(checkout)
            by_group[group].append(checkout)
            by_name[_name(checkout.repository)].append(checkout)
    for checkout, group in removed.items():
        owner = (
            _owner(checkout, by_group[group])
            or _owner(checkout, by_name[_name(group)])
            or _only_clone(checkout, placed)
            or group
        )
        if owner != checkout.repository:
            same = "SELECT key FROM conversations WHERE (project, repository, remote) = (?, ?, ?)"
            for (key,) in sql.execute(same, checkout).fetchall():
                conversations.update(sql, key, repository=owner)


def _owner(worktree: _Checkout, candidates: list[_Checkout]) -> str:
    """The most used folder with the same remote; else the only one that is not known to have another."""
    if same := [each.repository for each in candidates if worktree.remote and each.remote == worktree.remote]:
        return same[-1]
    folders = {project_key(each.repository): each.repository for each in candidates}
    for each in candidates:
        if worktree.remote and each.remote:
            folders.pop(project_key(each.repository), None)
    return folders.popitem()[1] if len(folders) == 1 else ""


def _only_clone(worktree: _Checkout, candidates: list[_Checkout]) -> str:
    """The folder with the same remote, whatever it is called, if there is just one."""
    folders = {each.repository for each in candidates if worktree.remote and each.remote == worktree.remote}
    return folders.pop() if len(folders) == 1 else ""


def _name(path: str) -> str:
    return folded(last_part(path))
