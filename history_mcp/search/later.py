"""Where a hit's matter was taken up again, so that an answer that was later reversed is not taken for the last word.

There are two kinds of evidence. A later prompt or closing reply has the query's words and speaks of a change; or a
later edit rewrote lines that the quoted turn had written. Without either, nothing is said.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from history_mcp.core.model import Role
from history_mcp.core.paths import last_part
from history_mcp.search.answers import SPEAKS_OF_CHANGE
from history_mcp.search.context import Context
from history_mcp.search.corpus import TOOLS, Mask, Rows, top
from history_mcp.search.excerpts import passage_excerpt
from history_mcp.search.ids import short_id
from history_mcp.search.locate import Folded
from history_mcp.search.order import Ordering
from history_mcp.search.passages import Passages, changed_lines
from history_mcp.search.rank import Ranking
from history_mcp.search.results import Later
from history_mcp.search.select import Search

_MESSAGES_READ, _EDITS_READ = 12, 6
_NEARLY = 0.78  # of the hit's score: a conversation that scores so much is on the same matter
_EQUALLY = 0.9  # of the best later passage's score: among such passages, the latest is the last word
_ON_TOPIC = 0.3  # the mean share of the wordings that a later passage must have
_SIDE_BY_SIDE = 0.2  # the score for words side by side that it must have, as a share of the best message's score
_IN_SENTENCE = 0.33  # the share of the quoted passage's keywords that must be in the sentence about a change
_ALL = 0.99  # of those keywords, allowing for rounding
_SHORTEST_LINE = 8  # characters; any file has a shorter line many times
_TRUNKS = ("", "main", "master", "develop", "trunk")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|[\n。]")


class _LastWord(NamedTuple):
    passages: Passages
    passage: int
    reason: str


class _Rewrite(NamedTuple):
    """One file's lines that a call removed and added, stripped of white space."""

    row: int
    name: str
    removed: set[str]
    added: set[str]


class LaterFinder:
    """Looks after one quoted passage, the best match of a leading hit."""

    def __init__(self, search: Search, ranking: Ranking, ordering: Ordering, quoted: Passages, passage: int) -> None:
        self._search, self._ranking, self._ordering, self._table = search, ranking, ordering, search.corpus.table
        self._row = int(quoted.rows[passage])
        self._key = int(self._table.conversation[self._row])
        # Squared, so that the rare words decide: a busy project has its common words in every conversation.
        squares = ranking.weighted.weights**2
        self._shares = squares / ((quoted.counts[passage] > 0) @ squares)
        self._allowed = ranking.searched.quotable & ~search.copies & ~search.corpus.titles

    def find(self) -> Later | None:
        if not (found := self._in_words() or self._in_edits()):
            return None
        passages, passage, reason = found
        conversations = self._search.corpus.conversations
        conversation = conversations[int(self._table.conversation[passages.rows[passage]])]
        excerpts = (passage_excerpt(passages, passage, passage),)
        return Later(short_id(conversations, conversation.id), conversation, excerpts, reason)

    def _in_words(self) -> _LastWord | None:
        """The latest of the best later passages, in the hit's conversation or in one that is tied to it."""
        context, table = self._ranking.context, self._table
        ties = {key: tie for key in set(context.keys.tolist()) if (tie := self._tie(key)) is not None}
        is_later = (table.time.take(context.rows) > table.time[self._row]) & ~_in_turn(context, self._row)
        is_spoken = (context.has_role(Role.USER) | context.is_last_reply) & ~context.subagent
        is_tied = self._search.corpus.among(ties).take(context.keys) & self._allowed.take(context.rows)
        passages = self._read_best(context.rows[is_later & is_spoken & is_tied], _MESSAGES_READ)
        topical = passages.wording_shares.mean(axis=0)
        side_by_side = passages.pair_scores / self._ranking.messages.scores.max()
        changing, repeating = dict[int, float](), dict[int, float]()
        for passage in np.flatnonzero((topical >= _ON_TOPIC) & (side_by_side >= _SIDE_BY_SIDE)).tolist():
            change = self._share_in_a_change(passages.text(passage))
            if passages.messages[int(passages.rows[passage])].undone:
                continue
            if change >= _IN_SENTENCE:
                changing[passage] = 2 * change + topical[passage] + side_by_side[passage]
            elif (passages.counts[passage] > 0) @ self._shares >= _ALL and topical[passage] >= 2 * _ON_TOPIC:
                repeating[passage] = topical[passage] + side_by_side[passage]
        # The words for a change are English. In any language, having all the keywords again is evidence too.
        if not (scores := changing or repeating):
            return None
        good = [passage for passage, score in scores.items() if score >= max(scores.values()) * _EQUALLY]
        last = max(good, key=lambda passage: (table.time[passages.rows[passage]], scores[passage]))
        return _LastWord(passages, last, ties[int(table.conversation[passages.rows[last]])])

    def _share_in_a_change(self, text: str) -> float:
        """The most of the keywords that any sentence has which speaks of a change."""
        sentences = (Folded(each) for each in _SENTENCE_BREAK.split(text) if SPEAKS_OF_CHANGE.search(each.lower()))
        return max(map(self._share_in, sentences), default=0)

    def _share_in(self, text: Folded) -> float:
        pairs = zip(self._ranking.weighted.matches, self._shares.tolist(), strict=True)
        return float(sum(share for match, share in pairs if any(map(text.starts, match.needles))))

    def _tie(self, key: int) -> str | None:
        """What ties a conversation to the hit: empty for the hit itself, and None if nothing does."""
        conversations, scores = self._search.corpus.conversations, self._ordering.parts["keywords"]
        hit, other = conversations[self._key], conversations[key]
        if key == self._key:
            return ""
        if other.continues == hit.id:
            return "which continues it"
        if other.automated or last_part(other.repository) != last_part(hit.repository):
            return None
        if other.branch == hit.branch and hit.branch not in _TRUNKS:
            return "on the same branch"
        return "in the same words" if scores[key] >= scores[self._key] * _NEARLY else None

    def _in_edits(self) -> _LastWord | None:
        """The end of the last turn that rewrote lines which the quoted turn had written."""
        corpus, context = self._search.corpus, self._context_of(self._row)
        in_turn = _in_turn(context, self._row)
        ended = self._table.time.take(context.rows[in_turn]).max(initial=0)
        written = list(self._rewrites(context.rows[in_turn & context.has_role(Role.CALL)]))
        touches = (each for name in {each.name for each in written} for each in self._search.storage.file_touches(name))
        project = last_part(corpus.conversations[self._key].repository)
        rows = corpus.find([each.message for each in touches if each.edited]) if written else context.rows[:0]
        rows = rows[self._allowed.take(rows) & (self._table.time.take(rows) > ended)]
        for later in sorted(self._rewrites(rows), key=lambda each: -int(self._table.time[each.row])):
            rewritten = [each for each in written if each.name == later.name and each.added & later.removed]
            other = corpus.conversations[int(self._table.conversation[later.row])]
            if rewritten and last_part(other.repository) == project:
                return self._end_of_turn(later.row, is_undoing=any(_undoes(later, each) for each in rewritten))
        return None

    def _rewrites(self, rows: Rows) -> Iterator[_Rewrite]:
        """The edits that were carried out, among those of the rows that have most of the query's words."""
        for row, call in self._read_best(rows, _EDITS_READ).messages.items():
            for edit in call.parts.edits if call.outcome in ("ok", "") and not call.undone else ():
                old, new = ({line.strip() for line in lines} for lines in changed_lines(edit))
                removed, added = (
                    {each for each in some if len(each) >= _SHORTEST_LINE} for some in (old - new, new - old)
                )
                yield _Rewrite(row, last_part(edit.path), removed, added)

    def _end_of_turn(self, edit: int, *, is_undoing: bool) -> _LastWord | None:
        """What the closing reply of an edit's turn says about the query. An edit that undoes one speaks for itself."""
        context = self._context_of(edit)
        passages = self._read_best(context.rows[_in_turn(context, edit) & context.is_last_reply], 1)
        if is_undoing and not passages.words.any():
            passages = self._read_best(np.array([edit]), 1)
        topical = passages.wording_shares.mean(axis=0)
        if not len(topical) or not (is_undoing or topical.max() >= _ON_TOPIC):
            return None
        reason = "which undid its edit" if is_undoing else "which rewrote its lines"
        return _LastWord(passages, int(topical.argmax()), reason)

    def _context_of(self, row: int) -> Context:
        """A context with this row's conversation in it, tool text included."""
        context = self._ranking.context
        if self._ranking.searched.scopes & TOOLS and (context.rows == row).any():
            return context
        corpus, ranking = self._search.corpus, self._ranking
        rows = corpus.rows_in([int(self._table.conversation[row])]) & self._allowed
        return Context(corpus, ranking.weighted, rows, ranking.messages.scores)

    def _read_best(self, rows: Rows, count: int) -> Passages:
        messages = self._ranking.messages
        rows = rows[messages.words.take(rows) > 0]
        return self._ranking.reader.read(rows.take(top(messages.scores.take(rows), count)))


def _in_turn(context: Context, row: int) -> Mask:
    """Over a context's messages: whether each is in the turn of this row."""
    turn = context.turns[context.rows == row]
    return np.asarray(context.turns == turn[0]) if len(turn) else np.zeros(len(context.rows), np.bool_)


def _undoes(later: _Rewrite, earlier: _Rewrite) -> bool:
    """Whether all that an edit added is removed again, and all that it removed is put back."""
    return (
        earlier.added <= later.removed and earlier.removed <= later.added and bool(earlier.removed or not later.added)
    )
