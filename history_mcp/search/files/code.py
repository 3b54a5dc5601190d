"""Code as a query: the conversations that wrote it, instead of all those whose edits hold its words."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from history_mcp.core.paths import last_part
from history_mcp.core.text import one_line
from history_mcp.search.corpus import Corpus, Mask
from history_mcp.search.excerpts import opening
from history_mcp.search.files.authors import DISTINCTIVE_WEIGHT, Attribution, Claim
from history_mcp.search.files.blame import author_of, calls_with, files_with
from history_mcp.search.files.changes import Change, bare, bare_lines
from history_mcp.search.files.versions import Files, ends_with
from history_mcp.search.request import MAX_LIMIT
from history_mcp.search.results import Hit, Score, SearchResult
from history_mcp.store.storage import Storage

_COMMENT = re.compile(r"\s*(?://|/\*|#+ |-- |[-*|] )")
_SYNTAX = re.compile(r"[{};=]|\w[(\[]|&&|->|::|<\w|,$")
_PLAIN_WORD = re.compile(r"[^\W_]+['’]?\w?[.,?!]?")
_FENCED = re.compile(r"(?s)```\w*\r?\n(.+?)\n\s*```")
_QUOTED = re.compile(r"""`([^`\n]+)`|\A\s*"([^\n]+)"\s*\Z""")
_DIFF_HEADING = re.compile(r"(?m)^(?:@@|diff --git |index \w+\.\.|--- |\+\+\+ ).*\n?")
# What a read, grep, blame or a quoted mail puts before each line.
_GUTTER = re.compile(r"\s*\d+[→\t:|-]|\S+?[:-]\d+[:-]|\S+ +(?:[\d-]+ +)?\d+\||\^?[0-9a-f]{7,} [^(]*\([^)]* \d+\)|>")
_LEAST_PROSE_WEIGHT = 40  # of a query that reads as a sentence, for it to be tried as part of a line
_MOST_PLAIN_WORDS = 0.7  # the share that a line of code may have
_LINES_LOOKED_UP = 3
_CODE_CHARS, _REASON_CHARS, _LESSER_REASON_CHARS = 200, 500, 140


class _Share(NamedTuple):
    """One conversation's part in the code."""

    weight: int
    claim: Claim  # on its longest line
    line: str


def is_code(query: str) -> bool:
    """Whether a query is lines of a file, and not a question that names some code."""
    lines, words = bare_lines(query), query.split()
    if sum(map(len, lines)) < (DISTINCTIVE_WEIGHT // 2 if "=" in query else DISTINCTIVE_WEIGHT):
        return False
    if len(lines) > 1 or _COMMENT.match(query):
        return True
    plain_words = sum(bool(_PLAIN_WORD.fullmatch(word)) for word in words)
    return bool(_SYNTAX.search(query.strip())) and plain_words <= _MOST_PLAIN_WORDS * len(words)


def with_writers(found: SearchResult, storage: Storage, corpus: Corpus, filtered: Mask) -> SearchResult:
    """`found` is what the query's words found among the edits in `filtered`.

    It is returned unless the query is code.
    """
    if not (readings := [code for code in _readings(found.request.query) if is_code(code) or _may_be_line(code)]):
        return found
    files, allowed = Files(storage), set(corpus.table.message[np.flatnonzero(filtered)].tolist())
    results = []
    for code in readings:
        if (result := _search_code(found, code, files, corpus, allowed)) is not found and not result.is_unwritten:
            return result
        results.append(result)
    return results[-1] if is_code(found.request.query) else found


def _readings(query: str) -> list[str]:
    """The query as it is, then without what was copied along with the code. A diff stands for the lines it adds."""
    code = fenced[1] if (fenced := _FENCED.search(query)) else query
    lines = [line for line in _DIFF_HEADING.sub("", code).split("\n") if line.strip()]
    if (added := [line[1:] for line in lines if line[0] == "+"]) and all(line[0] in "+- " for line in lines):
        return ["\n".join(added)] + [code] * (len(added) == len(lines))  # a Markdown list looks the same
    if all(map(_GUTTER.match, lines)):
        return [code, "\n".join(_GUTTER.sub("", line, count=1) for line in lines)]
    quoted = max(map("".join, _QUOTED.findall(code)), key=len, default="")
    return [code, quoted] if len(lines) == 1 and is_code(quoted) else [code]


def _may_be_line(query: str) -> bool:
    """Configuration, prose and some languages have lines without any syntax."""
    return len(bare(query)) >= DISTINCTIVE_WEIGHT and not query.strip().isidentifier()


def _search_code(found: SearchResult, code: str, files: Files, corpus: Corpus, allowed: set[int]) -> SearchResult:
    """`allowed` has the ids of the edits that count. Returns `found` if `code` is not lines of a file."""
    request = found.request
    path = request.filters.get("file", "").strip("\"'`").removeprefix("@")
    path = "" if path.endswith(("/", "\\")) else path

    longest = sorted(code.split("\n"), key=lambda line: -len(bare(line)))[:_LINES_LOOKED_UP]
    files_with_code = cache(lambda: files_with(files, corpus.snapshot, longest))
    lines: list[str] | None = bare_lines(code)
    if is_code(code) or len(bare(code)) >= _LEAST_PROSE_WEIGHT:  # a few plain words count only as a whole line
        lines = _whole_lines(bare_lines(code), files, [last_part(path)] if path else files_with_code())
    if lines is None:
        return found

    def attributed(counts: Callable[[Change], bool]) -> Attribution:
        attribution = Attribution(files, lines, counts)
        if path:
            attribution.consider(last_part(path), lambda other, _conversation: ends_with(other, path))
        if not any(attribution.best()):  # with a path, the file may have had another name
            for name in files_with_code():
                attribution.consider(name, lambda _other, _conversation: not path)
        return attribution

    attribution = attributed(lambda change: change.step.message.id in allowed)
    best, total = attribution.best(), sum(map(len, lines))
    writers = _shares(lines, ((place, claim) for place, claim in enumerate(best) if claim and not claim.is_move))
    if sum(share.weight for share in writers.values()) >= min(total, max(total // 3, DISTINCTIVE_WEIGHT)):
        # The lines' authors come first, then the conversations that wrote or moved the same lines at another time.
        others = _shares(lines, attribution.rivals(best))
        shares = [*writers.values(), *(share for key, share in others.items() if key not in writers)]
        return _written(found, files, shares, code)
    # A notebook's edit, or an unknown tool's, has its words but no lines to compare.
    opaque = (call for call in calls_with(files, corpus.snapshot, longest[0]) if not call.parts.edits)
    if not is_code(code) or any(call.id in allowed and bare(longest[0]) in bare(call.text) for call in opaque):
        return found
    if request.filters.keys() == {"file", "kind"}:  # whoever wrote it under another name never touched this file
        best = attributed(lambda _change: True).best()
    nearest = _shares(lines, ((place, claim) for place, claim in enumerate(best) if claim))
    leading = [_hit(files, share, code, _LESSER_REASON_CHARS) for share in nearest.values()]
    return _unwritten(found, [] if request.offset else leading)


def _whole_lines(lines: list[str], files: Files, names: Sequence[str]) -> list[str] | None:
    """A quotation may begin or end within a line, which is then completed. None for a fragment that many lines have."""
    changes: Iterable[Change] = (each for name in names for some in files.changes(name).values() for each in some)
    added = {change.lines[index]: None for change in changes for index in sorted(change.added)}
    lines = list(lines)
    for end in {0, len(lines) - 1}:
        if lines[end] not in added and (len(lines) == 1 or len(lines[end]) >= DISTINCTIVE_WEIGHT):
            holders = [line for line in added if lines[end] in line]
            if len(holders) > 1 and len(lines) == 1 and len(lines[end]) < _LEAST_PROSE_WEIGHT:
                return None
            lines[end] = holders[0] if holders else lines[end]
    return lines


def _shares(lines: Sequence[str], claims: Iterable[tuple[int, Claim]]) -> dict[int, _Share]:
    """By conversation, the largest first."""
    weights, longest = Counter[int](), dict[int, tuple[Claim, str]]()
    for place, claim in sorted(claims, key=lambda pair: -len(lines[pair[0]])):
        weights[key := claim.change.step.message.conversation] += len(lines[place])
        longest.setdefault(key, (claim, lines[place]))
    return {key: _Share(weight, *longest[key]) for key, weight in weights.most_common()}


def _written(found: SearchResult, files: Files, shares: list[_Share], code: str) -> SearchResult:
    request = found.request
    when = attrgetter("claim.change.step.time")
    if request.sort != "relevance":
        shares.sort(key=when, reverse=request.sort == "newest")
    hits = [
        replace(_hit(files, share, code, _REASON_CHARS if rank == 1 else _LESSER_REASON_CHARS), rank=rank)
        for rank, share in enumerate(shares, 1)
        if request.offset < rank <= request.offset + min(request.limit, MAX_LIMIT)
    ]
    times = tuple(sorted(map(when, shares)))
    return SearchResult(
        request,
        tuple(hits),
        "strong",
        total=len(shares),
        timeline=times,
        first=times[0],
        last=times[-1],
        searched=found.searched,
        stored=found.stored,
        notices=found.notices,
    )


def _unwritten(found: SearchResult, leading: list[Hit]) -> SearchResult:
    """A result with only partial hits.

    The conversations that moved the code or wrote it elsewhere come before those whose edits only have its words.
    """
    keys, request = {hit.conversation.key for hit in leading}, found.request
    hits = [*leading, *(hit for hit in found.hits if hit.conversation.key not in keys)][: request.limit]
    return replace(
        found,
        hits=tuple(replace(hit, rank=rank, partial=True) for rank, hit in enumerate(hits, request.offset + 1)),
        strength="weak" if hits else found.strength,
        total=0,
        partial=max(found.total + found.partial, len(hits)),
        timeline=(),
        first=None,
        last=None,
        approximate=False,
        is_unwritten=True,
    )


def _hit(files: Files, share: _Share, code: str, room: int) -> Hit:
    author = author_of(files, share.claim.change)
    line = next((line for line in code.split("\n") if line.strip() and bare(line) in share.line), code)
    edit = replace(opening(author.message, _CODE_CHARS), text=one_line(f"{author.path}: {line}", _CODE_CHARS + room))
    part = min(share.weight / len(bare(code)), 1)
    return Hit(
        rank=0,
        short_id=author.short_id,
        conversation=author.conversation,
        time=author.message.time,
        matches=1,
        excerpts=(edit, *(opening(each, room) for each in reversed(author.reason) if each)),
        score=Score(total=part, keywords=part),
        file_use="moved" if share.claim.is_move else "wrote",
    )
