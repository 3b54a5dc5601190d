"""Splitting a text at its headings or definitions."""

import re
from collections.abc import Iterator

from history_mcp.core.text import one_line
from history_mcp.features.memory.items import ItemSection

MAX_SECTION_CHARS = 2000
_PROSE = frozenset({"", ".md", ".markdown", ".mdx", ".txt", ".text", ".rst", ".adoc", ".asciidoc", ".org"})
_HEADING = re.compile(r" {0,3}(?:#{1,6}|={1,6})[ \t]++(\S.*)")
_ORG_HEADING = re.compile(r"\*{1,6} ++(\S.*)")
_UNDERLINE = re.compile(r"([=~^\"*+#-])\1{2,}+[ \t]*+")
_FENCE = re.compile(r"[ \t]*+(`{3,}+|~{3,}+)(.*)")
_LEAD = re.compile(r"[ \t]*+(?:@|#|//|/\*|\*|--|;)")  # comments and decorators go with what follows them
_MODIFIER = (
    r"(?:export|default|async|pub(?:\(\w++\))?|public|private|protected|internal|static|final|abstract|sealed|open"
    r"|override|unsafe|extern|inline|data|declare|suspend)"
)
_DEFINITION = re.compile(
    rf"""(?:\t|[ ]{{0,4}})(?:{_MODIFIER}[ ]){{0,4}}
        (?:defp?|defmodule|class|function\*?|func|fun|fn|struct|enum|trait|impl|interface|module|namespace|protocol
          |extension|record|object)[ <]\S
      | (?:\t|[ ]{{0,4}})(?:public|private|protected|internal)[ ][^=;(]++\(
      | (?:export[ ])?(?:type|(?:const|let)(?=[ ]\w++[ ]=[ ](?:async[ ]|\(|function)))[ ]\w
      | export[ ]const[ ]\w
      | (?:resource|data|variable|output|provider)[ ]" | (?:message|service)[ ]\w++[ ]\{{
      | (?i:create[ ](?:or[ ]replace[ ])?(?:table|view|function|procedure|trigger|type))[ ]
      | (?!(?:if|else|for|while|switch|return|with|elif|assert|raise)\b)
        (?:[A-Za-z_][\w:<>,]*+[ *&]++){{1,6}}[\w:~]++\([^;]*+$
      | [\w-]++[ ]?\(\)[ ]?\{{
      | \[{{1,2}}[\w."-]++\]{{1,2}}$
      | <h[1-6][ >]""",
    re.VERBOSE,
)
_TOP_KEY = re.compile(r"[\w.-]++:[ ]*+$")


def split_sections(text: str, suffix: str) -> list[ItemSection]:
    """Every line that is not blank is in one section. Labels are a line number, then the heading if there is one."""
    lines = text.split("\n")
    starts = dict(_headings(lines, suffix) if suffix in _PROSE else _definitions(lines, suffix))
    bounds = sorted({0, *starts, len(lines)})
    sections, first = [], 0
    for start, end in zip(bounds, bounds[1:], strict=False):  # noqa: RUF007
        # A heading with nothing under it goes with the next.
        is_bare = suffix in _PROSE and start in starts and sum(map(_has_words, lines[start:end])) <= 1
        if not is_bare or end == len(lines):
            heading = one_line(starts.get(start, ""), 80)
            for line, piece in _pieces("\n".join(lines[first:end]), first + 1):
                sections.append(ItemSection(piece, f"{line} {heading}".rstrip()))
            first = end
    return sections


def _has_words(line: str) -> bool:
    return bool(line.strip()) and not _UNDERLINE.fullmatch(line)


def _headings(lines: list[str], suffix: str) -> Iterator[tuple[int, str]]:
    pattern, fence = _ORG_HEADING if suffix == ".org" else _HEADING, ""
    for number, line in enumerate(lines):
        marks = _FENCE.match(line) if suffix != ".rst" else None
        if fence:
            fence = "" if marks and marks[1].startswith(fence) and not marks[2].strip() else fence
        elif marks and "`" not in marks[2]:
            fence = marks[1]
        elif heading := pattern.match(line):
            yield number, heading[1].rstrip().removesuffix(" " + "#" * line[:9].count("#"))
        elif number and _UNDERLINE.fullmatch(line) and _has_words(title := lines[number - 1]):  # noqa: SIM102
            if not (pattern.match(title) or (number > 1 and _has_words(lines[number - 2]))):
                yield number - 1, title


def _definitions(lines: list[str], suffix: str) -> Iterator[tuple[int, str]]:
    pattern, floor = _TOP_KEY if suffix in (".yaml", ".yml") else _DEFINITION, 0
    for number, line in enumerate(lines):
        if pattern.match(line[:300]):
            start = number
            while start > floor and _LEAD.match(lines[start - 1]):
                start -= 1
            yield start, line.strip().rstrip("{: ")
            floor = number + 1


def _pieces(text: str, line: int) -> Iterator[tuple[int, str]]:
    """Cut between paragraphs, else lines, else words. Each piece comes with its first line's number."""
    start = 0
    while start < len(text):
        end = start + MAX_SECTION_CHARS
        if end < len(text):
            cuts = (text.rfind(mark, start + MAX_SECTION_CHARS // 3, end) for mark in ("\n\n", "\n", ". ", " ", ","))
            end = next((cut + 1 for cut in cuts if cut >= 0), end)
        piece = text[start:end]
        if piece.strip():
            first = piece.rfind("\n", 0, len(piece) - len(piece.lstrip())) + 1  # its indent stays
            yield line + piece.count("\n", 0, first), piece[first:].rstrip()
        line, start = line + piece.count("\n"), end
