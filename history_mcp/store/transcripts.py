"""Applying what was read of a transcript to its conversation.

A file is the truth for its conversation. When one is read again from its start, it confirms in order the messages
that it gave before, so they keep their ids and numbers; at the first difference, or at its end, the unconfirmed ones
are deleted. Two things keep them instead: a file that is gone, and one that begins again with a record whose parent
we hold.
"""

import os
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.exclusion import is_excluded, may_be_excluded
from history_mcp.core.model import stable_hash
from history_mcp.store import conversations, titles, tracking
from history_mcp.store.conversations import Known
from history_mcp.store.database import Database
from history_mcp.store.messages import Appender, Packed, Versions, give_outcomes, mend_times, pack
from history_mcp.store.tracking import TrackedFile

# A prompt is put in history.jsonl a moment before its transcript gets it.
SAME_PROMPT_MILLISECONDS = 60_000


@dataclass(frozen=True)
class Policy:
    versions: Versions
    archive: bool = True
    excluded: Sequence[str] = ()


class TranscriptWriter:
    """Takes one file through the store, a transaction a batch. Each moves the messages and the position together."""

    def __init__(self, database: Database, transcript: Transcript, policy: Policy) -> None:
        self._database, self._transcript, self._policy = database, transcript, policy
        with database.connection() as sql:
            self.file = tracking.find(sql, transcript.path)
        self.from_start = self.file is None
        self.verified: bool | None = None  # whether the bytes read so far were all checked; None for no news

    def write(self, batch: Batch, repository: str, stamp: str = "") -> bool:
        """Store a batch; a `stamp` says that it is the last. False means stop: the file is not ours to read."""
        mend_times(batch.entries, self._transcript.mtime_ns // 1_000_000)
        batch.outcomes = give_outcomes(batch.entries, batch.outcomes)
        packed = [pack(entry) for entry in batch.entries]
        records = titles.pack_records(batch.records)
        with self._database.writing() as sql:
            if tracking.find(sql, self._transcript.path) != self.file:
                return False  # another process got there first
            known = self._conversation(sql, batch.conversation)
            if known.forgotten:
                return self._note_forgotten(sql, self._track(sql, known), batch.position, records)
            project = known.project or batch.cwd
            places = (project, batch.project, repository)
            excluded = next((place for place in places if is_excluded(place, self._policy.excluded)), "")
            file = self._track(sql, known)
            undecided = not project and may_be_excluded(self._transcript.folder, self._policy.excluded)
            if excluded or undecided:
                self._hold_back(sql, file, known, excluded)
                return False

            step = _Step(sql, file, known, self._policy)
            if batch.records or packed:
                step.judge_start(batch.records[0] if batch.records else "", batch.parent)
                if batch.records and not batch.rebuilt and file.first_record is None:
                    step.take_over_outdated(self._transcript.size)
                self._place(sql, file._replace(replaces=step.file.replaces or file.replaces), known, batch, repository)
            if batch.rebuilt:
                tracking.change(sql, file.id, rebuilt=True)
            step.add(packed)
            step.annotate(batch, records)
            tracking.advance(sql, file, batch.position, self._policy.versions)
            tracking.note_damage(sql, file.id, batch.skipped, batch.problems)
            self._close_step(sql, step, stamp)
        return True

    def finish(self, stamp: str) -> None:
        """The file has nothing more to give."""
        with self._database.writing() as sql:
            if tracking.find(sql, self._transcript.path) != self.file:
                return
            known = self._conversation(sql, self._transcript.conversation)
            self._close_step(sql, _Step(sql, self._track(sql, known), known, self._policy), stamp)

    def _conversation(self, sql: sqlite3.Connection, name: str) -> Known:
        """No parser's state is kept of a forgotten one, so the rest of its file may not say whose it is."""
        if self.file:
            query = "SELECT id, forgotten FROM conversations WHERE key = ?"
            earlier, forgotten = sql.execute(query, (self.file.conversation,)).fetchone()
            name = earlier if not name or (forgotten and not self.from_start) else name
        return conversations.find_or_add(sql, name)

    def _note_forgotten(self, sql: sqlite3.Connection, file: TrackedFile, position: Position, records: bytes) -> bool:
        """Keep only the hashes of its records, by which a later summary of it is kept out."""
        assert file.conversation is not None
        titles.add_records(sql, file.conversation, file.id, records)
        if goes_on := bool(records or file.offset):
            tracking.advance(sql, file, position._replace(state=b""), self._policy.versions)
        is_done = not goes_on or position.offset >= self._transcript.size
        tracking.change(sql, file.id, stamp=self._transcript.stamp if is_done else "", replaces=None)
        self.file, self.from_start = tracking.find(sql, self._transcript.path), False
        return goes_on

    def _track(self, sql: sqlite3.Connection, known: Known) -> TrackedFile:
        earlier = self.file
        if earlier and earlier.conversation != known.key:
            _retire(sql, earlier, archive=self._policy.archive)
            earlier = None
        elif earlier and not self.from_start:
            return earlier
        if earlier and earlier.replaces:
            _join(sql, earlier.replaces, earlier.id)
        return tracking.begin(
            sql,
            self._transcript.path,
            self._policy.versions,
            conversation=known.key,
            agent=self._transcript.agent,
            replaces=earlier.id if earlier else None,
        )

    def _hold_back(self, sql: sqlite3.Connection, file: TrackedFile, known: Known, excluded: str) -> None:
        tracking.change(sql, file.id, stamp="", excluded_project=excluded)
        if excluded and not self._transcript.agent:
            conversations.update(sql, known.key, project=known.project or excluded)  # keeps its subagents out too

    def _place(self, sql: sqlite3.Connection, file: TrackedFile, known: Known, batch: Batch, repository: str) -> None:
        """The project is where the main file lies, else its first folder. A subagent's will do until that is known."""
        opens_main_file = file.first_record is None and not file.agent
        others = "SELECT 1 FROM messages WHERE conversation = ? AND agent = '' AND number = 1 AND reading IS NOT ?"
        decides = opens_main_file and not sql.execute(others, (known.key, file.replaces)).fetchone()
        columns: dict[str, str] = {}
        if batch.project or (batch.cwd and (decides or not known.project)):
            columns = {"project": batch.project or batch.cwd, "repository": repository}
        elif batch.repository and not file.agent:
            columns = {"repository": repository}
        if opens_main_file or not known.project:
            columns["folder"] = self._transcript.folder
        if columns:
            conversations.update(sql, known.key, **columns)

    def _close_step(self, sql: sqlite3.Connection, step: "_Step", stamp: str) -> None:
        step.close(at_end=bool(stamp))
        checked = {} if self.verified is None or self.from_start else {"verified": self.verified}
        tracking.change(sql, step.file.id, stamp=stamp, excluded_project="", **checked)
        self.file, self.from_start = tracking.find(sql, self._transcript.path), False


class _Step:
    """The changes that one transaction makes to one conversation."""

    def __init__(self, sql: sqlite3.Connection, file: TrackedFile, known: Known, policy: Policy) -> None:
        self._sql, self.file, self._known, self._policy = sql, file, known, policy
        self._appender = Appender(sql, known.key, file.id, policy.versions)
        self._deleted = False

    def judge_start(self, first_uuid: str, parent: str) -> None:
        """The first record tells a rewritten file from one that carries on where a lost one stopped."""
        if self.file.first_record is not None:
            return
        first, replaces = stable_hash(first_uuid), self.file.replaces
        if replaces and parent and self._policy.archive and titles.holds_record(self._sql, self._known.key, parent):
            (before,) = self._sql.execute("SELECT first_record FROM readings WHERE id = ?", (replaces,)).fetchone()
            replaces = replaces if before == first else None
        self._change(first_record=first, replaces=replaces)
        tracking.change(self._sql, self.file.id, parent=stable_hash(parent) if parent else 0)

    def take_over_outdated(self, size: int) -> None:
        """Replace what an older parser or other masking made of this same file elsewhere, or before it came back.

        Those messages may differ from today's, and would be doubled. A longer file that is gone keeps its own.
        """
        copies = self._sql.execute(
            "SELECT id, path, offset FROM readings WHERE conversation = ?1 AND agent = ?2 AND first_record = ?3 "
            "AND (state_parser < ?4 OR (state_parser = ?4 AND redactor != ?5)) AND NOT rebuilt AND replaces IS NULL "
            "AND id != ?6 AND id NOT IN (SELECT replaces FROM readings WHERE conversation = ?1 AND replaces NOTNULL)",
            (self._known.key, self.file.agent, self.file.first_record, *self._policy.versions, self.file.id),
        ).fetchall()
        for copy, path, offset in copies:
            if offset <= size or (path and os.path.exists(path)):  # noqa: PTH110 - the path is bytes
                tracking.end(self._sql, copy)
                if self.file.replaces:
                    _join(self._sql, copy, self.file.replaces)
                    self._sql.execute("DELETE FROM readings WHERE id = ?", (copy,))
                else:
                    self._change(replaces=copy)

    def add(self, messages: Sequence[Packed]) -> None:
        if self._known.prompts_only and (times := [message.time for message in messages if not message.agent]):
            self._supersede_prompts(min(times))
        for message in messages:
            if self.file.replaces and self._confirm(message):
                continue
            if not self._appender.append(message):
                self._adopt(message)

    def annotate(self, batch: Batch, records: bytes) -> None:
        sql, key = self._sql, self._known.key
        titles.add_records(sql, key, self.file.id, records)
        titles.add_titles(sql, key, self.file.id, batch.titles)
        for agent, description in batch.agents.items():
            sql.execute("INSERT OR REPLACE INTO threads VALUES (?, ?, ?)", (key, agent, description))
        conversations.note_facts(sql, key, batch)
        for outcome in batch.outcomes:
            self._appender.set_outcome(*outcome)
        for rewind in batch.rewinds:
            self._appender.rewind(*rewind)
        for origin in set(batch.questions):
            _mark_asked(sql, key, self.file.agent, stable_hash(origin))

    def close(self, *, at_end: bool) -> None:
        # A file that has no record yet is as good as empty: it may still turn out to carry on.
        undecided = self.file.first_record is None and self._policy.archive
        if at_end and self.file.replaces and not undecided:
            self._deleted |= _discard(self._sql, self.file, self.file.replaces)
            self._change(replaces=None)
        if not self._known.forgotten:
            mark_archived(self._sql, self._known.key)
            conversations.summarize(self._sql, self._known.key, None if self._deleted else self._appender.added)

    def _confirm(self, message: Packed) -> bool:
        """Whether the file gave this message next last time. If it is new, the rest of what the file gave goes."""
        old = self.file.replaces
        upcoming = self._sql.execute(
            "SELECT id, agent, identity FROM messages WHERE reading = ? ORDER BY id LIMIT 1", (old,)
        ).fetchone()
        if upcoming is None:
            return False
        if upcoming[1:] == (message.agent, message.identity) and self._is_unchanged(upcoming[0], message):
            self._sql.execute(
                "UPDATE messages SET reading = ?, parser = ?, redactor = ?, asked = 0 WHERE id = ?",
                (self.file.id, *self._policy.versions, upcoming[0]),
            )
            self._appender.amend(message)
            return True
        held = "SELECT reading FROM messages WHERE conversation = ? AND agent = ? AND identity = ?"
        if self._sql.execute(held, (self._known.key, message.agent, message.identity)).fetchone() in (None, (old,)):
            self._deleted |= _delete_messages(self._sql, self.file, old)
            self._appender.recount()
        return False

    def _is_unchanged(self, stored: int, message: Packed) -> bool:
        columns = ("time", "branch", "tool", "action", "call", "parts", "compacted")
        details = self._sql.execute(f"SELECT {', '.join(columns)} FROM messages WHERE id = ?", (stored,)).fetchone()
        files = {path for (path,) in self._sql.execute("SELECT path FROM file_uses WHERE message = ?", (stored,))}
        return details == attrgetter(*columns)(message) and files == {use.path for use in message.files}

    def _adopt(self, message: Packed) -> None:
        """A moved or restored file answers for the messages that it has."""
        adopted = self._sql.execute(
            "UPDATE messages SET reading = ?1 WHERE conversation = ?2 AND agent = ?3 AND identity = ?4 "
            "AND reading != ?1",
            (self.file.id, self._known.key, message.agent, message.identity),
        )
        if adopted.rowcount:
            self._appender.amend(message)

    def _supersede_prompts(self, transcript_start: int) -> None:
        self._sql.execute(
            "DELETE FROM messages WHERE conversation = ? AND reading IS NULL AND time >= ?",
            (self._known.key, transcript_start - SAME_PROMPT_MILLISECONDS),
        )
        conversations.update(self._sql, self._known.key, prompts_only=False)
        self._deleted = True

    def _change(self, **columns: int | None) -> None:
        tracking.change(self._sql, self.file.id, **columns)
        self.file = self.file._replace(**columns)  # type: ignore[arg-type]


def retire(database: Database, paths: Sequence[str], *, archive: bool) -> None:
    """These files are gone. Their conversations are archived or, with the archive off, lose what they gave."""
    for path in paths:
        with database.writing() as sql:
            if file := tracking.find(sql, path):
                _retire(sql, file, archive=archive)


def _retire(sql: sqlite3.Connection, file: TrackedFile, *, archive: bool) -> None:
    assert file.conversation is not None
    tracking.end(sql, file.id)
    if not archive:
        for reading in filter(None, (file.id, file.replaces)):
            _discard(sql, file, reading)
        conversations.summarize(sql, file.conversation)
    mark_archived(sql, file.conversation)


def _join(sql: sqlite3.Connection, reading: int, heir: int) -> None:
    """Have one row of `readings` answer for what another gave."""
    for table in ("messages", "chains", "titles"):
        sql.execute(f"UPDATE OR IGNORE {table} SET reading = ? WHERE reading = ?", (heir, reading))
    sql.execute("DELETE FROM titles WHERE reading = ?", (reading,))


def _discard(sql: sqlite3.Connection, file: TrackedFile, reading: int) -> bool:
    """Delete what remains of all that one row of `readings` gave. True if that included messages."""
    assert file.conversation is not None
    for table in ("chains", "leaves"):
        sql.execute(f"DELETE FROM {table} WHERE conversation = ? AND reading = ?", (file.conversation, reading))
    titles.drop_titles(sql, file.conversation, reading)
    deleted = _delete_messages(sql, file, reading)
    sql.execute("DELETE FROM readings WHERE id = ?", (reading,))
    return deleted


def _delete_messages(sql: sqlite3.Connection, file: TrackedFile, reading: int | None) -> bool:
    deleted = sql.execute("DELETE FROM messages WHERE reading = ?", (reading,)).rowcount > 0
    if deleted:
        # The same conversation's file in another folder may still have some of them.
        tracking.read_again(sql, "conversation = ? AND agent = ? AND id != ?", file.conversation, file.agent, file.id)
    return deleted


def _mark_asked(sql: sqlite3.Connection, key: int, agent: str, origin: int) -> None:
    """A prompt caused a call to our own tools. If it is a subagent's task, so did the person's prompt before it."""
    mark = (
        "UPDATE messages SET asked = 1 WHERE id = (SELECT id FROM messages WHERE conversation = ? AND agent = ? "
        "AND {} ORDER BY number DESC LIMIT 1) RETURNING time"
    )
    marked = sql.execute(mark.format("origin = ? AND role IN ('user', 'task')"), (key, agent, origin)).fetchall()
    if agent and marked:
        sql.execute(mark.format("time <= ? AND role = 'user'"), (key, "", marked[0][0])).fetchall()


def mark_archived(sql: sqlite3.Connection, key: int) -> None:
    """Its agent has deleted its main file. One of which only subagents were ever seen is archived when those go."""
    live = "SELECT 1 FROM readings WHERE conversation = key AND path NOTNULL AND NOT rebuilt"
    spoken = "SELECT 1 FROM messages WHERE conversation = key AND agent = '' AND number > 0"
    archived, marked = sql.execute(
        f"SELECT NOT EXISTS ({live} AND (agent = '' OR NOT EXISTS ({spoken}))) OR prompts_only, archived "
        "FROM conversations WHERE key = ?",
        (key,),
    ).fetchone()
    if archived != marked:
        conversations.update(sql, key, archived=archived)
