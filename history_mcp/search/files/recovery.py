"""Choosing the version of a file that was asked for."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from history_mcp.core.model import Conversation, Message
from history_mcp.core.text import counted, minute
from history_mcp.search.files.replay import Revision
from history_mcp.search.files.results import FileVersion, RecoveredFile, UnknownFileError
from history_mcp.search.files.versions import Files
from history_mcp.search.ids import short_id


class Recovery:
    """The versions of the one file that a path means, in a conversation if one is given. Raises as `Files.find`."""

    def __init__(self, files: Files, path: str, conversation: Conversation | None = None) -> None:
        self._files, self._conversation = files, conversation
        (self._key,) = files.find(path, conversation)
        self._revisions = files.revisions(self._key)
        self._shown = [index for index, each in enumerate(self._revisions) if self._is_shown(each)]
        if not self._shown:
            raise UnknownFileError(f"Only some lines of {self._key} were read; search for them with include_tools.")

    def latest(self, until: datetime | None = None) -> RecoveredFile:
        """The last version that has a text or is an agent's edit.

        A deletion or a command after it is what lost the file.
        """
        revisions = self._revisions
        if not (indexes := [index for index in self._shown if until is None or revisions[index].step.time <= until]):
            first = minute(revisions[0].step.time)
            raise UnknownFileError(f"The first record of {self._key} is of {first}; give a later time.")
        wanted = [index for index in indexes if revisions[index].is_known or _is_edit(revisions[index])]
        # On a day after it was deleted, it was not there.
        return self._at(indexes[-1] if until and revisions[indexes[-1]].basis == "absent" else (wanted or indexes)[-1])

    def numbered(self, version: int) -> RecoveredFile:
        if not 1 <= version <= len(self._revisions):
            raise UnknownFileError(
                f"{self._key} has {counted(len(self._revisions), 'version')}; list them to choose one."
            )
        return self._at(version - 1)

    def as_left(self) -> RecoveredFile:
        """After the conversation's last edit, or if it made none, as it last found the file."""
        edits = [index for index in self._shown if _is_edit(self._revisions[index]) and self._is_own(index)]
        return self._at(edits[-1]) if edits else self.latest()

    def as_first_found(self) -> RecoveredFile:
        """Before the conversation's first change."""
        changes = [index for index in self._shown if self._revisions[index].kind != "found" and self._is_own(index)]
        return self._before(changes[0]) if changes else self._at(self._shown[0])

    def after(self, message: Message) -> RecoveredFile:
        def is_past(revision: Revision) -> bool:
            step = revision.step
            if message.conversation in step.numbers and step.message.agent == message.agent:
                return revision.number_in(message.conversation) <= message.number
            return step.time <= message.time

        last = max((index for index, each in enumerate(self._revisions) if is_past(each)), default=-1)
        if last >= self._shown[0]:
            return self._at(last)
        # The text that this conversation found is more certain than the text that an earlier conversation left.
        return self._at(self._shown[0]) if self._revisions[self._shown[0]].kind == "found" else self.as_first_found()

    def _before(self, index: int) -> RecoveredFile:
        start = self._revisions[index].start_basis
        if not index or (start == "unknown" and self._revisions[index - 1].is_known):
            name = short_id(self._files.conversations, self._conversation.id) if self._conversation else ""
            origin = f"no record has the text that {name} began with"
            found = self._unknown(index)
            return replace(found, version=replace(found.version, kind="found", basis="unknown", origin=origin))
        found = self._at(index - 1)
        if start == "recorded" or not found.version.is_known:
            return replace(found, later=(), last_change=None)
        origin = "the last text known before that change; no record says that nothing changed it in between"
        return RecoveredFile(replace(found.version, basis="replayed", origin=origin), found.text)

    def _at(self, index: int) -> RecoveredFile:
        if (text := self._revisions[index].text()) is None:
            return self._unknown(index)
        is_found = self._revisions[index].kind == "found"
        changes = [each for each in range(index) if _is_edit(self._revisions[each]) and self._revisions[each].is_known]
        return RecoveredFile(
            self._describe(index),
            text,
            later=self._described(each for each in self._shown if each > index),
            last_change=self._describe(changes[-1]) if changes and is_found else None,
        )

    def _unknown(self, index: int) -> RecoveredFile:
        known = [each for each, revision in enumerate(self._revisions) if revision.is_known]
        nearest = max((each for each in known if each < index), default=-1)
        return RecoveredFile(
            self._describe(index),
            None,
            nearest=self._describe(nearest) if nearest >= 0 else None,
            since=self._described(range(nearest + 1, index + 1)),
            next_known=next((self._describe(each) for each in known if each >= index), None),
        )

    def _is_shown(self, revision: Revision) -> bool:
        return self._conversation is None or self._conversation.key in revision.shown_in

    def _is_own(self, index: int) -> bool:
        return self._conversation is None or self._conversation.key in self._revisions[index].step.numbers

    def _describe(self, index: int) -> FileVersion:
        return self._files.describe(self._key, index, self._conversation)

    def _described(self, indexes: Iterable[int]) -> tuple[FileVersion, ...]:
        return tuple(map(self._describe, indexes))


def _is_edit(revision: Revision) -> bool:
    return revision.kind in ("edit", "write")
