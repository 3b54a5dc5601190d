"""What a follower (an index, the vectors, a pool) reads from the store to keep up with it.

A message whose text or number changes gets a new id, and ids only grow. So a follower needs to remember only the last
id and the last removal that it has seen.
"""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from history_mcp.core.model import Role


class Head(NamedTuple):
    """The store's change counters. Neither ever goes down."""

    message: int
    removal: int


class StoredMessage(NamedTuple):
    """A message as followers take it."""

    message: int
    conversation: int
    agent: str
    number: int
    role: Role
    time: int  # milliseconds since the epoch
    text_hash: int
    identity: int
    tool: str
    text: str


class Feed(Protocol):
    def head(self) -> Head: ...

    def sizes(self, after: int, through: int, roles: Collection[Role], limit: int) -> list[tuple[int, int]]:
        """(id, characters) of the first messages with these roles in a range of ids, without reading any text."""
        ...

    def messages(self, ids: Collection[int]) -> list[StoredMessage]:
        """Those of the messages that still exist, by rising id."""
        ...

    def removed(self, after: int, through: int) -> list[int]:
        """Ids of the messages deleted in a range of the removal counter. A follower may never have seen some."""
        ...
