"""What `History` returns, apart from search results."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from history_mcp.core.model import Commit, Conversation, PullRequest, Tokens

StatsGrouping = Literal["day", "week", "month", "project", "branch", "model"]


@dataclass(frozen=True)
class Digest:
    """What was done in one conversation within a range of time."""

    asked: tuple[str, ...]  # the start of each prompt, on one line
    commits: tuple[Commit, ...]
    pull_requests: tuple[PullRequest, ...]
    files_edited: tuple[str, ...]  # the most often edited first
    last_words: str  # the last reply, whole
    unanswered: bool  # a prompt came after that reply
    started: datetime  # of what was said within the range
    ended: datetime


@dataclass(frozen=True)
class Listed:
    """A conversation in a list, with the shortest id (8 characters or more) that is its alone."""

    short_id: str
    conversation: Conversation
    digest: Digest | None = None  # with `detail`


@dataclass(frozen=True)
class StatsRow:
    """The totals of one day, project, model and so on. What a fork copied is counted once."""

    key: str  # 2026-03-14 for a day or a week's Monday, 2026-03 for a month, else the name; empty in a total
    conversations: int  # those that were active in it
    prompts: int
    commits: int
    pull_requests: int
    tokens: Tokens | None  # None if none were recorded
    uncounted: int = 0  # those of the conversations whose tokens were not recorded, or not all


@dataclass(frozen=True)
class Stats:
    """A conversation may be active in several rows, and is one in the total."""

    by: StatsGrouping
    rows: list[StatsRow]
    total: StatsRow
    stored: int  # conversations in the whole history, whatever the filters
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recent:
    """One page of conversations, by the time of their last message."""

    conversations: list[Listed]
    total: int
    offset: int
    stored: int  # conversations in the whole history, whatever the filters
    notices: tuple[str, ...] = ()  # such as an index still being built
    folded: int = 0  # automated runs that pass the filters, and were left out
    totals: StatsRow | None = None  # with `detail`: of all the pages


@dataclass(frozen=True)
class Project:
    """A folder that conversations were held in. The counts take in its worktrees."""

    path: str
    conversations: int
    last_active: datetime
    worktrees: tuple["Project", ...] = ()


@dataclass(frozen=True)
class Progress:
    """How far the indexer is: in bytes while reading, in messages while indexing, in passages while embedding."""

    stage: str  # "reading", "indexing" or "embedding"
    done: int
    total: int


@dataclass(frozen=True)
class Problem:
    """A file, or a place in one, that was passed over. It never quotes the file."""

    path: str
    line: int  # 0 when the whole file is meant
    cause: str


@dataclass(frozen=True)
class Status:
    """The state of the store and of this process's index."""

    version: str
    roots: dict[str, bool]  # whether each exists
    store: Path
    store_bytes: int
    index: Path
    index_bytes: int
    files: int
    transcript_bytes: int
    conversations: int
    archived: int
    prompts_only: int
    forgotten: int
    messages: int
    unindexed_messages: int
    indexer_pid: int | None  # the process that holds the index's lock
    progress: Progress | None
    error: str  # why the indexer is failing, if it is
    skipped: dict[str, int]  # records passed over, by cause or unknown kind
    problems: list[Problem]
    meaning: str  # one line on search by meaning, with the next step if it is off
    notices: tuple[str, ...] = ()
    chat: tuple[str, ...] = ()  # what a chat service is sent, if one is named
