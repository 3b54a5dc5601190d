"""The command line on a real pseudo-terminal of 80 columns."""

import os
import pty
import re
import subprocess
import termios
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from rich.cells import cell_len

from history_mcp.cli.terminal.hits import chart

MARKUP = "[bold red]pelican[/] :smile: <b>tag</b> &#27;[2J \x1b]0;stolen\x07\x1b[2J [/unopened]"
STYLE = re.compile(r"\x1b\[[0-9;]*m")
PROGRESS_BAR = re.compile(r"\A\x1b\[\?25l.*?\x1b\[\?25h\r(?:\x1b\[1A\x1b\[2K)*", re.DOTALL)  # on a slow machine


def on_terminal(box, *arguments, **variables):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    inherited = {name: value for name, value in os.environ.items() if name not in ("NO_COLOR", "COLUMNS", "LINES")}
    variables = inherited | {"TERM": "xterm-256color", "PAGER": "cat", "PYTHONUTF8": "1"} | variables
    with subprocess.Popen([*box.command, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=variables) as run:
        os.close(theirs)
        output = b""
        with suppress(OSError):  # Linux reports the other side's closing as an error
            while data := os.read(ours, 65536):
                output += data
    os.close(ours)
    assert run.returncode == 0, output
    return PROGRESS_BAR.sub("", output.decode().replace("\r\n", "\n"))


@pytest.fixture
def talk(box):
    box.talk(days_ago=90).user("An older pelican. " + "数据库迁移" * 30)
    talk = box.talk(days_ago=3).user(MARKUP)
    talk.claude(f"# Plan\n\n**Strong** {MARKUP}\n\n```python\nx = 1\n```\n\n|a|b|\n|-|-|\n|{'w' * 90}end|2|")
    box.history().close()
    return talk


@pytest.mark.parametrize("command", ["search", "recent", "show"])
def test_history_stays_text_and_lines_fit(box, talk, command):
    output = on_terminal(box, command, *{"search": ["pelican"], "recent": [], "show": [talk.id]}[command])
    plain = STYLE.sub("", output)
    assert plain != output and "\x1b" not in plain and "3 days ago" in plain
    assert "[bold red]pelican[/] :smile: <b>tag</b>" in plain
    assert max(cell_len(line) for line in plain.splitlines() if not line.startswith("Resume")) <= 80


def test_setup_wraps_its_sentences_but_not_the_line_to_copy(box, talk):
    lines = on_terminal(box, "setup", "--dry-run", "--semantic", "auto", PATH=str(box.root)).splitlines()
    (command,) = (line for line in lines if "claude mcp add" in line)
    assert command.endswith(" serve")
    assert all(len(line) <= 80 or len(line.split()) == 1 for line in lines if line != command)


def test_matches_are_marked_under_a_chart_unless_colour_is_off(box, talk):
    output = on_terminal(box, "search", "pelican")
    assert "\x1b[1;35mpelican\x1b[0m" in output and re.search("▄·+▄", output)
    assert "\x1b" not in on_terminal(box, "search", "pelican", NO_COLOR="1")


def test_a_transcript_is_drawn_as_markdown_through_the_pager(box, talk, tmp_path):
    pager = tmp_path / "pager"
    pager.write_text("#!/bin/sh\necho paged\ncat\n")
    pager.chmod(0o755)
    plain = STYLE.sub("", on_terminal(box, "show", talk.id, PAGER=str(pager)))
    assert plain.startswith("paged\n") and "**" not in plain and "```" not in plain and "x = 1" in plain
    assert plain.count("<b>tag</b>") == 3 and "end" in plain


def test_projects_and_status(box, talk):
    assert re.search(r"3 days ago +2  /work/shop", STYLE.sub("", on_terminal(box, "projects")))
    assert re.search(r"Conversations +2\n", STYLE.sub("", on_terminal(box, "status")))


def test_the_chart_scales_to_its_tallest_column():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    assert chart([start + timedelta(days=days) for days in [0] * 8 + [2] * 4 + [4]], 40) == "█·▄·▁"
    assert len(chart([start, start + timedelta(days=900)], 40)) == 40
    assert chart([start, start], 40) == ""
