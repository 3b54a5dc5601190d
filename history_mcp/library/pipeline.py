"""One store with all that is derived from it: its indexer, its index and its vectors.

The index and the vectors bring numpy, and are loaded when first used. Many servers are never asked to search.
"""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from history_mcp.core.errors import DamagedIndexError, HistoryError
from history_mcp.core.results import Progress
from history_mcp.core.settings import Settings
from history_mcp.core.shell import our_command
from history_mcp.indexer import waiting
from history_mcp.indexer.indexer import Indexer
from history_mcp.indexer.syncer import Syncer
from history_mcp.store import Store

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from history_mcp.core.index import Postings, Similarities, Snapshot
    from history_mcp.keywords.local import LocalIndex
    from history_mcp.vectors import Vectors
    from history_mcp.vectors.embedder import Service

_DAMAGE_REPORT_SECONDS = 5.0
_RETRY_SECONDS = 60.0


class Pipeline:
    """Implements Index and Meaning. A damaged index answers as an empty one while it is built again."""

    def __init__(self, store: Store, syncer: Syncer, settings: Settings, embedding_service: "Service | None") -> None:
        self.store = store
        self.settings = settings
        self._embedding_service = embedding_service
        self.indexer = Indexer(store, syncer, self.settings, self._wake_jobs, lambda: self.vectors.purge())
        self._jobs = [_BackgroundJob(self._embed_while_holder)]
        self._embedding = threading.Lock()
        self._opening = threading.Lock()  # questions that arrive together must share what they load
        self._vectors: Vectors | None = None
        self._index: tuple[Path, LocalIndex] | None = None
        self._guarded: _GuardedSnapshot | None = None
        self._damage_seen = -_DAMAGE_REPORT_SECONDS

    @property
    def vectors(self) -> "Vectors":
        from history_mcp.vectors import Vectors

        with self._opening:
            self._vectors = self._vectors or Vectors(self.settings, self.store, self._embedding_service)
            return self._vectors

    def similar(self, query: str, snapshot: "Snapshot", allowed: "NDArray[np.bool_]") -> "Similarities | None":
        return None if self._is_meaning_off() else self.vectors.similar(query, snapshot, allowed)

    def snapshot(self) -> "Snapshot":
        try:
            latest = self._local_index().snapshot()
        except DamagedIndexError:
            self._report_damage()
            return _GuardedSnapshot(_no_index(), self._report_damage)
        guarded = self._guarded
        if guarded is None or guarded.inner is not latest:
            guarded = self._guarded = _GuardedSnapshot(latest, self._report_damage)
        return guarded

    def lag(self) -> int:
        """Messages that are stored but not yet indexed."""
        return self._local_index().lag(self.store.feed)

    def follow_with(self, job: Callable[[], Iterator[Progress]]) -> None:
        """Run a further job after each indexing, while this process watches and holds the lock."""
        self._jobs.append(_BackgroundJob(job))

    def refresh(self, *, rebuild: bool, timeout: float | None, on_progress: Callable[[Progress], None] | None) -> bool:
        start = time.monotonic()
        if not waiting.refresh(self.indexer, rebuild=rebuild, timeout=timeout, on_progress=on_progress):
            return False
        for progress in self._embed():
            if on_progress:
                on_progress(progress)
            if timeout is not None and time.monotonic() - start > timeout:
                return False
        return True

    def catch_up(self, timeout: float | None, on_progress: Callable[[Progress], None] | None = None) -> bool:
        return waiting.catch_up(self.indexer, timeout, on_progress)

    def await_index(self, patience: float | None, on_progress: Callable[[Progress], None] | None = None) -> None:
        """Catch up. Another process's work is waited for only `patience` seconds; our own is always finished."""
        if self.catch_up(patience, on_progress) or self.indexer.failure:
            return
        if self.state()[0] in (None, os.getpid()):
            self.catch_up(None, on_progress)

    def state(self) -> tuple[int | None, Progress | None, str]:
        """The pid of the lock's holder, how far indexing is, and why it fails."""
        note = self.indexer.holder()
        progress, error = self.indexer.progress, self.indexer.error
        if note is None:
            return None, progress, error
        return note.pid, note.progress or progress, error or note.trouble()

    def notices(self) -> tuple[str, ...]:
        holder, progress, error = self.state()
        found = []
        if error:
            found.append(f"Indexing is failing, so recent messages may be missing. {error}")
        elif progress:
            found.append(_describe(progress))
        elif time.monotonic() - self._damage_seen < 1:
            found.append("The index was damaged and is being built again; results may be incomplete.")
        elif holder is None and (lag := self.lag()):
            found.append(f"{lag:,} messages are not yet indexed; run `{our_command('index')}`.")
        return tuple(found)

    def close(self) -> None:
        self.indexer.close()
        for job in self._jobs:
            job.close()
        if self._vectors:
            self._vectors.close()
        self.store.close()

    def _is_meaning_off(self) -> bool:
        """Decided without importing the code for vectors, which is optional."""
        settings = self.settings
        if settings.semantic == "auto" and not self._embedding_service and not self._vectors:
            return settings.is_hub_model and not os.path.exists(settings.model_folder)  # noqa: PTH110 - never raises
        return settings.semantic == "off"

    def _local_index(self) -> "LocalIndex":
        from history_mcp.keywords.local import LocalIndex

        folder = self.indexer.folder
        with self._opening:
            if self._index is None or self._index[0] != folder:
                self._index = (folder, LocalIndex(folder))
            return self._index[1]

    def _report_damage(self) -> None:
        now = time.monotonic()
        if now - self._damage_seen > _DAMAGE_REPORT_SECONDS:
            self._damage_seen = now
            with suppress(HistoryError):  # the indexer's own failure is the one to show
                self.store.requests.ask(self.indexer.folder, rebuild=True)
                self.indexer.request_scan()

    def _wake_jobs(self) -> None:
        for job in self._jobs if self.indexer.watching else ():
            job.wake()

    def _embed(self) -> Iterator[Progress]:
        if self._is_meaning_off():
            return
        with self._embedding:
            yield from self.vectors.fill(self.snapshot())

    def _embed_while_holder(self) -> Iterator[Progress]:
        for progress in self._embed():
            if not self.indexer.is_holder:
                return
            yield progress


class _GuardedSnapshot:
    def __init__(self, inner: "Snapshot", report_damage: Callable[[], None]) -> None:
        self.inner, self._report_damage = inner, report_damage
        self.table = inner.table

    def postings(self, term: str) -> "Postings":
        try:
            return self.inner.postings(term)
        except DamagedIndexError:
            self._report_damage()
        return _no_index().postings(term)

    def terms(self, prefix: str) -> Collection[str]:
        try:
            return self.inner.terms(prefix)
        except DamagedIndexError:
            self._report_damage()
        return ()


def _no_index() -> "Snapshot":
    from history_mcp.keywords.batches import NO_MESSAGES
    from history_mcp.keywords.local import LocalSnapshot

    return LocalSnapshot(NO_MESSAGES, [])


def _describe(progress: Progress) -> str:
    share = f"{min(100 * progress.done // progress.total, 99)}%" if progress.total else ""
    if progress.stage == "reading":
        far = f" ({share} of the new transcripts read, newest first)" if share else ""
        return f"The index is still being built{far}; results may be incomplete."
    return f"The index is still being built ({share or '0%'} indexed, your own words first); results may be incomplete."


class _BackgroundJob:
    """Runs a job in a thread of its own. Waking it during a run restarts it, so new text is first."""

    def __init__(self, job: Callable[[], Iterator[Progress]], *, restart_after: int = 50) -> None:
        self._job, self._restart_after = job, restart_after
        self._woken, self._stop = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="background", daemon=True)

    def wake(self) -> None:
        self._woken.set()
        if self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._woken.set()
        if self._thread.ident is not None:
            self._thread.join(0.5)

    def _run(self) -> None:
        while not self._stop.is_set():
            self._woken.clear()
            try:
                for step, _ in enumerate(self._job()):
                    if self._stop.is_set() or (self._woken.is_set() and step >= self._restart_after):
                        break
            except (HistoryError, OSError):  # each job keeps its own failure, for `status`
                self._stop.wait(_RETRY_SECONDS)
            else:
                if not self._stop.is_set():
                    self._woken.wait()
