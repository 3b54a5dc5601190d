"""Parts, tokens and compactions: the same for every coding agent, and for messages that a release archived."""

from dataclasses import replace

import pytest

from history_mcp import sources
from history_mcp.core.batch import Batch, Position
from history_mcp.core.model import Entry, Role, Tokens
from history_mcp.core.parts import NO_PARTS, Edit, Parts, Question, Todo
from history_mcp.sources.claude_code.calls import action_of, describe_call
from history_mcp.sources.parts import edits_in_patch, parts_of_call
from tests.agents.test_every_agent import each_agent, entries, read, work
from tests.agents.writers import CWD, Codex, Copilot


@each_agent
def test_calls_have_parts_and_an_archive_gets_them_from_its_text(box, agent):
    work(agent(box.root))
    fresh = entries(read(agent.source))
    command, edit, _, question, _ = (entry.parts for entry in fresh if entry.role is Role.CALL)
    assert command.command == "pytest -k basket"
    path = f"{CWD}/basket.py"
    assert edit.edits in [
        (Edit(path, "replace", "scan()", "lookup()"),),
        (Edit(path, "patch", new="@@\n-scan()\n+lookup()\n"),),
    ]
    assert question.questions == (Question("Which cache?"),)
    assert [entry.text for entry in fresh if entry.compacted] == ["So far: the basket."]

    archived = [replace(entry, parts=NO_PARTS) for entry in fresh]
    sources.format_named(agent.source).upgrade(Batch(Position(), "id", archived))
    assert [exact(entry.parts) for entry in archived] == [entry.parts for entry in fresh]


def exact(parts):
    return replace(parts, edits=tuple(replace(edit, approximate=False) for edit in parts.edits))


def test_a_patch_is_divided_by_file():
    patch = (
        "*** Begin Patch\n*** Add File: a.txt\n+one\n+\n*** Update File: b.py\n*** Move to: c.py\n@@ f\n-x\n+y\n"
        "*** Delete File: d.py\n*** End Patch\n"
    )
    assert edits_in_patch(patch) == (
        Edit("a.txt", "write", new="one\n\n"),
        Edit("b.py", "patch", new="@@ f\n-x\n+y\n", moved_to="c.py"),
        Edit("d.py", "delete"),
    )


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("update_plan", {"plan": [{"step": "Test", "status": "completed"}, {"step": "Ship", "status": "pending"}]}),
        (
            "write_todos",
            {"todos": [{"description": "Test", "status": "done"}, {"description": "Ship", "status": "pending"}]},
        ),
        ("update_todo", {"todos": "- [x] Test\n- [ ] Ship"}),
    ],
)
def test_todo_lists(tool, arguments):
    todos = Todo("Test", "completed"), Todo("Ship", "pending")
    assert parts_of_call(tool, "other", arguments) == Parts(todos=todos, replaces_todos=True)


def test_copilots_todos_are_read_from_its_sql():
    query = (
        "INSERT INTO todos (id, title) VALUES ('a', 'Test (it''s; slow)'), ('b', 'Ship');"
        "INSERT INTO todo_deps VALUES ('b', 'a'); UPDATE todos SET status = 'done' WHERE id IN ('a')"
    )
    assert parts_of_call("sql", "other", {"query": query}).todos == (
        Todo("Test (it's; slow)", "pending", "a"),
        Todo("Ship", "pending", "b"),
        Todo("", "completed", "a"),
    )


def test_codex_repeats_its_counts_and_includes_the_cache(box):
    last = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 7}
    info = {"last_token_usage": last, "total_token_usage": {"total_tokens": 107}}
    talk = Codex(box.root).user("Hello").line("turn_context", model="gpt-5").event("token_count", info=info)
    talk.user("Again").event("token_count", info=info)
    assert [(each.model, each.tokens) for each in read("codex")[0].usage] == [("gpt-5", Tokens(40, 7, 0, 60))]


def test_copilot_counts_output_by_reply_and_input_on_exit(box):
    usage = {"inputTokens": 100, "outputTokens": 7, "cacheReadTokens": 60}
    talk = Copilot(box.root).user("Hello").event("assistant.message", content="Hi", model="m", outputTokens=7)
    talk.event("session.shutdown", modelMetrics={"m": {"usage": usage}})
    assert [each.tokens for each in read("copilot")[0].usage] == [Tokens(0, 7), Tokens(40, 0, 0, 60)]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Bash", {"command": "cat <<E\ndescription: no\nE", "description": "Print it"}),
        ("Edit", {"file_path": "/a.py", "old_string": "  a\n  b", "new_string": ""}),
        ("Write", {"file_path": "/a.yml", "content": "x: 1\ncontent: 2\nold_string: 3"}),
        ("MultiEdit", {"file_path": "/a", "edits": [{"old_string": "a", "new_string": "b"}] * 2}),
        ("Task", {"description": "Find it", "prompt": "Look\nhard", "subagent_type": "Explore"}),
        ("AskUserQuestion", {"questions": [{"question": "Which?", "options": [{"label": "A", "description": "a"}]}]}),
        ("TodoWrite", {"todos": [{"content": "Test (all)", "status": "in_progress"}]}),
        ("TaskCreate", {"subject": "Ship", "description": "Soon"}),
        ("TaskUpdate", {"taskId": "3", "status": "completed"}),
    ],
)
def test_claude_codes_archived_calls_get_their_parts(tool, arguments):
    call = Entry(Role.CALL, "\n".join(describe_call(tool, arguments)), 1, "1", tool=tool)
    summary = Entry(Role.RECAP, "Summary:\n1. Primary Request and Intent: a shop", 1, "2")
    report = Entry(Role.RECAP, "I found three callers.", 1, "3")
    sources.format_named("claude-code").upgrade(Batch(Position(), "id", [call, summary, report]))
    assert call.parts
    assert exact(call.parts) == parts_of_call(tool, action_of(tool), arguments)
    assert (summary.compacted, report.compacted) == (True, False)


@each_agent
def test_a_failure_behind_a_pipe_is_a_failure_also_in_an_archive(box, agent):
    agent(box.root).user("Test it.").run("pytest | tail -3", "2 failed in 0.1s")
    result = entries(read(agent.source))[-1]
    assert (result.role, result.outcome) == (Role.ERROR, "failed")
    call = Entry(Role.CALL, "pytest | tail -3", 1, "1", action="command", call=result.call)
    stored = replace(result, role=Role.OUTPUT, outcome="ok")
    sources.format_named(agent.source).upgrade(Batch(Position(), "id", [call, stored]))
    assert stored == result
