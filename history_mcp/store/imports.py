"""Conversations from an export. They belong to no file, so only forgetting deletes them."""

import sqlite3

from history_mcp.core.batch import Batch
from history_mcp.core.exclusion import is_excluded
from history_mcp.store import conversations, merging, titles
from history_mcp.store.merging import Incoming, Merge
from history_mcp.store.messages import Provenance, give_outcomes, mend_times, pack
from history_mcp.store.tracking import Policy


def add(sql: sqlite3.Connection, batch: Batch, policy: Policy) -> int:
    """Merge one whole conversation, within the caller's transaction. Returns how many messages are new or changed."""
    if not batch.entries or is_excluded(batch.cwd, policy.excluded):
        return 0
    known = conversations.find_or_add(sql, batch.conversation)
    if known.forgotten:
        return 0
    mend_times(batch.entries)
    give_outcomes(batch.entries, batch.outcomes)
    # An older export, imported later, does not know how a reply ended, which of several edited versions is current, or
    # the latest title.
    is_older = max(entry.time for entry in batch.entries) < (known.ended or 0)
    merge = Merge(sql, known.key, Provenance(None, *policy.versions))
    packed = [pack(entry) for entry in batch.entries]
    merge.take(Incoming(packed, batch.seen, whole=True, unfinished=True, only_adds=is_older))
    merging.renumber(sql, known.key)
    if not is_older:
        titles.add_titles(sql, known.key, 0, batch.titles)
    conversations.note_facts(sql, known.key, batch)
    if batch.cwd and not known.project:
        conversations.update(sql, known.key, project=batch.cwd, repository=batch.repository or batch.cwd)
    conversations.summarize(sql, known.key)
    return len(merge.added) + merge.edited
