"""What an indexer needs from whatever fills its store."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from history_mcp.core.results import Progress
from history_mcp.indexer.workers import Workers


class Syncer(Protocol):
    """Keeps a store equal to files: transcripts, or notes and documents. Only the indexer's thread calls it."""

    def roots(self) -> Sequence[Path]:
        """The folders to watch. They need not exist."""
        ...

    def fingerprint(self) -> str:
        """Equal in two processes if either can do the other's syncing."""
        ...

    def due(self) -> Collection[str] | None:
        """Asked each tick: paths to look at again although no event came, or None for all."""
        ...

    def sync(
        self, paths: Collection[str] | None, *, thorough: bool, workers_for: Callable[[int], Workers]
    ) -> Iterator[Progress]:
        """Bring the store up to date with these paths, or with all. It may be abandoned at any yield.

        `thorough` is for start-up and `index`. `workers_for` gives the workers that suit a job of so many bytes.
        """
        ...

    def sync_recent(self, since_ns: int) -> None:
        """Store a few small changes that were made since a time. It is called between the steps of a long job."""
        return
