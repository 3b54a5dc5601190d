"""Search by meaning over the pool's vectors. Only those of this server's own model are used."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.index import Similarities, Snapshot
from history_mcp.features.pool.cache import PoolVersion
from history_mcp.features.pool.database import integers
from history_mcp.features.pool.schema import Session
from history_mcp.features.pool.storage import PoolStorage
from history_mcp.features.pool.vector_sender import INDEXED_SIZES, padded
from history_mcp.vectors.embedder import Embedder, MeaningError
from history_mcp.vectors.table import no_similarities, prose_rows

EXACT_TEXTS = 5000  # up to so many texts are all compared; above that, HNSW finds the nearest chunks
NEAREST_CHUNKS = 400

_FOUND = np.dtype([("text_hash", ">i8"), ("start", ">i4"), ("distance", ">f8")])
_PACKED = "SELECT string_agg(int8send(text_hash) || int4send(start) || float8send(distance), '') FROM"
_OURS = "model = %(model)s AND tenant = ANY (%(tenants)s)"
_EXACT = f"""
    {_PACKED} unnest(%(text_hashes)s::bigint[]) text, LATERAL (
        SELECT text_hash, start, embedding <=> (SELECT %(query)s::halfvec) AS distance FROM vectors
        WHERE text_hash = text AND {_OURS} AND size = %(size)s OFFSET 0) v
"""


class PoolMeaning:
    """Implements Meaning."""

    def __init__(self, storage: PoolStorage, embedder: Callable[[], Embedder | None]) -> None:
        self._storage, self._embedder = storage, embedder
        self._lock = threading.Lock()
        self._seen = ("", PoolVersion(None, {}, {}))
        self._embedded = np.empty(0, np.int64)  # the sorted hashes of the texts that have vectors

    def similar(self, query: str, snapshot: Snapshot, allowed: NDArray[np.bool_]) -> Similarities | None:
        try:
            if (embedder := self._embedder()) is None:
                return None
            rows = prose_rows(snapshot.table)
            rows = rows[allowed.take(rows)]
            total, text_hashes = len(rows), snapshot.table.text_hash
            rows = rows[np.isin(text_hashes.take(rows), self._embedded_with(embedder.name))]
            notice = _partial_notice(len(rows), total)
            if not len(rows) or not query.strip() or not (vector := embedder.embed_query(query)).any():
                return no_similarities(notice)
        except MeaningError as error:
            return no_similarities(f"Searched by keywords only. {error}")
        unit = (vector / np.linalg.norm(vector)).astype(np.float32)
        search = partial(self._nearest, embedder.name, unit, np.unique(text_hashes.take(rows)))
        found = np.frombuffer(self._storage.database.run(self._storage.tenants, search), _FOUND)
        if not len(found):
            return no_similarities(notice)
        found = found.take(np.lexsort((found["start"], found["distance"], found["text_hash"])))
        texts = found["text_hash"].astype(np.int64)
        best = np.searchsorted(texts, text_hashes.take(rows)).clip(max=len(found) - 1)
        is_near = texts.take(best) == text_hashes.take(rows)
        found = found.take(best[is_near])
        cosines, offsets = (1 - found["distance"]).astype(np.float32), found["start"].astype(np.int32)
        return Similarities(rows[is_near], cosines, offsets, notice, far=rows[~is_near])

    def _nearest(self, model: str, query: NDArray[np.float32], text_hashes: NDArray[np.int64], sql: Session) -> bytes:
        """The chunks of these texts that are nearest to the query, packed as `_FOUND` rows."""
        size, written = padded(query)
        values = {"model": model, "tenants": list(self._storage.tenants), "query": written, "size": size}
        values["text_hashes"] = integers(text_hashes)
        if len(text_hashes) <= EXACT_TEXTS or size not in INDEXED_SIZES:
            return next(sql.execute(_EXACT, values, binary=True))[0] or b""
        # The scan goes on until enough rows have passed the filters. `+ 0` keeps the planner to this index, and an
        # unprepared statement has the list as a constant, which it hashes.
        distance = f"embedding::halfvec({size}) <=> %(query)s::halfvec({size})"
        near = (
            f"{_PACKED} (SELECT text_hash, start, {distance} AS distance FROM vectors WHERE size = {size} AND {_OURS} "
            f"AND text_hash + 0 = ANY (%(text_hashes)s::bigint[]) ORDER BY distance LIMIT {NEAREST_CHUNKS}) v"
        )
        with sql.transaction():
            sql.execute(
                "SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL enable_sort = off; "
                f"SET LOCAL hnsw.ef_search = {NEAREST_CHUNKS}; SET LOCAL hnsw.scan_mem_multiplier = 4"
            )
            found = next(sql.execute(near, values, binary=True, prepare=False))[0] or b""
        if len(found) < NEAREST_CHUNKS * _FOUND.itemsize:  # the scan gave up among other tenants' or models' rows
            return next(sql.execute(_EXACT, values, binary=True))[0] or b""
        return found

    def _embedded_with(self, model: str) -> NDArray[np.int64]:
        """The hashes of the texts that have vectors of a model. Only those added since the last call are fetched."""
        storage = self._storage
        with self._lock:
            (seen_model, seen), version = self._seen, storage.version
            if (seen_model, seen) != (model, version):
                if (seen_model, seen.epoch) != (model, version.epoch):
                    seen, self._embedded = PoolVersion(None, {}, {}), np.empty(0, np.int64)
                ((packed,),) = storage.database.fetch(
                    storage.tenants,
                    "SELECT string_agg(int8send(text_hash), '') "
                    "FROM unnest(%s::text[], %s::bigint[]) seen (name, last), "
                    "LATERAL (SELECT text_hash FROM vectors WHERE revision > last AND tenant = name AND model = %s "
                    "OFFSET 0) v",
                    (list(storage.tenants), [seen.revisions.get(name, -1) for name in storage.tenants], model),
                )
                if packed:
                    self._embedded = np.union1d(self._embedded, np.frombuffer(packed, ">i8").astype(np.int64))
                self._seen = (model, version)
            return self._embedded


def _partial_notice(embedded: int, total: int) -> str:
    if 100 * embedded >= 99 * total:
        return ""
    return (
        f"Search by meaning covers {100 * embedded // total}% of the pool's messages so far. Each machine adds its "
        "own, if it has the same model as this server."
    )
