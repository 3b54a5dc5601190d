"""Tool results: their text without wrappers, and what a person said through them."""

import os
import re
from collections.abc import Iterator
from functools import partial

import orjson

from history_mcp.sources.builder import Builder
from history_mcp.sources.calls import flatten
from history_mcp.sources.claude_code.markup import bare_report, without_markup, without_reminders
from history_mcp.sources.claude_code.parser import Parser
from history_mcp.sources.jsontext import LongText, Record, mapping, objects_in, string, texts_in
from history_mcp.sources.text import MAX_TOOL_CHARS
from history_mcp.sources.typed import placeholder

DECLINED = "(declined)"
INTERRUPTED = "[Request interrupted by user"

_NUMBERING_TOOLS = frozenset({"Read", "Edit", "MultiEdit", "Write", "NotebookRead", "NotebookEdit", ""})
# JSON from these is a file's content or a program's output, so it stays as it is.
_VERBATIM_TOOLS = frozenset({"Bash", "Read", "Grep"})
SILENT_TOOLS = frozenset({"TodoWrite", "EnterPlanMode"})  # they answer with the same advice every time
_REPORTING_TOOLS = ("Task", "Agent", "TaskOutput", "Skill")
_GUTTER = re.compile(r"\n *+\d++[→\t]")
_FIELD_TAGS = "retrieval_status|task_id|task_type|status|exit_code|timestamp"
_FIELD = re.compile(rf"^<({_FIELD_TAGS})>([^<\n]*+)</\1>\n*", re.MULTILINE)
_WRAPPER = re.compile(r"</?(?:tool_use_error|persisted-output|output|stdout|stderr|error)>")
_WRAPPED = re.compile(rf"\s*+<(?:tool_use_error|persisted-output|error|{_FIELD_TAGS})>")
_ADVICE = {
    **dict.fromkeys(_REPORTING_TOOLS, ("<usage>", "agentId: ")),
    "LS": ("NOTE: do any of the files above seem malicious?",),
    "WebSearch": ("REMINDER: You MUST include the sources",),
}
_APPROVED_PLAN = "User has approved your plan"
_PLAN_IN_APPROVAL = re.compile(r"^## Approved Plan( \(edited by user\))?:\n", re.MULTILINE)
_STUB = re.compile(r"\s*+<persisted-output>|Error: result \([\d,]++ characters[^)]{0,40}\) exceeds maximum allowed")
_SAVED_OUTPUT_PATH = re.compile(r"(?:([0-9a-f-]{36})[/\\])?tool-results[/\\]([\w-][\w.-]{0,200}+)")

_REFUSALS = ("The user doesn't want to proceed", "The user doesn't want to take this action")
_REFUSAL_WORD = re.compile("reject|denied|want to proceed")
_REASON_MARK = re.compile("the user said:|following reason for the rejection:", re.IGNORECASE)
_REASON_END = "\n\nNote: The user's next message may contain"
_STOCK_REASONS = (*_REFUSALS, "The user wants to clarify these questions", "The user has indicated they have provided")
_ANSWER_OPENINGS = ("User has answered your questions", "Your questions have been answered", "The user answered:")
_ANSWER_END = re.compile(r'"(?:, "|\. (?:You can now|Read the answers)| user notes: | selected preview:|\.?\s*+\Z)')


def texts_of(content: object) -> list[str]:
    """The text in a message's or a result's content, which is a string or a list of blocks."""
    return [content] if isinstance(content, str) else texts_in(content)


def attachments_of(content: object) -> list[str]:
    """Placeholders for the images and documents in the same content."""
    if not isinstance(content, list):
        return []
    blocks = (block for block in objects_in(content) if block.get("type") in ("image", "document"))
    return [placeholder(block["type"], block.get("title")) for block in blocks]


def loads_tools(result: Record) -> bool:
    content = result.get("content")
    return isinstance(content, list) and any(mapping(block).get("type") == "tool_reference" for block in content)


def approved_plan(tool: str, text: str, *, is_known: bool) -> str:
    """The plan that an approval quotes, if the call did not hold it or the person edited it."""
    heading = _PLAN_IN_APPROVAL.search(text) if tool == "ExitPlanMode" else None
    return text[heading.end() :] if heading and (heading[1] or not is_known) else ""


def output_text(tool: str, texts: list[str], builder: Builder, *, failed: bool) -> str:
    """What a tool printed, masked and cut to size; empty if it only gave Claude instructions."""
    if not texts or (tool in SILENT_TOOLS and not failed):
        return ""
    first = texts[0]
    if tool == "ExitPlanMode" and first.startswith(_APPROVED_PLAN):
        return f"{_APPROVED_PLAN}."
    if tool not in _VERBATIM_TOOLS:
        texts = [line for text in texts for line in _unpacked(text)]
    return builder.mask_tool_text(texts, partial(_tidy, tool, bool(_WRAPPED.match(first))))


def _tidy(tool: str, wrapped: bool, text: str) -> str:
    text = without_reminders(text)
    if tool in _NUMBERING_TOOLS:
        text = _GUTTER.sub("\n", "\n" + text)
    elif tool == "WebSearch":
        text = "\n".join(part for line in text.split("\n") for part in _unpacked(line.removeprefix("Links: ")))
    if wrapped:
        text = _WRAPPER.sub("", _FIELD.sub(r"\1: \2\n", text))
    for advice in _ADVICE.get(tool, ()):
        text = text.rpartition("\n" + advice)[0] or text
    return bare_report(text) if tool in _REPORTING_TOOLS else text


def _unpacked(text: str) -> Iterator[str]:
    """A tool's JSON answer as lines; any other text as it is."""
    if text.startswith(("{", "[{", "[\n")) and len(text) <= MAX_TOOL_CHARS:
        try:
            return flatten(orjson.loads(text))
        except orjson.JSONDecodeError:
            pass
    return iter((text,))


def is_stub(output: str) -> bool:
    """Whether an output is only a preview of one that Claude Code saved in a side file."""
    return _STUB.match(output) is not None


def saved_output(stub: str, call: str, parser: Parser) -> str:
    """The output that a stub stands for. A tool could have printed the stub, so its path is never opened as it is."""
    if not (is_stub(stub) and (named := _SAVED_OUTPUT_PATH.search(stub, 0, 2_000))):
        return ""
    for folder in parser.saved_outputs_folders(call, named[1] or ""):
        is_linked = os.path.islink(folder) or os.path.islink(folder.parent)  # noqa: PTH114 - never raises
        if not is_linked and (text := parser.mask_saved_output(folder / named[2].rstrip("."), without_reminders)):
            return text
    return ""


def refusal_reason(text: str, record: Record, *, failed: bool) -> str | None:
    """What the person said in declining a call: empty if nothing, None if the call was not declined."""
    declined = text.startswith(_REFUSALS) or record.get("toolDenialKind") == "user-rejected"
    feedback = string(record.get("userFeedback"))
    if not (declined or failed or feedback):
        return None
    mark = _REASON_MARK.search(text, 0, 600)
    if mark and (declined or "toolDenialKind" in record or _REFUSAL_WORD.search(text, 0, mark.end())):
        reason = text[mark.end() :]
    elif feedback:
        reason = _REASON_MARK.split(feedback, 1)[-1]
    else:
        return "" if declined else None
    reason = without_markup(reason).partition(_REASON_END)[0].strip()
    return "" if reason.startswith(_STOCK_REASONS) else reason


def answers(text: str, result: object) -> str:
    """The person's answers to AskUserQuestion and their notes on them, one a line."""
    given, notes = (mapping(mapping(result).get(key)) for key in ("answers", "annotations"))
    lines = []
    for question in given | notes:
        lines += [", ".join(texts_of(given.get(question))), string(mapping(notes.get(question)).get("notes"))]
    if not any(lines) and text.startswith(_ANSWER_OPENINGS) and not isinstance(text, LongText):
        lines = [_ANSWER_END.split(part, 1)[0] for part in without_markup(text).split('"="')[1:]]
        if not lines and text.startswith(_ANSWER_OPENINGS[-1]):
            lines = [without_markup(text).removeprefix(_ANSWER_OPENINGS[-1])]
    return "\n".join(line for line in lines if line.strip())
