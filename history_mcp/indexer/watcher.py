"""Turning file events into hints: paths that may have changed.

A lost event does no harm, since a rescan finds the change.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

POLL_SECONDS = 1.0
# Windows may hold back the events of a file for as long as its writer keeps it open, as Codex does.
RESCAN_SECONDS = 15.0 if sys.platform == "win32" else 90.0
_MOST_HINTS = 2000

# Our own reads would come back as events of other kinds.
_KINDS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]

# A folder's path as given, its real path, and its inode, which tells it from a later folder of the same name.
_Target = tuple[str, str, int]


class Watcher:
    """Watches some roots, which may come, go or be replaced. It polls if the system cannot watch them."""

    def __init__(self, wake: Callable[[], None], *, poll: bool = False) -> None:
        self._wake = wake
        self.polling = poll
        self.has_file_root = False  # a database, which brings no events
        self._guard = threading.Lock()
        self._hints: set[str] | None = set()
        self._observer: BaseObserver | None = None
        self._roots: list[_Target] = []
        self._targets: list[_Target] = []
        self._last_rescan = time.monotonic()
        # watchdog only logs that it could not watch a new folder.
        self._failure_handler = _WatchFailureHandler(self._fall_back)
        logging.getLogger("watchdog").addHandler(self._failure_handler)

    def take_hints(self, roots: Sequence[Path]) -> set[str] | None:
        """The paths that may have changed since the last call, or None if anything may have."""
        with self._guard:
            hints, self._hints = self._hints, set()
        present = [target for root in roots if (target := _target(str(root)))]
        self.has_file_root = any(map(os.path.isfile, roots))
        now = time.monotonic()
        if present != self._roots or now - self._last_rescan >= (POLL_SECONDS if self.polling else RESCAN_SECONDS):
            hints = None
        self._roots = present
        if self.polling:
            self._stop_observer()
        elif hints is None or not self._is_alive():
            targets = present + [link for root, _, _ in present for link in _linked_folders(root)]
            if targets != self._targets or not self._is_alive():
                self._observe(targets)
            hints = None
        if hints is None:
            self._last_rescan = now
        return hints

    def close(self) -> None:
        logging.getLogger("watchdog").removeHandler(self._failure_handler)
        self._stop_observer()

    def hint(self, path: str | None) -> None:
        with self._guard:
            if path is None or self._hints is None or len(self._hints) >= _MOST_HINTS:
                self._hints = None
            else:
                self._hints.add(path)
        self._wake()

    def _fall_back(self) -> None:
        self.polling = True
        self.hint(None)

    def _is_alive(self) -> bool:
        if self._observer is None:
            return not self._roots
        return self._observer.is_alive() and all(emitter.is_alive() for emitter in self._observer.emitters)

    def _observe(self, targets: list[_Target]) -> None:
        self._stop_observer()
        self._targets = targets
        if not targets:
            return
        self._observer = observer = Observer()
        try:
            for name, real, _ in targets:
                observer.schedule(_Handler(name, real, self.hint), real, recursive=True, event_filter=_KINDS)
            observer.start()
        except OSError as error:
            self._stop_observer()
            self.polling = not isinstance(error, FileNotFoundError)

    def _stop_observer(self) -> None:
        observer, self._observer = self._observer, None
        if observer:
            observer.stop()
            if observer.is_alive():
                observer.join()


class _Handler(events.FileSystemEventHandler):
    def __init__(self, name: str, real: str, hint: Callable[[str | None], None]) -> None:
        self._name, self._real, self._hint = name, real, hint

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if event.is_directory or isinstance(event, events.EventsLostEvent):
            self._hint(None)
            return
        for path in map(os.fsdecode, filter(None, (event.src_path, event.dest_path))):
            inside = path.removeprefix(self._real)
            # What comes or goes at the top of a root may be a link to a folder.
            at_top = inside.count(os.sep) == 1 and not isinstance(event, events.FileModifiedEvent)
            self._hint(None if at_top or inside == path else self._name + inside)


class _WatchFailureHandler(logging.Handler):
    def __init__(self, fall_back: Callable[[], None]) -> None:
        super().__init__(logging.WARNING)
        self._fall_back = fall_back

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Unable to"):
            self._fall_back()


def _target(path: str) -> _Target | None:
    try:
        real = Path(path).resolve(strict=True)
        return (path, str(real), real.stat().st_ino) if real.is_dir() else None
    except (OSError, RuntimeError):  # a link loop is a RuntimeError before Python 3.13
        return None


def _linked_folders(root: str) -> list[_Target]:
    """Linked project folders are watched one by one, since watchdog would follow a loop of links for ever."""
    try:
        with os.scandir(root) as entries:
            links = sorted(entry.path for entry in entries if entry.is_symlink())
    except OSError:
        return []
    real_root = Path(root).resolve()
    return [target for link in links if (target := _target(link)) and not real_root.is_relative_to(target[1])]
