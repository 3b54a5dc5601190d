"""The parts of a conversation that library/pages/ selects, and that views/pages/ and `show` render."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from history_mcp.core.model import Conversation, Message, Thread

PAGE_CHARS = 24_000
MIN_PAGE_CHARS = 500
FILE_CURSOR_PREFIX = "file-"  # of a cursor in a recovered file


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
class OpenThread:
    """The thread that is being read: a conversation's main one, or a subagent's."""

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


class Compaction(NamedTuple):
    """A place where a thread was compacted."""

    number: int  # of the first message after it, which is usually the summary
    time: datetime


class Turn(NamedTuple):
    """An entry of an outline."""

    prompt: Message  # or the plan or summary that the conversation opens with
    closing: Message | None  # the last reply or plan before the next prompt
    compactions: tuple[Compaction, ...]  # between the prompt and the next


@dataclass(frozen=True)
class Exchange:
    """A message with the prompt that it belongs to, and what lies near it before the next prompt."""

    target: Message
    essentials: list[Message]  # the target, its call or result, the closing reply, the prompt and the first reply
    before: list[Message]  # the target's neighbours, the nearest first
    after: list[Message]
    context: list[Message]  # the prompt after the exchange, and the reply before it
    end: int  # the number of its last message

    @property
    def messages(self) -> list[Message]:
        every = {*self.essentials, *self.before, *self.after, *self.context}
        return sorted(every, key=lambda message: message.number)


class QueryMatches(NamedTuple):
    """What a query found in a conversation."""

    messages: list[Message]  # in the order to show them
    include_tools: bool  # whether tool text is among what is shown
    more_in_tools: int  # the matches that are left out, if it is not


@dataclass(frozen=True)
class Quote:
    """Words of a conversation, unaltered, with their place."""

    text: str
    number: int  # of its message
    time: datetime
    note: str = ""  # ours, such as a todo's status, or the question that a prompt answers
    agent: str = ""  # the subagent whose thread has that message
    earlier: str = ""  # the short id of the conversation that has it, if that is one which this one continues
    key_places: tuple[int, ...] = ()  # where in a long text the words are that matter, the most important first


@dataclass(frozen=True)
class Handoff:
    """What is needed to carry on from a conversation. A part that it lacks is empty."""

    conversation: Conversation
    request: tuple[Quote, ...]  # the first thing that the person asked for
    instructions: tuple[Quote, ...]  # their other prompts but for "go on"; rules and corrections come first
    plan: tuple[Quote, ...]  # the last approved one
    todos: tuple[Quote, ...]  # those still open, in the list's order
    files: tuple[Quote, ...]  # the paths that were edited, the most often edited first
    commits: tuple[Quote, ...]  # with pull requests, the latest first
    commands: tuple[Quote, ...]  # those that worked, the most useful first
    failure: tuple[Quote, ...]  # a command that has not passed since it failed, and its error
    last_exchange: tuple[Quote, ...]
    notices: tuple[str, ...] = ()
