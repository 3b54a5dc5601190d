"""Where a page ended, and what was being read.

A cursor names the last message shown rather than the next, so it outlives appends. It is no secret and grants nothing:
its checks only turn a mistake into an error instead of a wrong page.
"""

import base64
import re
from dataclasses import dataclass
from enum import StrEnum

from history_mcp.core.errors import InputError
from history_mcp.core.model import Conversation, Message, stable_hash

_FORM = re.compile(
    r"(?P<body>(?P<mode>[woqWOQ])(?P<numbers>(?:[0-9a-f]{1,16}\.){4})(?P<owner>[0-9a-f]{4})(?P<anchor>[0-9a-f]{4})"
    r"(?P<agent>[0-9a-f]{6})?(?:\.(?P<query_mark>[0-9a-f]{4})(?P<query>[\w-]{0,4000}))?)\.(?P<check>[0-9a-f]{4})",
    re.ASCII,
)
AGAIN = "leave cursor out to start again, or use around with the last number that you read."


class Mode(StrEnum):
    WHOLE = "w"
    OUTLINE = "o"
    QUERY = "q"


@dataclass(frozen=True)
class Cursor:
    mode: Mode
    include_tools: bool
    max_chars: int
    agent: str = ""  # a mark of the thread's id, which may be long
    query: str = ""  # left out when it is too long for the page; the caller then repeats it
    query_mark: str = ""
    place: int = 0  # the last message shown, by number; among matches, by id
    offset: int = 0  # where its text goes on; 0 if it was shown to its end
    threads: int = 0  # subagents named so far
    anchor: str = "0000"  # a mark of that message

    def encode(self, conversation: Conversation) -> str:
        mode = self.mode.upper() if self.include_tools else self.mode
        numbers = f"{self.place:x}.{self.offset:x}.{self.threads:x}.{self.max_chars:x}."
        body = f"{mode}{numbers}{mark(conversation.id)}{self.anchor}{self.agent}"
        if self.mode is Mode.QUERY:
            query = base64.urlsafe_b64encode(self.query.encode(errors="replace")).decode().rstrip("=")
            body += f".{self.query_mark}{query}"
        return f"{body}.{mark(body)}"

    @classmethod
    def decode(cls, text: str, conversation: Conversation) -> "Cursor":
        """Raises InputError."""
        found = _FORM.fullmatch(text.strip().removeprefix("cursor=").strip("\"'"))
        if not found or mark(found["body"]) != found["check"] or len(found["query"] or "") % 4 == 1:
            raise InputError(f"That is not a cursor; copy it whole from the last line of a page, or {AGAIN}")
        if found["owner"] != mark(conversation.id):
            raise InputError(f"That cursor belongs to another conversation; give that one's id, or {AGAIN}")
        place, offset, threads, max_chars = (int(number, 16) for number in found["numbers"].split(".")[:4])
        return cls(
            mode=Mode(found["mode"].lower()),
            include_tools=found["mode"].isupper(),
            max_chars=max_chars,
            agent=found["agent"] or "",
            query=base64.urlsafe_b64decode((found["query"] or "") + "==").decode(errors="replace"),
            query_mark=found["query_mark"] or "",
            place=place,
            offset=offset,
            threads=threads,
            anchor=found["anchor"],
        )

    def verify(self, message: Message | None) -> Message:
        """The message found at `place`, if it is still the one that was shown. Raises InputError."""
        if message is None or message_mark(message) != self.anchor:
            raise stale()
        return message


def stale() -> InputError:
    return InputError(f"That cursor is stale, because the conversation was rewritten; {AGAIN}")


def mark(text: str, digits: int = 4) -> str:
    return f"{stable_hash(text) % 16**digits:0{digits}x}"


def agent_mark(agent: str) -> str:
    return agent and mark(agent, 6)


def message_mark(message: Message) -> str:
    return mark(f"{message.id} {message.time.timestamp()} {len(message.text)}")
