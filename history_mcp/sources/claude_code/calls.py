"""Tool calls as readable text, and the files they name."""

import re
from collections.abc import Sequence

from history_mcp.core.model import Action, FileUse
from history_mcp.core.parts import NO_PARTS, Parts, Todo
from history_mcp.sources.calls import files_in_command, flatten, is_file_name
from history_mcp.sources.jsontext import Record, identifier, mapping, string
from history_mcp.sources.parts import PATH_KEYS, task_id

LOADING_TOOL = ("ToolSearch", "tool_search_tool")  # and what follows in the name
_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(("Bash", "PowerShell"), "command"),
    **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), "edit"),
    **dict.fromkeys(("Read", "NotebookRead", "Grep", "Glob", "LS"), "read"),
    **dict.fromkeys(("ExitPlanMode", "exit_plan_mode"), "plan"),
    **dict.fromkeys(("Task", "Agent", "advisor"), "agent"),
    "AskUserQuestion": "question",
}
# A call's gist is its main argument: the first of these that it has.
_GIST_KEYS = (
    *("command", "file_path", "notebook_path", "pattern", "url", "query", "skill"),
    *("subject", "description", "summary", "question", "path"),
)
_UNSHOWN_ARGUMENTS = frozenset({"timeout", "run_in_background", "replace_all", "activeForm", "multiSelect", "block"})
_EDITING = re.compile(r"edit|write|create|replace|insert|delete|move|patch", re.IGNORECASE)
_SHELL = re.compile(r"__(?:\w+_)?(?:bash|shell|(?:run|execute)_?(?:\w+_)?command|start_process)$", re.IGNORECASE)
_FOLDER_TOOLS = frozenset({"Glob", "LS"})
_MAX_PATH_CHARS = 2_000


def action_of(name: str, files: Sequence[FileUse] = ()) -> Action:
    """Another server's tool is known by its name as a shell, or by what it does to the file that it names."""
    if name in _ACTIONS:
        return _ACTIONS[name]
    if _SHELL.search(name):
        return "command"
    return "other" if not files else "edit" if files[0].edited else "read"


def describe_call(name: str, arguments: Record) -> list[str]:
    """A call's lines: its gist, then each further argument."""
    rest = {key: value for key, value in arguments.items() if key not in _UNSHOWN_ARGUMENTS}
    if name == "TodoWrite" and isinstance(todos := rest.get("todos"), list):
        items = [
            f"{string(todo.get('content'))} ({string(todo.get('status'))})" for todo in todos if type(todo) is dict
        ]
        return items or [name]
    for key in _GIST_KEYS:
        if key in rest and string(rest[key]).strip():
            gist = rest.pop(key)
            return [gist, *flatten(rest)] if rest else [gist]
    return list(flatten(rest)) or [name]


def parts_of_result(name: str, action: Action, details: Record) -> Parts:
    """`details` is the record's `toolUseResult`."""
    if action == "agent" and (agent := identifier(details.get("agentId"))):
        return Parts(agent=agent)
    if name == "TaskCreate" and (task := task_id(mapping(details.get("task")).get("id"))):
        return Parts(todos=(Todo(id=task),))
    return NO_PARTS


def files_named(name: str, arguments: Record) -> list[FileUse]:
    if action_of(name) == "command":
        return files_in_command(string(arguments.get("command")))
    if name not in _FOLDER_TOOLS:
        for key in PATH_KEYS:
            path = string(arguments[key]) if key in arguments else ""
            if 0 < len(path) <= _MAX_PATH_CHARS and (key != "path" or is_file_name(path.replace("\\", "/"))):
                return [FileUse(path, bool(_EDITING.search(name.rpartition("__")[2])))]
    return []
