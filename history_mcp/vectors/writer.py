"""Embedding the texts that have no vectors yet."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.index import MessageTable
from history_mcp.store import Store
from history_mcp.vectors.chunks import split
from history_mcp.vectors.embedder import Embedder, MeaningError, RefusedTextError
from history_mcp.vectors.file import FilePosition, VectorFile, pack
from history_mcp.vectors.table import prose_rows

_TEXTS_A_READ = 16
_PLAIN_TEXT = "hello"


class VectorWriter:
    """Adds vectors to one file. Not safe to share between threads."""

    def __init__(self, file: VectorFile, store: Store, embedder: Embedder) -> None:
        self.file, self._embedder = file, embedder
        self._feed, self._storage = store.feed, store.storage
        self._state = FilePosition()
        self._embedded = np.empty(0, np.int64)  # text hashes, sorted

    def missing(self, table: MessageTable) -> tuple[NDArray[np.intp], int]:
        """A row for each text without vectors, newest first; and the number of texts."""
        rows = prose_rows(table)
        total = len(rows)
        rows = rows[~self._is_embedded(table.text_hash[rows])]
        total -= len(rows)
        if len(rows):  # an excluded project's older conversations stay in the store, but must go to no service
            rows = rows[np.isin(table.conversation[rows], list(self._storage.conversations()))]
        rows = rows[np.lexsort((table.message[rows], table.time[rows]))[::-1]]
        rows = rows[np.sort(np.unique(table.text_hash[rows], return_index=True)[1])]
        return rows, total + len(rows)

    def embed_first(self, table: MessageTable, rows: NDArray[np.intp]) -> int:
        """Embed and save about one batch from the start of the rows. Returns how many rows are dealt with."""
        rows = rows[: 4 * self._embedder.batch_size]
        taken = 0
        texts: list[str] = []
        ids: list[int] = []
        offsets: dict[int, list[int]] = {}
        while taken < len(rows) and len(texts) < self._embedder.batch_size:
            some = rows[taken : taken + _TEXTS_A_READ]
            wanted = some[~self._is_embedded(table.text_hash[some])]  # another process may be filling too
            found = {stored.message: stored for stored in self._feed.messages(table.message[wanted].tolist())}
            for message in table.message[some].tolist():
                stored = found.get(message)
                chunks = split(stored.text) if stored else []
                if texts and len(texts) + len(chunks) > self._embedder.batch_size:
                    self._save(ids, offsets, texts)
                    return taken
                taken += 1
                if stored and stored.text_hash not in offsets:
                    ids.append(message)
                    offsets[stored.text_hash] = [chunk.offset for chunk in chunks]
                    texts += [chunk.text for chunk in chunks]
        self._save(ids, offsets, texts)
        return taken

    def _save(self, ids: list[int], offsets: dict[int, list[int]], texts: list[str]) -> None:
        if not ids:
            return
        size = self._embedder.batch_size
        made = [vector for start in range(0, len(texts), size) for vector in self._embed(texts[start : start + size])]
        lengths = {len(vector) for vector in made if vector is not None}
        if len(lengths) > 1:
            raise MeaningError("The model gave vectors of different lengths; check that one model answers to its name.")
        packed, vectors = {}, iter(made)
        for text_hash, starts in offsets.items():
            kept = {start: vector for start in starts if (vector := next(vectors)) is not None}
            packed[text_hash] = pack(list(kept), np.stack(list(kept.values()))).tobytes() if kept else b""
        dimensions = max(lengths, default=0)
        self.file.add(packed, dimensions, lambda: [stored.text_hash for stored in self._feed.messages(ids)])

    def _embed(self, texts: Sequence[str], *, service_works: bool = False) -> Iterator[NDArray[np.float32] | None]:
        """None for a text that the service refuses, so that one text cannot hold up all the rest for ever."""
        try:
            yield from self._embedder.embed(texts)
        except RefusedTextError:
            if not service_works:
                self._embedder.embed([_PLAIN_TEXT])  # if it refuses this too, no text is at fault
            if len(texts) == 1:
                yield None
            else:
                yield from self._embed(texts[: len(texts) // 2], service_works=True)
                yield from self._embed(texts[len(texts) // 2 :], service_works=True)

    def _is_embedded(self, text_hashes: NDArray[np.int64]) -> NDArray[np.bool_]:
        state = self.file.state()
        if state.epoch != self._state.epoch or state.last_id < self._state.last_id:
            self._state, self._embedded = FilePosition(), np.empty(0, np.int64)
        if state != self._state:
            added = np.sort(self.file.text_hashes(self._state.last_id, state.last_id))
            self._state, self._embedded = state, np.insert(self._embedded, self._embedded.searchsorted(added), added)
        if not len(self._embedded):
            return np.zeros(len(text_hashes), np.bool_)
        return np.asarray(self._embedded.take(self._embedded.searchsorted(text_hashes), mode="clip") == text_hashes)
