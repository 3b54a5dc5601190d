"""Memory's declarations to the application."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING

from history_mcp.core.errors import SettingsError
from history_mcp.core.files import OwnFiles
from history_mcp.features.base import Feature, Offer, StatusLine

if TYPE_CHECKING:
    from history_mcp.features.memory.access import Assistant, MemoryAccess
    from history_mcp.features.memory.results import MemoryStatus
    from history_mcp.library.pipeline import Pipeline
    from history_mcp.library.status import Finding


class MemoryFeature(Feature):
    name = "memory"
    tables = {"memory": ()}  # noqa: RUF012

    make_assistant: "Callable[[], Assistant] | None" = None  # set by the feature that has a chat model

    @staticmethod
    def table_shapes() -> Mapping[str, type]:
        from history_mcp.features.memory.options import MemoryTable

        return {"memory": MemoryTable}

    @cached_property
    def access(self) -> "MemoryAccess":
        from history_mcp.features.memory.access import MemoryAccess

        return MemoryAccess(self.host, self.make_assistant() if self.make_assistant else None)

    def was_used(self) -> bool:
        return (self.settings.data / "memory.sqlite3").exists()

    def is_enabled(self) -> bool:
        """A faulty `[memory]` table counts as enabled, so that the tools and `status` say what to mend."""
        with suppress(SettingsError):
            return self.settings.has_table("memory", "enabled") and self.access.options().enabled
        return True

    def serve(self, offer: Offer) -> Offer:
        if not (self.name in offer.turned_on or self.is_enabled()):
            return offer

        from history_mcp.features.memory.tools import memory_tools

        self.access.start_watching()
        return offer._replace(tools=[*offer.tools, *memory_tools(self.access)])

    def pipelines(self) -> "Sequence[Pipeline]":
        return [self.access.open().pipeline] if self.was_used() else []

    def status_line(self) -> StatusLine | None:
        status = self._status()
        return StatusLine(status.describe(), asdict(status)) if status else None

    def findings(self) -> "Iterator[Finding]":
        if status := self._status():
            yield status.finding()

    def set_up(self, *, dry_run: bool) -> Iterator[str]:
        options = self.access.options()
        yield f"Notes are kept in {options.notes}, and facts in {options.facts}."
        if not dry_run:
            recaller = self.access.current().recaller()
            yield f"Found {recaller.everything()[0]:,} so far, Claude Code's own notes included."
            yield from recaller.notices()

    def own_files(self) -> Mapping[str, OwnFiles]:
        return self.access.own_files()

    def close(self) -> None:
        if "access" in vars(self):
            self.access.close()

    def _status(self) -> "MemoryStatus | None":
        return self.access.status() if self.was_used() or self.is_enabled() else None


FEATURE = MemoryFeature
