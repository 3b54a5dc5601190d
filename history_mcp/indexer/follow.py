"""Keeping an index in step with its store. Only the process that holds the index's lock does this."""

from bisect import bisect
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.errors import DamagedIndexError, StoreError
from history_mcp.core.heap import release_free_memory
from history_mcp.core.model import OWN_WORDS
from history_mcp.core.results import Progress
from history_mcp.core.settings import make_private_folder
from history_mcp.core.shell import our_command
from history_mcp.indexer.workers import Workers
from history_mcp.keywords.batches import (
    BATCH_CHARS,
    MESSAGE_CHARS,
    commit,
    live_rows,
    read_table,
    write_batch,
)
from history_mcp.keywords.local import lag_of
from history_mcp.keywords.manifest import (
    ROLE_GROUPS,
    Contents,
    IndexedBatch,
    Manifest,
    check_files,
    decode_manifest,
    read_contents,
    sweep,
)
from history_mcp.keywords.merging import next_merge
from history_mcp.store import Store
from history_mcp.store.feed import Feed, Head, StoredMessage

_PLANNED_MESSAGES = 20_000  # asked of the store at a time
_FETCHED_CHARS = 500_000  # of text held at a time
_FETCHED_MESSAGES = 200
_IN_PROCESS_CHARS = 300_000  # less text is not worth sending to a worker
_SHORT_MESSAGE_TERMS = 10_000
_OWN_WORDS = ROLE_GROUPS.index(OWN_WORDS)


class _BatchJob(NamedTuple):
    """One batch to write, in this process or in a worker."""

    store_path: Path
    store_id: str
    folder: Path
    ids: NDArray[np.int64]
    size: int
    fetches: list[int]  # the places in `ids` at which to fetch more text


class _PlannedBatch(NamedTuple):
    """A stretch of one role group that becomes one batch and one commit."""

    through: int
    job: _BatchJob


class Follower:
    """An index that is missing, unreadable or ahead of its store is begun again. Writing raises OSError."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._feed, self._folder = store, store.feed, folder
        self._contents: Contents | None = None
        self._manifest = Manifest()
        self._replaced_batches: tuple[IndexedBatch, ...] | None = None  # during a rebuild, what readers still search
        self._has_written = False
        self._sweeps = 0
        self._load()

    def catch_up(self, workers: Workers) -> Iterator[Progress]:
        """Index what the store holds now, the person's own words first. It may be abandoned at any yield."""
        head = self._apply_removals()
        done, total = 0, self.lag()
        for group in range(len(ROLE_GROUPS)):
            for count in self._follow(group, head.message, workers):
                done += count
                yield Progress("indexing", done, max(done, total))
        if self._replaced_batches is not None:
            self._replaced_batches = None
            self._publish(self._manifest)
            self._sweep()

    def index_own_words(self) -> None:
        """Index the person's new words at once. No file is deleted, so a paused `catch_up` keeps its workers' files."""
        make_private_folder(self._folder)
        for step in list(self._plan(_OWN_WORDS, self._feed.head().message)):
            self._swap([], _write_from(self._feed, step.job), self._advanced(_OWN_WORDS, step.through))

    def rebuild(self) -> None:
        """Have the next catch-up index everything anew. Readers keep the present index until that is complete."""
        if self._replaced_batches is None and self._manifest.batches:
            self._replaced_batches = self._manifest.batches
        self._manifest = Manifest()

    def _follow(self, group: int, through: int, workers: Workers) -> Iterator[int]:
        """Index one role group up to a message's id. Yields how many messages each commit adds."""
        while steps := list(self._plan(group, through)):
            self._prepare_folder()
            with closing(self._write([step.job for step in steps], workers)) as batches:
                for step, batch in zip(steps, batches, strict=True):
                    self._swap([], batch, self._advanced(group, step.through))
                    sweeps = self._sweeps
                    yield len(step.job.ids)
                    if (self._manifest.followed[group], self._sweeps) != (step.through, sweeps):
                        break  # other work was done meanwhile, which covered the next steps or removed their files
        if self._manifest.followed[group] < through:  # it had nothing new; the next commit records that
            self._manifest = self._advanced(group, through)

    def _advanced(self, group: int, through: int) -> Manifest:
        followed = tuple(through if each == group else old for each, old in enumerate(self._manifest.followed))
        return self._manifest._replace(followed=followed)

    def lag(self) -> int:
        return lag_of(self._manifest, self._feed)

    def tidy(self, *, idle: bool) -> bool:
        """One bounded merge, if any is due; larger ones only when idle. True if there is more to do."""
        self._notice_changes()
        if merged := next_merge(self._manifest.batches, idle=idle):
            # In a process of its own, unless it is small, so that it neither slows searches nor swells the server.
            with Workers(1) as workers:
                self._rewrite([merged], workers)
        if next_merge(self._manifest.batches, idle=idle):
            return True
        if self._has_written:
            self._has_written = False
            release_free_memory()
        return False

    def purge(self, workers: Workers) -> None:
        """Leave no byte of a removed message's terms in the folder."""
        self._apply_removals()
        self._rewrite([[batch] for batch in self._manifest.batches if batch.deleted], workers)
        self._sweep(at_once=True)

    def verify(self) -> None:
        """Read every byte of the index. Raises DamagedIndexError."""
        for batch in decode_manifest(self._folder, read_contents(self._folder)).batches:
            check_files(self._folder, batch, thorough=True)

    def reset(self) -> None:
        """Empty the index. Files that are not the index's own, such as the lock, stay."""
        self._contents, self._manifest, self._replaced_batches = None, Manifest(), None
        if self._folder.is_dir():
            self._publish(self._manifest)
            self._sweep()

    def close(self) -> None:
        """Delete the files that an abandoned catch-up left.

        If this fails, the next process to take the lock does it.
        """
        with suppress(OSError, DamagedIndexError):
            if read_contents(self._folder) == self._contents:
                self._sweep()

    def _load(self) -> None:
        try:
            self._contents, self._replaced_batches = read_contents(self._folder), None
            self._manifest = decode_manifest(self._folder, self._contents)
            for batch in self._manifest.batches:
                check_files(self._folder, batch, thorough=False)
            if self._matches_store():
                self._sweep()
                return
        except DamagedIndexError:
            pass
        self.reset()

    def _matches_store(self) -> bool:
        """A store put back from a backup is behind its index, or has since given the same ids to other messages."""
        if self._is_ahead_of(self._feed.head()):
            return False
        if not self._manifest.batches:
            return True
        table = read_table(self._folder, max(self._manifest.batches, key=lambda batch: batch.highest))
        rows = np.flatnonzero(table.length < _SHORT_MESSAGE_TERMS)[-3:]
        indexed = dict(zip(table.message[rows].tolist(), table.identity[rows].tolist(), strict=True))
        return all(indexed[each.message] == each.identity for each in self._feed.messages(indexed))

    def _is_ahead_of(self, head: Head) -> bool:
        return max(self._manifest.followed) > head.message or self._manifest.removal > head.removal

    def _notice_changes(self) -> None:
        """Load the index again if its folder was deleted or damaged while this process ran."""
        with suppress(DamagedIndexError):
            if read_contents(self._folder) == self._contents:
                return
        self._load()

    def _apply_removals(self) -> Head:
        """Mark removed messages as deleted, and return the store's counters as of then.

        Later removals are found by the next call.
        """
        self._notice_changes()
        if self._is_ahead_of(head := self._feed.head()):
            self.reset()
        if not self._manifest.batches:
            self._manifest = self._manifest._replace(removal=head.removal)
        elif head.removal > self._manifest.removal:
            removed = np.array(self._feed.removed(self._manifest.removal, head.removal), np.int64)
            marked = [self._without(batch, removed) for batch in self._manifest.batches]
            kept = tuple(batch for batch in marked if len(batch.deleted) < batch.rows)
            self._publish(self._manifest._replace(removal=head.removal, batches=kept))
            self._sweep()
        return head

    def _without(self, batch: IndexedBatch, removed: NDArray[np.int64]) -> IndexedBatch:
        if not ((removed >= batch.lowest) & (removed <= batch.highest)).any():
            return batch
        gone = np.isin(read_table(self._folder, batch).message, removed) | ~live_rows(batch)
        return batch._replace(deleted=np.flatnonzero(gone).tolist())

    def _plan(self, group: int, through: int) -> Iterator[_PlannedBatch]:
        ids: list[int] = []
        fetches, size, unfetched = [0], 0, 0
        for message, chars in self._sizes(group, through):
            if ids and size + chars + MESSAGE_CHARS > BATCH_CHARS:
                yield _PlannedBatch(ids[-1], self._job(ids, size, fetches))
                ids, fetches, size, unfetched = [], [0], 0, 0
            elif unfetched + chars > _FETCHED_CHARS and ids:
                fetches.append(len(ids))
                unfetched = 0
            ids.append(message)
            size += chars + MESSAGE_CHARS
            unfetched += chars + MESSAGE_CHARS
        if ids:
            yield _PlannedBatch(through, self._job(ids, size, fetches))

    def _sizes(self, group: int, through: int) -> Iterator[tuple[int, int]]:
        after = self._manifest.followed[group]
        while after < through and (sizes := self._feed.sizes(after, through, ROLE_GROUPS[group], _PLANNED_MESSAGES)):
            yield from sizes
            after = sizes[-1][0] if len(sizes) == _PLANNED_MESSAGES else through

    def _job(self, ids: Iterable[int], size: int, fetches: Iterable[int]) -> _BatchJob:
        ordered = np.sort(np.fromiter(ids, np.int64))
        return _BatchJob(self._store.path, self._store.id, self._folder, ordered, size, list(fetches))

    def _rewrite(self, merges: list[list[IndexedBatch]], workers: Workers) -> None:
        """Replace each list by one batch, by indexing its live messages again from the store."""
        self._prepare_folder()
        jobs = []
        for merged in merges:
            ids = np.concatenate([read_table(self._folder, batch).message[live_rows(batch)] for batch in merged])
            jobs.append(self._job(ids, sum(batch.live_size for batch in merged), range(0, len(ids), _FETCHED_MESSAGES)))
        for merged, batch in zip(merges, self._write(jobs, workers), strict=True):
            self._swap(merged, batch, self._manifest)
        self._sweep()

    def _write(self, jobs: list[_BatchJob], workers: Workers) -> Generator[IndexedBatch | None, None, None]:
        """Small jobs at the front are done here and at once, rather than wait for a worker to start."""
        sizes = list(accumulate(job.size for job in jobs))
        inline = bisect(sizes, _IN_PROCESS_CHARS) if workers.count else len(jobs)
        yield from (_write_from(self._feed, job) for job in jobs[:inline])
        if jobs[inline:]:
            yield from workers.map(_write_in_worker, jobs[inline:])

    def _prepare_folder(self) -> None:
        make_private_folder(self._folder)
        self._sweep()

    def _swap(self, old: list[IndexedBatch], new: IndexedBatch | None, manifest: Manifest) -> None:
        names = {batch.name for batch in old}
        kept = tuple(batch for batch in manifest.batches if batch.name not in names)
        self._publish(manifest._replace(batches=(*kept, new) if new else kept))

    def _publish(self, manifest: Manifest) -> None:
        if self._replaced_batches is None:
            self._contents = commit(self._folder, manifest)
        self._manifest, self._has_written = manifest, True

    def _sweep(self, *, at_once: bool = False) -> None:
        self._sweeps += 1
        sweep(self._folder, Manifest(batches=self._manifest.batches + (self._replaced_batches or ())), at_once=at_once)


def _write_in_worker(job: _BatchJob) -> IndexedBatch | None:
    store = Store(job.store_path)
    try:
        if store.id != job.store_id:
            raise StoreError(
                f"{job.store_path} was replaced while it was being indexed; run `{our_command('index')}` again."
            )
        return _write_from(store.feed, job)
    finally:
        store.close()


def _write_from(feed: Feed, job: _BatchJob) -> IndexedBatch | None:
    def messages() -> Iterator[StoredMessage]:
        for ids in np.split(job.ids, job.fetches[1:]):
            yield from feed.messages(ids.tolist())

    return write_batch(job.folder, messages())
