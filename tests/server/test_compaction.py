"""Knowing the calling conversation, and the hook after a compaction, through a real server."""

import threading
import uuid

import pytest

from history_mcp.server.compaction import HOOK_TOOL, after_compaction
from tests.server.test_process import request, serving

RULE = "Never touch the walrus table."


def call(process, name, meta=None, **arguments):
    result = request(process, "tools/call", {"name": name, "arguments": arguments, "_meta": meta or {}})
    return result["isError"], result["content"][0]["text"]


def current(process, write=None):
    """What the server takes for the calling conversation, when `write` records the call a moment late."""
    use = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": "get_conversation", "input": {}}
    if write:
        threading.Timer(0.135, write, [[use]]).start()
    return call(process, "get_conversation", {"claudecode/toolUseId": use["id"]}, sessionId="current")


def test_current_follows_a_clear_though_the_new_file_comes_after_the_call(box):
    first, second = box.talk().user("Before the clear."), box.talk(days_ago=0)
    box.history().close()
    with serving(box, env={"CLAUDE_CODE_SESSION_ID": first.id}) as process:
        assert "Before the clear." in current(process, first.claude)[1]
        assert "After the clear." in current(process, lambda use: second.user("After the clear.").claude(use))[1]


def test_a_call_that_is_never_recorded_is_not_given_to_a_conversation_that_was_left(box):
    first = box.talk().user("Before the clear.")
    box.history().close()
    with serving(box, env={"CLAUDE_CODE_SESSION_ID": first.id}) as process:
        assert "Before the clear." in current(process)[1]
        box.talk().user("After the clear.")
        failed, text = current(process)
        assert failed and "not known" in text


@pytest.fixture
def talk(box):
    talk = box.talk().user("Move the ledger.").claude("Starting.").user(RULE).claude("Understood.")
    talk.tool("Edit", {"file_path": "/work/shop/ledger.py", "old_string": "a", "new_string": "b"}, "Done.")
    return talk.user("Use the heron schema instead.").claude("Switched.")


def test_the_hook_gives_the_users_words_and_leaves_out_what_any_summary_has(box, talk):
    box.history().close()
    with serving(box) as process:
        failed, text = call(process, HOOK_TOOL, sessionId=talk.id, agent="")
        assert HOOK_TOOL not in str(request(process, "tools/list", {}))
    assert not failed and f"#3: {RULE}" in text and "heron schema" in text
    assert "ledger.py" not in text and "Switched." not in text


def compact(talk, summary):
    talk.append(talk.record("system", subtype="compact_boundary"))
    return talk.user(f"This session is being continued. {summary}", isCompactSummary=True)


def test_the_hook_leaves_out_just_what_a_summary_says_that_was_written_a_moment_ago(box, talk):
    talk.tool("Write", {"file_path": "/work/shop/edger.py", "content": "a"}, "Done.")
    talk.tool("Bash", {"command": "make check-ledger"}, "Exit code 1: off by one", failed=True)
    box.history().close()
    with serving(box) as process:
        assert "Move the ledger" in call(process, HOOK_TOOL, sessionId=talk.id)[1]
        compact(talk, 'They said "move the\n**ledger**", so `ledger.py` was changed. Test with make check-ledger.')
        text = call(process, HOOK_TOOL, sessionId=talk.id)[1]
    assert "Move the ledger" not in text and "ledger.py" not in text
    assert all(part in text for part in (RULE, "edger.py", "make check-ledger", "off by one"))


def test_the_summary_of_an_earlier_compaction_takes_nothing_away(box, talk):
    compact(talk, RULE).tool("Bash", {"command": "make"}, "Built.")
    box.history().close()
    with serving(box) as process:
        assert RULE in call(process, HOOK_TOOL, sessionId=talk.id)[1]


def test_a_bug_in_the_hook_is_logged_without_its_message(caplog):
    def broken(longest_wait):
        raise ValueError(RULE)

    assert after_compaction(broken, {"sessionId": "any"}) == ""
    assert "ValueError" in caplog.text and RULE not in caplog.text


def test_the_hook_never_fails_and_tells_a_subagent_nothing(box, talk):
    box.history().close()
    with serving(box) as process:
        for arguments in ({}, {"sessionId": "unknown"}, {"sessionId": 7}, {"sessionId": talk.id, "agent": "a7"}):
            assert call(process, HOOK_TOOL, **arguments) == (False, "")
    box.configure("not toml")
    with serving(box) as process:
        assert call(process, HOOK_TOOL, sessionId=talk.id) == (False, "")
