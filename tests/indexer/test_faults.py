"""A fault at any step between reading a file and committing the index loses nothing and doubles nothing."""

import errno
import os
import sqlite3
import subprocess
import sys

import pytest

from history_mcp import HistoryError
from history_mcp.indexer import follow
from history_mcp.store.database import Database
from tests.support import found, texts, wait_until

STEPS = [
    "indexer.ingest:is_intact",
    "sources.claude_code:read_batches",
    "store.transcripts:pack",
    "store.readings:_discard",
    "store.messages:replace",
    "store.merging:renumber",
    "store.tracking:advance",
    "store.conversations:summarize",
    "store.transcripts:TranscriptWriter.write",
    "store.readings:retire",
    "store.titles:match_summaries",
    "indexer.follow:write_batch",
    "indexer.follow:commit",
    "indexer.follow:sweep",
    "store.requests:Requests.note_served",
]

DIE_AT = """
import functools, importlib, os, sys
from history_mcp import History

module, _, name = sys.argv[1].partition(":")
*owners, name = name.split(".")
owner = functools.reduce(getattr, owners, importlib.import_module("history_mcp." + module))
real = getattr(owner, name)

def dying(*arguments, **options):
    real(*arguments, **options)
    os.kill(os.getpid(), 9)  # SIGKILL; on Windows, an end at once with that status

setattr(owner, name, dying)
History().refresh()
"""

WATCH_ON_A_FULL_DISK = """
import resource
from history_mcp import History
from tests.support import found, wait_until

with History() as history:
    history.watch()
    assert wait_until(lambda: history.status().error) and found(history, "heron")
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: found(history, "stork"))
"""


@pytest.mark.parametrize("step", STEPS)
def test_a_kill_after_each_step(box, step):
    grown, rewritten = box.talk().user("heron"), box.talk().user("stork").user("crane")
    deleted = box.talk().user("egret")
    box.history().close()
    grown.user("avocet").claude("curlew")
    rewritten.path.write_bytes(rewritten.path.read_bytes().replace(b"crane", b"plover"))
    deleted.path.unlink()

    assert abs(subprocess.run([sys.executable, "-c", DIE_AT, step]).returncode) == 9
    history = box.history()
    expected = {grown: ["heron", "avocet", "curlew"], rewritten: ["stork", "plover"], deleted: ["egret"]}
    for talk, words in expected.items():
        assert texts(history, talk) == words
        for word in words:
            assert [(hit.conversation.id, hit.matches) for hit in history.search(word).hits] == [(talk.id, 1)]
    assert found(history, "crane") == []


def test_a_full_disk_under_the_store(box, monkeypatch):
    talk = box.talk().user("heron")
    history = box.history(refresh=False)
    real = Database._connect

    def cramped(self):
        sql = real(self)
        sql.execute("PRAGMA max_page_count = 100")
        return sql

    with monkeypatch.context() as full:
        full.setattr(Database, "_connect", cramped)
        history._pipeline.store.close()
        history.watch()
        wait_until(lambda: found(history, "heron"))
        talk.user("stork " * 200_000)
        assert "disk space" in wait_until(lambda: history.status().error)
        result = history.search("heron")
        assert result.hits and "disk space" in " ".join(result.notices)
        assert "disk space" in box.run("status").stdout
    assert wait_until(lambda: history._pipeline.store.close() or found(history, "stork"))
    assert len(texts(history, talk)) == 2
    assert wait_until(lambda: not history.status().error)


@pytest.mark.parametrize("step", ["write_batch", "commit"])
def test_a_full_disk_under_the_index(box, monkeypatch, step):
    talk = box.talk().user("heron")
    history = box.history()

    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(follow, step, refuse)
        talk.user("stork")
        with pytest.raises(HistoryError, match="No space left"):
            history.refresh()
        history.watch()
        wait_until(lambda: history.status().indexer_pid and history.status().error)
        other = box.run("index")
        assert other.returncode == 2 and "No space left" in other.stderr
        assert found(history, "heron") == [talk.id]
    assert wait_until(lambda: found(history, "stork")) == [talk.id]


def test_an_unforeseen_error_is_shown_without_its_text(box, monkeypatch, caplog):
    box.talk().user("hushword")

    def buggy(*_):
        raise sqlite3.InterfaceError("near hushword")

    monkeypatch.setattr(follow, "write_batch", buggy)
    history = box.history(refresh=False)
    history.watch()
    error = wait_until(lambda: history.status().error)
    assert "InterfaceError" in error
    assert "hushword" not in error + caplog.text


def test_a_disk_with_no_byte_left_is_still_searched_and_then_written(box):
    talk = box.talk().user("heron")
    box.run("index")
    talk.user("stork")

    import resource  # Windows has none, and runs only the test of kills

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    done = box.run("search", "heron", preexec_fn=fill)
    assert talk.id[:8] in done.stdout
    assert "free space" in done.stderr
    done = subprocess.run([sys.executable, "-c", WATCH_ON_A_FULL_DISK], preexec_fn=fill, capture_output=True)
    assert done.returncode == 0, done.stderr
