"""How one process asks the holder of an index's lock for work: a ticket, left in the store."""

import os
from pathlib import Path
from typing import NamedTuple

from history_mcp.store.database import Database


class Tasks(NamedTuple):
    """The work that is due for one index. Every ticket also asks for all transcripts to be checked."""

    ticket: int
    rebuild: bool
    purge: bool


class Requests:
    def __init__(self, database: Database) -> None:
        self._database = database

    def indexes(self) -> list[Path]:
        with self._database.connection() as sql:
            return [Path(os.fsdecode(path)) for (path,) in sql.execute("SELECT path FROM indexes")]

    def register(self, index: Path) -> None:
        if index not in self.indexes():
            with self._database.writing() as sql:
                sql.execute("INSERT OR IGNORE INTO indexes (path) VALUES (?)", (os.fsencode(index),))

    def ask(self, index: Path, *, rebuild: bool = False) -> int:
        self.register(index)
        with self._database.writing() as sql:
            (ticket,) = sql.execute(
                "UPDATE indexes SET asked = asked + 1, rebuild = iif(?, asked + 1, rebuild) WHERE path = ? "
                "RETURNING asked",
                (rebuild, os.fsencode(index)),
            ).fetchone()
        return int(ticket)

    def due(self, index: Path) -> Tasks | None:
        query = "SELECT asked, rebuild > served, purge > served FROM indexes WHERE path = ? AND asked > served"
        with self._database.connection() as sql:
            row = sql.execute(query, (os.fsencode(index),)).fetchone()
        return Tasks(row[0], bool(row[1]), bool(row[2])) if row else None

    def is_served(self, index: Path, ticket: int) -> bool:
        """Whether a ticket's work is done and no purge is due. Its scan may ask for a purge under a later ticket."""
        query = "SELECT 1 FROM indexes WHERE path = ? AND (? BETWEEN served + 1 AND asked OR purge > served)"
        with self._database.connection() as sql:
            return sql.execute(query, (os.fsencode(index), ticket)).fetchone() is None

    def note_served(self, index: Path, ticket: int) -> None:
        with self._database.writing() as sql:
            sql.execute("UPDATE indexes SET served = max(served, ?) WHERE path = ?", (ticket, os.fsencode(index)))
