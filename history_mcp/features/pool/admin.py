"""Looking after a pool: its logins, and the machines that have pushed to it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from psycopg.sql import SQL, Identifier, Literal

from history_mcp.core.errors import InputError, NotFoundError
from history_mcp.features.pool.database import PoolDatabase
from history_mcp.features.pool.schema import WORKING_ROLE, Session
from history_mcp.features.pool.settings import StoreKind
from history_mcp.features.pool.writer import writing

_CLAIMS_A_STEP = 5000


class Machine(NamedTuple):
    tenant: str
    name: str
    messages: int
    sections: int  # of notes, facts and documents
    pushed: datetime


class Admin:
    def __init__(self, database: PoolDatabase) -> None:
        self._database = database

    def machines(self) -> list[Machine]:
        """The machines of every tenant that this login may read."""
        rows = self._database.fetch(
            self._database.permitted(None, writing=False),
            "SELECT tenant, machine, count(DISTINCT held) FILTER (WHERE kind = 'history'), "
            "count(DISTINCT held) FILTER (WHERE kind = 'memory'), max(pushed) FROM stores "
            "LEFT JOIN LATERAL (SELECT message AS held FROM claims WHERE store = stores.id OFFSET 0) c ON true "
            "GROUP BY tenant, machine ORDER BY tenant, machine",
        )
        return [Machine(*each) for each in rows]

    def remove_machine(self, machine: str, tenant: str) -> None:
        """Remove a machine's messages, but not those that another one holds. What it forgot stays out."""
        for kind in StoreKind:
            while self._database.run([tenant], partial(_remove_some, machine, tenant, kind)):
                pass

    def grant(self, login: str, tenants: Sequence[str], *, writes: bool, password: Callable[[], str]) -> bool:
        """Give a login some tenants. True if the login is new; only then is `password` called."""
        _check_login(login)
        with self._database.administering() as sql:
            sql.execute("SELECT FROM logins LIMIT 0")  # only the owner may go on
            found = sql.execute(
                "SELECT rolbypassrls OR pg_has_role(r.oid, nspowner, 'member') FROM pg_roles r, pg_namespace "
                "WHERE rolname = %s AND nspname = 'history_mcp'",
                (login,),
            ).fetchone()
        if found and found[0]:
            raise InputError(
                f"{login} administers the database, so it cannot be kept to some tenants; name a new login."
            )
        secret = "" if found else password()
        with self._database.administering() as sql:
            if not found:
                # Hashed here, so that the server's log cannot hold it.
                hashed = sql.pgconn.encrypt_password(secret.encode(), login.encode(), b"scram-sha-256").decode()
                sql.execute(SQL("CREATE ROLE {} LOGIN PASSWORD {}").format(Identifier(login), Literal(hashed)))
            sql.execute(SQL("GRANT {} TO {}").format(Identifier(WORKING_ROLE), Identifier(login)))
            sql.execute(
                "INSERT INTO logins SELECT %s, unnest(%s::text[]), %s "
                "ON CONFLICT (login, tenant) DO UPDATE SET writes = excluded.writes",
                (login, sorted(set(tenants)), writes),
            )
        return not found

    def revoke(self, login: str, tenants: Sequence[str]) -> list[str]:
        """Take these tenants from a login, or all of them if none is named. Returns those taken."""
        _check_login(login)
        with self._database.administering() as sql:
            taken = sql.execute(
                "DELETE FROM logins WHERE login = %s AND (%s OR tenant = ANY (%s)) RETURNING tenant",
                (login, not tenants, list(tenants)),
            ).fetchall()
        if not taken:
            raise NotFoundError(f"{login} has no such tenant; `pool logins` lists who has which.")
        return sorted(tenant for (tenant,) in taken)

    def logins(self) -> list[tuple[str, str, bool]]:
        """Each login's tenants, and whether it may write there."""
        with self._database.administering() as sql:
            return sql.execute("SELECT login, tenant, writes FROM logins ORDER BY 1, 2").fetchall()


def _remove_some(machine: str, tenant: str, kind: StoreKind, sql: Session) -> bool:
    with writing(sql, tenant, kind) as writer:
        # Its stores get other ids, so that the machine begins anew if it comes back.
        sql.execute(
            "UPDATE stores SET local_id = local_id || '-' || id WHERE machine = %s AND kind = %s AND local_id !~ '-'",
            (machine, kind.value),
        )
        for (store,) in sql.execute(
            "SELECT id FROM stores WHERE machine = %s AND kind = %s", (machine, kind.value)
        ).fetchall():
            query = "SELECT max(local) FROM (SELECT local FROM claims WHERE store = %s ORDER BY local LIMIT %s) c"
            if (last := next(sql.execute(query, (store, _CLAIMS_A_STEP)))[0]) is not None:
                writer.delete_claims("store = %s AND local <= %s", (store, last))
                return True
            described = sql.execute("SELECT id FROM conversations WHERE store = %s", (store,))
            writer.released |= {id for (id,) in described}
            sql.execute(
                "DELETE FROM stores WHERE id = %s AND NOT EXISTS (SELECT FROM forgettings WHERE store = %s)",
                (store, store),
            )
    return False


def _check_login(login: str) -> None:
    if not (login.isprintable() and 0 < len(login.encode()) < 64) or login.startswith("pg_") or login == WORKING_ROLE:
        raise InputError("That cannot be a login's name; use up to 63 letters, digits or dashes.")
