"""Reading messages: cutting them into passages, and finding the keywords in each passage.

The index says which messages have a word, but not where. So the likeliest messages are read at each search.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise, takewhile
from operator import eq
from typing import NamedTuple

import numpy as np

from history_mcp.core.model import Message, Role
from history_mcp.core.parts import Edit
from history_mcp.core.text import cut
from history_mcp.search.bm25 import WeightedQuery, strengths
from history_mcp.search.corpus import Bits, Corpus, Floats, Mask, Rows, damping
from history_mcp.search.locate import Folded
from history_mcp.search.matching import Match
from history_mcp.store.storage import Storage

PASSAGE_CHARS = 320
_USUAL_CHARS = 240
_SIDE_BY_SIDE = 32  # characters from one word's start to another's
# A longer message is read only around its rarest keywords.
_WHOLE_CHARS = {Role.CALL: 1500, Role.OUTPUT: 1000, Role.ERROR: 2500}
_WHOLE_PROSE_CHARS = 8000
_ANCHORS, _ANCHORS_COMPARED = 3, 30
_INTRODUCES_NEXT = re.compile(r"^[ \t]*(?:#{1,6} .*|.*[:：]\**|\*\*.*\*\*|```\w+|\|.*\|\n[-|: ]+)\s*\Z", re.MULTILINE)

Span = tuple[int, int]


class _Cut(NamedTuple):
    """One message, cut into passages."""

    message: Message
    text: Folded  # as it is quoted
    spans: list[Span]
    places: dict[int, list[int]]  # by a keyword's number, where it starts


class PassageReader:
    """Reads messages for one search, each only once."""

    def __init__(self, corpus: Corpus, storage: Storage, weighted: WeightedQuery, words: Bits) -> None:
        """`words` is over rows: the keywords that the index finds in each message."""
        self._corpus, self._storage, self._weighted, self._words = corpus, storage, weighted, words
        self._cuts: dict[int, _Cut] = {}

    def read(self, rows: Rows, words: Mapping[int, int] | None = None) -> "Passages":
        """`words` adds unscored rows, with their keywords. A message that has left the store is left out."""
        wanted = dict(zip(rows.tolist(), self._words.take(rows).tolist(), strict=True)) | dict(words or {})
        unread = [row for row in wanted if row not in self._cuts]
        row_of = dict(zip(self._corpus.table.message.take(unread).tolist(), unread, strict=True))
        for id, message in self._storage.messages(row_of).items() if unread else ():
            self._cuts[row_of[id]] = self._cut(message, wanted[row_of[id]])
        return Passages(self._corpus, self._weighted, {row: self._cuts[row] for row in wanted if row in self._cuts})

    def _cut(self, message: Message, words: int) -> _Cut:
        text = Folded(shown_text(message))
        places = _keyword_places(text, words, self._weighted.matches)
        if words and message.parts.edits and not any(places.values()):  # they are in lines that the edit kept
            text = Folded(unicodedata.normalize("NFC", message.text))
            places = _keyword_places(text, words, self._weighted.matches)
        if len(text.text) <= _WHOLE_CHARS.get(message.role, _WHOLE_PROSE_CHARS):
            return _Cut(message, text, list(paragraphs(text.text, 0, len(text.text))), places)
        spans = _around_the_rarest(text.text, places, self._weighted)
        places = {number: [at for span in spans for at in _within(some, *span)] for number, some in places.items()}
        return _Cut(message, text, spans, places)


class Passages:
    """The passages of some messages, as parallel arrays, each message's passages in order."""

    def __init__(self, corpus: Corpus, weighted: WeightedQuery, cuts: Mapping[int, _Cut]) -> None:
        self.weighted, self._corpus = weighted, corpus
        self.messages = {row: each.message for row, each in cuts.items()}
        self.texts = {row: each.text for row, each in cuts.items()}
        self.spans = [span for each in cuts.values() for span in each.spans]
        self.rows = np.array([row for row, each in cuts.items() for _ in each.spans], np.intp)
        self.lengths = np.array([end - start for start, end in self.spans], np.intp)
        # The texts are laid end to end, with gaps, so that all their passages are scored at once.
        offset, starts, places, numbers = 0, list[int](), list[int](), list[int]()
        for each in cuts.values():
            starts += [start + offset for start, _ in each.spans]
            for number, some in each.places.items():
                places += [place + offset for place in some]
                numbers += [number] * len(some)
            offset += len(each.text.text) + PASSAGE_CHARS
        self._starts, order = np.array(starts, np.intp), np.argsort(places)
        self._places, self._numbers = np.array(places, np.intp)[order], np.array(numbers, np.intp)[order]
        self._passage_of_place = np.searchsorted(self._starts, self._places, "right") - 1

    def text(self, passage: int) -> str:
        return self.texts[int(self.rows[passage])].text[slice(*self.spans[passage])]

    @cached_property
    def counts(self) -> Floats:
        """Over passages and keywords."""
        shape = len(self.spans), len(self.weighted.matches)
        cells = np.bincount(self._passage_of_place * shape[1] + self._numbers, minlength=shape[0] * shape[1])
        return cells.reshape(shape).astype(np.float32)

    @cached_property
    def words(self) -> Bits:
        return (self.counts > 0) @ (np.uint64(1) << np.arange(self.counts.shape[1], dtype=np.uint64))

    @cached_property
    def scores(self) -> Floats:
        """BM25."""
        lengths = damping(self.lengths / _USUAL_CHARS)
        return self.weighted.weights @ strengths(self._corpus, self.rows, self.counts.T, lengths)

    @cached_property
    def pair_scores(self) -> Floats:
        """For keywords that stand side by side, as they do in a wording."""
        width, pairs = len(self.weighted.matches), set[int]()
        for step in (1, 2):
            at = np.flatnonzero(self._places[step:] - self._places[:-step] <= _SIDE_BY_SIDE)
            first, second = self._numbers[at], self._numbers[at + step]
            cells = (self._passage_of_place[at] * width + np.minimum(first, second)) * width + np.maximum(first, second)
            pairs.update(cells.tolist())
        holders, cells = np.divmod(np.array(sorted(pairs), np.intp), width * width)
        return np.bincount(holders, self.weighted.pair_weights.take(cells), len(self.spans)).astype(np.float32)

    @cached_property
    def continues(self) -> Mask:
        """Whether each passage starts where the one before it ends."""
        return np.asarray(self._starts == np.roll(self._starts + self.lengths, 1))

    @cached_property
    def wording_shares(self) -> Floats:
        """Over wordings and passages: how much of the wording the passage has."""
        return self.weighted.wording_shares @ (self.counts > 0).T

    def rows_with_all_keywords(self) -> Rows:
        """The messages that have all of the query's own keywords within two passages."""
        return self.rows[self.weighted.has_all(self.words | np.roll(self.words, 1) * self.continues)]


def shown_text(message: Message) -> str:
    """A message as it is quoted. A command's description becomes a comment, and an edit reads "old → new"."""
    parts, text = message.parts, message.text
    if message.role is Role.CALL and parts.command:
        text = f"{parts.command}  # {parts.description}" if parts.description else parts.command
    elif message.role is Role.CALL and parts.edits and not any(edit.too_large for edit in parts.edits):
        text = "\n".join(map(_edit_text, parts.edits))
    return unicodedata.normalize("NFC", text)


def paragraphs(text: str, start: int, end: int) -> Iterator[Span]:
    """Spans that fill a part of a text. A heading, or a line that ends in a colon, goes with what follows it."""
    edges = [start]
    for _, right in cut(text, start, end, PASSAGE_CHARS):
        while right < end and (opening := _introduction(text, max(edges[-1], right - PASSAGE_CHARS // 2), right)):
            right = opening.start()
        edges += [right] if right > edges[-1] or right == end else []
    return pairwise(edges)


def changed_lines(edit: Edit) -> tuple[list[str], list[str]]:
    """The lines that an edit removed and those that it added, without the lines before and after that stayed."""
    if edit.operation == "patch":
        lines = edit.new.splitlines()
        return [line[1:] for line in lines if line[:1] == "-"], [line[1:] for line in lines if line[:1] == "+"]
    old, new = edit.old.splitlines(), edit.new.splitlines()
    for _ in ("from the start", "from the end"):
        same = sum(1 for _ in takewhile(bool, map(eq, old, new)))
        old, new = old[same:][::-1], new[same:][::-1]
    return old, new


def _introduction(text: str, start: int, end: int) -> re.Match[str] | None:
    """The lines that end a stretch, if they introduce what follows. Only a table's head has more than one."""
    last = text.rfind("\n", start, start + len(text[start:end].rstrip()))
    if last > 0 and text[last - 1] == "|":
        return _INTRODUCES_NEXT.search(text, start, end)
    return _INTRODUCES_NEXT.match(text, max(last + 1, start), end)


def _edit_text(edit: Edit) -> str:
    old, new = ("\n".join(lines).strip() for lines in changed_lines(edit))
    if edit.operation == "delete":
        return f"{edit.path}: (deleted)"
    return f"{edit.path}: {old} → {new or '(removed)'}" if old else f"{edit.path}: {new}"


def _keyword_places(text: Folded, words: int, matches: list[Match]) -> dict[int, list[int]]:
    """Where each of these keywords starts, in order. With none, the parts of identifiers stand for them."""
    if not words:
        return {n: sorted(start for start, _ in text.terms(each.parts)) for n, each in enumerate(matches) if each.parts}
    return {number: sorted(match.starts(text)) for number, match in enumerate(matches) if words >> number & 1}


def _around_the_rarest(text: str, found: dict[int, list[int]], weighted: WeightedQuery) -> list[Span]:
    """The passages of a long text where its weightiest keyword has most other keywords near it; else its start."""
    weights, found = weighted.weights.tolist(), {number: some for number, some in found.items() if some}

    def weight_near(at: int) -> float:
        return sum(weights[n] for n, some in found.items() if _within(some, at - _USUAL_CHARS, at + _USUAL_CHARS))

    anchors = found[max(found, key=weights.__getitem__)] if found else [0]
    if len(anchors) > _ANCHORS:
        anchors = sorted(sorted(anchors[:_ANCHORS_COMPARED], key=weight_near, reverse=True)[:_ANCHORS])
    spans: list[Span] = []
    for at in anchors:
        done = spans[-1][1] if spans else 0
        start, end = max(at - PASSAGE_CHARS, done), min(at + PASSAGE_CHARS * 2, len(text))
        if start <= at:
            # The first and the last span may begin or end in the middle of a word.
            spans += [
                (left, right)
                for left, right in paragraphs(text, start, end)
                if left <= at < right or ((left > start or start == done) and (right < end or end == len(text)))
            ]
    return spans


def _within(places: list[int], start: int, end: int) -> list[int]:
    return places[bisect_left(places, start) : bisect_left(places, end)]
