"""Search over any storage and index, in four steps: select, rank, order, page."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime

import numpy as np

from history_mcp.core.arguments import check_length
from history_mcp.core.errors import InputError
from history_mcp.core.index import Index, Meaning
from history_mcp.core.model import Message
from history_mcp.core.settings import Settings
from history_mcp.search.corpus import TOOLS, Corpus, Floats, Rows
from history_mcp.search.excerpts import densest_stretch, excerpt, marks_in, narrowed, opening
from history_mcp.search.files.code import with_writers
from history_mcp.search.matching import Match, Matcher
from history_mcp.search.meaning import Nearest, nearest
from history_mcp.search.order import Ordering, mention_days, narrowed_to, order_browsed, order_matches
from history_mcp.search.page import Quotes, quote_browsed, quote_matches
from history_mcp.search.passages import shown_text
from history_mcp.search.query import Kind, Query, parse_query, parse_wordings
from history_mcp.search.rank import Ranking, rank
from history_mcp.search.request import SearchRequest
from history_mcp.search.results import Excerpt, SearchResult
from history_mcp.search.select import Search, Selection, browsed, select
from history_mcp.search.summary import summarise
from history_mcp.store.storage import Storage

_ATTEMPTS = 3
_PARAGRAPH_CHARS = 600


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
        text = shown_text(message)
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
        # The index may lag behind the store. A hit whose messages have gone is dropped, with its counts and dates.
        gone: set[int] = set()
        for _ in range(_ATTEMPTS):
            search = self.prepare(request, gone)
            result, quotes = self._answer(search)
            if None not in quotes.values():
                break
            gone |= {key for key, quoted in quotes.items() if quoted is None}
        if request.message_kind == "edit" and request.query.strip() and request.detail != "bare":
            return with_writers(result, self._storage, search.corpus, search.selection.filtered)
        return result

    def prepare(self, request: SearchRequest, without: set[int] | None = None) -> Search:
        """Parse the query and apply the filters. `without` are the keys of conversations to leave out."""
        now, corpus = datetime.now(UTC), self._corpus()
        query = _parsed(request, corpus, now)
        selection = select(request, corpus, self._storage, self._settings, now, without or set())
        return Search(request, query, selection, corpus, self._storage, self._settings, now)

    def nearest(self, search: Search, ranking: Ranking) -> Nearest:
        """How near each conversation is to the query in meaning; not at all, if search by meaning is off."""
        allowed, similar = ranking.searched.rows & ~ranking.searched.asked, None
        if self._meaning and self._settings.meaning_weight and search.request.detail != "bare":
            # As one text, the wordings find as much as one by one, for one run of the model or one request.
            text = ". ".join([search.query.topic, *search.request.wordings])
            similar = self._meaning.similar(text, search.corpus.snapshot, allowed)
        return nearest(search.corpus, similar, allowed & ~search.copies)

    def matching_messages(self, request: SearchRequest) -> MatchingMessages:
        """Every message that passes the filters and has all the words of any one wording. Raises as `search` does."""
        search = self.prepare(request)
        corpus, selection = search.corpus, search.selection
        if not search.query.keywords:
            rows = browsed(search)
            rows = rows if selection.touches else rows[selection.rows.take(rows)]
            return MatchingMessages(_in_order(request, corpus, rows, np.zeros(len(rows))), selection.notices)
        ranking = rank(search)
        matched, weighted = ranking.matched, ranking.weighted
        wordings = [np.uint64(sum(1 << number for number in set(wording))) for wording in weighted.wordings]
        kept = np.any([matched.words & wording == wording for wording in wordings], axis=0)
        return MatchingMessages(
            ids=_in_order(request, corpus, matched.rows[kept], matched.scores[kept]),
            notices=selection.notices + ranking.notices,
            missing=tuple(match.keyword.text for match in ranking.missing),
            corrections={match.keyword.text: match.correction for match in weighted.matches if match.correction},
            matches=weighted.matches,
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
        request, selection = SearchRequest(query, detail="brief"), Selection(filtered=allowed, rows=allowed)
        ranking = rank(Search(request, parsed, selection, corpus, self._storage, self._settings, datetime.now(UTC)))
        if ranking.present[conversation] & ranking.weighted.required != ranking.weighted.required:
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
        return densest_stretch(marks, [1.0] * len(matches), _PARAGRAPH_CHARS)[0] if marks else 0

    def _answer(self, search: Search) -> tuple[SearchResult, Quotes]:
        request, query = search.request, search.query
        ranking = rank(search) if query.keywords else None
        # A bare "last week" names a time, unless the person has used those very words.
        if ranking is None or (query.text == query.period_text and not ranking.searched.is_prompted):
            rows = browsed(search)
            ordering, days = _by_day(search, order_browsed(search, rows))
            quotes = quote_browsed(search, ordering, rows)
            return replace(summarise(search, ordering, quotes, None), mention_days=days), quotes
        if ranking.missing and request.detail == "bare":
            return SearchResult(request), {}
        near = self.nearest(search, ranking)
        ordering, days = _by_day(search, order_matches(search, ranking, near))
        quotes = quote_matches(search, ordering, ranking, near)
        result = summarise(search, ordering, quotes, ranking)
        return replace(result, notices=(*result.notices, *near.notices), mention_days=days), quotes

    def _corpus(self) -> Corpus:
        with self._loading:  # searches that arrive together share one load
            snapshot, conversations = self._index.snapshot(), self._storage.conversations()
            corpus = self._latest
            if corpus is None or corpus.snapshot is not snapshot or corpus.conversations is not conversations:
                self._latest = corpus = Corpus(snapshot, conversations)
            return corpus


def _parsed(request: SearchRequest, corpus: Corpus, now: datetime) -> Query:
    query = parse_wordings([request.query, *request.wordings], now)
    if not (query.keywords or query.period):
        if request.query.strip("* \t\r\n"):
            raise InputError("query has no words: punctuation is not searched. Give a word that stood near it.")
        if not request.filters:
            raise InputError("query is empty; give words to look for, or a filter such as project, since or file.")
    if request.typing and query.keywords:
        last = query.keywords[-1]
        is_unfinished = request.query.endswith(last.text) and last.kind is not Kind.PHRASE and last.whole
        if is_unfinished and not corpus.visible.take(corpus.snapshot.postings(last.whole).rows).any():
            return parse_wordings([f"{request.query}*", *request.wordings], now)
    return query


def _by_day(search: Search, ordering: Ordering) -> tuple[Ordering, tuple[frozenset[date], ...]]:
    """The order as `during` narrows it, and the days of all matches if `by_day` asks for them."""
    request = search.request
    days = mention_days(search.corpus, ordering) if request.by_day or request.during else {}
    if request.during:
        first, last = request.during
        kept = [key for key, some in days.items() if any(first <= day <= last for day in some)]
        ordering = narrowed_to(ordering, search.corpus.among(kept))
    return ordering, tuple(days.values()) if request.by_day else ()


def _in_order(request: SearchRequest, corpus: Corpus, rows: Rows, scores: Floats) -> list[int]:
    """The ids of some rows but titles, by the request's `sort`. Of equal scores, the latest comes first."""
    ids, times = corpus.table.message.take(rows), corpus.table.time.take(rows).astype(np.int64)
    keys = {"relevance": (-ids, -times, -scores), "newest": (-ids, -times), "oldest": (ids, times)}[request.sort]
    order = np.lexsort(keys)
    listed: list[int] = ids.take(order[~corpus.titles.take(rows.take(order))]).tolist()
    return listed
