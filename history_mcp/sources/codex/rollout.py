"""The lines of a rollout.

Most things are recorded twice: as the item that the model saw, and as an event for the screen. Prompts are taken from
events, which hold only what was typed, and all else from items. Calls made from a script have events alone.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import orjson

from history_mcp.core.batch import Position, Transcript
from history_mcp.core.model import Outcome, Role, stable_hash
from history_mcp.core.paths import last_part
from history_mcp.sources.codex.calls import Calls, CallState, read_output
from history_mcp.sources.codex.prompts import DELEGATION, attachments_of, goal_in, spoken_words, typed_text
from history_mcp.sources.codex.threads import TURN_STARTS, Header, payload_hash, turns_and_lines
from history_mcp.sources.dialogue import arguments_of
from history_mcp.sources.editors import FollowUps, comes_from_editor
from history_mcp.sources.format import session_id, stamp_at
from history_mcp.sources.jsontext import LongText, Record, identifier, integer, mapping, string, texts_in
from history_mcp.sources.text import Redact
from history_mcp.sources.tool_files import note_patch

_MAX_TURNS_UNDONE = 100
_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f-]{21}")  # version 7: they sort by their time
_REMOTE = re.compile(r"([^/:]+/[^/]+?)(?:\.git)?/?$")  # the owner and the name, alike over HTTPS and SSH
_IMPORTED_TURN = "external-import-turn-"
_IMPORTED_CALL = re.compile(r"\[external_agent_tool_(call|result)\b.*?(?:\[/external_agent_tool_\1\]|\Z)", re.DOTALL)
_SHELL_ESCAPE = re.compile(r"<user_shell_command>\s*<command>(.*?)</command>", re.DOTALL)
_APPROVAL, _APPROVAL_WITH_PLAN = "Implement the plan.", "PLEASE IMPLEMENT THIS PLAN:"
_HANDED_PLAN = "A previous agent produced the plan below"
_SUMMARY_LEAD = "Another language model started to solve this problem"
_TOKEN_KEYS = ("input_tokens", "output_tokens", "cache_write_input_tokens", "cached_input_tokens")
_HOUSEKEEPING = frozenset(
    {"turn_context", "world_state", "token_usage_record", "inter_agent_communication_metadata", "retained_context"}
    | {"security_risk_score"}
)


@dataclass
class RolloutState(CallState):
    turn: str = ""
    said: int = 0  # how many of this turn's lines gave a message
    turns: list[str] = field(default_factory=list)  # origins of the latest prompts that were not undone
    in_copy: bool = False  # the current turn is a copy of the parent's or the original's
    may_replay: bool = False  # the parent's first line was met, and no line of the thread's own yet
    in_import: bool = False  # the current turn was imported from another coding agent
    has_voice: bool = False  # speech is recorded in lines of its own
    plan: str = ""  # the origin of the plan that awaits the person's approval
    attended: bool = False  # a person, and not a script, sends the prompts through the SDK
    follow_ups: FollowUps = field(default_factory=FollowUps)
    plan_hash: int = 0
    reply_hash: int = 0
    goal_hash: int = 0
    goal_is_latest: bool = False  # no prompt has come since the goal was set
    tokens: int = 0  # the thread's total so far

    def __post_init__(self) -> None:
        super().__post_init__()
        stored: Any = self.follow_ups  # JSON gives a plain object
        self.follow_ups = FollowUps(**stored) if isinstance(stored, dict) else stored


class Rollout(Calls):
    state: RolloutState

    def __init__(self, transcript: Transcript, redact: Redact, position: Position, header: Header) -> None:
        super().__init__(transcript, redact, RolloutState(**orjson.loads(position.state or b"{}")))
        self._header = header
        self.thread_name = ""
        self.earlier_file = ""  # of the parent, or of the thread that this one was forked from
        self.imported_from = ""  # the path of the transcript that Codex imported

    def close(self) -> None:
        state = self.state
        self.batch.positional = True
        if self.agent:
            self.describe(self.agent, self.thread_name or self._header.description)
        else:
            self.title("ai", self.thread_name)
            self.batch.automated = self._header.automated and not (
                state.attended or state.follow_ups.look_typed_by_person
            )
            original = session_id(last_part(self.imported_from).removesuffix(".jsonl"))
            self.batch.continues, self.batch.copied_from = self._header.forked_from or original, self.imported_from

    def read(self, record: Record) -> None:
        state, batch, kind = self.state, self.batch, record.get("type")
        is_bare = "payload" not in record  # the first releases wrote items alone
        item = record if is_bare else mapping(record.get("payload"))
        self._numbered = "ordinal" in record
        if kind == "session_meta" or (is_bare and kind is None and "id" in record):
            self._first_line(item, record.get("timestamp"))
            return
        if item.get("type") in TURN_STARTS or kind == "turn_context":
            self._enter_turn(identifier(item.get("turn_id")))
            self.locate(item.get("cwd"))
            state.model = self.name(item.get("model")) or state.model
        if self._is_copy(item, integer(record.get("ordinal"))):
            state.tokens = _total_tokens(mapping(item.get("info"))) or state.tokens
            return
        self.at(f"{state.turn or self._header.id} {state.said}", record.get("timestamp"))
        before = len(batch.entries)
        if kind == "event_msg":
            self._event(item)
        elif kind == "compacted":
            self._compaction(string(item.get("message")))
        elif kind == "inter_agent_communication":
            self._from_agent(texts_in(item.get("content")))
        elif kind == "realtime_item":
            self._speech(item)
        elif kind == "response_item" or is_bare:
            self._item(item, is_bare)
        elif string(kind) not in _HOUSEKEEPING:
            self.count_unknown(kind)
        if len(batch.entries) > before:
            # Goals, speech and lone attachments have origins of their own. Earlier releases did not count them.
            state.said += self.origin.endswith(f" {state.said}")
            if state.in_import:
                batch.copied += [entry.origin for entry in batch.entries[before:]]
            batch.rewinds = [(first, replacement or self.origin) for first, replacement in batch.rewinds]

    def _first_line(self, meta: Record, time: object) -> None:
        if meta.get("id") != self._header.id:
            self.state.may_replay = True
            return
        self.at("", time)
        self.locate(meta.get("cwd"))
        self.branch = string(mapping(meta.get("git")).get("branch")) or self.branch
        if remote := _REMOTE.search(string(mapping(meta.get("git")).get("repository_url"))[-500:].lower()):
            self.batch.remote = stable_hash(remote[1])
        self.state.may_replay = bool(self._header.own_start)

    def _enter_turn(self, turn: str) -> None:
        state, own = self.state, self._header.id
        state.in_import = turn.startswith(_IMPORTED_TURN)
        # Some versions number their turns anew on each start, which would not tell them apart.
        if len(turn) < 32 or turn == state.turn:
            return
        state.turn, state.said = turn, 0
        # A fork's copy of the earlier turns is kept only if the original's file is gone.
        if _TIMED_ID.fullmatch(turn) and _TIMED_ID.fullmatch(own):
            state.in_copy = bool(self.agent or self.earlier_file) and turn[:13] < own[:13]
        else:
            state.in_copy = state.may_replay = state.may_replay and self._earlier_holds(turn)

    def _is_copy(self, item: Record, ordinal: int) -> bool:
        """`own_start` alone cannot tell, since migrating a subagent's file moves it past the subagent's own lines."""
        state = self.state
        if state.in_import:
            return item.get("type") == "token_count"  # its messages are marked as copied, and the indexer decides
        if state.turn or not (self.agent and state.may_replay) or 0 < self._header.own_start <= ordinal:
            return state.in_copy
        is_copy = self._earlier_holds(payload_hash(item))
        state.may_replay = is_copy or item.get("role") != "assistant"
        return is_copy

    def _earlier_holds(self, turn_or_line: str | int) -> bool:
        return bool(path := self.earlier_file) and turn_or_line in turns_and_lines(path, stamp_at(path))

    def _event(self, event: Record) -> None:
        item = mapping(event.get("item"))
        match event.get("type"):
            case "user_message":
                self._typed([string(event.get("message"))], attachments_of(event))
            case "item_completed" if item.get("type") == "UserMessage":
                self._typed(texts_in(item.get("content")), attachments_of(item))
            case "thread_goal_updated" if event.get("threadId") in (None, self._header.id):
                self._goal(string(mapping(event.get("goal")).get("objective")))
            case "item_completed":
                self._completed(item)
            case "exec_command_end" if (call := identifier(event.get("call_id"))) in self.state.running.values():
                self.note_outcome(call, "ok" if event.get("exit_code") == 0 else "failed")
            case "patch_apply_end" if event.get("success") is True:
                note_patch(self, mapping(event.get("changes")))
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
            reply = f"{state.turn or self._header.id} {total}"
            self.count_tokens(reply, state.model, given - written - read, output, written, read)

    def _typed(self, sent: list[str], attachments: list[str]) -> None:
        state = self.state
        if sent and sent[0].lstrip().startswith(DELEGATION):
            sent = [] if state.has_voice else [spoken_words(sent[0])]
        texts = list(filter(None, map(typed_text, sent)))
        first = texts[0] if texts else ""
        if first.startswith(_HANDED_PLAN):
            self._propose(first.partition("\n")[2], "approved")
            return
        if first == _APPROVAL or first.startswith(_APPROVAL_WITH_PLAN):  # sent by a button
            lead, _, plan = first.partition("\n")
            self.prompt(lead)
            if plan.strip() and stable_hash(plan.strip()) != state.plan_hash:
                self._propose(plan)
            self.note_outcome(state.plan, "approved")
            state.plan = ""
        elif texts or attachments:
            if not texts:
                self.origin += f" attachment {self.time}"
            state.attended |= any(map(comes_from_editor, sent))
            state.follow_ups.note(first, self.time)
            typed = stable_hash(first.removeprefix("/goal ").strip())
            if not (typed == state.goal_hash and state.goal_is_latest):  # some apps send the goal as a prompt too
                self.prompt(*texts, attachments=attachments)
            state.prompt_hash, state.goal_is_latest = typed, False
        else:
            self.batch.blanks.add((self.agent, Role.TASK if self.agent else Role.USER, self.time))
            return
        state.turns = [*state.turns, self.origin][-_MAX_TURNS_UNDONE:]

    def _goal(self, objective: str) -> None:
        """`/goal` leaves no prompt. Its objective is repeated at each step, and the model may have set it."""
        state, goal = self.state, stable_hash(objective.strip())
        if objective.strip() and not self.agent:
            if goal not in (state.goal_hash, state.prompt_hash):
                self.origin += f" goal {self.time}"
                self.prompt(f"/goal {objective.strip()}")
                state.goal_is_latest = True
            state.goal_hash = goal

    def _speech(self, item: Record) -> None:
        self.state.has_voice = True
        self.origin = f"speech-{identifier(item.get('id')) or self.time}"
        speech = mapping(mapping(item.get("channels")).get("voice_transcript")) or item
        if speech.get("role") == "user":
            self.prompt(string(speech.get("text")))
        elif speech.get("role") == "assistant":
            self.say(Role.ASSISTANT, string(speech.get("text")))

    def _propose(self, plan: str, outcome: Outcome = "") -> None:
        state = self.state
        self.note_outcome(state.plan, "rejected")
        self.say(Role.RECAP, plan, action="plan", call=self.origin, outcome=outcome)
        state.plan, state.plan_hash = "" if outcome else self.origin, stable_hash(plan.strip())

    def _compaction(self, summary: str) -> None:
        self.note_compaction()
        if summary.startswith(_SUMMARY_LEAD):
            summary = summary.partition("\n")[2]
        if stable_hash(summary.strip()) != self.state.reply_hash:
            self.say(Role.RECAP, summary)

    def _item(self, item: Record, is_bare: bool) -> None:
        call, texts = identifier(item.get("call_id")) or self.origin, texts_in(item.get("content"))
        match item.get("type"):
            case "message" if item.get("role") == "assistant":
                self._reply(texts)
            case "message" if item.get("role") == "user" and texts:
                if escape := _SHELL_ESCAPE.match(texts[0]):
                    result = texts[0].partition("<result>")[2].rpartition("</result>")[0]
                    self.shell_escape(escape[1], *read_output(result.strip())[:2])
                elif goal := goal_in(texts[0]):
                    self._goal(goal)
                elif is_bare:
                    where = re.search(r"(?:<cwd>|Current working directory: )([^<\n]+)", texts[0][:2000])
                    self.locate(where and where[1])
                    self._typed(texts, attachments_of(item))
            case "agent_message":
                self._from_agent(texts)
            case "reasoning":
                self.say(Role.THINKING, *(texts or texts_in(item.get("summary"))))
            case "function_call" | "custom_tool_call":
                if item.get("name") == "create_goal":
                    objective = string(arguments_of(item.get("arguments")).get("objective"))
                    self.state.goal_hash = stable_hash(objective.strip())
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
        self.state.follow_ups.replied = self.time
        if LongText in map(type, texts):
            self.say(Role.ASSISTANT, *texts)
            return
        text = _IMPORTED_CALL.sub("", "".join(texts)) if self.state.in_import else "".join(texts)
        self.state.reply_hash = stable_hash(text.strip())
        before, opened, rest = text.partition("<oai-mem-citation>")[0].partition("<proposed_plan>\n")
        plan, _, after = rest.partition("</proposed_plan>")
        self.say(Role.ASSISTANT, before.strip(), after.strip())
        if opened:
            self._propose(plan)


def _total_tokens(info: Record) -> int:
    return integer(mapping(info.get("total_token_usage")).get("total_tokens"))
