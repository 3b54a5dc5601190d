"""A search result's excerpts as HTML, and the addresses that they open."""

import re

from markupsafe import Markup, escape

from history_mcp.core.model import CLAUDES_WORDS, Conversation
from history_mcp.core.text import flattened
from history_mcp.search.results import Excerpt
from history_mcp.views import html
from history_mcp.web.addresses import address

# On one line, the signs of bold text, a heading, a code block or a table's rule are only noise.
_MARKDOWN = re.compile(r"\*\*(\S(?:[^*]{0,200}\S)?)\*\*|(?<!\S)(?:^#|#{2,4}|```[a-z]*|\|[-:| ]{3,200}\|)(?!\S)")
_CODE = re.compile(r"(?<!\w)`(?!\s)((?:[^`<]|<mark>[^`<]*</mark>){1,120})`")
_LEAD_IN_CHARS = 120
_MAX_MARKED_WORDS = 8


def excerpt_address(excerpt: Excerpt, conversation: Conversation) -> str:
    words = dict.fromkeys(excerpt.text[start:end].lower() for start, end in excerpt.highlights)
    return address("c", conversation.id, agent=excerpt.agent, m=excerpt.number, mark=list(words)[:_MAX_MARKED_WORDS])


def excerpt_text(excerpt: Excerpt, is_whole: bool) -> Markup:
    """Unless it is shown whole, only its first lines are, so it starts near its first marked word."""
    first = excerpt.highlights[0][0] if excerpt.highlights and not is_whole else 0
    cut = excerpt.text.find(" ", first - _LEAD_IN_CHARS // 2, first) + 1 if first > _LEAD_IN_CHARS else 0
    start = "…" * bool(cut)
    # The excerpt of a command goes on with " # " and its description, which gets a line of its own.
    command, ending, description = excerpt.text.partition(f"{flattened(excerpt.command)[-20:]} # ")
    if excerpt.command and description and cut < (end := len(command + ending)):
        about = Markup('<span class="description">{}</span>').format(_marked(excerpt, end, len(excerpt.text)))
        return start + _marked(excerpt, cut, end - len("# ")) + about
    text = start + _marked(excerpt, cut, len(excerpt.text))
    return without_markdown(text) if excerpt.role in CLAUDES_WORDS else text


def _marked(excerpt: Excerpt, start: int, end: int) -> Markup:
    spans = [(max(first, start) - start, min(last, end) - start) for first, last in excerpt.highlights]
    return html.marked(excerpt.text[start:end], spans)


def without_markdown(line: str) -> Markup:
    return Markup(_CODE.sub(r"<code>\1</code>", _MARKDOWN.sub(r"\1", escape(line))))
