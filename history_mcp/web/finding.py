"""Find within a conversation. The server looks, since most of the text is not on the page."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from history_mcp.core.arguments import check_texts
from history_mcp.library.history import ManagedHistory
from history_mcp.views.html import shown_text
from history_mcp.views.rows import Row, rows
from history_mcp.web.threads import ThreadReader

_MAX_PLACES = 2000
_PUNCTUATION = re.compile(r"[\W_]+")


class Place(NamedTuple):
    agent: str
    number: int  # of the row's first message
    block: int
    page: int  # of the block
    match: int  # counts the matches on that page, from 0


def find(request: Request, history: ManagedHistory) -> Response:
    """Each place where the text `q` is shown, in any case."""
    reader, wanted = ThreadReader(request, history), request.query_params.get("q", "")
    check_texts(find=wanted)
    agents = [reader.agent] if reader.thread else ["", *(each.agent for each in reader.threads)]
    every_row = (row for agent in agents for row in rows(history.messages(reader.conversation.id, agent)))
    found = (place for row in every_row if isinstance(row, Row) for place in _places(row, wanted))
    places = list(islice(found, _MAX_PLACES + 1)) if wanted.strip() else []
    return JSONResponse({"places": places[:_MAX_PLACES], "more": len(places) > _MAX_PLACES})


def _places(row: Row, wanted: str) -> Iterator[Place]:
    """The same matches as static/find.js highlights. A run of spaces is one space, as it is on the screen."""
    pattern = re.compile("[ \t]+".join(map(re.escape, re.split("[ \t]+", wanted))), re.IGNORECASE)
    letters = _letters(wanted)
    for index, block in enumerate(row.blocks):
        for page, text in enumerate(block.pages):
            # Drawing is slow, and within a line it drops only punctuation. So most blocks need not be drawn.
            if letters in _letters(f"{block.caption} {block.note} {text}"):
                for match, _ in enumerate(pattern.finditer(shown_text(block, page))):
                    yield Place(row.message.agent, row.message.number, index, page, match)


def _letters(text: str) -> str:
    return _PUNCTUATION.sub("", text).casefold()
