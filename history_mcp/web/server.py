"""The reader's socket and routes."""

import errno
import mimetypes
import signal
import socket
import threading
import webbrowser
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from history_mcp.core.errors import SettingsError
from history_mcp.library.history import ManagedHistory
from history_mcp.web import conversation, files, finding, lists, search, totals
from history_mcp.web.access import LOOPBACK, AccessCheck
from history_mcp.web.addresses import BASE
from history_mcp.web.pages import current_state, endpoint, error_page

# More than a browser will send, so that an oversized query gets its own message and not a broken connection.
_MAX_REQUEST_BYTES = 4 << 20
# A page that is being drawn cannot be interrupted, so stopping waits for it. This limit is for a stalled download.
_STOP_SECONDS = 45
_PAGES = {
    "/": search.home_or_results,
    "/day/{day}": lists.digest,
    "/totals": totals.page,
    "/file": files.page,
    "/file/text": files.text,
    "/state": current_state,
    "/c/{id:path}": conversation.page,
    "/rows/{id:path}": conversation.window,
    "/body/{id:path}": conversation.body,
    "/text/{id:path}": conversation.text,
    "/occurrences/{id:path}": files.occurrences,
    "/outline/{id:path}": conversation.outline,
    "/find/{id:path}": finding.find,
    "/handoff/{id:path}": conversation.handoff,
    "/export/{id:path}": conversation.export,
}


def serve(history: ManagedHistory, port: int, announce: Callable[[str], None], *, open_browser: bool) -> None:
    """Serve until SIGINT or SIGTERM. `announce` is given the link. Raises SettingsError if the port cannot be had."""
    with _listen(port) as listener:
        history.watch()
        history.catch_up()  # a small history is better waited for than shown empty
        access = AccessCheck(_pages(history), _static(), listener.getsockname()[1])
        config = uvicorn.Config(
            access,
            http="h11",
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,  # addresses hold the token, and what was searched for
            server_header=False,
            proxy_headers=False,
            h11_max_incomplete_event_size=_MAX_REQUEST_BYTES,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has stopped, which would kill us before the history is closed.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        announce(access.link())
        if open_browser:
            # Other users can read a browser's command line, so the link that it is given works only once.
            threading.Thread(target=webbrowser.open, args=(access.link(once=True),), daemon=True).start()
        server.run([listener])


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = f"Port {port} is in use. If that is a reader, open the link that it printed"
        else:
            cause = f"Port {port} cannot be used ({error.strerror}). Those below 1024 are for root"
        raise SettingsError(f"{cause}; or choose another with --port, where 0 picks a free one.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return listener


def _pages(history: ManagedHistory) -> Starlette:
    def unknown(request: Request, _: Exception) -> Response:
        return error_page(request, 404, "There is no page at this address.")

    routes = [Route(BASE + path, endpoint(page, history)) for path, page in _PAGES.items()]
    return Starlette(routes=routes, exception_handlers={404: unknown})


def _static() -> Starlette:
    # On Windows these come from the registry, which often calls a script plain text. A browser would then not run it.
    for ending, media_type in {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}.items():
        mimetypes.add_type(media_type, ending)
    folders = StaticFiles(packages=[("history_mcp.web", "static"), ("history_mcp.views", "static")])
    return Starlette(routes=[Mount("/static", folders)])
