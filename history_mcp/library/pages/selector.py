"""Selecting messages from one thread of a conversation. Nothing here knows how much room there is to show them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from history_mcp.core.errors import NotFoundError
from history_mcp.core.model import PROMPTS, TOOL_TEXT, Message, Role, Thread
from history_mcp.core.pages import Compaction, Exchange, OpenThread, QueryMatches, Turn
from history_mcp.core.text import one_line
from history_mcp.store.storage import Storage
from history_mcp.views.transcript import is_dump

if TYPE_CHECKING:
    from history_mcp.search.searcher import Searcher

# An exchange looks at only so many messages, so that its cost does not grow with the conversation.
NEIGHBOURS_BEFORE = 10
NEIGHBOURS_AFTER = 24


class ThreadSelector:
    """`searcher` is called only for a query, since it loads the index."""

    def __init__(self, storage: Storage, opened: OpenThread, searcher: Callable[[], "Searcher"]) -> None:
        self._storage, self.opened, self._searcher = storage, opened, searcher
        self._key = opened.conversation.key

    def walk(
        self, start: int = 1, *, backwards: bool = False, roles: Collection[Role] | None = None
    ) -> Iterator[Message]:
        return self._storage.walk(self._key, self.opened.agent, start, backwards=backwards, roles=roles)

    def transcript(self, start: int = 1, *, include_tools: bool) -> Iterator[Message]:
        """The messages from a number on. Without tools, the output of a call that went well is left out."""
        return self.walk(start, roles=None if include_tools else set(Role) - {Role.OUTPUT})

    def compactions(self) -> list[Compaction]:
        return [Compaction(each.number, each.time) for each in self._storage.compactions(self._key, self.opened.agent)]

    def outline(self, start: int = 1) -> Iterator[Turn]:
        """Each prompt with the last reply or plan before the next. A thread may also open with a plan or a summary."""
        compactions = self.compactions()

        def turn(prompt: Message, closing: Message | None, end: float) -> Turn:
            return Turn(prompt, closing, tuple(each for each in compactions if prompt.number < each.number <= end))

        prompt, closing = None, None
        for message in self.walk(start, roles=[*PROMPTS, Role.ASSISTANT, Role.RECAP]):
            if message.role in PROMPTS or (message.role is Role.RECAP and message.number == 1):
                if prompt:
                    yield turn(prompt, closing, message.number)
                prompt, closing = message, None
            elif message.role is Role.ASSISTANT or message.action == "plan":
                closing = message
        if prompt:
            yield turn(prompt, closing, float("inf"))

    def exchange(self, number: int) -> Exchange:
        """The exchange around a message, or with -1 around the last. Raises NotFoundError.

        An exchange begins with a prompt, and ends before the next prompt that was typed after a reply.
        """
        target = self._target(number)
        asking = Role.TASK if self.opened.thread else Role.USER
        prompt = target if target.role in PROMPTS else self._nearest(asking, target.number, backwards=True)
        reply = target if target.role is Role.ASSISTANT else self._nearest(Role.ASSISTANT, target.number)
        next_prompt = self._nearest(asking, (reply or target).number + 1)
        start = prompt.number if prompt else 1
        end = next_prompt.number - 1 if next_prompt else max(self.opened.message_count, target.number)
        closing = self._nearest(Role.ASSISTANT, end, backwards=True)  # an earlier turn's, if this one has no reply
        essentials = (target, self._counterpart(target), closing, prompt, reply, self._counterpart(prompt))
        earlier = takewhile(lambda each: each.number >= start, self.walk(target.number - 1, backwards=True))
        later = takewhile(lambda each: each.number <= end, self.walk(target.number + 1))
        return Exchange(
            target=target,
            essentials=list(dict.fromkeys(filter(None, essentials))),
            before=list(islice(earlier, NEIGHBOURS_BEFORE)),
            after=list(islice(later, NEIGHBOURS_AFTER)),
            context=list(filter(None, [next_prompt, self._nearest(Role.ASSISTANT, start - 1, backwards=True)])),
            end=end,
        )

    def matches(self, query: str, include_tools: bool | None) -> QueryMatches:
        """The messages that match best. With None, tool text is among them if it matches better than any prose."""
        with_tools = self._matching_ids(query, include_tools=True)
        prose = self._matching_ids(query, include_tools=False)
        if include_tools is None:
            include_tools = bool(with_tools) and with_tools.isdisjoint(prose)
        found = self._storage.messages(prose | with_tools if include_tools else prose).values()
        # Prose that has only some of the words comes after tool text that has them all.
        ordered = sorted(
            found, key=lambda each: _order_of_match(each, is_best=each.id in with_tools or not include_tools)
        )
        return QueryMatches(ordered, include_tools, more_in_tools=0 if include_tools else len(with_tools - prose))

    def places_of(self, query: str, text: str) -> list[int]:
        """Where a text matches a query, the best place first."""
        from history_mcp.library.pages.marks import find_marks  # it brings numpy, which only a query needs

        best, others = self._searcher().locate(query, text), [start for start, _ in find_marks(query, text)]
        return [best, *others] if best else others

    def _matching_ids(self, query: str, *, include_tools: bool) -> set[int]:
        """The thread's own best matches. For the main thread, those of its subagents are added."""
        agents = [self.opened.agent, None] if self.opened.children else [self.opened.agent]
        within = self._searcher().within
        return {id for agent in agents for id in within(self._key, query, agent=agent, include_tools=include_tools)}

    def _target(self, number: int) -> Message:
        count = self.opened.message_count
        if number == -1:  # the last thing said, unless a long run of tool calls followed it
            last = list(islice(self.walk(count, backwards=True), NEIGHBOURS_BEFORE))
            found = [each for each in last if each.role not in TOOL_TEXT] or last
        else:  # a title has the number 0, and a number that is unused stands for the next
            found = list(islice(self.walk(max(number, 1)), 1))
        if found:
            return found[0]
        others = "; for an excerpt from a subagent, give its agent too" if self.opened.children else ""
        numbers = f"goes from 1 to {count}" if count else "is empty"
        raise NotFoundError(f"There is no message {number}: this thread {numbers}{others}.")

    def _nearest(self, role: Role, start: int, *, backwards: bool = False) -> Message | None:
        return next(self.walk(start, backwards=backwards, roles=[role]), None) if start >= 1 else None

    def _counterpart(self, message: Message | None) -> Message | None:
        """A call's result, or the call, plan or question that a result answers."""
        if not message or not message.call:
            return None
        is_call = message.role in (Role.CALL, Role.RECAP)
        near = islice(self.walk(message.number + (1 if is_call else -1), backwards=not is_call), NEIGHBOURS_AFTER)
        return next((each for each in near if each.call == message.call), None)


def find_thread(threads: Sequence[Thread], name: str) -> Thread:
    """The subagent whose id is, or starts with, `name`. Raises NotFoundError."""
    name = name.strip().strip("\"'")
    for wanted in (name, name.removeprefix("agent-").removesuffix(".jsonl")):
        found = [each for each in threads if each.agent == wanted]
        if len(found := found or [each for each in threads if each.agent.startswith(wanted)]) == 1:
            return found[0]
    if not threads:
        raise NotFoundError("This conversation has no subagents; leave agent out.")
    some = ", ".join(one_line(each.agent, 64) for each in (found or threads)[:8])
    problem = "Several subagents start with" if found else "This conversation has no subagent"
    raise NotFoundError(f'{problem} "{one_line(name, 64)}"; give one such as {some}.')


def _order_of_match(message: Message, *, is_best: bool) -> tuple[bool, bool, bool, bool, int]:
    """Prose, then calls and short outputs, then dumps of files; within each, the main thread first and in order."""
    return is_dump(message), not is_best, message.role in TOOL_TEXT, bool(message.agent), message.id
