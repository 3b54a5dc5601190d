"""Notes, facts and documents for the indexer: which folders it watches, and what it reads after a file event."""

import math
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from history_mcp import sources
from history_mcp.core.errors import SettingsError
from history_mcp.core.model import stable_hash
from history_mcp.core.results import Progress
from history_mcp.features.memory import scan
from history_mcp.features.memory.documents import SKIPPED_FOLDERS, Listing, list_tree
from history_mcp.features.memory.mirror import Mirror
from history_mcp.features.memory.options import IngestedPath
from history_mcp.features.memory.parsing import FileParser
from history_mcp.indexer.syncer import Syncer
from history_mcp.indexer.workers import Workers

_POLL_SECONDS = 1.0
_REST_FACTOR = 10  # after walking a collection, rest for so many times the CPU time that it took
_QUIET_SECONDS = 10.0
_POLL = ":poll"  # given in place of a path, to check the files that have no watch and do the walks that were put off


class MemorySyncer(Syncer):
    """Single files and Claude Code's many small folders are polled, to spare watches."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._synced_with: FileParser | None = None
        self._polled = -math.inf
        self._to_walk: set[str] = set()
        self._rest_until: dict[str, float] = {}

    def roots(self) -> Sequence[Path]:
        trees = (Path(tree.path) for trees in self._collections().values() for tree in trees)
        return list(dict.fromkeys([self._mirror.parser.options.notes, *trees]))

    def fingerprint(self) -> str:
        parser = self._mirror.parser
        return str(stable_hash(ascii((parser.roots, parser.options.notes, parser.options.facts))))

    def due(self) -> Collection[str] | None:
        self._mirror.follow_settings()
        if self._mirror.parser is not self._synced_with:
            return None
        self._mirror.ask_for_purge(_QUIET_SECONDS)
        return [_POLL] if time.monotonic() - self._polled >= _POLL_SECONDS else []

    def sync(
        self, paths: Collection[str] | None, *, thorough: bool, workers_for: Callable[[int], Workers]
    ) -> Iterator[Progress]:
        mirror = self._mirror
        mirror.follow_settings()
        parser, collections = mirror.parser, self._collections()
        if thorough or parser is not self._synced_with:
            paths = None
            self._rest_until.clear()
        if paths is None:
            yield from mirror.sync_own()
            self._to_walk = set(collections)
            for group in set(mirror.groups()) - {*scan.OWN_GROUPS, *collections} if self._is_list_readable() else ():
                yield from mirror.sync(group, {})
        else:
            yield from self._sync_own(paths)
            for name, trees in collections.items():
                self._sync_hinted(name, trees, paths)
        for name in sorted(self._to_walk):
            if time.monotonic() >= self._rest_until.get(name, 0):
                start = time.thread_time()
                stamps = scan_collection(parser, name)
                rest = _REST_FACTOR * (time.thread_time() - start)
                yield from mirror.sync(name, stamps)
                self._to_walk.discard(name)
                self._rest_until[name] = time.monotonic() + rest
        self._synced_with = parser
        if thorough:
            mirror.ask_for_purge(0)

    def _sync_own(self, paths: Collection[str]) -> Iterator[Progress]:
        mirror, options = self._mirror, self._mirror.parser.options
        mirror.sync_paths(scan.FACTS, [str(options.facts)])
        hinted = [
            path
            for path in paths
            if path.lower().endswith(scan.NOTE_ENDINGS)
            and (parts := _parts_below(path, str(options.notes)))
            and not any(part.startswith(".") for part in parts)
        ]
        mirror.sync_paths(scan.NOTES, hinted)
        if _POLL in paths:
            self._polled = time.monotonic()
            yield from mirror.sync(scan.CLAUDES, scan.scan_claudes(mirror.parser.claudes_folders))

    def _sync_hinted(self, name: str, trees: list[IngestedPath], paths: Collection[str]) -> None:
        """A known file is read again at once. A new one waits for a walk, which applies the rules for skipping."""
        hinted = {
            path
            for tree in trees
            for path in paths
            if (parts := _parts_below(path, tree.path)) and SKIPPED_FOLDERS.keys().isdisjoint(parts[:-1])
        }
        single = {tree.path for tree in trees if _POLL in paths and not os.path.isdir(tree.path)}  # noqa: PTH112
        known = self._mirror.known(name, hinted | single)
        self._mirror.sync_paths(name, known)
        if any(map(scan.stamp, (hinted | single) - known.keys())) or any(p.endswith(".gitignore") for p in hinted):
            self._to_walk.add(name)

    def _collections(self) -> dict[str, list[IngestedPath]]:
        """A faulty list, which the notices report, must not hold up the notes."""
        return self._mirror.parser.collections if self._is_list_readable() else {}

    def _is_list_readable(self) -> bool:
        try:
            return self._mirror.parser.collections is not None
        except SettingsError:
            return False


def scan_collection(parser: FileParser, name: str) -> dict[str, str]:
    """The stamp of each of a collection's files, by path."""
    listings = (list_documents(parser, tree.path) for tree in parser.collections.get(name, ()))
    return {path: stamp for listing in listings for path, stamp in listing.stamps.items()}


def list_documents(parser: FileParser, root: str) -> Listing:
    """Our own files hold keys, and transcripts may be excluded or forgotten, so neither is ever a document."""
    settings = parser.settings
    barred = (settings.home, settings.index, *parser.roots, *sources.roots(settings))
    return list_tree(root, [folder.resolve() for folder in barred])


def _parts_below(path: str, folder: str) -> list[str]:
    start = folder.rstrip(os.sep) + os.sep
    return path.removeprefix(start).split(os.sep) if path.startswith(start) else []  # noqa: PTH206
