"""Searching what was done: commands, plans, refusals, pull requests and commits, and who did it."""

import pytest

from history_mcp.core.errors import InputError

DECLINED = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected. "
    "To tell you how to proceed, the user said:\n"
)


def test_a_command_says_how_it_ended_and_the_one_that_worked_leads(box, ask):
    talk = box.talk().user("Deploy the release.").claude("I will deploy the release.")
    talk.tool("Bash", {"command": "deploy release --lynx"}, "Exit code 1", failed=True)
    talk.tool("Bash", {"command": "cd /work/shop\ndeploy release --puma"}, "Done.")
    talk.tool("Read", {"file_path": "/work/shop/deploy-release.md"}, "deploy release")
    lines = ask.text("deploy release", kind="command", include_tools=False).splitlines()[2:-1]
    assert lines == [
        "   #5 Bash call (ok): …deploy release --puma",
        "   #3 Bash call (failed): deploy release --lynx",
    ]


@pytest.mark.parametrize(
    ("kind", "role"), [("prompt", "user"), ("Replies", "assistant"), ("edit", "call"), ("errors", "error")]
)
def test_a_kind_is_searched_alone_or_listed(box, ask, kind, role):
    talk = box.talk().user("A heron.").claude("The heron.").tool("Bash", {"command": "ls"}, "no heron", failed=True)
    talk.tool("Edit", {"file_path": "/work/shop/heron.py", "old_string": "a", "new_string": "b"}, "heron edited")
    for query in ("heron", ""):
        (hit,) = ask.result(query, kind=kind, include_assistant=False, include_tools=False).hits
        assert [excerpt.role for excerpt in hit.excerpts] == [role]


def test_approved_plans_come_before_rejected_ones(box, ask):
    rejected = {"plan": "Export mapping: the export mapping is a tapir table."}
    talk = box.talk(days_ago=90).user("Plan it.").tool("ExitPlanMode", rejected, DECLINED + "no", failed=True)
    talk.tool("ExitPlanMode", {"plan": "The mapping for each export goes in an okapi file."}, "User has approved.")
    refused = box.talk().user("Plan it.").tool("ExitPlanMode", rejected, DECLINED + "no", failed=True)
    for query in ("export mapping", ""):
        first, second = ask.result(query, kind="plan").hits
        assert (first.conversation.id, second.conversation.id) == (talk.id, refused.id)
        assert [excerpt.outcome for excerpt in first.excerpts] == ["approved", "rejected"]


def test_what_was_declined_is_listed_with_its_reason(box, ask):
    box.talk().user("Never mind.")
    talk = box.talk().user("Ship.").tool("Bash", {"command": "git push -f"}, DECLINED + "never force", failed=True)
    assert ask.ids(kind="declined") == ask.ids("push", kind="declined") == [talk.id]
    assert "user (declining): never force\n   #2 Bash call (declined): git push -f" in ask.text(kind="declined")


def test_an_unknown_kind_or_source_lists_the_known(ask):
    with pytest.raises(InputError, match="prompt, reply, command, edit, error, plan, declined"):
        ask.result("heron", kind="thought")
    with pytest.raises(InputError, match=r"claude-code, .*codex"):
        ask.result("heron", source="abacus")


def test_a_source(box, ask):
    talk = box.talk().user("A heron.")
    assert (ask.ids("heron", source="Claude Code"), ask.ids("heron", source="codex")) == ([talk.id], [])
    assert "Nothing from codex is read" in ask.text("heron", source="codex")
    assert "Nothing from codex is read" in box.run("recent", "--source", "codex", check=False).stderr
    assert "is read" not in ask.text("heron", source="claude-code")


def test_a_pull_request_or_commit_leads_to_its_conversation(box, ask):
    url = "https://github.com/ann/shop/pull/362"
    talk = box.talk(days_ago=90).user("Cap the retries.")
    talk.tool("Bash", {"command": "git commit -am Cap"}, "[main 4e1f9ab] Cap\n 1 file changed")
    talk.append({"type": "pr-link", "sessionId": talk.id, "prNumber": 362, "prUrl": url, "prRepository": "ann/shop"})
    other = box.talk().user(f"Review PR #362, pull request 362, {url}, at 4e1f9ab.")
    for query in ("PR #362", "pr 362", "#362", "who opened pull request 362?", f"{url}/files", "4e1f9ab", "4E1F9AB77c"):
        assert ask.ids(query)[0] == talk.id, query
    assert "(made PR #362" in ask.text("PR #362") and "made commit 4e1f9ab" in ask.text("4e1f9ab")
    assert ask.ids("362")[0] == ask.ids(url.replace("shop", "blog"))[0] == other.id
    assert ask.ids("PR #362", since="10d") == [other.id]
    assert "None of these is known to have made PR #362." in ask.text("PR #362", since="10d")
    assert "None of these" not in ask.text("PR #362") + ask.text("#362", since="10d")


@pytest.mark.parametrize("mention", ["PR 362", "the PR, #362", "gh pr view 362", "PRs 361 and 362", "PR362", "pr_362"])
def test_only_a_number_written_as_a_pull_requests_is_a_mention_of_it(box, ask, mention):
    box.talk().user("Line 362 is too long for this PR.").tool("Bash", {"command": "rg PR"}, "a.md-362-Open a PR")
    box.talk().user("PR 3620 and PR 1362 are stale, and much the same as line 362.")
    talk = box.talk(days_ago=30).user(f"Have a look at {mention}.")
    assert ask.matching("PR #362") == {talk.id}
    assert ask.text("PR #362", since="10d").startswith("Weak match")


def test_a_folder(box, ask):
    talk = box.talk().user("Go.").tool("Read", {"file_path": "/work/shop/src/pay/card/retry.py"}, "x")
    box.talk().user("Go.").tool("Read", {"file_path": "/work/shop/src/repay/pay"}, "x")
    for folder in ("pay/", "src/pay/", "./src/Pay/card/", "src\\pay\\", "/work/shop/src/pay/"):
        assert ask.ids(file=folder) == [talk.id], folder


def test_an_automated_run_ranks_below_a_person_and_is_still_found(box, ask):
    mine = box.talk(days_ago=90).user("Look at it.").claude("The importer for ibis skips blank rows.")
    job = box.talk().user("Grade: ibis importer skips rows, nightly.", entrypoint="sdk-cli")
    assert ask.ids("ibis importer skips rows") == ask.ids("ibis") == ask.ids(project="shop") == [mine.id, job.id]
    assert ask.ids("nightly ibis")[0] == job.id and "automated)" in ask.text("nightly")


def test_an_undone_turn_is_labelled(box, ask):
    talk = box.talk().user("We need a queue.").claude("Which kind?", uuid="fork")
    talk.user("Use the egret broker.", parentUuid="fork").claude("It is set up.")
    talk.user("Use the heron broker.", parentUuid="fork")
    assert "user (undone): Use the egret broker." in ask.text("egret")


def test_an_id_finds_its_conversation_before_those_that_mention_it(box, ask):
    talk = box.talk(days_ago=30, session="7acd37a8-2745-4b58-a8a9-46164b22ad9e").user("Tune the vacuum settings.")
    other = box.talk().user(f"The worker is session {talk.id}; wait for it.")
    for query in (talk.id, talk.id[:8], f"what happened in {talk.id.upper()}?"):
        assert ask.ids(query) == [talk.id, other.id], query
    assert ask.ids(f"rollout-2026-05-28T20-26-40-{talk.id}.jsonl")[0] == talk.id
    assert "(has this id)\n   #1 user: Tune the vacuum settings." in ask.text(talk.id)


def test_a_tool_is_found_by_its_short_name(box, ask):
    talk = box.talk(days_ago=9).user("File it.").tool("mcp__tracker-server__create_ticket", {"title": "Totals"}, "12")
    box.talk().user("Go.").tool("mcp__ticket-server__create_label", {"title": "Totals"}, "13")
    for number in range(120):
        box.talk().user(f"The ticket {number} is hard to create.")
    assert ask.matching('"create_ticket"') == ask.matching("create_ticket") == {talk.id}


def test_the_calling_conversation_is_marked(box, ask, monkeypatch):
    other = box.talk(days_ago=1).user("The marmoset mascot.").user("Stash it.").user("Stashing works.")
    talk = box.talk(days_ago=0).user("Never stash the marmoset branch.").claude("Noted.").user("What did I tell you?")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", talk.id)
    assert {hit.conversation.id: hit.is_current for hit in ask.result("marmoset").hits} == {
        talk.id: True,
        other.id: False,
    }
    assert ask.text("marmoset").count("(this conversation;") == 1
    assert ask.ids("what did I say about stashing") == [other.id, talk.id]
    assert ask.ids("what did I say about stashing earlier in this conversation") == [talk.id, other.id]
