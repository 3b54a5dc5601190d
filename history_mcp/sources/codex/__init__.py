"""Codex: a rollout file for each thread, which grows, and may later be moved or compressed."""

import os
import sqlite3
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from itertools import product
from pathlib import Path

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.model import stable_hash
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.sources.codex.prompts import DELEGATION, spoken_words
from history_mcp.sources.codex.rollout import Rollout
from history_mcp.sources.codex.threads import (
    FOLDERS,
    ROLLOUT_NAME,
    Header,
    RolloutFinder,
    chunks_of,
    first_turn_from,
    header_of,
    home_above,
)
from history_mcp.sources.files import open_database, open_regular, read_sidecar
from history_mcp.sources.format import Format, describe_file, files_below, home_of, stamp_at
from history_mcp.sources.jsontext import identifier, objects_in, string
from history_mcp.sources.lines import records_in
from history_mcp.sources.text import Redact
from history_mcp.sources.typed import without_wrappers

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
        self._finder = RolloutFinder()

    def resume(self, conversation: str) -> list[str]:
        return ["codex", "resume", conversation]

    def roots(self, settings: Settings) -> list[Path]:
        return [home_of("CODEX_HOME", "~/.codex") / folder for folder in FOLDERS]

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
        own = top = header_of(transcript.path)
        for _ in range(_MAX_NESTING):
            if not (top.parent and not top.root and (path := self._finder.find(top.parent, transcript.path))):
                break
            top = header_of(path)
        name = own.id or transcript.conversation
        if own.parent:
            return transcript._replace(conversation=top.root or top.parent or top.id, agent=name)
        return transcript._replace(conversation=name)

    def is_appended(self, transcript: Transcript) -> bool:
        return not transcript.path.endswith(".zst")

    def read(self, transcript: Transcript, position: Position, redact: Redact) -> Iterator[Batch]:
        path, header = transcript.path, header_of(transcript.path)
        if header.is_internal or not transcript.size:  # an empty file has yet to say whose thread it is
            return
        reader, home = Rollout(transcript, redact, position, header), home_above(path)
        reader.thread_name = self._titles(home).get(header.id, "")
        if earlier := header.forked_from or header.parent:
            reader.earlier_file = self._finder.find(earlier, path)
        ledger = home / "external_agent_session_imports.json"
        reader.imported_from = _imports(ledger, stamp_at(ledger)).get(header.id, "")
        if not position.offset and (first := self._first_reverted(path, header)):
            reader.batch.rewinds.append((first, ""))
        for batch in reader.batches(chunks_of(transcript.path, position), position):
            if not self.is_appended(transcript):
                batch.position = Position()  # offsets into the unpacked text say nothing about the file
            yield batch

    def is_summary(self, recap: str) -> bool:
        return not recap.startswith("Message Type:")

    def typed_text(self, prompt: str) -> str:
        return spoken_words(prompt) if prompt.startswith(DELEGATION) else without_wrappers(prompt)

    def _first_reverted(self, path: str, header: Header) -> str:
        """The origin of the first message that this file takes back. With no base, it takes back the whole thread."""
        named = ROLLOUT_NAME.fullmatch(Path(path).name)
        base = self._finder.find(header.base or header.id, path) if named and named[2] else ""
        return base and first_turn_from(base, header.base_end)

    def _describe(self, path: str, titles: dict[str, str]) -> Transcript | Problem | None:
        named = ROLLOUT_NAME.fullmatch(path.rpartition(os.sep)[2])
        if not named or (named[3] and os.path.exists(path.removesuffix(".zst"))):  # noqa: PTH110
            return None
        title = titles.get(named[1] or "")
        return describe_file(path, self.name, named[1] or "", extra=str(stable_hash(title)) if title else "")

    def _titles(self, home: Path) -> dict[str, str]:
        """Threads' names, which are kept in an index, and by newer versions in a database."""
        index, databases = home / "session_index.jsonl", sorted(_database_folder(home).glob("state_*.sqlite"))[-1:]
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


@lru_cache(maxsize=1)
def _configured_database_folder(config: Path, stamp: str) -> str:
    with suppress(OSError, ValueError), open_regular(config) as file:
        return string(tomllib.load(file).get("sqlite_home"))
    return ""


def _database_folder(home: Path) -> Path:
    configured = _configured_database_folder(home / "config.toml", stamp_at(home / "config.toml"))
    return home / os.path.expanduser(configured) if configured else home_of("CODEX_SQLITE_HOME", str(home))  # noqa: PTH111


@lru_cache(maxsize=1)
def _imports(ledger: Path, stamp: str) -> dict[str, str]:
    """For each thread that Codex made from another coding agent's transcript, the path of that transcript."""
    records = objects_in(read_sidecar(ledger).get("records"))
    return {identifier(each.get("imported_thread_id")): string(each.get("source_path")) for each in records}
