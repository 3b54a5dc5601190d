"""How far each file was read. A row of `readings` covers one file from its start; a rewritten file gets a new one."""

import os
import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from history_mcp.core.results import Problem
from history_mcp.store.messages import Versions

PROBLEMS_KEPT_PER_FILE = 20

Place = tuple[int, int, int, int, bytes]  # a source's Position


class TrackedFile(NamedTuple):
    """A row of `readings`. Two processes that hold equal ones agree on what is to be read next."""

    id: int
    conversation: int | None
    agent: str
    stamp: str
    offset: int
    line: int
    checksum: int
    tail: int
    state: bytes
    state_parser: int
    parser: int
    redactor: int
    verified: int
    first_record: int | None
    replaces: int | None
    excluded_project: str

    def place(self, parser: int) -> Place:
        """Where to go on. Another release's parser state would mean nothing to this one."""
        return self.offset, self.line, self.checksum, self.tail, self.state if parser == self.state_parser else b""


class Seen(NamedTuple):
    """Enough of a tracked file to tell whether it needs another look."""

    stamp: str
    parser: int
    redactor: int
    verified: int
    excluded_project: str


def is_outdated(file: TrackedFile | Seen, versions: Versions) -> bool:
    """An older release leaves a newer one's work alone, so that the two do not undo each other."""
    return file.parser < versions.parser or (file.parser == versions.parser and file.redactor != versions.redactor)


def find(sql: sqlite3.Connection, path: str) -> TrackedFile | None:
    query = f"SELECT {', '.join(TrackedFile._fields)} FROM readings WHERE path = ?"
    row = sql.execute(query, (os.fsencode(path),)).fetchone()
    return TrackedFile(*row) if row else None


def seen(sql: sqlite3.Connection, paths: Sequence[str] | None = None) -> dict[str, Seen]:
    """The given transcripts, or all."""
    query = f"SELECT path, {', '.join(Seen._fields)} FROM readings WHERE conversation NOTNULL AND "
    if paths is None:
        rows = sql.execute(query + "path NOTNULL").fetchall()
    else:
        rows = [row for path in paths for row in sql.execute(query + "path = ?", (os.fsencode(path),))]
    return {os.fsdecode(row[0]): Seen(*row[1:]) for row in rows}


def begin(sql: sqlite3.Connection, path: str, versions: Versions, **columns: Any) -> TrackedFile:
    """Start a file from its beginning. An earlier row for it gives up the path."""
    if earlier := find(sql, path):
        end(sql, earlier.id)
    columns |= {"path": os.fsencode(path), "parser": versions.parser, "redactor": versions.redactor}
    sql.execute(
        f"INSERT INTO readings ({','.join(columns)}) VALUES ({','.join('?' * len(columns))})", [*columns.values()]
    )
    file = find(sql, path)
    assert file
    return file


def end(sql: sqlite3.Connection, file: int) -> None:
    """Part a row from its file. What it gave stays in the store."""
    change(sql, file, path=None, state=b"", replaces=None, skipped="{}", problems="[]")


def change(sql: sqlite3.Connection, file: int, /, **columns: Any) -> None:
    assignments = ", ".join(f"{name} = ?" for name in columns)
    sql.execute(f"UPDATE readings SET {assignments} WHERE id = ?", (*columns.values(), file))


def advance(sql: sqlite3.Connection, file: TrackedFile, place: Place, versions: Versions) -> None:
    position = dict(zip(("offset", "line", "checksum", "tail", "state"), place, strict=True))
    redactor = file.redactor if file.redactor == versions.redactor else 0
    parser = min(file.parser, versions.parser)
    change(sql, file.id, **position, state_parser=versions.parser, parser=parser, redactor=redactor)


def note_damage(sql: sqlite3.Connection, file: int, skipped: Mapping[str, int], problems: Sequence[Problem]) -> None:
    if not skipped and not problems:
        return
    row = sql.execute("SELECT skipped, problems FROM readings WHERE id = ?", (file,)).fetchone()
    counts = Counter(orjson.loads(row[0])) + Counter(skipped)
    places = orjson.loads(row[1]) + [[problem.line, problem.cause] for problem in problems]
    change(
        sql,
        file,
        skipped=orjson.dumps(counts).decode(),
        problems=orjson.dumps(places[:PROBLEMS_KEPT_PER_FILE]).decode(),
    )


def read_again(sql: sqlite3.Connection, condition: str, *values: int | str | None) -> None:
    """Have the files that meet an SQL condition read from their start."""
    sql.execute(f"UPDATE readings SET parser = 0, stamp = '' WHERE path NOTNULL AND ({condition})", values)


def to_read_again(sql: sqlite3.Connection) -> list[str]:
    query = "SELECT path FROM readings WHERE parser = 0 AND path NOTNULL AND conversation NOTNULL"
    return [os.fsdecode(path) for (path,) in sql.execute(query)]
