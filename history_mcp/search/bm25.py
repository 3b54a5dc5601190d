"""What each keyword of a query is worth, and each message's BM25 score, from the index alone."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.index import Postings
from history_mcp.core.model import TOOL_TEXT, Role
from history_mcp.search.corpus import Bits, Corpus, Floats, Mask, Rows, by_role
from history_mcp.search.matching import Match
from history_mcp.search.query import Query
from history_mcp.search.stopwords import EVERYDAY_WORDS

_ALSO_WEIGHT = 0.65  # of a word, for each other wording that has it
_EVERYDAY_WEIGHT = 0.4
_RARITY_POWER = 0.65  # a rare word of a question is often only the asker's own, so rarity counts less than in full
_JOIN_WEIGHT = 0.5  # for neighbouring words that are found written as one
_MOST_REPEATS = by_role({role: 2 if role in TOOL_TEXT else np.inf for role in Role})  # logs and code repeat anything
# People remember what was said and done, and a file dump mentions everything.
_ROLE_WEIGHTS = by_role({role: 0.7 if role is Role.OUTPUT else 1 for role in Role})
_MARKED_WORDS = 5
_BITS_OF_BYTE = ((np.arange(256)[:, None] >> np.arange(8)) & 1).astype(np.float32)


@dataclass(frozen=True)
class WeightedQuery:
    """A query's keywords and their weights. Its own keywords come first, and then those that only `also` has.

    A set of keywords is a number, with one bit for each keyword.
    """

    query: Query
    matches: list[Match]
    own: int  # how many keywords are the query's own
    rarities: Floats
    weights: Floats  # rarity, times how many wordings have the keyword
    wordings: list[list[int]]  # the keywords of the query and of each other wording, by their numbers, in order

    @cached_property
    def all_own(self) -> np.uint64:
        return np.uint64((1 << self.own) - 1)

    @cached_property
    def marked(self) -> int:
        """The keywords that are worth highlighting: the query's own, and of a long query only the rarer ones."""
        rarities = self.rarities[: self.own].tolist()
        least = sorted(rarities)[-_MARKED_WORDS:][0]
        return sum(1 << number for number, rarity in enumerate(rarities) if rarity >= least)

    @cached_property
    def required(self) -> np.uint64:
        """The phrases that a hit must have."""
        return np.uint64(sum(1 << number for number, match in enumerate(self.matches) if match.is_required))

    @cached_property
    def wording_shares(self) -> Floats:
        """For each wording and keyword, the keyword's share of that wording, by rarity."""
        shares = np.zeros((len(self.wordings), len(self.matches)), np.float32)
        for line, numbers in zip(shares, self.wordings, strict=True):
            line[numbers] = self.rarities[numbers] / self.rarities[numbers].sum()
        return shares

    @cached_property
    def pair_weights(self) -> Floats:
        """For two keywords, the lower number first: what it is worth to find them side by side, as a wording has."""
        pairs = np.zeros((len(self.matches),) * 2, np.float32)
        for numbers in self.wordings:
            for pair in pairwise(numbers):
                pairs[min(pair), max(pair)] += min(self.rarities[number] for number in pair)
        return pairs

    def has_all(self, words: Bits) -> Mask:
        """Whether each set of keywords holds all of the query's own."""
        return np.asarray(words & self.all_own == self.all_own)

    def shares(self, words: Bits) -> Floats:
        """How much of the query itself each set of keywords holds, by rarity. It is looked up a byte at a time."""
        sums, shares = np.zeros(len(words), np.float32), self.wording_shares[0, : self.own]
        for first in range(0, self.own, 8):
            some = shares[first : first + 8]
            sums += (_BITS_OF_BYTE[:, : len(some)] @ some).take((words >> np.uint64(first)).astype(np.uint8))
        return sums


class Uses(NamedTuple):
    """Parallel arrays, with an item for each keyword of each message."""

    keywords: NDArray[np.uint8]  # by their numbers
    rows: NDArray[np.integer[Any]]
    counts: Floats
    strengths: Floats


class MessageScores(NamedTuple):
    scores: Floats  # over rows
    words: Bits  # over rows: the keywords that each message has
    uses: Uses


def weigh(query: Query, matches: list[Match], corpus: Corpus, commonness: Floats) -> WeightedQuery:
    """`commonness` is over rows: how much each message's use of a word makes that word common."""
    numbers = {match.keyword.name: number for number, match in enumerate(matches)}
    numbered = ([numbers[word.name] for word in each if word.name in numbers] for each in (query.keywords, *query.also))
    wordings = list(filter(None, numbered))
    stress = np.zeros(len(matches), np.float32)
    for place, wording in enumerate(wordings):
        stress[wording] += _ALSO_WEIGHT if place else 1
    rarities = np.array([_rarity(corpus, match.exact, commonness) for match in matches], np.float32)
    rarities[[match.keyword.text.lower() in EVERYDAY_WORDS for match in matches]] *= _EVERYDAY_WEIGHT
    own = sum(not match.is_guess for match in matches)
    return WeightedQuery(query, matches, own, rarities, rarities * stress, wordings)


def score_messages(
    corpus: Corpus, weighted: WeightedQuery, joins: list[Postings], allowed: Mask, commonness: Floats
) -> MessageScores:
    """Score the allowed rows. An identifier counts as a whole and by its parts."""
    terms = [(match.exact, weight) for match, weight in zip(weighted.matches, weighted.weights, strict=True)]
    for match, stress in zip(weighted.matches, weighted.weights / weighted.rarities, strict=True):
        terms += [
            (part, stress * _rarity(corpus, part, commonness) / len(match.parts)) for part in match.parts.values()
        ]
    terms += [(joined, _JOIN_WEIGHT * _rarity(corpus, joined, commonness)) for joined in joins]
    postings, weights = zip(*terms, strict=True)

    rows = np.concatenate([each.rows for each in postings])
    kept = np.flatnonzero(allowed.take(rows))
    sizes = np.diff(np.searchsorted(kept, np.cumsum([len(each.rows) for each in postings])), prepend=0)
    rows, counts = rows.take(kept), np.concatenate([each.counts for each in postings]).take(kept)
    scores, found = np.zeros(corpus.size, np.float32), strengths(corpus, rows, counts)
    np.add.at(scores, rows, np.array(weights, np.float32).repeat(sizes) * found)

    numbers, sizes = np.arange(len(weighted.matches), dtype=np.uint8), sizes[: len(weighted.matches)]
    end = sizes.sum()  # parts and joins follow, which are no keywords
    uses, words = Uses(numbers.repeat(sizes), rows[:end], counts[:end], found[:end]), np.zeros(corpus.size, np.uint64)
    np.add.at(words, uses.rows, (np.uint64(1) << numbers).repeat(sizes))
    return MessageScores(scores, words, uses)


def strengths(corpus: Corpus, rows: Rows, counts: Floats, damping: Floats | None = None) -> Floats:
    """BM25's measure, from 0 to 1, of how much each message is about a word that it has so many times.

    `damping` is the term for length, if only a part of each message is meant.
    """
    roles = corpus.table.role.take(rows).astype(np.intp)  # or each `take` would convert them
    found = np.minimum(counts, _MOST_REPEATS.take(roles))
    found /= found + (corpus.damping.take(rows) if damping is None else damping)
    found *= _ROLE_WEIGHTS.take(roles)
    return np.asarray(found)


def _rarity(corpus: Corpus, postings: Postings, commonness: Floats) -> float:
    """From BM25's idf over messages. It is judged over the whole history, whatever the filters."""
    holders = float(commonness.take(postings.rows).sum())
    return float(np.log1p((max(corpus.total_commonness - holders, 0) + 0.5) / (holders + 0.5)) ** _RARITY_POWER)
