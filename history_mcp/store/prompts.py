"""Prompts from `history.jsonl`, kept for conversations whose transcripts were gone before history-mcp read them."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Sequence

from history_mcp.core.batch import Prompt
from history_mcp.core.exclusion import excluded_owner, is_excluded
from history_mcp.core.model import stable_hash
from history_mcp.store import conversations, readings
from history_mcp.store.conversations import Known
from history_mcp.store.merging import Incoming, Merge
from history_mcp.store.messages import Packed, Provenance, mend_times, pack
from history_mcp.store.schema import SPOKEN_ROLES
from history_mcp.store.tracking import Policy

# A prompt is put in history.jsonl a moment before its transcript gets it.
SAME_PROMPT_MILLISECONDS = 60_000
_ANY_PROJECT = 0
_IS_PROMPT = f"agent = '' AND role IN {SPOKEN_ROLES} AND role = 'user'"


def add_prompts(
    sql: sqlite3.Connection,
    prompts: Sequence[Prompt],
    policy: Policy,
    repository_of: Callable[[str], str],
    written: int,
) -> None:
    """`written` is when the log was last changed."""
    grouped = defaultdict(list)
    for prompt in prompts:
        grouped[prompt.conversation].append(prompt)
    forgotten = [] if all(prompt.names_session for prompt in prompts) else _forgotten_spans(sql)
    for name, group in grouped.items():
        mend_times([prompt.entry for prompt in group])
        project = group[0].project
        repository = repository_of(project)
        folders = {repository, excluded_owner(project, repository, policy.excluded), *(each.project for each in group)}
        if any(is_excluded(folder, policy.excluded) for folder in folders):
            continue
        known = conversations.find_or_add(sql, name)
        if known.forgotten:
            continue
        conversations.add_paths(sql, known.key, "config_folders", [policy.config_folder])
        places = (known.project, *conversations.split_paths(known.visited))
        if any(is_excluded(place, policy.excluded) for place in places) or _has_transcript(sql, known):
            continue
        messages = [pack(prompt.entry) for prompt in group if prompt.entry.text]
        emptied = [("", prompt.entry.origin, prompt.entry.time) for prompt in group if not prompt.entry.text]
        if messages and not group[0].names_session:
            messages = _of_no_other_conversation(sql, messages, project, forgotten)
        merge = Merge(sql, known.key, Provenance(None, *policy.versions))
        merge.take(Incoming(messages, emptied, written=written))
        if merge.added:
            place = {} if known.project else {"project": project, "repository": repository}
            conversations.update(sql, known.key, prompts_only=True, archived=True, **place)
            conversations.summarize(sql, known.key, merge.added)
        if merge.unsettled:
            readings.settle(sql, known.key)


def drop_covered_prompts(sql: sqlite3.Connection, key: int, messages: Sequence[Packed]) -> bool:
    """Delete the logged prompts from the time that these messages of a transcript cover. True if there were any."""
    if not (times := [message.time for message in messages if not message.agent]):
        return False
    sql.execute("UPDATE conversations SET prompts_only = 0 WHERE key = ? AND prompts_only", (key,))
    deleted = sql.execute(
        "DELETE FROM messages INDEXED BY messages_prompts WHERE conversation = ? AND agent = '' AND role = 'user' "
        "AND action != 'question' AND reading IS NULL AND time BETWEEN ? AND ?",
        (key, min(times) - SAME_PROMPT_MILLISECONDS, max(times) + SAME_PROMPT_MILLISECONDS),
    )
    return deleted.rowcount > 0


def keep_out(sql: sqlite3.Connection, key: int, project: str, times: Sequence[int]) -> None:
    """Note when a forgotten conversation took place, and a hash of where.

    Early versions of Claude Code logged prompts without their session's id, so nothing else tells whose they are.
    """
    (span,) = sql.execute("SELECT forgotten_span FROM conversations WHERE key = ?", (key,)).fetchone()
    place, *earlier = map(int, span.split() or [_ANY_PROJECT])
    if place == _ANY_PROJECT:
        place, earlier = stable_hash(project) if project else _ANY_PROJECT, []
    if times and place != _ANY_PROJECT:
        span = f"{place} {min([*times, *earlier])} {max([*times, *earlier])}"
        sql.execute("UPDATE conversations SET forgotten_span = ? WHERE key = ?", (span, key))


def _forgotten_spans(sql: sqlite3.Connection) -> list[list[int]]:
    rows = sql.execute("SELECT DISTINCT forgotten_span FROM conversations WHERE forgotten AND forgotten_span != ''")
    return [[*map(int, span.split())] for (span,) in rows]


def _has_transcript(sql: sqlite3.Connection, known: Known) -> bool:
    """Subagents do not count: Claude Code often leaves their files behind when it deletes the main one."""
    query = "SELECT 1 FROM messages WHERE conversation = ? AND agent = '' AND number > 0"
    return not known.prompts_only and sql.execute(query, (known.key,)).fetchone() is not None


def _of_no_other_conversation(
    sql: sqlite3.Connection, prompts: list[Packed], project: str, forgotten: list[list[int]]
) -> list[Packed]:
    """Of prompts that name no session, those that neither a stored transcript nor a forgotten one accounts for."""
    times, margin = [prompt.time for prompt in prompts], SAME_PROMPT_MILLISECONDS
    rows = sql.execute(
        "SELECT text_hash FROM conversations CROSS JOIN messages INDEXED BY messages_spoken ON conversation = key "
        f"WHERE project = ? AND NOT prompts_only AND ended >= ? AND started <= ? AND {_IS_PROMPT}",
        (project, min(times) - margin, max(times) + margin),
    )
    said, places = {text for (text,) in rows}, (_ANY_PROJECT, stable_hash(project))
    spans = [(start - margin, end + margin) for place, start, end in forgotten if place in places]
    return [
        prompt
        for prompt in prompts
        if prompt.text_hash not in said and not any(start <= prompt.time <= end for start, end in spans)
    ]
