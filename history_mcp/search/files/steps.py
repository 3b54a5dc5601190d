"""All that the history holds on the files of one name: for each path, the steps in the order in which they happened."""

import heapq
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from history_mcp.core.evidence import Evidence
from history_mcp.core.model import Conversation, Message, Role
from history_mcp.core.parts import Edit
from history_mcp.core.paths import folded, last_part, normalized
from history_mcp.store.messages import moment
from history_mcp.store.storage import Storage

_ABSOLUTE = re.compile(r"[/~]|[a-z]:/")
_WINDOWS = re.compile(r"[a-z]:/|//")
_UNIQUE_CALL_CHARS = 16  # a shorter id may be a count that starts again in each conversation


@dataclass(eq=False)
class Step:
    """A call that changed a file or may have, or a record that shows it."""

    path: str
    message: Message  # the call, or else the message that has the evidence
    time: datetime
    order: int  # in its thread. Calls that were made together take effect in the order of their results
    is_change: bool = False
    edits: tuple[Edit, ...] = ()
    moved_from: str = ""
    evidence: list[Evidence] = field(default_factory=list)
    numbers: dict[int, int] = field(default_factory=dict)  # its number in each conversation that has a copy of it

    @property
    def thread(self) -> tuple[int, str]:
        return self.message.conversation, self.message.agent


def resolved(path: str, conversation: Conversation) -> str:
    """An absolute path in one spelling. A relative one is taken from the conversation's project."""
    path = normalized(path)
    return posixpath.normpath(path if _ABSOLUTE.match(path) else f"{normalized(conversation.project)}/{path}")


def path_key(path: str) -> str:
    """The same for all spellings of one resolved path. Windows ignores case."""
    return folded(path) if _WINDOWS.match(path) else path


def components(path: str) -> list[str]:
    return [each for each in normalized(path).split("/") if each not in ("", ".", "..")]


def within_project(path: str, conversation: Conversation) -> str | None:
    """A resolved path from the project's folder on, if it lies there."""
    for folder in (conversation.project, conversation.repository):
        if folded(path).startswith(f"{folded(folder)}/"):
            return "/".join(components(path)[len(components(folder)) :])
    return None


def load_steps(storage: Storage, name: str) -> dict[str, list[Step]]:
    """By `path_key`, for the files whose last component is `name`."""
    conversations = storage.conversations()
    spellings = {unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)}  # macOS writes either
    named = {touch for spelling in spellings for touch in storage.file_touches(spelling)}
    touches = [each for each in named if each.edited and each.conversation in conversations]
    messages = storage.messages({*(each.message for each in touches), *storage.file_evidence(name)})
    steps: dict[tuple[str, int], Step] = {}
    calls: dict[tuple[str, int, str, str], Step] = {}
    for touch in sorted(touches):
        if message := messages.get(touch.message):
            step = _change(resolved(touch.path, conversations[touch.conversation]), message, conversations)
            steps[path_key(step.path), message.id] = step
            calls[path_key(step.path), *step.thread, message.call] = step
    copies = []
    for message in messages.values():
        for evidence in message.parts.evidence if message.conversation in conversations else ():
            if folded(last_part(evidence.path)) != folded(name):
                continue
            key = path_key(path := resolved(evidence.path, conversations[message.conversation]))
            step = Step(path, message, moment(evidence.time) if evidence.time else message.time, message.number)
            if evidence.time:
                copies.append(step)
            elif message.call and (call := calls.get((key, message.conversation, message.agent, message.call))):
                step, call.time, call.order = call, message.time, message.number
            else:
                step = steps.setdefault((key, message.id), step)
            step.evidence.append(evidence)
    for step in calls.values():
        if made := [each for each in step.evidence if each.kind == "edit"]:
            step.edits = tuple(
                Edit(each.path, old=each.old, new=each.new, replace_all=each.replace_all) for each in made
            )
    by_path: dict[str, list[Step]] = defaultdict(list)
    for step in _in_order(_without_repeats(steps.values(), conversations), copies):
        step.numbers.setdefault(step.message.conversation, step.message.number)
        by_path[path_key(step.path)].append(step)
    return dict(by_path)


def _change(path: str, call: Message, conversations: Mapping[int, Conversation]) -> Step:
    def is_this(other: str) -> bool:
        return bool(other) and path_key(resolved(other, conversation)) == path_key(path)

    conversation = conversations[call.conversation]
    step = Step(path, call, call.time, call.number, is_change=True)
    for edit in call.parts.edits:
        if is_this(edit.path):
            has_left = edit.moved_to and not is_this(edit.moved_to)
            step.edits += (Edit(edit.path, "delete", moved_to=edit.moved_to) if has_left else edit,)
        elif is_this(edit.moved_to):
            step.edits, step.moved_from = (edit,), resolved(edit.path, conversation)
    return step


def _without_repeats(steps: Iterable[Step], conversations: Mapping[int, Conversation]) -> Iterator[Step]:
    """A fork repeats its parent's calls. Each counts once, in the conversation that had it first."""

    def seniority(step: Step) -> tuple[bool, datetime, datetime]:
        conversation = conversations[step.message.conversation]
        return bool(conversation.continues), conversation.started, conversation.ended

    first: dict[object, Step] = {}
    for step in sorted(steps, key=seniority):
        message = step.message
        when = None if len(message.call) >= _UNIQUE_CALL_CHARS else message.time
        original = first.setdefault((step.path, message.call, message.role is Role.CALL, message.text, when), step)
        if original.thread == step.thread or not message.call:
            yield step
        else:
            original.numbers.setdefault(message.conversation, message.number)
            original.evidence = original.evidence or step.evidence


def _in_order(steps: Iterable[Step], copies: list[Step]) -> Iterator[Step]:
    """Clocks step backwards, so times order only the steps of different threads."""
    threads: dict[tuple[int, str], list[Step]] = defaultdict(list)
    for step in sorted(steps, key=lambda step: (step.order, step.thread)):
        threads[step.thread].append(step)
    return heapq.merge(sorted(copies, key=lambda step: step.time), *threads.values(), key=lambda step: step.time)
