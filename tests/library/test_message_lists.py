"""A search with group="message"."""

import json
import re

import pytest

from history_mcp import InputError
from history_mcp.views.messages import render_messages


def listed(history, query="", **options):
    return render_messages(history.search(query, group="message", **options))


def test_pages_hold_every_message_once_and_the_first_line_has_the_total(box):
    for day in (1, 2, 3):
        talk = box.talk(days_ago=day)
        for n in range(40):
            talk.user(f"No, use rule{day}x{n}z instead. " + "Some background. " * 10 * n).claude("Changed.")
    history = box.history()
    pages = [listed(history, "instead", kind="prompt", limit=100, offset=offset) for offset in (0, 100)]
    seen = re.findall(r"rule\d+x\d+z", "".join(pages))
    assert len(seen) == len(set(seen)) == 120 and len(pages[0]) <= 40_000
    assert pages[0].startswith("120 messages") and pages[0].endswith("offset=100.") and pages[1].endswith("all.")
    assert "rule3x0z" in listed(history, kind="prompt", sort="oldest", limit=1)
    assert "below 120" in listed(history, kind="prompt", offset=500)


def test_a_message_is_whole_with_its_place_and_a_copy_is_not_listed_again(box):
    urls = [f"https://example.com/docs/{name}?page=2" for name in ("heron", "wren")]
    talk = box.talk().user("Hello.").claude("Hi.").user(f"See {urls[0]} " + "and so on " * 200 + f"and {urls[1]}")
    box.talk(days_ago=1).append(talk.path.read_bytes().replace(talk.id.encode(), b"other")).user("Later.")
    text = listed(box.history(), "https", kind="prompt")
    assert text.startswith("1 message") and all(url in text for url in urls)
    assert re.search(rf"^1\. {talk.id[:8]} · {talk.now:%Y-%m-%d %H:%M} · shop · #3 user: See", text, re.MULTILINE)


def test_other_wordings_are_alternatives(box):
    box.talk().user("Use tabs instead.").claude("Yes.").user("That is wrong.").claude("Sorry.").user("Thanks.")
    assert box.history().search("instead", also=["wrong"], kind="prompt", group="message").total == 2


def test_a_files_history_shows_each_change_and_what_it_answered(box):
    def edit(talk, path, old, new):
        return talk.tool("Edit", {"file_path": f"/work/shop/{path}", "old_string": old, "new_string": new}, "Done.")

    talk = edit(box.talk().user("Cap the retries."), "retry.py", "import time\ncap = 0", "import time\ncap = 5")
    edit(
        edit(talk, "other.py", "a", "b").claude("Shall I add jitter?").user("yes"), "retry.py", "wait", "wait + jitter"
    )
    lines = listed(box.history(), file="retry.py", kind="edit", sort="oldest").splitlines()
    assert lines[0].startswith("2 messages") and lines[1].endswith("retry.py: cap = 0 → cap = 5")
    assert (lines[2], lines[4]) == ("   for #1 user: Cap the retries.", "   for #6 claude: Shall I add jitter?")


def test_the_command_lists_them_and_an_unknown_group_names_the_choices(box):
    box.talk().user("The heron flies.").claude("The heron lands.")
    assert box.run("search", "heron", "--group", "message").stdout.count("heron") == 2
    assert json.loads(box.run("search", "heron", "--group", "message", "--json").stdout)["total"] == 2
    assert box.run("search", "zebra", "--group", "message").returncode == 1
    with pytest.raises(InputError, match="conversation or message"):
        box.history().search("heron", group="day")
