"""Options and arguments that several commands share."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from click.shell_completion import CompletionItem

from history_mcp.cli.context import open_history
from history_mcp.core.arguments import Declared, arguments_of
from history_mcp.core.errors import HistoryError
from history_mcp.core.model import Conversation
from history_mcp.core.system import expand_typed_path
from history_mcp.core.text import one_line

Command = TypeVar("Command", bound=Callable[..., None])

_COMPLETIONS = 200
_PLAIN_ID = re.compile(r"[\w-]+", re.ASCII)


class TypedPath(click.Path):
    """A path that may begin with ~, which cmd and Windows PowerShell pass on as it is."""

    def __init__(self, *, dir_okay: bool = True) -> None:
        super().__init__(path_type=Path, readable=False, dir_okay=dir_okay)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(expand_typed_path(str(value)), param, ctx)


def _complete_id(context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    try:
        with context:
            recent = open_history().recent(limit=2**40).conversations
    except (HistoryError, OSError):
        return []
    # Shells take completions as words, so an id of unusual characters is not offered.
    found = [
        each for each in recent if each.conversation.id.startswith(start) and _PLAIN_ID.fullmatch(each.conversation.id)
    ]
    return [
        CompletionItem(each.conversation.id if len(start) > 8 else each.short_id, help=_about(each.conversation))
        for each in found[:_COMPLETIONS]
    ]


def _about(conversation: Conversation) -> str:
    return one_line(conversation.title, 60)


def declared(request: type, **overrides: dict[str, Any] | None) -> Callable[[Command], Command]:
    """Options for the arguments that a request's dataclass declares. An override of None leaves an argument out."""

    def decorate(command: Command) -> Command:
        for each in reversed(arguments_of(request)):
            if (override := overrides.get(each.name, {})) is not None:
                command = click.option(*_flags(each), each.name, **_option_settings(each) | override)(command)
        return command

    return decorate


def _flags(argument: Declared) -> list[str]:
    name = argument.name.replace("_", "-")
    if argument.type == bool | None:
        return [f"--{each}/--no-{each}" for each in dict.fromkeys([name.removeprefix("include-"), name])]
    return [*filter(None, [argument.about.short_flag]), f"--{name}"]


def _option_settings(argument: Declared) -> dict[str, Any]:
    about = argument.about
    settings: dict[str, Any] = {"help": about.description, "metavar": about.placeholder or None}
    if argument.type == Sequence[str] | None:
        return settings | {"multiple": True}
    if about.is_words:
        return settings | {"multiple": True, "callback": lambda _context, _option, words: " ".join(words) or None}
    if get_origin(argument.type) is Literal:
        settings["type"] = click.Choice(get_args(argument.type), case_sensitive=False)
    elif argument.type in (int, int | None):
        settings["type"] = int
    elif argument.type is bool:
        settings["is_flag"] = True
    return settings | {"default": argument.default}


session_id = click.argument("session_id", metavar="ID", shell_complete=_complete_id)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
project = click.option("-p", "--project", metavar="NAME", help="A path or its last part; . is the current project.")
since = click.option("--since", metavar="WHEN", help="From then on: 30d, yesterday, 2026-03, 2026-03-14.")
until = click.option("--until", metavar="WHEN", help="Up to and including then.")
source = click.option("--source", metavar="AGENT", help="Only one agent's: claude-code, codex, chatgpt and so on.")
offset = click.option("--offset", type=int, default=0, metavar="N", help="Skip this many.")
