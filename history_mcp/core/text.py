"""Making history's text safe to print, and small."""

import re
from collections.abc import Iterator
from datetime import datetime

# Most patterns stay uncompiled until `re` first uses them, because most commands use few.
# This one is bounded, so that a stray escape costs constant time and cannot swallow the text after it.
_ESCAPES = r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\))"
_LINE_ENDS = "\r\n?|[\v\f\x1c-\x1e\x85\u2028\u2029]"
_CONTROLS = "[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_SURROGATES = "[\ud800-\udfff]"
_UNCLEAN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SHELL_WORDS = r"""(?:"[^"\n]*"|'[^'\n]*'|\$\([^()\n]*\)|>&\d|\|\| *(?:exit|true)\b|[^"'\n;&|<(])*"""
# A step that only prepares the shell or announces what follows.
_PREPARATION = (
    rf"[\s\\(]*(?:#[^\n]*\n|(?:cd|pushd|export|unset|set|source|\.) {_SHELL_WORDS}(?:&&|;|\n)"
    r"""|echo (?:"[^"\n$]*"|'[^'\n]*') *(?:&&|;|\n)"""
    r"""|\w+=(?:"[^"\n]*"|'[^'\n]*'|\$\([^()\n]*\)|[^\s"'(;&]*) *(?:&&|;|\n))"""
)
_QUOTED_DOCUMENT = re.compile(r"\$\(cat <<-? ?\S+\n")
_ARGUMENT_LINE = re.compile(r"\w+: |\Z")


def clean(text: str) -> str:
    """Text whose only control codes are newlines and tabs, and that can be encoded. It never grows."""
    if not _UNCLEAN.search(text):
        return text
    text = re.sub(_LINE_ENDS, "\n", re.sub(_ESCAPES, "", text))
    return re.sub(_SURROGATES, "\ufffd", re.sub(_CONTROLS, "", text))


def flattened(text: str) -> str:
    """All of a text on one line, its words one space apart."""
    return " ".join(clean(text).split())


def one_line(text: str, limit: int) -> str:
    """The start of a text on one line of at most `limit` characters, cut between words where it can be."""
    start = text.lstrip()[: limit * 8]
    line = flattened(start)
    if len(line) <= limit and len(start) < limit * 8:
        return line
    space = line.rfind(" ", limit * 2 // 3, limit)
    return line[: space if space > 0 and len(line) >= limit else limit - 1].removesuffix(" ·") + "…"


def main_command(text: str) -> str:
    """The line of a shell call that matters: what follows any leading `cd`, setting, banner or comment."""
    text, start = text[:2000], 0
    while step := re.compile(_PREPARATION).match(text, start):
        start = step.end()
    rest = text[start:].lstrip(" \t\n\\")
    rest = text.lstrip() if _ARGUMENT_LINE.match(rest) else rest
    return flattened(_QUOTED_DOCUMENT.sub("", rest).replace("\\\n", " ").partition("\n")[0])


def quoted(text: str, limit: int = 80) -> str:
    """What someone typed, as a message repeats it."""
    return f'"{one_line(text, limit)}"'


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_local_zone(time: datetime) -> datetime:
    """As `astimezone`, but also for the far-off years that people write for "all time", which Windows refuses."""
    if 1970 < time.year < 3000:
        return time.astimezone()
    return time.replace(tzinfo=time.tzinfo or datetime.now().astimezone().tzinfo)


def day(time: datetime) -> str:
    """The local date."""
    return f"{time.astimezone():%Y-%m-%d}"


def minute(time: datetime) -> str:
    """The local date and time."""
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def size(count: int) -> str:
    """Bytes, in decimal units."""
    unit, name = next((pair for pair in ((1e9, "GB"), (1e6, "MB")) if count >= pair[0]), (1e3, "kB"))
    return f"{count / unit:,.1f} {name}"


def ago(time: datetime, now: datetime | None = None) -> str:
    """How long ago, as a person would say it."""
    now = (now or datetime.now()).astimezone()
    seconds = int((now - time).total_seconds())
    days = (now.date() - time.astimezone().date()).days
    if seconds < 60:
        return "just now" if seconds > -300 else "in the future"
    if seconds < 3600:
        return f"{counted(seconds // 60, 'minute')} ago"
    if days == 0 or seconds < 6 * 3600:
        return f"{counted(seconds // 3600, 'hour')} ago"
    if days == 1:
        return "yesterday"
    length, unit = next(pair for pair in ((365, "year"), (30, "month"), (7, "week"), (1, "day")) if days >= 2 * pair[0])
    return f"{counted(days // length, unit)} ago"


def cut(text: str, start: int, end: int, size: int) -> Iterator[tuple[int, int]]:
    """Spans of at most `size` that fill a part of a text, each ending at the best break in its second half."""
    while end - start > size:
        limit = min(start + size, end - size // 4)  # so that the last span is not a mere scrap
        for mark in ("\n\n", "\n", ". ", "? ", "! ", "。", " "):
            if (found := text.rfind(mark, start + size // 2, limit)) >= 0:
                limit = found + len(mark)
                break
        yield start, limit
        start = limit
    yield start, end
