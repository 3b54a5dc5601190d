"""Grants: what one token, or one approved OAuth client, may do. Revoking one deletes it."""

import logging
import secrets
import sqlite3
import time
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from history_mcp.core.errors import InputError, NotFoundError, StoreError
from history_mcp.core.shell import our_command
from history_mcp.http.access_file import AccessFile, hash_of_secret

READ_SCOPE = "history:read"
WRITE_SCOPE = "memory:write"
TOKEN_PREFIX = "hmcp_"
CODE_SECONDS = 120
REFRESH_SECONDS = 90 * 86_400
REFRESH_GRACE_SECONDS = 30
LAST_USED_STEP_SECONDS = 60
MAX_NAME_CHARS = 80

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Grant:
    id: str
    name: str
    client: str | None  # the OAuth client's id; None for a token made by `token create`
    scopes: tuple[str, ...]
    tenants: tuple[str, ...]
    created: int
    expires: int | None
    last_used: int | None
    may_chat: bool

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


class Access(NamedTuple):
    """What a new grant allows."""

    scopes: Iterable[str]
    tenants: Iterable[str]
    may_chat: bool = False


class IssuedCode(NamedTuple):
    grant: Grant
    request: str  # the authorization request, as JSON
    expires: int


class _Rotation(NamedTuple):
    successor: str
    grace_ends: float


def clean_name(name: str) -> str:
    """One short line, without control characters or marks that change the direction of text."""
    spaced = " ".join(name[: MAX_NAME_CHARS * 4].split())
    return "".join(char for char in spaced if not unicodedata.category(char).startswith("C"))[:MAX_NAME_CHARS].strip()


class Grants:
    def __init__(self, file: AccessFile) -> None:
        self._file = file
        self._rotations: dict[str, _Rotation] = {}  # by the spent token's hash; in memory, as they hold a live token

    def all(self) -> list[Grant]:
        with self._file.reading() as database:
            return [_grant(row) for row in database.execute("SELECT * FROM grants ORDER BY rowid")]

    def by_id(self, grant_id: str) -> Grant | None:
        """None if the grant has expired or was revoked."""
        return self._unexpired("id = ?", grant_id)

    def by_token(self, token: str) -> Grant | None:
        return self._unexpired("secret_hash = ? AND client IS NULL", hash_of_secret(token))

    def by_refresh_token(self, token: str) -> Grant | None:
        """Finds the grant of a spent refresh token too, so that `rotate` can notice the reuse."""
        return self._unexpired("secret_hash = ? AND client IS NOT NULL", hash_of_secret(token.partition(".")[0]))

    def named(self, reference: str) -> Grant:
        """The one grant with this id or name. Raises NotFoundError."""
        grants = self.all()
        found = [grant for grant in grants if grant.id == reference.strip().lower()]
        found = found or [grant for grant in grants if grant.name.casefold() == clean_name(reference).casefold()]
        if not found:
            raise NotFoundError(f"No token has that id or name; `{our_command('token', 'list')}` shows them.")
        if len(found) > 1:
            raise NotFoundError(f"Several tokens have that name; give one id: {', '.join(g.id for g in found)}.")
        return found[0]

    def create_token(self, name: str, access: Access, seconds: int | None = None) -> tuple[Grant, str]:
        """A grant and its token, which cannot be shown again. Raises InputError."""
        if clean_name(name) != " ".join(name.split()):
            raise InputError(f"A token's name is at most {MAX_NAME_CHARS} printable characters; choose another.")
        token = TOKEN_PREFIX + secrets.token_hex(32)
        expires = None if seconds is None else int(time.time()) + seconds
        with self._file.writing() as database:
            return _insert(database, name, access, expires=expires, secret_hash=hash_of_secret(token)), token

    def approve(self, client: str, name: str, access: Access, request: str) -> tuple[Grant, str]:
        """A grant and its authorization code. The grant lapses with the code unless that is redeemed."""
        code = secrets.token_urlsafe(32)
        with self._file.writing() as database:
            now = int(time.time())
            database.execute("DELETE FROM grants WHERE client IS NOT NULL AND expires <= ?", (now,))
            database.execute("DELETE FROM codes WHERE expires <= ?", (now,))
            database.execute("UPDATE clients SET approved = ? WHERE id = ?", (now, client))
            grant = _insert(database, name, access, client=client, expires=now + CODE_SECONDS)
            database.execute(
                "INSERT INTO codes VALUES (?, ?, ?, ?, 0)", (hash_of_secret(code), grant.id, request, grant.expires)
            )
        return grant, code

    def find_code(self, code: str) -> IssuedCode | None:
        """Finds a spent code too, so that `redeem` can notice the reuse."""
        query = (
            "SELECT grants.*, request, codes.expires AS until FROM codes JOIN grants ON id = grant_id WHERE hash = ?"
        )
        with self._file.reading() as database:
            row = database.execute(query, (hash_of_secret(code),)).fetchone()
        return IssuedCode(_grant(row), row["request"], row["until"]) if row else None

    def redeem(self, grant: Grant, code: str) -> str | None:
        """Returns the first refresh token. If the code was used before, revokes the grant and returns None."""
        with self._file.writing() as database:
            if database.execute(
                "UPDATE codes SET used = 1 WHERE hash = ? AND NOT used", (hash_of_secret(code),)
            ).rowcount:
                return _renew(database, grant, family=secrets.token_urlsafe(32))
            _revoke_after_reuse(database, grant, "authorization code")
        return None

    def rotate(self, grant: Grant, token: str) -> str | None:
        """Returns the next refresh token. If this one was used before, revokes the grant and returns None.

        A client's two windows may refresh at once. So for a moment, the last spent token gets the same successor again.
        """
        with self._file.writing() as database:
            now = time.monotonic()
            self._rotations = {spent: each for spent, each in self._rotations.items() if now < each.grace_ends}
            row = database.execute("SELECT refresh_hash FROM grants WHERE id = ?", (grant.id,)).fetchone()
            current = row and row["refresh_hash"]
            if current == hash_of_secret(token):
                successor = _renew(database, grant, family=token.partition(".")[0])
                self._rotations[current] = _Rotation(successor, now + REFRESH_GRACE_SECONDS)
                return successor
            if (last := self._rotations.get(hash_of_secret(token))) and current == hash_of_secret(last.successor):
                return last.successor
            _revoke_after_reuse(database, grant, "refresh token")
        return None

    def note_use(self, grant: Grant) -> None:
        now = int(time.time())
        if now - (grant.last_used or 0) >= LAST_USED_STEP_SECONDS:
            # A full disk must not stop searches.
            with suppress(StoreError), self._file.writing() as database:
                database.execute("UPDATE grants SET last_used = ? WHERE id = ?", (now, grant.id))

    def revoke(self, grant_id: str) -> None:
        with self._file.writing() as database:
            database.execute("DELETE FROM grants WHERE id = ?", (grant_id,))

    def _unexpired(self, condition: str, value: str) -> Grant | None:
        with self._file.reading() as database:
            row = database.execute(f"SELECT * FROM grants WHERE {condition}", (value,)).fetchone()
        return grant if row and not (grant := _grant(row)).has_expired else None


def _grant(row: sqlite3.Row) -> Grant:
    scopes, tenants = tuple(row["scopes"].split()), tuple(row["tenants"].split())
    times = row["created"], row["expires"], row["last_used"]
    return Grant(row["id"], row["name"], row["client"], scopes, tenants, *times, bool(row["may_chat"]))


def _insert(database: sqlite3.Connection, name: str, access: Access, **columns: str | int | None) -> Grant:
    columns |= {
        "id": secrets.token_hex(5),
        "name": clean_name(name) or "unnamed",
        "created": int(time.time()),
        "scopes": " ".join(dict.fromkeys(access.scopes)),
        "tenants": " ".join(dict.fromkeys(access.tenants)),
        "may_chat": access.may_chat,
    }
    query = f"INSERT INTO grants ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))}) RETURNING *"
    return _grant(database.execute(query, [*columns.values()]).fetchall()[0])


def _renew(database: sqlite3.Connection, grant: Grant, family: str) -> str:
    # The shared first part proves that a spent token was once ours, with no list of spent tokens to keep.
    token = f"{family}.{secrets.token_urlsafe(32)}"
    database.execute(
        "UPDATE grants SET secret_hash = ?, refresh_hash = ?, expires = ? WHERE id = ?",
        (hash_of_secret(family), hash_of_secret(token), int(time.time()) + REFRESH_SECONDS, grant.id),
    )
    return token


def _revoke_after_reuse(database: sqlite3.Connection, grant: Grant, what: str) -> None:
    # Two parties hold the secret and we cannot tell which is the thief.
    if database.execute("DELETE FROM grants WHERE id = ?", (grant.id,)).rowcount:
        log.warning("Grant %s is revoked: its %s was used twice. Connect that client again.", grant.id, what)
