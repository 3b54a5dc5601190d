"""The record that Claude Desktop keeps of each session, beside the transcript. A title is only there."""

import os
import sys
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from history_mcp.core.batch import Transcript
from history_mcp.core.model import TitleKind, stable_hash
from history_mcp.sources.files import read_sidecar
from history_mcp.sources.format import files_below, home_of, stamp_at
from history_mcp.sources.jsontext import identifier, string, texts_in

CODE_SESSIONS, COWORK_SESSIONS = "claude-code-sessions", "local-agent-mode-sessions"

_MARK = "@desktop:"
_APP_NAMES = ("Claude", "Claude-3p")  # the second is the app for other providers of the model


class DesktopSession(NamedTuple):
    conversation: str = ""
    title: str = ""
    title_kind: TitleKind = "ai"
    folders: tuple[str, ...] = ()  # those that the person gave Cowork

    @property
    def is_empty(self) -> bool:
        return not (self.title or self.folders)

    def stamp(self, transcript: Transcript) -> Transcript:
        """The transcript with a stamp that also changes with this session. The record's file changes at every turn."""
        if transcript.agent or self.is_empty:
            return transcript
        size, _, rest = transcript.stamp.partition(" ")
        return transcript._replace(stamp=f"{size} {self._mark()}{rest}")

    def has_stamped(self, transcript: Transcript) -> bool:
        """Whether this is what the transcript's stamp stands for. An empty session stands for a plain stamp."""
        return _MARK not in transcript.stamp if self.is_empty else self._mark() in transcript.stamp

    def _mark(self) -> str:
        return f"{stable_hash(ascii(self))}{_MARK}"


NO_SESSION = DesktopSession()


def app_folders() -> list[Path]:
    """Where Claude Desktop keeps its data on this system."""
    if sys.platform == "darwin":
        parents = [Path("~/Library/Application Support").expanduser()]
    elif sys.platform == "win32":  # the app from the Microsoft Store has a folder of its own
        packaged = home_of("LOCALAPPDATA", "~/AppData/Local").glob("Packages/Claude_*/LocalCache/Roaming")
        parents = [home_of("APPDATA", "~/AppData/Roaming"), *packaged]
    else:
        parents = [home_of("XDG_CONFIG_HOME", "~/.config")]
    folders = [parent / name for parent in parents for name in _APP_NAMES]
    return [folders[0], *filter(os.path.isdir, folders[1:])]


def code_sessions() -> dict[str, DesktopSession]:
    """The sessions of the app's Code tab, by conversation. Their transcripts are in Claude Code's usual folder."""
    paths = (path for app in app_folders() for path in files_below(app / CODE_SESSIONS, 3) if isinstance(path, str))
    sessions = (session_in(path) for path in paths if path.endswith(".json"))
    return {session.conversation: session for session in sessions if session.conversation}


def session_in(path: str) -> DesktopSession:
    return _session_in(path, stamp_at(path))


@lru_cache(maxsize=16_384)
def _session_in(path: str, stamp: str) -> DesktopSession:
    record = read_sidecar(Path(path))
    title = string(record.get("title"))
    return DesktopSession(
        conversation=identifier(record.get("cliSessionId")),
        title="" if title == "New session" else title,
        title_kind="custom" if record.get("titleSource") == "user" else "ai",
        folders=tuple(texts_in(record.get("userSelectedFolders"))),
    )
