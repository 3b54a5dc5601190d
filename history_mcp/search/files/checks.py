"""Whether a text agrees with what the records show of a file."""

from collections.abc import Iterator, Sequence

from history_mcp.core.edits import apply_edits, deleting_line_ends
from history_mcp.core.evidence import BYTE_ORDER_MARK, Evidence, lines_checksum
from history_mcp.core.parts import Edit
from history_mcp.masking import MARK
from history_mcp.search.files.steps import Step

_TOOLS_THAT_DELETE_LINE_ENDS = ("Edit", "MultiEdit")


def results_of(step: Step, before: str | None) -> Iterator[tuple[Sequence[Edit], str]]:
    """The edits that the tool may have made, each with its result if that fits the patch. The likeliest is first."""
    ways = [step.edits]
    if before and step.message.tool in _TOOLS_THAT_DELETE_LINE_ENDS and not all(edit.new for edit in step.edits):
        ways.insert(0, deleting_line_ends(before, step.edits))
    for edits in ways:
        if (text := apply_edits(before, edits)) is not None and fits_patch(text, step):
            yield edits, text


def fits_patch(text: str, step: Step) -> bool:
    hunks = [each for each in step.evidence if each.kind == "hunk"]
    lines = text.split("\n") if hunks else []
    for hunk in hunks:
        held = lines[hunk.first_line - 1 : hunk.first_line - 1 + hunk.line_count]
        if lines_checksum(held) != hunk.hash and not any(MARK in line for line in held):
            return False
    return True


def fits_read(text: str, read: Evidence) -> bool:
    """For a read of some lines. Most also tell how many the file has."""
    if read.line_count not in (0, text.count("\n") + 1):
        return False
    shown = as_read(read.text or "").split("\n")
    held = as_read(text).split("\n")[read.first_line - 1 :][: len(shown)]
    return len(held) >= len(shown) - 1 and all(a == b or MARK in a + b for a, b in zip(held, shown, strict=False))


def as_read(text: str) -> str:
    """A read shows neither CRLF nor a byte-order mark."""
    return with_lf(text).removeprefix(BYTE_ORDER_MARK)


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n") if "\r" in text else text
