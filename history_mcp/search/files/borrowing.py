"""A starting text for a conversation that edited a file of which it read only parts.

Another conversation often has the whole file as this one found it or left it. That text is borrowed if it agrees with
this conversation's reads and patches.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from functools import cache

from history_mcp.core.evidence import Evidence
from history_mcp.search.files.checks import fits_patch, fits_read, results_of
from history_mcp.search.files.replay import Revision
from history_mcp.search.files.steps import Step, path_key

# A text from further off has too often changed in lines that no record shows.
_MAX_TIME_APART = timedelta(days=2)
_MAX_TIME_APART_IN_ANOTHER_COPY = timedelta(days=1)  # a worktree or clone is often on another branch
_MAX_TRIED = 30


def borrowed_starts(runs: Iterable[Sequence[Step]], recorded: Callable[[], Sequence[Revision]]) -> dict[Step, str]:
    """The text before some of the steps. Each run is one conversation's successive steps without a known text."""
    starts, text_of = {}, cache(Revision.text)
    for run in runs:
        if not (any(step.edits for step in run) and _has_line_count(run)):
            continue
        texts = map(text_of, _nearest(recorded(), run[-1]))
        fitting = (start for text in dict.fromkeys(texts) if text for start in _starts(run, text))
        if best := min(fitting, key=lambda start: start[0], default=None):
            starts[run[best[0]]] = best[1]
    return starts


def _nearest(revisions: Iterable[Revision], step: Step) -> list[Revision]:
    def time_apart(revision: Revision) -> timedelta:
        return abs(revision.step.time - step.time)

    def is_near(revision: Revision) -> bool:
        is_same_copy = path_key(revision.step.path) == path_key(step.path)
        return time_apart(revision) <= (_MAX_TIME_APART if is_same_copy else _MAX_TIME_APART_IN_ANOTHER_COPY)

    return sorted(filter(is_near, revisions), key=time_apart)[:_MAX_TRIED]


def _starts(run: Sequence[Step], text: str) -> Iterator[tuple[int, str]]:
    """Tries the text as the run's beginning and as its end. Yields a step's index and the text before that step."""
    if _replays(run, text):
        yield 0, text
    index = len(run)
    while index and (before := _text_before(run[index - 1], text)) is not None:
        index, text = index - 1, before
    if any(step.edits for step in run[index:]) and _has_line_count(run[index:]):
        yield index, text


def _replays(run: Sequence[Step], text: str) -> bool:
    for step in run:
        if step.is_change:
            if not (result := next(results_of(step, text), None)):
                return False
            text = result[1]
        if not all(fits_read(text, read) for read in _reads(step)):
            return False
    return True


def _text_before(step: Step, text: str) -> str | None:
    """None if the step cannot have left this text, or cannot be undone with certainty."""
    if not all(fits_read(text, read) for read in _reads(step)):
        return None
    if not step.is_change:
        return text
    if not step.edits or not fits_patch(text, step):
        return None
    for edit in reversed(step.edits):
        if edit.operation != "replace" or edit.replace_all or not edit.new or text.count(edit.new) != 1:
            return None
        text = text.replace(edit.new, edit.old)
    return text


def _has_line_count(steps: Iterable[Step]) -> bool:
    """A few lines fit many versions of a file. Its length rules out most of them."""
    return any(read.line_count for step in steps for read in _reads(step))


def _reads(step: Step) -> list[Evidence]:
    return [each for each in step.evidence if each.kind in ("read", "listing") and each.first_line]
