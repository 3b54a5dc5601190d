"""The `Storage` protocol: all that search and the tools read from the local store or the pool."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, Protocol

from history_mcp.core.model import Action, Conversation, Message, Outcome, Role, Thread, Tokens

# The messages of each kind, as a condition that both SQLite and PostgreSQL take, and have an index for.
KINDS = {
    "command": "role = 'call' AND action = 'command'",
    "edit": "role = 'call' AND action = 'edit'",
    "plan": "action = 'plan' AND role IN ('call', 'recap')",
    "declined": "outcome != '' AND outcome IN ('declined', 'rejected') AND role IN ('user', 'call', 'recap')",
}


class FileTouch(NamedTuple):
    """One tool call's use of a file."""

    message: int
    conversation: int
    path: str
    edited: bool


class EditedFile(NamedTuple):
    """One call's change to a file."""

    path: str
    time: datetime
    agent: str = ""
    number: int = 0  # the call's, in its thread


class PromptStamp(NamedTuple):
    """Where and when the person typed a prompt."""

    conversation: int
    time: int  # milliseconds since the epoch
    branch: str
    identity: int  # the same in every copy of the conversation


class TokenSum(NamedTuple):
    """The tokens of one conversation's replies from one model, on one branch, within one quarter of an hour."""

    conversation: int
    time: int  # of the first of those replies, in milliseconds since the epoch
    branch: str
    model: str
    tokens: Tokens


class Storage(Protocol):
    """Implemented by the local store and by the pool. Safe to share between threads."""

    def conversations(self) -> Mapping[int, Conversation]:
        """Every visible conversation by key. The same object is returned for as long as nothing changes."""
        ...

    def messages(self, ids: Collection[int]) -> dict[int, Message]:
        """Those of the messages that still exist, by id."""
        ...

    def texts(self, ids: Collection[int]) -> dict[int, str]:
        """Only their texts, which is quicker for thousands."""
        ...

    def walk(
        self,
        conversation: int,
        agent: str = "",
        start: int = 1,
        *,
        backwards: bool = False,
        roles: Collection[Role] | None = None,
        actions: Collection[Action] | None = None,
    ) -> Iterator[Message]:
        """A thread's messages from number `start` on, fetched as they are consumed. Titles are left out."""
        ...

    def compactions(self, conversation: int, agent: str = "") -> list[Message]:
        """The message that follows each compaction of a thread, in order. It is usually the summary."""
        ...

    def prompt_stamps(self, conversations: Sequence[int]) -> list[PromptStamp]:
        """The prompts of these conversations' main threads, without answers to the agent's questions."""
        ...

    def token_sums(self, conversations: Sequence[int], first: int, last: int) -> list[TokenSum]:
        """The tokens of the replies from time `first` through `last`, in milliseconds.

        A reply that several of these conversations hold counts once, at its largest figures and its earliest time,
        for the one that is listed first.
        """
        ...

    def lacking_tokens(self, conversations: Sequence[int], margin: int) -> set[int]:
        """Those that have replies but no counts, or a reply more than `margin` milliseconds before or after all counts.

        The latter were archived without counts, and got some later: from a subagent's file, or by being resumed.
        """
        ...

    def threads(self, conversation: int) -> list[Thread]:
        """The subagents of a conversation, oldest first."""
        ...

    def file_touches(self, name: str) -> list[FileTouch]:
        """Tool calls that named a file whose last path component is `name`, ignoring case."""
        ...

    def folder_touches(self, name: str) -> list[FileTouch]:
        """Tool calls that named a path with `name` anywhere in it, ignoring case."""
        ...

    def file_evidence(self, name: str) -> list[int]:
        """Ids of the messages whose parts have evidence on a file with this last path component, visible or not."""
        ...

    def file_contents(self, hashes: Collection[int]) -> dict[int, str]:
        """Those texts of files that are stored apart from their messages, by `Evidence.hash`."""
        ...

    def of_kind(self, kind: str) -> dict[int, Outcome]:
        """The outcome of each message of one of the KINDS, by id, visible or not."""
        ...

    def edits(self, conversation: int) -> list[EditedFile]:
        """The edits that did not fail, subagents' too, oldest first."""
        ...

    def branches(self) -> Mapping[str, Collection[int]]:
        """The conversations that were ever on each git branch."""
        ...

    def questions(self, current_session: str = "") -> set[int]:
        """Ids of prompts that caused a call to our own tools, and of the current session's last prompt."""
        ...


def link(conversations: dict[int, Conversation]) -> None:
    """Set each one's `continued_in` from the `continues` of the others."""
    later = defaultdict(list)
    for each in sorted((each for each in conversations.values() if each.continues), key=lambda c: (c.ended, c.id)):
        later[each.continues].append(each.id)
    for key, each in conversations.items():
        if (ids := tuple(later.get(each.id, ()))) != each.continued_in:
            conversations[key] = replace(each, continued_in=ids)
