"""Answers a client while run.sh is still installing the server, then passes lines between the two.

An install can outlast the 30 s that Claude Code waits for a handshake. run.sh runs this file as a script, with any
Python from 3.9 on, so it imports only the standard library. What it says comes from handshake.json, which
tests/server/handshake.py records from the real server.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

WAIT_SECONDS = 25  # for a call that comes early; some clients give up on a call after 30 or 60
LAST_REPLIES_SECONDS = 2
STILL_INSTALLING = "history-mcp is still installing its packages, as it does once. Call again in half a minute."
INSTALL_THEN_SERVE = '"$0" --version </dev/null >/dev/null && exec "$0" "$@"'
OUR_ID = "history-mcp standby"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32600, -32601, -32602, -32603
UNSUPPORTED_VERSION = -32022

# "Modern" is MCP from 2026-07-28 on, where each request names its version. "Legacy" begins with `initialize`.
SHARED_METHODS = ("tools/list", "tools/call", "prompts/list", "prompts/get")
MODERN_METHODS = ("server/discover", "subscriptions/listen", *SHARED_METHODS)
LEGACY_METHODS = ("initialize", "ping", *SHARED_METHODS)
NOTIFICATION_KINDS = ("toolsListChanged", "promptsListChanged", "resourcesListChanged", "resourceSubscriptions")


class RequestError(Exception):
    """A request that the real server would refuse too. `reply` is the JSON-RPC error."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        self.reply = {"code": code, "message": message, **({} if data is None else {"data": data})}


class RecordedServer:
    """Checks and answers requests as the real server does, as far as that needs no history."""

    def __init__(self) -> None:
        self.recorded = json.loads(Path(__file__).with_name("handshake.json").read_bytes())
        self.is_modern: bool | None = None  # the first request decides this for the whole connection
        self._is_initialized = False

    def answer(self, method: str, params: dict[str, Any]) -> dict[str, Any] | None:
        """The result, or None if there is no recorded one. Raises RequestError."""
        meta = params.get("_meta")
        envelope = meta if method != "initialize" and isinstance(meta, dict) and VERSION_KEY in meta else {}
        if self.is_modern is None:
            self.is_modern = bool(envelope)
        if self.is_modern:
            self._check_modern(method, params, envelope)
        else:
            self._check_legacy(method, params, envelope)

        instructions = {"instructions": self.recorded["instructions"]}
        if method == "initialize":
            self._is_initialized = True
            asked, versions = params["protocolVersion"], self.recorded["versions"]
            version = asked if asked in versions else versions[-1]
            return {**self.recorded["initialize"], **instructions, "protocolVersion": version}
        result: dict[str, Any] | None = {
            "ping": {},
            "server/discover": {**self.recorded["discover"], **instructions},
            "tools/list": {"tools": self.recorded["tools"]},
            "prompts/list": {"prompts": self.recorded["prompts"]},
        }.get(method)
        return {**result, **self.recorded["modernFields"]} if self.is_modern and result is not None else result

    def _check_modern(self, method: str, params: dict[str, Any], envelope: dict[str, Any]) -> None:
        supported = self.recorded["discover"]["supportedVersions"]
        if method == "initialize":
            asked = params.get("protocolVersion")
            versions = {"supported": supported, **({"requested": asked} if isinstance(asked, str) else {})}
            raise RequestError(UNSUPPORTED_VERSION, "This connection began without `initialize`.", versions)
        if CAPABILITIES_KEY not in envelope or not isinstance(asked := envelope[VERSION_KEY], str):
            raise RequestError(INVALID_PARAMS, f"params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}.")
        if asked not in supported:
            versions = {"supported": supported, "requested": asked}
            raise RequestError(UNSUPPORTED_VERSION, "Unsupported protocol version", versions)
        if method not in MODERN_METHODS:
            raise RequestError(METHOD_NOT_FOUND, "Method not found", method)
        if method == "subscriptions/listen":
            _require(params, notifications=dict)

    def _check_legacy(self, method: str, params: dict[str, Any], envelope: dict[str, Any]) -> None:
        if envelope:
            raise RequestError(INVALID_REQUEST, "This connection does not take a version with each request.")
        if method not in LEGACY_METHODS:
            raise RequestError(METHOD_NOT_FOUND, "Method not found", method)
        if method == "initialize":
            _require(params, protocolVersion=str, capabilities=dict, clientInfo=dict)
        elif method != "ping" and not self._is_initialized:
            raise RequestError(INVALID_PARAMS, "Received request before initialization was complete", "")


class Standby:
    """Stands between the client and the real server, and answers for the server until that is installed and up."""

    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._stand_in = RecordedServer()
        self._lock = threading.RLock()
        self._opening: list[dict[str, Any]] = []  # brings the server to where the client is, and asks for its tools
        self._held: list[dict[str, Any]] = []  # the client's messages that wait for the server
        self._tool_listeners: list[object] = []  # the ids of the subscriptions that asked for changes to the tools
        self._passing = False  # whether lines now go straight through
        self._start()

    def run(self) -> int:
        for line in sys.stdin.buffer:
            with self._lock:
                if self._passing:
                    _write(self._server.stdin, line)
                else:
                    self._take(line)
        with self._lock, suppress(OSError):
            self._hand_over()
            assert self._server.stdin
            self._server.stdin.close()
        status = self._server.wait()
        self._relay.join(LAST_REPLIES_SECONDS)
        return status

    def _start(self) -> None:
        # In a session of its own, the install is finished even if the client leaves, as `claude -p` soon does.
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = ["/bin/sh", "-c", INSTALL_THEN_SERVE, *self._command]
        self._server = subprocess.Popen(command, start_new_session=True, **pipes)
        self._failed = False
        self._relay = threading.Thread(target=self._pass_replies, daemon=True)
        self._relay.start()
        _send(self._server.stdin, *self._opening)

    def _take(self, line: bytes) -> None:
        """Answer a message, or hold it for the server."""
        try:
            message = json.loads(line)
            method, params = str(message["method"]), {**(message.get("params") or {})}
        except (ValueError, LookupError, TypeError):
            return  # the real server gives no answer to such a line either
        if "id" not in message:
            self._take_notification(message, params)
            return
        try:
            result = self._stand_in.answer(method, params)
        except RequestError as error:
            _send(sys.stdout.buffer, {"id": message["id"], "error": error.reply})
            return
        if not self._opening and method != "ping":
            self._open(method, params)
        if method == "subscriptions/listen":
            self._subscribe(message["id"], params["notifications"])
        elif result is None:
            self._hold(message)
        else:
            _send(sys.stdout.buffer, {"id": message["id"], "result": result})

    def _take_notification(self, message: dict[str, Any], params: dict[str, Any]) -> None:
        if message["method"] == "notifications/cancelled" and (cancelled := params.get("requestId")) is not None:
            self._held = [held for held in self._held if held.get("id") != cancelled]
            self._tool_listeners = [listener for listener in self._tool_listeners if listener != cancelled]
        else:
            self._held.append(message)

    def _open(self, method: str, params: dict[str, Any]) -> None:
        if method == "initialize":
            self._opening = [
                {"id": OUR_ID, "method": method, "params": params},
                {"method": "notifications/initialized"},
                {"id": OUR_ID + " tools", "method": "tools/list"},
            ]
        else:
            self._opening = [{"id": OUR_ID + " tools", "method": "tools/list", "params": {"_meta": params["_meta"]}}]
        _send(self._server.stdin, *self._opening)

    def _subscribe(self, subscription: object, asked: dict[str, Any]) -> None:
        """The server is never told of the subscription: once it is up, it has no changes to announce."""
        agreed = {kind: asked[kind] for kind in NOTIFICATION_KINDS if asked.get(kind)}
        if "toolsListChanged" in agreed:
            self._tool_listeners.append(subscription)
        params = {"notifications": agreed, "_meta": {SUBSCRIPTION_KEY: subscription}}
        _send(sys.stdout.buffer, {"method": "notifications/subscriptions/acknowledged", "params": params})

    def _hold(self, request: dict[str, Any]) -> None:
        self._held.append(request)
        timer = threading.Timer(WAIT_SECONDS, self._refuse, [request, STILL_INSTALLING])
        timer.daemon = True
        timer.start()
        if self._failed:
            self._start()

    def _refuse(self, request: dict[str, Any], reason: str) -> None:
        with self._lock:
            if request not in self._held:
                return
            self._held.remove(request)
            result = {"content": [{"type": "text", "text": reason}], "isError": True, "resultType": "complete"}
            error = {"code": INTERNAL_ERROR, "message": reason}
            outcome = {"result": result} if request["method"] == "tools/call" else {"error": error}
            _send(sys.stdout.buffer, {"id": request["id"], **outcome})

    def _hand_over(self) -> None:
        _send(self._server.stdin, *self._held)
        self._held, self._passing = [], True

    def _pass_replies(self) -> None:
        server = self._server
        last_said = [os.fsencode(f"history-mcp could not start; run `{self._command[0]} doctor` in a terminal.")]
        assert server.stdout

        def pass_log() -> None:
            for last_said[0] in server.stderr or ():
                _write(sys.stderr.buffer, last_said[0])

        (log := threading.Thread(target=pass_log, daemon=True)).start()
        for line in server.stdout:
            if OUR_ID.encode() not in line[:80]:
                _write(sys.stdout.buffer, line)
            elif (reply := json.loads(line))["id"] != OUR_ID:
                self._server_is_up(reply.get("result", {}).get("tools"))
        status = server.wait()
        log.join(LAST_REPLIES_SECONDS)
        with self._lock:
            if self._passing:
                os._exit(status)
            # A client does not restart a server that has died. So we stay: each call gets the cause, and tries again.
            self._failed = True
            for request in [message for message in self._held if "id" in message]:
                self._refuse(request, last_said[0].decode(errors="replace").strip())

    def _server_is_up(self, tools: object) -> None:
        with self._lock:
            # Notes and model services, where they are turned on, bring more tools than were recorded.
            if not self._passing and tools != self._stand_in.recorded["tools"]:
                subscribed = [{"_meta": {SUBSCRIPTION_KEY: listener}} for listener in self._tool_listeners]
                for params in subscribed if self._stand_in.is_modern else [{}]:
                    _send(sys.stdout.buffer, {"method": "notifications/tools/list_changed", "params": params})
            self._hand_over()


def _require(params: dict[str, Any], **types: type) -> None:
    if not all(isinstance(params.get(name), kind) for name, kind in types.items()):
        raise RequestError(INVALID_PARAMS, "Invalid request parameters", "")


def _send(stream: IO[bytes] | None, *messages: dict[str, Any]) -> None:
    for message in messages:
        _write(stream, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def _write(stream: IO[bytes] | None, line: bytes) -> None:
    assert stream
    with suppress(OSError):  # whoever has gone is noticed by the end of their own output
        stream.write(line)
        stream.flush()


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
    os._exit(Standby(sys.argv[1:]).run())
