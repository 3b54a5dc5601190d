"""GitHub Copilot CLI: a log of events for each session, and in the first releases one JSON object."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.model import stable_hash
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.sources.copilot.events import WORKSPACE, Events, EventState
from history_mcp.sources.files import read_object
from history_mcp.sources.format import (
    Format,
    describe_file,
    files_below,
    home_of,
    name_of_original,
    session_id,
    stamp_at,
)
from history_mcp.sources.jsontext import Record, mapping, objects_in
from history_mcp.sources.lines import read_chunks
from history_mcp.sources.text import Redact

_LOGS, _FIRST_LAYOUT, _EVENTS = "session-state", "history-session-state", "events.jsonl"
_SUFFIXES = (".jsonl", ".json")
_EVENTS_OR_COPY = re.compile(r"events(?:[-_.~ (].*)?\.jsonl")
_FIRST_LAYOUT_NAME = re.compile(r"session_(\w[\w-]{0,100}?)(?:_\d{10,})?\.json")
_TIMELINE_TEXTS = {"user": "user.message", "copilot": "assistant.message", "assistant": "assistant.message"}


class Copilot(Format):
    name = "copilot"
    label = "Copilot"
    version = 3

    def resume(self, conversation: str) -> list[str]:
        return ["copilot", f"--resume={conversation}"]

    def roots(self, settings: Settings) -> list[Path]:
        home = home_of("COPILOT_HOME", "~/.copilot")
        return [home / _LOGS, *filter(stamp_at, [home / _FIRST_LAYOUT])]

    def scan(self, root: Path) -> Iterable[Transcript | Problem]:
        logs = (item for item in files_below(root, 2) if isinstance(item, Problem) or item.endswith(_SUFFIXES))
        return filter(None, (self.identify(root, item) if isinstance(item, str) else item for item in logs))

    def identify(self, root: Path, path: str) -> Transcript | Problem | None:
        match Path(path).relative_to(root).parts:
            case [name] if name.endswith(".jsonl") and (session := _session_named(name.removesuffix(".jsonl"))):
                return describe_file(path, self.name, session)
            case [name] if root.name == _FIRST_LAYOUT and (named := _FIRST_LAYOUT_NAME.fullmatch(name)):
                # Resuming it writes a log, and leaves this file behind.
                logs = root.with_name(_LOGS) / named[1] / _EVENTS, root.with_name(_LOGS) / f"{named[1]}.jsonl"
                return None if any(map(stamp_at, logs)) else describe_file(path, self.name, named[1])
            case [folder, name] if (name == WORKSPACE or _EVENTS_OR_COPY.fullmatch(name)) and _session_named(folder):
                about = str(stable_hash(stamp_at(root / folder / WORKSPACE)))
                log = str(root / folder / _EVENTS) if name == WORKSPACE else path
                return describe_file(log, self.name, _session_named(folder), extra=about)
        return None

    def is_appended(self, transcript: Transcript) -> bool:
        return transcript.path.endswith(".jsonl")

    def read(self, transcript: Transcript, position: Position, redact: Redact) -> Iterator[Batch]:
        reader = Events(transcript, redact, EventState(**orjson.loads(position.state or b"{}")))
        if self.is_appended(transcript):
            yield from reader.batches(read_chunks(transcript.path, position), position)
            return
        session = read_object(transcript.path)
        reader.at("", session.get("startTime"))
        for event in _events_in(session):
            reader.read(event)
        if not reader.state.cwd:  # the files that it worked on are then all that `exclude_projects` can go by
            reader.batch.folders.update(use.path for entry in reader.batch.entries for use in entry.files)
        yield reader.whole()

    def is_summary(self, recap: str) -> bool:
        return "<overview>" in recap


def _session_named(name: str) -> str:
    return session_id(name_of_original(name))


def _events_in(session: Record) -> Iterator[Record]:
    """The first layout as events. Its timeline is what the screen showed; `chatMessages` is what the model saw."""
    started: set[str] = set()
    for item in objects_in(session.get("timeline")) or objects_in(session.get("chatMessages")):
        kind, result = str(item.get("type") or item.get("role")), mapping(item.get("result"))
        call = {"toolCallId": item.get("callId"), "toolName": item.get("name"), "arguments": item.get("arguments")}
        if kind in _TIMELINE_TEXTS:
            yield item | {"type": _TIMELINE_TEXTS[kind], "data": {"content": item.get("text") or item.get("content")}}
        elif kind == "info":
            yield item | {"type": "session.info", "data": {"message": item.get("text")}}
        elif kind in ("tool_call_requested", "tool_call_completed") and str(call["toolCallId"]) not in started:
            started.add(str(call["toolCallId"]))
            yield item | {"type": "tool.execution_start", "data": call}
        if result:
            ending = {"success": result.get("type") == "success", "error": {"code": result.get("type")}}
            data = call | ending | {"result": {"content": result.get("log")}}
            yield item | {"type": "tool.execution_complete", "data": data}
