"""What `status` and `doctor` say of memory. Where it was never used, they load none of it."""

from collections import Counter
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

from history_mcp.core import extras
from history_mcp.core.errors import HistoryError
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.core.text import counted
from history_mcp.features.memory.options import load_options
from history_mcp.library.status import Finding


@dataclass(frozen=True)
class MemoryStatus:
    folder: str = ""
    notes: int = 0
    facts: int = 0
    documents: int = 0
    problems: list[Problem] = field(default_factory=list)  # in notes and facts
    error: str = ""  # why it cannot be read at all

    def describe(self) -> str:
        held = f"{counted(self.notes, 'note')} and {counted(self.facts, 'fact')} in {self.folder}"
        faults = f"; {counted(len(self.problems), 'place')} could not be read, which `doctor` lists"
        return self.error or f"{held}; {counted(self.documents, 'document')}{faults * bool(self.problems)}"

    def record(self) -> dict[str, Any]:
        return asdict(self)

    def finding(self) -> Finding:
        if self.error:
            return Finding.of_error("memory", self.error)
        if places := tuple(f"{each.path}{f':{each.line}' * bool(each.line)}: {each.cause}" for each in self.problems):
            message = f"{counted(len(places), 'place')} in notes and facts could not be read."
            return Finding("memory", "problem", message, "Mend each by hand: such a file is never overwritten.", places)
        return Finding("memory", "ok", f"{self.describe()}.")


def memory_status(settings: Settings, *, was_used: bool) -> MemoryStatus | None:
    """Notes and facts as they are now, and documents as they were last read. None if memory is not in use."""
    try:
        if not (was_used or load_options(settings).enabled):
            return None
        extras.require("memory")

        from history_mcp.features.memory.items import Item
        from history_mcp.features.memory.mirror import OWN_GROUPS, Mirror

        mirror = Mirror(settings)
        with closing(mirror.store):
            for _ in mirror.sync_own():
                pass
            problems = mirror.problems(*OWN_GROUPS)
            kinds = Counter(Item.of(each).kind for each in mirror.store.storage.conversations().values())
        _ = mirror.parser.collections  # raises if their list is faulty
    except HistoryError as error:
        return MemoryStatus(error=str(error))
    return MemoryStatus(str(mirror.parser.options.notes), kinds["note"], kinds["fact"], kinds["document"], problems)
