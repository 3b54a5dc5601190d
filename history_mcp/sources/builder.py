"""Building messages from a format's text. Every format uses this, so that no text is stored unmasked."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from history_mcp.core.batch import Batch
from history_mcp.core.evidence import MAX_FILE_CHARS
from history_mcp.core.model import Action, Entry, FileUse, Outcome, Role, Title, TitleKind, Tokens, Usage
from history_mcp.core.parts import NO_PARTS, Edit, Parts
from history_mcp.sources.evidence import FileRecorder
from history_mcp.sources.files import open_regular
from history_mcp.sources.format import note_side_file
from history_mcp.sources.jsontext import LongText, identifier
from history_mcp.sources.text import Redact, file_text, label, long_prose, prose, streamed_tool_text, tool_text
from history_mcp.sources.typed import without_wrappers_in_title

Tidy = Callable[[str], str]

MAX_SAVED_OUTPUT_BYTES = 256 << 20
_BLOCK_BYTES = 1 << 20
_KIND_NAME = re.compile(r"[A-Za-z][\w-]{0,39}", re.ASCII)
_MAX_TOKENS = 1 << 40  # a larger count is damage, and sums of such counts would overflow


class Masked(str):
    """Text that a builder has cleaned and masked. Any change to it gives a plain `str`, which is masked again."""

    __slots__ = ()


class Builder:
    """Fills one batch. A parser sets the thread, time and origin of a record, and then adds its messages."""

    def __init__(self, batch: Batch, redact: Redact) -> None:
        self.batch, self._redact = batch, redact
        self.agent = ""
        self.time = 0
        self._origin = ""
        self.branch = ""  # as the record has it
        self.undone = False
        self.compacted: list[str] = []  # threads that were compacted since their last message
        self.files = FileRecorder(redact, batch.side_files)
        self._names: dict[str, str] = {}
        self._last_counted: object = None

    @property
    def origin(self) -> str:
        return self._origin

    @origin.setter
    def origin(self, origin: str) -> None:
        """Set it after the time. The store learns that this record is still there, even if it gives no message."""
        self._origin = origin
        self.batch.seen.append((self.agent, origin, self.time))

    def mask(self, text: str) -> Masked:
        return text if isinstance(text, Masked) else Masked(prose(text, self._redact))

    def mask_long(self, texts: Iterable[str], tidy: Tidy = str) -> Iterable[Masked]:
        """Prose of many megabytes, as several texts."""
        return map(Masked, long_prose(texts, self._redact, tidy))

    def mask_tool_text(self, texts: list[str], tidy: Tidy = str) -> Masked:
        """A tool's input or output, given as lines or blocks. A very long one keeps its ends and its errors."""
        return Masked(tool_text(texts, self._redact, tidy))

    def mask_saved_output(self, path: Path, tidy: Tidy = str) -> Masked:
        """`mask_tool_text` for an output that was saved to a file. Empty if that is gone, too large or a link."""
        note_side_file(self.batch.side_files, str(path))
        with suppress(OSError, ValueError), open_regular(path, follow_links=False) as file:
            if os.fstat(file.fileno()).st_size <= MAX_SAVED_OUTPUT_BYTES:
                blocks = codecs.iterdecode(iter(partial(file.read, _BLOCK_BYTES), b""), "utf-8", "replace")
                return Masked(streamed_tool_text(blocks, self._redact, tidy))
        return Masked()

    def label(self, text: str) -> str:
        """One short line."""
        return label(text, self._redact)

    def name(self, value: object) -> str:
        """The name of a branch, a tool or an agent. The same few recur, so each is cleaned once."""
        if type(value) is str and (known := self._names.get(value)) is not None:
            return known
        raw = identifier(value)
        name = self._names[raw] = self.label(raw)
        return name

    def add(
        self,
        role: Role,
        text: str,
        *,
        origin: str = "",
        tool: str = "",
        files: Sequence[FileUse] = (),
        action: Action = "",
        call: str = "",
        outcome: Outcome = "",
        parts: Parts = NO_PARTS,
    ) -> None:
        """Add one message, unless it is empty."""
        text = str(text) if type(text) is Masked else prose(text, self._redact)
        if not text:
            self.batch.blanks.add((self.agent, role, self.time))
            self.files.drop()
            return
        if files and not all(use.path in text for use in files):
            # A path held a secret or a control code, or is a password that only its place in the command gives away.
            masked = (FileUse(str(self.mask(use.path)), use.edited) for use in files)
            files = [use for use in masked if use.path and use.path in text]
        origin, branch, tool = origin or self.origin, self.name(self.branch), tool and self.name(tool)
        if compacted := self.agent in self.compacted:
            self.compacted.remove(self.agent)
        entry = Entry(role, text, self.time, origin, self.agent, branch, tool, tuple(files), action, call, outcome)
        entry.undone, entry.compacted = self.undone, compacted
        entry.parts = parts if parts is NO_PARTS else self._mask_parts(parts, text)
        if evidence := self.files.take(text):
            entry.parts = replace(entry.parts, evidence=evidence)
        self.batch.entries.append(entry)

    def _mask_parts(self, parts: Parts, text: str) -> Parts:
        """A part that stands unchanged in the message's masked text needs no masking of its own."""
        if parts.edits:
            parts = replace(parts, edits=tuple(map(_within_limit, parts.edits)))
        return parts.masked(
            lambda part: part.strip() if part.strip() in text else str(self.mask_tool_text([part])),
            lambda part: part if part.strip(" \t\n") in text else file_text(part, self._redact),
        )

    def note_compaction(self) -> None:
        """The current thread was compacted here. Its next message will say so."""
        if self.agent not in self.compacted:
            self.compacted.append(self.agent)

    def count_tokens(self, reply: str, model: object, *counts: object) -> None:
        """Note a reply's input, output, cache writes and cache reads, in that order."""
        if self._last_counted == (counted := (reply, self.branch, counts)):
            return  # each record of a reply repeats its counts
        self._last_counted = counted
        tokens = Tokens(*(count if type(count) is int and 0 <= count < _MAX_TOKENS else 0 for count in counts))
        if reply and any(tokens):
            self.batch.usage.append(Usage(reply, self.name(model), self.time, self.name(self.branch), tokens))

    def say(self, role: Role, *texts: str, action: Action = "", call: str = "", outcome: Outcome = "") -> None:
        """Add prose, given as paragraphs: one message, or several if it is huge."""
        parts = self.mask_long(texts) if LongText in map(type, texts) else ["\n\n".join(filter(None, texts))]
        for number, part in enumerate(parts):
            origin = f"{self.origin}+{number}" if number else ""
            self.add(role, part, origin=origin, action=action, call=call, outcome=outcome)

    def call(
        self,
        call: str,
        tool: str,
        action: Action,
        lines: list[str],
        files: Sequence[FileUse] = (),
        parts: Parts = NO_PARTS,
    ) -> None:
        text = self.mask_tool_text(lines) or tool
        self.add(Role.CALL, text, tool=tool, files=files, action=action, call=call, parts=parts)

    def result(
        self, call: str, tool: str, action: Action, texts: list[str], outcome: Outcome, parts: Parts = NO_PARTS
    ) -> None:
        """Add a call's output, and note how the call ended even if it printed nothing."""
        role = Role.ERROR if outcome in ("failed", "declined") else Role.OUTPUT
        self.add(role, self.mask_tool_text(texts), tool=tool, action=action, call=call, outcome=outcome, parts=parts)
        self.note_outcome(call, outcome)

    def note_outcome(self, call: str, outcome: Outcome) -> None:
        """Say how a call or a plan of the current thread ended."""
        if call and outcome:
            self.batch.outcomes.append((self.agent, call, outcome))

    def count_unknown(self, kind: object) -> None:
        """Count a record of a kind that we do not know, for `doctor`."""
        name = self.name(kind) if type(kind) is str and _KIND_NAME.fullmatch(kind) else "unnamed"
        self.batch.skipped[f"unknown kind: {name}"] += 1

    def title(self, kind: TitleKind, text: str, leaf: str = "") -> None:
        if text := self.label(without_wrappers_in_title(text)):
            self.batch.titles.append(Title(kind, text, leaf))

    def describe(self, agent: str, text: str) -> None:
        """Say what a subagent is for."""
        if agent and (text := self.label(text)):
            self.batch.agents[agent] = text


def _within_limit(edit: Edit) -> Edit:
    if any(isinstance(text, LongText) or len(text) > MAX_FILE_CHARS for text in (edit.old, edit.new)):
        return replace(edit, old="", new="", too_large=True)
    return edit
