"""Timestamps as records spell them."""

from datetime import UTC, datetime

_EARLIEST, _LATEST = 86_400_000, 7_258_118_400_000  # 1970-01-02 and 2200-01-01
_SECONDS_BELOW = 10**11


def milliseconds(value: object) -> int:
    """An ISO date, or seconds or milliseconds since the epoch, as the latter; 0 if it is unusable."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value.strip())
        except ValueError:
            return milliseconds(float(value)) if value.replace(".", "", 1).isdecimal() else 0
        time = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000
    elif isinstance(value, int | float):
        time = value * 1000 if value < _SECONDS_BELOW else value
    else:
        return 0
    return round(time) if _EARLIEST <= time < _LATEST else 0
