"""Upgrading messages that an earlier release stored, as far as their stored text allows."""

import re
from collections.abc import Callable
from dataclasses import replace

from history_mcp.core.batch import Batch
from history_mcp.core.failures import mark_hidden_failures
from history_mcp.core.model import Entry, Role
from history_mcp.core.parts import NO_PARTS, Edit, Parts, Todo
from history_mcp.sources.jsontext import Record
from history_mcp.sources.parts import PATCH_OPENING, TODO_LIST_TOOLS, parts_of_call

# A call's text is its main argument, and then a `key: value` line for each further argument. A value may hold line
# ends.
_KEYS = {
    "command": "description|justification|dangerouslyDisableSandbox|dir_path|directory|is_background|sandbox",
    "edit": "old_string|new_string|content|instruction",
    "agent": "prompt|message|objective|request|task_name|agent_name|subagent_type|agent_type|model|name|team_name"
    "|mode|isolation|resume|max_turns|fork_context|fork_turns|reasoning_effort|task_id",
    "question": "question|header|label|description|choices|preview|markdown|id|type|multiple|placeholder",
    "other": "taskId|status|subject|description|owner|addBlockedBy|addBlocks|content|step|priority|id|explanation",
}
_ARGUMENT = {action: re.compile(rf"(?:\A|\n)({keys}): ") for action, keys in _KEYS.items()}
_TODO_LINE = re.compile(r"^(.*) \((pending|in_progress|completed)\)$", re.MULTILINE)
_CREATED_TASK = re.compile(r"Task #(\w{1,40}) created")
_CUT = re.compile(r"^\[… about [\d,]++ characters left out", re.MULTILINE)

Arguments = list[tuple[str, str]]


def upgrade_messages(batch: Batch, is_summary: Callable[[str], object], typed_text: Callable[[str], str]) -> None:
    """The upgrades that apply to the archived messages of every coding agent.

    `is_summary` tells a compaction's summary from other recaps. `typed_text` takes what an app added out of a prompt.
    """
    _add_parts(batch.entries)
    mark_hidden_failures(batch, [])
    for entry in batch.entries:
        if entry.role is Role.RECAP and not entry.action and is_summary(entry.text):
            entry.compacted = True
        elif entry.role is Role.USER and not entry.call:
            if typed := typed_text(entry.text).strip():
                entry.text = typed
            else:
                entry.role = Role.OUTPUT  # it keeps its number, among the text that no person wrote


def _add_parts(entries: list[Entry]) -> None:
    """Give parts to the calls and results that have none."""
    threads = {entry.text: entry.agent for entry in entries if entry.role is Role.TASK}
    prompts: dict[str, str] = {}
    for entry in entries:
        if entry.role is Role.CALL:
            entry.parts = entry.parts or _parts_in_text(entry)
            prompts[entry.call] = entry.parts.prompt
        elif entry.role is Role.OUTPUT and not entry.parts:
            if entry.action == "agent" and (agent := threads.get(prompts.get(entry.call, "").strip())):
                entry.parts = Parts(agent=agent)
            elif entry.tool == "TaskCreate" and (task := _CREATED_TASK.match(entry.text)):
                entry.parts = Parts(todos=(Todo(id=task[1]),))


def _parts_in_text(call: Entry) -> Parts:
    if call.action not in _ARGUMENT or call.text == call.tool:
        return NO_PARTS
    gist, *split = _ARGUMENT[call.action].split(call.text)
    pairs = list(zip(split[::2], split[1::2], strict=True))
    if call.action == "edit":
        return Parts(edits=_edits(call, gist, pairs))
    arguments: Record = dict(pairs)
    if call.action == "command":
        # Arguments after a command take one line each. Any other line that looks like one is part of the command.
        lines, arguments = call.text.split("\n"), {}
        while len(lines) > 1 and (named := _ARGUMENT["command"].match(lines[-1])) and named[1] not in arguments:
            arguments[named[1]] = lines.pop()[named.end() :]
        arguments["command"] = "\n".join(lines)
    elif call.action == "agent":
        arguments["description"] = gist
    elif call.action == "question":
        arguments = {"questions": _questions([("question", gist), *pairs] if gist else pairs)}
    elif call.tool in TODO_LIST_TOOLS:
        listed = [{"content": text, "status": status} for text, status in _TODO_LINE.findall(call.text)]
        if not (todos := listed or _grouped(pairs)):
            return NO_PARTS
        arguments = {"todos": todos}
    else:
        arguments = {"subject": gist, "query": call.text} | arguments
    return parts_of_call(call.tool, call.action, arguments)


def _edits(call: Entry, gist: str, pairs: Arguments) -> tuple[Edit, ...]:
    path, keys = gist.partition("\n")[0], [key for key, _ in pairs]
    arguments: Record = {"file_path": path}
    if call.text.partition("\n")[2].lstrip().startswith(PATCH_OPENING):
        arguments["patch"] = call.text
    elif keys[:1] == ["content"]:
        arguments["content"] = call.text.partition("\ncontent: ")[2]
    elif "content" not in keys and (len(set(keys)) == len(keys) or call.tool.lower() == "multiedit"):
        # An empty value was left out. In a single edit, a repeated key may be a line of the file: nothing is sure then.
        changes = _grouped([pair for pair in pairs if pair[0] != "instruction"])
        arguments["edits"] = [{"old_string": "", "new_string": ""} | change for change in changes]
    edits = parts_of_call(call.tool, "edit", arguments).edits
    if _CUT.search(call.text):
        return tuple(Edit(edit.path, edit.operation, too_large=True) for edit in edits)
    return tuple(replace(edit, approximate=True) for edit in edits)


def _grouped(pairs: Arguments) -> list[Record]:
    """The objects of a list. A key that comes again begins the next one."""
    groups: list[Record] = []
    for key, value in pairs:
        if key == "explanation":
            continue
        if not groups or key in groups[-1]:
            groups.append({})
        groups[-1][key] = value
    return groups


def _questions(pairs: Arguments) -> list[Record]:
    questions: list[Record] = []
    for key, value in pairs:
        if key == "question":
            questions.append({"question": value, "options": []})
        elif key in ("label", "choices") and questions:
            questions[-1]["options"].append({"label": value})
        elif key == "description" and questions and questions[-1]["options"]:
            questions[-1]["options"][-1][key] = value
    return questions
