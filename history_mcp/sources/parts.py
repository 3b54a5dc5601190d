"""A call's parts, from its arguments. Every coding agent's tools take nearly the same ones."""

import re
from collections.abc import Iterator

from history_mcp.core.model import Action
from history_mcp.core.parts import NO_PARTS, Edit, Parts, Question, Todo
from history_mcp.sources.jsontext import LongText, Record, identifier, objects_in, string, texts_in

PATH_KEYS = ("file_path", "notebook_path", "path", "filePath", "relative_path")
PATCH_OPENING = "*** Begin Patch"
TODO_LIST_TOOLS = frozenset({"TodoWrite", "todowrite", "write_todos", "update_plan", "update_todo"})

_PATCH_HEADING = re.compile(r"^\*\*\* (?:(Add|Update|Delete) File: *(\S.{0,2000})|End Patch.*)$\n?", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* Move to: *(\S.{0,2000})\n?")
_CHECKBOX = re.compile(r"^[ \t]*[-*] \[([ xX])\] (.+)$", re.MULTILINE)
_STATUS_SYNONYMS = {"done": "completed", "cancelled": "deleted", "blocked": "pending"}
_SQL_TODOS = re.compile(r"\b(INSERT (?:OR \w+ )?INTO|UPDATE) todos\b((?:'[^']*+'|[^';]++)*)", re.IGNORECASE)
_SQL_ROW = re.compile(r"\(((?:'[^']*+'|[^'()]++)*)\)")
_SQL_VALUE = re.compile(r"'((?:[^']++|'')*)'|(\w++)")
_SQL_NEW_STATUS = re.compile(r"\bstatus ?= ?'(\w{1,40})'")
_SQL_IDS = re.compile(r"\bWHERE\s++id\s*+(?:=|IN)", re.IGNORECASE)


def parts_of_call(tool: str, action: Action, arguments: Record) -> Parts:
    def given(*keys: str) -> str:
        return _first_text(arguments, *keys)

    if action == "command":
        return Parts(command=given("command"), description=given("description"))
    if action == "edit":
        return Parts(edits=_edits(arguments))
    if action == "agent":
        prompt = given("prompt", "message", "objective", "request", "task")
        return Parts(description=given("description", "task_name", "agent_name"), prompt=prompt)
    if action == "question":
        asked = objects_in(arguments.get("questions") or arguments)
        return Parts(questions=tuple(_question(each) for each in asked if each.get("question")))
    if tool in TODO_LIST_TOOLS:
        return _todo_list(arguments.get("todos", arguments.get("plan")))
    if tool == "TaskCreate":
        return Parts(todos=(Todo(given("subject"), "pending"),))
    if tool == "TaskUpdate":
        return Parts(todos=(Todo(given("subject"), given("status"), task_id(arguments.get("taskId"))),))
    return Parts(todos=tuple(_todos_in_sql(given("query")))) if tool == "sql" else NO_PARTS


def edits_in_patch(patch: str) -> tuple[Edit, ...]:
    """The changes in the patch format of Codex, which Copilot and OpenCode take too. A new file is a write."""
    edits = []
    sections = _PATCH_HEADING.split(patch)[1:]
    for verb, path, body in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
        if verb == "Add":
            content = "".join(f"{line[1:]}\n" for line in body.split("\n") if line.startswith("+"))
            edits.append(Edit(path.strip(), "write", new=content))
        elif verb == "Delete":
            edits.append(Edit(path.strip(), "delete"))
        elif verb and (move := _MOVE.match(body)):
            edits.append(Edit(path.strip(), "patch", new=body[move.end() :], moved_to=move[1].strip()))
        elif verb:
            edits.append(Edit(path.strip(), "patch", new=body))
    if isinstance(patch, LongText):  # only its beginning was looked at
        return tuple(Edit(edit.path, edit.operation, too_large=True) for edit in edits)
    return tuple(edits)


def task_id(value: object) -> str:
    return str(value) if type(value) is int else identifier(value)


def _first_text(arguments: Record, *keys: str) -> str:
    return next(filter(None, (string(arguments.get(key)) for key in keys)), "")


def _edits(arguments: Record) -> tuple[Edit, ...]:
    if PATCH_OPENING in (patch := _first_text(arguments, "patch")):
        return edits_in_patch(patch)
    path = _first_text(arguments, *PATH_KEYS)
    if isinstance(content := arguments.get("content"), str):
        return (Edit(path, "write", new=content),)
    edits = []
    for each in objects_in(arguments.get("edits")) or [arguments]:
        old, new = each.get("old_string", each.get("oldString")), each.get("new_string", each.get("newString"))
        if isinstance(old, str) and isinstance(new, str):
            edits.append(Edit(path, "replace", old, new, replace_all=_replaces_all(each)))
    return tuple(edits)


def _replaces_all(edit: Record) -> bool:
    flags = (edit.get(key) for key in ("replace_all", "replaceAll", "allow_multiple"))
    return any(flag in (True, "true") for flag in flags) or edit.get("expected_replacements") not in (None, 0, 1)


def _question(asked: Record) -> Question:
    options = [option for option in objects_in(asked.get("options")) if string(option.get("label"))]
    labels = [option["label"] for option in options] or texts_in(asked.get("choices"))
    descriptions = tuple(string(option.get("description")) for option in options)
    return Question(string(asked["question"]), tuple(labels), descriptions if any(descriptions) else ())


def _todo(text: str, status: str, id: str = "") -> Todo:
    return Todo(text, _STATUS_SYNONYMS.get(status, status), id)


def _todo_list(items: object) -> Parts:
    if isinstance(items, str):  # a Markdown checklist
        todos = [Todo(text, "pending" if mark == " " else "completed") for mark, text in _CHECKBOX.findall(items)]
    elif isinstance(items, list):
        todos = [
            _todo(_first_text(item, "content", "step", "description"), string(item.get("status")))
            for item in objects_in(items)
        ]
    else:
        return NO_PARTS
    return Parts(todos=tuple(todos), replaces_todos=True)


def _todos_in_sql(query: str) -> Iterator[Todo]:
    """Copilot keeps its todo list in a table, and the model writes SQL to change it."""
    for verb, rest in _SQL_TODOS.findall(query):
        if verb.upper() != "UPDATE":
            columns, *rows = [_sql_values(row) for row in _SQL_ROW.findall(rest)] or [[]]
            for values in rows:
                row = dict(zip(columns, values, strict=False))
                if "title" in row:
                    yield _todo(row["title"], row.get("status", "pending"), row.get("id", ""))
        elif (status := _SQL_NEW_STATUS.search(rest)) and (ids := _SQL_IDS.search(rest)):
            yield from (_todo("", status[1], id) for id, _ in _SQL_VALUE.findall(rest, ids.end()) if id)


def _sql_values(row: str) -> list[str]:
    return [quoted.replace("''", "'") or word for quoted, word in _SQL_VALUE.findall(row)]
