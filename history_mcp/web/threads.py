"""The thread that a request names, and windows of its rows.

A page holds only a window, and no folded text, so that its cost does not grow with the conversation.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import islice, takewhile
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from history_mcp.core.errors import NotFoundError
from history_mcp.core.model import Conversation, Message, Role, Thread, is_plan
from history_mcp.core.text import counted, quoted
from history_mcp.library.history import ManagedHistory
from history_mcp.views.blocks import Block
from history_mcp.views.files import place
from history_mcp.views.rows import MAX_RESULT_DISTANCE, SPOKEN, Row, awaited_key, result_key, rows
from history_mcp.views.transcript import with_threads
from history_mcp.web.addresses import address, number
from history_mcp.web.pages import render

_FIRST_WINDOW, _WINDOW, _LARGEST_WINDOW = 24, 60, 600  # messages
_LEAD_IN = 6  # messages above the one that was asked for
_WINDOW_CHARS = 20_000  # of text that is not folded
_MAX_MARKS = 20


class Window(NamedTuple):
    """The rows that begin within a range of message numbers."""

    rows: list[Row | Thread]
    first: int
    last: int
    has_earlier: bool


class ThreadReader:
    """A conversation's main thread, or the subagent's that `agent` names. The templates know it as `reader`.

    In the address, `m` is a message that is linked to, and each `mark` is a word to point out there.
    """

    def __init__(self, request: Request, history: ManagedHistory) -> None:
        self._history = history
        self.revision = history.revision(request.path_params["id"])  # first, so that no later change is missed
        self.conversation = history.conversation(request.path_params["id"])
        self.threads = history.threads(self.conversation.id)
        self.agent = request.query_params.get("agent", "")
        self.thread = next((each for each in self.threads if each.agent == self.agent), None)
        if self.agent and not self.thread:
            raise NotFoundError(f"This conversation has no subagent {quoted(self.agent)}; open it without one.")
        self.count = (self.thread or self.conversation).message_count
        self.linked = number(request, "m")
        self._marks = request.query_params.getlist("mark")[:_MAX_MARKS]
        self._page = number(request, "page")

    def address(self, route: str, agent: str = "", **values: Any) -> str:
        return address(route, self.conversation.id, agent=agent, **values)

    def file_address(self, edit: Block) -> str:
        """The page of the file as an edit left it."""
        return address("file", path=edit.path, at=place(self.conversation.id, self.agent, edit.message.number))

    def render(self, template: str, **values: Any) -> Response:
        return render(template, reader=self, conversation=self.conversation, **values)

    def walk(self, start: int, **options: Any) -> Iterator[Message]:
        return self._history.messages(self.conversation.id, self.agent, start=start, **options)

    def row(self, wanted: int) -> Row:
        """The row that shows a message."""
        message = next(self.walk(wanted), None)
        if not message or message.number != wanted:
            raise NotFoundError(f"There is no message {wanted} here, among {counted(self.count, 'message')}.")
        drawn = rows([*self._calls_before([message]), message, *self._results_after([message])])
        return next(row for row in drawn if isinstance(row, Row) and message in row.messages)

    def first_since(self, moment: datetime) -> int:
        """The number of the first message at or after a time."""
        return 1 + bisect_left(range(1, self.count), moment, key=lambda at: next(self.walk(at)).time)

    def around(self, wanted: int) -> Window:
        """The window that shows a message, or the next one if there is none with that number."""
        message = next(self.walk(min(wanted, self.count)), None)
        if not message:
            return self._window([])
        start = self.row(message.number).message.number if result_key(message) else message.number
        after = _take(self.walk(start + 1), _FIRST_WINDOW - min(start, _LEAD_IN))
        before = _take(self.walk(start, backwards=True), max(_FIRST_WINDOW - len(after), _LEAD_IN))
        return self._window([*reversed(before), *after])

    def before(self, end: int) -> Window:
        return self._window(_take(self.walk(end - 1, backwards=True), _WINDOW)[::-1])

    def starting(self, first: int) -> Window:
        return self._window(_take(self.walk(first), _WINDOW))

    def between(self, first: int, last: int) -> Window:
        messages = list(islice(takewhile(lambda each: each.number <= last, self.walk(first)), _LARGEST_WINDOW))
        return self._window(messages) if messages else self.around(first)

    def is_linked(self, row: Row) -> bool:
        return any(each.number == self.linked for each in row.messages)

    def page_of(self, row: Row, index: int) -> int:
        """Which page of a very long block to show: the one that was asked for, or the first with a marked word."""
        pages = row.blocks[index].pages
        if self._page or not (self._marks and self.is_linked(row)):
            return min(self._page, len(pages) - 1)
        marked = re.compile("|".join(map(re.escape, self._marks)), re.IGNORECASE)
        return next((at for at, page in enumerate(pages) if marked.search(page)), 0)

    def plan_links(self, plan: Message) -> list[tuple[str, Conversation, str]]:
        """Words, conversation and address: where a plan was carried out, or where a handed one was made."""
        if self.agent:
            return []
        if plan.call:
            later = self._carried_out.get(plan.number, [])
            return [("Carried out in", each, address("c", each.id)) for each in later]
        return [
            ("Planned in", earlier, address("c", earlier.id, m=self._last_plan(earlier, plan.time)))
            for earlier in self.continues
            if plan == self._handed_plan(self.conversation)
        ]

    @cached_property
    def continues(self) -> list[Conversation]:
        return self._known(filter(None, [self.conversation.continues]))

    @cached_property
    def continued_in(self) -> list[Conversation]:
        return self._known(self.conversation.continued_in)

    @cached_property
    def _carried_out(self) -> dict[int, list[Conversation]]:
        """The conversations that were handed each of this one's plans, by the plan's number."""
        found: dict[int, list[Conversation]] = {}
        for later in self.continued_in:
            if handed := self._handed_plan(later):
                found.setdefault(self._last_plan(self.conversation, handed.time), []).append(later)
        return found

    def _handed_plan(self, conversation: Conversation) -> Message | None:
        """The plan that a conversation began with."""
        first = next(self._history.messages(conversation.id, roles=[Role.RECAP, Role.ASSISTANT]), None)
        return first if first and is_plan(first) and not first.call else None

    def _last_plan(self, conversation: Conversation, until: datetime) -> int:
        """The number of the last plan that a conversation proposed up to a time, or 0."""
        recaps = self._history.messages(conversation.id, roles=[Role.RECAP])
        return max((each.number for each in recaps if is_plan(each) and each.call and each.time <= until), default=0)

    def _known(self, ids: Iterable[str]) -> list[Conversation]:
        """A linked conversation may have been forgotten."""
        found = []
        for each in ids:
            with suppress(NotFoundError):
                found.append(self._history.conversation(each))
        return found

    def _window(self, messages: list[Message]) -> Window:
        """A row is drawn the same in every window, since its result is looked for beyond the window's end."""
        threads = [] if self.thread else self.threads
        if not messages:
            return Window([] if self.count else [*threads], self.count + 1, self.count, has_earlier=False)
        first, last = messages[0].number, messages[-1].number
        previous = next(self.walk(first - 1, backwards=True), None)
        if previous:
            threads = [each for each in threads if each.started >= previous.time]
        if last < self.count:
            threads = [each for each in threads if each.started < messages[-1].time]
        items = [*self._calls_before(messages), *with_threads(messages, threads), *self._results_after(messages)]
        drawn = [row for row in rows(items) if isinstance(row, Thread) or first <= row.message.number <= last]
        return Window(drawn, first, last, has_earlier=previous is not None)

    def _calls_before(self, messages: list[Message]) -> list[Message]:
        """The messages before these, back to the earliest call whose result is among them."""
        missing = set(map(result_key, messages)) - set(map(awaited_key, messages))
        return list(_until_paired(self.walk(messages[0].number - 1, backwards=True), missing, awaited_key))[::-1]

    def _results_after(self, messages: list[Message]) -> list[Message]:
        """The messages after these, up to the last result of a call that is among them."""
        last_steps = list(takewhile(lambda each: each.role not in SPOKEN, reversed(messages)))
        missing = set(map(awaited_key, last_steps)) - set(map(result_key, last_steps))
        return list(_until_paired(self.walk(messages[-1].number + 1), missing, result_key))


def _until_paired(messages: Iterable[Message], missing: set[str], key: Callable[[Message], str]) -> Iterator[Message]:
    nearby = takewhile(lambda each: each.role not in SPOKEN, islice(messages, MAX_RESULT_DISTANCE))
    missing = missing - {""}
    while missing and (message := next(nearby, None)):
        missing.discard(key(message))
        yield message


def _take(messages: Iterable[Message], count: int) -> list[Message]:
    """So many messages, or fewer if they are long."""
    taken, chars = [], 0
    for message in islice(messages, count):
        taken.append(message)
        chars += 0 if Row(message).is_step else len(message.text)
        if chars > _WINDOW_CHARS:
            break
    return taken
