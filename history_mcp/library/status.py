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
from history_mcp.core.settings import Settings
from history_mcp.core.shell import our_command
from history_mcp.core.text import counted, one_line
from history_mcp.library.pipeline import Pipeline
from history_mcp.store import Store, backups, printable, readings, tracking
from history_mcp.store.reads import again_if_damaged
from history_mcp.store.rescue import set_aside_files
from history_mcp.store.schema import read_meta

_RESCUE_NOTICE_SECONDS = 24 * 3600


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
        """Split an error's message, which reads "cause; next step"."""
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
    notices += _archive_notices(store, settings)
    if others := sources.found(settings):
        labels, names = ", ".join(each.label for each in others.values()), json.dumps([*settings.sources, *others])
        advice = f"put `sources = {names}` at the top of {settings.config_path}"
        notices.append(f"Also on this machine, and not read: {labels}. For one history of all, {advice}.")
    for each in map(sources.format_named, sources.NAMES):
        if unread := each.unread():
            place, sessions = printable(str(unread[0])), counted(unread[1], f"{each.label} session")
            notices.append(f"Found and not read: {sessions} in {place}, whose layout is too old.")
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


def _archive_notices(store: Store, settings: Settings) -> list[str]:
    """What the store keeps beyond the transcripts, and what this process leaves out."""
    visible = store.storage.conversations()
    with store.database.reading() as sql:
        kept = [(key, count) for key, count in readings.kept_messages(sql) if key in visible]
        left_out = store.visibility.left_out(sql)
        undecided = tracking.count_undecided(sql) if settings.exclude_projects else 0
    notices = []
    if kept:
        latest = max((visible[key] for key, _ in kept), key=lambda each: each.ended)
        messages, shortened = sum(count for _, count in kept), counted(len(dict(kept)), "conversation")
        notices.append(
            f"The archive has kept {counted(messages, 'message')} that left the transcripts of {shortened}, as when a "
            f"file is trimmed or an older copy is put back. The latest is {one_line(latest.id, 40)}."
        )
    notices += [
        f"Left out: {counted(count, 'conversation')} of {printable(folder)}, a config folder that is not read here. "
        "The `roots` setting joins Claude Code's folders into one history."
        for folder, count in sorted(left_out.items())
    ]
    notices += [
        f"An upgrade left a copy of the earlier store at {printable(str(path))}. It keeps text that was masked or "
        "edited out since; delete it once you are sure that you will not go back to the earlier release."
        for path in backups.left_by_upgrades(store.path)
    ]
    if undecided:
        transcripts = counted(undecided, "transcript")
        notices.append(f"Not read: {transcripts} whose project no record names, and which may be an excluded one.")
    return notices


def store_notices(store: Store, *, recent_only: bool) -> list[str]:
    """A damaged store is reported in every answer for a day, and in `status` until its file is deleted."""
    with store.database.connection() as sql:
        rescued = int(read_meta(sql, "rescued") or 0)
    notices = []
    if store.is_mostly_unread():
        notices.append(f"Most transcripts could not be read; `{our_command('doctor')}` says why.")
    if not rescued or (recent_only and time.time() - rescued > _RESCUE_NOTICE_SECONDS):
        return notices
    return notices + [
        f"The store was damaged and is set aside as {path}. What could be read was kept, but archived conversations "
        f"may be missing; if so, run `{our_command('restore')}` on a backup. Then delete that file."
        for path in set_aside_files(store.path)[-1:]
    ]


def bytes_in(paths: Iterable[Path]) -> int:
    total = 0
    with suppress(OSError):
        for path in paths:
            with suppress(OSError):  # the indexer may have just removed it
                total += path.stat().st_size
    return total
