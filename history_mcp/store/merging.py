"""The one rule by which messages enter a stored conversation, whether they come from a file, an export or a backup.

Each incoming message is matched with the stored message of the same record (store/matching.py).

- A message that matches none is inserted at its place in the thread.
- A match with other text, or other parts, replaces the stored message under the same number. Its record was edited
  on purpose, or a newer parser reads it otherwise. A preview never replaces a whole output.
- A stored message whose record is still there, but no longer gives it, is deleted, and its number stays unused.
- A stored message whose record is not there is kept.
- Text that an edit has removed does not come back from an older copy (store/former.py).
"""

import sqlite3
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from operator import attrgetter

from history_mcp.core.model import Entry, Role, stable_hash
from history_mcp.store import chains, former, marks, matching, messages
from history_mcp.store.matching import StoredRow
from history_mcp.store.messages import LATEST_TIME, Packed, Provenance
from history_mcp.store.parts import unpack_parts
from history_mcp.store.schema import ask_all_to_purge, read_meta, write_meta

_BEFORE_FIRST = -1  # the number of a message that was inserted before number 1, until `renumber` has run
_RESULTS = (Role.OUTPUT, Role.ERROR)
_content = attrgetter("identity", "time", "branch", "tool", "action", "call", "parts", "compacted", "preview")


@dataclass(frozen=True)
class Incoming:
    """Messages for one conversation, each thread's in order, and what is known of the records behind them."""

    messages: Sequence[Packed]
    seen: Collection[tuple[str, str, int]] = ()  # thread, origin and time of each record, even if it gave no message
    blanks: Collection[tuple[str, str, int]] = ()  # thread, role and time of each message that a record left empty
    written: int = LATEST_TIME - 1  # when its file was last written; 0 if that is known to be an older copy
    whole: bool = False  # all of a transcript that its agent rewrites
    unfinished: bool = False  # of a `whole` one: it may have been copied while its last reply was being written
    positional: bool = False  # see `matching.match`
    deletes_undone: bool = False  # its agent deletes the records of a turn that is undone
    lists_records: bool = False  # the table `chains` has every record that was read of its transcripts
    only_adds: bool = False  # from a backup or an older export, whose text and marks may be out of date
    # A backup's number and provenance for each message, by its thread and identity.
    saved: Mapping[tuple[str, int], tuple[int, Provenance]] = field(default_factory=dict)


class Merge:
    """Merges messages into one conversation, within the caller's transaction.

    If it sets `unsettled`, the caller must `renumber` the conversation, now or after a file's last batch. Doing
    that after each batch would cost the square of a long conversation.
    """

    def __init__(self, sql: sqlite3.Connection, conversation: int, provenance: Provenance) -> None:
        self._sql, self._conversation, self._provenance = sql, conversation, provenance
        self.added: list[Packed] = []
        self.replaced: list[Packed] = []
        self.edited = 0  # how many of those have other text
        self.matched: set[int] = set()  # ids, as they were before the merge
        self.last_matched: dict[int | None, int] = {}  # the time of the last match, by the reading that had it
        self.cut_off_calls: set[tuple[str, str]] = set()  # thread and id of stored calls whose results came alone
        self.unsettled = False  # a message was replaced, deleted, or inserted before others
        if provenance.redactor and read_meta(sql, "masked_with") not in (None, provenance.redactor):
            write_meta(sql, "masked_with", None)
            write_meta(sql, "rules_changed", 1)

    @cached_property
    def _records_read(self) -> set[int]:
        return chains.records_read(self._sql, self._conversation)

    @cached_property
    def _former(self) -> set[int]:
        return former.hashes(self._sql, self._conversation)

    def take(self, incoming: Incoming) -> None:
        threads = defaultdict[str, dict[int, Packed]](dict)
        for message in incoming.messages:
            threads[message.agent].setdefault(message.identity, message)
        seen = defaultdict[str, list[tuple[str, int]]](list)
        for agent, origin, time in incoming.seen:
            seen[agent].append((origin, time))
        for agent in [*threads, *(seen.keys() - threads.keys())]:
            self._merge_thread(agent, list(threads[agent].values()), seen[agent], incoming)

    def _merge_thread(self, agent: str, new: list[Packed], seen: list[tuple[str, int]], incoming: Incoming) -> None:
        sql, thread = self._sql, (self._conversation, agent)
        if not sql.execute("SELECT 1 FROM messages WHERE conversation = ? AND agent = ? AND number", thread).fetchone():
            if agent and new:
                sql.execute("INSERT OR IGNORE INTO threads VALUES (?, ?, '')", thread)
            self._write(new, [None] * len(new), [], 0, incoming)
            return

        records = {(stable_hash(origin), time): origin for origin, time in seen}
        reading = None if incoming.whole else self._provenance.reading
        if reading is None:
            rows, after = matching.whole_thread(sql, *thread), 0
        else:
            after = max(messages.last_number(sql, reading, agent), 0)
            origins = {origin for origin, _ in records} | {message.origin for message in new}
            until = max((time for _, time in (*seen, *map(attrgetter("origin", "time"), new))), default=0)
            rows = matching.stretch_of_thread(sql, *thread, origins=origins, after=after, until=until)
            # A message from an earlier batch of this reading stays as it is: a record that is written twice does not
            # edit it.
            given = {row.identity for row in rows if row.reading == reading}
            new = [message for message in new if message.identity not in given]
            rows = [row for row in rows if row.reading != reading]

        matches = matching.match(new, rows, positional=incoming.positional)
        self.matched.update(row.id for row in matches if row)
        for row in filter(None, matches):
            self.last_matched[row.reading] = max(row.time, self.last_matched.get(row.reading, 0))
        if not incoming.only_adds:
            blanks = {(role, time) for name, role, time in incoming.blanks if name == agent}
            rows = self._delete_blanked(rows, new, records, blanks, incoming)
        self._write(new, matches, rows, after, incoming)

    def _delete_blanked(
        self,
        rows: list[StoredRow],
        new: list[Packed],
        records: Mapping[tuple[int, int], str],
        blanks: set[tuple[str, int]],
        incoming: Incoming,
    ) -> list[StoredRow]:
        """Delete the messages that their records no longer give. Returns the other rows."""
        if not (unmatched := {(row.origin, row.time) for row in rows if row.id not in self.matched}):
            return rows
        present = {*records, *((message.origin, message.time) for message in new)}
        for (_, time), origin in records.items():
            for piece in count(1):  # a huge text is stored in pieces, and may have become shorter
                if (record := (stable_hash(f"{origin}+{piece}"), time)) not in unmatched and record not in present:
                    break
                present.add(record)
        end, kept = max((message.time for message in new), default=0), []
        alike = Counter((row.role, row.time) for row in rows)
        for row in rows:
            # An older copy may stop within its last reply, so that reply must show that it was emptied.
            is_last_reply = incoming.whole and row.time >= end and row.role != Role.USER
            is_unfinished = is_last_reply and (incoming.unfinished or (row.role, row.time) not in blanks)
            # A positional origin may now name a neighbouring record.
            is_unsure = incoming.positional and (row.parser == self._provenance.parser or row.time >= end)
            is_dropped = (row.origin, row.time) in present and not is_unsure
            is_emptied = incoming.positional and (row.role, row.time) in blanks and alike[row.role, row.time] == 1
            if row.id in self.matched or is_unfinished or not (is_dropped or is_emptied):
                kept.append(row)
            else:
                self._sql.execute("DELETE FROM messages WHERE id = ?", (row.id,))
                self._note_text_removed(row, row.identity)
                self.unsettled = True
        return kept

    def _write(
        self, new: list[Packed], matches: list[StoredRow | None], rows: list[StoredRow], after: int, incoming: Incoming
    ) -> None:
        """Update the matched messages and insert the others, going along the thread from the number `after`.

        A new message follows the one before it in its file, and any kept messages that are no later in time.
        """
        ahead = deque(row for row in rows if row.number > after)
        end = max((message.time for message in new), default=0)
        # The record that undid a message may be gone or in another file. Only some transcripts say it of each message.
        is_current = end >= max((row.time for row in rows), default=0)
        keeps_undone = not (incoming.deletes_undone or (incoming.whole and is_current))
        file_paths = messages.file_paths(self._sql, [row.id for row in matches if row])
        for message, row in zip(new, matches, strict=True):
            if row:
                after = max(after, row.number)
                while ahead and ahead[0].number <= after:
                    ahead.popleft()
                if _has_lost_its_call(row, message):  # without the call, the parser may misjudge how it ended
                    self.cut_off_calls.add((message.agent, message.call))
                    message = message._replace(outcome=row.outcome)
                message = message._replace(
                    outcome=marks.later_outcome(row.outcome, message.outcome),
                    undone=message.undone or (row.undone and keeps_undone),
                    compacted=message.compacted or (row.compacted and row.parser == self._provenance.parser),
                )
                if _content(row) == _content(message) and file_paths[row.id] == {use.path for use in message.files}:
                    self._confirm(row, message, self._provenance, incoming)
                else:
                    is_last_reply = incoming.whole and message.time == end and message.role != Role.USER
                    self._revise(row, message, incoming, is_last_reply=is_last_reply)
                continue
            if self._was_left_out(message, rows, incoming) or self._was_scrubbed(message, incoming):
                continue
            while ahead and ahead[0].id not in self.matched and ahead[0].time <= message.time:
                after = ahead.popleft().number
            wanted, provenance = incoming.saved.get((message.agent, message.identity), (0, self._provenance))
            number = max(after + 1, wanted)
            if ahead:  # with no free number, it shares that of the message before it until `renumber` runs
                number = min(number, ahead[0].number - 1)
            if messages.insert(self._sql, self._conversation, number or _BEFORE_FIRST, message, provenance):
                self.added.append(message)
                self.unsettled |= bool(ahead)
                after = number

    def _was_left_out(self, message: Packed, rows: list[StoredRow], incoming: Incoming) -> bool:
        """Whether it is a result that was left out on purpose, when its call was still in the file."""
        if incoming.only_adds or not _lacks_call(message):
            return False
        if incoming.lists_records:
            return message.origin in self._records_read
        return bool(rows) and message.time <= rows[-1].time

    def _was_scrubbed(self, message: Packed, incoming: Incoming) -> bool:
        """Whether it is a version that an edit has replaced, and so stays out."""
        known = self._former and self._former & {message.identity, _version(message)}
        written = 0 if incoming.only_adds else incoming.written
        return not all(former.may_return(self._sql, self._conversation, each, written) for each in known)

    def _confirm(self, row: StoredRow, message: Packed, provenance: Provenance, incoming: Incoming) -> None:
        """The stored message stays, and now belongs to this reading."""
        if incoming.only_adds:
            return
        made_by = (provenance.reading or row.reading, provenance.parser, provenance.redactor)
        if (row.reading, row.parser, row.redactor) != made_by:
            query = "UPDATE messages SET reading = ?, parser = ?, redactor = ? WHERE id = ?"
            self._sql.execute(query, (*made_by, row.id))
        if (row.outcome, row.undone) != (message.outcome, message.undone):
            marks.amend(self._sql, row.id, message.outcome, undone=message.undone)

    def _revise(self, row: StoredRow, message: Packed, incoming: Incoming, *, is_last_reply: bool) -> None:
        """Replace a stored message that differs, unless the incoming one only shows less of the same."""
        _, provenance = incoming.saved.get((message.agent, message.identity), (0, self._provenance))
        if incoming.only_adds and (message.preview or not row.preview):
            return
        # Stored text that stays may have been masked by older rules. Its `redactor` stays too, so it is masked again.
        keeping = provenance._replace(redactor=row.redactor)
        old, text = messages.load_text(self._sql, row.id), messages.unpack(message.body)
        has_lost_its_call = _has_lost_its_call(row, message)
        shows_less = old != text and (
            (message.preview and not row.preview) or (is_last_reply and incoming.unfinished and old.startswith(text))
        )
        is_only_less_tidy = has_lost_its_call and (row.role not in _RESULTS or set(old.split()) <= set(text.split()))
        if shows_less or is_only_less_tidy or self._was_scrubbed(message, incoming):
            self._confirm(row, message, keeping, incoming)
            return
        # A call with no outcome yet may still be given its arguments, and a preview gives way to its whole output.
        was_draft = (is_last_reply and row.role == Role.CALL and not row.outcome) or row.preview > message.preview
        before = messages.load_entry(self._sql, row.id) if self._is_made_alike(row) and not was_draft else None
        # The file of a scrubbed edit probably had the secret too, so then its copy goes.
        if row.parts and b'"copy"' in row.parts and (old == text or not before):
            message, provenance = self._with_stored_copies(row, message), keeping
        if has_lost_its_call:
            message = message._replace(tool=row.tool, action=row.action)
        provenance = provenance._replace(reading=provenance.reading or row.reading)
        replacement = messages.replace(self._sql, row.id, message, provenance)
        if before and (after := messages.load_entry(self._sql, replacement)) and _has_lost_text(before, after):
            self._note_text_removed(row, _version(row) if old == text else row.identity)
        self.replaced.append(message)
        self.edited += old != text
        self.unsettled = True

    def _with_stored_copies(self, row: StoredRow, message: Packed) -> Packed:
        """An agent deletes its copies of edited files, as it does its side files. Those that are stored stay."""
        stored = messages.load_entry(self._sql, row.id)
        assert stored
        text = messages.unpack(message.body)
        parts = unpack_parts(message.parts, text)
        given = {each.path for each in parts.evidence if each.kind == "copy" and not each.gap}
        copies = [each for each in stored.parts.evidence if each.kind == "copy" and each.path not in given]
        lost = {each.path for each in copies}
        others = [each for each in parts.evidence if each.kind != "copy" or each.path not in lost]
        packed = messages.repack(replace(stored, text=text, parts=replace(parts, evidence=(*copies, *others))))
        return message._replace(parts=packed.parts, evidence=(*message.evidence, *packed.evidence))

    def _is_made_alike(self, row: StoredRow) -> bool:
        return (row.parser, row.redactor) == (self._provenance.parser, self._provenance.redactor)

    def _note_text_removed(self, row: StoredRow, version: int) -> None:
        """If neither the parser nor the masking has changed, the text was removed on purpose. Erase it from disk."""
        if self._is_made_alike(row):
            former.note(self._sql, self._conversation, version)
            ask_all_to_purge(self._sql)


def _version(message: Packed | StoredRow) -> int:
    """Like its identity, but it also tells apart messages that have the same text."""
    return stable_hash(f"{message.identity} {message.branch} {message.parts!r}")


def _has_lost_text(before: Entry, after: Entry) -> bool:
    left = "\n".join(_texts(after))
    return any(text not in left for text in _texts(before))


def _texts(entry: Entry) -> list[str]:
    """All the text that a message holds, that of its parts and files included."""
    texts = [entry.text, entry.branch]

    def collect(text: str) -> str:
        texts.append(text)
        return text

    entry.parts.masked(collect)
    return texts


def _has_lost_its_call(row: StoredRow, message: Packed) -> bool:
    return _lacks_call(message) and (row.tool, row.action) != (message.tool, message.action)


def _lacks_call(message: Packed) -> bool:
    """Whether it is a result whose call is not in its file, so that the parser could not tell the tool."""
    return message.role in _RESULTS and message.tool in ("", "tool")


def renumber(sql: sqlite3.Connection, conversation: int) -> None:
    """Make numbers distinct again, changing as few as possible, and make ids rise as numbers do."""
    rows = sql.execute(
        "SELECT agent, number, id FROM messages WHERE conversation = ? AND number ORDER BY agent, number, id",
        (conversation,),
    ).fetchall()
    last: dict[str, tuple[int, int]] = {}
    for agent, number, message in rows:
        last_number, last_id = last.get(agent, (0, 0))
        if number <= last_number or message < last_id:
            number = max(number, last_number + 1)
            message = messages.move(sql, message, number)
        last[agent] = number, message
