"""`serve --http`: the socket, the log, and stopping."""

import errno
import logging
import os
import signal
import socket
import traceback
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from typing import NoReturn

import uvicorn

from history_mcp.app import Application
from history_mcp.core.errors import SettingsError, StoreError
from history_mcp.core.settings import APP_NAME, Settings
from history_mcp.core.shell import our_command
from history_mcp.http.access_file import AccessFile
from history_mcp.http.app import build_app
from history_mcp.http.caller import check_local_access, current_caller
from history_mcp.http.grants import Grants
from history_mcp.http.passphrase import Passphrase
from history_mcp.http.settings import RemoteSettings, url_host
from history_mcp.http.streams import STOPPING_SECONDS
from history_mcp.library.lazy import Lazy
from history_mcp.library.reader import Reader

MAX_CONNECTIONS = 1000
KEEP_ALIVE_SECONDS = 120  # longer than tunnels and proxies keep an idle connection, so they never write to a closed one

log = logging.getLogger(__name__)


def serve_http(settings: Settings, turned_on: Collection[str], **flags: str | int | None) -> NoReturn:
    """Serve until SIGINT or SIGTERM, then end the process. The flags are keys of `[remote]`. Raises HistoryError."""
    _log_no_content()
    # The folder and the conversation that the server was started from are not the caller's.
    app = Application(replace(settings, current_project="", current_session=""))
    remote, (_, other_tenants) = RemoteSettings.load(app, **flags), app.tenants()
    file, history = AccessFile(settings.home), Lazy(lambda: app.history)

    def local_reader() -> Reader:
        check_local_access(remote.tenant, other_tenants)
        return history()

    with _listen(remote) as listener, closing(history):
        offer = app.offer(local_reader, turned_on, current_caller)
        history.start()  # a server that answers from a pool still indexes this machine's history
        remote = remote.model_copy(update={"port": listener.getsockname()[1]})
        config = uvicorn.Config(
            build_app(offer, file, remote, lambda: server.should_exit),
            ws="none",
            log_config=None,
            access_log=False,  # a query string can hold a ticket or a session's id
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=STOPPING_SECONDS + 3,  # for what OpenRequests does not end
        )
        server: uvicorn.Server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has stopped, which would kill us before the history is closed.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        file.set_meta(url=remote.resource)
        _greet(remote, file)
        server.run([listener])
    os._exit(0)  # a normal exit would wait for the threads of abandoned calls, such as one to a model that hangs


def _listen(remote: RemoteSettings) -> socket.socket:
    listener = None
    try:
        found = socket.getaddrinfo(remote.host, remote.port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        # Not socket.create_server: asyncio turns off Nagle's 40 ms delay only where the protocol is named.
        listener = socket.socket(family, kind, protocol)
        if os.name == "posix":  # on Windows this option would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        advice = {
            errno.EADDRINUSE: "stop the program that has that port, or choose another with --port",
            errno.EACCES: "choose a port above 1023 with --port",
        }.get(getattr(error, "errno", 0), "give --host an address of this machine, such as 127.0.0.1")
        cause = getattr(error, "strerror", "not a host name")
        raise SettingsError(f"Cannot listen on {url_host(remote.host)}:{remote.port} ({cause}); {advice}.") from error
    return listener


def _greet(remote: RemoteSettings, file: AccessFile) -> None:
    log.info("Serving %s (listening on %s:%d).", remote.resource, url_host(remote.host), remote.port)
    if not remote.is_loopback:
        log.warning("This port is plain HTTP, open to the network. Keep it inside a VPN or behind a TLS proxy.")
    if not remote.offers_oauth:
        log.info("OAuth is off, because it needs an https --public-url. Tokens work.")
    elif not Passphrase(file).is_set():
        log.info("To approve OAuth clients such as claude.ai, first run `%s`.", our_command("token", "passphrase"))
    if not Grants(file).all():
        log.info("No client has access yet; `%s` makes a token.", our_command("token", "create", "NAME"))


class _NoContent(logging.Formatter):
    """Libraries put request content in log arguments and exception messages, so those are left out of the log."""

    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage() if record.name.startswith("history_mcp") else str(record.msg).strip()
        if record.exc_info and (error := record.exc_info[1]):
            text += f" ({type(error).__name__})"
            if not isinstance(error, StoreError):
                text += "\n" + "".join(traceback.format_tb(error.__traceback__, limit=-5)).rstrip()
        return f"{APP_NAME}: {text}"


def _log_no_content() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_NoContent())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger(__package__).setLevel(logging.INFO)
