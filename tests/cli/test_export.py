import json
import re

import pytest
from markdown_it import MarkdownIt

from tests import needs

# Nothing here names a host: a page that obeyed it would only ask for files beside itself.
MARKUP = (
    '<script>document.title = "ran"</script> <img src="a.png" onerror="document.title = 1"> '
    "</pre></details></title> <style>@import 'b.css';</style> ![c](c.png) [d](javascript:alert(1)) &lt;b&gt;"
)


@pytest.fixture
def talk(box):
    talk = box.talk().user(f"{MARKUP}\n__init__").title(f"Title {MARKUP}")
    talk.tool(f"Tool{MARKUP}", {"command": f"echo {MARKUP}"}, f"```\n{MARKUP}\nfolded output")
    talk.claude(f"**Bold** {MARKUP}\n\n[ref]: hidden-definition").claude("An open block:\n```python\nx = 1")
    talk.subagent().user("Look.").claude("The gecko did it.")
    talk.claude("The end.")
    box.history().close()
    return talk


def test_the_page_shows_markup_as_text_and_loads_nothing(box, talk, tmp_path):
    from playwright.sync_api import sync_playwright

    chromium = needs.chromium()
    file = tmp_path / "talk.html"
    assert box.run("export", talk.id, "-o", file).returncode == 0 and file.stat().st_mode & 0o077 == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=needs.chromium_flags())
        # The page's own policy is a second line of defence; this tests the first.
        page, asked = browser.new_page(bypass_csp=True), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(file.as_uri())
        assert asked == [file.as_uri()] and page.title().startswith("Title <script>")
        assert page.locator("script, img, body style, a:not([href^='#'])").count() == 0
        assert all(MARKUP in page.locator(anchor).inner_text() for anchor in ("#m1", "#m4"))
        assert "__init__" in page.locator("#m1").inner_text() and page.locator("#m4 strong").inner_text() == "Bold"
        assert "hidden-definition" in page.locator("#m4").inner_text()
        output = page.locator("#m3 pre")
        assert not output.is_visible()
        page.locator("#m2 summary b").click()
        assert MARKUP in output.inner_text()
        page.locator(".subagent > details > summary").click()
        assert "gecko" in page.locator("#agent-a7c41e9-m2").inner_text()
        browser.close()


def test_markdown_keeps_markup_as_text_and_each_message_apart(box, talk):
    page = MarkdownIt().render(box.run("export", talk.id).stdout)
    assert not [tag for tag in ("<script", "<img", "<style", 'href="javascript') if tag in page]
    assert page.count("<details") == page.count("</details>") == 2
    assert all(f'id="m{number}"' in page for number in range(1, 7))
    assert "hidden-definition" in page and "<p>The end.</p>" in page and "gecko" in page


def test_json_holds_every_thread(box, talk):
    messages = json.loads(box.run("export", talk.id, "--format", "json").stdout)["messages"]
    assert [(each["agent"], each["number"]) for each in messages] == [("", n) for n in range(1, 7)] + [
        ("a7c41e9", 1),
        ("a7c41e9", 2),
    ]
    assert messages[0]["text"] == f"{MARKUP}\n__init__"


def test_markdown_has_a_command_apart_from_its_description_and_an_edit_as_a_diff(box):
    talk = box.talk().user("Fix it.").tool("Bash", {"command": "make", "description": "Build"}, "ok")
    talk.tool("Edit", {"file_path": "/work/shop/a.py", "old_string": "x\ny", "new_string": "x\nz"}, "Done.")
    exported = box.run("export", talk.id).stdout
    assert "Build\n\n```sh\nmake\n```" in exported and "old_string" not in exported
    assert "```diff\n--- /work/shop/a.py\n+++ /work/shop/a.py\n x\n-y\n+z\n```" in exported


@pytest.mark.parametrize("kind", ["md", "html", "json"])
@pytest.mark.parametrize("home", ["/Users/ann_lee", "/home/ann_lee", "C:\\Users\\ann_lee"])
def test_a_shared_export_has_no_thinking_and_no_home_folder(box, kind, home):
    talk = box.talk(f"{home}/shop").user(f"See {home}/notes.txt and the route /home/dashboard.")
    talk.claude([{"type": "thinking", "thinking": "A pondered pangolin."}])
    talk.tool("Write", {"file_path": f"{home}/shop/a.py", "content": f"ROOT = '{home}'"}, f"Wrote {home}/shop/a.py")
    talk.tool("Bash", {"command": f"ls {home}/.claude"}, talk.path.parent.name)
    talk.subagent().user(f"Read file://{home}/x.").claude([{"type": "thinking", "thinking": "Another pangolin."}])
    exported = box.run("export", talk.id, "-f", kind, "--no-thinking", "--short-paths").stdout
    assert "~/notes.txt" in exported and "/home/dashboard" in exported
    assert not re.search("ann.{1,2}lee|pangolin", exported)


@pytest.mark.parametrize("kind", ["md", "html", "json"])
def test_no_tools_leaves_out_every_agents_report_and_keeps_plans_and_summaries(box, kind):
    talk = box.talk().user("Survey the river.").tool("ExitPlanMode", {"plan": "# Two spans"}, "User has approved.")
    talk.tool("Task", {"description": "Survey", "prompt": "Sound it."}, "A pangolin was waited for.")
    talk.user("<task-notification><summary>Done</summary><result>A background pangolin.</result></task-notification>")
    talk.user('<teammate-message teammate_id="diver">A pangolin of the team.</teammate-message>')
    talk.append(talk.record("system", subtype="compact_boundary"))
    talk.user("This session is being continued. Summary: a bridge.", isCompactSummary=True).claude("All done.")
    whole, shared = (box.run("export", talk.id, "-f", kind, *flags).stdout for flags in ([], ["--no-tools"]))
    assert "background pangolin" in whole and "pangolin of the team" in whole and "pangolin" not in shared
    assert all(words in shared for words in ("Survey the river.", "Two spans", "a bridge", "All done."))


def test_a_mistake_overwrites_nothing(box, talk, tmp_path):
    kept = tmp_path / "kept.md"
    kept.write_text("mine")
    before = talk.path.read_bytes()
    targets = [talk.path, box.home / "history.sqlite3", tmp_path / "no" / "folder.md"]
    for session, target in [("unknown", kept), *((talk.id, target) for target in targets)]:
        done = box.run("export", session, "-o", target)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert kept.read_text() == "mine" and talk.path.read_bytes() == before
