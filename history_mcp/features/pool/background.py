"""Pushing while `serve` or `watch` runs, in a thread that local search never waits for."""

import logging
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from history_mcp.core.errors import HistoryError
from history_mcp.core.results import Progress
from history_mcp.features.base import Host
from history_mcp.features.pool.access import open_pool
from history_mcp.features.pool.settings import PoolSettings
from history_mcp.library.pipeline import Pipeline

if TYPE_CHECKING:
    from history_mcp.features.pool.pool import Pool
    from history_mcp.features.pool.pusher import Pusher

_NAP_SECONDS = 0.4
_VECTOR_SECONDS = 3.0
_RECHECK_SECONDS = 600.0  # the pool may have been put back from a backup while this machine was idle
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 30.0
_IDLE = Progress("pushing", 0, 0)

logger = logging.getLogger(__name__)


class BackgroundPush:
    """`run` is the job. It polls the store, because nothing signals a deleted transcript or a new vector."""

    def __init__(self, host: Host, pipeline: Pipeline) -> None:
        self._host, self._pipeline = host, pipeline
        self._pool: Pool | None = None
        self._pusher: Pusher | None = None
        self._is_off = False
        self._pushed: object = None
        self._retry_at = self._recheck_at = self._vectors_at = self._pause = 0.0
        self._error = ""

    def run(self) -> Iterator[Progress]:
        try:
            yield from self._poll()
        finally:
            if self._pool and self._pipeline.indexer.is_closed:
                self._pool.close()

    def _poll(self) -> Iterator[Progress]:
        while not self._is_off and not self._pipeline.indexer.is_closed:
            if self._pipeline.indexer.is_holder and time.monotonic() >= self._retry_at:
                try:
                    yield from self._turn()
                except (HistoryError, OSError) as error:
                    self._pause_after(str(error))
                else:
                    self._pause, self._error = 0.0, ""
            time.sleep(_NAP_SECONDS)
            yield _IDLE

    def _turn(self) -> Iterator[Progress]:
        if not (pusher := self._pusher or self._open()):
            return
        if time.monotonic() >= self._recheck_at:
            pusher.forget_what_was_sent()
            self._pushed, self._recheck_at = None, time.monotonic() + _RECHECK_SECONDS
        if (version := pusher.version()) != self._pushed:
            yield from pusher.push()
            self._pushed = version
        if time.monotonic() >= self._vectors_at:
            for progress in pusher.push_vectors():
                yield progress
                if pusher.version() != version:  # new messages come first
                    return
            self._vectors_at = time.monotonic() + _VECTOR_SECONDS

    def _open(self) -> "Pusher | None":
        self._is_off = not PoolSettings.load(self._host.settings).push
        if not self._is_off:
            self._pool = open_pool(self._host)
            self._pusher = self._pool.pusher(self._pipeline)
        return self._pusher

    def _pause_after(self, error: str) -> None:
        if error != self._error:
            logger.warning("Pushing waits, and will carry on by itself. %s", error)
        self._pause = min(2 * self._pause or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        self._error, self._retry_at, self._recheck_at = error, time.monotonic() + self._pause, 0.0
