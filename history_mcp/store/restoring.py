"""Putting back from a backup whatever the store lacks. Nothing is replaced, so it is safe while servers run."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from typing import Any

from history_mcp.store import conversations
from history_mcp.store.schema import write_meta
from history_mcp.store.transcripts import SAME_PROMPT_MILLISECONDS, mark_archived

Row = dict[str, Any]

_PLACES = "SELECT id, reading, number, time, origin, identity FROM messages WHERE conversation = ? AND agent = ?"
# The other columns of a conversation are derived from its messages.
_STATED = "project, folder, repository, prompts_only, archived, source, automated, continues, attributes, misplaced"


def restore(sql: sqlite3.Connection, backup: sqlite3.Connection, key: int) -> int:
    """Merge the backup's conversation of that key, within the caller's transaction. Returns the messages put back."""
    (saved,) = _rows(backup, f"SELECT id, {_STATED} FROM conversations WHERE key = ?", key)
    known = conversations.find_or_add(sql, saved.pop("id"))
    has_transcript = known.started is not None and not known.prompts_only
    if known.forgotten or (saved["prompts_only"] and has_transcript):
        return 0
    merge = _Merge(sql, backup, key, known.key)
    if known.prompts_only and not saved["prompts_only"]:
        sql.execute(
            "DELETE FROM messages WHERE conversation = ? AND reading IS NULL AND time >= ?",
            (known.key, merge.start() - SAME_PROMPT_MILLISECONDS),
        )
    agents = backup.execute("SELECT DISTINCT agent FROM messages WHERE conversation = ?", (key,)).fetchall()
    if added := sum(merge.thread(agent) for (agent,) in agents):
        merge.labels()
        if not has_transcript:
            conversations.update(sql, known.key, **saved)
        if merge.files:
            mark_archived(sql, known.key)
        write_meta(sql, "masked_with", None)  # today's rules may mask more
        conversations.summarize(sql, known.key)
    return added


def drop_orphans(sql: sqlite3.Connection) -> None:
    """A rescue keeps messages whose conversation it lost. Once that is back, they would be there twice."""
    for (key,) in sql.execute("SELECT key FROM conversations WHERE id LIKE '%-rescued'").fetchall():
        sql.execute(
            "DELETE FROM messages WHERE conversation = ?1 AND identity IN "
            "(SELECT identity FROM messages INDEXED BY messages_once WHERE conversation != ?1)",
            (key,),
        )
        conversations.summarize(sql, key)


def still_to_forget(sql: sqlite3.Connection, ids: Iterable[str]) -> list[str]:
    """Those that are not forgotten here, and whose only copy is not ours: the forgetting may have been undone since."""
    query = "SELECT 1 FROM conversations WHERE id = ? AND (forgotten OR (archived AND NOT prompts_only AND started))"
    return [name for name in ids if not sql.execute(query, (name,)).fetchone()]


class _Merge:
    def __init__(self, sql: sqlite3.Connection, backup: sqlite3.Connection, saved_key: int, key: int) -> None:
        self._sql, self._backup, self._saved_key, self._key = sql, backup, saved_key, key
        self.files: dict[int, int] = {}  # the rows of `readings` that were put back, by their ids in the backup
        query = "SELECT * FROM readings WHERE conversation = ?"
        self._saved_files = {each["id"]: each for each in _rows(backup, query, saved_key)}
        own = _rows(sql, query, key)
        self._superseded = {id for id, old in self._saved_files.items() if any(_supersedes(new, old) for new in own)}

    def start(self) -> int:
        query = "SELECT started FROM conversations WHERE key = ?"
        return int(self._backup.execute(query, (self._saved_key,)).fetchone()[0])

    def thread(self, agent: str) -> int:
        """The backup's messages keep their order and numbers, and the store's later ones follow."""
        query = f"{_PLACES} AND number ORDER BY number"
        saved, own = _rows(self._backup, query, self._saved_key, agent), _rows(self._sql, query, self._key, agent)
        held = {each["identity"]: each for each in own}
        # A record whose messages were since masked or parsed otherwise is not missing.
        lacking = Counter(each["origin"] for each in saved) - Counter(each["origin"] for each in own)
        missing = [
            each | {"is_saved": True}
            for each in saved
            if each["origin"] in lacking and each["identity"] not in held and each["reading"] not in self._superseded
        ]
        if not missing:
            return 0
        numbers = {each["origin"]: each["number"] for each in reversed(saved)}
        numbers |= {each["identity"]: each["number"] for each in saved}

        def place(message: Row) -> float:
            outside = 0 if message["time"] < saved[0]["time"] else float("inf")
            return float(numbers.get(message["identity"], numbers.get(message["origin"], outside)))

        number, has_begun = 0, False
        for each in sorted([*own, *missing], key=place):
            number = max(number + 1, numbers.get(each["identity"], 0))
            # From the first change on, all get new ids, so that ids rise as numbers do.
            if has_begun := has_begun or "is_saved" in each or number != each["number"]:
                self._put(each["id"], number, is_saved="is_saved" in each)
        return len(missing)

    def labels(self) -> None:
        """Those that the store has are the newer."""
        sql, backup, mine = self._sql, self._backup, {"conversation": self._key}
        for each in _rows(backup, "SELECT * FROM threads WHERE conversation = ?", self._saved_key):
            _insert(sql, "threads", each | mine)
        for each in _rows(backup, "SELECT * FROM pull_requests WHERE conversation = ?", self._saved_key):
            if each["message"] is None:
                _insert(sql, "pull_requests", each | mine)
        for each in _rows(backup, "SELECT * FROM chains WHERE conversation = ?", self._saved_key):
            if each["reading"] in self.files:
                _insert(sql, "chains", each | mine | {"id": None, "reading": self.files[each["reading"]]})
        titled = set(sql.execute("SELECT kind, leaf FROM titles WHERE holder = ?", (self._key,)))
        for each in _rows(backup, "SELECT * FROM titles WHERE holder = ? ORDER BY id", self._saved_key):
            if (each["kind"], each["leaf"]) not in titled:
                reading = self.files.get(each["reading"], 0)
                _insert(sql, "titles", each | {"id": None, "holder": self._key, "reading": reading})

    def _put(self, message: int, number: int, *, is_saved: bool) -> None:
        holder = self._backup if is_saved else self._sql
        (row,) = _rows(holder, "SELECT * FROM messages WHERE id = ?", message)
        uses = _rows(holder, "SELECT * FROM file_uses WHERE message = ?", message)
        evidence = _rows(holder, "SELECT * FROM file_evidence WHERE message = ?", message)
        needed = "SELECT * FROM file_contents WHERE hash IN (SELECT content FROM file_evidence WHERE message = ?)"
        contents = _rows(holder, needed, message)
        if not is_saved:
            self._sql.execute("DELETE FROM messages WHERE id = ?", (message,))
        elif row["reading"] is not None:
            row["reading"] = self._file(row["reading"])
        id = _insert(self._sql, "messages", row | {"id": None, "conversation": self._key, "number": number})
        for use in uses:
            _insert(self._sql, "file_uses", use | {"message": id, "conversation": self._key})
        for each in evidence:
            _insert(self._sql, "file_evidence", each | {"message": id})
        for each in contents:
            _insert(self._sql, "file_contents", each)

    def _file(self, saved: int) -> int:
        """It comes back as one that is gone. If it is still there, reading it takes its messages over."""
        if saved not in self.files:
            gone = {"id": None, "conversation": self._key, "path": None, "replaces": None, "state": b""}
            self.files[saved] = _insert(self._sql, "readings", self._saved_files.get(saved, {}) | gone)
        return self.files[saved]


def _supersedes(new: Row, old: Row) -> bool:
    """Whether the store has read the same file since: what it then left out is not missing."""
    is_same = (new["agent"], new["first_record"]) == (old["agent"], old["first_record"])
    is_live = new["path"] is not None and new["path"] == old["path"]
    return is_same and (is_live or (new["state_parser"] > old["state_parser"] and new["offset"] >= old["offset"]))


def _rows(sql: sqlite3.Connection, query: str, *values: int | str) -> list[Row]:
    cursor = sql.execute(query, values)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def _insert(sql: sqlite3.Connection, table: str, row: Row) -> int:
    query = f"INSERT OR IGNORE INTO {table} ({','.join(row)}) VALUES ({','.join('?' * len(row))})"
    return sql.execute(query, [*row.values()]).lastrowid or 0
