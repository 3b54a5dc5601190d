"""The first result holds the answer: in tool text, after an error, or in a later change."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.core.model import CLAUDES_WORDS, TOOL_TEXT
from history_mcp.search import context
from history_mcp.search.passages import PASSAGE_CHARS, paragraphs

FILLER = "Some other words stand here. "
PANIC = (
    "--- FAIL: TestCheckout ({time}s)\npanic: assignment to entry in nil map\n\ngoroutine {n} [running]:\n"
    "shop/cart.(*Basket).AddCoupon({address})\n\t/work/shop/cart/basket.go:{line} +0x{n}\nFAIL\tshop/cart"
)


@pytest.fixture(autouse=True)
def other_conversations(box):
    for number, topic in enumerate(("invoice totals", "the login page", "a slow ledger", "tests for coupons") * 3):
        box.talk(days_ago=40 + number).user(f"Look at {topic}, part {number}.").claude(f"I went through {topic}.")


def edit(talk, path, old, new):
    return talk.tool("Edit", {"file_path": f"/work/shop/{path}", "old_string": old, "new_string": new}, "Updated.")


def steps(hit):
    return [each.text for each in hit.excerpts if each.follow_up]


def test_an_error_competes_with_the_prose_around_it(box, ask):
    talk = box.talk().user("Write the glossary page for the handbook site.")
    for part in ("terms", "units", "roles", "teams"):
        talk.claude(f"The glossary page of the handbook now has {part}. " + f"It lists the {part} in order. " * 9)
    talk.tool("Bash", {"command": "npx inkpot build"}, "Exit code 127\nsh: inkpot: command not found", failed=True)
    talk.tool("Bash", {"command": "make site"}, "12 pages").claude("The handbook builds with the glossary page.")
    question = "what did the shell say when we built the handbook's glossary page"
    assert "inkpot: command not found" in ask.text(question, also=["handbook build command not found"])
    assert "inkpot" not in ask.text(question, also=["handbook build command not found"], include_tools=False)


def test_a_trace_from_another_run_leads_to_the_edit_and_the_run_that_passed(box, ask):
    talk = box.talk(days_ago=9).user("Get the branch green.")
    talk.tool(
        "Bash", {"command": "go test ./cart"}, PANIC.format(time=0.01, n=17, address="0xc011", line=41), failed=True
    )
    edit(talk, "notes.md", "Draft", "Final")
    edit(talk, "cart/basket.go", "// New\nreturn &Basket{}", "// New\nreturn &Basket{coupons: Table{}}")
    edit(talk, "logo.svg", "red", "blue")
    edit(talk, "cart/coupon.go", "AddCoupon(a)", "AddCoupon(b)")
    talk.tool("Bash", {"command": "go test ./cart 2>&1 | tail"}, "ok").claude("Committed and pushed.")
    result = ask.result(PANIC.format(time=0.37, n=52, address="0xc04f8", line=58))
    assert (result.hits[0].conversation.id, result.approximate, result.missing) == (talk.id, False, ())
    assert steps(result.hits[0]) == [
        "basket.go: return &Basket{} → return &Basket{coupons: Table{}}",
        "coupon.go: AddCoupon(a) → AddCoupon(b)",
        "go test ./cart 2>&1 | tail",
    ]


def test_a_number_that_is_the_point_of_a_query_is_kept(box, ask):
    talk = box.talk(days_ago=9).user("The fault is on line 362.")
    box.talk().user("The fault is on line 17.")
    assert ask.matching("fault line 362") == {talk.id}


def test_a_command_that_cleared_the_way_is_the_fix(box, ask):
    talk = (
        box.talk().user("Format it.").tool("Bash", {"command": "tidy run fmt"}, "not trusted: tidy.toml", failed=True)
    )
    talk.tool("Bash", {"command": "tidy trust"}, "").tool("Bash", {"command": "tidy run fmt"}, "done")
    assert steps(ask.result("not trusted tidy.toml").hits[0]) == ["tidy trust", "tidy run fmt"]


def test_an_unrelated_edit_after_an_error_is_not_called_its_fix(box, ask):
    talk = box.talk().user("Build.").tool("Bash", {"command": "make"}, "undefined symbol quokka", failed=True)
    edit(talk, "logo.svg", "red", "blue")
    assert steps(ask.result("undefined symbol quokka").hits[0]) == []


def test_an_edit_that_was_undone_in_a_later_conversation(box, ask):
    first = box.talk(days_ago=20).user("Number the export sheets from one.")
    edit(first, "sheets.py", "FIRST_INDEX = 0", "FIRST_INDEX = 1").claude("The export sheets are numbered from one.")
    later = box.talk()
    later.now = first.now + timedelta(minutes=93)
    edit(later.user("Put that back."), "sheets.py", "FIRST_INDEX = 1", "FIRST_INDEX = 0")
    later.claude("Sheets begin at zero again, as the heron importer expects.")
    hit = ask.result("are the export sheets numbered from one").hits[0]
    assert (hit.conversation.id, hit.later.conversation.id) == (first.id, later.id)
    line = next(line for line in ask.text("are the export sheets numbered from one").splitlines() if "Taken up" in line)
    assert f"minutes later, in {later.id[:8]} (which undid its edit)" in line and line.endswith("importer expects.")
    assert ask.result("are the export sheets numbered from one", until=first.now.isoformat()).hits[0].later is None


def test_a_reversal_further_on_in_the_conversation(box, ask):
    talk = box.talk().user("Add batch mode support to the ledger writer, so that nightly jobs are quick.")
    for part in ("settings", "writer", "manual", "tests"):
        talk.claude(f"Batch mode support is now in the {part} of the ledger writer. " + "Nightly jobs gain. " * 9)
        talk.user("Go on.")
    talk.user("Remove the batch mode from the writer; the egret audit needs each row.").claude("Done.")
    question = "does the ledger writer have batch mode support for nightly jobs"
    later = ask.result(question).hits[0].later
    assert later.conversation.id == talk.id and "egret" in later.excerpts[0].text
    assert ask.text(question).count("egret") == 1


def test_nothing_is_said_of_later_work_on_another_matter(box, ask):
    first = box.talk(days_ago=20).user("Number the export sheets from one.")
    edit(first, "sheets.py", "FIRST_INDEX = 0", "FIRST_INDEX = 1").claude("The export sheets are numbered from one.")
    first.user("Remove the old logo.").claude("Removed the logo, and replaced the font.")
    later = box.talk(days_ago=3).user("Make it bold.")
    edit(later, "sheets.py", "WEIGHT = 'normal'", "WEIGHT = 'bold'").claude("Replaced the font weight of the sheets.")
    assert ask.result("are the export sheets numbered from one").hits[0].later is None


def test_what_is_quoted_can_be_copied(box, ask):
    talk = box.talk().user("Where is it?")
    talk.claude(
        "The **retry policy** is in src/**/retry_policy.py, as f(**policy, **rest); run make retry-policy-check."
    )
    talk.tool("Bash", {"command": "make retry \\\n  policy\nmake clean", "description": "Check it"}, "")
    assert "The retry policy is in src/**/retry_policy.py, as f(**policy, **rest); run make" in ask.text("retry policy")
    (call,) = ask.result("retry policy", kind="command").hits[0].excerpts
    assert (call.text, call.command) == (
        "make retry policy ⏎ make clean # Check it",
        "make retry \\\n  policy\nmake clean",
    )


def test_a_short_excerpt_does_not_cut_a_url(box, ask):
    url = "https://example.com/" + "very-long-path/" * 12
    for days in range(8):
        box.talk(days_ago=days).user(f"The avocet report is at {url} for now.")
    assert all(url in hit.excerpts[0].text for hit in ask.result("avocet").hits)


@pytest.mark.parametrize("opening", ["## Root cause", "**Root cause**", "The cause is this:", "Run it:\n\n```sh"])
def test_a_passage_does_not_end_on_what_announces_the_next(opening):
    text = f"{FILLER * 10}\n\n{opening}\n{FILLER * 10}"
    spans = list(paragraphs(text, 0, len(text)))
    assert "".join(text[start:end] for start, end in spans) == text
    assert any(text[start:end].lstrip().startswith(f"{opening}\nSome") for start, end in spans)


def test_hits_of_one_day_show_their_times(box, ask):
    talks = [box.talk(days_ago=days).user("A dunlin.") for days in (5, 5, 9)]
    text = ask.text("dunlin")
    starts = [ask.history.conversation(talk.id).started.astimezone() for talk in talks]
    assert f"{starts[0]:%Y-%m-%d %H:%M} · " in text and f"{starts[2]:%Y-%m-%d} · " in text


def test_the_answer_is_found_in_a_very_long_conversation(box, ask, monkeypatch):
    monkeypatch.setattr(context, "_MOST_MESSAGES", 100)
    talk = box.talk()
    for step in range(150):
        talk.user("Why does the nightly export skip rows?" if step == 70 else f"Next step {step}.")
        talk.claude("A blank line ends the reader." if step == 70 else "Done.")
    assert "A blank line ends the reader." in ask.text("nightly export skips rows")


@given(
    st.lists(
        st.sampled_from(["## a", "b:", "**c**", "```sh", "\n", "\n\n", " ", "word. ", "x" * 90, "。"]), max_size=60
    )
)
def test_passages_fill_any_text(pieces):
    text = "".join(pieces)
    spans = list(paragraphs(text, 0, len(text)))
    assert "".join(text[start:end] for start, end in spans) == text
    assert all(0 < end - start <= 2 * PASSAGE_CHARS for start, end in spans) or not text


def test_any_question_under_any_arguments_gets_an_answer(box, ask):
    talk = box.talk().user("Retry the heron export.").title("Egret notes").claude("Let me retry.")
    edit(talk, "heron.py", "retry = False", "retry = True").tool(
        "Bash", {"command": "make"}, "retry error", failed=True
    )
    talk.subagent().user("Find the heron.").claude("It is the export error.")
    edit(box.talk(days_ago=1).user("Undo the heron retry."), "heron.py", "retry = True", "retry = False")
    words = st.lists(
        st.sampled_from(["retry", "heron", "egret", "export", "error", '"retry = true"', "zebu", "her*"]),
        min_size=1,
        max_size=4,
    ).map(" ".join)
    flag = st.sampled_from([None, True, False])

    @given(
        words,
        st.lists(words, max_size=2),
        flag,
        flag,
        st.sampled_from(["", "edit", "error", "plan"]),
        st.sampled_from(["relevance", "oldest"]),
        st.integers(0, 3),
    )
    def check(query, also, assistant, tools, kind, sort, offset):
        arguments = {
            "include_assistant": assistant,
            "include_tools": tools,
            "kind": kind,
            "sort": sort,
            "offset": offset,
        }
        hits = ask.result(query, also=also, **arguments).hits
        roles = {each.role for hit in hits for each in (*hit.excerpts, *(hit.later.excerpts if hit.later else ()))}
        assert kind or tools is not False or roles.isdisjoint(TOOL_TEXT)
        assert kind or assistant is not False or roles.isdisjoint(CLAUDES_WORDS)
        assert ask.text(query, also=also, **arguments)

    check()


@pytest.mark.parametrize(
    ("question", "answer", "sequel", "is_a_change"),
    [
        (
            "where do we store login sessions",
            "We store login sessions in Redis.",
            "Sessions left; Redis is gone.",
            True,
        ),
        (
            "catalogue API page size",
            "The catalogue API page size is 50.",
            "I lowered the catalogue page size to 20.",
            True,
        ),
        ("payment gateway timeout", "The payment gateway timeout is 5 seconds.", "Gateway timeout: 30 seconds.", True),
        (
            "Format vom Rechnungsexport",
            "Das Format vom Rechnungsexport ist CSV.",
            "Rechnungsexport: XML statt CSV.",
            True,
        ),
        (
            "画像のキャッシュはどこに保存する？",
            "画像のキャッシュはディスクに保存します。",
            "画像のキャッシュをS3に変更しました。",
            True,
        ),
        (
            "payment gateway timeout",
            "The payment gateway timeout is 5 seconds.",
            "I logged the payment gateway timeout.",
            False,
        ),
        (
            "format of WebP thumbnails",
            "The format of thumbnails is WebP.",
            "I did not remove the WebP thumbnails.",
            False,
        ),
        ("email worker queue", "The email worker queue is SQS.", "If it fails, drop the email worker queue.", False),
        ("email worker queue", "The email worker queue is RabbitMQ.", "Renamed the email worker queue test.", False),
        ("email worker queue", "The email worker queue is RabbitMQ.", "The email worker queue drops bad mail.", False),
        (
            "通知メールの送信間隔は？",
            "通知メールの送信間隔は10分です。",
            "通知メールの送信間隔を画面に表示しました。",
            False,
        ),
    ],
)
def test_a_later_conversation_is_quoted_only_if_it_tells_of_a_change(box, ask, question, answer, sequel, is_a_change):
    first = box.talk(days_ago=20).user(question).claude(answer)
    box.talk(days_ago=5).user("Go on.").claude(sequel)
    hit = ask.result(question).hits[0]
    assert hit.conversation.id == first.id
    assert [each.text for each in (hit.later.excerpts if hit.later else ())] == [sequel] * is_a_change


def test_a_fix_is_borne_out_by_another_check_and_an_announcement_is_no_step(box, ask):
    talk = box.talk().user("Add eviction.")
    talk.tool("Bash", {"command": "cargo build"}, "error[E0502]: cannot borrow peers as mutable", failed=True)
    talk.claude("Let me look at the file.").claude("The loop still holds the keys.")
    edit(talk, "pool.rs", "peers.keys()", "owned_keys()").tool("Bash", {"command": "cargo test -p mesh"}, "ok")
    assert steps(ask.result("error[E0502]: cannot borrow peers as mutable").hits[0]) == [
        "The loop still holds the keys.",
        "pool.rs: peers.keys() → owned_keys()",
        "cargo test -p mesh",
    ]


@pytest.mark.parametrize(
    ("said", "question"),
    [
        ("画像のキャッシュはローカルディスクに保存します。", "画像のキャッシュってどこに保存したんだっけ？"),
        ("图片缓存保存在本地磁盘，过期时间是一天。", "我们的图片缓存的过期时间呢？"),
    ],
)
def test_a_question_without_spaces_is_matched_by_its_words(box, ask, said, question):
    talk = box.talk().user(said)
    assert ask.matching(question) == {talk.id} and not ask.result(question).is_foreign


def test_little_is_spent_on_a_question_that_fits_nothing(box, ask):
    for topic in ("garden", "winter", "holiday", "kitchen"):
        box.talk().user(f"Plan the {topic}.").claude(f"The {topic} is planned. " + FILLER * 30)
    text = ask.text("why did the garden party in winter move from the holiday house to the school kitchen by the river")
    assert text.startswith("Weak match") and "never discussed" not in text and len(text) < 1500


def test_a_fragment_is_not_quoted_to_fill_the_room(box, ask):
    talk = box.talk().user("Should the parcel label show the weight or the depot?")
    talk.claude("The parcel label can show 1) the weight, 2) the depot.").user("1+2")
    talk.claude("The parcel label now shows the weight and the depot.")
    text = ask.text("look at the slow parcel label page totals")
    assert "now shows the weight and the depot" in text
    assert "1+2" not in text
