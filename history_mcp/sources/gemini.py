"""Gemini CLI: a file for each session, rewritten whole or, in later versions, a log of changes to its messages.

Either is read whole, as a later line may replace any earlier one. Gemini's own replay is not followed: it drops what
was compacted or rewound.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.model import Role, stable_hash
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.sources.calls import flatten
from history_mcp.sources.dialogue import Dialogue, DialogueState, id_of, parsed
from history_mcp.sources.files import open_regular, read_object, read_sidecar
from history_mcp.sources.format import (
    Format,
    describe_file,
    files_below,
    home_of,
    name_of_original,
    session_id,
    stamp_at,
)
from history_mcp.sources.jsontext import (
    LongText,
    Record,
    identifier,
    integer,
    mapping,
    objects_in,
    string,
    texts_in,
)
from history_mcp.sources.lines import RecordChunk, read_chunks
from history_mcp.sources.rewritten import read_rewritten
from history_mcp.sources.text import Redact, folder_path
from history_mcp.sources.typed import placeholder, without_wrappers

_SESSION_ID = re.compile(r'"sessionId"\s*:\s*"([^"]{1,200})"')
_ABSOLUTE_PATH = re.compile(r"""(?:["'`\s=(@]|\\n)(?=((?:/|[A-Za-z]:\\\\)(?:[^"\\\n]|\\\\){1,300}))""")
_END_OF_NAME = re.compile(r"[^\w-]|\Z")
_MAX_FILES_SEARCHED = 200
_MAX_BYTES_SEARCHED = 1 << 20
_OPENING_CHARS = 12

_INJECTED = (
    *("<session_context>", "This is the Gemini CLI. We are setting up", "[Function Response", "Function Response"),
    *("[System: ", "Background execution update:", "Here is the user's editor context"),
    "Here is a summary of changes in the user's editor context",
)
_TOKEN_KEYS = ("input", "cached", "tool", "output", "thoughts")
_NUDGE = "Please continue."
_SYSTEM = "System: "
# A person may begin with "System: Ubuntu 24.04". Gemini's own first sentence is to the model, or about its turn.
_TO_THE_MODEL = re.compile(r"[^\n.]*?\b(?:please|your?|user|detected|continue|response|tool)\b", re.IGNORECASE)
_REFERENCED = "--- Content from referenced files ---"
_HOOK_CONTEXT = re.compile(r"<hook_context>.*?(?:</hook_context>|\Z)", re.DOTALL)
_SHELL_ESCAPE = re.compile(r"I ran the following shell command:\s*```\w*\n(.*?)\n```", re.DOTALL)
_SHELL_RESULT = re.compile(r"This produced the following result:\s*```\n(.*)\n```", re.DOTALL)
_STEERING = re.compile(r"User (?:steering update|hints):\s*<user_input>(.*?)</user_input>", re.DOTALL)
# A model writes it, and may put words or a fence before it.
_SUMMARY = re.compile(r"\A\s*(?:<scratchpad>.*)?<state_snapshot>|<state_snapshot>\s*<overall_goal>", re.DOTALL)
_WRAPPER = re.compile(r"^</?untrusted_context[^>\n]{0,200}>$", re.MULTILINE)
_SHELL_NOISE = re.compile(
    r"\A\s*(?:Command: .*?\nDirectory: [^\n]*\n)?(?:Output|Stdout): (?:\(empty\))?"
    r"|^(?:\w[\w ]{1,20}: \((?:none|empty)\)|Process Group PGID: \d+|Exit Code: 0)$\n?",
    re.MULTILINE | re.DOTALL,
)
_SHELL_FAILURE = re.compile(r"^(?:Exit Code: -?[1-9]\d*|Signal: (?!\(none\))\w+)$", re.MULTILINE)
_REFUSAL = re.compile(r"User (?:denied|did not allow|cancelled|dismissed)")
_FEEDBACK = re.compile(r"User feedback: (.*?)(?:\n\nThe plan is stored at|\Z)", re.DOTALL)


class Gemini(Format):
    name = "gemini"
    label = "Gemini"
    version = 3

    def resume(self, conversation: str) -> list[str]:
        return ["gemini", "--resume", conversation]

    def roots(self, settings: Settings) -> list[Path]:
        home = home_of("GEMINI_CLI_HOME", "~")
        sandboxed = home / ".cache/.gemini/tmp"  # used inside macOS's sandbox
        return [home / ".gemini/tmp", *([sandboxed] if sys.platform == "darwin" or stamp_at(sandboxed) else [])]

    def scan(self, root: Path) -> Iterable[Transcript | Problem]:
        found = (item for chats in sorted(root.glob("*/chats")) for item in files_below(chats, 2))
        return filter(None, (self.identify(root, item) if isinstance(item, str) else item for item in found))

    def identify(self, root: Path, path: str) -> Transcript | Problem | None:
        stem, suffix = os.path.splitext(path.rpartition(os.sep)[2])  # noqa: PTH122
        # Resuming copies a whole file into a log beside it.
        if suffix not in (".json", ".jsonl") or os.path.exists(f"{path}l"):  # noqa: PTH110
            return None
        match Path(path).relative_to(root).parts:
            case [project, "chats", _] if stem.startswith("session-"):
                return describe_file(path, self.name, stem[-8:], "", project)
            case [project, "chats", parent, _] if session_id(parent := name_of_original(parent)) and session_id(stem):
                return describe_file(path, self.name, parent, stem, project)
        return None

    def owner(self, transcript: Transcript) -> Transcript:
        with open_regular(transcript.path) as file:
            named = _SESSION_ID.search(file.read(4096).decode(errors="replace"))
        own = session_id(named and named[1])
        if not transcript.agent:
            return transcript._replace(conversation=own)
        is_copy = own not in ("", transcript.conversation) and transcript.agent.startswith(own)  # a sync tool's
        return transcript._replace(agent=own) if is_copy else transcript

    def is_appended(self, transcript: Transcript) -> bool:
        return False

    def read(self, transcript: Transcript, position: Position, redact: Redact) -> Iterator[Batch]:
        session, reader = _SessionMessages(), _Messages(transcript, redact, _State())
        end = None
        for chunk in _chunks(transcript.path):
            for record in chunk.records:
                session.apply(record)
            reader.note_damage(chunk)
            end = chunk.position if chunk.position.offset else None
        header, batch = session.header, reader.batch
        # A file whose header is damaged still has a name.
        batch.conversation = batch.conversation or session_id(header.get("sessionId")) or Path(transcript.path).stem
        if header.get("kind") == "subagent" and not reader.agent:  # once kept beside its parent, under the same id
            reader.agent = f"{stable_hash(Path(transcript.path).stem) % (1 << 32):08x}"
        reader.at("", header.get("startTime"))
        if not reader.agent:
            reader.title("ai", string(header.get("summary")))
        records = [(message, name in session.undone) for name, message in session.messages.items()]
        read_rewritten(reader, records, position, end)
        batch.cwd = folder_path(_project(transcript, identifier(header.get("projectHash"))))
        yield batch


def _chunks(path: str) -> Iterable[RecordChunk]:
    if path.endswith(".jsonl"):
        return read_chunks(path, Position())
    whole = read_object(path)
    return [RecordChunk(path, Position(), [{"$set": whole | {"messages": None}}, *objects_in(whole.get("messages"))])]


class _SessionMessages:
    """Every message that a session's file has held, each once, and which of them were rewound."""

    def __init__(self) -> None:
        self.header: Record = {}
        self.messages: dict[str, Record] = {}  # a copy is kept empty, since a rewind may name it
        self.undone: set[str] = set()
        self._run: list[str] = []  # new messages since the last line of another kind

    def apply(self, record: Record) -> None:
        if "type" in record:
            name = id_of(record, "id")
            self._run += [] if name in self.messages else [name]
            self.messages[name] = record
            return
        if (target := identifier(record.get("$rewindTo"))) in self.messages:
            names = list(self.messages)
            self.undone.update(names[names.index(target) :])
        elif mapping(record.get("$patch")).get("removeIds"):
            # Compaction has just written its summary, and the turns that it keeps under new ids.
            self._take_snapshot([self.messages.pop(name) for name in self._run])
        else:
            changes = mapping(record.get("$set")) or record
            self._take_snapshot(objects_in(changes.get("messages")))
            self.header |= {key: value for key, value in changes.items() if key != "messages"}
        self._run.clear()

    def _take_snapshot(self, messages: list[Record]) -> None:
        """A snapshot repeats earlier messages under new ids. Only a summary or a loaded chat is new."""
        fresh = {name: message for message in messages if (name := id_of(message, "id")) not in self.messages}
        if not fresh:
            return
        compacted = any(map(_summary_only, fresh.values()))
        said = {_own_words(_texts(message)) for message in self.messages.values()}
        for name, message in fresh.items():
            is_copy = _own_words(_texts(message)) in said
            self.messages[name] = {} if is_copy else _summary_only(message) if compacted else message


@dataclass
class _State(DialogueState):
    sent_hash: int = 0  # of how the latest prompt began once Gemini had expanded it


class _Messages(Dialogue):
    state: _State
    actions = {  # noqa: RUF012
        **dict.fromkeys(("write_file", "replace", "edit"), "edit"),
        **dict.fromkeys(("read_file", "read_many_files", "list_directory", "glob"), "read"),
        **dict.fromkeys(("grep_search", "search_file_content"), "read"),
        **dict.fromkeys(("invoke_agent", "delegate_to_agent", "codebase_investigator", "generalist"), "agent"),
        "run_shell_command": "command",
        "ask_user": "question",
    }

    def read(self, record: Record) -> None:
        self.at(id_of(record, "id"), record.get("timestamp"))
        if record.get("type") == "user":
            self._user(record)
        elif record.get("type") == "gemini":
            self._count(mapping(record.get("tokens")), record.get("model"))
            thoughts = objects_in(record.get("thoughts"))
            lines = (": ".join(filter(None, texts_in([t.get("subject"), t.get("description")]))) for t in thoughts)
            if "thoughts" in record:  # without them, it does not show that they were emptied
                self.say(Role.THINKING, *lines)
            self.say(Role.ASSISTANT, *_texts(record))
            origin = self.origin
            for number, call in enumerate(objects_in(record.get("toolCalls"))):
                self.origin = f"{origin} {number}"
                self._tool(self.origin, call)

    def _count(self, tokens: Record, model: object) -> None:
        given, cached, tool, output, thoughts = (integer(tokens.get(key)) for key in _TOKEN_KEYS)
        self.count_tokens(self.origin, model, given - cached + tool, output + thoughts, 0, cached)

    def _user(self, record: Record) -> None:
        shown = texts_in(record.get("displayContent"))
        texts = shown or _texts(record)
        if LongText in map(type, texts[:1]):
            self.prompt(texts[0])
            return
        text, sent = _own_words(texts), _own_words(_texts(record))
        if shown and not sent.startswith(text) and self._is_nudge(text, sent):
            return
        if steering := _STEERING.match(text):
            self.prompt(steering[1])
        elif not shown and any("functionResponse" in part for part in objects_in(record.get("content"))):
            return
        elif escape := _SHELL_ESCAPE.match(text):
            output = _SHELL_RESULT.findall(text, escape.end())
            self.shell_escape(escape[1], output, "failed" if "Command exited with code" in text else "ok")
        elif _summary_only(record):
            self.note_compaction()
            self.say(Role.RECAP, text.rpartition("<state_snapshot>")[2].partition("</state_snapshot>")[0])
        elif shown or not self._is_injected(text):
            self.state.prompt_hash, self.state.sent_hash = stable_hash(text), stable_hash(sent[:_OPENING_CHARS])
            self.prompt(without_wrappers(text), attachments=_attachments(record))

    def _is_injected(self, text: str) -> bool:
        if text == _NUDGE or text.startswith(_SYSTEM):
            return bool(self.state.prompt_hash and _TO_THE_MODEL.match(text))
        return text.startswith(_INJECTED)

    def _is_nudge(self, shown: str, sent: str) -> bool:
        """When Gemini or a hook tells the model to go on, the record still displays the prompt that began the turn."""
        if sent == _NUDGE or sent.startswith((_SYSTEM, *_INJECTED)):
            return True
        is_sent_again = shown in sent or stable_hash(sent[:_OPENING_CHARS]) == self.state.sent_hash
        return stable_hash(shown) == self.state.prompt_hash and not is_sent_again

    def _tool(self, call: str, record: Record) -> None:
        tool, arguments, status = identifier(record.get("name")), mapping(record.get("args")), record.get("status")
        text = _output(record)
        if tool == "complete_task":  # a subagent's report
            self.say(Role.ASSISTANT, "\n".join(flatten(arguments)))
            return
        if tool == "exit_plan_mode":
            self.plan(call, tool, string(arguments.get("plan")))
        else:
            self.use(call, tool, arguments, "agent" if "agentId" in record else "")
        self.describe(self.name(record.get("agentId")), string(arguments.get("agent_name")) or tool)
        action = self.awaited(call)[1]
        if action == "plan" and text.startswith("Plan approved"):
            self.answer(call, outcome="approved")
        elif (
            text.startswith("Plan rejected") if action == "plan" else status != "success" and _REFUSAL.search(text[:99])
        ):
            reason = _FEEDBACK.search(text)
            self.answer(call, reason[1] if reason else "", outcome="declined")
        elif action == "question" and (answers := mapping(mapping(parsed(text)).get("answers"))):
            self.answer(call, *texts_in(list(answers.values())))
        elif status in ("success", "error", "cancelled"):
            failed = status != "success" or (action == "command" and _SHELL_FAILURE.search(text[-300:]))
            text = _SHELL_NOISE.sub("", text) if action == "command" else text
            self.finish(call, [text], "failed" if failed else "ok", record.get("agentId"), record.get("resultDisplay"))


def _texts(message: Record) -> list[str]:
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    return texts_in([part for part in parts if not mapping(part).get("thought")])


def _attachments(message: Record) -> list[str]:
    """Placeholders for what was pasted. A file that was named with `@` is in the text already."""
    if _REFERENCED in "".join(_texts(message)):
        return []
    given = (mapping(part.get("inlineData") or part.get("fileData")) for part in objects_in(message.get("content")))
    return [placeholder(string(each.get("mimeType")), each.get("fileUri")) for each in given if each]


def _own_words(texts: list[str]) -> str:
    return _HOOK_CONTEXT.sub("", "".join(texts).partition(_REFERENCED)[0]).strip()


def _summary_only(message: Record) -> Record:
    """The message if it is compaction's summary, which is written in the user's name; else nothing."""
    return message if message.get("type") == "user" and _SUMMARY.search(_own_words(_texts(message))) else {}


def _output(call: Record) -> str:
    result = call.get("result")
    responses = [mapping(part["functionResponse"]) for part in objects_in(result) if "functionResponse" in part]
    # The results of calls that were made together may all be kept on each.
    own = [response for response in responses if response.get("id") == call.get("id")] or responses[:1]
    body = mapping(own[0].get("response")) if own else {}
    texts = [*texts_in(body.get("error") or body.get("output") or body.get("content")), *texts_in(result)]
    return _WRAPPER.sub("", "\n".join(texts) or string(call.get("resultDisplay"))).strip()


def _project(transcript: Transcript, project_hash: str) -> str:
    """The folder that a session was started in. Its file holds only the SHA-256 of that path."""
    folder = Path(transcript.path).parents[2 if transcript.agent else 1]
    with suppress(OSError), open_regular(folder / ".project_root") as file:
        if marked := file.read(16_384).decode("utf-8-sig", "replace").strip():
            return marked
    wanted = project_hash or folder.name
    homes = folder.parents[1], home_of("GEMINI_CLI_HOME", "~") / ".gemini"
    registries = (mapping(read_sidecar(home / "projects.json").get("projects")) for home in homes)
    listed, trusted = next(filter(None, registries), {}), read_sidecar(homes[1] / "trustedFolders.json")
    for path in (*listed, *trusted):
        if listed.get(path) == folder.name or sha256(path.encode()).hexdigest() == wanted:
            return path
    # A session that names no path would escape `exclude_projects`, so the project's other files are searched too.
    files = [transcript.path, *(item for item in files_below(folder, 2) if isinstance(item, str))][:_MAX_FILES_SEARCHED]
    return next(filter(None, (_folder_named(file, stamp_at(file), wanted) for file in files)), "")


@lru_cache(maxsize=2 * _MAX_FILES_SEARCHED)
def _folder_named(file: str, stamp: str, wanted: str) -> str:
    """The start of a path in a file's JSON that has this hash."""
    with suppress(OSError), open_regular(file) as opened:
        for escaped in set(_ABSOLUTE_PATH.findall(opened.read(_MAX_BYTES_SEARCHED).decode(errors="replace"))):
            path: str = escaped.replace("\\\\", "\\")
            for end in _END_OF_NAME.finditer(path):
                if sha256(path[: end.start()].encode()).hexdigest() == wanted:
                    return path[: end.start()]
    return ""
