"""What goes on over pages: a whole thread, its outline, or the messages that match a query."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from history_mcp.core.model import TOOL_TEXT, Message, Role, Thread
from history_mcp.core.text import counted, one_line
from history_mcp.library.pages.cursor import Cursor, message_mark, stale
from history_mcp.library.pages.page import Page, PageWriter, ThreadView
from history_mcp.views.fitting import abridge, fit, splits_word
from history_mcp.views.transcript import OUTLINE_CHARS, PROMPTS, Clock, brief, thread_line, with_threads

MATCH_CHARS = 1500
# The longest words that end a page, and a cursor whose numbers are at their largest.
_LAST_LINE_CHARS = 125
_FETCH = 50


@dataclass(frozen=True)
class Matches:
    """What a query found in a conversation."""

    ids: Sequence[int]  # in the order to show them
    spots: Callable[[str], Sequence[int]]  # where in a text it matches, the best place first
    more_in_tools: int = 0


def read_whole(view: ThreadView, at: Cursor) -> Page:
    page = PageWriter(view, at.max_chars, _LAST_LINE_CHARS, continued=bool(at.place or at.threads))
    clock = Clock()
    if at.place:
        last = at.verify(view.message(at.place))
        if at.offset and (rest := _write(page, last, at.offset, f"#{last.number} continued: ")):
            return _unfinished(page, view, replace(at, offset=rest))
    roles = None if at.include_tools else set(Role) - {Role.OUTPUT}
    shown, named = None, at.threads

    def so_far(offset: int = 0) -> Cursor:
        return replace(_after(at, shown), offset=offset, threads=named)

    for item in with_threads(view.walk(at.place + 1, roles=roles), view.children[named:]):
        if isinstance(item, Thread):
            if not page.offer(thread_line(item)):
                return _unfinished(page, view, so_far())
            named += 1
        elif item.role in TOOL_TEXT and not at.include_tools:
            if not page.offer(brief(item), item):
                return _unfinished(page, view, so_far())
            shown = item
        else:
            rest = _write(page, item, 0, view.label(item, clock.stamp(item.time) if item.role in PROMPTS else ""))
            shown = shown if rest is None else item
            if rest != 0:
                return _unfinished(page, view, so_far(rest or 0))
    if not view.message_count:
        return page.finish("Only its subagents were recorded; read one with agent.")
    return page.finish(f"End of the {'subagent' if view.thread else 'conversation'}.")


def read_outline(view: ThreadView, at: Cursor) -> Page:
    page = PageWriter(view, at.max_chars, _LAST_LINE_CHARS, continued=bool(at.place))
    if at.place:
        at.verify(view.message(at.place))
    clock, shown = Clock(), None
    outcomes: list[Message] = []
    for prompt, outcome in _turns(view, at.place + 1):
        lines = [view.label(prompt, clock.stamp(prompt.time)) + one_line(prompt.text, OUTLINE_CHARS)]
        lines += [f"   {view.label(outcome)}{one_line(outcome.text, OUTLINE_CHARS)}"] if outcome else []
        if not page.offer("\n".join(lines), prompt):
            return replace(page.finish("More prompts follow:", _after(at, shown)), outcomes=tuple(outcomes))
        shown = prompt
        outcomes += [outcome] if outcome else []
    if not shown and not at.place:
        return page.finish("It holds no prompts; leave outline out to read what there is.")
    return replace(page.finish("End of the outline. Read an exchange with around=N."), outcomes=tuple(outcomes))


def _turns(view: ThreadView, start: int) -> Iterator[tuple[Message, Message | None]]:
    """Each prompt with the last reply or plan before the next. A conversation may also open with a plan or a recap."""
    prompt, outcome = None, None
    for message in view.walk(start, roles=[*PROMPTS, Role.ASSISTANT, Role.RECAP]):
        if message.role in PROMPTS or (message.role is Role.RECAP and message.number == 1):
            if prompt:
                yield prompt, outcome
            prompt, outcome = message, None
        elif message.role is Role.ASSISTANT or message.action == "plan":
            outcome = message
    if prompt:
        yield prompt, outcome


def read_matches(view: ThreadView, at: Cursor, matches: Matches) -> Page:
    page = PageWriter(view, at.max_chars, _LAST_LINE_CHARS + len(at.query.encode()) * 4 // 3, continued=bool(at.place))
    done = 0
    if at.place:
        if at.place not in matches.ids:
            raise stale()
        at.verify(view.storage.messages([at.place]).get(at.place))
        done = matches.ids.index(at.place) + 1
    clock = Clock()
    # A few matches may each be long; many are better seen side by side.
    share = max(MATCH_CHARS, page.capacity // 3 // max(len(matches.ids), 1))
    for message in _fetch(view, matches.ids[done:]):
        start = view.label(message, clock.stamp(message.time))
        room = max(min(share, page.capacity - len(start)), 40)
        stretch = fit(message.text, 0, room)
        if stretch.end < len(message.text):
            stretch = abridge(message.text, room, matches.spots(message.text))
        if not page.offer(start + stretch.text, message):
            again = "" if at.query else "; give the same query and"
            return page.finish(f"{done:,} of {len(matches.ids):,} matches shown{again or ':'}", at)
        at, done = replace(at, place=message.id, anchor=message_mark(message)), done + 1
    return page.finish(_matches_summary(matches, at.include_tools))


def _matches_summary(matches: Matches, include_tools: bool) -> str:
    more = f" {matches.more_in_tools:,} more in tool text (includeTools)." if matches.more_in_tools else ""
    if matches.ids:
        return f"{counted(len(matches.ids), 'matching message')}.{more} Read an exchange with around=N."
    searched = "prompts, replies or tool text" if include_tools else "prompts or replies"
    return f"No match in its {searched}.{more.replace(' more', '') or ' Try other words, or outline.'}"


def _write(page: PageWriter, message: Message, offset: int, start: str) -> int | None:
    """Put a message on the page. Gives where its text goes on, 0 if it is all there, and None if none of it is."""
    room = page.room - len(start)
    if room < 1 and not page.is_blank:
        return None
    stretch = fit(message.text, offset, room)
    finished = stretch.end == len(message.text)
    if not finished and not page.is_blank and (room < page.capacity // 4 or splits_word(message.text, stretch.end)):
        return None
    page.add(start + stretch.text, message)
    return 0 if finished else stretch.end


def _after(at: Cursor, message: Message | None) -> Cursor:
    return replace(at, place=message.number, anchor=message_mark(message)) if message else at


def _unfinished(page: PageWriter, view: ThreadView, at: Cursor) -> Page:
    reached = f"{'Partway through' if at.offset else 'Shown through'} #{at.place}"
    return page.finish(f"{reached} of {max(view.message_count, at.place)}. Next page:", at)


def _fetch(view: ThreadView, ids: Sequence[int]) -> Iterator[Message]:
    for start in range(0, len(ids), _FETCH):
        found = view.storage.messages(batch := ids[start : start + _FETCH])
        yield from (found[id] for id in batch if id in found)
