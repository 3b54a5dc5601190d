"""The questions about a file: its versions, one version's text, and who wrote each line."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from heapq import merge
from typing import TYPE_CHECKING

from history_mcp.core.arguments import check_numbers, check_texts
from history_mcp.core.errors import InputError, NotFoundError
from history_mcp.core.evidence import MAX_FILE_CHARS
from history_mcp.core.model import Conversation, Message
from history_mcp.core.pages import Page
from history_mcp.core.text import in_local_zone, quoted
from history_mcp.library.pages.read import page_size
from history_mcp.library.pages.selector import find_thread
from history_mcp.library.requests import ReadRequest
from history_mcp.search.dates import parse_range
from history_mcp.search.files.recovery import Recovery
from history_mcp.search.files.results import BlamedLine, FileVersion, RecoveredFile
from history_mcp.search.files.versions import Files, typed_path
from history_mcp.search.ids import SHORT_ID_CHARS
from history_mcp.store.storage import Storage
from history_mcp.views.pages.file import FileCursor, render_file

if TYPE_CHECKING:
    from history_mcp.core.index import Index

_PLACE = re.compile(r"(.+?)(?:/([\w-]+))? *# *(\d{1,9})", re.DOTALL)


def list_versions(storage: Storage, path: str) -> list[FileVersion]:
    check_texts(path=path)
    files = Files(storage)
    by_path = [
        [files.describe(key, index) for index in range(len(files.revisions(key)))]
        for key in files.find(path or "", with_worktrees=True)
    ]
    return list(merge(*by_path, key=lambda version: version.time))


def recover(
    storage: Storage,
    find_conversation: Callable[[str], Conversation],
    path: str,
    *,
    at: str | None,
    before: str | None,
    version: int | None,
) -> RecoveredFile:
    check_texts(path=path, at=at, before=before)
    check_numbers(1, version=1 if version is None else version)
    if sum(each is not None for each in (at, before, version)) > 1:
        raise InputError("at, before and version each choose a version; give only one of them.")
    files, path = Files(storage), path or ""
    if version is not None:
        return Recovery(files, path).numbered(version)
    if before is not None:
        return Recovery(files, path, find_conversation(before)).as_first_found()
    if at is None:
        return Recovery(files, path).latest()
    if place := _PLACE.fullmatch(at := at.strip()):
        conversation = find_conversation(place[1])
        agent = find_thread(storage.threads(conversation.key), place[2]).agent if place[2] else ""
        return Recovery(files, path, conversation).after(message_at(storage, conversation, agent, int(place[3])))
    # "30d" may begin an id too, so only a longer text is first tried as one.
    if len(at) >= SHORT_ID_CHARS or not (until := _as_time(at)):
        try:
            conversation = find_conversation(at)
        except NotFoundError as error:
            if not (until := _as_time(at)):
                raise NotFoundError(f"{error} Nor is {quoted(at)} a time, such as yesterday or 2026-03-14.") from None
        else:
            return Recovery(files, path, conversation).as_left()
    return Recovery(files, path).latest(until)


def file_page(storage: Storage, conversation: Conversation, request: ReadRequest, notices: tuple[str, ...]) -> Page:
    path = (request.file or "").strip()
    if token := (request.cursor or "").strip():
        at = FileCursor.decode(token)
        at = at._replace(path=path or at.path, max_chars=page_size(request.max_chars or at.max_chars))
        if not at.path:
            raise InputError("That cursor continues a file with a long path; give the same file with it.")
    else:
        agent = find_thread(storage.threads(conversation.key), request.agent).agent if request.agent else ""
        at = FileCursor(path, request.around, agent, page_size(request.max_chars))
    recovery = Recovery(Files(storage), at.path, conversation)
    if at.around in (None, -1):
        return render_file(conversation, recovery.as_left(), at, notices)
    message = message_at(storage, conversation, at.agent, at.around or 0)
    return render_file(conversation, recovery.after(message), at, notices)


def blame_text(storage: Storage, index: "Index", path: str, text: str, until: datetime | None) -> list[BlamedLine]:
    from history_mcp.search.files.blame import blame  # it brings numpy

    if not isinstance(path, str) or not isinstance(text, str):
        raise InputError("path and text must both be texts.")
    if until is not None and not isinstance(until, datetime):
        raise InputError("until must be a datetime.")
    if len(text) > MAX_FILE_CHARS:
        raise InputError(f"The text has {len(text):,} characters and the limit is {MAX_FILE_CHARS:,}; give a part.")
    return blame(Files(storage), index.snapshot, typed_path(path), text, until and in_local_zone(until))


def message_at(storage: Storage, conversation: Conversation, agent: str, number: int) -> Message:
    """Raises NotFoundError."""
    message = next(storage.walk(conversation.key, agent, number), None)
    if message is None or message.number != max(number, 1):
        raise NotFoundError(f"That conversation has no message {number:,}; take a number from its list of versions.")
    return message


def _as_time(text: str) -> datetime | None:
    with suppress(InputError):
        return parse_range(None, text)[1]
    return None
