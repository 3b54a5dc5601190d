"""What all pages share: their templates, how an open page learns of a change, and how a failure is shown."""

import logging
from collections.abc import Callable
from datetime import date, datetime
from functools import cache
from typing import Any
from urllib.parse import quote

from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from history_mcp.core.errors import HistoryError, InputError, NotFoundError, describe_bug
from history_mcp.core.paths import last_part
from history_mcp.core.shell import our_command
from history_mcp.core.text import one_line
from history_mcp.library.history import ManagedHistory
from history_mcp.views import hits, html, lists, stats
from history_mcp.web import excerpts
from history_mcp.web.addresses import address

Page = Callable[[Request, ManagedHistory], Response]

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
        "without_markdown": excerpts.without_markdown,
        "excerpt_text": excerpts.excerpt_text,
        "excerpt_address": excerpts.excerpt_address,
    }
    templates.globals = templates.globals | {"address": address, "our_command": cache(our_command)}
    return templates
