"""What a feature may declare, and what it may ask of the application.

Every start imports each `feature.py`, even if its feature is off, so that file imports the rest only when needed.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

from history_mcp.core.files import OwnFiles
from history_mcp.core.results import Progress, Status
from history_mcp.core.settings import KnownTables, Settings

if TYPE_CHECKING:
    import click

    from history_mcp.indexer.syncer import Syncer
    from history_mcp.library.history import ManagedHistory
    from history_mcp.library.pipeline import Pipeline
    from history_mcp.library.reader import Reader
    from history_mcp.library.status import Finding
    from history_mcp.store import Store
    from history_mcp.tools.tool import Tool
    from history_mcp.vectors.embedder import Service

F = TypeVar("F", bound="Feature")


class Host(Protocol):
    """What a feature may use of the Application in app.py."""

    settings: Settings

    @property
    def history(self) -> "ManagedHistory": ...

    @property
    def history_pipeline(self) -> "Pipeline": ...

    def feature(self, kind: type[F]) -> F: ...

    def new_pipeline(self, store: "Store", syncer: "Syncer") -> "Pipeline": ...

    def pipelines(self) -> "list[Pipeline]": ...

    def embedding_service(self) -> "Service | None": ...


class Caller(NamedTuple):
    """Who is calling a tool over HTTP. `tenants` is never empty and has no wildcard."""

    tenants: tuple[str, ...]
    may_write: bool
    may_chat: bool  # may have the chat model called, on the owner's key


class Offer(NamedTuple):
    """What a server offers. Each feature in turn may add to it, or wrap what is there."""

    tools: "Sequence[Tool[Any]]"
    reader: "Callable[[], Reader]"  # called before each tool runs
    turned_on: Collection[str] = ()  # features named by a flag, whatever the settings say
    caller: Callable[[], Caller] | None = None  # of the current request, over HTTP; else it is this machine's user


class StatusLine(NamedTuple):
    text: str
    record: object  # for --json


class Feature:
    """Every declaration is optional. One that has nothing to add while the feature is off must import nothing."""

    name: ClassVar[str]
    builds_on: ClassVar[tuple[str, ...]] = ()  # all the features that it imports; they come before it
    tables: ClassVar[KnownTables] = {}

    def __init__(self, host: Host) -> None:
        self.host, self.settings = host, host.settings

    @staticmethod
    def table_shapes() -> Mapping[str, type]:
        """The pydantic model of each of its tables."""
        return {}

    @classmethod
    def commands(cls) -> "Sequence[click.Command]":
        """The `COMMANDS` of the commands.py beside its feature.py, if there is one."""
        module = f"{cls.__module__.rpartition('.')[0]}.commands"
        return import_module(module).COMMANDS if find_spec(module) else ()

    def serve(self, offer: Offer) -> Offer:
        """Add its tools to a server, or wrap those that are there."""
        return offer

    def pipelines(self) -> "Sequence[Pipeline]":
        """The pipelines of its own stores, if those are in use, for the commands that keep every index current."""
        return ()

    def followers(self, pipeline: "Pipeline") -> Sequence[Callable[[], Iterator[Progress]]]:
        """Jobs that run behind a store's index, while it is watched."""
        return ()

    def embedding_service(self) -> "Service | None":
        return None

    def tenants(self) -> tuple[str, tuple[str, ...]] | None:
        """This machine's tenant, and the other tenants that some projects belong to. None if it knows of none."""
        return None

    def status_line(self) -> StatusLine | None:
        """The line that `status` prints under the feature's name."""
        return None

    def amend_status(self, status: Status) -> Status:
        """Fill in the feature's fields of the library's Status."""
        return status

    def findings(self) -> "Iterable[Finding]":
        """The lines that it adds to `doctor`."""
        return ()

    def set_up(self, *, dry_run: bool) -> Iterable[str]:
        """Called by `setup` when a flag names the feature. Gives the lines to print."""
        return ()

    def own_files(self) -> Mapping[str, OwnFiles]:
        """The files that a backup must hold, under names that do not depend on where the settings put them."""
        return {}

    def after_forgetting(self) -> str:
        """Delete what was just forgotten from the feature's copies, and say so. Raises HistoryError if that fails."""
        return ""

    def after_undoing(self) -> str:
        """A sentence on what the feature's copies still need after `forget --undo`, if anything."""
        return ""

    def close(self) -> None:
        """Close whatever the feature has opened."""
