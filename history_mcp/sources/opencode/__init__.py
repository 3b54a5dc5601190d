"""OpenCode: every session in one SQLite database, and before version 1.2 in JSON files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.model import stable_hash
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.sources.files import read_sidecar
from history_mcp.sources.format import Format, describe_file, files_below, home_of, problem_with, session_id, stamp_at
from history_mcp.sources.jsontext import Record, integer, mapping
from history_mcp.sources.opencode import database
from history_mcp.sources.opencode.database import Session, Summary
from history_mcp.sources.opencode.messages import SessionReader, typed_text
from history_mcp.sources.text import Redact

_BYTES_A_ROW = 2_000  # a session's size serves only to plan the work and to show its progress
_MAX_NESTING = 16
_SESSION_FILES = ("storage", "session")


class OpenCode(Format):
    name = "opencode"
    label = "OpenCode"
    version = 3

    def __init__(self) -> None:
        self._summaries: dict[Path, dict[str, Summary]] = {}

    def resume(self, conversation: str) -> list[str]:
        return ["opencode", "--session", conversation]

    def roots(self, settings: Settings) -> list[Path]:
        folder = _data_folder()
        if named := os.environ.get("OPENCODE_DB", "").strip():
            return [folder / os.path.expanduser(named)]  # noqa: PTH111
        return [*_databases(folder), *filter(stamp_at, [folder.joinpath(*_SESSION_FILES)])]

    def unread(self) -> tuple[Path, int] | None:
        """The first releases kept a `storage` for each project. Later ones copied most of its sessions, not all."""
        folder = _data_folder()
        if left := {path.stem for path in folder.glob("project/*/storage/session/info/*.json")}:
            left -= {path.stem for path in folder.joinpath(*_SESSION_FILES).glob("*/*.json")} | _in_databases(folder)
        return (folder / "project", len(left)) if left else None

    def polled(self, root: Path) -> list[Path]:
        return [root, Path(f"{root.resolve()}-wal")]

    def scan(self, root: Path) -> Iterable[Transcript | Problem]:
        if _holds_files(root):
            return self._scan_files(root)
        try:
            summaries = self._summaries[root] = database.summaries(root, self._summaries.get(root, {}))
        except FileNotFoundError:
            return []
        except OSError as error:
            return [problem_with(str(root), error)]
        parents = {name: summary.parent for name, summary in summaries.items()}
        return [
            Transcript(
                str(root / name),
                *_thread_of(name, parents),
                folder="",
                size=summary.rows * _BYTES_A_ROW,
                mtime_ns=summary.time * 1_000_000,
                ctime_ns=summary.time * 1_000_000,
                stamp=f"{summary.rows * _BYTES_A_ROW} {stable_hash(ascii(summary))}",
                linked=False,
                source=self.name,
            )
            for name, summary in summaries.items()
        ]

    def identify(self, root: Path, path: str) -> Transcript | Problem | None:
        found = self._scan_files(root) if _holds_files(root) else ()
        return next((each for each in found if each.path == path), None)

    def checksums(self, root: Path) -> dict[str, int]:
        if _holds_files(root):
            return {each.path: _checksum_of_files(Path(each.path)) for each in self._scan_files(root)}
        return {str(root / name): each for name, each in database.checksums(root).items() if session_id(name)}

    def is_appended(self, transcript: Transcript) -> bool:
        return False

    def read(self, transcript: Transcript, position: Position, redact: Redact) -> Iterator[Batch]:
        path = Path(transcript.path)
        if _holds_files(path.parents[1]):
            session, home = _session_in_files(path), path.parents[3]
        else:
            session, home = database.read_session(path.parent, path.name), path.parents[1]
        yield SessionReader(transcript, redact, home / "tool-output").read_session(session, position)

    def typed_text(self, prompt: str) -> str:
        return typed_text(prompt)

    def _scan_files(self, root: Path) -> list[Transcript | Problem]:
        """The sessions that the move to a database left behind. It also left the files of those that it did move."""
        listed = list(files_below(root, 2))
        moved = _in_databases(root.parents[1]) if listed else set()
        paths = {Path(item).stem: item for item in listed if isinstance(item, str) and item.endswith(".json")}
        left = {name: path for name, path in paths.items() if name not in moved and session_id(name)}
        parents = {name: session_id(read_sidecar(Path(path)).get("parentID")) for name, path in left.items()}
        found = [
            describe_file(path, self.name, *_thread_of(name, parents), extra=_messages_stamp(root, name))
            for name, path in left.items()
        ]
        return [*filter(None, found), *(item for item in listed if isinstance(item, Problem))]


def _data_folder() -> Path:
    return home_of("XDG_DATA_HOME", "~/.local/share") / "opencode"


def _in_databases(folder: Path) -> set[str]:
    """The ids of the sessions that a folder's databases hold."""
    found: set[str] = set()
    for path in _databases(folder):
        with suppress(OSError):
            found |= database.session_ids(path)
    return found


def _databases(folder: Path) -> list[Path]:
    return [folder / "opencode.db", *sorted(folder.glob("opencode-*.db"))]


def _holds_files(root: Path) -> bool:
    return root.parts[-2:] == _SESSION_FILES


def _messages_stamp(root: Path, session: str) -> str:
    return str(stable_hash(stamp_at(root.with_name("message") / session)))


def _thread_of(session: str, parents: dict[str, str]) -> tuple[str, str]:
    """The conversation, and the subagent if the session has a parent."""
    top = session
    for _ in range(_MAX_NESTING):
        top = parents.get(top) or top
    return top, "" if top == session else session


def _checksum_of_files(session: Path) -> int:
    storage = session.parents[2]
    messages = _paths_below(storage / "message" / session.stem)
    parts = [part for message in messages for part in _paths_below(storage / "part" / Path(message).stem)]
    return stable_hash(" ".join(map(stamp_at, messages + parts)))


def _session_in_files(path: Path) -> Session:
    storage, messages, checksum = path.parents[2], [], _checksum_of_files(path)
    for name, message in _objects_below(storage / "message" / path.stem):
        parts = [part for _, part in _objects_below(storage / "part" / name)]
        created = integer(mapping(message.get("time")).get("created"))
        messages.append(message | {"id": name, "created": created, "parts": parts})
    return Session(read_sidecar(path), sorted(messages, key=lambda message: message["created"]), checksum=checksum)


def _objects_below(folder: Path) -> Iterator[tuple[str, Record]]:
    return ((path.stem, read_sidecar(path)) for path in map(Path, _paths_below(folder)) if session_id(path.stem))


def _paths_below(folder: Path) -> list[str]:
    return [item for item in files_below(folder, 1) if isinstance(item, str) and item.endswith(".json")]
