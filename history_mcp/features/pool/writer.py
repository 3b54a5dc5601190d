"""One transaction on one tenant, which keeps terms, vectors and conversations in step with the messages."""

import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from history_mcp.core.model import Role
from history_mcp.core.text import one_line
from history_mcp.features.pool.database import given_rows, insert, integers, storable
from history_mcp.features.pool.files import FileTables
from history_mcp.features.pool.lexemes import SLOT_BITS, SLOTS, Analysed, MessageText, analyse, tag
from history_mcp.features.pool.outbox import Annotations
from history_mcp.features.pool.schema import PLACE_BITS, PoolError, Session, refuse_newer, row
from history_mcp.features.pool.settings import StoreKind
from history_mcp.indexer.workers import Workers
from history_mcp.keywords.analysis import ANALYZER_VERSION
from history_mcp.store.conversations import PROMPT_CHARACTERS
from history_mcp.store.feed import StoredMessage
from history_mcp.store.headings import TITLE_CHARACTERS

_WORTH_A_WORKER_CHARS = 100_000
_BLOCKS_A_READ = 16
_ANNOTATIONS = "time int8, action text, call text, outcome text, undone bool, parts bytea, compacted bool, branch text"
_USAGE = "reply int8, model text, time int8, branch text, input int8, output int8, cache_write int8, cache_read int8"


def refuse_newer_analyzer(version: int) -> None:
    if version > ANALYZER_VERSION:
        raise PoolError("The pool was indexed by a newer history-mcp; upgrade history-mcp on this machine.")


def id_range(conversation: int) -> tuple[int, int]:
    """The lowest and the highest id that a conversation's messages can have."""
    return conversation << PLACE_BITS, ((conversation + 1) << PLACE_BITS) - 1


@contextmanager
def writing(sql: Session, tenant: str, kind: StoreKind, workers: Workers | None = None) -> Iterator["TenantWriter"]:
    """A transaction that holds the tenant's lock, so that its writers take turns."""
    with sql.transaction():
        revision, analyzer, version = row(
            sql,
            "INSERT INTO tenants AS old (tenant, revision, analyzer) VALUES (%s, 1, %s) ON CONFLICT (tenant) DO UPDATE "
            "SET revision = old.revision + 1, analyzer = greatest(old.analyzer, excluded.analyzer) "
            "RETURNING revision, analyzer, (SELECT version FROM format)",
            (tenant, ANALYZER_VERSION),
        )
        refuse_newer(version)
        refuse_newer_analyzer(analyzer)
        yield (writer := TenantWriter(sql, tenant, kind, revision, workers or Workers(0)))
        writer.finish()


class TenantWriter:
    """Get one from `writing`. Conditions are SQL, with their parameters in `values`."""

    def __init__(self, sql: Session, tenant: str, kind: StoreKind, revision: int, workers: Workers) -> None:
        self.sql, self.tenant, self.kind, self.revision, self._workers = sql, tenant, kind, revision, workers
        self.files = FileTables(sql, tenant)
        self._stale_blocks: set[int] = set()
        self._rewritten: set[int] = set()  # conversations that changed other than by new messages
        self._deleted_texts: set[int] = set()
        self.released: set[int] = set()  # conversations that a store has given up messages of

    def add_conversation(self, name_hash: int, store: int) -> int:
        while True:
            chosen = secrets.randbelow((1 << 63 - PLACE_BITS) - 1)
            if self.sql.execute(
                "INSERT INTO conversations (id, tenant, kind, name_hash, revision, analyzer, store) "
                "VALUES (%s, %s, %s, %s, %s, %s, %s) ON CONFLICT (id) DO NOTHING",
                (chosen, self.tenant, self.kind.value, name_hash, self.revision, ANALYZER_VERSION, store),
            ).rowcount:
                return chosen

    def add_messages(self, messages: Sequence[StoredMessage], annotations: Mapping[int, Annotations]) -> list[int]:
        """Insert messages whose `conversation` is the pool's id. Returns their ids in the pool."""
        ids = self._hand_out_ids(messages)
        texts = [
            MessageText(id, each.role, each.tool, storable(each.text)) for id, each in zip(ids, messages, strict=True)
        ]
        lengths = self._index(texts).lengths
        rows = []
        for id, each in zip(ids, messages, strict=True):
            place = (id, each.conversation, each.agent, each.number, each.identity)
            content = (each.role, each.tool, each.text, each.text_hash, lengths[id])
            rows.append((*place, *content, *annotations.get(each.message, Annotations(each.time))))
        self.insert(
            "messages",
            "id int8, conversation int8, agent text, number int4, identity int8, "
            f"role text, tool text, body text, text_hash int8, length int4, {_ANNOTATIONS}",
            rows,
        )
        # A live conversation's block is indexed a message or two at a time, so it is indexed afresh once it is full.
        fresh = set(ids)
        self._stale_blocks |= {id >> SLOT_BITS for id in ids if id % SLOTS == SLOTS - 1 and id - SLOTS + 1 not in fresh}
        return ids

    def amend(self, annotations: Mapping[int, Annotations]) -> set[int]:
        """Returns the ids of the messages that changed. An empty value never replaces one that is known."""
        if not annotations:
            return set()
        rows = [(id, *each) for id, each in annotations.items()]
        given, values = given_rows(f"id int8, {_ANNOTATIONS}, amended bool", rows)
        merged = (
            "(least(old.time, new.time), coalesce(nullif(new.action, ''), old.action), "
            "coalesce(nullif(new.call, ''), old.call), coalesce(nullif(new.outcome, ''), old.outcome), "
            "new.undone OR (old.undone AND NOT new.amended), coalesce(new.parts, old.parts), "
            "new.compacted OR old.compacted, coalesce(nullif(new.branch, ''), old.branch))"
        )
        changed = self.sql.execute(
            f"UPDATE messages old SET (time, action, call, outcome, undone, parts, compacted, branch) = {merged} "
            f"FROM (SELECT *, (SELECT time FROM messages WHERE id = given.id) AS was FROM {given}) new "
            "WHERE old.id = new.id "
            "AND (old.time, old.action, old.call, old.outcome, old.undone, old.parts, old.compacted, old.branch) "
            f"IS DISTINCT FROM {merged} RETURNING old.id, new.time < was",
            values,
        ).fetchall()
        self._rewritten |= {id >> PLACE_BITS for id, is_earlier in changed if is_earlier}
        return {id for id, _ in changed}

    def put_usage(self, conversation: int, store: int, rows: Sequence[tuple[Any, ...]]) -> None:
        """Make these a store's rows of a conversation. Only the rows that differ are written."""
        ours = "FROM usage WHERE conversation = %s AND store = %s"
        query = f"SELECT reply, model, time, branch, input, output, cache_write, cache_read {ours}"
        pooled = set(self.sql.execute(query, (conversation, store), binary=True).fetchall())
        if stale := [reply for reply, *_ in pooled.difference(rows)]:
            self.sql.execute(f"DELETE {ours} AND reply = ANY (%s::bigint[])", (conversation, store, integers(stale)))
        new = [(conversation, store, *each) for each in rows if each not in pooled]
        self.insert("usage", f"conversation int8, store int8, {_USAGE}", new)

    def change_roles(self, roles: Mapping[int, Role]) -> None:
        for id, role in roles.items():
            self.sql.execute("UPDATE messages SET role = %s WHERE id = %s", (role.value, id))
            self._stale_blocks.add(id >> SLOT_BITS)
            self._rewritten.add(id >> PLACE_BITS)

    def renumber(self, numbers: Mapping[int, int]) -> None:
        given, values = given_rows("id int8, number int4", numbers.items())
        changed = self.sql.execute(
            f"UPDATE messages SET number = given.number FROM {given} "
            "WHERE messages.id = given.id AND messages.number != given.number RETURNING conversation",
            values,
        )
        self._rewritten.update(conversation for (conversation,) in changed)

    def delete_messages(self, condition: str, values: Sequence[object]) -> None:
        deleted = self.sql.execute(f"DELETE FROM messages WHERE {condition} RETURNING id, text_hash", values).fetchall()
        if ids := [id for id, _ in deleted]:
            self.sql.execute("DELETE FROM claims WHERE message = ANY (%s::bigint[])", (integers(ids),))
            self.files.delete(ids)
            self._stale_blocks |= {id >> SLOT_BITS for id in ids}
            self._rewritten |= {id >> PLACE_BITS for id in ids}
            self._deleted_texts |= {text for _, text in deleted}

    def delete_claims(self, condition: str, values: Sequence[object]) -> None:
        """Also deletes the messages whose last claim this was."""
        if freed := self.sql.execute(f"DELETE FROM claims WHERE {condition} RETURNING message", values).fetchall():
            self.released |= {message >> PLACE_BITS for (message,) in freed}
            self.delete_messages(
                "id = ANY (%s::bigint[]) AND NOT EXISTS (SELECT FROM claims WHERE message = messages.id OFFSET 0)",
                (integers([message for (message,) in freed]),),
            )

    def ask_again(self, condition: str, values: Sequence[object]) -> None:
        """Have these stores go over their conversations at their next push, and send what is missing."""
        self.sql.execute(f"UPDATE stores SET revision = -1 WHERE {condition}", values)

    def renew_analysis(self) -> bool:
        """Index one conversation again whose terms an older analyzer made. False if there is none."""
        old = self.sql.execute(
            "UPDATE conversations SET analyzer = %(now)s WHERE id = "
            "(SELECT id FROM conversations WHERE tenant = %(tenant)s AND analyzer < %(now)s AND kind = %(kind)s "
            "LIMIT 1) RETURNING id, ids_used",
            {"now": ANALYZER_VERSION, "tenant": self.tenant, "kind": self.kind.value},
        ).fetchone()
        if old:
            first = old[0] << PLACE_BITS
            self._stale_blocks |= {id >> SLOT_BITS for id in range(first, first + old[1], SLOTS)}
            self._rewritten.add(old[0])
        return bool(old)

    def insert(self, table: str, columns: str, rows: Collection[Sequence[Any]]) -> None:
        insert(self.sql, self.tenant, table, columns, rows)

    def finish(self) -> None:
        """Bring terms, contents, vectors and conversations up to date with the changes."""
        self.files.delete_unused_contents()
        self._index_stale_blocks()
        if self._rewritten:
            self._summarize_rewritten()
        if self.released:
            self._replace_released_labels()

    def _summarize_rewritten(self) -> None:
        rewritten = integers(self._rewritten)
        self.sql.execute(
            "UPDATE conversations SET revision = %s, rewrites = rewrites + 1, (started, ended, message_count) = "
            "(SELECT min(time), max(time), coalesce(max(number) FILTER (WHERE agent = ''), 0) FROM messages "
            "WHERE conversation = conversations.id AND number > 0), "
            "agents = agents - ARRAY(SELECT thread FROM jsonb_object_keys(agents) thread WHERE NOT EXISTS "
            "(SELECT FROM messages WHERE conversation = conversations.id AND agent = thread OFFSET 0)) "
            "WHERE id = ANY (%s::bigint[])",
            (self.revision, rewritten),
        )
        emptied = self.sql.execute(
            "DELETE FROM conversations WHERE id = ANY (%s::bigint[]) "
            "AND NOT EXISTS (SELECT FROM messages WHERE conversation = conversations.id OFFSET 0) RETURNING id",
            (rewritten,),
        ).fetchall()
        if emptied:
            ids = integers([id for (id,) in emptied])
            self.sql.execute("DELETE FROM usage WHERE conversation = ANY (%s::bigint[])", (ids,))
            self.sql.execute("UPDATE tenants SET last_drop = revision WHERE tenant = %s", (self.tenant,))
        self.sql.execute(
            "DELETE FROM vectors WHERE text_hash = ANY (%s::bigint[]) "
            "AND NOT EXISTS (SELECT FROM messages WHERE text_hash = vectors.text_hash OFFSET 0)",
            (integers(self._deleted_texts),),
        )

    def _replace_released_labels(self) -> None:
        """Titles, commits and tokens are derived from a store's messages, so they go with its last claim."""
        claim = f"FROM claims WHERE message BETWEEN c.id << {PLACE_BITS} AND (c.id + 1 << {PLACE_BITS}) - 1"
        self.sql.execute(
            "UPDATE conversations c SET revision = %s, work = work - ARRAY(SELECT pusher FROM jsonb_object_keys(work) "
            f"pusher WHERE NOT EXISTS (SELECT {claim} AND store + 0 = pusher::bigint OFFSET 0)) "
            "WHERE id = ANY (%s::bigint[])",
            (self.revision, integers(self.released)),
        )
        self.sql.execute(
            "DELETE FROM usage USING conversations c WHERE c.id = ANY (%s::bigint[]) AND conversation = c.id "
            "AND NOT c.work ? usage.store::text",
            (integers(self.released),),
        )
        text = "SELECT left(body, 2000) FROM messages WHERE conversation = c.id AND agent = '' AND role"
        orphans = self.sql.execute(
            f"SELECT id, (SELECT store {claim} ORDER BY message LIMIT 1), "
            f"coalesce(({text} = %(title)s ORDER BY id DESC LIMIT 1), ({text} = %(user)s ORDER BY number LIMIT 1)), "
            f"({text} = %(user)s ORDER BY number DESC LIMIT 1) FROM conversations c "
            f"WHERE id = ANY (%(ids)s::bigint[]) AND NOT EXISTS (SELECT {claim} AND store + 0 = c.store OFFSET 0)",
            {"title": Role.TITLE.value, "user": Role.USER.value, "ids": integers(self.released)},
        ).fetchall()
        for id, other_store, title, prompt in orphans:
            labels = one_line(title or "", TITLE_CHARACTERS), one_line(prompt or "", PROMPT_CHARACTERS)
            self.sql.execute(
                "UPDATE conversations SET revision = %s, title = %s, last_prompt = %s, branch = '', "
                "(store, machine) = (SELECT id, machine FROM stores WHERE id = %s) WHERE id = %s",
                (self.revision, *labels, other_store, id),
            )
        self.ask_again("id = ANY (%s::bigint[])", (integers({other_store for _, other_store, *_ in orphans}),))

    def _hand_out_ids(self, messages: Sequence[StoredMessage]) -> list[int]:
        """Ids for new messages. Also extends each conversation's dates and count to cover them."""
        groups: dict[int, list[StoredMessage]] = {}
        for each in messages:
            groups.setdefault(each.conversation, []).append(each)
        upcoming = {}
        for conversation, group in groups.items():
            times = [each.time for each in group if each.number]
            count = max((each.number for each in group if not each.agent), default=0)
            (ids_used,) = row(
                self.sql,
                "UPDATE conversations SET revision = %s, ids_used = ids_used + %s, started = least(started, %s), "
                "ended = greatest(ended, %s), message_count = greatest(message_count, %s) WHERE id = %s "
                "RETURNING ids_used",
                (self.revision, len(group), min(times, default=None), max(times, default=None), count, conversation),
            )
            if ids_used > 1 << PLACE_BITS:
                raise PoolError("A conversation has over 16 million messages; add its project to exclude_projects.")
            first = (conversation << PLACE_BITS) + ids_used - len(group)
            upcoming[conversation] = iter(range(first, first + len(group)))
        return [next(upcoming[each.conversation]) for each in messages]

    def _index(self, texts: Sequence[MessageText]) -> Analysed:
        # In this process, a large job would slow the searches in other threads.
        is_large = sum(len(each.text) for each in texts) > _WORTH_A_WORKER_CHARS
        (analysed,) = (self._workers if is_large else Workers(0)).map(analyse, [(tag(self.tenant, self.kind), texts)])
        self.insert("terms", "block int8, lexemes tsvector", analysed.rows)
        return analysed

    def _index_stale_blocks(self) -> None:
        if not self._stale_blocks:
            return
        stale = integers(self._stale_blocks)
        self.sql.execute("DELETE FROM terms WHERE block = ANY (%s::bigint[])", (stale,))
        in_block = f"id BETWEEN block * {SLOTS} AND block * {SLOTS} + {SLOTS - 1}"
        query = (
            f"SELECT block FROM unnest(%s::bigint[]) block, LATERAL (SELECT FROM messages WHERE {in_block} LIMIT 1) m"
        )
        blocks = [block for (block,) in self.sql.execute(query, (stale,))]
        for start in range(0, len(blocks), _BLOCKS_A_READ):
            found = self.sql.execute(
                "SELECT m.* FROM unnest(%s::bigint[]) block, "
                f"LATERAL (SELECT id, role, tool, body FROM messages WHERE {in_block} OFFSET 0) m",
                (integers(blocks[start : start + _BLOCKS_A_READ]),),
            )
            lengths = self._index([MessageText(id, Role(role), tool, body) for id, role, tool, body in found]).lengths
            self.sql.execute(
                "UPDATE messages SET length = new.length FROM unnest(%s::bigint[], %s::integer[]) new (id, length) "
                "WHERE messages.id = new.id AND messages.length != new.length",
                (integers(lengths.keys()), integers(lengths.values())),
            )
