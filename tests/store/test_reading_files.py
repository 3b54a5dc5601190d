"""Large, damaged and busy files do not hold up the others."""

import os
import time

from history_mcp.indexer import indexer, ingest, sync
from history_mcp.sources import claude_code
from tests.support import found, texts


def test_a_large_file_is_read_in_turns(box, monkeypatch):
    monkeypatch.setattr(ingest, "BYTES_PER_TURN", 1)
    talk = box.talk()
    for n in range(12):
        talk.user(f"part{n} " + "pad " * 100_000)
    assert [text.split()[0] for text in texts(box.history(), talk)] == [f"part{n}" for n in range(12)]


def test_what_is_passed_over_is_reported(box):
    talk = box.talk().user("heron").append(b"{broken\n").append({"type": "from-the-future"}).user("stork")
    os.mkfifo(talk.path.with_name("11111111-2222-3333-4444-555555555555.jsonl"))
    status = box.history().status()
    assert sorted(problem.line for problem in status.problems) == [0, 2]
    assert sum(status.skipped.values()) == 2
    assert status.messages == 2


def test_a_file_that_trips_the_reader_costs_only_itself(box, monkeypatch):
    sound, odd, real = box.talk().user("heron"), box.talk().user("hushword"), claude_code.read_batches

    def tripping(transcript, *others):
        if transcript.conversation == odd.id:
            raise KeyError("hushword")
        return real(transcript, *others)

    monkeypatch.setattr(claude_code, "read_batches", tripping)
    history = box.history()
    assert found(history, "heron") == [sound.id]
    [problem] = history.status().problems
    assert problem.path == str(odd.path)
    assert "KeyError" in problem.cause and "hushword" not in problem.cause


def test_what_is_said_during_a_long_read_goes_first(box, monkeypatch):
    monkeypatch.setattr(indexer, "_FIRST_BREAK_SECONDS", 0)
    monkeypatch.setattr(sync, "_BYTES_PER_JOB", 1)
    for _ in range(3):
        box.talk().user("pad " * 150_000)
    live, real, order = box.talk(), claude_code.read_batches, []

    def noting(transcript, *others):
        if not order:
            time.sleep(0.05)  # files' clocks are coarse
            live.user("heron")
        order.append(transcript.conversation)
        return real(transcript, *others)

    monkeypatch.setattr(claude_code, "read_batches", noting)
    assert texts(box.history(), live) == ["heron"]
    assert order.index(live.id) == 1
