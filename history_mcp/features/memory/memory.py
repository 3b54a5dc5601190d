"""This machine's memory: its files, and the pipeline that follows them."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from history_mcp.core.errors import InputError, NotFoundError, SettingsError
from history_mcp.core.shell import our_command
from history_mcp.core.text import one_line
from history_mcp.features.base import Host
from history_mcp.features.memory import scan
from history_mcp.features.memory.documents import MAX_TREE_FILES
from history_mcp.features.memory.drafts import Draft
from history_mcp.features.memory.items import OWN_COLLECTION, Item, place
from history_mcp.features.memory.mirror import Mirror
from history_mcp.features.memory.options import DEFAULT_CATEGORY, IngestedPath, editing_collections
from history_mcp.features.memory.recall import Recaller
from history_mcp.features.memory.results import Ingested, MemoryStatus, Remembered
from history_mcp.features.memory.syncer import MemorySyncer, list_documents, scan_collection
from history_mcp.features.memory.values import checked_name, slug
from history_mcp.features.memory.writing import remember_all
from history_mcp.indexer import waiting
from history_mcp.indexer.waiting import OnProgress

_PATIENCE_SECONDS = 20.0
_WINDING_DOWN_SECONDS = 2.0
_NAP_SECONDS = 0.01
_FEW_NOTES = 300  # up to so many are checked for changes before each answer; more are left to the watcher
_PROBLEMS_SHOWN = 3


class Memory:
    """Needs the extra `memory`. Safe to share between threads. Failures are HistoryErrors."""

    def __init__(self, host: Host) -> None:
        self.mirror = mirror = Mirror(host.settings)
        self.pipeline = pipeline = host.new_pipeline(mirror.store, MemorySyncer(mirror))
        self._recaller = Recaller(mirror.store.storage, pipeline, pipeline.vectors, pipeline.settings, self._notices)
        self._has_few_notes = True

    def remember(self, drafts: Sequence[Draft], project: str = "") -> list[Remembered]:
        """Save all the drafts, or none. `project` is the folder that they come from."""
        return remember_all(self.mirror, drafts, project)

    def recaller(self) -> Recaller:
        """Call this before each answer. It waits until all that any process has remembered is indexed."""
        mirror, indexer = self.mirror, self.pipeline.indexer
        if mirror.follow_settings() or self._has_few_notes or not indexer.watching:
            mirror.sync_own_within()
            self._has_few_notes = sum(len(mirror.known(group)) for group in scan.OWN_GROUPS) <= _FEW_NOTES
        else:
            mirror.sync_paths(scan.FACTS, [str(mirror.parser.options.facts)])
        wanted, deadline = mirror.last_own_message(), time.monotonic() + _PATIENCE_SECONDS
        asked = False
        while self.pipeline.snapshot().table.message.max(initial=0) < wanted and time.monotonic() < deadline:
            holder, _, error = self.pipeline.state()
            if error:
                break
            if holder is None and indexer.has_scanned():
                asked = bool(indexer.request_scan())
            time.sleep(_NAP_SECONDS)
        # The indexer's pass ends a moment after its commit. Until then, answers would call the index unfinished.
        deadline = time.monotonic() + _WINDING_DOWN_SECONDS
        while asked and not indexer.has_scanned() and time.monotonic() < deadline:
            time.sleep(_NAP_SECONDS)
        return self._recaller

    def ingest(
        self,
        path: str,
        *,
        category: str = "",
        collection: str = "",
        confined: bool = False,
        on_progress: OnProgress = None,
    ) -> Ingested:
        """Add a file or a tree to a collection, and index it. `confined` keeps to the folders that were allowed."""
        self.mirror.follow_settings()
        real = self._checked_path(path, confined=confined)
        category = category and checked_name("category", category)
        listing = list_documents(self.mirror.parser, str(real))
        if listing.is_cut:
            raise InputError(f"{real} has more than {MAX_TREE_FILES:,} files to read; ingest the parts that matter.")
        if cause := listing.skipped.get(str(real)):
            raise InputError(f"{real} is never read ({cause}); name another file or folder.")
        with editing_collections(self.mirror.parser.settings.home) as collections:
            earlier = {name: tree for name, trees in collections.items() for tree in trees if tree.path == str(real)}
            name = collection and checked_name("collection", collection)
            name = name or category or next(iter(earlier), "") or _unused_name(real, collections)
            if name == OWN_COLLECTION:
                raise InputError(f"The collection {name!r} holds notes and facts; choose another name.")
            tree = IngestedPath(
                str(real), category or (earlier[name].category if name in earlier else DEFAULT_CATEGORY)
            )
            collections[name] = [*(other for other in collections.get(name, ()) if other.path != tree.path), tree]
        self._sync_collection(name, on_progress)
        unread = {
            problem.path: problem.cause for problem in self.mirror.problems(name) if problem.path in listing.stamps
        }
        return Ingested(name, str(real), len(listing.stamps) - len(unread), listing.skipped | unread)

    def remove(self, what: str) -> list[str]:
        """Drop a collection, or a path that was ingested, and name the paths. The files themselves stay."""
        real = os.path.realpath(os.path.expanduser(what))  # noqa: PTH111 - never raises
        with editing_collections(self.mirror.parser.settings.home) as collections:
            dropped = [(name, tree) for name, trees in collections.items() for tree in trees]
            dropped = [pair for pair in dropped if pair[0] == what] or [p for p in dropped if p[1].path == real]
            if not dropped:
                known = ", ".join(collections) or "there are none"
                raise NotFoundError(
                    f"{one_line(what, 200)!r} was not ingested; name a collection ({known}) or its path."
                )
            for name, tree in dropped:
                collections[name].remove(tree)
        for name in dict(dropped):
            self._sync_collection(name)
        return [tree.path for _, tree in dropped]

    def places(self) -> dict[str, list[str]]:
        """The folders and files of each collection."""
        self.mirror.follow_settings()
        parser = self.mirror.parser
        trees = {name: [tree.path for tree in trees] for name, trees in parser.collections.items()}
        return {OWN_COLLECTION: [str(parser.options.notes)], **trees}

    def status(self) -> MemoryStatus:
        """Notes and facts as they are now, and documents as they were last read."""
        self.mirror.sync_own_within()
        folder = self.places()[OWN_COLLECTION][0]  # raises if the list of collections is faulty
        kinds = Counter(Item.of(each).kind for each in self.mirror.store.storage.conversations().values())
        problems = self.mirror.problems(*scan.OWN_GROUPS)
        return MemoryStatus(folder, kinds["note"], kinds["fact"], kinds["document"], problems)

    def catch_up(self, *, timeout: float | None) -> bool:
        return self.pipeline.catch_up(timeout)

    def watch(self) -> None:
        self.pipeline.indexer.watch()

    def close(self) -> None:
        self.pipeline.close()

    def _checked_path(self, path: str, *, confined: bool) -> Path:
        parser = self.mirror.parser
        if not path.strip() or "\x00" in path or len(path) > 4096:
            raise InputError("path cannot be used; name a file or a folder.")
        base = Path(parser.settings.current_project if confined else "")
        real = Path(os.path.realpath(base / os.path.expanduser(path)))  # noqa: PTH111 - never raises
        # Checked first, and told without the real path, so that the answer reveals nothing of what lies outside.
        if confined and not any(real.is_relative_to(folder.resolve()) for folder in parser.options.allowed_folders):
            raise InputError(
                f"{one_line(path, 200)} is not within the folders that the user has allowed. They can add one to "
                f"allowed_folders under [memory] in {parser.settings.config_path}, or run `{our_command('ingest')}`."
            )
        if not scan.stamp(real):
            raise NotFoundError(f"There is no file or folder {one_line(path, 200)}; check the path.")
        return real

    def _sync_collection(self, name: str, on_progress: OnProgress = None) -> None:
        self.mirror.follow_settings()
        # Every file is stored before any is indexed. That gives a few large batches, which are quicker to search.
        documents = self.mirror.sync(name, scan_collection(self.mirror.parser, name))
        for progress in chain(self.mirror.sync_own(), documents):
            if on_progress:
                on_progress(progress)
        # A server's indexer goes on after the timeout. Vectors, which may take minutes, are not waited for.
        timeout = _PATIENCE_SECONDS if self.pipeline.indexer.watching else None
        waiting.refresh(self.pipeline.indexer, rebuild=False, timeout=timeout, on_progress=on_progress)

    def _notices(self) -> tuple[str, ...]:
        problems = self.mirror.problems(*scan.OWN_GROUPS)
        found = [f"{place(problem.path, problem.line)}: {problem.cause}." for problem in problems[:_PROBLEMS_SHOWN]]
        if len(problems) > _PROBLEMS_SHOWN:
            found.append(f"{len(problems) - _PROBLEMS_SHOWN:,} more places could not be read.")
        try:
            self.places()
        except SettingsError as error:
            found.append(str(error))
        return (*found, *self.pipeline.notices())


def _unused_name(path: Path, collections: dict[str, list[IngestedPath]]) -> str:
    """Two projects' `docs` folders must not fall into one collection by chance."""
    plain = slug(path.name if path.is_dir() else path.stem) or "documents"
    names = [plain, slug(f"{path.parent.name} {plain}"), *(f"{plain[:50]}-{n}" for n in range(2, len(collections) + 3))]
    return next(name for name in names if name not in collections and name != OWN_COLLECTION)
