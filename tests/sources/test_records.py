import json
import os

import pytest

from history_mcp.core.model import Title
from history_mcp.masking import Redactor
from tests.sources.reading import attach, batches, entries, queue, said, texts

LONG = "also cover the marmot case"
TOKEN = "ghp_" + "Zq7Lm2Xv8Kp3Wz9Nb5" + "Rt4Hc6Jd1Fg0Ys7Ue2"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("<system-reminder>Mind it.</system-reminder>\nRename it.", "Rename it."),
        ("<ide_selection>x</ide_selection>Why?<system-reminder>a</system-reminder>", "Why?"),
        ([{"type": "text", "text": "<ide_opened_file>a</ide_opened_file>"}, {"type": "text", "text": "Hi"}], "Hi"),
        ([{"type": "image", "source": {"data": "QUJD"}}, {"type": "text", "text": "See"}], "See\n\n[Image]"),
        (
            "<command-message>m</command-message><command-name>/go</command-name><command-args>far</command-args>",
            "/go far",
        ),
        ("<bash-input>ls -l</bash-input>", "!ls -l"),
        ('Read <pasted_content id="x">this log</pasted_content id="x">', "Read this log"),
        ("[Request interrupted by user]\nUse the other file.", "Use the other file."),
        ("<div>Why is this not centred?</div>", None),
        ("<goal>Ship it</goal> is what my prompt says", None),
        ("What is `<system-reminder>x</system-reminder>` for?", None),
        ("An unclosed <system-reminder> is just text", None),
        ("Warmup", None),
        ("\x1b[31mred\x1b[0m\x1b]0;title\x07 a\0b\r\nc\x9b\u2028d", "red a b\nc\nd"),
    ],
)
def test_what_a_person_typed(box, content, expected):
    assert said(box, box.talk().user(content)) == [("user", expected or content)]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("A skill's body", {"isMeta": True}),
        ("Go on", {"promptSource": "system"}),
        ("[Request interrupted by user for tool use]", {}),
        ("<command-name>/clear</command-name><command-args></command-args>", {}),
        ("<local-command-stdout>Bye</local-command-stdout>", {}),
        ("<task-notification><summary>Job ended</summary></task-notification>", {}),
        ("<session-start-hook>Remembered facts</session-start-hook>", {}),
        ("<tick>12:00</tick>", {}),
        ("Unknown skill: deploy", {}),
    ],
)
def test_noise(box, content, flags):
    assert said(box, box.talk().user(content, **flags)) == []


def test_hooks_and_synthetic_replies_are_not_conversation(box):
    talk = box.talk()
    talk.append(talk.record("attachment", attachment={"type": "hook_additional_context", "content": ["facts"]}))
    talk.append(talk.record("system", content="Running a hook"))
    talk.append(talk.record("progress", data={"type": "agent_progress", "message": {"content": "x"}}))
    talk.append(talk.record("assistant", message={"model": "<synthetic>", "content": "No response requested."}))
    talk.append({"type": "mode", "mode": "normal"}).append({"type": "brand-new"})
    [batch] = batches(box, talk)
    assert (batch.entries, len(batch.records), batch.problems) == ([], 4, [])
    assert batch.skipped == {"unknown kind: brand-new": 1}


def test_recaps(box):
    talk = box.talk().user("This session is being continued from a previous conversation. It is summarized below:\nA.")
    talk.user("B.", isCompactSummary=True).user("Implement the following plan:\n\nC.", planContent="C.")
    talk.append(talk.record("system", subtype="away_summary", content="D. (disable recaps in /config)"))
    talk.user("<task-notification><task-id>1</task-id><summary>E.</summary><result>F.</result></task-notification>")
    talk.claude([{"type": "tool_use", "id": "t", "name": "ExitPlanMode", "input": {"plan": "G."}}])
    assert said(box, talk) == [("recap", text) for text in ("A.", "B.", "C.", "D.", "E.\nF.", "G.")]


def test_thinking_and_replies(box):
    blocks = [{"type": "thinking", "thinking": text, "signature": "x"} for text in ("", "Hm.")]
    assert said(box, box.talk().claude(blocks).claude("Yes.")) == [("thinking", "Hm."), ("assistant", "Yes.")]


def play(talk, script, text):
    for step in script.split():
        match step:
            case "prompt":
                talk.user(text)
            case "attach":
                attach(talk, text)
            case "reply":
                talk.claude("Working.")
            case "notice":
                queue(talk, "enqueue", "<task-notification><summary>Done</summary></task-notification>")
            case "enqueue" | "remove+":
                queue(talk, step.rstrip("+"), text)
            case _:
                queue(talk, step)


@pytest.mark.parametrize(
    ("script", "times"),
    [
        ("attach", 1),
        ("enqueue remove", 1),
        ("remove+", 1),
        ("notice enqueue reply remove", 1),
        ("enqueue notice dequeue remove", 1),
        ("enqueue dequeue prompt remove", 1),
        ("enqueue remove+ attach", 1),
        ("enqueue attach reply remove", 1),
        ("enqueue remove attach reply prompt", 1),
        ("enqueue prompt remove+", 1),
        ("prompt attach", 1),
        ("enqueue enqueue remove remove attach attach", 2),
        ("enqueue remove reply enqueue dequeue prompt", 2),
        ("prompt reply prompt", 2),
        ("prompt reply enqueue remove", 2),
        ("enqueue", 0),
        ("enqueue popAll remove", 0),
    ],
)
def test_a_mid_turn_message_counts_once_however_it_was_recorded(box, script, times):
    talk = box.talk().user("Start.")
    play(talk, script, LONG)
    assert texts(box, talk).count(LONG) == times


def test_a_short_answer_can_be_given_twice(box):
    talk = box.talk()
    play(talk, "attach reply prompt", "yes")
    assert texts(box, talk) == ["yes", "Working.", "yes"]


def test_a_message_left_in_the_queue_does_not_stand_in_for_a_later_one(box):
    talk = queue(box.talk(), "enqueue", "never sent").user("A new day.")
    play(talk, "enqueue remove", LONG)
    assert texts(box, talk) == ["A new day.", LONG]


def test_queued_text_from_machines(box):
    talk = attach(box.talk(), "Job ended", commandMode="task-notification")
    assert said(box, attach(talk, "Hello", origin={"kind": "peer"}, isMeta=True)) == [("recap", "Hello")]


def test_slash_arguments_in_a_system_record(box):
    talk, content = box.talk(), "<command-name>/rename</command-name><command-args>retry work</command-args>"
    talk.append(talk.record("system", subtype="local_command", content=content))
    assert said(box, talk) == [("user", "/rename retry work")]


def test_titles_chain_and_places(box):
    talk = box.talk("/work/shop/.claude/worktrees/a")
    talk.last_uuid = "earlier"
    talk.append({"type": "summary", "summary": "Else\nwhere", "leafUuid": "u9"}).user("Hi").title("Mine")
    talk.append({"type": "worktree-state", "worktreeSession": {"originalCwd": "/work/shop"}})
    talk.user("Moved", cwd="/tmp", gitBranch="other")
    (talk.path.parent / talk.id).mkdir()
    (talk.path.parent / talk.id / "custom-title.json").write_text('{"customTitle": "Beside"}')
    [batch] = batches(box, talk)
    assert batch.titles == [Title("summary", "Else where", "u9"), Title("ai", "Mine"), Title("custom", "Beside")]
    assert (batch.conversation, batch.parent, batch.cwd, batch.repository) == (
        talk.id,
        "earlier",
        talk.cwd,
        "/work/shop",
    )
    assert [entry.branch for entry in batch.entries] == ["main", "other"]


def test_origins(box):
    talk = box.talk().user("a", uuid="u1").user("b", forkedFrom={"sessionId": "s", "messageUuid": "u0"})
    talk.user("c", uuid=None).user("c", uuid=None)
    other = box.talk().user("c", uuid=None)
    origins = [entry.origin for entry in entries(box, talk) + entries(box, other)]
    assert origins[:2] == ["u1", "u0"] and len(set(origins)) == 5


def test_times(box):
    talk = box.talk()
    for stamp in (None, "2026-01-01T01:00:00+01:00", "soon", 1767225601, "2026-01-01 00:00:02", "9999-01-01"):
        talk.user("x", timestamp=stamp)
    assert [entry.time - 1767225600_000 for entry in entries(box, talk)] == [0, 0, 0, 1000, 2000, 2000]
    timeless = box.talk().user("x", timestamp=None)
    os.utime(timeless.path, (5e8, 5e8))
    assert entries(box, timeless)[0].time == 5e11


def test_nested_and_flat_subagents(box):
    talk = box.talk()
    child = talk.subagent("a1").user("Look.").claude("Found.")
    child.path.with_suffix(".meta.json").write_text(json.dumps({"agentType": "Explore", "description": "Find it"}))
    [batch] = batches(box, child)
    assert [(entry.role, entry.agent) for entry in batch.entries] == [("task", "a1"), ("assistant", "a1")]
    assert (batch.conversation, batch.agents) == (talk.id, {"a1": "Find it"})
    child.path = child.path.rename(talk.path.with_name("agent-a1.jsonl"))
    assert batches(box, child)[0].conversation == talk.id


def test_inline_subagents_keep_apart(box):
    talk = box.talk()
    talk.claude([{"type": "tool_use", "id": "t", "name": "Task", "input": {"description": "First", "prompt": "One"}}])
    for text in ("One", "Two", "Warmup"):
        talk.user(text, isSidechain=True, uuid=text, parentUuid=None)
    for text in ("Two", "Warmup", "One"):
        talk.claude(f"On {text}", isSidechain=True, parentUuid=text)
    [batch] = batches(box, talk.claude("Back."))
    agent = {entry.text: entry.agent for entry in batch.entries[1:]}
    assert agent.keys() == {"One", "Two", "On One", "On Two", "Back."}
    assert agent["One"] == agent["On One"] != agent["Two"] == agent["On Two"] != agent["Back."] == ""
    assert batch.agents == {agent["One"]: "First"}


def test_chores_yield_nothing(box):
    talk = box.talk().user("Context: This summary will be shown in a list.").claude("A title")
    warm_up = talk.subagent("a1").user("Warmup").claude("Ready.")
    assert said(box, talk) == said(box, warm_up) == []
    assert warm_up.last_uuid not in batches(box, warm_up)[0].records


def test_a_lone_reply_of_a_promptless_subagent_waits_for_work(box):
    child = box.talk().subagent().claude("I am ready.", version="2.0.44")
    [batch] = batches(box, child)
    assert batch.entries == []
    child.tool("Bash", {"command": "ls"}, "a")
    assert texts(box, child, position=batch.position) == ["I am ready.", "ls", "a"]


@pytest.mark.parametrize("reminder", ["This is a side question.", "Answer briefly."])
def test_a_side_question_without_the_history_it_replays(box, reminder):
    aside = box.talk().subagent("aside_question-1").claude("Older.")
    aside.user("<system-reminder>x</system-reminder>Old prompt.").claude("Old reply.")
    aside.user(f"<system-reminder>{reminder}</system-reminder>\n\nWhich port?").claude("8080.")
    assert said(box, aside) == [("user", "Which port?"), ("assistant", "8080.")]


def test_secrets_reach_neither_the_batch_nor_the_state(box):
    talk = queue(box.talk().user(TOKEN).title(TOKEN), "enqueue", f"use {TOKEN}")
    talk.tool("Read", {"file_path": f"/keys/{TOKEN}.txt"}, f"{TOKEN[:9]}\x1b[0m{TOKEN[9:]}")
    talk.claude([{"type": "tool_use", "id": "t", "name": "Task", "input": {"description": TOKEN, "prompt": TOKEN}}])
    [batch] = batches(box, talk.title("x" * 280 + " " + TOKEN), redact=Redactor(()))
    assert len(batch.entries) == 4 and TOKEN[4:12] not in repr(batch) and TOKEN[-12:] not in repr(batch)
