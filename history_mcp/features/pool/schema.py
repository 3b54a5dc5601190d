"""The pool's format: making it, bringing it up to date, and refusing a newer one."""

from importlib.resources import files
from typing import Any

from psycopg import Connection, errors

from history_mcp.core.errors import StoreError

FORMAT_VERSION = 3
WORKING_ROLE = "history_mcp_user"
PLACE_BITS = 24  # the low bits of a message's id; the others are its conversation's id
OLDEST_SERVER = 150_000
OLDEST_PGVECTOR = (0, 8)  # iterative index scans
_MIGRATION_LOCK = int.from_bytes(b"Hmcp")

Session = Connection[tuple[Any, ...]]


class PoolError(StoreError):
    """The pool cannot be reached or used. The message never holds a password or any history."""


def row(sql: Session, query: str, values: Any = None) -> tuple[Any, ...]:
    """The result of a query that always gives one row."""
    (only,) = sql.execute(query, values)
    return only


def prepare(sql: Session) -> None:
    """Make a new connection's database ready, and put our tables and pgvector on its search path."""
    if (version := _version(sql)) < FORMAT_VERSION:
        _check_server(sql)
        try:
            _migrate(sql)
        except errors.InsufficientPrivilege:
            state = "has an older format" if version else "is not set up yet"
            raise PoolError(
                f"The pool {state}, and this login may not change that; run `history-mcp pool status` once with the "
                "database administrator's login."
            ) from None
    refuse_newer(version)
    _set_search_path(sql)


def refuse_newer(version: int) -> None:
    if version > FORMAT_VERSION:
        raise PoolError(
            f"The pool has format {version}, newer than this history-mcp reads ({FORMAT_VERSION}), and was left "
            "untouched; upgrade history-mcp on this machine and restart it."
        )


def _version(sql: Session) -> int:
    if not sql.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'history_mcp'").fetchone():
        return 0
    try:
        return int(row(sql, "SELECT version FROM history_mcp.format")[0])
    except errors.UndefinedTable:
        raise PoolError(
            "The database has a schema history_mcp that is no pool, and was left untouched; name another database."
        ) from None


def _check_server(sql: Session) -> None:
    encoding, pgvector = row(
        sql,
        "SELECT current_setting('server_encoding'), "
        "(SELECT coalesce(installed_version, default_version) FROM pg_available_extensions WHERE name = 'vector')",
    )
    if encoding != "UTF8":
        raise PoolError(f"The pool's database is encoded in {encoding}; make one with `createdb -E UTF8 -T template0`.")
    has_pgvector = pgvector and tuple(map(int, pgvector.split(".")[:2])) >= OLDEST_PGVECTOR
    if sql.info.server_version < OLDEST_SERVER or not has_pgvector:
        raise PoolError("The pool needs PostgreSQL 15 and pgvector 0.8, or newer; install them on its server.")


def _migrate(sql: Session) -> None:
    with sql.transaction():
        sql.execute("SELECT pg_advisory_xact_lock(%s)", (_MIGRATION_LOCK,))  # two machines may both be the first
        if not (version := _version(sql)):
            sql.execute("CREATE EXTENSION IF NOT EXISTS vector")
            if not sql.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", (WORKING_ROLE,)).fetchone():
                sql.execute(f"CREATE ROLE {WORKING_ROLE}")
                sql.execute(f"GRANT {WORKING_ROLE} TO CURRENT_USER")
        refuse_newer(version)
        _set_search_path(sql)
        for step in range(version + 1, FORMAT_VERSION + 1):
            sql.execute(files(__package__).joinpath(f"format-{step}.sql").read_bytes())
            sql.execute("UPDATE format SET version = %s", (step,))


def _set_search_path(sql: Session) -> None:
    sql.execute(
        "SELECT set_config('search_path', 'history_mcp, ' || extnamespace::regnamespace, false) "
        "FROM pg_extension WHERE extname = 'vector'"
    )
