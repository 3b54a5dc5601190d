"""A conversation's page, and the parts that its script asks for.

A page holds only a window of messages, and no folded text, so that its cost does not grow with the conversation.
"""

import re
import shlex
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import partial
from itertools import islice
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from history_mcp.core.arguments import check_texts
from history_mcp.core.errors import InputError, NotFoundError
from history_mcp.core.model import TOOL_TEXT, Conversation, Message, Role, Thread
from history_mcp.core.settings import APP_NAME
from history_mcp.core.text import clean, counted, quoted
from history_mcp.library.history import LocalHistory
from history_mcp.sources import format_named
from history_mcp.views.export import Document, as_markdown
from history_mcp.views.html import Row, as_html, rows
from history_mcp.views.markdown import MAX_MARKDOWN_CHARS
from history_mcp.views.transcript import resume_arguments, resume_command, with_threads
from history_mcp.web.addresses import address, number, parse_date
from history_mcp.web.pages import render

_FIRST_WINDOW, _WINDOW = 24, 60  # messages
_LEAD_IN = 6  # messages above the one that was asked for
_WINDOW_CHARS = 20_000  # of text that is not folded
_SLACK = 40  # further messages, to keep a call with its result
_MAX_FOUND = 2000
_EXPORTS = {"html": (as_html, "text/html"), "md": (as_markdown, "text/markdown")}


@dataclass(frozen=True)
class Window:
    rows: list[Row | Thread]
    first: int
    last: int
    resume: int  # where to draw from when the thread grows: a call that still waits for its result, or what follows


class Reading:
    """The thread that a request names. The templates know it as `reader`."""

    part_chars = MAX_MARKDOWN_CHARS  # of a very long message, which is shown a part at a time

    def __init__(self, request: Request, history: LocalHistory) -> None:
        self._history = history
        self.conversation = history.conversation(request.path_params["id"])
        self.threads = history.threads(self.conversation.id)
        self.agent = request.query_params.get("agent", "")
        self.thread = next((each for each in self.threads if each.agent == self.agent), None)
        if self.agent and not self.thread:
            raise NotFoundError(f"This conversation has no subagent {quoted(self.agent)}; open it without one.")
        self.count = (self.thread or self.conversation).message_count

    def address(self, route: str, agent: str = "", **values: Any) -> str:
        return address(route, self.conversation.id, agent=agent, **values)

    def walk(self, start: int, **options: Any) -> Iterator[Message]:
        return self._history.messages(self.conversation.id, self.agent, start=start, **options)

    def message(self, wanted: int) -> Message:
        found = next(self.walk(wanted), None)
        if not found or found.number != wanted:
            raise NotFoundError(f"There is no message {wanted} here, among {counted(self.count, 'message')}.")
        return found

    def first_since(self, moment: datetime) -> int:
        """The number of the first message at or after a time."""
        return 1 + bisect_left(range(1, self.count), moment, key=lambda at: next(self.walk(at)).time)

    def around(self, wanted: int) -> Window:
        after = _take(self.walk(wanted + 1), _FIRST_WINDOW - min(wanted, _LEAD_IN))
        before = _take(self.walk(wanted, backwards=True), max(_FIRST_WINDOW - len(after), _LEAD_IN))
        return self.window([*reversed(before), *after])

    def window(self, messages: list[Message]) -> Window:
        first, last = (messages[0].number, messages[-1].number) if messages else (self.count + 1, self.count)
        threads = [] if self.thread else self.threads
        if threads and first > 1 and (before := next(self.walk(first - 1, backwards=True), None)):
            threads = [each for each in threads if each.started >= before.time]
        if messages and last < self.count:
            threads = [each for each in threads if each.started < messages[-1].time]
        drawn = list(rows(with_threads(messages, threads)))
        return Window(drawn, first, last, _first_unanswered(drawn) or last + 1)

    def render(self, template: str, **values: Any) -> Response:
        return render(template, reader=self, conversation=self.conversation, **values)


def page(request: Request, history: LocalHistory) -> Response:
    """`m` is a link to a message, and `at` is where the person had scrolled to. `mark` gives words to point out."""
    reading = Reading(request, history)
    conversation, wanted = reading.conversation, number(request, "m")
    parts = {}
    if wanted:
        text = clean(reading.message(wanted).text)
        marks = (next(_places(text, word), 0) for word in request.query_params.getlist("mark")[:20])
        parts[wanted] = max(marks, default=0) // reading.part_chars
    place = number(request, "at") or wanted
    if not place and (day := request.query_params.get("day")):
        place = reading.first_since(datetime.combine(max(parse_date(day), date(1971, 1, 1)), time()).astimezone())
    place = min(place or 1, reading.count)
    return reading.render(
        "conversation.html",
        place=place,
        window=reading.around(place),
        resume=_resume_line(conversation),
        parts=parts,
        find=request.query_params.get("find", ""),
        files=history.files_edited(conversation.id),
        continues=_known(history, filter(None, [conversation.continues])),
        continued_in=_known(history, conversation.continued_in),
        notices=history.notices(),
    )


def more_rows(request: Request, history: LocalHistory) -> Response:
    """The window `around` a number, `before` or `from` one, or `beside` a subagent's start.

    Nothing, while the thread still has `seen` messages.
    """
    reading = Reading(request, history)
    if "seen" in request.query_params and number(request, "seen") == reading.count:
        return Response(status_code=204)
    if wanted := number(request, "around"):
        window = reading.around(min(wanted, reading.count))
    elif beside := next((each for each in reading.threads if each.agent == request.query_params.get("beside")), None):
        window = reading.around(reading.first_since(beside.started))
    elif before := number(request, "before"):
        window = reading.window(_take(reading.walk(before - 1, backwards=True), _WINDOW)[::-1])
    else:
        window = reading.window(_take(reading.walk(number(request, "from")), _WINDOW))
    return reading.render("rows.html", window=window, parts={})


def body(request: Request, history: LocalHistory) -> Response:
    """What the row of message `m` holds when it is unfolded, with one `part` of that message if it is very long."""
    reading, wanted = Reading(request, history), number(request, "m")
    message = reading.message(wanted)
    others = islice(reading.walk(wanted, backwards=message.role is not Role.CALL), _WINDOW + _SLACK)
    linked = (each for each in others if each.call == message.call and each.role in TOOL_TEXT and each != message)
    pair = [message, *islice(linked, 1 if message.call and message.role in TOOL_TEXT else 0)]
    (row, *_) = rows(sorted(pair, key=lambda each: each.number))
    return reading.render("body.html", row=row, parts={wanted: number(request, "part")})


def text(request: Request, history: LocalHistory) -> Response:
    return PlainTextResponse(clean(Reading(request, history).message(number(request, "m")).text))


def outline(request: Request, history: LocalHistory) -> Response:
    reading = Reading(request, history)
    return reading.render("outline.html", prompts=reading.walk(1, roles=[Role.TASK if reading.thread else Role.USER]))


def find(request: Request, history: LocalHistory) -> Response:
    """Each place that has the text, in any case: its thread, its message, the part of that, and which it is there."""
    reading, wanted = Reading(request, history), request.query_params.get("q", "")
    check_texts(find=wanted)

    def found() -> Iterator[tuple[str, int, int, int]]:
        for agent in [reading.agent] if reading.thread else ["", *(each.agent for each in reading.threads)]:
            for message in history.messages(reading.conversation.id, agent):
                seen: dict[int, int] = {}
                for place in _places(clean(message.text), wanted):
                    part = place // reading.part_chars
                    seen[part] = seen.get(part, -1) + 1
                    yield agent, message.number, part, seen[part]

    places = list(islice(found(), _MAX_FOUND + 1)) if wanted.strip() else []
    return JSONResponse({"places": places[:_MAX_FOUND], "more": len(places) > _MAX_FOUND})


def export(request: Request, history: LocalHistory) -> Response:
    reading, kind = Reading(request, history), request.query_params.get("format", "html")
    if kind not in _EXPORTS:
        raise InputError(f"There is no format {quoted(kind)}; use {' or '.join(_EXPORTS)}.")
    (write, media_type), conversation = _EXPORTS[kind], reading.conversation
    document = Document(conversation, reading.threads, partial(history.messages, conversation.id))
    name = "-".join(re.findall(r"[a-z0-9]+", f"{conversation.title[:50]} {conversation.id[:8]}".lower()))
    headers = {"Content-Disposition": f'attachment; filename="{name or "conversation"}.{kind}"'}
    return Response("".join(write(document)).encode(errors="replace"), headers=headers, media_type=media_type)


def _take(messages: Iterable[Message], count: int) -> list[Message]:
    """About so many, forwards or backwards; fewer if they are long."""
    taken: list[Message] = []
    chars, unpaired = 0, set[str]()
    for message in messages:
        if len(taken) >= count + _SLACK or ((len(taken) >= count or chars > _WINDOW_CHARS) and not unpaired):
            break
        taken.append(message)
        if not Row(message).is_step:
            chars += len(message.text)
            unpaired.clear()
        elif message.call and message.role in TOOL_TEXT:
            unpaired ^= {message.call}
    return taken


def _first_unanswered(drawn: list[Row | Thread]) -> int:
    """Among the steps that end a window; 0 if there is none."""
    found = 0
    for row in reversed([each for each in drawn if isinstance(each, Row)][-_LEAD_IN:]):
        if not row.is_step:
            break
        if row.message.role is Role.CALL and not (row.result or row.message.outcome):
            found = row.message.number
    return found


def _resume_line(conversation: Conversation) -> str:
    """Empty if no command resumes it; the page then says why."""
    is_imported = len(resume_arguments(conversation)) == 1
    if is_imported or conversation.prompts_only or not (conversation.message_count and conversation.id.isprintable()):
        return ""
    if not conversation.archived:
        return resume_command(conversation)
    return shlex.join([APP_NAME, "resume", conversation.id]) if format_named(conversation.source).rebuilds else ""


def _places(text: str, wanted: str) -> Iterator[int]:
    return (found.start() for found in re.finditer(re.escape(wanted), text, re.IGNORECASE))


def _known(history: LocalHistory, ids: Iterable[str]) -> list[Conversation]:
    """A linked conversation may have been forgotten."""
    found = []
    for each in ids:
        with suppress(NotFoundError):
            found.append(history.conversation(each))
    return found
