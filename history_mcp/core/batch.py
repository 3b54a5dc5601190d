"""What a source hands to the store: which transcript, how far it was read, and what that stretch holds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from history_mcp.core.model import DEFAULT_SOURCE, Entry, Outcome, Role, Title, Usage
from history_mcp.core.results import Problem


class Transcript(NamedTuple):
    """A transcript as it was when we looked: a file, or one conversation of a database."""

    path: str  # within a database, that file's path and then a name, as if it were a folder
    conversation: str  # empty where only its records tell
    agent: str  # empty for a main file
    folder: str  # the agent's own name for the project, in which a dash may stand for a slash
    size: int
    mtime_ns: int
    ctime_ns: int
    stamp: str
    linked: bool  # it is a symbolic link, so a change to the file raises no file event
    source: str = DEFAULT_SOURCE


class Prompt(NamedTuple):
    """A line of an agent's log of prompts."""

    conversation: str
    project: str
    entry: Entry
    names_session: bool
    side_files: dict[str, str]  # as in `Batch`


class Position(NamedTuple):
    """How far a file was read, and what is needed to go on from there."""

    offset: int = 0
    line: int = 0  # line ends before `offset`
    checksum: int = 0  # of all the bytes before `offset`
    tail: int = 0  # of the last few of them; or what `Format.checksums` gives
    state: bytes = b""  # the parser's; it holds no unmasked text


@dataclass
class Batch:
    """To be stored in one transaction, together with the position after it."""

    position: Position
    conversation: str
    entries: list[Entry] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    titles: list[Title] = field(default_factory=list)
    records: list[str] = field(default_factory=list)  # uuids of the chain's records, which summaries point to
    parent: str = ""  # parentUuid of the first of them
    cwd: str = ""  # the first one seen
    repository: str = ""  # the main project, if a record says that this is a worktree of it
    remote: int = 0  # the hash of the address of its git remote, by which a removed worktree finds its project
    questions: list[str] = field(default_factory=list)  # origins of prompts that caused a call to our own tools
    agents: dict[str, str] = field(default_factory=dict)  # subagent -> description
    seen: list[tuple[str, str, int]] = field(default_factory=list)  # each record's thread, origin and time
    blanks: set[tuple[str, Role, int]] = field(default_factory=set)  # thread, role and time of each empty message
    folders: set[str] = field(default_factory=set)  # every working folder that a record names
    side_files: dict[str, str] = field(default_factory=dict)  # stamps of the other files that its text came from
    whole: bool = False  # it is all of a transcript whose records may change, and which is never read in parts
    unfinished: bool = False  # of a `whole` one: its last record says that it is still being written
    start_unchanged: bool = False  # of a `whole` one: what precedes its first entry is as it was, and is left out
    positional: bool = False  # its origins count records, so they shift if earlier ones are cut off
    deletes_undone: bool = False  # its agent deletes the records of a turn that is undone
    skipped: Counter[str] = field(default_factory=Counter)
    problems: list[Problem] = field(default_factory=list)
    source: str = DEFAULT_SOURCE
    automated: bool | None = None  # None to keep what is stored
    continues: str = ""  # a conversation's id
    copied: list[str] = field(default_factory=list)  # origins of entries that repeat the conversation in `continues`
    copied_from: str = ""  # the path of that conversation's transcript
    continued_in: str = ""  # the id of the conversation that continues this one
    folder: str = ""  # its agent's name for the project; given only to `Format.upgrade`
    project: str = ""  # the one in whose folder its file lies, once a record names it. It overrules `cwd`
    misplaced: bool | None = None  # no record has named that project; None to keep what is stored
    rebuilt: bool = False  # we wrote its file, so that an archived conversation could be resumed
    outcomes: list[tuple[str, str, Outcome]] = field(default_factory=list)  # thread, call, and how that ended
    rewinds: list[tuple[str, str]] = field(default_factory=list)  # origins: the first undone message, its replacement
    pull_requests: list[tuple[int, str, int]] = field(default_factory=list)  # number, URL, time: those a record states


def last_written(stamps: Iterable[str]) -> int:
    """The latest time of change among plain files' stamps, in milliseconds; 0 if all the files are missing."""
    return max((int(stamp.split()[1]) // 1_000_000 for stamp in stamps if stamp), default=0)
