"""Searching and reading the history and the memory of one set of tenants."""

from collections.abc import Callable

from history_mcp.core.settings import Settings
from history_mcp.features.memory.recall import Recaller
from history_mcp.features.pool.meaning import PoolMeaning
from history_mcp.features.pool.storage import PoolStorage
from history_mcp.library.reader import Reader
from history_mcp.vectors.embedder import Embedder


class PoolReader(Reader):
    """Answers as of the last `refresh`."""

    def __init__(
        self, history: PoolStorage, memory: PoolStorage, embedder: Callable[[], Embedder | None], settings: Settings
    ) -> None:
        self.storage, self._memory = history, memory
        self._recaller = Recaller(memory, memory, PoolMeaning(memory, embedder), settings, tuple)
        super().__init__(history, history, PoolMeaning(history, embedder), settings, self._notice_if_empty)

    def refresh(self) -> None:
        self.storage.refresh()
        if missing := [tenant for tenant in self.storage.tenants if tenant not in self.storage.version.revisions]:
            self.storage.database.require(missing, writing=False)

    def recaller(self) -> Recaller:
        """For the same tenants' notes, facts and documents, as they are now."""
        self._memory.refresh()
        return self._recaller

    def _notice_if_empty(self) -> tuple[str, ...]:
        if self.storage.conversations():
            return ()
        names = ", ".join(self.storage.tenants)
        return (f"This server answers from a pool, which has nothing for {names}; `history-mcp push` sends a history.",)
