"""Pushing one store to the pool. Each step commits its rows and the store's position together."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

import orjson

from history_mcp.core.errors import StoreError
from history_mcp.core.model import stable_hash
from history_mcp.core.results import Progress
from history_mcp.features.pool.database import PoolDatabase
from history_mcp.features.pool.merger import Merger
from history_mcp.features.pool.outbox import LocalConversation, Outbox, PushPosition
from history_mcp.features.pool.schema import Session
from history_mcp.features.pool.settings import PoolSettings, StoreKind
from history_mcp.features.pool.stores import StoreRow
from history_mcp.features.pool.upgrading import upgrade_one
from history_mcp.features.pool.vector_sender import VectorSender
from history_mcp.features.pool.writer import writing
from history_mcp.indexer.repositories import repository_of
from history_mcp.indexer.workers import Workers
from history_mcp.store import Store
from history_mcp.vectors import MeaningError, Vectors

_CHANGES_A_STEP = 100
_REMOVALS_A_STEP = 5000


class _PushStep(NamedTuple):
    store: int
    reached: PushPosition
    added: int
    began_again: bool
    is_last: bool


class Pusher:
    """Any number of processes may push one store at once. Raises HistoryError."""

    def __init__(
        self,
        database: PoolDatabase,
        options: PoolSettings,
        store: Store,
        kind: StoreKind,
        vectors: Vectors | None = None,
    ) -> None:
        self._database, self._options, self._kind = database, options, kind
        self._outbox = Outbox(store)
        self._senders: dict[str, VectorSender] = {}  # by tenant
        self._vectors = vectors
        self.added_messages = self.added_vectors = 0

    def version(self) -> object:
        """A value that changes whenever the store does."""
        return self._outbox.store.id, self._outbox.head()

    def push(self, *, removals_only: bool = False) -> Iterator[Progress]:
        """Push everything but vectors. The push may be abandoned at any yield."""
        head = self._outbox.head()
        with Workers(1) as workers:
            for tenant in self._tenants():
                work = partial(self._step, tenant, workers, removals_only)
                while True:
                    step = self._database.run([tenant], work)
                    self.added_messages += step.added
                    if tenant not in self._senders or step.began_again:
                        self._senders[tenant] = VectorSender(self._database, tenant, self._kind, step.store)
                    yield Progress("pushing", min(step.reached.message, head.message), head.message)
                    if step.is_last:
                        break
        self._database.require(self._options.destinations, writing=True)  # after the permitted ones have been pushed

    def push_vectors(self) -> Iterator[Progress]:
        """Push the vectors that are ready for the pushed messages. With nothing new, the pool is not contacted."""
        if self._vectors is None:
            return
        with suppress(MeaningError):  # embedding reports its own failures, and messages must not wait for it
            for sender in self._senders.values():
                for count, progress in sender.send(self._vectors, self.version()):
                    self.added_vectors += count
                    yield progress

    def forget_what_was_sent(self) -> None:
        """Look again for missing vectors at the next push: the pool may have been restored from a backup."""
        self._senders = {}

    def unsent(self, tenant: str) -> tuple[int, bool]:
        """How many messages wait for a tenant, and whether any other change does."""
        query = "SELECT message, removal, revision, routing FROM stores WHERE machine = %s AND local_id = %s"
        found = self._database.fetch([tenant], query, (self._options.machine, self._outbox.store.id))
        *counters, routing = found[0] if found else (0, 0, 0, self._routing)
        counts = self._outbox.counts_after(counters[0])
        waiting = sum(counts[each.key] for each in self._wanted(self._outbox.conversations(counts), tenant))
        return waiting, PushPosition(*counters) != self._outbox.head() or routing != self._routing

    @property
    def _routing(self) -> int:
        return stable_hash(self._options.routing + self._outbox.describe_left_alone())

    def _wanted(self, conversations: list[LocalConversation], tenant: str) -> list[LocalConversation]:
        left_alone = self._outbox.left_alone()
        return [
            each
            for each in conversations
            if each.started is not None and each.key not in left_alone and self._tenant_of(each) == tenant
        ]

    def _tenant_of(self, conversation: LocalConversation) -> str | None:
        labels = conversation.labels
        paths, folder = [labels.project, labels.repository], labels.folder
        if self._kind is StoreKind.MEMORY:
            item = orjson.loads(labels.attributes)
            path = PurePath(item.get("path", ""))
            folder = path.parent.parent.name if labels.name.startswith("claude:") else ""
            # One of Claude Code's own notes has its folder's name for a project, once the transcripts are gone.
            paths = [labels.project, repository_of(labels.project)] if labels.project not in ("", folder) else []
            if item.get("kind") == "document":
                paths.append(str(path))
        elif labels.name.endswith("-rescued"):
            return None  # its id and project are lost, so it may be in the pool already, or have been excluded
        return self._options.tenant_of(self._kind, paths, folder, conversation.visited)

    def _tenants(self) -> list[str]:
        """The tenants to push to, and those pushed to before, from which conversations may have to be withdrawn."""
        writable = self._database.permitted(None, writing=True)
        query = "SELECT DISTINCT tenant FROM stores WHERE local_id = %s OR (machine = %s AND home = %s)"
        store = self._outbox.store
        earlier = self._database.fetch(writable, query, (store.id, self._options.machine, self._outbox.home))
        permitted = self._database.permitted(self._options.destinations, writing=True)
        return list(dict.fromkeys([*(tenant for (tenant,) in earlier), *permitted]))

    def _step(self, tenant: str, workers: Workers, removals_only: bool, sql: Session) -> _PushStep:
        """Changes to conversations go first, so that forgetting never waits behind a backlog."""
        outbox, added = self._outbox, 0
        with writing(sql, tenant, self._kind, workers) as writer:
            local_id, store = outbox.store.id, StoreRow(writer, outbox, self._options.machine, self._routing)
            merger = Merger(writer, outbox, store)
            head, (message, removal, revision) = outbox.head(), store.position
            if revision < head.revision:
                changed = outbox.changed(revision, head.revision, _CHANGES_A_STEP)
                message = self._push_changes(merger, tenant, changed, message)
                revision = changed[-1].revision if len(changed) >= _CHANGES_A_STEP else head.revision
            began_again = message < store.position.message or not message
            if revision == head.revision and removal < head.removal:
                through = min(removal + _REMOVALS_A_STEP, head.removal)
                merger.release(outbox.store.feed.removed(removal, through))
                removal = through
            has_sent_changes = (removal, revision) == (head.removal, head.revision)
            if has_sent_changes and message < head.message and not removals_only:
                messages, message = outbox.next_messages(message, head.message)
                conversations = outbox.conversations({each.conversation for each in messages})
                added = merger.add(self._wanted(conversations, tenant), messages)
            store.save(reached := PushPosition(message, removal, revision))
            is_last = has_sent_changes and (removals_only or message == head.message)
            if not removals_only and is_last:
                is_last = not (writer.renew_analysis() or (self._kind is StoreKind.HISTORY and upgrade_one(writer)))
            if outbox.store.id != local_id:
                raise StoreError("The store was replaced while it was being pushed; push again.")
        return _PushStep(store.id, reached, added, began_again, is_last)

    def _push_changes(self, merger: Merger, tenant: str, changed: list[LocalConversation], message: int) -> int:
        """Push changes to conversations. Returns the id to push on from, lowered if a skipped one is now wanted."""
        merger.note_forgotten(changed)
        live = [each for each in changed if each.started is not None]
        pooled, left_alone = merger.find(live), self._outbox.left_alone()
        for each in live:
            # Another account may push to another tenant, so only an exclusion withdraws its conversations.
            destination = self._tenant_of(each)
            if each.key in pooled and destination != tenant and not (destination and each.key in left_alone):
                merger.withdraw(pooled[each.key])
        wanted = merger.admitted(self._wanted(live, tenant), pooled)
        bounds = [self._outbox.id_bounds(each.key, message) for each in wanted]
        sent = merger.claimed([id for ids in bounds for id in ids])
        for each in wanted:
            if each.key in pooled:
                merger.update(each, pooled[each.key])
        return min([message, *(ids[0] - 1 for ids in bounds if not all(id in sent for id in ids))])
