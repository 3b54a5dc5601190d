"""The page of totals: over time, and by project, model and branch."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any, cast

from starlette.requests import Request
from starlette.responses import Response

from history_mcp.core.errors import InputError
from history_mcp.core.results import Stats, StatsRow
from history_mcp.core.text import quoted
from history_mcp.library.history import ManagedHistory
from history_mcp.views.stats import stats_remarks
from history_mcp.web import charts
from history_mcp.web.lists import shortest_names
from history_mcp.web.pages import page_state, render

_COUNTS = {
    "conversations": "Conversations",
    "prompts": "Prompts",
    "commits": "Commits",
    "pull_requests": "Pull requests",
}
_TOKENS = {
    "output": "Output tokens",
    "input": "Input tokens",
    "cache_write": "Cache writes",
    "cache_read": "Cache reads",
}
_MEASURES = _COUNTS | _TOKENS
_PERIODS = ("day", "week", "month")
_FILTERS = ("project", "branch", "since", "until", "source")
_MOST_BARS = 400


def page(request: Request, history: ManagedHistory) -> Response:
    """`measure` is what the charts show, and `by` is the period of a bar."""
    state = page_state(history)
    form = {name: request.query_params.get(name, "").strip() for name in ("measure", "by", *_FILTERS)}
    measure = _one_of("measure", form["measure"] or "prompts", tuple(_MEASURES))
    filters: dict[str, Any] = {name: form[name] for name in _FILTERS if form[name]}

    def stats_by(grouping: Any) -> Stats:
        return history.stats(by=grouping, **filters)

    over_time = stats_by(_one_of("by", form["by"], _PERIODS)) if form["by"] else _in_few_bars(stats_by)
    projects = history.projects()
    return render(
        "totals.html",
        state=state,
        form=form,
        measures=_MEASURES,
        measure=measure,
        measured=_measured,
        largest_first=lambda rows: sorted(rows, key=lambda row: _measured(row, measure) or 0, reverse=True),
        periods=_PERIODS,
        over_time=over_time,
        bars=_bars(over_time, measure),
        tables=[stats_by("branch" if form["project"] else "project"), stats_by("model")],
        remarks=stats_remarks(over_time),
        projects=projects,
        names=shortest_names(projects),
    )


def _measured(row: StatsRow, measure: str) -> int | None:
    """None for tokens that were not recorded."""
    value: int | None = getattr(row.tokens, measure, None) if measure in _TOKENS else getattr(row, measure)
    return value


def _in_few_bars(stats_by: Callable[[str], Stats]) -> Stats:
    daily = stats_by("day")
    period = charts.period_for(_first_day(daily.rows[0]), _first_day(daily.rows[-1])) if daily.rows else "day"
    return daily if period == "day" else stats_by("week" if period == "week" else "month")


def _bars(stats: Stats, measure: str) -> list[charts.Bar]:
    """A bar for each period, the empty ones too."""
    latest = date.today() + timedelta(days=1)  # a clock can be wrong
    values = {day: _measured(row, measure) for row in stats.rows if (day := _first_day(row)) <= latest}
    if not values:
        return []
    spans = charts.spans(min(values), max(values), cast(charts.Period, stats.by))[-_MOST_BARS:]
    return [charts.Bar(first, last, values.get(first, 0)) for first, last in spans]


def _first_day(row: StatsRow) -> date:
    """A month's key has no day."""
    return date.fromisoformat(f"{row.key}-01"[:10])


def _one_of(name: str, given: str, choices: tuple[str, ...]) -> str:
    if given not in choices:
        raise InputError(f"{name} cannot be {quoted(given, 40)}; the choices are {', '.join(choices)}.")
    return given
