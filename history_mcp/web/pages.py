"""What all pages share: their templates, their addresses, and how a failure is shown."""

import logging
import re
from collections.abc import Callable
from datetime import date, datetime
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from history_mcp import Conversation, Excerpt
from history_mcp.core.errors import HistoryError, InputError, NotFoundError, describe_bug
from history_mcp.core.model import CLAUDES_WORDS
from history_mcp.core.shell import our_command
from history_mcp.core.text import one_line
from history_mcp.library.history import LocalHistory
from history_mcp.views import hits, html, lists
from history_mcp.web.addresses import address

Page = Callable[[Request, LocalHistory], Response]

# On one line, the signs of bold text, a heading, a code block or a table's rule are only noise.
_MARKDOWN = re.compile(r"\*\*(\S(?:[^*]{0,200}\S)?)\*\*|(?<!\S)(?:#{2,4}|```[a-z]*|\|[-:| ]{3,200}\|)(?!\S)")
_CODE = re.compile(r"(?<!\w)`(?!\s)((?:[^`<]|<mark>[^`<]*</mark>){1,120})`")
_LEAD_IN_CHARS = 120

log = logging.getLogger(__name__)


def endpoint(page: Page, history: LocalHistory) -> Callable[[Request], Response]:
    def answer(request: Request) -> Response:
        try:
            return page(request, history)
        except HistoryError as error:
            return error_page(request, status_of(error), str(error))
        except Exception as error:  # noqa: BLE001 - a traceback could quote history
            log.error("A page failed: %s", describe_bug(error))
            return error_page(request, 500, f"This page failed ({describe_bug(error)}). Please report it as a bug.")

    return answer


def status_of(error: HistoryError) -> int:
    return 404 if isinstance(error, NotFoundError) else 400 if isinstance(error, InputError) else 500


def error_page(request: Request, status: int, message: str = "") -> Response:
    message = one_line(message, 1000)
    if is_fetch(request):
        return PlainTextResponse(message, status)
    return render("error.html", status, message=message)


def is_fetch(request: Request) -> bool:
    """Whether our script asks, for a part of a page."""
    return "x-part" in request.headers


def render(template: str, status: int = 200, **values: Any) -> Response:
    page = _environment().get_template(template).render(values, status=status)
    return HTMLResponse(page.encode(errors="replace"), status)


def local_date(time: datetime) -> date:
    return time.astimezone().date()


def _excerpt_address(excerpt: Excerpt, conversation: Conversation) -> str:
    words = dict.fromkeys(excerpt.text[start:end].lower() for start, end in excerpt.highlights)
    return address("c", conversation.id, agent=excerpt.agent, m=excerpt.number, mark=list(words)[:8])


def _excerpt_text(excerpt: Excerpt) -> Markup:
    """The page shows only its first lines, so it starts near its first mark."""
    first = excerpt.highlights[0][0] if excerpt.highlights else 0
    cut = excerpt.text.find(" ", first - _LEAD_IN_CHARS // 2, first) + 1 if first > _LEAD_IN_CHARS else 0
    marks = [(start - cut, end - cut) for start, end in excerpt.highlights]
    text = "…" * bool(cut) + html.marked(excerpt.text[cut:], marks)
    if excerpt.role not in CLAUDES_WORDS:
        return text
    return Markup(_CODE.sub(r"<code>\1</code>", _MARKDOWN.sub(r"\1", text)))


def _long_date(day: date) -> str:
    near = {0: "Today", 1: "Yesterday"}.get((date.today() - day).days)
    return f"{near or f'{day:%A}'}, {day.day} {day:%B %Y}"


@cache
def _environment() -> Environment:
    loader = ChoiceLoader([PackageLoader("history_mcp.web"), html.LOADER])
    templates = html.environment().overlay(loader=loader)
    templates.filters = templates.filters | {
        "local_date": local_date,
        "long_date": _long_date,
        "short_date": lambda day: f"{day.day} {day:%b %Y}",
        "clock": lambda time: f"{time.astimezone():%H:%M}",
        "project_name": lists.project_name,
        "states": lists.states,
        "remarks": hits.remarks,
        "excerpt_text": _excerpt_text,
        "excerpt_address": _excerpt_address,
    }
    templates.globals = templates.globals | {"address": address, "our_command": our_command}
    return templates
