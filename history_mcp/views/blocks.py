"""What is shown of a message, as blocks. Drawing, copying, finding and the exports all go by these, so they agree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from history_mcp.core.model import TOOL_TEXT, Message, Role, is_plan
from history_mcp.core.parts import Edit, Question, Todo
from history_mcp.core.text import clean, cut, flattened
from history_mcp.views.diffs import DiffLine, diff_text, edit_diff
from history_mcp.views.markdown import MAX_MARKDOWN_CHARS

# "prose" is Markdown, "plain" is what a person typed, and "code" is any other text of a tool.
BlockKind = Literal["prose", "plain", "code", "command", "diff", "questions", "todos"]

# What is fetched of a subagent that ran in the background: some fields, perhaps a log of its calls, then its report.
_FETCHED_REPORT = re.compile(
    r"((?:\w+: .*\n)*?task_type: \w*agent\nstatus: completed\n(?:(?s:.*?)\n--- RESULT ---)?)\n(?=\s*\S)"
)


@dataclass(frozen=True)
class Block:
    message: Message
    kind: BlockKind
    text: str  # what Copy gives
    name: str  # what it is, such as "command" or "report"
    caption: str = ""  # shown above it: a command's description, or an edit's path
    note: str = ""  # shown beside the caption
    is_folded: bool = False  # of little interest, so it is shut at first, and left out of its row's Copy
    language: str = "text"  # of `text`, for a Markdown code block
    lines: tuple[DiffLine, ...] = ()  # of a diff
    path: str = ""  # of a diff's file

    @cached_property
    def pages(self) -> list[str]:
        """The text, in several pages if it is too long to draw at once."""
        return [self.text[start:end] for start, end in cut(self.text, 0, len(self.text), MAX_MARKDOWN_CHARS)]


def blocks_of(message: Message) -> list[Block]:
    """A call is shown from its parts; one that has none is shown as its text."""
    if message.role is Role.CALL:
        return list(_call_blocks(message)) or [Block(message, "code", clean(message.text), "call")]
    text = clean(message.text)
    if message.role not in TOOL_TEXT:
        name = "plan" if is_plan(message) else "message"
        return [Block(message, "plain" if message.role in (Role.USER, Role.TASK) else "prose", text, name)]
    if message.role is Role.ERROR:
        return [Block(message, "code", text, "error")]
    if message.action == "agent":
        return [Block(message, "prose", text, "report")]
    if message.tool == "TaskOutput" and (log := _FETCHED_REPORT.match(text)):
        report = Block(message, "prose", text[log.end() :], "report")
        return [Block(message, "code", log[1].rstrip(), "log", is_folded=True), report]
    return [Block(message, "code", text, "output")]


def _call_blocks(call: Message) -> Iterator[Block]:
    parts = call.parts
    if parts.command:
        yield Block(call, "command", clean(parts.command), "command", flattened(parts.description), language="sh")
    if not any(edit.too_large for edit in parts.edits):
        yield from (_edit_block(call, edit) for edit in parts.edits)
    if parts.prompt:
        yield Block(call, "plain", clean(parts.prompt), "prompt", flattened(parts.description))
    if parts.questions:
        yield Block(call, "questions", clean("\n\n".join(map(_question_text, parts.questions))), "question")
    if parts.todos and parts.replaces_todos:
        yield Block(call, "todos", clean("\n".join(map(_todo_text, parts.todos))), "todo list")


def _edit_block(call: Message, edit: Edit) -> Block:
    path, lines = flattened(edit.path), tuple(edit_diff(edit))
    if edit.operation == "write":
        return Block(call, "diff", clean(edit.new), "file", path, lines=lines, path=path)
    new_path = "/dev/null" if edit.operation == "delete" else flattened(edit.moved_to) or path
    text = f"--- {path}\n+++ {new_path}\n{diff_text(lines)}".removesuffix("\n")
    return Block(call, "diff", text, "edit", path, note=_edit_note(edit), language="diff", lines=lines, path=path)


def _edit_note(edit: Edit) -> str:
    if edit.operation == "delete":
        return "deleted"
    if edit.moved_to:
        return f"moved to {flattened(edit.moved_to)}"
    return "replaced at every occurrence" if edit.replace_all else ""


def options_of(question: Question) -> list[tuple[str, str]]:
    """Each option, with its description."""
    return list(zip(question.options, question.descriptions or [""] * len(question.options), strict=False))


def _question_text(question: Question) -> str:
    options = (f"- {option}: {about}" if about else f"- {option}" for option, about in options_of(question))
    return "\n".join([question.text, *options])


def _todo_text(todo: Todo) -> str:
    box = "x" if todo.status == "completed" else " "
    return f"- [{box}] {todo.text}" + " (in progress)" * (todo.status == "in_progress")
