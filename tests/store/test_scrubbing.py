"""Text that is edited out of a transcript leaves every place in the store, and an older copy does not bring it back."""

import json
import os
import shutil
import time

import pytest

from history_mcp.sources.opencode import database
from tests.agents import writers
from tests.store.files import lines_of, recall, run_sql
from tests.store.test_merging import rewrite, with_side_file
from tests.support import found, texts, wait_until

SECRET = "xenopusqq"


def put_back(path, data, *, days_old):
    path.write_bytes(data)
    os.utime(path, (written := time.time() - days_old * 86_400, written))


def edit_with_file(talk):
    arguments = {"file_path": "/work/shop/a.py", "old_string": "one", "new_string": "two"}
    details = {
        "filePath": "/work/shop/a.py",
        "oldString": "one",
        "newString": "two",
        "originalFile": f"one\n{SECRET}\n",
    }
    talk.tool("Edit", arguments, "Updated.", toolUseResult=details)


def reply_on_branch(talk):
    message = {"id": "m1", "role": "assistant", "model": "claude", "content": [], "usage": {"output_tokens": 5}}
    talk.append(talk.record("assistant", message=message, gitBranch=SECRET)).claude("Done.", gitBranch=SECRET)


def title(talk):
    talk.title(f"About {SECRET}")


def pull_request(talk):
    talk.append({"type": "pr-link", "prNumber": 3, "prUrl": f"https://github.com/acme/{SECRET}/pull/3"})


@pytest.mark.parametrize("say", [edit_with_file, reply_on_branch, title, pull_request])
def test_a_scrub_outside_the_text_of_messages_is_erased_too(box, store_path, say):
    say(talk := box.talk().user("heron"))
    history = box.history()
    contents = run_sql(store_path, "SELECT body FROM file_contents")
    purges = run_sql(store_path, "SELECT purge FROM indexes")
    rewrite(talk.path, SECRET, "gone")
    history.refresh()
    assert run_sql(store_path, "SELECT purge FROM indexes") > purges
    assert not any(text in box.stored_bytes() for text in (SECRET.encode(), *(body for (body,) in contents)))


def scrub(talk, old, new):
    """In a database it is done by hand, so the rows keep their times."""
    if isinstance(talk, writers.OpenCode):
        for table in ("part", "session_message"):
            talk.sql(f"UPDATE {table} SET data = replace(data, ?, ?)", old, new)
    else:
        rewrite(talk.path, old, new)


@pytest.mark.parametrize("writer", writers.AGENTS)
def test_a_scrub_of_the_last_reply_is_erased(box, writer):
    writers.turn_on(box, writer.source)
    talk = writer(box.root).user("heron").reply(f"It is {SECRET}.")
    history = box.history()
    for old, new, left in (
        (SECRET, "XXXXXXXXX", ["It is XXXXXXXXX."]),
        (" XXXXXXXXX.", "", ["It is"]),
        ("It is", "", []),
    ):
        scrub(talk, old, new)
        history.refresh()
        assert texts(history, talk) == ["heron", *left] and old.strip().encode() not in box.stored_bytes()


@pytest.mark.parametrize("writer", [writers.Gemini, writers.WholeGemini, writers.OpenCode, writers.OpenCode2])
@pytest.mark.parametrize("kind", ["thought", "output"])
def test_an_emptied_last_thought_or_output_goes(box, writer, kind):
    writers.turn_on(box, writer.source)
    talk = writer(box.root).user("heron")
    talk.think(SECRET) if kind == "thought" else talk.run("env", SECRET)
    history = box.history()
    scrub(talk, SECRET, "")
    history.refresh()
    assert texts(history, talk) == ["heron", *["env"] * (kind == "output")]


@pytest.mark.parametrize("so_far", ["", "First, take"])
def test_a_copy_of_opencodes_database_from_within_the_last_reply_takes_nothing_away(box, so_far):
    writers.turn_on(box, "opencode")
    talk = writers.OpenCode(box.root).user("heron")
    talk.message("assistant", {"type": "text", "text": so_far}, time={"created": 1})
    older = talk.path.read_bytes()
    talk.sql("UPDATE part SET data = json_set(data, '$.text', 'First, take two eggs.') WHERE message_id = ?", talk.last)
    talk.sql("UPDATE message SET data = json_set(data, '$.time.completed', 2) WHERE id = ?", talk.last)
    history = box.history()
    talk.path.write_bytes(older)
    history.refresh()
    assert texts(history, talk) == ["heron", "First, take two eggs."]


def test_a_gemini_log_that_is_cut_within_its_last_reply_takes_nothing_away(box):
    writers.turn_on(box, "gemini")
    talk = writers.Gemini(box.root).user("heron")
    call = {"id": "1", "name": "run_shell_command", "args": {"command": "ls"}, "status": "executing"}
    talk.message("gemini", "Looking.", thoughts=[{"description": "Hm."}], toolCalls=[call])
    talk.line(talk.messages[-1] | {"toolCalls": [call | {"status": "success", "resultDisplay": "a.py"}]})
    history, held = box.history(), lines_of(talk)
    for cut in range(1, 5):
        talk.path.write_bytes(b"".join(held[:-cut]))
        history.refresh()
        assert texts(history, talk) == ["heron", "Hm.", "Looking.", "ls", "a.py"]


def test_a_running_server_follows_an_edit_in_opencodes_database(box):
    writers.turn_on(box, "opencode")
    talk, history = writers.OpenCode(box.root).user(SECRET), box.history()
    history.watch()
    talk.reply("stork")
    wait_until(lambda: texts(history, talk) == [SECRET, "stork"])
    scrub(talk, SECRET, "gone")
    wait_until(lambda: history.catch_up() and texts(history, talk) == ["gone", "stork"])


def test_opencodes_database_is_not_read_through_again_until_it_changes(box, monkeypatch):
    writers.turn_on(box, "opencode")
    writers.OpenCode(box.root).user("heron")
    box.history().close()
    monkeypatch.setattr(database, "checksums", None)
    assert found(box.history(), "heron")


@pytest.mark.parametrize("kind", ["user", "reply", "think"])
def test_an_emptied_codex_record_goes_and_no_backup_brings_it_back(box, kind):
    writers.turn_on(box, "codex")
    talk = getattr(writers.Codex(box.root).user("heron"), kind)(SECRET).reply("stork")
    history = box.history()
    box.run("backup", backup := box.root / "saved")
    rewrite(talk.path, SECRET, "")
    history.refresh()
    assert box.run("restore", backup).returncode == 0
    assert texts(history, talk) == ["heron", "stork"] and SECRET.encode() not in box.stored_bytes()


@pytest.mark.parametrize("left", ["gone", ""])
@pytest.mark.parametrize("sign", ["date", "length"])
def test_an_older_copy_does_not_bring_a_secret_back_even_once_it_is_continued(box, store_path, left, sign):
    talk = box.talk().user("heron").user(SECRET).claude("noted")
    older = talk.path.read_bytes()
    if sign == "length":
        talk.user("stork")
    history = box.history()
    rewrite(talk.path, SECRET, left)
    history.refresh()
    scrubbed = texts(history, talk)
    put_back(talk.path, older, days_old=sign == "date")
    history.refresh()
    talk.user("crane")
    run_sql(store_path, "UPDATE readings SET parser = 0, stamp = ''")
    history.refresh()
    assert texts(history, talk) == [*scrubbed, "crane"] and SECRET.encode() not in box.stored_bytes()


@pytest.mark.parametrize("sidecar", ["custom-title.json", "subagents/agent-a7c41e9.meta.json"])
def test_a_scrub_of_a_sidecar_alone_is_followed(box, sidecar):
    talk = box.talk().user("heron")
    talk.subagent("a7c41e9").user("stork")
    (path := talk.path.with_suffix("") / sidecar).write_text(json.dumps(dict.fromkeys(("title", "name"), SECRET)))
    history = box.history()
    assert SECRET in history.read(talk.id).text + history.read(talk.id, agent="a7c41e9").text
    rewrite(path, SECRET, "gone")
    history.refresh()
    assert SECRET.encode() not in box.stored_bytes()


def test_a_copy_that_the_scrubber_missed_does_not_bring_a_secret_back(box):
    talk = box.talk().user(f"It is {SECRET}.")
    shutil.copy(talk.path, talk.path.with_stem(f"{talk.id} 2"))
    history = box.history()
    rewrite(talk.path, SECRET, "gone")
    history.refresh()
    talk.path.unlink()
    history.refresh()
    assert texts(history, talk) == ["It is gone."]


def test_an_edit_can_be_edited_back(box):
    talk = box.talk().user("heron").claude("a long log")
    history = box.history()
    for old, new in (("a long log", "[trimmed]"), ("[trimmed]", "a long log")) * 2:
        rewrite(talk.path, old, new)
        put_back(talk.path, talk.path.read_bytes(), days_old=0)
        history.refresh()
        assert texts(history, talk) == ["heron", new]


def test_an_older_copy_does_not_bring_back_an_earlier_title_but_the_person_can(box):
    talk = box.talk().user("heron").title("First name")
    older = talk.path.read_bytes()
    talk.user("stork").title("Second name")
    history = box.history()
    talk.path.write_bytes(older)
    history.refresh()
    assert found(history, "second") == [talk.id]
    talk.title("First name")
    history.refresh()
    assert history.conversation(talk.id).title == "First name"


def forks_long_output(box):
    original, side = with_side_file(box)
    talk = box.talk()
    talk.append(original.path.read_bytes()).user("stork")
    original.path.unlink()
    return talk, side


def copilots_long_output(box):
    side = box.root / "1-copilot-tool-output-ab.txt"
    stub = f"Output too large to read at once (40 KB). Saved to: {side}"
    return writers.Copilot(box.root).user("heron").run("make", stub), side


def opencodes_long_output(box):
    talk = writers.OpenCode(box.root).user("heron")
    (side := talk.path.parent / "tool-output" / "tool_1").parent.mkdir()
    talk.tool("bash", {"command": "make"}, "a preview", outputPath=str(side))
    for number in range(25):  # so that later readings go on from a checkpoint after it
        talk.reply(f"step {number}")
    return talk, side


LONG_OUTPUTS = [with_side_file, forks_long_output, copilots_long_output, opencodes_long_output]


@pytest.mark.parametrize("write", LONG_OUTPUTS)
def test_a_side_file_is_followed_when_it_arrives_is_scrubbed_and_is_put_back(box, write):
    writers.turn_on(box, "copilot", "opencode")
    talk, side = write(box)
    side.unlink(missing_ok=True)
    history = box.history()
    count = len(texts(history, talk))
    for text in (f"It is {SECRET}", "It is", f"It is {SECRET}", "It is gone"):
        talk.user("go on")
        history.refresh()
        put_back(side, text.encode(), days_old=0)
        history.refresh()
        assert text in texts(history, talk) and bool(found(history, SECRET, include_tools=True)) == (SECRET in text)
    side.write_text("")
    history.refresh()
    assert "It is gone" in texts(history, talk) and len(texts(history, talk)) == count + 4
    assert SECRET.encode() not in box.stored_bytes()


def test_a_running_server_follows_a_scrub_of_a_side_file(box):
    talk, side = with_side_file(box)
    history = box.history()
    history.watch()
    talk.user("stork")
    wait_until(lambda: found(history, "stork"))
    rewrite(side, "wren-412", "gone")
    wait_until(lambda: texts(history, talk)[2].endswith("total is gone"))


def test_a_new_or_deleted_side_file_does_not_have_its_transcript_read_again(box, store_path):
    talk, side = with_side_file(box)
    history = box.history()
    before = run_sql(store_path, "SELECT id FROM readings")
    side.rename(other := side.with_name("b2.txt"))
    talk.tool("Bash", {"command": "make"}, f"<persisted-output>\nFull output saved to: {other}")
    history.refresh(), history.refresh()
    assert run_sql(store_path, "SELECT id FROM readings") == before


def test_a_scrub_of_claude_codes_copy_of_a_file_and_of_a_paste_is_followed(box):
    talk, logged = box.talk().user("Fix it."), box.talk()
    copy, paste = box.claude / "file-history" / talk.id / "abc@v1", box.claude / "paste-cache" / "abc.txt"
    for side in (copy, paste):
        side.parent.mkdir(parents=True)
        side.write_text(f"first {SECRET}")
    talk.append({"type": "file-history-delta", "trackingPath": "a.py", "backup": {"backupFileName": "abc@v1"}})
    talk.tool("Edit", {"file_path": "/work/shop/a.py", "old_string": "first", "new_string": "second"}, "ok")
    line = {"display": "[Pasted text #1]", "timestamp": 1_700_000_000_000, "project": talk.cwd, "sessionId": logged.id}
    writers.append(box.claude / "history.jsonl", line | {"pastedContents": {"1": {"contentHash": "abc"}}})
    history = box.history()
    rewrite(copy, SECRET, "gone"), rewrite(paste, SECRET, "gone")
    history.refresh()
    assert box.run("recover", "a.py").stdout == "second gone" and texts(history, logged) == ["first gone"]
    assert SECRET.encode() not in box.stored_bytes()


@pytest.mark.parametrize("left", ["gone", ""])
@pytest.mark.parametrize("names_session", [True, False])
def test_a_scrub_of_the_prompt_log_outlasts_an_older_copy_of_it(box, left, names_session):
    talk, log = box.talk(), box.claude / "history.jsonl"
    talk.id = talk.id if names_session else None
    recall(box, talk, SECRET, 90), recall(box, talk, "heron", 89)
    older, history = log.read_bytes(), box.history()
    rewrite(log, SECRET, left)
    history.refresh()
    put_back(log, older, days_old=1)
    history.refresh()
    assert history.status().messages == 1 + bool(left) and SECRET.encode() not in box.stored_bytes()
