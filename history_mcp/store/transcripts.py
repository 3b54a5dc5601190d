"""Storing what was read of a transcript, together with how far its file was read."""

import math
import os
import sqlite3
from collections.abc import Callable

from history_mcp.core.batch import Batch, Position, Transcript, last_written
from history_mcp.core.exclusion import excluded_owner, is_excluded, may_be_excluded
from history_mcp.core.model import DEFAULT_SOURCE, stable_hash
from history_mcp.store import chains, conversations, marks, matching, prompts, readings, titles, tracking
from history_mcp.store.conversations import Known
from history_mcp.store.database import Database
from history_mcp.store.merging import Incoming, Merge
from history_mcp.store.messages import Packed, Provenance, give_outcomes, mend_times, pack
from history_mcp.store.schema import ask_all_to_purge
from history_mcp.store.tracking import Policy, Reading


class TranscriptWriter:
    """Stores one file, a transaction for each batch. Each moves the messages and the file's position together.

    `still_holds` tells whether the file's bytes up to an earlier position are unchanged.
    """

    def __init__(
        self, database: Database, transcript: Transcript, policy: Policy, still_holds: Callable[[Position], bool]
    ) -> None:
        self._database, self._transcript, self._policy, self._still_holds = database, transcript, policy, still_holds
        with database.connection() as sql:
            self.reading = tracking.find(sql, transcript.path)
        self._written = transcript.mtime_ns // 1_000_000
        self.from_start = self.reading is None
        self.verified: bool | None = None  # whether the bytes read so far were all checked; None to keep what is stored
        self._last_matched_time: int | None = None  # set once the file is compared with messages that are stored

    def write(self, batch: Batch, repository: str, stamp: str = "") -> bool:
        """Store a batch; a `stamp` says that it is the last. False means stop: the file is not ours to read."""
        mend_times(batch.entries, self._written)
        batch.outcomes = give_outcomes(batch.entries, batch.outcomes)
        packed = [pack(entry) for entry in batch.entries]
        records = chains.pack_records(batch.records)
        superseded = self._superseded(batch.conversation, batch.position.offset) if stamp or batch.whole else []
        with self._database.writing() as sql:
            if tracking.find(sql, self._transcript.path) != self.reading:
                return False  # another process got there first
            known = self._conversation(sql, batch.conversation)
            if known.forgotten:
                return self._note_forgotten(sql, known, batch, records)
            if self._is_excluded(sql, known, batch, repository):
                return False
            reading = self._track(sql, known, reuse=batch.whole)
            is_older_copy = _ends_before_stored(sql, reading, batch)
            merge = self._merge(sql, reading, batch, packed, superseded, is_older_copy=is_older_copy)
            if self.from_start or merge.matched:
                copies = readings.of_other_files(sql, reading)  # a copy read first may have added new turns
                times = [time for earlier, time in merge.last_matched.items() if earlier not in copies]
                self._last_matched_time = max([self._last_matched_time or 0, *times])
            if self._last_matched_time is not None:
                batch.titles = titles.check_against_stored(
                    sql,
                    known.key,
                    batch.titles,
                    given_by=None if batch.whole else reading.id,
                    is_older_copy=is_older_copy,
                )
            batch.outcomes = [each for each in batch.outcomes if each[:2] not in merge.cut_off_calls]
            self._annotate(sql, reading, batch, records)
            if batch.records or packed or batch.project:
                self._place(sql, reading, known, batch, repository)
            tracking.advance(sql, reading, batch.position, self._policy.versions, batch.side_files)
            tracking.note_damage(sql, reading.id, batch.skipped, batch.problems)
            conversations.summarize(sql, known.key, [*merge.added, *merge.replaced])
            self._end_transaction(sql, reading, stamp, superseded)
            if stamp and batch.deletes_undone and self._last_matched_time is not None:
                readings.mark_kept_as_undone(sql, reading, since=self._last_matched_time, written=self._written)
        return True

    def finish(self, stamp: str) -> None:
        """The file has nothing more to give."""
        end = self._transcript.size if self.from_start or not self.reading else self.reading.offset
        superseded = self._superseded(self._transcript.conversation, end)
        with self._database.writing() as sql:
            if tracking.find(sql, self._transcript.path) == self.reading:
                known = self._conversation(sql, self._transcript.conversation)
                self._end_transaction(sql, self._track(sql, known), stamp, superseded)

    def _superseded(self, conversation: str, end: int) -> list[int]:
        """Earlier readings of bytes that the file still has, all of which have now been read again.

        No record has left such a file, so any message that only they gave is one that today's parser does not give.
        """
        if self.reading and self.reading.stamp and not self.from_start:
            return []  # an append to a file that was read to its end
        with self._database.connection() as sql:
            earlier = tracking.earlier_readings(sql, conversation, self._transcript.agent, self._policy.versions)
        is_own = {self.reading.id: self.from_start} if self.reading else {}
        return [
            reading
            for reading, path, position in earlier
            if is_own.get(reading, not (path and os.path.lexists(path)))
            and position.offset <= end
            and self._still_holds(position)
        ]

    def _conversation(self, sql: sqlite3.Connection, name: str) -> Known:
        """No parser's state is kept for a forgotten conversation, so the rest of its file may not name it."""
        if self.reading:
            query = "SELECT id, forgotten FROM conversations WHERE key = ?"
            earlier, forgotten = sql.execute(query, (self.reading.conversation,)).fetchone()
            name = earlier if not name or (forgotten and not self.from_start) else name
        return conversations.find_or_add(sql, name)

    def _note_forgotten(self, sql: sqlite3.Connection, known: Known, batch: Batch, records: bytes) -> bool:
        """Store only the hashes and times that keep a forgotten conversation's summaries and logged prompts out."""
        reading = self._track(sql, known)
        chains.add_records(sql, known.key, reading.id, records)
        prompts.keep_out(sql, known.key, batch.project or batch.cwd, [entry.time for entry in batch.entries])
        if goes_on := bool(records or reading.offset):
            tracking.advance(sql, reading, batch.position._replace(state=b""), self._policy.versions, {})
        is_done = not goes_on or batch.position.offset >= self._transcript.size
        tracking.change(sql, reading.id, stamp=self._transcript.stamp if is_done else "")
        self.reading, self.from_start = tracking.find(sql, self._transcript.path), False
        return goes_on

    def _is_excluded(self, sql: sqlite3.Connection, known: Known, batch: Batch, repository: str) -> bool:
        """Whether the conversation has been in an excluded folder, or may have been. If so, that is noted."""
        patterns, project = self._policy.excluded, known.project or batch.cwd
        if not patterns:
            return False
        project = project or conversations.project_with_hash(sql, self._transcript.folder)
        owner = excluded_owner(project, known.repository or repository, patterns)
        places = (project, batch.project, repository, owner, *batch.folders, *conversations.split_paths(known.visited))
        excluded = next((place for place in places if is_excluded(place, patterns)), "")
        if not excluded and (project or not may_be_excluded(self._transcript.folder, patterns)):
            return False
        reading = self.reading or self._track(sql, known)
        tracking.change(sql, reading.id, stamp="", excluded_project=excluded)
        if excluded:  # this hides what is stored of it, and keeps its subagents out too
            conversations.add_paths(sql, known.key, "visited", [excluded])
        return True

    def _track(self, sql: sqlite3.Connection, known: Known, *, reuse: bool = False) -> Reading:
        """The reading that the batch belongs to. A transcript that is always read whole has only one."""
        earlier, versions = self.reading, self._policy.versions
        if earlier and earlier.conversation != known.key:
            # If the bytes are the same, only the parser's idea of the conversation has changed.
            readings.retire(sql, earlier, archive=self._policy.archive and not self._is_intact(earlier))
        elif earlier and not self.from_start:
            return earlier
        elif earlier and reuse:
            return tracking.restart(sql, earlier, versions)
        elif earlier:
            readings.retire(sql, earlier, archive=self._policy.archive or self._is_intact(earlier))
        path, agent = self._transcript.path, self._transcript.agent
        return tracking.begin(sql, path, versions, conversation=known.key, agent=agent)

    def _is_intact(self, reading: Reading) -> bool:
        return bool(reading.checksum) and self._still_holds(reading.position(reading.state_parser))

    def _merge(
        self,
        sql: sqlite3.Connection,
        reading: Reading,
        batch: Batch,
        packed: list[Packed],
        superseded: list[int],
        *,
        is_older_copy: bool,
    ) -> Merge:
        assert reading.conversation is not None
        merge = Merge(sql, reading.conversation, Provenance(reading.id, *self._policy.versions))
        merge.unsettled = prompts.drop_covered_prompts(sql, reading.conversation, packed)
        packed = [matching.with_stored_agent(sql, reading, message) for message in packed]
        given_before = readings.message_ids(sql, reading.id) if batch.whole else set()
        merge.take(
            Incoming(
                packed,
                batch.seen,
                batch.blanks,
                written=0 if is_older_copy else max(self._written, last_written(batch.side_files.values())),
                whole=batch.whole,
                unfinished=batch.unfinished or is_older_copy,
                positional=batch.positional,
                deletes_undone=batch.deletes_undone,
                lists_records=batch.source == DEFAULT_SOURCE,
            )
        )
        if batch.start_unchanged:  # ids rise along a thread
            first = min(merge.matched, default=math.inf)
            given_before = {message for message in given_before if message > first}
        if missing := given_before - merge.matched:
            if self._policy.archive and reading.id not in superseded:
                readings.move_to_pathless_reading(sql, reading, missing)
            else:
                sql.executemany("DELETE FROM messages WHERE id = ?", zip(missing))
                merge.unsettled = True
        if merge.unsettled:
            tracking.change(sql, reading.id, unsettled=True)
        return merge

    def _annotate(self, sql: sqlite3.Connection, reading: Reading, batch: Batch, records: bytes) -> None:
        """Store all that a batch holds besides messages."""
        key = reading.conversation
        assert key is not None
        chains.add_records(sql, key, reading.id, records)
        titles.add_titles(sql, key, reading.id, batch.titles)
        for agent, description in batch.agents.items():
            query = "SELECT 1 FROM threads WHERE conversation = ? AND agent = ? AND description NOT IN ('', ?)"
            if self._last_matched_time and sql.execute(query, (key, agent, description)).fetchone():
                ask_all_to_purge(sql)  # a scrubber may have edited the subagent's description
            sql.execute("INSERT OR REPLACE INTO threads VALUES (?, ?, ?)", (key, agent, description))
        conversations.note_facts(sql, key, batch)
        for outcome in batch.outcomes:
            marks.set_outcome(sql, key, *outcome)
        for rewind in batch.rewinds:
            marks.rewind(sql, key, *rewind, reading=reading.id, written=self._written)
        for origin in set(batch.questions):
            marks.mark_asked(sql, key, reading.agent, origin)
        if batch.rebuilt:
            tracking.change(sql, reading.id, rebuilt=True)
        if reading.first_record is None and (batch.records or batch.entries):
            first, parent = stable_hash(batch.records[0] if batch.records else ""), batch.parent
            tracking.change(sql, reading.id, first_record=first, parent=stable_hash(parent) if parent else 0)

    def _place(self, sql: sqlite3.Connection, reading: Reading, known: Known, batch: Batch, repository: str) -> None:
        """Note the conversation's project and config folder, and the other folders that it has been in.

        The project is the one in whose folder the main file lies, else the first that the conversation names. A
        subagent's will do until that is known.
        """
        opens_main_file = (reading.first_record is None or batch.whole) and not reading.agent
        decides = opens_main_file and readings.gave_first_message(sql, reading)
        columns: dict[str, str] = {}
        if batch.project or (batch.cwd and (decides or not known.project)):
            columns = {"project": batch.project or batch.cwd, "repository": repository}
        elif batch.repository and not reading.agent:
            columns = {"repository": repository}
        if opens_main_file or not known.project:
            columns["folder"] = self._transcript.folder
        if columns:
            conversations.update(sql, known.key, **columns)
        project = columns.get("project", known.project)
        conversations.add_paths(sql, known.key, "visited", set(batch.folders) - {project})
        config_folders = [self._policy.config_folder]
        if not self._policy.config_folder:  # a fork of a rebuilt transcript belongs where its original does
            query = "SELECT config_folders FROM conversations WHERE id = ?"
            config_folders = conversations.split_paths((sql.execute(query, (batch.continues,)).fetchone() or [b""])[0])
        conversations.add_paths(sql, known.key, "config_folders", config_folders)

    def _end_transaction(self, sql: sqlite3.Connection, reading: Reading, stamp: str, superseded: list[int]) -> None:
        checked = {} if self.verified is None or self.from_start else {"verified": self.verified}
        tracking.change(sql, reading.id, stamp=stamp, excluded_project="", **checked)
        if stamp:
            readings.complete(sql, reading, set(superseded) - {reading.id})
        assert reading.conversation is not None
        readings.mark_archived(sql, reading.conversation)
        self.reading, self.from_start = tracking.find(sql, self._transcript.path), False


def _ends_before_stored(sql: sqlite3.Connection, reading: Reading, batch: Batch) -> bool:
    """Whether the stored thread goes on after the batch's last record, as it does after an older copy's."""
    query = "SELECT time FROM messages WHERE conversation = ? AND agent = ? AND number ORDER BY number DESC LIMIT 1"
    last = sql.execute(query, (reading.conversation, reading.agent)).fetchone()
    return bool(last and batch.seen and max(time for _, _, time in batch.seen) < last[0])
