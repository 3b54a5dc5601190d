"""A file's page."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import Box
from tests.web.reader import Reader, accessibility_faults, clipboard

PATH = "/work/shop/kiln.py"
FIRST = 'def fire():\n    heat = "<script>900"\n    return heat\n'
SECOND = FIRST.replace("return heat", "return cool_down(heat)")
THIRD = SECOND.replace("def fire():", "def fire(glaze):")


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("file"))
    first = box.talk(days_ago=3).title("The kiln").user("Write the kiln.")
    first.tool("Write", {"file_path": PATH, "content": FIRST}, "Created.", toolUseResult={"type": "create"})
    second = box.talk().title("Cooling").user("Let the pots cool slowly.")
    for before, old, new in [(FIRST, "return heat", "return cool_down(heat)"), (SECOND, "fire()", "fire(glaze)")]:
        change = {"file_path": PATH, "old_string": old, "new_string": new}
        second.tool("Edit", change, "Updated.", toolUseResult={"filePath": PATH, "originalFile": before})
    other = box.talk("/work/studio").user("Change that kiln too.")
    other.tool("Edit", {"file_path": "/work/studio/kiln.py", "old_string": "a", "new_string": "b"}, "Updated.")
    renamer = box.talk().user("Rename the heat.")
    for path, before in [("/work/shop/oven.py", FIRST), ("/work/shop/unseen.py", None)]:
        change = {"file_path": path, "old_string": "heat", "new_string": "warmth", "replace_all": True}
        made = {
            "filePath": path,
            "originalFile": before,
            "oldString": "heat",
            "newString": "warmth",
            "replaceAll": True,
        }
        renamer.tool("Edit", change, "Updated.", toolUseResult=made)
    assert box.run("index", env=box.env).returncode == 0
    with Reader(box) as running:
        running.second, running.renamer = second, renamer
        yield running


@pytest.fixture
def page(tab, reader):
    tab.goto(reader.link)
    tab.goto(f"{reader.url}/c/{reader.second.id}")
    tab.get_by_role("region", name="About").get_by_role("link", name="kiln.py").click()
    return tab


def test_each_line_leads_to_the_conversation_that_wrote_it(page):
    expect(page.get_by_role("region", name="This version")).to_contain_text("Let the pots cool slowly.")
    expect(page.locator("[data-line]")).to_have_count(3)
    assert "".join(page.locator("[data-line]").all_text_contents()) == THIRD
    expect(page.locator(".stretch", has_text="<script>900").get_by_role("link")).to_contain_text("The kiln")
    page.locator(".stretch", has_text="cool_down").get_by_role("link", name="Cooling").click()
    expect(page.locator(".row:focus ins")).to_have_text("return cool_down(heat)")
    page.get_by_role("link", name="Whole file").first.click()
    expect(page.locator("[data-line]")).to_have_text(SECOND.splitlines())


def test_any_two_versions_are_compared_and_any_one_is_saved(page):
    page.get_by_role("link", name="Changes").click()
    expect(page.locator("ins")).to_have_text(["def fire(glaze):"])
    page.get_by_label("From").select_option(page.get_by_label("From").locator("option").last.get_attribute("value"))
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("ins")).to_have_text(["def fire(glaze):", "return cool_down(heat)"])
    page.wait_for_load_state()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("ins")).to_have_text(["return cool_down(heat)"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert (download.value.suggested_filename, Path(download.value.path()).read_text()) == ("kiln.py", SECOND)
    page.wait_for_load_state()
    page.get_by_role("button", name="Copy").click()
    assert clipboard(page, "version 2") == SECOND


def test_an_edit_of_every_occurrence_says_how_many_if_the_file_is_known(page, reader):
    with page.expect_response(lambda answer: "/occurrences/" in answer.url and answer.url.endswith("m=4")):
        page.goto(f"{reader.url}/c/{reader.renamer.id}")
    expect(page.locator(".every")).to_have_text(["×2", "all"])


def test_escape_goes_from_a_conversation_to_the_file_and_on_to_the_results(page, reader):
    page.goto(f"{reader.url}/?q=pots")
    page.get_by_role("link", name="Cooling").click()
    page.get_by_role("region", name="About").get_by_role("link", name="kiln.py").click()
    page.wait_for_url("**/file?*")
    page.locator(".stretch").get_by_role("link", name="The kiln").click()
    for here in ("**/c/*", "**/file?*"):
        page.wait_for_url(here)
        page.keyboard.press("Escape")
    expect(page).to_have_url(f"{reader.url}/?q=pots")


def test_a_name_that_fits_two_files_is_a_choice_and_an_unknown_text_is_not_made_up(page, reader):
    page.goto(f"{reader.url}/file?path=kiln.py")
    page.get_by_role("link", name="/work/studio/kiln.py").click()
    expect(page.get_by_role("region", name="This version")).to_contain_text("cannot be known")
    expect(page.get_by_role("link", name="Download")).to_have_count(0)


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/file?path=nowhere.py", 404, "No text of this file"),
        ("/file", 400, "path"),
        (f"/file?path={PATH}&v=9", 404, "no version 9"),
        (f"/file?path={PATH}&compare=9", 404, "no version 9"),
        ("/file/text?path=studio/kiln.py", 404, "no known text"),
    ],
)
def test_a_bad_address_gets_a_clear_page(reader, path, status, words):
    answer = reader.client().get(path)
    assert answer.status_code == status and words in answer.text


@pytest.mark.parametrize("view", ["", "&compare=1"])
def test_it_is_accessible_and_fits(page, reader, view):
    for width in (1300, 400):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"{reader.url}/file?path={PATH}{view}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert accessibility_faults(page) == []
