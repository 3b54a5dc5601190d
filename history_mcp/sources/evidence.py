"""Choosing what to keep of the files that records show: each text once, masked, and none that its edits give."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

from history_mcp.core.edits import apply_edits
from history_mcp.core.evidence import (
    MAX_FILE_BYTES,
    MAX_FILE_CHARS,
    Evidence,
    EvidenceKind,
    Gap,
    content_hash,
    lines_checksum,
)
from history_mcp.core.parts import Edit
from history_mcp.sources.calls import remember
from history_mcp.sources.files import open_regular
from history_mcp.sources.format import note_side_file
from history_mcp.sources.jsontext import LongText
from history_mcp.sources.listings import ReadCall
from history_mcp.sources.text import Redact, file_text

_MAX_REMEMBERED = 128
_MAX_HUNKS = 20
_CONTEXT_CHARS = 300  # around an edit, in which the name that makes its new text a secret may stand


@dataclass(slots=True)
class FileMemory:
    """What the next batch needs. It is stored with the transcript's position, so it is bounded and has no text."""

    # Hash of a thread and a path -> the hash of the file's last known text, and whether that is free of secrets.
    known: dict[str, tuple[int, bool]] = field(default_factory=dict)
    calls: dict[str, tuple[str, int, int, bool]] = field(default_factory=dict)  # awaited call -> its `ReadCall`
    # Masked path, backup file and time of the copies that wait for a message to carry them.
    copies: list[tuple[str, str, int]] = field(default_factory=list)


class FileRecorder:
    """Gathers the evidence for the next message. A text that the thread has shown already is not masked again."""

    def __init__(self, redact: Redact, side_files: dict[str, str]) -> None:
        self._side_files = side_files
        self._redact, self._masked_path = redact, lru_cache(_MAX_REMEMBERED)(redact)
        self._masked_file = lru_cache(1)(partial(file_text, redact=redact))  # the next edit starts from it
        self._last_hashed = "", content_hash("")
        self.memory = FileMemory()  # a reader that goes on from a position puts its own here
        self._gathered: list[Evidence] = []
        self._reads: list[tuple[str, Evidence]] = []

    def take(self, shown: str) -> tuple[Evidence, ...]:
        """`shown` is the message's masked text. It mostly holds what was read, which then needs no masking."""
        if not (self._gathered or self._reads or self.memory.copies):
            return ()
        for thread, read in self._reads:
            self._add_read(thread, read, shown)
        self._reads.clear()
        copies = [found for copy in self.memory.copies if (found := self._read_copy(*copy))]
        taken = (*copies, *self._gathered)
        self.memory.copies.clear()
        self._gathered.clear()
        return taken

    def drop(self) -> None:
        """The message turned out to be empty. No later evidence may build on what it would have carried."""
        if self._gathered:
            self.memory.known.clear()
        self._gathered.clear()
        self._reads.clear()

    def edited(self, thread: str, path: str, before: str | None, after: str | None, edits: Sequence[Edit]) -> None:
        """A call changed a file. `edits` are the call's own, as they were stored; None stands for an unknown text."""
        key = _key(thread, path)
        known = self.memory.known.pop(key, None)
        masked_before = None
        is_known = before is not None and known is not None and known[0] == self._hash(before)
        if before is not None and (is_known or not self._is_left_out(path, "before", before)):
            masked_before = before if is_known and known and known[1] else self._masked_file(before)
            # A known text may be left out only if the hash after the edit can confirm it.
            if not is_known or after is None:
                self._add(Evidence(path, "before", masked_before, self._hash(masked_before)))
        if after is None or self._is_left_out(path, "after", after):
            return
        replayed = apply_edits(masked_before, edits) if edits else None
        is_clean = replayed == after and (
            edits[-1].operation == "write"  # its text was masked with the call
            or (masked_before == before and self._adds_no_secret(after, edits))
        )
        masked = after if is_clean else self._masked_file(after)
        masked_hash = self._hash(masked)
        self._add(Evidence(path, "after", None if replayed == masked else masked, masked_hash))
        remember(self.memory.known, key, (masked_hash if masked == after else self._hash(after), masked == after))

    def created(self, path: str) -> None:
        """The file did not exist before the call."""
        self._add(Evidence(path, "before", gap="absent"))

    def unseen(self, path: str) -> None:
        """The file may have changed since the thread read it."""
        self._add(Evidence(path, "unseen"))

    def altered(self, edits: Sequence[Edit]) -> None:
        """The replacements that were made are not quite the call's."""
        for edit in edits if not any(_gap(edit.old) or _gap(edit.new) for edit in edits) else ():
            old, new = file_text(edit.old, self._redact), file_text(edit.new, self._redact)
            self._add(Evidence(edit.path, "edit", old=old, new=new, replace_all=edit.replace_all))

    def patched(self, path: str, hunks: Sequence[tuple[int, list[str]]]) -> None:
        """Some of a file's lines just after a call, each stretch with the number of its first."""
        for first, lines in hunks[:_MAX_HUNKS]:
            self._add(Evidence(path, "hunk", hash=lines_checksum(lines), first_line=first, line_count=len(lines)))

    def expect(self, call: str, read: ReadCall) -> None:
        """Remember which file a call is about, for when its result comes."""
        remember(self.memory.calls, call, (self._masked_path(read.path), *read[1:]))

    def expected(self, call: str) -> ReadCall | None:
        return ReadCall(*found) if (found := self.memory.calls.pop(call, None)) else None

    def read(self, thread: str, read: Evidence) -> None:
        """A tool read `read.text`, which is not yet masked."""
        self._reads.append((thread, read))

    def copied(self, path: str, backup: Path, time: int) -> None:
        """The coding agent made a copy of a file. With no time, it did so just before the next message."""
        if len(self.memory.copies) < _MAX_REMEMBERED:
            self.memory.copies.append((self._masked_path(path), str(backup), time))

    def _add_read(self, thread: str, read: Evidence, shown: str) -> None:
        text = read.text or ""
        if _gap(text):
            return
        masked = text if text.strip(" \t\n") in shown else file_text(text, self._redact)
        if not read.first_line:
            read = replace(read, hash=self._hash(masked))
            if read.kind == "read":
                raw_hash = read.hash if masked == text else content_hash(text)
                remember(self.memory.known, _key(thread, read.path), (raw_hash, masked == text))
        elif masked.strip() not in shown:
            return  # a part is not worth a copy of its own
        self._add(read if masked is text else replace(read, text=masked))

    def _read_copy(self, path: str, backup: str, time: int) -> Evidence | None:
        note_side_file(self._side_files, backup)
        try:
            with open_regular(backup, follow_links=False) as file:
                data = file.read(MAX_FILE_BYTES + 1)
            text = data.decode() if len(data) <= MAX_FILE_BYTES else ""
        except OSError:
            return None
        except UnicodeDecodeError:
            return Evidence(path, "copy", gap="binary", time=time)
        if gap := "too large" if len(data) > MAX_FILE_BYTES else _gap(text):
            return Evidence(path, "copy", gap=gap, time=time)
        masked = file_text(text, self._redact)
        return Evidence(path, "copy", masked, content_hash(masked), time=time)

    def _hash(self, text: str) -> int:
        """An edit mostly starts from the text that the one before it left. Comparing costs far less than hashing."""
        if text != self._last_hashed[0]:
            self._last_hashed = text, content_hash(text)
        return self._last_hashed[1]

    def _adds_no_secret(self, after: str, edits: Sequence[Edit]) -> bool:
        """Masking only the lines around one replacement costs a small part of masking the file."""
        (edit, *more) = edits
        if more or edit.operation != "replace" or not edit.new or after.count(edit.new) != 1:
            return False
        start = after.find(edit.new)
        end = after.find("\n", start + len(edit.new) + _CONTEXT_CHARS)
        around = after[after.rfind("\n", 0, max(start - _CONTEXT_CHARS, 0)) + 1 : end if end > 0 else None]
        return file_text(around, self._redact) == around

    def _is_left_out(self, path: str, kind: EvidenceKind, text: str) -> bool:
        if gap := _gap(text):
            self._add(Evidence(path, kind, gap=gap))
        return bool(gap)

    def _add(self, evidence: Evidence) -> None:
        path = self._masked_path(evidence.path)
        self._gathered.append(evidence if path == evidence.path else replace(evidence, path=path))


def _key(thread: str, path: str) -> str:
    return f"{content_hash(f'{thread} {path}') % (1 << 48):x}"


def _gap(text: str) -> Gap:
    if isinstance(text, LongText) or len(text) > MAX_FILE_CHARS:
        return "too large"
    return "binary" if "\0" in text else ""
