"""What every request passes first: the Host and Origin checks, then the rate limit."""

import ipaddress
import math
import re
import time
from collections import OrderedDict
from collections.abc import Callable

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from pydantic import AnyHttpUrl
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from history_mcp.http.settings import LOOPBACK_NAMES, RemoteSettings, url_host

MAX_KEYS = 10_000
HEALTH_PATH = "/health"
ANONYMOUS_REQUESTS_PER_MINUTE = 300

_HOST_HEADER = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(:[0-9]{1,5})?")


class RateLimit:
    """A token bucket for each key: a minute's allowance may be spent at once. Not for several threads."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute, self._clock = per_minute, clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def take(self, key: str) -> int:
        """Zero if the request may go on, else the seconds to wait."""
        now = self._clock()
        left, then = self._buckets.pop(key, (self._per_minute, now))
        left = min(self._per_minute, left + (now - then) * self._per_minute / 60)
        self._buckets[key] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > MAX_KEYS:
            self._buckets.popitem(last=False)
        return 0 if left >= 1 else math.ceil((1 - left) * 60 / self._per_minute)


def network_of(address: str) -> str:
    """The key under which requests without a token are counted. One IPv6 subscriber has a whole /64."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return ""
    if isinstance(parsed, ipaddress.IPv6Address):
        return str(parsed.ipv4_mapped or parsed.packed[:8].hex())
    return str(parsed)


def too_many(reason: str, seconds: int) -> Response:
    return PlainTextResponse(f"{reason}; try again in {seconds} s.\n", 429, {"Retry-After": str(seconds)})


class HostAndOriginCheck:
    """Refuses requests from other sites' pages, DNS rebinding included. The SDK's check covers only some routes."""

    def __init__(self, app: ASGIApp, remote: RemoteSettings) -> None:
        self._app = app
        self._local_names = {*LOOPBACK_NAMES, AnyHttpUrl(remote.local_origin).host, url_host(remote.host)}
        self._local_names -= {"0.0.0.0", "[::]"}
        self._public_name = AnyHttpUrl(remote.origin).host
        self._origins = {remote.origin, *remote.allowed_origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = _HOST_HEADER.fullmatch(",".join(headers.getlist("host")).lower())
        # A server bound to every address accepts the one that this connection came to. Forwarding may change the port.
        arrived_at = url_host(scope["server"][0]) if scope.get("server") else None
        is_local = bool(host and (host[1] in self._local_names or host[1] == arrived_at))
        if not host or not (is_local or host[1] == self._public_name):
            return PlainTextResponse("This server does not answer to that name; start it with --public-url.\n", 421)
        for origin in map(str.lower, headers.getlist("origin")):
            if origin not in self._origins and not (is_local and origin == f"http://{host[0]}"):
                return PlainTextResponse("Pages from that origin are refused; see [remote] allowed_origins.\n", 403)
        return None


class RateCheck:
    """Counts requests by grant, or by address if they have no token, so that those use up no grant's allowance."""

    def __init__(self, app: ASGIApp, remote: RemoteSettings) -> None:
        self._app = app
        self._callers = RateLimit(remote.requests_per_minute)
        self._anonymous = RateLimit(ANONYMOUS_REQUESTS_PER_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == HEALTH_PATH:
            wait = 0
        elif isinstance(user := scope["user"], AuthenticatedUser):
            wait = self._callers.take(user.access_token.subject or "")
        else:
            wait = self._anonymous.take(network_of(scope["client"][0] if scope.get("client") else ""))
        await (too_many("Too many requests", wait) if wait else self._app)(scope, receive, send)
