"""What is known only by comparing conversations: which continues which, renamed projects, and titles that clash.

Files are read in any order and by several processes, so this is done after all are read.
"""

import sqlite3
import struct
from collections.abc import Sequence
from itertools import combinations

from history_mcp.core.model import stable_hash
from history_mcp.core.paths import worktree_group
from history_mcp.store import conversations, headings, titles, worktrees
from history_mcp.store.schema import read_meta, write_meta

# Only ever so many copies of one conversation, or so many conversations of one title, are compared.
_MAX_COPIES = 30
_MAX_ALIKE = 200


def are_outdated(sql: sqlite3.Connection) -> bool:
    return read_meta(sql, "revision") != (read_meta(sql, "related") or 0) or titles.has_unmatched(sql)


def relate(sql: sqlite3.Connection) -> None:
    titles.match_summaries(sql)
    since = read_meta(sql, "related") or 0
    # A file's `parent` is set when its first record is read, and cleared here.
    begun = sql.execute(
        "SELECT conversation, first_record, parent, id FROM readings WHERE parent NOTNULL AND agent = '' "
        "AND conversation IN (SELECT key FROM conversations WHERE revision > ?)",
        (since,),
    ).fetchall()
    if begun:
        sql.executemany("UPDATE readings SET parent = NULL WHERE id = ?", [row[3:] for row in begun])
        _link_parents(sql, {key: parent for key, _, parent, _ in begun if parent})
        _link_plans(sql)
        _link_copies(sql, {first for _, first, _, _ in begun})
        _follow_renamed_projects(sql)
    changed = sql.execute("SELECT DISTINCT project FROM conversations WHERE revision > ?", (since,))
    if begun or any(worktree_group(project) for (project,) in changed.fetchall()):
        worktrees.join_worktrees(sql)
    _tell_titles_apart(sql, since)
    write_meta(sql, "related", read_meta(sql, "revision"))


def _link(sql: sqlite3.Connection, later: int, earlier: int, *, overrule: bool = False) -> None:
    """Record that one conversation continues another, unless that would close a circle."""
    ancestors = sql.execute(
        "WITH RECURSIVE line(key, id, continues) AS (SELECT key, id, continues FROM conversations WHERE key = ? UNION "
        "SELECT c.key, c.id, c.continues FROM conversations c JOIN line ON c.id = line.continues) SELECT * FROM line",
        (earlier,),
    ).fetchall()
    known, forgotten = sql.execute("SELECT continues, forgotten FROM conversations WHERE key = ?", (later,)).fetchone()
    if (overrule or not known) and not forgotten and later not in (row[0] for row in ancestors):
        conversations.update(sql, later, continues=ancestors[0][1])


def _link_parents(sql: sqlite3.Connection, parents: dict[int, int]) -> None:
    """A conversation continues another if the parent of its first record is in that other."""
    if not parents:
        return
    wanted, holders = set(parents.values()), dict[int, int]()
    for key, records in sql.execute("SELECT conversation, records FROM chains ORDER BY id DESC"):
        holders |= dict.fromkeys(wanted.intersection(struct.unpack(f"<{len(records) // 8}q", records)), key)
    for key, parent in parents.items():
        if parent in holders:
            _link(sql, key, holders[parent])


def _link_plans(sql: sqlite3.Connection) -> None:
    """A plan that was handed to a fresh conversation was approved, though it reads as rejected where it was made."""
    handed = sql.execute(
        "SELECT conversation, number, text_hash, time, continues "
        "FROM messages JOIN conversations ON key = conversation "
        "WHERE action = 'plan' AND role = 'recap' AND outcome = 'approved' AND call = '' AND agent = ''"
    ).fetchall()
    made = (
        "SELECT conversation, call, outcome FROM messages WHERE action = 'plan' AND +role = 'recap' AND call != '' "
        "AND agent = '' AND time <= ? AND {} ORDER BY time DESC, number DESC LIMIT 1"
    )
    for key, number, text, time, earlier in handed:
        plan = sql.execute(made.format("text_hash = ?"), (time, text)).fetchone()
        if not plan and number == 1:  # the person edited it
            of_earlier = "conversation = (SELECT key FROM conversations WHERE id = ?)"
            plan = sql.execute(made.format(of_earlier), (time, earlier)).fetchone()
        elif not plan:  # some releases cleared the context, but kept to one file
            just_before = "conversation = ? AND number BETWEEN ? AND ?"
            plan = sql.execute(made.format(just_before), (time, key, number - 2, number)).fetchone()
        if plan and plan[2] != "approved":
            sql.execute(
                "UPDATE messages SET outcome = 'approved', amended = 1 WHERE conversation = ? AND +agent = '' "
                "AND (role = 'call' OR action = 'plan') AND role != 'user' AND call = ?",
                plan[:2],
            )
            conversations.summarize(sql, plan[0], appended=())
        if plan and not earlier:
            _link(sql, key, plan[0])


def _link_copies(sql: sqlite3.Connection, first_records: set[int]) -> None:
    """A fork or an old-style resume copies its original. It continues the one that it shares the most with."""
    groups = sql.execute(
        "SELECT first_record, group_concat(DISTINCT conversation) FROM readings WHERE agent = '' AND first_record "
        "!= ? GROUP BY first_record HAVING count(DISTINCT conversation) BETWEEN 2 AND ?",
        (stable_hash(""), _MAX_COPIES),
    ).fetchall()
    for first, members in groups:
        if first not in first_records:
            continue
        query = "SELECT origin, time FROM messages WHERE conversation = ? AND agent = '' AND number > 0 ORDER BY number"
        threads = {key: sql.execute(query, (key,)).fetchall() for key in sorted(map(int, members.split(",")))}
        originals: dict[int, tuple[int, int]] = {}
        for one, other in combinations(threads, 2):
            shared = _shared(threads[one], threads[other])
            # The original is the one that ended where the two diverge, or that continued from there first.
            (_, earlier), (_, later) = sorted(([t for _, t in threads[key][shared:][:1]], key) for key in (one, other))
            if shared > originals.get(later, (0, 0))[0]:
                originals[later] = shared, earlier
        known = (
            f"SELECT key FROM conversations WHERE continues IN (SELECT id FROM conversations WHERE key IN ({members}))"
        )
        for later in originals.keys() - {key for (key,) in sql.execute(known)}:
            _link(sql, later, originals[later][1], overrule=True)


def _shared(one: Sequence[tuple[int, int]], other: Sequence[tuple[int, int]]) -> int:
    differing = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a[0] != b[0])
    return next(differing, min(len(one), len(other)))


def _follow_renamed_projects(sql: sqlite3.Connection) -> None:
    """After a project is renamed, its old transcripts name the old path. Newer ones in their folder give the new."""
    misplaced = sql.execute("SELECT key, source, folder, project FROM conversations WHERE misplaced").fetchall()
    if not misplaced:
        return
    placed = sql.execute(
        "SELECT source, folder, project, repository FROM conversations WHERE NOT misplaced AND message_count "
        "AND folder != '' AND project != '' ORDER BY ended"
    )
    places = {row[:2]: row[2:] for row in placed}
    for key, source, folder, project in misplaced:
        if (place := places.get((source, folder))) and place[0] != project:
            conversations.update(sql, key, project=place[0], repository=place[1])


def _tell_titles_apart(sql: sqlite3.Connection, since: int | str) -> None:
    query = f"SELECT DISTINCT {conversations.LIKENESS} FROM conversations WHERE revision > ? AND heading != ''"
    for (start,) in sql.execute(query, (since,)).fetchall():
        alike = sql.execute(
            f"SELECT key, id, heading, title, automated, revision > ? FROM conversations "
            f"WHERE {conversations.LIKENESS} = ? ORDER BY automated, started, continues NOTNULL, id",
            (since, start),
        ).fetchall()
        alike = [row for row in alike if not row[4] or len(alike) <= _MAX_ALIKE]
        # In a large group, the earlier ones that have not changed keep their titles.
        alike = [row for place, row in enumerate(alike) if row[5] or not 0 < place < len(alike) - _MAX_ALIKE]
        shown = {row[0]: row[3] for row in alike}
        for key, title in headings.told_apart(sql, [row[:3] for row in alike]):
            if title != shown[key]:
                conversations.update(sql, key, title=title)
