"""The first step of a search: the messages that its filters and flags leave to be searched."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, reduce

import numpy as np

from history_mcp.core.index import ROLE_CODES
from history_mcp.core.model import Outcome, Role, nothing_from, source_named
from history_mcp.core.settings import Settings, caller_id
from history_mcp.search.branches import on_branch
from history_mcp.search.corpus import ASSISTANT, OWN, TOOLS, Corpus, Mask, Rows, changes, one_of
from history_mcp.search.dates import parse_range
from history_mcp.search.matching import Matcher
from history_mcp.search.projects import in_project
from history_mcp.search.query import Query, parse_exclusions
from history_mcp.search.request import SearchRequest
from history_mcp.store.storage import FileTouch, Storage

_CALLS_BEFORE_WORK = 3  # Claude loads our tools and notes its plan with calls; after more than these, work has begun
_ROLE_OF_KIND = {"prompt": Role.USER, "reply": Role.ASSISTANT, "error": Role.ERROR}


@dataclass(frozen=True)
class Selection:
    """The masks are over rows."""

    filtered: Mask  # the messages that pass the filters, whatever the flags say
    rows: Mask  # the messages that are searched in any case
    wider: Mask | None = None  # the same with tool text, if the search may turn to that
    scopes: int = OWN  # of `rows`
    passing: Mapping[str, Mask] = field(default_factory=dict)  # by a filter's name, the messages that pass it
    questions: set[int] = field(default_factory=set)  # ids of the prompts that asked for a search
    touches: Sequence[FileTouch] = ()  # the calls that `file` matched
    outcomes: Mapping[int, Outcome] = field(default_factory=dict)  # by id, of the calls or plans that `kind` asked for
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Search:
    """One search with its messages selected: all that the later steps work from."""

    request: SearchRequest
    query: Query
    selection: Selection
    corpus: Corpus
    storage: Storage
    settings: Settings
    now: datetime

    @property
    def caller(self) -> str:
        return caller_id(self.settings)

    @cached_property
    def copies(self) -> Mask:
        """Over rows: the messages that an earlier conversation has too."""
        return self.corpus.copies(self.selection.filtered)


def select(
    request: SearchRequest, corpus: Corpus, storage: Storage, settings: Settings, now: datetime, without: set[int]
) -> Selection:
    """`without` are the keys of conversations to leave out."""
    filters, kind = request.filters, request.message_kind
    notices: list[str] = []
    keys: dict[str, Iterable[int]] = {}
    if "project" in filters:
        keys["project"] = in_project(corpus.conversations, filters["project"], settings.current_project)
    if source := source_named(request.source):
        keys["source"] = [key for key, each in corpus.conversations.items() if each.source == source]
        notices += [] if keys["source"] or source in settings.sources else [nothing_from(source)]
    if "branch" in filters:
        branch = on_branch(filters["branch"], storage)
        keys["branch"] = branch.conversations
        notices += branch.notices
    touches = _touches(filters["file"], corpus, storage) if "file" in filters else []
    if "file" in filters:
        keys["file"] = [touch.conversation for touch in touches]
    passing = {name: corpus.rows_in(some) for name, some in keys.items()}
    since, until = parse_range(request.since, request.until, now)
    if since:
        passing["since"] = corpus.table.time >= max(int(since.timestamp()), 0)
    if until:
        passing["until"] = corpus.table.time <= int(until.timestamp() // 1)
    outcomes = storage.of_kind(kind) if kind and kind not in _ROLE_OF_KIND else {}
    if kind:
        role = _ROLE_OF_KIND.get(kind)
        passing["kind"] = corpus.has_role(role) if role else corpus.mask(corpus.find(outcomes))
    visible = corpus.visible & ~corpus.rows_in(without) if without else corpus.visible
    filtered = reduce(np.logical_and, passing.values(), visible)

    scopes = OWN | ASSISTANT * (request.include_assistant is not False) | TOOLS * bool(request.include_tools)
    matcher = Matcher(corpus, storage)
    exclusions = [matcher.match(word, filtered) for word in parse_exclusions(request.exclude or "")]

    def searched(scopes: int) -> Mask:
        rows = filtered if kind else filtered & corpus.in_scope(scopes)
        if not kind and not scopes & ASSISTANT:  # subagents are on Claude's side, with their tool calls
            rows &= ~corpus.table.subagent | (corpus.scope == OWN)
        if not exclusions:
            return rows
        # A word in a file dump drops a conversation only if file dumps are being searched.
        said = rows | (corpus.rows_of(corpus.conversations_with(rows)) & corpus.in_scope(scopes))
        for match in exclusions:
            matcher.verify(match, said)
        excluded = said & corpus.mask(*(match.exact.rows for match in exclusions))
        return rows & ~corpus.rows_of(corpus.conversations_with(excluded))

    return Selection(
        filtered=filtered,
        rows=searched(scopes),
        wider=searched(scopes | TOOLS) if request.include_tools is None and not kind else None,
        scopes=OWN | ASSISTANT | TOOLS if kind else scopes,
        passing=passing,
        questions=storage.questions(caller_id(settings)),
        touches=touches,
        outcomes=outcomes,
        notices=(*notices, *matcher.notices),
    )


def browsed(search: Search) -> Rows:
    """The rows that stand for a search without words: the calls that `file` matched, or else all that were selected."""
    selection, corpus = search.selection, search.corpus
    rows = selection.filtered & ~search.copies & corpus.rows_of(corpus.conversations_with(selection.rows))
    if selection.touches:
        touched = rows & corpus.mask(corpus.find([touch.message for touch in selection.touches]))
        rows = touched if search.request.message_kind in ("", "edit") else rows
    return np.flatnonzero(rows)


def second_class(search: Search, rows: Rows) -> Mask:
    """Over conversations: automated runs and, when plans are asked for, those whose `rows` are all rejected plans."""
    corpus = search.corpus
    if search.request.message_kind != "plan":
        return corpus.automated
    rejected = [id for id, outcome in search.selection.outcomes.items() if outcome == "rejected"]
    return corpus.automated | ~corpus.conversations_with(rows[~one_of(corpus.table.message.take(rows), rejected)])


def asked_rows(corpus: Corpus, questions: set[int], matched: list[Rows]) -> Mask:
    """The prompts that asked for a search, with their copies and with what merely repeats their words.

    Claude announces a search and reports on it in the words of the question, and a conversation that opens with the
    question is titled after it. Those echoes would otherwise make any topic look as if it had been discussed.
    """
    table = corpus.table
    rows = corpus.find(questions)
    if not len(rows):
        return corpus.mask()
    prompts = np.flatnonzero(table.role == ROLE_CODES[Role.USER])
    asked = corpus.mask(rows, prompts[one_of(table.identity.take(prompts), table.identity.take(rows))])
    echoed = asked & corpus.mask(*matched)
    if not echoed.any():
        return asked
    rows = np.flatnonzero(corpus.rows_of(corpus.conversations_with(echoed)) & ~table.subagent)
    rows = rows.take(np.lexsort((table.message.take(rows), table.conversation.take(rows))))
    roles, keys = table.role.take(rows), table.conversation.take(rows)
    is_title = roles == ROLE_CODES[Role.TITLE]
    is_call = roles == ROLE_CODES[Role.CALL]
    is_claudes = is_call | (roles == ROLE_CODES[Role.ASSISTANT]) | (roles == ROLE_CODES[Role.THINKING])
    prompt = np.maximum.accumulate(np.where(roles == ROLE_CODES[Role.USER], np.arange(len(rows)), 0))
    calls = np.cumsum(is_call)
    is_early = (keys.take(prompt) == keys) & (calls - calls.take(prompt) <= _CALLS_BEFORE_WORK)
    asked[rows[is_claudes & is_early & echoed.take(rows.take(prompt))]] = True
    prompts = rows[roles == ROLE_CODES[Role.USER]]
    openings = prompts[changes(table.conversation.take(prompts))]
    asked[rows[is_title & corpus.conversations_with(openings[echoed.take(openings)]).take(keys)]] = True
    return asked


def _touches(name: str, corpus: Corpus, storage: Storage) -> list[FileTouch]:
    name = name.strip("\"'`").removeprefix("@").removeprefix("~")
    wanted, is_folder = _components(name), name.endswith(("/", "\\"))
    if not wanted:
        return []

    def matches(touch: FileTouch) -> bool:
        path = touch.path
        if not path.startswith(("/", "\\", "~")) and path[1:2] != ":":
            path = f"{corpus.conversations[touch.conversation].project}/{path}"
        parts = _components(path.casefold())
        ends = range(len(folded), len(parts)) if is_folder else [len(parts)]
        return any(parts[max(end - len(folded), 0) : end] == folded for end in ends)

    folded = [component.casefold() for component in wanted]
    touches = storage.folder_touches(wanted[-1]) if is_folder else storage.file_touches(wanted[-1])
    return [touch for touch in touches if touch.conversation in corpus.conversations and matches(touch)]


def _components(path: str) -> list[str]:
    return [component for component in path.replace("\\", "/").split("/") if component not in ("", ".", "..")]
