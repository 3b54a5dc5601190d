"""Giving what was pushed in format 1 all that its text allows, since its machine may never push again."""

import sqlite3
from collections import defaultdict
from contextlib import closing

from psycopg.types.json import Jsonb

from history_mcp import sources
from history_mcp.core.batch import Batch, Position
from history_mcp.core.model import DEFAULT_SOURCE, Entry, FileUse, Role
from history_mcp.features.pool.outbox import Marks, Work, work_of
from history_mcp.features.pool.tables import Tables, id_range
from history_mcp.store import put_conversation
from history_mcp.store.messages import give_outcomes, mend_times, pack
from history_mcp.store.schema import migrate


def upgrade_one(tables: Tables) -> bool:
    """False if no conversation is left to upgrade. Messages keep their ids, numbers and text."""
    sql = tables.sql
    query = "SELECT id, source, name, project, folder FROM conversations WHERE tenant = %s AND outdated LIMIT 1"
    if not (found := sql.execute(query, (tables.tenant,)).fetchone()):
        return False
    id, source, name, project, folder = found
    uses = defaultdict(list)
    for message, *use in sql.execute(
        "SELECT message, path, edited FROM file_uses WHERE message BETWEEN %s AND %s", id_range(id)
    ):
        uses[message].append(FileUse(*use))
    entries = {
        message: Entry(Role(role), body, time, str(message), agent, "", tool, tuple(uses[message]))
        for message, role, body, time, agent, tool in sql.execute(
            "SELECT id, role, body, time, agent, tool FROM messages WHERE conversation = %s AND number > 0 "
            "ORDER BY agent, number",
            (id,),
        )
    }
    roles = {message: entry.role for message, entry in entries.items()}
    batch = Batch(Position(), name, [*entries.values()], cwd=project, folder=folder)
    sources.format_named(DEFAULT_SOURCE).upgrade(batch)
    give_outcomes(batch.entries, batch.outcomes)
    mend_times(batch.entries)

    entries = dict(zip(entries, batch.entries, strict=True))
    marks = {
        m: Marks(each.time, each.action, each.call, each.outcome, each.undone, False) for m, each in entries.items()
    }
    tables.replace_file_uses({m: pack(entries[m]).files for m in tables.amend(marks) if entries[m].files})
    tables.change_roles({message: each.role for message, each in entries.items() if each.role != roles[message]})
    sql.execute(
        "UPDATE conversations SET outdated = false, revision = %s, automated = %s, continues = %s, "
        "work = work || jsonb_build_object(source, %s || coalesce(work -> %s::text, '{}')) WHERE id = %s",
        (tables.revision, bool(batch.automated), batch.continues, Jsonb(_work(batch)), str(source), id),
    )
    return True


def _work(batch: Batch) -> Work:
    """Commits and pull requests are derived by a store, so one is made for the moment."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as store:
        migrate(store)
        return work_of(store, put_conversation(store, batch.conversation, batch.entries))
