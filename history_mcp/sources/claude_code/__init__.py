"""Claude Code's transcripts. The parser is imported late: a search of an unchanged history does without it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from history_mcp.core.batch import Batch, Position, Prompt, Transcript
from history_mcp.core.model import Conversation, Message
from history_mcp.core.paths import folder_name
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.sources.claude_code import layout
from history_mcp.sources.format import Format, home_of

if TYPE_CHECKING:
    from history_mcp.sources.text import Redact


class ClaudeCode(Format):
    name = "claude-code"
    label = "Claude Code"
    version = 3
    rebuilds = True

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

    def scan(self, root: Path) -> Iterable[Transcript | Problem]:
        found, problems = layout.scan(root)
        return [*found, *problems]

    def identify(self, root: Path, path: str) -> Transcript | Problem | None:
        return layout.identify(root, path)

    def read(self, transcript: Transcript, position: Position, redact: "Redact") -> Iterator[Batch]:
        from history_mcp.sources.claude_code.records import read_batches

        return read_batches(transcript, position, redact)

    def prompt_log(self, root: Path) -> Path:
        return root.parent / "history.jsonl"

    def read_prompts(self, log: Path, position: Position, redact: "Redact") -> Iterator[tuple[Position, list[Prompt]]]:
        from history_mcp.sources.claude_code.prompts import read_prompts

        return read_prompts(log, position, redact)

    def upgrade(self, batch: Batch) -> None:
        from history_mcp.sources.claude_code.archive import upgrade

        upgrade(batch)

    def rebuild(self, conversation: Conversation, messages: Iterable[Message], root: Path) -> Path:
        from history_mcp.sources.claude_code.archive import rebuild

        return rebuild(conversation, messages, root)

    def in_project(self, transcripts: Sequence[Transcript], project: str) -> set[str]:
        ending = folder_name(project).lower().lstrip("-")
        in_folder = re.compile(rf"(^|-){re.escape(ending)}($|-+(claude-)?worktrees-)")
        return {transcript.conversation for transcript in transcripts if in_folder.search(transcript.folder.lower())}
