"""Prompts to any coding agent: removing the text that apps wrap them in, and noting what was attached."""

import re
from collections.abc import Iterable

from history_mcp.core.paths import last_part
from history_mcp.sources.jsontext import LongText, string

IMAGE = "[Image]"

_MAX_NAME_CHARS = 200
_MAX_PLACEHOLDERS = 20
_MAX_WRAPPERS = 32
# Apps and plugins that drive a coding agent put these elements before or after what the person typed.
_WRAPPER_TAGS = (
    r"system[-_](?:instructions?|reminder|context|message|directive|notification)|paseo-system|environment_details"
    r"|(?:ultrawork|search|analyze)-mode|(?:ide|editor|workspace|session|app)[-_]context"
)
_LEADING_TAG = re.compile(rf"\s*+<({_WRAPPER_TAGS})(?: [^<>\n]{{0,500}})?>")
_TRAILING_TAG = re.compile(rf"</({_WRAPPER_TAGS})>\Z")
_DIVIDER = re.compile(r"\s*+---\n")


def without_wrappers(text: str) -> str:
    """The text without an app's instructions at its start and its end. One that is quoted within it stays."""
    if "</" not in text or isinstance(text, LongText):
        return text
    for _ in range(_MAX_WRAPPERS):
        if (tag := _LEADING_TAG.match(text)) and (closing := f"</{tag[1]}>") in text:
            text = text.partition(closing)[2]
            text = (text[divider.end() :] if (divider := _DIVIDER.match(text)) else text).strip()
        elif (tag := _TRAILING_TAG.search(text.rstrip()[-100:])) and (start := text.rfind(f"\n<{tag[1]}")) >= 0:
            text = text[:start].strip()
        else:
            break
    return text


def placeholder(kind: str, name: object = "") -> str:
    """What is stored for an attachment, as in `[Image]` or `[File: a.pdf]`. `kind` may be a media type."""
    label = "Image" if "image" in kind else "Audio" if "audio" in kind else "File"
    shown = "" if string(name).startswith("data:") else " ".join(last_part(string(name)).split())
    return f"[{label}: {shown}]" if 0 < len(shown) <= _MAX_NAME_CHARS else f"[{label}]"


def placeholder_line(texts: Iterable[str], placeholders: list[str]) -> str:
    """The line that ends a prompt with attachments. A terminal has already put a mark in the text for each image."""
    marks = sum(text.count("[Image") for text in texts) if placeholders else 0
    for _ in range(min(marks, placeholders.count(IMAGE))):
        placeholders.remove(IMAGE)
    return " ".join(placeholders[:_MAX_PLACEHOLDERS])


def line_comment(path: object, line: object, comment: str) -> str:
    """A comment that the person made on a line of a file."""
    place = ":".join(str(part) for part in (path, line) if part and isinstance(part, str | int))
    return f"{place}: {comment}" if place else comment
