"""Removing conversations from a store's rows, and removed rows from its bytes."""

import sqlite3
import time
from collections.abc import Collection
from pathlib import Path

import orjson

from history_mcp.core.errors import StoreError
from history_mcp.core.files import write_file
from history_mcp.store import conversations, titles, tracking
from history_mcp.store.requests import ask_all_to_purge
from history_mcp.store.rescue import forgotten_list
from history_mcp.store.schema import read_meta, write_meta

_CHECKPOINT_ATTEMPTS = 5
_BLANK: dict[str, str | int | None] = {
    "project": "", "repository": "", "folder": "", "prompts_only": False, "automated": False, "continues": None,
    "attributes": "{}", "heading": "",
}  # fmt: skip
_IN_LIST = "IN (SELECT value FROM json_each(?))"


def erase(sql: sqlite3.Connection, ids: Collection[str]) -> None:
    """Leave only the conversations' ids, which keep them out, and the hashes that keep their summaries out."""
    titles.match_summaries(sql)
    for name in ids:
        key = conversations.find_or_add(sql, name).key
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
        conversations.update(sql, key, forgotten=False)
        for table in ("readings", "chains", "leaves"):
            sql.execute(f"DELETE FROM {table} WHERE conversation = ?", (key,))
    tracking.read_again(sql, "conversation IS NULL OR id IN (SELECT reading FROM titles WHERE text = '')")


def forgotten_ids(sql: sqlite3.Connection) -> list[str]:
    return [name for (name,) in sql.execute("SELECT id FROM conversations WHERE forgotten ORDER BY id")]


def save_forgotten_list(sql: sqlite3.Connection, store: Path) -> None:
    write_file(forgotten_list(store), "".join(f"{name}\n" for name in forgotten_ids(sql)).encode())


def holders_of_copies(sql: sqlite3.Connection, keys: Collection[int]) -> set[int]:
    """Other conversations that hold copies of these ones' messages, as resumed ones do."""
    listed = orjson.dumps(list(keys)).decode()
    rows = sql.execute(
        f"SELECT DISTINCT conversation FROM messages INDEXED BY messages_once WHERE identity IN "
        f"(SELECT identity FROM messages WHERE conversation {_IN_LIST})",
        (listed,),
    )
    return {key for (key,) in rows} - set(keys)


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
