"""Title records, and matching each summary to its conversations.

Claude Code may write a summary into any file. It names only its "leaf", the last record that it covers. So the hashes
of all records are kept in the table `chains`, and a summary titles each conversation that has its leaf.
"""

import sqlite3
import struct
from collections.abc import Iterator, Sequence

import orjson

from history_mcp.core.model import Title, stable_hash
from history_mcp.store import former
from history_mcp.store.chains import unpack_records
from history_mcp.store.conversations import summarize
from history_mcp.store.schema import ask_all_to_purge, read_meta, write_meta

_UNMATCHED = """
SELECT (SELECT max(id) FROM chains) > coalesce((SELECT value FROM meta WHERE key = 'matched_chain'), 0)
    OR (SELECT max(id) FROM titles) > coalesce((SELECT value FROM meta WHERE key = 'matched_title'), 0)
"""


def add_titles(sql: sqlite3.Connection, holder: int, reading: int, titles: Sequence[Title]) -> None:
    """Each replaces the earlier one of its kind.

    A title with no leaf is about `holder`, the conversation whose file has it.
    """
    latest = {_place(title): title.text for title in titles}
    replaced = {title.text for title in titles}
    forgotten = _forgotten_records(sql) if any(leaf for _, leaf in latest) else b""
    for (kind, leaf), text in latest.items():
        query = "DELETE FROM titles WHERE holder = ? AND kind = ? AND leaf = ? RETURNING text"
        replaced.update(before for (before,) in sql.execute(query, (holder, kind, leaf)))
        sql.execute(
            "INSERT INTO titles (holder, reading, kind, leaf, text) VALUES (?, ?, ?, ?, ?)",
            (holder, reading, kind, leaf, "" if leaf and struct.pack("<q", leaf) in forgotten else text),
        )
    for text in replaced.difference(latest.values()):
        former.note(sql, holder, stable_hash(text))


def check_against_stored(
    sql: sqlite3.Connection, holder: int, titles: list[Title], *, given_by: int | None, is_older_copy: bool
) -> list[Title]:
    """Of the titles in a file that is read from its start, those to add.

    An older copy does not bring back an earlier title. Any other change may be a scrubber's, so the stored title is
    erased. Titles that the reading `given_by` has stored are simply followed by its later ones.
    """
    query = "SELECT kind, leaf, text FROM titles WHERE holder = ? AND reading IS NOT ? AND text != ''"
    stored = {(kind, leaf): text for kind, leaf, text in sql.execute(query, (holder, given_by))} if titles else {}
    earlier = former.hashes(sql, holder) if stored and is_older_copy else set()
    wanted = [title for title in titles if _place(title) not in stored or stable_hash(title.text) not in earlier]
    given = {(_place(title), title.text) for title in wanted}
    if any((place, stored[place]) not in given for place, _ in given if place in stored):
        ask_all_to_purge(sql)
    return wanted


def _place(title: Title) -> tuple[str, int]:
    return title.kind, stable_hash(title.leaf) if title.leaf else 0


def drop_titles(sql: sqlite3.Connection, holder: int, reading: int | None = None) -> None:
    """Delete the title records of one file, or of all a conversation's, and retitle those they were about."""
    dropped = sql.execute(
        "DELETE FROM titles WHERE holder = ?1 AND (?2 IS NULL OR reading = ?2) RETURNING leaf", (holder, reading)
    ).fetchall()
    for key in _holding(sql, [leaf for (leaf,) in dropped]) - {holder}:
        summarize(sql, key, appended=())


def blank_forgotten_summaries(sql: sqlite3.Connection) -> None:
    """Empty the summaries of forgotten conversations. Their rows tell `forget --undo` which files to read again."""
    blanked = sql.execute(
        "UPDATE titles SET text = '' WHERE text != '' AND leaf IN "
        "(SELECT leaf FROM leaves WHERE conversation IN (SELECT key FROM conversations WHERE forgotten))"
    )
    if blanked.rowcount:
        ask_all_to_purge(sql)


def retitle_copies_of_forgotten(sql: sqlite3.Connection) -> None:
    """A resumed copy may have been shown under a summary that is now blank."""
    query = "SELECT DISTINCT conversation FROM titles JOIN leaves USING (leaf) WHERE text = ''"
    for (key,) in sql.execute(query).fetchall():
        summarize(sql, key, appended=())


def has_unmatched(sql: sqlite3.Connection) -> bool:
    return bool(sql.execute(_UNMATCHED).fetchone()[0])


def match_summaries(sql: sqlite3.Connection) -> None:
    """Match new summaries against all records, and new records against all summaries, since either may come first."""
    chain_mark, title_mark = read_meta(sql, "matched_chain") or 0, read_meta(sql, "matched_title") or 0
    fresh = {leaf for (leaf,) in sql.execute("SELECT leaf FROM titles WHERE id > ? AND leaf != 0", (title_mark,))}
    found = []
    if sql.execute("SELECT 1 FROM titles WHERE leaf > 0 OR leaf < 0").fetchone():
        for chain, conversation, reading, records in _chains(sql, 0 if fresh else chain_mark):
            leaves = _summarized(sql, records) if chain > int(chain_mark) else fresh.intersection(records)
            found += [(conversation, leaf, reading, (chain << 24) + records.index(leaf)) for leaf in leaves]
    sql.executemany("INSERT OR IGNORE INTO leaves VALUES (?, ?, ?, ?)", found)
    if found:
        blank_forgotten_summaries(sql)
    for key in _holding(sql, [leaf for _, leaf, _, _ in found]):
        summarize(sql, key, appended=())
    for mark, table in (("matched_chain", "chains"), ("matched_title", "titles")):
        write_meta(sql, mark, sql.execute(f"SELECT max(id) FROM {table}").fetchone()[0])


def _forgotten_records(sql: sqlite3.Connection) -> bytes:
    query = "SELECT records FROM chains WHERE conversation IN (SELECT key FROM conversations WHERE forgotten)"
    return b"".join(records for (records,) in sql.execute(query))


def _chains(sql: sqlite3.Connection, after: int | str) -> Iterator[tuple[int, int, int, tuple[int, ...]]]:
    query = "SELECT id, conversation, reading, records FROM chains WHERE id > ?"
    for chain, conversation, reading, records in sql.execute(query, (after,)):
        yield chain, conversation, reading, unpack_records(records)


def _summarized(sql: sqlite3.Connection, records: tuple[int, ...]) -> set[int]:
    query = "SELECT leaf FROM json_each(?) CROSS JOIN titles ON leaf = value"
    return {leaf for (leaf,) in sql.execute(query, (orjson.dumps(records).decode(),))}


def _holding(sql: sqlite3.Connection, leaves: list[int]) -> set[int]:
    query = "SELECT conversation FROM leaves WHERE leaf IN (SELECT value FROM json_each(?))"
    return {key for (key,) in sql.execute(query, (orjson.dumps(leaves).decode(),))}
