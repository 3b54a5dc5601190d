"""Which of a message's text is indexed. All of it, but for very long tool output."""

from collections.abc import Iterator

from history_mcp.core.long_output import cut_middle, next_break
from history_mcp.core.model import Role

HEAD_CHARS = 8_000
TAIL_CHARS = 4_000
ERROR_CHARS = 4_000
OUTPUT_CHARS = HEAD_CHARS + TAIL_CHARS + ERROR_CHARS
PIECE_CHARS = 100_000


def indexed_text(role: Role, tool: str, text: str) -> str:
    """A call with its tool's name; a long output's head, tail and error-looking lines; anything else as it is."""
    if role is Role.CALL:
        return text if text.startswith(tool) else f"{tool} {text}"
    if role not in (Role.OUTPUT, Role.ERROR) or len(text) <= OUTPUT_CHARS:
        return text
    head, errors, tail = cut_middle(text, HEAD_CHARS, TAIL_CHARS, ERROR_CHARS)
    return "\n".join([head, *errors, tail])


def pieces(text: str) -> Iterator[str]:
    """The text in one or more pieces, cut between words, so that a huge message is analysed in bounded memory."""
    start = 0
    while (end := next_break(text, start + PIECE_CHARS)) < len(text):
        yield text[start:end]
        start = end
    yield text[start:]
