import re

import pytest

from history_mcp import NotFoundError


def numbers(page):
    return [message.number for message in page.messages]


def test_it_shows_the_exchange_with_a_little_on_each_side(box):
    talk = box.talk()
    for n in range(20):
        talk.user(f"ask{n}x").claude(f"answer{n}x")
    history = box.history()
    for number in (21, 22):
        page = history.read(talk.id, around=number)
        assert re.findall(r"[a-z]+\d+x", page.text.partition("\n\n")[2]) == [
            "answer9x",
            "ask10x",
            "answer10x",
            "ask11x",
        ]
        assert page.text.endswith("Earlier: around=19. Later: around=24.") and page.cursor is None


def test_the_prompt_and_the_closing_reply_show_however_much_lies_between(box):
    talk = box.talk().user("Why does the toucan job fail?").claude("Let me look.")
    for n in range(300):
        talk.tool("Bash", {"command": f"step {n} " + "-v " * 50}, f"result {n}")
    talk.claude("The cause was the clock.").user("Thanks.").claude("Welcome.")
    history = box.history()
    for number in (1, 2, 301, 603):
        page = history.read(talk.id, around=number)
        assert "toucan job" in page.text.partition("\n\n")[2] and "the clock" in page.text and "\n…\n" in page.text
        assert number in numbers(page) and len(page.text) < 8000


def test_a_prompt_typed_before_the_answer_does_not_end_the_exchange(box):
    talk = box.talk().user("Pick a format.").user("Something plain.").claude("CSV, then.")
    assert numbers(box.history().read(talk.id, around=1)) == [1, 2, 3]


def test_a_call_brings_its_own_output_and_an_output_its_call(box):
    talk = box.talk().user("Check both.")
    talk.claude([{"type": "tool_use", "id": n, "name": "Bash", "input": {"command": f"check {n}"}} for n in "ab"])
    talk.user([{"type": "tool_result", "tool_use_id": n, "content": f"verdict {n}"} for n in "ab"]).claude("Done.")
    history = box.history()
    for number, shown, hidden in ((2, "a", "b"), (3, "b", "a"), (5, "b", "a")):
        text = history.read(talk.id, around=number).text
        assert f"verdict {shown}" in text and f"verdict {hidden}" not in text
    assert "verdict" not in history.read(talk.id, around=1).text
    assert history.read(talk.id, around=1, include_tools=True).text.count("verdict") == 2


@pytest.mark.parametrize("max_chars", [None, 500, 900, 2500, 24_000])
def test_huge_messages_share_the_budget(box, max_chars):
    talk = box.talk().user("Before.").claude("old\n" * 9000)
    talk.user("question0x\n" + "log line\n" * 9000).claude("reply0x " + "and more " * 9000).user("next " * 9000)
    text = box.history().read(talk.id, around=3, max_chars=max_chars).text
    assert "question0x" in text and "reply0x" in text and len(text) <= min(max_chars or 7999, 7999)


@pytest.mark.parametrize("size", [300, 700, 800])
def test_the_message_that_was_asked_for_is_whole_if_a_page_can_hold_it(box, size):
    asked = " ".join(f"piece{n:03}" for n in range(size))
    talk = box.talk().user("Explain. " + "background " * 900).claude("First, " + "a preface " * 900)
    talk.claude(asked).claude("Lastly, " + "an afterword " * 900).user("next " * 900)
    text = box.history().read(talk.id, around=3).text
    assert asked in text and len(text) < 8000


def test_a_huge_output_keeps_its_verdict(box):
    talk = box.talk().user("Test it.").tool("Bash", {"command": "make test"}, "a line\n" * 3000 + "3 passed")
    assert "3 passed" in box.history().read(talk.id, around=3).text


def test_a_cut_message_can_be_read_on_or_looked_into(box):
    words = [f"piece{n}x" for n in range(5000)]
    talk = (
        box.talk()
        .user("Start.")
        .claude("Go.")
        .user(" ".join(words))
        .claude("Noted.")
        .title("A paste of many numbered pieces")
    )
    history = box.history()
    page = history.read(talk.id, around=3)
    seen = re.findall(r"piece\d+x", page.text.partition("[…")[0])
    assert len(seen) > 600 and words[2500] not in page.text
    while page.cursor:
        page = history.read(talk.id, around=3, cursor=page.cursor)
        seen += re.findall(r"piece\d+x", page.text)
        assert len(page.text) < 8000
    assert seen == words
    assert "piece2499x piece2500x piece2501x" in history.read(talk.id, around=3, query="piece2500x").text


def test_the_messages_it_reads_do_not_grow_with_the_conversation(box, monkeypatch):
    talks = [box.talk(), box.talk()]
    for talk, turns in zip(talks, (10, 600), strict=True):
        for n in range(turns):
            talk.user(f"ask {n}").claude(f"answer {n}")
    history = box.history()
    walk, read = history._storage.walk, []
    monkeypatch.setattr(history._storage, "walk", lambda *a, **k: (read.append(m) or m for m in walk(*a, **k)))
    counts = []
    for talk, number in zip(talks, (11, 601), strict=True):
        read.clear()
        history.read(talk.id, around=number)
        counts.append(len(read))
    assert counts[0] == counts[1] > 0


def test_a_number_past_the_end_names_the_range(box):
    talk = box.talk().user("One.").claude("Two.")
    history = box.history()
    assert numbers(history.read(talk.id, around=0)) == [1, 2]
    with pytest.raises(NotFoundError, match="from 1 to 2"):
        history.read(talk.id, around=3)
