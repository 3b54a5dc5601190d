"""What goes on over several pages: a whole thread, its outline, or the messages that match a query."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from history_mcp.core.model import PROMPTS, TOOL_TEXT, Message, Thread
from history_mcp.core.pages import OpenThread, Page, QueryMatches, Turn
from history_mcp.core.text import counted, one_line
from history_mcp.views.fitting import abridge, fit, splits_word
from history_mcp.views.pages.cursor import Cursor, message_hash
from history_mcp.views.pages.writer import LAST_LINE_CHARS, PageWriter
from history_mcp.views.transcript import (
    OUTLINE_CHARS,
    Clock,
    brief,
    compaction_line,
    is_dump,
    thread_line,
    with_threads,
)

_MATCH_CHARS = 1500
_DUMP_CHARS = 450  # one stretch of a file is enough to tell whether to read it


def render_whole(opened: OpenThread, at: Cursor, last_shown: Message | None, following: Iterable[Message]) -> Page:
    """`last_shown` is the message that the cursor names, which the page before may have left unfinished."""
    page = PageWriter(opened, at.max_chars, continued=bool(at.place or at.threads))
    clock = Clock()

    def unfinished(offset: int = 0) -> Page:
        reached = f"{'Partway through' if offset else 'Shown through'} #{at.place}"
        last_line = f"{reached} of {max(opened.message_count, at.place)}. Next page:"
        return page.finish(last_line, replace(at, offset=offset))

    if last_shown and at.offset and (rest := _write(page, last_shown, at.offset, f"#{at.place} continued: ")):
        return unfinished(rest)
    for item in with_threads(following, opened.children[at.threads :]):
        if isinstance(item, Thread):
            if not page.offer(thread_line(item)):
                return unfinished()
            at = replace(at, threads=at.threads + 1)
            continue
        if item.role in TOOL_TEXT and not at.include_tools:
            rest = 0 if page.offer(brief(item), item) else None
        else:
            rest = _write(page, item, 0, page.label(item, clock.stamp(item.time) if item.role in PROMPTS else ""))
        if rest is None:
            return unfinished()
        at = at.after(item)
        if rest:
            return unfinished(rest)
    if not opened.message_count:
        return page.finish("Only its subagents were recorded; read one with agent.")
    return page.finish(f"End of the {'subagent' if opened.thread else 'conversation'}.")


def render_outline(opened: OpenThread, at: Cursor, turns: Iterable[Turn]) -> Page:
    page = PageWriter(opened, at.max_chars, continued=bool(at.place))
    clock = Clock()
    closings: list[Message] = []
    for prompt, closing, compactions in turns:
        lines = {each.number - 0.5: compaction_line(each) for each in compactions}
        lines[prompt.number] = page.label(prompt, clock.stamp(prompt.time)) + one_line(prompt.text, OUTLINE_CHARS)
        if closing:
            lines[closing.number] = f"   {page.label(closing)}{one_line(closing.text, OUTLINE_CHARS)}"
        if not page.offer("\n".join(lines[place] for place in sorted(lines)), prompt):
            return replace(page.finish("More prompts follow:", at), outcomes=tuple(closings))
        at = at.after(prompt)
        closings += [closing] if closing else []
    if not at.place:
        return page.finish("It holds no prompts; leave outline out to read what there is.")
    return replace(page.finish("End of the outline. Read an exchange with around=N."), outcomes=tuple(closings))


def render_matches(
    opened: OpenThread, at: Cursor, matches: QueryMatches, shown: int, places: Callable[[str], Sequence[int]]
) -> Page:
    """`shown` counts the matches on earlier pages. `places` says where in a text it matches, the best place first."""
    last_line_chars = LAST_LINE_CHARS + len(at.query.encode()) * 4 // 3
    page = PageWriter(opened, at.max_chars, last_line_chars=last_line_chars, continued=bool(at.place))
    clock, total = Clock(), len(matches.messages)
    # A few matches may each be long; many are better seen side by side.
    share = page.capacity // 3 // max(total, 1)
    for done, message in enumerate(matches.messages[shown:], shown):
        label = page.label(message, clock.stamp(message.time))
        most = max(share, _DUMP_CHARS if is_dump(message) else _MATCH_CHARS)
        room = max(min(most, page.capacity - len(label)), 40)
        stretch = fit(message.text, 0, room)
        if stretch.end < len(message.text):
            stretch = abridge(message.text, room, places(message.text))
        if not page.offer(label + stretch.text, message):
            ending = ":" if at.query else "; give the same query and"
            return page.finish(f"{done:,} of {total:,} matches shown{ending}", at)
        at = replace(at, place=message.id, anchor=message_hash(message))
    return page.finish(_matches_summary(matches))


def _matches_summary(matches: QueryMatches) -> str:
    if matches.messages:
        more = f" {matches.more_in_tools:,} more in tool text (includeTools)." if matches.more_in_tools else ""
        return f"{counted(len(matches.messages), 'matching message')}.{more} Read an exchange with around=N."
    if matches.more_in_tools:
        return f"No match in its prompts or replies. {matches.more_in_tools:,} in tool text (includeTools)."
    return "No match in its prompts, replies or tool text. Try other words, or outline."


def _write(page: PageWriter, message: Message, offset: int, label: str) -> int | None:
    """Put a message on the page. Gives where its text goes on, 0 if it is all there, and None if none of it is."""
    room = page.room - len(label)
    if room < 1 and not page.is_blank:
        return None
    stretch = fit(message.text, offset, room)
    finished = stretch.end == len(message.text)
    if not finished and not page.is_blank and (room < page.capacity // 4 or splits_word(message.text, stretch.end)):
        return None
    page.add(label + stretch.text, message)
    return 0 if finished else stretch.end
