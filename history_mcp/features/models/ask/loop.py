"""The loop: the model calls tools until it answers, or its steps or its time are used up."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from history_mcp.core.arguments import check_length
from history_mcp.core.errors import InputError
from history_mcp.core.settings import Settings
from history_mcp.features.memory.recall import Recaller, is_blank
from history_mcp.features.models.ask.research import Research
from history_mcp.features.models.chat.model import ChatModel
from history_mcp.features.models.chat.references import (
    ANSWER_FORM,
    RULES,
    Answer,
    Reference,
    UncheckedAnswer,
    answer_schema,
)
from history_mcp.features.models.messages import (
    ChatError,
    ChatMessage,
    Reply,
    Schema,
    TooHardError,
    cut,
    parsed,
    request,
    size,
    today,
)
from history_mcp.features.models.settings import AskOptions
from history_mcp.features.models.shell.running import CommandRun
from history_mcp.library.reader import Reader

MAX_CALLS_A_STEP = 4
_MOST_RESULT_BYTES = 8000
_LEAST_ROOM = 2000
_MESSAGE_BYTES = 150  # around each result, with some to spare
_RESEARCH_SHARE = 0.75  # of the time; the rest is kept for the answer
_REMOVED = "(removed to make room)"

_ROLE = "You answer a developer's question from their past Claude Code conversations and other sources."
_RESEARCH = f"{_ROLE} If those given fall short, use the tools to search and read further. Then call answer. {RULES}"
_CLOSING = f"{_ROLE} {RULES}\n{ANSWER_FORM}"


@dataclass(frozen=True)
class Asked:
    model: str
    answer: Answer | None
    failure: str  # why there is no answer
    leads: tuple[Reference, ...]  # all that was found
    ran: tuple[CommandRun, ...]
    not_run: tuple[str, ...]
    notices: tuple[str, ...]


def ask(
    settings: Settings,
    reader: Reader,
    question: str,
    *,
    project: str | None = None,
    recaller: Callable[[], Recaller] | None = None,
    may_run: bool = False,
) -> Asked:
    """A bad question or setting raises HistoryError. A failing model does not, so that what ran is listed."""
    check_length("question", question)
    if is_blank(question):
        raise InputError("question is empty; ask something.")
    options = settings.section("ask", AskOptions)
    with ChatModel(settings) as model:
        research = Research(reader, recaller, options, model.mask, may_run=may_run, project=project)
        loop = _Loop(model, research, options, model.mask(question))
        try:
            answer, failure = research.shown.checked(loop.investigate() or loop.conclude()), ""
        except ChatError as error:
            answer, failure = None, str(error)
    not_run, notices = tuple(dict.fromkeys(research.not_run)), tuple(dict.fromkeys(research.notices))
    return Asked(model.name, answer, failure, tuple(research.shown.references), tuple(research.ran), not_run, notices)


class _Loop:
    def __init__(self, model: ChatModel, research: Research, options: AskOptions, question: str) -> None:
        self._model, self._research, self._steps = model, research, options.steps
        start = time.monotonic()
        self._deadline, self._research_deadline = start + options.timeout, start + options.timeout * _RESEARCH_SHARE
        self._question = f"{today()} Question: {question}"
        self._tools = [_tool_schema(tool.name, tool.description, tool.schema()) for tool in research.tools]
        self._tools.append(_tool_schema("answer", "Give the final answer.", answer_schema({"type": "string"})))
        self._room = model.room - size(self._tools) - size(_RESEARCH) - size(self._question) - _MESSAGE_BYTES
        if self._room < _LEAST_ROOM:
            raise InputError(
                f"The question and the allowed commands leave {model.name} no room; shorten them, or raise "
                "context_tokens under [chat]."
            )
        self._first_results = research.begin(question, min(self._room // 2, _MOST_RESULT_BYTES))
        self._turns: list[list[ChatMessage]] = []  # each is a reply and the results of its calls

    def investigate(self) -> UncheckedAnswer | None:
        """Let the model call tools. Returns its answer, or None if it gave none in the right form."""
        for step in range(self._steps):
            try:
                reply = self._model.complete(self._messages(), tools=self._tools, deadline=self._research_deadline)
            except TooHardError as error:
                self._research.notices.append(f"The model could not search further: {error}")
                return None
            except ChatError:
                if step and time.monotonic() >= self._research_deadline:
                    break
                raise
            if not reply.tool_calls:
                return parsed(reply.text, UncheckedAnswer)
            if final := next((call for call in reply.tool_calls if call.function.name == "answer"), None):
                return parsed(final.function.arguments, UncheckedAnswer)
            self._turns.append(self._run_calls(reply, step))
            if time.monotonic() >= self._research_deadline:
                break
        if self._steps:
            self._research.notices.append("The search was stopped at its limit of steps or time.")
        return None

    def conclude(self) -> UncheckedAnswer:
        """One request without tools, over the latest references that fit."""
        shown, blocks = self._research.shown, list[str]()
        room = self._model.room - size(_CLOSING) - size(self._question) - _MESSAGE_BYTES
        for block in reversed(shown.blocks):
            if size(block) + 2 <= room:
                blocks.insert(0, block)
                room -= size(block) + 2
        messages = request(_CLOSING, [*(blocks or ["No source was found."]), self._question])
        return self._model.fill(messages, answer_schema(shown.label_schema()), UncheckedAnswer, self._deadline)

    def _run_calls(self, reply: Reply, step: int) -> list[ChatMessage]:
        calls = (reply.tool_calls or [])[:MAX_CALLS_A_STEP]  # to the model, it is as if it had made no others
        for number, call in enumerate(calls):
            call.id = call.id or f"call{step:03}{number:02}"
        said = reply.model_copy(update={"tool_calls": calls}).as_message()
        said["content"] = cut(self._model.mask(said["content"]), self._room // 10)
        room = min(self._room // 2 // len(calls) - _MESSAGE_BYTES, _MOST_RESULT_BYTES)
        results = [self._research.call(call.function, room, self._research_deadline) for call in calls]
        turn = [
            said,
            *(
                {"role": "tool", "tool_call_id": call.id, "content": text}
                for call, text in zip(calls, results, strict=True)
            ),
        ]
        # A reply that is too long to send back is left out, and its results are told plainly.
        return turn if _size(turn) <= self._room else [{"role": "user", "content": "\n\n".join(results)}]

    def _messages(self) -> list[ChatMessage]:
        """The oldest results give way first, and then the oldest turns. The last turn always fits."""

        def is_too_long() -> bool:
            return size("\n\n".join(self._first_results)) + sum(map(_size, self._turns)) > self._room

        if is_too_long():
            self._first_results = []
        for message in (message for turn in self._turns[:-1] for message in turn[1:]):
            if is_too_long():
                message["content"] = _REMOVED
        while is_too_long():
            del self._turns[0]
        first = request(_RESEARCH, [*self._first_results, self._question])
        return [*first, *(message for turn in self._turns for message in turn)]


def _size(turn: list[ChatMessage]) -> int:
    return sum(size(message["content"]) + size(message | {"content": ""}) for message in turn)


def _tool_schema(name: str, description: str, parameters: Schema) -> Schema:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
