"""Copy gives what is on the screen."""

import pytest
from playwright.sync_api import expect

from tests.web.reader import accessibility_faults, clipboard

PATH = "/work/shop/a/very/deep/folder/that/goes/on/and/on/and/on/wombat.py"


@pytest.mark.parametrize(
    ("number", "what", "copied"),
    [
        (2, "the command", "make wombat"),
        (5, "the command and its error", "make check\n\nExit code 2\nno rule"),
        (7, "the report", "## Report\n\nIt is **sound**."),
        (8, "the edit", f"--- {PATH}\n+++ {PATH}\n import dingo\n-dig()\n+burrow()"),
        (10, "the question", "Which cache?\n- Redis: Shared by all workers\n- Memory: Simple"),
        (12, "the todo list", "- [x] Dig\n- [ ] Line the nest (in progress)"),
        (33, "the report", "The tunnel is **dry**."),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_row(page, site, number, what, copied):
    page.goto(f"{site.url}/c/{site.calls.id}?m={number}")
    page.keyboard.press("c")
    assert clipboard(page, what) == copied


def test_each_block_of_a_call_has_its_own_button(page, site):
    page.goto(f"{site.url}/c/{site.calls.id}?m=4")
    for what, copied in [("the command", "make check"), ("the error", "Exit code 2\nno rule")]:
        page.locator("#m4").get_by_role("button", name=f"Copy {what}", exact=True).click()
        assert clipboard(page, what) == copied


def test_the_handoff_is_the_commands(page, site):
    box = site.reader.box
    printed = box.run("show", site.retry.id, "--handoff", env=box.env).stdout.strip()
    page.goto(f"{site.url}/c/{site.retry.id}")
    page.keyboard.press("h")
    assert clipboard(page, "the hand-off") == printed and "Keep the tests." in printed
    page.get_by_role("button", name="Hand-off", exact=True).click()
    expect(page.locator("#handoff pre")).to_have_text(printed)
    assert accessibility_faults(page) == []
    page.keyboard.press("Enter")
    assert clipboard(page, "the hand-off") == printed
    page.get_by_role("button", name="Close").click()
    expect(page.locator("#handoff")).to_be_hidden()
