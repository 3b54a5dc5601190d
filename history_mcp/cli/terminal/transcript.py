"""A transcript in a terminal: Markdown and code drawn, through the pager."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile
from typing import ClassVar

import click
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from history_mcp.cli.terminal import FAINT, ID, MATCH, open_console, print_line, print_wrapped
from history_mcp.core.model import PROMPTS, TOOL_TEXT, Message, Role, Thread
from history_mcp.core.pages import Compaction, OpenThread
from history_mcp.core.text import ago, clean, counted, one_line
from history_mcp.views import transcript
from history_mcp.views.fitting import indented
from history_mcp.views.markdown import MAX_MARKDOWN_CHARS, is_markdown, parser
from history_mcp.views.transcript import Item

_STYLES = {Role.USER: "bold green", Role.TASK: "bold green", Role.ASSISTANT: "bold blue", Role.ERROR: "red"}
_INDENT = 2


def print_transcript(
    opened: OpenThread, items: Iterable[Item], abbreviated: Callable[[Message], str | None], *, query: str, paged: bool
) -> None:
    """`abbreviated` gives the one line that stands for a message, or None to show it in full."""
    console = open_console()

    def drawn() -> Iterator[str]:
        with console.capture() as capture:
            _print_head(console, opened)
        yield capture.get()
        clock, was_line = transcript.Clock(), False
        for item in items:
            line = abbreviated(item) if isinstance(item, Message) else ""
            with console.capture() as capture:
                if line is None or not was_line:
                    console.print()
                if isinstance(item, Thread):
                    _print_thread(console, item)
                elif isinstance(item, Compaction):
                    print_line(console, (transcript.compaction_line(item), "yellow"))
                else:
                    _print_message(console, item, line, _label(item, opened, clock, is_match=bool(query)), query)
            was_line = line is not None
            yield capture.get()

    # Windows's own pager, `more`, would read our UTF-8 in the console's code page.
    if paged and (sys.platform != "win32" or os.environ.get("PAGER")):
        os.environ.setdefault("LESS", "FRX")  # as git does: colours, and no paging of what fits the screen
        click.echo_via_pager(drawn(), color=True)
    else:
        console.file.writelines(drawn())


def _print_head(console: Console, opened: OpenThread) -> None:
    conversation = opened.conversation
    print_wrapped(console, Text(one_line(conversation.title, 200) or "(no title)", "bold"))
    print_line(console, (one_line(conversation.id, 255), ID), (f" · {ago(conversation.ended)}", FAINT))
    print_wrapped(console, Text(" · ".join(transcript.facts(conversation, opened.threads)), FAINT))
    # Left for the terminal to wrap, so that the command can be copied whole.
    console.print(Text(clean(transcript.resuming(conversation)), FAINT), soft_wrap=True)
    for line in transcript.work(conversation):
        print_wrapped(console, Text(line, FAINT))
    if opened.thread:
        _print_thread(console, opened.thread)


def _print_thread(console: Console, thread: Thread) -> None:
    about = f" ({counted(thread.message_count, 'message')}) {one_line(thread.description, 200)}"
    print_line(console, ("Subagent ", FAINT), (f"--agent {one_line(thread.agent, 64)}", ID), (about, FAINT))


def _label(message: Message, opened: OpenThread, clock: transcript.Clock, *, is_match: bool) -> Text:
    agent = f" --agent {one_line(message.agent, 64)}" if message.agent and not opened.thread else ""
    stamp = f" {clock.stamp(message.time)}" if is_match or message.role in PROMPTS else ""
    speaker = transcript.speaker(message, opened.conversation.source), _STYLES.get(message.role, FAINT)
    marks = "".join(f" {mark}" for mark in transcript.marks(message))
    return Text.assemble((f"#{message.number} ", FAINT), speaker, (agent, ID), (stamp, FAINT), (marks, "yellow"))


def _print_message(console: Console, message: Message, line: str | None, label: Text, query: str) -> None:
    if line is not None:
        print_line(console, label, (line and f": {line}", FAINT if message.role in TOOL_TEXT else ""))
        return
    print_line(console, label)
    text = clean(message.text).strip("\n")
    if is_markdown(message) and not query:
        _print_markdown(console, text)
    elif len(text) > MAX_MARKDOWN_CHARS and not query:
        console.out(" " * _INDENT + indented(text))  # wrapping it here would take seconds
    else:
        body = Text(text, FAINT if message.role is Role.THINKING else "")
        if query:
            from history_mcp.library.pages.marks import find_marks  # it brings numpy

            for start, end in find_marks(query, text):
                body.stylize(MATCH, start, end)
        print_wrapped(console, body, _INDENT)


def _print_markdown(console: Console, text: str) -> None:
    markdown = _Markdown("", code_theme="ansi_dark")
    markdown.parsed = parser().parse(text)
    options = console.options.update_width(max(console.width - _INDENT, 10))
    lines = console.render_lines(markdown, options, pad=False)
    for segments in dropwhile(lambda line: not any(segment.text.strip() for segment in line), lines):
        line = Text.assemble(" " * _INDENT, *((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme=self.theme, word_wrap=True, padding=(0, 0, 0, 2))


class _Table(TableElement):
    """Rich would cut a long cell short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }
