"""Several processes on one store and index."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from history_mcp import History, HistoryError
from history_mcp.indexer import indexer, ingest
from history_mcp.indexer.follow import Follower
from history_mcp.indexer.workers import Workers
from tests.support import found, launcher_of, texts, wait_until


@pytest.fixture
def start(box):
    started = []

    def start(*command):
        started.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_the_lock_passes_from_each_killed_watcher_to_the_next(box, start):
    talk = box.talk().user("word0")
    watchers = {process.pid: process for process in (start(*box.command, "watch") for _ in range(3))}
    reader = box.history(refresh=False)
    for n in range(1, 4):
        holder = wait_until(lambda: watchers.get(launcher_of(reader.status().indexer_pid)))
        talk.user(f"word{n}")
        wait_until(lambda n=n: found(reader, f"word{n}"))
        holder.kill()
        del watchers[holder.pid]
    assert texts(reader, talk) == ["word0", "word1", "word2", "word3"]


def test_index_and_rebuild_are_done_by_the_holder(box, start):
    talk = box.talk().user("heron")
    watcher = start(*box.command, "watch")
    history = box.history(refresh=False)
    wait_until(lambda: launcher_of(history.status().indexer_pid) == watcher.pid)
    for word, rebuild in (("stork", False), ("crane", True)):
        talk.user(word)
        assert history.refresh(rebuild=rebuild)
        assert found(history, word) == found(history, "heron") == [talk.id]
    assert launcher_of(history.status().indexer_pid) == watcher.pid


def test_many_first_starts_make_one_store(box, start):
    talk = box.talk().user("heron")
    assert [process.wait() for process in [start(*box.command, "index") for _ in range(4)]] == [0] * 4
    assert len(list(box.index.iterdir())) == 1
    assert texts(box.history(refresh=False), talk) == ["heron"]


@pytest.mark.parametrize("processes", ["/proc", "/as on macOS"])
def test_a_suspended_holder_is_named(box, start, monkeypatch, processes):
    monkeypatch.setattr("history_mcp.indexer.lock._PROCESSES", Path(processes))
    box.talk().user("heron")
    history = box.history()
    watcher = start(*box.command, "watch")
    wait_until(lambda: launcher_of(history.status().indexer_pid) == watcher.pid and history.refresh())
    watcher.send_signal(signal.SIGSTOP)
    assert str(watcher.pid) in wait_until(lambda: history.status().error)
    with pytest.raises(HistoryError, match="suspended"):
        history.refresh()
    assert found(history, "heron")


def test_workers_keep_order_and_pass_errors_on():
    with Workers(2) as workers:
        assert list(workers.map(abs, range(-9, 0))) == list(range(9, 0, -1))
        with pytest.raises(ValueError, match="heron"):
            list(workers.map(int, ["1", "heron"]))
        with pytest.raises(HistoryError, match="ended early"):
            list(workers.map(os._exit, [1]))


@pytest.mark.parametrize("is_watching", [False, True])
def test_workers_give_way_only_when_nobody_waits_for_them(box, monkeypatch, is_watching):
    box.talk().user("heron")
    monkeypatch.setattr(indexer, "_LEAST_BYTES_FOR_WORKERS", 0)
    seen, real_map = [], Workers.map

    def spying_map(workers, function, items):
        seen.extend(real_map(workers, os.nice, [0] * bool(workers.count)))
        return real_map(workers, function, items)

    monkeypatch.setattr(Workers, "map", spying_map)
    with History() as history:
        history.watch() if is_watching else history.refresh()
        assert wait_until(lambda: seen)[0] == min(os.nice(0) + 10 * is_watching, 19)


def test_busy_workers_do_not_outlive_a_killed_parent(start):
    script = "import time; from history_mcp.indexer.workers import Workers; list(Workers(2).map(time.sleep, [600] * 2))"
    parent = start(sys.executable, "-c", script)
    launchers = 3 if sys.platform == "win32" else 0
    wait_until(lambda: len(psutil.Process(parent.pid).children(recursive=True)) >= 2 + launchers)
    children = psutil.Process(parent.pid).children(recursive=True)
    parent.kill()
    assert wait_until(lambda: not any(map(is_at_work, children)))


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_large_first_build_in_workers_stores_each_message_once(box, monkeypatch):
    children_while_merging, tidy = [], Follower.tidy

    def watched_tidy(self, *, idle):
        children_while_merging.extend(psutil.Process().children())
        return tidy(self, idle=idle)

    monkeypatch.setattr(Follower, "tidy", watched_tidy)
    earlier_children = set(psutil.Process().children())
    talks = [box.talk() for _ in range(8)]
    for talk in talks:
        for n in range(10):
            talk.user(f"part{n}").tool("Read", {"file_path": "/work/log"}, "a line of output\n" * 5000)
    seen = []
    history = box.history(refresh=False)
    assert history.refresh(on_progress=seen.append)
    assert (history.status().messages, history.status().unindexed_messages) == (8 * 30, 0)
    assert len(found(history, "part9")) == 8
    assert seen and all(progress.done <= progress.total for progress in seen)
    assert {*children_while_merging, *psutil.Process().children()} <= earlier_children


def stall(_):
    time.sleep(600)


def test_closing_does_not_wait_for_a_busy_worker(box, monkeypatch):
    monkeypatch.setattr(ingest, "run_job", stall)
    monkeypatch.setattr(indexer, "_LEAST_BYTES_FOR_WORKERS", 0)
    monkeypatch.setattr(indexer, "_STOP_SECONDS", 600)
    box.talk().user("heron")
    history = box.history(refresh=False)
    history.watch()
    [worker] = wait_until(lambda: history._pipeline.indexer._workers._children)
    threading.Thread(target=history.close, daemon=True).start()
    wait_until(lambda: worker.returncode is not None)
