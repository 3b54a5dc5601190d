"""The calls in a rollout. They are made directly or from a script, and a long one gives its output in several parts."""

import re
from dataclasses import dataclass, field

from history_mcp.core.model import Action, FileUse, Outcome
from history_mcp.core.parts import Parts
from history_mcp.sources.calls import flatten, remember
from history_mcp.sources.dialogue import (
    Dialogue,
    DialogueState,
    arguments_of,
    describe,
    id_of,
    is_ours,
    parsed,
)
from history_mcp.sources.jsontext import (
    LongText,
    Record,
    identifier,
    integer,
    load,
    mapping,
    objects_in,
    string,
    texts_in,
)
from history_mcp.sources.parts import PATCH_OPENING, edits_in_patch
from history_mcp.sources.typed import IMAGE

_MAX_SCRIPTS = 8
_OUTPUT_HEAD = re.compile(
    r"(?s:Command: .*?\n(?=Chunk ID: |Wall time: ))?"
    r"((?:(?:Chunk ID|Wall time|Duration|Exit code|Process |Original token count|Total output lines|Script )"
    r"[^\n]*\n){0,8})"
    r"Output:\n?"
)
_EXIT_CODE = re.compile(r"(?:Exit code:|exited with code) (-?\d{1,10})")
_RUNNING = re.compile(r"running with (?:session|cell) ID (\S{1,80})")
_REFUSAL = re.compile(r"[^\n]{0,200}rejected by user")
_FAILURE = re.compile(
    r"(?:\w+ (?:verification )?failed|failed (?:in sandbox|to )|unsupported |execution error|aborted|err:"
    r"|(?:patch|exec command) rejected|approval policy is|tool call error)"
)
_SCRIPT_TOOL = re.compile(r"\btools\.(\w{1,200})\s*\(")
_SCRIPT_TEXT = re.compile(
    r"""((?:\b|["'])(?:cmd|command)["']?\s*+:\s*+)?"""
    r"""(?:"((?:[^"\\\n]++|\\.)*)"?|'((?:[^'\\\n]++|\\.)*)'?|`((?:[^`\\]++|\\.)*)`?)""",
    re.DOTALL,
)
_ESCAPED_QUOTE = re.compile(r"""\\(['`$])|(\\.)|(")""", re.DOTALL)
_TOOLS_WITH_EVENTS = frozenset({"exec_command", "shell_command", "write_stdin", "apply_patch"})
_STATUSES: dict[str, Outcome] = {"completed": "ok", "failed": "failed", "declined": "declined"}


@dataclass
class CallState(DialogueState):
    running: dict[str, str] = field(default_factory=dict)  # process or script -> the call that started it
    # A script is shown only if no event tells what it did, which is known when it ends: action, masked text, files.
    scripts: dict[str, tuple[Action, str, list[tuple[str, bool]]]] = field(default_factory=dict)


class Calls(Dialogue):
    state: CallState
    actions = {  # noqa: RUF012
        **dict.fromkeys(("exec_command", "shell_command", "shell", "local_shell", "container.exec"), "command"),
        **dict.fromkeys(("view_image", "read_file", "list_dir", "grep_files"), "read"),
        **dict.fromkeys(("spawn_agent", "send_input", "send_message", "followup_task", "wait_agent"), "agent"),
        "apply_patch": "edit",
        "request_user_input": "question",
    }
    _numbered = False  # the later layout, in which each line has an `ordinal`

    def _call(self, call: str, item: Record) -> None:
        tool, given = identifier(item.get("name")), item.get("arguments") or item.get("input")
        if (namespace := identifier(item.get("namespace"))).startswith("mcp"):
            tool = f"{namespace.rstrip('_')}__{tool.lstrip('_')}"
        arguments = arguments_of(given)
        started = self.state.running.get(str(arguments.get("session_id") or arguments.get("cell_id")))
        if tool == "exec" and isinstance(given, str):
            self._script(call, given)
        elif tool in ("write_stdin", "wait") and started:  # it only fetches more of an earlier call's output
            remember(self.state.running, call, started)
        else:
            self.use(call, tool, given)

    def _script(self, call: str, script: str) -> None:
        tools = _SCRIPT_TOOL.findall(script)
        if ours := next((tool for tool in tools if is_ours(tool, {})), ""):
            self.use(call, ours, {})
            return
        literals = [(key, _literal("".join(texts))) for key, *texts in _SCRIPT_TEXT.findall(script[:200_000])]
        done: dict[Action, str] = {
            "command": "\n".join(text for key, text in literals if key),
            "edit": "\n".join(text for _, text in literals if text.lstrip().startswith("*** Begin Patch")),
        }
        parts = [describe(action, {"input": text}) for action, text in done.items() if text] or [
            ("other", [script], [], {})
        ]
        action, files = parts[0][0], [use for _, _, uses, _ in parts for use in uses]
        text = self.mask_tool_text([line for _, lines, _, _ in parts for line in lines])
        has_events = self._numbered and tools and _TOOLS_WITH_EVENTS.issuperset(tools)
        remember(self.state.calls, call, ("" if has_events else "exec", action))
        uses = [(use.path, use.edited) for use in files if use.path in text]
        remember(self.state.scripts, call, (action, str(text), uses), _MAX_SCRIPTS)

    def _completed(self, item: Record) -> None:
        """The event at a call's end. A call that had no item of its own was made by a script."""
        state, call, kind = self.state, id_of(item, "id"), item.get("type")
        outcome = _STATUSES.get(string(item.get("status")), "")
        if kind not in ("CommandExecution", "FileChange", "McpToolCall") or item.get("source") == "user_shell":
            return
        if call in state.calls:
            if call in state.running.values():
                self.note_outcome(call, outcome)
            return
        if not call.startswith("exec-") and not state.scripts:
            return
        if kind == "CommandExecution":
            self.use(call, "exec_command", {"command": item.get("command")})
            texts = texts_in(item.get("aggregated_output") or [item.get("stdout"), item.get("stderr")])
        elif kind == "FileChange":
            self.use(call, "apply_patch", _as_patch(mapping(item.get("changes"))))
            texts = texts_in([item.get("stdout"), item.get("stderr")])
        else:
            self.use(call, f"mcp__{string(item.get('server'))}__{string(item.get('tool'))}", item.get("arguments"))
            texts = texts_in(mapping(item.get("result")).get("content") or mapping(item.get("error")).get("message"))
        self.finish(call, texts, outcome)
        for script in state.scripts:
            self.pass_over(script)
        state.scripts.clear()

    def _output(self, call: str, output: object) -> None:
        state = self.state
        call = state.running.pop(call, call)
        texts, outcome, running = read_output(output)
        if script := state.scripts.pop(call, None):
            action, text, files = script
            if outcome in ("failed", "declined"):
                remember(state.calls, call, ("exec", action))
            if self.awaited(call)[0]:
                command, opening, patch = text.partition(PATCH_OPENING)
                command = command.strip().rpartition("\n")[0] if opening else command  # a line of paths leads a patch
                parts = Parts(command=command if action == "command" else "", edits=edits_in_patch(patch))
                self.call(call, "exec", action, [text], [FileUse(*use) for use in files], parts)
        if running:
            remember(state.running, running, call)
        elif call in state.running.values():
            state.running = {key: started for key, started in state.running.items() if started != call}
        fields = mapping(parsed(texts[0])) if texts else {}
        answers = mapping(fields.get("answers"))
        if outcome == "declined":
            self.answer(call, outcome=outcome)
        elif answers and self.awaited(call)[1] == "question":
            given = (text for answer in answers.values() for text in texts_in(mapping(answer).get("answers")))
            self.answer(call, *(text.removeprefix("user_note: ") for text in given))
        else:
            self.finish(call, [] if texts == ["Plan updated"] else texts, outcome, fields.get("agent_id"))


def read_output(output: object) -> tuple[list[str], Outcome, str]:
    """A call's output without its heading, how the call ended, and the id of its process if that still runs."""
    value = parsed(output)
    if isinstance(value, dict) and {"output", "metadata"} <= value.keys():
        return texts_in(value["output"]), "failed" if mapping(value["metadata"]).get("exit_code") else "ok", ""
    if isinstance(output, dict):
        return texts_in(output.get("content")), "failed" if output.get("success") is False else "ok", ""
    texts, head = texts_in(output) or [""], ""
    if found := _OUTPUT_HEAD.match(texts[0]):
        head = found[1]
        if not isinstance(texts[0], LongText):
            texts[0] = texts[0][found.end() :]
    codes = [int(code) for code in _EXIT_CODE.findall(head)]
    for index, text in enumerate(texts):  # a script prints a command's result as JSON, and so does a server
        inner = parsed(text)
        if isinstance(inner, dict) and isinstance(inner.get("output"), str):
            texts[index] = inner["output"]
            codes.append(integer(inner.get("exit_code")))
        elif isinstance(inner, list) and not codes:
            texts[index] = "\n".join(texts_in(inner) or flatten(inner))
    texts = [text for text in texts if text]
    texts += [IMAGE for block in objects_in(output) if block.get("type") == "input_image"]
    if running := _RUNNING.search(head):
        return texts, "", running[1]
    if not codes and any(_REFUSAL.match(text.removeprefix("Script error:\n")) for text in texts[:1]):
        return texts, "declined", ""
    failed = any(codes) or "Script failed" in head or (not head and any(map(_FAILURE.match, texts[:1])))
    return texts, "failed" if failed else "ok", ""


def _as_patch(changes: Record) -> str:
    lines = ["*** Begin Patch"]
    for path, change in zip(changes, map(mapping, changes.values()), strict=True):
        lines.append(f"*** {string(change.get('type')).title() or 'Update'} File: {path}")
        lines += [f"*** Move to: {moved}" for moved in texts_in(change.get("move_path"))]
        lines += texts_in(change.get("unified_diff"))
        if change.get("type") == "add":
            lines += [f"+{line}" for line in string(change.get("content")).splitlines()]
    return "\n".join([*lines, "*** End Patch"])


def _literal(source: str) -> str:
    """The value of what stands between a script's quotes, of whichever kind."""
    as_json = _ESCAPED_QUOTE.sub(lambda found: found[1] or found[2] or '\\"', source)
    try:
        return string(load(f'"{as_json}"'.encode()))
    except ValueError:
        return source
