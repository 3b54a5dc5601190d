"""Prompts from `history.jsonl`, kept for conversations whose transcripts were gone before we came."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Sequence

from history_mcp.core.batch import Prompt
from history_mcp.core.exclusion import is_excluded
from history_mcp.store import conversations
from history_mcp.store.conversations import Known
from history_mcp.store.messages import Appender, mend_times, pack
from history_mcp.store.schema import SPOKEN_ROLES
from history_mcp.store.transcripts import SAME_PROMPT_MILLISECONDS, Policy


def add_prompts(
    sql: sqlite3.Connection, prompts: Sequence[Prompt], policy: Policy, repository_of: Callable[[str], str]
) -> None:
    """Prompts are only ever added, so reading the file again, or a shortened one, is harmless."""
    grouped = defaultdict(list)
    for prompt in prompts:
        grouped[prompt.conversation].append(prompt)
    for name, group in grouped.items():
        mend_times([prompt.entry for prompt in group])
        project = group[0].project
        repository = repository_of(project)
        if is_excluded(project, policy.excluded) or is_excluded(repository, policy.excluded):
            continue
        known = conversations.find_or_add(sql, name)
        if known.forgotten or is_excluded(known.project, policy.excluded) or _has_transcript(sql, known):
            continue
        elsewhere = set() if group[0].names_session else _said_in_transcripts(sql, project, group)
        held = {origin for (origin,) in sql.execute("SELECT origin FROM messages WHERE conversation = ?", (known.key,))}
        appender = Appender(sql, known.key, None, policy.versions)
        for message in (pack(prompt.entry) for prompt in group):
            if message.origin not in held and message.text_hash not in elsewhere:
                appender.append(message)
        if appender.added:
            place = {} if known.project else {"project": project, "repository": repository}
            conversations.update(sql, known.key, prompts_only=True, archived=True, **place)
            conversations.summarize(sql, known.key, appender.added)


def _has_transcript(sql: sqlite3.Connection, known: Known) -> bool:
    """Subagents do not count: Claude Code often leaves their files behind when it deletes the main one."""
    query = "SELECT 1 FROM messages WHERE conversation = ? AND agent = '' AND number > 0"
    return not known.prompts_only and sql.execute(query, (known.key,)).fetchone() is not None


def _said_in_transcripts(sql: sqlite3.Connection, project: str, prompts: Sequence[Prompt]) -> set[int]:
    """Digests of the project's prompts from the same time. Without a session, only its text tells that we have one."""
    times = [prompt.entry.time for prompt in prompts]
    rows = sql.execute(
        "SELECT text_hash FROM conversations CROSS JOIN messages INDEXED BY messages_spoken ON conversation = key "
        "WHERE project = ? AND NOT prompts_only AND ended >= ? AND started <= ? AND agent = '' "
        f"AND role IN {SPOKEN_ROLES} AND role = 'user'",
        (project, min(times) - SAME_PROMPT_MILLISECONDS, max(times) + SAME_PROMPT_MILLISECONDS),
    )
    return {text for (text,) in rows}
