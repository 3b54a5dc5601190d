"""The OAuth routes: the SDK's handlers, with the checks that it leaves to us."""

import json
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl, urlsplit

from mcp.server.auth import routes as sdk
from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.metadata import MetadataHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenErrorResponse, TokenHandler
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from pydantic import AnyHttpUrl
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, request_response

from history_mcp.http.clients import HashedSecretAuthenticator
from history_mcp.http.consent import Consent, refusal_page
from history_mcp.http.provider import CONSENT_PATH, OAuthProvider
from history_mcp.http.settings import MCP_PATH, SSE_PATH, RemoteSettings

MAX_FORM_BYTES = 32 * 1024


def oauth_routes(
    provider: OAuthProvider, remote: RemoteSettings, scopes: list[str], *, offers_chat: bool
) -> list[Route]:
    # AuthSettings parses the issuer without adding a slash, which clients would take for another issuer.
    issuer = AuthSettings.model_validate({"issuer_url": remote.origin, "resource_server_url": None}).issuer_url
    registration = ClientRegistrationOptions(enabled=True, valid_scopes=scopes)
    metadata = sdk.build_metadata(issuer, None, registration, RevocationOptions(enabled=True))
    metadata.authorization_response_iss_parameter_supported = True
    authenticator = HashedSecretAuthenticator(provider.clients)
    token_handler = TokenHandler(provider, authenticator)

    async def authorize(request: Request) -> Response:
        await request.form()  # here a broken form is a 400; inside the SDK's handler it is logged as our failure
        response = await AuthorizationHandler(provider).handle(request)
        location = response.headers.get("location", "")
        if location.startswith(f"{remote.origin}{CONSENT_PATH}?ticket="):
            return response
        # The SDK would send an error to the client's address unasked, and anyone can register any address.
        fault = dict(parse_qsl(urlsplit(location).query)) if location else json.loads(bytes(response.body))
        reason = f"{fault.get('error_description', '')[:200]} ({fault.get('error')})"
        return refusal_page(f"The application's request cannot be used: {reason}. Remove it there and add it again.")

    async def token(request: Request) -> Response:
        resource = (await request.form()).get("resource")
        if resource and not remote.is_own_resource(str(resource)):
            fault = TokenErrorResponse(error="invalid_target", error_description=f"This is {remote.resource}")
            refusal: Response = token_handler.response(fault)
            return refusal
        response: Response = await token_handler.handle(request)
        return response

    register = RegistrationHandler(provider, ClientRegistrationOptions(enabled=True, default_scopes=scopes))
    routes = [
        _route("/.well-known/oauth-authorization-server", MetadataHandler(metadata).handle, "GET"),
        _route(sdk.REGISTRATION_PATH, register.handle, "POST"),
        _route(sdk.AUTHORIZATION_PATH, authorize, "GET", "POST"),
        _route(CONSENT_PATH, Consent(provider, remote, scopes, offers_chat).handle, "GET", "POST"),
        _route(sdk.TOKEN_PATH, token, "POST"),
        _route(sdk.REVOCATION_PATH, RevocationHandler(provider, authenticator).handle, "POST"),
    ]
    # A client compares the resource with the URL that it was given, so each transport has a document of its own.
    for path in (MCP_PATH, SSE_PATH):
        routes += sdk.create_protected_resource_routes(AnyHttpUrl(remote.origin + path), [issuer], scopes)
    return routes


def _route(path: str, handle: Callable[[Request], Awaitable[Response]], *methods: str) -> Route:
    return Route(path, RequestBodyLimitMiddleware(request_response(handle), MAX_FORM_BYTES), methods=methods)
