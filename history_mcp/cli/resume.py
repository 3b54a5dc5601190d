"""`resume`: hand a conversation back to its agent."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import click

from history_mcp import sources
from history_mcp.cli import OWN_VARIABLES, options
from history_mcp.cli.context import caught_up_history, current_settings
from history_mcp.core.errors import HistoryError
from history_mcp.core.model import Conversation, Message
from history_mcp.core.shell import quote, startable
from history_mcp.views.console import emit, remark
from history_mcp.views.transcript import resume_arguments, resume_command, resuming


@click.command()
@options.session_id
@click.argument("agent_arguments", metavar="[-- AGENT_ARGUMENTS]", nargs=-1)
@click.option("--print", "--dry-run", "only_print", is_flag=True, help="Print the command instead of running it.")
def command(session_id: str, agent_arguments: tuple[str, ...], only_print: bool) -> None:
    """Continue a conversation in its agent, in its own folder. A deleted one is rebuilt from the archive."""
    history = caught_up_history()
    conversation = history.conversation(session_id)
    agent = sources.format_named(conversation.source)
    if len(address := resume_arguments(conversation)) == 1:
        remark([f"It was imported from {agent.label}. Continue it there:"])
        emit(address[0])
        return
    is_gone = conversation.prompts_only or (conversation.archived and not agent.rebuilds)
    if is_gone or not (address and conversation.message_count):
        name = quote(conversation.id)
        raise HistoryError(
            f"{resuming(conversation)} Read it with `show {name}`, save it with `export {name}`, "
            f"or start a new conversation and ask {agent.label} to read it with get_conversation."
        )
    if conversation.archived:
        conversation = _rebuilt(conversation, history.messages(conversation.id))
    line = resume_command(conversation, *agent_arguments)
    program = shutil.which(address[0])
    if only_print or not program:
        remark([] if only_print else [f"There is no `{address[0]}` on the PATH. Where there is one, run:"])
        emit(line)
    elif conversation.project and not os.path.isdir(conversation.project):  # noqa: PTH112 - never raises
        raise HistoryError(f"The folder {conversation.project} is gone. Restore it or make it anew, then run: {line}")
    else:
        _become(Path(program).absolute(), conversation, agent_arguments)


def _rebuilt(conversation: Conversation, messages: Iterable[Message]) -> Conversation:
    """The conversation with the path of a new transcript for its id."""
    (settings := current_settings()).refuse_read_only()
    [(root, agent)] = sources.rebuilt_roots(settings, [conversation.source]).items()
    try:
        path = agent.rebuild(conversation, messages, root)
    except OSError as error:
        raise HistoryError(f"No transcript can be written in {root} ({error.strerror}); check that folder.") from error
    what = "the masked copy from the archive, which has no tool output"
    remark([f"{agent.label} has deleted this conversation. This resumes {what}. What you say next joins it."])
    return replace(conversation, id=str(path))


def _become(program: Path, conversation: Conversation, extra: tuple[str, ...]) -> NoReturn:
    """Replace this process, leaving the agent nothing that was set up for us alone."""
    click.get_current_context().close()
    sys.stdout.flush()
    variables = {name: value for name, value in os.environ.items() if name not in OWN_VARIABLES}
    if folder := variables.get("CLAUDE_CONFIG_DIR"):
        variables["CLAUDE_CONFIG_DIR"] = os.path.abspath(os.path.expanduser(folder))  # noqa: PTH100, PTH111
    if conversation.project:
        os.chdir(conversation.project)
        variables["PWD"] = conversation.project
    arguments = [*resume_arguments(conversation), *extra]
    if sys.platform == "win32":  # where no process can be replaced, so this one waits and leaves Ctrl-C to the agent
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(startable(str(program), arguments[1:]), env=variables))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, arguments, variables)
