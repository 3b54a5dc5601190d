"""Running work that arrives together one piece after another."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    """Threads that compute at once fight over the interpreter, and take twice the time and memory in all.

    Unlike a lock, a turn runs out, so work that waits for a service or is just slow holds up the next only briefly.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next_in_line = threading.Lock()
        self._latest_ended = threading.Event()
        self._latest_ended.set()

    @contextmanager
    def take(self) -> Iterator[None]:
        with self._next_in_line:
            self._latest_ended.wait(self._seconds)
            self._latest_ended = ended = threading.Event()
        try:
            yield
        finally:
            ended.set()
