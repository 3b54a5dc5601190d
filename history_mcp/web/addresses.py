"""The reader's addresses: making them, and reading their values."""

import secrets
from datetime import date
from typing import Any
from urllib.parse import quote, urlencode

from starlette.requests import Request

from history_mcp.core.errors import InputError
from history_mcp.core.text import quoted

# A browser sends a cookie to every port of a host, but only for addresses below the cookie's path. So every page lies
# below a path that a server on another port cannot guess. Nothing that a stranger is sent may contain it.
BASE = f"/~{secrets.token_urlsafe(16)}"
_MAX_DIGITS = 12


def address(*path: str, **values: Any) -> str:
    """The address of a page. Values that are empty are left out."""
    query = urlencode({name: value for name, value in values.items() if value}, doseq=True, errors="replace")
    return f"{BASE}/" + "/".join(quote(each, safe="", errors="replace") for each in path) + (query and f"?{query}")


def number(request: Request, name: str) -> int:
    """A whole number in the address, or 0 if it is not given."""
    text = request.query_params.get(name, "").strip().removeprefix("#") or "0"
    if not text.isdecimal() or len(text) > _MAX_DIGITS:
        raise InputError(f"{name} must be a whole number, not {quoted(text)}; mend the address.")
    return int(text)


def parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{quoted(text)} is not a date; write it as 2026-03-14.") from None
