"""The messages of an OpenCode session, each of which has parts."""

import re
from itertools import accumulate
from pathlib import Path

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.model import FileUse, Outcome, Role
from history_mcp.core.paths import folded, last_part
from history_mcp.sources.dialogue import Dialogue, DialogueState
from history_mcp.sources.jsontext import Record, identifier, integer, mapping, objects_in, string, texts_in
from history_mcp.sources.opencode.database import Session
from history_mcp.sources.rewritten import read_rewritten
from history_mcp.sources.salvage import DAMAGED
from history_mcp.sources.text import Redact, folder_path
from history_mcp.sources.typed import line_comment, placeholder, without_wrappers

_MAX_FILES_A_STEP = 100
_SHELL_ESCAPE = "The following tool was executed by the user"
_LINE_COMMENT = re.compile(
    r"The user made the following comment regarding (?:this file|lines? (\d++)(?: through \d++)?) "
    r"of (.{1,999}?): (?s:(.*))"
)
_COMMAND_INPUT = re.compile(r"^Input: ?(.*?)(?:\n\n(?:---\n|#)|\Z)", re.MULTILINE | re.DOTALL)
# Plugins send messages in the person's name, or put a banner before the person's own.
_PLUGIN_MARK = re.compile(
    r"^<!-- \w{1,40}_INTERNAL_\w{1,40} -->|<!-- \w{1,40}_INTERNAL_\w{1,40} --> *+$"
    r"|\A\s*+\[(?:SYSTEM (?:DIRECTIVE|REMINDER)|(?:ALL )?BACKGROUND TASKS?)\b",
    re.MULTILINE,
)
_PLUGIN_COMMAND = re.compile(r"\s*+<auto-slash-command>\s*+# /?(\S++) Command\n")
_PLUGIN_ARGUMENTS = re.compile(r"^\*\*User Arguments\*\*: (.*?)(?:\n\n\*\*|\n</auto-|\Z)", re.MULTILINE | re.DOTALL)
_PLUGIN_BANNER = re.compile(r"\[[a-z]{1,20}-mode\]\n.*?\n---\n", re.DOTALL)
_REFUSAL = re.compile(r"(?:Error: )?The user (?:rejected permission|dismissed this question|declined)")
_WRAPPER = re.compile(
    r"^(?:</?(?:task_result|task|content|file|entries)(?: [^>\n]*)?>|<(path|type)>.*</\1>|\(End of file[^\n]*\))$\n?",
    re.MULTILINE,
)
_GUTTER = re.compile(r"^\d+[:|] ?", re.MULTILINE)


class SessionReader(Dialogue):
    actions = {  # noqa: RUF012
        **dict.fromkeys(("bash", "shell"), "command"),
        **dict.fromkeys(("edit", "multiedit", "write", "patch", "apply_patch"), "edit"),
        **dict.fromkeys(("read", "list", "glob", "grep"), "read"),
        **dict.fromkeys(("task", "subagent"), "agent"),
        "question": "question",
    }

    def __init__(self, transcript: Transcript, redact: Redact, long_outputs: Path) -> None:
        super().__init__(transcript, redact, DialogueState())
        self._long_outputs = long_outputs
        self._step_start = 0

    def read_session(self, session: Session, last_position: Position) -> Batch:
        title = string(session.about.get("title"))
        if self.agent:
            self.describe(self.agent, title)
        else:
            self.title("ai", "" if title.startswith("New session - ") else title)
            # `opencode run` has nobody to ask.
            rules = objects_in(session.about.get("permission"))
            self.batch.automated = {"permission": "question", "pattern": "*", "action": "deny"} in rules
            self.batch.continues = session.original
        self.batch.skipped.update([DAMAGED] * session.damaged)
        # An undo only marks its place; the next prompt deletes the rows from there on.
        undone_from = mapping(session.about.get("revert")).get("messageID")
        undone = accumulate((message["id"] == undone_from for message in session.messages), max)
        batch = read_rewritten(self, list(zip(session.messages, undone, strict=True)), last_position)
        batch.cwd, batch.deletes_undone = folder_path(session.about.get("directory")), True
        times = mapping(session.messages[-1].get("time")) if session.messages else {}
        batch.unfinished = "created" in times and "completed" not in times
        batch.position = batch.position._replace(tail=session.checksum)
        return batch

    def read(self, record: Record) -> None:
        name, parts = identifier(record["id"]), [*objects_in(record.get("content")), *record["parts"]]
        self.at(name, record["created"])
        match record.get("role") or record.get("type"):
            case "user":
                self._user(record, parts)
            case "shell":
                output = record.get("output")
                output = texts_in(mapping(output).get("output") or output)
                self.shell_escape(string(record.get("command")), output, "failed" if record.get("exit") else "ok")
            case "compaction":
                self.note_compaction()
                self.say(Role.RECAP, string(record.get("summary")))
            case "assistant":
                self._count(
                    mapping(record.get("tokens")), record.get("modelID") or mapping(record.get("model")).get("id")
                )
                if record.get("summary") is True:
                    self.note_compaction()
                self._step_start = len(self.batch.entries)
                for number, part in enumerate(parts):
                    self.origin = f"{name} {number}"
                    self._part(part, Role.RECAP if record.get("summary") is True else Role.ASSISTANT)

    def _user(self, record: Record, parts: list[Record]) -> None:
        texts = [self._typed(text) for text in texts_in(record.get("text"))]
        files = objects_in(record.get("files"))
        for part in parts:
            if part.get("type") == "subtask":
                texts.append(_command(part))
            elif part.get("type") == "file":
                files.append(part)
            elif part.get("synthetic"):
                texts.append(_line_comment(part))
            elif part.get("type") == "text" and not part.get("ignored"):
                texts.append(self._typed(string(part.get("text"))))
        self.state.in_shell_escape = any(part.get("text") == _SHELL_ESCAPE for part in parts)
        named = ((string(file.get("mime")), string(file.get("filename") or file.get("name"))) for file in files)
        attached = [placeholder(kind, name) for kind, name in named if not name or all(name not in t for t in texts)]
        self.prompt(*texts, attachments=attached)

    def _typed(self, text: str) -> str:
        """What a plugin writes to a subagent is that subagent's task."""
        return without_wrappers(_PLUGIN_MARK.sub("", text)) if self.agent else typed_text(text)

    def _count(self, tokens: Record, model: object) -> None:
        """Only the total tells whether a version's `output` includes its `reasoning`."""
        given, output, reasoning, total = (
            integer(tokens.get(key)) for key in ("input", "output", "reasoning", "total")
        )
        written, read = (integer(mapping(tokens.get("cache")).get(key)) for key in ("write", "read"))
        output += 0 if total == given + output + written + read else reasoning
        self.count_tokens(self.origin, model, given, output, written, read)

    def _part(self, part: Record, role: Role) -> None:
        state, text = mapping(part.get("state")), string(part.get("text"))
        if part.get("type") == "text" and not part.get("synthetic"):
            self.say(role, text)
        elif part.get("type") == "reasoning" and text != "[REDACTED]":
            self.say(Role.THINKING, text)
        elif part.get("type") == "tool" and state.get("status") not in ("pending", "streaming"):
            # Some providers give every call of a tool the same id.
            self._tool(self.origin, identifier(part.get("tool") or part.get("name")), state)
        elif part.get("type") == "patch":
            self._changed(texts_in(part.get("files")))

    def _changed(self, paths: list[str]) -> None:
        """Credit a step's commands with the files that changed during it, apart from those that its edits name."""
        step = self.batch.entries[self._step_start :]
        named = tuple("/" + _plain(use.path) for entry in step for use in entry.files if use.edited)
        paths = [path for path in paths if not f"/{_plain(path)}".endswith(named)][:_MAX_FILES_A_STEP]
        if paths and any(entry.action == "command" for entry in step):
            self.call(self.origin, "patch", "edit", [" ".join(paths)], [FileUse(path, True) for path in paths])
            self.note_outcome(self.origin, "ok")

    def _tool(self, call: str, tool: str, state: Record) -> None:
        details = mapping(state.get("metadata"))
        texts = texts_in(state.get("output") or state.get("content"))
        exited: Outcome = "failed" if details.get("exit", 0) != 0 else "ok"
        if self.state.in_shell_escape and (command := string(mapping(state.get("input")).get("command"))):
            self.state.in_shell_escape = False
            self.shell_escape(command, texts, exited)
            return
        if tool == "plan_exit":
            self.plan(call, tool)
        else:
            self.use(call, tool, state.get("input"))
        action = self.awaited(call)[1]
        error = string(mapping(state.get("error")).get("message") or state.get("error"))
        if name := last_part(string(details.get("outputPath"))):
            texts = self.whole_output(self._long_outputs / name, texts)
        if _REFUSAL.match(error):
            self.answer(call, error.partition("the following feedback:")[2], outcome="declined")
        elif state.get("status") == "error":
            self.finish(call, [error], "failed")
        elif state.get("status") != "completed":
            return
        elif action == "plan":
            self.answer(call, outcome="approved")
        elif action == "question" and isinstance(answers := details.get("answers"), list):
            self.answer(call, *(", ".join(texts_in(answer)) for answer in answers))
        elif action == "command":
            self.finish(call, texts, exited)
        elif tool in ("todowrite", "skill"):  # they give back their own input, or instructions
            self.finish(call, [], "ok")
        else:
            details = details | {"printed": texts[0] if texts else ""}  # with its line numbers
            texts = [_WRAPPER.sub("", text) for text in texts] if action in ("read", "agent") else texts
            texts = [_GUTTER.sub("", text) for text in texts] if tool == "read" else texts
            self.finish(call, texts, "ok", details.get("sessionId") if action == "agent" else "", details)


def typed_text(text: str) -> str:
    """A text in the person's name, without what a plugin wrote."""
    if _PLUGIN_MARK.search(text):
        return ""
    if command := _PLUGIN_COMMAND.match(text):  # the plugin has put the command's template in its place
        arguments = _PLUGIN_ARGUMENTS.search(text.partition("\n---\n")[0])
        return f"/{command[1]} {arguments[1] if arguments else ''}".strip()
    return without_wrappers(text[banner.end() :] if (banner := _PLUGIN_BANNER.match(text)) else text)


def _line_comment(part: Record) -> str:
    if noted := mapping(mapping(part.get("metadata")).get("opencodeComment")):
        line = mapping(noted.get("selection")).get("startLine")
        return line_comment(noted.get("path"), line, string(noted.get("comment")))
    found = _LINE_COMMENT.match(string(part.get("text")))
    return line_comment(found[2], found[1], found[3]) if found else ""


def _command(part: Record) -> str:
    """A command that runs in a subagent. Its arguments are somewhere in its prompt; `/review` labels them."""
    prompt, name = string(part.get("prompt")), identifier(part.get("command"))
    labelled = _COMMAND_INPUT.search(prompt)
    return f"/{name} {labelled[1] if labelled else prompt}" if name else prompt


def _plain(path: str) -> str:
    return folded(path).removeprefix("./").lstrip("/")
