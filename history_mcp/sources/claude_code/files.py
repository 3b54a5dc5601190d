"""What Claude Code's records show of files: the text before an edit, patches, reads, and its own backups."""

import ntpath
import os
import posixpath
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from history_mcp.core.edits import apply_edits, deleting_line_ends
from history_mcp.core.evidence import Evidence
from history_mcp.core.model import Role
from history_mcp.core.parts import Edit
from history_mcp.sources.calls import remember
from history_mcp.sources.claude_code.markup import without_reminders
from history_mcp.sources.claude_code.parser import Parser
from history_mcp.sources.claude_code.state import key_of
from history_mcp.sources.jsontext import Record, mapping, string
from history_mcp.sources.listings import is_faithful, listing, tool_read
from history_mcp.sources.times import milliseconds

BACKUP_RECORDS = frozenset({"file-history-snapshot", "file-history-delta"})

_BACKUP_NAME = re.compile(r"\w{1,64}@v\d{1,9}", re.ASCII)
_MAX_ORIGINAL_CHARS = 10_000  # up to this length, an edit's record has the whole file


def note_call(parser: Parser, call: str, tool: str, arguments: Record) -> None:
    """Remember what the result's record will not say. The call is the batch's last message."""
    entry = parser.batch.entries[-1]
    if entry.parts.edits:
        remember(parser.state.file_calls, call, _key_of_edits(entry.parts.edits))
    elif tool == "Read" and entry.files:
        parser.files.expect(call, tool_read(entry.files[0].path, arguments))


def note_result(parser: Parser, call: str, tool: str, output: str) -> None:
    """Gather what a successful call's record shows."""
    details, noted = mapping(parser.record.get("toolUseResult")), parser.state.file_calls.pop(call, "")
    if tool in ("Edit", "MultiEdit", "Write") and (path := string(details.get("filePath"))):
        _note_edit(parser, path, details, noted)
    elif tool == "Read":
        # A subagent's records have only the numbered lines that Claude saw.
        expected = parser.files.expected(call)
        read = _read(details) if details else expected and listing(expected, without_reminders(output))
        if read and is_faithful(read.text or ""):
            parser.files.read(parser.agent, read)


def note_attachment(parser: Parser, attachment: Record) -> None:
    """A file that the person named with `@`, or a notice that something else changed one.

    The evidence goes on the message that the attachment follows, since the next one may be written much later.
    """
    entry = parser.batch.entries[-1] if parser.batch.entries else None
    if entry is None or entry.agent != parser.agent or entry.role is Role.CALL:
        return
    if attachment.get("type") == "edited_text_file" and (path := string(attachment.get("filename"))):
        parser.files.unseen(path)
    elif attachment.get("type") == "file" and (read := _read(mapping(attachment.get("content")))):
        if len(text := read.text or "") <= _MAX_ORIGINAL_CHARS or not is_faithful(text):
            return
        parser.files.read(parser.agent, read)
    else:
        return
    entry.parts = replace(entry.parts, evidence=entry.parts.evidence + parser.files.take(entry.text))


def note_backups(parser: Parser, record: Record) -> None:
    """A snapshot lists every tracked file's latest backup, new or not. A delta names one, made during a call."""
    state, is_delta = parser.state, "trackingPath" in record
    snapshot = mapping(mapping(record.get("snapshot")).get("trackedFileBackups"))
    for tracked, value in ({string(record["trackingPath"]): record.get("backup")} if is_delta else snapshot).items():
        backup = mapping(value)
        name = string(backup.get("backupFileName"))
        if not _BACKUP_NAME.fullmatch(name) or state.backups.get(key := key_of(tracked)) == name:
            continue
        remember(state.backups, key, name)
        folder = _backup_folder(parser.transcript.path, state.conversation)
        if os.path.isdir(folder) and not os.path.islink(folder):  # noqa: PTH112, PTH114 - neither raises
            path = _absolute(tracked, state.first_folder, string(backup.get("realParentDir")))
            parser.files.copied(path, folder / name, 0 if is_delta else milliseconds(backup.get("backupTime")) or 0)


@lru_cache(maxsize=1)
def _backup_folder(transcript: str, conversation: str) -> Path:
    """It is beside `projects`. A subagent's transcript lies deeper than its conversation's."""
    parents = Path(transcript).parents
    own = next((folder for folder in parents if folder.name == conversation), Path(transcript))
    return own.parent.parent.parent / "file-history" / conversation


def _absolute(tracked: str, project: str, parent: str) -> str:
    """A tracked path is relative to the folder that the conversation began in, if the file lies in it."""
    paths = ntpath if "\\" in project + tracked + parent else posixpath
    if paths.isabs(tracked):
        return tracked
    return str(paths.join(project, tracked) if project else paths.join(parent, paths.basename(tracked)))


def _note_edit(parser: Parser, path: str, details: Record, called: str) -> None:
    edits, hunks = _edits(path, details), _hunks(details.get("structuredPatch"))
    before = details.get("originalFile", details.get("originalFileContents"))
    before = before if isinstance(before, str) else None
    is_write = bool(edits) and edits[0].operation == "write"
    if details.get("type") == "create":
        parser.files.created(path)
        before = None
    elif not before and edits and edits[0].old:  # an empty text then means that it was left out
        before = None
    if before is None and (details.get("staleRecovered") or details.get("contentNotInModelContext")):
        parser.files.unseen(path)
    after = apply_edits(before, edits) if edits else None
    if (
        after is not None
        and not is_write
        and (deleting_line_ends(before or "", edits) != edits or not _agrees(after, hunks))
    ):
        after = None  # the record does not settle it, so it is left to a replay
    is_as_called = _key_of_edits(edits) == called
    parser.files.edited(parser.agent, path, before, after, edits if is_as_called else ())
    if after is None:
        parser.files.altered(() if is_as_called else edits)
        parser.files.patched(path, hunks)


def _edits(path: str, details: Record) -> tuple[Edit, ...]:
    """The edits as they were made. The person may have changed them, and the tool may have mended their quotes."""
    if isinstance(content := details.get("content"), str):
        return (Edit(path, "write", new=content),)
    several = details.get("edits")
    given = (
        [(each.get("old_string"), each.get("new_string"), each.get("replace_all")) for each in map(mapping, several)]
        if isinstance(several, list)
        else [(details.get("oldString"), details.get("newString"), details.get("replaceAll"))]
    )
    edits = tuple(
        Edit(path, old=old, new=new, replace_all=everywhere is True)
        for old, new, everywhere in given
        if isinstance(old, str) and isinstance(new, str)
    )
    return edits if len(edits) == len(given) else ()


def _key_of_edits(edits: tuple[Edit, ...]) -> str:
    return key_of("\0".join(f"{edit.operation} {edit.replace_all} {edit.old}\0{edit.new}" for edit in edits))


def _hunks(patch: object) -> list[tuple[int, list[str]]]:
    """Each hunk's lines as they stood after the edit, with the number of the first."""
    found = []
    for hunk in map(mapping, patch if isinstance(patch, list) else ()):
        first, lines = hunk.get("newStart"), hunk.get("lines")
        if type(first) is int and 0 < first < 1 << 31 and isinstance(lines, list):
            found.append((first, [line[1:] for line in map(string, lines) if line[:1] in (" ", "+")]))
    return found


def _agrees(text: str, hunks: list[tuple[int, list[str]]]) -> bool:
    """Whether the text has each hunk's lines. A patch shows a leading tab as two spaces."""
    for _, lines in hunks:
        shown = "\n".join(lines).replace("\t", "  ")
        at = max(text.find(max(lines, key=len, default="").strip()), 0)
        near = text[max(at - len(shown), 0) : at + len(shown)]  # respacing a whole large file is slow
        is_there = any(shown in each.replace("\t", "  ") for each in (near, text))
        if not is_there and " ".join(shown.split()) not in " ".join(text.split()):
            return False
    return True


def _read(details: Record) -> Evidence | None:
    file = mapping(details.get("file"))
    path, text, first, total = (file.get(key) for key in ("filePath", "content", "startLine", "totalLines"))
    if not (isinstance(path, str) and isinstance(text, str) and type(first) is int and type(total) is int):
        return None
    if first <= 1 and text.count("\n") + 1 == total and not file.get("truncatedByTokenCap"):
        return Evidence(path, "read", text)
    is_sound = text and 0 <= first <= total < 1 << 31 and not file.get("truncatedByTokenCap")
    return Evidence(path, "read", text, first_line=max(first, 1), line_count=total) if is_sound else None
