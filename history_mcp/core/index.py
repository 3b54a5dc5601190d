"""What search needs from an index, whether it is the local one or the pool's.

An index only maps terms to messages. Everything else that ranking needs to know of a message is in one table of
numbers, so filters and scores are array operations over all matches, and every index ranks alike.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.model import Role

ROLE_CODES = {role: code for code, role in enumerate(Role, start=1)}


class MessageTable(NamedTuple):
    """Parallel columns, one row a live message, in no stated order."""

    message: NDArray[np.int64]  # the message's id in the store
    conversation: NDArray[np.int32]  # the conversation's key
    time: NDArray[np.uint32]  # seconds since the epoch
    role: NDArray[np.uint8]  # from ROLE_CODES
    subagent: NDArray[np.bool_]
    length: NDArray[np.uint32]  # in terms
    text_hash: NDArray[np.int64]  # of the text; vectors are kept by it
    identity: NDArray[np.int64]  # equal for a message and its copies in resumed conversations


class Postings(NamedTuple):
    """Where a term occurs: distinct rows of `MessageTable`, in no stated order, and how often in each."""

    rows: NDArray[np.intp]
    counts: NDArray[np.float32]


class Snapshot(Protocol):
    """An index at one commit. It never changes, and is safe to share between threads."""

    @property
    def table(self) -> MessageTable: ...

    def postings(self, term: str) -> Postings: ...

    def terms(self, prefix: str) -> Collection[str]:
        """The indexed terms that start with a non-empty prefix. Some may have no live message left."""
        ...


@runtime_checkable
class Prefetching(Protocol):
    """A snapshot for which each look-up is a trip to a server."""

    def prefetch(self, terms: Iterable[str]) -> None: ...


class Index(Protocol):
    def snapshot(self) -> Snapshot:
        """The latest commit; the same object until the next one. An index not yet built is empty.

        Raises DamagedIndexError, as may the snapshot's methods.
        """
        ...


class Similarities(NamedTuple):
    """How close messages are to a query in meaning, each by its best chunk of text."""

    rows: NDArray[np.intp]  # the allowed rows that have vectors so far
    scores: NDArray[np.float32]  # cosine
    offsets: NDArray[np.int32]  # where that chunk starts in the message's text
    notice: str = ""  # for the user, when vectors are partial or the model failed
    # Rows that an approximate search passed over, as further away than `rows`.
    far: NDArray[np.intp] = np.empty(0, np.intp)


class Meaning(Protocol):
    def similar(self, query: str, snapshot: Snapshot, allowed: NDArray[np.bool_]) -> Similarities | None:
        """None when search by meaning is off. A failure gives no rows and a notice, never an exception."""
        ...
