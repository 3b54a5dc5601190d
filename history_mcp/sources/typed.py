"""Prompts to any coding agent: removing the text that apps wrap them in, and noting what was attached."""

import re
from collections.abc import Iterable

from history_mcp.core.paths import last_part
from history_mcp.sources.jsontext import LongText, string

IMAGE = "[Image]"

_MAX_NAME_CHARS = 200
_MAX_PLACEHOLDERS = 20
_MAX_WRAPPERS = 32
# Apps and plugins that drive a coding agent put elements before or after what the person typed. People write tags such
# as <instructions> and <project_context> too, so an element is an app's only if its name or its first words say so.
_APPS_TAG = re.compile(
    r"(?:[\w-]+[-_])?system[-_](?:instructions?|context|message|directive|notification|notice|preamble)"
    r"|system[-_]note|[\w-]+[-_](?:reminders?|system[-_]prompt)"
    r"|(?:ide|editor|environment|workspace|session|app|host|harness|plugin|injected)"
    r"[-_](?:context|instructions?|preamble)"
    r"|paseo-system|environment_details|(?:ultrawork|search|analyze)-mode",
    re.IGNORECASE,
)
_APPS_WORDS = re.compile(
    r"\s*+You(?: are|'re)? (?:currently |now )?(?:(?:work|run|operat)\w* (?:inside|within)|run(?:ning)? (?:in|under)"
    r"|(?:embedded|hosted) (?:in|inside)|being (?:run|driven) (?:by|from|in|inside|through))(?: of| the)? [A-Z]"
)
_PERSONS_TAGS = frozenset({"context", "background", "role", "task", "prompt", "example", "quote", "document", "text"})
_LEADING_TAG = re.compile(r"\s*+<([\w-]{1,80})(?: [^<>\n]{0,500})?>")
_TRAILING_TAG = re.compile(r"</([\w-]{1,80})>\Z")
_DIVIDER = re.compile(r"\s*+---\n")
_REQUEST = re.compile(r"<(user[-_](?:query|request|message|prompt|input))>(.*)</\1>", re.DOTALL)


def without_wrappers(text: str) -> str:
    """The text without an app's instructions at its start and its end. One that is quoted within it stays."""
    if "</" not in text or isinstance(text, LongText):
        return text
    for _ in range(_MAX_WRAPPERS):
        if (end := _end_of_wrapper(text, 0)) is not None:
            text = text[divider.end() if (divider := _DIVIDER.match(text, end)) else end :].strip()
        elif (start := _start_of_last_wrapper(text)) is not None:
            text = text[:start].strip()
        else:
            break
        if request := _REQUEST.fullmatch(text):
            text = request[2].strip()
    return text


def without_wrappers_in_title(title: str) -> str:
    """A title that was cut from the first prompt may hold nothing but the start of an app's instructions."""
    title = without_wrappers(title)
    return "" if (tag := _LEADING_TAG.match(title)) and _APPS_TAG.fullmatch(tag[1]) else title


def _end_of_wrapper(text: str, start: int) -> int | None:
    """Where an app's element ends, if one begins here."""
    if not (tag := _LEADING_TAG.match(text, start)):
        return None
    names_app = tag[1].lower() not in _PERSONS_TAGS and _APPS_WORDS.match(text, tag.end())
    if not (names_app or _APPS_TAG.fullmatch(tag[1])):
        return None
    closing = re.compile(rf"</{tag[1]}>(?!`)").search(text, tag.end())  # instructions may quote their own tag
    return closing.end() if closing else None


def _start_of_last_wrapper(text: str) -> int | None:
    text = text.rstrip()
    start = text.rfind(f"\n<{tag[1]}") if (tag := _TRAILING_TAG.search(text[-100:])) else -1
    return start if start >= 0 and _end_of_wrapper(text, start) == len(text) else None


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
