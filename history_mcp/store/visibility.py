"""Which stored conversations a process leaves out.

Processes with different settings share one store. People keep work and private accounts apart by config folder, so a
conversation is not shown to a process that does not read its folder, for as long as that folder exists.
"""

import os
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from history_mcp.core.exclusion import is_excluded, may_be_excluded
from history_mcp.store.conversations import project_with_hash, split_paths


@dataclass(frozen=True)
class Visibility:
    """What one process shows. The default is everything."""

    excluded: Sequence[str] = ()  # patterns of projects
    sources_off: Collection[str] = ()
    config_folders: Collection[str] | None = None  # those that the process reads

    def unread(self, folders: Iterable[str]) -> frozenset[str]:
        """Those of the config folders that exist and that this process does not read."""
        others = set() if self.config_folders is None else set(folders).difference(self.config_folders)
        existing = {folder: file for folder in others if (file := _file_id(folder))}
        own = set(map(_file_id, self.config_folders or ())) if existing else set()
        return frozenset(folder for folder, file in existing.items() if file not in own)

    def hidden_keys(self, sql: sqlite3.Connection, revision: int = -1) -> set[int]:
        """The hidden ones among the conversations that have changed since a revision."""
        unread, hashed = self.unread(known_config_folders(sql)), cache(partial(project_with_hash, sql))
        rows = sql.execute(
            "SELECT key, source, project, repository, folder, visited, config_folders FROM conversations "
            "WHERE revision > ?",
            (revision,),
        )
        return {
            key
            for key, source, project, repository, folder, visited, config_folders in rows
            if source in self.sources_off
            or (unread and self._left_out_for(config_folders, unread))
            or (
                self.excluded
                and self._is_excluded(project or hashed(folder), folder, [repository, *split_paths(visited)])
            )
        }

    def left_out(self, sql: sqlite3.Connection) -> Counter[str]:
        """How many conversations are hidden for each config folder that is not read."""
        unread, counts = self.unread(known_config_folders(sql)), Counter[str]()
        query = "SELECT source, config_folders, count(*) FROM conversations WHERE started NOTNULL GROUP BY 1, 2"
        for source, config_folders, count in sql.execute(query) if unread else ():
            if source not in self.sources_off and (folder := self._left_out_for(config_folders, unread)):
                counts[folder] += count
        return counts

    def _left_out_for(self, config_folders: bytes, unread: frozenset[str]) -> str:
        """A conversation that was copied into a folder that this process reads is shown, whatever other it is in."""
        folders = set(split_paths(config_folders))
        is_hidden = folders & unread and not any(map(_file_id, folders - unread))
        return min(folders & unread) if is_hidden else ""

    def _is_excluded(self, project: str, folder: str, other_paths: list[str]) -> bool:
        if not project and may_be_excluded(folder, self.excluded):
            return True
        return any(is_excluded(path, self.excluded) for path in (project, *other_paths))


def known_config_folders(sql: sqlite3.Connection) -> set[str]:
    rows = sql.execute("SELECT DISTINCT config_folders FROM conversations")
    return {folder for (folders,) in rows for folder in split_paths(folders)}


def _file_id(folder: str) -> tuple[int, int] | None:
    """The same for every path that leads to one folder. None if there is no such folder."""
    try:
        status = os.stat(folder)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
