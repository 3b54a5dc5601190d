"""`remember` and `recall` with a model, over real files."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.app import Application, read_settings
from history_mcp.core.errors import InputError
from history_mcp.features.memory.drafts import Draft
from history_mcp.features.memory.memory import Memory
from history_mcp.features.models.chat.answering import answer_from_memory
from history_mcp.features.models.chat.filing import Sentences, file_text
from history_mcp.features.models.messages import size
from history_mcp.features.models.present import render_attempt, render_filed
from tests.models.service import KEY, SECRET, Status, claim, says

STAGING = Draft(subject="staging", predicate="runs_on", object="Postgres 15", valid_from="2025-01-01")
DEPLOYS = Draft("Deploys go out on Tuesdays.", "project", name="Deploys")
MOVED = "Staging now runs on Postgres 16."
POSTGRES = {"subject": "staging", "predicate": "runs_on", "object": "Postgres 16"}


@pytest.fixture
def memory():
    with closing(Memory(Application(read_settings()))) as memory:
        yield memory


@pytest.fixture
def file(service, connect, memory):
    """Remembers a text. Each entry's `existing` is given as words of that entry, or as a label."""

    def file(text, *entries, category="", project="", **keys):
        def reply(sent):
            labels = [each.get("existing", "") for each in entries]
            labels = [words if words[:3] in ("", "ref", "not") else sent.label(words) for words in labels]
            return says({"entries": [each | {"existing": label} for each, label in zip(entries, labels, strict=True)]})

        service.script += [reply] if entries else []
        filed = file_text(connect(**keys), memory, Draft(text, category), project)
        return render_filed(filed, in_shell=True)

    return file


@pytest.fixture
def recall(connect, memory):
    def recall(query, category="", **keys):
        recaller = memory.recaller()
        recalled = recaller.recall(query, category=category)
        attempt = answer_from_memory(connect(**keys), recaller, recalled)
        return render_attempt(attempt, ()) if attempt.answer else attempt.notice

    return recall


def entry(kind, *sentences, **fields):
    return {"sentences": list(sentences), "kind": kind, **fields}


def current(memory):
    """Each current entry's category and text, a fact's by its statement."""
    memos = [memo for memo in memory.recaller().everything()[1] if memo.is_current]
    return sorted((each.item.category, each.item.title if each.item.kind == "fact" else each.text) for each in memos)


def fill(memory):
    memory.remember([Draft(f"Shelf {n} holds " + f"crate{n} " * 60, "reference") for n in range(40)])


def test_mixed_text_is_split_filed_and_closes_what_it_supersedes(box, service, memory, file):
    memory.remember([STAGING])
    text = file(
        f"Off to lunch! {MOVED} Never push on Fridays. We got burnt.\nThe runbook is at wiki/ops, token {SECRET}",
        entry("ephemeral", 1),
        entry("fact", 2, **POSTGRES, relation="replaces", existing="Postgres 15"),
        entry("feedback", 3, 4, title="../../Fridays"),
        entry("reference", 5, title="Something else entirely"),
    )
    assert current(memory) == [
        ("fact", "staging runs_on Postgres 16"),
        ("feedback", "Never push on Fridays. We got burnt."),
        ("reference", "The runbook is at wiki/ops, token [redacted]"),
    ]
    assert text.count("\nSaved ") == 3 and "\nClosed fact:" in text and 'Dropped as ephemeral: "Off to lunch!"' in text
    assert "A secret in it was masked." in text and SECRET not in service.sent()
    assert (box.home / "notes/feedback/fridays.md").exists() and "entirely" not in text
    facts = (box.home / "notes/facts.yaml").read_text()
    assert "Postgres 15" in facts and MOVED in facts


def test_a_duplicate_is_not_saved_and_an_addition_is_merged(memory, file):
    memory.remember([STAGING, DEPLOYS])
    text = file(
        "We deploy on Tuesdays. Staging is on Postgres 15. Deploys need a review. Deploys stop in December.",
        entry("project", 1, relation="duplicate", existing="Tuesdays"),
        entry("fact", 2, **POSTGRES | {"object": "postgres 15"}, relation="replaces", existing="Postgres 15"),
        entry("feedback", 3, relation="extends", existing="Tuesdays"),
        entry("project", 4, relation="duplicate", existing="Tuesdays"),  # it is not: it says something new
    )
    merged = "Deploys go out on Tuesdays.\n\nDeploys need a review.\n\nDeploys stop in December."
    assert current(memory) == [("fact", "staging runs_on Postgres 15"), ("project", merged)]
    assert 'Already remembered as note:project/deploys: "We deploy on Tuesdays."' in text and "Closed" not in text


def test_what_the_model_passes_over_or_wrongly_calls_a_duplicate_is_kept(memory, file):
    memory.remember([STAGING])
    text = file(f"{MOVED} Ask Ops first.", entry("fact", 1, **POSTGRES, relation="duplicate", existing="Postgres"))
    assert {("fact", "staging runs_on Postgres 16"), ("note", "Ask Ops first.")} < set(current(memory))
    assert "What it passed over was kept as a plain note." in text and "Still current too" in text


def test_an_entry_on_another_topic_or_of_claudes_own_is_not_closed(box, memory, file):
    (folder := box.projects / "-work-shop" / "memory").mkdir(parents=True)
    (folder / "tabs.md").write_text("Indent with tabs.")
    memory.remember([DEPLOYS])
    before = current(memory)
    closings = [entry("feedback", 1, relation="replaces", existing=words) for words in ("Tuesdays", "with tabs")]
    file("Indent with spaces.", *closings)
    assert current(memory) == sorted([*before, ("feedback", "Indent with spaces.")])


def test_a_fact_is_closed_only_by_its_own_subject_and_once(memory, file):
    memory.remember([STAGING])
    closing = {"relation": "replaces", "existing": "Postgres 15"}
    assert "Closed" not in file(
        "Prod runs on Postgres 16.", entry("fact", 1, **POSTGRES | {"subject": "prod"} | closing)
    )
    both = [entry("fact", 1, **POSTGRES | {"object": value} | closing) for value in ("Postgres 16", "Redis")]
    text = file("Staging runs on Postgres 16 and Redis.", *both)
    assert (text.count("Saved"), text.count("Closed")) == (2, 1)


def test_a_short_note_is_replaced_and_a_long_one_added_to(memory, file):
    long = "Reviews take a day. Two people approve. Drafts are exempt."
    memory.remember([DEPLOYS, Draft(long, "project")])
    entries = [entry("project", n, relation="replaces", existing=old) for n, old in ((1, "Tuesdays"), (2, "exempt"))]
    file("Deploys moved to Mondays. One person approves now.", *entries)
    assert [text for _, text in current(memory)] == ["Deploys moved to Mondays.", f"{long}\n\nOne person approves now."]


def test_another_projects_notes_are_not_shown(service, memory, file):
    memory.remember([DEPLOYS, Draft("Sign every commit.", "feedback")], "/work/zoo")
    file("Deploys go out daily.", entry("project", 1), project="/work/shop")
    assert "Sign every" in service.sent() and "Tuesdays" not in service.sent()


def test_a_large_memory_shows_only_what_is_related(service, memory, file):
    memory.remember([STAGING])
    fill(memory)
    assert "Closed fact:" in file(MOVED, entry("fact", 1, **POSTGRES, relation="replaces", existing="Postgres 15"))
    assert "crate39" not in service.sent()
    unseen = next(memo.item.id for memo in memory.recaller().everything()[1] if "crate39" in memo.text)
    assert "an entry that it was not shown" in file(
        "Pelicans.", entry("project", 1, relation="replaces", existing=unseen)
    )
    assert sum("crate" in text for _, text in current(memory)) == 40


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Status(429), "limiting the rate"),
        (says("Sure, I will remember that!"), "form that was asked for"),
        (says('{"entries": [', "length"), "cut the reply short"),
        (says({"entries": []}), "form that was asked for"),
        (says({"entries": [entry("../../etc", 1)]}), "form that was asked for"),
        (says({"entries": [entry("project", 1), entry("project", 0)]}), "a sentence that is not in the text"),
        (says({"entries": [entry("project", 1, relation="replaces", existing="ref7")]}), "it was not shown"),
        (says({"entries": [entry("fact", 1, **POSTGRES | {"object": "Postgres 17"})]}), "text does not state"),
        (says({"entries": [entry("fact", 1, **POSTGRES | {"subject": "billing"})]}), "text does not state"),
        (says({"entries": [entry("fact", 1)]}), "text does not state"),
        (says({"entries": [entry("ephemeral", 1)]}), "it was given a category"),
    ],
)
def test_a_failure_or_nonsense_leaves_a_plain_note(service, memory, file, reply, words):
    service.otherwise = reply
    text = file(MOVED, category="ops")
    assert text.startswith("The text was kept as one plain note: ") and words in text
    assert current(memory) == [("ops", MOVED)]


def test_a_bad_setting_or_a_long_text_leaves_a_plain_note_and_sends_nothing(service, memory, file):
    assert "plain note: UNSET holds no key" in file(MOVED, api_key_env="UNSET")
    assert "plain note: It is too long" in file("Many words. " * 1000)
    with pytest.raises(InputError, match="shorten it"):
        file("Many words. " * 2000)
    assert len(current(memory)) == 2 and not service.requests


def test_a_small_memory_is_given_whole(service, memory, recall):
    memory.remember([STAGING, DEPLOYS])
    service.script = [lambda sent: says(claim("Postgres 15.", sent.label("Postgres"), confidence="medium"))]
    lines = recall(f"which database? {SECRET} {KEY}").splitlines()
    assert lines[0] == "Answer: Postgres 15." and lines[1].startswith("Confidence: medium")
    assert lines[2].startswith("[1] fact:") and "current since 2025-01-01" in lines[2] and "all that is" in lines[1]
    assert "Tuesdays" in service.sent() and SECRET not in service.sent() and KEY not in service.sent()


def test_a_large_memory_is_given_by_its_best_hits_and_filters_hold(service, memory, recall):
    memory.remember([STAGING, DEPLOYS])
    fill(memory)
    service.otherwise = says(claim("Tuesdays.", "ref1"))
    assert "from the best 1 of 42)\n[1] note:project/deploys " in recall("deploys")
    assert "from all that is stored" in recall("when", category="project") and "Postgres" not in service.sent()
    recall("shelf", context_tokens=4096)
    assert size(service.requests[-1].text) <= 9216


def test_many_documents_do_not_push_the_notes_out(box, service, memory, recall):
    memory.remember([STAGING])
    (folder := box.root / "docs").mkdir()
    for number in range(30):
        (folder / f"{number}.md").write_text(f"Shelf {number} holds " + f"crate{number} " * 60)
    memory.ingest(str(folder))
    memory.pipeline.refresh(rebuild=False, timeout=None, on_progress=None)
    service.script = [lambda sent: says(claim("Both.", sent.label("crate7 "), sent.label("Postgres")))]
    assert f"all notes and facts, and the best documents)\n[1] {folder}/7.md" in recall("crate7")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Status(503), "is failing"),
        (says("Tuesdays, I think."), "form that was asked for"),
        (says(claim("Tuesdays.", "ref1", confidence="certain")), "form that was asked for"),
        (says(claim("Tuesdays.", "ref1", "ref2")), "a source that it was not given"),
        (says(claim("See note:project/made-up.", "ref1")), "a source that it was not given"),
        (says(claim("Nothing says.")), "found no answer"),
    ],
)
def test_recall_falls_back_to_the_hits_and_says_why(service, memory, recall, reply, words):
    memory.remember([DEPLOYS])
    service.otherwise = reply
    assert "plain hits" in (notice := recall("deploys")) and words in notice


def test_an_empty_memory_costs_no_request(service, recall):
    assert recall("deploys") == "" and not service.requests


def test_sentences():
    sentences = Sentences("Use v1.2, e.g. here. Why?\n\n1. Run:\n```\na. b\n\nc\n```\n好。对")
    expected = ["Use v1.2, e.g. here.", "Why?", "1. Run:", "```\na. b\n\nc\n```", "好。", "对"]
    assert [sentences.text([number]) for number in sentences.numbers] == expected


@given(st.lists(st.sampled_from(["a", ". ", "!", "\n", " ", "```", "。", "e.g. ", "\u2028", "1."])).map("".join))
def test_sentences_add_up_to_the_text(text):
    sentences = Sentences(text)
    assert sentences.text(sentences.numbers) == text.strip()
    assert all(sentences.text([number]) for number in sentences.numbers)
