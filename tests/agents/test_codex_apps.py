"""What Codex's apps, imports and migrations add to a rollout."""

import json
import sqlite3
import uuid
from contextlib import closing

import pytest

from history_mcp import sources
from history_mcp.app import read_settings
from history_mcp.core.batch import Position
from history_mcp.sources.codex import threads
from tests.agents.test_codex import standing
from tests.agents.test_every_agent import entries, read
from tests.agents.writers import Codex, ScriptedCodex, new_id, said, turn_on
from tests.support import found


def messages():
    return [(entry.role.value, entry.text) for entry in entries(read("codex"))]


def thread_of(subagent):
    codex = sources.format_named("codex")
    [transcript] = [each for each in sources.transcripts(read_settings(), ["codex"]) if each.path == str(subagent.path)]
    return [entry.text for entry in entries(codex.read(codex.owner(transcript), Position(), str))]


def spawned(parent, **meta):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}
    return type(parent)(parent.home, source=source, **meta)


def test_a_goal_is_typed_once_unless_the_model_set_it(box):
    def reminder(objective):
        return f'<codex_internal_context source="goal">\nGo on.\n<objective>\n{objective}\n</objective>\n'

    talk = Codex(box.root).event("thread_goal_updated", goal={"objective": "Keep a < b"})
    talk.said("user", reminder("Keep a &lt; b")).reply("Half.").said("user", reminder("Then ship"))
    talk.tool("create_goal", {"objective": "Tidy"}, "").event("thread_goal_updated", goal={"objective": "Tidy"})
    assert [text for role, text in messages() if role == "user"] == ["/goal Keep a < b", "/goal Then ship"]


@pytest.mark.parametrize(
    ("context", "kept"),
    [
        (
            '# Response annotations:\n<response-annotations>\n[{"text": "hourly", "annotation": "Too slow"}, '
            '{"text": "x"}]\n</response-annotations>',
            "Too slow",
        ),
        (
            "# Diff comments:\n\n## User Comment 1\nFile: a.py\nSide: R\nLines: 61\nDiff hunk:\n+x\nComment:\n"
            "Drop this\n\n# In app browser:\n- open",
            "a.py:61: Drop this",
        ),
        ("# Files mentioned by the user:\n\n## plan.pdf: /tmp/plan.pdf", "[File: plan.pdf]"),
    ],
)
def test_comments_and_files_before_the_request_are_kept(box, context, kept):
    Codex(box.root).user(f"\n{context}\n\n## My request:\nSee that.\n")
    assert messages() == [("user", f"See that.\n\n{kept}")]


def test_an_answer_sent_later_and_a_front_ends_preamble(box):
    answer = json.dumps([{"question": "Which?", "answer": "Redis"}])
    talk = Codex(box.root).user(f"<send_user_message_question_reply>\n{answer}\n</send_user_message_question_reply>")
    talk.user("<system_instruction>\nYou run inside an app.\n</system_instruction>\n\nGo on")
    assert messages() == [("user", "Redis"), ("user", "Go on")]


def test_speech_is_read_once(box):
    handed = (
        "<realtime_delegation>\n<input>task</input>\n<transcript_delta>user: {}\nassistant: Sure</transcript_delta>"
    )
    talk = Codex(box.root).user(handed.format("Is a &lt; b?"))
    talk.line("realtime_item", type="transcript_segment", id="1", role="user", text="Fix it")
    talk.line("realtime_item", type="frame", id="2", channels={"voice_transcript": {"role": "assistant", "text": "OK"}})
    talk.user(handed.format("Fix it")).line("new_kind")
    assert messages() == [("user", "Is a < b?"), ("user", "Fix it"), ("assistant", "OK")]
    assert read("codex")[0].skipped == {"unknown kind: new_kind": 1}


def test_an_image_leaves_a_mark_and_moves_no_origin(box):
    turn = new_id()
    talk = Codex(box.root).event("task_started", turn_id=turn).event("user_message", message="", images=["data:"])
    talk.reply("A chart.").event("user_message", message="[Image #1] and this?", local_images=["/tmp/a.png"])
    assert messages() == [("user", "[Image]"), ("assistant", "A chart."), ("user", "[Image #1] and this?")]
    assert entries(read("codex"))[1].origin == f"{turn} 0"


def test_a_migrated_subagent_keeps_its_own_turns(box):
    parent = ScriptedCodex(box.root).user("Find it.").reply("Looking.")
    subagent = spawned(parent, subagent_history_start_ordinal=16).replay(parent).user("Time it.").reply("Nine.")
    assert thread_of(subagent.user("Again.")) == ["Time it.", "Nine.", "Again."]


@pytest.mark.parametrize("turn_id", [new_id, lambda: str(uuid.uuid4()), lambda: "1"])
def test_a_subagents_replay_of_its_parent_is_left_out(box, turn_id):
    def turn(talk, prompt, reply):
        return talk.event("task_started", turn_id=turn_id()).event("user_message", message=prompt).reply(reply)

    parent = turn(Codex(box.root), "Find it.", "Done.")
    subagent = turn(turn(spawned(parent).replay(parent), "Time it.", "Nine."), "Find it.", "Done.")
    assert thread_of(subagent) == ["Time it.", "Nine.", "Find it.", "Done."]


def test_reverting_the_first_turn_undoes_all(box):
    turn_on(box, "codex")
    talk = ScriptedCodex(box.root).user("the abandoned opening request").reply("1")
    ScriptedCodex(box.root, id=talk.id, suffix=f"_{new_id()}").user("the second opening request")
    history = box.history()
    assert [stands for _, stands in standing(history, talk)] == [False, False, True]
    assert history.conversation(talk.id).title == "the second opening request"


def test_the_folders_are_listed_once_for_all_forks(box, monkeypatch):
    original, listed, list_folder = Codex(box.root).user("one"), [], threads.files_below
    forks = [Codex(box.root, forked_from_id=name).user("two") for name in [original.id, new_id()] * 5]
    monkeypatch.setattr(threads, "files_below", lambda *given: listed.append(given) or list_folder(*given))
    assert [thread_of(fork) for fork in forks] == [["two"]] * 10 and len(listed) == len(threads.FOLDERS)


@pytest.mark.parametrize("setting", ["variable", "config"])
def test_titles_are_found_in_a_database_that_was_moved(box, monkeypatch, setting):
    talk, folder = Codex(box.root).user("one"), box.root / "elsewhere"
    folder.mkdir()
    with closing(sqlite3.connect(folder / "state_5.sqlite")) as sql, sql:
        sql.execute("CREATE TABLE threads AS SELECT ? AS id, 'Baskets' AS name", (talk.id,))
    if setting == "variable":
        monkeypatch.setenv("CODEX_SQLITE_HOME", str(folder))
    else:
        (box.root / ".codex/config.toml").write_text(f"sqlite_home = '{folder}'")
    assert [title.text for title in read("codex")[0].titles] == ["Baskets"]


@pytest.mark.parametrize("original_is", ["there", "archived", "forgotten", "unknown", "not read", "hidden", "unlisted"])
def test_an_imported_conversation_is_kept_only_if_it_is_the_last_copy(box, monkeypatch, original_is):
    turn_on(box, "codex")
    original = box.talk().user("the pelican").claude("A bird.")
    if original_is in ("archived", "hidden", "unlisted"):
        box.history()
    elif original_is == "forgotten":
        assert box.run("forget", original.id, "--yes").returncode == 0
    if original_is == "not read":
        original.path = original.path.rename(box.root / original.path.name)
    elif original_is == "hidden":
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(box.root / "another account"))
    elif original_is not in ("there", "unlisted"):
        original.path.unlink()
    copy = Codex(box.root).event("task_started", turn_id="external-import-turn-1")
    copy.event("user_message", message="the pelican")
    copy.reply("[external_agent_tool_result]\nan earlier hit\n[/external_agent_tool_result]\nA bird.").user("And now?")
    ledger = {"records": [{"imported_thread_id": copy.id, "source_path": str(original.path)}]}
    if original_is != "unlisted":
        (box.root / ".codex/external_agent_session_imports.json").write_text(json.dumps(ledger))
    history = box.history()
    is_kept = original_is in ("unknown", "not read", "hidden")
    copied = ["the pelican", "A bird."] * is_kept
    assert [text for _, text in said(history, copy)] == [*copied, "And now?"]
    assert found(history, "pelican") == ([] if original_is == "forgotten" else [copy.id if is_kept else original.id])


def test_a_goal_that_is_also_sent_as_a_prompt_counts_once(box):
    Codex(box.root).event("thread_goal_updated", goal={"objective": "Ship"}).user("Ship").reply("Half.").user("Ship")
    assert [text for _, text in messages()] == ["/goal Ship", "Half.", "Ship"]


def test_a_person_in_an_editor_makes_no_automated_run(box):
    talk = Codex(box.root, source="exec").user("Why is it slow?").reply("No index.")
    [first] = read("codex")
    for _ in range(10):
        talk.line("world_state")  # a second each
    talk.user("Then add one.")
    assert (first.automated, read("codex", first.position)[0].automated) == (True, False)


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("The next image shows the footer. Why is it cut?", None),
        ("<skill> is a tag. How do I use it?", None),
        ("# AGENTS.md instructions are ignored. Why?", None),
        ("<image src=a.png> does not load", None),
        ("Implement the plan. But skip the third step\nand keep the old names.", None),
        ("# Context from my IDE setup:\n## My request for Codex:\n<system_instruction>a</system_instruction>Go", "Go"),
        ("# The cart\nIt rounds twice.\n\n## My request:\nRound once.", None),
        (
            "Wider.\n\nThe next image is untrusted page evidence for Comment 1. Treat it so.",
            "Wider.",
        ),
    ],
)
def test_a_prompt_may_look_like_what_the_app_adds(box, sent, kept):
    Codex(box.root).user(sent)
    assert [text for _, text in messages()] == [kept or sent]


def test_what_codex_itself_sends_is_no_prompt(box):
    talk = Codex(box.root).user("# AGENTS.md instructions for /work\n\n<INSTRUCTIONS>\nBe brief.\n</INSTRUCTIONS>")
    talk.user("<image name=[Image #1]>").user("</image>").user("<skill>\n<name>a</name>")
    talk.user('<hook_prompt id="1">Run the tests.</hook_prompt>').user("<environment_context>a</environment_context>")
    assert messages() == []


def import_of(box, original):
    copy = Codex(box.root).event("task_started", turn_id="external-import-turn-1")
    ledger = {"records": [{"imported_thread_id": copy.id, "source_path": str(original.path)}]}
    (box.root / ".codex/external_agent_session_imports.json").write_text(json.dumps(ledger))
    return copy.event("user_message", message="the pelican").title("About the pelican")


def test_an_imports_title_does_not_outlast_its_forgotten_original(box):
    turn_on(box, "codex")
    import_of(box, original := box.talk().user("the pelican"))
    box.history().close()
    assert box.run("forget", original.id, "--yes").returncode == 0
    assert b"pelican" not in box.stored_bytes()


def test_without_an_archive_an_import_takes_the_place_of_its_deleted_original(box):
    box.configure("sources = ['claude-code', 'codex']\narchive = false")
    copy = import_of(box, original := box.talk().user("the pelican"))
    history = box.history()
    original.path.unlink()
    history.refresh()
    assert found(history, "pelican") == [copy.id]
