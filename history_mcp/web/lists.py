"""The pages that list conversations: home, a search, and one day's digest."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import date
from heapq import nsmallest
from typing import Any, get_args

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from history_mcp.core.arguments import arguments_of
from history_mcp.core.errors import HistoryError
from history_mcp.core.model import SourceName
from history_mcp.library.history import LocalHistory
from history_mcp.search.request import SearchRequest
from history_mcp.sources import format_named
from history_mcp.web import charts
from history_mcp.web.addresses import number, parse_date
from history_mcp.web.pages import is_fetch, local_date, render, status_of

_FILTERS = [each.name for each in arguments_of(SearchRequest) if each.about.in_browser]
_FLAGS = {"replies": "include_assistant", "tools": "include_tools"}
_KINDS = {
    "prompt": "Your prompts",
    "reply": "Replies",
    "command": "Commands",
    "edit": "Edits",
    "error": "Errors",
    "plan": "Plans",
    "declined": "What you declined",
}
_RECENT, _DIGESTS = 30, 50  # on a page
_NEARBY = 11
_ALL = 1 << 40
_LAST_WORD = re.compile(r"(?:^|\s)(\w{2,64})\Z")


def home_or_search(request: Request, history: LocalHistory) -> Response:
    """One page, whose script swaps the part below the box. A project alone narrows home; all else searches."""
    form = {name: request.query_params.get(name, "") for name in ("q", *_FLAGS, *_FILTERS)}
    is_search = any(value.strip() for name, value in form.items() if name not in ("project", "sort", *_FLAGS))
    values: dict[str, Any] = {"form": form, "is_search": is_search, "error": None, "state": ""}
    status = 200
    try:
        values |= _search(request, history, form) if is_search else _home(request, history, form["project"])
    except HistoryError as error:
        values["error"], status = error, status_of(error)
    if is_fetch(request) and is_search:
        return render("results.html", status, **values)
    projects = history.projects()
    names = _shortest_names(project.path for project in projects)
    sources = {name: format_named(name).label for name in get_args(SourceName)}
    return render("home.html", status, projects=projects, names=names, kinds=_KINDS, sources=sources, **values)


def digest(request: Request, history: LocalHistory) -> Response:
    day, project = parse_date(request.path_params["day"]), request.query_params.get("project", "")
    recent = history.recent(
        project=project, since=str(day), until=str(day), detail=True, limit=_DIGESTS, **_paging(request)
    )
    days = _activity(history, project)
    calendar = charts.calendar(days)
    if calendar and day < calendar.weeks[0][0].date:
        calendar = charts.calendar(days, day)
    return render(
        "day.html",
        day=day,
        project=project,
        recent=recent,
        automated=_paging(request)["automated"],
        calendar=calendar,
        before=max((each for each in days if each < day), default=None),
        after=min((each for each in days if each > day), default=None),
        nearby=sorted(nsmallest(_NEARBY, days.items(), key=lambda item: abs(item[0] - day)), reverse=True),
    )


def ping(_: Request, history: LocalHistory) -> Response:
    """Tells an open tab that it is still let in."""
    return PlainTextResponse(_state(history))


def _home(request: Request, history: LocalHistory, project: str) -> dict[str, Any]:
    through = request.query_params.get("through")
    paging = _paging(request)
    return {
        "state": _state(history),
        "recent": history.recent(project=project, limit=_RECENT, **paging),
        "automated": paging["automated"],
        "page_size": _RECENT,
        "calendar": charts.calendar(_activity(history, project), parse_date(through) if through else None),
    }


def _search(request: Request, history: LocalHistory, form: dict[str, str]) -> dict[str, Any]:
    arguments: dict[str, Any] = {name: form[name] for name in _FILTERS if form[name].strip()}
    arguments |= {argument: True for name, argument in _FLAGS.items() if form[name]}
    arguments["offset"] = number(request, "offset")
    result, begun = history.search(form["q"], **arguments), ""
    # A last word that is found nowhere may be one that is still being typed.
    if (last := _LAST_WORD.search(form["q"][-66:])) and last[1].lower() in map(str.lower, result.missing):
        completed = history.search(form["q"] + "*", **arguments)
        if len(completed.missing) < len(result.missing):
            result, begun = completed, last[1]
    bars = charts.bars(map(local_date, result.timeline))
    return {"result": result, "begun": begun, "bars": bars, "state": "" if result.hits else _state(history)}


def _state(history: LocalHistory) -> str:
    """Changes when a conversation begins or grows. A page that carries it is drawn again then."""
    recent = history.recent(limit=1)
    return f"{recent.total} {[each.conversation.message_count for each in recent.conversations]} {len(recent.notices)}"


def _activity(history: LocalHistory, project: str) -> Counter[date]:
    everything = history.recent(project=project, limit=_ALL, automated=False).conversations
    return charts.activity(history, (listed.conversation for listed in everything))


def _paging(request: Request) -> dict[str, Any]:
    return {"offset": number(request, "offset"), "automated": bool(number(request, "automated"))}


def _shortest_names(paths: Iterable[str]) -> dict[str, str]:
    """Each path's last part, with the rarest folder above it where others have that name too."""
    parts = {path: re.split(r"[/\\]", path.rstrip("/\\")) for path in paths}
    pairs = Counter((each[-1], folder) for each in parts.values() for folder in {*each[:-1], None})

    def shorten(*folders: str) -> str:
        *above, last = folders
        if pairs[last, None] == 1 or not above:
            return last
        telling = min(above, key=lambda folder: pairs[last, folder])
        return f"{telling}/{'' if telling == above[-1] else '…/'}{last}"

    names = {path: shorten(*each) for path, each in parts.items()}
    uses = Counter(names.values())
    return {path: name if name and uses[name] == 1 else path for path, name in names.items()}
