"""Reading messages: cutting them into passages, and scoring those by the keywords that stand together in them.

The index says which messages have a word, but not where. So the likeliest messages are read at each search.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.model import TOOL_TEXT, Message
from history_mcp.core.text import cut
from history_mcp.search.corpus import Bits, Corpus, Floats, Mask, damping
from history_mcp.search.locate import Folded
from history_mcp.search.matching import Match
from history_mcp.search.query import Kind, Query
from history_mcp.store.storage import Storage

AS_TYPED, WITH_SYMBOLS = 1, 2  # a text has the query's words in a row, or even with the same punctuation
PASSAGE_CHARS = 420
_USUAL_CHARS = 300
_NEAR = 32  # characters from one word's start to another's, within which they read as belonging together
_NEAR_WEIGHT = 0.4  # of two neighbours in the query, for being neighbours in the text
_SPILL = 0.2  # what a word counts for in the passages before and after its own
_WHOLE_PROSE, _WHOLE_TOOL_TEXT = 12_000, 1500  # characters; a longer message is read only around its rarest keyword
_ANCHORS = 3
_MARKED_WORDS = 5
_NOT_LETTERS = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_BITS = ((np.arange(256)[:, None] >> np.arange(8)) & 1).astype(np.float32)


@dataclass(frozen=True)
class Weighted:
    """A query's keywords and what each is worth. The query's own come first, and then the guesses of `also`."""

    query: Query
    matches: list[Match]
    own: int  # how many are the query's own
    rarities: Floats
    weights: Floats  # rarity, times how much the wordings stress it
    neighbours: NDArray[np.float32]  # for two keywords, how much the wordings put them side by side

    @cached_property
    def telling(self) -> int:
        """The keywords that are worth marking: the query's own, and of a long one only the rarer."""
        rarities = self.rarities[: self.own].tolist()
        least = sorted(rarities)[-_MARKED_WORDS:][0]
        return sum(1 << number for number, rarity in enumerate(rarities) if rarity >= least)

    @cached_property
    def all_own(self) -> np.uint64:
        return np.uint64((1 << self.own) - 1)

    @property
    def required(self) -> np.uint64:
        return np.uint64(sum(1 << number for number, match in enumerate(self.matches) if match.is_required))

    def has_all(self, words: Bits) -> Mask:
        return np.asarray(words & self.all_own == self.all_own)

    def shares(self, words: Bits) -> Floats:
        """How much of the query itself each set of keywords is, by rarity."""
        return summed(words, self.rarities[: self.own] / self.rarities[: self.own].sum())


class Passage(NamedTuple):
    start: int
    end: int
    words: int  # a bit for each keyword in it
    score: float


class Reading(NamedTuple):
    """One message, read."""

    message: Message
    text: str  # in the form that the passages' places refer to
    passages: list[Passage]
    is_complete: bool  # it has all of the query's own keywords within two passages
    exactness: int  # AS_TYPED, WITH_SYMBOLS or 0


def read(corpus: Corpus, storage: Storage, weighted: Weighted, words: Mapping[int, int]) -> dict[int, Reading]:
    """By row, given each row's keywords as bits. A message that has left the store is left out."""
    ids = dict(zip(words, corpus.table.message.take(list(words)).tolist(), strict=True))
    messages = storage.messages(ids.values()) if ids else {}
    rows, everything = [row for row, id in ids.items() if id in messages], int(weighted.all_own)
    if not rows:
        return {}
    # All texts are laid end to end, with gaps, so that their passages are scored at once.
    texts: list[Folded] = []
    spans: list[tuple[int, int]] = []
    edges, offset, starts, places, numbers = [0], 0, list[int](), list[int](), list[int]()
    for row in rows:
        message = messages[ids[row]]
        texts.append(text := Folded(unicodedata.normalize("NFC", message.text)))
        found = _find(text, words[row], weighted.matches)
        if len(text.text) <= (_WHOLE_TOOL_TEXT if message.role in TOOL_TEXT else _WHOLE_PROSE):
            cuts = list(cut(text.text, 0, len(text.text), PASSAGE_CHARS))
        else:
            cuts, found = _around_the_rarest(text.text, found, weighted)
        for number, some in found.items():
            places += [place + offset for place in some]
            numbers += [number] * len(some)
        starts += [start + offset for start, _ in cuts]
        spans += cuts
        edges.append(len(spans))
        offset += len(text.text) + PASSAGE_CHARS
    scores, held, pairs = _score(weighted, *(np.array(each, np.intp) for each in (starts, spans, places, numbers)))
    passages = list(map(Passage, *zip(*spans, strict=True), held.tolist(), scores.tolist()))
    complete = weighted.has_all(pairs).tolist()
    readings = {}
    for row, text, (start, end) in zip(rows, texts, pairwise(edges), strict=True):
        is_complete = words[row] & everything == everything and any(complete[start:end])
        exact = exactness(text, weighted.query) if is_complete else 0
        if exact == AS_TYPED and messages[ids[row]].action == "read":
            exact = 0  # a file has any words in a row somewhere
        readings[row] = Reading(messages[ids[row]], text.text, passages[start:end], is_complete, exact)
    return readings


def summed(words: Bits, weights: Floats) -> Floats:
    """The summed weights of each set of bits, looked up a byte at a time."""
    sums = np.zeros(len(words), np.float32)
    for first in range(0, len(weights), 8):
        some = weights[first : first + 8].astype(np.float32)
        sums += (_BITS[:, : len(some)] @ some).take((words >> np.uint64(first)).astype(np.uint8))
    return sums


def _find(text: Folded, words: int, matches: list[Match]) -> dict[int, list[int]]:
    """Where each of these keywords starts. With none, the parts of identifiers stand for them."""
    if not words:
        return {n: [start for start, _ in text.terms(each.parts)] for n, each in enumerate(matches) if each.parts}
    return {number: match.starts(text) for number, match in enumerate(matches) if words >> number & 1}


def _around_the_rarest(
    text: str, found: dict[int, list[int]], weighted: Weighted
) -> tuple[list[tuple[int, int]], dict[int, list[int]]]:
    """The passages of a long text where its rarest keyword has most company, and the keywords' places in those."""
    weights, found = weighted.weights.tolist(), {number: sorted(some) for number, some in found.items() if some}

    def within(places: list[int], start: int, end: int) -> list[int]:
        return places[bisect_left(places, start) : bisect_right(places, end - 1)]

    def company(at: int) -> float:
        return sum(weights[n] for n, some in found.items() if within(some, at - _USUAL_CHARS, at + _USUAL_CHARS))

    anchors = found[max(found, key=weights.__getitem__)] if found else [0]
    cuts: list[tuple[int, int]] = []
    for at in sorted(sorted(anchors[:40], key=company, reverse=True)[:_ANCHORS]):
        start, end = max(at - PASSAGE_CHARS, cuts[-1][1] if cuts else 0), min(at + PASSAGE_CHARS * 2, len(text))
        if start <= at:
            some = list(cut(text, start, end, PASSAGE_CHARS))
            # The first and the last may begin or end in the middle of a word.
            cuts += [each for each in some if each[0] <= at < each[1] or (each[0] > start and each[1] < end)]
    return cuts, {number: [at for span in cuts for at in within(some, *span)] for number, some in found.items()}


def _score(
    weighted: Weighted,
    starts: NDArray[np.intp],
    spans: NDArray[np.intp],
    places: NDArray[np.intp],
    numbers: NDArray[np.intp],
) -> tuple[Floats, Bits, Bits]:
    """Each passage's score, its keywords, and its keywords together with the next passage's."""
    count, width, lengths = len(starts), len(weighted.matches), spans[:, 1] - spans[:, 0]
    order = np.argsort(places)
    places, numbers = places.take(order), numbers.take(order)
    holders = np.searchsorted(starts, places, "right") - 1
    counts = np.bincount(holders * width + numbers, minlength=count * width).reshape(count, width).astype(np.float32)
    words: Bits = (counts > 0) @ (np.uint64(1) << np.arange(width, dtype=np.uint64))
    adjoins = starts[1:] == (starts + lengths)[:-1]
    pairs = words | np.append(words[1:] * adjoins, np.uint64(0))
    spilled = counts.copy()
    spilled[1:] += _SPILL * adjoins[:, None] * counts[:-1]
    spilled[:-1] += _SPILL * adjoins[:, None] * counts[1:]
    scores = (spilled / (spilled + damping(lengths / _USUAL_CHARS)[:, None])) @ weighted.weights

    near = []
    for step in (1, 2):
        at = np.flatnonzero(places[step:] - places[:-step] <= _NEAR)
        low, high = np.minimum(numbers[at], numbers[at + step]), np.maximum(numbers[at], numbers[at + step])
        near.append((holders[at] * width + low) * width + high)
    holders, pair = np.divmod(np.array(sorted({*near[0].tolist(), *near[1].tolist()}), np.intp), width * width)
    worth = weighted.neighbours * np.minimum.outer(weighted.rarities, weighted.rarities)
    return scores + _NEAR_WEIGHT * np.bincount(holders, worth.take(pair), count), words, pairs


def exactness(text: Folded, query: Query) -> int:
    typed = Folded(query.topic.rstrip("?.! ")).folded
    if typed and query.has_symbols:
        literal = r"\s+".join(map(re.escape, typed.split())) + r"(?!\w)" * typed[-1].isalnum()
        joined = r"[\w-]" if typed[0] == "-" else r"\w" if typed[0].isalnum() else r"(?!)"
        if any(
            not re.match(joined, text.folded[at.start() - 1 : at.start()]) for at in re.finditer(literal, text.folded)
        ):
            return WITH_SYMBOLS
    if len(query.keywords) == 1 and query.keywords[0].kind is not Kind.PLAIN:
        return AS_TYPED
    wanted, whole = (each.encode(errors="replace").translate(None, _NOT_LETTERS) for each in (typed, text.folded))
    return AS_TYPED * (wanted in whole)
