"""A rollout as a whole: which thread it is, which others it was made from, and where those are."""

import os
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from history_mcp.core.batch import Position
from history_mcp.core.model import stable_hash
from history_mcp.sources.files import open_regular
from history_mcp.sources.format import files_below, session_id
from history_mcp.sources.jsontext import Record, identifier, integer, mapping, string
from history_mcp.sources.lines import RecordChunk, read_chunks, stream_chunks

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FOLDERS = ("sessions", "archived_sessions")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A thread that was reverted goes on in a file with a second id.
ROLLOUT_NAME = re.compile(rf"rollout-.*?(?:({_UUID})(?:_({_UUID}))?)?\.jsonl(\.zst)?")
TURN_STARTS = ("task_started", "turn_started")

_INTERNAL_KINDS = frozenset({"guardian", "guardian_review", "memory_consolidation", "compact"})


class Header(NamedTuple):
    """What a rollout's first line says."""

    id: str = ""
    parent: str = ""  # of a subagent
    root: str = ""  # the thread at the top of its parents, where that is given
    forked_from: str = ""
    base: str = ""  # the rollout whose start it takes over, without a copy
    base_end: int = 0
    own_start: int = 0  # lines numbered below this are the parent's, or older than a migration of the file
    is_internal: bool = False  # a housekeeping thread of Codex's, which only quotes another thread
    automated: bool = False
    description: str = ""


def header_of(path: str) -> Header:
    """Raises OSError."""
    first = next((record for chunk in chunks_of(path, Position()) for record in chunk.records), {})
    if first.get("type") not in ("session_meta", None):
        return Header()
    meta = mapping(first.get("payload")) or first
    subagent = mapping(meta.get("source")).get("subagent") or mapping(meta.get("source")).get("internal")
    spawn, base = mapping(mapping(subagent).get("thread_spawn")), mapping(meta.get("history_base"))
    own, root = session_id(meta.get("id")), session_id(meta.get("session_id"))
    parent = session_id(meta.get("parent_thread_id") or spawn.get("parent_thread_id")) if subagent else ""
    kinds = {string(subagent), string(mapping(subagent).get("other")), string(meta.get("thread_source"))}
    names = (string((spawn | meta).get(key)) for key in ("agent_path", "agent_role", "agent_nickname"))
    return Header(
        id=own,
        parent=parent,
        root=parent if spawn.get("depth") == 1 else root if root != own else "",
        forked_from=session_id(meta.get("forked_from_id")),
        base=session_id(base.get("thread_id")),
        base_end=integer(base.get("end_ordinal_exclusive")),
        own_start=integer(meta.get("subagent_history_start_ordinal")),
        is_internal=not _INTERNAL_KINDS.isdisjoint(kinds),
        automated=bool(subagent) or meta.get("source") in ("exec", "mcp") or "automation" in kinds,
        description=" ".join(filter(None, names)) or string(subagent),
    )


def first_turn_from(path: str, ordinal: int) -> str:
    """The origin of the first message in the turns that begin at or after a numbered line. Raises OSError."""
    for chunk in chunks_of(path, Position()):
        for record in chunk.records:
            event = mapping(record.get("payload"))
            if event.get("type") in TURN_STARTS and integer(record.get("ordinal")) >= ordinal:
                return f"{identifier(event.get('turn_id'))} 0"
    return ""


def chunks_of(path: str, position: Position) -> Iterator[RecordChunk]:
    """Raises OSError."""
    if not path.endswith(".zst"):
        yield from read_chunks(path, position)
        return
    try:
        with open_regular(path) as file, zstd.open(file) as unpacked:
            yield from stream_chunks(unpacked, path)
    except (zstd.ZstdError, EOFError) as error:
        raise OSError("it is cut short or damaged") from error


@lru_cache(maxsize=2)
def turns_and_lines(path: str, stamp: str) -> frozenset[str | int]:
    """A rollout's turn ids and the hashes of its lines, by which a copy of either is known. Raises OSError."""
    found: set[str | int] = set()
    for chunk in chunks_of(path, Position()):
        payloads = [mapping(record.get("payload")) for record in chunk.records]
        found.update(map(payload_hash, payloads), (identifier(payload.get("turn_id")) for payload in payloads))
    return frozenset(found)


def payload_hash(payload: Record) -> int:
    return stable_hash(ascii([payload.get(key) for key in ("type", "message", "content", "summary", "call_id")]))


def home_above(path: str) -> Path:
    return next((parent.parent for parent in Path(path).parents if parent.name in FOLDERS), Path(path).parent)


class RolloutFinder:
    """Finds a rollout by its id. The folders are listed again only for a file that is new or has moved."""

    def __init__(self) -> None:
        self._paths: dict[str, str] = {}
        self._listed: set[str] = set()

    def find(self, rollout: str, beside: str) -> str:
        """The file of an earlier rollout in the same home as another; empty if there is none."""
        path = self._paths.get(rollout, "")
        if beside not in self._listed or (path and not os.path.exists(path)):  # noqa: PTH110 - never raises
            found = (item for folder in FOLDERS for item in files_below(home_above(beside) / folder, 4))
            self._listed = {item for item in found if isinstance(item, str)}
            names = ((ROLLOUT_NAME.fullmatch(Path(path).name), path) for path in sorted(self._listed, reverse=True))
            self._paths = {named[2] or named[1]: path for named, path in names if named and named[1]}
        return self._paths.get(rollout, "")
