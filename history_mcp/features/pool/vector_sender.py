"""Sending a store's vectors after its messages. They are kept by text and by model, so models are never mixed."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from history_mcp.core.results import Progress
from history_mcp.features.pool.database import PoolDatabase, integers
from history_mcp.features.pool.schema import Session
from history_mcp.features.pool.settings import StoreKind
from history_mcp.features.pool.writer import writing
from history_mcp.vectors import Vectors
from history_mcp.vectors.chunks import EMBEDDED_ROLES

INDEXED_SIZES = (384, 768, 1024, 1536, 3072)  # as in the schema
_TEXTS_A_STEP = 64  # HNSW takes milliseconds for each vector, and the tenant is locked meanwhile
_CLAIMS_A_READ = 20_000
_NO_CHUNK: Any = (0, 0, None)  # the row for a text with nothing to embed, so that it is not asked for again


def padded(vector: NDArray[np.int8] | NDArray[np.float32]) -> tuple[int, str]:
    """A vector's size in the pool, and its text for pgvector. The added zeros change no cosine."""
    size = next((size for size in INDEXED_SIZES if size >= len(vector)), len(vector))
    return size, orjson.dumps(np.pad(vector, (0, size - len(vector))), option=orjson.OPT_SERIALIZE_NUMPY).decode()


class VectorSender:
    """Sends one store's vectors to one tenant. It asks the pool which texts lack vectors and keeps no position."""

    def __init__(self, database: PoolDatabase, tenant: str, kind: StoreKind, store: int) -> None:
        self._database, self._tenant, self._kind, self._store = database, tenant, kind, store
        self._missing: set[int] = set()
        self._model, self._looked_through = "", 0
        self._looked_at: object = None

    def send(self, vectors: Vectors, version: object) -> Iterator[tuple[int, Progress]]:
        """Yields how many texts each step added. `version` changes whenever the store does."""
        if not (model := vectors.model_name()):
            return
        if model != self._model:
            self._missing, self._model, self._looked_through, self._looked_at = set(), model, 0, None
        if version != self._looked_at:
            self._find_missing()
            self._looked_at = version
        total, waiting = len(self._missing), iter(list(self._missing))
        while some := list(islice(waiting, _TEXTS_A_STEP)):
            if ready := vectors.stored(some):
                added = self._database.run([self._tenant], partial(self._add, ready))
                self._missing -= ready.keys()
                yield added, Progress("pushing vectors", total - len(self._missing), total)

    def _find_missing(self) -> None:
        query = """
            SELECT max(local), array_agg(text_hash) FILTER (WHERE role = ANY (%(roles)s) AND NOT EXISTS (
                SELECT FROM vectors WHERE text_hash = m.text_hash AND model = %(model)s))
            FROM (SELECT local, message FROM claims WHERE store = %(store)s AND local > %(after)s
                  ORDER BY local LIMIT %(limit)s) c,
                LATERAL (SELECT text_hash, role FROM messages WHERE id = c.message OFFSET 0) m
        """
        roles = [role.value for role in EMBEDDED_ROLES]
        values = {"roles": roles, "model": self._model, "store": self._store, "limit": _CLAIMS_A_READ}
        while True:
            ((last, text_hashes),) = self._database.fetch(
                [self._tenant], query, values | {"after": self._looked_through}
            )
            if last is None:
                return
            self._looked_through = last
            self._missing.update(text_hashes or ())

    def _add(self, ready: Mapping[int, NDArray[np.void]], sql: Session) -> int:
        with writing(sql, self._tenant, self._kind) as writer:
            # Asked under the lock, so that a text forgotten meanwhile gets no vector.
            wanted = sql.execute(
                "SELECT text FROM unnest(%s::bigint[]) text WHERE EXISTS (SELECT FROM messages WHERE text_hash = text "
                "OFFSET 0) AND NOT EXISTS (SELECT FROM vectors WHERE text_hash = text AND model = %s OFFSET 0)",
                (integers(ready.keys()), self._model),
            ).fetchall()
            rows = []
            for (text,) in wanted:
                usable = [
                    (int(each["offset"]), *padded(each["vector"])) for each in ready[text] if each["vector"].any()
                ]
                rows += [(text, writer.revision, self._model, *chunk) for chunk in usable or [_NO_CHUNK]]
            columns = "text_hash int8, revision int8, model text, start int4, size int4, embedding halfvec"
            writer.insert("vectors", columns, rows)
        return len(wanted)
