"""Opening a server's history after the MCP handshake, so that the handshake is never delayed."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from history_mcp.core.errors import HistoryError, StoreError

HANDSHAKE_SECONDS = 0.25
FIRST_ANSWER_SECONDS = 1.5

logger = logging.getLogger(__name__)


class Watchable(Protocol):
    def watch(self) -> None: ...

    def catch_up(self, *, timeout: float | None) -> bool: ...

    def close(self) -> None: ...


W = TypeVar("W", bound=Watchable)


class Lazy(Generic[W]):
    """Calling it opens the history, starts it watching, and returns it. After a failure, the next call tries again."""

    def __init__(self, opener: Callable[[], W]) -> None:
        self._opener = opener
        self._lock = threading.Lock()
        self._opened: W | None = None
        self._wait_until = 0.0

    def __call__(self, longest_wait: float = FIRST_ANSWER_SECONDS) -> W:
        opened = self._opened or self._open()
        # A small history is indexed in a moment, so a short wait is better than an answer from an empty index.
        patience = min(self._wait_until - time.monotonic(), longest_wait)
        if patience > 0 and opened.catch_up(timeout=patience):
            self._wait_until = 0.0
        return opened

    def start(self, after: float = HANDSHAKE_SECONDS) -> None:
        """Begin indexing shortly, even if no call comes."""
        timer = threading.Timer(after, self._open_unasked)
        timer.daemon = True
        timer.start()

    def close(self) -> None:
        if self._opened:
            self._opened.close()

    def _open(self) -> W:
        with self._lock:
            if self._opened is None:
                try:
                    opened = self._opener()
                    opened.watch()
                except OSError as error:
                    raise StoreError(f"The history cannot be opened ({error}); mend that and call again.") from error
                self._wait_until = time.monotonic() + FIRST_ANSWER_SECONDS
                self._opened = opened
            return self._opened

    def _open_unasked(self) -> None:
        try:
            self._open()
        except HistoryError as error:
            logger.error("%s", error)
