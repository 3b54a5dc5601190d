"""Merging one store's changes into a tenant, so that nothing is doubled and nothing that another store holds is lost.

A conversation is one row whichever machines have it, and a message is one row for each identity in its thread. Each
store that holds a message has a claim on it. A store that replaces another in its home, as a restored backup does,
takes over the claims of the messages that it has; the others keep their old claims, and so stay.
"""

import secrets
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from psycopg.types.json import Jsonb

from history_mcp.core.model import stable_hash
from history_mcp.features.pool.database import integers, storable
from history_mcp.features.pool.outbox import Labels, Local, Outbox, Position
from history_mcp.features.pool.schema import row
from history_mcp.features.pool.settings import StoreKind
from history_mcp.features.pool.tables import Tables, id_range
from history_mcp.store.feed import StoredMessage

_SAME_PROMPT_MILLISECONDS = 60_000  # history.jsonl notes a prompt a little before its transcript does


class Pooled(NamedTuple):
    """A conversation as the pool has it."""

    id: int
    store: int
    ended: int | None
    archived: bool
    prompts_only: bool


class Ledger:
    """Lives for one transaction. `position` is how far this store had been pushed before it."""

    def __init__(self, tables: Tables, outbox: Outbox, machine: str, routing: int) -> None:
        self._tables, self._sql, self._outbox = tables, tables.sql, outbox
        self._kind, self._machine, self._routing = tables.kind, machine, routing
        self._local_id = outbox.store.id
        self.store, self.position = self._find_store() or self._add_store()
        self._forerunners = [
            store
            for (store,) in self._sql.execute(
                "SELECT old.id FROM stores old, stores new WHERE new.id = %s AND old.began < new.began "
                "AND old.kind = new.kind AND ((old.machine, old.home) = (new.machine, new.home) "
                "OR old.local_id = new.local_id)",
                (self.store,),
            )
        ]

    def save(self, position: Position) -> None:
        self._sql.execute(
            "UPDATE stores SET (message, removal, revision, anchor, routing, home, pushed) = "
            "(%s, %s, %s, %s, %s, %s, now()) WHERE id = %s",
            (*position, self._outbox.identity(position.message) or 0, self._routing, self._outbox.home, self.store),
        )

    def find(self, conversations: Collection[Local]) -> dict[int, Pooled]:
        """By their keys in the store."""
        keys = {self._name_hash(each): each.key for each in conversations}
        query = f"SELECT name_hash, {', '.join(Pooled._fields)} FROM conversations WHERE name_hash = ANY (%s::bigint[])"
        return {keys[name_hash]: Pooled(*rest) for name_hash, *rest in self._sql.execute(query, (integers(keys),))}

    def note_forgotten(self, conversations: Collection[Local]) -> None:
        """Forgetting takes a conversation out whoever else has pushed it. The pool learns only a hash of its id."""
        forgotten = [self._name_hash(each) for each in conversations if each.forgotten]
        lifted = self._sql.execute(
            "DELETE FROM forgettings WHERE (name_hash = ANY (%s::bigint[]) AND store = %s) "
            "OR (name_hash = ANY (%s::bigint[]) AND store = ANY (%s::bigint[])) RETURNING name_hash",
            (integers([*map(self._name_hash, conversations)]), self.store, integers(forgotten), self._forerunners),
        )
        if {name_hash for (name_hash,) in lifted} - set(
            forgotten
        ):  # undone, and other stores have gone past it meanwhile
            self._tables.ask_again("kind = %s AND id != %s", (self._kind.value, self.store))
        self._tables.insert("forgettings", "name_hash int8, store int8", [(each, self.store) for each in forgotten])
        if doomed := self.find([each for each in conversations if each.forgotten]):
            ids = integers([each.id for each in doomed.values()])
            self._tables.delete_messages("conversation = ANY (%s::bigint[])", (ids,))

    def admitted(self, conversations: Collection[Local], pooled: Mapping[int, Pooled]) -> list[Local]:
        """Not those that any machine has forgotten, nor bare prompts of which the pool has the whole transcript."""
        query = "SELECT name_hash FROM forgettings WHERE name_hash = ANY (%s::bigint[])"
        barred = {
            name_hash for (name_hash,) in self._sql.execute(query, (integers([*map(self._name_hash, conversations)]),))
        }
        whole = {key for key, each in pooled.items() if not each.prompts_only}
        return [
            each
            for each in conversations
            if self._name_hash(each) not in barred and not (each.labels.prompts_only and each.key in whole)
        ]

    def withdraw(self, conversation: Pooled) -> None:
        """Take back what this machine has pushed of it."""
        mine = [self.store, *self._forerunners]
        condition = "message BETWEEN %s AND %s AND store + 0 = ANY (%s::bigint[])"
        self._tables.delete_claims(condition, (*id_range(conversation.id), mine))
        self._tables.released.add(conversation.id)  # it may have been described before any message was sent

    def release(self, messages: Collection[int]) -> None:
        """One that the store has again under a new id, as after an upgrade, stays in the pool meanwhile."""
        removed = self._sql.execute(
            "SELECT m.id, name, agent, identity, number FROM claims, LATERAL (SELECT * FROM messages WHERE id = "
            "message OFFSET 0) m, LATERAL (SELECT name FROM conversations WHERE id = m.conversation OFFSET 0) c "
            "WHERE store = %s AND local = ANY (%s::bigint[])",
            (self.store, integers(messages)),
        ).fetchall()
        if self._kind is StoreKind.HISTORY:  # a section's label is no part of its identity
            kept = self._outbox.successors(removed)
            sent = self.claimed(kept)
            self._claim({local: pooled for local, pooled in kept.items() if local not in sent})
        self._tables.delete_claims("store = %s AND local = ANY (%s::bigint[])", (self.store, integers(messages)))

    def claimed(self, messages: Collection[int]) -> dict[int, int]:
        """The pool's ids for those of the store's messages that it has been sent."""
        query = "SELECT local, message FROM claims WHERE store = %s AND local = ANY (%s::bigint[])"
        return dict(self._sql.execute(query, (self.store, integers(messages))).fetchall())

    def add(self, conversations: Collection[Local], messages: Sequence[StoredMessage]) -> int:
        """Returns how many of the messages were new to the pool."""
        pooled = self.find(conversations)
        conversations = self.admitted(conversations, pooled)
        for each in conversations:
            if each.key in pooled:
                self._supersede_prompts(each, pooled[each.key])
            else:
                added = self._tables.add_conversation(self._name_hash(each), self.store)
                pooled[each.key] = Pooled(added, self.store, None, False, False)
        ids = {each.key: pooled[each.key].id for each in conversations}
        sent = self.claimed([each.message for each in messages])
        offered = [
            each._replace(conversation=ids[each.conversation], agent=storable(each.agent))
            for each in messages
            if each.conversation in ids and each.message not in sent
        ]
        known = self._look_up(offered, "id", "identity", "bigint")
        claims = {message: id for message, (id,) in known.items()}
        if self._forerunners:
            self._sql.execute(
                "DELETE FROM claims WHERE message = ANY (%s::bigint[]) AND store + 0 = ANY (%s::bigint[])",
                (integers(claims.values()), self._forerunners),
            )
        self._claim(claims)
        self._amend(sent | claims)
        new = self._numbered([each for each in offered if each.message not in known])
        local_ids = [each.message for each in new]
        added_ids = self._tables.add_messages(
            new, self._outbox.annotations(local_ids), self._outbox.file_uses(local_ids)
        )
        self._claim(dict(zip(local_ids, added_ids, strict=True)))
        for each in conversations:
            self._describe(each, pooled[each.key])
        return len(new)

    def update(self, conversation: Local, pooled: Pooled) -> None:
        """For a change that may have brought no message."""
        self._supersede_prompts(conversation, pooled)
        self._describe(conversation, pooled)

    def _describe(self, conversation: Local, pooled: Pooled) -> None:
        """The labels are those of the machine that has got furthest, and at a tie of one that can still resume it."""
        work, agents, asked, amended = self._outbox.details(conversation.key)
        labels = conversation.labels
        ours, theirs = (conversation.ended or 0, not labels.archived), (pooled.ended or 0, not pooled.archived)
        inherits = pooled.store in self._forerunners and ours[0] >= theirs[0]
        if pooled.store == self.store or inherits or ours > theirs:
            self._sql.execute(
                f"UPDATE conversations SET (store, machine, {', '.join(Labels._fields)}) = "
                f"(%s, %s{', %s' * len(labels)}) WHERE id = %s",
                (self.store, self._machine, *labels, pooled.id),
            )
        self._sql.execute(
            "UPDATE conversations SET revision = %s, prompts_only = prompts_only AND %s, agents = agents || %s, "
            "work = work || %s, outdated = false, "
            "asked = ARRAY(SELECT DISTINCT unnest(asked || %s::bigint[])) WHERE id = %s",
            (
                self._tables.revision, labels.prompts_only, Jsonb(agents), Jsonb({self.store: work}),
                integers(self.claimed(asked).values() if asked else ()), pooled.id,
            ),
        )  # fmt: skip
        self._tables.put_usage(pooled.id, self.store, self._outbox.usage(conversation.key))
        self._amend(self.claimed(amended) if amended else {})

    def _amend(self, pooled: Mapping[int, int]) -> None:
        """Update messages that the pool already has. `pooled` maps their ids in the store to those in the pool."""
        if pooled:
            annotations = self._outbox.annotations(pooled)
            changed = self._tables.amend({pooled[local]: each for local, each in annotations.items()})
            uses = self._outbox.file_uses([local for local in annotations if pooled[local] in changed])
            self._tables.replace_file_uses({pooled[local]: each for local, each in uses.items()})

    def _supersede_prompts(self, conversation: Local, pooled: Pooled) -> None:
        if pooled.prompts_only and not conversation.labels.prompts_only:
            self._tables.delete_messages(
                "conversation = %s AND time >= %s "
                "AND NOT EXISTS (SELECT FROM claims WHERE message = messages.id AND store + 0 = %s)",
                (pooled.id, (conversation.started or 0) - _SAME_PROMPT_MILLISECONDS, self.store),
            )

    def _numbered(self, messages: Sequence[StoredMessage]) -> list[StoredMessage]:
        """A message keeps its number. If another machine's has that, it goes to the end of the thread."""
        spoken = [each for each in messages if each.number]
        occupants = self._look_up(spoken, "id, role, time", "number", "integer")
        if occupants and self._forerunners:
            # The same message as an earlier store of this machine parsed or masked it.
            by_id = {each.message: each for each in spoken}
            retold = [id for m, (id, *same) in occupants.items() if same == [by_id[m].role, by_id[m].time]]
            condition = "message = ANY (%s::bigint[]) AND store + 0 = ANY (%s::bigint[])"
            self._tables.delete_claims(condition, (integers(retold), self._forerunners))
            occupants = self._look_up(spoken, "id", "number", "integer")
        ends: dict[tuple[int, str], int] = {}
        given: set[tuple[int, str, int]] = set()
        numbered = []
        for each in messages:
            thread = (each.conversation, each.agent)
            if each.number and (each.message in occupants or (*thread, each.number) in given):
                if thread not in ends:
                    query = "SELECT coalesce(max(number), 0) FROM messages WHERE conversation = %s AND agent = %s"
                    ends[thread] = max([row(self._sql, query, thread)[0], *(n for *at, n in given if at == [*thread])])
                each = each._replace(number=ends[thread] + 1)
            if thread in ends:
                ends[thread] = max(ends[thread], each.number)
            given.add((*thread, each.number))
            numbered.append(each)
        return numbered

    def _look_up(self, messages: Sequence[StoredMessage], columns: str, by: str, kind: str) -> dict[int, Sequence[int]]:
        """Columns of the pool's message that has the same thread and the same `by`, for each message that has one."""
        found = self._sql.execute(
            f"SELECT local, m.* FROM unnest(%s::bigint[], %s::bigint[], %b::text[], %s::{kind}[]) "
            f"given (local, conversation, agent, {by}), LATERAL (SELECT {columns} FROM messages "
            f"WHERE conversation = given.conversation AND agent = given.agent AND {by} = given.{by} LIMIT 1) m",
            (
                integers([each.message for each in messages]),
                integers([each.conversation for each in messages]),
                [each.agent for each in messages],
                integers([getattr(each, by) for each in messages]),
            ),
        )
        return {message: rest for message, *rest in found}

    def _claim(self, ids: Mapping[int, int]) -> None:
        rows = [(self.store, local, pooled) for local, pooled in ids.items()]
        self._tables.insert("claims", "store int8, local int8, message int8", rows)

    def _name_hash(self, conversation: Local) -> int:
        """Two machines' notes of one name need not be the same note."""
        owner = self.store if self._kind is StoreKind.MEMORY else ""
        return stable_hash(f"{owner} {conversation.labels.name}")

    def _find_store(self) -> tuple[int, Position] | None:
        found = self._sql.execute(
            "SELECT id, home, anchor, routing, message, removal, revision FROM stores "
            "WHERE machine = %s AND local_id = %s",
            (self._machine, self._local_id),
        ).fetchone()
        if found is None:
            return None
        store, home, anchor, routing, *counters = found
        if home == self._outbox.path_hash:  # its first push in format 2, which also speaks for its forerunners
            self._sql.execute(
                "UPDATE stores SET home = %s WHERE (machine, home) = (%s, %s) "
                "AND began <= (SELECT began FROM stores WHERE id = %s)",
                (self._outbox.home, self._machine, home, store),
            )
        position = Position(*counters)
        is_ahead = any(pushed > stored for pushed, stored in zip(position, self._outbox.head(), strict=True))
        if is_ahead or self._outbox.identity(position.message) not in (None, anchor):
            # The file was put back as it once was, id and all. Its counters now mean other things.
            self._sql.execute("UPDATE stores SET local_id = local_id || '-' || id WHERE id = %s", (store,))
            return None
        return store, position if routing == self._routing else position._replace(revision=-1)

    def _add_store(self) -> tuple[int, Position]:
        store, home = secrets.randbits(63), self._outbox.home
        if self._kind is StoreKind.MEMORY:  # files are the truth there, so an earlier store has nothing to keep
            earlier = self._sql.execute(
                "DELETE FROM stores WHERE kind = %s AND ((machine = %s AND home = %s) OR local_id = %s) RETURNING id",
                (self._kind.value, self._machine, home, self._local_id),
            )
            self._tables.delete_claims("store = ANY (%s::bigint[])", (integers([id for (id,) in earlier]),))
        self._sql.execute(
            "INSERT INTO stores (id, tenant, kind, machine, local_id, home) VALUES (%s, %s, %s, %s, %s, %s)",
            (store, self._tables.tenant, self._kind.value, self._machine, self._local_id, home),
        )
        return store, Position(0, self._outbox.head().removal, -1)
