"""What the store keeps as files are appended to, rewritten, moved and deleted."""

import os
import shutil

import pytest

from history_mcp.sources import claude_code
from history_mcp.sources.claude_code import ClaudeCode
from tests.store.files import lines_of
from tests.support import found, texts


def numbered(history, talk):
    return [(message.id, message.number, message.text) for message in history.messages(talk.id)]


def test_appends_never_renumber(box):
    talk = box.talk().user("one").claude("two")
    history = box.history()
    before = numbered(history, talk)
    talk.user("three")
    history.refresh()
    assert numbered(history, talk)[:2] == before
    assert [number for _, number, _ in numbered(history, talk)] == [1, 2, 3]


def test_a_record_that_leaves_its_file_is_kept_and_status_says_so(box):
    talk = box.talk().user("heron").user("stork").user("crane")
    history = box.history()
    before, lines = numbered(history, talk), lines_of(talk)
    talk.path.write_bytes(lines[0] + lines[2])
    history.refresh()
    assert numbered(history, talk) == before and found(history, "stork") == [talk.id]
    assert "kept 1 message that left the transcripts of 1 conversation" in " ".join(history.status().notices)
    talk.path.write_bytes(b"".join(lines))
    history.refresh()
    assert numbered(history, talk) == before and not history.status().notices


def test_an_edit_in_the_middle_of_a_grown_file_is_noticed(box):
    talk = box.talk().user("the heron " + "pad " * 200_000).user("the stork").user("pad " * 200_000)
    history = box.history()
    talk.path.write_bytes(talk.path.read_bytes().replace(b"stork", b"egret"))
    talk.user("more")
    history.refresh()
    assert (found(history, "stork"), found(history, "egret")) == ([], [talk.id])


@pytest.mark.parametrize("lose", [os.remove, lambda path: path.write_bytes(b"")])
def test_a_lost_file_is_archived_and_survives_a_rebuild(box, lose):
    talk = box.talk().user("why the heron?").claude("because").title("Wading birds")
    history = box.history()
    lose(talk.path)
    history.refresh(rebuild=True)
    assert history.conversation(talk.id).archived
    assert found(history, "heron") == found(history, "wading") == [talk.id]
    assert texts(history, talk) == ["why the heron?", "because"]


def test_an_archived_conversation_that_begins_again_goes_on(box):
    talk = box.talk().user("heron")
    history = box.history()
    talk.path.unlink()
    history.refresh()
    talk.last_uuid = None
    talk.user("stork").user("crane")
    history.refresh()
    assert texts(history, talk) == ["heron", "stork", "crane"]
    assert not history.conversation(talk.id).archived


def test_a_file_that_begins_with_a_child_of_ours_goes_on(box):
    talk = box.talk().user("heron " * 50)
    history = box.history()
    talk.path.unlink()
    talk.append({"type": "permission-mode", "permissionMode": "plan"})
    history.refresh()
    talk.user("stork").user("crane")
    history.refresh()
    assert texts(history, talk)[1:] == ["stork", "crane"]


def test_a_restored_file_doubles_nothing(box):
    talk = box.talk().user("heron").claude("stork")
    history = box.history()
    data = talk.path.read_bytes()
    talk.path.unlink()
    history.refresh()
    talk.append(data).user("crane")
    history.refresh()
    assert texts(history, talk) == ["heron", "stork", "crane"]


@pytest.mark.parametrize("archive", ["true", "false"])
def test_one_id_in_two_folders_is_one_conversation(box, archive):
    box.configure(f"archive = {archive}")
    talk = box.talk().user("heron")
    history = box.history()
    other = box.talk(session=talk.id, folder="elsewhere").append(talk.path.read_bytes()).user("stork")
    history.refresh()
    assert history.recent().total == 1
    assert texts(history, talk) == ["heron", "stork"]

    other.path.unlink()
    history.refresh()
    assert texts(history, talk) == (["heron", "stork"] if archive == "true" else ["heron"])
    assert not history.conversation(talk.id).archived


def test_with_the_archive_off_a_moved_file_is_still_the_truth(box):
    box.configure("archive = false")
    talk = box.talk().user("heron").user("stork")
    history = box.history()
    talk.path = talk.path.parent.rename(box.projects / "moved") / talk.path.name
    history.refresh()
    talk.path.write_bytes(lines_of(talk)[0])
    history.refresh()
    assert texts(history, talk) == ["heron"]


def test_with_the_archive_off_a_deleted_conversation_goes(box):
    box.configure("archive = false")
    talk = box.talk().user("heron").title("Wading birds")
    talk.subagent().user("look").claude("stork")
    history = box.history()
    shutil.rmtree(talk.path.parent)
    history.refresh()
    assert (history.recent().total, history.status().messages) == (0, 0)


def test_turning_the_archive_off_destroys_nothing(box):
    talk = box.talk().user("heron")
    history = box.history()
    talk.path.unlink()
    history.refresh()
    box.configure("archive = false")
    history = box.history()
    assert found(history, "heron") == [talk.id]
    assert "forget --archived" in " ".join(history.status().notices)


def test_another_roots_conversations_are_not_taken_for_deleted(box):
    box.configure("archive = false")
    talk = box.talk().user("heron")
    box.history()
    talk.path.unlink()
    box.history(roots=[box.root / "other"])
    box.configure("")
    assert found(box.history(), "heron") == [talk.id]


def test_a_new_parser_reads_live_files_again_and_an_old_one_leaves_its_work(box, monkeypatch):
    talk = box.talk().user("heron")
    box.history()
    real, reads = claude_code.read_batches, []

    def shouting(transcript, position, redact, *others):
        reads.append(position.offset)
        return real(transcript, position, str.upper, *others)

    with monkeypatch.context() as newer:
        newer.setattr(ClaudeCode, "version", ClaudeCode.version + 1)
        newer.setattr(claude_code, "read_batches", shouting)
        assert texts(box.history(), talk) == ["HERON"]
        box.history()
    assert reads == [0]
    talk.user("stork")
    assert texts(box.history(), talk) == ["HERON", "stork"]


def test_a_rewrite_that_keeps_size_and_time_is_noticed(box):
    talk = box.talk().user("heron")
    history, before = box.history(), talk.path.stat()
    talk.path.write_bytes(talk.path.read_bytes().replace(b"heron", b"stork"))
    os.utime(talk.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    history.refresh()
    assert texts(history, talk) == ["stork"]


def test_a_conversation_split_over_two_folders_is_read_in_order(box):
    talk = box.talk().user("heron " * 100_000)
    os.utime(talk.path, (1e9, 1e9))
    box.talk(session=talk.id, folder="elsewhere").user("stork")
    assert [text[:5] for text in texts(box.history(), talk)] == ["heron", "stork"]
