"""Which conversation a call comes from.

The session id in our environment is wrong under `claude --continue`, and stale after `/clear`. But each call carries
its tool-use id, which Claude Code writes to that conversation's transcript about 135 ms after it has called us.
"""

import heapq
import os
import time
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from history_mcp import sources
from history_mcp.core.batch import Transcript
from history_mcp.core.model import DEFAULT_SOURCE, UNKNOWN_CALLER
from history_mcp.core.settings import Settings
from history_mcp.sources.files import open_regular

TOOL_USE_KEY = "claudecode/toolUseId"
_WAIT_SECONDS = 1.5
_WAIT_AFTER_MISS_SECONDS = 0.4  # a client that saves no transcript must not slow every call down
_POLL_SECONDS = 0.015
_RESCAN_SECONDS = 0.25
_NEWEST_FILES = 16  # more than are written to at once
_END_BYTES = 256 << 10


class CallerFinder:
    """For one client. Call it with a request's `_meta`.

    It gives the conversation's id, or UNKNOWN_CALLER. It gives nothing for a call without a tool-use id, so that the
    environment's id is used.
    """

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._newest: list[Transcript] = []  # as of the last scan, and with the last caller's first
        self._last_caller = ""
        self._wait = _WAIT_SECONDS

    def __call__(self, meta: Mapping[str, Any]) -> str:
        if not (isinstance(call := meta.get(TOOL_USE_KEY), str) and call):
            return ""
        if found := self._await_record(call):
            self._newest = [found, *(each for each in self._newest if each.path != found.path)]
            self._last_caller, self._wait = found.conversation, _WAIT_SECONDS
            return found.conversation or UNKNOWN_CALLER
        self._wait = _WAIT_AFTER_MISS_SECONDS
        return self._unchanged_caller()

    def _await_record(self, call: str) -> Transcript | None:
        """Looks at the likeliest files often, and for new files now and then."""
        start = time.monotonic()
        next_scan = start + (_RESCAN_SECONDS if self._newest else 0)
        while True:
            now = time.monotonic()
            is_last_look = now - start >= self._wait
            if now >= next_scan or is_last_look:
                transcripts = sources.transcripts(self._settings(), [DEFAULT_SOURCE])
                transcripts += _rebuilt_transcripts(self._settings())
                self._newest = heapq.nlargest(_NEWEST_FILES, transcripts, key=attrgetter("mtime_ns"))
                next_scan = time.monotonic() + _RESCAN_SECONDS
            found = next((each for each in self._newest if _ends_with(each, call)), None)
            if found or is_last_look:
                return found
            time.sleep(_POLL_SECONDS)

    def _unchanged_caller(self) -> str:
        """The last known caller, unless another conversation of its project has been written to since, as by /clear."""
        known = self._last_caller or self._settings().current_session
        folder = next((each.folder for each in self._newest if each.conversation == known), None)
        latest = next((each.conversation for each in self._newest if each.folder == folder), "")
        return known if known and latest == known else UNKNOWN_CALLER


def _rebuilt_transcripts(settings: Settings) -> list[Transcript]:
    """A conversation that was resumed from the archive goes on in a file of our own."""
    roots = sources.rebuilt_roots(settings, [DEFAULT_SOURCE])
    return [item for root, format in roots.items() for item in format.scan(root) if isinstance(item, Transcript)]


def _ends_with(transcript: Transcript, call: str) -> bool:
    try:
        with open_regular(transcript.path) as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _END_BYTES))
            return f'"{call}"'.encode(errors="replace") in file.read()
    except OSError:
        return False
