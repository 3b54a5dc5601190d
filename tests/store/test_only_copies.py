"""What `forget`, `restore` and `resume` do where the store or a rebuilt transcript holds what no agent's file has."""

import json
import os
import shutil
import time

import pytest

from tests.agents import writers
from tests.store.files import lines_of, recall, run_sql
from tests.store.test_merging import with_side_file
from tests.support import REPOSITORY, found, texts


def resumed(box, talk):
    """Have `talk` go on in the transcript that `resume` gives, as Claude Code would."""
    assert box.run("resume", talk.id, "--print").returncode == 0
    [talk.path] = (box.home / "resumed").rglob(f"{talk.id}.jsonl")
    talk.last_uuid = json.loads(lines_of(talk)[-1])["uuid"]
    return talk


def archived(box, talk):
    with box.history() as history:
        talk.path.unlink()
        history.refresh()
    return talk


def test_forget_warns_only_of_messages_that_no_file_has(box):
    whole, shortened = box.talk().user("heron"), box.talk().user("stork").user("crane")
    box.history()
    shortened.path.write_bytes(lines_of(shortened)[0])
    assert "only copy" not in box.run("forget", whole.id, "--yes").stdout
    assert "only copy" in box.run("forget", shortened.id, "--yes").stdout


def test_forget_warns_of_a_long_output_whose_side_file_is_gone(box):
    (whole, _), (partial, side) = with_side_file(box), with_side_file(box)
    box.history()
    side.unlink()
    assert "only copy" not in box.run("forget", whole.id, "--yes").stdout
    assert "only copy" in box.run("forget", partial.id, "--yes").stdout


def test_restore_does_not_forget_the_only_copy_of_an_import(box):
    (export := box.root / "export.json").write_text(json.dumps([writers.claude_ai("chat-one", "The godwit recipe.")]))
    box.run("import", export)
    assert "only copy" in box.run("forget", "chat-one", "--yes").stdout
    box.run("backup", backup := box.root / "saved")
    box.run("forget", "--undo", "chat-one")
    box.run("import", export)
    assert "forget chat-one" in box.run("restore", backup).stdout
    assert found(box.history(), "godwit") == ["chat-one"]


@pytest.mark.parametrize("said", ["before", "after"])
def test_logged_prompts_that_name_no_session_stay_out_with_their_forgotten_conversation(box, said):
    talk, unnamed, elsewhere = box.talk(days_ago=3).user("hello"), box.talk(), box.talk("/work/other")
    unnamed.id = elsewhere.id = None
    if said == "after":
        box.run("forget", talk.id, "--yes")
    talk.now = box.talk().now
    talk.user("plover fever")
    recall(box, unnamed, "plover fever", 2), recall(box, elsewhere, "heron", 2), recall(box, unnamed, "stork", 1)
    box.run("forget", talk.id, "--yes")
    talk.path.unlink()
    box.configure("exclude_projects = ['nothing']")  # has the log read again
    history = box.history()
    assert [len(found(history, word)) for word in ("plover", "heron", "stork")] == [0, 1, 1]


def test_an_upgrade_does_not_bring_back_the_logged_prompts_of_what_an_earlier_release_forgot(box, store_path):
    shutil.copy(REPOSITORY / "fixtures/stores/format-2.sqlite3", store_path)
    unnamed = box.talk()
    unnamed.id = None
    recall(box, unnamed, "plover fever", 20), recall(box, unnamed, "stork", 1)
    read_until = int((time.time() - 10 * 86_400) * 1000)
    run_sql(store_path, f"INSERT INTO sources (state) VALUES (CAST('{read_until}' AS BLOB))")
    run_sql(store_path, "DELETE FROM sources WHERE conversation IS NULL AND path NOTNULL")
    history = box.history()
    assert [len(found(history, word)) for word in ("plover", "stork")] == [0, 1]


@pytest.mark.parametrize("edit", ["", " Edited."])
def test_forget_names_the_conversation_that_was_handed_its_plan(box, edit):
    plan = "# Plover plan\n\nMove the plover records."
    first = box.talk(days_ago=3).user("Plan it.").tool("ExitPlanMode", {"plan": plan}, "Rejected.", failed=True)
    pointer = f"If you need specific details from before exiting plan mode, read the full transcript at: {first.path}"
    second = box.talk().user(f"Implement the following plan:\n\n{plan}{edit}\n\n{pointer}", planContent=plan + edit)
    assert second.id in box.run("forget", first.id, "--yes").stdout


@pytest.mark.parametrize("writer", [writers.Codex, writers.OpenCode])
def test_forget_names_a_fork_whose_copied_turns_are_not_stored_yet(box, writer):
    writers.turn_on(box, writer.source)
    original = writer(box.root).user("heron").reply("A bird.")
    fork, other = original.fork().user("go on"), writer(box.root).user("stork")
    said = box.run("forget", original.id, "--yes").stdout
    assert fork.id in said and other.id not in said


def test_a_rebuilt_transcript_is_resumed_again_only_while_it_is_current(box):
    talk = box.talk().user("One.").claude("Two.")
    original, data = talk.path, talk.path.read_bytes()
    rebuilt = resumed(box, archived(box, talk)).user("Three.").tool("Bash", {"command": "ls"}, "the output").path
    assert b"the output" in resumed(box, talk).path.read_bytes()

    talk.path = original
    talk.append(data).user("Five.", parentUuid=json.loads(data.splitlines()[-1])["uuid"])
    assert resumed(box, archived(box, talk)).path == rebuilt
    assert all(word in rebuilt.read_text() for word in ("Three.", "Five."))
    assert texts(box.history(), talk) == ["One.", "Two.", "Three.", "ls", "the output", "Five."]
    box.run("forget", talk.id, "--yes")
    assert b"Three." not in box.stored_bytes()


def test_a_rebuilt_transcript_is_deleted_a_month_after_its_last_use(box):
    talk = resumed(box, archived(box, box.talk().user("One."))).user("The key is wren-55501.")
    box.configure(r"secret_patterns = ['wren-\d+']")
    for days, exists in ((29, True), (31, False)):
        os.utime(talk.path, (time.time() - days * 86_400,) * 2)
        assert texts(box.history(), talk) == ["One.", "The key is [redacted]."] and talk.path.exists() == exists


def test_a_rebuilt_transcript_that_was_set_aside_is_deleted_though_its_conversation_goes_on(box):
    talk = resumed(box, archived(box, box.talk().user("The key is wren-55501."))).user("Two.")
    box.configure(r"secret_patterns = ['wren-\d+']")
    resumed(box, talk).user("Three.")
    [set_aside] = talk.path.parent.glob("*.orphaned-*")
    os.utime(set_aside, (time.time() - 31 * 86_400,) * 2)
    assert texts(box.history(), talk) == ["The key is [redacted].", "Two.", "Three."]
    assert b"wren-55501" not in box.stored_bytes()


def test_status_names_an_upgrades_copy_until_it_is_deleted(box, store_path):
    shutil.copy(REPOSITORY / "fixtures/stores/format-2.sqlite3", store_path)
    history = box.history()
    [copy] = (box.home / "backups").glob("*.sqlite3")
    assert str(copy) in " ".join(history.status().notices)
    copy.unlink()
    assert "backups" not in " ".join(history.status().notices).replace(str(box.root), "")
