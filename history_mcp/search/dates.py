"""Dates as people write them: in `since` and `until`, and as a time phrase inside a query. All in local time."""

import re
from datetime import MAXYEAR, UTC, datetime, timedelta
from typing import NamedTuple

from history_mcp.core.errors import InputError
from history_mcp.core.text import in_local_zone, quoted

_MONTH_NAMES = "january february march april may june july august september october november december"
_DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 9)} | {"sept": 9}
_WEEKDAYS = {name[:size]: n for n, name in enumerate(_DAY_NAMES.split()) for size in (3, 9)}
_NUMBER_NAMES = "one two three four five six seven eight nine ten eleven twelve"
_COUNTS = {name: n for n, name in enumerate(_NUMBER_NAMES.split(), 1)} | {
    "a": 1,
    "an": 1,
    "a couple of": 2,
    "a couple": 2,
    "a few": 3,
    "few": 3,
    "several": 4,
}
_UNITS = {
    spelling: spellings[0]
    for spellings in (
        ("minute", "minutes", "min", "mins"),
        ("hour", "hours", "h", "hr", "hrs"),
        ("day", "days", "d"),
        ("week", "weeks", "w", "wk", "wks"),
        ("month", "months", "mo", "mos"),
        ("year", "years", "y", "yr", "yrs"),
    )
    for spelling in spellings
}
_TODAY = ("today", "earlier today", "this morning", "this afternoon", "this evening", "tonight")
_COUNT = rf"\d{{1,5}}|{'|'.join(_COUNTS)}"
_LENGTH = re.compile(rf"(?:(?:the )?(?:last|past) |-)?({_COUNT}) ?([a-z]+)( ago)?")
_MONTH = _MONTH_NAMES.replace(" ", "|")
_ANY_MONTH = rf"(?:{'|'.join(_MONTHS)})"  # also abbreviated
_DAY = r"(?:the\ )?\d\d?(?:st|nd|rd|th)?"
_DAY_AND_MONTH = rf"{_DAY}\.?\ (?:of\ )?{_ANY_MONTH}|{_ANY_MONTH}\.?\ {_DAY}"
_WEEKDAY = _DAY_NAMES.replace(" ", "|")
_TIME_PHRASE = re.compile(
    rf"""(?<![\w./-])(?:(?:back|from|in|on|during|around|about|over|within)\ ){{0,2}}(
        {"|".join(map(re.escape, _TODAY))} | yesterday | last\ night
      | (?:the\ )?(?:last|past|this)\ (?:weekend|week|month|year|{_WEEKDAY})
      | (?:the\ )?(?:last|past)\ (?:{_COUNT.replace(" ", "[ ]")})\ (?:hour|day|week|month|year)s
      | (?:{_COUNT.replace(" ", "[ ]")})\ (?:hour|day|week|month|year)s?\ ago
      | (?:{_DAY_AND_MONTH}|{_ANY_MONTH}),?\ 20\d\d
      | (?:(?<=in\ )|(?<=on\ )|(?<=from\ )|(?<=during\ )|(?<=around\ )|last\ )(?:{_DAY_AND_MONTH}|{_MONTH})
      | (?<=on\ )(?:{_WEEKDAY})(?:,?\ (?:{_DAY_AND_MONTH})(?:,?\ 20\d\d)?)?
      | (?:(?<=in\ )|(?<=on\ ))20\d\d(?:-\d\d){{0,2}}
    )(?:'s)?(?![\w/(-]|\.\w)""",
    re.VERBOSE | re.IGNORECASE,
)
_EXAMPLES = "write it like 30d, yesterday, 2026-03 or 2026-03-04"


class AmbiguousDateError(InputError):
    """Its day and month could be either way round."""


class TimeSpan(NamedTuple):
    """From `start` up to, but without, `end`. The two are equal for an instant."""

    start: datetime
    end: datetime


class TimePhrase(NamedTuple):
    """Words of a query that name a time, and where in the query they stand."""

    span: TimeSpan
    start: int
    end: int


def parse_range(
    since: str | None, until: str | None, now: datetime | None = None
) -> tuple[datetime | None, datetime | None]:
    """The first and last instant that pass, both inclusive and with a time zone. Raises InputError."""
    first = last = None
    if since and since.strip():
        first = parse_span("since", since, now).start
    if until and until.strip():
        span = parse_span("until", until, now)
        last = max(span.start, span.end - timedelta(microseconds=1))
    if first and last and first > last:
        raise InputError(f"since ({quoted(since or '')}) is later than until ({quoted(until or '')}); swap them.")
    return first, last


def find_time_phrase(query: str, now: datetime | None = None) -> TimePhrase | None:
    """The first phrase such as "last week" or "in March" in a query whose words are one space apart."""
    for found in _TIME_PHRASE.finditer(query):
        try:
            return TimePhrase(_span(found[1], now), *found.span())
        except (ValueError, OverflowError):
            continue
    return None


def parse_span(name: str, text: str, now: datetime | None = None) -> TimeSpan:
    """The time that the argument `name` gives. Raises InputError."""
    try:
        return _span(text, now)
    except InputError as error:
        raise type(error)(f"{name} {quoted(text)} {error}") from None
    except (ValueError, OverflowError, OSError):
        raise InputError(f"{name} {quoted(text)} is not a date; {_EXAMPLES}.") from None


def _span(text: str, now: datetime | None) -> TimeSpan:
    # Calendar arithmetic is done on the wall clock, so that days stay whole across a change to summer time.
    clock = (now or datetime.now(UTC)).astimezone().replace(tzinfo=None)
    words = " ".join(re.sub("[\u2010-\u2015\u2212]", "-", text).strip().strip("\"'“”").lower().split())
    span = _relative(words, clock) or _numeric(words) or _spelled(words, clock)
    return TimeSpan(in_local_zone(span.start), in_local_zone(span.end))


def _relative(words: str, now: datetime) -> TimeSpan | None:
    if words == "now":
        return TimeSpan(now, now)
    if words in _TODAY:
        return _whole("day", now)
    if words in ("yesterday", "last night"):
        return _whole("day", _moved(now, "day", -1))
    which, _, name = words.removeprefix("the ").rpartition(" ")
    if which in ("", "last", "this", "past") and (name in _WEEKDAYS or name == "weekend"):
        back = (now.weekday() - _WEEKDAYS.get(name, 5)) % 7 or (7 if which in ("last", "past") else 0)
        start = _whole("day", _moved(now, "day", -back)).start
        return TimeSpan(start, _moved(start, "day", 2 if name == "weekend" else 1))
    if name in _UNITS and (which == "past" or (which == "last" and words.startswith("the "))):
        return TimeSpan(_moved(now, _UNITS[name], -1), now)
    if name in _UNITS and which in ("this", "last"):
        return _whole(_UNITS[name], _moved(now, _UNITS[name], -(which == "last")))
    if not (length := _LENGTH.fullmatch(words)):
        return None
    if length[2] == "m":
        raise InputError(f"may be minutes or months; write {length[1]}min or {length[1]}mo.")
    if not (unit := _UNITS.get(length[2])):
        return None
    then = _moved(now, unit, -(_COUNTS.get(length[1]) or int(length[1])))
    if length[3] and unit not in ("minute", "hour"):
        return _whole("day", then)
    return TimeSpan(then, now if words.startswith(("the", "last", "past")) else then)


def _numeric(words: str) -> TimeSpan | None:
    words = re.sub(r" (\d\d:\d\d:\d\d) (\d{4})\b", r" \2 \1", words)  # git writes the year after the time
    if re.fullmatch(r"\d{10}|\d{13}", words):
        instant = datetime.fromtimestamp(int(words[:10]), UTC)
        return TimeSpan(instant, instant + timedelta(seconds=1))
    if timed := re.fullmatch(
        r"(.+?)(?:t|,? | at )(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[+-][\d:]+)?", words
    ):
        day = (_numeric(timed[1]) or _spelled(timed[1], datetime.now())).start
        hour = int(timed[2]) % 12 + 12 * (timed[5] == "pm") if timed[5] else int(timed[2])
        zone = "Z" if timed[6] in ("z", "utc", "gmt") else timed[6] or ""
        instant = datetime.fromisoformat(f"{day.date()}T{hour:02}:{timed[3]}{timed[4] or ''}{zone}")
        return TimeSpan(instant, instant + timedelta(seconds=1 if timed[4] else 60))
    if re.fullmatch(r"\d{8}|\d{4}-w\d\d", words):
        return _whole("week" if "w" in words else "day", datetime.fromisoformat(words.upper()))
    parts = re.split(r"[-/. 年月日]+", words.rstrip(".年月日"))
    if len(parts) > 3 or not all(part.isdecimal() and len(part) <= 4 for part in parts):
        return None
    if len(parts[0]) != 4:
        if len(parts[-1]) != 4:
            raise InputError(f"has no four-digit year; {_EXAMPLES}.")
        parts.reverse()
        if len(parts) == 3:
            month, day_of_month = sorted(map(int, parts[1:]))
            if month != day_of_month and day_of_month <= 12:
                either = f"{parts[0]}-{month:02}-{day_of_month:02} or {parts[0]}-{day_of_month:02}-{month:02}"
                raise AmbiguousDateError(f"is ambiguous; write {either}.")
            parts[1:] = str(month), str(day_of_month)
    year, month, day_of_month = [*map(int, parts), 1, 1][:3]
    return _whole(("year", "month", "day")[len(parts) - 1], datetime(year, month, day_of_month))


def _spelled(words: str, now: datetime) -> TimeSpan:
    """A date with its month in letters. Without a year it is the latest one that has begun."""
    parts = re.findall(r"[^\W\d]+|\d+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", words))
    parts = [part for part in parts if part not in _WEEKDAYS and part not in ("of", "the", "last")]
    (month,) = (_MONTHS[part] for part in parts if part in _MONTHS)
    numbers = [part for part in parts if part not in _MONTHS]
    years = [int(number) for number in numbers if len(number) == 4]
    days = [int(number) for number in numbers if len(number) != 4]
    if len(years) > 1 or len(days) > 1:
        raise ValueError(words)
    day = days[0] if days else 1
    is_ahead = (month, day) > (now.month, now.day) or (month == now.month and words.startswith("last"))
    return _whole("day" if days else "month", datetime(years[0] if years else now.year - is_ahead, month, day))


def _whole(unit: str, within: datetime) -> TimeSpan:
    """The calendar unit that an instant lies in."""
    start = within.replace(second=0, microsecond=0)
    if unit != "minute":
        start = start.replace(minute=0, hour=start.hour if unit == "hour" else 0)
    if unit == "week":
        start -= timedelta(days=start.weekday())
    elif unit in ("month", "year"):
        start = start.replace(day=1, month=1 if unit == "year" else start.month)
    return TimeSpan(start, _moved(start, unit, 1) if start.year < MAXYEAR else datetime.max)


def _moved(instant: datetime, unit: str, count: int) -> datetime:
    if unit not in ("month", "year"):
        return instant + timedelta(**{f"{unit}s": count})
    year, month = divmod(instant.year * 12 + instant.month - 1 + count * (12 if unit == "year" else 1), 12)
    next_month = datetime(year + (month == 11), (month + 1) % 12 + 1, 1)
    return instant.replace(year=year, month=month + 1, day=min(instant.day, (next_month - timedelta(days=1)).day))
