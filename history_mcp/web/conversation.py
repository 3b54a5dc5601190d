"""A conversation's page, and the parts of it that its script asks for."""

import re
from datetime import datetime, time

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from history_mcp.core.errors import InputError, NotFoundError
from history_mcp.core.model import Conversation, Role, is_plan
from history_mcp.core.shell import our_command
from history_mcp.core.text import in_local_zone, quoted
from history_mcp.library.exporting import ExportOptions, export_document
from history_mcp.library.history import ManagedHistory
from history_mcp.sources import format_named
from history_mcp.views.blocks import Block
from history_mcp.views.export import as_markdown
from history_mcp.views.html import as_html
from history_mcp.views.rows import Row, rows
from history_mcp.views.transcript import resume_arguments, resume_command
from history_mcp.web.addresses import number, parse_date
from history_mcp.web.pages import download, page_state
from history_mcp.web.threads import ThreadReader, Window

_EXPORTS = {"html": (as_html, "text/html"), "md": (as_markdown, "text/markdown")}


def page(request: Request, history: ManagedHistory) -> Response:
    """It opens at the message `at`, to which the person had scrolled; else at `m`, or where `day` began."""
    state = page_state(history, request.path_params["id"])
    reader = ThreadReader(request, history)
    if reader.linked:
        reader.row(reader.linked)  # raises if there is no such message
    place = number(request, "at") or reader.linked
    if not place and (day := request.query_params.get("day")):
        place = reader.first_since(in_local_zone(datetime.combine(parse_date(day), time())))
    place = min(place or 1, reader.count)
    return reader.render(
        "conversation.html",
        state=state,
        place=place,
        window=_named_window(request, reader) or reader.around(place),
        resume=_resume_line(reader.conversation),
        find=request.query_params.get("find", ""),
        files=history.files_edited(reader.conversation.id),
        notices=history.notices(),
    )


def window(request: Request, history: ManagedHistory) -> Response:
    reader = ThreadReader(request, history)
    return reader.render("rows.html", window=_named_window(request, reader) or reader.starting(1))


def body(request: Request, history: ManagedHistory) -> Response:
    """What the row of message `m` holds when it is unfolded; or one `page` of one very long `block` of it."""
    reader = ThreadReader(request, history)
    row = reader.row(reader.linked)
    return reader.render("body.html", row=row, block=_named_block(request, row))


def text(request: Request, history: ManagedHistory) -> Response:
    """What Copy gives for the row of message `m`, or for one `block` of it."""
    reader = ThreadReader(request, history)
    row = reader.row(reader.linked)
    block = _named_block(request, row)
    return PlainTextResponse("\n\n".join(each.text for each in ([block] if block else row.copied)))


def outline(request: Request, history: ManagedHistory) -> Response:
    """The prompts, the plans and the compactions."""
    reader = ThreadReader(request, history)
    prompt = Role.TASK if reader.thread else Role.USER
    found = (row.message for row in rows(reader.walk(1, roles=[prompt, Role.RECAP])) if isinstance(row, Row))
    listed = {each.number: each for each in found if each.role is prompt or is_plan(each)}
    listed |= {at: next(reader.walk(at)) for at in history.compactions(reader.conversation.id, reader.agent)}
    return reader.render("outline.html", listed=[listed[at] for at in sorted(listed)])


def handoff(request: Request, history: ManagedHistory) -> Response:
    return PlainTextResponse(history.read(request.path_params["id"], handoff=True).text)


def export(request: Request, history: ManagedHistory) -> Response:
    kind = request.query_params.get("format", "html")
    if kind not in _EXPORTS:
        raise InputError(f"There is no format {quoted(kind)}; use {' or '.join(_EXPORTS)}.")
    options = ExportOptions(
        no_tools=bool(number(request, "no_tools")),
        no_thinking=bool(number(request, "no_thinking")),
        short_paths=bool(number(request, "short_paths")),
    )
    document = export_document(history, request.path_params["id"], options)
    write, media_type = _EXPORTS[kind]
    words = re.findall(r"[a-z0-9]+", f"{document.title[:50]} {document.conversation.id[:8]}".lower())
    return download("".join(write(document)), f"{'-'.join(words) or 'conversation'}.{kind}", media_type)


def _named_window(request: Request, reader: ThreadReader) -> Window | None:
    """The window `around` a number, `before` one, `from` one, `from` one `to` another, or `beside` a subagent."""
    if wanted := number(request, "around"):
        return reader.around(wanted)
    if end := number(request, "before"):
        return reader.before(end)
    if first := number(request, "from"):
        return reader.between(first, last) if (last := number(request, "to")) else reader.starting(first)
    beside = next((each for each in reader.threads if each.agent == request.query_params.get("beside")), None)
    return reader.around(reader.first_since(beside.started)) if beside else None


def _named_block(request: Request, row: Row) -> Block | None:
    """`block` counts from 1."""
    wanted = number(request, "block")
    if wanted > len(row.blocks):
        raise NotFoundError(f"Message {row.message.number} has no block {wanted}; load the page again.")
    return row.blocks[wanted - 1] if wanted else None


def _resume_line(conversation: Conversation) -> str:
    """Empty if no command resumes the conversation; the page then says why."""
    has_no_command = len(resume_arguments(conversation)) <= 1  # an import has only an address
    if (
        has_no_command
        or conversation.prompts_only
        or not (conversation.message_count and conversation.id.isprintable())
    ):
        return ""
    if not conversation.archived:
        return resume_command(conversation)
    return our_command("resume", conversation.id) if format_named(conversation.source).rebuilds else ""
