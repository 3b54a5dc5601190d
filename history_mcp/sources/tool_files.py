"""What the other coding agents' records show of files. Claude Code's are in claude_code/files.py."""

from history_mcp.core.model import Role
from history_mcp.sources.builder import Builder
from history_mcp.sources.jsontext import Record, mapping, objects_in, string
from history_mcp.sources.listings import ReadCall, hunks_in_diff, listing, shell_read, tool_read

_READING_TOOLS = {"read": True, "view": True, "read_file": False}  # and whether each numbers its lines
_NEAREST_ENTRIES = 50  # among which a result's call is looked for


def note_call(builder: Builder, call: str, arguments: Record) -> None:
    """Remember the file that a call is about. The call is the batch's last message."""
    entry, recorder = builder.batch.entries[-1], builder.files
    if entry.action == "edit" and len(entry.files) == 1:
        recorder.expect(call, ReadCall(entry.files[0].path, first_line=0, limit=0))
    elif entry.tool in _READING_TOOLS and entry.files:
        recorder.expect(call, tool_read(entry.files[0].path, arguments, is_numbered=_READING_TOOLS[entry.tool]))
    elif builder.batch.source == "codex" and (
        read := shell_read(entry.parts.command, string(arguments.get("workdir")))
    ):
        recorder.expect(call, read)


def note_result(builder: Builder, call: str, output: str, details: Record, *, is_edit: bool) -> None:
    """A call succeeded. `details` is what its record has beside the output that the model got."""
    recorder = builder.files
    expected = recorder.expected(call)
    if not is_edit:
        if expected and (read := listing(expected, string(details.get("printed")) or output)):
            recorder.read(builder.agent, read)
    elif several := objects_in(details.get("files")):
        for each in several:
            if path := string(each.get("movePath") or each.get("filePath")):
                _note_edit(builder, call, path, each)
    elif expected:
        _note_edit(builder, call, expected.path, details | mapping(details.get("filediff")))


def note_patch(builder: Builder, changes: Record) -> None:
    """Codex tells of each file that a patch changed, just before the call's output."""
    for path, change in zip(changes, map(mapping, changes.values()), strict=True):
        if change.get("type") == "delete" and isinstance(content := change.get("content"), str):
            builder.files.edited(builder.agent, path, content, None, ())
        builder.files.patched(string(change.get("move_path")) or path, hunks_in_diff(change.get("unified_diff")))


def _note_edit(builder: Builder, call: str, path: str, record: Record) -> None:
    before, after = record.get("originalContent", record.get("before")), record.get("newContent", record.get("after"))
    if record.get("isNewFile") is True or record.get("exists") is False or record.get("type") == "add":
        builder.files.created(path)
        before = None
    if record.get("type") == "move":
        before = None  # it is the text of another path
    after = after if isinstance(after, str) and record.get("type") != "delete" else None
    calls = (each for each in builder.batch.entries[-_NEAREST_ENTRIES:] if each.role is Role.CALL and each.call == call)
    edits = [edit for each in calls for edit in each.parts.edits]
    is_this_file = len({edit.path for edit in edits}) == 1
    before = before if isinstance(before, str) else None
    builder.files.edited(builder.agent, path, before, after, edits if is_this_file else ())
    if after is None:
        diff = record.get("diff") or record.get("patch") or record.get("fileDiff")
        builder.files.patched(path, hunks_in_diff(diff))
