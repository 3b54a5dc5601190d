"""A server's tools, answered from the pool. Nothing here connects, or imports psycopg, before the first call."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from history_mcp.core.errors import HistoryError, InputError
from history_mcp.core.text import one_line
from history_mcp.features.base import Host, Offer
from history_mcp.features.pool.access import open_pool
from history_mcp.features.pool.settings import PoolSettings
from history_mcp.library.reader import Reader
from history_mcp.tools.tool import Arguments, Tool

if TYPE_CHECKING:
    from history_mcp.features.pool.pool import Pool


class PoolTools:
    """The tools that write stay on this machine. All others are given the pool's reader."""

    def __init__(self, host: Host, offer: Offer) -> None:
        if offer.caller:
            PoolSettings.load(host.settings)  # a faulty table stops an HTTP server; a pool that is down does not
        self._host, self._caller = host, offer.caller
        self._lock = threading.Lock()
        self._pool: Pool | None = None
        self.tools = [self._local(tool) if tool.writes else self._reading(tool) for tool in offer.tools]

    def reader(self) -> Reader:
        """For all of the caller's tenants. It is not refreshed, so an outage does not stop `remember`."""
        return self._opened().reader(self._tenants())

    def _opened(self) -> "Pool":
        with self._lock:
            self._pool = self._pool or open_pool(self._host)
            return self._pool

    def _tenants(self) -> Sequence[str]:
        options = self._opened().options
        return self._caller().tenants if self._caller else options.read_tenants or options.destinations

    def _reading(self, tool: Tool[Any]) -> Tool[Any]:
        def run(_: Reader, arguments: Arguments) -> str:
            given = dict(vars(arguments))
            reader = self._opened().reader(self._chosen(given.pop("tenant")))
            reader.refresh()
            return tool.run(reader, tool.arguments.model_construct(**given))

        tenant = Field(None, description="Only this one of your tenants (teams or products). Default: all of them.")
        arguments = create_model(tool.arguments.__name__, __base__=tool.arguments, tenant=(str | None, tenant))
        return replace(tool, arguments=arguments, run=run)

    def _chosen(self, tenant: str | None) -> Sequence[str]:
        tenants = self._tenants()
        if not (name := (tenant or "").strip().lower()):
            return tenants
        if name not in tenants:  # the same words whether or not it exists
            raise InputError(f"{one_line(name, 70)!r} is not one of your tenants; they are {', '.join(tenants)}.")
        return [name]

    def _local(self, tool: Tool[Any]) -> Tool[Any]:
        """A writing tool works on this machine's own files, which belong to the tenants that it pushes to."""

        def run(reader: Reader, arguments: Arguments) -> str:
            options = (pool := self._opened()).options
            if self._caller and not set(options.destinations) <= set(self._caller().tenants):
                raise InputError(f"{tool.name} works on this server's own notes, which are not your tenants' alone.")
            answer = tool.run(reader, arguments)
            if not (options.push and options.push_memory):
                return f"{answer}\nIt stays on this server, which pushes no notes, so recall will not find it."
            try:
                pool.push_memory()
            except HistoryError as error:
                return f"{answer}\nIt is kept on this server, and recall finds it once it has been pushed. {error}"
            return answer

        return replace(tool, run=run)
