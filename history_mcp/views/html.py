"""Messages as HTML, for the browser reader and for the export: one page that needs nothing else."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property, lru_cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments import format as format_tokens
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from history_mcp.core.model import TOOL_TEXT, Conversation, Message, Role, Thread
from history_mcp.core.text import clean, counted, day, one_line
from history_mcp.views import transcript
from history_mcp.views.diffs import Line, read_diff
from history_mcp.views.export import Document, anchor, thread_anchor
from history_mcp.views.markdown import MAX_MARKDOWN_CHARS, markdown_tokens, new_parser

LOADER = ChoiceLoader([PackageLoader("history_mcp.views", folder) for folder in ("templates", "static")])

_STEPS = TOOL_TEXT | {Role.THINKING}
_REFUSALS = ("failed", "declined", "rejected")
_SHORT_DIFF_LINES = 8
# A lexer's patterns can take quadratic time, and minified code is not read anyway.
_MAX_CODE_CHARS, _MAX_CODE_LINE_CHARS = 10_000, 400
_ADDRESS = re.compile(r"(https?://[^\s<>\"'`()\[\]]*[\w/])")
_FORMATTER: "HtmlFormatter[str]" = HtmlFormatter(nowrap=True)


@dataclass
class Row:
    """A message as it is drawn. A call and its result are one row."""

    message: Message
    result: Message | None = None

    @property
    def messages(self) -> list[Message]:
        return [self.message, self.result] if self.result else [self.message]

    @property
    def is_step(self) -> bool:
        """Whether it is folded to one line."""
        return self.message.role in _STEPS or (self.message.role is Role.RECAP and self.message.action != "plan")

    @property
    def is_open(self) -> bool:
        """A short edit, and a question to the person, are part of the story."""
        if self.message.role is not Role.CALL or self.refusal or len(self.message.text) > 2000:
            return False
        return self.message.action == "question" or 0 < len(self.diff) <= _SHORT_DIFF_LINES

    @property
    def error(self) -> Message | None:
        return next((each for each in self.messages if each.role is Role.ERROR), None)

    @property
    def refusal(self) -> str:
        """How it went wrong, if it did."""
        return self.message.outcome if self.message.outcome in _REFUSALS else "failed" if self.error else ""

    @cached_property
    def diff(self) -> list[Line]:
        message = self.message
        is_edit = message.role is Role.CALL and message.action == "edit"
        return read_diff(message.text) if is_edit and len(message.text) <= MAX_MARKDOWN_CHARS else []

    def lines(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.diff)

    def gist(self, conversation: Conversation) -> str:
        """Its one line, with paths as seen from the project's folder."""
        text = self.message.text[:2000]
        if len(conversation.project) > 1:
            text = text.replace(f"{conversation.project}/", "")
        if self.message.role is Role.CALL:
            return transcript.gist(replace(self.message, text=text))
        return one_line(text, 2 * transcript.CALL_CHARS)


def rows(items: Iterable[Message | Thread]) -> Iterator[Row | Thread]:
    """Each result joins its call, if no more than other steps lie between them."""
    run: list[Row | Thread] = []
    unanswered: dict[str, Row] = {}
    for item in items:
        if isinstance(item, Thread):
            run.append(item)
            continue
        row = Row(replace(item, text=clean(item.text)))
        if item.role in (Role.OUTPUT, Role.ERROR) and item.call in unanswered:
            unanswered.pop(item.call).result = row.message
            continue
        run.append(row)
        if item.role is Role.CALL and item.call:
            unanswered[item.call] = row
        elif not row.is_step:
            yield from run
            run, unanswered = [], {}
    yield from run


def as_html(document: Document) -> Iterator[str]:
    page = environment().get_template("export.html")
    return page.generate(document=document, conversation=document.conversation, rows=rows, reader=None)


@cache
def environment() -> Environment:
    """The shared templates. Whatever they are given is escaped."""
    templates = Environment(
        loader=LOADER,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters = (anchor, thread_anchor, counted, day, when, one_line, linked, markdown, inline, command, marked)
    templates.filters |= {each.__name__: each for each in filters}
    templates.tests |= {"thread": lambda item: isinstance(item, Thread), "address": _ADDRESS.fullmatch}
    templates.globals |= {"transcript": transcript}
    return templates


def markdown(message: Message) -> Markup | None:
    """None for a message that is to be shown as it is."""
    tokens = markdown_tokens(replace(message, role=Role.ASSISTANT) if message.role is Role.THINKING else message)
    if tokens is None:
        return None
    for token in tokens:
        if token.tag in ("h1", "h2", "h3", "h4", "h5", "h6"):  # a page has its own headings
            token.tag, token.attrs = "p", {"class": "heading"} if token.nesting > 0 else {}
        elif style := token.attrs.pop("style", ""):  # the reader's policy allows no inline style
            token.attrs["class"] = str(style).removeprefix("text-align:")
    return Markup(_renderer().renderer.render(tokens, _renderer().options, {}))


def inline(text: str) -> Markup:
    """A line of Markdown."""
    return Markup(_renderer().renderInline(text))


def command(text: str) -> Markup:
    """A shell call: the command, then what the agent said of it."""
    line, *about = text.partition("\ndescription: ")
    return code(line, "bash").rstrip("\n") + (Markup('<span class="c">{}{}</span>').format(*about) if about[0] else "")


def when(time: datetime) -> str:
    local = time.astimezone()
    return f"{local.day} {local:%b %Y, %H:%M}"


def code(text: str, language: str) -> Markup:
    is_modest = len(text) <= _MAX_CODE_CHARS and max(map(len, text.split("\n"))) <= _MAX_CODE_LINE_CHARS
    if is_modest and (lexer := _lexer(language.lower()[:32])):
        return Markup(format_tokens(lexer.get_tokens(text), _FORMATTER))
    return escape(text)


def linked(text: str) -> Markup:
    """Web addresses become links, which always show where they lead."""
    if "://" not in text:
        return escape(text)
    link = Markup('<a href="{0}" rel="noreferrer" target="_blank">{0}</a>')
    return Markup().join(link.format(piece) if at % 2 else piece for at, piece in enumerate(_ADDRESS.split(text)))


def marked(text: str, spans: Sequence[tuple[int, int]]) -> Markup:
    """The spans are in order and apart."""
    pieces, done = [], 0
    for start, end in spans:
        if start < end:
            pieces.append(f"{escape(text[done:start])}<mark>{escape(text[start:end])}</mark>")
            done = end
    return Markup("".join(pieces)) + text[done:]


@cache
def _renderer() -> MarkdownIt:
    def text(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
        return str(linked(tokens[at].content))

    parser = new_parser()
    parser.options["highlight"] = lambda text, language, _: str(code(text, language))
    parser.add_render_rule("text", text)
    parser.add_render_rule("table_open", lambda *_: '<table tabindex="0">\n')  # a wide one scrolls, by keyboard too
    return parser


@lru_cache(maxsize=256)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None
