"""The lists of conversations by time: the recent ones on home, and one day's digest."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import date
from heapq import nsmallest
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from history_mcp.core.results import Project
from history_mcp.library.history import ManagedHistory
from history_mcp.web import charts
from history_mcp.web.addresses import number, parse_date
from history_mcp.web.pages import page_state, render

_RECENT, _DIGESTS = 30, 50  # on a page
_NEARBY_DAYS = 11
_NO_LIMIT = 1 << 40


def recent_values(request: Request, history: ManagedHistory) -> dict[str, Any]:
    """What recent.html is drawn from. `through` is the calendar's last day."""
    project, through = (request.query_params.get(name, "") for name in ("project", "through"))
    paging, is_oldest_first = _paging(request), request.query_params.get("sort") == "oldest"
    return {
        "recent": history.recent(project=project, limit=_RECENT, oldest_first=is_oldest_first, **paging),
        "automated": paging["automated"],
        "page_size": _RECENT,
        "calendar": charts.calendar(_activity(history, project), parse_date(through) if through else None),
    }


def digest(request: Request, history: ManagedHistory) -> Response:
    day, project = parse_date(request.path_params["day"]), request.query_params.get("project", "")
    state, paging = page_state(history), _paging(request)
    recent = history.recent(project=project, since=str(day), until=str(day), detail=True, limit=_DIGESTS, **paging)
    days = _activity(history, project)
    calendar = charts.calendar(days)
    if calendar and day < calendar.weeks[0][0].date:
        calendar = charts.calendar(days, day)
    return render(
        "day.html",
        state=state,
        day=day,
        project=project,
        recent=recent,
        names=shortest_names(history.projects()),
        automated=paging["automated"],
        calendar=calendar,
        before=max((each for each in days if each < day), default=None),
        after=min((each for each in days if each > day), default=None),
        nearby=sorted(nsmallest(_NEARBY_DAYS, days.items(), key=lambda item: abs(item[0] - day)), reverse=True),
    )


def _activity(history: ManagedHistory, project: str) -> Counter[date]:
    everything = history.recent(project=project, limit=_NO_LIMIT, automated=False).conversations
    return charts.activity(history, (listed.conversation for listed in everything))


def _paging(request: Request) -> dict[str, Any]:
    return {"offset": number(request, "offset"), "automated": bool(number(request, "automated"))}


def shortest_names(projects: Iterable[Project]) -> dict[str, str]:
    """By a project's path, its last part, with the rarest folder above it where others have that name too."""
    parts = {each.path: re.split(r"[/\\]", each.path.rstrip("/\\")) for each in projects}
    pairs = Counter((each[-1], folder) for each in parts.values() for folder in {*each[:-1], None})

    def shorten(*folders: str) -> str:
        *above, last = folders
        if pairs[last, None] == 1 or not above:
            return last
        rarest = min(above, key=lambda folder: pairs[last, folder])
        return f"{rarest}/{'' if rarest == above[-1] else '…/'}{last}"

    names = {path: shorten(*each) for path, each in parts.items()}
    uses = Counter(names.values())
    return {path: name if name and uses[name] == 1 else path for path, name in names.items()}
