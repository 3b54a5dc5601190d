"""Open requests: a limit for each grant, keeping slow calls alive, and ending requests that must not go on."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from history_mcp.core.errors import StoreError
from history_mcp.http.grants import Grants
from history_mcp.http.guard import too_many

MAX_OPEN_REQUESTS = 64
CHECK_SECONDS = 1
STOPPING_SECONDS = 5
SILENT_SECONDS = 15.0  # proxies give up after 60 s or so without a byte
_CANCELLED = -32800


class _SingleResponse:
    """Passes on exactly one response. The SDK's SSE route begins a second one when its stream closes."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.has_begun = self.has_ended = self.is_stream = False

    async def __call__(self, message: Message) -> None:
        if self.has_ended or (self.has_begun and message["type"] == "http.response.start"):
            return
        if message["type"] == "http.response.start":
            self.has_begun = True
            self.is_stream = dict(message.get("headers", ())).get(b"content-type", b"").startswith(b"text/event-stream")
        await self._send(message)
        self.has_ended = message["type"] == "http.response.body" and not message.get("more_body")


class OpenRequests:
    def __init__(self, grants: Grants, is_stopping: Callable[[], bool]) -> None:
        self._grants, self._is_stopping = grants, is_stopping
        self._counts: Counter[str] = Counter()

    def around(self, app: ASGIApp) -> ASGIApp:
        """`app` must be reached only with a valid token."""

        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            grant_id = scope["user"].access_token.subject
            if self._counts[grant_id] >= MAX_OPEN_REQUESTS:
                await too_many(f"This token has {MAX_OPEN_REQUESTS} requests open", 1)(scope, receive, send)
                return
            reply = _SingleResponse(send)
            self._counts[grant_id] += 1
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._end_when_due, grant_id, reply, tasks.cancel_scope)
                    await app(scope, receive, reply)
                    tasks.cancel_scope.cancel()
            finally:
                self._counts -= Counter([grant_id])
            if reply.is_stream:
                await reply({"type": "http.response.body"})
            elif not reply.has_begun and self._is_stopping():
                await PlainTextResponse("The server is stopping; call again later.\n", 503)(scope, receive, reply)

        return watched

    async def _end_when_due(self, grant_id: str, reply: _SingleResponse, request: anyio.CancelScope) -> None:
        """A stream ends with its grant or the server. Other requests get some time to finish once the server stops."""
        while not self._is_stopping() and (not reply.is_stream or self._is_valid(grant_id)):
            await anyio.sleep(CHECK_SECONDS)
        if not reply.is_stream:
            await anyio.sleep(STOPPING_SECONDS)
        request.cancel()

    def _is_valid(self, grant_id: str) -> bool:
        try:
            return self._grants.by_id(grant_id) is not None
        except StoreError:
            return False


class SlowCalls:
    """Adds keep-alive bytes and cancelling to Streamable HTTP, which has neither with plain JSON and no sessions."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._calls: list[_Call] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call, body = _Call(scope["user"].access_token.subject, send), bytearray()

        async def receive_and_note() -> Message:
            message = await receive()
            body.extend(message.get("body", b""))  # the app stops reading at its limit
            if message["type"] == "http.request" and not message.get("more_body"):
                with suppress(ValueError, LookupError, TypeError, RecursionError):  # the app refuses those
                    self._note(json.loads(body), call, receive, tasks)
            return message

        self._calls.append(call)
        try:
            async with anyio.create_task_group() as tasks:
                call.scope = tasks.cancel_scope
                await self._app(scope, receive_and_note, call.send)
                tasks.cancel_scope.cancel()
        finally:
            self._calls.remove(call)
            with anyio.CancelScope(shield=True):
                await call.finish()

    def _note(self, request: dict[str, object], call: "_Call", receive: Receive, tasks: TaskGroup) -> None:
        match request:
            case {"method": "tools/call", "id": request_id}:
                call.id = request_id
                tasks.start_soon(call.keep_alive)
                tasks.start_soon(call.end_with_client, receive)
            case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as request_id}}:
                meant = [each for each in self._calls if (each.grant, each.id) == (call.grant, request_id)]
                if len(meant) == 1:  # clients that share a token may use the same ids
                    meant[0].cancel()


class _Call:
    scope: anyio.CancelScope

    def __init__(self, grant: str, send: Send) -> None:
        self.grant, self._send = grant, send
        self.id: object = None
        self._has_begun = self._is_answered = self._is_cancelled = False

    async def send(self, message: Message) -> None:
        self._is_answered = True
        if not (self._has_begun and message["type"] == "http.response.start"):
            await self._send(message)

    async def keep_alive(self) -> None:
        """Sends line ends ahead of the JSON. Every client accepts those, and tunnels do not buffer them."""
        await anyio.sleep(SILENT_SECONDS)
        while not self._is_answered:
            await self._write(b"\n", more=True)
            await anyio.sleep(SILENT_SECONDS)

    async def end_with_client(self, receive: Receive) -> None:
        if (await receive())["type"] == "http.disconnect" and not self._is_answered:
            self.cancel()

    def cancel(self) -> None:
        self._is_cancelled = True
        self.scope.cancel()

    async def finish(self) -> None:
        if not self._is_answered and (self._has_begun or self._is_cancelled):
            error = {"code": _CANCELLED, "message": "The call was cancelled, or the server is stopping."}
            await self._write(json.dumps({"jsonrpc": "2.0", "id": self.id, "error": error}).encode(), more=False)

    async def _write(self, data: bytes, *, more: bool) -> None:
        if not self._has_begun:
            self._has_begun = True
            headers = [(b"content-type", b"application/json"), (b"x-accel-buffering", b"no")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": data, "more_body": more})
