"""A recovered file as get_conversation's pages."""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple, Self

import orjson

from history_mcp.core.errors import InputError
from history_mcp.core.model import Conversation
from history_mcp.core.pages import FILE_CURSOR_PREFIX, Page
from history_mcp.core.text import clean, counted, one_line
from history_mcp.search.files.results import FileVersion, RecoveredFile
from history_mcp.views.files import about
from history_mcp.views.pages.cursor import START_AGAIN

_LAST_LINE_CHARS = 90  # without its cursor


class FileCursor(NamedTuple):
    """A place in a file, with the arguments that chose the file."""

    path: str  # empty if it is too long to carry
    around: int | None
    agent: str
    max_chars: int
    offset: int = 0
    checksum: int = 0  # of the text, which changes if the conversation edits the file again

    def encode(self) -> str:
        return FILE_CURSOR_PREFIX + urlsafe_b64encode(orjson.dumps(tuple(self))).decode().rstrip("=")

    @classmethod
    def decode(cls, token: str) -> Self:
        """Raises InputError."""
        try:
            cursor = cls(*orjson.loads(urlsafe_b64decode(token.removeprefix(FILE_CURSOR_PREFIX) + "==")))
        except (ValueError, TypeError):
            cursor = None
        if cursor is None or not all(map(isinstance, cursor, (str, int | None, str, int, int, int))):
            raise InputError(f"That cursor cannot be read; copy it whole, or {START_AGAIN}")
        return cursor


def render_file(conversation: Conversation, found: RecoveredFile, at: FileCursor, notices: tuple[str, ...]) -> Page:
    """The file stands between a head and a last line of ours, unnumbered, so that it can be copied."""
    head = [*notices, *about(found, _how_to_get)]
    if found.text is None:
        return Page(conversation, _fitted(head, at.max_chars), (), notices=notices)
    text = clean(found.text)
    checksum = zlib.crc32(text.encode())
    if at.offset and (at.checksum != checksum or not 0 < at.offset < len(text)):
        raise InputError(f"The file has changed since that cursor was given; {START_AGAIN}")
    if text != found.text:
        head.append("Its line ends and control codes are shown plain; the recover command gives the very bytes.")
    if at.offset:
        head = [f"{found.version.path} (continued)"]
    is_carried = len(at.path.encode(errors="replace")) <= at.max_chars // 8 and at.path.isprintable()
    following = at._replace(path=at.path if is_carried else "", offset=len(text), checksum=checksum)
    heading = _fitted(head, at.max_chars // 4)
    end = at.offset + max(at.max_chars - len(heading) - len(following.encode()) - _LAST_LINE_CHARS, 1)
    if end >= len(text):
        is_open = bool(text) and not text.endswith("\n")
        lines = counted(text.count("\n") + is_open, "line")
        ending = f"End of the file: {lines}{', with no final line end' * is_open}."
        return Page(conversation, f"{heading}\n\n{_ended(text[at.offset :])}{ending}", (), notices=notices)
    end = text.rfind("\n", at.offset, end) + 1 or end
    token = following._replace(offset=end).encode()
    where, line = "at" if text[end - 1] == "\n" else "within", text.count("\n", 0, end) + 1
    ending = f'The file goes on {where} line {line:,}: cursor="{token}"'
    return Page(conversation, f"{heading}\n\n{_ended(text[at.offset : end])}{ending}", (), token, notices)


def _fitted(lines: list[str], room: int) -> str:
    text = "\n".join(one_line(line, room) for line in lines)
    return text if len(text) <= room else f"{text[: room - 1]}…"


def _ended(text: str) -> str:
    return text.removesuffix("\n") + "\n"


def _how_to_get(version: FileVersion) -> str:
    agent = f', agent="{one_line(version.agent, 80)}"' if version.agent else ""
    return f'get_conversation(sessionId="{version.short_id}", file="{version.path}"{agent}, around={version.number})'
