"""A vector file's contents in memory, at a byte a dimension, and scoring against them."""

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.index import ROLE_CODES, MessageTable, Similarities
from history_mcp.vectors.chunks import EMBEDDED_ROLES
from history_mcp.vectors.file import FilePosition, VectorFile, chunk_type

_TEXTS_A_READ = 2048
# numpy multiplies only floats quickly. A block this size is widened and used while it is in the processor's cache.
_BLOCK_NUMBERS = 128 * 1024
_MISSING, _NOT_PROSE = -1, -2


def prose_rows(table: MessageTable) -> NDArray[np.intp]:
    is_prose = np.zeros(256, np.bool_)
    is_prose[[ROLE_CODES[role] for role in EMBEDDED_ROLES]] = True
    return np.flatnonzero(is_prose[table.role])


def no_similarities(notice: str) -> Similarities:
    return Similarities(np.empty(0, np.intp), np.empty(0, np.float32), np.empty(0, np.int32), notice)


class VectorTable:
    """All of a vector file, in arrays. Not safe to share between threads."""

    def __init__(self, file: VectorFile) -> None:
        self.file = file
        self._clear(FilePosition())

    def _clear(self, state: FilePosition) -> None:
        self.state = state._replace(last_id=0)
        # One row for each text.
        self._text_hashes = np.empty(0, np.int64)
        self._counts = np.empty(0, np.intp)
        # One row for each chunk, in the order of their texts.
        self._offsets = np.empty(0, np.int32)
        self._scales = np.empty(0, np.float32)
        self._vectors = np.empty((0, state.dimensions), np.int8)
        # For each message in `_table`, the row of its text.
        self._table: MessageTable | None = None
        self._texts = np.empty(0, np.int32)

    def refresh(self) -> None:
        """Read what was added since the last call."""
        state = self.file.state()
        if state[:2] != self.state[:2] or state.last_id < self.state.last_id:
            self._clear(state)
        shape = chunk_type(state.dimensions)
        while self.state != state and (rows := self.file.read(self.state.last_id, state, _TEXTS_A_READ)):
            ids, text_hashes, packed = zip(*rows, strict=True)
            chunks = np.frombuffer(b"".join(packed), shape)
            _extend(self._text_hashes, np.array(text_hashes))
            _extend(self._counts, np.array([*map(len, packed)]) // shape.itemsize)
            _extend(self._offsets, chunks["offset"])
            _extend(self._scales, np.nan_to_num(chunks["scale"]).clip(0, 1))
            _extend(self._vectors, chunks["vector"])
            self.state, self._table = state._replace(last_id=ids[-1]), None

    def coverage(self, table: MessageTable, allowed: NDArray[np.bool_]) -> tuple[int, int]:
        """How many of the allowed messages have been embedded, and how many should be."""
        texts = self._texts_of(table)
        return int(np.count_nonzero(allowed & (texts >= 0))), int(np.count_nonzero(allowed & (texts != _NOT_PROSE)))

    def score(self, query: NDArray[np.float32], table: MessageTable, allowed: NDArray[np.bool_]) -> Similarities:
        """Only allowed messages are scored, and each distinct text once."""
        texts = self._texts_of(table)
        rows = np.flatnonzero(allowed & (texts >= 0))
        rows = rows[self._counts[texts[rows]] > 0]
        wanted = np.zeros(len(self._counts), np.bool_)
        wanted[texts[rows]] = True
        chunks = np.flatnonzero(np.repeat(wanted, self._counts))
        cosines = self._cosines(query, chunks)

        counts = self._counts[wanted]
        starts = np.cumsum(counts) - counts
        best = np.maximum.reduceat(cosines, starts)
        best_offsets = np.where(cosines == np.repeat(best, counts), self._offsets[chunks], np.iinfo(np.int32).max)
        places = (np.cumsum(wanted) - 1)[texts[rows]]
        return Similarities(rows, best[places], np.minimum.reduceat(best_offsets, starts)[places])

    def _cosines(self, query: NDArray[np.float32], chunks: NDArray[np.intp]) -> NDArray[np.float32]:
        cosines = np.empty(len(chunks), np.float32)
        step = max(1, _BLOCK_NUMBERS // len(query))
        for start in range(0, len(chunks), step):
            block = self._vectors.take(chunks[start : start + step], axis=0)
            np.dot(block.astype(np.float32), query, out=cosines[start : start + step])
        return cosines * self._scales[chunks]

    def _texts_of(self, table: MessageTable) -> NDArray[np.int32]:
        if table is not self._table:
            rows = prose_rows(table)
            texts = np.full(len(table.role), _NOT_PROSE, np.int32)
            texts[rows] = _MISSING
            if len(self._text_hashes):
                order, wanted = np.argsort(self._text_hashes), table.text_hash[rows]
                nearest = order[np.searchsorted(self._text_hashes[order], wanted).clip(max=len(order) - 1)]
                texts[rows] = np.where(self._text_hashes[nearest] == wanted, nearest, _MISSING)
            self._table, self._texts = table, texts
        return self._texts


def _extend(array: NDArray[np.generic], more: NDArray[np.generic]) -> None:
    """In place, so that growing never needs the memory twice. That is safe as long as no view of it is kept."""
    size = len(array)
    array.resize((size + len(more), *array.shape[1:]), refcheck=False)
    array[size:] = more
