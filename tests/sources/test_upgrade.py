"""What the text of an archived conversation still tells, though the first parser kept nothing else."""

from history_mcp.core.batch import Batch, Position
from history_mcp.core.model import Entry, Role
from history_mcp.sources import format_named


def upgraded(*rows, **fields):
    entries = [Entry(Role(role), text, 1, str(n), tool="".join(tool)) for n, (role, text, *tool) in enumerate(rows)]
    batch = Batch(Position(), "id", entries, **fields)
    format_named("claude-code").upgrade(batch)
    return batch


def test_calls_find_their_results():
    batch = upgraded(
        ("call", "true", "Bash"),
        ("call", "make", "Bash"),
        ("call", "/a.py", "Read"),
        ("error", "Exit code 2", "Bash"),
        ("output", "x = 1", "Read"),
        ("call", "rm -r out", "Bash"),
        ("user", "keep it"),
        ("call", "question: Which?", "AskUserQuestion"),
        ("user", "Okapi"),
        ("call", "/a.py", "Edit"),
        ("error", "(declined)", "Edit"),
        ("call", "sleep 9", "Bash"),
    )
    first = {entry.call: place for place, entry in reversed(list(enumerate(batch.entries)))}
    assert [first[entry.call] for entry in batch.entries] == [0, 1, 2, 1, 2, 5, 5, 7, 7, 9, 9, 11]
    assert [(entry.action, entry.outcome) for entry in batch.entries if entry.role == "call"] == [
        ("command", "ok"),
        ("command", "failed"),
        ("read", "ok"),
        ("command", "declined"),
        ("question", "ok"),
        ("edit", "declined"),
        ("command", ""),
    ]


def test_plans_are_told_from_other_recaps():
    batch = upgraded(
        ("recap", "# Handed over"),
        ("recap", "Summary: so far so good"),
        ("assistant", "A plan:"),
        ("recap", "# Drop it"),
        ("user", "keep it"),
        ("recap", "Keep it."),
        ("output", "User has approved your plan.", "ExitPlanMode"),
    )
    assert [entry.outcome for entry in batch.entries if entry.role == "recap"] == [
        "approved",
        "",
        "rejected",
        "approved",
    ]


def test_what_others_said_is_no_longer_the_persons():
    batch = upgraded(
        ("user", '<scheduled-task name="disk">\nReport.\n</scheduled-task>'),
        ("call", "delaySeconds: 60\nprompt: /loop again", "ScheduleWakeup"),
        ("output", "Scheduled.", "ScheduleWakeup"),
        ("user", "/loop again"),
        ("user", '<cross-session-message from="x">Drop it.</cross-session-message>'),
        ("call", "select:Edit", "ToolSearch"),
        ("user", "Tool loaded."),
        cwd="/work/shpo",
        folder="-work-shop",
    )
    assert [entry.role for entry in batch.entries] == ["task", "call", "output", "task", "recap", "call", "output"]
    assert batch.automated and batch.misplaced
