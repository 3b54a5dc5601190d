"""Forgetting conversations: erasing them from the store, its backups and its indexes, and not reading them again."""

import shutil
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from history_mcp import sources
from history_mcp.core.batch import Transcript
from history_mcp.core.errors import HistoryError, InputError, NotFoundError
from history_mcp.core.exclusion import is_excluded
from history_mcp.core.files import draft_of
from history_mcp.core.model import Conversation
from history_mcp.core.system import delete_or_empty
from history_mcp.indexer import rebuilt, waiting
from history_mcp.indexer.lock import IndexLock
from history_mcp.library.pipeline import Pipeline
from history_mcp.search.dates import parse_range
from history_mcp.search.ids import find_conversation
from history_mcp.search.projects import in_project
from history_mcp.store import Store, backups, erasure
from history_mcp.store.connection import checked_version, connect, explained
from history_mcp.store.conversations import split_paths
from history_mcp.store.reads import LocalStorage
from history_mcp.store.rescue import set_aside_files
from history_mcp.store.schema import migrate
from history_mcp.store.visibility import Visibility

_SHORTEST_FORGOTTEN_PREFIX = 8


@dataclass(frozen=True)
class Choice:
    """Conversations must meet every condition that is given. Dates apply to the last message."""

    ids: Sequence[str] = ()
    project: str | None = None
    since: str | None = None
    until: str | None = None
    before: str | None = None
    archived: bool = False


@dataclass(frozen=True)
class Plan:
    """The conversations that a `Choice` selects, and what to tell the person before they are forgotten."""

    conversations: list[Conversation]
    copies: list[Conversation]  # others that hold some of the same text
    only_copies: int  # how many of `conversations` have messages that no agent's file holds
    already_forgotten: list[str]  # named again, perhaps because an earlier attempt was cut short

    @property
    def ids(self) -> list[str]:
        return [conversation.id for conversation in self.conversations] + self.already_forgotten


def prepare(pipeline: Pipeline, on_progress: waiting.OnProgress) -> None:
    """Read the latest changes, which a running server may not have read yet, so that a plan misses nothing."""
    with suppress(HistoryError):  # what is stored can be forgotten even while indexing fails
        waiting.refresh(pipeline.indexer, rebuild=False, timeout=None, on_progress=on_progress)


def plan(pipeline: Pipeline, choice: Choice) -> Plan:
    if choice == Choice():
        raise InputError("Say what to forget: a conversation's id, --project, --before, --until or --archived.")
    for name in ("project", "since", "until", "before"):
        if (value := getattr(choice, name)) is not None and not value.strip():  # as an unset shell variable gives
            raise InputError(f"--{name} is empty; give it a value or leave it out.")
    storage = LocalStorage(pipeline.store.database)
    storage.show_only(Visibility(config_folders=pipeline.store.visibility.config_folders))  # excluded projects too
    stored = storage.conversations()
    chosen, again = set() if choice.ids else set(stored), []
    for prefix in choice.ids:
        try:
            chosen.add(find_conversation(stored, prefix).key)
        except NotFoundError:
            earlier = [name for name in forgotten(pipeline.store) if name.startswith(prefix)]
            if len(earlier) != 1 or len(prefix) < _SHORTEST_FORGOTTEN_PREFIX:
                raise
            again += earlier
    if choice.project:
        chosen &= _of_project(pipeline, stored, choice.project)
    since, until = parse_range(choice.since, choice.until)
    before, _ = parse_range(choice.before, None)
    conversations = [
        each
        for each in sorted((stored[key] for key in chosen), key=lambda each: each.ended, reverse=True)
        if (each.archived or not choice.archived)
        and not ((since and each.ended < since) or (until and each.ended > until) or (before and each.ended >= before))
    ]
    with pipeline.store.database.connection() as sql:
        copies = erasure.conversations_with_copies(sql, [each.key for each in conversations])
        only_here = erasure.only_copies(sql, [each.id for each in conversations])
    # The prompt log may have been shortened since.
    only_here |= {each.id for each in conversations if each.prompts_only}
    return Plan(conversations, [stored[key] for key in sorted(copies) if key in stored], len(only_here), again)


def _of_project(pipeline: Pipeline, stored: Mapping[int, Conversation], project: str) -> set[int]:
    """A conversation that went into an excluded folder counts as that folder's too, since it is hidden with it."""
    current, patterns = pipeline.settings.current_project, pipeline.settings.exclude_projects
    with pipeline.store.database.connection() as sql:
        rows = sql.execute("SELECT key, visited FROM conversations WHERE visited != x''").fetchall()
    visits = [
        replace(stored[key], project=folder, repository=folder, folder="")
        for key, visited in rows
        for folder in split_paths(visited)
        if key in stored and is_excluded(folder, patterns)
    ]
    candidates = [*stored.values(), *visits]
    numbered = {number: replace(each, key=number) for number, each in enumerate(candidates)}
    return {candidates[number].key for number in in_project(numbered, project, current)}


def forget(pipeline: Pipeline, ids: Collection[str]) -> list[str]:
    """Erase the conversations everywhere. Returns a sentence for each place that may still hold the text."""
    store = pipeline.store
    with store.database.writing() as sql:
        erasure.erase(sql, ids)
        erasure.save_forgotten_list(sql, store.path)
        copies = backups.known_copies(sql, store.path)
    shutil.rmtree(backups.workspace(store.path), ignore_errors=True)
    left = [warning for copy in copies if (warning := _erase_in_backup(copy, ids))]
    undeleted = rebuilt.delete_named(pipeline.settings, ids)
    left += [f"{path} could not be deleted and still holds it; delete it yourself." for path in undeleted]
    try:
        waiting.refresh(pipeline.indexer, rebuild=False, timeout=None, on_progress=None)
        for folder in {*store.requests.indexes(), *pipeline.settings.index.glob(f"{store.id}-*")}:
            if folder != pipeline.indexer.folder:
                _purge_other_index(store, folder)
    except (HistoryError, OSError) as error:
        left.append(f"It is out of every search, but its bytes may remain; run this again. {error}")
    return left + [
        f"The damaged store {path} cannot be edited and may still hold it; delete that file."
        for path in set_aside_files(store.path)
    ]


def forgotten(store: Store) -> list[str]:
    with store.database.connection() as sql:
        return erasure.forgotten_ids(sql)


def find_forgotten(pipeline: Pipeline, prefixes: Sequence[str], project: str | None) -> list[str]:
    """Forgotten ids by prefix or by project. The store has no project for them, so their transcripts tell it."""
    known, found = forgotten(pipeline.store), set()
    for prefix in prefixes:
        matches = [name for name in known if prefix and name.lower().startswith(prefix.lower())]
        if len(matches) != 1:
            cause = "Several forgotten conversations start" if matches else "No forgotten conversation starts"
            raise NotFoundError(f"{cause} with {prefix[:80]!r}; `forget --list` shows their ids.")
        found.update(matches)
    if project:
        path = pipeline.settings.current_project if project == "." else project.rstrip("/\\")
        for root, each in sources.roots(pipeline.settings).items():
            files = [file for file in each.scan(root) if isinstance(file, Transcript)]
            found |= each.in_project(files, path).intersection(known)
    return sorted(found)


def undo(pipeline: Pipeline, ids: Collection[str]) -> int:
    """Read forgotten conversations again. Returns how many came back, which those without files cannot."""
    store = pipeline.store
    with store.database.writing() as sql:
        erasure.readmit(sql, ids)
        erasure.save_forgotten_list(sql, store.path)
    waiting.refresh(pipeline.indexer, rebuild=False, timeout=None, on_progress=None)
    return len({each.id for each in store.storage.conversations().values()}.intersection(ids))


def _erase_in_backup(path: Path, ids: Collection[str]) -> str:
    try:
        draft_of(path).unlink(missing_ok=True)
        if not path.exists():
            return ""
        with explained(path), closing(connect(path)) as sql:
            if not checked_version(sql, path):
                return ""
            migrate(sql)
            with sql:
                sql.execute("BEGIN IMMEDIATE")
                erasure.erase(sql, ids)
            erasure.scrub(sql, path)
    except (HistoryError, OSError):
        return f"The backup {path} could not be edited and may still hold it; delete it, or mend it and run this again."
    return ""


def _purge_other_index(store: Store, folder: Path) -> None:
    """Wait for the process that holds an index to purge it.

    If none does, empty the index: it may be another release's.
    """
    lock = IndexLock(folder)
    first_note = lock.holder()
    while folder.is_dir():
        if lock.acquire():
            with closing(lock):
                for path in set(folder.iterdir()) - {lock.path}:
                    shutil.rmtree(path) if path.is_dir() else delete_or_empty(path)
            return
        # A store restored from a backup also knows the indexes of the store that it was copied from.
        if not folder.name.startswith(store.id) or store.requests.due(folder) is None:
            return
        if note := lock.holder():
            waiting.raise_if_stuck(note, first_note)
        time.sleep(0.05)
