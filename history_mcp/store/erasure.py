"""Deleting conversations from a store, and erasing deleted text from its file."""

import os
import sqlite3
import time
from collections.abc import Collection
from pathlib import Path

import orjson

from history_mcp.core.errors import StoreError
from history_mcp.core.files import write_file
from history_mcp.store import conversations, prompts, titles, tracking
from history_mcp.store.rescue import forgotten_list
from history_mcp.store.schema import ask_all_to_purge, read_meta, write_meta

_CHECKPOINT_ATTEMPTS = 5
_BLANK: dict[str, str | bytes | int | None] = {
    "project": "", "repository": "", "folder": "", "prompts_only": False, "automated": False, "continues": None,
    "attributes": "{}", "heading": "", "remote": 0, "visited": b"", "config_folders": b"",
}  # fmt: skip
_CHOSEN = "IN (SELECT value FROM json_each(:keys))"
_COPIES = (
    "SELECT DISTINCT conversation FROM messages INDEXED BY messages_once "
    f"WHERE identity IN (SELECT identity FROM messages WHERE conversation {_CHOSEN})",
    "SELECT conversation FROM messages WHERE action = 'plan' AND +role = 'recap' AND text_hash IN "
    f"(SELECT text_hash FROM messages WHERE conversation {_CHOSEN} AND +action = 'plan' AND +role = 'recap')",
    # The person may have edited a plan before handing it over, and a summary may open a new conversation.
    f"SELECT key FROM conversations WHERE continues IN (SELECT id FROM conversations WHERE key {_CHOSEN}) "
    "AND EXISTS (SELECT 1 FROM messages WHERE conversation = key AND agent = '' AND number BETWEEN 1 AND 2 "
    "AND +role = 'recap')",
    # These agents' forks are stored without the turns that they copied, but only while the original's file has them.
    "SELECT key FROM conversations WHERE source IN ('codex', 'opencode') "
    f"AND (continues, source) IN (SELECT id, source FROM conversations WHERE key {_CHOSEN})",
    "SELECT logged.key FROM conversations AS chosen JOIN conversations AS logged USING (project) "
    f"WHERE chosen.key {_CHOSEN} AND logged.prompts_only AND logged.ended >= chosen.started - :margin "
    "AND logged.started <= chosen.ended + :margin AND EXISTS (SELECT 1 FROM messages WHERE conversation = logged.key "
    "AND text_hash IN (SELECT text_hash FROM messages WHERE conversation = chosen.key AND +role = 'user'))",
)


def erase(sql: sqlite3.Connection, ids: Collection[str]) -> None:
    """Delete conversations.

    Only the ids, hashes and times remain that stop them, their summaries and their prompts from being read again.
    """
    titles.match_summaries(sql)
    for name in ids:
        known = conversations.find_or_add(sql, name)
        key = known.key
        if known.started and known.ended and not known.prompts_only:
            prompts.keep_out(sql, key, known.project, [known.started, known.ended])
        conversations.clear(sql, key)
        titles.drop_titles(sql, key)
        conversations.update(sql, key, forgotten=True, **_BLANK)
        conversations.summarize(sql, key)
        sql.execute("DELETE FROM readings WHERE conversation = ?", (key,))
    titles.blank_forgotten_summaries(sql)
    titles.retitle_copies_of_forgotten(sql)
    ask_all_to_purge(sql)


def readmit(sql: sqlite3.Connection, ids: Collection[str]) -> None:
    """Let forgotten conversations be read again from whatever files are left."""
    for name in ids:
        key = conversations.find_or_add(sql, name).key
        conversations.update(sql, key, forgotten=False, forgotten_span="")
        for table in ("readings", "chains", "leaves"):
            sql.execute(f"DELETE FROM {table} WHERE conversation = ?", (key,))
    tracking.read_again(sql, "conversation IS NULL OR id IN (SELECT reading FROM titles WHERE text = '')")


def forgotten_ids(sql: sqlite3.Connection) -> list[str]:
    return [name for (name,) in sql.execute("SELECT id FROM conversations WHERE forgotten ORDER BY id")]


def save_forgotten_list(sql: sqlite3.Connection, store: Path) -> None:
    write_file(forgotten_list(store), "".join(f"{name}\n" for name in forgotten_ids(sql)).encode())


def conversations_with_copies(sql: sqlite3.Connection, keys: Collection[int]) -> set[int]:
    """Other conversations that hold these ones' text: resumed copies, forks, handed plans and logged prompts."""
    values = {"keys": orjson.dumps(list(keys)).decode(), "margin": prompts.SAME_PROMPT_MILLISECONDS}
    return {key for query in _COPIES for (key,) in sql.execute(query, values)} - set(keys)


def only_copies(sql: sqlite3.Connection, ids: Collection[str]) -> set[str]:
    """Those of the conversations that have a message which no agent's file could give again."""
    query = (
        "SELECT DISTINCT reading, iif(rebuilt, NULL, path) FROM conversations "
        "JOIN messages ON messages.conversation = key LEFT JOIN readings ON readings.id = reading "
        "WHERE conversations.id = ? AND number AND (reading NOTNULL OR NOT prompts_only)"
    )
    side_files = tracking.side_files(sql)

    def can_be_read_again(reading: int, path: bytes | None) -> bool:
        were_there = (file for file, stamp in side_files.get(reading, {}).items() if stamp)
        return _is_there(path) and all(map(os.path.exists, were_there))

    return {name for name in ids if not all(can_be_read_again(*row) for row in sql.execute(query, (name,)).fetchall())}


def _is_there(path: bytes | None) -> bool:
    """A conversation in a database has a path below that file's."""
    file = Path(os.fsdecode(path)) if path else None
    return file is not None and (os.path.exists(file) or os.path.isfile(file.parent))  # noqa: PTH110, PTH113


def needs_scrub(sql: sqlite3.Connection) -> bool:
    return bool(read_meta(sql, "unscrubbed"))


def scrub(sql: sqlite3.Connection, path: Path) -> None:
    """Rewrite the file and empty its log. Deleting zeroes a row, but not the copies that page splits left behind."""
    asked = read_meta(sql, "unscrubbed")
    sql.execute("VACUUM")
    for _ in range(_CHECKPOINT_ATTEMPTS):
        busy, _, _ = sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if not busy:
            with sql:
                sql.execute("BEGIN IMMEDIATE")
                if read_meta(sql, "unscrubbed") == asked:
                    write_meta(sql, "unscrubbed", 0)
            return
        time.sleep(1)
    raise StoreError(f"Another program is reading {path}, so its log still holds removed text; close it and try again.")
