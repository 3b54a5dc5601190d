"""OAuth clients. Anyone may register one, so a record is small and checked, and gives no access until approved."""

import base64
import hmac
import re
from urllib.parse import unquote

from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import InvalidRedirectUriError, OAuthClientInformationFull
from pydantic import AnyUrl, Field
from starlette.requests import Request

from history_mcp.http.access_file import AccessFile, hash_of_secret
from history_mcp.http.grants import READ_SCOPE, WRITE_SCOPE, clean_name
from history_mcp.http.settings import LOOPBACK_NAMES

MAX_UNAPPROVED_CLIENTS = 1000
MAX_REDIRECT_URIS = 10
MAX_URI_CHARS = 500
GRANT_TYPES = ("authorization_code", "refresh_token")


class Client(OAuthClientInformationFull):
    secret_hash: str | None = Field(default=None, exclude=True)

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        if redirect_uri is None:
            return super().validate_redirect_uri(None)
        if redirect_fault(redirect_uri) or _identity(redirect_uri) not in map(_identity, self.redirect_uris or ()):
            raise InvalidRedirectUriError("The application did not register the address that it wants to return to")
        return redirect_uri

    def validate_scope(self, requested_scope: str | None) -> list[str]:
        return _known_scopes(requested_scope or self.scope)


def redirect_fault(uri: AnyUrl) -> str | None:
    """The reason why no authorization code may be sent to this address, or None if one may."""
    if uri.scheme != "https" and not (uri.scheme == "http" and uri.host in LOOPBACK_NAMES):
        return "must be https, or http on localhost, 127.0.0.1 or [::1]"
    if uri.username or uri.password or uri.fragment is not None:
        return "must have no user name, password or fragment"
    if not re.fullmatch(r"[a-z0-9_.-]+|\[[0-9a-f:]+\]", uri.host or ""):
        return "must name one host"
    return f"must be at most {MAX_URI_CHARS} characters" if len(str(uri)) > MAX_URI_CHARS else None


def _identity(uri: AnyUrl) -> tuple[object, ...]:
    # A program on the person's own machine listens on whichever port is free (RFC 8252, 7.3).
    return uri.scheme, uri.host, uri.port if uri.scheme == "https" else None, uri.path or "/", uri.query


def _known_scopes(scope: str | None) -> list[str]:
    # Clients add scopes of their own, such as offline_access. Those are dropped, not refused.
    return [READ_SCOPE, WRITE_SCOPE] if WRITE_SCOPE in (scope or "").split() else [READ_SCOPE]


class Clients:
    def __init__(self, file: AccessFile) -> None:
        self._file = file

    def get(self, client_id: str) -> Client | None:
        if not client_id.isascii():
            return None
        with self._file.reading() as database:
            row = database.execute("SELECT * FROM clients WHERE id = ?", (client_id,)).fetchone()
        if not row:
            return None
        return Client.model_validate_json(row["record"]).model_copy(update={"secret_hash": row["secret_hash"]})

    def register(self, asked: OAuthClientInformationFull) -> None:
        """Narrows `asked`, which the SDK sends back, to what was registered. Raises RegistrationError."""
        uris = asked.redirect_uris or []
        if not 1 <= len(uris) <= MAX_REDIRECT_URIS:
            raise RegistrationError("invalid_redirect_uri", f"Register 1 to {MAX_REDIRECT_URIS} redirect URIs")
        if fault := next(filter(None, map(redirect_fault, uris)), None):
            raise RegistrationError("invalid_redirect_uri", f"A redirect URI {fault}")
        asked.client_name = clean_name(asked.client_name or "") or None
        asked.scope = " ".join(_known_scopes(asked.scope))
        asked.grant_types = [kind for kind in GRANT_TYPES if kind in asked.grant_types]
        record = asked.model_dump_json(include={"client_id", "client_name", "redirect_uris", "scope", "grant_types"})
        secret_hash = hash_of_secret(asked.client_secret) if asked.client_secret else None
        with self._file.writing() as database:
            database.execute("INSERT INTO clients VALUES (?, ?, ?, NULL)", (asked.client_id, record, secret_hash))
            # Refusing when full would let anyone block registration for good, so the oldest unapproved ones go.
            database.execute(
                """DELETE FROM clients WHERE id IN (
                    SELECT id FROM clients WHERE approved IS NULL ORDER BY rowid DESC LIMIT -1 OFFSET ?)""",
                (MAX_UNAPPROVED_CLIENTS,),
            )


class HashedSecretAuthenticator(ClientAuthenticator):
    """The SDK's own authenticator needs each client's secret in the clear."""

    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    async def authenticate_request(self, request: Request) -> Client:
        form = await request.form()
        client_id, secret = str(form.get("client_id", "")), str(form.get("client_secret", ""))
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                client_id, secret = map(unquote, base64.b64decode(credentials).decode().split(":", 1))
            except ValueError as error:
                raise AuthenticationError("The Basic credentials cannot be read") from error
        client = self._clients.get(client_id)
        if not client or (client.secret_hash and not hmac.compare_digest(client.secret_hash, hash_of_secret(secret))):
            raise AuthenticationError("Unknown client or wrong secret; register again")
        return client
