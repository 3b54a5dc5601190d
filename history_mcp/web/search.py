"""The page with the search box: home, until the form holds something to search for."""

from datetime import date
from typing import Any, NamedTuple, get_args

from starlette.requests import Request
from starlette.responses import Response

from history_mcp.core.arguments import arguments_of
from history_mcp.core.errors import HistoryError
from history_mcp.core.model import SourceName
from history_mcp.library.history import ManagedHistory
from history_mcp.search.request import SearchRequest
from history_mcp.sources import format_named
from history_mcp.web import charts
from history_mcp.web.addresses import number, parse_date
from history_mcp.web.lists import recent_values, shortest_names
from history_mcp.web.pages import page_state, render, status_of

_ARGUMENTS = [each for each in arguments_of(SearchRequest) if each.about.in_browser]
_FLAGS = {"replies": "include_assistant", "tools": "include_tools"}
_ALSO_ON_HOME = ("project", "sort", *_FLAGS)
_KINDS = {
    "prompt": "Your prompts",
    "reply": "Replies",
    "command": "Commands",
    "edit": "Edits",
    "error": "Errors",
    "plan": "Plans",
    "declined": "What you declined",
}


class Field(NamedTuple):
    """How an argument of a search looks in the form. With options it is a list, and else a text box."""

    label: str
    hint: str  # an example to type, or the name of the list's blank option
    options: dict[str, str] | None = None


def home_or_results(request: Request, history: ManagedHistory) -> Response:
    """With `part`, a search's answer leaves out the form, which the page has already."""
    names = ("q", *(each.name for each in _ARGUMENTS), *_FLAGS, "days")
    form = {name: request.query_params.get(name, "") for name in names}
    is_search = any(value.strip() for name, value in form.items() if name not in _ALSO_ON_HOME)
    values: dict[str, Any] = {"form": form, "is_search": is_search, "error": None, "state": page_state(history)}
    projects = history.projects()
    values["names"] = project_names = shortest_names(projects)
    status = 200
    try:
        values |= _result_values(request, history, form) if is_search else recent_values(request, history)
    except HistoryError as error:
        values["error"], status = error, status_of(error)
    if is_search and number(request, "part"):
        return render("results.html", status, **values)
    return render("home.html", status, projects=projects, fields=_fields(project_names), **values)


def _result_values(request: Request, history: ManagedHistory, form: dict[str, str]) -> dict[str, Any]:
    arguments: dict[str, Any] = {each.name: form[each.name] for each in _ARGUMENTS if form[each.name].strip()}
    arguments |= {argument: True for name, argument in _FLAGS.items() if form[name]}
    days = _chosen_days(form["days"])
    arguments |= {"offset": number(request, "offset"), "during": days, "by_day": True}
    result = history.search(form["q"], typing=True, **arguments)
    if result.completed and result.completed in (word.rstrip("*") for word in result.missing):
        result = history.search(form["q"], **arguments)  # no word starts so: it is misspelled, and not unfinished
    values = {"result": result, "days": days, "bars": charts.mention_bars(result.mention_days)}
    # Results do not reorder themselves under the person's eyes, unless the index is still being built.
    return values | ({"state": ""} if result.hits and not result.is_provisional else {})


def _chosen_days(text: str) -> tuple[date, date] | None:
    """The range that was chosen in the chart, written as `2026-03-09..2026-03-15`."""
    if not text.strip():
        return None
    first, _, last = text.partition("..")
    one, other = parse_date(first), parse_date(last or first)
    return min(one, other), max(one, other)


def _fields(project_names: dict[str, str]) -> dict[str, Field]:
    """A field for each argument that a search declares for the browser."""
    known = {
        "kind": Field("Kind", "Any message", _KINDS),
        "project": Field("Project", "All projects", project_names),
        "since": Field("Since", "30d"),
        "until": Field("Until", "2026-03-14"),
        "branch": Field("Branch", "main"),
        "file": Field("File or folder", "src/cart.py"),
        "sort": Field("Order", "Best match first", {"newest": "Newest first", "oldest": "Oldest first"}),
        "source": Field("Source", "Any agent", {name: format_named(name).label for name in get_args(SourceName)}),
    }
    return {each.name: known.get(each.name, Field(each.name.capitalize(), "")) for each in _ARGUMENTS}
