"""What came of a conversation: the digest, the outline's outcomes, the end, and exporting a part."""

import json
from datetime import UTC, datetime

import pytest

from history_mcp import InputError

DECLINED = "The user doesn't want to proceed with this tool use. The tool use was rejected. "


def commit(talk, sha, subject):
    return talk.tool("Bash", {"command": "git commit -a -F -"}, f"[main {sha}] {subject}\n 1 file changed")


def edit(talk, path, **result):
    return talk.tool("Edit", {"file_path": path, "old_string": "a", "new_string": "b"}, "Updated.", **result)


@pytest.fixture
def three_days(box):
    talk = box.talk()
    for day, word in ((2, "dingo"), (6, "jackal"), (9, "fennec")):
        talk.now = datetime(2026, 3, day, 12, tzinfo=UTC)
        edit(talk.user(f"Go on with the schema, part {day}."), f"/work/shop/db/{word}.sql")
        commit(talk, f"{day}a2b3c4", f"Add the {word} table").claude(f"The {word} table is in.")
    return talk


def test_a_digest_covers_only_its_range(box, three_days):
    history = box.history()
    (listed,) = history.recent(since="2026-03-06", until="2026-03-06", detail=True).conversations
    digest = listed.digest
    assert digest.asked == ("Go on with the schema, part 6.",)
    assert [(each.sha, each.subject) for each in digest.commits] == [("6a2b3c4", "Add the jackal table")]
    assert digest.files_edited == ("/work/shop/db/jackal.sql",)
    assert (digest.last_words, digest.unanswered, digest.started.day) == ("The jackal table is in.", False, 6)
    assert not history.recent(since="2026-03-06", until="2026-03-06").conversations
    assert not history.recent(since="2026-03-04", until="2026-03-05", detail=True).conversations


def test_a_digest_from_the_shell_shows_what_is_unfinished(box, three_days):
    three_days.claude("Done. " + "Some detail. " * 200 + "Shall I drop the old view?").user("And the indexes?")
    text = box.run("recent", "--detail", "--since", "2026-03-09").stdout
    assert "commits: 9a2b3c4 Add the fennec table\n" in text and "edited: db/fennec.sql\n" in text
    assert "last words: Done." in text and "drop the old view?\n   left unanswered: And the indexes?" in text
    (listed,) = json.loads(box.run("recent", "--detail", "--json").stdout)["conversations"]
    assert len(listed["digest"]["commits"]) == len(listed["files_edited"]) == 3 and listed["digest"]["unanswered"]


def test_a_digest_of_a_range_lists_more_than_ten(box):
    for number in range(12):
        box.talk().user(f"Task {number}.")
    history = box.history()
    assert len(history.recent(detail=True).conversations) == 10
    assert len(history.recent(detail=True, since="7d").conversations) == 12


def test_automated_runs_are_folded_only_in_text_and_only_beside_others(box):
    job = box.talk(days_ago=1)
    job.envelope["entrypoint"] = "sdk-cli"
    job.user("Report the free space.").claude("Plenty.")
    assert job.id[:8] in box.run("recent").stdout
    mine = box.talk().user("Why is checkout slow?")
    done = box.run("recent")
    assert mine.id[:8] in done.stdout and job.id[:8] not in done.stdout and "1 automated run" in done.stderr
    assert job.id[:8] in box.run("recent", "--automated").stdout
    assert json.loads(box.run("recent", "--json").stdout)["total"] == box.history().recent().total == 2


def test_the_source_filter(box):
    box.talk().user("Hello.")
    history = box.history()
    assert [history.recent(source=name).total for name in ("Claude Code", "codex")] == [1, 0]
    with pytest.raises(InputError, match="the sources are claude-code, "):
        history.recent(source="cursor")


def test_the_head_names_what_was_made(box, three_days):
    url = "https://github.com/example/shop/pull/362"
    three_days.tool("Bash", {"command": "gh pr create --fill"}, url)
    history = box.history()
    text = history.read(three_days.id).text
    assert "Commits: 2a2b3c4 Add the dingo table; 6a2b3c4" in text and f"Pull requests: #362 {url}" in text
    assert len(history.read(three_days.id, max_chars=500).text) <= 500
    assert "PR #362" in box.run("recent").stdout


def test_an_outline_gives_the_reply_that_closed_each_turn(box):
    talk = box.talk().user("Find the leak.").claude("Looking.").tool("Bash", {"command": "ls"}, "a.py")
    talk.claude("The pool never closes.").user("wait").user("apply it").claude("Closed in the handler.")
    page = box.history().read(talk.id, outline=True)
    assert [each.text for each in page.messages] == ["Find the leak.", "wait", "apply it"]
    assert [each.text for each in page.outcomes] == ["The pool never closes.", "Closed in the handler."]
    assert "Find the leak.\n   #5 claude: The pool never closes.\n#6" in page.text
    assert "#8 claude: Closed in the handler." in box.run("show", talk.id, "--outline").stdout


def test_the_end_has_the_last_reply_whatever_followed_it(box):
    talk = box.talk().user("Start.").claude("Started.").user("Finish.").claude("Finished, but for the docs.")
    for _ in range(15):
        talk.tool("Bash", {"command": "sleep 1"}, "slept")
    talk.user("thanks")
    text = box.history().read(talk.id, around=-1).text
    assert "but for the docs" in text and "thanks" in text and text.endswith("Nothing follows.")
    assert "thanks" in box.run("show", talk.id, "--around", "-1").stdout


def test_an_answer_comes_with_its_question(box):
    questions = [{"question": "Should the cache be shared?", "options": [{"label": "Yes"}, {"label": "No"}]}]
    answers = {"questions": questions, "answers": {questions[0]["question"]: "No"}}
    talk = box.talk().user("Set it up.")
    talk.tool("AskUserQuestion", {"questions": questions}, "User has answered your questions.", toolUseResult=answers)
    talk.claude("Kept apart.")
    assert "cache be shared" in box.history().read(talk.id, around=4).text


def test_labels_say_what_became_of_a_call_a_plan_and_a_turn(box):
    talk = box.talk().user("Ship it.").tool("Bash", {"command": "cd /work\nmake ship"}, "Exit code 2", failed=True)
    talk.tool("ExitPlanMode", {"plan": "# Ship slowly"}, "User has approved your plan.")
    talk.tool("Bash", {"command": "git push -f"}, DECLINED, failed=True).claude("Stopped.")
    fork = talk.last_uuid
    talk.user("Use the old broker.").claude("Set up.")
    talk.last_uuid = fork
    talk.user("Use the new broker.")
    text = box.history().read(talk.id).text
    assert "call (failed): make ship" in text and "call (declined): git push -f" in text
    assert "plan (approved): # Ship slowly" in text
    assert "claude (undone): Set up." in text and "undone): Use the new" not in text


def test_a_part_is_exported_with_nothing_from_outside_it(box, three_days):
    three_days.subagent().user("Check the fennec table.")
    for kind in ("markdown", "json", "html"):
        text = box.run("export", three_days.id, "-f", kind, "--from", "7", "--to", "12").stdout
        assert "jackal.sql" in text and "dingo" not in text and "fennec" not in text, kind
    record = json.loads(box.run("export", three_days.id, "--json", "--no-tools").stdout)
    assert [each["role"] for each in record["messages"]] == ["user", "assistant"] * 3
    refused = box.run("export", three_days.id, "--from", "99")
    assert refused.returncode == 2 and "from 1 to 18" in refused.stderr
