"""Putting back from a backup whatever the store lacks. Nothing newer is replaced, so it is safe while servers run."""

import sqlite3
from typing import Any

from history_mcp.store import chains, conversations, matching, prompts, readings, tracking
from history_mcp.store.conversations import Known
from history_mcp.store.merging import Incoming, Merge
from history_mcp.store.messages import Packed, Provenance, load_entry, repack
from history_mcp.store.schema import write_meta

Row = dict[str, Any]

# The other columns of a conversation are derived from its messages.
_STATED = (
    "project, folder, repository, remote, prompts_only, archived, source, automated, continues, attributes, misplaced"
)


def restore(sql: sqlite3.Connection, backup: sqlite3.Connection, saved_key: int) -> int:
    """Merge one of the backup's conversations, within the caller's transaction. Returns the messages put back."""
    query = f"SELECT id, visited, config_folders, {_STATED} FROM conversations WHERE key = ?"
    (saved,) = _rows(backup, query, saved_key)
    known = conversations.find_or_add(sql, saved.pop("id"))
    if known.forgotten:
        return 0
    for column in ("visited", "config_folders"):
        conversations.add_paths(sql, known.key, column, conversations.split_paths(saved.pop(column)))
    restoring = _SavedConversation(sql, backup, saved_key, known)
    agents = backup.execute("SELECT DISTINCT agent FROM messages WHERE conversation = ?", (saved_key,)).fetchall()
    put_back = sum(restoring.merge_thread(agent, prompts_only=saved["prompts_only"]) for (agent,) in agents)
    if restoring.merge_labels() or put_back:
        if known.started is None or known.prompts_only:
            conversations.update(sql, known.key, **saved)
        if restoring.readings:
            readings.mark_archived(sql, known.key)
        write_meta(sql, "masked_with", None)  # today's rules may mask more
        readings.settle(sql, known.key)
    if put_back:  # a transcript that is still there decides what its own records give
        tracking.read_again(sql, "conversation = ?", known.key)
    return put_back


def drop_orphans(sql: sqlite3.Connection) -> None:
    """A rescue keeps messages whose conversation it lost. Once that is back, they would be there twice."""
    for (key,) in sql.execute("SELECT key FROM conversations WHERE id LIKE '%-rescued'").fetchall():
        sql.execute(
            "DELETE FROM messages WHERE conversation = ?1 AND identity IN "
            "(SELECT identity FROM messages INDEXED BY messages_once WHERE conversation != ?1)",
            (key,),
        )
        conversations.summarize(sql, key)


class _SavedConversation:
    def __init__(self, sql: sqlite3.Connection, backup: sqlite3.Connection, saved_key: int, known: Known) -> None:
        self._sql, self._backup, self._saved_key, self._known = sql, backup, saved_key, known
        self._records_read = chains.records_read(sql, known.key)
        self.readings: dict[int, int] = {}  # the ids of those that were put back, by their ids in the backup

    def merge_thread(self, agent: str, *, prompts_only: bool) -> int:
        """Returns how many messages were put back. They keep their numbers where those are free."""
        sql, key = self._sql, self._known.key
        own = matching.whole_thread(sql, key, agent)
        held, previews = {row.identity for row in own}, {row.origin for row in own if row.preview}
        # If the store has read a record and lacks its message, that was scrubbed, or is not what the record gives now.
        rows = [
            row
            for row in matching.whole_thread(self._backup, self._saved_key, agent)
            if (row.identity in held or row.origin in previews or row.origin not in self._records_read)
            and not (prompts_only and not agent and self._transcript_covers(row.time))
        ]
        if held.issuperset(row.identity for row in rows):
            return 0
        messages: list[Packed] = []
        saved: dict[tuple[str, int], tuple[int, Provenance]] = {}
        asked = {message for (message,) in self._backup.execute("SELECT id FROM messages WHERE asked")}
        for row in rows:
            entry = load_entry(self._backup, row.id)
            assert entry
            messages.append(repack(entry)._replace(identity=row.identity))
            reading = None if row.identity in held else self._reading(row.reading)
            saved[agent, row.identity] = row.number, Provenance(reading, row.parser, row.redactor, row.id in asked)
        prompts.drop_covered_prompts(sql, key, [each for each, row in zip(messages, rows, strict=True) if row.reading])
        merge = Merge(sql, key, Provenance())
        merge.take(Incoming(messages, positional=True, only_adds=True, saved=saved))
        self._drop_unused_readings()
        return len(merge.added) + len(merge.replaced)

    def merge_labels(self) -> bool:
        """Put back subagents' descriptions, pull requests, tokens and titles. True if the store lacked any."""
        sql, backup, key = self._sql, self._backup, self._known.key
        changes = sql.total_changes
        for table, condition in (("threads", "TRUE"), ("usage", "TRUE"), ("pull_requests", "message IS NULL")):
            for row in _rows(backup, f"SELECT * FROM {table} WHERE conversation = ? AND {condition}", self._saved_key):
                _insert(sql, table, row | {"conversation": key})
        for row in _rows(backup, "SELECT * FROM threads WHERE conversation = ? AND description != ''", self._saved_key):
            query = "UPDATE threads SET description = ? WHERE conversation = ? AND agent = ? AND description = ''"
            sql.execute(query, (row["description"], key, row["agent"]))
        for row in _rows(backup, "SELECT * FROM chains WHERE conversation = ?", self._saved_key):
            if reading := self.readings.get(row["reading"]):
                _insert(sql, "chains", row | {"id": None, "conversation": key, "reading": reading})
        titled = set(sql.execute("SELECT kind, leaf FROM titles WHERE holder = ?", (key,)))
        for row in _rows(backup, "SELECT * FROM titles WHERE holder = ? ORDER BY id", self._saved_key):
            if (row["kind"], row["leaf"]) not in titled:
                reading = self.readings.get(row["reading"], 0)
                _insert(sql, "titles", row | {"id": None, "holder": key, "reading": reading})
        return sql.total_changes > changes

    def _transcript_covers(self, time: int) -> bool:
        known, margin = self._known, prompts.SAME_PROMPT_MILLISECONDS
        if known.prompts_only or known.started is None or known.ended is None:
            return False
        return known.started - margin <= time <= known.ended + margin

    def _reading(self, saved: int | None) -> int | None:
        """A reading comes back without its path. If the file is still there, a new one takes its messages over."""
        if saved is not None and saved not in self.readings:
            row = next(iter(_rows(self._backup, "SELECT * FROM readings WHERE id = ?", saved)), {})
            ended = {"id": None, "conversation": self._known.key, "path": None, "unsettled": None, "state": b""}
            self.readings[saved] = _insert(self._sql, "readings", row | ended)
        return None if saved is None else self.readings[saved]

    def _drop_unused_readings(self) -> None:
        for saved, reading in list(self.readings.items()):
            if not self._sql.execute("SELECT 1 FROM messages WHERE reading = ?", (reading,)).fetchone():
                self._sql.execute("DELETE FROM readings WHERE id = ?", (self.readings.pop(saved),))


def _rows(sql: sqlite3.Connection, query: str, *values: int | str) -> list[Row]:
    cursor = sql.execute(query, values)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def _insert(sql: sqlite3.Connection, table: str, row: Row) -> int:
    query = f"INSERT OR IGNORE INTO {table} ({','.join(row)}) VALUES ({','.join('?' * len(row))})"
    return sql.execute(query, [*row.values()]).lastrowid or 0
