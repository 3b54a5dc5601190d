"""Totals, and the digest of a branch."""

import json
from datetime import UTC, datetime

import pytest

from history_mcp import InputError, Tokens
from history_mcp.views.lists import render_recent
from history_mcp.views.stats import rounded


def spend(talk, reply, *outputs, model="heron", **fields):
    """One reply in several records, whose count of output grows."""
    for output in outputs:
        usage = {"input_tokens": 1, "output_tokens": output, "cache_read_input_tokens": 100}
        content = [{"type": "text", "text": f"Part {output} of {reply}."}]
        message = {"id": reply, "role": "assistant", "model": model, "content": content, "usage": usage}
        talk.append(talk.record("assistant", message=message, **fields))
    return talk


def commit(talk, sha, **fields):
    return talk.tool("Bash", {"command": "git commit -am Work"}, f"[main {sha}] Work on {sha}", **fields)


def on(talk, *moment):
    talk.now = datetime(*moment, tzinfo=UTC)
    return talk


def table(stats):
    return {
        row.key: (row.conversations, row.prompts, row.commits, row.tokens and row.tokens.output) for row in stats.rows
    }


def test_each_thing_is_counted_when_it_happened_and_a_copy_adds_only_what_is_new(box):
    talk = commit(spend(on(box.talk(), 2026, 1, 31, 23).user("Begin."), "one", 1, 50), "aaaaaaa")
    fork = box.talk("/work/blog").append(talk.path.read_bytes().replace(talk.id.encode(), b"other"))
    fork.last_uuid = talk.last_uuid
    spend(on(talk, 2026, 2, 1, 1).user("Go on."), "two", 7, model="wren")
    commit(spend(on(fork, 2026, 2, 3).user("Another way."), "three", 20), "bbbbbbb")
    history = box.history()
    assert table(history.stats()) == {"2026-01": (1, 1, 1, 50), "2026-02": (2, 2, 1, 27)}
    assert table(history.stats(by="week")) == {"2026-01-26": (1, 2, 1, 57), "2026-02-02": (1, 1, 1, 20)}
    assert table(history.stats(by="day", since="2026-02-01", until="2026-02-01")) == {"2026-02-01": (1, 1, 0, 7)}
    assert table(history.stats(by="model")) == {"heron": (2, 3, 2, 70), "wren": (1, 0, 0, 7)}
    total = history.stats(by="project").total
    assert (total.conversations, total.prompts, total.tokens, total.uncounted) == (2, 3, Tokens(3, 77, 0, 300), 0)
    for each in (talk, fork):
        each.path.unlink()
    assert json.loads(box.run("stats", "--json").stdout)["total"]["tokens"]["output"] == 77


def test_days_are_local(box):
    spend(on(box.talk(), 2026, 1, 31, 18, 20).user("Late."), "one", 5)
    for zone, day in (("UTC", "2026-01-31"), ("<+0545>-5:45", "2026-02-01")):
        assert day in box.run("stats", "--by", "day", env={"TZ": zone}).stdout


def test_tokens_that_were_not_recorded_are_not_shown_as_zero(box):
    on(box.talk(), 2026, 1, 5).user("Old.").claude("No counts here.")
    spend(on(box.talk(), 2026, 2, 5).user("New."), "one", 5)
    history = box.history()
    assert [(row.tokens and row.tokens.output, row.uncounted) for row in history.stats().rows] == [(None, 1), (5, 0)]
    shown = box.run("stats")
    assert shown.stdout.splitlines()[1].split()[-4:] == ["?"] * 4 and "for 1 of the conversations" in shown.stderr
    assert "tokens were not recorded" in render_recent(history.recent(detail=True, until="2026-01"), {})


def test_a_conversation_with_counts_for_only_a_part_is_said_to_lack_some(box):
    resumed = on(box.talk(), 2026, 1, 5).user("Old.").claude("No counts here.")
    spend(on(resumed, 2026, 2, 5).user("Go on."), "one", 5)
    delegating = on(box.talk(), 2026, 3, 5).user("Look around.").claude("No counts here.")
    spend(on(delegating.subagent(), 2026, 3, 5, 0, 2).user("List the files."), "two", 7)
    on(delegating, 2026, 3, 5, 2).user("Now mend it.").claude("Nor here.")
    rows = box.history().stats().rows
    assert [(row.tokens and row.tokens.output, row.uncounted) for row in rows] == [(None, 1), (5, 1), (7, 1)]


def test_no_tokens_are_said_to_be_missing_where_none_were_spent(box):
    talk = spend(on(on(box.talk(), 2026, 1, 31, 23).user("Begin."), 2026, 2, 1, 1), "one", 5)
    box.talk("/work/blog").append(talk.path.read_bytes().replace(talk.id.encode(), b"other"))
    on(box.talk(), 2026, 3, 1).user("Never answered.")
    history = box.history()
    for dates in ({}, {"until": "2026-01"}, {"since": "2026-03"}):
        stats = history.stats(**dates)
        assert stats.total.uncounted == 0 and all(row.tokens is not None for row in stats.rows)


def test_a_branch_has_only_what_happened_on_it(box):
    talk = commit(spend(box.talk().user("Tidy the main line."), "one", 5), "aaaaaaa").user("Start the export.")
    talk.envelope["gitBranch"] = "export"
    commit(spend(talk, "two", 30), "bbbbbbb").user("Add a header.").claude("The export is done.")
    talk.envelope["gitBranch"] = "main"
    commit(spend(talk.user("Back to the main line."), "three", 2), "ccccccc")
    box.talk().user("Elsewhere.")
    history = box.history()
    recent = history.recent(branch="Export", detail=True)
    (digest,) = [each.digest for each in recent.conversations]
    assert digest.asked == ("Start the export.", "Add a header.") and digest.last_words == "The export is done."
    assert [each.sha for each in digest.commits] == ["bbbbbbb"] and not digest.unanswered
    first_line = render_recent(recent, {}).partition("\n")[0]
    assert "1 conversation" in first_line and "1 commit, 0 pull requests" in first_line and "30 output" in first_line
    assert table(history.stats(by="branch")) == {"export": (1, 1, 1, 30), "main": (2, 4, 2, 7)}
    assert 'The nearest: "export"' in box.run("recent", "--branch", "exprt").stderr


def test_an_unknown_grouping_lists_the_choices(box):
    with pytest.raises(InputError, match="day, week, month, project, branch, model"):
        box.history().stats(by="year")


def test_rounded_counts():
    assert list(map(rounded, (999, 1000, 99_960, 999_600, 1_250_000_000))) == ["999", "1.0k", "100k", "1.0M", "1.2B"]
