"""Deciding which transcripts the store must read, and which are gone."""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from history_mcp import sources
from history_mcp.core.batch import Transcript
from history_mcp.core.exclusion import is_excluded
from history_mcp.core.model import stable_hash
from history_mcp.core.results import Problem, Progress
from history_mcp.core.settings import Settings, load_settings
from history_mcp.indexer import ingest, rebuilt
from history_mcp.indexer.syncer import Syncer
from history_mcp.indexer.workers import Workers
from history_mcp.masking import Redactor
from history_mcp.sources.format import stamp_at
from history_mcp.store import Store, readings, relations, remasking, tracking, upgrading
from history_mcp.store.messages import Versions
from history_mcp.store.schema import read_meta, write_meta
from history_mcp.store.tracking import Policy, Seen
from history_mcp.store.visibility import Visibility, known_config_folders

# An editor or an agent may take a file away for a moment while saving it. A file counts as deleted after 2 s, less the
# time it takes to notice.
GRACE_SECONDS = 1.8
_BYTES_PER_JOB = 4_000_000
_FIRST_JOB_BYTES = 500_000
_COMPARING_SHARE = 0.01  # of a server's time, at most, goes to side files' stamps, or to a database's checksums


class TranscriptSyncer(Syncer):
    """Keeps the store up to date with the coding agents' histories."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._config_stamp = stamp_at(settings.config_path)
        self._use_settings(settings)
        self._missing_since: dict[str, float] = {}
        self._passed_over: dict[str, Problem] = {}  # paths that could not be read
        self._prompt_stamps: dict[Path, str] = {}
        self._linked_stamps: dict[str, str] = {}
        self._polled_stamps: dict[Path, object] = {}
        self._next_comparison: dict[Path, float] = {}
        self._next_side_check = 0.0

    def roots(self) -> Sequence[Path]:
        return list(self._roots)

    def fingerprint(self) -> str:
        return str(stable_hash(ascii(([(root, each.version) for root, each in self._roots.items()], self._policy))))

    def due(self) -> Collection[str] | None:
        if stamp_at(self._settings.config_path) != self._config_stamp:
            return None
        now = time.time()
        return [
            *(path for path, since in self._missing_since.items() if now - since >= GRACE_SECONDS),
            *(path for path, stamp in self._linked_stamps.items() if stamp_at(path) != stamp),
            *(str(path) for path in self._prompt_logs() if stamp_at(path) != self._prompt_stamps.get(path)),
            *(str(root) for root, stamps in self._polled_stamps.items() if self._roots[root].poll(root) != stamps),
        ]

    def sync(
        self, paths: Collection[str] | None, *, thorough: bool, workers_for: Callable[[int], Workers]
    ) -> Iterator[Progress]:
        if self._reload_config():
            paths, thorough = None, True
        found, seen = self._find(paths)
        for path in self._missing_since.keys() & found.keys():
            del self._missing_since[path]
        changed = [t for t in found.values() if self._needs_reading(t, seen, thorough)]
        yield from self._read(changed, seen, thorough, workers_for)
        # After the reading, so that a moved file has taken over its messages before its old path counts as deleted.
        self._retire([path for path in seen if path not in found], at_once=thorough)
        for root in self._roots:
            if (paths is None or str(root) in paths) and (thorough or not changed):  # new messages come first
                yield from self._read_edited(root, found, thorough, workers_for)
        if paths is None or any(path not in found and Path(path) not in self._roots for path in paths):
            self._check_side_files(paths, thorough=thorough)
        yield from self._read_requested(workers_for)
        if paths is None and not self._settings.scratch:
            rebuilt.delete_old(self._settings, spared=self._passed_over)

        self._read_prompts(again=paths is None)
        database = self._store.database
        for each in set(self._roots.values()) if thorough else ():
            for _ in upgrading.upgrade(database, each.name, each.version, each.upgrade):
                yield Progress("reading", 0, 0)
        if thorough and remasking.is_due(database, self._redact.version):
            for _ in remasking.remask(database, self._redact, self._redact.version):
                yield Progress("reading", 0, 0)
        self._relate()
        self._store.note_passed_over(self._passed_over.values())

    def sync_recent(self, since_ns: int) -> None:
        changed = {t.path: t for t in sources.transcripts(self._settings) if t.size and t.ctime_ns >= since_ns}
        with self._store.database.connection() as sql:
            seen = tracking.seen(sql, list(changed))
        news = [t for t in changed.values() if self._needs_reading(t, seen, False)]
        short = _in_reading_order([t for t in news if _bytes_to_read(t, seen.get(t.path)) <= _FIRST_JOB_BYTES])
        if group := next(_in_groups(short), None):
            job = ingest.Job(self._store.path, group, self._policy, self._config_folders, self._redact, thorough=False)
            ingest.read_files(self._store.database, job)

    def _use_settings(self, settings: Settings) -> None:
        self._settings, self._redact = settings, Redactor(settings.secret_patterns)
        self._roots = sources.roots(settings) | sources.rebuilt_roots(settings)
        # A root may be a link into another account's folder, whose conversations it then shares.
        own = sources.roots(settings).items()
        self._config_folders = {root: str(each.config_folder(Path(os.path.realpath(root)))) for root, each in own}
        read = {*self._config_folders.values(), *(str(each.config_folder(root)) for root, each in own)}
        self._store.show_only(Visibility(settings.exclude_projects, sources.turned_off(settings), read))
        self._policy = Policy(Versions(0, self._redact.version), settings.archive, settings.exclude_projects)

    def _reload_config(self) -> bool:
        """A server runs for weeks, and must not go on storing what the user has since ruled out."""
        if (stamp := stamp_at(self._settings.config_path)) == self._config_stamp:
            return False
        fresh = load_settings(home=self._settings.home)
        names = ("archive", "exclude_projects", "secret_patterns", "sources")
        self._use_settings(replace(self._settings, **{name: getattr(fresh, name) for name in names}))
        self._config_stamp = stamp
        return True

    def _find(self, paths: Collection[str] | None) -> tuple[dict[str, Transcript], dict[str, Seen]]:
        """The transcripts on disk that hold something, and what the store knows of the same paths."""
        found: list[Transcript | Problem | None] = []
        if paths is None:
            self._polled_stamps.clear()
        whole = [root for root in self._roots if paths is None or str(root) in paths]
        named, below = set(paths or ()), ("",) if paths is None else tuple(f"{root}{os.sep}" for root in whole)
        for notes in (self._passed_over, self._linked_stamps):
            for path in [path for path in notes if path in named or path.startswith(below)]:
                del notes[path]
        for root, each in self._roots.items():
            if root in whole:
                self._polled_stamps[root] = each.poll(root)
                found += each.scan(root)
            else:
                found += [each.identify(root, path) for path in named if Path(path).is_relative_to(root)]
        self._passed_over |= {item.path: item for item in found if isinstance(item, Problem)}
        present = {item.path: item for item in found if isinstance(item, Transcript)}
        self._linked_stamps |= {path: stamp_at(path) for path, item in present.items() if item.linked}
        named |= present.keys()
        with self._store.database.connection() as sql:
            known = tracking.seen(sql, None if below else list(named))
            unread = self._store.visibility.unread(known_config_folders(sql)) if paths is None else ()
        # The files of other config folders are left to the processes that read those.
        own, others = (tuple(f"{folder}{os.sep}" for folder in folders) for folders in (self._roots, unread))
        seen = {
            path: each
            for path, each in known.items()
            if path in named or (path.startswith(below) and (path.startswith(own) or not path.startswith(others)))
        }
        for path in (set(self._missing_since) if paths is None else named) - set(seen):
            self._missing_since.pop(path, None)
        return {path: item for path, item in present.items() if item.size}, seen

    def _needs_reading(self, transcript: Transcript, seen: dict[str, Seen], thorough: bool) -> bool:
        known = seen.get(transcript.path)
        if known is None:
            return True
        if is_excluded(known.excluded_project, self._policy.excluded):
            return False
        if known.stamp != transcript.stamp:
            return True
        versions = Versions(sources.format_named(transcript.source).version, self._redact.version)
        return thorough and (not known.verified or tracking.is_outdated(known, versions))

    def _read(
        self, files: list[Transcript], seen: dict[str, Seen], thorough: bool, workers_for: Callable[[int], Workers]
    ) -> Iterator[Progress]:
        if not files:
            return
        files = _in_reading_order(files)
        done, total = 0, sum(_bytes_to_read(transcript, seen.get(transcript.path)) for transcript in files)
        job = ingest.Job(self._store.path, (), self._policy, self._config_folders, self._redact, thorough)
        while files:
            yield Progress("reading", done, total)
            workers = workers_for(total)
            run = ingest.run_job if workers.count else partial(ingest.read_files, self._store.database)
            jobs, files = [job._replace(transcripts=group) for group in _in_groups(files)], []
            for outcome in workers.map(run, jobs):
                done = min(done + outcome.bytes_read, total)
                files += outcome.unfinished
                self._passed_over |= {problem.path: problem for problem in outcome.problems}
                yield Progress("reading", done, total)
            job = job._replace(resumed=True)

    def _relate(self) -> None:
        with self._store.database.connection() as sql:
            outdated = relations.are_outdated(sql)
        if outdated:
            with self._store.database.writing() as sql:
                relations.relate(sql)

    def _read_edited(
        self, root: Path, found: dict[str, Transcript], thorough: bool, workers_for: Callable[[int], Workers]
    ) -> Iterator[Progress]:
        """Read the transcripts that were edited in a way that their stamps do not show."""
        start, is_database = time.thread_time(), os.path.isfile(root)  # noqa: PTH113 - never raises
        if not (thorough or (is_database and time.monotonic() >= self._next_comparison.get(root, 0))):
            return
        database, key = self._store.database, f"compared {stable_hash(ascii(root))}"
        stamp = ascii(self._polled_stamps[root]) if is_database else None
        with database.connection() as sql:
            if stamp and stamp == read_meta(sql, key):
                return
        try:
            checksums = self._roots[root].checksums(root)
        except OSError:
            return  # the scan reports a root that cannot be read
        self._next_comparison[root] = _next_comparison_time(start)
        with database.connection() as sql:
            seen = tracking.seen(sql, list(checksums.keys() & found.keys()))
        edited = [path for path, known in seen.items() if known.tail not in (0, checksums[path])]
        yield from self._read([found[path] for path in edited], seen, False, workers_for)
        if stamp and self._passed_over.keys().isdisjoint([str(root), *edited]):
            with database.writing() as sql:
                write_meta(sql, key, stamp)

    def _check_side_files(self, paths: Collection[str] | None, *, thorough: bool) -> None:
        """Ask for a new reading of each transcript whose side file was edited or has arrived."""
        if paths is None and not thorough and time.monotonic() < self._next_side_check:
            return  # a server that polls scans every second
        start = time.thread_time()
        with self._store.database.connection() as sql:
            noted = tracking.side_files(sql)
        for reading, stamps in noted.items():
            named = stamps if paths is None else stamps.keys() & paths
            if any(stamp_at(path) not in ("", stamps[path]) for path in named):
                with self._store.database.writing() as sql:
                    tracking.read_again(sql, "id = ?", reading)
        if paths is None:
            self._next_side_check = _next_comparison_time(start)

    def _read_requested(self, workers_for: Callable[[int], Workers]) -> Iterator[Progress]:
        """Read the files that the store has asked for, such as a conversation's copy in a second folder."""
        own = tuple(f"{root}{os.sep}" for root in self._roots)
        with self._store.database.connection() as sql:
            paths = {path for path in tracking.to_read_again(sql) if path.startswith(own)} - self._passed_over.keys()
        if paths:
            # A conversation in a database is found only by a scan of that root.
            databases = {str(root) for root in self._roots.keys() & {Path(path).parent for path in paths}}
            found, seen = self._find(paths | databases)
            yield from self._read(
                [t for t in found.values() if self._needs_reading(t, seen, False)], {}, False, workers_for
            )

    def _retire(self, paths: list[str], *, at_once: bool) -> None:
        now, gone = time.time(), []
        for path in paths:
            if not self._is_gone(path):
                self._missing_since.pop(path, None)  # it is under another process's root, or cannot be read
            elif now - self._missing_since.setdefault(path, now) >= GRACE_SECONDS or at_once:
                gone.append(path)
        for path in gone:
            # Only a process that reads a file's root may delete its messages: other roots may have other settings.
            is_own = any(Path(path).is_relative_to(root) for root in self._roots)
            with self._store.database.writing() as sql:
                if reading := tracking.find(sql, path):
                    readings.retire_deleted(sql, reading, archive=self._policy.archive or not is_own)
            del self._missing_since[path]

    def _is_gone(self, path: str) -> bool:
        try:
            status = os.stat(path)  # noqa: PTH116
        except NotADirectoryError:  # a conversation in a database is gone if a scan of that database did not find it
            database = Path(path).parent
            return not database.is_file() or (database in self._roots and str(database) not in self._passed_over)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return not stat.S_ISREG(status.st_mode) or not status.st_size

    def _prompt_logs(self) -> dict[Path, Path]:
        """Each log with its root."""
        logs = ((self._roots[root].prompt_log(root), root) for root in self._config_folders if self._policy.archive)
        return {log: root for log, root in logs if log}

    def _read_prompts(self, *, again: bool) -> None:
        for path, root in self._prompt_logs().items():
            stamp = stamp_at(path)
            if stamp and (again or stamp != self._prompt_stamps.get(path)):
                policy = replace(self._policy, config_folder=self._config_folders[root])
                try:
                    ingest.read_prompt_log(self._store.database, self._roots[root], path, stamp, policy, self._redact)
                    self._passed_over.pop(str(path), None)
                except OSError as error:
                    self._passed_over[str(path)] = Problem(str(path), 0, f"cannot be read: {error.strerror or error}")
            self._prompt_stamps[path] = stamp


def _next_comparison_time(start: float) -> float:
    """When a comparison that began at this `thread_time` may be made again."""
    return time.monotonic() + (time.thread_time() - start) / _COMPARING_SHARE


def _bytes_to_read(transcript: Transcript, known: Seen | None) -> int:
    earlier_size = int(known.stamp.partition(" ")[0]) if known and known.stamp else 0
    return transcript.size - earlier_size if earlier_size < transcript.size else transcript.size


def _thread_of(transcript: Transcript) -> tuple[str, str]:
    return transcript.conversation, transcript.agent


def _in_reading_order(files: Sequence[Transcript]) -> list[Transcript]:
    """Main files, which hold the person's own words, then subagents; newest first, but one thread's oldest first."""
    by_age = sorted(files, key=lambda transcript: transcript.mtime_ns)
    latest = {_thread_of(transcript): rank for rank, transcript in enumerate(by_age)}
    return sorted(by_age, key=lambda transcript: (bool(transcript.agent), -latest[_thread_of(transcript)]))


def _in_groups(files: Sequence[Transcript]) -> Iterator[list[Transcript]]:
    group: list[Transcript] = []
    size, enough = 0, _FIRST_JOB_BYTES
    for transcript in files:
        if size >= enough and _thread_of(transcript) != _thread_of(group[-1]):
            yield group
            group, size, enough = [], 0, _BYTES_PER_JOB
        group.append(transcript)
        size += transcript.size
    if group:
        yield group
