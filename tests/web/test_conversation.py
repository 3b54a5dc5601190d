"""Reading a conversation, in the browser."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.support import wait_until
from tests.web.reader import Reader, clipboard

NUMBERS = (
    "[...document.querySelectorAll('#thread > .window > [data-numbers]')].map(row => row.dataset.numbers).join(' ')"
)


def test_each_kind_of_message_is_drawn_as_what_it_is(page, site):
    page.goto(f"{site.url}/c/{site.retry.id[:8]}")
    expect(page.locator("#m1")).to_contain_text("see __init__")
    expect(page.locator("#m3 strong")).to_have_text("continue")
    expect(page.locator("#m3 pre .k").first).to_have_text("while")
    expect(page.locator("#m3 td").last).to_have_css("text-align", "right")
    expect(page.locator("#m4 summary").first).to_contain_text(re.compile(r"Edit\s+src/gateway.py\s+\+1 −1"))
    expect(page.locator("#m4 :is(del, ins)")).to_have_text(["sleep(1)", "sleep(2)"])
    expect(page.locator("#m4 mark")).to_have_text(["1", "2"])
    expect(page.locator("#m6 summary")).to_contain_text(re.compile("pytest -q.*failed.*slept twice", re.DOTALL))
    expect(page.locator(".row.undone .text")).to_have_text(["Delete the tests.", "They are gone."])
    expect(page.locator("#m13")).to_contain_text("rewound")
    about = page.get_by_role("region", name="About")
    expect(about).to_contain_text(re.compile("PR #362.*1a2b3c4 Back off.*gateway.py", re.DOTALL))


def test_reports_questions_todos_and_edits_are_drawn_from_their_parts(page, site):
    page.goto(f"{site.url}/c/{site.calls.id}?m=7")
    expect(page.locator("#m6 strong")).to_have_text("sound")
    expect(page.get_by_text("Review the burrow.")).to_be_hidden()
    expect(page.locator("#m8")).to_contain_text("every occurrence")
    expect(page.locator("#m10 li")).to_have_text(["Redis Shared by all workers", "Memory Simple"])
    expect(page.locator("#m12 summary")).to_contain_text("1 of 2 done; now: Line the nest")
    page.locator("#m12 summary").click()
    expect(page.locator("#m12 [data-status=completed]")).to_have_text("Dig")
    assert not re.search("old_string|description:|header:|prompt:", page.locator("#thread").text_content())


def test_a_fetched_report_a_declined_question_and_a_servers_tool_are_not_raw(page, site):
    page.goto(f"{site.url}/c/{site.calls.id}?m=33")
    expect(page.locator("#m32 strong")).to_have_text("dry")
    expect(page.get_by_text("sniff")).to_be_hidden()
    expect(page.locator("#m34 .tag")).to_have_text("declined")
    expect(page.locator("#m34 pre")).to_have_count(0)
    expect(page.locator("#m36 summary b")).to_have_text("get_issue (tracker)")
    page.get_by_role("searchbox").fill("sniff")
    expect(page.get_by_text("sniff")).to_be_in_viewport()


def test_on_a_narrow_screen_an_edit_keeps_its_files_name(page, site):
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(f"{site.url}/c/{site.calls.id}?m=8")
    name = page.locator("#m8 .gist .name")
    expect(name).to_have_text("wombat.py")
    expect(name).to_be_in_viewport(ratio=1)
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth")


def test_a_plan_is_drawn_once_is_in_the_outline_and_links_to_where_it_was_carried_out(box, tab):
    def propose(talk, plan):
        refusal = "The user doesn't want to proceed with this tool use. The tool use was rejected."
        return talk.tool("ExitPlanMode", {"plan": plan}, refusal, failed=True)

    def hand(talk, plan):
        return talk.user(f"Implement the following plan:\n\n{plan}", planContent=plan).claude("Doing it.")

    planner, builder = box.talk().title("Planning").user("Plan the bridge."), box.talk().title("Building")
    hand(propose(planner, "# Piers\n\nPour them."), "# Piers\n\nPour them.")
    propose(planner.user("Now the deck."), "# Deck\n\nLay it.")
    builder.now = planner.now
    hand(builder, "# Deck\n\nLay it.")
    box.history().close()
    with Reader(box) as reader:
        tab.goto(reader.link)
        tab.goto(f"{reader.url}/c/{planner.id}")
        expect(tab.locator(".row.plan .prose")).to_have_text(["Piers Pour them.", "Deck Lay it."])
        expect(tab.locator(".row.plan").first).to_contain_text("Carried out below")
        expect(tab.locator("#outline li a")).to_have_text(
            ["Plan the bridge.", "Plan Piers", "Now the deck.", "Plan Deck"]
        )
        tab.get_by_role("link", name="Carried out in “Building").click()
        tab.get_by_role("link", name="Planned in “Planning").click()
        expect(tab.locator(".row:focus")).to_contain_text("Lay it.")


def test_calls_thinking_and_subagents_unfold(page, site):
    page.goto(f"{site.url}/c/{site.retry.id}")
    for row, text in [("#m2", "A pondered pangolin"), ("#m8", "1 file changed"), (".subagent", "The gecko calls it")]:
        expect(page.locator(f"{row} .text")).to_have_count(0)
        page.locator(f"{row} summary").click()
        expect(page.locator(f"{row} .text").last).to_contain_text(text)
    page.locator(".subagent").get_by_role("link", name="Open").click()
    expect(page.locator(".row .text")).to_have_text(["Look at the callers.", "The gecko calls it."])


def test_scrolling_either_way_shows_every_message_once(page, site):
    page.goto(f"{site.url}/c/{site.long.id}?m=203")  # an output, which is in its call's row
    expect(page.locator("#m203")).to_be_in_viewport()
    assert page.locator(".row").count() < 150
    for edge, end in [(".later", 1e9), (".earlier", 0)]:
        wait_until(
            lambda edge=edge, end=end: page.evaluate(f"void scrollTo(0, {end})") or not page.locator(edge).count()
        )
    assert page.evaluate(NUMBERS).split() == [str(number) for number in range(1, 401)]
    expect(page.locator(".subagent")).to_have_count(1)
    expect(page.locator(".row.output")).to_have_count(0)


def test_the_outline_jumps_and_the_place_survives_reload_and_back(page, site):
    page.goto(f"{site.url}/c/{site.long.id}")
    outline = page.get_by_role("navigation", name="Outline")
    outline.get_by_role("link", name="Prompt 60:").click()
    expect(page.locator("#m237")).to_be_in_viewport()
    expect(outline.locator("[aria-current]")).to_contain_text("Prompt 60:")
    page.locator("#m253").evaluate("row => void row.scrollIntoView()")
    expect(page).to_have_url(re.compile("at=253"))
    page.reload()
    expect(page.locator("#m253")).to_be_in_viewport()
    outline.get_by_role("link", name="Go to the end").click()
    expect(page.get_by_text("End of the conversation")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#m253")).to_be_in_viewport()


def test_on_a_narrow_screen_the_outline_slides_over(page, site):
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(f"{site.url}/c/{site.long.id}")
    page.get_by_role("button", name="Outline").click()
    page.get_by_role("link", name="Prompt 60:").click()
    expect(page.locator("#m237")).to_be_in_viewport()
    expect(page.get_by_role("navigation", name="Outline")).to_be_hidden()


def test_the_keyboard_reads_unfolds_and_copies(page, site):
    page.goto(f"{site.url}/c/{site.long.id}")
    expect(page.locator("#outline li a")).to_have_count(100)
    for key, row in [("j", 1), ("j", 2), ("j", 4), ("J", 5), ("J", 9), ("K", 5), ("k", 4), ("k", 2)]:
        page.keyboard.press(key)
        expect(page.locator(f"#m{row}")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#m3 pre")).to_have_text("output 1")
    page.keyboard.press("G")
    expect(page.locator("#m400")).to_be_focused()
    page.keyboard.press("c")
    assert clipboard(page, "the message") == "Reply 100.\n\nIt has a second paragraph."
    page.keyboard.press("l")
    assert clipboard(page, "the link") == f"{site.reader.origin}/c/{site.long.id}?m=400"
    page.keyboard.press("r")
    assert clipboard(page, "the resume command") == f"cd /work/planner && claude --resume {site.long.id}"
    page.keyboard.press("g")
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport()
    page.keyboard.press("?")
    expect(page.get_by_role("region", name="Keyboard shortcuts")).to_be_visible()


def test_the_download_is_the_commands_export(page, site):
    page.goto(f"{site.url}/c/{site.retry.id}")
    box = site.reader.box
    for name, kind, flags in [("Save HTML", "html", []), ("Save Markdown", "md", ["--no-thinking"])]:
        page.get_by_role("button", name="Export").click()
        page.get_by_label("Leave out thinking").set_checked(bool(flags))
        with page.expect_download() as download:
            page.get_by_role("button", name=name).click()
        assert download.value.suggested_filename == f"retry-loop-spins-{site.retry.id[:8]}.{kind}"
        exported = box.run("export", site.retry.id, "--format", kind, *flags, env=box.env).stdout
        assert Path(download.value.path()).read_text() == exported and ("pangolin" in exported) == (not flags)


def test_a_huge_message_is_shown_a_part_at_a_time(page, site):
    assert len(page.goto(f"{site.url}/c/{site.huge.id}").body()) < 60_000
    page.get_by_role("button", name="Later").click()
    expect(page.locator(".pages")).to_contain_text("Part 2 of 33")
    page.get_by_role("searchbox").fill("capybara")
    expect(page.locator(".pages")).to_contain_text("Part 33 of 33")
    page.goto(f"{site.url}/c/{site.huge.id}?m=1&mark=capybara")
    expect(page.locator("#m1 pre")).to_contain_text("the last capybara")


def test_a_live_conversation_grows_and_names_what_it_continues(box, tab):
    first = box.talk().title("The first half").user("Begin the migration.").claude("Begun.")
    talk = box.talk()
    talk.path.write_text(first.path.read_text().replace(first.id, talk.id).replace("first half", "second half"))
    talk.last_uuid, talk.now = first.last_uuid, first.now
    talk.user("Run it.").claude([{"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "migrate"}}])
    box.history().close()
    with Reader(box) as reader:
        tab.goto(reader.link)
        tab.goto(f"{reader.url}/c/{talk.id}")
        expect(tab.get_by_role("region", name="About")).to_contain_text(re.compile(r"Continues 1\s+The first half"))
        tab.evaluate("window.notReloaded = true")
        talk.user([{"type": "tool_result", "tool_use_id": "t1", "content": "no such table", "is_error": True}])
        expect(tab.locator("#m4 summary")).to_contain_text("no such table")
        talk.claude("The table is missing.").user("Make it, then.")
        expect(tab.locator("#outline li a").last).to_have_text("Make it, then.")
        assert tab.evaluate(NUMBERS) == "1 2 3 4 5 6 7" and tab.evaluate("notReloaded")
        assert box.run("forget", talk.id, "--yes").returncode == 0
        expect(tab.get_by_role("heading", level=1)).to_have_text("Not found")


def test_a_deleted_conversation_is_resumed_through_the_archive(box):
    talk = box.talk().user("The numbat report is late.").claude("I will write it.")
    box.history().close()
    talk.path.unlink()
    box.history().close()
    with Reader(box) as reader:
        assert f'resume {talk.id}"' in reader.client().get(f"/c/{talk.id}").text


def test_a_printed_page_has_no_controls(page, site):
    page.goto(f"{site.url}/c/{site.retry.id}")
    page.emulate_media(media="print")
    expect(page.locator(":is(.bar, .outline, .actions):visible")).to_have_count(0)
