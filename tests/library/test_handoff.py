"""What a hand-off quotes, and its budget."""

import json
from datetime import timedelta

import pytest

from history_mcp import InputError, NotFoundError

RULE = "Never touch the walrus table."
DECLINED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"


def said(quotes):
    return [each.text for each in quotes]


def run(talk, command, output="fine", *, failed=False):
    return talk.tool("Bash", {"command": command}, output, failed=failed)


def test_every_part_is_quoted_with_its_number(box):
    talk = box.talk().user("hi").claude("Hello.").user("Move the ledger.").claude("How?").user(RULE)
    talk.tool("ExitPlanMode", {"plan": "# Copy, then switch"}, "User has approved your plan.")
    talk.tool("Edit", {"file_path": "/work/shop/ledger.py", "old_string": "a", "new_string": "b"}, "Done.")
    run(run(talk, "ls -la"), "make migrate DB=heron")
    run(talk, "git commit -am 'Copy the rows'", "[main 4e1f9ab] Copy the rows")
    run(talk, "pytest tests/test_ledger.py", "FAILED test_sum: off by one", failed=True)
    talk.claude("Shall I round down?").user("yes").claude("Rounding down.")
    history = box.history()
    handoff = history.handoff(talk.id)
    assert (said(handoff.request), said(handoff.instructions)) == (["Move the ledger."], [RULE])
    assert (said(handoff.files), said(handoff.commands)) == (["ledger.py"], ["make migrate DB=heron"])
    assert said(handoff.failure) == ["pytest tests/test_ledger.py", "FAILED test_sum: off by one"]
    assert set(said(handoff.last_exchange)) == {"Shall I round down?", "yes", "Rounding down."}
    messages = {each.number: each.text for each in history.messages(talk.id)}
    text = history.read(talk.id, handoff=True).text
    for quote in (*handoff.request, *handoff.instructions, *handoff.plan, *handoff.files, *handoff.failure):
        assert quote.text in messages[quote.number] and f"#{quote.number}" in text and quote.text in text
    (commit,) = handoff.commits
    assert commit.text == "4e1f9ab Copy the rows" and messages[commit.number].startswith("git commit")
    record = json.loads(box.run("show", talk.id, "--handoff", "--json").stdout)["handoff"]
    assert [each["text"] for each in record["plan"]] == ["# Copy, then switch"]


@pytest.mark.parametrize(
    "rule", [RULE, "Billing reads the walrus table at night.", "Fass die Walross-Tabelle niemals an.", "别删表"]
)
def test_an_early_instruction_outlasts_hundreds_of_routine_prompts(box, rule):
    talk = box.talk().user("Move the ledger.").claude("Starting.").user(rule).claude("Noted.")
    for step in range(150):
        talk.user("ok, go on").claude("Done.").user(f"Now migrate partition {step} and report on its rows. " * 3)
    text = box.history().read(talk.id, handoff=True).text
    assert rule in text and "go on" not in text and len(text) <= 8000


def test_a_rule_deep_in_a_long_prompt_is_the_part_that_is_shown(box):
    log = "a line of a log\n" * 1000
    talk = (
        box.talk().user("Start.").claude("Yes.").user(f"{log}{RULE}\n{log}").claude("Noted.").user("Finish the rest.")
    )
    assert RULE in box.history().read(talk.id, handoff=True).text


def test_a_refusal_and_an_answer_say_what_they_were_about_and_an_undone_turn_is_left_out(box):
    questions = [{"question": "Which cache?", "options": [{"label": "Shared"}]}]
    talk = box.talk().user("Set it up.")
    run(talk, "git push -f", f"{DECLINED}use a new branch", failed=True)
    answers = {"questions": questions, "answers": {"Which cache?": "Shared"}}
    talk.tool("AskUserQuestion", {"questions": questions}, "User has answered your questions.", toolUseResult=answers)
    fork = talk.claude("Done.").last_uuid
    talk.user("Always use the old broker.").claude("Set up.")
    talk.last_uuid = fork
    talk.user("Take the new broker.")
    text = box.history().read(talk.id, handoff=True).text
    assert "(declining Bash: git push -f): use a new branch" in text and "(asked: Which cache?): Shared" in text
    assert "old broker" not in text and "unanswered): Take the new broker." in text


OPTIONS = "Two ways:\n\n**A) Lock the table** at night\n**B) Copy in batches**\n\nIt is slow. Shall I drop the index?"


@pytest.mark.parametrize(
    ("reply", "prompt", "note"),
    [
        (OPTIONS, "b", "on: B) Copy in batches"),
        (OPTIONS, "I think A, as nobody works then", "on: A) Lock the table at night"),
        (OPTIONS, "no", "asked: Shall I drop the index?"),
        (OPTIONS, "yes, but only on staging", "asked: Shall I drop the index?"),
        (OPTIONS, "A test is missing for this", ""),
        (OPTIONS, "yes", None),
        ("1. Rename it\n2. Inline it\n3. Test it", "do 1 and 3", "on: 1. Rename it | 3. Test it"),
        ("1. Rename it\n2. Inline it", "fix all 2", None),
        ("Done:\n1. Renamed it\n2. Inlined it", "2. Add a test for the cap", ""),
        ("1. Rename it\n\nNext:\n1. Push", "1", None),
    ],
)
def test_a_short_answer_comes_with_what_it_answers(box, reply, prompt, note):
    talk = box.talk().user("Move the ledger.").claude(reply).user(prompt).claude("Done.").user("Now the tests.")
    quoted = [(each.text, each.note) for each in box.history().handoff(talk.id).instructions]
    assert quoted == ([] if note is None else [(prompt, note)])


def test_a_prompt_that_was_sent_again_with_more_is_quoted_once(box):
    talk = box.talk().user("Set it up.").claude("Yes.").user("Print a warning.").user("Print a warning, in red.")
    talk.claude("Done.").user("Now the tests.")
    assert said(box.history().handoff(talk.id).instructions) == ["Print a warning, in red."]


def test_both_kinds_of_todo_tool_count(box):
    listed, tasks = box.talk().user("Plan it."), box.talk().user("Plan it.")
    for states in (["pending"] * 3, ["completed", "in_progress", "pending"]):
        todos = [{"content": text, "status": state} for text, state in zip("ABC", states, strict=True)]
        listed.tool("TodoWrite", {"todos": todos}, "Updated.")
    for id, subject in enumerate("ABCD", 1):
        created = {"task": {"id": str(id), "subject": subject}}
        tasks.tool("TaskCreate", {"subject": subject}, f"Task #{id} created successfully", toolUseResult=created)
    for id, status in (("1", "completed"), ("2", "in_progress"), ("4", "deleted")):
        tasks.tool("TaskUpdate", {"taskId": id, "status": status}, "Updated.")
    tasks.tool("TaskUpdate", {"taskId": "3", "status": "completed"}, "No such task.", failed=True)
    history = box.history()
    for talk in (listed, tasks):
        assert [(each.text, each.note) for each in history.handoff(talk.id).todos] == [("B", "in progress"), ("C", "")]


@pytest.mark.parametrize(
    ("failed", "later", "stands"),
    [
        ("pytest tests/a.py", "pytest tests/a.py -x | tail", False),
        ("pytest tests/a.py::test_one", "cd /work && make test", False),
        ("go build ./cli/...", "go test ./...", False),
        ("go build ./cli/...", "go vet ./cli/...", False),
        ("pytest tests/a.py", "pytest tests/b.py", True),
        ("pytest", "pytest tests/b.py", True),
        ("npm run lint", "npm test", True),
        ("git merge main", "git commit --no-edit", False),
        ("git push", "git status", True),
        ("grep -r heron .", "ls", False),
    ],
)
def test_a_failure_stands_until_the_same_or_more_has_passed(box, failed, later, stands):
    talk = run(run(box.talk().user("Mend it."), failed, "Exit code 1", failed=True), later)
    assert said(box.history().handoff(talk.id).failure)[:1] == ([failed] if stands else [])


@pytest.mark.parametrize("is_repeated", [False, True])
def test_it_follows_a_plan_back_to_the_conversation_that_asked_for_it(box, is_repeated):
    plan = "# Move the ledger\n\nCopy the rows, then switch the readers over to the new schema."
    first = box.talk().user("The ledger is too slow.").claude("Why?").user(RULE)
    first.tool("ExitPlanMode", {"plan": plan}, "The user doesn't want to proceed with this tool use.", failed=True)
    second = box.talk()
    second.now = first.now + timedelta(seconds=5)
    second.user(f"Implement the following plan:\n\n{plan}", planContent=plan).claude("Copying.")
    if is_repeated:
        second.user("The ledger is too slow.").claude("Still copying.")
    first.now += timedelta(hours=1)
    first.user("Something else entirely.")
    handoff = box.history().handoff(second.id)
    assert [(each.text, each.earlier) for each in (*handoff.request, *handoff.instructions)] == [
        ("The ledger is too slow.", first.id[:8]),
        (RULE, first.id[:8]),
    ]
    assert plan in handoff.plan[0].text


def test_work_that_began_with_a_plan_has_no_later_prompt_for_its_request(box):
    plan = "# Move the ledger\n\nCopy the rows, then switch the readers over to the new schema."
    talk = box.talk().user(f"Implement the following plan:\n\n{plan}", planContent=plan).claude("Copied.")
    talk.user("Does it build?").claude("Yes.").user("Plan its tests.")
    with box.history() as history:
        handoff = history.handoff(talk.id)
    assert not handoff.request and plan in handoff.plan[0].text and said(handoff.instructions) == ["Does it build?"]
    talk.tool("ExitPlanMode", {"plan": "# Test the copy"}, "User has approved your plan.")
    handoff = box.history().handoff(talk.id)
    assert plan in handoff.request[0].text and said(handoff.plan) == ["# Test the copy"]


def test_huge_parts_keep_to_any_budget(box):
    talk = box.talk()
    for n in range(30):
        talk.user(f"Never do {n}.\n" + "x\n" * 900).claude("word " * 900)
        talk.tool("Write", {"file_path": f"/work/shop/{'deep/' * 40}{n}.py", "content": "a"}, "Done.")
        run(talk, f"tool{n} {'--flag ' * 30}")
    talk.tool("TodoWrite", {"todos": [{"content": "do " * 90, "status": "pending"}] * 90}, "Updated.")
    talk.tool("ExitPlanMode", {"plan": "# Plan\n" + "step\n" * 9000}, "User has approved your plan.")
    run(talk, "make test", "error\n" * 9000, failed=True)
    history = box.history()
    for budget in (500, 777, 2000, 5000, 8000, 24_000):
        assert len(history.read(talk.id, handoff=True, max_chars=budget).text) <= min(budget, 8000)
    text = history.read(talk.id, handoff=True).text
    assert all(title in text for title in ("First request", "Approved plan", "Open todos", "Failed", "Last exchange"))


def test_it_takes_no_other_mode_and_current_is_never_guessed(box):
    talk = box.talk().user("Hello there.")
    history = box.history()
    with pytest.raises(InputError, match="give it alone"):
        history.read(talk.id, handoff=True, outline=True)
    with pytest.raises(NotFoundError, match="not known"):
        history.read("current")
    assert "Hello there." in box.run("show", "current", env={"CLAUDE_CODE_SESSION_ID": talk.id}).stdout
