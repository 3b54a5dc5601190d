"""Search over any storage and index, in four steps: select, rank, fuse, page."""

import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.arguments import check_length
from history_mcp.core.errors import InputError
from history_mcp.core.index import Index, Meaning
from history_mcp.core.model import Message, Role
from history_mcp.core.settings import Settings
from history_mcp.search.corpus import ASSISTANT, OWN, TOOLS, Corpus, Floats, Rows
from history_mcp.search.excerpts import excerpt, marks_in, narrowed, opening, richest
from history_mcp.search.fuse import Standing, browse, fuse
from history_mcp.search.matching import Match, Matcher
from history_mcp.search.meaning import nearest
from history_mcp.search.page import Excerpts, page, quote_browsed, quote_matches
from history_mcp.search.query import Query, parse_query, parse_wordings
from history_mcp.search.rank import Ranking, rank
from history_mcp.search.request import SearchRequest
from history_mcp.search.results import Excerpt, Scope, SearchResult
from history_mcp.search.select import Selection, browsed, select
from history_mcp.store.storage import Storage

_ATTEMPTS = 3
_SCOPE_NAMES: dict[int, Scope] = {ASSISTANT: "assistant", TOOLS: "tools"}
_LONG_OUTPUT_TERMS = 300  # the fewest that the indexed part of a cut output is likely to have
_PARAGRAPH = 600  # characters


@dataclass(frozen=True)
class MatchingMessages:
    """The ids of all messages that match, in the order that was asked for."""

    ids: list[int]
    notices: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    corrections: dict[str, str] = field(default_factory=dict)
    matches: Sequence[Match] = ()

    def quote(self, message: Message, width: int) -> Excerpt:
        """About `width` characters of a message, around the query's words if it has any."""
        text = unicodedata.normalize("NFC", message.text)
        marks = marks_in(text, 0, len(text), self.matches, (1 << len(self.matches)) - 1)
        if not marks:
            return opening(message, width)
        return excerpt(message, text, *narrowed(text, 0, len(text), marks, [1.0] * len(self.matches), width), marks)


class Searcher:
    """Safe to share between threads."""

    def __init__(self, storage: Storage, index: Index, meaning: Meaning | None, settings: Settings) -> None:
        self._storage, self._index, self._meaning, self._settings = storage, index, meaning, settings
        self._latest: Corpus | None = None
        self._loading = threading.Lock()

    def search(self, request: SearchRequest) -> SearchResult:
        """Raises InputError, NotFoundError for an unknown project, and DamagedIndexError."""
        now = datetime.now(UTC)
        query = _parsed(request, now)
        corpus = self._corpus()
        # The index trails the store. A hit whose messages have gone is dropped, and so must its counts and dates be.
        gone: set[int] = set()
        for _ in range(_ATTEMPTS):
            selection = select(request, corpus, self._storage, self._settings, now, gone)
            result, excerpts = self._answer(request, query, selection, corpus, now)
            if None not in excerpts.values():
                break
            gone |= {key for key, shown in excerpts.items() if shown is None}
        return result

    def matching_messages(self, request: SearchRequest) -> MatchingMessages:
        """Every message that passes the filters and has all of the query's words. Raises as `search` does."""
        now, corpus = datetime.now(UTC), self._corpus()
        query = _parsed(request, now)
        selection = select(request, corpus, self._storage, self._settings, now, set())
        if not query.keywords:
            rows = browsed(selection, corpus)
            rows = rows if selection.touches else rows[selection.rows.take(rows)]
            return MatchingMessages(_in_order(request, corpus, rows, np.zeros(len(rows))), selection.notices)
        ranking = rank(request, query, selection, corpus, self._storage)
        evidence, own = ranking.evidence, ranking.weighted.matches[: ranking.weighted.own]
        kept = ranking.weighted.has_all(evidence.words)
        return MatchingMessages(
            ids=_in_order(request, corpus, evidence.rows[kept], evidence.scores[kept]),
            notices=selection.notices + ranking.notices,
            missing=tuple(match.keyword.text for match in ranking.missing),
            corrections={match.keyword.text: match.correction for match in own if match.correction},
            matches=own,
        )

    def within(self, conversation: int, query: str, *, agent: str | None, include_tools: bool) -> list[int]:
        """Ids of a conversation's messages that match best, in one thread or with `agent=None` in all."""
        check_length("query", query)
        parsed = parse_query(query, literal=True)
        if not parsed.keywords:
            raise InputError("query has no words to look for; give some, or leave it out.")
        corpus = self._corpus()
        allowed = corpus.visible & (corpus.table.conversation == conversation) & ~corpus.titles
        if not include_tools:
            allowed &= corpus.scope != TOOLS
        if agent is not None:
            allowed &= corpus.table.subagent == bool(agent)
        if agent:
            allowed &= corpus.mask(corpus.find([message.id for message in self._storage.walk(conversation, agent)]))
        selection = Selection(allowed, allowed, None, OWN, corpus.mask(), set(), [], "", {}, ())
        ranking = rank(SearchRequest(query, detail="brief"), parsed, selection, corpus, self._storage)
        if not ranking.has_phrases[conversation]:
            return []
        ids: list[int] = np.sort(corpus.table.message.take(ranking.mentions)).tolist()
        return ids

    def locate(self, query: str, text: str) -> int:
        """Where a text has most of a query's words close together; 0 if it has none."""
        corpus = self._corpus()
        matcher = Matcher(corpus, self._storage)
        matches = matcher.match_query(parse_query(query, literal=True), corpus.mask())
        matcher.correct(matches, corpus.visible, corpus.visible)
        marks = marks_in(text, 0, len(text), matches, (1 << len(matches)) - 1)
        return richest(marks, [1.0] * len(matches), _PARAGRAPH)[0] if marks else 0

    def _answer(
        self, request: SearchRequest, query: Query, selection: Selection, corpus: Corpus, now: datetime
    ) -> tuple[SearchResult, Excerpts]:
        storage, settings = self._storage, self._settings
        ranking = rank(request, query, selection, corpus, storage) if query.keywords else None
        # A bare "last week" names a time, unless the person has used those very words.
        if ranking is None or (query.text == query.period_text and not ranking.is_prompted):
            listed = browsed(selection, corpus)
            standing = browse(request, query, listed, selection, corpus, settings, now)
            excerpts = quote_browsed(request, standing, listed, selection, corpus, storage)
            return _result(request, query, standing, excerpts, None, selection, corpus), excerpts
        if ranking.missing and request.detail == "bare":
            return SearchResult(request), {}
        allowed, similar = ranking.rows & ~ranking.asked, None
        if self._meaning and settings.meaning_weight and request.detail != "bare":
            # As one text, the wordings find as much as one by one, for one run of the model or one request.
            similar = self._meaning.similar(". ".join([query.topic, *request.wordings]), corpus.snapshot, allowed)
        near = nearest(corpus, similar, allowed & ~selection.copies)
        standing = fuse(request, ranking, near, selection, corpus, settings, now)
        excerpts = quote_matches(request, standing, ranking, near, corpus, storage)
        result = _result(request, query, standing, excerpts, ranking, selection, corpus)
        return replace(
            result, notices=(*result.notices, similar.notice)
        ) if similar and similar.notice else result, excerpts

    def _corpus(self) -> Corpus:
        with self._loading:  # searches that arrive together share one load
            snapshot, conversations = self._index.snapshot(), self._storage.conversations()
            corpus = self._latest
            if corpus is None or corpus.snapshot is not snapshot or corpus.conversations is not conversations:
                self._latest = corpus = Corpus(snapshot, conversations)
            return corpus


def _parsed(request: SearchRequest, now: datetime) -> Query:
    query = parse_wordings([request.query, *request.wordings], now)
    if not (query.keywords or query.period):
        if request.query.strip("* \t\r\n"):
            raise InputError("query has no words: punctuation is not searched. Give a word that stood near it.")
        if not request.filters:
            raise InputError("query is empty; give words to look for, or a filter such as project, since or file.")
    return query


def _in_order(request: SearchRequest, corpus: Corpus, rows: Rows, scores: Floats) -> list[int]:
    """The ids of some rows but titles, by the request's `sort`. Of equal scores, the latest comes first."""
    ids, times = corpus.table.message.take(rows), corpus.table.time.take(rows).astype(np.int64)
    keys = {"relevance": (-ids, -times, -scores), "newest": (-ids, -times), "oldest": (ids, times)}[request.sort]
    order = np.lexsort(keys)
    listed: list[int] = ids.take(order[~corpus.titles.take(rows.take(order))]).tolist()
    return listed


def _result(
    request: SearchRequest,
    query: Query,
    standing: Standing,
    excerpts: Excerpts,
    ranking: Ranking | None,
    selection: Selection,
    corpus: Corpus,
) -> SearchResult:
    def dates(keys: Rows | NDArray[np.bool_]) -> tuple[datetime, ...]:
        seconds = np.sort(standing.mentions.first[keys])[: None if request.detail == "full" else 1]
        return tuple(datetime.fromtimestamp(each, UTC) for each in seconds.tolist())

    total, timeline = int(standing.matching.sum()), dates(standing.matching)
    result = SearchResult(
        request,
        page(request, standing, excerpts, ranking, selection, corpus),
        standing.strength,
        total=total,
        partial=len(standing.order) - total,
        asked=len(standing.only_asked),
        timeline=timeline,
        first=timeline[0] if total else None,
        last=datetime.fromtimestamp(int(standing.mentions.last[standing.matching].max()), UTC) if total else None,
        searched=int(corpus.holding(ranking.rows if ranking else selection.rows).sum()),
        stored=len(corpus.conversations),
        period=query.period_text,
        notices=tuple(dict.fromkeys(selection.notices + (ranking.notices if ranking else ()))),
        approximate=standing.is_approximate,
        held_back=dates(standing.held_back),
    )
    if ranking is None:
        return result
    asked_for = ASSISTANT * bool(request.include_assistant) | TOOLS * bool(request.include_tools)
    is_output = corpus.has_role(Role.OUTPUT) | corpus.has_role(Role.ERROR)
    return replace(
        result,
        scopes=_names(ranking.scopes),
        widened=() if selection.kind else _names(ranking.scopes & ~asked_for),
        more_in=_names(ranking.more_in | ASSISTANT * bool(len(standing.held_back))),
        missing=() if standing.made else tuple(match.keyword.text for match in ranking.missing),
        unmade=() if standing.made else query.named_pull_requests,
        corrections={each.keyword.text: each.correction for each in ranking.weighted.matches if each.correction},
        unindexed=bool(
            ranking.missing and (ranking.rows & is_output & (corpus.table.length > _LONG_OUTPUT_TERMS)).any()
        ),
    )


def _names(scopes: int) -> tuple[Scope, ...]:
    return tuple(name for scope, name in _SCOPE_NAMES.items() if scope & scopes)
