"""Conversation ids, short and whole."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from operator import attrgetter
from os.path import commonprefix

from history_mcp.core.errors import NotFoundError
from history_mcp.core.model import Conversation
from history_mcp.core.text import quoted
from history_mcp.search.memo import Latest

SHORT_ID_CHARS = 8
_ID = attrgetter("id")


def _sort_by_id(conversations: Mapping[int, Conversation]) -> list[Conversation]:
    return sorted(conversations.values(), key=_ID)


_by_id = Latest(_sort_by_id, keep=4)  # one call may search both memory and history


def _place(ordered: list[Conversation], id: str) -> tuple[int, int]:
    return bisect_left(ordered, id, key=_ID), bisect_right(ordered, id, key=_ID)


def short_id(conversations: Mapping[int, Conversation], id: str) -> str:
    """The shortest start of an id, of 8 characters or more, that no other conversation shares."""
    ordered = _by_id(conversations)
    before, after = _place(ordered, id)
    neighbours = ordered[max(before - 1, 0) : before] + ordered[after : after + 1]
    shared = max((len(commonprefix([id, other.id])) for other in neighbours), default=0)  # noqa: RUF071
    return id[: max(SHORT_ID_CHARS, shared + 1)]


def with_id_starting(conversations: Mapping[int, Conversation], prefix: str) -> Conversation | None:
    """The conversation whose id starts so, if there is exactly one."""
    ordered = _by_id(conversations)
    start = bisect_left(ordered, prefix, key=_ID)
    found = [each for each in ordered[start : start + 2] if each.id.startswith(prefix)]
    return found[0] if len(found) == 1 or (found and found[0].id == prefix) else None


def find_conversation(conversations: Mapping[int, Conversation], prefix: str) -> Conversation:
    """The one conversation whose id is, or starts with, `prefix`. Raises NotFoundError."""
    prefix = prefix.strip().strip("\"'`").removesuffix(".jsonl")
    if not prefix:
        raise NotFoundError("No conversation id was given; take one from a search or from the recent list.")
    ordered, lowered = _by_id(conversations), prefix.lower()
    found = ordered[slice(*_place(ordered, prefix))] or [
        each for each in ordered if each.id.lower().startswith(lowered)
    ]
    found = [each for each in found if each.id.startswith(prefix)] or found
    found = [each for each in found if len(each.id) == len(prefix)] or found
    if not found:
        raise NotFoundError(
            f"No conversation's id starts with {quoted(prefix)}; take one from a search or from the recent list."
        )
    if len(found) > 1:
        some = ", ".join(quoted(short_id(conversations, each.id)) for each in found[:5])
        raise NotFoundError(f"{len(found)} ids start with {quoted(prefix)}; give more of it, such as {some}.")
    return found[0]
