"""The lines of a rollout.

Most things are recorded twice: as the item that the model saw, and as an event for the screen. Prompts are taken from
events, which hold only what was typed, and all else from items. Calls made from a script have events alone.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from history_mcp.core.batch import Position, Transcript
from history_mcp.core.model import Action, FileUse, Outcome, Role, stable_hash
from history_mcp.core.parts import Parts
from history_mcp.sources.calls import flatten
from history_mcp.sources.dialogue import (
    Dialogue,
    DialogueState,
    arguments_of,
    describe,
    id_of,
    is_ours,
    parsed,
    remember,
)
from history_mcp.sources.files import open_regular
from history_mcp.sources.format import session_id
from history_mcp.sources.jsontext import LongText, Record, identifier, integer, load, mapping, string, texts_in
from history_mcp.sources.lines import Chunk, read_chunks, stream_chunks
from history_mcp.sources.parts import PATCH_OPENING, edits_in_patch
from history_mcp.sources.text import Redact

_MAX_TURNS_UNDONE = 100
_MAX_SCRIPTS = 8
_CHORES = frozenset({"guardian", "guardian_review", "memory_consolidation", "compact"})
_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f-]{21}")  # version 7: they sort by their time

_INJECTED = re.compile(
    r"\s*(?:# AGENTS\.md instructions|<(?:environment_context|user_instructions|turn_aborted|skill|user_action"
    r"|recommended_plugins|subagent_notification|hook_prompt|heartbeat|goal_context|codex_internal_context)[ >])"
)
_REQUEST = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_SHELL_ESCAPE = re.compile(r"<user_shell_command>\s*<command>(.*?)</command>", re.DOTALL)
_APPROVALS = ("Implement the plan.", "PLEASE IMPLEMENT THIS PLAN:")
_HANDED_PLAN = "A previous agent produced the plan below"
_SUMMARY_LEAD = "Another language model started to solve this problem"

_OUTPUT_HEAD = re.compile(
    r"(?s:Command: .*?\n(?=Chunk ID: |Wall time: ))?"
    r"((?:(?:Chunk ID|Wall time|Exit code|Process |Original token count|Total output lines|Script )[^\n]*\n){0,8})"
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
_TOKEN_KEYS = ("input_tokens", "output_tokens", "cache_write_input_tokens", "cached_input_tokens")
_STATUSES: dict[str, Outcome] = {"completed": "ok", "failed": "failed", "declined": "declined"}


class Thread(NamedTuple):
    """What a rollout's first line says."""

    id: str = ""
    parent: str = ""  # of a subagent
    root: str = ""  # the thread at the top of its parents, where that is given
    forked_from: str = ""
    base: str = ""  # the rollout whose start it takes over, without a copy
    base_end: int = 0
    own_start: int = 0  # lines numbered below this are the parent's
    is_chore: bool = False  # Codex's own work on another thread, which it quotes
    automated: bool = False
    description: str = ""


def thread_of(path: str) -> Thread:
    """Raises OSError."""
    first = next((record for chunk in chunks_of(path, Position()) for record in chunk.records), {})
    if first.get("type") not in ("session_meta", None):
        return Thread()
    meta = mapping(first.get("payload")) or first
    helper = mapping(meta.get("source")).get("subagent") or mapping(meta.get("source")).get("internal")
    spawn, base = mapping(mapping(helper).get("thread_spawn")), mapping(meta.get("history_base"))
    own, root = session_id(meta.get("id")), session_id(meta.get("session_id"))
    parent = session_id(meta.get("parent_thread_id") or spawn.get("parent_thread_id")) if helper else ""
    kinds = {string(helper), string(mapping(helper).get("other")), string(meta.get("thread_source"))}
    names = (string((spawn | meta).get(key)) for key in ("agent_path", "agent_role", "agent_nickname"))
    return Thread(
        id=own,
        parent=parent,
        root=parent if spawn.get("depth") == 1 else root if root != own else "",
        forked_from=session_id(meta.get("forked_from_id")),
        base=session_id(base.get("thread_id")),
        base_end=integer(base.get("end_ordinal_exclusive")),
        own_start=integer(meta.get("subagent_history_start_ordinal")),
        is_chore=not _CHORES.isdisjoint(kinds),
        automated=bool(helper) or meta.get("source") in ("exec", "mcp") or "automation" in kinds,
        description=" ".join(filter(None, names)) or string(helper),
    )


def first_turn_from(path: str, ordinal: int) -> str:
    """The origin of the first message in the turns that begin at or after a numbered line. Raises OSError."""
    for chunk in chunks_of(path, Position()):
        for record in chunk.records:
            event = mapping(record.get("payload"))
            if event.get("type") in ("task_started", "turn_started") and integer(record.get("ordinal")) >= ordinal:
                return f"{identifier(event.get('turn_id'))} 0"
    return ""


def chunks_of(path: str, position: Position) -> Iterator[Chunk]:
    """Raises OSError."""
    if not path.endswith(".zst"):
        yield from read_chunks(path, position)
        return
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with open_regular(path) as file, zstd.open(file) as unpacked:
            yield from stream_chunks(unpacked, path)
    except (zstd.ZstdError, EOFError) as error:
        raise OSError("it is cut short or damaged") from error


@dataclass
class _State(DialogueState):
    turn: str = ""
    said: int = 0  # how many of this turn's lines gave a message
    turns: list[str] = field(default_factory=list)  # origins of the latest prompts that stand
    skips_copies: bool = False
    in_copy: bool = False
    plan: str = ""  # the one that waits for the person's word
    plan_digest: int = 0
    reply_digest: int = 0
    tokens: int = 0  # the thread's total so far
    running: dict[str, str] = field(default_factory=dict)  # process or script -> the call that started it
    # A script is shown only if no event tells what it did, which is known when it ends: action, masked text, files.
    scripts: dict[str, tuple[Action, str, list[tuple[str, bool]]]] = field(default_factory=dict)


class Rollout(Dialogue):
    state: _State
    actions = {  # noqa: RUF012
        **dict.fromkeys(("exec_command", "shell_command", "shell", "local_shell", "container.exec"), "command"),
        **dict.fromkeys(("view_image", "read_file", "list_dir", "grep_files"), "read"),
        **dict.fromkeys(("spawn_agent", "send_input", "send_message", "followup_task", "wait_agent"), "agent"),
        "apply_patch": "edit",
        "request_user_input": "question",
    }

    def __init__(self, transcript: Transcript, redact: Redact, position: Position, thread: Thread, title: str) -> None:
        super().__init__(transcript, redact, _State(**orjson.loads(position.state or b"{}")))
        self._thread, self._title = thread, title
        self._numbered = False

    def close(self) -> None:
        if self.agent:
            self.describe(self.agent, self._title or self._thread.description)
        else:
            self.title("ai", self._title)
            self.batch.automated, self.batch.continues = self._thread.automated, self._thread.forked_from

    def read(self, record: Record) -> None:
        state, batch, kind = self.state, self.batch, record.get("type")
        is_bare = "payload" not in record  # the first releases wrote items alone
        item = record if is_bare else mapping(record.get("payload"))
        self._numbered = "ordinal" in record
        if kind == "session_meta" or (is_bare and kind is None and "id" in record):
            if item.get("id") == self._thread.id:
                self.at("", record.get("timestamp"))
                self.locate(item.get("cwd"))
                self.branch = string(mapping(item.get("git")).get("branch")) or self.branch
            return
        if item.get("type") in ("task_started", "turn_started") or kind == "turn_context":
            self._enter_turn(identifier(item.get("turn_id")))
            self.locate(item.get("cwd"))
            state.model = self.name(item.get("model")) or state.model
        if state.in_copy or (self._numbered and integer(record["ordinal"]) < self._thread.own_start):
            state.tokens = _total_tokens(mapping(item.get("info"))) or state.tokens
            return
        self.at(f"{state.turn or self._thread.id} {state.said}", record.get("timestamp"))
        before = len(batch.entries)
        if kind == "event_msg":
            self._event(item)
        elif kind == "compacted":
            self._compaction(string(item.get("message")))
        elif kind == "inter_agent_communication":
            self._from_agent(texts_in(item.get("content")))
        elif kind == "response_item" or is_bare:
            self._item(item, is_bare)
        if len(batch.entries) > before:
            state.said += 1
            batch.rewinds = [(first, replacement or self.origin) for first, replacement in batch.rewinds]

    def _enter_turn(self, turn: str) -> None:
        state, own = self.state, self._thread.id
        # Some versions number their turns anew on each start, which would not tell them apart.
        if len(turn) >= 32 and turn != state.turn:
            state.turn, state.said = turn, 0
            state.in_copy = state.skips_copies and all(map(_TIMED_ID.fullmatch, (turn, own))) and turn < own

    def _event(self, event: Record) -> None:
        item = mapping(event.get("item"))
        match event.get("type"):
            case "user_message":
                self._typed([string(event.get("message"))])
            case "item_completed" if item.get("type") == "UserMessage":
                self._typed(texts_in(item.get("content")))
            case "item_completed":
                self._completed(item)
            case "exec_command_end" if (call := identifier(event.get("call_id"))) in self.state.running.values():
                self.settle(call, "ok" if event.get("exit_code") == 0 else "failed")
            case "token_count":
                self._count(mapping(event.get("info")))
            case "thread_name_updated" if not self.agent:
                self.title("ai", string(event.get("thread_name")))
            case "thread_rolled_back" if (count := integer(event.get("num_turns"))) and self.state.turns:
                self.batch.rewinds.append((self.state.turns[-count:][0], ""))
                del self.state.turns[-count:]

    def _count(self, info: Record) -> None:
        """The last reply's counts are repeated whenever the rate limits change. Its input includes the cache."""
        state, total, last = self.state, _total_tokens(info), mapping(info.get("last_token_usage"))
        if total and total != state.tokens:
            state.tokens = total
            given, output, written, read = (integer(last.get(key)) for key in _TOKEN_KEYS)
            reply = f"{state.turn or self._thread.id} {total}"
            self.count_tokens(reply, state.model, given - written - read, output, written, read)

    def _typed(self, texts: list[str]) -> None:
        state, texts = self.state, [_request_in(text) for text in texts if not _INJECTED.match(text)]
        first = texts[0] if texts else ""
        if first.startswith(_HANDED_PLAN):
            self._propose(first.partition("\n")[2], "approved")
            return
        if first.startswith(_APPROVALS):  # sent by a button, with or without the plan
            lead, _, plan = first.partition("\n")
            self.prompt(lead)
            if plan.strip() and stable_hash(plan.strip()) != state.plan_digest:
                self._propose(plan)
            self.settle(state.plan, "approved")
            state.plan = ""
        elif any(texts):
            self.prompt(*texts)
        else:
            return
        state.turns = [*state.turns, self.origin][-_MAX_TURNS_UNDONE:]

    def _propose(self, plan: str, outcome: Outcome = "") -> None:
        state = self.state
        self.settle(state.plan, "rejected")
        self.say(Role.RECAP, plan, action="plan", call=self.origin, outcome=outcome)
        state.plan, state.plan_digest = "" if outcome else self.origin, stable_hash(plan.strip())

    def _compaction(self, summary: str) -> None:
        self.note_compaction()
        if summary.startswith(_SUMMARY_LEAD):
            summary = summary.partition("\n")[2]
        if stable_hash(summary.strip()) != self.state.reply_digest:
            self.say(Role.RECAP, summary)

    def _item(self, item: Record, is_bare: bool) -> None:
        call, texts = identifier(item.get("call_id")) or self.origin, texts_in(item.get("content"))
        match item.get("type"):
            case "message" if item.get("role") == "assistant":
                self._reply(texts)
            case "message" if item.get("role") == "user" and texts:
                if escape := _SHELL_ESCAPE.match(texts[0]):
                    self.prompt(f"!{escape[1].strip()}")
                elif is_bare:
                    where = re.search(r"(?:<cwd>|Current working directory: )([^<\n]+)", texts[0][:2000])
                    self.locate(where and where[1])
                    self._typed(texts)
            case "agent_message":
                self._from_agent(texts)
            case "reasoning":
                self.say(Role.THINKING, *(texts or texts_in(item.get("summary"))))
            case "function_call" | "custom_tool_call":
                self._call(call, item)
            case "local_shell_call":
                self.use(call, "local_shell", {"command": mapping(item.get("action")).get("command")})
            case "web_search_call" if action := mapping(item.get("action")):
                wanted = {key: action.get(key) for key in ("query", "url", "pattern")}
                if any(wanted.values()):
                    self.use(call, "web_search", wanted)
                    self.finish(call, [], "ok")
            case "function_call_output" | "custom_tool_call_output" | "local_shell_call_output":
                self._output(call, item.get("output"))

    def _from_agent(self, texts: list[str]) -> None:
        """A message from another agent of the same team."""
        self.say(Role.TASK if self.agent else Role.RECAP, *texts)

    def _reply(self, texts: list[str]) -> None:
        if LongText in map(type, texts):
            self.say(Role.ASSISTANT, *texts)
            return
        text = "".join(texts)
        self.state.reply_digest = stable_hash(text.strip())
        before, opened, rest = text.partition("<oai-mem-citation>")[0].partition("<proposed_plan>\n")
        plan, _, after = rest.partition("</proposed_plan>")
        self.say(Role.ASSISTANT, before.strip(), after.strip())
        if opened:
            self._propose(plan)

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
        told = self._numbered and tools and _TOOLS_WITH_EVENTS.issuperset(tools)
        remember(self.state.calls, call, ("" if told else "exec", action))
        scripts = self.state.scripts
        scripts[call] = action, str(text), [(use.path, use.edited) for use in files if use.path in text]
        if len(scripts) > _MAX_SCRIPTS:
            del scripts[next(iter(scripts))]

    def _completed(self, item: Record) -> None:
        """A call's end. One that we have not met was made by a script."""
        state, call, kind = self.state, id_of(item, "id"), item.get("type")
        outcome = _STATUSES.get(string(item.get("status")), "")
        if kind not in ("CommandExecution", "FileChange", "McpToolCall") or item.get("source") == "user_shell":
            return
        if call in state.calls:
            if call in state.running.values():
                self.settle(call, outcome)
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
        texts, outcome, running = _result(output)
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


def _result(output: object) -> tuple[list[str], Outcome, str]:
    """A call's output without its heading, how the call ended, and else the id under which it runs on."""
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


def _request_in(text: str) -> str:
    """An editor puts its open files and its selection before what was typed."""
    found = text.lstrip().startswith(("#", "<")) and not isinstance(text, LongText) and _REQUEST.search(text)
    return text[found.end() :] if found else text


def _literal(source: str) -> str:
    """The value of what stands between a script's quotes, of whichever kind."""
    as_json = _ESCAPED_QUOTE.sub(lambda found: found[1] or found[2] or '\\"', source)
    try:
        return string(load(f'"{as_json}"'.encode()))
    except ValueError:
        return source


def _total_tokens(info: Record) -> int:
    return integer(mapping(info.get("total_token_usage")).get("total_tokens"))
