"""Looking up terms in the pool's tsvectors."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from history_mcp.core.index import MessageTable, Postings
from history_mcp.features.pool.database import PoolDatabase
from history_mcp.features.pool.lexemes import TAG_CHARS, decode, quoted, tag
from history_mcp.features.pool.settings import StoreKind

# tsvectorsend gives a count (4 bytes), then the lexeme and a NUL, then its positions.
_POSTINGS = """
    SELECT lexeme, blocks, positions FROM unnest(%s::text[], %s::text[]) wanted (lexeme, query), LATERAL (
        SELECT string_agg(int8send(block), '') AS blocks, string_agg(substr(
            tsvectorsend(ts_filter(setweight(lexemes, 'A', ARRAY[lexeme]), '{a}')), octet_length(lexeme) + 6), '')
            AS positions
        FROM terms WHERE ctid = ANY ((SELECT matching(query::tsquery))::tid[])) found
    WHERE blocks NOTNULL
"""
_TERMS = f"""
    SELECT array_agg(DISTINCT substr(lexeme, {TAG_CHARS + 1}) COLLATE "C")
    FROM terms, unnest(tsvector_to_array(lexemes)) lexeme
    WHERE ctid = ANY ((SELECT matching(%s::tsquery))::tid[]) AND starts_with(substr(lexeme, {TAG_CHARS + 1}), %s)
"""
_NOWHERE = Postings(np.empty(0, np.intp), np.empty(0, np.float32))
_CACHED_POSTINGS = 2_000_000
_TERM_COST = 20  # what an entry of a cache takes, in postings


class PoolSnapshot:
    """Implements Snapshot. Its table never changes, but the terms of a message deleted since may be gone."""

    def __init__(self, database: PoolDatabase, tenants: Sequence[str], kind: StoreKind, table: MessageTable) -> None:
        self._database, self._tenants = database, tenants
        self._tags = sorted({tag(tenant, kind) for tenant in tenants})
        self.table = table
        self._postings: dict[str, Postings] = {}
        self._terms: dict[str, frozenset[str]] = {}
        self._cached = 0

    def postings(self, term: str) -> Postings:
        found = self._postings.get(term)
        return self._fetch({term})[term] if found is None else found

    def prefetch(self, terms: Iterable[str]) -> None:
        """Fetch the postings of several terms in one round trip."""
        if missing := {term for term in terms if term not in self._postings}:
            self._fetch(missing)

    def terms(self, prefix: str) -> Collection[str]:
        if (found := self._terms.get(prefix)) is None:
            found = frozenset()
            if _is_possible(prefix) and len(self.table.message):
                query = " | ".join(f"{quoted(start + prefix)}:*" for start in self._tags)
                ((listed,),) = self._database.fetch(self._tenants, _TERMS, (query, prefix))
                found = frozenset(listed or ())
            self._make_room(len(found) * _TERM_COST // 2 + _TERM_COST)
            self._terms[prefix] = found
        return found

    def _fetch(self, terms: Collection[str]) -> dict[str, Postings]:
        found = dict.fromkeys(terms, _NOWHERE)
        messages = self.table.message
        lexemes = [start + term for term in terms if _is_possible(term) for start in self._tags]
        if lexemes and len(messages):
            values = (lexemes, [*map(quoted, lexemes)])
            for lexeme, blocks, positions in self._database.fetch(self._tenants, _POSTINGS, values):
                ids, counts = decode(blocks, positions)
                rows = np.searchsorted(messages, ids).clip(max=len(messages) - 1)
                is_ours = messages.take(rows) == ids
                earlier = found[term := lexeme[TAG_CHARS:]]
                found[term] = Postings(
                    np.concatenate((earlier.rows, rows[is_ours])),
                    np.concatenate((earlier.counts, counts[is_ours]), dtype=np.float32),
                )
        self._make_room(sum(len(each.rows) + _TERM_COST for each in found.values()))
        self._postings.update(found)
        return found

    def _make_room(self, size: int) -> None:
        self._cached += size
        if self._cached > _CACHED_POSTINGS:
            self._postings, self._terms, self._cached = {}, {}, size


def _is_possible(term: str) -> bool:
    """False for a term that the analyzer never gives, and that PostgreSQL might refuse."""
    return len(term) < 500 and not any(char == "\x00" or "\ud800" <= char <= "\udfff" for char in term)
