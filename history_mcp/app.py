"""Assembles the application: reads the settings, finds the features, and opens the history with them."""

import os
from collections.abc import Callable, Collection, Iterable
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from history_mcp import features
from history_mcp.core.setting_values import SemanticMode
from history_mcp.core.settings import Settings, load_settings
from history_mcp.features.base import Caller, F, Feature, Offer, StatusLine
from history_mcp.indexer.sync import TranscriptSyncer
from history_mcp.indexer.syncer import Syncer
from history_mcp.library.history import LocalHistory, ManagedHistory, OnProgress
from history_mcp.library.pipeline import Pipeline
from history_mcp.library.read_only import copy_store, with_scratch
from history_mcp.library.reader import Reader
from history_mcp.store import Store

if TYPE_CHECKING:
    from history_mcp.vectors.embedder import Service

StrPath = str | os.PathLike[str]

HTTP_TABLE = "remote"  # the one table of config.toml that belongs to a front end


@cache
def find_features() -> tuple[type[Feature], ...]:
    """The `FEATURE` of each `features/*/feature.py`, after those that it builds on."""
    folders = sorted(path.name for path in Path(features.__file__).parent.iterdir() if (path / "feature.py").exists())
    found = (import_module(f"{features.__name__}.{folder}.feature").FEATURE for folder in folders)
    return tuple(sorted(found, key=lambda feature: len(feature.builds_on)))


def read_settings(**flags: Any) -> Settings:
    """The settings in force, with the features' tables. Raises SettingsError."""
    tables = {name: keys for feature in find_features() for name, keys in feature.tables.items()}
    return load_settings({HTTP_TABLE: (), **tables}, **flags)


class Application:
    """The history and the features, for our own front ends. Nothing is opened before it is used."""

    def __init__(self, settings: Settings) -> None:
        if not os.access(settings.data, os.W_OK) and os.path.exists(settings.store_path):  # noqa: PTH110 - no error
            settings = with_scratch(settings)
        self.settings = settings
        self.features: list[Feature] = []
        for kind in find_features():
            self.features.append(kind(self))  # one by one, because a feature may look up an earlier one

    @cached_property
    def history(self) -> ManagedHistory:
        """The index may lag behind the transcripts; call `catch_up` first."""
        return ManagedHistory(self.history_pipeline, self.features)

    @cached_property
    def history_pipeline(self) -> Pipeline:
        if self.settings.scratch:
            copy_store(self.settings)
        store = Store(self.settings.store_path)
        return self.new_pipeline(store, TranscriptSyncer(store, self.settings))

    def feature(self, kind: type[F]) -> F:
        return next(feature for feature in self.features if isinstance(feature, kind))

    def new_pipeline(self, store: Store, syncer: Syncer) -> Pipeline:
        """A store with its index, its vectors and the features' followers."""
        pipeline = Pipeline(store, syncer, self.settings, self.embedding_service())
        for feature in self.features:
            for job in feature.followers(pipeline):
                pipeline.follow_with(job)
        return pipeline

    def pipelines(self) -> list[Pipeline]:
        """The history's pipeline, then those of the features that are in use."""
        return [self.history_pipeline, *(pipeline for feature in self.features for pipeline in feature.pipelines())]

    def refresh(self, *, rebuild: bool, on_progress: OnProgress) -> None:
        """Index everything in every store."""
        for pipeline in self.pipelines():
            pipeline.refresh(rebuild=rebuild, timeout=None, on_progress=on_progress)

    def watch(self) -> None:
        """Keep every index current in the background."""
        for pipeline in self.pipelines():
            pipeline.indexer.watch()

    def offer(
        self,
        reader: Callable[[], Reader],
        turned_on: Collection[str] = (),
        caller: Callable[[], Caller] | None = None,
    ) -> Offer:
        """The four tools over `reader`, as the features add to them."""
        from history_mcp.tools.catalogue import HISTORY_TOOLS  # loads pydantic, which commands do without

        offer = Offer(HISTORY_TOOLS, reader, turned_on, caller)
        for feature in self.features:
            offer = feature.serve(offer)
        return offer

    def embedding_service(self) -> "Service | None":
        """The hosted model that takes the local one's place, if the settings name one."""
        return next(filter(None, (feature.embedding_service() for feature in self.features)), None)

    def tenants(self) -> tuple[str, tuple[str, ...]]:
        """This machine's tenant, if a feature names it, and the tenants that some of its projects are given to."""
        return next(filter(None, (feature.tenants() for feature in self.features)), ("", ()))

    def status_lines(self) -> dict[str, StatusLine]:
        return {feature.name: line for feature in reversed(self.features) if (line := feature.status_line())}

    def close(self) -> None:
        for feature in reversed(self.features):
            feature.close()
        if "history_pipeline" in vars(self):
            self.history_pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class History(LocalHistory):
    """One person's Claude Code history, to search and read. Safe to share between threads.

    It answers from what has been indexed: call `refresh` first, or `watch` to keep up in the background.

        with History() as history:
            history.refresh()
            for hit in history.search("retry loop").hits:
                print(hit.conversation.title)

    An argument left out comes from the environment, then from `config.toml`. Failures are HistoryErrors.
    """

    def __init__(
        self,
        *,
        home: StrPath | None = None,
        index: StrPath | None = None,
        roots: Iterable[StrPath] | StrPath | None = None,
        semantic: SemanticMode | None = None,
    ) -> None:
        if isinstance(roots, str | os.PathLike):
            roots = [roots]
        folders = None if roots is None else [Path(root) for root in roots]
        app = Application(read_settings(home=home, index=index and Path(index), roots=folders, semantic=semantic))
        super().__init__(app.history_pipeline, app.features)
