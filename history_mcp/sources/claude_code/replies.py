"""Claude's side: its words, its tool calls and their results."""

from history_mcp.core.model import Action, Outcome, Role
from history_mcp.sources.calls import is_own_tool, remember
from history_mcp.sources.claude_code.calls import (
    LOADING_TOOL,
    action_of,
    describe_call,
    files_named,
    parts_of_result,
)
from history_mcp.sources.claude_code.files import note_call, note_result
from history_mcp.sources.claude_code.outputs import (
    DECLINED,
    INTERRUPTED,
    answers,
    approved_plan,
    attachments_of,
    is_stub,
    output_text,
    refusal_reason,
    saved_output,
    texts_of,
)
from history_mcp.sources.claude_code.parser import Parser
from history_mcp.sources.claude_code.state import key_of
from history_mcp.sources.claude_code.typed import confirm_command
from history_mcp.sources.editors import is_editors_tool
from history_mcp.sources.jsontext import Record, identifier, mapping, string
from history_mcp.sources.parts import parts_of_call

_CALL_KINDS = ("tool_use", "server_tool_use", "mcp_tool_use")
_TOKEN_KEYS = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_UNKNOWN_CALL: tuple[str, Action] = ("", "")
_LEFT_OUT = "(left out)"  # kept in place of a tool's name until its result comes


def read_reply(parser: Parser) -> None:
    record, state = parser.record, parser.state
    message = record.get("message")
    model, content = (message.get("model"), message.get("content")) if type(message) is dict else ("", message)
    if model == "<synthetic>" or record.get("isApiErrorMessage"):
        return
    if type(message) is dict and (usage := mapping(message.get("usage"))):
        parser.count_tokens(identifier(message.get("id")) or parser.origin, model, *map(usage.get, _TOKEN_KEYS))
    state.inbox.note_reply()
    if not parser.agent:
        if state.command:
            confirm_command(parser)
        state.turns.tail, state.refusal, state.woken = [parser.origin], None, False
    for item in content if isinstance(content, list) else [content]:
        block = item if isinstance(item, dict) else {"type": "text", "text": item}
        kind = string(block.get("type"))
        if kind in _CALL_KINDS:
            _call(parser, block)
        elif kind in ("text", "thinking"):
            if (text := string(block.get(kind))) not in ("", "(no content)"):
                parser.speak(Role.ASSISTANT if kind == "text" else Role.THINKING, text, [text])
        elif kind.endswith("_tool_result"):  # of a tool that ran on the API's side
            read_result(parser, block)


def _call(parser: Parser, block: Record) -> None:
    state = parser.state
    call, tool = identifier(block.get("id")), parser.name(block.get("name")) or "tool"
    given = block.get("input")
    arguments = given if isinstance(given, dict) else {"input": given}
    if not state.attended and is_editors_tool(tool):
        parser.note_starter(is_person=True)
    if is_ours := is_own_tool(tool, arguments):
        for thread in ("", parser.agent):
            if (prompt := state.prompts.get(thread)) and prompt not in parser.batch.questions:
                parser.batch.questions.append(prompt)
    if is_ours or parser.is_muted or tool.startswith(LOADING_TOOL):
        remember(state.calls, call, (_LEFT_OUT, "other"))
        return
    files = files_named(tool, arguments)
    action = action_of(tool, files)
    if action == "plan" and (plan := string(arguments.get("plan"))):
        remember(state.calls, call, (tool, action))
        parser.speak(Role.RECAP, plan, [plan], action, call)
        return
    if action == "agent" and (description := parser.label(string(arguments.get("description")))):
        for key in (call, key_of(string(arguments.get("prompt")).strip())):
            remember(state.tasks, key, description)
    action = "other" if action == "plan" else action  # the plan itself may come with the approval
    remember(state.calls, call, (tool, action))
    parser.release()
    parser.call(call, tool, action, describe_call(tool, arguments), files, parts_of_call(tool, action, arguments))
    note_call(parser, call, tool, arguments)


def read_result(parser: Parser, block: Record) -> None:
    state, call = parser.state, identifier(block.get("tool_use_id"))
    tool, action = state.calls.pop(call, _UNKNOWN_CALL)
    state.turns.tail = []
    if parser.is_muted:
        return
    content, details = block.get("content"), mapping(parser.record.get("toolUseResult"))
    texts = texts_of(content)
    first = texts[0] if texts else ""
    failed = bool(block.get("is_error")) or (type(content) is dict and "error_code" in content)
    if action == "agent":
        parser.describe(parser.name(details.get("agentId")), state.tasks.pop(call, ""))
    if (reason := refusal_reason(first, parser.record, failed=failed)) is not None:
        _refusal(parser, reason, call, tool, action)
    elif action in ("question", "") and not failed and (answered := answers(first, details)):
        parser.note_starter(is_person=True)
        parser.speak(Role.USER, answered, [], "question", call, "ok")
        parser.note_outcome(call, "ok")
    elif tool == "advisor" and first and not failed:
        parser.speak(Role.RECAP, first, texts, action, call, "ok")
        parser.note_outcome(call, "ok")
    elif tool != _LEFT_OUT:
        outcome: Outcome = "approved" if action == "plan" else "ok"
        if failed or details.get("interrupted") is True:
            outcome = "declined" if first.startswith(INTERRUPTED) else "failed"
        elif task := identifier(details.get("backgroundTaskId")):
            remember(state.background, task, call)
            outcome = ""  # the task's notification will give the outcome
        elif plan := approved_plan(tool, first, is_known=action == "plan"):
            parser.speak(Role.RECAP, plan, [], "plan", outcome="approved")
        spilled = saved_output(first, call, parser)
        text = spilled or output_text(tool, [*texts, *attachments_of(content)], parser, failed=failed)
        parser.release()
        if outcome == "ok":
            note_result(parser, call, tool, first)
        role, parts = Role.ERROR if failed else Role.OUTPUT, parts_of_result(tool, action, details)
        parser.add(role, text, tool=tool, action=action, call=call, outcome=outcome, parts=parts)
        if text and not spilled and is_stub(first):
            parser.batch.entries[-1].preview = True
        parser.note_outcome(call, outcome)


def _refusal(parser: Parser, reason: str, call: str, tool: str, action: Action) -> None:
    outcome: Outcome = "rejected" if action == "plan" else "declined"
    parser.note_outcome(call, outcome)
    if reason:
        parser.note_starter(is_person=True)
        parser.speak(Role.USER, reason, [], action, call, outcome)
    elif tool != _LEFT_OUT:
        if not parser.agent:
            parser.state.refusal = action, call, outcome, parser.time
        if action != "plan":  # which reads the same when the person has it carried out in a fresh conversation
            parser.add(Role.ERROR, DECLINED, tool=tool, action=action, call=call, outcome=outcome)
