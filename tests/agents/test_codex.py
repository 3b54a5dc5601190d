import json
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.agents.writers import CWD, Codex, ScriptedCodex, append, new_id, patch, said, turn_on
from tests.support import found

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


@pytest.fixture(autouse=True)
def turned_on(box):
    turn_on(box, "codex")


def calls(box, talk):
    messages = box.history().messages(talk.id)
    return [(m.role.value, m.action, m.outcome, m.text) for m in messages if m.action]


def standing(history, talk):
    return [(message.text, not message.undone) for message in history.messages(talk.id)]


@pytest.mark.parametrize("archive", ["true", "false"])
def test_a_compressed_or_moved_file_is_neither_lost_nor_doubled(box, archive):
    box.configure(f"sources = 'codex'\narchive = {archive}")
    talk = Codex(box.root).user("the heron").run("ls", "a.py").reply("A bird.")
    before, data = list(box.history().messages(talk.id)), talk.path.read_bytes()
    packed, moved = talk.path.with_suffix(".jsonl.zst"), box.root / ".codex/archived_sessions" / talk.path.name
    moved.parent.mkdir()
    steps = [
        lambda: packed.write_bytes(zstd.compress(data)),
        talk.path.unlink,
        lambda: packed.rename(f"{moved}.zst"),
        lambda: (talk.path.write_bytes(data), moved.with_suffix(".jsonl.zst").unlink()),
        lambda: talk.path.rename(moved),
    ]
    for step in steps:
        step()
        history = box.history()
        assert list(history.messages(talk.id)) == before and not history.conversation(talk.id).archived
        assert history.status().files == 1


def test_a_cut_off_compressed_file_is_reported(box):
    talk = Codex(box.root).user("the heron")
    talk.path.with_suffix(".jsonl.zst").write_bytes(zstd.compress(talk.path.read_bytes())[:-20])
    talk.path.unlink()
    assert [problem.cause for problem in box.history().status().problems] == [
        "cannot be read: it is cut short or damaged"
    ]


@pytest.mark.parametrize("keeps_original", [True, False])
def test_a_fork_repeats_its_original_only_if_that_is_gone(box, keeps_original):
    original = Codex(box.root).user("one").reply("1")
    fork = Codex(box.root, forked_from_id=original.id)
    fork.path.write_bytes(fork.path.read_bytes() + original.path.read_bytes())
    fork.user("two")
    if not keeps_original:
        original.path.unlink()
    history = box.history()
    assert [text for _, text in said(history, fork)] == (["two"] if keeps_original else ["one", "1", "two"])
    assert history.conversation(fork.id).continues == original.id


@pytest.mark.parametrize("reads_between", [True, False])
def test_rolled_back_turns_are_undone(box, reads_between):
    talk = Codex(box.root).user("one").reply("1").user("two").reply("2").user("three")
    talk.event("thread_rolled_back", num_turns=2)
    if reads_between:
        assert standing(box.history(), talk)[-1] == ("three", False)
    talk.user("four")
    expected = [("one", True), ("1", True), ("two", False), ("2", False), ("three", False), ("four", True)]
    assert standing(box.history(), talk) == expected


def test_a_revert_goes_on_in_a_second_file(box):
    talk = ScriptedCodex(box.root).user("one")
    base = {"thread_id": talk.id, "end_ordinal_exclusive": talk.lines}
    talk.user("two").reply("2")
    ScriptedCodex(box.root, id=talk.id, suffix=f"_{new_id()}", history_base=base).user("three")
    assert standing(box.history(), talk) == [("one", True), ("two", False), ("2", False), ("three", True)]


def test_subagents_of_any_depth_join_the_top_thread_without_its_lines(box):
    top = ScriptedCodex(box.root).user("one")
    middle = ScriptedCodex(box.root, source={"subagent": "review"}, parent_thread_id=top.id).user("two")
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": middle.id}}}
    bottom = ScriptedCodex(box.root, source=spawn, subagent_history_start_ordinal=7).replay(middle).user("three")
    Codex(box.root, source={"subagent": {"other": "guardian"}}, parent_thread_id=top.id).user("one, quoted")
    history = box.history()
    assert history.status().conversations == 1 and len(history.threads(top.id)) == 2
    assert said(history, top, bottom.id) == [("task", "three")]


def test_what_an_editor_or_a_button_sends_is_not_typed(box):
    talk = Codex(box.root).user(
        "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nfix it"
    )
    talk.user("<heartbeat>wake</heartbeat>").said("user", "<user_shell_command>\n<command>\nls\n</command>\n<result>")
    talk.reply("<proposed_plan>\n# First\n</proposed_plan>").user("smaller")
    talk.reply("Here.\n<proposed_plan>\n# Second\n</proposed_plan>").user("PLEASE IMPLEMENT THIS PLAN:\n# Second")
    typed = [text for role, text in said(box.history(), talk) if role == "user"]
    assert typed == ["fix it", "!ls", "smaller", "PLEASE IMPLEMENT THIS PLAN:"]
    assert calls(box, talk) == [("recap", "plan", "rejected", "# First"), ("recap", "plan", "approved", "# Second")]


def test_a_long_command_gets_its_later_output_and_outcome(box):
    talk = Codex(box.root).tool("exec_command", {"cmd": "make"}, "Process running with session ID 7\nOutput:\nstarted")
    assert calls(box, talk)[0] == ("call", "command", "", "make")
    talk.tool("write_stdin", {"session_id": 7, "chars": ""}, "Process exited with code 2\nOutput:\nno rule")
    assert calls(box, talk) == [
        ("call", "command", "failed", "make"),
        ("output", "command", "", "started"),
        ("error", "command", "failed", "no rule"),
    ]


def test_a_script_without_events_is_shown_as_what_it_ran(box):
    shown = [{"text": "Script completed\nOutput:\n"}, {"text": json.dumps({"exit_code": 1, "output": "no such file"})}]
    talk = Codex(box.root).script('text(await tools.exec_command({cmd: "cat \\"a b\\""}))', shown)
    talk.script(
        f"const p = {json.dumps(patch('a.py', 'x', 'y'))}; await tools.apply_patch(p)", "Script completed\nOutput:\n"
    )
    assert [call[:3] for call in calls(box, talk)][2:] == [("call", "edit", "ok")]
    assert calls(box, talk)[:2] == [
        ("call", "command", "failed", 'cat "a b"'),
        ("error", "command", "failed", "no such file"),
    ]


@pytest.mark.parametrize("command", ["make", "'echo \"Exit code: 0\"\nmake'"])
def test_a_heading_that_repeats_the_command_still_gives_the_outcome(box, command):
    head = f"Command: /bin/sh -lc {command}\nChunk ID: 1f\nWall time: 1 seconds\n"
    talk = Codex(box.root).tool("exec_command", {"cmd": "make"}, f"{head}Process running with session ID 7\nOutput:\n")
    output = "Process failed\nOutput: none"
    talk.tool("write_stdin", {"session_id": 7}, f"{head}Process exited with code 2\nOutput:\n{output}")
    assert calls(box, talk) == [("call", "command", "failed", "make"), ("error", "command", "failed", output)]


def test_a_script_is_read_in_any_quotes_and_may_patch_and_commit(box):
    source = f"// don't wait\nawait tools.apply_patch(`\n{patch('a.py', 'x', 'y')}`);\n"
    source += r"""await tools.exec_command({"cmd": "ls"}); await tools.exec_command({cmd: 'git commit -m "It\'s y"'})"""
    talk = Codex(box.root).script(source, "Script completed\nOutput:\n[main 4f2a9c1] It's y")
    history = box.history()
    assert calls(box, talk)[0][3].startswith('ls\ngit commit -m "It\'s y"\na.py\n*** Begin Patch')
    assert history.files_edited(talk.id) == ["a.py"]
    assert [commit.sha for commit in history.conversation(talk.id).commits] == ["4f2a9c1"]


def test_messages_between_agents_in_either_layout(box):
    talk = Codex(box.root).line("inter_agent_communication", author="/root/a", content="Two callers.")
    talk.item("agent_message", author="/root/b", content=[{"text": "No tests."}])
    assert said(box.history(), talk) == [("recap", "Two callers."), ("recap", "No tests.")]


def test_the_first_releases_bare_items(box):
    talk = Codex(box.root)
    talk.path.unlink()
    for record in [
        {"id": talk.id, "timestamp": "2025-07-01T10:00:00Z", "instructions": None},
        {"record_type": "state"},
        {"type": "message", "role": "user", "content": [{"text": f"<environment_context>\n<cwd>{CWD}</cwd>"}]},
        {"type": "message", "role": "user", "content": [{"text": "list it"}]},
        {"type": "function_call", "name": "shell", "arguments": '{"command":["bash","-lc","ls"]}', "call_id": "c"},
        {"type": "function_call_output", "call_id": "c", "output": '{"output":"a.py","metadata":{"exit_code":0}}'},
    ]:
        append(talk.path, record)
    history = box.history()
    assert said(history, talk) == [("user", "list it"), ("call", "ls"), ("output", "a.py")]
    assert (history.conversation(talk.id).project, history.conversation(talk.id).started.year) == (CWD, 2025)


@pytest.mark.parametrize("column", ["name", "title"])
def test_a_name_kept_only_in_the_database_and_a_scripted_run(box, column):
    talk = Codex(box.root, source="exec").user("the heron")
    with closing(sqlite3.connect(box.root / ".codex/state_5.sqlite")) as sql, sql:
        sql.execute(f"CREATE TABLE threads (id, first_user_message, {column})")
        sql.execute("INSERT INTO threads VALUES (?, 'the heron', 'Nightly birds')", (talk.id,))
    history = box.history()
    assert history.conversation(talk.id).automated and found(history, "nightly birds") == [talk.id]
