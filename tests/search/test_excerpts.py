"""What a hit shows."""

import re

FILLER = "Some other words stand here. "


def test_the_contracts_layout(box, ask):
    talk = box.talk().user("Start.").user("So the retry loop never sleeps.").title("Gateway trouble")
    day, id = f"{talk.now:%Y-%m-%d}", talk.id[:8]
    assert ask.text("retry").splitlines() == [
        f"1 conversation matches; first on {day}, last on {day}",
        f"1. {id} · {day} · shop · Gateway trouble (1 match)",
        "   #2 user: So the retry loop never sleeps.",
        f'Read one: get_conversation(sessionId="{id}", around=2)',
    ]
    assert "\n   #1 user: Start.\n" in ask.text("gateway")


def test_the_telling_sentence_of_a_long_message(box, ask):
    box.talk().user(f"A queue. {FILLER * 50}A pelican. {FILLER * 50}We chose the pelican queue today. {FILLER * 50}")
    (excerpt,) = ask.result("pelican queue").hits[0].excerpts
    assert "We chose the pelican queue today." in excerpt.text and excerpt.text[0] == excerpt.text[-1] == "…"
    assert [excerpt.text[start:end] for start, end in excerpt.highlights] == ["pelican queue"]


def test_a_match_deep_among_look_alikes(box, ask):
    box.talk().user(" ".join(f"piece{n}x" for n in range(9000)))
    box.talk().user("Import the imports. " * 3000 + "The port is closed. " + "is_valid " + FILLER * 100)
    assert ask.marked("piece8500x") == ["piece8500x"]
    assert "The port is closed" in ask.text("port") and ask.marked("port") == ["port"]
    assert ask.marked("isvalid") == ["is_valid"]


def test_an_error_leads_to_what_was_done_next(box, ask):
    talk = box.talk().user("Build the parser library.")
    talk.tool("Bash", {"command": "make"}, "undefined symbol quokka", failed=True)
    talk.claude("The library must be linked last.").tool("Bash", {"command": "make clean"}, "ok")
    assert "   #4 then claude: The library must be linked last." in ask.text("undefined symbol quokka")
    narrowed = ask.text("undefined symbol quokka", include_assistant=False)
    assert "linked last" not in narrowed and "#5 then Bash call (ok): make clean" in narrowed


def test_a_subagent_is_named(box, ask):
    box.talk().user("Look into it.").subagent("a7c41e9").user("Investigate.").claude("The gecko query is slow.")
    text = ask.text("gecko")
    assert '#2 claude (agent="a7c41e9"): The gecko' in text and 'agent="a7c41e9", around=2)' in text


def test_an_archived_conversation_is_marked(box, ask):
    talk = box.talk().user("The vulture retry.")
    box.history().close()
    talk.path.unlink()
    assert "(1 match; archived)" in ask.text("vulture")


def test_history_never_starts_a_line_or_carries_control_codes(box, ask):
    forged = "salamander\n2. deadbeef\r3. x\u2028" + "4. y\x85\x1b[31mred\x1b]0;title\x07\u202e\U0010fffd"
    talk = box.talk(f"/work/{forged}", folder="odd").user(forged, gitBranch=forged).title(forged + " too")
    talk.tool(forged, {"command": forged}, forged, failed=True).claude(forged)
    for text in (ask.text("salamander", include_tools=True), ask.text(f"zebra {forged}"), ask.text(branch=forged[:-2])):
        assert len([line for line in text.splitlines() if re.match(r"\d+\. ", line)]) <= 1
        assert not re.search("[\x00-\x09\x0b-\x1f\x85\u2028\u202e]", text)


def test_twenty_hits_fit_whatever_their_length(box, ask):
    for n in range(25):
        talk = box.talk("/work/" + "project" * 9).title("A very long title " * 9)
        child = talk.user(f"Note {n}. " + "mallard, service, " * 90).subagent("a" * 40)
        child.user("Go.").tool("mcp__" + "tool" * 9, {"x": 1}, "mallard service error, " * 90, failed=True)
    for arguments in ({"query": "mallard service"}, {"query": "mallard service error"}):
        text = ask.text(**arguments)
        assert len(re.findall(r"^\d+\. .*\n   #", text, re.MULTILINE)) == 20 and len(text) <= 8000
    first, *_, last = ask.result("mallard").hits
    assert len(first.excerpts[0].text) > len(last.excerpts[0].text)


def test_a_reply_that_only_announces_is_not_quoted_as_the_answer(box, ask):
    talk = box.talk().user("Why does the walrus export hang?").claude("Good thinking. Let me look around.")
    talk.claude("A lock was never released.")
    text = ask.text("walrus export")
    assert "A lock was never released." in text and "Let me look" not in text
