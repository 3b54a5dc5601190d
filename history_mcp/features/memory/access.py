"""What memory's tools and commands share: opening it on first use, and the chat model that may stand behind it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from history_mcp.core import extras
from history_mcp.core.errors import HistoryError
from history_mcp.core.files import OwnFiles
from history_mcp.features.base import Host
from history_mcp.features.memory import present, scan
from history_mcp.features.memory.drafts import Draft
from history_mcp.features.memory.options import MemoryOptions, collections_path, load_options
from history_mcp.features.memory.recall import Recaller
from history_mcp.features.memory.results import MemoryStatus, Recalled, Rendered
from history_mcp.library.lazy import HANDSHAKE_SECONDS, Lazy
from history_mcp.library.reader import Reader
from history_mcp.views.console import wait_for_index

if TYPE_CHECKING:
    from history_mcp.features.memory.memory import Memory


class Assistant(Protocol):
    """A chat model behind `recall` and `remember`."""

    def answer(self, recaller: Recaller, recalled: Recalled) -> Recalled:
        """The same hits, with the model's answer or a notice on why there is none."""

    def file(self, memory: Callable[[], "Memory"], draft: Draft, *, in_shell: bool) -> Rendered | None:
        """Save the draft as the model files it. None if the model takes no part, and nothing was saved."""


@runtime_checkable
class ReaderWithMemory(Protocol):
    """A reader that answers for other machines, and so has their notes too."""

    def recaller(self) -> Recaller: ...


class MemoryAccess:
    def __init__(self, host: Host, assistant: Assistant | None) -> None:
        self._host, self.assistant = host, assistant
        self._memory: Memory | None = None
        self.watched: Lazy[Memory] | None = None  # in a server that offers memory's tools

    def options(self) -> MemoryOptions:
        return load_options(self._host.settings)

    def open(self) -> "Memory":
        """Its index may lag behind the files. Installs the extra if need be."""
        if self._memory is None:
            extras.require("memory")

            from history_mcp.features.memory.memory import Memory

            self._memory = Memory(self._host)
        return self._memory

    def current(self) -> "Memory":
        """Like `open`, but waits for the index as long as a tool call or a command should."""
        if self.watched:
            return self.watched()
        wait_for_index(self.open().pipeline.await_index)
        return self.open()

    def start_watching(self) -> None:
        self.watched = Lazy(self.open)
        self.watched.start(after=2 * HANDSHAKE_SECONDS)

    def recaller(self, reader: Reader) -> Recaller:
        return reader.recaller() if isinstance(reader, ReaderWithMemory) else self.current().recaller()

    def remember(self, draft: Draft, *, in_shell: bool, plain: bool = False) -> Rendered:
        """`in_shell` has the answer name flags instead of a tool's arguments. `plain` skips the chat model."""
        if self.assistant and not plain and (filed := self.assistant.file(self.current, draft, in_shell=in_shell)):
            return filed
        memory = self.watched() if self.watched else self.open()
        (remembered,) = memory.remember([draft], self._host.settings.current_project)
        text = present.render_remembered(remembered, "--supersede" if in_shell else "supersede=true")
        return Rendered(text, present.remembered_record(remembered))

    def status(self) -> MemoryStatus:
        try:
            return self.open().status()
        except HistoryError as error:
            return MemoryStatus(error=str(error))

    def own_files(self) -> dict[str, OwnFiles]:
        options = self.options()
        single = {"facts": options.facts, "collections": collections_path(self._host.settings.home)}
        notes = OwnFiles(options.notes, sorted(map(Path, scan.scan_notes(str(options.notes)))))
        return {"notes": notes} | {
            name: OwnFiles(path, [path] if path.exists() else []) for name, path in single.items()
        }

    def close(self) -> None:
        if self._memory:
            self._memory.close()
