"""Derives what newer formats keep from the text of old messages, whose machine may never push again."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from copy import copy

from psycopg.types.json import Jsonb

from history_mcp import sources
from history_mcp.core.batch import Batch, Position
from history_mcp.core.model import Entry, FileUse, Role
from history_mcp.features.pool.outbox import Annotations, Work, work_of
from history_mcp.features.pool.schema import Session
from history_mcp.features.pool.writer import TenantWriter, id_range
from history_mcp.store import put_conversation
from history_mcp.store.messages import give_outcomes, mend_times, pack
from history_mcp.store.parts import unpack_parts
from history_mcp.store.schema import migrate


def upgrade_one(writer: TenantWriter) -> bool:
    """Upgrade one conversation, or return False if none is left. Messages keep their ids, numbers and text."""
    sql = writer.sql
    found = sql.execute(
        "SELECT id, store, source, name, project, folder FROM conversations WHERE tenant = %s AND outdated LIMIT 1",
        (writer.tenant,),
    ).fetchone()
    if not found:
        return False
    id, store, source, name, project, folder = found
    before = _entries(sql, id)
    batch = Batch(Position(), name, [*map(copy, before.values())], cwd=project, folder=folder, source=source)
    sources.format_named(source).upgrade(batch)
    give_outcomes(batch.entries, batch.outcomes)
    mend_times(batch.entries)

    after = dict(zip(before, batch.entries, strict=True))
    for message, entry in after.items():
        entry.text = before[message].text  # packed parts point into the text, which stays as it is
    packed = {message: pack(entry) for message, entry in after.items() if entry != before[message]}
    writer.amend(
        {
            message: Annotations(new.time, new.action, new.call, new.outcome, new.undone, new.parts, new.compacted)
            for message, new in packed.items()
        }
    )
    writer.files.put_uses({message: new.files for message, new in packed.items() if new.files})
    writer.change_roles({message: new.role for message, new in after.items() if new.role != before[message].role})
    sql.execute(
        "UPDATE conversations SET outdated = false, revision = %s, automated = automated OR %s, "
        "continues = coalesce(nullif(continues, ''), %s), "
        "work = work || jsonb_build_object(store, %s || coalesce(work -> %s::text, '{}')) WHERE id = %s",
        (writer.revision, bool(batch.automated), batch.continues or "", Jsonb(_work(batch)), str(store), id),
    )
    return True


def _entries(sql: Session, conversation: int) -> dict[int, Entry]:
    """A conversation's messages by id, thread by thread and in order."""
    uses = defaultdict(list)
    query = "SELECT message, path, edited FROM file_uses WHERE message BETWEEN %s AND %s"
    for message, path, edited in sql.execute(query, id_range(conversation)):
        uses[message].append(FileUse(path, edited))
    entries = {}
    for message, role, text, time, agent, tool, action, call, outcome, undone, parts, compacted in sql.execute(
        "SELECT id, role, body, time, agent, tool, action, call, outcome, undone, parts, compacted FROM messages "
        "WHERE conversation = %s AND number > 0 ORDER BY agent, number",
        (conversation,),
    ):
        entries[message] = Entry(
            Role(role), text, time, origin=str(message), agent=agent, tool=tool, files=tuple(uses[message]),
            action=action, call=call, outcome=outcome, undone=undone, parts=unpack_parts(parts, text),
            compacted=compacted,
        )  # fmt: skip
    return entries


def _work(batch: Batch) -> Work:
    """Commits and pull requests are derived by a store, so a temporary one is made."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as store:
        migrate(store)
        return work_of(store, put_conversation(store, batch.conversation, batch.entries))
