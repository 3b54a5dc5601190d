"""An open page equals a fresh one."""

import random

import pytest
from playwright.sync_api import expect

from tests.support import wait_until
from tests.web.reader import Reader, slow_answer

REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
# All that a person could see or follow, with every fold open.
SHOWN = """() => {
  const parts = [...document.querySelectorAll("title, [data-live]:not(#state), #outline")];
  const elements = parts.flatMap((part) => [part, ...part.querySelectorAll("*")]);
  return [
    parts.map((part) => part.textContent.replace(/\\s+/g, " ")),
    elements.map((each) => [each.tagName, each.id, each.getAttribute("class"), each.getAttribute("href")].join()),
  ].flat().join("\\n");
}"""
# Gives true once nothing is left to open or to load.
UNFOLD = """() => {
  const shut = document.querySelectorAll(".row details:not([open]) > summary, .earlier, .later");
  for (const each of shut) each.click();
  return !shut.length && !document.querySelector("[data-load]:empty, #outline > :empty");
}"""


def record(box):
    """The lines of a conversation and its subagent in the order of their writing, and then no files."""
    talk, written = box.talk(), []
    helper = talk.subagent()
    for each in (talk, helper):
        each.append = lambda line, each=each: written.append((each, line)) or each

    def call(name, **given):
        return {"type": "tool_use", "id": f"call-{len(written)}-{given}", "name": name, "input": given}

    def answer(asked, text, *, failed=False):
        talk.user([{"type": "tool_result", "tool_use_id": asked["id"], "content": text, "is_error": failed}])

    talk.user("Plan the bridge.").tool("ExitPlanMode", {"plan": "# One span"}, REJECTED, failed=True)
    talk.user("Use two spans.").tool("ExitPlanMode", {"plan": "# Two spans"}, "User has approved your plan.")
    parallel = [call("Bash", command=f"test span {number}") for number in range(30)]
    talk.claude(parallel)
    for number, each in reversed(list(enumerate(parallel))):
        answer(each, f"span {number} fell" if number == 0 else "held", failed=number == 0)
    talk.claude([task := call("Task", description="Survey", prompt="Survey the river.")])
    helper.now = talk.now
    helper.user("Survey the river.").tool("Bash", {"command": "sound"}, "too deep", failed=True).claude("It is deep.")
    talk.now = helper.now
    answer(task, "It is **deep**.")
    talk.claude("Surveyed.").title("The bridge")
    fork = talk.last_uuid
    talk.user("Paint it red.").claude("It is red.")
    talk.last_uuid = fork
    talk.user("Paint it grey.")
    talk.tool("Edit", {"file_path": "/work/shop/paint.py", "old_string": "red", "new_string": "grey"}, "Updated.")
    talk.tool("Bash", {"command": 'git commit -m "Grey"'}, "[main 1a2b3c4] Grey\n 1 file changed")
    talk.append(talk.record("system", subtype="compact_boundary"))
    talk.user("This session is being continued. Summary: a bridge.", isCompactSummary=True).claude("All done.")
    for each in (talk, helper):
        del each.append
    return talk, written


def assert_equal_to_fresh(tab):
    fresh = tab.context.new_page()
    fresh.set_viewport_size(tab.viewport_size)
    fresh.goto(tab.url)

    def is_equal():
        for page in (tab, fresh):
            page.wait_for_function(UNFOLD, polling=200)
        return tab.evaluate(SHOWN) == fresh.evaluate(SHOWN)

    try:
        wait_until(is_equal)
    except AssertionError:
        assert tab.evaluate(SHOWN).split("\n") == fresh.evaluate(SHOWN).split("\n")  # to show the difference
        raise
    fresh.close()


@pytest.mark.parametrize("seed", [1, 2])
def test_a_replayed_conversation_equals_a_reload(box, tab, seed):
    talk, ((_, first), *lines) = record(box)
    talk.append(first)
    history = box.history()
    pauses = {*random.Random(seed).sample(range(len(lines)), 6), len(lines) - 1}
    with Reader(box) as reader:
        tab.goto(reader.link)
        tab.goto(f"{reader.url}/c/{talk.id}")
        tab.evaluate("window.notReloaded = true")
        for place, (file, line) in enumerate(lines):
            file.append(line)
            if place in pauses:
                history.refresh()
                assert_equal_to_fresh(tab)
        for selector, words in [
            (".row.plan >> nth=0", "rejected"),
            ("#thread .refused.call >> nth=0", "span 0 fell"),
            (".subagent", "too deep"),
            (".row.undone.user", "Paint it red."),
            (".compaction", "Compacted"),
            ("#outline", "Compacted"),
            ("#about", "1a2b3c4"),
            ("#about", "paint.py"),
            ("h1", "The bridge"),
        ]:
            expect(tab.locator(selector)).to_contain_text(words)
        assert tab.evaluate("notReloaded")


def test_growth_keeps_the_place_and_the_folds_and_reaches_find_and_the_end(box, tab):
    talk = (
        box.talk().user("Begin.").claude([{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "a"}}])
    )
    box.history().close()
    with Reader(box) as reader:
        tab.goto(reader.link)
        tab.goto(f"{reader.url}/c/{talk.id}?find=platypus")
        expect(tab.locator("#found")).to_have_text("Not found")
        tab.locator("#m2 summary").click()
        talk.user([{"type": "tool_result", "tool_use_id": "t", "content": "a platypus"}])
        expect(tab.locator("#m3 pre")).to_be_visible()
        expect(tab.locator("#m2 summary")).to_be_focused()
        expect(tab.locator("#found")).to_have_text("1 found")

        for turn in range(120):
            talk.user(f"Prompt {turn}").claude(f"Reply {turn}")
        expect(tab.locator("#count")).to_have_text("243 messages")
        assert tab.evaluate("scrollY") == 0
        tab.keyboard.press("G")
        expect(tab.locator("#m243")).to_be_in_viewport()
        talk.user("One more.")
        expect(tab.locator("#m244")).to_be_in_viewport()

        tab.locator("#outline").get_by_role("link", name="Prompt 100").click()
        expect(tab.locator("#m204")).to_be_focused()
        tab.wait_for_function("() => !(document.querySelector('.earlier')?.getBoundingClientRect().bottom > -600)")
        top = tab.locator("#m204").bounding_box()["y"]
        talk.claude("Done.")
        expect(tab.locator("#count")).to_have_text("245 messages")
        assert tab.locator("#m204").bounding_box()["y"] == pytest.approx(top, abs=2)
        expect(tab.locator("#m204")).to_be_focused()


def test_growth_does_not_cancel_a_search_that_is_under_way(box, tab):
    talk = box.talk().user("The numbat report is late.")
    history = box.history()
    with Reader(box) as reader:
        tab.goto(reader.link)
        with slow_answer(tab, "q=numbat") as asked:
            tab.get_by_role("searchbox").evaluate("box => { box.value = 'numbat'; box.form.requestSubmit(); }")
            asked()
            talk.claude("It is on its way.")
            history.refresh()
            for _ in range(2):  # the page has acted on the first of these once it makes the second
                tab.wait_for_event("request", lambda request: "/state" in request.url)
        expect(tab.locator("[data-item]")).to_be_focused()


def test_growth_does_not_cancel_a_find_that_is_under_way(box, tab):
    talk = box.talk().user("The numbat report is late.")
    box.history().close()
    with Reader(box) as reader:
        tab.goto(reader.link)
        tab.goto(f"{reader.url}/c/{talk.id}")
        with slow_answer(tab, "q=numbat") as asked:
            tab.get_by_role("searchbox").fill("numbat")
            asked()
            talk.user("Ask the other numbat.")
            expect(tab.locator("#outline")).to_contain_text("other numbat")
        expect(tab.locator("#found")).to_have_text("1 of 2")


@pytest.mark.parametrize("path", ["/", "/day/{day}", "/totals", "/?q=walrus"])
def test_lists_equal_a_reload(box, tab, path):
    first = box.talk().user("The numbat report is late.")
    with Reader(box) as reader:
        tab.goto(reader.link)
        tab.goto(reader.url + path.format(day=f"{first.now:%F}"))
        before = tab.evaluate(SHOWN)
        other = box.talk("/work/planner")
        other.now = first.now
        other.user("Feed the walrus.").claude("Fed.")
        box.talk(days_ago=3).user("Order fish.")  # an empty bar of the chart becomes a link
        box.history().close()
        assert_equal_to_fresh(tab)
        assert tab.evaluate(SHOWN) != before
