"""The third step of a search: keywords, meaning and time become one score, by which the hits are sorted."""

from dataclasses import dataclass, field, replace
from datetime import date, datetime

import numpy as np
from numpy.typing import NDArray

from history_mcp.search.corpus import ASSISTANT, Corpus, Floats, Mask, Rows, changes
from history_mcp.search.dates import TimeSpan
from history_mcp.search.meaning import Nearest
from history_mcp.search.origins import Origin, find_origins
from history_mcp.search.query import SHORT_QUERY
from history_mcp.search.rank import PERIOD_BOOST, Ranking
from history_mcp.search.results import Score, Strength
from history_mcp.search.select import Search, second_class
from history_mcp.search.verdict import Verdict, judge
from history_mcp.search.weights import ORDER, weighted_sum

_DAY = 86_400
_QUARTER_HOUR = 900  # every time zone's days begin at a multiple of this
_RECENCY_HALVED_AFTER = 90 * _DAY
_NEARLY_AS_GOOD = 0.9  # of the best score
_ASKS_THE_SAME = 0.5  # of the query, in a prompt that asked for a search


@dataclass(frozen=True)
class Mentions:
    """When and how often each conversation mentions the topic."""

    rows: Rows
    # Over conversations:
    first: NDArray[np.int64]  # seconds
    last: NDArray[np.int64]
    count: Rows


@dataclass(frozen=True)
class Ordering:
    """The order of the hits, and which of them match."""

    order: Rows  # the keys of all hits, as they are listed
    matching: Mask  # over conversations: those that are about the topic
    mentions: Mentions
    parts: dict[str, Floats]  # over conversations, by their names in Score
    features: dict[str, Floats] = field(default_factory=dict)  # the parts of "keywords"
    log_odds: float = 1.0  # the log-odds that a score of 1 stands for
    verdict: Verdict = field(default_factory=Verdict)
    is_approximate: bool = False  # the matching conversations have only most of the query's words
    held_back: Rows = field(default_factory=lambda: np.zeros(0, np.intp))  # keys; only Claude says the words there
    origins: dict[int, Origin] = field(default_factory=dict)
    only_asked: dict[int, tuple[int, int]] = field(default_factory=dict)  # by key: a prompt's row, and its keywords

    @property
    def strength(self) -> Strength:
        return "strong" if self.matching.any() else "weak" if len(self.order) else "none"

    @property
    def is_unlikely(self) -> bool:
        return self.verdict.is_unlikely and not self.matching.any()

    def score(self, key: int) -> Score:
        parts = {name: float(values[key]) for name, values in self.parts.items()}
        features = {name: float(values[key]) for name, values in self.features.items() if values[key]}
        return Score(sum(parts.values()), features=features, **parts)


def order_matches(search: Search, ranking: Ranking, nearest: Nearest) -> Ordering:
    corpus, settings, required = search.corpus, search.settings, ranking.weighted.required
    mentions = _mentions(corpus, ranking.mentions)
    has_keywords, origins = mentions.count > 0, find_origins(search)
    for key in (*nearest.passages, *origins):
        if not has_keywords[key]:
            ended = corpus.conversations[key].ended.timestamp()
            time = corpus.table.time[nearest.passages[key][0]] if key in nearest.passages else ended
            mentions.first[key] = mentions.last[key] = time
    hits = (has_keywords | corpus.among(nearest.passages)) & (ranking.present & required == required)
    held_back, is_origin = hits & _only_claude_says_it(search, ranking), corpus.among(origins)
    hits = (hits & ~held_back) | is_origin

    # BM25 has no scale of its own, so the best hit's counts as 1. Meaning is not rescaled, since even the nearest
    # message may be unrelated.
    best = float(weighted_sum(ORDER, ranking.features).max(where=hits & has_keywords, initial=1))
    scale = has_keywords * (settings.keyword_weight / best)
    features = {name: ORDER[name] * values * scale for name, values in ranking.features.items()}
    parts = {"keywords": _sum(features), "meaning": settings.meaning_weight * nearest.scores}
    parts |= _time_parts(search, mentions, _sum(parts).clip(0))
    if origins:
        parts["origin"] = is_origin * (_sum(parts).max(where=hits, initial=0) - _sum(parts).min() + 1)
    total = _sum(parts)

    leader = int(np.where(hits & has_keywords, total, -np.inf).argmax()) if (hits & has_keywords).any() else None
    verdict, complete = judge(search, ranking, nearest, leader), (ranking.complete & hits) | is_origin
    matching = complete
    if verdict.is_likely and leader is not None:
        # Nobody recalls every word of a long question, so the hits that have most of it match too.
        least = total.max(where=complete, initial=total[leader] * _NEARLY_AS_GOOD)
        matching = complete | (hits & has_keywords & (total >= min(least, total[leader])))
    return Ordering(
        order=_sorted(search, hits, matching, total, mentions),
        matching=matching,
        mentions=mentions,
        parts=parts,
        features=features,
        log_odds=best / (settings.keyword_weight or 1),
        verdict=verdict,
        is_approximate=bool(matching.any() and not complete.any()),
        held_back=np.flatnonzero(held_back & ranking.complete),
        origins=origins,
        only_asked=_only_asked(search, ranking, hits),
    )


def order_browsed(search: Search, rows: Rows) -> Ordering:
    """Without keywords, every conversation with one of these rows is a hit, and the latest comes first."""
    mentions, period = _mentions(search.corpus, rows), search.query.period
    hits = mentions.count > 0
    matching = hits & (_nearness(mentions, period, search.now) == 1) if period else hits
    parts = _time_parts(search, mentions, np.ones(1))
    if period:  # any conversation of that time comes before all others
        parts["period"] = parts["period"] + matching * (2 + 2 * search.settings.recency_weight)
    features = {"second class": second_class(search, rows) * -(PERIOD_BOOST + search.settings.recency_weight)}
    parts["keywords"] = _sum(features)
    order = _sorted(search, hits, matching, _sum(parts), mentions)
    if not search.selection.touches and not search.request.message_kind:
        mentions.count[:] = 0
    return Ordering(order, matching, mentions, parts, features)


def mention_days(corpus: Corpus, ordering: Ordering) -> dict[int, frozenset[date]]:
    """By the key of each matching conversation, the local days on which it mentions the topic."""
    days: dict[int, set[date]] = {key: set() for key in np.flatnonzero(ordering.matching).tolist()}
    rows = ordering.mentions.rows
    keys, quarters = corpus.table.conversation.take(rows), corpus.table.time.take(rows) // _QUARTER_HOUR
    kept = (changes(keys) | changes(quarters)) & ordering.matching.take(keys)
    for key, quarter in zip(keys[kept].tolist(), quarters[kept].tolist(), strict=True):
        days[key].add(date.fromtimestamp(quarter * _QUARTER_HOUR))
    return {key: frozenset(some or [date.fromtimestamp(ordering.mentions.last[key])]) for key, some in days.items()}


def narrowed_to(ordering: Ordering, kept: Mask) -> Ordering:
    """The same order, with only some of the matching conversations."""
    return replace(ordering, order=ordering.order[kept.take(ordering.order)], matching=kept, only_asked={})


def _sum(parts: dict[str, Floats]) -> Floats:
    return sum(parts.values(), np.zeros(1))


def _sorted(search: Search, hits: Mask, matching: Mask, total: Floats, mentions: Mentions) -> Rows:
    """By score, the latest of equals first; or by time, the matching conversations first."""
    keys = np.flatnonzero(hits)
    if search.request.sort == "relevance":
        return keys.take(np.lexsort((-mentions.last.take(keys), -total.take(keys))))
    time = mentions.first.take(keys) if search.request.sort == "oldest" else -mentions.last.take(keys)
    return keys.take(np.lexsort((-total.take(keys), time, ~matching.take(keys))))


def _mentions(corpus: Corpus, rows: Rows) -> Mentions:
    """A title has no date of its own, so it counts only where nothing else does."""
    is_title = corpus.titles.take(rows)
    rows = rows[~is_title | ~corpus.conversations_with(rows[~is_title]).take(corpus.table.conversation.take(rows))]
    keys, times = corpus.table.conversation.take(rows), corpus.table.time.take(rows).astype(np.int64)
    first, last = np.full(corpus.key_count, 1 << 32, np.int64), np.zeros(corpus.key_count, np.int64)
    np.minimum.at(first, keys, times)
    np.maximum.at(last, keys, times)
    return Mentions(rows, first, last, np.bincount(keys, minlength=corpus.key_count))


def _only_claude_says_it(search: Search, ranking: Ranking) -> Mask:
    """Someone who types a word or two that they have used before is looking for where they used them."""
    request, corpus, rows = search.request, search.corpus, ranking.matched.rows
    is_short = len(search.query.text.split()) <= SHORT_QUERY and not search.query.also
    if not (is_short and ranking.searched.is_prompted and request.include_assistant is None) or request.message_kind:
        return np.zeros(corpus.key_count, np.bool_)
    is_claudes = corpus.scope.take(rows) == ASSISTANT
    return corpus.conversations_with(rows[is_claudes]) & ~corpus.conversations_with(rows[~is_claudes])


def _time_parts(search: Search, mentions: Mentions, relevance: Floats) -> dict[str, Floats]:
    age = np.maximum(search.now.timestamp() - mentions.last, 0)
    parts = {"recency": search.settings.recency_weight / (1 + age / _RECENCY_HALVED_AFTER)}
    if period := search.query.period:
        parts["period"] = PERIOD_BOOST * relevance * _nearness(mentions, period, search.now)
    return parts


def _nearness(mentions: Mentions, period: TimeSpan, now: datetime) -> Floats:
    """1 within a period, and less outside it. The longer ago it was, the further off a memory of it may be."""
    start, end = period.start.timestamp(), period.end.timestamp()
    distance = np.maximum(np.maximum(start - mentions.last, mentions.first - end), 0)
    slack = max((now.timestamp() - end) / 8, (end - start) / 4, _DAY / 2)
    return np.asarray(1 / (1 + (distance / slack) ** 2))


def _only_asked(search: Search, ranking: Ranking, hits: Mask) -> dict[int, tuple[int, int]]:
    """The conversations that have the topic only in a request for a search, the latest first."""
    corpus, weighted = search.corpus, ranking.weighted
    asked = ranking.searched.rows & ranking.searched.asked & ~search.copies
    if not asked.any():
        return {}
    words = np.zeros(corpus.size, np.uint64)
    for number, match in enumerate(weighted.matches[: weighted.own]):
        words[match.exact.rows] |= np.uint64(1 << number)
    rows = np.flatnonzero(asked & (words & weighted.required == weighted.required))
    shares = weighted.shares(words.take(rows))
    order = np.lexsort((-corpus.table.time.take(rows).astype(np.int64), corpus.table.role.take(rows), -shares))
    best: dict[int, tuple[int, int]] = {}
    for row in rows.take(order[shares.take(order) >= _ASKS_THE_SAME]).tolist():
        if not hits[key := int(corpus.table.conversation[row])]:
            best.setdefault(key, (row, int(words[row])))
    return best
