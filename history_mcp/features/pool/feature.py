"""The pool's declarations to the application."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from history_mcp.core.errors import HistoryError
from history_mcp.core.results import Progress
from history_mcp.core.shell import our_command
from history_mcp.features.base import Feature, Offer, StatusLine

if TYPE_CHECKING:
    from history_mcp.features.pool.pool import Pool
    from history_mcp.library.pipeline import Pipeline
    from history_mcp.library.status import Finding

_STATUS_SECONDS = 5


class PoolFeature(Feature):
    name = "pool"
    builds_on = ("memory", "models")
    tables = {"pool": ("exclude_projects",)}  # noqa: RUF012

    @staticmethod
    def table_shapes() -> Mapping[str, type]:
        from history_mcp.features.pool.settings import PoolSettings

        return {"pool": PoolSettings}

    @property
    def is_set(self) -> bool:
        return self.settings.has_table("pool", "url")

    def serve(self, offer: Offer) -> Offer:
        # A faulty value counts as true, so that the tools say what to mend.
        if self.settings.given("pool", "serve").lower() in ("", "0", "false", "f", "no", "n", "off"):
            return offer

        from history_mcp.features.pool.tools import PoolTools

        pool = PoolTools(self.host, offer)
        return offer._replace(tools=pool.tools, reader=pool.reader)

    def followers(self, pipeline: "Pipeline") -> Sequence[Callable[[], Iterator[Progress]]]:
        if not self.is_set or self.settings.scratch:
            return ()

        from history_mcp.features.pool.background import BackgroundPush

        return (BackgroundPush(self.host, pipeline).run,)

    def tenants(self) -> tuple[str, tuple[str, ...]] | None:
        if not self.is_set:
            return None

        from history_mcp.features.pool.settings import PoolSettings

        options = self.settings.section("pool", PoolSettings)
        return options.tenant, tuple(options.tenant_projects)

    def status_line(self) -> StatusLine | None:
        if not self.is_set:
            return None
        try:
            with self._opened(_STATUS_SECONDS) as pool:
                text = pool.describe()
        except HistoryError as error:
            text = f"not working. {error}"
        return StatusLine(text, text)

    def findings(self) -> "Sequence[Finding]":
        from history_mcp.library.status import Finding

        if not self.is_set:
            return ()
        try:
            with self._opened(_STATUS_SECONDS) as pool:
                pool.check()
        except HistoryError as error:
            return [Finding.of_error("pool", error)]
        return [Finding("pool", "ok", f"The pool at {pool.database.label} answers.")]

    def after_forgetting(self) -> str:
        if not self.is_set:
            return ""
        try:
            with self._opened() as pool:
                return pool.push_forgetting()
        except HistoryError as error:
            raise HistoryError(
                f"If it was pushed, it is still in the pool, and leaves with the next push that succeeds. {error}"
            ) from error

    def after_undoing(self) -> str:
        if not self.is_set:
            return ""
        return (
            f"The pool keeps it out until this machine's next push (`{our_command('push')}`). "
            "After that, each machine that has it sends it again."
        )

    def _opened(self, timeout_seconds: int | None = None) -> "closing[Pool]":
        from history_mcp.features.pool.access import open_pool

        return closing(open_pool(self.host, timeout_seconds=timeout_seconds))


FEATURE = PoolFeature
