"""Deleting the transcripts that `resume` wrote. Agents append to them unmasked, and do not clean them up."""

import shutil
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from history_mcp import sources
from history_mcp.core.model import DEFAULT_SOURCE
from history_mcp.core.settings import Settings

KEPT_SECONDS = 30 * 86_400  # as long as Claude Code keeps its own


def delete_old(settings: Settings, spared: Collection[str]) -> None:
    """Delete those that have not changed for long, unless one of their files is `spared`."""
    for paths in _by_name(settings, settings.sources).values():
        files = [file for path in paths for file in (path, *path.rglob("*"))]
        with suppress(OSError):
            is_old = all(time.time() - file.stat().st_mtime > KEPT_SECONDS for file in files if not file.is_dir())
            if is_old and not any(str(file) in spared for file in files):
                _delete(paths)


def delete_named(settings: Settings, ids: Collection[str]) -> list[Path]:
    """Returns the paths that could not be deleted."""
    found = _by_name(settings, [DEFAULT_SOURCE, *settings.sources])
    return _delete([path for name in found if name.partition(".orphaned-")[0] in ids for path in found[name]])


def _by_name(settings: Settings, names: Collection[str]) -> dict[str, list[Path]]:
    """Each transcript, with the folder that its agent keeps beside it. One that was set aside has its own name."""
    found = defaultdict(list)
    for root in sources.rebuilt_roots(settings, names):
        for path in root.glob("*/*"):
            found[path.name.removesuffix(".jsonl")].append(path)
    return found


def _delete(paths: list[Path]) -> list[Path]:
    for path in paths:
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    return [path for path in paths if path.exists()]
