"""Questions as people remember them: other wordings, answers in Claude's words, and an honest verdict."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.core.errors import InputError
from history_mcp.core.model import Entry, Role
from history_mcp.search import matching, searcher
from history_mcp.store import Store
from tests.support import put

FILLER = "Some other words stand here. "


def day(days_ago):
    return f"{datetime.now(UTC) - timedelta(days=days_ago):%Y-%m-%d}"


def headings(text):
    return re.findall(r"^\d+\. .*", text, re.MULTILINE)


def test_other_wordings_find_what_the_query_alone_does_not(box, ask):
    talk = box.talk().user("Review the helper.").claude("Truncation by bytes splits a rune, so emoji break.")
    other = box.talk().user("Make the emoji picker's text larger.")
    query, also = "chopping text mangled emoji", ["rune truncation", 'truncate "by runes" zebra']
    assert ask.ids(query)[0] == other.id
    result = ask.result(query, also=also)
    assert (result.hits[0].conversation.id, result.missing) == (talk.id, ("chopping", "mangled"))
    assert ask.ids(also="rune") == [talk.id]


@pytest.mark.parametrize("also", [["a"] * 6, ["x" * 4001], ["x" * 2001] * 2, [3], 7])
def test_a_bad_also_is_refused_in_a_line(ask, also):
    with pytest.raises(InputError, match=r"^also .{,120}$"):
        ask.result("heron", also=also)


def test_any_wordings_get_an_answer(box, ask):
    box.talk().user("Retrying ab_1 é 数据庫 C++ 🙂").claude("aAb").tool("Bash", {"command": "a.b"}, "ßé", failed=True)
    wordings = st.lists(st.sampled_from([*'aAbé数据 _-."*#/1', "Retry", "C++", "PR "]), max_size=10).map("".join)

    @given(st.lists(wordings, max_size=5))
    def check(also):
        assert ask.ids("retrying", also=also)

    check()
    assert ask.ids("retrying", also=[" ".join(f"w{n}x" for n in range(500))])


def test_a_question_and_its_answer_count_as_together(box, ask):
    talk = box.talk(days_ago=90).user("Why does the importer stall?").claude("A deadlock on the ledger.")
    apart = box.talk().user("The importer is new.")
    for word in ("stall", "deadlock", "ledger"):
        apart.claude(FILLER * 40).user("Go on.").claude(f"No {word} here.")
    assert ask.ids("importer stall ledger deadlock") == [talk.id, apart.id]
    assert ask.matching("importer stall ledger deadlock") == {talk.id}


def test_the_answer_is_quoted_though_it_repeats_no_word_of_the_question(box, ask):
    talk = box.talk().user("Why does the nightly export skip rows?").claude("Let me look.")
    talk.tool("Bash", {"command": "ls"}, "a.py").claude("The cause is a blank line, which ends the reader.")
    talk.user("Thanks. Now the logo.").claude("It is blue.")
    text = ask.text("nightly export skips rows")
    assert "The cause is a blank line" in text and "blue" not in text and text.endswith("around=1)")
    assert "blank line" not in ask.text("nightly export skips rows", include_assistant=False)


def test_a_mere_announcement_does_not_fill_the_room(box, ask):
    talk = box.talk().user("Why does the nightly export skip rows?")
    talk.claude("Let me see why the nightly export skips rows.").tool("Bash", {"command": "ls"}, "a.py")
    talk.claude("The nightly export skips rows after a blank line.")
    text = ask.text("nightly export skips rows")
    assert "after a blank line" in text and "Let me see" not in text


def test_of_two_that_say_the_same_the_shorter_conversation_leads(box, ask):
    short, long = box.talk(days_ago=9), box.talk(days_ago=8)
    for talk, turns in ((short, 1), (long, 30)):
        talk.user("Cache the heron tiles.").claude(FILLER * 40).user("Go on.")
        for turn in range(turns):
            talk.claude(f"Step {turn}. {FILLER * 40}")
    assert ask.ids("cache the heron tiles") == [short.id, long.id]


def test_a_hit_that_outscores_every_full_match_is_a_match_though_its_words_are_spread(box, ask):
    spread = box.talk().user("The webhook handler drops duplicate stripe events.")
    spread.claude("The stripe webhook handler keys duplicate events by id.")
    spread.user("Go on.").claude(FILLER * 80).user("And next?").claude("It runs on staging.")
    words = "stripe webhook handler duplicate events staging"
    listed = box.talk().user("Tidy up.").claude(f"{FILLER * 9} staging, events, duplicate, handler, webhook, stripe")
    assert ask.ids(words) == [spread.id, listed.id] and ask.matching(words) == {spread.id, listed.id}


def test_most_of_a_long_question_is_a_match_and_its_common_words_are_not(box, ask):
    for topic in ("login", "billing", "search", "profile"):
        box.talk().user(f"The {topic} tests fail on the branch.").claude("The branch is fixed and the tests pass.")
    talk = box.talk().user("The webhook handler drops duplicate stripe events.").claude("It keys stripe events by id.")
    result = ask.result("that thing where the stripe webhook handler lost duplicate events")
    assert (result.strength, result.approximate, result.total) == ("strong", True, 1)
    assert f"matches most of it; first on {talk.now:%Y-%m-%d}" in ask.text("stripe webhook lost duplicate events")
    assert ask.text("codecov making the tests fail on a branch when coverage drops").startswith("Weak match")


def test_claudes_words_count_toward_the_dates(box, ask):
    early = box.talk(days_ago=200).user("What would you use?").claude("A godwit cache in front of it.")
    late = box.talk(days_ago=3).user("Add the godwit cache in front.")
    assert ask.text("godwit cache in front").startswith(f"2 conversations match; first on {day(200)}")
    assert ask.ids("godwit cache") == [late.id]
    assert f"In 1 other conversation only Claude says it, first on {day(200)}." in ask.text("godwit cache")
    assert ask.ids("godwit cache", include_assistant=True) == [late.id, early.id]


def test_a_full_match_leaves_room_for_three_partial_ones_in_the_text(box, ask):
    talk = box.talk(days_ago=50).user(f"{FILLER * 9} The loop has no retry.")
    for _ in range(8):
        box.talk().user("A loop.")
    text = ask.text("retry loop")
    assert len(headings(text)) == 4 and talk.id[:8] in headings(text)[0] and "Next page: offset=4." in text
    assert len(ask.ids("retry loop")) == 9 and len(headings(ask.text("retry loop", offset=4))) == 5


def test_the_exact_text_comes_before_its_words(box, ask):
    url = "https://example.com/ann/shop/issues/588"
    for _ in range(3):
        box.talk().user("The rf signal on example.com, ann: shop issues, shop issues, rf, rf.")
    talk = box.talk(days_ago=90).user("Go.").claude(f"Opened {url} for you. {FILLER * 60}")
    command = box.talk(days_ago=90).user("Clean up.").tool("Bash", {"command": "rm -rf build"}, "")
    assert (ask.ids(url)[0], ask.ids("-rf")[0]) == (talk.id, command.id)


def test_a_word_in_the_middle_of_a_long_output_is_not_called_absent(box, ask):
    rows = [f"row {number} was copied to the shelf" for number in range(900)]
    box.talk().user("Copy.").tool("Bash", {"command": "make"}, "\n".join([*rows[:450], "dunlin", *rows[450:]]))
    assert 'Not found: "dunlin" (the middle of a very long output is not searched)' in ask.text("dunlin")


def test_nothing_is_called_absent_while_the_index_is_behind(box, ask):
    box.talk().user("The chart needs a legend.")
    assert "Found nowhere" in ask.text("helm chart")
    put(Store(box.home / "history.sqlite3"), "late", [Entry(Role.USER, "A helm chart.", 1_700_000_000_000, "1")])
    text = ask.text("helm chart")
    assert 'Not found so far: "helm"' in text and "never discussed" not in text


def test_earlier_askings_fold_into_one_line(box, ask):
    source = box.talk(days_ago=20).user("Take the penguin parser.")
    for days in (1, 2, 3):
        asker = box.talk(days_ago=days).user("find the penguin parser")
        asker.tool("mcp__memory__search_conversations", {"query": "penguin"}, "1. abc")
    text = ask.text("penguin parser")
    first, folded = headings(text)
    assert source.id[:8] in first and day(1) in folded and folded.endswith("(only asks about it, like 2 more)")
    assert "Next page" not in text and len(ask.ids("penguin parser")) == 4


def test_a_common_phrase_keeps_its_conversations_and_dates(box, ask, monkeypatch):
    monkeypatch.setattr(matching, "_MAX_COUNTED", 5)
    talk, loose = box.talk(days_ago=50), box.talk()
    for number in range(30):
        talk.now += timedelta(days=1)
        talk.user("The end of the day." if 7 <= number <= 20 else "The end of a day.")
        loose.user("The end of a day.")
    result = ask.result('"of the"')
    assert [hit.conversation.id for hit in result.hits] == [talk.id] and "more matches than" in result.notices[0]
    assert (f"{result.first:%Y-%m-%d}", f"{result.last:%Y-%m-%d}") == (day(42), day(29))


def test_only_a_search_that_widened_by_itself_leaves_long_outputs_unread(box, ask, monkeypatch):
    monkeypatch.setattr(matching, "_MAX_TOOL_TERMS_READ", 50)
    talk = box.talk().user("Go.").tool("Bash", {"command": "ls"}, f"{FILLER * 30} end of the day")
    assert "were not read" in ask.result('"of the"').notices[0]
    assert ask.ids('"of the"', include_tools=True) == [talk.id]


def test_searches_that_arrive_together_load_once(box, ask, monkeypatch):
    talk, loads, corpus = box.talk().user("A heron."), [], searcher.Corpus
    history = ask.history
    monkeypatch.setattr(searcher, "Corpus", lambda *given: loads.append(given) or corpus(*given))
    with ThreadPoolExecutor(20) as threads:
        results = list(threads.map(history.search, ["heron"] * 20))
    assert len(loads) == 1 and {result.hits[0].conversation.id for result in results} == {talk.id}
