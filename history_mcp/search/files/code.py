"""Code as a query: the conversations that wrote it, instead of all those whose edits hold its words."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from history_mcp.core.index import Snapshot
from history_mcp.core.paths import last_part
from history_mcp.core.text import flattened, one_line
from history_mcp.search.excerpts import opening
from history_mcp.search.files.authors import TELLING_WEIGHT, Attribution, Claim
from history_mcp.search.files.blame import author_of, files_with
from history_mcp.search.files.changes import bare, bare_lines
from history_mcp.search.files.results import Author
from history_mcp.search.files.versions import Files, ends_with
from history_mcp.search.request import MAX_LIMIT, SearchRequest
from history_mcp.search.results import Excerpt, Hit, Score, SearchResult
from history_mcp.store.storage import Storage

# Punctuation that a question in words does not have.
_CODE = re.compile(r"\n.*\S|[{};=]|\w\(|\w\[|^\s*(?://|/\*|#|--|[-*|] |<\w)|,\s*$|`[^`]+`.*`", re.DOTALL)
_FENCE = re.compile(r"\A\s*```\w*\n|\n```\s*\Z")
_LEAST_CODE_WEIGHT = 8
_LEAST_PROSE_WEIGHT = 40  # of a query without such punctuation, for it to be taken as a line of a file
_LINES_LOOKED_UP = 3
_CODE_CHARS, _REASON_CHARS, _LESSER_REASON_CHARS = 200, 500, 140


def is_code(query: str) -> bool:
    return len(bare(query)) >= _LEAST_CODE_WEIGHT and bool(_CODE.search(query.strip()))


def search_code(
    request: SearchRequest, storage: Storage, snapshot: Snapshot, passes: Callable[[int], bool]
) -> SearchResult | None:
    """None if no conversation wrote the query. `passes` says whether a message's id passes the filters."""
    code = _FENCE.sub("", request.query)
    if not (is_code(code) or len(bare(code)) >= _LEAST_PROSE_WEIGHT):
        return None
    files, path = Files(storage), request.filters.get("file", "").strip("\"'`").removeprefix("@")
    is_file = bool(path) and not path.endswith(("/", "\\"))
    longest = sorted(code.split("\n"), key=lambda line: -len(bare(line)))[:_LINES_LOOKED_UP]
    names = [last_part(path)] if is_file else files_with(files, snapshot, longest)
    lines = _whole_lines(bare_lines(code), files, names)
    attribution = Attribution(files, lines, lambda change: passes(change.step.message.id), follows_moves=not is_file)
    for name in names:
        attribution.consider(name, lambda other, _conversation: not is_file or ends_with(other, path))

    # Those whose lines stand come first, then those who wrote the same lines at another time.
    written, also, examples = Counter[int](), Counter[int](), dict[int, tuple[Claim, str]]()
    best = attribution.best()
    standing = [(place, claim) for place, claim in enumerate(best) if claim and not claim.is_move]
    for weights, claims in ((written, standing), (also, attribution.rivals(best))):
        for place, claim in sorted(claims, key=lambda pair: -len(lines[pair[0]])):
            weights[key := claim.change.step.message.conversation] += len(lines[place])
            examples.setdefault(key, (claim, lines[place]))
    total = sum(map(len, lines))
    if written.total() < min(total, max(total // 3, TELLING_WEIGHT)):
        return None
    keys = sorted(examples, key=lambda key: (-written[key], -also[key]))
    if request.sort != "relevance":
        keys.sort(key=lambda key: examples[key][0].change.step.time, reverse=request.sort == "newest")
    shown = {bare(line): line for line in code.split("\n")}
    hits = [
        _hit(rank, author_of(files, examples[key][0].change), shown.get(examples[key][1], code), written[key] / total)
        for rank, key in enumerate(keys, 1)
        if request.offset < rank <= request.offset + min(request.limit, MAX_LIMIT)
    ]
    times = sorted(examples[key][0].change.step.time for key in keys)
    return SearchResult(
        request, tuple(hits), "strong", total=len(keys), timeline=tuple(times), first=times[0], last=times[-1]
    )


def _whole_lines(lines: list[str], files: Files, names: list[str]) -> list[str]:
    """A quotation may begin or end within a line. Such a fragment becomes the line that an edit added."""
    added = [
        change.lines[index]
        for name in names
        for changes in files.changes(name).values()
        for change in changes
        for index in sorted(change.added)
    ]
    lines = list(lines)
    for end in {0, len(lines) - 1}:
        if len(lines[end]) >= TELLING_WEIGHT and lines[end] not in added:
            lines[end] = next((line for line in added if lines[end] in line), lines[end])
    return lines


def _hit(rank: int, author: Author, line: str, share: float) -> Hit:
    call, room = author.message, _REASON_CHARS if rank == 1 else _LESSER_REASON_CHARS
    edit = replace(opening(call, _CODE_CHARS), text=f"{author.path}: {one_line(flattened(line), _CODE_CHARS)}")
    reasons: list[Excerpt] = [opening(each, room) for each in author.reason if each]
    return Hit(
        rank=rank,
        short_id=author.short_id,
        conversation=author.conversation,
        time=call.time,
        matches=1,
        excerpts=(edit, *sorted(reasons, key=lambda each: each.number)),
        score=Score(total=share, keywords=share),
        file_use="edited",
    )
