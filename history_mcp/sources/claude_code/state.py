"""What the parser remembers between records, so that a file read in parts equals one read whole."""

from dataclasses import dataclass, field
from typing import Self

import orjson

from history_mcp.core.model import Action, Outcome, stable_hash
from history_mcp.sources.calls import remember
from history_mcp.sources.editors import FollowUps
from history_mcp.sources.evidence import FileMemory
from history_mcp.sources.jsontext import Record, identifier

_MAX_QUEUED = 32
_SHORT_CHARS = 20
_MAX_TAIL = 8


@dataclass(slots=True)
class Inbox:
    """Messages typed mid-turn. The queue, an attachment and a prompt may each record one, in any combination."""

    queued: list[tuple[str, int]] = field(default_factory=list)  # text and time
    dequeued: int = 0  # how many of the queued should soon arrive as prompts
    # Hash of a message of this turn -> how many records of each kind had it.
    told: dict[str, dict[str, int]] = field(default_factory=dict)
    unanswered: list[str] = field(default_factory=list)  # hashes of those messages that Claude has not yet replied to

    def enqueue(self, text: str, time: int) -> None:
        self.told.pop(key_of(text), None)
        self.queued = [*self.queued, (text, time)][-_MAX_QUEUED:]

    def dequeue(self) -> None:
        self.dequeued = min(self.dequeued + 1, len(self.queued))

    def empty(self) -> None:
        self.queued, self.dequeued = [], 0

    def remove(self, text: str | None) -> tuple[str, int] | None:
        """Take a message from the queue: the one with this text, else the one that has waited longest."""
        for index in [*range(self.dequeued, len(self.queued)), *range(self.dequeued)]:
            if text is None or self.queued[index][0] == text:
                self.dequeued -= index < self.dequeued
                found, time = self.queued.pop(index)
                return found, time
        return None

    def note_reply(self) -> None:
        self.unanswered.clear()

    def is_first_seen(self, text: str, carrier: str) -> bool:
        """Whether a message is met for the first time, rather than again in another kind of record."""
        key = key_of(text)
        counts = self.told.get(key, {})
        # A "yes" or a "go on" in a new turn is really said again.
        if len(text) < _SHORT_CHARS and key not in self.unanswered and "prompt" in (carrier, *counts):
            counts = {}
        news = counts.get(carrier, 0) == max(counts.values(), default=0)
        if carrier == "prompt":
            self._leave_queue_as_prompt(text)
            if news:
                self.told.clear()
        remember(self.told, key, counts | {carrier: counts.get(carrier, 0) + 1})
        self.unanswered = [*self.unanswered, key][-_MAX_QUEUED:]
        return news

    def _leave_queue_as_prompt(self, text: str) -> None:
        if self.dequeued or self.remove(text):
            waiting = self.queued[self.dequeued :]
            self.queued = [item for item in waiting if "attachment" not in self.told.get(key_of(item[0]), ())]
            self.dequeued = 0
        else:  # a prompt is typed afresh only when nothing waits, so what is left was lost with a session
            self.empty()


@dataclass(slots=True)
class Turns:
    """Detects a rewind. The old turns stay in the file, and a new prompt gets the same parent as the first of them."""

    points: dict[str, str] = field(default_factory=dict)  # record -> origin of the prompt that came after it
    tail: list[str] = field(default_factory=list)  # the last reply, and the few records that descend from it
    last_prompt: str = ""
    caveat: str = ""

    def begin(self, parent: str, origin: str) -> str:
        """Note a prompt. Returns the origin of the first one that it undoes, if it does."""
        origins, undone = list(self.points.values()), self.points.get(parent, "")
        # Compaction may write a prompt again. And one with no parent, after several, is a break in the chain.
        if origin in origins or (not parent and undone != self.last_prompt):
            return ""
        if undone:
            self.points = dict(list(self.points.items())[: origins.index(undone)])
        # A resumed session may have lost what lay between a reply and the next prompt, so a rewind may go to any of
        # those.
        for point in self.tail if parent in self.tail else [parent]:
            if not point or point != self.caveat:
                remember(self.points, point, origin)
        self.tail, self.last_prompt = [], origin
        return undone

    def follow(self, record: Record) -> None:
        """Hooks and local commands may come between the point of a rewind and its new prompt."""
        parent = record.get("parentUuid")
        if not parent or type(parent) is not str or (parent not in self.tail and parent not in self.points):
            return
        if not (uuid := identifier(record.get("uuid"))) or "toolUseResult" in record:
            return
        if parent in self.tail:
            self.tail = [*self.tail, uuid][:_MAX_TAIL]
        elif self.points[parent] != uuid and "forkedFrom" not in record:
            remember(self.points, uuid, self.points[parent])

    def note_injection(self, uuid: str, texts: list[str]) -> None:
        """Releases of 1.0 made the first local command's caveat the parent of every later one."""
        if texts and texts[0].startswith("Caveat:"):
            self.caveat = uuid


@dataclass(slots=True)
class ParserState:
    """Small, bounded, and free of unmasked text: it is stored with the file's position.

    Any change to its fields needs a new `ClaudeCode.version`.
    """

    conversation: str = ""
    begun: bool = False
    time: int = 0
    unnamed: int = 0  # how many records had no uuid
    renamed: bool = False  # whether a record gave a custom title
    own: bool = False  # whether a record had this conversation's id
    placed: bool = False  # whether a record named the project in whose folder the file lies
    attended: bool = False  # whether a person has spoken
    rebuilt: bool = False  # whether we wrote the beginning of this file
    woken: bool = False  # a timer has fired, and its prompt comes next
    plan: str = ""  # the hash of the last plan that was handed over
    command: tuple[str, str, int, str] | None = None  # name, parent, time and origin of a bare slash command
    refusal: tuple[Action, str, Outcome, int] | None = None  # a call just declined without a reason, and when
    calls: dict[str, tuple[str, Action]] = field(default_factory=dict)  # unanswered call -> its tool
    piped: list[str] = field(default_factory=list)  # unanswered commands whose exit status may hide a failure
    background: dict[str, str] = field(default_factory=dict)  # running task -> the call that started it
    tasks: dict[str, str] = field(default_factory=dict)  # call, or hash of its prompt -> the subagent's description
    sidechains: dict[str, str] = field(default_factory=dict)  # recent record of an inline subagent -> that agent
    prompts: dict[str, str] = field(default_factory=dict)  # thread -> origin of its latest prompt
    muted: dict[str, bool] = field(default_factory=dict)  # threads whose current turn is not stored
    compacted: list[str] = field(default_factory=list)  # threads that were compacted since their last message
    held: list[tuple[str, str, int, str]] | None = None  # role, text, time, origin: replies that may be a warm-up's
    first_folder: str = ""
    file_calls: dict[str, str] = field(default_factory=dict)  # unanswered call -> hash of its edits
    backups: dict[str, str] = field(default_factory=dict)  # hash of a tracked path -> its latest backup's name
    files: FileMemory = field(default_factory=FileMemory)
    turns: Turns = field(default_factory=Turns)
    inbox: Inbox = field(default_factory=Inbox)
    follow_ups: FollowUps = field(default_factory=FollowUps)

    @classmethod
    def load(cls, data: bytes) -> Self:
        values = orjson.loads(data or b"{}")
        values["follow_ups"] = FollowUps(**values.get("follow_ups", {}))
        values["files"] = FileMemory(**values.get("files", {}))
        return cls(**values | {"inbox": Inbox(**values.get("inbox", {})), "turns": Turns(**values.get("turns", {}))})

    def dump(self) -> bytes:
        return orjson.dumps(self)


def key_of(text: str) -> str:
    """A hash that stands for a text in the state, which may hold no unmasked text."""
    return f"{stable_hash(text) % (1 << 64):016x}"
