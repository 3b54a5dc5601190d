"""The text of a search with `group="message"`."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from history_mcp.core.text import counted, minute, one_line, quoted
from history_mcp.search.results import Excerpt, Hit, SearchResult
from history_mcp.views.fitting import abridge
from history_mcp.views.lists import NO_HISTORY, notes
from history_mcp.views.transcript import marks, speaker

# A page always holds as many messages as were asked for. The largest is below what Claude Code passes on whole.
_PAGE_CHARS, _CHARS_A_MESSAGE = 12_000, 400
_NARROWEST_TEXT = 80
_EDIT_CHARS = 400
_ORDERS = {"relevance": "best first", "newest": "newest first", "oldest": "oldest first"}


class MessageEntry(NamedTuple):
    heading: str
    excerpt: Excerpt
    reason: str  # a line on the request that an edit answered; empty if the entry above has the same


def render_messages(result: SearchResult) -> str:
    entries = list(message_entries(result))
    head = [messages_heading(result), *notes(result.notices)]
    foot = [f"Next page: offset={offset}." if (offset := next_messages(result)) else "That is all."] if entries else []
    fixed = [*head, *foot, *(f"{entry.heading}: {entry.reason}  " for entry in entries)]
    room = max(_PAGE_CHARS, _CHARS_A_MESSAGE * len(entries)) - sum(len(line) + 1 for line in fixed)
    sizes = [min(len(entry.excerpt.text), _longest(entry.excerpt, room)) for entry in entries]
    # The short messages are whole, and the long ones share what is left.
    width = bisect_left(range(max(room, 0)), True, key=lambda width: sum(min(size, width) for size in sizes) > room) - 1
    lines = [line for entry in entries for line in entry_lines(entry, max(width, _NARROWEST_TEXT))]
    return "\n".join([*head, *lines, *foot])


def messages_heading(result: SearchResult) -> str:
    """The total, and which part of it the page holds."""
    request = result.request
    if not result.stored:
        return NO_HISTORY
    respelt = "".join(f" Searched for {quoted(new)}, not {quoted(old)}." for old, new in result.corrections.items())
    if not result.total:
        missing = f" Not found: {', '.join(map(quoted, result.missing[:8]))}." if result.missing else ""
        if request.query.strip():
            return f"0 messages have all of these words.{missing} Try fewer words or filters.{respelt}"
        return "0 messages pass the filters. Try fewer."
    if not result.hits:
        return f"{counted(result.total, 'message')}; use an offset below {result.total}."
    order = _ORDERS["newest" if request.sort == "relevance" and not request.query.strip() else request.sort]
    part = f"; here are {result.hits[0].rank} to {result.hits[-1].rank}" if len(result.hits) < result.total else ""
    return f"{counted(result.total, 'message')}, {order}{part}.{respelt}"


def next_messages(result: SearchResult) -> int:
    """The offset of the next page; 0 after the last."""
    return result.hits[-1].rank if result.hits and result.hits[-1].rank < result.total else 0


def message_entries(result: SearchResult) -> Iterator[MessageEntry]:
    last_reason = None
    for hit in result.hits:
        excerpt, *reasons = hit.excerpts
        if excerpt.action == "edit" and not excerpt.highlights:  # the heading names the project
            excerpt = replace(excerpt, text=excerpt.text.removeprefix(f"{hit.conversation.project}/"))
        place = " · ".join([one_line(hit.short_id, 200), minute(hit.time), one_line(hit.project, 100)])
        here = " (this conversation)" if hit.is_current else ""
        reason = "".join(f"   for {_label(each, hit)}: {each.text}" for each in reasons)
        is_repeated = (hit.short_id, reason) == last_reason
        last_reason = hit.short_id, reason
        yield MessageEntry(
            f"{hit.rank}. {place}{here} · {_label(excerpt, hit)}", excerpt, "" if is_repeated else reason
        )


def entry_lines(entry: MessageEntry, width: int) -> list[str]:
    return [f"{entry.heading}: {entry_text(entry.excerpt, width)}", *filter(None, [entry.reason])]


def entry_text(excerpt: Excerpt, width: int) -> str:
    """A message that is longer than `width` keeps the stretches around its matches, or else its start and its end."""
    places = [start for start, _ in excerpt.highlights] or ([0] if excerpt.action == "edit" else [])
    return abridge(excerpt.text, _longest(excerpt, width), places).text


def _longest(excerpt: Excerpt, width: int) -> int:
    """The start of an edit is enough to tell what it was."""
    return min(width, _EDIT_CHARS) if excerpt.action == "edit" else width


def _label(excerpt: Excerpt, hit: Hit) -> str:
    remarks = [f'agent="{one_line(excerpt.agent, 80)}"'] * bool(excerpt.agent) + marks(excerpt)
    label = f"#{excerpt.number} {speaker(excerpt, hit.conversation.source)}"
    return f"{label} ({', '.join(remarks)})" if remarks else label
