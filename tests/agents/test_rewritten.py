"""Gemini's and OpenCode's transcripts may change anywhere, yet a new message is read without all those before it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from history_mcp.sources import rewritten
from tests.agents.test_every_agent import STEPS, empty, entries, many_histories_a_box, play, read
from tests.agents.writers import Gemini, OpenCode, WholeGemini, turn_on

each_rewriter = pytest.mark.parametrize("agent", [Gemini, WholeGemini, OpenCode])


@pytest.fixture(autouse=True)
def near_the_end(monkeypatch):
    monkeypatch.setattr(rewritten, "_CHANGING_RECORDS", 3)


def stored(history, talk):
    history.refresh()
    return [message.text + " (undone)" * message.undone for message in history.messages(talk.id)]


@each_rewriter
@settings(many_histories_a_box, max_examples=10)
@given(st.lists(STEPS, max_size=3))
def test_going_on_from_a_checkpoint_gives_the_end_of_a_whole_reading(box, agent, stretches):
    talk = agent(empty(box)).user("one").reply("1").user("two").reply("2").compact("So far.").user("three")
    [batch] = read(agent.source)
    for steps in stretches:
        play(talk, steps)
        [batch], whole = read(agent.source, batch.position), entries(read(agent.source))
        assert batch.start_unchanged and 0 < len(batch.entries) < len(whole)
        assert batch.entries == whole[-len(batch.entries) :]


def test_the_store_follows_appends_undos_and_edits_before_the_checkpoint(box):
    turn_on(box, "opencode")
    talk, history = OpenCode(box.root), box.history()
    for number in range(6):
        talk.user(f"step {number}")
        assert stored(history, talk) == [f"step {each}" for each in range(number + 1)]
    for table, column in (("part", "message_id"), ("message", "id")):
        talk.sql(f"DELETE FROM {table} WHERE {column} = ?", talk.last)
    talk.user("instead")
    assert stored(history, talk) == [*(f"step {each}" for each in range(5)), "step 5 (undone)", "instead"]
    talk.sql("UPDATE part SET data = replace(data, 'step 0', 'scrubbed')")
    assert stored(history, talk)[:2] == ["scrubbed", "step 1"]
