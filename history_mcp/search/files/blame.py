"""The conversation behind each line of a text."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache
from itertools import groupby, pairwise

import numpy as np

from history_mcp.core.index import ROLE_CODES, Snapshot
from history_mcp.core.model import Conversation, Message, Role
from history_mcp.core.paths import folded, last_part
from history_mcp.keywords.analysis import analyze
from history_mcp.search.files.authors import DISTINCTIVE_WEIGHT, Attribution, Claim
from history_mcp.search.files.changes import Change, bare
from history_mcp.search.files.results import Author, BlamedLine
from history_mcp.search.files.steps import components, within_project
from history_mcp.search.files.versions import Files, ends_with
from history_mcp.search.ids import short_id

_LINES_LOOKED_UP = 8  # in the index, to find the files that a text's lines were first written in
_CALLS_READ = 60  # for each
_OTHER_FILES = 6
_TERMS_LOOKED_UP = 12


def blame(
    files: Files, snapshot: Callable[[], Snapshot], path: str, text: str, until: datetime | None
) -> list[BlamedLine]:
    """`path` says which file the text is of. It need not exist, nor lie where the conversations had it."""
    lines = [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []
    filled = [index for index, line in enumerate(lines) if line.strip()]
    bare_lines = [bare(lines[index]) for index in filled]
    attribution = Attribution(files, bare_lines, lambda change: until is None or change.step.time <= until)
    attribution.consider(last_part(path), lambda other, conversation: _is_same_file(path, other, conversation))
    claims = attribution.best()
    # The file may have had another name, or a command may have moved the lines here.
    if samples := _samples([lines[index] for index in filled], claims):
        for name in files_with(files, snapshot(), samples):
            attribution.consider(name, lambda _other, _conversation: False)
        claims = attribution.best()

    author = cache(lambda change: author_of(files, change))
    authors: list[Author | None] = [None] * len(lines)
    for index, claim in zip(filled, claims, strict=True):
        authors[index] = author(claim.change) if claim and not claim.is_move else None
    for above, below in pairwise(filled):
        if authors[above] is authors[below]:  # who then wrote the blank lines between them too
            authors[above + 1 : below] = [authors[above]] * (below - above - 1)
    return [BlamedLine(index + 1, line, authors[index]) for index, line in enumerate(lines)]


def author_of(files: Files, change: Change) -> Author:
    call = change.step.message
    conversation = files.conversations[call.conversation]
    name = short_id(files.conversations, conversation.id)
    return Author(conversation, name, call, change.step.path, files.reasons.of(call))


def files_with(files: Files, snapshot: Snapshot, lines: Iterable[str]) -> list[str]:
    """The last components of the files into which an edit put one of these lines."""
    names = {
        last_part(edit.moved_to or edit.path): None
        for line in lines
        for call in calls_with(files, snapshot, line)
        for edit in call.parts.edits
        if bare(line) in bare(edit.new)
    }
    return list(names)[:_OTHER_FILES]


def calls_with(files: Files, snapshot: Snapshot, line: str) -> list[Message]:
    """The earliest calls that have a line's words."""
    terms = sorted(set(analyze(line)), key=lambda term: (-len(term), term))[:_TERMS_LOOKED_UP]
    # The first and last word of a fragment may be cut, and so be no term.
    postings = [rows for term in terms if len(rows := snapshot.postings(term).rows)]
    if not postings:
        return []
    table = snapshot.table
    rows, counts = np.unique(np.concatenate(postings), return_counts=True)
    rows = rows[(counts == len(postings)) & (table.role.take(rows) == ROLE_CODES[Role.CALL])]
    rows = rows.take(np.argsort(table.time.take(rows), kind="stable"))[:_CALLS_READ]
    calls = files.storage.messages(table.message.take(rows).tolist()).values()
    return [call for call in calls if call.conversation in files.conversations]


def _samples(lines: Sequence[str], claims: Sequence[Claim | None]) -> list[str]:
    """The longest line of each of the longest stretches that nobody has claimed."""
    stretches = [
        [line for line, _ in pairs]
        for is_open, pairs in groupby(zip(lines, claims, strict=True), lambda pair: pair[1] is None)
        if is_open
    ]
    step = max(sum(map(len, stretches)) // _LINES_LOOKED_UP, 8)
    parts = [stretch[start : start + step] for stretch in stretches for start in range(0, len(stretch), step)]
    longest = (max(part, key=lambda line: len(bare(line))) for part in sorted(parts, key=len, reverse=True))
    return [line for line in longest if len(bare(line)) >= 2 * DISTINCTIVE_WEIGHT][:_LINES_LOOKED_UP]


def _is_same_file(path: str, other: str, conversation: Conversation) -> bool:
    """The same path, or the same place in a worktree or in a clone that has the repository's name."""
    if ends_with(other, path):
        return True
    relative = within_project(other, conversation)
    if not relative or not ends_with(path, relative):
        return False
    folders = components(folded(path))[: -len(components(relative))]
    name = folded(last_part(conversation.repository))
    # A deep path is rarely another project's too.
    return len(components(relative)) > 2 or any(folder.startswith(name) for folder in folders)
