"""A file's versions and the authors of its lines, as text and as JSON."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from history_mcp.core.edits import has_crlf
from history_mcp.core.model import DEFAULT_SOURCE, Message
from history_mcp.core.text import counted, day, minute, one_line
from history_mcp.search.files.results import Author, BlamedLine, FileVersion, Reason, RecoveredFile
from history_mcp.views.records import message_record

HowToGet = Callable[[FileVersion], str]  # the command or the tool call that gives a version

_VERSIONS_NAMED = 8
_RANGES_NAMED = 20
_LINES_NAMED = 10
_REASON_CHARS = 200
_KIND_LABELS = {"edit": "edited", "write": "written", "delete": "deleted", "command": "a command", "found": "found so"}


def place(short_id: str, agent: str, number: int) -> str:
    """A message as `recover --at` takes it."""
    return f"{short_id}{'/' * bool(agent)}{one_line(agent, 40)}#{number}"


def quality(version: FileVersion) -> str:
    """One word for how far a version can be trusted."""
    if version.basis == "recorded":
        return "masked" if version.masked_lines else "exact"
    return version.basis


def about(found: RecoveredFile, how_to_get: HowToGet) -> list[str]:
    """What must be said beside a recovered text, or instead of it."""
    version = found.version
    name = f"{version.path} at {_place(version)} ({minute(version.time)})"
    if found.text is None:
        return _about_unknown(found, name, how_to_get)
    if version.basis == "replayed":
        lines = [
            f"Not exact: {name} is {version.origin}. "
            "A formatter, a command or a person may have changed lines that no record shows."
        ]
    else:
        lines = [f"{'Exact but for secrets' if version.masked_lines else 'Exact'}: {name}, from {version.origin}."]
    if masked := version.masked_lines:
        subject = f"line{'s' * (len(masked) > 1)} {_ranges(masked)}"
        lines.append(f"Secrets were masked as [redacted] on {subject}; put them back by hand.")
    if not version.line_ends_known:
        ends = "CRLF, as the file had earlier" if has_crlf(found.text) else "LF"
        lines.append(f"Its records do not show its line ends or encoding; this is UTF-8 with {ends}.")
    if version.undone:
        lines.append("That turn was rewound afterwards.")
    if found.last_change:
        lines.append(f"No edit made this text. For what the last edit left: {how_to_get(found.last_change)}")
    if found.later:
        lines.append(f"After it: {_listed(found.later)}.")
    return lines


def _about_unknown(found: RecoveredFile, name: str, how_to_get: HowToGet) -> list[str]:
    version = found.version
    lines = [f"{name} {'has no text' if version.basis == 'absent' else 'cannot be known'}: {version.origin}."]
    if found.nearest:
        lines.append(f"The nearest earlier version is at {_place(found.nearest)}: {how_to_get(found.nearest)}")
    if found.since and (found.nearest or version.basis != "absent"):
        lines.append(
            f"{'Since then' if found.nearest else 'No earlier text is known. Recorded'}: {_listed(found.since)}."
        )
    if found.next_known:
        lines.append(f"The next known version is at {_place(found.next_known)}: {how_to_get(found.next_known)}")
    return lines


def version_lines(versions: Sequence[FileVersion]) -> Iterator[str]:
    """A line each, under the request that they answered. The path is named again when it changes."""
    path, heading = "", None
    for version in versions:
        if version.path != path:
            yield (path := version.path)
        if heading != (heading := (version.conversation.key, version.reason)):
            conversation = version.conversation
            source = conversation.source if conversation.source != DEFAULT_SOURCE else ""
            yield "  " + " · ".join(filter(None, [version.short_id, source, one_line(conversation.title, 80)]))
            yield from (f"    {line}" for line in reason_lines(version.reason))
        notes = [] if version.is_known else [version.origin]
        notes += ["rewound"] * version.undone
        row = (
            f"{version.version:>6}  {minute(version.time)}  {_place(version):<14} {version.kind:<8} {quality(version)}"
        )
        yield f"{row}: {'; '.join(notes)}" if notes else row


def reason_lines(reason: Reason) -> list[str]:
    """The proposal and the request, in the order in which they were made."""
    labelled = [("Asked", reason.request), ("Proposed", reason.proposal)]
    spoken = sorted(((each.number, label, each) for label, each in labelled if each), key=lambda item: item[0])
    return [f"{label} (#{number}): {one_line(each.text, _REASON_CHARS)}" for number, label, each in spoken]


def blame_lines(lines: Sequence[BlamedLine]) -> Iterator[str]:
    """The file with an edit beside each line, and then why each of those edits was made."""
    labels = [f"{_edit(line.author)} {day(line.author.message.time)}" if line.author else "-" for line in lines]
    width, digits = max(map(len, labels), default=0), len(str(lines[-1].line)) if lines else 0
    for label, line in zip(labels, lines, strict=True):
        yield f"{label:<{width}} {line.line:>{digits}}| {line.text}".rstrip()
    by_reason: dict[tuple[int, Reason, str], list[BlamedLine]] = {}
    for line in lines:
        if author := line.author:
            by_reason.setdefault((author.conversation.key, author.reason, author.path), []).append(line)
    for written in by_reason.values():
        author = written[0].author
        assert author
        yield ""
        yield f"{author.short_id} · {day(author.message.time)} · {one_line(author.conversation.title, 80)}"
        yield f"  Wrote {_line_names(written)} in {author.path}"
        yield from (f"  {line}" for line in reason_lines(author.reason))
    if unwritten := [line for line in lines if not line.author and line.text.strip()]:
        yield ""
        named = _line_names(unwritten) if len(unwritten) <= _LINES_NAMED else f"the {len(unwritten):,} lines marked so"
        yield f"- No conversation's edit wrote {named}."


def recovered_record(found: RecoveredFile, notices: Iterable[str]) -> dict[str, Any]:
    return version_record(found.version) | {
        "text": found.text,
        "nearest": found.nearest and version_record(found.nearest),
        "since": list(map(version_record, found.since)),
        "next_known": found.next_known and version_record(found.next_known),
        "notices": list(notices),
    }


def version_record(version: FileVersion) -> dict[str, Any]:
    return {
        "path": version.path,
        "version": version.version,
        "id": version.conversation.id,
        "agent": version.agent,
        "number": version.number,
        "time": version.time.astimezone().isoformat(timespec="seconds"),
        "kind": version.kind,
        "exact": version.exact,
        "basis": version.basis,
        "origin": version.origin,
        "masked_lines": list(version.masked_lines),
        "line_ends_known": version.line_ends_known,
        "undone": version.undone,
        **_reason_record(version.reason),
    }


def blame_record(path: str, lines: Sequence[BlamedLine], notices: Iterable[str]) -> dict[str, Any]:
    """Each edit's reason is given once, under `edits`, since a plan may be longer than the file."""
    authors = {line.author.message.id: line.author for line in lines if line.author}
    return {
        "path": path,
        "lines": [{"line": line.line, "text": line.text, **_edit_record(line.author)} for line in lines],
        "edits": [
            _edit_record(each) | {"title": each.conversation.title, "path": each.path} | _reason_record(each.reason)
            for each in authors.values()
        ],
        "notices": list(notices),
    }


def _edit_record(author: Author | None) -> dict[str, Any]:
    if author is None:
        return dict.fromkeys(("id", "agent", "number"))
    return {"id": author.conversation.id, "agent": author.message.agent, "number": author.message.number}


def _reason_record(reason: Reason) -> dict[str, Any]:
    spoken: dict[str, Message | None] = reason._asdict()
    return {name: each and message_record(each) for name, each in spoken.items()}


def _place(version: FileVersion) -> str:
    return place(version.short_id, version.agent, version.number)


def _edit(author: Author) -> str:
    return place(author.short_id, author.message.agent, author.message.number)


def _listed(versions: Sequence[FileVersion]) -> str:
    named = [f"{_KIND_LABELS[each.kind]} at {_place(each)}" for each in versions[-_VERSIONS_NAMED:]]
    left_out = [counted(len(versions) - len(named), "more version")] if len(versions) > len(named) else []
    return ", ".join([*left_out, *named])


def _line_names(lines: Sequence[BlamedLine]) -> str:
    return f"line{'s' * (len(lines) > 1)} {_ranges([line.line for line in lines])}"


def _ranges(numbers: Sequence[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    named = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(named[:_RANGES_NAMED]) + (" and more" if len(named) > _RANGES_NAMED else "")
