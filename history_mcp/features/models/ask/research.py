"""The tools that the model may call. All that they return is kept as references for its answer."""

import json
import time
from collections.abc import Callable
from typing import Any

from pydantic import Field

from history_mcp.core.cancelling import check_cancelled
from history_mcp.core.errors import HistoryError, InputError
from history_mcp.core.model import Conversation
from history_mcp.core.pages import MIN_PAGE_CHARS
from history_mcp.core.paths import last_part
from history_mcp.core.text import day, one_line
from history_mcp.features.memory.recall import Recaller
from history_mcp.features.models.chat.references import Reference, ShownReferences
from history_mcp.features.models.messages import FunctionCall, cut, indented, size
from history_mcp.features.models.settings import AskOptions
from history_mcp.features.models.shell.rules import allow
from history_mcp.features.models.shell.running import CommandRun, run
from history_mcp.library.reader import Reader
from history_mcp.search.request import SearchRequest
from history_mcp.search.results import Hit
from history_mcp.tools.tool import Arguments, Tool, declared_arguments
from history_mcp.views import hits

MAX_COMMANDS = 8
_HITS = 6
_LABEL_BYTES = 20


_SEARCH_ARGUMENTS = declared_arguments(SearchRequest, lambda about: about.in_ask)


class _Read(Arguments):
    session_id: str
    around: int | None = Field(None, description="N of an excerpt's #N")
    query: str | None = None
    agent: str | None = None
    cursor: str | None = None


class _Recall(Arguments):
    query: str


class _Run(Arguments):
    command: str


class Research:
    """For one question. Without `may_run`, or with an empty allow-list, there is no tool for commands at all."""

    def __init__(
        self,
        reader: Reader,
        recaller: Callable[[], Recaller] | None,
        options: AskOptions,
        mask: Callable[[str], str],
        *,
        may_run: bool,
        project: str | None,
    ) -> None:
        self._reader, self._recaller, self._options = reader, recaller, options
        self._mask, self._project = mask, project
        self._rules = options.rules() if may_run else []
        self._room, self._deadline = 0, 0.0
        self.shown = ShownReferences(mask)
        self.ran: list[CommandRun] = []
        self.not_run: list[str] = []
        self.notices: list[str] = []
        about_search = "Search past conversations by words or a question."
        self.tools: list[Tool[Any]] = [
            Tool("search_conversations", about_search, _SEARCH_ARGUMENTS, self._search),
            Tool("get_conversation", "Read one: around a message, or the messages that match.", _Read, self._read),
        ]
        if recaller:
            self.tools.append(Tool("recall", "Search notes, facts and documents.", _Recall, self._recall))
        if self._rules:
            about = f"Look at live infrastructure. There is no shell. Only these run:\n{options.usage()}"
            self.tools.append(Tool("run_command", about, _Run, self._run))

    def begin(self, question: str, room: int) -> list[str]:
        """What a search for the question itself finds. It saves a step, and serves a model that calls no tools."""
        found = []
        if self._recaller:
            self._room = room // 2
            try:
                found.append(self._recall(self._reader, _Recall(query=question)))
            except HistoryError as error:
                self.notices.append(f"Notes were not searched: {error}")
        self._room = room - size("".join(found))
        return [*found, self._search(self._reader, _SEARCH_ARGUMENTS.model_validate({"query": question}))]

    def call(self, function: FunctionCall, room: int, deadline: float) -> str:
        """The result within `room` bytes. A mistake is a result too, so that the model can mend it."""
        check_cancelled()
        self._room, self._deadline = room, deadline
        try:
            if not (tool := next((tool for tool in self.tools if tool.name == function.name), None)):
                raise InputError(f"There is no such tool; use {', '.join(tool.name for tool in self.tools)} or answer.")
            try:
                given = json.loads(function.arguments or "{}")
            except (ValueError, RecursionError):
                given = None
            if not isinstance(given, dict):
                raise InputError("The arguments are not a JSON object.")
            return tool.call(lambda: self._reader, given)
        except HistoryError as error:
            return cut(self._mask(str(error)), room)

    def _search(self, reader: Reader, arguments: Arguments) -> str:
        given = vars(arguments)
        given["project"] = self._project or given["project"]
        result = reader.search(**given, limit=_HITS)
        self.notices += result.notices
        references = [_of_hit(hit) for hit in result.hits if not hit.only_asked]
        return self._listed(" ".join(hits.summary(result)), references)

    def _read(self, reader: Reader, arguments: _Read) -> str:
        labelled = self.shown.find(arguments.session_id)
        if labelled and labelled.kind == "conversation":
            arguments.session_id = labelled.id
        heading = _heading(reader.conversation(arguments.session_id), arguments.agent or "")
        room = chars = self._room - size(heading) - _LABEL_BYTES
        while True:  # a page is measured in characters, and all that it is said to hold must be shown
            page = reader.read(**vars(arguments), max_chars=max(chars, MIN_PAGE_CHARS))
            if size(indented(page.text)) <= room or chars <= MIN_PAGE_CHARS:
                break
            chars = chars * room // size(indented(page.text)) * 9 // 10
        agent = page.messages[0].agent if page.messages else ""
        numbers = tuple(dict.fromkeys(message.number for message in page.messages))
        heading = _heading(page.conversation, agent)
        return self.shown.add(
            Reference("conversation", page.conversation.id, heading, page.text, agent, numbers), self._room
        )

    def _recall(self, _: Reader, arguments: _Recall) -> str:
        assert self._recaller
        memos = self._recaller().recall(arguments.query, limit=_HITS).memos
        head = "Notes, facts and documents:" if memos else "No note, fact or document matches."
        return self._listed(head, list(map(Reference.of_memo, memos)))

    def _run(self, _: Reader, arguments: _Run) -> str:
        seconds = min(self._options.command_timeout, self._deadline - time.monotonic())
        try:
            if len(self.ran) >= MAX_COMMANDS or seconds <= 0:
                raise InputError("Not run: this question has used up its commands or its time.")
            ran = run(allow(self._rules, arguments.command), seconds, self._options.pass_env, self._mask)
        except InputError as error:
            cause = str(error).removeprefix("Not run: ").partition(". Usage: ")[0].rstrip(".")
            self.not_run.append(f"{one_line(self._mask(arguments.command), 200)} ({self._mask(cause)})")
            raise
        self.ran.append(ran)
        reference = Reference("command", ran.line, f"$ {ran.line} ({ran.outcome})", ran.output.strip() or "(no output)")
        return self.shown.add(reference, self._room)

    def _listed(self, head: str, references: list[Reference]) -> str:
        head = cut(self._mask(head), self._room // 4)
        return "\n".join([head, *self.shown.add_best(references, self._room - size(head) - 1)])


def _of_hit(hit: Hit) -> Reference:
    agent = next((excerpt.agent for excerpt in hit.excerpts if excerpt.number), "")
    numbers = tuple(sorted({excerpt.number for excerpt in hit.excerpts if excerpt.number and excerpt.agent == agent}))
    text = "\n".join(f"{label}: {excerpt.text}" for label, excerpt in hits.labelled_excerpts(hit))
    heading = _heading(hit.conversation, agent, hit.short_id)
    return Reference("conversation", hit.conversation.id, heading, text, agent, numbers)


def _heading(conversation: Conversation, agent: str, short_id: str = "") -> str:
    project = last_part(conversation.repository or conversation.project)
    fields = [short_id or conversation.id, day(conversation.started), project, conversation.title]
    return " · ".join(one_line(field, 80) for field in [*fields, agent and f'agent="{agent}"'] if field)
