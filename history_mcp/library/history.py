"""This machine's history: a Reader that also keeps its store and index."""

import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from history_mcp.core.errors import HistoryError
from history_mcp.core.files import OwnFiles
from history_mcp.core.results import Progress, Status
from history_mcp.indexer.importing import Imported, import_export
from history_mcp.library import backups, forgetting
from history_mcp.library.backups import Restored
from history_mcp.library.forgetting import Choice, Plan
from history_mcp.library.pipeline import Pipeline
from history_mcp.library.reader import Reader
from history_mcp.library.status import gather_status, store_notices

OnProgress = Callable[[Progress], None] | None


class Extension(Protocol):
    """What a history asks of the opt-in parts."""

    def amend_status(self, status: Status) -> Status: ...

    def own_files(self) -> Mapping[str, OwnFiles]: ...

    def after_forgetting(self) -> str: ...

    def after_undoing(self) -> str: ...


class Forgotten(NamedTuple):
    remarks: list[str]  # on the copies that extensions keep
    warnings: list[str]  # a sentence for each place that may still hold the text


class LocalHistory(Reader):
    """A Reader that also indexes. Its methods are those of the public History."""

    def __init__(self, pipeline: Pipeline, extensions: Sequence[Extension]) -> None:
        self._pipeline, self._extensions = pipeline, extensions
        super().__init__(pipeline.store.storage, pipeline, pipeline, pipeline.settings, self._gather_notices)

    def refresh(
        self,
        *,
        rebuild: bool = False,
        timeout: float | None = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> bool:
        """Index everything, vectors too, and return True; or False after `timeout` seconds.

        It works beside a running server. `rebuild` makes the index anew from the store, which loses nothing.
        """
        return self._pipeline.refresh(rebuild=rebuild, timeout=timeout, on_progress=on_progress)

    def catch_up(self, *, timeout: float | None = 2.0, on_progress: Callable[[Progress], None] | None = None) -> bool:
        """A quick `refresh`: no vectors, and no work if another process is keeping up. True if all is indexed.

        A failure is not raised, but shown in `notices` and in results.
        """
        return self._pipeline.catch_up(timeout, on_progress)

    def watch(self) -> None:
        """Keep the index current in a background thread, until `close`."""
        self._pipeline.indexer.watch()

    def status(self) -> Status:
        """Counts, sizes, and what the indexer is doing or failing at."""
        status = gather_status(self._pipeline)
        for extension in self._extensions:
            status = extension.amend_status(status)
        return status

    def close(self) -> None:
        """Stop indexing and let go of the files."""
        self._pipeline.close()
        if scratch := self._pipeline.settings.scratch:
            shutil.rmtree(scratch, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _gather_notices(self) -> tuple[str, ...]:
        self._pipeline.indexer.note_use()
        return (*self._pipeline.notices(), *store_notices(self._pipeline.store, recent_only=True))


class ManagedHistory(LocalHistory):
    """The history as our own commands use it, with importing, backups and forgetting. None of this is public."""

    def await_index(self, patience: float | None, on_progress: OnProgress = None) -> None:
        """Catch up before a command answers. Another process's work is waited for only `patience` seconds."""
        self._pipeline.await_index(patience, on_progress)

    def conversation_ids(self) -> set[str]:
        return {each.id for each in self._storage.conversations().values()}

    def revision(self, session_id: str | None = None) -> int:
        """A number that grows with each change to a conversation, or with None to any conversation."""
        return self._pipeline.store.revision(None if session_id is None else self.conversation(session_id).key)

    def import_export(self, paths: Sequence[Path], on_progress: Callable[[Progress], None]) -> Imported:
        """Store and index what is new in a claude.ai or ChatGPT export."""
        self._pipeline.settings.refuse_read_only()
        imported = import_export(self._pipeline.store, self._pipeline.settings, paths, on_progress)
        self.catch_up(timeout=None, on_progress=on_progress)
        return imported

    def check_store(self, *, repair: bool) -> list[str]:
        """What SQLite finds wrong. With `repair`, a faulty store is replaced by what can be read of it."""
        return self._pipeline.store.check_integrity(set_aside=repair)

    def backup(self, path: Path | None, on_progress: OnProgress = None) -> Path:
        """Copy the store and the features' own files to a new file, into an existing folder, or into `backups`."""
        if path is None:
            self._pipeline.settings.refuse_read_only()
        self.catch_up(timeout=None, on_progress=on_progress)
        return backups.write(self._pipeline.store, path, self._own_files())

    def restore(self, path: Path, on_progress: OnProgress = None) -> tuple[Restored, list[str]]:
        """Put back what a backup has and this home lacks. Also gives the warnings of any forgetting."""
        self._pipeline.settings.refuse_read_only()
        self.catch_up(timeout=None, on_progress=on_progress)  # so that only what no transcript has is put back
        restored = backups.restore(self._pipeline.store, path, self._own_files())
        warnings = self.forget(restored.to_forget).warnings if restored.to_forget else []
        self.refresh(on_progress=on_progress)
        return restored, warnings

    def plan_forgetting(self, choice: Choice, on_progress: OnProgress = None) -> Plan:
        self._pipeline.settings.refuse_read_only()
        forgetting.prepare(self._pipeline, on_progress)
        return forgetting.plan(self._pipeline, choice)

    def forget(self, ids: Collection[str]) -> Forgotten:
        self._pipeline.settings.refuse_read_only()
        forgotten = Forgotten([], forgetting.forget(self._pipeline, ids))
        for extension in self._extensions:
            try:
                if remark := extension.after_forgetting():
                    forgotten.remarks.append(remark)
            except HistoryError as error:
                forgotten.warnings.append(str(error))
        return forgotten

    def forgotten(self) -> list[str]:
        return forgetting.forgotten(self._pipeline.store)

    def undo_forgetting(self, prefixes: Sequence[str], project: str | None) -> tuple[int, int, list[str]]:
        """How many forgotten conversations were named, how many came back, and what extensions' copies still need."""
        self._pipeline.settings.refuse_read_only()
        ids = forgetting.find_forgotten(self._pipeline, prefixes, project)
        back = forgetting.undo(self._pipeline, ids) if ids else 0
        return len(ids), back, [remark for each in self._extensions if (remark := each.after_undoing())]

    def _own_files(self) -> dict[str, OwnFiles]:
        return {place: files for each in self._extensions for place, files in each.own_files().items()}
