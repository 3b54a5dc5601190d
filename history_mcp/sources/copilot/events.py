"""The events of a Copilot session."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from history_mcp.core.model import Outcome, Role, stable_hash
from history_mcp.core.parts import SHELL_ESCAPE
from history_mcp.sources.calls import remember
from history_mcp.sources.dialogue import Dialogue, DialogueState, arguments_of, id_of, parsed
from history_mcp.sources.files import open_regular
from history_mcp.sources.jsontext import Record, identifier, integer, mapping, objects_in, string, texts_in
from history_mcp.sources.typed import placeholder, without_wrappers

WORKSPACE = "workspace.yaml"

# workspace.yaml is one flat mapping of texts, which is not worth a YAML library in the default install.
_FIELD = re.compile(r"^(\w+):[ \t]*(?:[|>][+-]?\d?$)?(.*(?:\n[ \t].*)*)", re.MULTILINE)
_TRUSTED_FOLDER = re.compile(r"Folder (.+) has been added to trusted folders")
_EXIT_CODE = re.compile(r"\n?<(?:exited|shellId: \S{1,80} completed) with exit code (-?\d{1,10})>\s*\Z")
_STILL_RUNNING = re.compile(r"<command (?:started in (?:detached )?background )?with \w+: ([^\s>]{1,80})")
_ANSWER = re.compile(r"User (?:selected|responded): ")
_FEEDBACK = re.compile(r"feedback:\s*(.*?)(?:\n\nPlease (?:update|revise) .*)?\Z", re.IGNORECASE | re.DOTALL)
_REFUSAL = "The user rejected this tool call"
_INJECTED = ("<system_notification>", "<system_reminder>", "<skill-context", "<reminder>")
_FORKED = re.compile(r"Forked from .{0,200}?([0-9a-f]{8}-[0-9a-f-]{27})")
# Only a file with Copilot's own kind of name is read, and never one on another machine.
_SAVED_OUTPUT = re.compile(
    r"Output too large to read at once \([^)]{1,20}\)\. Saved to: "
    r"((?:/(?!/)|[A-Za-z]:\\).{0,1000}?copilot-tool-output-[\w-]{1,100}\.txt)"
)


@dataclass
class EventState(DialogueState):
    # A role -> the hash of its latest text in this turn, which another kind of event may repeat.
    latest: dict[str, int] = field(default_factory=dict)
    # A shell, or a call that reads it -> the call that started it.
    running: dict[str, str] = field(default_factory=dict)


class Events(Dialogue):
    state: EventState
    actions = {  # noqa: RUF012
        **dict.fromkeys(("bash", "powershell", "shell", "local_shell"), "command"),
        **dict.fromkeys(("edit", "create", "apply_patch", "str_replace", "insert", "str_replace_editor"), "edit"),
        **dict.fromkeys(("view", "show_file", "grep", "rg", "glob"), "read"),
        **dict.fromkeys(("task", "read_agent", "write_agent"), "agent"),
        "ask_user": "question",
    }

    def close(self) -> None:
        self.batch.deletes_undone = True
        path, fields = Path(self.transcript.path), {}
        with suppress(OSError), open_regular(path.with_name(WORKSPACE)) as file:
            text = file.read(100_000).decode("utf-8-sig", "replace")
            fields = {key: _scalar(value) for key, value in _FIELD.findall(text)}
        self.locate(fields.get("cwd"))
        kind = "custom" if fields.get("user_named") == "true" else "ai"
        self.title(kind, fields.get("name") or fields.get("summary", ""))  # type: ignore[arg-type]

    def read(self, record: Record) -> None:
        data = mapping(record.get("data"))
        self.at(id_of(record, "id"), record.get("timestamp"))
        self.agent = self.name(record.get("agentId") or data.get("parentToolCallId"))
        call = identifier(data.get("toolCallId")) or self.origin
        match record.get("type"):
            case "session.start" | "session.resume" | "session.context_changed":
                context = mapping(data.get("context")) or data
                self.locate(context.get("cwd"))
                self.branch = string(context.get("branch")) or self.branch
                self.state.model = self.name(data.get("selectedModel")) or self.state.model
            case "session.info" if trusted := _TRUSTED_FOLDER.match(string(data.get("message"))):
                self.locate(trusted[1])  # the first releases name it nowhere else
            case "session.info" if forked := _FORKED.match(string(data.get("message"))):
                self.batch.continues = forked[1]
            case "user.message":
                self._user(data)
            case "assistant.reasoning":
                self._once(Role.THINKING, string(data.get("content")))
            case "assistant.message":
                self.count_tokens(self.origin, data.get("model") or self.state.model, 0, data.get("outputTokens"))
                self._once(Role.THINKING, string(data.get("reasoningText")))
                self._once(Role.ASSISTANT, string(data.get("content")))
            case "session.model_change":
                self.state.model = self.name(data.get("newModel"))
            case "session.shutdown":
                self._count_input(mapping(data.get("modelMetrics")))
            case "session.compaction_complete" if data.get("success") is not False:
                self.note_compaction()
                self.say(Role.RECAP, string(data.get("summaryContent")))
            case "subagent.started":
                self.describe(self.agent or self.name(call), string(data.get("agentDisplayName")))
            case "tool.user_requested":
                self.shell_escape(string(arguments_of(data.get("arguments")).get("command")), [], "")
                remember(self.state.calls, call, (SHELL_ESCAPE, "command"))
            case "tool.execution_start":
                if self.awaited(call)[0] != SHELL_ESCAPE:
                    self._call(call, identifier(data.get("toolName")), data.get("arguments"))
            case "tool.execution_complete":
                self._result(call, data)

    def _count_input(self, metrics: Record) -> None:
        """A reply states only its output. Each model's input so far, with the cache, is written when Copilot exits."""
        for model, counted in metrics.items():
            usage = mapping(mapping(counted).get("usage"))
            given, written, read = (integer(usage.get(f"{key}Tokens")) for key in ("input", "cacheWrite", "cacheRead"))
            self.count_tokens(f"{self.batch.conversation} {model}", model, given - written - read, 0, written, read)

    def _user(self, data: Record) -> None:
        text, source = string(data.get("content")), string(data.get("source"))
        by_person = source in ("", "user") or source.startswith("command-")
        if data.get("isAutopilotContinuation") or text.lstrip().startswith(_INJECTED):
            return
        if by_person or (self.agent and source.startswith("agent-")):
            self.state.latest.clear()
            text = without_wrappers(text.removeprefix("[[PLAN]] ") if text.startswith("[[") else text)
            self.prompt(text, attachments=_attachments(data, text))
            self.batch.records.append(self.origin)  # a fork copies these ids, which links it to its original
        elif source.startswith("agent-"):
            self.say(Role.RECAP, text)

    def _once(self, role: Role, text: str) -> None:
        if not text.strip():
            self.say(role)  # so that the store deletes a message which a scrubber has emptied
        elif (said := stable_hash(f"{self.agent} {text}")) != self.state.latest.get(role.value):
            self.state.latest[role.value] = said
            self.say(role, text)

    def _call(self, call: str, tool: str, given: object) -> None:
        arguments = arguments_of(given)
        if tool == "exit_plan_mode":
            self.plan(call, tool, string(arguments.get("summary")))
        elif tool in ("report_intent", "task_complete"):  # a line for the screen, and the turn's closing words
            self._once(Role.ASSISTANT, string(arguments.get("summary")))
            self.pass_over(call)
        elif tool.startswith("read_") and (started := self.state.running.get(_shell_named(given))):
            remember(self.state.running, call, started)
        elif tool == "str_replace_editor":
            self.use(call, tool, arguments, "read" if arguments.pop("command", "") == "view" else "edit")
        else:
            self.use(call, tool, given)

    def _result(self, call: str, data: Record) -> None:
        call = self.state.running.pop(call, call)
        error, action = mapping(data.get("error")), self.awaited(call)[1]
        text = string(mapping(data.get("result")).get("content") or error.get("message") or data.get("error"))
        failed = data.get("success") is False
        outcome: Outcome = "failed" if failed else "ok"
        if action == "plan" and "approved" in text[:40].lower() and "not approved" not in text[:40].lower():
            self.answer(call, outcome="approved")
        elif (failed and (text.startswith(_REFUSAL) or error.get("code") == "rejected")) or action == "plan":
            reason = _FEEDBACK.search(text[:20_000])
            self.answer(call, reason[1] if reason else "", outcome="declined")
        elif action == "question" and (lead := _ANSWER.match(text)):
            self.answer(call, text[lead.end() :])
        elif action == "command" and (ended := _EXIT_CODE.search(text, max(0, len(text) - 200))):
            self.state.running = {key: started for key, started in self.state.running.items() if started != call}
            self.finish(call, self._output(text[: ended.start()]), "failed" if int(ended[1]) else "ok")
        elif action == "command" and (shell := _STILL_RUNNING.search(text[-500:])):
            remember(self.state.running, shell[1], call)
            self.finish(call, [text], "")
        else:
            subagent = call if self.awaited(call)[0] == "task" else ""
            self.finish(call, self._output(text), outcome, subagent, data.get("result"))

    def _output(self, text: str) -> list[str]:
        return self.whole_output(Path(saved[1]), [text]) if (saved := _SAVED_OUTPUT.match(text)) else [text]


def _attachments(message: Record, text: str) -> list[str]:
    """Placeholders for the files and images that the text does not name. An editor's selection is only context."""
    given = [each for each in objects_in(message.get("attachments")) if each.get("type") in ("file", "blob")]
    names = [string(each.get("displayName") or each.get("path")) for each in given]
    return [
        placeholder(string(each.get("mimeType")), name)
        for each, name in zip(given, names, strict=True)
        if not name or name not in text
    ]


def _shell_named(arguments: object) -> str:
    return identifier(mapping(arguments).get("shellId") or mapping(arguments).get("sessionId"))


def _scalar(value: str) -> str:
    value = " ".join(value.split())
    if value.startswith('"'):
        return "".join(texts_in(parsed(f"[{value}]")))
    return value[1:-1].replace("''", "'") if value.startswith("'") else "" if value in ("null", "~") else value
