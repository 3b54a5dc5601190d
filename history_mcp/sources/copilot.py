"""GitHub Copilot CLI: a log of events for each session, which grows, and is cut back by a rewind."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.model import Role, stable_hash
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.sources.dialogue import Dialogue, DialogueState, arguments_of, id_of, parsed, remember
from history_mcp.sources.files import open_regular
from history_mcp.sources.format import Format, describe_file, files_below, home_of, session_id, stamp_at
from history_mcp.sources.jsontext import Record, identifier, integer, mapping, string, texts_in
from history_mcp.sources.lines import read_chunks
from history_mcp.sources.text import Redact

_EVENTS, _WORKSPACE = "events.jsonl", "workspace.yaml"
# That file is one flat mapping of texts, which is not worth a YAML library in the default install.
_FIELD = re.compile(r"^(\w+):[ \t]*(?:[|>][+-]?\d?$)?(.*(?:\n[ \t].*)*)", re.MULTILINE)
_TRUSTED_FOLDER = re.compile(r"Folder (.+) has been added to trusted folders")
_EXIT_CODE = re.compile(r"\n?<(?:exited|shellId: \S{1,80} completed) with exit code (-?\d{1,10})>\s*\Z")
_STILL_RUNNING = re.compile(r"<command (?:started in (?:detached )?background )?with \w+: ([^\s>]{1,80})")
_ANSWER = re.compile(r"User (?:selected|responded): ")
_FEEDBACK = re.compile(r"feedback:\s*(.*?)(?:\n\nPlease (?:update|revise) .*)?\Z", re.IGNORECASE | re.DOTALL)
_REFUSAL = "The user rejected this tool call"
_INJECTED = ("<system_notification>", "<system_reminder>", "<skill-context", "<reminder>")


class Copilot(Format):
    name = "copilot"
    label = "Copilot"
    version = 3

    def resume(self, conversation: str) -> list[str]:
        return ["copilot", f"--resume={conversation}"]

    def roots(self, settings: Settings) -> list[Path]:
        return [home_of("COPILOT_HOME", "~/.copilot") / "session-state"]

    def scan(self, root: Path) -> Iterable[Transcript | Problem]:
        logs = (item for item in files_below(root, 2) if isinstance(item, Problem) or item.endswith(".jsonl"))
        return filter(None, (self.identify(root, item) if isinstance(item, str) else item for item in logs))

    def identify(self, root: Path, path: str) -> Transcript | Problem | None:
        match Path(path).relative_to(root).parts:
            case [name] if name.endswith(".jsonl") and (session := session_id(name.removesuffix(".jsonl"))):
                return describe_file(path, self.name, session)
            case [folder, name] if name in (_EVENTS, _WORKSPACE) and session_id(folder):
                about = str(stable_hash(stamp_at(root / folder / _WORKSPACE)))
                return describe_file(str(root / folder / _EVENTS), self.name, folder, extra=about)
        return None

    def read(self, transcript: Transcript, position: Position, redact: Redact) -> Iterator[Batch]:
        reader = _Events(transcript, redact, _State(**orjson.loads(position.state or b"{}")))
        return reader.batches(read_chunks(transcript.path, position), position)

    def is_summary(self, recap: str) -> bool:
        return "<overview>" in recap


@dataclass
class _State(DialogueState):
    # A role -> the digest of its latest text in this turn, which another kind of event may repeat.
    latest: dict[str, int] = field(default_factory=dict)
    # A shell, or a call that reads it -> the call that started it.
    running: dict[str, str] = field(default_factory=dict)


class _Events(Dialogue):
    state: _State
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
        with suppress(OSError), open_regular(path.with_name(_WORKSPACE)) as file:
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
                self.prompt(*(f"!{line}" for line in texts_in(arguments_of(data.get("arguments")).get("command"))))
                self.pass_over(call)
            case "tool.execution_start":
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
            self.prompt(text.removeprefix("[[PLAN]] ") if text.startswith("[[") else text)
        elif source.startswith("agent-"):
            self.say(Role.RECAP, text)

    def _once(self, role: Role, text: str) -> None:
        if text.strip() and (said := stable_hash(f"{self.agent} {text}")) != self.state.latest.get(role.value):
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
        if action == "plan" and "approved" in text[:40].lower() and "not approved" not in text[:40].lower():
            self.answer(call, outcome="approved")
        elif (failed and (text.startswith(_REFUSAL) or error.get("code") == "rejected")) or action == "plan":
            reason = _FEEDBACK.search(text[:20_000])
            self.answer(call, reason[1] if reason else "", outcome="declined")
        elif action == "question" and (lead := _ANSWER.match(text)):
            self.answer(call, text[lead.end() :])
        elif action == "command" and (ended := _EXIT_CODE.search(text, max(0, len(text) - 200))):
            self.state.running = {key: started for key, started in self.state.running.items() if started != call}
            self.finish(call, [text[: ended.start()]], "failed" if int(ended[1]) else "ok")
        elif action == "command" and (shell := _STILL_RUNNING.search(text[-500:])):
            remember(self.state.running, shell[1], call)
            self.finish(call, [text], "")
        else:
            self.finish(call, [text], "failed" if failed else "ok", call if self.awaited(call)[0] == "task" else "")


def _shell_named(arguments: object) -> str:
    return identifier(mapping(arguments).get("shellId") or mapping(arguments).get("sessionId"))


def _scalar(value: str) -> str:
    value = " ".join(value.split())
    if value.startswith('"'):
        return "".join(texts_in(parsed(f"[{value}]")))
    return value[1:-1].replace("''", "'") if value.startswith("'") else "" if value in ("null", "~") else value
