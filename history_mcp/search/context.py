"""The messages of a few conversations in order, to score each message together with those around it.

A remembered question shares its words with a prompt, a command, its error and the reply, and seldom with one of them.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from history_mcp.core.index import ROLE_CODES
from history_mcp.core.model import Role
from history_mcp.search.bm25 import MessageScores, Uses, WeightedQuery
from history_mcp.search.corpus import Corpus, Floats, Mask, Rows, changes, top

_FADING = 0.93  # what is left of a word's strength in the next message
_STEPS = (1, 2, 4, 8)  # taken one after another, they carry a word 15 messages each way
_MOST_MESSAGES = 4000  # of one conversation; of a longer one, only the stretches around its best matches are taken
_STRETCH = 50  # messages


class Context:
    """Arrays are over these messages, or over keywords and these messages."""

    def __init__(self, corpus: Corpus, weighted: WeightedQuery, rows: Mask, messages: MessageScores) -> None:
        """`rows` are the messages to take, from among those that were scored."""
        self._corpus, self._keyword_count, self._messages = corpus, len(weighted.matches), messages
        self.rows = _near_the_best(corpus, corpus.in_order(np.flatnonzero(rows)), messages.scores)
        self.keys = corpus.table.conversation.take(self.rows)
        self.subagent = corpus.table.subagent.take(self.rows)
        self._roles = corpus.table.role.take(self.rows)
        self.opens_thread = changes(self.keys) | changes(self.subagent)
        self._threads = np.cumsum(self.opens_thread)  # a conversation's subagents count as one thread

    @cached_property
    def counts(self) -> Floats:
        """How often each message has each keyword."""
        return self._spread(self._uses.counts)

    @cached_property
    def strengths(self) -> Floats:
        return self._spread(self._uses.strengths)

    @cached_property
    def nearby(self) -> Floats:
        """Each keyword's strength in each message or, fading with the distance, in a message near it."""
        # The threads are laid too far apart for a word to carry from one to the next.
        places = np.arange(len(self.rows)) + self._threads * sum(_STEPS)
        nearby, faded = np.zeros((2, places.max(initial=0) + 1, self._keyword_count), np.float32)
        nearby[places.take(self._uses.rows), self._uses.keywords] = self._uses.strengths
        for step in _STEPS:
            np.multiply(nearby, np.float32(_FADING**step), out=faded)
            np.maximum(nearby[step:], faded[:-step], out=nearby[step:])
            np.maximum(nearby[:-step], faded[step:], out=nearby[:-step])
        return np.asarray(nearby.take(places, axis=0).T)

    @cached_property
    def turns(self) -> Rows:
        """The number of each message's turn, from 0. A turn is a prompt and all that follows until the next."""
        return np.cumsum(self.opens_thread | self.has_role(Role.USER) | self.has_role(Role.TASK)) - 1

    @cached_property
    def is_last_reply(self) -> Mask:
        """Whether each message is Claude's last reply in its turn."""
        replies, is_last = np.flatnonzero(self.has_role(Role.ASSISTANT)), np.zeros(len(self.rows), np.bool_)
        is_last[replies[changes(self.turns.take(replies)[::-1])[::-1]]] = True
        return is_last

    def has_role(self, role: Role) -> Mask:
        return np.asarray(self._roles == ROLE_CODES[role])

    def earlier(self, values: Floats | Mask, step: int) -> Floats:
        """For each message, the value of the one `step` before it in its thread, or 0."""
        earlier = np.zeros(len(values), np.float32)
        earlier[step:] = values[:-step] * (self._threads[step:] == self._threads[:-step])
        return earlier

    def best(self, values: Floats) -> Floats:
        """Over conversations: the highest value among each one's messages."""
        return self._corpus.highest(self.keys, values)

    @cached_property
    def _uses(self) -> Uses:
        """The uses in these messages, with their places here for rows."""
        places = np.full(self._corpus.size, -1, np.int32)
        places[self.rows] = np.arange(len(self.rows))
        uses = self._messages.uses._replace(rows=places.take(self._messages.uses.rows))
        inside = np.flatnonzero(uses.rows >= 0)
        return Uses._make(column.take(inside) for column in uses)

    def _spread(self, values: Floats) -> Floats:
        """A value for each use, as an array over keywords and messages."""
        spread = np.zeros((self._keyword_count, len(self.rows)), np.float32)
        spread[self._uses.keywords, self._uses.rows] = values
        return spread


def _near_the_best(corpus: Corpus, rows: Rows, scores: Floats) -> Rows:
    """The rows, which are in order, less the parts of a very long conversation that are far from its best matches."""
    kept, starts = np.ones(len(rows), np.bool_), np.flatnonzero(changes(corpus.table.conversation.take(rows))).tolist()
    for start, end in pairwise([*starts, len(rows)]):
        if end - start > _MOST_MESSAGES:
            kept[start:end] = False
            for place in (start + top(scores.take(rows[start:end]), _MOST_MESSAGES // _STRETCH)).tolist():
                kept[max(place - _STRETCH // 2, start) : min(place + _STRETCH // 2, end)] = True
    return rows[kept]
