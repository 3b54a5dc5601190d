"""Tool calls as readable text, and the files they name."""

import re
from collections.abc import Sequence

from history_mcp.core.model import Action, FileUse
from history_mcp.core.parts import NO_PARTS, Edit, Parts, Question, Todo
from history_mcp.sources.calls import files_in_command, flatten, is_file_name
from history_mcp.sources.jsontext import Record, identifier, mapping, string

LOADING_TOOL = ("ToolSearch", "tool_search_tool")  # and what follows in the name
_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(("Bash", "PowerShell"), "command"),
    **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), "edit"),
    **dict.fromkeys(("Read", "NotebookRead", "Grep", "Glob", "LS"), "read"),
    **dict.fromkeys(("ExitPlanMode", "exit_plan_mode"), "plan"),
    **dict.fromkeys(("Task", "Agent", "advisor"), "agent"),
    "AskUserQuestion": "question",
}
# The first of these that a call has says most about it.
_GIST_KEYS = (
    *("command", "file_path", "notebook_path", "pattern", "url", "query", "skill"),
    *("subject", "description", "summary", "question", "path"),
)
_MECHANICS = frozenset({"timeout", "run_in_background", "replace_all", "activeForm", "multiSelect", "block"})
_PATH_KEYS = ("file_path", "notebook_path", "path", "filePath", "relative_path")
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
    rest = {key: value for key, value in arguments.items() if key not in _MECHANICS}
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


def parts_of_call(name: str, action: Action, arguments: Record) -> Parts:
    def given(key: str) -> str:
        return string(arguments.get(key))

    if action == "command":
        return Parts(command=given("command"), description=given("description"))
    if action == "edit":
        return Parts(edits=_edits(arguments))
    if action == "agent":
        return Parts(description=given("description"), prompt=given("prompt"))
    if action == "question":
        return Parts(questions=tuple(map(_question, _objects(arguments.get("questions")))))
    if name == "TodoWrite" and isinstance(arguments.get("todos"), list):
        todos = (Todo(string(each.get("content")), string(each.get("status"))) for each in _objects(arguments["todos"]))
        return Parts(todos=tuple(todos), replaces_todos=True)
    if name == "TaskCreate":
        return Parts(todos=(Todo(given("subject"), "pending"),))
    if name == "TaskUpdate":
        return Parts(todos=(Todo(given("subject"), given("status"), _task_id(arguments.get("taskId"))),))
    return NO_PARTS


def parts_of_result(name: str, action: Action, details: Record) -> Parts:
    """`details` is the record's `toolUseResult`."""
    if action == "agent" and (agent := identifier(details.get("agentId"))):
        return Parts(agent=agent)
    if name == "TaskCreate" and (task := _task_id(mapping(details.get("task")).get("id"))):
        return Parts(todos=(Todo(id=task),))
    return NO_PARTS


def _edits(arguments: Record) -> tuple[Edit, ...]:
    path = next(filter(None, (string(arguments.get(key)) for key in _PATH_KEYS)), "")
    if isinstance(content := arguments.get("content"), str):
        return (Edit(path, "write", new=content),)
    return tuple(
        Edit(path, "replace", each["old_string"], each["new_string"], each.get("replace_all") in (True, "true"))
        for each in _objects(arguments.get("edits")) or [arguments]
        if isinstance(each.get("old_string"), str) and isinstance(each.get("new_string"), str)
    )


def _question(asked: Record) -> Question:
    options = (string(option.get("label")) for option in _objects(asked.get("options")))
    return Question(string(asked.get("question")), tuple(filter(None, options)))


def _task_id(value: object) -> str:
    return str(value) if type(value) is int else identifier(value)


def _objects(value: object) -> list[Record]:
    return [each for each in value if type(each) is dict] if isinstance(value, list) else []


def files_named(name: str, arguments: Record) -> list[FileUse]:
    if action_of(name) == "command":
        return files_in_command(string(arguments.get("command")))
    if name not in _FOLDER_TOOLS:
        for key in _PATH_KEYS:
            path = string(arguments[key]) if key in arguments else ""
            if 0 < len(path) <= _MAX_PATH_CHARS and (key != "path" or is_file_name(path.replace("\\", "/"))):
                return [FileUse(path, bool(_EDITING.search(name.rpartition("__")[2])))]
    return []
