"""Telling a person who works through an editor from a script. Both drive a coding agent through its SDK."""

import re
from dataclasses import dataclass, field

from history_mcp.core.model import stable_hash
from history_mcp.sources.typed import without_wrappers

_READING_MILLISECONDS = 10_000  # the least that a person takes to read a reply and type an answer
_OPENING_CHARS = 24
_MAX_TYPED_CHARS = 2_000
_MAX_OPENINGS = 16
# An open file or a selection, and a mention as Zed and its like send one.
_EDITOR_MARK = re.compile(r'<ide_\w{1,40}>|<context ref="|\[@[^\]\n]{1,300}\]\((?:file|zed)://')
_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)  # added to a script's prompts too
_TEMPLATE = re.compile(r"[<{]|You are |Your (?:task|job|role) ")


def is_editors_tool(tool: str) -> bool:
    """Whether only an editor lends the model this tool."""
    return tool.startswith(("mcp__acp__", "mcp__ide__", "mcp__conductor__"))


def comes_from_editor(text: str) -> bool:
    """Whether a prompt's own text shows an editor: by one of its marks, or by an app's preamble before the request."""
    text = _REMINDER.sub("", text[:100_000]).strip()
    return bool(_EDITOR_MARK.search(text)) or without_wrappers(text) not in ("", text)


@dataclass(slots=True)
class FollowUps:
    """A person answers a reply after a pause, in new words each time. A script answers at once, or fills a template."""

    replied: int = 0  # when the model last spoke
    balance: int = 0  # the prompts that look like a person's, less those that look like a template
    openings: list[int] = field(default_factory=list)  # hashes of how the latest prompts began

    @property
    def look_typed_by_person(self) -> bool:
        return self.balance > 0

    def note(self, prompt: str, time: int) -> None:
        opening = stable_hash(re.sub(r"\d+", "0", prompt[:200])[:_OPENING_CHARS])
        if _TEMPLATE.match(prompt) or (len(prompt) >= _OPENING_CHARS and opening in self.openings):
            self.balance -= 1
        elif self.replied and time - self.replied >= _READING_MILLISECONDS and len(prompt) <= _MAX_TYPED_CHARS:
            self.balance += 1
        self.openings = [*self.openings, opening][-_MAX_OPENINGS:]
