"""Who is let in, what history cannot do, and bad input."""

import re
import socket
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support import wait_until
from tests.web.reader import Reader, accessibility_faults

# Nothing here names a host: a page that obeyed it would only ask the reader.
MARKUP = (
    'quoll "><script>document.title = "ran"</script> <img src="a.png" onerror="document.title = 1"> '
    "</pre></title></template> ![c](c.png) [d](javascript:alert(1)) <javascript:alert(1)> {{ 7 * 7 }}"
)
ROUTES = ("c", "rows", "body", "text", "outline", "find", "export", "occurrences")


def test_nothing_is_shown_without_the_link(site):
    stranger = site.reader.client(let_in=False)
    paths = ["/", "/?q=retry", "/day/2026-03-02", "/state", "/?token=", "/?token=é", f"/?token={'x' * 32}"]
    for path in [*paths, *(f"/{route}/{site.retry.id}?m=1" for route in ROUTES)]:
        for answer in (stranger.get(path), stranger.get(site.url + path)):
            assert answer.status_code == 401 and "spins" not in answer.text and not answer.cookies, path
            assert "/~" not in answer.text
    answer = stranger.get(f"/static/%2e%2e/c/{site.retry.id}")
    assert answer.status_code == 404 and "/~" not in answer.text


def test_a_server_on_another_port_is_sent_no_cookie(page, site):
    sent = []

    class OtherServer(BaseHTTPRequestHandler):
        def do_GET(self):
            sent.append(f"{self.headers['Cookie']} {self.headers['Referer']}")
            self.send_response_only(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), OtherServer) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.evaluate("address => void location.assign(address)", f"http://127.0.0.1:{other.server_port}/")
        wait_until(lambda: sent)
        other.shutdown()
    assert sent[0] == "None None"


def test_a_bookmark_or_copied_link_opens_in_the_browser_that_was_let_in(page, site):
    for start in (site.reader.origin, f"{site.reader.origin}/~an-earlier-start"):
        page.goto(f"{start}/c/{site.retry.id}?m=3")
        expect(page.locator("#m3")).to_be_focused()


def test_the_token_becomes_a_cookie_and_leaves_the_address(page, site):
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict") and cookie["value"] not in site.reader.link
    assert page.url == f"{site.url}/"
    answer = site.reader.client().get(site.reader.link.replace("/?", "//elsewhere/?q=a&"))
    assert answer.headers["location"] == site.url.removeprefix(site.reader.origin) + "//elsewhere/?q=a"


def test_foreign_names_and_pages_are_refused(site):
    client = site.reader.client()
    for host in ("history.example", "127.0.0.1.example", "localhost:80@history.example", ""):
        assert client.get("/", headers={"Host": host}).status_code == 421, host
    assert client.get("/", headers={"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}).status_code == 403
    assert client.post("/").status_code == 405
    headers = client.get("/", headers={"Host": f"localhost:{site.reader.port}"}).headers
    assert "default-src 'none'" in headers["content-security-policy"] and headers["cache-control"] == "no-store"
    assert "unsafe" not in headers["content-security-policy"]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/c/ffffffff", 404, "ffffffff"),
        ("/c/{id}?m=999", 404, "no message 999"),
        ("/c/{id}?m=-1", 400, "whole number"),
        ("/c/{id}?at=" + "9" * 40, 400, "whole number"),
        ("/c/{id}?agent=nobody", 404, "no subagent"),
        ("/c/{id}?day=soon", 400, "not a date"),
        ("/c/{id}?day=9999-12-31&at=0", 200, "They stay"),
        ("/export/{id}?format=pdf", 400, "use html or md"),
        ("/find/{id}?q=" + "x" * 5000, 400, "limit is 4,000"),
        ("/day/2026-02-30", 400, "not a date"),
        ("/day/2026-02-03", 200, "Nothing was discussed"),
        ("/?through=0001-01-01", 200, "A pasted log"),
        ("/?offset=500", 200, "Nothing this far back"),
        ("/?q=retry&kind=poem", 400, "prompt"),
        ("/?q=retry&project=nowhere", 404, "nowhere"),
        ("/?q=%ff%00retry", 200, "Retry loop spins"),
        ("/?q=retry&days=soon..later", 400, "not a date"),
        ("/totals?by=decade", 400, "day, week, month"),
        ("/totals?measure=joy", 400, "conversations, prompts"),
        ("/totals?since=2031", 200, "Nothing happened"),
        ("/text/{id}?m=1&block=9", 404, "no block 9"),
        ("/rows/{id}?from=500&to=2", 200, "They stay"),
        ("/elsewhere", 404, "no page"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_address_gets_a_clear_page(site, path, status, words):
    answer = site.reader.client().get(path.format(id=site.retry.id))
    assert answer.status_code == status and words in answer.text


def test_history_stays_text_on_every_screen(box, browser):
    talk = box.talk(f"/work/{MARKUP.replace('/', '|')}", folder="-work-odd")
    talk.envelope["gitBranch"] = MARKUP
    talk.user(MARKUP).title(MARKUP).claude(f"{MARKUP}\n\n```{MARKUP}\n{MARKUP}\n```")
    talk.tool("Edit", {"file_path": f"/{MARKUP}", "old_string": MARKUP, "new_string": f"{MARKUP}!"}, MARKUP)
    talk.tool("Bash", {"command": MARKUP}, MARKUP, failed=True).tool(MARKUP, {"a": MARKUP}, MARKUP)
    name = MARKUP.replace("/", "|")
    talk.tool("Write", {"file_path": f"/work/{name}", "content": MARKUP}, "Created.", toolUseResult={"type": "create"})
    talk.append({"type": "pr-link", "prNumber": 7, "prUrl": "javascript:alert(1)", "sessionId": talk.id})
    talk.subagent().user(MARKUP).claude(MARKUP)
    box.history().close()
    with Reader(box) as reader:
        # The content policy is a second line of defence; this tests the first.
        page = browser.new_page(bypass_csp=True)
        page.goto(reader.link)
        for path in (
            "/",
            "/?q=quoll",
            f"/?q={MARKUP}&file={MARKUP}",
            f"/day/{talk.now:%F}",
            "/totals",
            f"/file?path=/work/{name}",
            f"/file?path=/nowhere/{name}",
            f"/c/{talk.id}",
        ):
            page.goto(reader.url + path)
            for summary in page.locator("#thread > .window > .row > details:has(> [data-load]) > summary").all():
                summary.click()
                expect(summary.locator("+ .body")).to_contain_text("quoll")
            expect(page.locator("body")).to_contain_text("<script>")
            assert page.locator("body script, img:not(.brand img), body a:not([href^='/'], .skip)").count() == 0, path
            assert page.title().endswith("History")
        assert MARKUP in page.locator("#m2").inner_text()
        page.close()
        saved = reader.client().get("/file/text", params={"path": f"/work/{name}"})
        assert re.fullmatch(r"attachment; filename\*=UTF-8''[\w.%-]+", saved.headers["content-disposition"])


def test_after_a_restart_an_open_tab_says_how_to_get_back_in(box, tab):
    talk = box.talk().user("The numbat report is late.")
    box.history().close()
    with Reader(box) as first:
        tab.goto(first.link)
        tab.goto(f"{first.url}/c/{talk.id}")
    expect(tab.get_by_role("alert")).to_contain_text(re.compile(f"stopped.*same port.*web --port {first.port}”"))
    with Reader(box, port=first.port) as second:
        expect(tab.get_by_role("alert")).to_contain_text("restarted. Open the link that it printed")
        assert second.client(let_in=False).get(first.link).status_code == 401
        tab.reload()
        expect(tab.get_by_role("heading", level=1)).to_have_text("Open the link from your terminal")
        assert accessibility_faults(tab) == []
        tab.context.new_page().goto(second.link)
        tab.bring_to_front()
        expect(tab.locator("#m1")).to_contain_text("numbat")


def test_stopping_finishes_the_pages_that_are_being_drawn(box):
    talk = box.talk()
    for turn in range(300):
        talk.user(f"Prompt {turn}").claude("```python\n" + "total += step(1)\n" * 100 + "```")
    box.history().close()
    with Reader(box) as reader:
        client, slow = reader.client(), HTTPConnection("127.0.0.1", reader.port)
        export = client.build_request("GET", f"/export/{talk.id}")
        slow.request("GET", export.url.path, headers={"Cookie": export.headers["cookie"]})
        client.get("/state")  # once this is answered, the earlier request has been taken up
        reader.process.terminate()
        with closing(slow):
            assert b"Prompt 299" in slow.getresponse().read()
        reader.process.wait()


def test_a_port_in_use_is_named_with_the_way_out(box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = box.run("web", "--no-open", "--port", port)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(rf"history-mcp: Port {port} is in use\..*--port.*\n", done.stderr)


def test_the_browser_is_given_a_link_that_works_once(box):
    given, program = box.root / "given", box.root / "browser"
    program.write_text(f"#!{sys.executable}\nimport sys\nopen({str(given)!r}, 'w').write(sys.argv[1])\n")
    program.chmod(0o700)
    with Reader(box, BROWSER=str(program)) as reader:
        link = wait_until(lambda: given.exists() and given.read_text())
        assert [reader.client(let_in=False).get(link).status_code for _ in range(2)] == [303, 401]
        assert [reader.client(let_in=False).get(reader.link).status_code for _ in range(2)] == [303, 303]
