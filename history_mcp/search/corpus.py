"""One snapshot of the index beside the conversations that may be seen, as arrays."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.index import ROLE_CODES, Prefetching, Snapshot
from history_mcp.core.model import CLAUDES_WORDS, TOOL_TEXT, Conversation, Role

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Bits = NDArray[np.uint64]  # one for each of a query's keywords
Value = TypeVar("Value", bound=np.generic)

OWN, ASSISTANT, TOOLS = 1, 2, 4  # scopes, as bits: the person's own words, Claude's words, and tool text
K1, B = 1.2, 0.75  # BM25's constants
PARAGRAPH_TERMS = 150  # words within so many terms of one another count as standing together
_SHORT_PROMPT, _SHORT_MESSAGE = 400, 100  # terms
_PRIOR_MESSAGES = 20  # a guess at the mean length counts as so many messages


def by_role(values: Mapping[Role, float]) -> NDArray[np.float32]:
    """An array that gives a role's value when it is indexed with that role's code."""
    table = np.zeros(len(ROLE_CODES) + 1, np.float32)
    for role, value in values.items():
        table[ROLE_CODES[role]] = value
    return table


_SCOPE_OF = by_role({r: TOOLS if r in TOOL_TEXT else ASSISTANT if r in CLAUDES_WORDS else OWN for r in Role})


# How much a message's use of a word makes that word common. A word that is in every file dump is still rare.
_COMMONNESS = by_role({role: 0.05 if role in TOOL_TEXT else 1 for role in Role})


class Corpus:
    """An array "over rows" has an item for each message of the snapshot.

    One "over conversations" is indexed by a conversation's key.
    """

    def __init__(self, snapshot: Snapshot, conversations: Mapping[int, Conversation]) -> None:
        self.snapshot, self.conversations = snapshot, conversations
        self.table = table = snapshot.table
        self._remote = snapshot if isinstance(snapshot, Prefetching) else None
        self.size = len(table.message)
        self.key_count = max(int(table.conversation.max(initial=0)), max(conversations, default=0)) + 1
        # A conversation's rows come in a few runs, which is quicker to go by than row by row.
        self._runs = np.flatnonzero(changes(table.conversation))
        self._run_keys, self._run_lengths = table.conversation.take(self._runs), np.diff(self._runs, append=self.size)
        self.visible = self.rows_of(self.among(conversations))
        self.automated = self.among(key for key, each in conversations.items() if each.automated)
        self.scope = _SCOPE_OF.astype(np.uint8).take(table.role)
        self.titles = self.has_role(Role.TITLE)
        # Whether the words of a message can be taken to belong together.
        self.short: Mask = table.length <= np.where(self.scope == OWN, _SHORT_PROMPT, _SHORT_MESSAGE)
        self.damping = self._message_damping()
        self.commonness = _COMMONNESS.take(table.role) * self.visible
        self.total_commonness = float(self.commonness.sum())
        self._repeated, self._repeats = self._find_repeats()
        prose = self.in_order(np.flatnonzero(self.visible & (self.scope != TOOLS)))
        self.prose_terms = np.bincount(table.conversation.take(prose), table.length.take(prose), self.key_count)
        self.prose_offset = self._prose_offsets(prose)

    def expect(self, terms: Iterable[str]) -> None:
        """Name terms that are about to be looked up, so that a remote index can fetch them in one trip."""
        if self._remote:
            self._remote.prefetch(terms)

    def among(self, keys: Iterable[int] | NDArray[np.integer[Any]]) -> Mask:
        """Over conversations: whether each is one of these."""
        chosen = np.zeros(self.key_count, np.bool_)
        chosen[keys if isinstance(keys, np.ndarray) else [key for key in keys if key < self.key_count]] = True
        return chosen

    def conversations_with(self, rows: Rows | Mask) -> Mask:
        """Over conversations: whether each has one of these rows."""
        if rows.dtype == np.bool_ and self.size:
            return self.among(self._run_keys[np.logical_or.reduceat(rows, self._runs)])
        return self.among(self.table.conversation[rows])

    def highest(self, keys: NDArray[np.integer[Any]], values: Floats) -> Floats:
        """Over conversations: the highest of each one's values, or 0."""
        highest = np.zeros(self.key_count, values.dtype)
        np.maximum.at(highest, keys, values)
        return highest

    def rows_of(self, conversations: NDArray[Value]) -> NDArray[Value]:
        """Over rows: the value that each message's conversation has."""
        return conversations.take(self._run_keys).repeat(self._run_lengths)

    def rows_in(self, keys: Iterable[int]) -> Mask:
        """Over rows: whether each message is in one of these conversations."""
        return self.rows_of(self.among(keys))

    def in_scope(self, scopes: int) -> Mask:
        return (self.scope & scopes).astype(np.bool_)

    def has_role(self, role: Role) -> Mask:
        return np.asarray(self.table.role == ROLE_CODES[role])

    def mask(self, *rows: Rows) -> Mask:
        chosen = np.zeros(self.size, np.bool_)
        for some in rows:
            chosen[some] = True
        return chosen

    def find(self, messages: Collection[int]) -> Rows:
        """The rows of those messages that are indexed."""
        return np.flatnonzero(one_of(self.table.message, messages))

    def in_order(self, rows: Rows) -> Rows:
        """The rows by conversation, each conversation's main thread before its subagents, in the order of writing."""
        columns = (self.table.message, self.table.subagent, self.table.conversation)
        return rows.take(np.lexsort([column.take(rows) for column in columns]))

    def copies(self, among: Mask) -> Mask:
        """Over rows: the messages that an earlier conversation has too, both being `among` these rows."""
        kept = among.take(self._repeated)
        rows, repeats = self._repeated[kept], self._repeats[kept]
        firsts = np.maximum.accumulate(np.where(changes(repeats), np.arange(len(rows)), 0))
        return self.mask(rows[self.table.conversation.take(rows) != self.table.conversation.take(rows.take(firsts))])

    def _find_repeats(self) -> tuple[Rows, NDArray[np.int64]]:
        """The rows that share their identity with another, and that identity; the earliest conversation first."""
        identities = self.table.identity
        order = np.argsort(identities)
        same = np.flatnonzero(~changes(identities.take(order)))
        rows = np.flatnonzero(self.mask(order.take(same), order.take(same - 1)) & self.visible)
        # A copy often keeps the original's times, and then it is the one that goes on longer.
        involved = (self.conversations[key] for key in np.flatnonzero(self.conversations_with(rows)).tolist())
        oldest_first = [each.key for each in sorted(involved, key=lambda each: (each.started, each.ended, each.id))]
        ages = np.zeros(self.key_count, np.intp)
        ages[oldest_first] = np.arange(len(oldest_first))
        rows = rows.take(np.lexsort((ages.take(self.table.conversation.take(rows)), identities.take(rows))))
        return rows, identities.take(rows)

    def _message_damping(self) -> Floats:
        """Prose is measured against the usual prose, and tool text against the usual tool text."""
        lengths, is_tool = self.table.length.astype(np.float32), self.scope == TOOLS
        usual = [_usual(lengths[self.visible & some], 50) for some in (~is_tool, is_tool)]
        return damping(lengths / np.array(usual, np.float32).take(is_tool))

    def _prose_offsets(self, prose: Rows) -> NDArray[np.int64]:
        """Over rows: where each prose message starts, in terms, if all are laid end to end.

        Thinking counts as no terms, and conversations lie too far apart for their words to stand together.
        """
        lengths = self.table.length.take(prose).astype(np.int64) * ~self.has_role(Role.THINKING).take(prose)
        gaps = changes(self.table.conversation.take(prose)) * (PARAGRAPH_TERMS + 1)
        offsets = np.zeros(self.size, np.int64)
        offsets[prose] = np.cumsum(lengths + gaps) - lengths
        return offsets


def damping(relative_lengths: Floats) -> Floats:
    """BM25's term for the length of a text, given as a multiple of the usual length."""
    return np.asarray(K1 * (1 - B + B * relative_lengths), np.float32)


def one_of(values: NDArray[np.int64], wanted: Iterable[int]) -> Mask:
    """As np.isin, which would add the import of numpy.ma to a search from the shell."""
    ordered = np.sort(np.fromiter(wanted, np.int64))
    if not len(ordered):
        return np.zeros(len(values), np.bool_)
    return np.asarray(ordered.take(np.searchsorted(ordered, values), mode="clip") == values)


def top(values: Floats, count: int) -> Rows:
    """The positions of the highest values, the highest first."""
    best = np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))
    return best.take(np.argsort(-values.take(best), kind="stable"))


def times_seen(keys: NDArray[np.integer[Any]]) -> Rows:
    """For each key, how many times it has come before."""
    order = np.argsort(keys, kind="stable")
    before = np.empty(len(keys), np.intp)
    before[order] = np.arange(len(keys)) - np.searchsorted(keys.take(order), keys.take(order))
    return before


def changes(values: NDArray[Any]) -> Mask:
    """Whether each value differs from the one before it. The first does."""
    changes = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes


def _usual(lengths: NDArray[Any], guess: int) -> float:
    """The mean length. In a history of a few lines that would be chance, so it starts from a guess."""
    return float((lengths.sum() + guess * _PRIOR_MESSAGES) / (len(lengths) + _PRIOR_MESSAGES))
