"""Gathering the state of a store and its index."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from history_mcp import sources
from history_mcp.core import __version__
from history_mcp.core.errors import HistoryError
from history_mcp.core.results import Status
from history_mcp.library.pipeline import Pipeline
from history_mcp.store import Store
from history_mcp.store.reads import again_if_damaged
from history_mcp.store.rescue import set_aside_files
from history_mcp.store.schema import read_meta

_RESCUE_NEWS_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Finding:
    """One line of `doctor`."""

    check: str
    level: Literal["ok", "note", "problem"]
    message: str
    fix: str = ""
    places: tuple[str, ...] = ()

    @classmethod
    def of_error(cls, check: str, error: HistoryError | str) -> "Finding":
        """Our errors read "cause; next step"."""
        cause, _, fix = str(error).rpartition("; ")
        return cls(check, "problem", f"{cause}." if cause else fix, fix[:1].upper() + fix[1:])


@again_if_damaged
def gather_status(pipeline: Pipeline) -> Status:
    store, settings, folder = pipeline.store, pipeline.settings, pipeline.indexer.folder
    conversations = store.storage.conversations().values()
    counts = store.counts()
    archived = sum(each.archived and not each.prompts_only for each in conversations)
    holder, progress, error = pipeline.state()

    notices = [*pipeline.notices(), *store_notices(store, recent_only=False)]
    if settings.scratch:
        notices.append(f"{settings.home} is read-only, so a temporary copy of its store is searched.")
    if archived and not settings.archive:
        notices.append("The archive is off, but what was archived before is kept; `forget --archived` removes it.")
    if others := sources.found(settings):
        labels, names = ", ".join(each.label for each in others.values()), json.dumps([*settings.sources, *others])
        advice = f"put `sources = {names}` at the top of {settings.config_path}"
        notices.append(f"Also on this machine, and not read: {labels}. For one history of all, {advice}.")
    return Status(
        version=__version__,
        roots={str(root): os.path.exists(root) for root in sources.roots(settings)},  # noqa: PTH110
        store=store.path,
        store_bytes=bytes_in(Path(f"{store.path}{suffix}") for suffix in ("", "-wal")),
        index=folder,
        index_bytes=bytes_in(folder.rglob("*")),
        files=counts["files"],
        transcript_bytes=counts["transcript_bytes"],
        conversations=len(conversations),
        archived=archived,
        prompts_only=sum(each.prompts_only for each in conversations),
        forgotten=counts["forgotten"],
        messages=counts["messages"],
        unindexed_messages=pipeline.lag(),
        indexer_pid=holder,
        progress=progress,
        error=error,
        skipped=store.skipped(),
        problems=store.problems(),
        meaning=pipeline.vectors.describe(),
        notices=tuple(notices),
    )


def store_notices(store: Store, *, recent_only: bool) -> list[str]:
    """A damaged store is news in every answer for a day, and in `status` until the user has dealt with it."""
    with store.database.connection() as sql:
        rescued = int(read_meta(sql, "rescued") or 0)
    notices = ["Most transcripts could not be read; `history-mcp doctor` says why."] * store.is_mostly_unread()
    if not rescued or (recent_only and time.time() - rescued > _RESCUE_NEWS_SECONDS):
        return notices
    return notices + [
        f"The store was damaged and is set aside as {path}. What could be read was kept, but archived conversations "
        "may be missing; if so, run `history-mcp restore` on a backup. Then delete that file."
        for path in set_aside_files(store.path)[-1:]
    ]


def bytes_in(paths: Iterable[Path]) -> int:
    total = 0
    with suppress(OSError):
        for path in paths:
            with suppress(OSError):  # a merge may have just removed it
                total += path.stat().st_size
    return total
