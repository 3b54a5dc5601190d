"""One file's versions, from its steps. A replayed text is trusted only while every record that can check it agrees."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from history_mcp.core.edits import apply_edits, has_crlf
from history_mcp.core.evidence import MAX_FILE_CHARS, Evidence, EvidenceKind, content_hash
from history_mcp.core.parts import Edit
from history_mcp.masking import MARK
from history_mcp.search.files.checks import as_read, fits_read, results_of, with_lf
from history_mcp.search.files.results import Basis, VersionKind
from history_mcp.search.files.steps import Step

_SOURCES = {
    "before": "the text that the edit's record says it started from",
    "copy": "the coding agent's own backup of the file",
    "read": "a read of the whole file",
    "listing": "the numbered lines of a read, which may have been cut short",
}
_GAPS = {
    "too large": f"it was not kept, since it has over {MAX_FILE_CHARS:,} characters",
    "binary": "it was not kept, since it is binary or not UTF-8",
    "absent": "it did not exist",
}
_UNRECORDED = "something else changed the file"
_BORROWED = "a text borrowed from another time or worktree, which fits the lines that were read"


@dataclass(eq=False)
class Revision:
    """A version while it is worked out. Most hold only their edits, so that many of a large file take little room."""

    step: Step
    kind: VersionKind
    basis: Basis
    origin: str
    whole: str | None = None
    parent: "Revision | None" = None  # the one that `edits` apply to
    edits: Sequence[Edit] = ()
    masked_lines: tuple[int, ...] = ()
    is_borrowed: bool = False  # or replayed from a text that is
    start_basis: Basis = "unknown"  # of a change: how sure it is that the revision before is what it started from
    shown_in: set[int] = field(default_factory=set)  # the conversations that made this version or saw it
    whole_in: set[int] = field(default_factory=set)  # those that have a record of its whole text
    line_ends_in: set[int] = field(default_factory=set)  # those that have a record of its true line ends

    @property
    def is_known(self) -> bool:
        return self.basis in ("recorded", "replayed")

    def number_in(self, conversation: int) -> int:
        """The number of the message after which the file had this text.

        For the text that a change started from, that is the message before its call.
        """
        return max(self.step.numbers[conversation] - (self.kind == "found" and self.step.is_change), 1)

    def text(self) -> str | None:
        chain = [self]
        while chain[-1].whole is None and (parent := chain[-1].parent):
            chain.append(parent)
        edits = [edit for each in reversed(chain[:-1]) for edit in each.edits]
        return apply_edits(chain[-1].whole, edits) if self.is_known else None


class Replay:
    """`contents` has the texts that are stored apart. `moved_text` gives the file that a step moved here.

    `borrowed` has the likely text before some steps, where no record has it.
    """

    def __init__(
        self, contents: Mapping[int, str], moved_text: Callable[[Step], str | None], borrowed: Mapping[Step, str]
    ) -> None:
        self._contents, self._moved_text, self._borrowed = contents, moved_text, borrowed
        self.revisions: list[Revision] = []
        self.unknown_steps: set[Step] = set()  # those after which there was no text
        self._text: str | None = None  # of the last revision
        self._seen_by: dict[tuple[int, str], str] = {}  # the text that each thread last knew
        self._lines_read: dict[int, str] = {}  # by number, since the file last changed
        self._reader: tuple[int, str] | None = None  # the thread that read those
        self._before_rewound: str | None = None  # the text before changes that were rewound, until a record settles it

    def run(self, steps: Sequence[Step]) -> Iterator[tuple[Step, str | None, str | None]]:
        """Yields each change with the file's text before and after it, as far as those are known."""
        for step in steps:
            if (text := self._borrowed.get(step)) and text != self._text:
                self._contradict(step)
                self._add(Revision(step, "found", "replayed", _BORROWED, text, is_borrowed=True), text)
            for evidence in step.evidence:
                if evidence.kind in ("before", "copy"):
                    self._see(step, evidence)
            if step.is_change:
                before = self._change(step)
                yield step, before, self._text
            for evidence in step.evidence:
                if evidence.kind in ("read", "listing"):
                    (self._see_part if evidence.first_line else self._see)(step, evidence)
            if self.revisions:
                self.revisions[-1].shown_in.update(step.numbers)
                if _is_unseen(step):
                    self.revisions[-1].whole_in.discard(step.message.conversation)
            if self._text is None:
                self.unknown_steps.add(step)

    def _see(self, step: Step, evidence: Evidence) -> None:
        """A record has the whole file."""
        text, last = self._text_of(evidence), self._last()
        if not step.message.undone:
            self._before_rewound = None
        if text is None:
            basis: Basis = "absent" if evidence.gap == "absent" else "unknown"
            if not (last and last.basis == basis == "absent"):
                self._add(Revision(step, "found", basis, _GAPS.get(evidence.gap, "its text was lost from the store")))
            return
        if evidence.kind == "listing":
            if self._text is None or as_read(self._text).rstrip("\n") != as_read(text).rstrip("\n"):
                self._contradict(step)
                self._add(Revision(step, "found", "replayed", _SOURCES["listing"], text), text)
            return
        if evidence.kind != "copy":
            self._note_seen(step, text)
        self._see_exact(step, evidence.kind, text)

    def _see_exact(self, step: Step, kind: EvidenceKind, text: str) -> None:
        """The text confirms the last revision, or is a new one."""
        last, held = self._last(), self._text or ""
        # Most records turn CRLF into LF, and a read leaves out a byte-order mark.
        has_line_ends = kind == "copy" or has_crlf(text)
        corrects_bytes = text != held if has_line_ends else kind == "before" and with_lf(text) != with_lf(held)
        if (
            last is None
            or self._text is None
            or as_read(held) != as_read(text)
            or last.is_borrowed  # it may come from this very record, which then does not confirm it
            or (corrects_bytes and last.line_ends_in)  # its bytes were known, so the file has been converted
        ):
            if as_read(held).rstrip("\n") != as_read(text).rstrip("\n"):
                self._contradict(step)
            if not has_line_ends and has_crlf(held):
                text = with_lf(text).replace("\n", "\r\n")
            self._add(last := Revision(step, "found", "recorded", _SOURCES[kind], text), text)
        elif corrects_bytes:
            last.whole = self._text = text
        last.whole_in.add(step.message.conversation)
        last.line_ends_in.update(step.numbers if has_line_ends else ())
        if last.basis == "replayed":
            last.basis, last.origin = "recorded", f"a replay of the edits, confirmed by {_SOURCES[kind]}"

    def _see_part(self, step: Step, read: Evidence) -> None:
        if self._text is not None:
            if fits_read(self._text, read):
                # Reading any part is enough for a tool to edit a file that has changed since the whole was read.
                self.revisions[-1].whole_in.discard(step.message.conversation)
                return
            self._contradict(step)
            self._add(Revision(step, "found", "unknown", f"a read of some lines shows that {_UNRECORDED}"))
        numbered = dict(enumerate(as_read(read.text or "").split("\n"), read.first_line))
        differs = any(self._lines_read.get(number, line) != line for number, line in numbered.items())
        if differs or self._reader != step.thread:
            self._lines_read, self._reader = {}, step.thread
        self._lines_read |= numbered
        if len(self._lines_read) == max(self._lines_read) == read.line_count:
            text = "\n".join(line for _, line in sorted(self._lines_read.items()))
            self._add(Revision(step, "found", "replayed", "several reads of its parts, joined", text), text)

    def _change(self, step: Step) -> str | None:
        """Add the revision that a change made. Returns the text that it started from."""
        after = next((each for each in step.evidence if each.kind == "after"), None)
        if step.moved_from:
            self._text = self._moved_text(step)
        elif after and not any(each.kind == "before" for each in step.evidence):
            self._return_to_seen(step, after)
        elif not (after or step.message.undone):
            self._allow_for_rewind(step)
        before = self._text
        self._before_rewound = (self._before_rewound or before) if step.message.undone else None
        revision, text = (after and self._recorded(step, after)) or self._replayed(step)
        is_shown = any(each.kind in ("before", "copy") for each in step.evidence)
        # If a file differs from what their thread has read, the tools refuse to change it, or say so.
        last, conversation = self._last(), step.message.conversation
        was_read = last and conversation in last.whole_in and not _is_unseen(step)
        is_as_read = was_read and revision.start_basis != "unknown"
        if step.moved_from:
            revision.whole, revision.start_basis = text, "unknown"
        elif is_shown or is_as_read or (revision.parent and revision.basis == "recorded"):
            revision.start_basis = "recorded"
        if text is not None and after:
            self._note_seen(step, text)
        if revision.kind == "write" or (revision.parent and conversation in revision.parent.line_ends_in):
            revision.line_ends_in.update(step.numbers)
        self._add(revision, text)
        return before

    def _note_seen(self, step: Step, text: str) -> None:
        """A fork knows what its parent knew."""
        self._seen_by |= {(conversation, step.message.agent): text for conversation in step.numbers}

    def _return_to_seen(self, step: Step, after: Evidence) -> None:
        """An edit's record omits the starting text if its thread has seen that text.

        Go back to that text, even if other threads have changed the file since.
        """
        seen = self._seen_by.get(step.thread)
        if seen is None or with_lf(seen) == with_lf(self._text or "") or _kind(step) == "write":
            return
        if (text := apply_edits(seen, step.edits)) is not None and content_hash(text) == after.hash:
            self._add(Revision(step, "found", "recorded", _SOURCES["before"], seen), seen)

    def _allow_for_rewind(self, step: Step) -> None:
        """A rewind may or may not restore files, and no record says which. Only the next edit can tell."""
        restored = self._before_rewound
        if restored is None or self._text in (None, restored) or _kind(step) != "edit":
            return
        if not any(results_of(step, restored)):
            return
        if any(results_of(step, self._text)):
            self._add(Revision(step, "found", "unknown", "a rewind may or may not have restored the file"))
        else:
            self._add(Revision(step, "found", "replayed", "the text that a rewind restored", restored), restored)

    def _recorded(self, step: Step, after: Evidence) -> tuple[Revision, str | None] | None:
        kind = _kind(step)
        if after.gap:
            return Revision(step, kind, "unknown", _GAPS[after.gap]), None
        origin = "the text that was written" if kind == "write" else "the edit's record of the whole file"
        text = apply_edits(self._text, step.edits) if step.edits else None
        if text is not None and after.hash in (content_hash(text), "\r" in text and content_hash(with_lf(text))):
            if kind == "write":
                return Revision(step, kind, "recorded", origin, text, start_basis="replayed"), text
            return Revision(step, kind, "recorded", origin, parent=self._last(), edits=step.edits), text
        if (text := self._text_of(after)) is not None:
            return Revision(step, kind, "recorded", origin, text, start_basis="replayed"), text
        return None

    def _replayed(self, step: Step) -> tuple[Revision, str | None]:
        kind, last = _kind(step), self._last()
        if obstacle := _obstacle(step):
            return Revision(step, kind, "unknown", obstacle, start_basis="replayed"), None
        if kind == "delete":
            moved = step.edits[-1].moved_to
            origin = f"it was moved to {moved}" if moved else "it was deleted"
            return Revision(step, kind, "absent", origin, start_basis="replayed"), None
        has_patch = any(each.kind == "hunk" for each in step.evidence)
        has_hash = any(each.kind == "after" for each in step.evidence)
        for edits, text in results_of(step, self._text):
            if has_hash and MARK not in text:  # the hash did not fit, and masking since then does not explain that
                continue
            if kind == "write" or self._text is None:
                is_sure = len(edits) == 1 and not edits[0].approximate and "__" not in step.message.tool
                origin = "the text that was written" + ("" if is_sure else ", as far as the call's words show it")
                basis: Basis = "recorded" if is_sure else "replayed"
                return Revision(step, kind, basis, origin, whole=text, start_basis="replayed"), text
            is_borrowed = bool(last and last.is_borrowed)
            origin = f"a replay of the edits on {_BORROWED if is_borrowed else 'an earlier text'}"
            origin += ", checked against the patch" if has_patch else ""
            revision = Revision(step, kind, "replayed", origin, parent=last, edits=edits, start_basis="replayed")
            revision.is_borrowed = is_borrowed
            return revision, text
        if self._text is None:
            is_left_out = last is not None and last.origin in (_GAPS["too large"], _GAPS["binary"])
            why = last.origin if last and is_left_out else "the text that the edit started from is not known"
            return Revision(step, kind, "unknown", why), None
        self._contradict(step)
        return Revision(step, kind, "unknown", f"the edit does not fit the text before it, so {_UNRECORDED}"), None

    def _contradict(self, step: Step) -> None:
        """A record disagrees with the last text. If this conversation's replay gave that text, mark it unknown."""
        last = self._last()
        if last and last.basis == "replayed" and last.step.message.conversation == step.message.conversation:
            if any(each.kind in ("before", "copy") for each in last.step.evidence):
                return  # its record has the text that it started from
            last.basis = "unknown"
            last.origin = f"a replay of the edits disagrees with message {step.message.number}, so {_UNRECORDED}"

    def _last(self) -> Revision | None:
        return self.revisions[-1] if self.revisions else None

    def _text_of(self, evidence: Evidence) -> str | None:
        return self._contents.get(evidence.hash) if evidence.text is None else evidence.text

    def _add(self, revision: Revision, text: str | None = None) -> None:
        if text and MARK in text:
            revision.masked_lines = tuple(n for n, line in enumerate(text.split("\n"), 1) if MARK in line)
        revision.shown_in.update(revision.step.numbers)
        self.revisions.append(revision)
        self._text, self._lines_read = text, {}


def _kind(step: Step) -> VersionKind:
    operations = [edit.operation for edit in step.edits]
    if step.message.action == "command":
        return "command"
    return "delete" if operations[-1:] == ["delete"] else "write" if "write" in operations else "edit"


def _is_unseen(step: Step) -> bool:
    return any(each.kind == "unseen" for each in step.evidence)


def _obstacle(step: Step) -> str:
    """Why a change cannot be replayed, whatever it started from."""
    call = step.message
    if call.action == "command":
        return "a command may have changed, moved or deleted it"
    if any(edit.too_large for edit in step.edits):
        return _GAPS["too large"]
    if any("\0" in edit.new for edit in step.edits):
        return _GAPS["binary"]
    # Another server's tool may take `content` and append it, or put it somewhere else.
    is_doubtful = "__" in call.tool and _kind(step) == "write" and "write" not in call.tool.rpartition("__")[2].lower()
    if not step.edits or is_doubtful:
        return f"what {call.tool} did to it cannot be replayed"
    return "" if call.outcome == "ok" else "no record says whether the call was carried out"
