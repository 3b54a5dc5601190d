"""Making text fit to store: free of terminal codes, masked, and only then cut to size."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from history_mcp.core.long_output import error_lines, first_and_last
from history_mcp.sources.jsontext import pieces, string

Redact = Callable[[str], str]

MAX_TOOL_CHARS = 100_000
_END_CHARS = 40_000  # kept at each end of longer tool text
_MARGIN_CHARS = 10_000  # masked along with an end and then dropped, so that no cut leaves half a secret
_ERROR_CHARS = 10_000  # of the error lines from between the ends
_MAX_ERROR_LINE_CHARS = 2_000
_MAX_LABEL_CHARS = 300
_MAX_PATH_CHARS = 4096

_LONG_LINE = re.compile(rf"\n.{{{_MAX_ERROR_LINE_CHARS},}}")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ufeff]")
_ORDINARY_BYTES = bytes({*range(0x20, 0x100), *b"\t\n"} - {0x7F, 0xC2})  # 0xC2 leads the C1 controls


def clean(text: str) -> str:
    """The text with plain line ends and without escape sequences or control characters."""
    if text.encode().translate(None, _ORDINARY_BYTES):  # several times faster than a search
        text = _ESCAPE.sub("", text).replace("\r\n", "\n").replace("\0", " ")
        for line_end in "\r\v\f\x85":
            text = text.replace(line_end, "\n")
        text = _CONTROL.sub("", text)
    return text if text.isascii() else text.replace("\u2028", "\n").replace("\u2029", "\n").replace("\ufeff", "")


def prose(text: str, redact: Redact) -> str:
    text = clean(text).strip()
    return redact(text) if text else ""


def file_text(text: str, redact: Redact) -> str:
    """A file's content, masked, with its whitespace and control codes, unless those hide a secret from the masking."""
    masked = redact(text)
    cleaned = clean(masked)
    return masked if cleaned == masked or (again := redact(cleaned)) == cleaned else again


def label(text: str, redact: Redact) -> str:
    """A title or a name: one short line."""
    return " ".join(prose(text, redact)[: 4 * _MAX_LABEL_CHARS].split())[:_MAX_LABEL_CHARS].rstrip()


def folder_path(value: object) -> str:
    """A record's working folder, on one line."""
    return clean(string(value)[:_MAX_PATH_CHARS]).replace("\n", " ")


def long_prose(texts: Iterable[str], redact: Redact, tidy: Callable[[str], str] = str) -> Iterator[str]:
    """Prose of many megabytes as several texts, divided between words and never inside a secret."""
    held = ""
    for piece in chain.from_iterable(chain(pieces(text), ("\n\n",)) for text in texts):
        held += piece
        if len(held) > 20 * _MARGIN_CHARS:
            cut = _safe_cut(held, redact)
            yield prose(tidy(held[:cut]), redact)
            held = held[cut:]
    yield prose(tidy(held), redact)


def _safe_cut(text: str, redact: Redact) -> int:
    for cut in range(len(text) - _MARGIN_CHARS, len(text) - 10 * _MARGIN_CHARS, -_MARGIN_CHARS):
        for gap in "\n ":
            if (found := text.rfind(gap, cut - _MARGIN_CHARS, cut)) > 0:
                cut = found
                break
        before, after = text[cut - _MARGIN_CHARS : cut], text[cut : cut + _MARGIN_CHARS]
        if redact(before) + redact(after) == redact(before + after):
            break
    return cut


def tool_text(texts: list[str], redact: Redact, tidy: Callable[[str], str] = str) -> str:
    """A tool's input or output, given as lines or blocks. A very long one keeps its ends and its errors."""
    if sum(map(len, texts)) <= MAX_TOOL_CHARS:  # even the beginning of a `LongText` is longer
        return prose(tidy("\n".join(texts)), redact)
    return streamed_tool_text(chain.from_iterable(chain(pieces(text), "\n") for text in texts), redact, tidy)


def streamed_tool_text(parts: Iterable[str], redact: Redact, tidy: Callable[[str], str] = str) -> str:
    """Like `tool_text`, for consecutive parts of a text that need not fit in memory."""
    window = _END_CHARS + _MARGIN_CHARS
    head = tail = unfinished = ""
    total, errors = 0, list[str]()
    for part in map(clean, _gathered(parts)):
        total += len(part)
        room = window - len(head)
        head += part[:room]
        tail = (tail + part[room:])[-window:]
        lines, _, unfinished = (unfinished[-_MAX_ERROR_LINE_CHARS:] + part).rpartition("\n")
        # Only whole lines: a part of one could hold half a secret, which masking would not know.
        whole = error_lines(_LONG_LINE.sub("", f"\n{lines}"), _MAX_ERROR_LINE_CHARS)
        shown = set(head[: _END_CHARS // 2].split("\n"))
        errors = first_and_last([*errors, *(line for line in whole if line not in shown)], _ERROR_CHARS)
    if total <= 2 * window:
        return prose(tidy(head + tail), redact)
    head, tail = (prose(tidy(end), redact) for end in (head, tail))
    head, tail = head[:-_MARGIN_CHARS], tail[_MARGIN_CHARS:]
    # Ending on whole lines reads better, where that costs little.
    head = head[: max(head.rfind("\n", -200), 0) or None]
    tail = tail[tail.find("\n", 0, 200) + 1 :]
    errors = [prose(tidy(line), redact)[:_MAX_LABEL_CHARS] for line in errors]
    errors = [line for line in errors if line not in head and line not in tail]
    note = f"[… about {total - len(head) - len(tail):,} characters left out"
    middle = [f"{note}, but for these lines:", *errors, "…]"] if errors else [f"{note} …]"]
    return "\n".join([head, *middle, tail]).strip()


def _gathered(parts: Iterable[str]) -> Iterator[str]:
    held: list[str] = []
    size = 0
    for part in parts:
        held.append(part)
        size += len(part)
        if size >= MAX_TOOL_CHARS:
            yield "".join(held)
            held, size = [], 0
    yield "".join(held)
