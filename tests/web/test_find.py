"""Find within a conversation counts what is shown, and shows what it counts."""

import pytest
from playwright.sync_api import expect

CURRENT = "[...CSS.highlights.get('current')]"
IS_SEEN = f"""{CURRENT}.some((range) => {{
  const {{ left, top, height }} = range.getClientRects()[0];
  return document.elementFromPoint(left + 2, top + height / 2)?.contains(range.startContainer);
}})"""


def test_it_reaches_what_is_folded_or_not_yet_loaded(page, site):
    page.goto(f"{site.url}/c/{site.long.id}")
    page.keyboard.press("/")
    page.keyboard.insert_text("axolotl")  # at once, since Find would go to a part of the word first
    steps = [(None, 1, "#m9"), ("Enter", 2, "#m199"), ("Enter", 3, "#m357"), ("Enter", 4, "#agent-b5e2-m2")]
    for key, count, row in [*steps, ("Enter", 1, "#m9"), ("Shift+Enter", 4, "#agent-b5e2-m2")]:
        key and page.keyboard.press(key)
        expect(page.locator("#found")).to_have_text(f"{count} of 4")
        expect(page.locator(row)).to_be_in_viewport()
        assert page.evaluate(f"{CURRENT}.join().toLowerCase()") == "axolotl"
    page.reload()
    expect(page.locator("#found")).to_have_text("4 found")


@pytest.mark.parametrize(
    ("phrase", "count"),
    [
        ("Missing errors import in the module", 1),  # across bold, code, two spaces and half a word
        ("import dingo", 1),  # an edit's unchanged line is in its old and in its new text
        ("quokka", 1),  # an edit's folded output
        ("burrow", 2),  # a subagent's folded prompt, and an added line
        ("wombat", 3),  # a prompt, a command and a path
        ('-m "Step 3"', 1),  # across highlighted code
        ("by all workers", 1),
        ("old_string", 0),
        ("**sound**", 0),
        ("(zeppelin", 0),
    ],
)
def test_each_place_that_is_counted_is_seen(page, site, phrase, count):
    page.goto(f"{site.url}/c/{site.calls.id}")
    page.get_by_role("searchbox").fill(phrase)
    for place in range(1, count + 1):
        expect(page.locator("#found")).to_have_text(f"{place} of {count}")
        assert page.evaluate(IS_SEEN)
        page.keyboard.press("Enter")
    expect(page.locator("#found")).to_have_text(f"1 of {count}" if count else "Not found")
    assert page.evaluate("CSS.highlights.get('mark').size") == count
