"""The web application: both MCP transports behind a token, OAuth beside them, and the guards around all."""

import logging
from collections.abc import Callable

from mcp.server.auth.middleware.auth_context import AuthContextMiddleware
from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend, RequireAuthMiddleware
from mcp.server.auth.provider import ProviderTokenVerifier
from mcp.server.auth.routes import build_resource_metadata_url
from mcp.server.sse import SseServerTransport
from mcp.server.transport_security import TransportSecuritySettings
from pydantic import AnyHttpUrl
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from history_mcp.core.errors import StoreError
from history_mcp.features.base import Offer
from history_mcp.http.access_file import AccessFile
from history_mcp.http.caller import authorize, with_service_limit
from history_mcp.http.grants import READ_SCOPE, WRITE_SCOPE
from history_mcp.http.guard import HEALTH_PATH, HostAndOriginCheck, RateCheck
from history_mcp.http.oauth import oauth_routes
from history_mcp.http.provider import OAuthProvider
from history_mcp.http.settings import MCP_PATH, SSE_PATH, RemoteSettings
from history_mcp.http.streams import OpenRequests, SlowCalls
from history_mcp.server.build import build_server

MAX_BODY_BYTES = 1024 * 1024
MESSAGES_PATH = "/messages/"

log = logging.getLogger(__name__)


def build_app(offer: Offer, file: AccessFile, remote: RemoteSettings, is_stopping: Callable[[], bool]) -> Starlette:
    tools = with_service_limit([tool for tool in offer.tools if not tool.local_only])
    scopes = [READ_SCOPE, WRITE_SCOPE] if any(tool.writes for tool in tools) else [READ_SCOPE]
    has_chat = any(tool.open_world for tool in tools)
    server = build_server(tools, offer.reader, authorize=authorize)
    provider = OAuthProvider(file, remote)
    open_requests = OpenRequests(provider.grants, is_stopping)

    checked_by_us = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    sse = SseServerTransport(MESSAGES_PATH, checked_by_us, max_request_body_size=MAX_BODY_BYTES)

    async def serve_sse(scope: Scope, receive: Receive, send: Send) -> None:
        async with sse.connect_sse(scope, receive, send) as (requests, replies):
            await server.run(requests, replies, server.create_initialization_options())

    # No tool streams or calls back. Without sessions, clients survive a restart and cost no memory between calls;
    # with plain JSON, they work through tunnels that hold event streams back.
    server.streamable_http_app(
        stateless_http=True, json_response=True, max_request_body_size=MAX_BODY_BYTES, transport_security=checked_by_us
    )

    def behind_token(app: ASGIApp, path: str) -> ASGIApp:
        metadata = build_resource_metadata_url(AnyHttpUrl(remote.origin + path)) if remote.offers_oauth else None
        return RequireAuthMiddleware(open_requests.around(app), [READ_SCOPE], metadata, scopes_supported=scopes)

    streamable = behind_token(SlowCalls(server.session_manager.handle_request), MCP_PATH)
    routes = [
        Route(HEALTH_PATH, _health),
        Route(MCP_PATH, streamable),
        Route(f"{MCP_PATH}/", streamable),
        Route(SSE_PATH, behind_token(serve_sse, SSE_PATH), methods=["GET"]),
        Route(MESSAGES_PATH, behind_token(sse.handle_post_message, SSE_PATH), methods=["POST"]),
        *(oauth_routes(provider, remote, scopes, offers_chat=has_chat) if remote.offers_oauth else ()),
    ]
    middleware = [
        Middleware(HostAndOriginCheck, remote),
        Middleware(
            CORSMiddleware,
            allow_origins=remote.allowed_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["WWW-Authenticate", "Retry-After"],
        ),
        Middleware(AuthenticationMiddleware, BearerAuthBackend(ProviderTokenVerifier(provider))),  # type: ignore[arg-type]
        Middleware(RateCheck, remote),
        Middleware(AuthContextMiddleware),
    ]
    app = Starlette(
        routes=routes,
        middleware=middleware,
        exception_handlers={Exception: _failure},
        lifespan=lambda _: server.session_manager.run(),
    )
    app.router.redirect_slashes = False  # behind a proxy the redirect could name the wrong scheme or host
    return app


async def _health(_: Request) -> Response:
    return JSONResponse({"status": "ok"}, headers={"Cache-Control": "no-store"})


async def _failure(_: Request, error: Exception) -> Response:
    if isinstance(error, StoreError):
        log.error("%s", error)
    return PlainTextResponse("The server failed; its log says why.\n", 500)
