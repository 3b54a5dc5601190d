"""The parts of a tool call, under the same names for every coding agent, so that no view has to parse its text."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

from history_mcp.core.evidence import Evidence

# "replace" puts `new` for `old`. "write" makes `new` the whole file. "patch" has the hunks of a patch in `new`.
Operation = Literal["replace", "write", "patch", "delete"]

SHELL_ESCAPE = "!"  # the `tool` on the output of a command that the person ran. The prompt before it is the command


@dataclass(frozen=True, slots=True)
class Edit:
    """One change to one file. `old` and `new` are masked but keep their control codes: clean them before printing."""

    path: str
    operation: Operation = "replace"
    old: str = ""
    new: str = ""
    replace_all: bool = False
    moved_to: str = ""
    too_large: bool = False  # `old` and `new` were not kept
    approximate: bool = False  # from an archived message's text, which kept no final whitespace and no `replace_all`


@dataclass(frozen=True, slots=True)
class Question:
    """A question that was put to the person."""

    text: str
    options: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()  # one for each option, or none at all


@dataclass(frozen=True, slots=True)
class Todo:
    """An item of a todo list. A call that changes one item may give only its `id` and the new `status`."""

    text: str = ""
    status: str = ""  # pending, in_progress, completed or deleted
    id: str = ""


@dataclass(frozen=True, slots=True)
class Parts:
    """What a call was given. On a result, what the result adds: the id of a new todo, or of the subagent that ran."""

    command: str = ""
    description: str = ""  # of a command, or of a subagent's task
    prompt: str = ""  # given to a subagent
    agent: str = ""  # the subagent's id
    edits: tuple[Edit, ...] = ()
    questions: tuple[Question, ...] = ()
    todos: tuple[Todo, ...] = ()
    replaces_todos: bool = False  # `todos` is the whole list, not a change to it
    evidence: tuple[Evidence, ...] = ()  # what its record shows of files

    def __bool__(self) -> bool:
        return self != NO_PARTS

    def masked(self, mask: Callable[[str], str], mask_file_text: Callable[[str], str] | None = None) -> Self:
        """The same parts with every text masked. An edit's old and new text may have a function of their own."""
        in_file = mask_file_text or mask
        return replace(
            self,
            command=mask(self.command),
            description=mask(self.description),
            prompt=mask(self.prompt),
            agent=mask(self.agent),
            edits=tuple(
                replace(e, path=mask(e.path), old=in_file(e.old), new=in_file(e.new), moved_to=mask(e.moved_to))
                for e in self.edits
            ),
            questions=tuple(
                Question(mask(q.text), tuple(map(mask, q.options)), tuple(map(mask, q.descriptions)))
                for q in self.questions
            ),
            todos=tuple(Todo(mask(todo.text), mask(todo.status), mask(todo.id)) for todo in self.todos),
            evidence=tuple(each.masked(in_file) for each in self.evidence),
        )


NO_PARTS = Parts()
