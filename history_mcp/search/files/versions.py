"""Finding the file that a path means, and its versions."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import groupby

from history_mcp.core.errors import InputError
from history_mcp.core.model import Conversation
from history_mcp.core.paths import folded, last_part, normalized
from history_mcp.core.text import quoted
from history_mcp.search.files.borrowing import borrowed_starts
from history_mcp.search.files.changes import Change, changes_of
from history_mcp.search.files.reasons import Reasons
from history_mcp.search.files.replay import Replay, Revision
from history_mcp.search.files.results import FileVersion, SeveralFilesError, UnknownFileError
from history_mcp.search.files.steps import Step, components, load_steps, path_key, within_project
from history_mcp.search.ids import short_id
from history_mcp.store.storage import Storage

_MAX_PATH_CHARS = 4_096
_PATHS_LISTED = 12


def typed_path(path: str) -> str:
    """A path as a person or a model gave it, without quotes or an editor's `@`. Raises InputError."""
    if len(path) > _MAX_PATH_CHARS:
        raise InputError(f"The path has {len(path):,} characters and the limit is {_MAX_PATH_CHARS:,}.")
    path = path.strip().strip("\"'`").removeprefix("@")
    if not components(path.removeprefix("~")) or path.endswith(("/", "\\")):
        raise InputError("Give the path of a file, or its last parts, such as src/cart.py.")
    return path


def ends_with(path: str, typed: str) -> bool:
    """Whether the typed path is whole trailing components of the other, ignoring case."""
    wanted = components(folded(typed.removeprefix("~")))
    return components(folded(path))[-len(wanted) :] == wanted


class Files:
    """The changed files of one storage. It remembers what it loads, so make one for each question."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self.conversations, self.reasons = storage, storage.conversations(), Reasons(storage)
        self._steps = cache(lambda name: load_steps(storage, name))
        self.changes = cache(self._load_changes)
        self.revisions = cache(self._load_revisions)
        self._replays: dict[str, Replay] = {}  # with nothing borrowed

    def find(self, path: str, conversation: Conversation | None = None, *, with_worktrees: bool = False) -> list[str]:
        """The key of the one file that a path means, and if asked, of the same file in its repository's worktrees.

        Raises UnknownFileError, or SeveralFilesError.
        """
        path = typed_path(path)
        named = self._steps(last_part(path))
        keys = [key for key in named if ends_with(key, path)]
        if conversation:
            keys = [key for key in keys if any(conversation.key in step.numbers for step in named[key])]
        if not keys:
            place = f"Conversation {short_id(self.conversations, conversation.id)} has" if conversation else "There is"
            near = [steps[-1].path for steps in named.values()][-3:]
            advice = f"files of that name are {', '.join(near)}" if near else "check the name, or search for it"
            raise UnknownFileError(f"{place} no record of a file {quoted(path, 200)}; {advice}.")
        here = path_key(normalized(os.path.abspath(os.path.expanduser(path))))  # noqa: PTH100, PTH111
        preferences: list[Callable[[str], bool]] = [
            lambda key: key == path_key(normalized(path)),
            lambda key: key == here and not conversation,
            lambda key: any(_edits(step, conversation) for step in named[key]),
            lambda key: key.endswith("/".join(components(path))),
        ]
        for is_preferred in preferences:
            keys = list(filter(is_preferred, keys)) or keys
        identities = {self._place(named[key])[0] if with_worktrees else key for key in keys}
        if len(identities) > 1:
            paths = [named[key][-1].path for key in sorted(keys, key=lambda key: named[key][-1].time, reverse=True)]
            listed = ", ".join(paths[:_PATHS_LISTED]) + (", and more" if len(paths) > _PATHS_LISTED else "")
            raise SeveralFilesError(f"{len(paths)} files fit {quoted(path)}; give more of one's path: {listed}", paths)
        return [key for key in named if self._place(named[key])[0] in identities] if with_worktrees else keys

    def _load_revisions(self, key: str) -> list[Revision]:
        replay, steps = self._replayed(key), self._steps(last_part(key))[key]
        runs = _unknown_runs(steps, replay.unknown_steps)
        if borrowed := borrowed_starts(runs, cache(partial(self._recorded_anywhere, key))):
            replay = self._new_replay(steps, borrowed)
            deque(replay.run(steps), maxlen=0)
        return replay.revisions

    def _recorded_anywhere(self, key: str) -> list[Revision]:
        """The certain versions of a file, and of the files at its place in other worktrees and clones."""
        named = self._steps(last_part(key))
        place = self._place(named[key])[1]
        keys = [other for other in named if self._place(named[other])[1] == place]
        return [each for other in keys for each in self._replayed(other).revisions if each.basis == "recorded"]

    def _load_changes(self, name: str) -> dict[str, list[Change]]:
        """What was added to each file with this last component."""
        found: dict[str, list[Change]] = defaultdict(list)
        for key, steps in self._steps(name).items():
            for step, before, after in self._replaying(key) if any(step.edits for step in steps) else ():
                if step.message.outcome == "ok":
                    found[key] += changes_of(step, before, after)
        return found

    def describe(self, key: str, index: int, asked: Conversation | None = None) -> FileVersion:
        """`asked` is the conversation to name if the revision is in several, as it is after a fork."""
        revision = self.revisions(key)[index]
        step, message = revision.step, revision.step.message
        conversation = asked if asked and asked.key in step.numbers else self.conversations[message.conversation]
        return FileVersion(
            path=step.path,
            version=index + 1,
            kind=revision.kind,
            basis=revision.basis,
            origin=revision.origin,
            conversation=conversation,
            short_id=short_id(self.conversations, conversation.id),
            agent=message.agent,
            number=revision.number_in(conversation.key),
            time=step.time,
            masked_lines=revision.masked_lines,
            line_ends_known=conversation.key in revision.line_ends_in,
            undone=message.undone,
            reason=self.reasons.of(message),
        )

    def _replayed(self, key: str) -> Replay:
        if key not in self._replays:
            deque(self._replaying(key), maxlen=0)
        return self._replays[key]

    def _replaying(self, key: str) -> Iterator[tuple[Step, str | None, str | None]]:
        steps = self._steps(last_part(key))[key]
        # Noted before it runs, since a file that was moved away and back asks for its own earlier text.
        self._replays[key] = self._new_replay(steps, {})
        return self._replays[key].run(steps)

    def _new_replay(self, steps: Sequence[Step], borrowed: Mapping[Step, str]) -> Replay:
        hashes = {each.hash for step in steps for each in step.evidence if each.text is None and not each.first_line}
        return Replay(self.storage.file_contents(hashes), self._moved_text, borrowed)

    def _moved_text(self, step: Step) -> str | None:
        key = path_key(step.moved_from)
        revisions = self._replayed(key).revisions if key in self._steps(last_part(key)) else []
        index = next((n for n, each in enumerate(revisions) if each.step.message.id == step.message.id), len(revisions))
        return revisions[index - 1].text() if index else None

    def _place(self, steps: Sequence[Step]) -> tuple[str, str]:
        """A file's path in the repository's main folder, whole and relative. Its copies in worktrees share them."""
        for step in steps:
            conversation = self.conversations[step.message.conversation]
            if relative := within_project(step.path, conversation):
                return path_key(f"{normalized(conversation.repository)}/{relative}"), relative
        return path_key(steps[0].path), steps[0].path


def _unknown_runs(steps: Sequence[Step], unknown: set[Step]) -> Iterator[list[Step]]:
    """Each conversation's successive steps without a known text. A command that may have changed the file ends one."""
    by_conversation: dict[int, list[Step]] = defaultdict(list)
    for step in steps:
        by_conversation[step.message.conversation].append(step)
    for own in by_conversation.values():
        for is_run, run in groupby(own, lambda step: step in unknown and bool(step.edits or not step.is_change)):
            if is_run:
                yield list(run)


def _edits(step: Step, conversation: Conversation | None) -> bool:
    return step.message.action == "edit" and step.is_change and (not conversation or conversation.key in step.numbers)
