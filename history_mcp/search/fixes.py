"""From an error to its fix: what was said, what was changed, and the run that then passed."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from history_mcp.core.failures import ERROR_WORDS
from history_mcp.core.model import Message, Role
from history_mcp.core.paths import last_part
from history_mcp.core.text import main_command, one_line
from history_mcp.search.answers import is_bare_announcement
from history_mcp.search.excerpts import excerpt, opening
from history_mcp.search.passages import changed_lines
from history_mcp.search.results import Excerpt
from history_mcp.store.storage import Storage

_REACH = 80  # messages after an error, in which its fix is looked for
_REPLY_REACH = 8  # a later reply is about something else
_CALL_REACH = 12  # messages before an error, in which its call is looked for; calls may run in parallel
_EDITS_SHOWN = 2
_WIDTH = 180
_SAME_COMMAND = 0.6  # the share of a failed command's words that a later run of it has
_AROUND_A_MATCH = 12  # characters
_CHECKS = frozenset({"test", "tests", "pytest", "jest", "vitest", "rspec", "build", "check", "compile", "tsc"})
_LOOKS_ONLY = frozenset({"git", "ls", "cat", "grep", "rg", "find", "sed", "head", "tail", "rm"})
_WORD = re.compile(r"[^\W\d_]\w*")
_FILTERS = re.compile(r" (?:2>&1|\|).*")  # what a command's output is sent through


def is_failure(quoted: Excerpt) -> bool:
    """Many failures are not flagged as such: a log that reports one, or an error that the person pasted."""
    if quoted.role is Role.ERROR:
        return quoted.outcome != "declined"
    if quoted.role is not Role.USER and (quoted.role is not Role.OUTPUT or quoted.action != "command"):
        return False
    near = (quoted.text[max(start - _AROUND_A_MATCH, 0) : end + _AROUND_A_MATCH] for start, end in quoted.highlights)
    return any(word in text.lower() for text in near for word in ERROR_WORDS)


def steps_to_fix(storage: Storage, failure: Message, roles: Collection[Role]) -> list[Excerpt]:
    """The steps that followed a failure, in order, from messages of these roles."""
    command = _command_words(_call_of(storage, failure))
    steps: list[Message] = []
    rerun = None
    for message in islice(storage.walk(failure.conversation, failure.agent, failure.number + 1), _REACH):
        if message.role is Role.USER and not command:
            break
        words = _command_words(message)
        if command and message.outcome == "ok" and len(words & command) >= _SAME_COMMAND * len(command):
            rerun = message
            break
        steps.append(message)
    if rerun is None:  # with no passing run to confirm them, only the steps before the person spoke again count
        steps = steps[: next((place for place, each in enumerate(steps) if each.role is Role.USER), None)]
        if (place := _other_check(steps, command)) is not None:
            steps, rerun = steps[:place], steps[place]
    replies = [each for each in steps[:_REPLY_REACH] if each.role is Role.ASSISTANT and each.role in roles]
    reply = next((each for each in replies if not is_bare_announcement(each)), None)
    calls = [each for each in steps if each.role is Role.CALL and each.role in roles and each.outcome in ("ok", "")]
    changes = _likeliest_edits(failure, calls, has_passing_run=bool(rerun))
    commands = [each for each in calls if each.action == "command"]
    if not changes and rerun:  # a command that was itself changed is its own fix
        changes = commands[-1:] if _command_words(rerun) <= command else []
    elif not changes and not reply:
        changes = commands[:1]
    shown = [each for each in (reply, *changes, rerun) if each and each.role in roles]
    return [replace(_step(each), follow_up=True) for each in sorted(shown, key=lambda each: each.number)]


def _other_check(steps: list[Message], command: set[str]) -> int | None:
    """Where another build or test passed after an edit, as `cargo test` does after a failed `cargo build`."""
    is_edited = False
    for place, step in enumerate(steps if command & _CHECKS else ()):
        is_edited |= step.role is Role.CALL and step.action == "edit"
        words = _command_words(step)
        if is_edited and step.outcome == "ok" and words & _CHECKS and words & command and not _LOOKS_ONLY & words:
            return place
    return None


def _call_of(storage: Storage, failure: Message) -> Message | None:
    before = islice(storage.walk(failure.conversation, failure.agent, failure.number, backwards=True), _CALL_REACH)
    return next((each for each in before if each.role is Role.CALL and each.call == failure.call), None)


def _command_words(message: Message | None) -> set[str]:
    if message is None or message.role is not Role.CALL or message.action != "command":
        return set()
    return set(_WORD.findall(_FILTERS.sub("", main_command(message.parts.command or message.text))))


def _likeliest_edits(failure: Message, calls: list[Message], *, has_passing_run: bool) -> list[Message]:
    """The edits that share most words with the error. Unless a run passed after them, they must name its file."""
    words = set(_WORD.findall(failure.text))

    def names_the_file(call: Message) -> bool:
        return any(last_part(edit.path) in failure.text for edit in call.parts.edits)

    def likelihood(call: Message) -> tuple[bool, float]:
        changed = {
            word
            for edit in call.parts.edits
            for lines in changed_lines(edit)
            for word in _WORD.findall(" ".join(lines))
        }
        return names_the_file(call), len(changed & words) / (len(changed) + 10)

    edits = [call for call in calls if call.action == "edit" and (has_passing_run or names_the_file(call))]
    return sorted(edits, key=likelihood, reverse=True)[: _EDITS_SHOWN if has_passing_run else 1]


def _step(message: Message) -> Excerpt:
    if not message.parts.edits or message.parts.edits[0].too_large:
        return opening(message, _WIDTH)
    # The new text matters most, so the old text gets little of the room.
    edit = message.parts.edits[0]
    old, new = ("\n".join(lines) for lines in changed_lines(edit))
    change = f"{one_line(old, _WIDTH // 2)} → " * bool(old.strip()) + (one_line(new, _WIDTH) or "(removed)")
    text = f"{last_part(edit.path)}: {change}"
    return excerpt(message, text, 0, len(text), [])
