"""Reading an export into the store."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from history_mcp.core.batch import Batch
from history_mcp.core.results import Progress
from history_mcp.core.settings import Settings
from history_mcp.masking import Redactor
from history_mcp.sources import format_named
from history_mcp.sources.exports import read_conversation
from history_mcp.sources.exports.files import Export
from history_mcp.store import Store, conversations, imports
from history_mcp.store.messages import Versions
from history_mcp.store.tracking import Policy

_CHARS_A_TRANSACTION = 2_000_000  # few enough that a running server's writes do not wait long


@dataclass
class Imported:
    """What became of an export's conversations."""

    sources: list[str] = field(default_factory=list)
    new: int = 0
    grown: int = 0
    unchanged: int = 0
    forgotten: int = 0
    empty: int = 0
    damaged: int = 0
    messages: int = 0  # that were added
    unreadable: list[str] = field(default_factory=list)  # other files in the export, which could not be looked into


def import_export(
    store: Store, settings: Settings, paths: Sequence[Path], on_progress: Callable[[Progress], None]
) -> Imported:
    """Raises InputError, and then has stored nothing: the files are gone through once before anything is kept."""
    export, redact, began = Export(paths), Redactor(settings.secret_patterns), time.time_ns()
    total = 0
    for _, size in export.conversations():
        total += size
        on_progress(Progress("reading", 0, total))
    counts, sources, held = Counter[str](), set(), list[Batch]()
    done = stored = 0
    for record, size in export.conversations():
        done += size
        if batch := read_conversation(record, redact, began):
            held.append(batch)
            sources.add(batch.source)
        else:
            counts["damaged"] += 1
        if done - stored >= _CHARS_A_TRANSACTION:
            counts += _store(store, held, redact)
            held, stored = [], done
            on_progress(Progress("reading", done, total))
    return Imported(sorted(sources), unreadable=export.unreadable, **counts + _store(store, held, redact))


def _store(store: Store, batches: list[Batch], redact: Redactor) -> Counter[str]:
    counts = Counter(empty=sum(not batch.entries for batch in batches))
    with store.database.writing() as sql:
        for batch in (batch for batch in batches if batch.entries):
            known = conversations.find_or_add(sql, batch.conversation)
            added = imports.add(sql, batch, Policy(Versions(format_named(batch.source).version, redact.version)))
            change = "new" if known.started is None else "grown" if added else "unchanged"
            counts.update({"forgotten" if known.forgotten else change: 1, "messages": added})
    return counts
