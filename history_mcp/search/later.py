"""Where a hit's matter was taken up again, so that an answer that was later reversed is not taken for the last word.

There are two kinds of evidence: a later edit rewrote lines that the hit had written about the query's words, or a later
prompt or closing reply has those words and speaks of a change. Without either, nothing is said.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from history_mcp.core.model import Message, Role
from history_mcp.core.paths import last_part
from history_mcp.search.answers import CHANGES
from history_mcp.search.context import Context
from history_mcp.search.corpus import Mask, Rows, top
from history_mcp.search.excerpts import passage_excerpt
from history_mcp.search.ids import short_id
from history_mcp.search.order import Ordering
from history_mcp.search.passages import Passages, changed_lines
from history_mcp.search.rank import Ranking
from history_mcp.search.results import Excerpt, Later
from history_mcp.search.select import Search

_CLOSE_RIVAL = 0.7  # of the hit's score: a later conversation that scores so much is on the same matter
_MESSAGES_READ, _EDITS_READ = 8, 6
# How much of the quoted passage's keywords, by weight, a later passage must have.
_SHARE_WITH_A_CHANGE, _SHARE_WITHOUT = 0.45, 0.9
_LEAST_KEYWORDS = 2
_SHORTEST_LINE = 8  # characters; any file has a shorter line many times
_WIDTH = 320
_TRUNKS = ("", "main", "master", "develop", "trunk")


class _LastWord(NamedTuple):
    row: int
    excerpts: tuple[Excerpt, ...]
    reason: str


class LaterFinder:
    """Looks after one quoted passage: the best match of a leading hit."""

    def __init__(self, search: Search, ranking: Ranking, ordering: Ordering, quoted: Passages, passage: int) -> None:
        self._search, self._ranking, self._ordering, self._table = search, ranking, ordering, search.corpus.table
        self._row = int(quoted.rows[passage])
        self._key = int(self._table.conversation[self._row])
        self._weight = float((quoted.counts[passage] > 0) @ ranking.weighted.weights)
        self._allowed = ranking.searched.quotable & ~search.copies & ~search.corpus.titles

    def find(self) -> Later | None:
        found = [each for each in (self._in_words(), self._in_edits()) if each]
        if not found:
            return None
        last = max(found, key=lambda each: int(self._table.time[each.row]))
        conversations = self._search.corpus.conversations
        conversation = conversations[int(self._table.conversation[last.row])]
        return Later(short_id(conversations, conversation.id), conversation, last.excerpts, last.reason)

    def _in_words(self) -> _LastWord | None:
        """The latest prompt or closing reply with enough of the words, in this conversation or in one tied to it."""
        context, weights = self._ranking.context, self._ranking.weighted.weights
        reasons = {key: reason for key in set(context.keys.tolist()) if (reason := self._tie(key)) is not None}
        is_tied = self._search.corpus.among(reasons).take(context.keys) & self._allowed.take(context.rows)
        is_spoken = (context.has_role(Role.USER) | context.is_last_reply) & ~context.subagent
        places = np.flatnonzero(is_tied & is_spoken & self._is_later(context))
        places = places[weights @ (context.counts[:, places] > 0) >= self._weight * _SHARE_WITH_A_CHANGE]
        passages = self._read_best(context.rows.take(places), _MESSAGES_READ)
        shares, found = (passages.counts > 0) @ weights / self._weight, []
        least = min(_LEAST_KEYWORDS, self._ranking.weighted.own)
        for passage in np.flatnonzero(
            (shares >= _SHARE_WITH_A_CHANGE) & ((passages.counts > 0).sum(axis=1) >= least)
        ).tolist():
            row = int(passages.rows[passage])
            key, message = int(self._table.conversation[row]), passages.messages[row]
            is_change = bool(CHANGES.search(passages.text(passage).lower()))
            if not message.undone and (is_change or shares[passage] >= _SHARE_WITHOUT):
                found.append((shares[passage] + is_change / 2, message.time, int(passage), key))
        if not found:
            return None
        best = max(found)[0]
        *_, passage, key = max(
            (each for each in found if each[0] >= best * _CLOSE_RIVAL), key=lambda each: (each[1], each[0])
        )
        return _LastWord(int(passages.rows[passage]), (passage_excerpt(passages, passage, passage),), reasons[key])

    def _tie(self, key: int) -> str | None:
        """What ties a conversation to the hit; None if nothing does."""
        conversations = self._search.corpus.conversations
        hit, other = conversations[self._key], conversations[key]
        if key == self._key:
            return ""
        if other.continues == hit.id:
            return "which continues it"
        if other.repository != hit.repository or other.automated:
            return None
        if other.branch == hit.branch and hit.branch not in _TRUNKS:
            return "on the same branch"
        scores = self._ordering.parts["keywords"]
        return "in the same words" if scores[key] >= scores[self._key] * _CLOSE_RIVAL else None

    def _in_edits(self) -> _LastWord | None:
        """The end of the last turn that rewrote lines which the quoted turn had written."""
        corpus, storage = self._search.corpus, self._search.storage
        context = Context(corpus, self._ranking.weighted, [self._key], self._allowed)
        in_turn = context.turns == context.turns[context.rows == self._row]
        calls = self._read_best(context.rows[in_turn & context.has_role(Role.CALL)], _EDITS_READ).messages.values()
        written = {
            (edit.path, line)
            for call in _done(calls)
            for edit in call.parts.edits
            for line in self._lines(edit.path, changed_lines(edit)[1])
        }
        names = {last_part(path) for path, _ in written}
        rows = corpus.find([touch.message for name in names for touch in storage.file_touches(name) if touch.edited])
        ended = self._table.time.take(context.rows[in_turn]).max()
        rows = rows[self._allowed.take(rows) & (self._table.time.take(rows) > ended)]
        lines = {(last_part(path), line) for path, line in written}
        repository = corpus.conversations[self._key].repository
        rewrites = [
            (call.time, row)
            for row, call in self._read_best(rows, _EDITS_READ).messages.items()
            if _done([call]) and corpus.conversations[call.conversation].repository == repository
            for edit in call.parts.edits
            if any((last_part(edit.path), line) in lines for line in _removed(*changed_lines(edit)))
        ]
        return self._end_of_turn(max(rewrites)[1]) if rewrites else None

    def _lines(self, path: str, lines: list[str]) -> list[str]:
        """The lines of an edit that are about the query: those with enough of its words, counting the file's name."""
        weighted, name = self._ranking.weighted, last_part(path).lower()
        needles = [(match.needles, weight) for match, weight in zip(weighted.matches, weighted.weights, strict=True)]
        stripped = [line.strip() for line in lines if len(line.strip()) >= _SHORTEST_LINE][:200]
        if len(stripped) == 1 and any(
            needle in f"{name} {stripped[0].lower()}" for some, _ in needles for needle in some
        ):
            return stripped
        return [
            line
            for line in stripped
            if sum(weight for some, weight in needles if any(needle in line.lower() for needle in some))
            >= self._weight * _SHARE_WITH_A_CHANGE
        ]

    def _end_of_turn(self, edit: int) -> _LastWord:
        """What the closing reply of an edit's turn says of the query's words, or else the edit itself."""
        key = int(self._table.conversation[edit])
        context = Context(self._search.corpus, self._ranking.weighted, [key], self._allowed)
        in_turn = context.turns == context.turns[context.rows == edit]
        passages = self._read_best(context.rows[in_turn & context.is_last_reply], 1)
        if not passages.words.any():
            passages = self._read_best(np.array([edit]), 1)
        best = int(passages.scores.argmax())
        return _LastWord(edit, (passage_excerpt(passages, best, best, _WIDTH),), "which rewrote its lines")

    def _is_later(self, context: Context) -> Mask:
        """Whether each message of a context comes after the quoted one, and in another turn."""
        turn = context.turns[context.rows == self._row]
        is_later = self._table.time.take(context.rows) > self._table.time[self._row]
        return np.asarray(is_later & (context.turns != turn[0]) if len(turn) else is_later)

    def _read_best(self, rows: Rows, count: int) -> Passages:
        messages = self._ranking.messages
        rows = rows[messages.words.take(rows) > 0]
        rows = rows.take(top(messages.scores.take(rows), count))
        words = dict(zip(rows.tolist(), messages.words.take(rows).tolist(), strict=True))
        return Passages(self._search.corpus, self._search.storage, self._ranking.weighted, words)


def _done(calls: Iterable[Message]) -> list[Message]:
    return [call for call in calls if call.outcome in ("ok", "") and not call.undone]


def _removed(old: list[str], new: list[str]) -> set[str]:
    return {line.strip() for line in old} - {line.strip() for line in new}
