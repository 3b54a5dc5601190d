"""The SDK's OAuth provider interface, over our grants and clients."""

import re

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    TokenError,
    construct_redirect_uri,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

from history_mcp.http.access_file import AccessFile
from history_mcp.http.clients import Client, Clients
from history_mcp.http.grants import TOKEN_PREFIX, Grant, Grants
from history_mcp.http.passphrase import Passphrase
from history_mcp.http.settings import RemoteSettings
from history_mcp.http.signing import Signer

CONSENT_PATH = "/consent"
CONSENT_SECONDS = 600
MAX_STATE_BYTES = 2000


class GrantedCode(AuthorizationCode):
    grant: Grant


class GrantedRefresh(RefreshToken):
    grant: Grant


class GrantedAccess(AccessToken):
    """The subject is the grant's id, which is what the SDK binds a session to."""

    grant: Grant


class OAuthProvider(OAuthAuthorizationServerProvider[GrantedCode, GrantedRefresh, GrantedAccess]):
    def __init__(self, file: AccessFile, remote: RemoteSettings) -> None:
        self.grants, self.clients, self.passphrase = Grants(file), Clients(file), Passphrase(file)
        self._remote = remote
        self._signer = Signer(file, remote.origin)
        self._consent_url = remote.origin + CONSENT_PATH

    async def get_client(self, client_id: str) -> Client | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        self.clients.register(client_info)

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        if params.resource and not self._remote.is_own_resource(params.resource):
            raise AuthorizeError("invalid_target", f"Give the application this address: {self._remote.resource}")
        if not re.fullmatch(r"[A-Za-z0-9_-]{43}", params.code_challenge):
            raise AuthorizeError("invalid_request", "code_challenge is not a SHA-256 hash in base64url")
        if len((params.state or "").encode()) > MAX_STATE_BYTES:
            raise AuthorizeError("invalid_request", f"state is longer than {MAX_STATE_BYTES} bytes")
        # The request travels with the browser, signed, so that requests which nobody approves take no storage.
        claims = {"client_id": client.client_id, "params": params.model_dump(mode="json", exclude={"resource"})}
        ticket = self._signer.sign(claims, kind="consent+jwt", audience=self._consent_url, seconds=CONSENT_SECONDS)
        return f"{self._consent_url}?ticket={ticket}"

    def open_ticket(self, ticket: str) -> tuple[Client, AuthorizationParams] | None:
        """The request that `authorize` signed for the consent page, or None if the ticket has expired or is forged."""
        claims = self._signer.verify(ticket, audience=self._consent_url)
        if not claims or not (client := self.clients.get(claims["client_id"])):
            return None
        return client, AuthorizationParams.model_validate(claims["params"])

    def return_url(self, params: AuthorizationParams, **answer: str) -> str:
        return construct_redirect_uri(str(params.redirect_uri), **answer, state=params.state, iss=self._remote.origin)

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> GrantedCode | None:
        code = self.grants.find_code(authorization_code)
        if not code or code.grant.client != client.client_id:
            return None
        params = AuthorizationParams.model_validate_json(code.request)
        return GrantedCode(
            code=authorization_code,
            grant=code.grant,
            client_id=client.client_id,
            scopes=list(code.grant.scopes),
            expires_at=code.expires,
            code_challenge=params.code_challenge,
            redirect_uri=params.redirect_uri,
            redirect_uri_provided_explicitly=params.redirect_uri_provided_explicitly,
        )

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: GrantedCode
    ) -> OAuthToken:
        grant = authorization_code.grant
        if not (refresh_token := self.grants.redeem(grant, authorization_code.code)):
            raise TokenError("invalid_grant", "The authorization code was already used")
        return self._tokens(client, grant, list(grant.scopes), refresh_token)

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> GrantedRefresh | None:
        grant = self.grants.by_refresh_token(refresh_token)
        if not grant or grant.client != client.client_id:
            return None
        return GrantedRefresh(token=refresh_token, grant=grant, client_id=client.client_id, scopes=list(grant.scopes))

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: GrantedRefresh, scopes: list[str]
    ) -> OAuthToken:
        if not (successor := self.grants.rotate(refresh_token.grant, refresh_token.token)):
            raise TokenError("invalid_grant", "The refresh token was already used")
        return self._tokens(client, refresh_token.grant, list(dict.fromkeys(scopes)), successor)

    async def load_access_token(self, token: str) -> GrantedAccess | None:
        # A signature alone is never enough: looking the grant up is what makes revocation immediate.
        if token.startswith(TOKEN_PREFIX):
            grant = self.grants.by_token(token)
            scopes = list(grant.scopes) if grant else []
        elif claims := self._signer.verify(token, audience=self._remote.resource):
            grant, scopes = self.grants.by_id(claims["sub"]), claims["scope"].split()
        else:
            return None
        if not grant:
            return None
        self.grants.note_use(grant)
        return GrantedAccess(token=token, grant=grant, client_id=grant.client or "", subject=grant.id, scopes=scopes)

    async def revoke_token(self, token: GrantedAccess | GrantedRefresh) -> None:
        self.grants.revoke(token.grant.id)

    def _tokens(
        self, client: OAuthClientInformationFull, grant: Grant, scopes: list[str], refresh_token: str
    ) -> OAuthToken:
        seconds, scope = self._remote.access_token_seconds, " ".join(scopes)
        claims = {"sub": grant.id, "client_id": client.client_id, "scope": scope}
        return OAuthToken(
            access_token=self._signer.sign(claims, kind="at+jwt", audience=self._remote.resource, seconds=seconds),
            expires_in=seconds,
            scope=scope,
            refresh_token=refresh_token if "refresh_token" in client.grant_types else None,
        )
