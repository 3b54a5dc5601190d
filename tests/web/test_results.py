"""A search's results: choosing days in the chart, commands to copy, and what was taken up again."""

import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support import Box
from tests.web.reader import Reader, accessibility_faults, clipboard


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """Conversation N speaks of the lighthouse on N March, and the first again on the fourth."""
    box = Box(tmp_path_factory.mktemp("chart"))
    for day in (1, 2, 4, 5, 9):
        talk = box.talk().title(f"Day {day}")
        talk.now = datetime(2026, 3, day, 9, tzinfo=UTC)
        talk.user(f"Paint the lighthouse, coat {day}.")
        if day == 1:
            talk.now = talk.now.replace(day=4)
            talk.user("Is the lighthouse dry?")
    work = box.talk().user("Make a worktree, and mind the worker.")
    work.tool("Bash", {"command": "git worktree add ../spare", "description": "Add it"}, "Done.")
    for days_ago, prompt, old, new, reply in [
        (9, "Number the shard folders from one.", 0, 1, "The shard folders are numbered from one."),
        (8.9, "Put that back.", 1, 0, "They are 0-based again, as the loader expects."),
    ]:
        change = {"file_path": "/work/shop/shards.py", "old_string": f"FIRST = {old}", "new_string": f"FIRST = {new}"}
        box.talk(days_ago=days_ago).user(prompt).tool("Edit", change, "Updated.").claude(reply)
    assert box.run("index", env=box.env).returncode == 0
    with Reader(box) as running:
        yield running


@pytest.fixture
def page(tab, reader):
    tab.goto(f"{reader.link}&q=lighthouse&sort=oldest")
    return tab


def expect_days(page, *days):
    expect(page.locator("article [data-item]")).to_contain_text([f"Day {day}" for day in days])
    expect(page.locator("article")).to_have_count(len(days))


def test_each_bar_counts_what_its_page_lists(page):
    labels = [bar.get_attribute("aria-label") for bar in page.locator(".bars a").all()]
    assert [re.sub(r"\D+", " ", label).split()[::2] for label in labels] == [
        [d, n] for d, n in zip("12459", "11211", strict=True)
    ]
    for label in labels:
        page.get_by_role("link", name=label).click()
        expect(page.locator("#chart .caption")).to_contain_text(label.partition(":")[0])
        expect(page.get_by_role("heading", level=1)).to_have_text(label.partition(": ")[2])
        expect(page.locator("article")).to_have_count(int(label.split()[3]))


def test_a_range_is_dragged_and_the_whole_chart_stays(page):
    start, end = (page.locator(f"#bar-2026-03-0{day}").bounding_box() for day in (8, 2))
    page.mouse.move(start["x"] + 3, start["y"] + 9)
    page.mouse.down()
    page.mouse.move(end["x"] + 3, end["y"] + 9, steps=3)
    page.mouse.up()
    expect(page).to_have_url(re.compile(r"days=2026-03-02\.\.2026-03-08"))
    expect_days(page, 1, 2, 4, 5)
    assert page.locator("#bar-2026-03-08").bounding_box() == pytest.approx(start, abs=1)
    page.reload()
    expect(page.locator(".bars .chosen")).to_have_count(7)
    expect(page.locator(".bars a")).to_have_count(5)
    assert accessibility_faults(page) == []
    page.get_by_role("link", name="All days").click()
    expect_days(page, 1, 2, 4, 5, 9)


def test_a_range_is_chosen_by_keyboard(page):
    page.locator(".bars [tabindex='0']").focus()
    page.keyboard.press("Enter")
    expect_days(page, 9)
    for key in ("ArrowLeft", "Shift+ArrowLeft", "Shift+ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator("#chart .caption")).to_contain_text("2 Mar 2026 to 5 Mar 2026")
    expect_days(page, 1, 2, 4, 5)
    page.go_back()
    expect_days(page, 9)
    page.keyboard.press("Escape")
    expect_days(page, 1, 2, 4, 5, 9)


def test_a_word_that_is_being_typed_is_completed_and_not_respelled(page):
    page.get_by_role("searchbox").fill("worktr")
    expect(page.locator(".verdict")).to_contain_text("words that start with “worktr”")
    expect(page.locator(".excerpt mark").first).to_have_text("worktree")
    page.get_by_role("searchbox").fill("lighthuose")
    expect(page.locator(".verdict")).to_contain_text("searched for “lighthouse”")


def test_a_hit_says_where_its_matter_was_taken_up_again(page, reader):
    page.goto(f"{reader.url}/?q=are+the+shard+folders+numbered+from+one")
    later = page.locator(".changed").first
    expect(later).to_contain_text(
        re.compile("Taken up again later.*Put that back.*undid its edit.*FIRST = 0", re.DOTALL)
    )
    assert accessibility_faults(page) == []
    later.locator(".excerpt a").click()
    expect(page.locator(".row:focus ins")).to_have_text("FIRST = 0")


def test_a_command_is_copied_from_the_results(page, reader):
    page.goto(f"{reader.url}/?q=worktree&kind=command")
    expect(page.locator(".excerpt .description")).to_have_text("Add it")
    page.get_by_role("button", name="Copy the command").click()
    assert clipboard(page, "the command") == "git worktree add ../spare"
    page.locator("[data-item]").focus()
    page.keyboard.press("c")
    assert clipboard(page, "the command") == "git worktree add ../spare"
