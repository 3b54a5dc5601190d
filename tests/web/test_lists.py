"""Home, search and a day's digest, in the browser."""

import os
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from history_mcp.core.results import Progress
from history_mcp.indexer.lock import IndexLock, Note
from tests.web.reader import Reader, accessibility_faults


def titles(page):
    return page.locator("article [data-item]")


def test_home_lists_conversations_by_day_with_what_they_produced(page):
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(titles(page)).to_have_text(
        ["Uploads", "A long week", "Retry loop spins", "Every kind of call", "A pasted log"]
    )
    expect(page.locator("h2.day").first).to_have_text("Monday, 20 April 2026")
    retry = page.locator("article", has_text="Retry loop")
    expect(retry).to_contain_text(re.compile(r"shop.*fix-retry.*1 commit", re.DOTALL))
    expect(retry.get_by_role("link", name="PR #362")).to_have_attribute(
        "href", "https://git.example/shop/shop/pull/362"
    )
    page.get_by_role("link", name="Show all").click()
    expect(titles(page).first).to_contain_text("Nightly summary")
    page.get_by_role("navigation", name="Projects").get_by_role("link", name="planner").click()
    expect(titles(page)).to_have_text(["Uploads", "A long week"])


def test_a_day_in_the_calendar_opens_its_digest(page):
    expect(page.locator(".weeks a")).to_have_count(7)  # the long conversation counts on each of its three days
    page.get_by_role("link", name="12 March 2026: 1 conversation").click()
    expect(page.locator(".digest")).to_contain_text(re.compile("Prompt 40:.*and 36 more prompts.*Reply 79", re.DOTALL))
    titles(page).click()
    expect(page.locator("#m157")).to_be_in_viewport()  # where that day began
    page.go_back()
    page.get_by_role("link", name="‹ 10 Mar").click()
    page.get_by_role("link", name="‹ 2 Mar").click()
    expect(page.locator(".digest")).to_contain_text(re.compile("PR #362.*1a2b3c4 Back off.*gateway.py", re.DOTALL))


def test_the_arrows_move_in_the_calendar(page, site):
    page.locator(".weeks a[tabindex='0']").focus()
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{site.url}/day/2026-03-14")


def test_results_come_as_you_type_and_survive_reload_and_back(page, site):
    page.evaluate("void (Date.now = () => 0)")  # on a busy machine, a pause between two keys would begin a new query
    page.keyboard.type("gatew")
    expect(page.locator(".excerpt mark").first).to_have_text("gateway")
    page.keyboard.type("ay retry")
    expect(page).to_have_url(f"{site.url}/?q=gateway+retry")
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("gateway retry")
    expect(titles(page).first).to_have_text("Retry loop spins")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")
    expect(page.locator(".calendar")).to_be_visible()


@pytest.mark.parametrize("query", ["retry", "retry upload timeout", "axolotl"])
def test_the_order_is_the_commands(site, query):
    box = site.reader.box
    ranked = re.findall(r"(?m)^\d+\. (\w{8})", box.run("search", query, env=box.env).stdout)
    page = site.reader.client().get("/", params={"q": query}).text
    assert ranked and re.findall(r'data-item href="[^"]*/c/(\w{8})', page) == ranked


@pytest.mark.parametrize(
    ("label", "value", "found"),
    [
        ("Project", "planner", ["Uploads"]),
        ("Since", "2026-04", ["Uploads"]),
        ("Until", "2026-03-31", ["Retry loop spins"]),
        ("Branch", "fix-retry", ["Retry loop spins"]),
        ("File or folder", "src/gateway.py", ["Retry loop spins"]),
        ("Kind", "Commands", ["Retry loop spins"]),
        ("Source", "Codex", []),
        ("Order", "Newest first", ["Uploads", "Retry loop spins"]),
        ("Order", "Oldest first", ["Retry loop spins", "Uploads"]),
    ],
)
def test_filters(page, site, label, value, found):
    page.goto(f"{site.url}/?q={'pytest' if label == 'Kind' else 'retry'}")
    field = page.locator("#filters").get_by_label(label)
    field.select_option(label=value) if label in ("Project", "Kind", "Source", "Order") else field.fill(value)
    expect(page).to_have_url(re.compile("&"))
    expect(titles(page)).to_have_text(found)
    chosen = field.input_value()
    page.reload()
    expect(field).to_have_value(chosen)
    expect(titles(page)).to_have_text(found)


def test_the_keyboard_goes_from_a_search_to_the_message_and_back(page, site):
    page.goto(f"{site.url}/?q=retry&sort=newest")
    for key, title in [("j", "Uploads"), ("j", "Retry loop spins"), ("k", "Uploads")]:
        page.keyboard.press(key)
        expect(page.locator(":focus")).to_have_text(title)
    page.keyboard.press("/")
    page.keyboard.type('"Prompt 77"')
    page.keyboard.press("Enter")
    expect(page.locator(":focus")).to_have_text("A long week")
    page.keyboard.press("Enter")
    expect(page.locator("#m305")).to_be_focused()
    expect(page.locator("#m305")).to_be_in_viewport()
    assert page.evaluate("[...CSS.highlights.get('mark')].map(String)") == ["Prompt 77"]
    page.keyboard.press("Escape")
    expect(page.get_by_role("searchbox")).to_have_value('"Prompt 77"')
    page.wait_for_load_state()
    page.keyboard.press("Escape")
    expect(page).to_have_url(f"{site.url}/")


def test_oldest_first_orders_home_too(page):
    page.get_by_text("Filters").click()
    page.get_by_label("Order").select_option("oldest")
    expect(titles(page).first).to_have_text("A pasted log")


def test_the_rest_of_a_digests_commits_unfold(page, site):
    page.goto(f"{site.url}/day/2026-02-10")
    expect(page.get_by_text("Step 8")).to_be_hidden()
    page.get_by_text("and 3 more commits").press("Enter")
    expect(page.get_by_text("Step 8")).to_be_visible()


def test_totals_by_time_project_and_model(page, site):
    page.get_by_role("link", name="Totals").click()
    page.get_by_role("link", name="10 Commits").click()
    expect(page.locator("#by-project tbody tr")).to_have_text(
        [re.compile(r"shop\s+10\s"), re.compile(r"planner\s+0\s")]
    )
    expect(page.get_by_role("link", name="Output tokens: not recorded")).to_contain_text("?")
    page.get_by_role("link", name="Month", exact=True).click()
    page.get_by_role("link", name="1 Feb 2026 to 28 Feb 2026: 9 commits").press("Enter")
    expect(page.get_by_role("link", name="9 Commits", exact=True)).to_be_visible()
    page.get_by_role("link", name="10 Feb 2026: 9 commits").click()
    expect(titles(page)).to_have_text(["Every kind of call"])


def test_totals_count_tokens_by_model(box, tab):
    talk = box.talk().user("Count the geese.")
    for name, model, output in [("a", "small", 20), ("b", "large", 45_000), ("c", "large", 5_000)]:
        usage = {"input_tokens": 7, "output_tokens": output}
        message = {"id": name, "role": "assistant", "model": model, "content": name, "usage": usage}
        talk.append(talk.record("assistant", message=message))
    with Reader(box) as reader:
        tab.goto(reader.link)
        tab.goto(f"{reader.url}/totals?measure=output")
        expect(tab.locator("#by-model tbody tr")).to_have_text(
            [re.compile(r"large\s+50.0k"), re.compile(r"small\s+20")]
        )


@pytest.mark.parametrize("query", ["zeppelin", "retry zeppelin orchard"])
def test_never_discussed_is_said_plainly(page, query):
    page.keyboard.type(query)
    expect(page.get_by_role("heading", level=1)).to_have_text("Probably never discussed")


def test_an_index_being_built_is_said_plainly_until_it_is_done(box, tab):
    box.talk().user("The numbat report is late.")
    with closing(IndexLock(box.history().status().index)) as lock:
        assert lock.acquire()
        lock.publish(Note(os.getpid(), progress=Progress("reading", 1, 4)))
        with Reader(box) as reader:
            tab.goto(f"{reader.link}&q=zeppelin")
            expect(tab.locator("#main")).to_contain_text(re.compile(r"built \(25%.*Not found so far", re.DOTALL))
            lock.publish(Note(os.getpid()))
            expect(tab.get_by_role("heading", level=1)).to_have_text("Probably never discussed")


def test_a_mistake_is_explained_and_what_was_typed_stays(page, site):
    page.goto(f"{site.url}/?q=retry")
    page.get_by_label("Since").fill("the other day")
    expect(page.locator("#main").get_by_role("alert")).to_contain_text("the other day")
    page.get_by_label("Since").fill("")
    page.get_by_role("searchbox").fill("word " * 30_000)
    expect(page.locator("#main").get_by_role("alert")).to_contain_text("the limit is 4,000")
    expect(page.get_by_role("searchbox")).to_have_value("word " * 30_000)


def test_home_fills_as_conversations_are_had_and_pages_through_them(box, tab):
    with Reader(box) as reader:
        tab.goto(reader.link)
        expect(tab.get_by_role("heading", level=1)).to_have_text("No history yet")
        for number in range(32):
            box.talk(days_ago=20 * number + 1).user(f"Topic {number} of the walrus")
        expect(titles(tab)).to_have_count(30)
        expect(tab.get_by_role("navigation", name="Projects")).to_contain_text("shop 32")
        tab.get_by_role("link", name="Earlier").click()
        expect(tab.locator(".weeks a")).to_have_count(13)
        tab.get_by_role("link", name="Older").click()
        expect(titles(tab)).to_have_text(["Topic 30 of the walrus", "Topic 31 of the walrus"])
        tab.goto(f"{reader.url}/?q=walrus")
        tab.get_by_role("link", name="More results").click()
        expect(titles(tab)).to_have_count(12)


@pytest.mark.parametrize(
    "path",
    ["/", "/?q=retry&since=2026", "/day/2026-03-02", "/c/{retry}?m=7", "/c/{calls}?m=5", "/totals", "/c/nothing"],
)
def test_every_screen_is_accessible_and_fits_any_width(page, site, path):
    page.goto(site.url + path.format(retry=site.retry.id, calls=site.calls.id))
    assert accessibility_faults(page) == []
    for width in (2000, 900, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert accessibility_faults(page) == []


def test_projects_of_one_name_are_told_apart_alike_in_every_list(box, tab):
    talks = [box.talk(f"/home/{person}/work/cli").user("Feed the walrus.") for person in ("ann", "bob")]
    assert box.run("index", env=box.env).returncode == 0
    with Reader(box) as reader:
        tab.goto(reader.link)
        for path in ("/", f"/day/{talks[0].now.astimezone():%F}", "/?q=walrus"):
            tab.goto(reader.url + path)
            assert sorted(tab.locator("article .project").all_inner_texts()) == ["ann/…/cli", "bob/…/cli"]
