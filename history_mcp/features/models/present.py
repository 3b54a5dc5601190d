"""What a model did, as text and as JSON. Its words never start a line, where they could pass for ours."""

from typing import Any

from history_mcp.core.text import counted, one_line
from history_mcp.features.memory.present import remembered_record, render_remembered
from history_mcp.features.models.ask.loop import Asked
from history_mcp.features.models.chat.answering import Attempt
from history_mcp.features.models.chat.filing import Filed
from history_mcp.features.models.chat.references import Answer, Reference

_MOST_LISTED = 12
_LEADS = 5
_MOST_DROPPED_CHARS = 2000


def render_asked(asked: Asked) -> str:
    lines = [one_line(notice, 400) for notice in asked.notices]
    if answer := asked.answer:
        lines += _answer_lines(answer, asked.model)
    else:
        lines.append(f"No answer: {asked.failure}")
    if not (answer and answer.references):
        leads = list({lead.id: lead for lead in asked.leads if lead.kind != "command"}.values())[:_LEADS]
        lines += ["Found on the way:", *(f"- {_named(lead)}" for lead in leads)] if leads else []
    lines += [f"Ran: {ran.line} ({ran.outcome})" for ran in asked.ran]
    return "\n".join([*lines, *(f"Not run: {line}" for line in asked.not_run[:_MOST_LISTED])])


def render_attempt(attempt: Attempt, notices: tuple[str, ...]) -> str:
    assert attempt.answer
    return "\n".join([*(one_line(notice, 500) for notice in notices), *_answer_lines(attempt.answer, attempt.basis)])


def render_filed(filed: Filed, *, in_shell: bool) -> str:
    supersede_flag = "--fact and --supersede" if in_shell else "subject, predicate, object and supersede=true"
    lines = [one_line(filed.notice, 600)]
    lines += [render_remembered(each, supersede_flag) for each in filed.remembered]
    lines += [f'Already remembered as {one_line(name, 300)}: "{one_line(words, 300)}"' for words, name in filed.known]
    if filed.dropped:
        lines.append(f'Dropped as ephemeral: "{one_line(" ".join(filed.dropped), _MOST_DROPPED_CHARS)}"')
    if filed.dropped or filed.known:
        lines.append(f"To keep such words all the same, repeat them with {'--plain' if in_shell else 'a name'}.")
    return "\n".join(lines)


# For --json. Keys may be added, but none is renamed or removed.
def asked_record(asked: Asked) -> dict[str, Any]:
    commands = [{"command": ran.line, "outcome": ran.outcome} for ran in asked.ran]
    record = {"model": asked.model, "answer": answer_record(asked.answer), "failure": asked.failure}
    return record | {"commands": commands, "not_run": asked.not_run, "notices": asked.notices}


def answer_record(answer: Answer | None) -> dict[str, Any] | None:
    if answer is None:
        return None
    keys = ("kind", "id", "heading", "agent", "messages")
    references = [{key: getattr(reference, key) for key in keys} for reference in answer.references]
    return {"text": answer.text, "confidence": answer.confidence, "sources": references, "invented": answer.invented}


def filed_record(filed: Filed) -> dict[str, Any]:
    """It has the keys of a plain `remember` too, for its first entry."""
    entries = list(map(remembered_record, filed.remembered))
    action, name = ("duplicate", filed.known[0][1]) if filed.known else ("dropped", "")
    nothing = {"action": action, "id": name, "path": "", "masked": False, "retired": [], "also_current": []}
    known = [{"text": words, "id": name} for words, name in filed.known]
    details = {"entries": entries, "known": known, "dropped": filed.dropped, "notice": filed.notice}
    return (entries[0] if entries else nothing) | details


def _answer_lines(answer: Answer, basis: str) -> list[str]:
    lines = [f"Answer: {answer.text}", f"Confidence: {answer.confidence} ({basis})"]
    if answer.invented:
        lines.append(f"The model cited {counted(answer.invented, 'source')} that it never read; do not rely on those.")
    if not answer.references:
        return [*lines, "No source supports this answer."]
    for number, reference in enumerate(answer.references[:_MOST_LISTED], 1):
        lines.append(f"[{number}] {_named(reference)}")
        if reference.kind not in ("conversation", "command"):
            lines.append(f"   {one_line(reference.text, 240)}")
    if (unlisted := len(answer.references) - _MOST_LISTED) > 0:
        lines.append(f"And {counted(unlisted, 'more source')}.")
    return lines


def _named(reference: Reference) -> str:
    numbers = [f"#{number}" for number in reference.messages]
    read = ", ".join(numbers) if len(numbers) <= 4 else f"{len(numbers)} messages, {numbers[0]} to {numbers[-1]}"
    return one_line(reference.heading, 600) + (f" ({read})" if read else "")
