"""Whether a query's topic was discussed. The answer is yes if that is likely, and no only on evidence."""

from typing import NamedTuple

import numpy as np

from history_mcp.search.corpus import Rows
from history_mcp.search.matching import Match
from history_mcp.search.meaning import Nearest
from history_mcp.search.query import Kind
from history_mcp.search.rank import Ranking
from history_mcp.search.select import Search
from history_mcp.search.spelling import is_foreign
from history_mcp.search.weights import VERDICT, weighted_sum

# Log-odds that the topic was discussed. Below _UNLIKELY, a distinctive word that no message has is evidence that it was
# not. Below _RULED_OUT, it is evidence enough that several wordings all match badly.
_LIKELY, _UNLIKELY, _RULED_OUT = 0.6, -1.0, -4.0
_SEVERAL_WORDINGS = 3  # the query among them
_WORD_PAIRS = 2  # of characters, in a script without spaces; so many may be one unknown word
_STRONG_WORDING = 1.1  # a fit at which one wording alone is a match: four of its words in one short message


class Verdict(NamedTuple):
    is_likely: bool = False  # the best hit has enough of the query to be about its topic
    is_unlikely: bool = False  # a question has little in common with any hit, in words or in meaning
    is_denied: bool = False
    odds: float = 0.0  # the log-odds that the topic was discussed
    unknown: tuple[Match, ...] = ()  # the distinctive keywords, of any wording, that no message has
    is_foreign: bool = False


def judge(search: Search, ranking: Ranking, nearest: Nearest, best: int | None) -> Verdict:
    """`best` is the key of the best hit."""
    weighted, is_question = ranking.weighted, search.query.is_question  # of a word or two, all must be found
    odds, unknown = weighted_sum(VERDICT, verdict_features(search, ranking, best)), _unknown(search, ranking)
    is_found_otherwise = bool((_fits(ranking, best)[1:] >= _STRONG_WORDING).any()) or nearest.has_paraphrase
    has_evidence = bool(unknown) and (odds < _UNLIKELY or not is_question)
    has_evidence |= odds < _RULED_OUT and len(weighted.wordings) >= _SEVERAL_WORDINGS and not search.request.filters
    foreign = _is_foreign(search, ranking)
    return Verdict(
        is_likely=is_question and odds >= _LIKELY,
        is_unlikely=is_question and odds < _UNLIKELY and not (is_found_otherwise or foreign),
        is_denied=has_evidence and not is_found_otherwise,
        odds=odds,
        unknown=tuple(unknown),
        is_foreign=foreign,
    )


def verdict_features(search: Search, ranking: Ranking, best: int | None) -> dict[str, float]:
    fits, has_also, foreign = _fits(ranking, best), bool(search.query.also), _is_foreign(search, ranking)
    fit = float(np.mean(fits[1:] if foreign and len(fits) > 1 else fits))
    return {
        "base": 1,
        "fit": fit,
        "with also": has_also,
        "fit with also": fit * has_also,
        "unknown word": any(not each.is_guess for each in _unknown(search, ranking)),
    }


def _fits(ranking: Ranking, key: int | None) -> np.typing.NDArray[np.float32]:
    """For each wording, its best score in one conversation, on a scale that holds for any query and history.

    The score is divided by the length of the wording's weights as a vector, and not by their sum: the longer a
    question is, the smaller a share of it recurs word for word.
    """
    shares, context = ranking.weighted.wording_shares, ranking.context
    scores = (shares / np.linalg.norm(shares, axis=1, keepdims=True)) @ context.nearby[:, context.keys == key]
    return np.asarray(scores.max(axis=1, initial=0))


def _unknown(search: Search, ranking: Ranking) -> list[Match]:
    """The distinctive keywords that no message has. In another language, any word may be nowhere by chance."""
    trusts_own = search.query.is_english and not _is_foreign(search, ranking)
    return [each for each in _nowhere(search, ranking) if each.keyword.is_distinctive and (each.is_guess or trusts_own)]


def _nowhere(search: Search, ranking: Ranking) -> list[Match]:
    """The keywords that no message has, whatever the filters. An identifier whose parts are found may yet be there."""
    known = search.corpus.visible & ~ranking.searched.asked

    def is_known(rows: Rows) -> bool:
        return bool(len(rows) and (known[rows[0]] or known.take(rows).any()))  # the first nearly always settles it

    return [
        match
        for match in ranking.weighted.matches
        if not is_known(match.exact.rows)
        and not (match.parts and all(is_known(part.rows) for part in match.parts.values()))
        and (match.keyword.kind is not Kind.PHRASE or match.is_required)
    ]


def _is_foreign(search: Search, ranking: Ranking) -> bool:
    own = [match for match in _nowhere(search, ranking) if not (match.is_guess or match.keyword.is_ordinary)]
    # In a script without spaces, words are not told apart. A history in that language has most pairs of characters.
    unspaced = [each for each in ranking.weighted.matches if each.keyword.is_unspaced and not each.is_guess]
    is_nowhere = [not len(pair.rows) for each in unspaced for pair in each.parts.values() or [each.exact]]
    return is_foreign(len(own), ranking.weighted.own) or sum(is_nowhere) > max(_WORD_PAIRS, len(is_nowhere) * 2 / 3)
