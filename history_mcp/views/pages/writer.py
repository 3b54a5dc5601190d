"""Writing one page within its budget."""

from history_mcp.core.model import Message
from history_mcp.core.pages import OpenThread, Page
from history_mcp.core.text import one_line
from history_mcp.views import transcript
from history_mcp.views.lists import notes, states
from history_mcp.views.pages.cursor import Cursor

LAST_LINE_CHARS = 125  # the longest words that end a page, and a cursor whose numbers are at their largest
_CHARS_A_NAMED_COMMIT = 2000  # so that the head stays a small part of a page


class PageWriter:
    """Lines under a heading. Space is kept for a last line of ours, so that quoted text never ends a page.

    The heading is the longest that leaves the messages a third of the page, or `wanted` characters if it can.
    """

    def __init__(
        self,
        opened: OpenThread,
        max_chars: int,
        *,
        last_line_chars: int = LAST_LINE_CHARS,
        continued: bool = False,
        wanted: int = 0,
    ) -> None:
        self._opened = opened
        room = max_chars - last_line_chars - 3
        heads = ["\n".join(head) for head in _heads(opened, max_chars, continued)]
        heads = [head for head in heads if len(head) <= room - max_chars // 3]
        heads = [head for head in heads if len(head) <= room - wanted] or heads
        head = heads[0] if heads else one_line(_name(opened), room - max_chars // 3)
        self._lines = [head, ""]
        self._messages: list[Message] = []
        self.room = self.capacity = room - len(head)

    @property
    def is_blank(self) -> bool:
        return self.room == self.capacity

    def label(self, message: Message, stamp: str = "") -> str:
        opened = self._opened
        return transcript.label(message, stamp, name_agent=not opened.thread, source=opened.conversation.source)

    def add(self, line: str, message: Message | None = None) -> None:
        self._lines.append(line)
        self._messages += [message] if message else []
        self.room -= len(line) + 1

    def offer(self, line: str, message: Message | None = None) -> bool:
        """Add a line if it fits. On a blank page it is cut to fit, so that paging always moves on."""
        if len(line) > self.room and not self.is_blank:
            return False
        self.add(line if len(line) <= self.room else line[: self.room - 1] + "…", message)
        return True

    def finish(self, last_line: str, cursor: Cursor | None = None) -> Page:
        token = cursor.encode(self._opened.conversation) if cursor else None
        text = "\n".join([*self._lines, f'{last_line} cursor="{token}"' if token else last_line])
        return Page(self._opened.conversation, text, tuple(self._messages), token, self._opened.notices)


def _name(opened: OpenThread) -> str:
    return " · ".join([f"Id: {one_line(opened.conversation.id, 64)}", *states(opened.conversation)])


def _heads(opened: OpenThread, max_chars: int, continued: bool) -> list[list[str]]:
    """The heads that a page could have, the fullest first."""
    if continued:
        agent = f' · agent "{one_line(opened.agent, 64)}"' if opened.agent else ""
        heads = [[f"{_name(opened)}{agent} (continued)"]]
    else:
        named = max(max_chars // _CHARS_A_NAMED_COMMIT, 1)
        heads = [transcript.head(opened.conversation, opened.threads, opened.thread, most=most) for most in (named, 0)]
        heads.append([one_line(heads[0][0], 80), _name(opened)])
    notices = notes(opened.notices)
    short_notices = [one_line(" ".join(notices), 80)] if notices else []
    return [head + extra for extra in (notices, short_notices) for head in heads]
