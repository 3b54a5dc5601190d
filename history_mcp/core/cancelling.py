"""Telling slow work that whoever asked for it has given up."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from history_mcp.core.errors import HistoryError

_given_up: ContextVar[threading.Event | None] = ContextVar("given_up", default=None)


@contextmanager
def cancelling_at_exit() -> Iterator[None]:
    """Once this block is left, `check_cancelled` raises in each thread that was started with its context."""
    token = _given_up.set(event := threading.Event())
    try:
        yield
    finally:
        event.set()
        _given_up.reset(token)


def check_cancelled() -> None:
    if (event := _given_up.get()) and event.is_set():
        raise HistoryError("The call was cancelled.")
