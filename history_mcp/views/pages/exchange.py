"""The page around one message. That message gets its characters first, and the others share what is left."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from operator import attrgetter

from history_mcp.core.model import PROMPTS, TOOL_TEXT, Message, Role
from history_mcp.core.pages import Exchange, OpenThread, Page
from history_mcp.core.text import minute
from history_mcp.views.fitting import Stretch, abridge, fit, indented
from history_mcp.views.pages.cursor import Cursor
from history_mcp.views.pages.writer import PageWriter
from history_mcp.views.transcript import brief, thread_line, with_threads

EXCHANGE_CHARS = 7900
_NEIGHBOUR_CHARS = 1200
_CONTEXT_CHARS = 400  # of the reply before the exchange, and of the prompt after it
_SMALLEST_SHARE = 110
_LINE_OVERHEAD = len("\n…\n")  # any line may need a mark of omission before it
_MOST_THREADS, _CHARS_A_THREAD = 4, 1500
_NUMBER = attrgetter("number")

Places = Callable[[str], Sequence[int]]  # where in a text a query matches, the best place first


def render_exchange(opened: OpenThread, at: Cursor, exchange: Exchange, places: Places) -> Page:
    at, target = replace(at, max_chars=min(at.max_chars, EXCHANGE_CHARS)), exchange.target
    page = PageWriter(opened, at.max_chars, wanted=len(indented(target.text[: at.max_chars])) + _SMALLEST_SHARE)
    layout = _Layout(page, exchange, at.include_tools, places)
    layout.add_target()
    times = [each.time for each in (*exchange.essentials, *exchange.before, *exchange.after)]
    threads = [each for each in opened.children if min(times) <= each.started <= max(times)]
    threads.sort(key=lambda each: abs(each.started - target.time))
    threads = sorted(threads[: min(_MOST_THREADS, layout.room // _CHARS_A_THREAD)], key=attrgetter("started"))
    layout.room -= sum(len(thread_line(each)) + 1 for each in threads)
    layout.add_essentials()
    layout.add_others(chain.from_iterable(zip_longest(exchange.after, exchange.before)), _NEIGHBOUR_CHARS)
    # A short prompt, such as "the second", means little without the reply before it.
    is_answer = target.role in PROMPTS and len(target.text) < _SMALLEST_SHARE
    layout.add_others(exchange.context, _NEIGHBOUR_CHARS if is_answer else _CONTEXT_CHARS)

    shown, previous = sorted(layout.lines, key=_NUMBER), 0
    for item in with_threads(shown, threads):
        if not isinstance(item, Message):
            page.add(thread_line(item))
            continue
        if previous and layout.skips(previous, item.number):
            page.add("…")
        page.add(layout.lines[item].text, item)
        previous = item.number
    if cut := layout.first_cut():
        message, offset = cut
        named = sum(each.started < message.time for each in opened.children)
        cursor = replace(at.after(message), offset=offset, threads=named)
        return page.finish(f"Abridged. To read on, in full, from #{message.number}:", cursor)
    earlier = f"Earlier: around={shown[0].number - 1}. " if shown[0].number > 1 else ""
    later = f"Later: around={previous + 1}." if previous < opened.message_count else "Nothing follows."
    return page.finish(earlier + later)


class _Layout:
    """The line of each message that is shown, and the room that is left."""

    def __init__(self, page: PageWriter, exchange: Exchange, include_tools: bool, places: Places) -> None:
        self._page, self._exchange, self._include_tools, self._places = page, exchange, include_tools, places
        self.room = page.room
        self.lines: dict[Message, Stretch] = {}

    def add_target(self) -> None:
        """Whole, if the page can hold it. If not, as much as leaves a few words for the other essentials."""
        target, *others = self._exchange.essentials
        line = self._line(target, self.room)
        if line.end < len(target.text):
            line = self._line(target, self.room - min(self.room // 2, 3 * _SMALLEST_SHARE * len(others)))
        self._add(target, line)

    def add_essentials(self) -> None:
        """The short ones take what they need, and the long ones share the rest."""
        exchange = self._exchange
        waiting = sorted(exchange.essentials[1:][: self.room // _SMALLEST_SHARE], key=lambda each: len(each.text))
        kept_back = min(self.room // 8, 100 * len(exchange.before + exchange.after)) if self.room > 2000 else 0
        for done, message in enumerate(waiting):
            self._add(message, self._line(message, (self.room - kept_back) // (len(waiting) - done)))

    def add_others(self, messages: Iterable[Message | None], most: int) -> None:
        for each in filter(None, messages):
            is_folded = each.role in TOOL_TEXT and not self._include_tools
            if each in self.lines or (is_folded and each.role is Role.OUTPUT):
                continue
            if self.room < _SMALLEST_SHARE:
                return
            line = Stretch(brief(each), len(each.text)) if is_folded else self._line(each, min(most, self.room))
            if len(line.text) + _LINE_OVERHEAD > self.room:
                return
            self._add(each, line)

    def skips(self, after: int, before: int) -> bool:
        """Whether something that a transcript would show lies between two numbers."""
        near = () if self._include_tools else self._exchange.before + self._exchange.after
        return before - after - 1 > sum(each.role is Role.OUTPUT and after < each.number < before for each in near)

    def first_cut(self) -> tuple[Message, int] | None:
        """From the target on, the first message in or after which something is left out, and where its text goes on."""
        last, end = self._exchange.target, self._exchange.end
        for each in sorted((each for each in self.lines if last.number <= each.number <= end), key=_NUMBER):
            if self.skips(last.number, each.number):
                return last, 0
            if self.lines[each].end < len(each.text):
                return each, max(self.lines[each].end, 1)
            last = each
        return (last, 0) if self.skips(last.number, end + 1) else None

    def _add(self, message: Message, line: Stretch) -> None:
        self.lines[message] = line
        self.room -= len(line.text) + _LINE_OVERHEAD

    def _line(self, message: Message, share: int) -> Stretch:
        is_target = message is self._exchange.target
        label = self._page.label(message, minute(message.time) if message.role in PROMPTS or is_target else "")
        label = label[: share // 2] if len(label) > share - 20 else label
        room = share - len(label) - _LINE_OVERHEAD
        stretch = fit(message.text, 0, room)
        if stretch.end < len(message.text):
            places = self._places(message.text)
            # The cursor reads on from where the target stops. An output is different: its result is at its end.
            is_unbroken = is_target and not places and message.role not in (Role.OUTPUT, Role.ERROR)
            stretch = abridge(message.text, room, [0] if is_unbroken else places)
        return Stretch(label + stretch.text, stretch.end)
