"""The vocabulary that sources, the store, search and the front ends share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from hashlib import blake2b
from typing import Literal, NamedTuple, get_args

from history_mcp.core.errors import InputError
from history_mcp.core.parts import NO_PARTS, Parts

TitleKind = Literal["custom", "ai", "summary"]
# What a tool does, whatever its agent calls it. Empty on a message that has nothing to do with a call.
Action = Literal["", "command", "edit", "read", "plan", "question", "agent", "other"]
# How a call ended; empty while that is not known. A plan is approved or rejected; the person declines any other call.
Outcome = Literal["", "ok", "failed", "declined", "approved", "rejected"]
SourceName = Literal["claude-code", "cowork", "codex", "gemini", "copilot", "opencode", "claude-ai", "chatgpt"]

DEFAULT_SOURCE: SourceName = "claude-code"
UNKNOWN_CALLER = "?"  # in place of an id, for a call whose conversation was looked for and not found


class Role(StrEnum):
    """Who or what produced a message."""

    USER = "user"  # typed or pasted by the person, wherever it was recorded
    TITLE = "title"
    ASSISTANT = "assistant"
    THINKING = "thinking"
    RECAP = "recap"  # written by a model about the conversation: compaction, a plan, an agent's report
    TASK = "task"  # the prompt that a subagent was given
    CALL = "call"
    OUTPUT = "output"
    ERROR = "error"  # the output of a tool call that failed


OWN_WORDS = frozenset({Role.USER, Role.TITLE})
CLAUDES_WORDS = frozenset({Role.ASSISTANT, Role.THINKING, Role.RECAP, Role.TASK})
PROMPTS = frozenset({Role.USER, Role.TASK})
TOOL_TEXT = frozenset({Role.CALL, Role.OUTPUT, Role.ERROR})


class FileUse(NamedTuple):
    """A file that a tool call named."""

    path: str
    edited: bool


@dataclass(slots=True)
class Entry:
    """A message as a source yields it: masked and cut to size, but not yet numbered."""

    role: Role
    text: str
    time: int  # milliseconds since the epoch
    origin: str  # names the record it came from, and is the same in every copy of that record
    agent: str = ""  # the subagent whose thread it is in; empty for the main thread
    branch: str = ""
    tool: str = ""  # the tool's name, on calls and their output
    files: tuple[FileUse, ...] = ()
    action: Action = ""
    call: str = ""  # the same on a call or a plan and on its result: output, an error, or the person's answer
    outcome: Outcome = ""
    undone: bool = False
    parts: Parts = NO_PARTS
    compacted: bool = False  # its thread was compacted just before it
    preview: bool = False  # its whole text was in a side file that is gone


class Tokens(NamedTuple):
    """What a model read and wrote. `input` leaves out what was written to the cache or read from it."""

    input: int = 0
    output: int = 0
    cache_write: int = 0
    cache_read: int = 0


class Usage(NamedTuple):
    """The tokens of one reply, as one of its records gives them."""

    reply: str  # the same in every record of the reply, and in every copy of its conversation
    model: str
    time: int  # milliseconds since the epoch
    branch: str
    tokens: Tokens


class Title(NamedTuple):
    """A title record. A summary names the conversation that holds `leaf`; the others name their own."""

    kind: TitleKind
    text: str
    leaf: str = ""


@dataclass(frozen=True, slots=True)
class Message:
    """A stored message. `number` counts from 1 within its thread; titles have number 0."""

    id: int
    conversation: int
    agent: str
    number: int
    role: Role
    time: datetime
    text: str
    tool: str = ""
    action: Action = ""  # on a call or a plan, and on its result
    call: str = ""  # the link between those two; it means nothing outside their thread
    outcome: Outcome = ""
    undone: bool = False  # its turn was rewound or edited away
    parts: Parts = NO_PARTS  # of a call or its result
    compacted: bool = False  # its thread was compacted just before it

    @property
    def sort(self) -> Action:
        """The public name of `action`, which `--json` uses too."""
        return self.action


class Commit(NamedTuple):
    """A git commit that a conversation made."""

    sha: str
    subject: str
    time: datetime


class PullRequest(NamedTuple):
    """A pull request that a conversation opened or was linked to."""

    number: int
    url: str
    time: datetime


@dataclass(frozen=True, slots=True)
class Conversation:
    """A stored conversation. `key` is private to one store; `id` is what its agent resumes."""

    key: int
    id: str
    title: str  # the best title record, else the start of the first prompt
    project: str  # the folder it was started in
    folder: str  # Claude Code's encoded name for that folder
    repository: str  # the project that a git worktree belongs to; otherwise the same as `project`
    branch: str  # the last one seen
    started: datetime
    ended: datetime
    message_count: int  # in the main thread
    last_prompt: str  # its start, on one line
    archived: bool = False  # its transcript is gone
    prompts_only: bool = False  # known from `history.jsonl` alone
    machine: str = ""  # set when it comes from a pool
    source: str = DEFAULT_SOURCE
    automated: bool = False  # scripted, scheduled, or a team's worker
    commits: tuple[Commit, ...] = ()
    pull_requests: tuple[PullRequest, ...] = ()
    continues: str | None = None  # the id of the conversation that it carries on
    continued_in: tuple[str, ...] = ()
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)  # private to its source


class Thread(NamedTuple):
    """A subagent's thread within a conversation."""

    agent: str
    description: str
    started: datetime
    message_count: int


def is_plan(message: Message | Entry) -> bool:
    return message.role is Role.RECAP and message.action == "plan"


def source_named(typed: str | None) -> str:
    """A `source` argument as conversations spell it; empty if none was given. Raises InputError."""
    name = "-".join((typed or "").lower().replace(".", " ").replace("_", " ").split())
    if name and name not in get_args(SourceName):
        raise InputError(f"There is no source {name[:40]!r}; the sources are {', '.join(get_args(SourceName))}.")
    return name


def nothing_from(source: str) -> str:
    return f"Nothing from {source} is read: name an agent in the `sources` setting, or `import` an export."


def stable_hash(text: str) -> int:
    """A stable, signed 64-bit hash, as SQLite and numpy can both hold it."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), "big", signed=True)
