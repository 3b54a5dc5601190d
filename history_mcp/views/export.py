"""A whole conversation as one document, and that document as Markdown."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from html import escape

from markdown_it import MarkdownIt

from history_mcp.core.model import TOOL_TEXT, Conversation, Message, Role, Thread, is_plan
from history_mcp.core.text import counted, minute, one_line
from history_mcp.views.blocks import Block, blocks_of
from history_mcp.views.markdown import MAX_MARKDOWN_CHARS
from history_mcp.views.rows import Row, anchor, rows, thread_anchor
from history_mcp.views.transcript import facts, label, with_threads, work

_FOLDED = TOOL_TEXT | {Role.THINKING}
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>#|~&]")


@dataclass(frozen=True)
class Document:
    conversation: Conversation
    threads: Sequence[Thread]
    messages: Callable[[str], Iterable[Message]]  # of a subagent's thread; of the main one for ""
    files_edited: Sequence[str]
    resuming: str  # how to take the conversation up again; empty if that is left out

    @property
    def title(self) -> str:
        return one_line(self.conversation.title, 200) or one_line(self.conversation.id, 200)

    @property
    def facts(self) -> str:
        return " · ".join([one_line(self.conversation.id, 255), *facts(self.conversation, self.threads)])

    def rows(self, agent: str) -> Iterator[Row | Thread]:
        return rows(with_threads(self.messages(agent), () if agent else self.threads))


def as_markdown(document: Document) -> Iterator[str]:
    yield f"# {_literal(document.title)}\n\n{_literal(document.facts)}\n"
    if document.resuming:
        yield f"\n{_fenced(document.resuming)}\n"
    yield from (f"\n{_literal(line)}\n" for line in work(document.conversation))
    yield from _thread_markdown(document, "")
    for thread in document.threads:
        yield f'\n<a id="{thread_anchor(thread.agent)}"></a>\n\n## {_literal(_thread_name(thread))}\n'
        yield from _thread_markdown(document, thread.agent)


def _thread_markdown(document: Document, agent: str) -> Iterator[str]:
    for row in document.rows(agent):
        if isinstance(row, Thread):
            yield f"\n[{_literal(_thread_name(row))}](#{thread_anchor(row.agent)})\n"
            continue
        if row.message.compacted:
            yield "\n*The conversation was compacted here.*\n"
        yield _message_markdown(row.message, document.conversation)
        if row.result and is_plan(row.result):
            yield f'\n<a id="{anchor(row.result)}"></a>\n\n*Carried out below, with a cleared context.*\n'
        elif row.result:
            yield _message_markdown(row.result, document.conversation)


def _message_markdown(message: Message, conversation: Conversation) -> str:
    name = label(message, source=conversation.source).removesuffix(": ")
    body = "\n\n".join(map(_block_markdown, blocks_of(message)))
    if message.role in _FOLDED and not message.parts.questions:
        gist = "".join(Row(message).gist(conversation.project))
        summary = f"<summary>{escape(name)}: {escape(gist)}</summary>"
        return f'\n<details id="{anchor(message)}">{summary}\n\n{body}\n\n</details>\n'
    return f'\n<a id="{anchor(message)}"></a>\n\n### {_literal(name)} · {minute(message.time)}\n\n{body}\n'


def _block_markdown(block: Block) -> str:
    caption = " · ".join(filter(None, [block.caption, block.note]))
    if block.kind in ("code", "command", "diff") or _would_act(block.text):
        body = _fenced(block.text, block.language)
    else:  # a quotation ends any code block that the text left open
        body = "> " + block.text.strip("\n").replace("\n", "\n> ")
    return f"{_literal(caption)}\n\n{body}" if caption else body


def _would_act(text: str) -> bool:
    """Whether a Markdown viewer would take some of the text as HTML, an image, or a definition that it hides."""
    if not any(sign in text for sign in ("<", "![", "]:")):
        return False
    if len(text) > MAX_MARKDOWN_CHARS:
        return True
    definitions: dict[str, object] = {}
    blocks = _viewer().parse("> " + text.replace("\n", "\n> "), definitions)
    kinds = {token.type for block in blocks for token in (block, *(block.children or ()))}
    return bool(definitions or kinds & {"html_block", "html_inline", "image"})


@cache
def _viewer() -> MarkdownIt:
    return MarkdownIt("commonmark").enable("table")


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", f"`\n{text}")))
    return f"{fence}{language}\n{text}\n{fence}"


def _literal(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)


def _thread_name(thread: Thread) -> str:
    about = f": {one_line(thread.description, 120)}" if thread.description.strip() else ""
    return f"Subagent {one_line(thread.agent, 64)}{about} ({counted(thread.message_count, 'message')})"
