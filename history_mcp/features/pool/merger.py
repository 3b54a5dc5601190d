"""Merging one store's changes into a tenant, so that nothing is doubled and nothing that another store holds is lost.

A conversation is one row whichever machines have it, and a message is one row for each identity in its thread. Each
store that holds a message has a claim on it, and a message is deleted with its last claim. A store that replaces
another, as a restored backup does, takes over the claims of the messages that it has. The other messages keep their
old claims, and so stay.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from history_mcp.core.model import stable_hash
from history_mcp.features.pool.database import given_rows, integers, storable
from history_mcp.features.pool.outbox import Labels, LocalConversation, Outbox
from history_mcp.features.pool.settings import StoreKind
from history_mcp.features.pool.stores import StoreRow
from history_mcp.features.pool.writer import TenantWriter, id_range
from history_mcp.store.feed import StoredMessage

_SAME_PROMPT_MILLISECONDS = 60_000  # history.jsonl notes a prompt a little before its transcript does
# `+ 0` keeps the planner to the index on `message`.
_CLAIMS_OF_STORES = "message = ANY (%s::bigint[]) AND store + 0 = ANY (%s::bigint[])"


class PooledConversation(NamedTuple):
    """A conversation as the pool has it."""

    id: int
    store: int  # the one whose labels it has
    ended: int | None = None
    archived: bool = False
    prompts_only: bool = False


class Merger:
    """Lives for one transaction. A `local` id or key is the store's, and a `pooled` one the pool's."""

    def __init__(self, writer: TenantWriter, outbox: Outbox, store: StoreRow) -> None:
        self._writer, self._sql, self._outbox = writer, writer.sql, outbox
        self._store, self._machine, self._earlier_stores = store.id, store.machine, store.earlier_ids

    def find(self, conversations: Collection[LocalConversation]) -> dict[int, PooledConversation]:
        """Those of the conversations that the pool has, by their local keys."""
        keys = {self._name_hash(each): each.key for each in conversations}
        columns = ", ".join(PooledConversation._fields)
        query = f"SELECT name_hash, {columns} FROM conversations WHERE name_hash = ANY (%s::bigint[])"
        return {keys[name]: PooledConversation(*rest) for name, *rest in self._sql.execute(query, (integers(keys),))}

    def note_forgotten(self, conversations: Collection[LocalConversation]) -> None:
        """Delete the forgotten ones, whoever else has pushed them. The pool keeps only a hash of their ids."""
        forgotten = [each for each in conversations if each.forgotten]
        hashes = {self._name_hash(each) for each in forgotten}
        deleted = self._sql.execute(
            "DELETE FROM forgettings WHERE (name_hash = ANY (%s::bigint[]) AND store = %s) "
            "OR (name_hash = ANY (%s::bigint[]) AND store = ANY (%s::bigint[])) RETURNING name_hash",
            (integers([*map(self._name_hash, conversations)]), self._store, integers(hashes), self._earlier_stores),
        )
        if {name for (name,) in deleted} - hashes:
            # A forgetting was undone. Other stores may have skipped that conversation meanwhile.
            self._writer.ask_again("kind = %s AND id != %s", (self._writer.kind.value, self._store))
        self._writer.insert("forgettings", "name_hash int8, store int8", [(name, self._store) for name in hashes])
        if ids := [each.id for each in self.find(forgotten).values()]:
            self._writer.delete_messages("conversation = ANY (%s::bigint[])", (integers(ids),))

    def admitted(
        self, conversations: Collection[LocalConversation], pooled: Mapping[int, PooledConversation]
    ) -> list[LocalConversation]:
        """Leaves out what any machine has forgotten, and bare prompts whose whole transcript is in the pool."""
        hashes = integers([*map(self._name_hash, conversations)])
        query = "SELECT name_hash FROM forgettings WHERE name_hash = ANY (%s::bigint[])"
        forgotten = {name for (name,) in self._sql.execute(query, (hashes,))}
        whole = {key for key, each in pooled.items() if not each.prompts_only}
        return [
            each
            for each in conversations
            if self._name_hash(each) not in forgotten and not (each.labels.prompts_only and each.key in whole)
        ]

    def withdraw(self, conversation: PooledConversation) -> None:
        """Take back what this machine has pushed of a conversation."""
        condition = "message BETWEEN %s AND %s AND store + 0 = ANY (%s::bigint[])"
        self._writer.delete_claims(condition, (*id_range(conversation.id), [self._store, *self._earlier_stores]))
        self._writer.released.add(conversation.id)  # its labels may have been sent before any of its messages

    def release(self, messages: Collection[int]) -> None:
        """Give up the claims on deleted messages. One that the store has again under a new id stays in the pool."""
        ours = (self._store, integers(messages))
        if self._writer.kind is StoreKind.HISTORY:  # in memory, a section can keep its identity and change its label
            removed = self._sql.execute(
                "SELECT m.id, name, agent, identity, number FROM claims, LATERAL (SELECT * FROM messages WHERE id = "
                "message OFFSET 0) m, LATERAL (SELECT name FROM conversations WHERE id = m.conversation OFFSET 0) c "
                "WHERE store = %s AND local = ANY (%s::bigint[])",
                ours,
            )
            kept = self._outbox.successors(removed)
            sent = self.claimed(kept)
            self._claim({local: pooled for local, pooled in kept.items() if local not in sent})
        self._writer.delete_claims("store = %s AND local = ANY (%s::bigint[])", ours)

    def claimed(self, messages: Collection[int]) -> dict[int, int]:
        """The pooled ids of those messages that this store has pushed, by their local ids."""
        if not messages:
            return {}
        query = "SELECT local, message FROM claims WHERE store = %s AND local = ANY (%s::bigint[])"
        return dict(self._sql.execute(query, (self._store, integers(messages))).fetchall())

    def add(self, conversations: Collection[LocalConversation], messages: Sequence[StoredMessage]) -> int:
        """Push those of the messages that are in these conversations. Returns how many were new to the pool."""
        pooled = self.find(conversations)
        conversations = self.admitted(conversations, pooled)
        for each in conversations:
            if each.key in pooled:
                self._delete_bare_prompts(each, pooled[each.key])
            else:
                added = self._writer.add_conversation(self._name_hash(each), self._store)
                pooled[each.key] = PooledConversation(added, self._store)
        ids = {each.key: pooled[each.key].id for each in conversations}
        sent = self.claimed([each.message for each in messages])
        unclaimed = [
            each._replace(conversation=ids[each.conversation], agent=storable(each.agent))
            for each in messages
            # A message with a negative number is being moved, and will come again under a new id.
            if each.conversation in ids and each.message not in sent and each.number >= 0
        ]
        shared = {local: id for local, (id, *_) in self._look_up(unclaimed, by="identity").items()}
        if self._earlier_stores:
            taken_over = (integers(shared.values()), self._earlier_stores)
            self._sql.execute(f"DELETE FROM claims WHERE {_CLAIMS_OF_STORES}", taken_over)
        self._claim(shared)
        self._amend(sent | shared)
        new = [each for each in unclaimed if each.message not in shared]
        self._insert(new, {id: key for key, id in ids.items()})
        for each in conversations:
            self._describe(each, pooled[each.key])
        return len(new)

    def update(self, conversation: LocalConversation, pooled: PooledConversation) -> None:
        """Push a change that may have brought no message, such as a new title."""
        self._delete_bare_prompts(conversation, pooled)
        self._describe(conversation, pooled)

    def _insert(self, messages: Sequence[StoredMessage], keys: Mapping[int, int]) -> None:
        """`keys` maps the messages' pooled conversations to their local ones."""
        numbered = [each for each in messages if each.number]
        occupants = self._look_up(numbered, by="number")
        if occupants and self._earlier_stores:
            # The same role at the same time is the same message, as an earlier store parsed or masked it.
            outdated = [
                occupant[0]
                for each in numbered
                if (occupant := occupants.get(each.message)) and occupant[1:] == [each.role, each.time]
            ]
            self._writer.delete_claims(_CLAIMS_OF_STORES, (integers(outdated), self._earlier_stores))
        local_ids = [each.message for each in messages]
        ids = dict(
            zip(local_ids, self._writer.add_messages(messages, self._outbox.annotations(local_ids)), strict=True)
        )
        self._claim(ids)
        self._put_files(ids)
        for conversation, agent in {(each.conversation, each.agent) for each in numbered if each.message in occupants}:
            query = "SELECT id, identity, number FROM messages WHERE conversation = %s AND agent = %s AND number > 0"
            thread = self._sql.execute(f"{query} ORDER BY number, id", (conversation, agent)).fetchall()
            local_numbers = self._outbox.numbers(keys[conversation], agent)
            self._writer.renumber(_merged_numbers(thread, set(ids.values()), local_numbers))

    def _describe(self, conversation: LocalConversation, pooled: PooledConversation) -> None:
        """The labels come from the machine with the latest message, and at a tie from one that has the transcript."""
        details, labels = self._outbox.details(conversation.key), conversation.labels
        ours, theirs = (conversation.ended or 0, not labels.archived), (pooled.ended or 0, not pooled.archived)
        inherits = pooled.store in self._earlier_stores and ours[0] >= theirs[0]
        if pooled.store == self._store or inherits or ours > theirs:
            self._sql.execute(
                f"UPDATE conversations SET (store, machine, {', '.join(Labels._fields)}) = "
                f"(%s, %s{', %s' * len(labels)}) WHERE id = %s",
                (self._store, self._machine, *labels, pooled.id),
            )
        work, asked = Jsonb({self._store: details.work}), integers(self.claimed(details.asked).values())
        self._sql.execute(
            "UPDATE conversations SET revision = %s, prompts_only = prompts_only AND %s, agents = agents || %s, "
            "work = work || %s, outdated = false, asked = ARRAY(SELECT DISTINCT unnest(asked || %s::bigint[])) "
            "WHERE id = %s",
            (self._writer.revision, labels.prompts_only, Jsonb(details.agents), work, asked, pooled.id),
        )
        self._writer.put_usage(pooled.id, self._store, self._outbox.usage(conversation.key))
        self._amend(self.claimed(details.amended))

    def _amend(self, ids: Mapping[int, int]) -> None:
        """Update messages that the pool already has. Takes their pooled ids by their local ones."""
        if not ids:
            return
        annotations, evidence = self._outbox.annotations(ids), self._outbox.evidence(ids)
        # Parts that were derived from an archived text must not replace those that were read from the transcript.
        fuller = self._writer.files.with_evidence([pooled for local, pooled in ids.items() if local not in evidence])
        changed = self._writer.amend(
            {
                ids[local]: each._replace(parts=None) if ids[local] in fuller else each
                for local, each in annotations.items()
            }
        )
        self._put_files({local: pooled for local, pooled in ids.items() if pooled in changed})

    def _put_files(self, ids: Mapping[int, int]) -> None:
        uses, evidence = self._outbox.file_uses(ids), self._outbox.evidence(ids)
        self._writer.files.put_uses({ids[local]: each for local, each in uses.items()})
        self._writer.files.put_evidence({ids[local]: each for local, each in evidence.items()}, self._outbox)

    def _delete_bare_prompts(self, conversation: LocalConversation, pooled: PooledConversation) -> None:
        """Another machine's prompts from history.jsonl give way to the transcript that holds them."""
        if pooled.prompts_only and not conversation.labels.prompts_only:
            self._writer.delete_messages(
                "conversation = %s AND time >= %s "
                "AND NOT EXISTS (SELECT FROM claims WHERE message = messages.id AND store + 0 = %s)",
                (pooled.id, (conversation.started or 0) - _SAME_PROMPT_MILLISECONDS, self._store),
            )

    def _look_up(self, messages: Sequence[StoredMessage], *, by: str) -> dict[int, list[Any]]:
        """The id, role and time of the pooled message with the same thread and the same column `by`, by local id."""
        rows = [(each.message, each.conversation, each.agent, getattr(each, by)) for each in messages]
        given, values = given_rows(f"local int8, conversation int8, agent text, {by} int8", rows)
        found = self._sql.execute(
            f"SELECT local, m.* FROM {given}, LATERAL (SELECT id, role, time FROM messages "
            f"WHERE conversation = given.conversation AND agent = given.agent AND {by} = given.{by} LIMIT 1) m",
            values,
        )
        return {local: rest for local, *rest in found}

    def _claim(self, ids: Mapping[int, int]) -> None:
        rows = [(self._store, local, pooled) for local, pooled in ids.items()]
        self._writer.insert("claims", "store int8, local int8, message int8", rows)

    def _name_hash(self, conversation: LocalConversation) -> int:
        """Two machines' notes of one name need not be the same note, so a note's hash includes its store."""
        owner = self._store if self._writer.kind is StoreKind.MEMORY else ""
        return stable_hash(f"{owner} {conversation.labels.name}")


def _merged_numbers(
    thread: Sequence[tuple[Any, ...]], new_ids: Collection[int], local_numbers: Mapping[int, int]
) -> dict[int, int]:
    """Numbers by id for a pooled thread (id, identity, number) in which new messages have taken numbers in use.

    If the store has every message, its numbers hold. Otherwise a new message goes before the next one that both the
    store and the pool had, or else at the end, after whatever another machine has added.
    """
    if all(identity in local_numbers for _, identity, _ in thread):
        return {id: local_numbers[identity] for id, identity, _ in thread}
    new_before: dict[int | None, list[tuple[int, int]]] = defaultdict(list)
    following = None
    for id, identity, _ in sorted(thread, key=lambda row: local_numbers.get(row[1], 1 << 62), reverse=True):
        if id in new_ids:
            new_before[following].append((id, 0))
        elif identity in local_numbers:
            following = id
    order = []
    for id, _, number in thread:
        if id not in new_ids:
            order += [*reversed(new_before[id]), (id, number)]
    numbers, last = {}, 0
    for id, number in [*order, *reversed(new_before[None])]:
        last = numbers[id] = max(last + 1, number)
    return numbers
