"""The person's place is kept: their scroll, their focus, and the steps of the browser's history."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import wait_until
from tests.web.reader import slow_answer

SHORT = {"width": 1300, "height": 300}
# The page's own timer was set first and is shorter, so it has run when this one does.
SCROLL_AND_REST = """new Promise((done) => {
  addEventListener("scroll", () => setTimeout(done, 500), { once: true });
  scrollBy(0, -100);
})"""


def test_back_to_home_keeps_the_scroll(page):
    page.set_viewport_size(SHORT)
    last = page.get_by_role("link", name="A pasted log")
    last.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    last.click()
    expect(page.locator("#m1")).to_be_visible()
    page.go_back()
    expect(last).to_be_focused()
    assert page.evaluate("scrollY") == scrolled > 0


def test_escape_from_a_hit_returns_to_that_hit(page, site):
    page.goto(f"{site.url}/?q=retry&sort=newest")
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".row:focus")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("[data-item]:focus")).to_have_text("Retry loop spins")


@pytest.mark.parametrize("path", ["/", "/c/{long}"])
def test_j_goes_on_from_what_is_in_view(page, site, path):
    page.set_viewport_size(SHORT)
    page.goto(site.url + path.format(long=site.long.id))
    page.keyboard.press("ArrowDown" if path == "/" else "j")
    first = page.locator(":focus").element_handle()
    first.evaluate("element => void scrollBy(0, element.getBoundingClientRect().bottom + 60)")
    scrolled = page.evaluate("scrollY")
    page.keyboard.press("j")
    expect(page.locator("main :focus")).to_be_in_viewport()
    assert page.evaluate("scrollY") > scrolled - 100 and not first.evaluate("element => element.matches(':focus')")


@pytest.mark.parametrize("way", ["outline", "back"])
def test_a_scroll_while_a_jump_is_fetched_does_not_change_where_it_lands(page, site, way):
    page.goto(f"{site.url}/c/{site.long.id}?at=37")
    page.keyboard.press("G")
    expect(page.locator("#m400")).to_be_focused()
    with slow_answer(page, "around=") as asked:
        page.go_back() if way == "back" else page.get_by_role("link", name="Prompt 10:").click()
        asked()
        page.evaluate(SCROLL_AND_REST)
    expect(page.locator("#m37")).to_be_in_viewport()
    assert page.locator("#m37").bounding_box()["y"] < 120


def test_each_query_is_one_step_of_the_browsers_history(page, site):
    box = page.get_by_role("searchbox")
    page.evaluate("void (Date.now = () => 0)")  # on a busy machine, a pause between two keys would begin a new query

    def press(keys):
        for key in keys:
            page.keyboard.press(key)
            typed = box.input_value()
            expect(page).to_have_url(f"{site.url}/" + f"?q={typed}" * bool(typed))

    for query in ("retry", "axolotl"):
        box.select_text()
        press(query)
    page.evaluate("void (Date.now = () => 60_000)")
    press([*["Backspace"] * len("axolotl"), *"wombat"])
    for query in ("axolotl", "retry", ""):
        page.go_back()
        expect(box).to_have_value(query)


def test_a_search_from_a_projects_digest_keeps_the_project(page, site):
    page.goto(f"{site.url}/day/2026-04-20?project=/work/planner")
    page.get_by_role("searchbox", name="Search planner").fill("retry")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("q=retry"))
    expect(page.locator("article [data-item]")).to_have_text(["Uploads"])


def test_on_a_narrow_screen_filters_come_first_and_the_focus_is_never_under_the_bar(page, site):
    page.set_viewport_size({"width": 400, "height": 400})
    page.goto(f"{site.url}/?q=retry")
    page.get_by_role("searchbox").focus()
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(page.get_by_text("Filters", exact=True)).to_be_focused()
    page.locator(".excerpt a").last.focus()
    while not page.locator(".bar :focus").count():
        wait_until(lambda: page.locator(":focus").bounding_box()["y"] >= page.locator(".bar").bounding_box()["height"])
        page.keyboard.press("Shift+Tab")
