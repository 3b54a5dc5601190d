"""Search results in a terminal: a chart of the topic over time, then the hits with their matches marked."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from rich.text import Text

from history_mcp.cli.terminal import FAINT, MATCH, PLACE, open_console, print_line, print_wrapped
from history_mcp.cli.terminal.lists import INDENT, print_heading
from history_mcp.core.shell import our_command
from history_mcp.core.text import ago, day, one_line
from history_mcp.search.results import SearchResult
from history_mcp.views.hits import labelled_excerpts, remarks, start_of

_BARS = "▁▂▃▄▅▆▇█"
_CHART_COLUMNS = 48


def draw_hits(result: SearchResult, above: list[str], below: list[str], explanations: list[str]) -> None:
    console = open_console()
    print_wrapped(console, Text(above[0], "bold" if result.strength == "strong" else "bold yellow"))
    for line in above[1:]:
        print_wrapped(console, Text(line))
    if bars := chart(result.timeline, min(_CHART_COLUMNS, console.width - 23)):
        first, last = day(min(result.timeline)), day(max(result.timeline))
        print_line(console, (f"{first} ", FAINT), (bars, PLACE), (f" {last}", FAINT))
    for hit, explanation in zip(result.hits, explanations, strict=True):
        console.print()
        when = f"{start_of(hit, result)}, {ago(hit.conversation.started)}"
        about = [hit.project] * ("/" in hit.project) + remarks(hit, result)
        print_heading(console, hit.rank, hit.short_id, hit.conversation, when, about)
        for label, excerpt in labelled_excerpts(hit):
            style = FAINT if excerpt in hit.excerpts else "yellow"
            text = Text(excerpt.text)
            for start, end in excerpt.highlights:
                text.stylize(MATCH, start, end)
            print_wrapped(console, Text.assemble((f"{label}: ", style), text), INDENT, 2)
        if explanation:
            print_wrapped(console, Text(explanation, "green"), INDENT, 2)
    console.print()
    for line in [*below, _how_to_read(result)]:
        print_wrapped(console, Text(line, FAINT))


def chart(times: Sequence[datetime], columns: int) -> str:
    """How many of the times fall in each of equal runs of days. Empty if they are all on one day."""
    days = [time.astimezone().toordinal() for time in times]
    if len(set(days)) < 2 or columns < 2:
        return ""
    first, length = min(days), max(days) - min(days) + 1
    columns = min(columns, length)
    counts = Counter((each - first) * columns // length for each in days)
    tallest = max(*counts.values(), 2)
    heights = (math.ceil(counts[column] * len(_BARS) / tallest) for column in range(columns))
    return "".join(_BARS[height - 1] if height else "·" for height in heights)


def _how_to_read(result: SearchResult) -> str:
    best = result.hits[0]
    words = ["show", best.short_id]
    if excerpt := next((each for each in best.excerpts if each.number), None):
        words += ["--agent", excerpt.agent] * bool(excerpt.agent) + ["--around", str(excerpt.number)]
    return f"Read one: {one_line(our_command(*words), 400)}"
