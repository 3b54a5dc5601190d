"""A lock that its holder loses after a time, for running searches one after another."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ExpiringLock:
    """Threads that compute at once share one interpreter, and take twice the time and memory in all.

    The lock expires, so work that waits for a service or is just slow holds up the next only briefly.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next_in_line = threading.Lock()
        self._latest_ended = threading.Event()
        self._latest_ended.set()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._next_in_line:
            self._latest_ended.wait(self._seconds)
            self._latest_ended = ended = threading.Event()
        try:
            yield
        finally:
            ended.set()
