"""The pool's Readers and Recallers: one for each set of tenants, with all of its caches."""

import threading
from collections.abc import Collection
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING

from history_mcp.core.settings import Settings
from history_mcp.features.pool.database import PoolDatabase
from history_mcp.features.pool.meaning import PoolMeaning
from history_mcp.features.pool.pusher import Pusher
from history_mcp.features.pool.schema import PoolError
from history_mcp.features.pool.settings import PoolSettings, StoreKind
from history_mcp.features.pool.storage import PoolStorage
from history_mcp.library.reader import Reader
from history_mcp.store import Store
from history_mcp.vectors import open_embedder
from history_mcp.vectors.embedder import Embedder, Service

if TYPE_CHECKING:
    from history_mcp.features.memory.recall import Recaller

MOST_TENANT_SETS = 16


class PoolReader(Reader):
    """Answers as of the last `refresh`."""

    def __init__(self, pool: "Pool", tenants: tuple[str, ...]) -> None:
        self._pool, self.storage = pool, PoolStorage(pool.database, tenants, StoreKind.HISTORY)
        super().__init__(
            self.storage, self.storage, PoolMeaning(self.storage, pool.embedder), pool.settings, self._if_empty
        )

    def refresh(self) -> None:
        self.storage.refresh()
        missing = [tenant for tenant in self.storage.tenants if tenant not in self.storage.version.revisions]
        # The same words whether or not the tenant exists.
        if missing and (refused := set(missing) - set(self._pool.database.permitted(missing, writing=False))):
            raise PoolError(
                f"This server's login may not read the tenant {min(refused)}; name another tenant, or have the pool's "
                "administrator run `history-mcp pool grant`."
            )

    def recaller(self) -> "Recaller":
        """Over the same tenants' notes, facts and documents, as they are now."""
        storage, recaller = self._memory
        storage.refresh()
        return recaller

    @cached_property
    def _memory(self) -> tuple[PoolStorage, "Recaller"]:
        from history_mcp.features.memory.recall import Recaller

        storage = PoolStorage(self._pool.database, self.storage.tenants, StoreKind.MEMORY)
        return storage, Recaller(storage, storage, PoolMeaning(storage, self._pool.embedder), self._settings, tuple)

    def _if_empty(self) -> tuple[str, ...]:
        if self.storage.conversations():
            return ()
        names = ", ".join(self.storage.tenants)
        return (f"This server answers from a pool, which has nothing for {names}; `history-mcp push` sends a history.",)


class Pool:
    """Safe to share between threads."""

    def __init__(self, settings: Settings, options: PoolSettings, embedding_service: Service | None = None) -> None:
        self._embedding_service = embedding_service
        self.settings, self.options, self.database = settings, options, PoolDatabase(options)
        self._lock = threading.Lock()
        self._readers: dict[tuple[str, ...], PoolReader] = {}  # the least recently used first
        self._embedder: Embedder | None = None

    def reader(self, tenants: Collection[str]) -> PoolReader:
        """Call its `refresh` before each answer."""
        names = tuple(sorted(set(tenants)))
        with self._lock:
            known = self._readers.pop(names, None)
            reader = self._readers[names] = known or PoolReader(self, names)
            if len(self._readers) > MOST_TENANT_SETS:
                del self._readers[next(iter(self._readers))]
        return reader

    def push_memory(self) -> None:
        """Send this machine's notes now, so that what was just remembered can be recalled. Vectors follow later."""
        from history_mcp.features.memory.scan import STORE_NAME

        with closing(Store(self.settings.home / STORE_NAME)) as store:
            for _ in Pusher(self.database, self.options, store, StoreKind.MEMORY).push():
                pass

    def embedder(self) -> Embedder | None:
        """Asks again while there is none, since the model may be fetched beside a running server."""
        self._embedder = self._embedder or open_embedder(self.settings, self._embedding_service)
        return self._embedder
