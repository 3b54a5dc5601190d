"""Cowork, in Claude Desktop. Each session has a config folder of its own, with Claude Code's transcripts in it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.sources.claude_code import ClaudeCode, layout
from history_mcp.sources.claude_code.archive import upgrade
from history_mcp.sources.claude_code.desktop import COWORK_SESSIONS, NO_SESSION, DesktopSession, app_folders, session_in
from history_mcp.sources.claude_code.records import read_batches
from history_mcp.sources.format import Format
from history_mcp.sources.text import Redact, folder_path

_PROJECTS = (".claude", "projects")
_SESSION_FOLDERS = ("*/*/local_*", "*/*/agent/local_*")  # below an organisation and an account


class Cowork(Format):
    name = "cowork"
    label = "Cowork"
    version = ClaudeCode.version

    def resume(self, conversation: str) -> list[str]:
        return []

    def roots(self, settings: Settings) -> list[Path]:
        return [app / COWORK_SESSIONS for app in app_folders()]

    def is_present(self, root: Path) -> bool:
        """The app makes this folder for its skills, too."""
        return any(_projects_folders(root))

    def scan(self, root: Path) -> Iterable[Transcript | Problem]:
        for projects in _projects_folders(root):
            transcripts, problems = layout.scan(projects)
            yield from map(self._as_cowork, transcripts)
            yield from problems

    def identify(self, root: Path, path: str) -> Transcript | Problem | None:
        if projects := _projects_above(Path(path)):
            found = layout.identify(projects, path)
            return self._as_cowork(found) if isinstance(found, Transcript) else found
        # The session's record has changed, and perhaps its title.
        projects = Path(path.removesuffix(".json"), *_PROJECTS)
        main = [each for each in layout.scan(projects)[0] if not each.agent] if path.endswith(".json") else []
        return self._as_cowork(max(main, key=lambda each: each.mtime_ns)) if main else None

    def read(self, transcript: Transcript, position: Position, redact: Redact) -> Iterator[Batch]:
        session = _session_of(transcript)
        folders = list(map(folder_path, session.folders))
        for batch in read_batches(transcript, position, redact, session):
            # The records name a folder in Cowork's sandbox, which is new for each session.
            batch.cwd = batch.project = folders[0] if folders else ""
            batch.folders, batch.misplaced = set(folders), None
            yield batch

    def upgrade(self, batch: Batch) -> None:
        upgrade(batch)

    def _as_cowork(self, transcript: Transcript) -> Transcript:
        return _session_of(transcript).stamp(transcript._replace(source=self.name, folder=""))


def _projects_folders(root: Path) -> Iterator[Path]:
    return (path for pattern in _SESSION_FOLDERS for path in root.glob("/".join([pattern, *_PROJECTS])))


def _projects_above(path: Path) -> Path | None:
    found = (each for each in path.parents if each.parts[-2:] == _PROJECTS)
    return next((each for each in found if each.parents[1].name.startswith("local_")), None)


def _session_of(transcript: Transcript) -> DesktopSession:
    projects = _projects_above(Path(transcript.path))
    return session_in(f"{projects.parents[1]}.json") if projects else NO_SESSION
