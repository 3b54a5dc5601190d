"""What a server holds in memory of some tenants' rows, and bringing that up to date by reading only what changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from history_mcp.core.index import ROLE_CODES, MessageTable
from history_mcp.core.model import Commit, Conversation, PullRequest
from history_mcp.features.pool.database import integers
from history_mcp.features.pool.outbox import Labels, Work
from history_mcp.features.pool.schema import PLACE_BITS, Session, refuse_newer, row
from history_mcp.features.pool.settings import StoreKind
from history_mcp.features.pool.writer import id_range, refuse_newer_analyzer
from history_mcp.store.messages import moment
from history_mcp.store.storage import link

_SENT_ROW = np.dtype(
    [("message", ">i8"), ("time", ">i8"), ("text_hash", ">i8"), ("identity", ">i8"), ("length", ">i4"), ("role", ">i4"),
     ("subagent", "?")]
)  # fmt: skip
_ROW = _SENT_ROW.newbyteorder("=")
_ROWS = """
    SELECT packed FROM unnest(%s::bigint[], %s::bigint[]) wanted (low, high), LATERAL (
        SELECT string_agg(
            int8send(id) || int8send(time / 1000) || int8send(text_hash) || int8send(identity) || int4send(length)
            || int4send(array_position(%s::text[], role)) || boolsend(agent != ''), '') AS packed
        FROM messages WHERE id BETWEEN low AND high AND tenant = ANY (%s)) m
    WHERE packed NOTNULL
"""
_CONVERSATIONS_A_READ = 500


class PoolVersion(NamedTuple):
    """A value that stays equal for as long as nothing of some tenants changes."""

    epoch: object  # differs after the database was restarted or made again, since it may then be an older copy
    revisions: Mapping[str, int]
    drops: Mapping[str, int]


class CachedConversation(NamedTuple):
    """One row of `conversations`."""

    conversation: Conversation
    tenant: str
    revision: int
    ids_used: int
    rewrites: int
    branches: Sequence[str]
    asked: Sequence[int]
    agents: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class PoolCache:
    """Immutable. Ids in the pool are sparse, so each conversation is given a small key here."""

    kind: StoreKind
    version: PoolVersion = field(default_factory=lambda: PoolVersion(None, {}, {}))
    cached: Mapping[int, CachedConversation] = field(default_factory=dict)  # by id in the pool
    all_rows: NDArray[np.void] = field(default_factory=lambda: np.empty(0, _ROW))  # by rising message id
    last_key: int = 0
    hidden_ids: frozenset[str] = frozenset()

    @cached_property
    def shown(self) -> Mapping[int, CachedConversation]:
        """The conversations without doubles: two tenants may have one conversation, and two machines one note."""
        contents: dict[int, int] = {}
        if self.kind is StoreKind.MEMORY and len(self.all_rows):
            ids, starts = np.unique(self.all_rows["message"] >> PLACE_BITS, return_index=True)
            contents = dict(
                zip(ids.tolist(), np.add.reduceat(self.all_rows["text_hash"], starts).tolist(), strict=True)
            )
        visible = (each for each in self.cached.items() if each[1].conversation.id not in self.hidden_ids)
        ranked = sorted(visible, key=lambda each: (each[1].conversation.ended, each[1].revision, each[0]))
        return dict({(each.conversation.id, contents.get(id)): (id, each) for id, each in ranked}.values())

    @cached_property
    def conversations(self) -> Mapping[int, Conversation]:
        link(found := {each.conversation.key: each.conversation for each in self.shown.values()})
        return found

    @cached_property
    def ids(self) -> Mapping[int, int]:
        """Conversations' ids in the pool, by key."""
        return {each.conversation.key: id for id, each in self.cached.items()}

    @cached_property
    def table(self) -> MessageTable:
        rows = self.all_rows
        if len(self.shown) < len(self.cached):
            rows = rows[np.isin(rows["message"] >> PLACE_BITS, list(self.shown))]
        ids = np.array(sorted(self.shown), np.int64)
        keys = np.array([self.shown[id].conversation.key for id in ids.tolist()], np.int32)
        return MessageTable(
            rows["message"].copy(),
            keys.take(np.searchsorted(ids, rows["message"] >> PLACE_BITS)),
            rows["time"].clip(0, 2**32 - 1).astype(np.uint32),
            rows["role"].astype(np.uint8),
            rows["subagent"].copy(),
            rows["length"].astype(np.uint32),
            rows["text_hash"].copy(),
            rows["identity"].copy(),
        )


def read_version(sql: Session, tenants: Sequence[str]) -> PoolVersion:
    version, started, table, analyzer, revisions, drops = row(
        sql,
        "SELECT (SELECT version FROM format), pg_postmaster_start_time(), 'tenants'::regclass::oid, max(analyzer), "
        "json_object_agg(tenant, revision), json_object_agg(tenant, last_drop) FROM tenants WHERE tenant = ANY (%s)",
        (list(tenants),),
    )
    refuse_newer(version)
    refuse_newer_analyzer(analyzer or 0)
    return PoolVersion((started, table), revisions or {}, drops or {})


def advance(old: PoolCache, tenants: Sequence[str], sql: Session) -> PoolCache:
    """A cache of the tenants as they are now. Only the conversations that changed since `old` are read."""
    with sql.transaction():
        sql.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        version = read_version(sql, tenants)
        went_back = any(version.revisions.get(name, -1) < seen for name, seen in old.version.revisions.items())
        if version.epoch != old.version.epoch or went_back:
            old = PoolCache(old.kind, last_key=old.last_key)
        cached, last_key = dict(old.cached), old.last_key
        if cached and version.drops != old.version.drops:
            query = "SELECT id FROM conversations WHERE tenant = ANY (%s) AND kind = %s"
            left = {id for (id,) in sql.execute(query, (list(tenants), old.kind.value))}
            cached = {id: each for id, each in cached.items() if id in left}
        outdated, ranges = list(old.cached.keys() - cached.keys()), []
        for id, *columns in _changed(sql, old, tenants):
            before = cached.get(id)
            last_key += before is None
            cached[id] = now = _cached_conversation(
                before.conversation.key if before else last_key, len(tenants) > 1, *columns
            )
            low, high = id_range(id)
            if before and before.rewrites != now.rewrites:
                outdated.append(id)
            elif before:
                low += before.ids_used
            ranges.append((low, high))
        rows = old.all_rows
        if outdated:
            rows = rows[~np.isin(rows["message"] >> PLACE_BITS, outdated)]
        if len(new := _read_rows(sql, tenants, ranges)):
            rows = np.insert(rows, np.searchsorted(rows["message"], new["message"]), new)
    if not (ranges or outdated):
        return PoolCache(old.kind, version, old.cached, old.all_rows, last_key)
    return PoolCache(old.kind, version, cached, rows, last_key)


def _changed(sql: Session, old: PoolCache, tenants: Sequence[str]) -> list[tuple[Any, ...]]:
    return sql.execute(
        "SELECT c.* FROM unnest(%s::text[], %s::bigint[]) seen (tenant, revision), LATERAL ("
        "SELECT id, tenant, revision, ids_used, rewrites, asked, agents, work, machine, started, ended, message_count, "
        f"{', '.join(Labels._fields)} "
        "FROM conversations "
        "WHERE tenant = seen.tenant AND revision > seen.revision AND kind = %s AND started NOTNULL OFFSET 0) c "
        "ORDER BY started, name",
        (list(tenants), [old.version.revisions.get(name, -1) for name in tenants], old.kind.value),
    ).fetchall()


def _cached_conversation(key: int, names_tenant: bool, tenant: str, *columns: Any) -> CachedConversation:
    revision, ids_used, rewrites, asked, agents, work, machine, started, ended, count = columns[:10]
    labels, by_store = Labels._make(columns[10:]), list[Work](work.values())
    commits: dict[str, Commit] = {}
    for sha, subject, time in sorted((c for each in by_store for c in each.get("commits", ())), key=itemgetter(2)):
        commits.setdefault(sha, Commit(sha, subject, moment(time)))
    pulls: dict[str, PullRequest] = {}
    for number, url, time in sorted(
        (p for each in by_store for p in each.get("pull_requests", ())), key=itemgetter(2, 0)
    ):
        pulls.setdefault(url, PullRequest(number, url, moment(time)))
    project = labels.project or labels.folder
    conversation = Conversation(
        key=key,
        id=labels.name,
        title=labels.title,
        project=project,
        folder=labels.folder,
        repository=labels.repository or project,
        branch=labels.branch,
        started=moment(started),
        ended=moment(ended),
        message_count=count,
        last_prompt=labels.last_prompt,
        archived=labels.archived,
        prompts_only=labels.prompts_only,
        machine=f"{machine} ({tenant})" if names_tenant else machine,
        source=labels.source,
        automated=labels.automated,
        commits=tuple(commits.values()),
        pull_requests=tuple(pulls.values()),
        continues=labels.continues or None,
        attributes=orjson.loads(labels.attributes),
    )
    branches = sorted({branch for each in by_store for branch in each.get("branches", ())})
    return CachedConversation(conversation, tenant, revision, ids_used, rewrites, branches, asked, agents)


def _read_rows(sql: Session, tenants: Sequence[str], ranges: list[tuple[int, int]]) -> NDArray[np.void]:
    roles, packed = [role.value for role in ROLE_CODES], []
    for start in range(0, len(ranges), _CONVERSATIONS_A_READ):
        lows, highs = zip(*ranges[start : start + _CONVERSATIONS_A_READ], strict=True)
        found = sql.execute(_ROWS, (integers(lows), integers(highs), roles, list(tenants)), binary=True)
        packed += [some for (some,) in found]
    rows = np.frombuffer(b"".join(packed), _SENT_ROW).astype(_ROW)
    return rows.take(np.argsort(rows["message"]))
