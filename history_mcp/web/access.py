"""Who is answered: only a browser that has opened the printed link."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from history_mcp.web.addresses import BASE
from history_mcp.web.pages import render

LOOPBACK = "127.0.0.1"
_HOSTS = (LOOPBACK, "localhost")
_COOKIE = "history-mcp"
_ANY_BASE = re.compile(r"^/~[\w-]+")  # of this start, or of an earlier one
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


class AccessCheck:
    """Checks the Host, trades a link's token for a cookie, and sets the headers that every answer carries.

    `static` serves the scripts and stylesheets, which anyone may have.
    """

    def __init__(self, pages: ASGIApp, static: ASGIApp, port: int) -> None:
        self._pages, self._static, self._port = pages, static, port
        self._session = secrets.token_urlsafe(32)
        self._tokens: dict[str, bool] = {}  # whether each works only once

    def link(self, *, once: bool = False) -> str:
        token = secrets.token_urlsafe(24)
        self._tokens[token] = once
        return f"http://{LOOPBACK}:{self._port}/?token={token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answerer = self._answerer(Request(scope))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # History must not reach the browser's disk cache, where `forget` cannot follow it.
                caching = {"Cache-Control": "no-cache" if answerer is self._static else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        await answerer(scope, receive, send_with_headers)

    def _answerer(self, request: Request) -> ASGIApp:
        # Any port will do, since a forwarded port differs from ours. A foreign name may have been rebound to us.
        name, _, port = request.headers.get("host", "").lower().partition(":")
        if name not in _HOSTS or not (port.isdecimal() or not port):
            return PlainTextResponse(f"The reader answers only to {' and '.join(_HOSTS)}.\n", 421)
        if request.scope["path"].startswith("/static/"):
            return self._static
        # To the cookie, a page on another port of this machine is the same site. It may link to us, and no more.
        is_foreign = request.headers.get("sec-fetch-site") in ("same-site", "cross-site")
        if is_foreign and request.headers.get("sec-fetch-dest") != "document":
            return PlainTextResponse("Other pages may not load the reader's.\n", 403)
        token = request.query_params.get("token")
        if not (self._redeem(token or "") or _same(request.cookies.get(_COOKIE, ""), self._session)):
            return render("locked.html", 401)
        return self._pages if token is None else self._let_in(request)

    def _redeem(self, given: str) -> bool:
        token = next((each for each in self._tokens if _same(given, each)), None)
        if token and self._tokens[token]:
            del self._tokens[token]
        return token is not None

    def _let_in(self, request: Request) -> Response:
        rest = request.url.remove_query_params("token")
        response = RedirectResponse(f"{BASE}{_ANY_BASE.sub('', rest.path)}?{rest.query}".removesuffix("?"), 303)
        response.set_cookie(_COOKIE, self._session, path=BASE, httponly=True, samesite="strict")
        return response


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
