"""What the questions about a file return."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from history_mcp.core.errors import InputError, NotFoundError
from history_mcp.core.model import Conversation, Message

# An agent's "edit", "write" or "delete"; a "command" that may have written the file; or how a record "found" it.
VersionKind = Literal["edit", "write", "delete", "command", "found"]
# "recorded": a record has this very text, or its hash. "replayed": edits were applied to an earlier text, and no record
# contradicts the result. "absent": there was no such file.
Basis = Literal["recorded", "replayed", "unknown", "absent"]


class UnknownFileError(NotFoundError):
    """The history has no text of such a file."""


class SeveralFilesError(InputError):
    """A path fits several files. `paths` has them all, the latest first."""

    def __init__(self, message: str, paths: list[str]) -> None:
        super().__init__(message)
        self.paths = paths


class Reason(NamedTuple):
    """Why a change was made."""

    request: Message | None = None  # the person's last prompt before it
    proposal: Message | None = None  # the approved plan, or the reply to which that prompt only said yes

    @property
    def message(self) -> Message | None:
        """The proposal if there is one, since it says more than the request."""
        return self.proposal or self.request


NO_REASON = Reason()


@dataclass(frozen=True)
class FileVersion:
    """A file after one change, or as a record found it."""

    path: str
    version: int  # counts from 1 for each path
    kind: VersionKind
    basis: Basis
    origin: str  # in words: where the text comes from, or why there is none
    conversation: Conversation
    short_id: str
    agent: str  # the subagent whose thread it is in; empty for the main thread
    number: int  # the message's, in that thread
    time: datetime
    masked_lines: tuple[int, ...] = ()  # the lines that hold `[redacted]`
    line_ends_known: bool = False  # most records show CRLF as LF, and some leave out a byte-order mark
    undone: bool = False  # its turn was rewound, which may or may not have restored the file
    reason: Reason = NO_REASON

    @property
    def is_known(self) -> bool:
        return self.basis in ("recorded", "replayed")

    @property
    def exact(self) -> bool:
        return self.basis == "recorded" and not self.masked_lines


@dataclass(frozen=True)
class RecoveredFile:
    """One version with its text. If that cannot be known, `text` is None, and the nearest known versions are named."""

    version: FileVersion
    text: str | None
    nearest: FileVersion | None = None  # the last known one before it
    since: tuple[FileVersion, ...] = ()  # what followed `nearest`, up to this one
    next_known: FileVersion | None = None
    later: tuple[FileVersion, ...] = ()  # what followed it, and is not what was asked for, such as a command
    last_change: FileVersion | None = None  # if no edit made this version: the last one that an agent's edit did make


@dataclass(frozen=True)
class Author:
    """The edit that wrote some lines."""

    conversation: Conversation
    short_id: str
    message: Message  # the call
    path: str  # of the file in which they were written
    reason: Reason = NO_REASON


class BlamedLine(NamedTuple):
    line: int  # counts from 1
    text: str
    author: Author | None  # None if no conversation wrote it
