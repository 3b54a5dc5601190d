"""What a search claims and denies, and what it says of the words that it did not find."""

from datetime import UTC, datetime

import pytest


@pytest.fixture
def talk(box):
    for number, topic in enumerate(("invoice totals", "the release page", "a slow ledger", "a chore list") * 3):
        box.talk(days_ago=40 + number).user(f"Look at {topic}, part {number}.").claude(f"I went through {topic}.")
    return box.talk().user("Why are the browser checks taking so long now?").claude("Each starts its own database.")


def test_a_distinctive_word_that_is_nowhere_denies_the_topic_in_few_words(talk, ask):
    text = ask.text("signing the release with Cosign")
    assert text.startswith("Weak match: this was probably never discussed.\nFound nowhere: ") and len(text) < 900
    assert '"Cosign"' in text


def test_an_ordinary_word_that_is_nowhere_proves_nothing_and_is_not_respelled(talk, ask):
    result = ask.result("the release choked and grumbled about a missing thing")
    assert (result.strength, result.never_discussed, result.corrections, result.unknown) == ("weak", False, {}, ())
    assert "try other words" in ask.text("the release choked and grumbled about a missing thing")


def test_several_wordings_that_all_fail_deny_the_topic(talk, ask):
    also = ["weekly summary letter", "send a report on Monday page", "announce totals to the team"]
    assert ask.result("mailing the invoice every week", also=also).never_discussed
    assert not ask.result("mailing the invoice every week").never_discussed


@pytest.mark.parametrize(
    "question",
    ["Warum sind die Browserprüfungen plötzlich so langsam?", "ブラウザの検査が遅いのはなぜ、database のせい？"],
)
def test_a_question_in_another_language_is_not_denied(talk, ask, question):
    result = ask.result(question, also=["browser checks taking long"])
    assert (result.hits[0].conversation.id, result.strength) == (talk.id, "strong")
    text = ask.text(question)
    assert "another language" in text and "never discussed" not in text and "searched for" not in text


def test_the_filter_that_hid_a_word_is_named(box, talk, ask):
    box.talk("/work/blog", days_ago=2).user("The Kestrel release.")
    text = ask.text("Kestrel release", project="shop", since="1y")
    assert '"Kestrel" can be found without project="shop".' in text
    assert "never discussed" not in text and "nowhere" not in text


def test_a_word_that_an_excerpt_shows_is_not_called_missing(box, talk, ask):
    rows = [f"row {number} was copied" for number in range(1500)]
    output = "\n".join([*rows[:420], "godwit dunlin", *rows[420:]])
    box.talk().user("Copy the godwit table.").tool("Bash", {"command": "make"}, f"godwit\n{output}")
    result = ask.result("godwit dunlin")
    assert "godwit dunlin" in ask.text("godwit dunlin") and result.missing == () and not result.never_discussed


@pytest.mark.parametrize(
    "day", ["9 February 2025", "Feb 9, 2025", "9 Feb 2025", "the 9th of February 2025", "Sunday, 9 February 2025"]
)
def test_a_day_in_either_order(box, ask, day):
    talks = [box.talk(), box.talk()]
    for each, number in zip(talks, (9, 20), strict=True):
        each.now = datetime(2025, 2, number, 12, tzinfo=UTC)
        each.user(f"Tidy module {number}00.")
    assert ask.matching(f"what did we do on {day}") == {talks[0].id}


def test_a_word_that_is_being_typed_is_completed_and_not_respelled(box, ask):
    talk = box.talk().user("Remove the worktree.")
    box.talk().user("Stop the worker.")
    result = ask.result("worktr", typing=True)
    assert ([hit.conversation.id for hit in result.hits], result.completed) == ([talk.id], "worktr")
    assert result.corrections == ask.result("workre", typing=True).corrections == {}
    assert ask.result("worker", typing=True).completed == ""
