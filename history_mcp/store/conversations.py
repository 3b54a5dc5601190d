"""Conversations as rows, and the facts about each that are derived from its messages and titles."""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Literal, NamedTuple

import orjson

from history_mcp.core.batch import Batch
from history_mcp.core.exclusion import PATH_HASH
from history_mcp.core.model import Entry, Role, stable_hash
from history_mcp.core.text import one_line
from history_mcp.store import headings, produced
from history_mcp.store.messages import Packed, Provenance, insert, pack
from history_mcp.store.schema import ask_all_to_purge
from history_mcp.store.usage import add_usage

LIKENESS = f"substr(heading, 1, {headings.ALIKE_CHARACTERS}) COLLATE NOCASE"
PROMPT_CHARACTERS = 200
_BRANCH_LOOKBACK = 100  # messages; during a rebase there is no branch


class Known(NamedTuple):
    """What the store knows of a conversation before a change to it."""

    key: int
    project: str
    repository: str
    started: int | None
    ended: int | None
    visited: bytes
    prompts_only: bool
    forgotten: bool


def find_or_add(sql: sqlite3.Connection, conversation_id: str) -> Known:
    query = f"SELECT {', '.join(Known._fields)} FROM conversations WHERE id = ?"
    if (row := sql.execute(query, (conversation_id,)).fetchone()) is None:
        sql.execute("INSERT INTO conversations (id) VALUES (?)", (conversation_id,))
        row = sql.execute(query, (conversation_id,)).fetchone()
    return Known(*row)


def update(sql: sqlite3.Connection, key: int, **columns: str | bytes | int | None) -> None:
    """Set columns, and tell readers that the row has changed."""
    (revision,) = sql.execute("UPDATE meta SET value = value + 1 WHERE key = 'revision' RETURNING value").fetchone()
    columns["revision"] = revision
    assignments = ", ".join(f"{name} = ?" for name in columns)
    sql.execute(f"UPDATE conversations SET {assignments} WHERE key = ?", (*columns.values(), key))


def split_paths(column: bytes) -> list[str]:
    """The paths in a column that holds several. They are bytes, since a path need not be valid Unicode."""
    return [os.fsdecode(path) for path in column.split(b"\0") if path]


def add_paths(
    sql: sqlite3.Connection, key: int, column: Literal["visited", "config_folders"], paths: Iterable[str]
) -> None:
    if new := set(filter(None, paths)):
        known = split_paths(sql.execute(f"SELECT {column} FROM conversations WHERE key = ?", (key,)).fetchone()[0])
        if not new.issubset(known):
            update(sql, key, **{column: b"\0".join(map(os.fsencode, sorted(new.union(known))))})


def project_with_hash(sql: sqlite3.Connection, folder: str) -> str:
    """The project whose path hashes to the name of an agent's folder, if another conversation has worked there."""
    if not PATH_HASH.fullmatch(folder):
        return ""
    rows = sql.execute("SELECT DISTINCT project, repository, visited FROM conversations")
    paths = {path for project, repository, visited in rows for path in (project, repository, *split_paths(visited))}
    return next((path for path in paths if sha256(os.fsencode(path)).hexdigest() == folder), "")


def note_facts(sql: sqlite3.Connection, key: int, batch: Batch) -> None:
    """Keep what a batch says of its conversation as a whole. The caller summarizes it afterwards."""
    sql.execute(
        "UPDATE conversations SET source = ?, automated = coalesce(?, automated), misplaced = coalesce(?, misplaced), "
        "continues = coalesce(nullif(nullif(?, ''), id), continues), remote = coalesce(nullif(?, 0), remote) "
        "WHERE key = ?",
        (batch.source, batch.automated, batch.misplaced, batch.continues, batch.remote, key),
    )
    add_usage(sql, key, batch.usage)
    if batch.continued_in not in ("", batch.conversation):
        later = find_or_add(sql, batch.continued_in)
        if not later.forgotten:
            update(sql, later.key, continues=batch.conversation)
    urls = orjson.dumps([url for _, url, _ in batch.pull_requests]).decode()
    for number, _, time in batch.pull_requests:  # the address in a record may have been scrubbed
        query = "DELETE FROM pull_requests WHERE conversation = ? AND number = ? AND time = ? AND message IS NULL"
        if sql.execute(f"{query} AND url NOT IN (SELECT value FROM json_each(?))", (key, number, time, urls)).rowcount:
            ask_all_to_purge(sql)
    sql.executemany(
        "INSERT INTO pull_requests (conversation, number, url, time) VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET message = NULL",
        [(key, *stated) for stated in batch.pull_requests],
    )


def summarize(sql: sqlite3.Connection, key: int, appended: Sequence[Packed] | None = None) -> None:
    """Derive a conversation's row from its messages: from all, or only from those that were just `appended`."""
    if appended is None:
        started, ended = sql.execute(
            "SELECT min(time), max(time) FROM messages WHERE conversation = ? AND number > 0", (key,)
        ).fetchone()
        sql.execute("DELETE FROM branches WHERE conversation = ?", (key,))
        branches = {name for (name,) in sql.execute("SELECT branch FROM messages WHERE conversation = ?", (key,))}
    else:
        span = sql.execute("SELECT started, ended FROM conversations WHERE key = ?", (key,)).fetchone()
        times = [time for time in (*span, *(message.time for message in appended)) if time is not None]
        started, ended = min(times, default=None), max(times, default=None)
        branches = {message.branch for message in appended}
    sql.executemany("INSERT OR IGNORE INTO branches VALUES (?, ?)", [(key, name) for name in branches if name])

    produced.derive(sql, key, appended)

    latest = "SELECT number, branch FROM messages WHERE conversation = ? AND agent = '' ORDER BY number DESC LIMIT ?"
    count, branch = sql.execute(latest, (key, 1)).fetchone() or (0, "")
    branch = branch or next((name for _, name in sql.execute(latest, (key, _BRANCH_LOOKBACK)).fetchall() if name), "")
    columns = {"started": started, "ended": ended, "message_count": count, "branch": branch}
    columns["last_prompt"] = one_line(headings.last_prompt(sql, key), PROMPT_CHARACTERS)
    update(sql, key, **columns, **_retitle(sql, key, started))


def _retitle(sql: sqlite3.Connection, key: int, started: int | None) -> dict[str, str]:
    """The columns to change. A title that the person gave has no heading, so nothing is added to tell it apart."""
    title, is_named = _show_titles(sql, key, started)
    heading = "" if is_named else headings.heading_of(sql, key, title)
    (before,) = sql.execute("SELECT heading FROM conversations WHERE key = ?", (key,)).fetchone()
    if heading and heading == before:
        return {}
    alike = f"SELECT key FROM conversations WHERE {LIKENESS} = ? AND key != ? LIMIT 1"
    if before and (other := sql.execute(alike, (before[: headings.ALIKE_CHARACTERS], key)).fetchone()):
        update(sql, other[0])  # it may no longer need to be told apart
    return {"heading": heading, "title": heading or one_line(title, headings.TITLE_CHARACTERS)}


def _show_titles(sql: sqlite3.Connection, key: int, started: int | None) -> tuple[str, bool]:
    """Keep a searchable message for each current title. Returns the best title, and whether the person gave it."""
    own = dict(sql.execute("SELECT kind, text FROM titles WHERE holder = ? AND leaf = 0 ORDER BY id", (key,)))
    summaries = dict(
        sql.execute(
            "SELECT leaf, text FROM leaves JOIN titles USING (leaf) WHERE conversation = ? AND text != '' "
            "ORDER BY leaves.reading, place, titles.id",
            (key,),
        )
    )
    (name,) = sql.execute("SELECT id FROM conversations WHERE key = ?", (key,)).fetchone()
    origins = {own[kind]: stable_hash(name) for kind in ("custom", "ai", "summary") if own.get(kind)}
    for leaf, text in reversed(summaries.items()):
        origins.setdefault(text, leaf)

    titles = [] if started is None else [pack(Entry(Role.TITLE, t, started, ""), o) for t, o in origins.items()]
    wanted = {(title.identity, title.time): title for title in titles}
    shown = "SELECT id, identity, time FROM messages WHERE conversation = ? AND agent = '' AND number = 0"
    for message, identity, time in sql.execute(shown, (key,)).fetchall():
        if wanted.pop((identity, time), None) is None:
            sql.execute("DELETE FROM messages WHERE id = ?", (message,))
    for title in wanted.values():
        insert(sql, key, 0, title, Provenance())
    return next(iter(origins), ""), bool(own.get("custom"))


def clear(sql: sqlite3.Connection, key: int) -> None:
    """Delete a conversation's messages and own titles. The caller summarizes it afterwards."""
    for table in ("messages", "threads", "pull_requests", "usage", "former_texts"):
        sql.execute(f"DELETE FROM {table} WHERE conversation = ?", (key,))
    sql.execute("DELETE FROM titles WHERE holder = ? AND leaf = 0", (key,))
