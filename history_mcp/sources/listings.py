"""A file's lines out of what a tool printed: a read, a shell command that shows a file, or a diff."""

import re
from typing import NamedTuple

from history_mcp.core.evidence import Evidence
from history_mcp.core.paths import normalized
from history_mcp.sources.jsontext import LongText, Record, string

_CUT_LINE_CHARS = range(2_000, 2_100)  # some tools cut a longer line to 2,000 characters, and may add a note
_DEFAULT_LIMIT = 2_000  # tools stop after so many lines, unless they are told otherwise

_NUMBERED_LINE = re.compile(r" *(\d{1,9})(?:[→\t]|[.:|] |[.:|]$)(.*)")
_WRAPPER_LINE = re.compile(r"</?(?:file|content)>|<(?:path|type)>.*|\((?:End of file|File has more|Showing lines).*")
_CUT_SHORT = re.compile(r"tokens truncated|\[\.\.\. omitted|has been truncated|Output (?:truncated|too large)")
_NO_FILE_TEXT = re.compile(r"\A(?:Binary content|Cannot display content)|--- Newly Discovered Project Context ---")
_GOES_ON = re.compile(r"\((?:Showing lines|File has more)")
_SHELL_PATH = r"""(?:'([^'\n]+)'|"([^"$`\n]+)"|([\w./@+~][\w./@+-]*))"""
_SHELL_READ = re.compile(rf"""(?:cat|sed -n ['"]?(\d{{1,9}}),(\d{{1,9}})p['"]?) {_SHELL_PATH}""")
_HUNK_HEADING = re.compile(r"^@@ -\d+(?:,\d+)? \+(\d{1,9})(?:,(\d{1,9}))? @@.*\n", re.MULTILINE)
_RANGE_KEYS = ("offset", "limit", "start_line", "end_line", "view_range")


class ReadCall(NamedTuple):
    """What a call asked to read."""

    path: str
    first_line: int = 1  # 0 if only its output tells
    limit: int = _DEFAULT_LIMIT  # with fewer lines than this, the output has reached the file's end
    is_numbered: bool = True


def tool_read(path: str, arguments: Record, *, is_numbered: bool = True) -> ReadCall:
    if any(arguments.get(key) for key in _RANGE_KEYS):
        return ReadCall(path, first_line=0, limit=0, is_numbered=is_numbered)
    return ReadCall(path, is_numbered=is_numbered)


def shell_read(command: str, folder: str) -> ReadCall | None:
    """Codex has no tool for reading, and uses `cat` or `sed -n` on one file."""
    if not (found := _SHELL_READ.fullmatch(command.strip())):
        return None
    first, last, *quotings = found.groups()
    path = next(filter(None, quotings))
    if folder and not re.match(r"[/~]|[a-z]:/", normalized(path)):
        path = f"{folder}/{path}"
    if first is None:
        return ReadCall(path, limit=1 << 30, is_numbered=False)
    return ReadCall(path, int(first), int(last) - int(first) + 1, is_numbered=False) if int(first) else None


def listing(call: ReadCall, output: str) -> Evidence | None:
    """The lines that a read printed, unless they were cut or have anything else among them."""
    if not output or isinstance(output, LongText):
        return None
    if not call.is_numbered and (_CUT_SHORT.search(output) or _NO_FILE_TEXT.search(output)):
        return None
    first, lines = call.first_line, output.replace("\r\n", "\n").removesuffix("\n").split("\n")
    has_line_end = output.endswith("\n")
    if call.is_numbered:
        shown = [line for line in lines if line.strip() and not _WRAPPER_LINE.fullmatch(line)]
        numbered = [found for line in shown if (found := _NUMBERED_LINE.fullmatch(line))]
        if not shown or len(numbered) != len(shown) or int(numbered[-1][1]) - int(numbered[0][1]) + 1 != len(shown):
            return None
        # Most tools number an empty line after the last line end. A tool that prints "End of file" does not.
        first, lines = int(numbered[0][1]), [found[2] for found in numbered]
        has_line_end = bool(lines[-1]) and "(End of file" in output[-200:]
    if not first or not is_faithful("\n".join(lines)):
        return None
    is_at_end = len(lines) < call.limit and not _GOES_ON.search(output[-300:])
    if not is_at_end:
        return Evidence(call.path, "listing", "\n".join(lines), first_line=first)
    text = "\n".join(lines) + "\n" * has_line_end
    if first == 1:
        return Evidence(call.path, "listing", text)
    return Evidence(call.path, "listing", text, first_line=first, line_count=first + text.count("\n"))


def is_faithful(read: str) -> bool:
    """False if a tool seems to have cut a line of what it read, or met bytes that are not UTF-8."""
    if "\ufffd" in read:
        return False
    # A line that long covers one of these stretches, so most texts need not be split.
    step = _CUT_LINE_CHARS.start // 2
    if all(read.find("\n", start, start + step) >= 0 for start in range(0, len(read) - step + 1, step)):
        return True
    return max(map(len, read.split("\n"))) not in _CUT_LINE_CHARS


def hunks_in_diff(diff: object) -> list[tuple[int, list[str]]]:
    """Of a unified diff of one file: each hunk's lines as they stood afterwards, with the number of the first."""
    pieces = _HUNK_HEADING.split(string(diff))[1:]
    hunks = []
    for first, count, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        lines = [line[1:] for line in body.split("\n") if line[:1] in ("", " ", "+")]
        if int(first) and len(lines) >= int(count or 1):
            hunks.append((int(first), lines[: int(count or 1)]))
    return hunks
