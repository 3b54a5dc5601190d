"""Finding a later message on a hit's topic, so that an answer that was later reversed is not taken as final.

There are two kinds of evidence. A later prompt or closing reply speaks of a change, in a sentence with the query's
words; or a later edit rewrote lines that the quoted turn had written. Without either, nothing is shown, since a later
mention of the topic need not be a change.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from history_mcp.core.model import Role
from history_mcp.core.paths import last_part
from history_mcp.keywords.analysis import joined, stem
from history_mcp.search.changes import UPKEEP, names_in, sentences, tells_of_change
from history_mcp.search.context import Context
from history_mcp.search.corpus import TOOLS, Mask, Rows, one_of, top
from history_mcp.search.excerpts import passage_excerpt
from history_mcp.search.ids import short_id
from history_mcp.search.locate import Folded
from history_mcp.search.order import Ordering
from history_mcp.search.passages import Passages, changed_lines
from history_mcp.search.rank import Ranking
from history_mcp.search.results import Later
from history_mcp.search.select import Search

_RELATED_READ, _OTHERS_READ, _EDITS_READ = 10, 3, 6  # messages
_SAME_TOPIC_SCORE = 0.78  # of the hit's score: a conversation that scores so much is on the same topic
_NEAR_BEST_SCORE = 0.9  # of the best later passage's score: among such passages, the latest is shown
_LEAST_QUERY_SHARE = 0.3  # of each wording's keywords (the query and `also`), on average, in a later passage
_LEAST_PAIR_SCORE = 0.2  # a later passage's score for adjacent keywords, as a share of the best message's score
_LEAST_SENTENCE_SHARE = 0.33  # the share of the quoted passage's keywords that must be in the sentence about a change
_LEAST_UNRELATED_SHARE = 0.55  # in place of the last three, in an unrelated conversation (see `_relation`)
_LEAST_SHARE_WITH_NAME = 0.15  # the share that is enough in a sentence which also has a rare name from the hit
_RARE_NAME, _FEW_CONVERSATIONS = 0.02, 4  # a name in at most this share of conversations, or so many, is rare
_SHORTEST_LINE = 8  # characters; a shorter line, such as a closing brace, is too common to identify an edit
_SAME_WORDS = "in the same words"
_MAIN_BRANCHES = ("", "main", "master", "develop", "trunk")


class _LaterPassage(NamedTuple):
    passages: Passages
    passage: int
    reason: str


class _LineEdit(NamedTuple):
    """One file's lines that a call removed and added, stripped of white space."""

    row: int
    name: str
    removed: set[str]
    added: set[str]


class LaterFinder:
    """Finds what was said or edited later about one quoted passage, which is the best match of a top hit."""

    def __init__(self, search: Search, ranking: Ranking, ordering: Ordering, quoted: Passages, said: list[int]) -> None:
        """`said` is that passage and, if it is a prompt, the reply to it."""
        passage, self._said = said[0], "\n".join(map(quoted.text, said))
        self._search, self._ranking, self._ordering, self._table = search, ranking, ordering, search.corpus.table
        self._row = int(quoted.rows[passage])
        self._key = int(self._table.conversation[self._row])
        # Squared, so that the rare words decide: a busy project has its common words in every conversation.
        squares = ranking.weighted.weights**2
        self._shares = squares / ((quoted.counts[passage] > 0) @ squares)
        self._allowed = ranking.searched.quotable & ~search.copies & ~search.corpus.titles

    def find(self) -> Later | None:
        if not (found := self._find_in_prose() or self._find_in_edits()):
            return None
        passages, passage, reason = found
        conversations = self._search.corpus.conversations
        conversation = conversations[int(self._table.conversation[passages.rows[passage]])]
        excerpts = (passage_excerpt(passages, passage, passage),)
        return Later(short_id(conversations, conversation.id), conversation, excerpts, reason)

    def _find_in_prose(self) -> _LaterPassage | None:
        """The latest of the best later passages that tell of a change, in the hit's project."""
        context, table, corpus = self._ranking.context, self._table, self._search.corpus
        keys = np.flatnonzero(corpus.among(context.keys)).tolist()
        relations = {key: relation for key in keys if (relation := self._relation(key)) is not None}
        is_later = (table.time.take(context.rows) > table.time[self._row]) & ~_in_turn(context, self._row)
        is_prompt_or_reply = (context.has_role(Role.USER) | context.is_last_reply) & ~context.subagent
        rows = context.rows[is_later & is_prompt_or_reply & self._allowed.take(context.rows)]
        related = rows[corpus.among(relations).take(table.conversation.take(rows))]
        others = corpus.among(key for key in keys if key not in relations and self._is_in_project(key))
        for some, count in ((related, _RELATED_READ), (rows[others.take(table.conversation.take(rows))], _OTHERS_READ)):
            passages = self._read_best(some, count)
            if scores := self._changes(passages, is_related=some is related):
                good = [
                    passage for passage, score in scores.items() if score >= max(scores.values()) * _NEAR_BEST_SCORE
                ]
                last = max(good, key=lambda passage: (table.time[passages.rows[passage]], scores[passage]))
                return _LaterPassage(
                    passages, last, relations.get(int(table.conversation[passages.rows[last]]), _SAME_WORDS)
                )
        return None

    def _changes(self, passages: Passages, *, is_related: bool) -> dict[int, float]:
        """The passages that tell of a change on the hit's topic, each with a score."""
        query_shares = passages.wording_shares.mean(axis=0)
        side_by_side = passages.pair_scores / self._ranking.messages.scores.max()
        is_on_topic = (query_shares >= (_LEAST_QUERY_SHARE if is_related else _LEAST_UNRELATED_SHARE)) & (
            side_by_side >= _LEAST_PAIR_SCORE
        )
        scores = dict[int, float]()
        for passage in np.flatnonzero(passages.words).tolist():
            if passages.messages[int(passages.rows[passage])].undone:
                continue
            text, least = passages.text(passage), _LEAST_SENTENCE_SHARE if is_related else _LEAST_UNRELATED_SHARE
            # A reversal often names what was chosen, "Redis", and has few of the question's words.
            for sentence in sentences(text) if is_on_topic[passage] or any(n in text for n in self._names) else ():
                names = [name for name in self._names if name in sentence]
                if not (is_on_topic[passage] or names) or not self._is_change(sentence):
                    continue
                share = self._share_in(Folded(sentence))
                is_named = share >= _LEAST_SHARE_WITH_NAME and any(map(self._is_rare, names))
                if is_named or (is_on_topic[passage] and share >= least):
                    scores[passage] = max(
                        scores.get(passage, 0), 2 * share + query_shares[passage] + side_by_side[passage]
                    )
        return scores

    def _is_change(self, sentence: str) -> bool:
        is_upkeep = UPKEEP.search(sentence.lower()) and not UPKEEP.search(self._wordings)
        return not is_upkeep and tells_of_change(sentence, self._said)

    @cached_property
    def _wordings(self) -> str:
        return " ".join([self._search.request.query, *self._search.request.wordings]).lower()

    @cached_property
    def _names(self) -> set[str]:
        """The names that the hit gives beside the query's words, and the query lacks."""
        named = (each for each in sentences(self._said) if any(names_in(each)))
        on_topic = (each for each in named if self._share_in(Folded(each)) >= _LEAST_SENTENCE_SHARE)
        query = self._search.request.query.lower()
        return {name for each in on_topic for name in names_in(each) if name.lower() not in query}

    def _is_rare(self, name: str) -> bool:
        corpus = self._search.corpus
        holders = corpus.conversations_with(corpus.snapshot.postings(stem(joined(name))).rows).sum()
        return bool(holders <= max(len(corpus.conversations) * _RARE_NAME, _FEW_CONVERSATIONS))

    def _share_in(self, text: Folded) -> float:
        pairs = zip(self._ranking.weighted.matches, self._shares.tolist(), strict=True)
        return float(sum(share for match, share in pairs if any(map(text.starts, match.needles))))

    def _relation(self, key: int) -> str | None:
        """How a conversation is related to the hit, in words: empty for the hit itself, and None if it is unrelated."""
        conversations, scores = self._search.corpus.conversations, self._ordering.parts["keywords"]
        hit, other = conversations[self._key], conversations[key]
        if key == self._key:
            return ""
        if other.continues == hit.id:
            return "which continues it"
        if not self._is_in_project(key):
            return None
        if other.branch == hit.branch and hit.branch not in _MAIN_BRANCHES:
            return "on the same branch"
        return _SAME_WORDS if scores[key] >= scores[self._key] * _SAME_TOPIC_SCORE else None

    def _is_in_project(self, key: int) -> bool:
        """Whether a person held this conversation in the hit's project."""
        hit, other = self._search.corpus.conversations[self._key], self._search.corpus.conversations[key]
        return not other.automated and last_part(other.repository) == last_part(hit.repository)

    def _find_in_edits(self) -> _LaterPassage | None:
        """The end of the last turn that rewrote lines which the quoted turn had written."""
        corpus, context = self._search.corpus, self._context_of(self._row)
        in_turn = _in_turn(context, self._row)
        ended = self._table.time.take(context.rows[in_turn]).max(initial=0)
        written = [each for each in self._line_edits(context.rows[in_turn & context.has_role(Role.CALL)]) if each.added]
        if not written:
            return None
        touches = (each for name in {each.name for each in written} for each in self._search.storage.file_touches(name))
        project = last_part(corpus.conversations[self._key].repository)
        rows = np.flatnonzero(self._allowed & corpus.has_role(Role.CALL) & (self._table.time > ended))
        rows = rows.compress(self._ranking.messages.words.take(rows) > 0)
        rows = rows[one_of(self._table.message.take(rows), (each.message for each in touches if each.edited))]
        for later in sorted(self._line_edits(rows), key=lambda each: -int(self._table.time[each.row])):
            rewritten = [each for each in written if each.name == later.name and each.added & later.removed]
            other = corpus.conversations[int(self._table.conversation[later.row])]
            if rewritten and last_part(other.repository) == project:
                return self._end_of_turn(later.row, is_undoing=any(_undoes(later, each) for each in rewritten))
        return None

    def _line_edits(self, rows: Rows) -> Iterator[_LineEdit]:
        """The edits that were carried out, among those of the rows that have most of the query's words."""
        rows = self._best(rows, _EDITS_READ)
        row_of = dict(zip(self._table.message.take(rows).tolist(), rows.tolist(), strict=True))
        for id, call in self._search.storage.messages(row_of).items() if row_of else ():
            for edit in call.parts.edits if call.outcome in ("ok", "") and not call.undone else ():
                old, new = ({line.strip() for line in lines} for lines in changed_lines(edit))
                removed, added = (
                    {each for each in some if len(each) >= _SHORTEST_LINE} for some in (old - new, new - old)
                )
                yield _LineEdit(row_of[id], last_part(edit.path), removed, added)

    def _end_of_turn(self, edit: int, *, is_undoing: bool) -> _LaterPassage | None:
        """The best passage of the last reply in an edit's turn.

        If the edit undoes another and the reply has no keyword, the edit itself is quoted.
        """
        context = self._context_of(edit)
        passages = self._read_best(context.rows[_in_turn(context, edit) & context.is_last_reply], 1)
        if is_undoing and not passages.words.any():
            passages = self._read_best(np.array([edit]), 1)
        query_shares = passages.wording_shares.mean(axis=0)
        if not len(query_shares) or not (is_undoing or query_shares.max() >= _LEAST_QUERY_SHARE):
            return None
        reason = "which undid its edit" if is_undoing else "which rewrote its lines"
        return _LaterPassage(passages, int(query_shares.argmax()), reason)

    def _context_of(self, row: int) -> Context:
        """A context with this row's conversation in it, tool text included."""
        context = self._ranking.context
        if self._ranking.searched.scopes & TOOLS and (context.rows == row).any():
            return context
        corpus, ranking = self._search.corpus, self._ranking
        rows = corpus.rows_in([int(self._table.conversation[row])]) & self._allowed
        return Context(corpus, ranking.weighted, rows, ranking.messages)

    def _read_best(self, rows: Rows, count: int) -> Passages:
        return self._ranking.reader.read(self._best(rows, count))

    def _best(self, rows: Rows, count: int) -> Rows:
        messages = self._ranking.messages
        rows = rows[messages.words.take(rows) > 0]
        return rows.take(top(messages.scores.take(rows), count))


def _in_turn(context: Context, row: int) -> Mask:
    """Over a context's messages: whether each is in the turn of this row."""
    turn = context.turns[context.rows == row]
    return np.asarray(context.turns == turn[0]) if len(turn) else np.zeros(len(context.rows), np.bool_)


def _undoes(later: _LineEdit, earlier: _LineEdit) -> bool:
    """Whether all that an edit added is removed again, and all that it removed is put back."""
    return (
        earlier.added <= later.removed and earlier.removed <= later.added and bool(earlier.removed or not later.added)
    )
