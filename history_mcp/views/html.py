"""Messages as HTML, for the browser reader and for the export: one page that needs nothing else."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache, lru_cache
from html import unescape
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

from history_mcp.core.model import Thread, is_plan
from history_mcp.core.text import clean, counted, day, one_line
from history_mcp.views import transcript
from history_mcp.views.blocks import Block, options_of
from history_mcp.views.export import Document
from history_mcp.views.markdown import markdown_tokens, new_parser
from history_mcp.views.rows import anchor, thread_anchor, tool_name

LOADER = ChoiceLoader([PackageLoader("history_mcp.views", folder) for folder in ("templates", "static")])

# A lexer's patterns can take quadratic time, and minified code is not read anyway.
_MAX_CODE_CHARS, _MAX_CODE_LINE_CHARS = 10_000, 400
_ADDRESS = re.compile(r"(https?://[^\s<>\"'`()\[\]]*[\w/])")
_TAG = re.compile(r"<[^>]*>")
_FORMATTER: "HtmlFormatter[str]" = HtmlFormatter(nowrap=True)


def as_html(document: Document) -> Iterator[str]:
    page = environment().get_template("export.html")
    return page.generate(document=document, conversation=document.conversation, reader=None)


def shown_text(block: Block, page: int) -> str:
    """The text that a browser shows for one page of a block: without Markdown's signs, and with a diff's lines once."""
    draw: Any = vars(environment().get_template("blocks.html").module)["shown"]
    return unescape(_TAG.sub("", draw(block, page)))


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
    about_messages = (anchor, thread_anchor, tool_name, options_of)
    about_text = (clean, counted, day, when, one_line, linked, markdown, code, marked)
    templates.filters |= {each.__name__: each for each in (*about_messages, *about_text)}
    templates.tests |= {"thread": lambda item: isinstance(item, Thread), "address": _ADDRESS.fullmatch, "plan": is_plan}
    templates.globals |= {"transcript": transcript}
    return templates


def markdown(text: str) -> Markup | None:
    """None for a text that is to be shown as it is."""
    tokens = markdown_tokens(text)
    if tokens is None:
        return None
    for token in tokens:
        if token.tag in ("h1", "h2", "h3", "h4", "h5", "h6"):  # a page has its own headings
            token.tag, token.attrs = "p", {"class": "heading"} if token.nesting > 0 else {}
        elif style := token.attrs.pop("style", ""):  # the reader's policy allows no inline style
            token.attrs["class"] = str(style).removeprefix("text-align:")
    return Markup(_renderer().renderer.render(tokens, _renderer().options, {}))


def when(time: datetime) -> str:
    local = time.astimezone()
    return f"{local.day} {local:%b %Y, %H:%M}"


def code(text: str, language: str, max_chars: int = _MAX_CODE_CHARS) -> Markup:
    is_modest = len(text) <= max_chars and max(map(len, text.split("\n"))) <= _MAX_CODE_LINE_CHARS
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
        return get_lexer_by_name(language, stripnl=False, ensurenl=False)
    except ClassNotFound:
        return None
