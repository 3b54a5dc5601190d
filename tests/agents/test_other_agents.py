"""What is particular to Gemini, Copilot and OpenCode."""

import json
import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from history_mcp.sources.opencode import database
from tests.agents.writers import CWD, Copilot, Gemini, OpenCode, OpenCode2, WholeGemini, said, turn_on
from tests.support import found, wait_until


@pytest.fixture(autouse=True)
def turned_on(box):
    turn_on(box, "gemini", "copilot", "opencode")


def texts(history, talk):
    return [message.text + " (undone)" * message.undone for message in history.messages(talk.id)]


def plans(history, talk):
    return [(m.role.value, m.outcome, m.text) for m in history.messages(talk.id) if m.action == "plan"]


def test_gemini_keeps_rewound_and_compacted_turns_once(box):
    talk = Gemini(box.root).user("one").reply("1").user("two").reply("2")
    box.history()
    talk.line({"$rewindTo": talk.messages[-2]["id"]}).line({"$set": {"messages": talk.messages[:-2]}})
    talk.line({"$set": {"messages": talk.copies("summary")}}).message("user", "Please continue.").user("three")
    assert texts(box.history(), talk) == ["one", "1", "two (undone)", "2 (undone)", "summary", "three"]


def test_gemini_reads_a_loaded_chat_from_its_snapshot(box):
    loaded = [{"id": "a", "type": "user", "content": [{"text": "one"}]}, {"id": "b", "type": "gemini", "content": "1"}]
    talk = Gemini(box.root).line({"$set": {"messages": loaded}}).user("two")
    assert texts(box.history(), talk) == ["one", "1", "two"]


def test_geminis_copies_of_a_session_are_one_conversation(box):
    talk = WholeGemini(box.root, folder=sha256(CWD.encode()).hexdigest()).user("one").edit(f"{CWD}/src/a.py", "x", "y")
    assert box.history().conversation(talk.id).project == CWD  # told from the edited path and the hash
    shutil.copytree(talk.path.parents[1], box.root / ".gemini/tmp/shop")
    resumed = Gemini(box.root)
    resumed.path.unlink()
    resumed.path = box.root / ".gemini/tmp/shop/chats" / f"{talk.path.name}l"
    for record in (talk.header, *talk.messages):
        resumed.line(record)
    resumed.user("two")
    history = box.history()
    assert [role for role, _ in said(history, talk)] == ["user", "call", "output", "user"]
    assert (history.status().conversations, history.conversation(talk.id).project) == (1, CWD)


@pytest.mark.parametrize(
    "lead", ["```xml\n", "Here it is.\n", "<scratchpad>I will write a <state_snapshot>.</scratchpad>"]
)
def test_geminis_summary_is_not_typed_whatever_stands_before_it(box, lead):
    talk = Gemini(box.root).user("what is <state_snapshot>?").reply("1")
    copies = talk.copies("<overall_goal>birds</overall_goal>")
    copies[0]["content"].insert(0, {"text": lead})
    talk.line({"$set": {"messages": copies}})
    summary = "recap", "<overall_goal>birds</overall_goal>"
    assert said(box.history(), talk) == [("user", "what is <state_snapshot>?"), ("assistant", "1"), summary]


def test_gemini_neither_doubles_nor_loses_a_prompt_when_it_rewrites_its_list(box):
    talk = Gemini(box.root).user("one")
    hooked = [{"text": "one"}, {"text": "<hook_context>injected</hook_context>"}]
    talk.line({"$set": {"messages": [{"id": "a", "type": "user", "content": hooked}]}})
    talk.line({"id": "b", "type": "user", "content": "two"}).line({"$patch": {"removeIds": ["b"]}})
    assert texts(box.history(), talk) == ["one", "two"]


@pytest.mark.parametrize("cwd", ["/work/my files/private", "C:\\work\\private"])
@pytest.mark.parametrize("named_in", ["a call", "an output", "trusted folders"])
def test_a_gemini_session_that_names_no_path_is_excluded_with_its_project(box, cwd, named_in):
    box.configure("sources = 'gemini'\nexclude_projects = ['private']")
    silent, other = (WholeGemini(box.root, cwd, folder=sha256(cwd.encode()).hexdigest()) for _ in range(2))
    silent.user("the buzzard").delegate("Find the buzzard.", "Found.")
    if named_in == "a call":
        other.edit(f"{cwd}/a.py", "x", "y")
    elif named_in == "an output":
        other.run("make", f"see /etc/hosts or {cwd}.")
    else:
        (box.root / ".gemini/trustedFolders.json").write_text(json.dumps({cwd: "TRUST_FOLDER"}))
    assert found(box.history(), "buzzard") == [] and b"buzzard" not in box.stored_bytes()


def test_a_gemini_file_caught_half_written_loses_nothing(box):
    talk = WholeGemini(box.root).user("one").reply("1")
    box.history()
    talk.path.write_bytes(talk.path.read_bytes()[:-40])
    history = box.history()
    assert texts(history, talk) == ["one", "1"] and "cut short" in history.status().problems[0].cause
    talk.user("two")
    assert texts(history := box.history(), talk) == ["one", "1", "two"]
    assert history.status().problems == []


def test_plans_carry_their_verdict_and_the_persons_reason(box):
    gemini = Gemini(box.root).tool("write_file", {"file_path": "/g/plans/a.md", "content": "# Plan"}, "Done.")
    gemini.tool("exit_plan_mode", {}, "Plan rejected. User feedback: smaller\n\nThe plan is stored at: a.md")
    gemini.tool("exit_plan_mode", {}, "Plan approved. Switching.")
    copilot = Copilot(box.root).tool(
        "exit_plan_mode", {"summary": "# Plan"}, "Plan not approved. User feedback:\nsmaller"
    )
    copilot.tool("exit_plan_mode", {"summary": "# Plan"}, "Plan approved! Exited plan mode.")
    third = OpenCode(box.root).tool("write", {"filePath": "/o/plans/a.md", "content": "# Plan"}, "Done.")
    third.tool("plan_exit", {}, "The user rejected permission with the following feedback: smaller", "error")
    third.tool("plan_exit", {}, "User approved switching to build agent.")
    history = box.history()
    for talk in (gemini, copilot, third):
        expected = [("recap", "rejected", "# Plan"), ("user", "declined", "smaller"), ("recap", "approved", "# Plan")]
        assert plans(history, talk) == expected


@pytest.mark.parametrize("agent", [Copilot, OpenCode, OpenCode2])
def test_a_declined_call_has_the_persons_reason(box, agent):
    talk = agent(box.root).declined("git push", "never push to main")
    assert said(box.history(), talk) == [("call", "git push"), ("user", "never push to main")]


def test_copilot_follows_a_rewind_that_cuts_its_file(box):
    talk = Copilot(box.root).user("one").reply("1")
    kept = talk.path.read_bytes()
    talk.user("two").event("user.message", content="go on", isAutopilotContinuation=True)
    assert texts(box.history(), talk) == ["one", "1", "two"]
    talk.path.write_bytes(kept)
    talk.user("three").path.rename(talk.path.parent.with_suffix(".jsonl"))  # as the first releases kept it
    talk.path.write_bytes(talk.path.parent.with_suffix(".jsonl").read_bytes())
    assert texts(box.history(), talk) == ["one", "1", "two (undone)", "three"]


def test_copilot_drops_a_repeat_only_within_one_thread(box):
    talk = Copilot(box.root).event("assistant.message", reasoningText="Hm.", content="I will ask.")
    talk.event("assistant.reasoning", content="Hm.").delegate("Count them.", "Three.").reply("Three.")
    assert texts(box.history(), talk) == ["Hm.", "I will ask.", "Three."]


def test_copilots_background_command_gets_its_later_output_and_outcome(box):
    talk = Copilot(box.root).tool("bash", {"command": "make"}, "<command started in background with shellId: 7>")
    talk.tool("read_bash", {"shellId": "7"}, "no rule\n<shellId: 7 completed with exit code 2>")
    call, _, error = box.history().messages(talk.id)
    assert (call.outcome, error.call, error.text) == ("failed", call.call, "no rule")


@pytest.mark.parametrize("written", ["It's: done", "'It''s: done'", '"It\'s: done"', ">-\n  It's:\n  done"])
def test_copilots_title_in_any_yaml_style(box, written):
    talk = Copilot(box.root).user("one")
    talk.path.with_name("workspace.yaml").write_text(f"id: x\nsummary: {written}\nsummary_count: 0\n")
    assert box.history().conversation(talk.id).title == "It's: done"


@pytest.mark.parametrize("agent", [OpenCode, OpenCode2])
def test_opencodes_undo_and_redo(box, agent):
    talk = agent(box.root).user("one").user("two")
    talk.sql(f"UPDATE {talk.sessions} SET revert = json_object('messageID', ?)", talk.last)
    talk.reply("2")
    assert texts(box.history(), talk) == ["one", "two (undone)", "2 (undone)"]
    talk.sql(f"UPDATE {talk.sessions} SET revert = NULL")
    assert texts(box.history(), talk) == ["one", "two", "2"]


def test_opencode_counts_the_files_that_a_command_changed_once(box):
    def step(tool, arguments, *names):
        call = {"type": "tool", "tool": tool, "state": {"status": "completed", "input": arguments}}
        talk.message("assistant", call, {"type": "patch", "files": [f"{CWD}/{name}" for name in names]})

    talk = OpenCode(box.root)
    step("edit", {"filePath": f"{CWD}/a.py"}, "a.py")
    step("read", {"filePath": f"{CWD}/a.py"}, "by-the-person.py")
    step("bash", {"command": "make > b.txt"}, "b.txt", "lib.txt")
    history = box.history()
    assert sorted(history.files_edited(talk.id)) == [f"{CWD}/a.py", f"{CWD}/lib.txt", "b.txt"]
    assert texts(history, talk) == [f"{CWD}/a.py", f"{CWD}/a.py", "make > b.txt", f"{CWD}/lib.txt"]


@pytest.mark.parametrize("kinds", [[], ["model-switched"]])
def test_opencodes_newer_tables_do_not_hide_a_session_that_they_hold_no_words_of(box, kinds):
    talk = OpenCode(box.root).user("one")
    talk.sql("INSERT INTO session_v2 SELECT * FROM session")
    for kind in kinds:
        OpenCode2.message(talk, kind)
    assert texts(box.history(), talk) == ["one"]


def test_an_opencode_fork_holds_only_its_own_turns(box):
    original = OpenCode(box.root).user("one")
    fork = OpenCode(box.root)
    copy = "INSERT INTO {0} SELECT id || 'x', ?, time_created, time_updated, data {1} FROM {0}"
    fork.sql(copy.format("message", ""), fork.id)
    fork.sql(copy.format("part", ", message_id || 'x'"), fork.id)
    fork.user("two")
    history = box.history()
    assert (texts(history, fork), history.conversation(fork.id).continues) == (["two"], original.id)


def test_opencodes_database_is_left_as_it_was(box):
    talk = OpenCode(box.root).user("one")
    before = {path: path.read_bytes() for path in talk.path.parent.iterdir()}
    assert texts(box.history(), talk) == ["one"]
    assert {path: path.read_bytes() for path in talk.path.parent.iterdir()} == before


def test_opencode_is_followed_while_it_writes_and_never_has_to_wait(box):
    talk, other = OpenCode(box.root).user("one").reply("a heron"), OpenCode(box.root).user("other")
    history = box.history()
    history.watch()
    with closing(sqlite3.connect(talk.path, timeout=0, isolation_level=None)) as sql:
        sql.execute("UPDATE part SET data = replace(data, 'heron', 'heron, an egret'), time_updated = time_updated + 1")
        sql.execute("BEGIN IMMEDIATE")
        sql.execute("DELETE FROM session WHERE id = ?", (other.id,))
        wait_until(lambda: found(history, "egret") == [talk.id])
        assert not history.conversation(other.id).archived
        sql.execute("COMMIT")
        wait_until(lambda: history.conversation(other.id).archived)
    assert texts(history, talk) == ["one", "a heron, an egret"]


def test_in_a_large_database_an_idle_session_is_noticed_when_it_goes_on(box, monkeypatch):
    monkeypatch.setattr(database, "_MANY_ROWS", 0)
    monkeypatch.setattr(database, "_SESSIONS_IN_USE", 1)
    idle, busy = OpenCode(box.root).user("one"), OpenCode(box.root).user("a heron")
    box.history()
    idle.user("two").sql("UPDATE part SET data = replace(data, 'a heron', 'herons'), time_updated = time_updated + 1")
    history = box.history()
    assert (texts(history, idle), texts(history, busy)) == (["one", "two"], ["herons"])


def test_an_unreadable_database_is_reported_and_takes_nothing_away(box):
    box.configure("sources = 'opencode'\narchive = false")
    talk = OpenCode(box.root).user("one")
    box.history()
    talk.path.write_bytes(b"not a database " * 100)
    history = box.history()
    assert texts(history, talk) == ["one"]
    assert [problem.cause for problem in history.status().problems] == ["cannot be read: file is not a database"]
