"""Real file events, through the background indexer."""

import errno
import logging
import os
import shutil
import threading
import time

import pytest

from history_mcp.core.results import Progress
from history_mcp.indexer import sync, watcher
from history_mcp.indexer.writer import IndexWriter
from tests.support import found, texts, wait_until


@pytest.fixture(params=["auto", "poll"])
def history(box, request):
    box.configure(f"watcher = '{request.param}'")
    return watching(box)


def watching(box, **flags):
    history = box.history(refresh=False, **flags)
    history.watch()
    assert history.catch_up(timeout=None)
    return history


def finds(history, query, talk):
    return wait_until(lambda: found(history, query) == [talk.id])


def test_a_late_root_appends_and_rewrites(box, history):
    talk = box.talk().user("heron")
    assert finds(history, "heron", talk)
    assert finds(history, "stork", talk.user("stork"))
    talk.subagent().user("look").claude("crane")
    assert finds(history, "crane", talk)
    draft = talk.path.with_suffix(".tmp")
    draft.write_bytes(talk.path.read_bytes().replace(b"stork", b"egret"))
    draft.replace(talk.path)
    assert finds(history, "egret", talk)
    assert texts(history, talk) == ["heron", "egret"]


def test_a_replaced_root(box, history):
    old = box.talk().user("heron")
    finds(history, "heron", old)
    shutil.rmtree(box.projects)
    new = box.talk().user("stork")
    assert finds(history, "stork", new)
    assert finds(history, "crane", new.user("crane"))
    assert wait_until(lambda: history.conversation(old.id).archived)


def test_a_folder_moved_within_and_out(box, history):
    talk = box.talk().user("heron")
    finds(history, "heron", talk)
    talk.path = talk.path.parent.rename(box.projects / "renamed") / talk.path.name
    finds(history, "stork", talk.user("stork"))
    assert texts(history, talk) == ["heron", "stork"]
    talk.path.parent.rename(box.root / "outside")
    assert wait_until(lambda: history.conversation(talk.id).archived)


def test_a_file_that_is_away_for_a_moment_is_not_archived(box, monkeypatch):
    monkeypatch.setattr(sync, "GRACE_SECONDS", 600)
    talk = box.talk().user("heron")
    history = watching(box)
    talk.path.unlink()
    finds(history, "crane", box.talk().user("crane"))
    talk.last_uuid = None
    finds(history, "stork", talk.user("stork"))
    assert texts(history, talk) == ["heron", "stork"]
    assert not history.conversation(talk.id).archived


def test_a_linked_root_and_a_linked_project(box):
    (box.root / "real").mkdir()
    (box.root / "aside").mkdir()
    box.claude.mkdir()
    box.projects.symlink_to(box.root / "real")
    history = watching(box)
    (box.projects / "linked").symlink_to(box.root / "aside")
    (box.projects / "loop").symlink_to(box.projects)
    for word, talk in (("heron", box.talk()), ("stork", box.talk(folder="linked"))):
        assert finds(history, word, talk.user(word))
        assert finds(history, f"{word}again", talk.user(f"{word}again"))


def test_lost_events_bring_a_rescan(box, monkeypatch):
    talk = box.talk().user("heron")
    real = watcher._Handler.dispatch
    lost = watcher.events.EventsLostEvent("")
    monkeypatch.setattr(watcher._Handler, "dispatch", lambda self, event: real(self, lost))
    history = watching(box)
    assert finds(history, "stork", talk.user("stork"))


def test_it_polls_when_watches_run_out_at_the_start(box, monkeypatch):
    def refuse(self):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(watcher.Observer, "start", refuse)
    talk = box.talk().user("heron")
    history = watching(box)
    assert finds(history, "stork", talk.user("stork"))


def test_it_polls_when_watches_run_out_later(box, monkeypatch):
    monkeypatch.setattr(watcher._Handler, "dispatch", lambda self, event: None)
    talk = box.talk().user("heron")
    history = watching(box)
    logging.getLogger("watchdog.observers.inotify").warning("Unable to watch %r: %s", "folder", "no space")
    finds(history, "stork", talk.user("stork"))
    assert finds(history, "crane", talk.user("crane"))


def test_a_follower_with_other_roots_reads_them_itself(box):
    holder = watching(box, roots=[box.root / "other"])
    follower = watching(box)
    talk = box.talk().user("heron")
    assert finds(follower, "heron", talk)
    assert found(holder, "heron") == []


@pytest.mark.parametrize("folder", ["index", "home"])
def test_our_own_folders_may_be_deleted_under_us(box, folder):
    talk = box.talk().user("heron")
    history = watching(box)
    getattr(box, folder).rename(box.root / "trash")
    assert finds(history, "stork", talk.user("stork"))
    assert finds(history, "heron", talk)


def test_an_index_ruined_under_us_mends_itself(box):
    talk = box.talk().user("heron")
    history = watching(box)
    for path in box.index.rglob("*"):
        if path.is_file():
            path.write_bytes(b"\0" * (path.stat().st_size // 2))
    assert finds(history, "stork", talk.user("stork"))
    assert finds(history, "heron", talk)


def test_new_privacy_settings_reach_a_running_watcher(box):
    talk = box.talk().user("heron wren-55501")
    history = watching(box)
    box.configure(r"secret_patterns = ['wren-\d+']")
    assert wait_until(lambda: texts(history, talk) == ["heron [redacted]"])


def test_a_first_build_takes_the_newest_conversations_first(box):
    talks = [box.talk().user(f"heron{n}") for n in range(5)]
    talks[4].subagent().user("look").claude("stork")
    for n, talk in enumerate(talks):
        os.utime(talk.path, (time.time() - 100 + n,) * 2)
    history = box.history()
    first_ids = [next(history.messages(talk.id)).id for talk in talks]
    assert first_ids == sorted(first_ids, reverse=True)
    assert next(history.messages(talks[4].id, "a7c41e9")).id > max(first_ids)


def test_a_linked_transcript_that_grows_elsewhere(box):
    talk = box.talk().user("heron")
    place, talk.path = talk.path, talk.path.rename(box.root / "outside.jsonl")
    place.symlink_to(talk.path)
    history = watching(box)
    assert wait_until(lambda: found(history, "heron"))
    talk.user("stork")
    assert finds(history, "stork", talk)


def test_what_is_said_during_a_long_build_is_stored_before_it_ends(box, monkeypatch):
    talk, stored = box.talk().user("heron"), threading.Event()

    def endless(*_):
        while not stored.wait(0.05):
            yield Progress("indexing", 1, 2)

    monkeypatch.setattr(IndexWriter, "follow", endless)
    history = box.history(refresh=False)
    history.watch()
    wait_until(lambda: history.status().progress == Progress("indexing", 1, 2))
    talk.user("stork")
    assert wait_until(lambda: texts(history, talk) == ["heron", "stork"])
    stored.set()
