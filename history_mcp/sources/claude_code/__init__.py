"""Claude Code's transcripts."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from history_mcp.core.batch import Batch, Position, Prompt, Transcript
from history_mcp.core.model import Conversation, Message
from history_mcp.core.paths import folder_name
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.sources.claude_code import archive, layout
from history_mcp.sources.claude_code.desktop import NO_SESSION, DesktopSession, code_sessions
from history_mcp.sources.claude_code.prompts import read_prompts
from history_mcp.sources.claude_code.records import read_batches
from history_mcp.sources.format import Format, home_of
from history_mcp.sources.text import Redact


class ClaudeCode(Format):
    name = "claude-code"
    label = "Claude Code"
    version = 3
    rebuilds = True

    def __init__(self) -> None:
        self._desktop: dict[str, DesktopSession] | None = None

    def resume(self, conversation: str) -> list[str]:
        if conversation.startswith("-"):
            return ["claude", f"--resume={conversation}"]
        return ["claude", "--resume", conversation]

    def roots(self, settings: Settings) -> list[Path]:
        # People name either Claude Code's folder or the `projects` folder in it.
        named = [root / "projects" if os.path.isdir(root / "projects") else root for root in settings.roots]  # noqa: PTH112
        usual = [home_of("CLAUDE_CONFIG_DIR", home) / "projects" for home in ("~/.claude", "~/.config/claude")]
        return list(dict.fromkeys(named or usual))

    def config_folder(self, root: Path) -> Path:
        return root.parent if root.name == "projects" else root

    def poll(self, root: Path) -> object:
        self._desktop = code_sessions()
        return self._desktop

    def scan(self, root: Path) -> Iterable[Transcript | Problem]:
        found, problems = layout.scan(root)
        self._desktop = desktop = code_sessions()
        if desktop:
            found = [desktop.get(each.conversation, NO_SESSION).stamp(each) for each in found]
        return [*found, *problems]

    def identify(self, root: Path, path: str) -> Transcript | Problem | None:
        found = layout.identify(root, path)
        return self._session(found).stamp(found) if isinstance(found, Transcript) else found

    def read(self, transcript: Transcript, position: Position, redact: Redact) -> Iterator[Batch]:
        if not transcript.agent and not self._session(transcript).has_stamped(transcript):
            self._desktop = None  # another process has seen a newer title
        return read_batches(transcript, position, redact, self._session(transcript))

    def prompt_log(self, root: Path) -> Path:
        return root.parent / "history.jsonl"

    def read_prompts(self, log: Path, position: Position, redact: Redact) -> Iterator[tuple[Position, list[Prompt]]]:
        return read_prompts(log, position, redact)

    def upgrade(self, batch: Batch) -> None:
        archive.upgrade(batch)

    def rebuild(self, conversation: Conversation, messages: Iterable[Message], root: Path) -> Path:
        return archive.rebuild(conversation, messages, root)

    def in_project(self, transcripts: Sequence[Transcript], project: str) -> set[str]:
        ending = folder_name(project).lower().lstrip("-")
        in_folder = re.compile(rf"(^|-){re.escape(ending)}($|-+(claude-)?worktrees-)")
        return {transcript.conversation for transcript in transcripts if in_folder.search(transcript.folder.lower())}

    def _session(self, transcript: Transcript) -> DesktopSession:
        if self._desktop is None:
            self._desktop = code_sessions()
        return self._desktop.get(transcript.conversation, NO_SESSION)
