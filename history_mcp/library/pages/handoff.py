"""Selecting what is needed to carry on from a conversation. All of it is quoted; nothing is summarised."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from history_mcp.core.model import Action, Conversation, Message, Role
from history_mcp.core.pages import Handoff, Quote
from history_mcp.core.parts import Todo
from history_mcp.core.paths import last_part, normalized
from history_mcp.core.text import counted, one_line
from history_mcp.library.pages.answers import answer_note, may_answer
from history_mcp.library.pages.instructions import is_go_ahead, most_binding_first, rule_places
from history_mcp.library.pages.runs import Runs
from history_mcp.search.ids import short_id
from history_mcp.store.storage import EditedFile, Storage
from history_mcp.views.transcript import gist

_MOST_EARLIER = 5  # conversations that are followed back
_RECENT_TURNS = 2
_NEARBY_MESSAGES = 24  # how far from a call its result is looked for
_CLOSED = ("completed", "deleted")


def select_handoff(storage: Storage, conversation: Conversation, notices: tuple[str, ...]) -> Handoff:
    return _HandoffSelector(storage, conversation).select(notices)


class _HandoffSelector:
    def __init__(self, storage: Storage, conversation: Conversation) -> None:
        self._storage, self._conversation = storage, conversation
        self._stored = storage.conversations()
        self._earlier = list(islice(_earlier_conversations(conversation, self._stored), _MOST_EARLIER))

    def select(self, notices: tuple[str, ...]) -> Handoff:
        conversation = self._conversation
        own = list(self._messages(conversation, [Role.USER]))
        copied = {(each.text, each.time) for each in own}
        inherited = [each for earlier in self._earlier[::-1] for each in self._messages(earlier, [Role.USER])]
        prompts = [each for each in inherited if (each.text, each.time) not in copied] + own
        prompts.sort(key=lambda each: each.time)
        plan = tuple(islice(self._plans(), 1))
        request = self._opening_plan() or self._request(prompts)
        asked = [replace(self._quote(each), key_places=(0, *rule_places(each.text))) for each in request]
        shown_apart = {each.text for each in (*request, *own[-1:])}
        instructions = most_binding_first([each for each in prompts if each.text not in shown_apart], conversation.key)
        # A bare "B" or "no" is shown as a decision if the question that it answers is found.
        decisions = (self._prompt(each) for each in own[-2::-1] if is_go_ahead(each) and each not in request)
        commands = list(self._messages(conversation, [Role.CALL], "command"))
        runs, edits = Runs(commands), self._storage.edits(conversation.key)
        return Handoff(
            conversation=conversation,
            request=tuple(each for each in asked if not plan or each.text != plan[0].text),
            instructions=(*map(self._prompt, instructions), *(each for each in decisions if each.note)),
            plan=plan,
            todos=self._open_todos(),
            files=self._files(edits),
            commits=self._commits(commands),
            commands=tuple(self._quote(each, each.parts.command) for each in runs.reusable()),
            failure=self._failure(runs.unfixed_failure(own[-_RECENT_TURNS:][0].number if own else 0), edits),
            last_exchange=self._last_exchange(own[-1] if own else None),
            notices=notices,
        )

    def _messages(self, conversation: Conversation, roles: list[Role], *actions: Action) -> Iterator[Message]:
        """The messages that were not undone. Of an earlier conversation, only those from before this one began."""
        for each in self._storage.walk(conversation.key, roles=roles, actions=actions or None):
            if not each.undone and (conversation is self._conversation or each.time <= self._conversation.started):
                yield each

    def _near(self, message: Message, *, backwards: bool = False, roles: list[Role] | None = None) -> Iterator[Message]:
        start = message.number + (-1 if backwards else 1)
        near = self._storage.walk(message.conversation, start=start, backwards=backwards, roles=roles)
        return (each for each in islice(near, _NEARBY_MESSAGES) if not each.undone)

    def _quote(self, message: Message, text: str = "", note: str = "") -> Quote:
        is_own = message.conversation == self._conversation.key
        earlier = "" if is_own else short_id(self._stored, self._stored[message.conversation].id)
        return Quote(text or message.text, message.number, message.time, note=note, earlier=earlier)

    def _prompt(self, prompt: Message) -> Quote:
        """Quote a prompt. An answer or a refusal gets a note that says what it was about."""
        note = "rejecting a plan" if prompt.outcome == "rejected" else ""
        if prompt.call and not note:
            calls = self._near(prompt, backwards=True, roles=[Role.CALL])
            if call := next((each for each in calls if each.call == prompt.call), None):
                questions = " ".join(each.text for each in call.parts.questions)
                if prompt.outcome == "declined":
                    about = last_part(call.parts.edits[0].path) if call.parts.edits else gist(call)
                    note = f"declining {one_line(call.tool.rpartition('__')[2], 30)}: {one_line(about, 48)}"
                elif questions:
                    note = f"asked: {one_line(questions, 200)}"
        note = note or self._answered(prompt)
        rules = rule_places(prompt.text)
        return replace(self._quote(prompt, note=note), key_places=(*rules[:1], 0, *rules[1:]))

    def _answered(self, prompt: Message) -> str:
        text, is_bare = prompt.text.strip(), is_go_ahead(prompt)
        if text.startswith(("!", "/")) or not may_answer(text, is_go_ahead=is_bare):
            return ""
        before = next(self._near(prompt, backwards=True, roles=[Role.ASSISTANT, Role.USER]), None)
        return answer_note(text, before.text, is_go_ahead=is_bare) if before and before.role is Role.ASSISTANT else ""

    def _opening_plan(self) -> list[Message]:
        """Where the work began with a plan and no earlier conversation is stored, that plan is the request."""
        oldest = (self._conversation, *self._earlier)[-1]
        return [each for each in islice(self._messages(oldest, [Role.RECAP], "plan"), 1) if each.number == 1]

    def _request(self, prompts: Sequence[Message]) -> list[Message]:
        """The first prompt that asks for something. A slash command does, unless it only changed a setting."""
        for prompt in prompts:
            if prompt.text.startswith("/"):
                following = next(self._near(prompt), None)
                if following and following.role is not Role.USER and not following.compacted:
                    return [prompt]
            elif not is_go_ahead(prompt):
                return [prompt]
        return list(prompts[:1])

    def _plans(self) -> Iterator[Quote]:
        """The approved plans, the last first. A conversation that opens with a plan was started to carry it out."""
        for conversation in (self._conversation, *self._earlier):
            for plan in reversed(list(self._messages(conversation, [Role.RECAP], "plan"))):
                if plan.outcome == "approved" or plan.number == 1:
                    yield self._quote(plan)

    def _open_todos(self) -> tuple[Quote, ...]:
        """One kind of tool writes the whole list each time. The other adds or changes one item, which has an id."""
        items: dict[str, tuple[Todo, Message]] = {}  # by a todo's id, or by its call's id until its own is known
        for message in self._messages(self._conversation, [Role.CALL, Role.OUTPUT], "other"):
            todos = message.parts.todos
            if message.outcome in ("failed", "declined"):
                continue
            if message.parts.replaces_todos:
                items = {f"item {place}": (todo, message) for place, todo in enumerate(todos)}
            elif message.role is Role.OUTPUT:
                if todos and (created := items.pop(f"call {message.call}", None)):
                    items[todos[0].id] = created
            else:
                for todo in todos:
                    known, source = items.get(name := todo.id or f"call {message.call}", (todo, message))
                    items[name] = Todo(todo.text or known.text, todo.status or known.status), source
        return tuple(
            self._quote(source, todo.text, "in progress" if todo.status == "in_progress" else "")
            for todo, source in items.values()
            if todo.text and todo.status not in _CLOSED
        )

    def _files(self, edits: Sequence[EditedFile]) -> tuple[Quote, ...]:
        """Each edited file, with its last edit. Paths in the project are relative to it, and come first."""
        project = f"{normalized(self._conversation.project)}/"
        last: dict[str, EditedFile] = {}
        counts: Counter[str] = Counter()
        for edit in edits:
            path = normalized(edit.path).removeprefix(project)
            last[path] = edit
            counts[path] += 1
        paths = sorted(last, key=lambda path: (path.startswith(("/", "~")) or path[1:2] == ":", -counts[path]))
        return tuple(Quote(path, last[path].number, last[path].time, agent=last[path].agent) for path in paths)

    def _commits(self, commands: Sequence[Message]) -> tuple[Quote, ...]:
        """A commit is known by its time, so its number is that of the last command before then."""
        conversation = self._conversation
        made = [(each.url, each.time) for each in conversation.pull_requests[::-1]]
        made += [(f"{each.sha[:9]} {each.subject}", each.time) for each in conversation.commits[::-1]]
        if made and self._storage.threads(conversation.key):  # a subagent may have made it
            commands = list(self._messages(conversation, [Role.CALL], "command", "agent"))

        def number_at(time: datetime) -> int:
            place = bisect_right(commands, time, key=lambda each: each.time)
            return commands[place - 1].number if place else 1

        return tuple(Quote(text, number_at(time), time) for text, time in made)

    def _failure(self, call: Message | None, edits: Sequence[EditedFile]) -> tuple[Quote, ...]:
        if call is None:
            return ()
        since = sum(each.time > call.time for each in edits)
        command = self._quote(call, call.parts.command, f"{counted(since, 'edit')} since" if since else "")
        errors = (each for each in self._near(call, roles=[Role.ERROR]) if each.call == call.call)
        return command, *(self._quote(each, note="error") for each in islice(errors, 1))

    def _last_exchange(self, prompt: Message | None) -> tuple[Quote, ...]:
        """The last prompt and the last reply. If the prompt only agrees, the reply that it agrees to comes too.

        If work went on after them, the last call shows where it stopped.
        """
        conversation = self._conversation
        last = self._last(Role.ASSISTANT)
        speaker = conversation.source.partition("-")[0]
        found = [self._quote(last, note=speaker)] if last else []
        if prompt:
            is_answered = last is not None and last.number > prompt.number
            asked = self._prompt(prompt)
            notes = ["user", asked.note, "" if is_answered else "unanswered"]
            found.append(replace(asked, note=", ".join(filter(None, notes))))
            if is_answered and is_go_ahead(prompt):
                before = self._near(prompt, backwards=True, roles=[Role.ASSISTANT])
                found += [self._quote(each, note=speaker) for each in islice(before, 1)]
        if (call := self._last(Role.CALL)) and all(call.number > each.number for each in found):
            found.append(
                self._quote(call, gist(call), " ".join(["last call,", one_line(call.tool, 48), call.outcome]).strip())
            )
        return tuple(found)

    def _last(self, role: Role) -> Message | None:
        conversation = self._conversation
        messages = self._storage.walk(conversation.key, start=conversation.message_count, backwards=True, roles=[role])
        return next((each for each in messages if not each.undone), None)


def _earlier_conversations(conversation: Conversation, stored: Mapping[int, Conversation]) -> Iterator[Conversation]:
    """The conversation that this one continues, the one that that continues, and so on."""
    seen = {conversation.id}
    while (id := conversation.continues) and id not in seen:
        seen.add(id)
        earlier = next((each for each in stored.values() if each.id == id), None)
        if earlier is None:
            return
        yield (conversation := earlier)
