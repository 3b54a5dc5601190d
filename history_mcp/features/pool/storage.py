"""The pool as a Storage and an Index, for one kind of store and one set of tenants."""

import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from history_mcp.core.index import ROLE_CODES, Snapshot
from history_mcp.core.model import Action, Conversation, Message, Outcome, Role, Thread, Tokens, stable_hash
from history_mcp.features.pool.cache import PoolCache, PoolVersion, advance, read_version
from history_mcp.features.pool.database import PoolDatabase, integers, storable
from history_mcp.features.pool.files import file_key
from history_mcp.features.pool.schema import PLACE_BITS
from history_mcp.features.pool.settings import StoreKind
from history_mcp.features.pool.snapshot import PoolSnapshot
from history_mcp.features.pool.writer import id_range
from history_mcp.search.memo import Latest
from history_mcp.store.contents import evidence_name
from history_mcp.store.messages import file_name, moment
from history_mcp.store.reads import message_from_row
from history_mcp.store.storage import KINDS, EditedFile, FileTouch, PromptStamp, TokenSum

_MESSAGE = (
    "SELECT id, agent, number, role, time, body, tool, action, call, outcome, undone, parts, compacted FROM messages"
)
# As in store/usage.py. The inner query makes one row of a reply, its copies and the stores that have pushed it.
_TOKEN_SUMS = """
SELECT place, min(time), branch, model,
    sum(input)::bigint, sum(output)::bigint, sum(cache_write)::bigint, sum(cache_read)::bigint
FROM (
    SELECT min(place) - 1 AS place, min(time) AS time, min(branch COLLATE "C") AS branch, min(model) AS model,
        max(input) AS input, max(output) AS output, max(cache_write) AS cache_write, max(cache_read) AS cache_read
    FROM unnest(%s::bigint[]) WITH ORDINALITY listed (id, place) JOIN usage ON conversation = id GROUP BY reply
) replies WHERE time BETWEEN %s AND %s GROUP BY place, time / 900000, branch, model
"""
_LACKING_TOKENS = """
SELECT place - 1 FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY listed (listed_id, place),
    LATERAL (SELECT min(time) AS first, max(time) AS last FROM usage WHERE conversation = listed_id) counts
WHERE EXISTS (
    SELECT 1 FROM messages WHERE conversation = listed_id AND agent = '' AND role = 'assistant'
    AND (counts.first IS NULL OR time NOT BETWEEN counts.first - %(margin)s AND counts.last + %(margin)s)
)
"""
_FIRST_FETCH, _LARGEST_FETCH = 16, 128


class PoolStorage:
    """Implements Storage and Index, as of the last `refresh`. Safe to share between threads. Raises PoolError."""

    def __init__(
        self,
        database: PoolDatabase,
        tenants: Sequence[str],
        kind: StoreKind,
        hidden_ids: Callable[[StoreKind], frozenset[str]] = lambda _: frozenset(),
    ) -> None:
        self.database, self.tenants, self._hidden_ids = database, tenants, hidden_ids
        self._lock = threading.Lock()
        self._cache = PoolCache(kind)
        self.version: PoolVersion = self._cache.version
        self._snapshot = PoolSnapshot(database, tenants, kind, self._cache.table)
        self._questions = Latest(_asked)

    def refresh(self) -> None:
        """Catch up with the pool. If nothing has changed there, this costs one short query."""
        hidden_ids = self._hidden_ids(self._cache.kind)
        version = self.database.run(self.tenants, partial(read_version, tenants=self.tenants))
        if (version, hidden_ids) == (self.version, self._cache.hidden_ids):
            return
        with self._lock:
            old = replace(self._cache, version=self.version)
            new = replace(self.database.run(self.tenants, partial(advance, old, self.tenants)), hidden_ids=hidden_ids)
            # A push of vectors, or of the other kind of store, must not empty the caches of search.
            if new.cached is not old.cached or hidden_ids != old.hidden_ids:
                self._cache, self._snapshot = new, PoolSnapshot(self.database, self.tenants, new.kind, new.table)
            self.version = new.version

    def snapshot(self) -> Snapshot:
        return self._snapshot

    def conversations(self) -> Mapping[int, Conversation]:
        return self._cache.conversations

    def messages(self, ids: Collection[int]) -> dict[int, Message]:
        wanted = [int(id) for id in ids if 0 <= id < 1 << 63]  # a cursor may hold any number
        found = self._messages(f"{_MESSAGE} WHERE id = ANY (%s::bigint[])", integers(wanted)) if wanted else []
        return {message.id: message for message in found}

    def texts(self, ids: Collection[int]) -> dict[int, str]:
        return {id: message.text for id, message in self.messages(ids).items()}

    def walk(
        self,
        conversation: int,
        agent: str = "",
        start: int = 1,
        *,
        backwards: bool = False,
        roles: Collection[Role] | None = None,
        actions: Collection[Action] | None = None,
    ) -> Iterator[Message]:
        span = "number BETWEEN 1 AND %s::integer" if backwards else "number >= greatest(%s::integer, 1)"
        query = (
            f"{_MESSAGE} WHERE conversation = %s AND agent = %s AND {span} AND role = ANY (%s) "
            f"AND (%s OR action = ANY (%s)) ORDER BY number {'DESC' if backwards else 'ASC'} LIMIT %s"
        )
        thread = (self._cache.ids.get(conversation, -1), storable(agent))
        wanted = [role.value for role in (Role if roles is None else roles)]
        # Whoever asks for one role nearly always wants only the nearest message.
        start, fetch = min(max(start, 0), 2**31 - 1), 1 if len(wanted) == 1 else _FIRST_FETCH
        while True:
            found = self._messages(query, *thread, start, wanted, not actions, list(actions or ()), fetch)
            yield from found
            if len(found) < fetch:
                return
            start, fetch = found[-1].number + (-1 if backwards else 1), min(max(fetch * 2, 16), _LARGEST_FETCH)

    def compactions(self, conversation: int, agent: str = "") -> list[Message]:
        query = f"{_MESSAGE} WHERE conversation = %s AND compacted AND agent = %s ORDER BY number"
        return self._messages(query, self._cache.ids.get(conversation, -1), storable(agent))

    def prompt_stamps(self, conversations: Sequence[int]) -> list[PromptStamp]:
        ids = self._cache.ids
        keys = {ids[key]: key for key in conversations if key in ids}
        rows = self._fetch(
            "SELECT conversation, time, branch, identity FROM messages WHERE conversation = ANY (%s::bigint[]) "
            "AND agent = '' AND role = 'user' AND action != 'question'",
            (integers(keys),),
        )
        return [PromptStamp(keys[id], *rest) for id, *rest in rows]

    def token_sums(self, conversations: Sequence[int], first: int, last: int) -> list[TokenSum]:
        ids = self._cache.ids
        rows = self._fetch(_TOKEN_SUMS, (integers([ids.get(key, -1) for key in conversations]), first, last))
        return [
            TokenSum(conversations[place], time, branch, model, Tokens(*counts))
            for place, time, branch, model, *counts in rows
        ]

    def lacking_tokens(self, conversations: Sequence[int], margin: int) -> set[int]:
        ids = integers([self._cache.ids.get(key, -1) for key in conversations])
        return {conversations[place] for (place,) in self._fetch(_LACKING_TOKENS, {"ids": ids, "margin": margin})}

    def threads(self, conversation: int) -> list[Thread]:
        cache = self._cache
        if (id := cache.ids.get(conversation)) is None or not (agents := cache.cached[id].agents):
            return []
        thread = "FROM messages WHERE conversation = %(id)s AND agent = name ORDER BY number"
        rows = self._fetch(
            f"SELECT name, time, number FROM unnest(%(agents)s::text[]) name, "
            f"LATERAL (SELECT time {thread} LIMIT 1) a, "
            f'LATERAL (SELECT number {thread} DESC LIMIT 1) z ORDER BY time, name COLLATE "C"',
            {"id": id, "agents": list(agents)},
        )
        return [Thread(agent, agents[agent], moment(started), count) for agent, started, count in rows]

    def file_touches(self, name: str) -> list[FileTouch]:
        found = self._touches("name = %s", file_key(name))
        return [each for each in found if file_name(each.path) == file_name(name)]

    def folder_touches(self, name: str) -> list[FileTouch]:
        wanted = name.casefold()
        # The database may know the case of ASCII letters only, so other names are compared here.
        found = self._touches('strpos(lower(path COLLATE "C"), %s) > 0', storable(wanted) if name.isascii() else "")
        return [each for each in found if wanted in each.path.casefold()]

    def file_evidence(self, name: str) -> list[int]:
        query = "SELECT DISTINCT message FROM file_evidence WHERE name = %s"
        return [message for (message,) in self._fetch(query, (stable_hash(evidence_name(name)),))]

    def file_contents(self, hashes: Collection[int]) -> dict[int, str]:
        rows = self._fetch("SELECT hash, body FROM file_contents WHERE hash = ANY (%s::bigint[])", (integers(hashes),))
        return {content: zlib.decompress(body).decode() for content, body in rows}

    def of_kind(self, kind: str) -> dict[int, Outcome]:
        cached = self._cache.cached
        rows = self._fetch(f"SELECT id, outcome FROM messages WHERE {KINDS[kind]}", ())
        return {id: outcome for id, outcome in rows if id >> PLACE_BITS in cached}

    def edits(self, conversation: int) -> list[EditedFile]:
        if (id := self._cache.ids.get(conversation)) is None:
            return []
        rows = self._fetch(
            "SELECT path, time, agent, number FROM file_uses JOIN messages ON id = message "
            "WHERE message BETWEEN %s AND %s AND edited "
            'ORDER BY time, agent COLLATE "C", number, path COLLATE "C"',
            id_range(id),
        )
        return [EditedFile(path, moment(time), agent, number) for path, time, agent, number in rows]

    def branches(self) -> Mapping[str, Collection[int]]:
        found = defaultdict(list)
        for each in self._cache.shown.values():
            for branch in each.branches:
                found[branch].append(each.conversation.key)
        return dict(found)

    def questions(self, current_session: str = "") -> set[int]:
        cache = self._cache
        questions = set(self._questions(cache))
        for id, each in cache.shown.items() if current_session else ():
            if each.conversation.id == current_session:
                rows = cache.all_rows[slice(*np.searchsorted(cache.all_rows["message"], id_range(id)))]
                prompts = rows["message"][(rows["role"] == ROLE_CODES[Role.USER]) & ~rows["subagent"]]
                questions.update(prompts[-1:].tolist())
        return questions

    def _touches(self, condition: str, value: int | str) -> list[FileTouch]:
        cached = self._cache.cached
        rows = self._fetch(f"SELECT message, path, edited FROM file_uses WHERE {condition}", (value,))
        return [
            FileTouch(message, cached[message >> PLACE_BITS].conversation.key, path, edited)
            for message, path, edited in sorted(rows)
            if message >> PLACE_BITS in cached
        ]

    def _messages(self, query: str, *values: object) -> list[Message]:
        cached = self._cache.cached
        rows = (each for each in self._fetch(query, values) if each[0] >> PLACE_BITS in cached)
        return [message_from_row((id, cached[id >> PLACE_BITS].conversation.key, *rest)) for id, *rest in rows]

    def _fetch(self, query: str, values: object) -> list[tuple[Any, ...]]:
        return self.database.fetch(self.tenants, query, values)


def _asked(cache: PoolCache) -> frozenset[int]:
    return frozenset(message for each in cache.shown.values() for message in each.asked)
