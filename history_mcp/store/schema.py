"""The store's format. Each file format-N.sql beside this one makes format N from the one before."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"Hmcp")
# SQLite uses the index of spoken messages only for a query that repeats its condition.
SPOKEN_ROLES = ("user", "task", "assistant")


def migrate(sql: sqlite3.Connection, target: int = FORMAT_VERSION) -> None:
    """Bring an empty or older store to today's format, in one transaction."""
    with sql:
        sql.execute("BEGIN IMMEDIATE")
        (version,) = sql.execute("PRAGMA user_version").fetchone()
        for step in range(version + 1, target + 1):
            for statement in _statements(step):  # executescript would commit
                sql.execute(statement)
            sql.execute(f"PRAGMA user_version = {step}")
        sql.execute(f"PRAGMA application_id = {APPLICATION_ID}")


def _statements(step: int) -> Iterator[str]:
    statement = ""
    for line in Path(__file__).with_name(f"format-{step}.sql").read_text("utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def read_meta(sql: sqlite3.Connection, key: str) -> int | str | None:
    row = sql.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def write_meta(sql: sqlite3.Connection, key: str, value: int | str | None) -> None:
    sql.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))


def ask_all_to_purge(sql: sqlite3.Connection) -> None:
    """Have removed text erased from every index and the store's free pages. Call it in the removing transaction."""
    sql.execute("UPDATE indexes SET asked = asked + 1, purge = asked + 1")
    sql.execute("INSERT INTO meta VALUES ('unscrubbed', 1) ON CONFLICT DO UPDATE SET value = value + 1")
