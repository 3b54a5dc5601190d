"""Reading files into the store. A job may run in any process, and running it twice does no harm."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from history_mcp.core.batch import Position, Transcript, last_written
from history_mcp.core.errors import HistoryError, describe_bug
from history_mcp.core.model import stable_hash
from history_mcp.core.results import Problem
from history_mcp.indexer.copies import drop_copies
from history_mcp.indexer.repositories import repository_of
from history_mcp.masking import Redactor
from history_mcp.sources import format_named
from history_mcp.sources.format import Format, has_grown
from history_mcp.sources.lines import is_intact
from history_mcp.store import tracking
from history_mcp.store.database import Database
from history_mcp.store.messages import Versions
from history_mcp.store.prompts import add_prompts
from history_mcp.store.tracking import Policy
from history_mcp.store.transcripts import TranscriptWriter

# A larger file is taken in several jobs, so that progress shows and other files get their turn.
BYTES_PER_TURN = 32_000_000
# Checking all of a file this small costs less than storing one message.
_ALWAYS_VERIFIED_BYTES = 1_000_000


class Job(NamedTuple):
    store: Path
    transcripts: Sequence[Transcript]
    policy: Policy
    config_folders: Mapping[Path, str]  # by root
    redact: Redactor
    thorough: bool  # verify all the bytes that were read before, and read again what an older release read
    resumed: bool = False  # an earlier job has just checked these files


class JobResult(NamedTuple):
    bytes_read: int
    unfinished: list[Transcript]
    problems: list[Problem]


def run_job(job: Job) -> JobResult:
    with closing(Database(job.store)) as database:
        return read_files(database, job)


def read_files(database: Database, job: Job) -> JobResult:
    total, unfinished, problems = 0, [], []
    for transcript in job.transcripts:
        try:
            bytes_read, finished = _read_file(database, transcript, job)
        except FileNotFoundError:
            continue  # its deletion is an event of its own
        except (OSError, MemoryError) as error:
            cause = error.strerror if isinstance(error, OSError) else "out of memory"
            problems.append(Problem(transcript.path, 0, f"cannot be read: {cause or error}"))
            continue
        except HistoryError:
            raise
        except Exception as error:  # noqa: BLE001 - one odd file must not keep all the others out of the archive
            problems.append(Problem(transcript.path, 0, f"cannot be read ({describe_bug(error)}); please report this"))
            continue
        total += bytes_read
        if not finished:
            unfinished.append(transcript)
    return JobResult(total, unfinished, problems)


def _read_file(database: Database, transcript: Transcript, job: Job) -> tuple[int, bool]:
    reader = format_named(transcript.source)
    transcript, appended = reader.owner(transcript), reader.is_appended(transcript)
    folders = (folder for root, folder in job.config_folders.items() if transcript.path.startswith(f"{root}{os.sep}"))
    job = job._replace(policy=replace(_policy_for(reader, job.policy), config_folder=next(folders, "")))
    writer = TranscriptWriter(database, transcript, job.policy, partial(is_intact, transcript.path, thorough=True))
    resumed = _resume(writer, transcript, job) if appended else None
    writer.from_start, start = resumed is None, resumed or Position()
    if not appended and (last := writer.reading) and last.stamp and (last.parser, last.redactor) == job.policy.versions:
        start = Position(state=last.position(reader.version).state)  # it tells how much of the start is unchanged
    bytes_read = 0
    for batch in reader.read(transcript, start, job.redact):
        batch.source = reader.name
        if batch.copied:
            with database.connection() as sql:
                drop_copies(sql, batch, job.config_folders)
        bytes_read = batch.position.offset - start.offset
        is_last = batch.position.offset >= transcript.size
        repository = batch.repository or repository_of(batch.project or batch.cwd)
        if not writer.write(batch, repository, transcript.stamp if is_last else ""):
            return bytes_read, True
        if appended and bytes_read >= BYTES_PER_TURN and not is_last:
            return bytes_read, False
    if start.offset + bytes_read < transcript.size or not bytes_read:
        writer.finish(transcript.stamp)
    return bytes_read, True


def _resume(writer: TranscriptWriter, transcript: Transcript, job: Job) -> Position | None:
    """The stored position, if the bytes before it are unchanged."""
    reading, versions = writer.reading, job.policy.versions
    if reading and reading.parser and not (job.thorough and tracking.is_outdated(reading, versions)):
        position = reading.position(versions.parser)
        only_grew = has_grown(reading.stamp, transcript.stamp)
        cheap = job.resumed or (only_grew and not job.thorough and reading.offset > _ALWAYS_VERIFIED_BYTES)
        if is_intact(transcript.path, position, thorough=not cheap):
            writer.verified = None if job.resumed else not cheap
            return position
    return None


def _policy_for(reader: Format, policy: Policy) -> Policy:
    return replace(policy, versions=policy.versions._replace(parser=reader.version))


def read_prompt_log(
    database: Database, reader: Format, path: Path, stamp: str, policy: Policy, redact: Redactor
) -> None:
    policy = _policy_for(reader, policy)
    # Prompts of a project that is no longer excluded must be looked at again.
    versions = Versions(policy.versions.parser, stable_hash(f"{policy.versions.redactor} {policy.excluded!r}"))
    with database.connection() as sql:
        reading = tracking.find(sql, str(path))
    start = Position()
    if reading and not tracking.is_outdated(reading, versions):
        if reading.stamp == stamp:
            return
        stored = reading.position(versions.parser)
        start = stored if is_intact(str(path), stored, thorough=not has_grown(reading.stamp, stamp)) else start
    if not start.offset:
        with database.writing() as sql:
            sql.execute("DELETE FROM readings WHERE id = ?", (reading and reading.id,))
            reading = tracking.begin(sql, str(path), versions)
    assert reading
    for position, prompts in reader.read_prompts(path, start, redact):
        pastes = {path: stamp for prompt in prompts for path, stamp in prompt.side_files.items()}
        with database.writing() as sql:
            add_prompts(sql, prompts, policy, repository_of, last_written([stamp, *pastes.values()]))
            tracking.advance(sql, reading, position, versions, pastes)
    with database.writing() as sql:
        tracking.change(sql, reading.id, stamp=stamp)
