"""A model's Markdown, read so that nothing in it can hide text, link, or load anything."""

from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token

from history_mcp.core.model import Message, Role

# Parsers and highlighters are not linear on all input; longer text is shown as it is.
MAX_MARKDOWN_CHARS = 40_000
_MAX_NESTING = 100


def new_parser() -> MarkdownIt:
    markdown = MarkdownIt("commonmark", {"html": False, "breaks": True, "maxNesting": _MAX_NESTING})
    return markdown.enable("table").disable(["link", "image", "autolink", "reference", "entity"])


parser = cache(new_parser)


def is_markdown(message: Message) -> bool:
    """A prompt is plain text: it holds pasted logs and code, in which asterisks are not emphasis."""
    return message.role in (Role.ASSISTANT, Role.RECAP) and markdown_tokens(message.text) is not None


def markdown_tokens(text: str) -> list[Token] | None:
    """None for a text that is too long or too deeply nested, since the parser would drop some of it."""
    if len(text) > MAX_MARKDOWN_CHARS:
        return None
    tokens = parser().parse(text)
    return tokens if all(token.level < _MAX_NESTING // 5 for token in tokens) else None
