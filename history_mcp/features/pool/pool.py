"""The pool as this machine uses it: pushing, reading, and what `status` and `forget` say."""

import threading
from collections.abc import Collection

from history_mcp.core.errors import HistoryError
from history_mcp.core.text import counted
from history_mcp.features.base import Host
from history_mcp.features.memory.feature import MemoryFeature
from history_mcp.features.pool.admin import Admin
from history_mcp.features.pool.database import PoolDatabase
from history_mcp.features.pool.outbox import Outbox
from history_mcp.features.pool.pusher import Pusher
from history_mcp.features.pool.reader import PoolReader
from history_mcp.features.pool.settings import PoolSettings, StoreKind
from history_mcp.features.pool.storage import PoolStorage
from history_mcp.library.pipeline import Pipeline
from history_mcp.vectors import open_embedder
from history_mcp.vectors.embedder import Embedder

MOST_TENANT_SETS = 16


class Pool:
    """Safe to share between threads. Raises HistoryError."""

    def __init__(self, host: Host, options: PoolSettings) -> None:
        self._host, self.options, self.database = host, options, PoolDatabase(options)
        self.admin = Admin(self.database)
        self._lock = threading.Lock()
        self._readers: dict[tuple[str, ...], PoolReader] = {}  # the least recently used first
        self._embedder: Embedder | None = None

    def reader(self, tenants: Collection[str]) -> PoolReader:
        """Each set of tenants has a reader with caches of its own. Call its `refresh` before each answer."""
        names = tuple(sorted(set(tenants)))
        with self._lock:
            if not (reader := self._readers.pop(names, None)):
                history, memory = (PoolStorage(self.database, names, kind, self._hidden_ids) for kind in StoreKind)
                reader = PoolReader(history, memory, self._open_embedder, self._host.settings)
            self._readers[names] = reader
            if len(self._readers) > MOST_TENANT_SETS:
                del self._readers[next(iter(self._readers))]
        return reader

    def pusher(self, pipeline: Pipeline) -> Pusher:
        return Pusher(self.database, self.options, pipeline.store, StoreKind.of(pipeline), pipeline.vectors)

    def push_memory(self) -> None:
        """Send this machine's notes now, so that what was just remembered can be recalled. Vectors follow later."""
        if pipeline := self._pipeline(StoreKind.MEMORY):
            list(self.pusher(pipeline).push())

    def push_forgetting(self) -> str:
        """Send what was just forgotten, ahead of anything else that waits. Returns what to tell the user."""
        list(self.pusher(self._host.history_pipeline).push(removals_only=True))
        return (
            f"It is also out of the pool at {self.database.label} (tenant {', '.join(self.options.destinations)}). "
            "Other machines keep their own copies until it is forgotten there too."
        )

    def describe(self) -> str:
        """What goes where, and how much of it is waiting."""
        options = self.options
        what = "conversations, notes, documents" if options.push_memory else "conversations"
        when = "while `serve` or `watch` runs" if options.push else "only by `push`"
        said = [f"masked {what} and their vectors go to {self.database.label} as {options.machine}, {when}."]
        if options.serve:
            said.append("Servers answer from the pool.")
        try:
            permitted = self.database.permitted(options.destinations, writing=True)
            for tenant in options.destinations:
                progress = self._progress(tenant) if tenant in permitted else "this login may not push to it"
                said.append(f"Tenant {tenant}: {progress}.")
        except HistoryError as error:
            said.append(str(error))
        return " ".join(said)

    def check(self) -> None:
        """Raises PoolError if the pool is down, or if the login may not do what the settings ask."""
        self.database.require(self.options.destinations if self.options.push else (), writing=True)
        self.database.require(self.options.read_tenants if self.options.serve else (), writing=False)

    def close(self) -> None:
        self.database.close()

    def _progress(self, tenant: str) -> str:
        messages, has_changes = self.pusher(self._host.history_pipeline).unsent(tenant)
        progress = "changes not yet pushed" if has_changes else "up to date"
        if messages:
            progress = f"{counted(messages, 'message')} not yet pushed"
        if (memory := self._pipeline(StoreKind.MEMORY)) and (sections := self.pusher(memory).unsent(tenant)[0]):
            progress += f"; {counted(sections, 'section')} of notes and documents not yet pushed"
        return progress

    def _pipeline(self, kind: StoreKind) -> Pipeline | None:
        if kind is StoreKind.HISTORY:
            return self._host.history_pipeline
        return next(iter(self._host.feature(MemoryFeature).pipelines()), None)

    def _hidden_ids(self, kind: StoreKind) -> frozenset[str]:
        """What another account on this machine has pushed must not come back to this one through the pool."""
        pipeline = self._pipeline(kind)
        return Outbox(pipeline.store).other_accounts_ids() if pipeline else frozenset()

    def _open_embedder(self) -> Embedder | None:
        """Asks again while there is none, since the model may be downloaded while the server runs."""
        self._embedder = self._embedder or open_embedder(self._host.settings, self._host.embedding_service())
        return self._embedder
