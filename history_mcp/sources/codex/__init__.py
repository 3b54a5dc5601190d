"""Codex: a rollout file for each thread, which grows, and may later be moved or compressed."""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import product
from pathlib import Path

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.model import stable_hash
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.sources.codex.rollout import Rollout, Thread, chunks_of, first_turn_from, thread_of
from history_mcp.sources.files import open_database
from history_mcp.sources.format import Format, describe_file, files_below, home_of, stamp_at
from history_mcp.sources.jsontext import identifier, string
from history_mcp.sources.lines import records_in
from history_mcp.sources.text import Redact

_FOLDERS = ("sessions", "archived_sessions")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A thread that was reverted goes on in a file with a second id.
_ROLLOUT = re.compile(rf"rollout-.*?(?:({_UUID})(?:_({_UUID}))?)?\.jsonl(\.zst)?")
_MAX_NESTING = 8
_NAMED_THREADS = (
    "SELECT id, title FROM threads WHERE trim(title) NOT IN ('', trim(first_user_message))",  # before `name` was added
    "SELECT id, name FROM threads WHERE name != ''",
)


class Codex(Format):
    name = "codex"
    label = "Codex"
    version = 3

    def __init__(self) -> None:
        self._known_titles: tuple[list[str], dict[str, str]] = ([], {})

    def resume(self, conversation: str) -> list[str]:
        return ["codex", "resume", conversation]

    def roots(self, settings: Settings) -> list[Path]:
        return [home_of("CODEX_HOME", "~/.codex") / folder for folder in _FOLDERS]

    def polled(self, root: Path) -> list[Path]:
        return [root.parent / "session_index.jsonl"]

    def scan(self, root: Path) -> Iterable[Transcript | Problem]:
        titles = self._titles(root.parent)
        found = (self._describe(item, titles) if isinstance(item, str) else item for item in files_below(root, 4))
        return filter(None, found)

    def identify(self, root: Path, path: str) -> Transcript | Problem | None:
        plain, titles = path.removesuffix(".zst"), self._titles(root.parent)
        return self._describe(plain, titles) or self._describe(f"{plain}.zst", titles)

    def owner(self, transcript: Transcript) -> Transcript:
        own = top = thread_of(transcript.path)
        for _ in range(_MAX_NESTING):
            if not (top.parent and not top.root and (path := _find(transcript.path, top.parent))):
                break
            top = thread_of(path)
        name = own.id or transcript.conversation
        if own.parent:
            return transcript._replace(conversation=top.root or top.parent or top.id, agent=name)
        return transcript._replace(conversation=name)

    def is_appended(self, transcript: Transcript) -> bool:
        return not transcript.path.endswith(".zst")

    def read(self, transcript: Transcript, position: Position, redact: Redact) -> Iterator[Batch]:
        thread = thread_of(transcript.path)
        if thread.is_chore or not transcript.size:  # an empty file has yet to say whose thread it is
            return
        title = self._titles(_home_above(transcript.path)).get(thread.id, "")
        reader = Rollout(transcript, redact, position, thread, title)
        if not position.offset:
            _link(reader, thread)
        for batch in reader.batches(chunks_of(transcript.path, position), position):
            if not self.is_appended(transcript):
                batch.position = Position()  # offsets into the unpacked text say nothing about the file
            yield batch

    def is_summary(self, recap: str) -> bool:
        return not recap.startswith("Message Type:")

    def _describe(self, path: str, titles: dict[str, str]) -> Transcript | Problem | None:
        named = _ROLLOUT.fullmatch(path.rpartition(os.sep)[2])
        if not named or (named[3] and os.path.exists(path.removesuffix(".zst"))):  # noqa: PTH110
            return None
        title = titles.get(named[1] or "")
        return describe_file(path, self.name, named[1] or "", extra=str(stable_hash(title)) if title else "")

    def _titles(self, home: Path) -> dict[str, str]:
        """Threads' names, which are kept in an index, and by newer versions in a database."""
        index, databases = home / "session_index.jsonl", sorted(home.glob("state_*.sqlite"))[-1:]
        stamps = [stamp_at(path) for path in (index, *databases, *(Path(f"{path}-wal") for path in databases))]
        known_stamps, titles = self._known_titles
        if stamps != known_stamps:
            titles = {}
            for path, query in product(databases, _NAMED_THREADS):
                with suppress(OSError, sqlite3.Error), closing(open_database(path)) as sql:
                    titles |= ((thread, string(name)) for thread, name in sql.execute(query))
            with suppress(OSError):
                titles |= ((identifier(r.get("id")), string(r.get("thread_name"))) for r in records_in(str(index)))
            self._known_titles = stamps, titles
        return titles


def _link(reader: Rollout, thread: Thread) -> None:
    """What a rollout's start means for the one that it was made from."""
    path = reader.transcript.path
    if thread.forked_from:
        # Its copy of the earlier turns is kept only if it is the last there is.
        reader.state.skips_copies = bool(thread.parent or _find(path, thread.forked_from))
    named = _ROLLOUT.fullmatch(Path(path).name)
    if named and named[2] and (base := _find(path, thread.base)) and (first := first_turn_from(base, thread.base_end)):
        reader.batch.rewinds.append((first, ""))


def _home_above(path: str) -> Path:
    return next((parent.parent for parent in Path(path).parents if parent.name in _FOLDERS), Path(path).parent)


def _find(beside: str, rollout: str) -> str:
    """The file of another rollout in the same home; empty if there is none."""
    endings = (f"{rollout}.jsonl", f"{rollout}.jsonl.zst")
    found = (item for folder in _FOLDERS for item in files_below(_home_above(beside) / folder, 4) if rollout)
    return next((item for item in found if isinstance(item, str) and item.endswith(endings)), "")
