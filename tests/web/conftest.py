from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import needs
from tests.support import Box
from tests.web.reader import Reader

expect.set_options(timeout=30_000)  # it only stops a hang


@pytest.fixture(scope="module")
def browser():
    chromium = needs.chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=needs.chromium_flags())
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def window(browser):
    """One for many tests, since a new one takes longer than most of them."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.new_page()  # the window would close with its last tab
    return context


@pytest.fixture
def tab(window):
    """A tab that fails its test if a script throws, the content policy is broken, or another host is asked."""
    window.clear_cookies()
    tab, faults = window.new_page(), []
    tab.set_viewport_size({"width": 1300, "height": 800})
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    tab.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield tab
    for each in window.pages[1:]:
        each.close()
    assert faults == []


@pytest.fixture
def page(tab, site):
    tab.goto(site.reader.link)
    return tab


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """A reader over a history that no test changes."""
    box = Box(tmp_path_factory.mktemp("site"))

    def talk(project, month, day, title="", **envelope):
        made = box.talk(project)
        made.now, made.envelope = datetime(2026, month, day, 9, tzinfo=UTC), envelope
        return made.append({"type": "custom-title", "customTitle": title, "sessionId": made.id}) if title else made

    retry = talk("/work/shop", 3, 2, "Retry loop spins", gitBranch="fix-retry")
    retry.user("The retry loop spins when the gateway is down, see __init__")
    retry.claude([{"type": "thinking", "thinking": "The sleep is skipped.\nA pondered pangolin."}])
    retry.claude(
        "## Cause\n\nThe **continue** skips it:\n\n```python\nwhile True:\n    continue\n```\n\n|a|b|\n|-|-:|\n|1|2|"
    )
    change = {"file_path": "/work/shop/src/gateway.py", "old_string": "try:\nsleep(1)", "new_string": "try:\nsleep(2)"}
    retry.tool("Edit", change, "The file has been updated.")
    retry.tool("Bash", {"command": "pytest -q"}, "Exit code 1\nAssertionError: slept twice", failed=True)
    retry.subagent().user("Look at the callers.").claude("The gecko calls it.")
    retry.tool("Bash", {"command": 'git commit -m "Back off"'}, "[fix-retry 1a2b3c4] Back off\n 1 file changed")
    retry.tool("Bash", {"command": "gh pr create --fill"}, "https://git.example/shop/shop/pull/362")
    retry.claude("It backs off now.")
    fork = retry.last_uuid
    retry.user("Delete the tests.").claude("They are gone.")
    retry.last_uuid = fork
    retry.user("Keep the tests.").claude("They stay.")

    long = talk("/work/planner", 3, 10, "A long week")
    for turn in range(1, 101):  # four messages each
        if turn in (40, 80):
            long.now = long.now.replace(day=long.now.day + 2)
        long.user(f"Prompt {turn}: go on." + " Mind the axolotl." * (turn in (3, 90)))
        long.tool("Read", {"file_path": f"/work/planner/{turn}.py"}, f"output {turn}" + " axolotl" * (turn == 50))
        long.claude(f"Reply {turn}.\n\nIt has a second paragraph.")
        if turn == 70:
            long.subagent("b5e2").user("Search the pond.").claude("One Axolotl is there.")

    later = talk("/work/planner", 4, 20, "Uploads").user("Should the upload retry after a timeout?")
    later.claude("Yes, three times.")
    scripted = talk("/work/shop", 4, 21, entrypoint="sdk-cli").user("Nightly summary of the logs.").claude("Quiet.")
    huge = talk("/work/shop", 1, 5, "A pasted log")
    huge.user("".join(f"line {n} of the log\n" for n in range(60_000)) + "the last capybara")

    calls = talk("/work/shop", 2, 10, "Every kind of call").user("Tidy the wombat module.")
    calls.tool("Bash", {"command": "make wombat", "description": "Build it"}, "built")
    calls.tool("Bash", {"command": "make check", "description": "Check it"}, "Exit code 2\nno rule", failed=True)
    calls.tool("Task", {"description": "Review", "prompt": "Review the burrow."}, "## Report\n\nIt is **sound**.")
    path = "/work/shop/a/very/deep/folder/that/goes/on/and/on/and/on/wombat.py"
    rename = {"file_path": path, "old_string": "import dingo\ndig()", "new_string": "import dingo\nburrow()"}
    calls.tool("Edit", rename | {"replace_all": True}, "All were replaced, said the quokka.")
    options = [{"label": "Redis", "description": "Shared by all workers"}, {"label": "Memory", "description": "Simple"}]
    asked = {"questions": [{"question": "Which cache?", "header": "Cache", "options": options}]}
    calls.tool("AskUserQuestion", asked, "Answered.", toolUseResult={"answers": {"Which cache?": "Redis"}})
    todos = [{"content": "Dig", "status": "completed"}, {"content": "Line the nest", "status": "in_progress"}]
    calls.tool("TodoWrite", {"todos": todos}, "Noted.")
    calls.claude("**Missing `errors` import** in  the mod**ule**.")
    for number in range(9):
        output = f"[main {number}d5e6f7] Step {number}\n 1 file changed"
        calls.tool("Bash", {"command": f'git commit -m "Step {number}"'}, output)
    fields = "<task_id>a1</task_id>\n\n<task_type>local_agent</task_type>\n\n<status>completed</status>"
    log = '[Tool: Bash] {"command":"sniff"}\n\n--- RESULT ---\nThe tunnel is **dry**.'
    calls.tool("TaskOutput", {"task_id": "a1"}, f"{fields}\n\n<output>\n{log}\n</output>")
    asked = {"questions": [{"question": "Go on?", "options": [{"label": "Yes"}]}]}
    calls.tool("AskUserQuestion", asked, "The user doesn't want to proceed with this tool use.", failed=True)
    calls.tool("mcp__tracker__get_issue", {"id": "W-1"}, "Open.")

    assert box.run("index", env=box.env).returncode == 0
    with Reader(box) as reader:
        yield SimpleNamespace(
            reader=reader, url=reader.url, retry=retry, long=long, scripted=scripted, huge=huge, calls=calls
        )
