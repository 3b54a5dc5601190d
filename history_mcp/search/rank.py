"""The second step of a search: the features that say how well each conversation matches the keywords."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.model import Role
from history_mcp.search import bm25
from history_mcp.search.bm25 import MessageScores, WeightedQuery
from history_mcp.search.context import Context
from history_mcp.search.corpus import (
    OWN,
    PARAGRAPH_TERMS,
    TOOLS,
    Bits,
    Corpus,
    Floats,
    Mask,
    Rows,
    changes,
    damping,
    times_seen,
    top,
)
from history_mcp.search.lookup import Searched, has_as_typed, has_with_symbols, look_up, scopes_with_matches
from history_mcp.search.matching import Match, Matcher
from history_mcp.search.passages import PassageReader
from history_mcp.search.select import Search, second_class
from history_mcp.search.weights import ORDER, weighted_sum

PERIOD_BOOST = 0.3  # of a conversation's relevance, for lying in the time that the query names
_WORDS_NOT_BY_CHANCE = 3  # the longer a query, the less a conversation gains by having every last word
_CONVERSATIONS_READ, _READ_OF_EACH = 6, 3  # to see which words stand side by side
_SHORTLIST = 16  # conversations whose messages are also scored with their neighbours
# How many of the messages that have every keyword are read, to see where the keywords stand.
_READ, _READ_FOR_SYMBOLS = 12, 100
_DOUBTFUL_READ = 12  # further ones, of conversations in which the index cannot tell that they stand together
_USUAL_PROSE_TERMS, _USUAL_PROMPT_TERMS = 3000, 300  # of a conversation
_USUAL_TURN_TERMS = 400
_CENTURY = 36_500 * 86_400


class MatchedRows(NamedTuple):
    """The searched messages that have any keyword, as parallel arrays. Copies of earlier messages are left out."""

    rows: Rows  # rising
    keys: Rows
    words: Bits
    scores: Floats


@dataclass(frozen=True)
class Ranking:
    weighted: WeightedQuery
    searched: Searched
    messages: MessageScores  # of the rows that may be quoted
    matched: MatchedRows
    reader: PassageReader
    context: Context  # of the likeliest conversations
    mentions: Rows  # the rows with about as much of the query as any in their conversation
    missing: list[Match]  # the query's keywords that no searched message has
    # Over conversations:
    features: dict[str, Floats]  # by their names in ORDER
    present: Bits  # the keywords that a conversation has anywhere
    complete: Mask  # it has all of the query's own keywords together
    more_in: int  # scopes that were left out, and would show more
    notices: tuple[str, ...]


class _Checked(NamedTuple):
    """What reading the messages with every keyword has shown. The masks are over conversations."""

    scores: Floats  # of the matched rows: a message that was read scores as its best passage, if that is more
    together: Mask
    as_typed: Mask
    with_symbols: Mask


def rank(search: Search) -> Ranking:
    query, corpus, storage = search.query, search.corpus, search.storage
    matcher = Matcher(corpus, storage)
    matches, searched = look_up(search, matcher)
    commonness = corpus.commonness * ~searched.asked  # asking for a word does not make it common
    weighted, allowed = bm25.weigh(query, matches, corpus, commonness), searched.rows & ~searched.asked
    messages = bm25.score_messages(corpus, weighted, matcher.joins, searched.quotable, commonness)
    rows = np.flatnonzero(allowed & ((messages.words > 0) | corpus.mask(*(match.loose for match in matches))))
    present = _keywords_by_conversation(corpus, rows, messages.words)
    together = _together_in_short_messages(corpus, weighted, rows, messages.words, weighted.has_all(present))

    rows = rows[~search.copies.take(rows)]
    keys = corpus.table.conversation.take(rows).astype(np.intp)
    matched = MatchedRows(rows, keys, messages.words.take(rows), messages.scores.take(rows))
    reader = PassageReader(corpus, storage, weighted, messages.words)
    checked = _check_by_reading(corpus, reader, weighted, matched, together)
    matched = matched._replace(scores=checked.scores)
    messages.scores[rows] = checked.scores

    features = _message_features(corpus, matched) | {
        "size": np.log(corpus.prose_terms / _USUAL_PROSE_TERMS + 0.2),
        "all words": checked.together * min(_WORDS_NOT_BY_CHANCE / weighted.own, 1.0),
        "as typed": checked.as_typed.astype(np.float32),
        "symbols": checked.with_symbols.astype(np.float32),
    }
    features |= _conversation_features(search, matched, checked.together)
    latest = corpus.highest(matched.keys, corpus.table.time.take(matched.rows) / _CENTURY)
    shortlisted = corpus.rows_in(_likeliest(search, matched, features, latest, _SHORTLIST))
    context = Context(corpus, weighted, shortlisted & allowed, messages)
    features |= _context_features(corpus, weighted, matched, context, features)
    keys_to_read = _likeliest(search, matched, features, latest, _CONVERSATIONS_READ * query.is_question)
    features["side by side"] = _side_by_side(corpus, reader, matched, keys_to_read)

    own, found = matches[: weighted.own], int(np.bitwise_or.reduce(present))
    missing = [match for number, match in enumerate(own) if not found >> number & 1]
    rare = [own[int(weighted.rarities[: len(own)].argmax())], *missing] if search.request.detail == "full" else []
    unsearched = search.selection.filtered & ~searched.asked & ~corpus.in_scope(searched.scopes)
    return Ranking(
        weighted=weighted,
        searched=searched,
        messages=messages,
        matched=matched,
        reader=reader,
        context=context,
        mentions=_mentions(corpus, matched, weighted),
        missing=missing,
        features=features,
        present=present,
        complete=checked.together,
        more_in=scopes_with_matches(corpus, matcher, rare, unsearched),
        notices=tuple(matcher.notices),
    )


def _keywords_by_conversation(corpus: Corpus, rows: Rows, words: Bits) -> Bits:
    present, keys = np.zeros(corpus.key_count, np.uint64), corpus.table.conversation.take(rows)
    if len(runs := np.flatnonzero(changes(keys))):
        np.bitwise_or.at(present, keys.take(runs), np.bitwise_or.reduceat(words.take(rows), runs))
    return present


def _together_in_short_messages(corpus: Corpus, weighted: WeightedQuery, rows: Rows, words: Bits, among: Mask) -> Mask:
    """Over conversations: whether all the keywords are in one short message, in a few in a row, or in the prompts.

    A long paste has any words somewhere, so it counts only once it has been read.
    """
    if weighted.own == 1:
        return among
    rows = rows.compress((corpus.rows_of(among) & corpus.short).take(rows))
    prompts = _keywords_by_conversation(corpus, rows[corpus.scope.take(rows) == OWN], words)
    prose = rows[(corpus.scope.take(rows) != TOOLS) & ~corpus.has_role(Role.THINKING).take(rows)]
    prose = prose.take(np.argsort(corpus.prose_offset.take(prose)))
    starts, own = corpus.prose_offset.take(prose), words.take(prose)
    in_a_row = own.copy()
    for step in range(1, weighted.own + 1):
        in_a_row[:-step] |= own[step:] * (starts[step:] - starts[:-step] <= PARAGRAPH_TERMS)
    complete = np.concatenate((rows[weighted.has_all(words.take(rows))], prose[weighted.has_all(in_a_row)]))
    return corpus.conversations_with(complete) | weighted.has_all(prompts)


def _check_by_reading(
    corpus: Corpus, reader: PassageReader, weighted: WeightedQuery, matched: MatchedRows, together: Mask
) -> _Checked:
    """Read the best of the messages that have every keyword, each conversation's best before any one's second best."""
    query, slots = weighted.query, np.flatnonzero(weighted.has_all(matched.words))
    slots = slots.take(np.argsort(-_latest_of_equals(corpus, matched, slots), kind="stable"))
    slots = slots.take(np.argsort(times_seen(matched.keys.take(slots)), kind="stable"))
    count = _READ_FOR_SYMBOLS if query.has_symbols else _READ
    doubtful = slots[count:][~together.take(matched.keys.take(slots[count:]))]
    read = np.concatenate((slots[:count], doubtful[:_DOUBTFUL_READ]))
    passages = reader.read(matched.rows.take(read))
    complete = passages.rows_with_all_keywords()
    together = together | corpus.conversations_with(complete)
    if len(complete):  # reading has confirmed the index, so the index is believed for the conversations not read
        together |= corpus.among(matched.keys.take(doubtful)) & ~corpus.among(matched.keys.take(read))

    scores = matched.scores.copy()
    np.maximum.at(scores, np.searchsorted(matched.rows, passages.rows), passages.scores)
    texts = {row: passages.texts[row] for row in complete.tolist()}
    with_symbols = [row for row, text in texts.items() if has_with_symbols(text, query)]
    # A file that was read has any words in a row somewhere.
    as_typed = [r for r, text in texts.items() if passages.messages[r].action != "read" and has_as_typed(text, query)]
    return _Checked(
        scores,
        together,
        as_typed=corpus.conversations_with(np.array(as_typed, np.intp)),
        with_symbols=corpus.conversations_with(np.array(with_symbols, np.intp)),
    )


def _latest_of_equals(corpus: Corpus, matched: MatchedRows, slots: Rows) -> Floats:
    """Scores with their ties broken.

    Reading a message can only raise its score, so of equals the latest is read first.
    """
    return np.asarray(matched.scores.take(slots) * (1 + corpus.table.time.take(matched.rows.take(slots)) / _CENTURY))


def _message_features(corpus: Corpus, matched: MatchedRows) -> dict[str, Floats]:
    """The features from single messages. "nearby" and "turn" are lower bounds, until the context is known."""
    is_prose, scores = corpus.scope.take(matched.rows) != TOOLS, matched.scores / _best_score(matched)
    keys, prose, ranked = matched.keys.compress(is_prose), scores.compress(is_prose), []
    for _ in range(3):
        ranked.append(best := corpus.highest(keys, prose))
        prose = prose * (prose < best.take(keys))  # saying the same again adds nothing
    return {
        "more prose": np.mean(ranked[1:], axis=0),
        "all matches": np.log1p(np.bincount(matched.keys, scores * scores * scores, corpus.key_count)),
        "nearby": corpus.highest(matched.keys, scores),
        "turn": ranked[0],
    }


def _conversation_features(search: Search, matched: MatchedRows, complete: Mask) -> dict[str, Floats]:
    is_second = second_class(search, matched.rows)
    is_displaced = is_second & (complete & ~is_second).any()
    conversations = search.corpus.conversations.items() if search.query.names_this_conversation else ()
    is_named = search.corpus.among(key for key, each in conversations if each.id == search.caller)
    features = {"second class": is_second, "displaced": is_displaced, "this conversation": is_named}
    return {name: values.astype(np.float32) for name, values in features.items()}


def _likeliest(
    search: Search, matched: MatchedRows, features: dict[str, Floats], ties: Floats, count: int
) -> list[int]:
    """The keys of the conversations that are scored in more detail. Those of a time that the query names come first."""
    corpus, period = search.corpus, search.query.period
    keys, scores = np.flatnonzero(corpus.among(matched.keys)), weighted_sum(ORDER, features) + ties
    if period:
        times = corpus.table.time.take(matched.rows)
        is_then = (times >= max(period.start.timestamp(), 0)) & (times < period.end.timestamp())
        scores *= 1 + PERIOD_BOOST * corpus.among(matched.keys[is_then])
    likeliest: list[int] = keys.take(top(scores.take(keys), count)).tolist()
    return likeliest


def _context_features(
    corpus: Corpus, weighted: WeightedQuery, matched: MatchedRows, context: Context, features: dict[str, Floats]
) -> dict[str, Floats]:
    weights, scopes = weighted.weights / _best_score(matched), corpus.scope.take(context.rows)

    def best_text(counted: Mask, groups: NDArray[np.integer[Any]], usual_terms: int) -> Floats:
        """Over conversations: the best BM25 score of a group's counted messages, taken as one text."""
        places = np.flatnonzero(counted)
        starts = np.flatnonzero(changes(groups.take(places)))
        counts = np.add.reduceat(context.counts[:, places], starts, axis=1)
        lengths = np.add.reduceat(corpus.table.length.take(context.rows.take(places)), starts)
        scores = weights @ (counts / (counts + damping(lengths / usual_terms)))
        return corpus.highest(context.keys.take(places.take(starts)), scores)

    return {
        "nearby": np.maximum(context.best(weights @ context.nearby), features["nearby"]),
        "turn": np.maximum(best_text(scopes != TOOLS, context.turns, _USUAL_TURN_TERMS), features["turn"]),
        "prompts": best_text(scopes == OWN, context.keys, _USUAL_PROMPT_TERMS),
    }


def _side_by_side(corpus: Corpus, reader: PassageReader, matched: MatchedRows, keys: list[int]) -> Floats:
    slots = np.flatnonzero(corpus.among(keys).take(matched.keys))
    slots = slots.take(np.argsort(-matched.scores.take(slots), kind="stable"))
    passages = reader.read(matched.rows.take(slots[times_seen(matched.keys.take(slots)) < _READ_OF_EACH]))
    return corpus.highest(corpus.table.conversation.take(passages.rows), passages.pair_scores / _best_score(matched))


def _best_score(matched: MatchedRows) -> float:
    return float(matched.scores.max(initial=0)) or 1


def _mentions(corpus: Corpus, matched: MatchedRows, weighted: WeightedQuery) -> Rows:
    """Where a message has all of the query, only such messages count. Where the words are spread, a part is enough."""
    shares = weighted.shares(matched.words)
    return matched.rows.compress(shares >= (corpus.highest(matched.keys, shares) ** 2 - 1e-4).take(matched.keys))
