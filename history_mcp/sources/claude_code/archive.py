"""Conversations whose transcripts are gone: what their stored text still tells, and a transcript to resume one from."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from time import time_ns

import orjson

from history_mcp.core.batch import Batch
from history_mcp.core.files import write_file
from history_mcp.core.model import Conversation, Entry, Message, Outcome, Role
from history_mcp.core.paths import folder_name, is_folder_of
from history_mcp.core.text import main_command, one_line
from history_mcp.sources.archived import upgrade_messages
from history_mcp.sources.claude_code.calls import LOADING_TOOL, action_of
from history_mcp.sources.claude_code.layout import REBUILT
from history_mcp.sources.claude_code.markup import (
    Voice,
    earlier_transcript,
    handed_plan,
    interpret,
    without_app_context,
)
from history_mcp.sources.claude_code.outputs import DECLINED, INTERRUPTED, SILENT_TOOLS
from history_mcp.sources.claude_code.state import key_of
from history_mcp.sources.editors import FollowUps, comes_from_editor, is_editors_tool
from history_mcp.sources.jsontext import string
from history_mcp.sources.lines import records_in
from history_mcp.sources.times import milliseconds

_RESULTS = (Role.OUTPUT, Role.ERROR)
_SUMMARY = re.compile(
    r"(?:Analysis|Summary):\n|This session is being continued|(?s:.{0,200})Primary Request and Intent"
)
_TIMERS = ("ScheduleWakeup", "CronCreate")
_MAX_REBUILT_CHARS = 300_000  # well within a model's context
_MAX_MESSAGE_CHARS = 30_000
_CALL_CHARS = 200
_NOTE = (
    "This conversation was rebuilt from an archive after its transcript was deleted. Secrets in it are masked. "
    "Each line in square brackets stands for a real tool call, whose output is left out.{} "
    "The get_conversation tool, if you have it, reads all of it under the id {}."
)


def upgrade(batch: Batch) -> None:
    """Derive what earlier parsers did not store. Parser version 1 also stored some injected text as prompts."""
    if batch.folder and batch.cwd:
        batch.misplaced = not is_folder_of(batch.folder, batch.cwd)
    for _, entries in groupby(batch.entries, attrgetter("agent")):
        thread = list(entries)
        if not any(entry.action for entry in thread):
            _mend_speakers(batch, thread)
            _link_calls(thread)
            _link_plans(thread)
    if _shows_person([entry for entry in batch.entries if not entry.agent]):
        batch.automated = False
    upgrade_messages(batch, _SUMMARY.match, without_app_context)


def _shows_person(thread: list[Entry]) -> bool:
    """Whether a person typed the prompts. Earlier releases marked all work through an editor as automated."""
    follow_ups = FollowUps()
    for entry in thread:
        if is_editors_tool(entry.tool):
            return True
        if entry.role in (Role.ASSISTANT, Role.CALL):
            follow_ups.replied = entry.time
        elif entry.role is Role.USER:
            if entry.action == "question" or comes_from_editor(entry.text):
                return True
            follow_ups.note(entry.text, entry.time)
    return follow_ups.look_typed_by_person


def _mend_speakers(batch: Batch, thread: list[Entry]) -> None:
    timers, is_loading = "", False
    for place, entry in enumerate(thread):
        entry.branch = "" if entry.branch == "HEAD" else entry.branch
        if entry.role is Role.CALL:
            timers += f"{entry.text}\n" if entry.tool in _TIMERS else ""
            is_loading = entry.tool.startswith(LOADING_TOOL)
        elif entry.role is Role.ASSISTANT:
            is_loading = False
        elif entry.role is Role.USER:
            voice = interpret(entry.text).voice
            if is_loading and entry.text == "Tool loaded.":
                entry.role, entry.tool = Role.OUTPUT, LOADING_TOOL[0]
            elif handed_plan(entry.text, is_marked=False):
                entry.role, entry.action, entry.outcome = Role.RECAP, "plan", "approved"
                batch.continues = "" if place else earlier_transcript(entry.text)
            elif voice is Voice.SCHEDULE or f"prompt: {entry.text}\n" in timers:
                entry.role = Role.TASK
                batch.automated = batch.automated or (not place and not entry.agent) or None
            elif voice in (Voice.MODEL, Voice.NOBODY):
                entry.role = Role.RECAP
            elif batch.automated:
                batch.automated = False


def _link_calls(thread: list[Entry]) -> None:
    """Give each call its result. Results come in the order of their calls, but a call may have left none."""
    calls: list[Entry] = []
    results: list[Entry] = []
    for place, entry in enumerate(thread):
        if entry.role in _RESULTS:
            results.append(entry)
            continue
        _pair(calls, results)
        results = []
        if entry.role is Role.CALL:
            action = action_of(entry.tool, entry.files)
            entry.action, entry.call = "other" if action == "plan" else action, f"archived-{place}"
            calls.append(entry)
        elif not any(later.role in _RESULTS for later in thread[place + 1 : place + 2]):  # or it came in mid-call
            _close(calls, entry)
            calls = []
    _pair(calls, results)


def _pair(calls: list[Entry], results: list[Entry]) -> None:
    for result in reversed(results):
        result.outcome = _outcome_of(result)
        if call := next((call for call in reversed(calls) if call.tool == result.tool and not call.outcome), None):
            call.outcome, result.action, result.call = result.outcome, call.action, call.call


def _close(calls: list[Entry], following: Entry) -> None:
    """What the person said in answering or declining a call was stored in place of its result, or after it."""
    last = calls[-1] if calls and following.role is Role.USER else None
    if last and last.outcome in ("", "declined") and last.tool not in SILENT_TOOLS:
        last.outcome = following.outcome = "ok" if last.action == "question" and not last.outcome else "declined"
        following.action, following.call = last.action, last.call
    for call in calls:
        call.outcome = call.outcome or "ok"  # a failure always left a message


def _outcome_of(result: Entry) -> Outcome:
    if result.role is Role.OUTPUT:
        return "ok"
    return "declined" if result.text.startswith((DECLINED, INTERRUPTED)) else "failed"


def _link_plans(thread: list[Entry]) -> None:
    """A plan was stored as a recap. What follows it, or its opening a conversation under a heading, tells it apart."""
    for place, (entry, after) in enumerate(zip(thread, [*thread[1:], None], strict=True)):
        if entry.role is not Role.RECAP or entry.action:
            continue
        has_heading = entry.text.startswith("#") and not entry.agent
        if after and after.role in _RESULTS and action_of(after.tool) == "plan":
            outcome: Outcome = "approved" if after.role is Role.OUTPUT else "rejected"
        elif has_heading and (not place or (place > 1 and thread[place - 2].text == entry.text)):
            entry.action, entry.outcome = "plan", "approved"
            continue
        elif has_heading and after and after.role is Role.USER and thread[place - 1].role is not Role.USER:
            outcome = "rejected"
        else:
            continue
        for each in (entry, after):
            each.action, each.call, each.outcome = "plan", f"archived-{place}", outcome


def rebuild(conversation: Conversation, messages: Iterable[Message], root: Path) -> Path:
    """Write a transcript for Claude Code to carry on, unless it has carried on in a current one. Raises OSError."""
    path = root / (conversation.folder or folder_name(conversation.project) or "-") / f"{conversation.id}.jsonl"
    stored, earlier = list(messages), list(records_in(str(path))) if path.exists() else []
    added = [record for record in earlier if not string(record.get("uuid")).startswith(REBUILT)]
    if added:
        times = {milliseconds(record.get("timestamp")) for record in added}
        from_elsewhere = [message for message in stored if round(message.time.timestamp() * 1000) not in times]
        if earlier[0].get("rebuiltMessages") == _hash_of(from_elsewhere):
            return path
        # It is still read under this name, in case the store lacks its last lines.
        path.rename(path.with_suffix(f".orphaned-{time_ns()}.jsonl"))
    records = list(_records(conversation, stored))
    records[0]["rebuiltMessages"] = _hash_of(stored)
    write_file(path, b"".join(orjson.dumps(record) + b"\n" for record in records))
    return path


def _hash_of(messages: list[Message]) -> str:
    return key_of(" ".join(key_of(message.text) for message in messages))


def _records(conversation: Conversation, messages: Iterable[Message]) -> Iterator[dict[str, object]]:
    """The transcript's records. A very long conversation keeps only its first message and its latest ones."""
    kept: deque[tuple[str, str, datetime]] = deque()
    first: list[tuple[str, str, datetime]] = []
    size = 0
    for turn in filter(None, map(_turn, messages)):
        kept.append(turn)
        size += len(turn[1])
        while size > _MAX_REBUILT_CHARS:
            size -= len((dropped := kept.popleft())[1])
            first = first or [dropped]
    note = _NOTE.format(" So is the stretch after its first message." if first else "", conversation.id)
    turns = [("user", note, conversation.started)]
    for role, run in groupby([*first, *kept], itemgetter(0)):
        parts = list(run)
        turns.append((role, "\n\n".join(text for _, text, _ in parts), parts[-1][2]))
    for number, (role, text, time) in enumerate(turns):
        yield {
            "parentUuid": f"{REBUILT}{number - 1:012x}" if number else None,
            "isSidechain": False,
            "type": role,
            "message": {"role": role, "content": text if role == "user" else [{"type": "text", "text": text}]},
            "uuid": f"{REBUILT}{number:012x}",
            "timestamp": time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "cwd": conversation.project,
            "sessionId": conversation.id,
            "rebuiltFrom": conversation.id,
            **({} if number else {"isMeta": True}),
        }


def _turn(message: Message) -> tuple[str, str, datetime] | None:
    """A message's role in Claude Code's terms, its text and its time; None if it is left out."""
    text = message.text
    if len(text) > _MAX_MESSAGE_CHARS:
        text = f"{text[:_MAX_MESSAGE_CHARS]}\n[… {len(text) - _MAX_MESSAGE_CHARS:,} characters left out]"
    if message.undone or message.role in (*_RESULTS, Role.THINKING):
        return None
    if message.role is Role.CALL and message.action != "question":
        line = one_line(main_command(text) if message.action == "command" else text.partition("\n")[0], _CALL_CHARS)
        text = f"[{', '.join(filter(None, (message.tool, message.outcome)))}: {line}]"
    elif message.role is Role.RECAP and not (message.action == "plan" and message.call):
        lead = "A plan to carry out" if message.action == "plan" else "A summary or report"
        return "user", f"{lead}:\n{text}", message.time
    return "user" if message.role in (Role.USER, Role.TASK) else "assistant", text, message.time
