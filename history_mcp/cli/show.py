"""`show`: read a conversation."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import click

from history_mcp.cli import options, recover
from history_mcp.cli.context import caught_up_history
from history_mcp.core.errors import NOT_FOUND
from history_mcp.core.model import PROMPTS, TOOL_TEXT, Message, Role, Thread
from history_mcp.core.pages import Compaction, OpenThread
from history_mcp.core.text import one_line
from history_mcp.library.pages.selector import ThreadSelector
from history_mcp.library.reader import select_from
from history_mcp.library.requests import ReadRequest
from history_mcp.views import transcript
from history_mcp.views.console import emit, emit_json, in_terminal, remark
from history_mcp.views.files import place
from history_mcp.views.fitting import indented
from history_mcp.views.records import Record, handoff_record, message_record, transcript_record
from history_mcp.views.transcript import Item


class _Shown(NamedTuple):
    messages: Iterable[Message]  # for JSON
    items: Iterable[Item]  # for text
    more_fields: Record


@click.command()
@options.session_id
@click.option("--around", type=int, metavar="N", help="Only the exchange around message N; -1 is the end.")
@click.option("-q", "--query", metavar="WORDS", help="Only the messages that match.")
@click.option("--outline", is_flag=True, help="Your prompts, each with the reply that closed its turn.")
@click.option("--handoff", is_flag=True, help="What is needed to carry on: instructions, plan, todos, failures.")
@click.option("--file", metavar="PATH", help="That file as the conversation left it, or at --around.")
@click.option("--tools", "--include-tools", "tools", is_flag=True, help="Tool calls and their output in full.")
@click.option("--agent", metavar="ID", default="", help="Read a subagent's thread.")
@click.option("--no-pager", is_flag=True, help="Print straight to the terminal.")
@options.as_json
def command(session_id: str, tools: bool, no_pager: bool, as_json: bool, **arguments: Any) -> None:
    """Read a conversation, by its id or the start of that."""
    request = ReadRequest(session_id, include_tools=tools or None, **arguments)
    history = caught_up_history()
    if request.is_for_file:
        at = history.conversation(session_id).id
        if request.around not in (None, -1):
            at = place(at, request.agent or "", request.around or 0)
        click.get_current_context().invoke(recover.command, path=request.file, at=at, as_json=as_json)
        return
    if request.handoff:
        if as_json:
            emit_json(handoff_record(history.handoff(session_id), history.files_edited))
        else:
            emit(history.read(session_id, handoff=True).text)
        return
    selector = select_from(history, session_id, request.agent or "")
    opened, shown = selector.opened, _select(selector, request)
    if as_json:
        conversation, files = opened.conversation, history.files_edited
        record = transcript_record(conversation, files, opened.threads, shown.messages, opened.notices)
        emit_json(record | shown.more_fields)
    elif in_terminal():
        from history_mcp.cli.terminal.transcript import print_transcript

        print_transcript(opened, shown.items, partial(_abbreviated, request), query=request.words, paged=not no_pager)
    else:
        _print_plain(opened, shown.items, partial(_abbreviated, request))
    remark(opened.notices)
    if not shown.messages:
        remark([] if as_json else ["No message matches." if request.words else "It holds no prompts."])
        click.get_current_context().exit(NOT_FOUND)


def _select(selector: ThreadSelector, request: ReadRequest) -> _Shown:
    """A command has no budget, so it shows all that the tool would spread over its pages."""
    if request.outline:
        turns = list(selector.outline())
        prompts, closings = [turn.prompt for turn in turns], [turn.closing for turn in turns if turn.closing]
        compactions = [each for turn in turns for each in turn.compactions]
        items: list[Message | Compaction] = [*compactions, *prompts, *closings]
        fields = {"outcomes": list(map(message_record, closings)), "compactions": [each.number for each in compactions]}
        return _Shown(prompts, sorted(items, key=lambda each: each.number), fields)
    if request.words and not request.around:
        messages = selector.matches(request.words, request.include_tools).messages
    elif request.around is not None:
        exchange = selector.exchange(request.around)
        messages = [
            each
            for each in exchange.messages
            if each.role is not Role.OUTPUT or request.include_tools or each in exchange.essentials
        ]
    else:
        whole = selector.transcript(include_tools=bool(request.include_tools))
        return _Shown(selector.walk(), transcript.with_threads(whole, selector.opened.children), {})
    return _Shown(messages, messages, {})


def _abbreviated(request: ReadRequest, message: Message) -> str | None:
    """The one line that stands for a message, or None if it is shown in full."""
    if request.outline:
        return one_line(message.text, transcript.OUTLINE_CHARS)
    if request.include_tools or request.words or message.role not in TOOL_TEXT or message.number == request.around:
        return None
    if message.role is Role.CALL:
        return transcript.gist(message)
    return "" if request.around is None else None


def _print_plain(opened: OpenThread, items: Iterable[Item], abbreviated: Callable[[Message], str | None]) -> None:
    emit("\n".join([*transcript.head(opened.conversation, opened.threads, opened.thread), ""]))
    clock = transcript.Clock()
    for item in items:
        if isinstance(item, Thread):
            emit(transcript.thread_line(item))
        elif isinstance(item, Compaction):
            emit(transcript.compaction_line(item))
        else:
            stamp = clock.stamp(item.time) if item.role in PROMPTS else ""
            label = transcript.label(item, stamp, name_agent=not opened.thread, source=opened.conversation.source)
            text = indented(item.text) if (line := abbreviated(item)) is None else line
            emit(label + text if text else label.removesuffix(": "))
