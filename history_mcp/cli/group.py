"""The table of commands, and the options that all of them take."""

import difflib
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from keyword import iskeyword

import click
from click.shell_completion import shell_complete

from history_mcp import __version__
from history_mcp.app import find_features
from history_mcp.cli.context import current_app, settings_options
from history_mcp.core.errors import InputError
from history_mcp.core.settings import APP_NAME
from history_mcp.core.shell import our_command

SECTIONS = {
    "Find and read": ("search", "show", "recent", "projects", "stats", "recover", "blame", "resume", "export", "web"),
    "Run": ("setup", "serve", "index", "import", "watch", "service", "completion"),
    "Look after": ("status", "doctor", "forget", "backup", "restore"),
    "Opt in": ("token",),  # and the features' commands
}
# Each command is `command` in the module of its name. Those below share a module, where each is `NAME_command`.
SHARED_MODULES = {
    "lists": ("recent", "projects", "stats"),
    "indexing": ("index", "watch"),
    "health": ("status", "doctor"),
    "backups": ("backup", "restore"),
}
ALIASES = {"health": "doctor"}
COMPLETION_VARIABLE = "_HISTORY_MCP_COMPLETE"


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _sections().values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        command: click.Command | None
        if shared := next((module for module, names in SHARED_MODULES.items() if name in names), None):
            command = getattr(import_module(f"{__package__}.{shared}"), f"{name}_command")
        elif any(name in names for names in SECTIONS.values()):
            command = import_module(f"{__package__}.{name}{'_' * iskeyword(name)}").command
        else:
            command = next((command for command in _feature_commands() if command.name == name), None)
        if command:
            _add_settings_options(command)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and not args[0].startswith("-") and not self.get_command(ctx, args[0]):
            near = difflib.get_close_matches(args[0][:40], self.list_commands(ctx), n=1)
            advice = f"did you mean {near[0]}?" if near else f"to look for it, use `{our_command('search')}`."
            ctx.fail(f"There is no command {args[0][:40]!r}; {advice}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _sections().items():
            commands = [(name, command) for name in names if (command := self.get_command(ctx, name))]
            if commands:
                with formatter.section(title):
                    formatter.write_dl([(f"{name:10}", command.get_short_help_str(64)) for name, command in commands])


@click.group(
    cls=LazyGroup,
    invoke_without_command=True,
    params=list(settings_options(hidden=False)),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name=APP_NAME, message="%(prog)s %(version)s")
@click.pass_context
def group(context: click.Context) -> None:
    """Search and read your Claude Code history.

    The options below work before or after any command. Started by a program with no command, it serves MCP.
    """
    if context.invoked_subcommand:
        return
    if sys.stdin is None or sys.stdin.isatty():
        click.echo(context.get_help())
    else:
        context.invoke(import_module(f"{__package__}.serve").command)


def run(arguments: list[str]) -> int:
    """Like click's own `main`, but a mistake is one line, and a closed pipe and Ctrl-C are left to the caller."""
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        return shell_complete(group, {}, APP_NAME, COMPLETION_VARIABLE, instruction)
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    name_in_help = "./run.sh" if "run.sh" in our_command() else APP_NAME  # a full path would crowd the usage line
    try:
        with group.make_context(name_in_help, arguments, obj=current_app) as context:
            group.invoke(context)
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        message = error.format_message().rstrip()
        stop = "" if message.endswith((".", "?", ")")) else "."
        subcommands = error.ctx.command_path.split()[1:] if error.ctx else []
        raise InputError(f"{message}{stop} See `{our_command(*subcommands, '--help')}`.") from None
    except click.ClickException as error:
        raise InputError(error.format_message()) from None
    except (click.Abort, EOFError):
        raise KeyboardInterrupt from None
    return 0


def _feature_commands() -> Iterator[click.Command]:
    return (command for feature in find_features() for command in feature.commands())


def _sections() -> dict[str, tuple[str, ...]]:
    return SECTIONS | {"Opt in": (*(str(command.name) for command in _feature_commands()), *SECTIONS["Opt in"])}


def _add_settings_options(command: click.Command) -> None:
    taken = {spelling for parameter in command.params for spelling in parameter.opts}
    command.params += [option for option in settings_options(hidden=True) if taken.isdisjoint(option.opts)]
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _add_settings_options(subcommand)
