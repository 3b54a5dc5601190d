"""Who wrote a line: `blame`, and code as a query."""

import pytest

from history_mcp.search.files.code import is_code
from tests.files.editing import PATH, SECRET, START, Disk, module

JITTER = "JITTER = backoff_ceiling(attempts) / 4"
HELPER = (
    "def backoff_ceiling(attempts):\n    limit = settings.longest_delay_seconds\n    return min(2**attempts, limit)\n"
)


def authors(history, text, path=PATH, **options):
    return [line.author and line.author.conversation.id for line in history.blame(path, text, **options)]


def writers(history, code, **filters):
    result = history.search(code, kind="edit", **filters)
    return result.strength, [(hit.conversation.id, hit.file_use) for hit in result.hits]


@pytest.mark.parametrize("original", [True, False])
def test_the_writer_is_not_who_read_the_line_or_edited_around_it(box, original):
    writer = box.talk(days_ago=9).user("They all retry together.").claude("I propose jitter.").user("Yes, do it!")
    disk = Disk(writer, original=original).edit("DELAY = 3", f"DELAY = 3\n{JITTER}")
    disk.talk = later = box.talk().user("Add a limit.")
    disk.read(2, 5).edit(JITTER, f"{JITTER}\nLIMIT = 60")
    history = box.history()
    expected = [None] * 5 + [writer.id, later.id]
    assert authors(history, disk.text) == expected
    assert authors(history, "".join(f"\t{line} \r\n" for line in disk.text.splitlines())) == expected
    assert authors(history, disk.text, until=writer.now) == [*expected[:6], None]
    reason = history.blame(PATH, disk.text)[5].author.reason
    assert (reason.request.text, reason.proposal.text) == ("Yes, do it!", "I propose jitter.")
    for filters in ({}, {"file": "retry.py"}):
        assert writers(history, f"    {JITTER}", **filters) == ("strong", [(writer.id, "wrote")])
    assert "I propose jitter." in [each.text for each in history.search(JITTER, kind="edit").hits[0].excerpts]
    assert writers(history, "backoff_ceiling(attempts) / 4")[1] == [(writer.id, "wrote")]
    assert (writer.id, "wrote") not in writers(history, JITTER, since="3d")[1]


def written_then_edited_around(box, code):
    disk = Disk(writer := box.talk(days_ago=9)).edit("DELAY = 3\n", f"DELAY = 3\n{code}")
    disk.talk = box.talk()
    disk.edit(code, f"{code}LAST_RESORT = give_up_politely(basket)\n")
    return writer


@pytest.mark.parametrize(
    "gutter",
    [
        "    {}→",
        "{}\t",
        "src/retry.py:{}:",
        "3f9a2c71#2 2026-03-14 {}| ",
        "0c2e9d1f (Bo Lund 2026-03-14 09:00:00 +0100 {}) ",
        "+",
        "> ",
    ],
)
def test_code_is_found_with_what_was_copied_before_its_lines(box, gutter):
    writer = written_then_edited_around(box, HELPER)
    copied = "\n".join(gutter.format(number) + line for number, line in enumerate(HELPER.splitlines(), 6))
    assert writers(box.history(), copied) == ("strong", [(writer.id, "wrote")])


def test_code_is_found_in_quotes_and_a_diff_stands_for_what_it_adds(box):
    writer, history = written_then_edited_around(box, f"{JITTER}\n{HELPER}"), box.history()
    for query in (f'"{JITTER}"', f"who wrote `{JITTER}`?", f"Why this?\n```py\n{JITTER}\n```"):
        assert writers(history, query) == ("strong", [(writer.id, "wrote")])
    hunk = "@@ -7,3 +7,4 @@\n" + "".join(f" {line}\n" for line in HELPER.splitlines())
    assert writers(history, f"{hunk}+{JITTER}") == ("strong", [(writer.id, "wrote")])
    assert history.search(f"{hunk}+FLOOR = backoff_floor(attempts)", kind="edit").is_unwritten


@pytest.mark.parametrize(
    "line", ["timeout-minutes: 45", "from shop.billing import settle", "网关每秒最多允许三次调用，超过之后请等待。"]
)
def test_a_short_line_without_syntax_is_traced_too(box, line):
    writer = written_then_edited_around(box, f"{line}\n")
    assert writers(box.history(), line) == ("strong", [(writer.id, "wrote")])


def test_a_notebooks_code_is_not_said_to_be_unwritten(box):
    talk = box.talk().tool("NotebookEdit", {"notebook_path": "/work/shop/a.ipynb", "new_source": JITTER}, "Updated.")
    result = box.history().search(JITTER, kind="edit")
    assert (result.is_unwritten, result.hits[0].conversation.id) == (False, talk.id)


@pytest.mark.parametrize("order", [1, -1])
def test_a_formatter_takes_no_line_from_its_writer(box, order):
    joined = "receipt = gateway.charge(order.total, 'EUR')\nreturn receipt\n"
    wrapped = 'receipt = gateway.charge(\n    order.total,\n    "EUR",\n);\nreturn receipt;\n'
    written, formatted = (joined, wrapped)[::order]
    writer, history = written_then_edited_around(box, written), box.history()
    assert authors(history, START + formatted) == [None] * 5 + [writer.id] * formatted.count("\n")
    assert authors(history, START + formatted.replace("EUR", "SEK"))[5] is None


def test_an_edit_that_only_changes_quotes_wrote_that_line(box):
    disk = Disk(first := box.talk(days_ago=9), None).write(f"{module(12)}echo '$HOME/retries'\n")
    disk.talk = second = box.talk()
    disk.edit("'$HOME/retries'", '"$HOME/retries"')
    assert authors(box.history(), disk.text) == [first.id] * 12 + [second.id]


def test_code_that_no_conversation_wrote_is_no_match(box):
    Disk(box.talk(), f"{START}{JITTER}\n").edit(JITTER, f"{JITTER}\nLIMIT = 60")
    result = box.history().search(JITTER, kind="edit")
    assert (result.strength, result.is_unwritten, result.total) == ("weak", True, 0)


@pytest.mark.parametrize("is_written", [True, False])
def test_moving_code_is_not_writing_it(box, is_written):
    disk = Disk(writer := box.talk(days_ago=9), START if is_written else START + HELPER)
    if is_written:
        disk.edit("DELAY = 3\n", f"DELAY = 3\n{HELPER}")
    disk.talk = mover = box.talk()
    moved = Disk(mover, None, "/work/shop/backoff.py").write(f"import settings_of_shop\n{HELPER}")
    disk.edit(HELPER, "")
    history = box.history()
    assert authors(history, moved.text, moved.path) == [mover.id] + [writer.id if is_written else None] * 3
    expected = ("strong", (writer.id, "wrote")) if is_written else ("weak", (mover.id, "moved"))
    strength, hits = writers(history, HELPER)
    assert (strength, hits[0]) == expected


def test_writing_a_file_again_claims_only_what_is_new(box):
    disk = Disk(first := box.talk(days_ago=9), None).write(module(3))
    disk.talk = second = box.talk()
    disk.write(module(4))
    assert authors(box.history(), disk.text) == [first.id] * 3 + [second.id]


def test_a_common_line_goes_to_whoever_wrote_its_neighbours(box):
    ending = "\tif err != nil {\n\t\treturn err\n\t}\n"
    disk = Disk(first := box.talk(days_ago=9), f"err := open(basket)\n{ending}// end\n", "/work/shop/a.go")
    disk.edit("// end\n", f"err = weigh(basket)\n{ending}// end\n")
    disk.talk = second = box.talk()
    disk.edit("// end\n", f"err = charge(basket)\n{ending}// end\n")
    assert authors(box.history(), disk.text, disk.path) == [None] * 4 + [first.id] * 4 + [second.id] * 4 + [None]


def test_part_of_a_line_and_a_masked_line_count_and_a_declined_edit_does_not(box):
    talk = box.talk()
    disk = Disk(talk).edit("= 3\nDELAY", f'= 5\nGITHUB = "{SECRET}"\nDELAY')
    arguments = {"file_path": PATH, "old_string": "import time", "new_string": f"import time\n{JITTER}"}
    talk.tool("Edit", arguments, "The user doesn't want to proceed with this tool use.", failed=True)
    assert authors(box.history(), f"{disk.text}{JITTER}\n") == [None] * 3 + [talk.id] * 2 + [None] * 2


def test_a_renamed_file_and_another_clone_are_followed_but_not_a_namesake(box):
    Disk(talk := box.talk(), None).write(f"import os\n{HELPER}")
    history = box.history()
    assert authors(history, HELPER, "/work/shop/renamed.py") == [talk.id] * 3
    assert writers(history, HELPER, file="renamed.py") == ("weak", [(talk.id, "wrote")])
    assert authors(history, "import os\n", "/home/bo/shop/retry.py") == [talk.id]
    assert authors(history, "import os\n", "/work/blog/retry.py") == [None]


def test_the_reason_is_the_approved_plan_or_for_a_subagent_the_persons_request(box):
    talk = box.talk().user("Spread the retries out.")
    talk.tool("ExitPlanMode", {"plan": "# Add jitter"}, "User has approved your plan.")
    disk = Disk(talk.subagent().user("Edit retry.py.")).edit("DELAY = 3", JITTER)
    reason = box.history().blame(PATH, disk.text)[4].author.reason
    assert (reason.request.text, reason.proposal.text) == ("Spread the retries out.", "# Add jitter")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("LIMIT = 600", True),
        ("if err := save(basket); err != nil {", True),
        ("// Returns the empty position if there is no file.", True),
        ("why did we add backoff_ceiling() to the client", False),
        ("retry backoff jitter for the gateway", False),
        ("apply_discount_to_basket", False),
    ],
)
def test_a_question_that_names_code_is_no_code(query, expected):
    assert is_code(query) == expected
