"""Hand-offs, outlines, totals and lists of messages are the same through the pool."""

from typing import get_args

from history_mcp.core.results import StatsGrouping
from history_mcp.views.lists import render_recent
from history_mcp.views.messages import render_messages
from tests.library.test_stats import commit, spend


def test_the_pool_hands_on_counts_and_lists_as_the_store_does(laptop):
    talk = spend(laptop.talk().user("Cap the retries."), "one", 1, 50).user("Never touch the walrus table.")
    talk.envelope["gitBranch"] = "retries"
    talk.tool("Edit", {"file_path": "/work/shop/retry.py", "old_string": "0", "new_string": "5"}, "Done.")
    talk.tool("TodoWrite", {"todos": [{"content": "Add jitter", "status": "pending"}]}, "Updated.")
    commit(spend(talk, "two", 7, model="wren"), "aaaaaaa").tool("Bash", {"command": "make test"}, "1 fail", failed=True)
    talk.append(talk.record("system", subtype="compact_boundary"))
    talk.user("This session is being continued. Retries.", isCompactSummary=True).user("What is next?")
    spend(laptop.talk(days_ago=1).append(talk.path.read_bytes().replace(talk.id.encode(), b"other")), "three", 20)
    laptop.talk(days_ago=3).user("From before tokens were counted.").claude("Yes.")
    local, pooled = laptop.open(), laptop.reader()
    laptop.push(), pooled.refresh()

    def answers(history):
        pages = [history.read(talk.id, **{mode: True}).text.partition("\n\n")[2] for mode in ("handoff", "outline")]
        edits = render_messages(history.search(file="retry.py", kind="edit", group="message"))
        digest = render_recent(history.recent(branch="retries", detail=True), {}).partition("\n")[0]
        return *pages, edits, digest, *(history.stats(by=by).rows for by in get_args(StatsGrouping))

    assert answers(pooled) == answers(local)
    assert all(
        part in "".join(answers(pooled)[:4]) for part in ("jitter", "make test", "Compacted", "for #", " 7 output")
    )
