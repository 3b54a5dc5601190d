"""From get_conversation's arguments to its page: what is selected, and which view renders it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from history_mcp.core.errors import InputError
from history_mcp.core.model import Conversation, Thread
from history_mcp.core.pages import MIN_PAGE_CHARS, PAGE_CHARS, Page
from history_mcp.library.pages.selector import ThreadSelector
from history_mcp.library.requests import ReadRequest
from history_mcp.views.pages.cursor import START_AGAIN, Cursor, Mode, agent_hash, short_hash, stale_cursor
from history_mcp.views.pages.exchange import render_exchange
from history_mcp.views.pages.paging import render_matches, render_outline, render_whole

_LONGEST_CARRIED_QUERY = 120  # bytes


def page_size(asked: int | None, default: int = PAGE_CHARS) -> int:
    """Raises InputError."""
    if asked and asked < MIN_PAGE_CHARS:
        raise InputError(f"A page cannot be that small; give maxChars of {MIN_PAGE_CHARS} to {PAGE_CHARS}.")
    return min(asked or default, PAGE_CHARS)


def read_page(request: ReadRequest, select: Callable[[str], ThreadSelector]) -> Page:
    """`select` opens the conversation's thread of that subagent, or with an empty name its main thread."""
    selector = select((request.agent or "").strip())
    opened = selector.opened
    if is_continued := bool((request.cursor or "").strip()):
        at = _given_cursor(request, opened.conversation, opened.agent)
    else:
        at = Cursor(_mode(request), bool(request.include_tools), PAGE_CHARS, agent_hash(opened.agent))
    if at.agent != agent_hash(opened.agent):
        selector = select(_agent_of(at, opened.threads))
        opened = selector.opened
    at = replace(at, max_chars=page_size(request.max_chars, at.max_chars))

    if at.mode is Mode.QUERY:
        return _read_matches(selector, at, request)
    if request.around is not None and at.mode is Mode.WHOLE and not is_continued:
        places = partial(selector.places_of, request.words) if request.words else lambda _: ()
        return render_exchange(opened, at, selector.exchange(request.around), places)
    last_shown = at.verify(next(selector.walk(at.place), None)) if at.place else None
    if at.mode is Mode.OUTLINE:
        return render_outline(opened, at, selector.outline(at.place + 1))
    return render_whole(opened, at, last_shown, selector.transcript(at.place + 1, include_tools=at.include_tools))


def _mode(request: ReadRequest) -> Mode:
    """An exchange counts as Mode.WHOLE, since its cursor continues into the whole transcript."""
    if request.outline:
        return Mode.OUTLINE
    return Mode.QUERY if request.words and not request.around else Mode.WHOLE


def _given_cursor(request: ReadRequest, conversation: Conversation, agent: str) -> Cursor:
    """Callers may repeat the arguments that a cursor carries, but may not contradict them."""
    at, mode = Cursor.decode(request.cursor or "", conversation), _mode(request)
    other_query = mode is Mode.QUERY and short_hash(request.words) != at.query_hash
    if mode not in (Mode.WHOLE, at.mode) or other_query or (agent and agent_hash(agent) != at.agent):
        raise InputError(
            f"That cursor is from a different reading of this conversation; give it alone, or {START_AGAIN}"
        )
    # The flag may change between the pages of a transcript, whose numbers do not depend on it as a query's matches do.
    if request.include_tools is not None and at.mode is Mode.WHOLE:
        return replace(at, include_tools=request.include_tools)
    return at


def _agent_of(at: Cursor, threads: Sequence[Thread]) -> str:
    for thread in threads:
        if agent_hash(thread.agent) == at.agent:
            return thread.agent
    raise stale_cursor()


def _read_matches(selector: ThreadSelector, at: Cursor, request: ReadRequest) -> Page:
    query = at.query or request.words
    if not query:
        raise InputError("That cursor continues a long query; give the same query with it.")
    matches = selector.matches(query, at.include_tools if at.place else request.include_tools)
    shown = 0
    if at.place:
        last_shown = at.verify(next((each for each in matches.messages if each.id == at.place), None))
        shown = matches.messages.index(last_shown) + 1
    fits = len(query.encode(errors="replace")) <= min(at.max_chars // 16, _LONGEST_CARRIED_QUERY)
    carried = query if fits and query.isprintable() else ""
    at = replace(at, query=carried, query_hash=short_hash(query), include_tools=matches.include_tools)
    return render_matches(selector.opened, at, matches, shown, partial(selector.places_of, query))
