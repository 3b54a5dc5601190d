"""Tool calls of any coding agent: which are calls to our own tools, their text, and the files that they name."""

import re
from collections.abc import Iterator
from typing import TypeVar

from history_mcp.core.model import FileUse
from history_mcp.sources.jsontext import LongText, Record

_Value = TypeVar("_Value")

_MAX_REMEMBERED = 256
_OWN_TOOLS = frozenset({"search_conversations", "get_conversation", "list_recent", "list_projects"})
_OWN_TOOLS_WITH_COMMON_NAMES = frozenset({"remember", "recall", "ingest_path", "list_collections", "ask"})
OWN_TOOL_NAMES = sorted(_OWN_TOOLS | _OWN_TOOLS_WITH_COMMON_NAMES)
# These arguments mark a tool as ours under any server name. Our `ask` and `list_collections` have none of their own.
_OWN_ARGUMENTS = {
    "remember": {
        *("context", "category", "source", "name", "subject", "predicate", "object", "confidence"),
        *("validFrom", "validTo", "valid_from", "valid_to", "supersede", "replaces", "retire"),
    },
    "recall": {"query", "category", "collection", "limit"},
    "ingest_path": {"path", "category", "collection"},
}

_MAX_COMMAND_CHARS = 4_000
_MAX_FILES_A_COMMAND = 20
_SHELL_TOKEN = re.compile(r""""[^"]*+"|'[^']*+'|<<-?|>>?|[|;&\n()]|[^\s"'<>|;&()]++""")
_FILE_NAME = re.compile(r"(?:[\w.~@+-]*+/)*(?:[\w@+-]*+(?:\.[\w-]++)+|Makefile|Dockerfile)")
# Longer endings are mostly not files: `phx.server`, `template.render`.
_EXTENSION = re.compile(
    r"[a-z][a-z0-9]{0,3}|jsonl|jsonc|ipynb|swift|proto|scala|svelte|astro|gradle|prisma|graphql|sqlite|parquet|plist"
    r"|cmake|local|example|service|tfvars|properties|gitignore|Makefile|Dockerfile"
)
_NOT_EXTENSIONS = frozenset({"com", "org", "net", "io", "dev", "git", "venv"})
_SEPARATORS = frozenset("|;&\n()")
_WRITING_COMMANDS = frozenset({"tee", "touch", "rm", "mv"})
_FILELESS_COMMANDS = frozenset({"echo", "printf", "cd", "mkdir", "ssh", "ping"})


def is_own_tool(name: str, arguments: Record) -> bool:
    """Whether this is one of this server's tools, whose results would only echo history back into it."""
    server, _, tool = name.rpartition("__")
    if tool in _OWN_TOOLS_WITH_COMMON_NAMES:
        fits = bool(arguments) and _OWN_ARGUMENTS.get(tool, set()).issuperset(arguments)
        return fits or "memory" in server.lower() or "history" in server.lower()
    return tool in _OWN_TOOLS


def flatten(value: object) -> Iterator[str]:
    """A JSON value as `key: value` lines."""
    pending: list[tuple[str, object]] = [("", value)]
    while pending:
        key, item = pending.pop()
        if isinstance(item, dict):
            pending += reversed(item.items())
        elif isinstance(item, list):
            pending += ((key, member) for member in reversed(item))
        elif isinstance(item, LongText):
            yield from (f"{key}:", item)
        elif item is not None and item != "":
            shown = str(item).lower() if isinstance(item, bool) else item
            yield f"{key}: {shown}" if key else str(shown)


def is_file_name(word: str) -> bool:
    name = word.rpartition("/")[2]
    extension = name.rpartition(".")[2]
    return bool(_FILE_NAME.fullmatch(name) and _EXTENSION.fullmatch(extension)) and extension not in _NOT_EXTENSIONS


def files_in_command(command: str) -> list[FileUse]:
    """The plain paths in a shell command. One is edited if it is redirected to, or given to a command that writes."""
    if "." not in command and "file" not in command:
        return []
    edited: dict[str, bool] = {}
    program, previous, writes, in_document = "", "", False, False
    for token in _SHELL_TOKEN.findall(command, 0, _MAX_COMMAND_CHARS):
        if token in _SEPARATORS:
            if in_document and token == "\n":
                break
            program, writes = "", False
        elif token.startswith("<<"):
            in_document = True
        else:
            program = program or token
            if token in _WRITING_COMMANDS or (program in ("sed", "perl") and token.startswith(("-i", "-pi"))):
                writes = True
            redirected = previous in (">", ">>")
            if ("." in token or token.endswith("file")) and (redirected or program not in _FILELESS_COMMANDS):
                path = token.strip("\"'").removeprefix("./")
                if not path.startswith("-") and _FILE_NAME.fullmatch(path) and is_file_name(path):
                    edited[path] = edited.get(path, False) or redirected or writes
        previous = token
    return [FileUse(*use) for use in edited.items()][:_MAX_FILES_A_COMMAND]


def remember(recent: dict[str, _Value], key: str, value: _Value, limit: int = _MAX_REMEMBERED) -> None:
    """Set a key, and drop the oldest one if there are too many. A parser's state is stored, so it must stay small."""
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
