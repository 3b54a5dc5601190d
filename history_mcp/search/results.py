"""What a search returns."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from history_mcp.core.model import Action, Conversation, Outcome, Role
from history_mcp.search.request import SearchRequest

Strength = Literal["strong", "weak", "none"]
Scope = Literal["assistant", "tools"]  # what can be searched beside the person's own words


@dataclass(frozen=True)
class Excerpt:
    """A stretch of one message, on one line and without control characters. `…` marks a cut."""

    number: int  # the message's, in its thread; 0 for a title
    agent: str  # the subagent whose thread it is in; empty for the main thread
    role: Role
    time: datetime
    text: str
    highlights: tuple[tuple[int, int], ...] = ()  # (start, end) in `text`, in order and apart
    tool: str = ""
    follow_up: bool = False  # not a match, but what was done after the error in the excerpt before it
    action: Action = ""
    outcome: Outcome = ""
    undone: bool = False
    command: str = ""  # of a shell call: the whole command as it was run, for copying

    @property
    def sort(self) -> Action:
        """The public name of `action`, which `--json` uses too."""
        return self.action


@dataclass(frozen=True)
class Score:
    """The weighted parts of a hit's score. `total` is their sum, and the one key by which relevance is sorted."""

    total: float = 0.0
    keywords: float = 0.0
    meaning: float = 0.0
    recency: float = 0.0
    period: float = 0.0  # for lying in or near a time that the query names
    origin: float = 0.0  # for being the conversation that the query names, or having made what it names
    features: dict[str, float] = field(default_factory=dict, hash=False)  # the parts of `keywords`, by name


@dataclass(frozen=True)
class Later:
    """A later message on a hit's topic: further on in the same conversation, or in a later one."""

    short_id: str
    conversation: Conversation
    excerpts: tuple[Excerpt, ...]  # the latest that was said on it; at least one
    reason: str = ""  # how another conversation is related to the hit, such as "on the same branch"


@dataclass(frozen=True)
class Hit:
    """One conversation."""

    rank: int  # from 1, counted across pages
    short_id: str
    conversation: Conversation
    time: datetime  # its last mention; its first when the oldest are asked for
    matches: int  # matching messages
    excerpts: tuple[Excerpt, ...]
    score: Score
    partial: bool = False  # it is not one of the conversations that `SearchResult.total` counts
    lacks: tuple[str, ...] = ()  # the query's words that it does not have
    file_use: Literal["edited", "read", "wrote", "moved", ""] = ""  # by the `file` filter, or for code as the query
    only_asked: bool = False  # all that matches is a prompt that asked for a search
    made: tuple[str, ...] = ()  # those of the query's pull requests and commits that it made, as "PR #362"
    is_named: bool = False  # the query holds its id
    is_leading: bool = False  # its excerpts were chosen as likely answers; any other hit shows only its best match
    later: Later | None = None  # only on a leading hit
    is_current: bool = False  # it is the conversation that is calling
    project: str = ""  # the project's name, with as much of its path as tells it from a namesake


@dataclass(frozen=True)
class SearchResult:
    """One page of hits, and what holds for all the matches."""

    request: SearchRequest
    hits: tuple[Hit, ...] = ()
    strength: Strength = "none"
    total: int = 0  # conversations that match the topic
    partial: int = 0  # further ones that match some of it
    asked: int = 0  # and those, listed last, where only a request for a search matches
    timeline: tuple[datetime, ...] = ()  # each matching conversation's first mention, oldest first
    first: datetime | None = None  # the first and last mention in those conversations
    last: datetime | None = None
    searched: int = 0  # conversations that passed the filters
    stored: int = 0  # conversations in all
    scopes: tuple[Scope, ...] = ()  # searched beside the person's own words
    widened: tuple[Scope, ...] = ()  # those of them that the search added by itself
    more_in: tuple[Scope, ...] = ()  # not searched, and with more matches
    missing: tuple[str, ...] = ()  # words found nowhere in what was searched
    corrections: dict[str, str] = field(default_factory=dict)  # a word as typed, and what was searched for
    period: str = ""  # the query's time phrase
    notices: tuple[str, ...] = ()
    approximate: bool = False  # none has all of the query's words together, so `total` counts those with most
    held_back: tuple[datetime, ...] = ()  # as `timeline`, where only Claude says a short query's words
    is_provisional: bool = False  # the index is behind the history, as the notices say
    unindexed: bool = False  # a missing word may yet be in the middle of a long output
    unmade: tuple[int, ...] = ()  # the query's pull requests, if no conversation that was searched made one
    never_discussed: bool = False  # a weak result has evidence that the topic is absent; else the hits are the nearest
    is_unwritten: bool = False  # the query is code, and no edit that was searched wrote it
    # The words worth naming as found nowhere; with `never_discussed`, also those of `also`.
    unknown: tuple[str, ...] = ()
    filtered_out: tuple[str, ...] = ()  # those of the missing words that are found without the filters
    hidden_by: tuple[str, ...] = ()  # the names of the filters that hide them
    is_foreign: bool = False  # most of the query's words are nowhere, as when it is in another language
    completed: str = ""  # with `typing`, the last word if it was taken as a prefix
    mention_days: tuple[frozenset[date], ...] = ()  # with `by_day`: of each match, whatever `during` says
