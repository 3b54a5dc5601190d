"""Totals as text: a table for `stats`, and a phrase for the first line of a digest."""

from history_mcp.core.model import Tokens
from history_mcp.core.results import Stats, StatsRow
from history_mcp.core.text import counted, one_line

_COLUMNS = ("Conversations", "Prompts", "Commits", "PRs", "Input", "Output", "Cache write", "Cache read")
_UNKNOWN = "?"


def totals_phrase(total: StatsRow) -> str:
    """The commits, pull requests and tokens of a digest."""
    made = f"{counted(total.commits, 'commit')}, {counted(total.pull_requests, 'pull request')}"
    if total.tokens is None:
        return f"{made}; tokens were not recorded"
    input, output, cache_write, cache_read = map(rounded, total.tokens)
    tokens = f"tokens: {input} input, {output} output, {cache_write} cache write, {cache_read} cache read"
    missing = f" (missing for {counted(total.uncounted, 'conversation')})" if total.uncounted else ""
    return f"{made}; {tokens}{missing}"


def stats_cells(stats: Stats, *, exact: bool) -> list[list[str]]:
    """The table: its heading, a line for each row, and the total."""

    def cells(name: str, row: StatsRow) -> list[str]:
        counts = [f"{count:,}" for count in (row.conversations, row.prompts, row.commits, row.pull_requests)]
        tokens = [f"{count:,}" if exact else rounded(count) for count in row.tokens or ()]
        return [name, *counts, *(tokens or [_UNKNOWN] * len(Tokens._fields))]

    heading = ["Week of" if stats.by == "week" else stats.by.capitalize(), *_COLUMNS]
    rows = [cells(one_line(row.key, 300) or f"(no {stats.by})", row) for row in stats.rows]
    return [heading, *rows, cells("Total", stats.total)]


def aligned(table: list[list[str]]) -> list[str]:
    """Names to the left and numbers to the right."""
    name_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return ["  ".join([name.ljust(name_width), *map(str.rjust, numbers, widths)]) for name, *numbers in table]


def stats_remarks(stats: Stats) -> list[str]:
    """What the table leaves out."""
    if not stats.total.uncounted:
        return []
    return [
        f"Tokens are missing for {stats.total.uncounted:,} of the conversations, wholly or in part. Their files held "
        "none, or were gone before this release could read them."
    ]


def rounded(count: int) -> str:
    """A count in about three digits, such as 812, 41.3k or 1.2B."""
    for unit, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= unit * 0.9995:
            return f"{count / unit:,.{0 if count >= 99.95 * unit else 1}f}{letter}"
    return str(count)
