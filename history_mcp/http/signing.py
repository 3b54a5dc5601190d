"""Short-lived JWTs. A process's private key never leaves its memory; the public one is kept, for after a restart."""

import secrets
import time
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from history_mcp.http.access_file import AccessFile

ALGORITHM = "EdDSA"
KEY_MARGIN_SECONDS = 3600


class Signer:
    def __init__(self, file: AccessFile, issuer: str) -> None:
        self._file, self._issuer = file, issuer
        self._key, self._key_id = Ed25519PrivateKey.generate(), secrets.token_hex(8)
        self._kept_until = 0

    def sign(self, claims: dict[str, Any], *, kind: str, audience: str, seconds: int) -> str:
        now = int(time.time())
        self._keep_public_key(now + seconds)
        standard = {"iss": self._issuer, "aud": audience, "iat": now, "exp": now + seconds, "jti": secrets.token_hex(8)}
        return jwt.encode(claims | standard, self._key, ALGORITHM, headers={"kid": self._key_id, "typ": kind})

    def verify(self, token: str, *, audience: str) -> dict[str, Any] | None:
        """The claims of a token that we signed for this audience and that has not expired."""
        if not token.isascii():
            return None
        try:
            if not (key := self._public_key(jwt.get_unverified_header(token).get("kid", ""))):
                return None
            return jwt.decode(token, key, [ALGORITHM], {"require": ["exp"]}, audience=audience, issuer=self._issuer)
        except jwt.InvalidTokenError:
            return None

    def _public_key(self, key_id: str) -> Ed25519PublicKey | None:
        if not key_id.isascii():
            return None
        with self._file.reading() as database:
            row = database.execute("SELECT public FROM keys WHERE id = ?", (key_id,)).fetchone()
        return Ed25519PublicKey.from_public_bytes(row["public"]) if row else None

    def _keep_public_key(self, until: int) -> None:
        if until > self._kept_until:
            until += KEY_MARGIN_SECONDS
            with self._file.writing() as database:
                database.execute("DELETE FROM keys WHERE needed_until < ?", (int(time.time()),))
                row = (self._key_id, self._key.public_key().public_bytes_raw(), until)
                database.execute("INSERT OR REPLACE INTO keys VALUES (?, ?, ?)", row)
            self._kept_until = until
