"""Search by meaning over one store."""

import threading
import time
from collections.abc import Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.errors import HistoryError
from history_mcp.core.index import MessageTable, Similarities, Snapshot
from history_mcp.core.model import stable_hash
from history_mcp.core.results import Progress
from history_mcp.core.settings import Settings
from history_mcp.core.shell import our_command
from history_mcp.store import Store
from history_mcp.vectors.chunks import EMBEDDED_ROLES
from history_mcp.vectors.embedder import Embedder, MeaningError, Service, in_background
from history_mcp.vectors.file import (
    FORMAT_1_SUFFIX,
    SUFFIX,
    DamagedVectorsError,
    VectorFile,
    delete,
    file_name,
    upgrade,
)
from history_mcp.vectors.model import describe_download, describe_off, fetch_model, may_fetch_unasked, open_embedder
from history_mcp.vectors.table import VectorTable, no_similarities
from history_mcp.vectors.writer import VectorWriter

_STEP_SECONDS = 0.25
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2.0, 600.0
_CLOSE_SECONDS = 2.0
_MESSAGES_A_READ = 500


class _OpenModel(NamedTuple):
    """Searching and filling have a connection each, so that neither waits for the other."""

    embedder: Embedder
    table: VectorTable
    writer: VectorWriter


class _Failure(NamedTuple):
    message: str
    pause: float
    retry_at: float


class Vectors:
    """Implements Meaning. Safe to share between threads, though only one at a time may `fill`."""

    def __init__(self, settings: Settings, store: Store, service: Service | None = None) -> None:
        self._settings, self._store, self._service = settings, store, service
        self._folder = _folder_of(settings, store.path)
        self._opened: _OpenModel | None = None
        self._lock = threading.RLock()
        self._job: Future[Any] | None = None
        self._failure: _Failure | None = None
        self._last_query: tuple[str, NDArray[np.float32]] | None = None

    def similar(self, query: str, snapshot: Snapshot, allowed: NDArray[np.bool_]) -> Similarities | None:
        try:
            model = self._open_model()
            return None if model is None else self._similar(model, query, snapshot.table, allowed)
        except MeaningError as error:
            return no_similarities(f"Searched by keywords only. {error}")

    def fill(self, snapshot: Snapshot) -> Iterator[Progress]:
        """Embed what is missing. A step takes a quarter of a second at most, and any step may be the last taken.

        Raises HistoryError. After a failure it raises the same again, without trying, for a pause that doubles.
        """
        if self._failure and time.monotonic() < self._failure.retry_at:
            raise MeaningError(self._failure.message)
        try:
            try:
                yield from self._fill(snapshot.table)
            except DamagedVectorsError:
                yield from self._fill(snapshot.table)
        except HistoryError as error:
            pause = min(2 * self._failure.pause, _LONGEST_PAUSE_SECONDS) if self._failure else _FIRST_PAUSE_SECONDS
            self._failure = _Failure(str(error), pause, time.monotonic() + pause)
            raise
        self._failure = None

    def purge(self) -> None:
        """Remove every byte of the vectors of texts that the store no longer holds, whichever model made them."""
        for path in list(self._folder.glob(f"*{FORMAT_1_SUFFIX}")):
            upgrade(path)
        for path in self._folder.glob("*.sqlite3"):
            if path.name.endswith(SUFFIX):
                with closing(VectorFile(path)) as file, suppress(DamagedVectorsError):
                    file.keep_only(self._stored_text_hashes)
            else:
                delete(path)  # of another version, whose rows we cannot read

    def describe(self) -> str:
        """One line for `status`."""
        try:
            model = self._open_model()
            if model is None:
                return f"off. {self._failure.message}" if self._failure else describe_off(self._settings)
            count = model.table.file.count()
            line = f"on: {model.embedder.description}; {count:,} text{'' if count == 1 else 's'} embedded"
        except MeaningError as error:
            return f"not working. {self._failure.message if self._failure else error}"
        return f"{line}; paused. {self._failure.message}" if self._failure else line

    def model_name(self) -> str | None:
        """Names the space that this store's vectors are in. None when off. Raises MeaningError."""
        model = self._open_model()
        return model.embedder.name if model else None

    def stored(self, text_hashes: Collection[int]) -> dict[int, NDArray[np.void]]:
        """The chunks (`file.chunk_type`) of those texts that have been embedded. Raises MeaningError."""
        model = self._open_model()
        return model.table.file.get(text_hashes) if model else {}

    def close(self) -> None:
        if model := self._opened:
            model.embedder.close()
        if self._job:
            wait([self._job], _CLOSE_SECONDS)
        with self._lock:
            if self._opened:
                self._opened.table.file.close()
                self._opened.writer.file.close()
            self._opened = self._last_query = self._job = None

    def _open_model(self) -> _OpenModel | None:
        """While there is no model, each call looks for one, since `setup` may fetch it beside a running server."""
        with self._lock:
            if self._opened is None and (embedder := open_embedder(self._settings, self._service)):
                path = self._folder / file_name(embedder.name)
                self._opened = _OpenModel(
                    embedder, VectorTable(VectorFile(path)), VectorWriter(VectorFile(path), self._store, embedder)
                )
            return self._opened

    def _similar(
        self, model: _OpenModel, query: str, messages: MessageTable, allowed: NDArray[np.bool_]
    ) -> Similarities:
        with self._lock:
            model.table.refresh()
            embedded, total = model.table.coverage(messages, allowed)
        notice = self._partial_notice(embedded, total)
        if not embedded or not query.strip():
            return no_similarities(notice)
        vector = self._query_vector(model.embedder, query)
        with self._lock:
            if not model.table.state.dimensions:
                return no_similarities(notice)
            model.table.file.check_dimensions(model.table.state, len(vector))
            return model.table.score(vector, messages, allowed)._replace(notice=notice)

    def _partial_notice(self, embedded: int, total: int) -> str:
        # The last few messages of a live conversation are nearly always still to do; that is no news.
        if 100 * embedded >= 99 * total:
            return ""
        step = (
            self._failure.message if self._failure else f"A running server or `{our_command('index')}` adds the rest."
        )
        return f"Search by meaning covers {100 * embedded // total}% of the messages so far. {step}"

    def _query_vector(self, embedder: Embedder, query: str) -> NDArray[np.float32]:
        """The last vector is kept, since a next page or another filter brings the same query."""
        last = self._last_query
        if last is None or last[0] != query:
            vector = embedder.embed_query(query)
            last = self._last_query = (query, vector / (np.linalg.norm(vector) or np.float32(1)))
        return last[1]

    def _fill(self, messages: MessageTable) -> Iterator[Progress]:
        waiting = Progress("embedding", 0, len(messages.role))
        yield from self._finish_job(waiting)
        if not self._service and may_fetch_unasked(self._settings) and describe_download(self._settings):
            self._job = in_background(partial(fetch_model, self._settings))
            yield from self._finish_job(waiting)
        if (model := self._open_model()) is None:
            return
        if any(self._folder.glob(f"*{FORMAT_1_SUFFIX}")):
            self._job = in_background(self.purge)
            yield from self._finish_job(waiting)
        rows, total = model.writer.missing(messages)
        while len(rows):
            model.embedder.load()
            job = self._job = in_background(partial(model.writer.embed_first, messages, rows))
            yield from self._finish_job(Progress("embedding", total - len(rows), total))
            rows, self._failure = rows[job.result() :], None
            yield Progress("embedding", total - len(rows), total)

    def _finish_job(self, progress: Progress) -> Iterator[Progress]:
        """The job outlives a `fill` that is abandoned, so no work is lost or paid for twice."""
        while job := self._job:
            if wait([job], _STEP_SECONDS).done:
                self._job = None
                job.result()
            else:
                yield progress

    def _stored_text_hashes(self) -> NDArray[np.int64]:
        feed = self._store.feed
        text_hashes: list[int] = []
        after, through = 0, feed.head().message
        while sizes := feed.sizes(after, through, EMBEDDED_ROLES, _MESSAGES_A_READ):
            text_hashes += [stored.text_hash for stored in feed.messages([message for message, _ in sizes])]
            after = sizes[-1][0]
        return np.array(text_hashes, np.int64)


def _folder_of(settings: Settings, store: Path) -> Path:
    """By the store's place and not its id, so that a store made again keeps its vectors, and can still purge them."""
    place = store.relative_to(settings.data) if store.is_relative_to(settings.data) else store
    name = store.stem if len(place.parts) == 1 else f"{store.stem}-{stable_hash(place.as_posix()) % 2**32:08x}"
    return settings.data / "vectors" / name
