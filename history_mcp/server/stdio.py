"""Serving one client on stdin and stdout, for exactly as long as that client lives."""

import gc
import io
import logging
import os
import signal
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NoReturn

from history_mcp.app import Application
from history_mcp.core.errors import HistoryError
from history_mcp.core.heap import share_one_arena
from history_mcp.core.settings import Settings
from history_mcp.features.base import Offer
from history_mcp.library.lazy import Lazy
from history_mcp.server.caller import CallerFinder
from history_mcp.server.compaction import HOOK_TOOL, after_compaction

if TYPE_CHECKING:
    from mcp.server import Server

# Claude Code sends SIGKILL half a second after its first signal. Nothing is lost if closing is cut short.
CLOSING_SECONDS = 0.3
LAST_REPLIES_SECONDS = 2.0


def serve_stdio(settings: Callable[[], Settings], turned_on: Collection[str]) -> NoReturn:
    share_one_arena()
    history = Lazy(lambda: Application(settings()).history)  # each try reads the settings afresh
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _leave(history))

    # The SDK takes a second to import, so the signal handlers come first. Importing makes no garbage to collect.
    gc.disable()
    import anyio

    from history_mcp.server.build import build_server
    from history_mcp.tools.catalogue import HISTORY_TOOLS

    gc.freeze()
    gc.enable()
    try:
        offer = Application(settings()).offer(history, turned_on)
    except HistoryError as error:
        # A client neither restarts a server that has died nor says why. A live one tells each caller what to mend.
        logging.getLogger(__name__).error("Starting with the four history tools only. %s", error)
        offer = Offer(HISTORY_TOOLS, history)
    hooks = {HOOK_TOOL: partial(after_compaction, history)}
    server = build_server(offer.tools, offer.reader, find_caller=CallerFinder(settings), hooks=hooks)
    history.start()
    try:
        anyio.run(_serve, server, history)
    except* BrokenPipeError:
        pass  # the client left while it was being answered
    _leave(history)


async def _serve(server: "Server[Any]", history: Lazy[Any]) -> None:
    from anyio import wrap_file
    from mcp.server import NotificationOptions
    from mcp.server.stdio import stdio_server
    from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
    from mcp.types import SubscriptionsListenRequestParams

    # At a first start, standby.py may have to announce more tools. What it offered for that must hold here too.
    listen = ListenHandler(InMemorySubscriptionBus())
    server.add_request_handler("subscriptions/listen", SubscriptionsListenRequestParams, listen)
    stdin = _Stdin(at_end=threading.Timer(LAST_REPLIES_SECONDS, _leave, [history]).start)
    async with stdio_server(wrap_file(stdin)) as (requests, replies):
        await server.run(
            requests, replies, server.create_initialization_options(NotificationOptions(tools_changed=True))
        )


class _Stdin(io.StringIO):
    """Reads ahead. The SDK stops reading while it cannot write, and so misses the end of a client that has hung."""

    def __init__(self, at_end: Callable[[], None]) -> None:
        self._lines: SimpleQueue[str] = SimpleQueue()
        threading.Thread(target=self._read, args=(os.dup(0), at_end), daemon=True).start()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # no child of ours may take a request

    def readline(self, _: int = -1, /) -> str:  # type: ignore[override]
        return self._lines.get()

    def _read(self, descriptor: int, at_end: Callable[[], None]) -> None:
        with suppress(OSError), os.fdopen(descriptor, encoding="utf-8", errors="replace") as stdin:
            for line in stdin:
                self._lines.put(line)
        self._lines.put("")
        at_end()


def _leave(history: Lazy[Any]) -> NoReturn:
    closing = threading.Thread(target=history.close, daemon=True)
    closing.start()
    closing.join(CLOSING_SECONDS)
    os._exit(0)  # a normal exit would wait for the SDK's thread, which is blocked on stdin
