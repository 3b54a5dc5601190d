"""How far each file was read. A row of `readings` covers one file from its start; a rewritten file gets a new one.

A side file is another file that gave some of a transcript's text, such as a long output. If a reading has any, its
`state` begins with their stamps, as JSON and a zero byte. The parser's own state follows.
"""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from history_mcp.core.batch import Position
from history_mcp.core.results import Problem
from history_mcp.store.messages import Versions

PROBLEMS_KEPT_PER_FILE = 20


@dataclass(frozen=True)
class Policy:
    """The settings that decide what is stored."""

    versions: Versions
    archive: bool = True
    excluded: Sequence[str] = ()
    config_folder: str = ""  # of the file being read; empty for a transcript that `resume` wrote


class Reading(NamedTuple):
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
    rebuilt: bool  # `resume` wrote the file
    excluded_project: str

    def position(self, parser: int) -> Position:
        """Where reading goes on. The state of another version of the parser would mean nothing to this one."""
        state = self.state.rpartition(b"\0")[2] if parser == self.state_parser else b""
        return Position(self.offset, self.line, self.checksum, self.tail, state)


class Seen(NamedTuple):
    """Enough of a reading to tell whether its file must be read again."""

    stamp: str
    parser: int
    redactor: int
    verified: int
    excluded_project: str
    tail: int


def is_outdated(reading: Reading | Seen, versions: Versions) -> bool:
    """An older release leaves a newer one's work alone, so that the two do not undo each other."""
    return reading.parser < versions.parser or (
        reading.parser == versions.parser and reading.redactor != versions.redactor
    )


def find(sql: sqlite3.Connection, path: str) -> Reading | None:
    query = f"SELECT {', '.join(Reading._fields)} FROM readings WHERE path = ?"
    row = sql.execute(query, (os.fsencode(path),)).fetchone()
    return Reading(*row) if row else None


def seen(sql: sqlite3.Connection, paths: Sequence[str] | None = None) -> dict[str, Seen]:
    """What is known of the transcripts at these paths, or of all."""
    query = f"SELECT path, {', '.join(Seen._fields)} FROM readings WHERE conversation NOTNULL AND "
    if paths is None:
        rows = sql.execute(query + "path NOTNULL").fetchall()
    else:
        rows = [row for path in paths for row in sql.execute(query + "path = ?", (os.fsencode(path),))]
    return {os.fsdecode(row[0]): Seen(*row[1:]) for row in rows}


def begin(sql: sqlite3.Connection, path: str, versions: Versions, **columns: Any) -> Reading:
    """A new reading of a file that has none."""
    columns |= {"path": os.fsencode(path), "parser": versions.parser, "redactor": versions.redactor}
    sql.execute(
        f"INSERT INTO readings ({','.join(columns)}) VALUES ({','.join('?' * len(columns))})", [*columns.values()]
    )
    reading = find(sql, path)
    assert reading
    return reading


def restart(sql: sqlite3.Connection, reading: Reading, versions: Versions) -> Reading:
    """Use a reading again for a new pass over its file."""
    change(sql, reading.id, **versions._asdict(), skipped="{}", problems="[]")
    return reading._replace(parser=versions.parser, redactor=versions.redactor)


def earlier_readings(
    sql: sqlite3.Connection, conversation: str, agent: str, versions: Versions
) -> list[tuple[int, bytes | None, Position]]:
    """The id, path and end of each reading of a thread that has a checksum, and that no newer parser made."""
    rows = sql.execute(
        "SELECT readings.id, path, offset, line, checksum, tail FROM conversations JOIN readings ON conversation = key "
        "WHERE conversations.id = ? AND agent = ? AND checksum AND offset AND state_parser <= ?",
        (conversation, agent, versions.parser),
    )
    return [(reading, path, Position(*end)) for reading, path, *end in rows]


def end(sql: sqlite3.Connection, reading: int) -> None:
    """Clear a reading's path. The messages that it gave stay in the store."""
    change(sql, reading, path=None, state=b"", skipped="{}", problems="[]")


def change(sql: sqlite3.Connection, reading: int, /, **columns: Any) -> None:
    assignments = ", ".join(f"{name} = ?" for name in columns)
    sql.execute(f"UPDATE readings SET {assignments} WHERE id = ?", (*columns.values(), reading))


def advance(
    sql: sqlite3.Connection, reading: Reading, position: Position, versions: Versions, side_files: dict[str, str]
) -> None:
    (state,) = sql.execute("SELECT state FROM readings WHERE id = ?", (reading.id,)).fetchone()
    if stamps := side_files | _side_files_in(state):  # the first stamp stays, or an edit since would go unnoticed
        position = position._replace(state=json.dumps(stamps).encode() + b"\0" + position.state)
    redactor = reading.redactor if reading.redactor == versions.redactor else 0
    parser = min(reading.parser, versions.parser)
    change(sql, reading.id, **position._asdict(), state_parser=versions.parser, parser=parser, redactor=redactor)


def side_files(sql: sqlite3.Connection) -> dict[int, dict[str, str]]:
    """For each reading that has side files, their stamps by path."""
    rows = sql.execute("SELECT id, state FROM readings WHERE instr(state, x'00')")
    return {reading: _side_files_in(state) for reading, state in rows}


def _side_files_in(state: bytes) -> dict[str, str]:
    return dict(json.loads(state.rpartition(b"\0")[0] or b"{}"))  # orjson refuses a path that is not UTF-8


def note_damage(sql: sqlite3.Connection, reading: int, skipped: Mapping[str, int], problems: Sequence[Problem]) -> None:
    if not skipped and not problems:
        return
    row = sql.execute("SELECT skipped, problems FROM readings WHERE id = ?", (reading,)).fetchone()
    counts = Counter(orjson.loads(row[0])) + Counter(skipped)
    places = orjson.loads(row[1]) + [[problem.line, problem.cause] for problem in problems]
    change(
        sql,
        reading,
        skipped=orjson.dumps(counts).decode(),
        problems=orjson.dumps(places[:PROBLEMS_KEPT_PER_FILE]).decode(),
    )


def read_again(sql: sqlite3.Connection, condition: str, *values: int | str | None) -> None:
    """Have the files that meet an SQL condition read from their start."""
    sql.execute(f"UPDATE readings SET parser = 0, stamp = '', state = x'' WHERE path NOTNULL AND ({condition})", values)


def count_undecided(sql: sqlite3.Connection) -> int:
    """How many files are held back because no record names their project."""
    query = "SELECT count(*) FROM readings WHERE path NOTNULL AND conversation NOTNULL AND excluded_project = '' "
    return int(sql.execute(query + "AND stamp = '' AND offset = 0 AND parser").fetchone()[0])


def to_read_again(sql: sqlite3.Connection) -> list[str]:
    query = "SELECT path FROM readings INDEXED BY sources_to_read_again WHERE parser = 0 "
    return [os.fsdecode(path) for (path,) in sql.execute(query + "AND path NOTNULL AND conversation NOTNULL")]
