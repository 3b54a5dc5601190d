"""Messages as rows, for the browser reader and the exports. A call and its result are one row."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import quote

from history_mcp.core.model import TOOL_TEXT, Message, Role, Thread, is_plan
from history_mcp.core.paths import normalized
from history_mcp.core.text import counted, one_line
from history_mcp.views import transcript
from history_mcp.views.blocks import Block, blocks_of

# A result joins its call if it comes within this many messages, and nobody has spoken in between.
MAX_RESULT_DISTANCE = 100
SPOKEN = frozenset({Role.USER, Role.TASK, Role.ASSISTANT})

_REFUSALS = ("failed", "declined", "rejected")
_SHORT_DIFF_LINES, _SHORT_DIFF_CHARS = 8, 2000
_GIST_CHARS = 240


@dataclass
class Row:
    """`result` is a call's result, or the copy of a plan that was handed back to be carried out."""

    message: Message
    result: Message | None = None

    @property
    def messages(self) -> list[Message]:
        return [self.message, self.result] if self.result else [self.message]

    @property
    def version(self) -> str:
        """Changes whenever the row would be drawn differently. It means nothing to another process."""
        return f"{hash((self.message, self.result)):x}"

    @property
    def is_step(self) -> bool:
        """Whether it is folded to one line."""
        return not (self.message.role in SPOKEN or is_plan(self.message) or self.message.parts.questions)

    @property
    def is_open(self) -> bool:
        """Whether a step is unfolded at first. A short edit is, since it is quick to read."""
        if not self.message.parts.edits or self.refusal or len(self.message.text) > _SHORT_DIFF_CHARS:
            return False
        return 0 < sum(len(block.lines) for block in self.blocks) <= _SHORT_DIFF_LINES

    @property
    def error(self) -> Message | None:
        return next((each for each in self.messages if each.role is Role.ERROR), None)

    @property
    def refusal(self) -> str:
        """The outcome if it failed, or was declined or rejected; else empty."""
        return self.message.outcome if self.message.outcome in _REFUSALS else "failed" if self.error else ""

    @cached_property
    def blocks(self) -> list[Block]:
        own = blocks_of(self.message)
        if not self.result or is_plan(self.result) or self.result.text == f"({self.refusal})":  # its tag says that
            return own
        result = blocks_of(self.result)
        if self.message.parts.prompt or result[-1].name == "report":  # a subagent's report matters most
            return [*map(_folded, own), *result]
        if self.message.parts.edits and not self.refusal:  # a successful edit's result says nothing
            if len(own) == 1:  # the row's one line names the file, so the whole path is folded too
                return [replace(own[0], caption=""), replace(_folded(result[0]), caption=own[0].caption)]
            return [*own, *map(_folded, result)]
        return [*own, *result]

    @property
    def copied(self) -> list[Block]:
        """What the row's Copy gives. A command that worked comes alone, so that it can be pasted into a shell."""
        if self.message.parts.command and self.refusal != "failed":
            return self.blocks[:1]
        return [block for block in self.blocks if not block.is_folded]

    def count_lines(self, kind: str) -> int:
        """How many lines its edits have added, or removed."""
        return sum(line.kind == kind for block in self.blocks for line in block.lines)

    def gist(self, project: str) -> tuple[str, str]:
        """Its one line, with paths as seen from the project: a start that may be cut short, and a file's name."""
        message, parts = self.message, self.message.parts
        if parts.edits:
            others = len({edit.path for edit in parts.edits}) - 1
            folder, name = _split_path(parts.edits[0].path, project)
            return folder, f"{name} and {counted(others, 'more file')}" if others else name
        if message.role is not Role.CALL:
            start = _within(message.text[:2000], project)
            return one_line(start if message.role in TOOL_TEXT else start.replace("**", ""), _GIST_CHARS), ""
        if parts.todos and (todo := parts.todos[0]).id and not parts.replaces_todos:
            return one_line(f"#{todo.id} {todo.status.replace('_', ' ')} {todo.text}", _GIST_CHARS), ""
        command, text = _within(parts.command, project), _within(message.text[:2000], project)
        line = transcript.gist(replace(message, text=text, parts=replace(parts, command=command)))
        return _split_path(line, "") if message.action in ("read", "edit") and "/" in line else (line, "")


def rows(items: Iterable[Message | Thread]) -> Iterator[Row | Thread]:
    """The rows of a thread's messages, in order. Subagents pass through in their places."""
    held: deque[Row | Thread] = deque()  # from the first row that may yet get its result
    waiting: dict[str, Row] = {}
    for item in items:
        if isinstance(item, Thread):
            held.append(item)
            continue
        row = waiting.pop(result_key(item), None)
        if row and item.number - row.message.number <= MAX_RESULT_DISTANCE:
            row.result = item
        else:
            held.append(row := Row(item))
            if key := awaited_key(item):
                waiting[key] = row
        if item.role in SPOKEN:
            waiting.clear()
        while held and not (isinstance(first := held[0], Row) and waiting.get(awaited_key(first.message)) is first):
            yield held.popleft()
    yield from held


def awaited_key(message: Message) -> str:
    """The key that a message shares with its result; empty if it can have none."""
    if is_plan(message):
        return message.text.strip() if message.call else ""
    return message.call if message.role is Role.CALL else ""


def result_key(message: Message) -> str:
    """The key that a result shares with the message that awaits it; empty if it is no result."""
    if is_plan(message):
        return "" if message.call else message.text.strip()
    return message.call if message.role in TOOL_TEXT and message.role is not Role.CALL else ""


def tool_name(tool: str) -> str:
    """A server's tool is named before its server, since a long name is cut at its end."""
    server, _, name = tool.removeprefix("mcp__").rpartition("__")
    return one_line(f"{name} ({server})" if server and name else tool, 48)


def thread_anchor(agent: str) -> str:
    return "agent-" + quote(agent, safe="", errors="replace").replace("%", "~")


def anchor(message: Message) -> str:
    return f"{thread_anchor(message.agent)}-m{message.number}" if message.agent else f"m{message.number}"


def _folded(block: Block) -> Block:
    return replace(block, is_folded=True)


def _within(text: str, project: str) -> str:
    return text.replace(f"{project}/", "") if len(project) > 1 else text


def _split_path(path: str, project: str) -> tuple[str, str]:
    if project:
        path = normalized(path).removeprefix(f"{normalized(project)}/")
    folder, slash, name = path.rpartition("/")
    return one_line(folder + slash, _GIST_CHARS), one_line(name, _GIST_CHARS)
