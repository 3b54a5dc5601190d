"""What all pages share: their templates, how an open page learns of a change, and how a failure is shown."""

import logging
import re
from collections.abc import Callable
from datetime import date, datetime
from functools import cache
from typing import Any
from urllib.parse import quote

from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from history_mcp import Conversation, Excerpt
from history_mcp.core.errors import HistoryError, InputError, NotFoundError, describe_bug
from history_mcp.core.model import CLAUDES_WORDS
from history_mcp.core.paths import last_part
from history_mcp.core.shell import our_command
from history_mcp.core.text import one_line
from history_mcp.library.history import ManagedHistory
from history_mcp.views import hits, html, lists, stats
from history_mcp.web.addresses import address

Page = Callable[[Request, ManagedHistory], Response]

# On one line, the signs of bold text, a heading, a code block or a table's rule are only noise.
_MARKDOWN = re.compile(r"\*\*(\S(?:[^*]{0,200}\S)?)\*\*|(?<!\S)(?:^#|#{2,4}|```[a-z]*|\|[-:| ]{3,200}\|)(?!\S)")
_CODE = re.compile(r"(?<!\w)`(?!\s)((?:[^`<]|<mark>[^`<]*</mark>){1,120})`")
_LEAD_IN_CHARS = 120
_MAX_MARKED_WORDS = 8

log = logging.getLogger(__name__)


def endpoint(page: Page, history: ManagedHistory) -> Callable[[Request], Response]:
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


def error_page(request: Request, status: int, message: str) -> Response:
    message = one_line(message, 1000)
    if "x-part" in request.headers:  # our script is asking, and shows the message itself
        return PlainTextResponse(message, status)
    return render("error.html", status, message=message)


def render(template: str, status: int = 200, **values: Any) -> Response:
    page = _environment().get_template(template).render(values, status=status)
    return HTMLResponse(page.encode(errors="replace"), status)


def download(text: str, name: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='', errors='replace')}"}
    return Response(text.encode(errors="replace"), headers=headers, media_type=media_type)


def page_state(history: ManagedHistory, session_id: str = "") -> str:
    """A text that changes whenever a conversation's page would, or without an id whenever any page would.

    A page carries its state, and its script fetches the page again once `current_state` differs. Take the state before
    reading what the page shows, so that no change is missed.
    """
    if session_id:
        facts: object = (history.revision(session_id), history.conversation(session_id).continued_in)
    else:
        facts = (history.revision(), history.recent(limit=1).stored, date.today())
    return f"{hash((facts, history.notices())):x}"


def current_state(request: Request, history: ManagedHistory) -> Response:
    try:
        return PlainTextResponse(page_state(history, request.query_params.get("c", "")))
    except NotFoundError:
        return PlainTextResponse("gone")


def local_date(time: datetime) -> date:
    return time.astimezone().date()


def _excerpt_address(excerpt: Excerpt, conversation: Conversation) -> str:
    words = dict.fromkeys(excerpt.text[start:end].lower() for start, end in excerpt.highlights)
    return address("c", conversation.id, agent=excerpt.agent, m=excerpt.number, mark=list(words)[:_MAX_MARKED_WORDS])


def _excerpt_text(excerpt: Excerpt, is_whole: bool) -> Markup:
    """Unless it is shown whole, only its first lines are, so it starts near its first marked word."""
    first = excerpt.highlights[0][0] if excerpt.highlights and not is_whole else 0
    cut = excerpt.text.find(" ", first - _LEAD_IN_CHARS // 2, first) + 1 if first > _LEAD_IN_CHARS else 0
    marks = [(start - cut, end - cut) for start, end in excerpt.highlights]
    text = "…" * bool(cut) + html.marked(excerpt.text[cut:], marks)
    return _without_markdown(text) if excerpt.role in CLAUDES_WORDS else text


def _without_markdown(line: str) -> Markup:
    return Markup(_CODE.sub(r"<code>\1</code>", _MARKDOWN.sub(r"\1", escape(line))))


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
        "thousands": "{:,}".format,
        "rounded": stats.rounded,
        "last_part": last_part,
        "project_name": lists.project_name,
        "states": lists.states,
        "remarks": hits.remarks,
        "without_markdown": _without_markdown,
        "excerpt_text": _excerpt_text,
        "excerpt_address": _excerpt_address,
    }
    templates.globals = templates.globals | {"address": address, "our_command": cache(our_command)}
    return templates
