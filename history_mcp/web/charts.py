"""When things happened: the calendar of activity, and charts of bars over time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import date, timedelta
from functools import lru_cache
from itertools import pairwise
from math import ceil, sqrt
from typing import Literal, NamedTuple

from history_mcp.core.model import Conversation, Role
from history_mcp.library.history import ManagedHistory
from history_mcp.web.pages import local_date

Period = Literal["day", "week", "month", "year"]

_WEEKS = 53
_SHADES = 4
_MIN_BARS, _MAX_BARS = 14, 62
_DAY = timedelta(days=1)


class Day(NamedTuple):
    date: date
    conversations: int
    shade: int


class Calendar(NamedTuple):
    weeks: list[list[Day]]  # each from Monday
    earlier: date | None  # the last active day before them
    later: date | None  # the last day of the year of weeks that follows


class Bar(NamedTuple):
    first: date
    last: date
    value: int | None  # None if it was not recorded


def activity(history: ManagedHistory, conversations: Iterable[Conversation]) -> Counter[date]:
    """How many conversations were active on each day."""
    days: Counter[date] = Counter()
    for each in conversations:
        first, last = local_date(each.started), local_date(each.ended)
        between = _prompt_days(history, each.id, each.message_count) if last - first > _DAY else ()
        days.update({first, last, *between})
    return Counter({day: count for day, count in days.items() if day <= date.today() + _DAY})  # a clock can be wrong


def calendar(days: Counter[date], through: date | None = None) -> Calendar | None:
    """The year of weeks that ends with a day, or with the latest activity."""
    if not days:
        return None
    latest, busiest = max(days), max(days.values())
    through = min(max(through or latest, min(days)), latest)
    monday = max(through.toordinal() - through.weekday() - 7 * (_WEEKS - 1), 1)
    dates = map(date.fromordinal, range(monday, monday + 7 * _WEEKS))
    cells = [Day(day, days[day], ceil(_SHADES * sqrt(days[day] / busiest))) for day in dates]
    return Calendar(
        [cells[start : start + 7] for start in range(0, len(cells), 7)],
        max((day for day in days if day < cells[0].date), default=None),
        cells[-1].date + timedelta(weeks=_WEEKS) if cells[-1].date < latest else None,
    )


def mention_bars(mention_days: Iterable[Collection[date]]) -> list[Bar]:
    """How many conversations have a mention in each period, given each conversation's days."""
    latest = date.today() + _DAY  # a clock can be wrong
    conversations = [[day for day in days if day <= latest] for days in mention_days]
    every_day = {day for days in conversations for day in days}
    if not every_day:
        return []
    first, last = min(every_day), max(every_day)
    periods = spans(first, last, period_for(first, last))
    starts = [start for start, _ in periods]
    counts = Counter(place for days in conversations for place in {bisect_right(starts, day) - 1 for day in days})
    return [Bar(start, end, counts[place]) for place, (start, end) in enumerate(periods)]


def period_for(first: date, last: date) -> Period:
    """The shortest period that covers a range of days in few enough bars."""
    lengths: dict[Period, int] = {"day": 1, "week": 7, "month": 30}
    return next((period for period, days in lengths.items() if (last - first).days < days * _MAX_BARS), "year")


def spans(first: date, last: date, period: Period) -> list[tuple[date, date]]:
    """The first and last day of each period that a range touches. A few days get a margin, so that bars stay slim."""
    if period == "day":
        days = (last - first).days + 1
        margin = max(_MIN_BARS - days, 0) // 2
        starts = [first + step * _DAY for step in range(-margin, days + margin + 1)]
    elif period == "week":
        monday = first - first.weekday() * _DAY
        starts = [monday + timedelta(weeks=step) for step in range((last - monday).days // 7 + 2)]
    elif period == "month":
        months = range(12 * first.year + first.month - 1, 12 * last.year + last.month + 1)
        starts = [date(month // 12, month % 12 + 1, 1) for month in months]
    else:
        starts = [date(year, 1, 1) for year in range(first.year, last.year + 2)]
    return [(start, following - _DAY) for start, following in pairwise(starts)]


@lru_cache(maxsize=20_000)
def _prompt_days(history: ManagedHistory, session_id: str, _message_count: int) -> frozenset[date]:
    """The count is part of the key, so that a conversation is read again when it has grown."""
    return frozenset(local_date(prompt.time) for prompt in history.messages(session_id, roles=[Role.USER]))
