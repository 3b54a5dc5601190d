"""Conversations, projects and facts in a terminal."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from history_mcp.cli.terminal import FAINT, ID, MATCH, PLACE, open_console, print_line, print_wrapped
from history_mcp.core.model import Conversation
from history_mcp.core.results import Project, Recent, Stats
from history_mcp.core.text import ago, counted, day, minute, one_line
from history_mcp.search.results import SearchResult
from history_mcp.views.lists import details, project_name, recent_heading, remarks
from history_mcp.views.messages import entry_text, message_entries, messages_heading
from history_mcp.views.stats import aligned, stats_cells

INDENT = 4
_SHORTEST_BAR, _LONGEST_BAR = 10, 40
_SHORTEST_NAME = 20


def print_heading(
    console: Console, rank: int, short_id: str, conversation: Conversation, when: str, about: Iterable[str]
) -> None:
    """The two lines that name a conversation in a list."""
    title = one_line(conversation.title, 200) or "(no title)"
    print_line(console, (f"{rank:>2}. ", FAINT), (one_line(short_id, 255), ID), " ", (title, "bold"))
    rest = " · ".join(["", when, *about])
    print_line(console, " " * INDENT, (project_name(conversation), PLACE), (rest, FAINT))


def dated(time: datetime) -> str:
    return f"{day(time)}, {ago(time)}"


def print_recent(recent: Recent) -> None:
    console = open_console()
    if recent.totals:
        print_wrapped(console, Text(recent_heading(recent), "bold"))
        console.print()
    for rank, listed in enumerate(recent.conversations, recent.offset + 1):
        each = listed.conversation
        ended = (listed.digest or each).ended
        when = f"{minute(ended)}, {ago(ended)}"
        print_heading(console, rank, listed.short_id, each, when, remarks(each))
        for name, line in details(listed, 1):
            if listed.digest:
                print_wrapped(console, Text.assemble((f"{name}: ", FAINT), line), INDENT)
            else:
                print_line(console, " " * INDENT, ("last: ", FAINT), line)
        console.print()
    reached = recent.offset + len(recent.conversations)
    more = f"; more with --offset {reached}" if reached < recent.total else ""
    print_wrapped(console, Text(f"{counted(recent.total, 'conversation')}{more}. Read one: show ID", FAINT))


def print_message_list(result: SearchResult, width: int) -> None:
    """`width` is the most that is shown of one message."""
    console = open_console()
    print_wrapped(console, Text(messages_heading(result), "bold"))
    for entry in message_entries(result):
        excerpt = entry.excerpt
        text = Text(entry_text(excerpt, width))
        if excerpt.highlights:
            text.highlight_words({excerpt.text[start:end] for start, end in excerpt.highlights}, MATCH)
        console.print()
        print_line(console, (entry.heading, ID))
        print_wrapped(console, text, INDENT)
        if entry.reason:
            print_wrapped(console, Text(entry.reason.strip(), FAINT), INDENT)


def print_stats(stats: Stats) -> None:
    """A table with a bar for each row: of its output tokens, or of its prompts if no tokens were recorded."""
    console = open_console()
    table = stats_cells(stats, exact=False)
    table[0][1:] = [
        "Conv.",
        *(name.replace("Cache write", "C.write").replace("Cache read", "C.read") for name in table[0][2:]),
    ]
    numbers_width = len(aligned([["", *cells[1:]] for cells in table])[0])
    name_width = max(console.width - numbers_width - _SHORTEST_BAR - 1, _SHORTEST_NAME)
    for cells in table:
        cells[0] = _ending(_shortened(cells[0]), name_width)
    heading, *lines, total = aligned(table)
    room = min(console.width - len(heading) - 1, _LONGEST_BAR)
    sizes = [(row.tokens.output if row.tokens else 0) if stats.total.tokens else row.prompts for row in stats.rows]
    largest = max([*sizes, 1])
    print_line(console, (heading, FAINT))
    for line, size in zip(lines, sizes, strict=True):
        print_line(console, line, (f" {'█' * math.ceil(room * size / largest)}".rstrip(), PLACE))
    print_line(console, (total, "bold"))
    bars = f"Bars show {'output tokens' if stats.total.tokens else 'prompts'}. " if room > 0 else ""
    print_wrapped(console, Text(f"{bars}C.write and C.read are tokens written to the cache and read from it.", FAINT))


def print_projects(projects: Sequence[Project]) -> None:
    console = open_console()
    print_line(console, (f"{'Last active':14}{'Conversations':>13}  Project", FAINT))
    for project in projects:
        _print_project(console, project, _shortened(project.path))
        for worktree in project.worktrees:
            inside = worktree.path.removeprefix(project.path)
            name = inside[1:] if inside != worktree.path and inside[:1] in "/\\" else _shortened(worktree.path)
            _print_project(console, worktree, name, "  worktree ")


def print_facts(rows: Sequence[tuple[str, str]]) -> None:
    console = open_console()
    width = max(len(name) for name, _ in rows) + 2
    for name, value in rows:
        lines = Text(value, "red" if name == "Error" else "").wrap(console, max(console.width - width, 10))
        for index, line in enumerate(lines):
            line.rstrip()
            console.print(Text.assemble((("" if index else name).ljust(width), FAINT), line), soft_wrap=True)


def _print_project(console: Console, project: Project, name: str, kind: str = "") -> None:
    start = f"{ago(project.last_active):14}{project.conversations:>13,}  "
    name = _ending(one_line(name, 500), max(console.width - len(start + kind), 10))
    print_line(console, start, (kind, FAINT), (name, "" if kind else PLACE))


def _ending(path: str, width: int) -> str:
    """The end of a path tells more than its start."""
    while cell_len(path) > width:
        path = "…" + path[2:]
    return path


def _shortened(path: str) -> str:
    home = str(Path.home())
    return "~" + path.removeprefix(home) if f"{path}/".startswith(f"{home}/") else path
