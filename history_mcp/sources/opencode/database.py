"""OpenCode's database, which also holds credentials. Only the sessions' tables are read."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import orjson

from history_mcp.sources.files import open_database
from history_mcp.sources.format import session_id, stamp_at
from history_mcp.sources.jsontext import Record, load, mapping
from history_mcp.sources.times import milliseconds

_MANY_ROWS = 20_000
_SESSIONS_IN_USE = 20


class Session(NamedTuple):
    about: Record
    messages: list[Record]  # in order, each with its `id`, `created` and `parts`
    original: str = ""  # the session that it was forked from
    damaged: int = 0  # rows that are not JSON
    checksum: int = 0


class _Tables(NamedTuple):
    sessions: str
    messages: str
    parts: str


class Summary(NamedTuple):
    """What tells whether a session has changed."""

    parent: str
    rows: int
    about: str
    time: int
    changes: str = ""


# Version 2 copies a session to new tables under the same id, and leaves the old rows behind. Release 1.19 keeps some
# sessions' messages in the new table, and the sessions themselves in the old one. The preferred tables come last.
_GENERATIONS = (
    _Tables("session", "session_message", "session_part"),
    _Tables("session", "message", "part"),
    _Tables("session_v2", "session_message", "session_part"),
)


def summaries(path: Path, earlier: dict[str, Summary]) -> dict[str, Summary]:
    """Of each session that has messages. Raises OSError."""
    found: dict[str, Summary] = {}
    with _snapshot(path) as sql:
        present = _present(sql)
        for sessions in dict.fromkeys(tables.sessions for tables in present):
            row_tables = [name for tables in present if tables.sessions == sessions for name in tables[1:] if name]
            found |= _summaries(sql, sessions, row_tables, earlier)
    return found


def session_ids(path: Path) -> set[str]:
    """Of the sessions that have messages. Raises OSError."""
    with _snapshot(path) as sql:
        queries = {f"SELECT DISTINCT session_id FROM {tables.messages}" for tables in _present(sql)}
        return {name for query in queries for (name,) in sql.execute(query)}


def checksums(path: Path) -> Counter[str]:
    """Of each session's rows. An edit by hand leaves their times as they were. Raises OSError."""
    with _snapshot(path) as sql:
        return _checksums(sql, "TRUE")


def read_session(path: Path, name: str) -> Session:
    """Without the messages that a fork shares with its original. Raises OSError."""
    about: Record = {}
    damaged: list[object] = []
    with _snapshot(path) as sql:
        sql.row_factory = sqlite3.Row
        for tables in reversed(_present(sql)):
            if row := sql.execute(f"SELECT * FROM {tables.sessions} WHERE id = ?", (name,)).fetchone():
                about, messages, used = dict(row), _messages(sql, tables, name, damaged), tables
                if any((each.get("role") or each["type"]) in ("user", "assistant") for each in messages):
                    break  # else these tables hold at most its changes of settings
        if not about:
            raise FileNotFoundError(path / name)
        original, copied = _fork(sql, used, about, messages)
        checksum = _checksums(sql, "session_id = ?", name)[name]
    about |= {column: _value(about.get(column), damaged) for column in ("permission", "revert")}
    return Session(about, messages[copied:], original, len(damaged), checksum)


@contextmanager
def _snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view, held only while rows are fetched. Raises OSError."""
    log, before = Path(f"{path.resolve()}-wal"), stamp_at(path)
    was_closed = not log.exists()
    try:
        with closing(open_database(path)) as sql:
            sql.execute("BEGIN")
            yield sql
    except sqlite3.Error as error:
        raise OSError(0, f"cannot be read: {error}") from error
    if was_closed and stamp_at(path) != before:
        raise OSError(0, "it changed while it was read")


def _present(sql: sqlite3.Connection) -> list[_Tables]:
    names = {name for (name,) in sql.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    return [
        tables if tables.parts in names else tables._replace(parts="")
        for tables in _GENERATIONS
        if {tables.sessions, tables.messages} <= names
    ]


def _summaries(
    sql: sqlite3.Connection, sessions: str, row_tables: list[str], earlier: dict[str, Summary]
) -> dict[str, Summary]:
    """A part can change while its session's time stays the same, so the times of the rows are looked at too.

    That reads the whole file. In a large one it is done again only for sessions that have changed or were last in use.
    """
    counts, times = Counter[str](), defaultdict[str, list[object]](list)
    for table in row_tables:
        counts.update(dict(sql.execute(f"SELECT session_id, count(*) FROM {table} GROUP BY 1")))
    query = f"SELECT id, parent_id, time_updated, title, directory, revert FROM {sessions} ORDER BY 3 DESC"
    found = {
        name: Summary(session_id(parent), counts[name], ascii((parent, updated, *about)), milliseconds(updated))
        for name, parent, updated, *about in sql.execute(query)
        if session_id(name) and counts[name]
    }
    idle = list(found)[_SESSIONS_IN_USE:] if counts.total() > _MANY_ROWS else []
    same = {name: earlier[name] for name in idle if name in earlier and earlier[name][:3] == found[name][:3]}
    wanted = orjson.dumps([name for name in found if name not in same]).decode()
    for table in row_tables:
        query = (
            f"SELECT session_id, max(time_updated), total(time_updated % 1000000) FROM {table} "
            "WHERE session_id IN (SELECT value FROM json_each(?)) GROUP BY 1"
        )
        for name, *changed in sql.execute(query, (wanted,)):
            times[name] += changed
    for name, changed in times.items():
        time = max(found[name].time, *map(milliseconds, changed[::2]))
        found[name] = found[name]._replace(time=time, changes=ascii(changed))
    return found | same


def _checksums(sql: sqlite3.Connection, condition: str, *values: str) -> Counter[str]:
    found = Counter[str]()
    for table in {name for tables in _present(sql) for name in tables[1:] if name}:
        for name, data in sql.execute(f"SELECT session_id, CAST(data AS BLOB) FROM {table} WHERE {condition}", values):
            found[name] += crc32(data or b"")
    return found


def _fork(sql: sqlite3.Connection, tables: _Tables, session: Record, messages: list[Record]) -> tuple[str, int]:
    """The session that this one was forked from, and how many messages are copies that the original still holds."""
    began = milliseconds(session.get("time_created"))
    older = [message["created"] for message in messages if 0 < milliseconds(message["created"]) < began]
    query = (
        f"SELECT s.id FROM {tables.messages} m JOIN {tables.sessions} s ON s.id = m.session_id "
        "WHERE m.time_created = ? AND s.time_created < ? ORDER BY s.time_created LIMIT 1"
    )
    holder = sql.execute(query, (older[-1], session["time_created"])).fetchone() if older else None
    return session_id(session.get("fork_session_id") or (holder and holder[0])), len(older) if holder else 0


def _messages(sql: sqlite3.Connection, tables: _Tables, session: str, damaged: list[object]) -> list[Record]:
    def fields(row: sqlite3.Row) -> Record:
        return {"type": None if is_first else dict(row).get("type")} | mapping(_value(row["data"], damaged))

    is_first = tables.messages == "message"
    parts = defaultdict(list)
    if tables.parts:
        query = f"SELECT * FROM {tables.parts} WHERE session_id = ? ORDER BY {'id' if is_first else 'ordinal'}"
        for row in sql.execute(query, (session,)):
            parts[row["message_id"]].append(fields(row))
    # The first `session_message` had no `seq`.
    columns = {column[1] for column in sql.execute(f"PRAGMA table_info({tables.messages})")}
    order = "seq" if "seq" in columns else "time_created, id"
    rows = sql.execute(f"SELECT * FROM {tables.messages} WHERE session_id = ? ORDER BY {order}", (session,))
    return [fields(row) | {"id": row["id"], "created": row["time_created"], "parts": parts[row["id"]]} for row in rows]


def _value(column: object, damaged: list[object]) -> object:
    try:
        return load(column.encode() if isinstance(column, str) else column) if column else None  # type: ignore[arg-type]
    except (ValueError, TypeError, AttributeError, RecursionError):
        damaged.append(column)
        return None
