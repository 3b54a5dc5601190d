"""From a conversation's shell commands: those that are worth running again, and a failure that was never fixed."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from history_mcp.core.failures import steps_of
from history_mcp.core.model import Message

# Whoever carries on needs no reminder of how to look at files, or of everyday git.
_EVERYDAY = frozenset(
    {"cat", "head", "tail", "less", "bat", "strings", "type", "get-content", "diff", "find", "xargs", "tree", "file"}
    | {"grep", "egrep", "rg", "ag", "sed", "awk", "jq", "select-string", "sort", "nl", "stat", "du", "date", "chmod"}
    | {"git", "gh", "glab", "get-childitem", "dir"}
)
_PUBLISHING = frozenset({"push", "commit", "merge", "rebase", "pull", "cherry-pick"})  # whose failure matters
_CHECK = re.compile(r"(?:py|vi)?(test)|(lint)|(build)|(check)|(spec)|(tsc)|(mypy)|(clippy)|(jest)|(vet)$")
_COMPILING = ("test", "vet", "clippy")  # checks that pass only if the code builds
_RUNS_TO_MOVE_ON = 3
# A long command, a loop, or code given on the command line is a script for one occasion.
_LONGEST_REUSABLE_CHARS = 300
_SCRIPT = re.compile(r"; do\b|<<|\b(?:python[\d.]*|node|ruby|perl) -[ce] ")


class _ProgramRun(NamedTuple):
    """One program that a command ran."""

    program: str
    arguments: tuple[str, ...]  # without its options

    @property
    def check(self) -> str:
        """What kind of check it is, such as "test" or "lint"; empty if it is none."""
        words = () if self.program in _EVERYDAY else (self.program, *self.arguments[:2])
        found = filter(None, map(_CHECK.match, words))
        return next((each[each.lastindex or 0] for each in found), "")

    @property
    def paths(self) -> list[str]:
        """The files and folders to which a check was narrowed. `.` and Go's `./...` narrow nothing."""
        named = (each.strip("\"'") for each in self.arguments if "/" in each or "." in each)
        return [path for each in named if (path := each.strip("./"))]

    def covers(self, failed: "_ProgramRun") -> bool:
        """Whether this run's success shows that another's failure was fixed: it ran the same checks, or more."""
        if failed.program == "git" and failed.arguments[:1] != ("push",):
            return self.program == "git" and not _PUBLISHING.isdisjoint(self.arguments[:1])
        if not failed.check:
            return (self.program, self.arguments[:1]) == (failed.program, failed.arguments[:1])
        is_same_check = self.check == failed.check or (failed.check == "build" and self.check in _COMPILING)
        return is_same_check and all(any(theirs.startswith(ours) for theirs in failed.paths) for ours in self.paths)


class Runs:
    """The calls are those of one thread, in order."""

    def __init__(self, calls: Sequence[Message]) -> None:
        self._runs = [
            (call, _programs_run(call)) for call in calls if call.outcome in ("ok", "failed") and not call.undone
        ]

    def reusable(self) -> list[Message]:
        """The last run of each command that worked. Those that were run often, and checks, come first."""
        latest: dict[tuple[_ProgramRun, ...], Message] = {}
        uses: Counter[tuple[_ProgramRun, ...]] = Counter()
        for call, steps in self._runs:
            name = tuple(step for step in steps if step.program not in _EVERYDAY)
            command = call.parts.command
            if name and len(command) <= _LONGEST_REUSABLE_CHARS and not _SCRIPT.search(command):
                latest[name] = call
                uses[name] += 1
        worked = [name for name, call in latest.items() if call.outcome == "ok"]
        worked.sort(key=lambda name: (uses[name] + _bonus(name), latest[name].number), reverse=True)
        # Ten runs of one test tool, each on another test, teach no more than two do.
        alike: Counter[tuple[str, ...]] = Counter()
        found = []
        for name in worked:
            alike[start := (name[0].program, *name[0].arguments[:1])] += 1
            found.append((alike[start] > 2, latest[name]))
        return [call for _, call in sorted(found, key=lambda pair: pair[0])]

    def unfixed_failure(self, recent_from: int) -> Message | None:
        """The last failed command that no later one showed to be fixed.

        A failed check counts however old it is. Any other failure stops counting once the work has moved on: if it came
        before message `recent_from`, or if several other programs have run well since.
        """
        passed: set[_ProgramRun] = set()
        for call, steps in reversed(self._runs):
            if call.outcome == "ok":
                passed.update(steps)
                continue
            suspects = [step for step in steps if step.check]
            moved_on = sum(step.program not in _EVERYDAY for step in passed) >= _RUNS_TO_MOVE_ON
            if not suspects and call.number >= recent_from and not moved_on:
                suspects = [step for step in steps if _failure_matters(step)]
            if suspects and not any(later.covers(suspects[-1]) for later in passed):
                return call
        return None


def _programs_run(call: Message) -> list[_ProgramRun]:
    found = []
    for program, *words in steps_of(call.parts.command):
        arguments = tuple(word for word in words if not word.startswith("-"))
        found.append(_ProgramRun(program, arguments))
    return found


def _bonus(steps: Sequence[_ProgramRun]) -> int:
    """Extra runs to count when ranking a command: one for a check, and three for a check of the whole project."""
    return max(0 if not step.check else 1 if step.paths else 3 for step in steps)


def _failure_matters(step: _ProgramRun) -> bool:
    return step.program not in _EVERYDAY or (step.program == "git" and not _PUBLISHING.isdisjoint(step.arguments[:1]))
