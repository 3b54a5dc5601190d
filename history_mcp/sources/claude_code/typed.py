"""Text in the user's name: prompts, mid-turn messages, commands, and what only looks like them."""

import re

from history_mcp.core.model import Action, Outcome, Role
from history_mcp.core.parts import SHELL_ESCAPE
from history_mcp.core.paths import worktree_group
from history_mcp.sources.claude_code.files import note_attachment
from history_mcp.sources.claude_code.markup import (
    Said,
    Voice,
    compaction_summary,
    earlier_transcript,
    element,
    handed_plan,
    has_envelope,
    interpret_blocks,
    without_app_context,
    without_injections,
)
from history_mcp.sources.claude_code.outputs import attachments_of, texts_of
from history_mcp.sources.claude_code.parser import Parser, is_huge
from history_mcp.sources.claude_code.state import key_of
from history_mcp.sources.editors import comes_from_editor
from history_mcp.sources.jsontext import Record, identifier, mapping, string
from history_mcp.sources.times import milliseconds
from history_mcp.sources.typed import placeholder_line

SIDE_QUESTION_AGENT = "aside_question"

_PEOPLE = ("human", "channel")  # of the kinds of origin; any other is a program
_TYPED_SOURCES = ("typed", "queued", "suggestion_accepted")
_OTHER_AGENTS = ("peer", "coordinator")
_KNOWN_ORIGINS = ("", "task-notification", *_PEOPLE)  # a message of any other origin is kept as a report
_SCRIPTED_ENTRY = re.compile(r"sdk|mcp$|.*github-action")
_WARM_UP = "Warmup"
_TITLE_JOB = "Context: This summary will be shown"
_REASON_MILLISECONDS = 600_000
_MIN_REASON_CHARS = 16  # "sorry, go on" is not a reason
_ENDINGS: dict[str, Outcome] = {"completed": "ok", "failed": "failed", "killed": "failed"}


def read_user_text(parser: Parser, texts: list[str], attachments: list[str]) -> None:
    record = parser.record
    if parser.agent.startswith(SIDE_QUESTION_AGENT):
        _side_question(parser, texts)
    elif record.get("isCompactSummary"):
        parser.state.command = None
        _note_earlier_transcript(parser, texts[-1])
        parser.note_compaction()
        parser.speak(Role.RECAP, compaction_summary(without_injections("\n\n".join(texts))), texts)
    elif plan := handed_plan(texts[0], is_marked=bool(record.get("planContent"))):
        _note_earlier_transcript(parser, texts[0])
        parser.note_starter(is_person=True)
        parser.state.refusal = parser.state.command = None
        parser.begin_turn("")
        if (key := key_of(plan.strip())) != parser.state.plan:  # some releases wrote it twice
            parser.speak(Role.RECAP, plan, texts, "plan", outcome="approved")
        parser.state.plan = key
    else:
        _typed(parser, texts, record, "prompt", attachments)
        if texts[0].startswith(("<bash-input>", "<bash-stdout>", "<bash-stderr>")) and not parser.is_muted:
            _shell_output(parser, "".join(texts))


def _shell_output(parser: Parser, text: str) -> None:
    """What a command printed that the person ran with `!`. It is in the record after the command, or in the same."""
    printed = [element(text, tag) for tag in ("bash-stdout", "bash-stderr")]
    outcome: Outcome = "ok" if element(text, "bash-exit-code") in ("", "0") else "failed"
    if any(printed):
        parser.result(parser.origin, SHELL_ESCAPE, "command", printed, outcome)


def _note_earlier_transcript(parser: Parser, text: str) -> None:
    if not parser.agent and not parser.state.prompts:
        parser.note_earlier(earlier_transcript(text))


def read_attachment(parser: Parser) -> None:
    attachment = mapping(parser.record.get("attachment"))
    if attachment.get("type") == "queued_command":
        prompt = attachment.get("prompt")
        _typed(parser, texts_of(prompt), parser.record | attachment, "attachment", attachments_of(prompt))
    else:
        note_attachment(parser, attachment)


def read_system(parser: Parser) -> None:
    subtype, content = parser.record.get("subtype"), string(parser.record.get("content"))
    if subtype == "away_summary":
        parser.speak(Role.RECAP, content.removesuffix("(disable recaps in /config)"), [content])
    elif subtype == "compact_boundary":
        parser.note_compaction()
    elif subtype == "scheduled_task_fire":
        parser.state.woken = True
    elif subtype == "local_command":
        if content.lstrip().startswith(("<command-", "/")):
            _typed(parser, [content], parser.record, "command", [])
        parser.state.command = None


def read_queue_operation(parser: Parser, record: Record) -> None:
    if parser.transcript.agent:
        return
    inbox, operation = parser.state.inbox, record.get("operation")
    texts, time = texts_of(record.get("content")), milliseconds(record.get("timestamp"))
    said = interpret_blocks(texts)
    by_person = said.voice is Voice.PERSON and not said.text.startswith('{"') and not parser.state.woken
    # A huge message only keeps its place in the queue: the record that delivers it is read in full.
    text = str(parser.mask(said.text)) if by_person and not is_huge(texts) else ""
    typed = by_person or said.voice is Voice.COMMAND
    if operation == "enqueue" and typed:
        inbox.enqueue(text, time)
    elif operation == "dequeue":
        inbox.dequeue()
    elif operation == "popAll":  # taken back into the editor, unsent
        inbox.empty()
    elif operation == "remove" and (typed or not texts):
        # It was handed to Claude mid-turn, and older versions record that nowhere else.
        text, time = inbox.remove(text if texts else None) or (text, time)
        if text and inbox.is_first_seen(text, "queue"):
            parser.record, parser.agent = {"timestamp": time}, ""
            parser.origin = f"queued-{time or key_of(f'{parser.state.conversation} {text}')}"
            parser.stamp()
            parser.begin_turn(parser.origin)
            parser.speak(Role.USER, text, [])


def confirm_command(parser: Parser) -> None:
    """Store the pending slash command as a prompt. Claude is answering it, so it was a skill and not a setting."""
    assert parser.state.command
    now = parser.time, parser.origin
    name, parent, parser.time, parser.origin = parser.state.command
    parser.state.command = None
    parser.begin_turn(parser.origin)
    parser.note_rewind(parent)
    parser.speak(Role.USER, name, [])
    parser.time, parser.origin = now


def _typed(parser: Parser, texts: list[str], flags: Record, carrier: str, attachments: list[str]) -> None:
    """Store text by its sender, which the record's fields name, or else the element around the text."""
    if parser.agent.startswith(SIDE_QUESTION_AGENT):
        return
    state, source = parser.state, string(mapping(flags.get("origin")).get("kind"))
    is_typed = source == "human" or flags.get("promptSource") == "typed"
    is_injected = bool(flags.get("isMeta")) and source != "channel"
    if is_injected and not source and not any(map(has_envelope, texts)):
        state.turns.note_injection(parser.origin, texts)
        return
    # An app that says that a person sent the message may still have put its own text around it.
    through_app = is_typed and flags.get("promptSource") != "typed" and flags.get("entrypoint") not in (None, "cli")
    own = [without_app_context(text) for text in texts] if through_app and not is_huge(texts) else texts
    said = interpret_blocks(own, is_typed=is_typed)
    if attachments and said.voice is Voice.NOBODY:
        said = Said(Voice.PERSON)
    if not (state.attended or parser.agent or is_injected or source) and _shows_editor(flags, texts):
        parser.note_starter(is_person=True)
    by_program = (source and source not in _PEOPLE) or flags.get("commandMode") == "task-notification"
    by_program = by_program or (not source and flags.get("promptSource") == "system")
    woken, state.woken = state.woken and not is_typed and not said.sent, False
    if not parser.agent and not is_injected:
        state.command = None
    if said.voice in (Voice.NOBODY, Voice.MODEL):
        _report(parser, said, texts, flags)
    elif not parser.agent and (source in _OTHER_AGENTS or not (is_injected or source in _KNOWN_ORIGINS)):
        _report(parser, Said(Voice.MODEL, said.text, sent=True), texts, flags)
    elif is_injected and not said.sent:
        return
    elif _is_internal_request(parser, said.text):
        parser.mute()
    elif said.voice is Voice.SCHEDULE or (parser.agent and said.voice is Voice.PERSON and source != "human"):
        _task(parser, said.text, texts)
    elif woken or by_program:  # a wake-up repeats what Claude's own call said
        parser.begin_turn("")
    else:
        _prompt(parser, said, texts, flags, carrier, attachments)


def _report(parser: Parser, said: Said, texts: list[str], flags: Record) -> None:
    """A summary, a notice, or a message from another agent. The first that a team's worker gets is its task."""
    state = parser.state
    if state.background and texts and (call := state.background.pop(element(texts[0], "task-id"), "")):
        status = "failed" if re.search(r"exit code [1-9]", texts[0][:2000]) else element(texts[0], "status")
        parser.note_outcome(call, _ENDINGS.get(status, ""))
    if not said.text:
        return
    is_worker = flags.get("teamName") and flags.get("agentName") not in (None, "team-lead")
    if said.sent and is_worker and not state.prompts.get(parser.agent):
        _task(parser, said.text, texts)
    else:
        parser.speak(Role.RECAP, said.text, texts)


def _task(parser: Parser, text: str, texts: list[str]) -> None:
    parser.note_starter(is_person=False)
    parser.begin_turn(parser.origin)
    parser.speak(Role.TASK, text, texts)
    if description := parser.state.tasks.pop(key_of(text), ""):
        parser.describe(parser.agent, description)


def _prompt(parser: Parser, said: Said, texts: list[str], flags: Record, carrier: str, attachments: list[str]) -> None:
    state, text = parser.state, parser.mask(said.text)
    is_labelled = mapping(flags.get("origin")).get("kind") in _PEOPLE or flags.get("promptSource") in _TYPED_SOURCES
    is_vouched = said.sent or is_labelled
    parser.note_starter(is_person=is_vouched or not _SCRIPTED_ENTRY.match(identifier(flags.get("entrypoint"))))
    if not (state.attended or parser.agent) and _may_be_editor(flags):
        state.follow_ups.note(text, parser.time)
        is_in_apps_worktree = worktree_group(state.first_folder) and state.follow_ups.balance >= 0
        parser.batch.automated = not (state.follow_ups.look_typed_by_person or is_in_apps_worktree)
    parent, marks = identifier(flags.get("parentUuid")), placeholder_line([text], attachments)
    if said.voice is Voice.COMMAND:
        parser.begin_turn("")
        if carrier == "prompt" and not parser.agent:
            state.command = str(text), parent, parser.time, parser.origin
    elif (text or marks) and state.inbox.is_first_seen(text or marks, carrier):
        parser.begin_turn(parser.origin)
        if carrier == "prompt" and "parentUuid" in flags and not text.startswith("!"):
            parser.note_rewind(parent)
        whole = f"{text}\n\n{marks}" if marks else text
        parser.speak(Role.USER, whole, texts, *_refusal_explained(parser, text))


def _may_be_editor(flags: Record) -> bool:
    return identifier(flags.get("entrypoint")).startswith("sdk")


def _shows_editor(flags: Record, texts: list[str]) -> bool:
    return _may_be_editor(flags) and any(map(comes_from_editor, texts))


def _refusal_explained(parser: Parser, text: str) -> tuple[Action, str, Outcome]:
    """After a bare "No" Claude Code asks what to do instead, so the next prompt is the person's reason."""
    refusal, parser.state.refusal = parser.state.refusal, None
    is_reason = len(text) >= _MIN_REASON_CHARS and not text.startswith(("/", "!"))
    if not (refusal and is_reason) or parser.time - refusal[3] > _REASON_MILLISECONDS:
        return "", "", ""
    return refusal[0], refusal[1], refusal[2]


def _is_internal_request(parser: Parser, text: str) -> bool:
    if parser.agent:
        return text == _WARM_UP
    return text.startswith(_TITLE_JOB) and not parser.state.prompts.get("")


def _side_question(parser: Parser, texts: list[str]) -> None:
    """A side question's transcript replays the conversation, and then has the question after a system reminder."""
    reminder, closed, _ = "\n".join(texts).partition("</system-reminder>")
    said = interpret_blocks(texts)
    is_last = parser.record is next(record for record in reversed(parser.nearby) if record.get("type") == "user")
    if closed and said.voice is Voice.PERSON and (is_last or "side question" in reminder.lower()):
        parser.begin_turn(parser.origin)
        parser.speak(Role.USER, said.text, texts)
    else:
        parser.mute()
