"""The first step of a search: the messages that its filters and flags leave to be searched."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from history_mcp.core.index import ROLE_CODES
from history_mcp.core.model import Outcome, Role, nothing_from, source_named
from history_mcp.core.settings import Settings, calling_session
from history_mcp.core.text import quoted
from history_mcp.search.corpus import ASSISTANT, OWN, TOOLS, Corpus, Mask, Rows, changes, one_of
from history_mcp.search.dates import parse_range
from history_mcp.search.matching import Matcher
from history_mcp.search.projects import in_project
from history_mcp.search.query import parse_exclusions
from history_mcp.search.request import SearchRequest
from history_mcp.store.storage import FileTouch, Storage

_CALLS_BEFORE_WORK = 3  # Claude loads our tools and notes its plan with calls; after more than these, work has begun
_ROLE_OF_KIND = {"prompt": Role.USER, "reply": Role.ASSISTANT, "error": Role.ERROR}


@dataclass(frozen=True)
class Selection:
    """The masks are over rows."""

    filtered: Mask  # what passes the filters, whatever the flags say
    rows: Mask  # what is searched in any case
    wider: Mask | None  # the same with tool text, if the search may turn to that
    scopes: int  # of `rows`
    copies: Mask  # messages that an earlier conversation has too
    questions: set[int]  # ids of the prompts that asked for a search
    touches: list[FileTouch]  # the calls that `file` matched
    kind: str
    outcomes: Mapping[int, Outcome]  # by id, of the calls or plans that `kind` asked for
    notices: tuple[str, ...]


def select(
    request: SearchRequest, corpus: Corpus, storage: Storage, settings: Settings, now: datetime, without: set[int]
) -> Selection:
    filters, table = request.filters, corpus.table
    notices: list[str] = []
    chosen = ~corpus.among(without)
    if "project" in filters:
        chosen &= corpus.among(in_project(corpus.conversations, filters["project"], settings.current_project))
    if source := source_named(request.source):
        keys = [key for key, each in corpus.conversations.items() if each.source == source]
        notices += [] if keys or source in settings.sources else [nothing_from(source)]
        chosen &= corpus.among(keys)
    if "branch" in filters:
        chosen &= corpus.among(_on_branch(filters["branch"], corpus, storage, notices))
    touches = _touches(filters["file"], corpus, storage) if "file" in filters else []
    if "file" in filters:
        chosen &= corpus.among(touch.conversation for touch in touches)
    filtered = corpus.visible.copy() if chosen.all() else corpus.visible & corpus.rows_of(chosen)
    since, until = parse_range(request.since, request.until, now)
    if since:
        filtered &= table.time >= max(int(since.timestamp()), 0)
    if until:
        filtered &= table.time <= int(until.timestamp() // 1)

    kind, outcomes = request.message_kind, {}
    scopes = OWN | ASSISTANT * (request.include_assistant is not False) | TOOLS * bool(request.include_tools)
    if kind in _ROLE_OF_KIND:
        filtered &= corpus.has_role(_ROLE_OF_KIND[kind])
    elif kind:
        filtered &= corpus.mask(corpus.find(outcomes := storage.of_kind(kind)))
    matcher = Matcher(corpus, storage)
    exclusions = [matcher.match(word, filtered) for word in parse_exclusions(request.exclude or "")]

    def searched(scopes: int) -> Mask:
        rows = filtered if kind else filtered & corpus.in_scope(scopes)
        if not kind and not scopes & ASSISTANT:  # subagents are on Claude's side, with their tool calls
            rows &= ~table.subagent | (corpus.scope == OWN)
        if not exclusions:
            return rows
        # A word in a file dump drops a conversation only if file dumps are being searched.
        said = rows | (corpus.rows_of(corpus.holding(rows)) & corpus.in_scope(scopes))
        for match in exclusions:
            matcher.verify(match, said)
        return rows & ~corpus.rows_of(corpus.holding(said & corpus.mask(*(each.exact.rows for each in exclusions))))

    return Selection(
        filtered,
        searched(scopes),
        searched(scopes | TOOLS) if request.include_tools is None and not kind else None,
        OWN | ASSISTANT | TOOLS if kind else scopes,
        corpus.copies(filtered),
        storage.questions(calling_session.get() or settings.current_session),
        touches,
        kind,
        outcomes,
        (*notices, *matcher.notices),
    )


def browsed(selection: Selection, corpus: Corpus) -> Rows:
    """The rows that stand for a search without words: the calls that `file` matched, or else all that were selected."""
    rows = selection.filtered & ~selection.copies & corpus.rows_of(corpus.holding(selection.rows))
    if selection.touches:
        touched = rows & corpus.mask(corpus.find([touch.message for touch in selection.touches]))
        rows = touched if selection.kind in ("", "edit") else rows
    return np.flatnonzero(rows)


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
    rows = np.flatnonzero(corpus.rows_of(corpus.holding(echoed)) & ~table.subagent)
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
    asked[rows[is_title & corpus.holding(openings[echoed.take(openings)]).take(keys)]] = True
    return asked


def _on_branch(name: str, corpus: Corpus, storage: Storage, notices: list[str]) -> set[int]:
    branches = {
        branch: keys for branch, keys in storage.branches().items() if any(key in corpus.conversations for key in keys)
    }
    bare = name.removeprefix("refs/heads/").casefold()
    meant = [name] if name in branches else [branch for branch in branches if branch.casefold() == bare]
    if not meant:
        from difflib import get_close_matches

        near = [branch for branch in branches if bare in branch.casefold()] or get_close_matches(name[:200], branches)
        advice = f" The nearest: {', '.join(map(quoted, near[:3]))}." if near else ""
        notices.append(f"No conversation was on a branch called {quoted(name)}.{advice}")
    return {key for branch in meant for key in branches[branch]}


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
