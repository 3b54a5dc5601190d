"""The second step of a search: how well each message and each conversation matches the keywords."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from history_mcp.core.index import Postings
from history_mcp.search import bm25
from history_mcp.search.bm25 import ROLE_WEIGHTS, Evidence
from history_mcp.search.corpus import ASSISTANT, OWN, TOOLS, Bits, Corpus, Floats, Mask, Rows, top, turns
from history_mcp.search.locate import Folded
from history_mcp.search.matching import Match, Matcher
from history_mcp.search.passages import AS_TYPED, WITH_SYMBOLS, Reading, Weighted, exactness, read
from history_mcp.search.query import Query
from history_mcp.search.request import SearchRequest
from history_mcp.search.select import Selection, asked_rows
from history_mcp.store.storage import Storage

# A conversation's score is the sum of these BM25 scores, so weighted.
SIGNALS = {"passage": 1.4, "passages": 0.5, "window": 1.0, "exchange": 0.8, "prompts": 0.4, "tools": 1.2}
EXACT_BOOSTS = np.array([1.0, 1.6, 2.2], np.float32)  # by a message's exactness
PASSAGES_SUMMED = 3
READ_MESSAGES, READ_PER_CONVERSATION = 20, 4
_READ_LONG, _READ_FOR_SYMBOLS, _READ_TO_SETTLE = 12, 100, 6  # of the messages that have every keyword
_GLANCE = 50  # candidates for a phrase that are read to tell whether a flag would show more
_MILLENNIUM = 365_000 * 86_400


@dataclass(frozen=True)
class Ranking:
    weighted: Weighted
    evidence: Evidence
    readings: dict[int, Reading]  # by row
    windows: list[Floats]  # the scores of the corpus's windows
    exchanges: Floats  # and of its exchanges
    mentions: Rows  # the rows with about as much of the query as any in their conversation
    missing: list[Match]  # the query's keywords that no message has
    # Over conversations:
    scores: Floats
    has_phrases: Mask  # it has all that are required
    present: Bits  # the keywords that it has anywhere
    fit: Floats  # see _fit
    complete: Mask  # it has all of the query's own keywords together
    exactness: Floats  # that of its most exact message; at least AS_TYPED if one has all the keywords together
    # What was searched:
    rows: Mask
    scopes: int
    asked: Mask  # over rows: requests for a search, and their echoes
    is_prompted: bool  # some prompt has all of the query's keywords together
    more_in: int  # scopes that were left out, and would show more
    notices: tuple[str, ...]


class _Found(NamedTuple):
    """Where the keywords are, and how far the search had to go for them."""

    weighted: Weighted
    joins: list[Postings]
    rows: Mask
    scopes: int
    asked: Mask
    is_prompted: bool


def rank(request: SearchRequest, query: Query, selection: Selection, corpus: Corpus, storage: Storage) -> Ranking:
    matcher = Matcher(corpus, storage)
    weighted, joins, rows, scopes, asked, is_prompted = _look_up(request, query, selection, corpus, storage, matcher)
    scores = bm25.score(corpus, weighted, joins, rows, asked, selection.copies)
    evidence, exchange = scores.evidence, corpus.highest(corpus.exchanges.keys, scores.exchanges)

    has_all = weighted.has_all(evidence.words)
    together = corpus.among(evidence.keys[has_all & (corpus.short.take(evidence.rows) | (weighted.own == 1))])
    slots, unread = _worth_reading(corpus, evidence, has_all, together, exchange, query)
    words = dict(zip(evidence.rows.take(slots).tolist(), evidence.words.take(slots).tolist(), strict=True))
    readings = read(corpus, storage, weighted, words)
    confirmed = [row for row, each in readings.items() if each.is_complete]
    together[corpus.table.conversation.take(confirmed)] = True
    together[evidence.keys.take(unread)] |= bool(confirmed)  # if reading bears the index out, the rest is believed
    evidence, exact = _with_readings(corpus, evidence, readings)

    signals = _passage_signals(corpus, evidence) | {"prompts": scores.prompts}
    window = np.maximum(*(corpus.highest(g.keys, each) for g, each in zip(corpus.windows, scores.windows, strict=True)))
    # A passage is a window and an exchange too, however long the message around it.
    signals |= {"window": np.maximum(window, signals["passage"]), "exchange": np.maximum(exchange, signals["passage"])}
    own, found = weighted.matches[: weighted.own], int(np.bitwise_or.reduce(scores.present))
    missing = [match for number, match in enumerate(own) if not found >> number & 1]
    telling = [own[int(weighted.rarities[: len(own)].argmax())], *missing] if request.detail == "full" else []
    return Ranking(
        weighted=weighted,
        evidence=evidence,
        readings=readings,
        windows=scores.windows,
        exchanges=scores.exchanges,
        mentions=_mentions(corpus, evidence, weighted),
        missing=missing,
        scores=_total(signals) * corpus.brevity,
        has_phrases=scores.present & weighted.required == weighted.required,
        present=scores.present,
        fit=_fit(signals, weighted),
        complete=scores.complete | together,
        exactness=np.maximum(exact, together * AS_TYPED),
        rows=rows,
        scopes=scopes,
        asked=asked,
        is_prompted=is_prompted,
        more_in=_more_in(corpus, matcher, telling, selection.filtered & ~asked, ~scopes),
        notices=tuple(matcher.notices),
    )


def _look_up(
    request: SearchRequest, query: Query, selection: Selection, corpus: Corpus, storage: Storage, matcher: Matcher
) -> _Found:
    widest = selection.rows if selection.wider is None else selection.rows | selection.wider
    matches = matcher.match_query(query, widest)
    own = [match for match in matches if not match.is_guess]
    asked = asked_rows(corpus, selection.questions, [match.exact.rows for match in own])
    if request.detail != "bare":
        matcher.correct(own, corpus.visible & ~asked, widest & ~asked)
    rows, scopes = selection.rows, selection.scopes
    matcher.verify_all(own, rows & ~asked)
    is_prompted, is_settled = _settles(corpus, storage, query, own, rows & ~asked)
    if selection.wider is not None and not is_settled:
        rows, scopes = selection.wider, scopes | TOOLS
        matcher.verify_all(own, rows & ~asked, sparing=True)
    for match in own:
        matcher.verify(match, rows & asked)
    return _Found(bm25.weigh(query, matches, corpus, asked), matcher.joins, rows, scopes, asked, is_prompted)


def _settles(corpus: Corpus, storage: Storage, query: Query, own: list[Match], allowed: Mask) -> tuple[bool, bool]:
    """Whether a prompt has all the keywords together, and whether any message makes tool text needless.

    Claude retells errors and output in its own words, so beyond a word or two its text must be the query's.
    """
    for match in own:
        allowed = allowed & corpus.mask(match.exact.rows)
    rows = np.flatnonzero(allowed)
    is_persons = (corpus.scope.take(rows) == OWN) & ~corpus.automated.take(corpus.table.conversation.take(rows))
    is_short = corpus.short.take(rows) | (len(own) == 1)
    is_prompted = bool((is_persons & is_short).any())
    if not query.has_symbols and (is_prompted or (len(own) < 3 and is_short.any() and not is_persons.any())):
        return is_prompted, True
    chosen = np.lexsort((corpus.table.length.take(rows), ~is_persons))[:_READ_TO_SETTLE]
    ids = corpus.table.message.take(rows.take(chosen)).tolist()
    exact = {id: exactness(Folded(each.text), query) for id, each in storage.messages(ids).items()} if ids else {}
    is_prompted = is_prompted or any(exact.get(id) for id, at in zip(ids, chosen, strict=True) if is_persons[at])
    if query.has_symbols:
        return is_prompted, WITH_SYMBOLS in exact.values()
    return is_prompted, any(exact.values()) or (len(own) < 3 and bool(is_short.any()))


def _worth_reading(
    corpus: Corpus, evidence: Evidence, has_all: Mask, together: Mask, exchange: Floats, query: Query
) -> tuple[Rows, Rows]:
    """The positions in the evidence of the messages to read, and of the long ones with every keyword that are not."""
    promise = evidence.scores + (evidence.context + exchange.take(evidence.keys)) / 2

    def best_first(slots: Rows, count: int) -> Rows:
        # Being read can only help, so of equals the latest are read, as recency would have it.
        lately = 1 + corpus.table.time.take(evidence.rows.take(slots)) / _MILLENNIUM
        return slots.take(top(promise.take(slots) * lately, count))

    likeliest = best_first(np.flatnonzero(promise >= promise.max(initial=0) / 2), READ_MESSAGES * 8)
    likeliest = likeliest[turns(evidence.keys.take(likeliest)) < READ_PER_CONVERSATION][:READ_MESSAGES]
    doubtful = np.flatnonzero(has_all if query.has_symbols else has_all & ~together.take(evidence.keys))
    doubtful = best_first(doubtful, len(doubtful))
    # Each conversation's best comes before any one's second best.
    doubtful = doubtful.take(np.argsort(turns(evidence.keys.take(doubtful)), kind="stable"))
    checked, left = np.split(doubtful, [_READ_FOR_SYMBOLS if query.has_symbols else _READ_LONG])
    unread = left[~corpus.among(evidence.keys.take(checked)).take(evidence.keys.take(left))]
    return np.concatenate((likeliest, checked)), unread


def _with_readings(corpus: Corpus, evidence: Evidence, readings: dict[int, Reading]) -> tuple[Evidence, Floats]:
    """The evidence with the scores of the best passages, and the exactness of each conversation."""
    rows = np.array(list(readings), np.intp)
    slots, scores = np.searchsorted(evidence.rows, rows), evidence.scores.copy()
    exact = np.array([each.exactness for each in readings.values()], np.intp)
    best = np.array([max(passage.score for passage in each.passages) for each in readings.values()])
    best *= ROLE_WEIGHTS.take(corpus.table.role.take(rows))
    scores[slots] = np.maximum(scores.take(slots), best) * EXACT_BOOSTS.take(exact)
    return evidence._replace(scores=scores), corpus.highest(evidence.keys.take(slots), exact.astype(np.float32))


def _mentions(corpus: Corpus, evidence: Evidence, weighted: Weighted) -> Rows:
    """Where a message has all of the query, only such count. Where the words are spread out, the bar is lower."""
    shares = weighted.shares(evidence.words)
    return evidence.rows.compress(shares >= (corpus.highest(evidence.keys, shares) ** 2 - 1e-4).take(evidence.keys))


def _passage_signals(corpus: Corpus, evidence: Evidence) -> dict[str, Floats]:
    """Each conversation's best message, its next best of prose, and its best of tool text."""
    is_tool = corpus.scope.take(evidence.rows) == TOOLS
    prose = np.flatnonzero(~is_tool)
    keys, scores = evidence.keys.take(prose), evidence.scores.take(prose)
    ranked = []
    for _ in range(PASSAGES_SUMMED):
        ranked.append(best := corpus.highest(keys, scores))
        scores = scores * (scores < best.take(keys))  # saying the same again adds nothing
    tools = corpus.highest(evidence.keys, evidence.scores * is_tool)
    return {
        "passage": np.maximum(ranked[0], tools),
        "passages": np.mean(ranked[1:], axis=0),
        "tools": np.minimum(tools, ranked[0]),  # here it only bears out what was said
    }


def _fit(signals: dict[str, Floats], weighted: Weighted) -> Floats:
    """The score on a scale that holds for any query and history. It is divided by the length of the query as a vector,
    not by the sum of its weights, since the longer a question is, the smaller a part of it recurs word for word.
    """
    return (signals["passage"] + signals["window"] + signals["exchange"]) / (3 * math.hypot(*weighted.weights))


def _total(signals: dict[str, Floats]) -> Floats:
    return sum((SIGNALS[name] * values for name, values in signals.items()), np.zeros(1))


def _more_in(corpus: Corpus, matcher: Matcher, telling: list[Match], rows: Mask, unsearched: int) -> int:
    """The scopes left out that have any of these keywords."""
    found = 0
    for scope in (scope for scope in (ASSISTANT, TOOLS) if telling and scope & unsearched):
        outside = rows & corpus.in_scope(scope)
        for match in telling:
            matcher.verify(match, outside, _GLANCE)
            found |= scope * bool(outside.take(match.exact.rows).any())
    return found
