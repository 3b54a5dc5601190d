"""One coding agent's copy of another's conversation is kept only if the original cannot be found in its place."""

import os
import sqlite3
from collections.abc import Mapping
from pathlib import Path

from history_mcp.core.batch import Batch
from history_mcp.core.model import stable_hash
from history_mcp.store.conversations import split_paths


def drop_copies(sql: sqlite3.Connection, batch: Batch, config_folders: Mapping[Path, str]) -> None:
    """`config_folders` has the roots that this process reads."""
    copied = set(batch.copied)
    # Codex lists its imports only after it has written them, so a running server may be here first.
    batch.continues = batch.continues or _with_same_messages(sql, batch, copied)
    if _is_accounted_for(sql, batch.continues, config_folders) or _is_read(batch.copied_from, config_folders):
        batch.entries = [entry for entry in batch.entries if entry.origin not in copied]
        if not batch.entries:
            batch.titles.clear()  # or the title would outlast `forget` of the original


def _with_same_messages(sql: sqlite3.Connection, batch: Batch, copied: set[str]) -> str:
    """The id of another coding agent's conversation in the same project that has most of the copied messages."""
    texts = {stable_hash(entry.text) for entry in batch.entries if entry.origin in copied}
    in_project = "SELECT key, id FROM conversations WHERE project = ? AND source != ? ORDER BY started DESC"
    spoken = "SELECT text_hash FROM messages WHERE conversation = ? AND agent = '' AND role IN ('user', 'assistant')"
    for key, name in sql.execute(in_project, (batch.cwd, batch.source)).fetchall():
        if 2 * len(texts.intersection(text for (text,) in sql.execute(spoken, (key,)))) > len(texts):
            return str(name)
    return ""


def _is_accounted_for(sql: sqlite3.Connection, original: str, config_folders: Mapping[Path, str]) -> bool:
    """Whether the original was forgotten, or is stored and not hidden as another account's or an unread source's."""
    query = "SELECT forgotten, message_count AND NOT prompts_only, config_folders FROM conversations WHERE id = ?"
    is_forgotten, is_stored, paths = sql.execute(query, (original,)).fetchone() or (False, False, b"")
    existing = set(filter(os.path.isdir, split_paths(paths)))
    return bool(is_forgotten or (is_stored and (not existing or existing & {*config_folders.values()})))


def _is_read(path: str, roots: Mapping[Path, str]) -> bool:
    """Whether a file exists, and lies in one of the roots."""
    exists = os.path.isfile(path)  # noqa: PTH113 - never raises
    return exists and any(Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root)) for root in roots)
