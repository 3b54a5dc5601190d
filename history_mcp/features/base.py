"""What a feature may declare, and what it may ask of the application.

Every start imports each `feature.py`, whether the feature is on or off. So those import their work late.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

from history_mcp.core.results import Progress, Status
from history_mcp.core.settings import KnownTables, Settings

if TYPE_CHECKING:
    import click

    from history_mcp.core.files import OwnFiles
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
    """The application, which documents these."""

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

    @staticmethod
    def commands() -> "Sequence[click.Command]":
        return ()

    def serve(self, offer: Offer) -> Offer:
        """Its tools."""
        return offer

    def sources(self) -> "Sequence[Pipeline]":
        """Its own stores, if they are in use, for the commands that keep every index current."""
        return ()

    def followers(self, pipeline: "Pipeline") -> Sequence[Callable[[], Iterator[Progress]]]:
        """Jobs that run behind a store's index, while it is watched."""
        return ()

    def embedding_service(self) -> "Service | None":
        return None

    def tenants(self) -> tuple[str, tuple[str, ...]] | None:
        """What it calls this machine's tenant, if anything, and the tenants that it gives some projects to."""
        return None

    def status_line(self) -> StatusLine | None:
        """Under its name in `status`."""
        return None

    def amend_status(self, status: Status) -> Status:
        """For what the public Status says of it."""
        return status

    def findings(self) -> "Iterable[Finding]":
        """For `doctor`."""
        return ()

    def set_up(self, *, dry_run: bool) -> Iterable[str]:
        """For `setup`, when a flag names it. Gives what to tell the user."""
        return ()

    def own_files(self) -> "Mapping[str, OwnFiles]":
        """For `backup` and `restore`, under names that stay the same wherever the settings put them."""
        return {}

    def after_forgetting(self) -> str:
        """Have its own copies forget what the store just forgot, and say so. Raises HistoryError if they could not."""
        return ""

    def close(self) -> None:
        """Let go of what it has opened."""
