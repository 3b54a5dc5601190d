"""Where a page ended, and what was being read.

A cursor names the last message shown rather than the next, so it outlives appends. It is no secret and grants nothing:
its checks only turn a mistake into an error instead of a wrong page.
"""

import base64
import re
from dataclasses import dataclass, replace
from enum import StrEnum

from history_mcp.core.errors import InputError
from history_mcp.core.model import Conversation, Message, stable_hash

_FORM = re.compile(
    r"(?P<body>(?P<mode>[woqWOQ])(?P<numbers>(?:[0-9a-f]{1,16}\.){4})(?P<owner>[0-9a-f]{4})(?P<anchor>[0-9a-f]{4})"
    r"(?P<agent>[0-9a-f]{6})?(?:\.(?P<query_hash>[0-9a-f]{4})(?P<query>[\w-]{0,4000}))?)\.(?P<check>[0-9a-f]{4})",
    re.ASCII,
)
START_AGAIN = "leave cursor out to start again, or use around with the last number that you read."


class Mode(StrEnum):
    WHOLE = "w"
    OUTLINE = "o"
    QUERY = "q"


@dataclass(frozen=True)
class Cursor:
    mode: Mode
    include_tools: bool
    max_chars: int
    agent: str = ""  # a hash of the thread's id, which may be long
    query: str = ""  # left out when it is too long for the page; the caller then repeats it
    query_hash: str = ""
    place: int = 0  # the last message shown, by number; among matches, by id
    offset: int = 0  # where its text goes on; 0 if it was shown to its end
    threads: int = 0  # subagents named so far
    anchor: str = "0000"  # a hash of that message

    def encode(self, conversation: Conversation) -> str:
        mode = self.mode.upper() if self.include_tools else self.mode
        numbers = f"{self.place:x}.{self.offset:x}.{self.threads:x}.{self.max_chars:x}."
        body = f"{mode}{numbers}{short_hash(conversation.id)}{self.anchor}{self.agent}"
        if self.mode is Mode.QUERY:
            query = base64.urlsafe_b64encode(self.query.encode(errors="replace")).decode().rstrip("=")
            body += f".{self.query_hash}{query}"
        return f"{body}.{short_hash(body)}"

    @classmethod
    def decode(cls, text: str, conversation: Conversation) -> "Cursor":
        """Raises InputError."""
        found = _FORM.fullmatch(text.strip().removeprefix("cursor=").strip("\"'"))
        if not found or short_hash(found["body"]) != found["check"] or len(found["query"] or "") % 4 == 1:
            raise InputError(f"That is not a cursor; copy it whole from the last line of a page, or {START_AGAIN}")
        if found["owner"] != short_hash(conversation.id):
            raise InputError(f"That cursor belongs to another conversation; give that one's id, or {START_AGAIN}")
        place, offset, threads, max_chars = (int(number, 16) for number in found["numbers"].split(".")[:4])
        return cls(
            mode=Mode(found["mode"].lower()),
            include_tools=found["mode"].isupper(),
            max_chars=max_chars,
            agent=found["agent"] or "",
            query=base64.urlsafe_b64decode((found["query"] or "") + "==").decode(errors="replace"),
            query_hash=found["query_hash"] or "",
            place=place,
            offset=offset,
            threads=threads,
            anchor=found["anchor"],
        )

    def after(self, message: Message) -> "Cursor":
        """The cursor once a thread's message has been shown."""
        return replace(self, place=message.number, anchor=message_hash(message))

    def verify(self, message: Message | None) -> Message:
        """The message found at `place`, if it is still the one that was shown. Raises InputError."""
        if message is None or message_hash(message) != self.anchor:
            raise stale_cursor()
        return message


def stale_cursor() -> InputError:
    return InputError(f"That cursor is stale, because the conversation was rewritten; {START_AGAIN}")


def short_hash(text: str, digits: int = 4) -> str:
    return f"{stable_hash(text) % 16**digits:0{digits}x}"


def agent_hash(agent: str) -> str:
    return agent and short_hash(agent, 6)


def message_hash(message: Message) -> str:
    return short_hash(f"{message.id} {message.time.timestamp()} {len(message.text)}")
