"""A page of a conversation, and writing one within its budget."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from history_mcp.core.model import Conversation, Message, Role, Thread
from history_mcp.core.text import one_line
from history_mcp.library.pages.cursor import Cursor
from history_mcp.store.storage import Storage
from history_mcp.views import transcript
from history_mcp.views.lists import notes, states

PAGE_CHARS = 24_000
MIN_PAGE_CHARS = 500
_CHARS_A_NAMED_COMMIT = 2000  # so that the head stays a small part of a page


@dataclass(frozen=True)
class Page:
    """Part of a conversation, within a budget of characters."""

    conversation: Conversation
    text: str  # what the get_conversation tool answers
    messages: tuple[Message, ...]  # those that `text` shows, in whole or in part
    cursor: str | None = None  # pass it to `read` for what follows; None when nothing is left
    notices: tuple[str, ...] = ()
    outcomes: tuple[Message, ...] = ()  # of an outline, whose `messages` are prompts: what closed each turn


@dataclass(frozen=True)
class ThreadView:
    """One thread of one conversation."""

    storage: Storage
    conversation: Conversation
    threads: Sequence[Thread]  # all of the conversation's subagents
    thread: Thread | None  # None for the main thread
    notices: tuple[str, ...]

    @property
    def agent(self) -> str:
        return self.thread.agent if self.thread else ""

    @property
    def message_count(self) -> int:
        return (self.thread or self.conversation).message_count

    @property
    def children(self) -> Sequence[Thread]:
        """The subagents that this thread's transcript names."""
        return () if self.thread else self.threads

    def walk(self, start: int, *, backwards: bool = False, roles: Collection[Role] | None = None) -> Iterator[Message]:
        return self.storage.walk(self.conversation.key, self.agent, start, backwards=backwards, roles=roles)

    def label(self, message: Message, stamp: str = "") -> str:
        return transcript.label(message, stamp, name_agent=not self.thread, source=self.conversation.source)

    def message(self, number: int) -> Message | None:
        found = next(self.walk(number), None)
        return found if found and found.number == number else None


class PageWriter:
    """Lines under a head, with room kept for a last line of ours, so that history never ends a page."""

    def __init__(self, view: ThreadView, max_chars: int, last_line_chars: int, *, continued: bool = False) -> None:
        self._view = view
        self._lines = [*_head(view, max_chars, last_line_chars, continued), ""]
        self._messages: list[Message] = []
        self.room = self.capacity = max_chars - last_line_chars - len("\n".join(self._lines)) - 2

    @property
    def is_blank(self) -> bool:
        return self.room == self.capacity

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
        token = cursor.encode(self._view.conversation) if cursor else None
        text = "\n".join([*self._lines, f'{last_line} cursor="{token}"' if token else last_line])
        return Page(self._view.conversation, text, tuple(self._messages), token, self._view.notices)


def _head(view: ThreadView, max_chars: int, last_line_chars: int, continued: bool) -> list[str]:
    """The fullest head that leaves a third of the page to the messages."""
    conversation = view.conversation
    room = max_chars * 2 // 3 - last_line_chars
    name = " · ".join([f"Id: {one_line(conversation.id, 64)}", *states(conversation)])
    named = max(max_chars // _CHARS_A_NAMED_COMMIT, 1)
    if continued:
        heads = [[name + (f' · agent "{one_line(view.agent, 64)}"' if view.agent else "") + " (continued)"]]
    else:
        heads = [transcript.head(conversation, view.threads, view.thread, most=most) for most in (named, 0)]
        heads.append([one_line(heads[0][0], 80), name])
    notices = notes(view.notices)
    choices = [head + extra for extra in (notices, [one_line(" ".join(notices), 80)] * bool(notices)) for head in heads]
    return next((head for head in choices if len("\n".join(head)) <= room), [one_line(name, room)])
