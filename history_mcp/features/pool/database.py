"""Connections to the pool. Each is unprivileged, sees only some tenants, and has time limits."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import numpy as np
import orjson
import psycopg
from numpy.typing import NDArray
from psycopg import errors
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from history_mcp.core.errors import SettingsError
from history_mcp.core.settings import APP_NAME
from history_mcp.features.pool import schema
from history_mcp.features.pool.schema import WORKING_ROLE, PoolError, Session, row
from history_mcp.features.pool.settings import EXAMPLE_URL, PoolSettings

MOST_CONNECTIONS = 8
_CONNECT_SECONDS = 5
_DEFAULTS = {"application_name": APP_NAME, "keepalives_idle": "60"}

Result = TypeVar("Result")


def integers(values: Collection[int] | NDArray[np.int64]) -> str:
    """An array for `%s::bigint[]`. psycopg would take a microsecond for each element of a list."""
    listed = values if isinstance(values, np.ndarray) else list(values)
    return f"{{{orjson.dumps(listed, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode()}}}"


def given_rows(columns: str, rows: Collection[Sequence[Any]]) -> tuple[str, list[Any]]:
    """Rows as a table named `given` for a FROM clause, with its parameters. `columns` is like "id int8, body text"."""
    names, types = zip(*map(str.split, columns.split(",")), strict=True)
    arrays, values = [], list[Any]()
    for position, kind in enumerate(types):
        column = [each[position] for each in rows]
        arrays.append(f"%s::{kind}[]" if kind.startswith("int") else f"%b::text[]::{kind}[]")
        values.append(integers(column) if kind.startswith("int") else [*map(_as_text, column)])
    return f"unnest({', '.join(arrays)}) given ({', '.join(names)})", values


def insert(sql: Session, tenant: str, table: str, columns: str, rows: Collection[Sequence[Any]]) -> None:
    """Many rows of one tenant in one statement, since row-level security rules out COPY."""
    if rows:
        given, values = given_rows(columns, rows)
        names = ", ".join(column.split()[0] for column in columns.split(","))
        sql.execute(f"INSERT INTO {table} ({names}, tenant) SELECT *, %s FROM {given}", (tenant, *values))


def _as_text(value: object) -> str | None:
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return None if value is None else storable(str(value))


def storable(text: str) -> str:
    """PostgreSQL's text cannot hold NUL. The length is kept, since vectors point into the text."""
    return text.replace("\x00", " ")


class _NoAnswerError(psycopg.OperationalError):
    pass


class _Connection(psycopg.Connection[tuple[Any, ...]]):
    """Gives up on a silent server. The server enforces statement_timeout, so that is no help if it hangs."""

    silence_seconds = float(_CONNECT_SECONDS)
    tenants: str | None = None

    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        return super().wait(self._until_silent(gen), *arguments, **options)

    def _until_silent(self, steps: PQGen[Result]) -> PQGen[Result]:
        try:
            wanted, heard = next(steps), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.silence_seconds:
                    self.pgconn.finish()
                    raise _NoAnswerError(f"no answer in {self.silence_seconds:.0f} s")
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]


class PoolDatabase:
    """Safe to share between threads. It connects when first used, and again after an outage. Raises PoolError.

    psycopg_pool is not used: in an outage it makes each caller wait out a time-out, and cannot tell them the cause.
    """

    def __init__(self, options: PoolSettings) -> None:
        try:
            given = conninfo_to_dict(options.url.get_secret_value())
        except (psycopg.Error, UnicodeError):  # its message quotes the URL
            raise SettingsError(
                f"[pool] url cannot be read; write it like {EXAMPLE_URL}. A password with % goes in `password`."
            ) from None
        if password := options.password.get_secret_value():
            given["password"] = password
        if not str(given.get("port", "")).replace(",", "0").isdigit() and "port" in given:
            raise SettingsError(f"[pool] url has a port that is no number; write it like {EXAMPLE_URL}.")
        self._seconds = options.timeout_seconds
        defaults = _DEFAULTS | {"connect_timeout": str(min(_CONNECT_SECONDS, self._seconds))}
        self._address = make_conninfo("", **(defaults | given | {"client_encoding": "UTF8"}))
        port = f":{given['port']}" if "port" in given else ""
        self.label = f"{given.get('host', 'localhost')}{port}/{given.get('dbname', '')}".rstrip("/")
        self._idle: list[_Connection] = []
        self._room = threading.BoundedSemaphore(MOST_CONNECTIONS)

    def run(self, tenants: Collection[str], work: Callable[[Session], Result]) -> Result:
        """Do some work, which may be repeated, on a connection that sees only these tenants' rows."""
        if not self._room.acquire(timeout=self._seconds):
            raise PoolError(f"The pool at {self.label} is too busy or too slow to answer; try again.")
        try:
            with self._explained():
                if idle := self._take_idle():
                    try:
                        return self._run_on(idle, tenants, work)
                    except psycopg.OperationalError as error:
                        if not idle.closed or isinstance(error, _NoAnswerError):
                            raise
                        self.close()  # the database was restarted, so the other connections are dead too
                return self._run_on(self._connect_unprivileged(), tenants, work)
        finally:
            self._room.release()

    def fetch(self, tenants: Collection[str], query: str, values: Any = None) -> list[tuple[Any, ...]]:
        return self.run(tenants, lambda sql: sql.execute(query, values, binary=True).fetchall())

    def permitted(self, wanted: Collection[str] | None, *, writing: bool) -> list[str]:
        """Those of the wanted tenants that this login has. None stands for every tenant."""
        listed = None if wanted is None else list(wanted)
        return sorted(self.fetch((), "SELECT permitted(%s, %s)", (listed, writing))[0][0])

    def require(self, tenants: Collection[str], *, writing: bool) -> None:
        """Raises PoolError if this login lacks a tenant. The words are the same whether or not the tenant exists."""
        if refused := set(tenants).difference(self.permitted(tenants, writing=writing)):
            verb, flag = ("push to", " --write") if writing else ("read", "")
            raise PoolError(
                f"This login may not {verb} the tenant {min(refused)}; name another tenant, or have the pool's "
                f"administrator run `history-mcp pool grant LOGIN --tenant {min(refused)}{flag}`."
            )

    @contextmanager
    def administering(self) -> Iterator[Session]:
        """One transaction with the login's own privileges."""
        with self._explained(), closing(self._connect()) as sql, sql.transaction():
            yield sql

    def close(self) -> None:
        while idle := self._take_idle():
            idle.close()

    def _take_idle(self) -> _Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _run_on(self, sql: _Connection, tenants: Collection[str], work: Callable[[Session], Result]) -> Result:
        try:
            if sql.tenants != (listed := ",".join(tenants)):
                sql.execute("SELECT set_config('history_mcp.tenants', %s, false)", (listed,))
                sql.tenants = listed
            result = work(sql)
        except psycopg.Error as error:
            was_lost = sql.closed
            sql.close()
            if not was_lost and isinstance(error, psycopg.OperationalError):
                raise self._explain(error) from None
            raise
        except BaseException:
            sql.close()
            raise
        self._idle.append(sql)
        return result

    def _connect(self) -> _Connection:
        sql = _Connection.connect(self._address, autocommit=True)
        sql.silence_seconds = self._seconds + 1
        try:
            # Table scans are off: every query has an index, and the planner's statistics lag behind a first push.
            # Idle transactions end, so that a laptop that falls asleep in one does not keep its tenant locked.
            sql.execute(
                f"SET statement_timeout = '{self._seconds}s'; SET jit = off; SET enable_seqscan = off; "
                f"SET idle_in_transaction_session_timeout = '{max(2 * self._seconds, 60)}s'; "
                "SET max_parallel_workers_per_gather = 0; SET default_transaction_isolation = 'read committed'"
            )
            schema.prepare(sql)
        except BaseException:
            sql.close()
            raise
        return sql

    def _connect_unprivileged(self) -> _Connection:
        sql = self._connect()
        try:
            sql.execute(f"SET ROLE {WORKING_ROLE}")
            if not row(sql, "SELECT row_security_active('messages')")[0]:
                raise PoolError(
                    "The pool's row-level security is not in force, so it was not used; its administrator must take "
                    f"SUPERUSER and BYPASSRLS from the role {WORKING_ROLE}, or enable it on the tables again."
                )
        except BaseException:
            sql.close()
            raise
        return sql

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._explain(error) from None

    def _explain(self, error: psycopg.Error) -> PoolError:
        """The server's own words can quote a row, so they are passed on only for a failure to connect."""
        place = f"The pool at {self.label}"
        if isinstance(error, errors.InsufficientPrivilege):
            return PoolError(f"{place} does not allow this login that; its administrator can run `pool grant`.")
        if isinstance(error, errors.QueryCanceled):
            return PoolError(f"{place} took over {self._seconds} s; try again, or raise [pool] timeout_seconds.")
        if isinstance(error, psycopg.OperationalError) and not error.sqlstate:
            cause = str(error).partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
            return PoolError(
                f"{place} cannot be reached ({cause}); check that it is running and that [pool] url and password are "
                "right, then try again."
            )
        return PoolError(f"{place} failed ({type(error).__name__}); try again, and if it recurs see its server's log.")
