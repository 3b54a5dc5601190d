"""A builder for the coding agents other than Claude Code, whose records say what is a prompt, a call or a result."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.failures import mark_hidden_failures
from history_mcp.core.model import Action, FileUse, Outcome, Role, stable_hash
from history_mcp.core.parts import NO_PARTS, SHELL_ESCAPE, Parts
from history_mcp.sources.builder import Builder
from history_mcp.sources.calls import OWN_TOOL_NAMES, files_in_command, flatten, is_file_name, is_own_tool, remember
from history_mcp.sources.evidence import FileMemory
from history_mcp.sources.jsontext import Record, identifier, mapping, string, texts_in
from history_mcp.sources.lines import RecordChunk
from history_mcp.sources.parts import parts_of_call
from history_mcp.sources.text import MAX_TOOL_CHARS, Redact, folder_path
from history_mcp.sources.times import milliseconds
from history_mcp.sources.tool_files import note_call, note_result
from history_mcp.sources.typed import placeholder_line

_BATCH_BYTES = 2 << 20
_MAX_PATH_CHARS = 2_000

# Each agent joins a server's name to its tool's in its own way.
_OWN_TOOL = re.compile(rf"(?:(.*)[\W_])?({'|'.join(OWN_TOOL_NAMES)})")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(\S.{0,2000})$", re.MULTILINE)
# Arguments get one name under every agent, by which views and filters know them.
_SYNONYMS = {
    **dict.fromkeys(("oldString", "old_str"), "old_string"),
    **dict.fromkeys(("newString", "new_str"), "new_string"),
    **dict.fromkeys(("filePath", "absolute_path"), "file_path"),
    "file_text": "content",
    "patchText": "patch",
    "cmd": "command",
}
_GIST_KEYS = ("file_path", "pattern", "url", "query", "skill", "description", "question", "path", "dir_path", "input")
_UNSHOWN_ARGUMENTS = frozenset(
    {"timeout", "timeout_ms", "yield_time_ms", "max_output_tokens", "initial_wait", "workdir", "login", "tty", "mode"}
    | {"shell", "shellId", "sessionId", "sandbox_permissions", "prefix_rule", "with_escalated_permissions"}
    | {"replaceAll", "allow_multiple", "expected_replacements", "wait_for_previous", "allow_freeform"}
)


@dataclass
class DialogueState:
    """What the next batch needs. It is stored with the file's position, so it is bounded and has no unmasked text."""

    time: int = 0
    cwd: str = ""
    branch: str = ""
    calls: dict[str, tuple[str, Action]] = field(default_factory=dict)  # awaited call -> its tool, or "" to skip
    prompts: dict[str, str] = field(default_factory=dict)  # thread -> origin of its latest prompt
    compacted: list[str] = field(default_factory=list)  # threads that were compacted since their last message
    piped: list[str] = field(default_factory=list)  # awaited commands whose exit status may hide a failure
    model: str = ""
    draft: str = ""  # the plan that was last written to a file
    prompt_hash: int = 0  # of the latest prompt
    in_shell_escape: bool = False  # the next call is a command that the person ran
    files: FileMemory = field(default_factory=FileMemory)

    def __post_init__(self) -> None:
        stored: Any = self.files  # JSON gives a plain object
        self.files = FileMemory(**stored) if isinstance(stored, dict) else stored


class Dialogue(Builder):
    """Links results to their calls, and leaves out calls to our own tools. Each coding agent's parser extends it."""

    actions: Mapping[str, Action] = {}  # the agent's tools

    def __init__(self, transcript: Transcript, redact: Redact, state: DialogueState) -> None:
        super().__init__(Batch(Position(), transcript.conversation, source=transcript.source), redact)
        self.transcript, self.agent = transcript, transcript.agent
        self._is_preview = False  # of the next result
        self.restore(state)

    def restore(self, state: DialogueState) -> None:
        self.state, self.branch, self.time = state, state.branch, state.time
        self.compacted, self.files.memory = state.compacted, state.files

    def saved_state(self) -> bytes:
        self.state.time, self.state.branch = self.time, self.name(self.branch)
        return orjson.dumps(self.state)

    def read(self, record: Record) -> None:
        """Add what one line holds."""

    def close(self) -> None:
        """Add to a batch what the coding agent keeps outside the transcript, such as its title."""

    def batches(self, chunks: Iterable[RecordChunk], position: Position) -> Iterator[Batch]:
        """Read on from a position. There is always one batch, since a title may change when no line does."""
        self.batch.position, given = position, False
        for chunk in chunks:
            for record in chunk.records:
                self.read(record)
            chunk.records.clear()  # they may hold on to a huge line
            self.note_damage(chunk)
            self.batch.position = chunk.position
            if chunk.position.offset - position.offset >= _BATCH_BYTES:
                position, given = chunk.position, True
                yield self._take_batch()
        if not given or self.batch.position.offset > position.offset:
            yield self._take_batch()

    def whole(self, end: Position | None = None) -> Batch:
        """The one batch of a transcript that is read whole, up to `end` if it is a file of lines."""
        mark_hidden_failures(self.batch, [])
        self.batch.position, self.batch.cwd = end or Position(self.transcript.size), self.state.cwd
        self.batch.whole = True
        return self.batch

    def note_damage(self, chunk: RecordChunk) -> None:
        self.batch.skipped.update(chunk.skipped)
        self.batch.problems += chunk.problems

    def _take_batch(self) -> Batch:
        self.close()
        mark_hidden_failures(self.batch, self.state.piped)
        batch, position = self.batch, self.batch.position
        batch.position, batch.cwd = position._replace(state=self.saved_state()), self.state.cwd
        self.batch = Batch(position, batch.conversation, source=batch.source, side_files=batch.side_files)
        return batch

    def at(self, origin: str, time: object) -> None:
        """Move on to a record. One without a time has that of the one before."""
        self.time = milliseconds(time) or self.time or self.transcript.mtime_ns // 1_000_000
        self.origin = origin

    def locate(self, cwd: object) -> None:
        """Note a working folder.

        The first is the project; every batch repeats it, since the first batch may be empty.
        """
        self.state.cwd = self.state.cwd or folder_path(cwd)
        self.batch.folders.add(folder_path(cwd))

    def prompt(self, *texts: str, attachments: Sequence[str] = ()) -> None:
        """What opens a turn: the person's words or a subagent's task. `attachments` are placeholders."""
        said = [text for text in (*texts, placeholder_line(texts, [*attachments])) if text.strip()]
        if said:
            remember(self.state.prompts, self.agent, self.origin)
            self.say(Role.TASK if self.agent else Role.USER, *said)

    def shell_escape(self, command: str, output: list[str], outcome: Outcome) -> None:
        """A command that the person ran with `!`, and what it printed."""
        if command.strip():
            self.prompt(f"!{command.strip()}")
            self.result(self.origin, SHELL_ESCAPE, "command", output, outcome)

    def use(self, call: str, tool: object, arguments: object, action: Action = "") -> None:
        """A call, whose arguments are an object, its JSON, or bare text."""
        name, given = self.name(tool) or "tool", arguments_of(arguments)
        if is_ours(name, given):
            self.pass_over(call)
            if prompt := self.state.prompts.get(self.agent):
                self.batch.questions.append(prompt)
            return
        action, lines, files, given = describe(action or self.actions.get(name, "other"), given)
        if action == "edit" and "content" in given and "plan" in lines[0].lower() and lines[0].endswith(".md"):
            self.state.draft = str(self.mask_tool_text([string(given["content"])]))
        remember(self.state.calls, call, (name, action))
        self.call(call, name, action, lines, files, parts_of_call(name, action, mapping(parsed(arguments)) | given))
        note_call(self, call, mapping(parsed(arguments)))

    def pass_over(self, call: str) -> None:
        """Leave out the result of this call when it comes."""
        remember(self.state.calls, call, ("", ""))

    def plan(self, call: str, tool: str, text: str = "", outcome: Outcome = "") -> None:
        """A plan that is put to the person. Without a text, it is the one that was last written to a file."""
        remember(self.state.calls, call, (tool or "plan", "plan"))
        self.say(Role.RECAP, text or self.state.draft, action="plan", call=call, outcome=outcome)

    def awaited(self, call: str) -> tuple[str, Action]:
        return self.state.calls.get(call, ("tool", "other"))

    def finish(
        self, call: str, texts: list[str], outcome: Outcome, subagent: object = "", details: object = None
    ) -> None:
        """What a call gave, and the subagent that it started. With no outcome, more may follow.

        `details` is the part of its record that may show a file.
        """
        tool, action = self.awaited(call)
        if outcome:
            self.state.calls.pop(call, None)
        count, is_preview, self._is_preview = len(self.batch.entries), self._is_preview, False
        if tool and outcome == "ok":
            note_result(self, call, texts[0] if len(texts) == 1 else "", mapping(details), is_edit=action == "edit")
        if tool:
            self.result(call, tool, action, texts, outcome, Parts(agent=self.name(subagent)) if subagent else NO_PARTS)
        for entry in self.batch.entries[count:]:
            entry.preview = is_preview

    def whole_output(self, saved: Path, preview: list[str]) -> list[str]:
        """A long output from the file that it was saved to, while that is still there."""
        whole = self.mask_saved_output(saved)
        self._is_preview = not whole
        return [whole] if whole else preview

    def answer(self, call: str, *texts: str, outcome: Outcome = "ok") -> None:
        """The person ended a call: answered its question, or judged it, perhaps with a reason."""
        tool, action = self.awaited(call)
        self.state.calls.pop(call, None)
        if outcome == "declined" and action == "plan":
            outcome = "rejected"
        if text := "\n".join(text for text in texts if text.strip()):
            self.add(Role.USER, text, action=action, call=call, outcome="ok" if outcome == "ok" else "declined")
        elif tool and outcome == "declined":
            self.add(Role.ERROR, "(declined)", tool=tool, action=action, call=call, outcome=outcome)
        self.note_outcome(call, outcome)


def is_ours(tool: str, arguments: Record) -> bool:
    named = _OWN_TOOL.fullmatch(tool)
    return bool(named and is_own_tool(f"{named[1] or ''}__{named[2]}", arguments))


def arguments_of(value: object) -> Record:
    given = parsed(value)
    if not isinstance(given, dict):
        return {"input": given} if given else {}
    return {_SYNONYMS.get(key, key): item for key, item in mapping(given).items() if key not in _UNSHOWN_ARGUMENTS}


def describe(action: Action, arguments: Record) -> tuple[Action, list[str], list[FileUse], Record]:
    """A call's action, its lines (the main argument first), its files and its arguments.

    A command that applies a patch counts as an edit.
    """
    rest = dict(arguments)
    if action in ("command", "edit"):
        key = next((key for key in ("patch", "input", "command") if rest.get(key)), "")
        text = command_line(rest.get(key))
        is_patch = "*** Begin Patch" in text and (action == "edit" or "apply_patch" in text[:300])
        if is_patch and (paths := [path.strip() for path in _PATCHED_FILE.findall(text)]):
            if type(text) is str:  # a `LongText` holds only the start of its text, so it is not cut
                text = text[text.index("*** Begin Patch") :]
            return (
                "edit",
                [" ".join(dict.fromkeys(paths)), text],
                [FileUse(path, True) for path in paths],
                {"patch": text},
            )
        if action == "command" and text:
            del rest[key]
            return action, [text, *flatten(rest)], files_in_command(text), rest | {"command": text}
    if action in ("edit", "read") and "path" in rest and "pattern" not in rest:
        rest.setdefault("file_path", rest.pop("path"))
    path = string(rest.get("file_path") or rest.get("path"))
    is_file = action == "edit" or is_file_name(path.replace("\\", "/")) or "file_path" in arguments
    files = [FileUse(path, action == "edit")] if is_file and 0 < len(path) <= _MAX_PATH_CHARS else []
    gist = next((rest.pop(key) for key in _GIST_KEYS if string(rest.get(key)).strip()), "")
    change = {key: rest.pop(key) for key in ("old_string", "new_string", "content") if key in rest}
    return action, [*filter(None, [gist]), *flatten(rest), *flatten(change)], files, arguments


def command_line(command: object) -> str:
    """A command as it would be typed. Some agents record the shell that ran it, with its arguments."""
    words = texts_in(command)
    if len(words) >= 3 and words[-2].lower() in ("-c", "-lc", "-command", "/c"):
        return words[-1]
    return words[0] if len(words) == 1 else " ".join(words)


def parsed(value: object) -> Any:
    """The object or list that a text is the JSON of; anything else as it is."""
    if isinstance(value, str) and value.startswith(("{", "[")) and len(value) <= 10 * MAX_TOOL_CHARS:
        try:
            return orjson.loads(value)
        except orjson.JSONDecodeError:
            pass
    return value


def id_of(record: Record, *keys: str) -> str:
    """The first of these fields that holds an id; else a name made from the record itself."""
    found = next(filter(None, (identifier(record.get(key)) for key in keys)), "")
    return found or str(stable_hash(ascii(record)))
