"""Getting an index up to date and waiting for it, whether this process or another holds its lock."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from history_mcp.core.errors import DamagedStoreError, HistoryError
from history_mcp.core.results import Progress
from history_mcp.indexer.indexer import Indexer
from history_mcp.indexer.lock import Note

OnProgress = Callable[[Progress], None] | None

_SHORTEST_SLEEP, _LONGEST_SLEEP = 0.002, 0.05


def catch_up(indexer: Indexer, timeout: float | None, on_progress: OnProgress) -> bool:
    """Index what is new, or wait for the process that holds the lock to do so. True if all is indexed."""
    wanted = indexer.request_scan()

    def is_current() -> bool:
        if not indexer.has_scanned(wanted) or indexer.progress:
            return False
        note = None if indexer.is_holder else indexer.holder()
        if note and note.trouble():
            raise HistoryError(note.trouble())
        return not (note and note.progress)

    try:
        return _wait(indexer, is_current, _deadline(timeout), on_progress)
    except HistoryError:
        return False  # the notices carry the cause, and the search goes on from what there is


def refresh(indexer: Indexer, *, rebuild: bool, timeout: float | None, on_progress: OnProgress) -> bool:
    """Have the lock's holder verify and index everything. Raises HistoryError if it fails."""
    deadline = _deadline(timeout)
    while True:
        folder, note = indexer.folder, indexer.holder()
        # A holder with other roots or settings will not read our files, so they must be stored before we ask.
        differs = note and note.fingerprint != indexer.syncer.fingerprint()
        if differs and not _wait(indexer, partial(indexer.has_scanned, indexer.request_scan()), deadline, on_progress):
            return False
        try:
            ticket = indexer.store.requests.ask(folder, rebuild=rebuild)
            indexer.request_scan()
            if not _wait(indexer, partial(_is_served, indexer, folder, ticket, note), deadline, on_progress):
                return False
        except DamagedStoreError:
            if folder == indexer.folder:
                raise
        if folder == indexer.folder:  # else the store was set aside meanwhile, and has a new index
            return True


def raise_if_stuck(note: Note, first_note: Note | None) -> None:
    """Waiting for another process makes no sense while it is suspended, or once it has failed afresh."""
    # The attempt that was under way when we asked does not count.
    earlier_failures = first_note.failures if first_note and first_note.pid == note.pid else 0
    if note.is_suspended() or (note.error and note.failures > earlier_failures + 1):
        raise HistoryError(note.trouble())


def _is_served(indexer: Indexer, folder: Path, ticket: int, first_note: Note | None) -> bool:
    if folder != indexer.folder or indexer.store.requests.is_served(folder, ticket):
        return indexer.watching or indexer.has_scanned()  # if not watching, release the lock before returning
    if (note := indexer.holder()) is None:
        if indexer.has_scanned() and not indexer.failure:
            indexer.request_scan()
    elif note.pid != os.getpid():
        raise_if_stuck(note, first_note)
    return False


def _deadline(timeout: float | None) -> float:
    return time.monotonic() + (float("inf") if timeout is None else timeout)


def _wait(indexer: Indexer, is_over: Callable[[], bool], deadline: float, on_progress: OnProgress) -> bool:
    start, shown = time.monotonic(), None
    while True:
        over = is_over()
        if failure := indexer.failure:
            raise failure
        if over or indexer.is_closed or time.monotonic() >= deadline:
            return over
        if on_progress:
            note = None if indexer.progress else indexer.holder()
            progress = note.progress if note else indexer.progress
            if progress and progress.total and progress != shown:
                on_progress(shown := progress)
        time.sleep(min(max((time.monotonic() - start) / 20, _SHORTEST_SLEEP), _LONGEST_SLEEP))
