"""The merge rule on edited records, side files, newer parsers, and transcripts that their agents rewrite."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from history_mcp.sources import claude_code, lines
from history_mcp.sources.claude_code import ClaudeCode
from history_mcp.sources.claude_code import records as claude_reader
from history_mcp.sources.files import open_database
from tests.agents import writers
from tests.store.files import lines_of, recall, run_sql
from tests.support import found, texts


def numbered(history, talk):
    return [(message.number, message.text) for message in history.messages(talk.id)]


def rewrite(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def with_side_file(box):
    talk = box.talk().user("Run the report.")
    (side := talk.path.parent / talk.id / "tool-results" / "b1.txt").parent.mkdir(parents=True)
    side.write_text("filler line\n" * 300 + "the bittern total is wren-412\n")
    stub = f"<persisted-output>\nOutput too large. Full output saved to: {side}\n\nPreview:\negret\n</persisted-output>"
    return talk.tool("Bash", {"command": "make report"}, stub).claude("Done."), side


@pytest.mark.parametrize("left", ["The door code is [gone].", ""])
def test_a_scrubbed_record_takes_effect_down_to_the_bytes_and_the_others_keep_their_numbers(box, left):
    talk = box.talk().user("heron").user("The door code is xenopusqq.").claude("noted").title("About xenopusqq")
    history = box.history()
    rewrite(talk.path, "The door code is xenopusqq.", left)
    rewrite(talk.path, "xenopusqq", "doors")
    history.refresh()
    assert numbered(history, talk) == [(1, "heron"), *([(2, left)] if left else []), (3, "noted")]
    assert b"xenopusqq" not in box.stored_bytes()


def test_a_scrubbed_prompt_log_takes_effect_and_a_lost_paste_does_not(box):
    talk = box.talk()
    recall(box, talk, "The door code is plover.", 90)
    (paste := box.claude / "paste-cache" / "abc.txt").parent.mkdir()
    paste.write_text("the pasted avocet")
    line = {"display": "See [Pasted text #1]", "timestamp": 1_700_000_000_000, "project": talk.cwd}
    with (log := box.claude / "history.jsonl").open("a") as file:
        print(json.dumps(line | {"sessionId": talk.id, "pastedContents": {"1": {"contentHash": "abc"}}}), file=file)
    history = box.history()
    paste.unlink()
    rewrite(log, "plover", "[gone]")
    history.refresh()
    assert sorted(texts(history, talk)) == ["See the pasted avocet", "The door code is [gone]."]


def test_a_whole_output_outlasts_its_side_file_and_is_masked_again(box):
    talk, side = with_side_file(box)
    history = box.history()
    side.unlink()
    box.configure(r"secret_patterns = ['wren-\d+']")
    history.refresh()
    assert texts(history, talk)[2].endswith("the bittern total is [redacted]") and len(texts(history, talk)) == 4


def test_a_preview_can_be_scrubbed_and_a_backup_makes_it_whole(box):
    talk, side = with_side_file(box)
    box.run("backup", backup := box.root / "saved")
    side.unlink(), shutil.rmtree(box.home)
    history = box.history()
    rewrite(talk.path, "egret", "[gone]")
    history.refresh()
    assert texts(history, talk)[2].endswith("[gone]")
    box.run("restore", backup)
    assert found(history, "bittern", include_tools=True) == [talk.id] and len(texts(history, talk)) == 4


def test_claude_codes_copy_of_a_file_outlasts_its_clean_up(box, store_path):
    talk = box.talk().user("Fix it.")
    (copy := box.claude / "file-history" / talk.id / "abc@v1").parent.mkdir(parents=True)
    copy.write_text("the first version\n")
    talk.append({"type": "file-history-delta", "trackingPath": "a.py", "backup": {"backupFileName": "abc@v1"}})
    talk.tool("Edit", {"file_path": "/work/shop/a.py", "old_string": "first", "new_string": "second"}, "ok")
    history = box.history()
    [contents] = run_sql(store_path, "SELECT * FROM file_contents")
    copy.unlink()
    run_sql(store_path, "UPDATE readings SET parser = 0, stamp = ''")
    history.refresh()
    assert run_sql(store_path, "SELECT * FROM file_contents") == [contents]
    assert box.run("recover", "a.py").stdout == "the second version\n"


def test_a_result_whose_call_was_cut_off_is_still_that_calls(box):
    talk = box.talk().user("heron").tool("Bash", {"command": "make"}, "412 passed in the long log")
    history = box.history()
    talk.path.write_bytes(lines_of(talk)[2].replace(b"412 passed in the long log", b"[trimmed]"))
    history.refresh()
    assert [(each.tool, each.text) for each in history.messages(talk.id)][1:] == [
        ("Bash", "make"),
        ("Bash", "[trimmed]"),
    ]


def test_a_cut_head_adds_no_result_that_was_left_out_and_no_second_subagent(box):
    talk = box.talk().user("heron").tool("mcp__history__search_conversations", {"query": "heron"}, "old hits")
    talk.user("look", isSidechain=True).claude("looking", isSidechain=True).claude("seen", isSidechain=True)
    history = box.history()
    held = lines_of(talk)
    talk.path.write_bytes(held[2] + held[4] + held[5])
    history.refresh()
    assert history.status().messages == 4 and texts(history, talk) == ["heron"]


def test_a_skill_stays_when_the_file_stops_before_its_reply(box):
    talk = box.talk().user("<command-name>/review</command-name>")
    older = talk.path.read_bytes()
    history = box.history()
    talk.claude("Reviewed.")
    history.refresh()
    talk.path.write_bytes(older)
    history.refresh()
    assert texts(history, talk) == ["/review", "Reviewed."]


@pytest.mark.parametrize("shortened", [False, True])
@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
def test_a_newer_parser_adds_drops_and_recasts_in_place(box, monkeypatch, batch_bytes, shortened):
    talk = box.talk()
    for text in ("first image", "a", "injected", "second image", "b", "recast", "c", "third image", "d", "last"):
        talk.user(text)
    real = claude_code.read_batches

    def parser(version, revise):
        def read(*arguments):
            for batch in real(*arguments):
                batch.entries = [entry for entry in map(revise, batch.entries) if entry]
                yield batch

        monkeypatch.setattr(claude_code, "read_batches", read)
        monkeypatch.setattr(ClaudeCode, "version", version)

    def newer(entry):
        recast = replace(entry, role=type(entry.role).RECAP)
        return {"injected": None, "recast": recast}.get(entry.text, entry)

    monkeypatch.setattr(lines, "BLOCK_BYTES", 400)
    monkeypatch.setattr(claude_reader, "BATCH_BYTES", batch_bytes)
    parser(100, lambda entry: None if entry.text in ("second image", "third image") else entry)
    box.history()
    if shortened:
        talk.path.write_bytes(b"".join(lines_of(talk)[:-1]))
    parser(101, newer)
    history = box.history()
    assert numbered(history, talk) == [
        *enumerate(["first image", "a", "second image", "b", "recast", "c", "third image", "d", "last"], 1)
    ]
    assert [each.text for each in history.messages(talk.id) if each.role != "user"] == ["recast"]
    assert found(history, "injected") == []


@pytest.mark.parametrize("suffix", [".sync-conflict-20260301-101500-ABC", " (conflicted copy 2026-03-01)", " 2", "-PC"])
def test_a_conflict_copy_is_the_same_conversation(box, suffix):
    talk = box.talk().user("heron")
    subagent = talk.subagent().user("look")
    other = box.talk(session=talk.id, days_ago=1)
    other.path = shutil.copy(talk.path, talk.path.with_stem(talk.id + suffix))
    other.user("stork")
    if suffix != "-PC":  # a subagent's own id may have a dash in it
        shutil.copy(subagent.path, subagent.path.with_stem(subagent.path.stem + suffix))
    history = box.history()
    assert (history.recent().total, history.status().messages) == (1, 3) and texts(history, talk) == ["heron", "stork"]
    other.path.unlink()
    history.refresh()
    assert "kept 1 message " in " ".join(history.status().notices)


@pytest.mark.parametrize("suffix", [".sync-conflict-20260301-101500-ABC", " (conflicted copy)", "-PC"])
@pytest.mark.parametrize("copied", ["files", "folders"])
def test_conflict_copies_of_any_agents_files_and_folders_add_nothing(box, suffix, copied):
    writers.turn_on(box, "codex", "gemini", "copilot")
    claude = box.talk().user("heron")
    talks = [
        writer(box.root).user("heron").delegate("look", "seen")
        for writer in (writers.Codex, writers.Gemini, writers.Copilot)
    ]
    flat = writers.Copilot(box.root).user("heron")
    flat.path.rename(flat.path.parents[1] / f"{flat.id}.jsonl")
    if copied == "folders":
        claude.subagent().user("look")
    history = box.history()
    before = history.status()
    for path in list(box.root.rglob("*")):
        if copied == "files" and path.suffix == ".jsonl":
            shutil.copy(path, path.with_stem(path.stem + suffix))
        elif copied == "folders" and path.name in [talk.id for talk in (claude, *talks)]:
            shutil.copytree(path, path.with_name(path.name + suffix))
    history.refresh()
    after = history.status()
    assert (after.conversations, after.messages, after.files > before.files) == (5, before.messages, True)


def test_a_turn_that_only_the_conflict_copy_of_a_copilot_log_has_is_kept(box):
    writers.turn_on(box, "copilot")
    talk = writers.Copilot(box.root).user("heron").reply("A bird.")
    original, talk.path = talk.path, shutil.copy(talk.path, talk.path.with_stem("events (conflicted copy)"))
    talk.user("stork")
    history = box.history()
    talk.path = original
    talk.user("crane")
    history.refresh()
    said = [(each.text, each.undone) for each in history.messages(talk.id)]
    assert said == [(text, False) for text in ("heron", "A bird.", "stork", "crane")]


def test_a_conflict_copy_that_was_stored_as_its_own_conversation_joins_its_original(box, store_path):
    talk = box.talk().user("heron")
    copy = shutil.copy(talk.path, talk.path.with_stem("copy"))
    assert box.history().recent().total == 2
    named = copy.rename(copy.with_stem(f"{talk.id} 2"))
    with closing(sqlite3.connect(store_path)) as sql, sql:
        sql.execute("UPDATE readings SET path = ?, parser = 0, stamp = '' WHERE path = ?", (bytes(named), bytes(copy)))
    assert found(box.history(), "heron") == [talk.id]


def test_codex_records_that_are_only_counted_survive_a_cut_head(box):
    writers.turn_on(box, "codex")
    talk = writers.Codex(box.root)
    for text in ("heron", "stork", "crane"):
        talk.event("user_message", message=text)
    history = box.history()
    first, _, *rest = lines_of(talk)
    talk.path.write_bytes(b"".join([first, *rest]).replace(b"crane", b"[gone]"))
    talk.event("user_message", message="egret")
    history.refresh()
    assert texts(history, talk) == ["heron", "stork", "[gone]", "egret"]


def test_a_codex_rollback_read_again_in_parts_undoes_no_later_turn(box, store_path):
    writers.turn_on(box, "codex")
    talk = writers.Codex(box.root).user("heron").user("mistake").event("thread_rolled_back", num_turns=1)
    older = talk.path.read_bytes()
    history = box.history()
    talk.user("stork")
    history.refresh()
    talk.path.write_bytes(older)
    history.refresh()
    assert [each.undone for each in history.messages(talk.id)] == [False, True, False]


@pytest.mark.parametrize("writer", [writers.Gemini, writers.WholeGemini])
def test_a_transcript_that_is_read_whole_keeps_what_an_older_copy_lacks(box, store_path, writer):
    writers.turn_on(box, "gemini")
    talk = writer(box.root).user("the code is plover").reply("First, take")
    older = talk.path.read_bytes()
    history = box.history()
    first = next(iter(history.messages(talk.id))).id
    talk.messages[-1]["content"] = "First, take two eggs."
    talk.line(talk.messages[-1]).user("thanks")
    history.refresh()
    assert next(iter(history.messages(talk.id))).id == first
    assert run_sql(store_path, "SELECT count(*) FROM readings") == [(1,)]
    talk.path.write_bytes(older.replace(b"plover", b"[gone]"))
    history.refresh()
    assert numbered(history, talk) == [(1, "the code is [gone]"), (2, "First, take two eggs."), (3, "thanks")]


def test_an_opencode_fork_keeps_the_turn_that_its_original_undoes(box):
    writers.turn_on(box, "opencode")
    original = writers.OpenCode(box.root).user("heron").user("bittern")
    fork = original.fork().user("go on")
    history = box.history()
    original.sql("DELETE FROM message WHERE id = ?", original.last)
    original.user("another way")
    history.refresh()
    assert [(each.text, each.undone) for each in history.messages(original.id)][1:] == [
        ("bittern", True),
        ("another way", False),
    ]
    assert [each.text for each in history.messages(fork.id) if not each.undone][-2:] == ["bittern", "go on"]


def test_a_later_export_completes_a_reply_and_an_earlier_one_does_not_undo_that(box):
    export = writers.claude_ai("chat-one", "The godwit recipe.", "First, take")
    (earlier := box.root / "earlier.json").write_text(json.dumps([export]))
    (later := box.root / "later.json").write_text(json.dumps([export]).replace("First, take", "First, take two eggs."))
    for path in (earlier, later, earlier):
        assert box.run("import", path).returncode == 0
    assert [each.text for each in box.history().messages("chat-one")] == ["The godwit recipe.", "First, take two eggs."]


def test_opening_another_programs_database_keeps_this_process_s_locks_on_it(box):
    path = box.root / "other.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as own:
        own.executescript("CREATE TABLE t (x); BEGIN IMMEDIATE")
        open_database(path).close()
        box.command[1:] = ["-c", "import sqlite3; sqlite3.connect('other.db', timeout=0).execute('BEGIN IMMEDIATE')"]
        assert "locked" in box.run().stderr


def test_a_new_reading_leaves_a_handed_plan_approved(box, store_path):
    plan = "# Plover plan\n\nMove the records."
    refusal = "The user doesn't want to proceed with this tool use."
    talk = box.talk().user("Plan it.").tool("ExitPlanMode", {"plan": plan}, refusal, failed=True)
    box.talk(days_ago=1).user(f"Implement the following plan:\n\n{plan}", planContent=plan)
    history = box.history()
    run_sql(store_path, "UPDATE readings SET parser = 0, stamp = ''")
    history.refresh()
    assert [each.outcome for each in history.messages(talk.id) if each.role == "recap"] == ["approved"]


@pytest.mark.parametrize("writer", [writers.Codex, writers.ScriptedCodex, writers.Copilot])
def test_a_head_cut_at_any_line_changes_no_message(box, writer):
    writers.turn_on(box, writer.source)
    talk = writer(box.root).user("heron").search("heron", "old hits").run("make", "no rule", 2).reply("It fails.")
    talk.compact("So far").user("stork")
    history = box.history()

    def stored():
        return [(each.text, each.outcome, each.undone, each.compacted) for each in history.messages(talk.id)]

    before, (first, *rest) = stored(), lines_of(talk)
    for cut in range(1, len(rest) - 1):
        talk.path.write_bytes(b"".join([first, *rest[cut:]]))
        history.refresh()
        assert stored() == before


def test_a_new_pattern_in_an_edit_spares_the_stored_copy_of_its_file(box):
    talk = box.talk().user("Fix it.")
    (copy := box.claude / "file-history" / talk.id / "abc@v1").parent.mkdir(parents=True)
    copy.write_text("the wren-1 version\n")
    talk.append({"type": "file-history-delta", "trackingPath": "a.py", "backup": {"backupFileName": "abc@v1"}})
    talk.tool("Edit", {"file_path": "/work/shop/a.py", "old_string": "wren-1", "new_string": "second"}, "ok")
    history = box.history()
    copy.unlink()
    box.configure(r"secret_patterns = ['wren-\d+']")
    history.refresh()
    assert box.run("recover", "a.py").stdout == "the second version\n"


@pytest.mark.parametrize("is_older_copy", [False, True])
def test_copilots_undo_marks_the_turn_and_an_older_copy_does_not(box, is_older_copy):
    writers.turn_on(box, "copilot")
    talk = writers.Copilot(box.root).user("heron")
    older, written = talk.path.read_bytes(), writers.now() / 1000
    talk.user("stork")
    history = box.history()
    talk.path.write_bytes(older)
    if is_older_copy:
        os.utime(talk.path, (written, written))
    history.refresh()
    assert [each.undone for each in history.messages(talk.id)] == [False, not is_older_copy]
