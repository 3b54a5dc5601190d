"""What came of a conversation: outcomes, commits, pull requests, plans, links to others, and its title."""

import sqlite3

import pytest

from history_mcp.store import relations
from tests.store.files import lines_of

DECLINED = "The user doesn't want to proceed with this tool use. The tool use was rejected. "
PLAN = "# Plan: Move the kudu queue\n\n1. Drain it."
URL = "https://github.com/ann/shop/pull/362"


def line_by_line(box, talk):
    """The history after the transcript was read as it grew."""
    lines, history = lines_of(talk), box.history(refresh=False)
    talk.path.unlink()
    for line in lines:
        talk.append(line)
        history.refresh()
    return history


def run(talk, command, output, **options):
    return talk.tool("Bash", {"command": command}, output, **options)


@pytest.mark.parametrize("read", [line_by_line, lambda box, _: box.history()])
def test_calls_have_their_sort_their_outcome_and_their_result(box, read):
    talk = run(run(box.talk(), "make", ""), "make test", "Exit code 1", failed=True)
    talk.tool("Edit", {"file_path": "/a.py"}, DECLINED + "To tell you how to proceed, the user said:\nno", failed=True)
    talk.tool("Write", {"file_path": "/b.py"}, DECLINED, failed=True).user("Put it in the other file.")
    run(talk, "make all", "Started.", toolUseResult={"backgroundTaskId": "b1"})
    talk.user("<task-notification><task-id>b1</task-id><status>failed</status></task-notification>")
    history = read(box, talk)
    messages = list(history.messages(talk.id))
    calls = {m.call: (m.action, m.outcome, []) for m in messages if m.role == "call"}
    for result in (m for m in messages if m.role != "call"):
        calls[result.call][2].append(result.text)
    assert list(calls.values()) == [
        ("command", "ok", []),
        ("command", "failed", ["Exit code 1"]),
        ("edit", "declined", ["no"]),
        ("edit", "declined", ["(declined)", "Put it in the other file."]),
        ("command", "failed", ["Started."]),
    ]
    assert history.files_edited(talk.id) == []


@pytest.mark.parametrize("read", [line_by_line, lambda box, _: box.history()])
def test_commits_and_pull_requests_are_those_that_it_made(box, read):
    talk = run(box.talk(), "git -C /x commit -am One", "[main (root-commit) 1111111] One\n 1 file changed")
    run(talk, "git rebase --continue", "Exit code 1\n[detached HEAD 2222222] Two\nCONFLICT", failed=True)
    run(talk, "git commit -qm 'Three at last' && git log --oneline -2", "3333333 Three at last\n2222222 Two")
    run(talk, "git commit -qm Nothing || git log --oneline", "4444444 Somebody else's")
    talk.tool("mcp__editor__Bash", {"command": "git commit -a"}, "[main 6666666] Four")
    run(talk, "cat build.log", "[main 5555555] Quoted")
    run(talk, "gh pr create --fill", f"Creating pull request\n\n{URL}")
    run(talk, "gh pr create --fill", f"already exists:\n{URL}0", failed=True)
    run(talk, "gh pr view 9", "https://github.com/ann/shop/pull/9")
    run(talk, "glab mr create", "https://git.example.org/a/b/-/merge_requests/7")
    talk.tool("mcp__github__create_pull_request", {"title": "x"}, '{"url": "https://github.com/ann/shop/pull/8"}')
    talk.append({"type": "pr-link", "prNumber": 362, "prUrl": URL})
    talk.append({"type": "pr-link", "prNumber": 1, "prUrl": "javascript:alert(1)"})
    made = read(box, talk).conversation(talk.id)
    assert [commit[:2] for commit in made.commits] == [
        ("1111111", "One"),
        ("2222222", "Two"),
        ("3333333", "Three at last"),
        ("6666666", "Four"),
    ]
    assert sorted(each.number for each in made.pull_requests) == [7, 8, 362]


@pytest.mark.parametrize("pointer", [True, False])
@pytest.mark.parametrize("in_order", [True, False])
def test_a_plan_carried_out_elsewhere_was_approved(box, pointer, in_order):
    first, second = box.talk(days_ago=3).user("Think about the queue."), box.talk()
    first.tool("ExitPlanMode", {"plan": "# Drop it"}, DECLINED + "the user said:\nkeep it", failed=True)
    ending = f"\n\nIf you need specific details, read the full transcript at: {first.path}" * pointer
    steps = [
        lambda: first.tool("ExitPlanMode", {"plan": PLAN}, DECLINED, failed=True),
        lambda: second.user(f"Implement the following plan:\n\n{PLAN}{ending}", planContent=PLAN).claude("Moved."),
    ]
    if in_order:
        box.history().close()
    for step in steps if in_order else reversed(steps):
        step()
    history = box.history()
    plans = [(m.text, m.outcome) for m in history.messages(first.id) if m.action == "plan"]
    assert plans == [("# Drop it", "rejected"), ("keep it", "rejected"), (PLAN, "approved")]
    assert history.conversation(first.id).continued_in == (second.id,)
    assert history.conversation(second.id).title == "Move the kudu queue"


def test_a_plan_that_only_its_approval_holds(box):
    talk = box.talk().tool("ExitPlanMode", {}, f"User has approved your plan. Start.\n\n## Approved Plan:\n{PLAN}")
    assert [(m.text, m.outcome) for m in box.history().messages(talk.id) if m.action == "plan"] == [(PLAN, "approved")]


def copy_of(box, talk, days_ago):
    copy = box.talk(days_ago=days_ago)
    copy.last_uuid = talk.last_uuid
    return copy.append(talk.path.read_bytes().replace(talk.id.encode(), copy.id.encode()))


def test_a_fork_continues_the_conversation_that_it_shares_most_with(box):
    first = box.talk(days_ago=9).user("Design the fulmar cache.").claude("Two layers.")
    second = copy_of(box, first, 5).user("Try a single auk layer.").claude("Tried.")
    third = copy_of(box, second, 3).user("Measure the skua path.")
    history = box.history()
    known = [history.conversation(talk.id) for talk in (first, second, third)]
    assert [each.continues for each in known] == [None, first.id, second.id]
    assert known[0].title == "Design the fulmar cache." and "skua" in known[2].title
    assert len({each.title for each in known}) == 3


@pytest.mark.parametrize("way", ["parent", "old id", "fork mark", "summary", "record"])
def test_the_ways_in_which_one_conversation_continues_another(box, way):
    first, second = box.talk(days_ago=3).user("One.").claude("A."), box.talk()
    match way:
        case "parent":
            second.last_uuid = first.last_uuid
        case "old id":
            second.user("One.", sessionId=first.id)
        case "fork mark":
            second.user("One.", forkedFrom={"sessionId": first.id, "messageUuid": "u"})
        case "summary":
            second.user(f"Summary.\nRead the full transcript at: {first.path}", isCompactSummary=True)
        case "record":
            first.append({"type": "continued-in", "continuedInSessionId": second.id})
    second.user("Two.")
    history = box.history()
    assert [history.conversation(talk.id).continues for talk in (first, second)] == [None, first.id]


def test_a_conversation_is_in_the_project_whose_folder_it_lies_in(box):
    renamed = box.talk("/work/shpo", folder="-work-shop", days_ago=9).user("Old.")
    moved = box.talk("/work/scratch", folder="-work-atlas").user("Move.")
    moved.append({"type": "relocated", "relocatedCwd": "/work/atlas"})
    below, alone = (
        box.talk("/work/map/web", folder="-work-map").user("Hi."),
        box.talk("/work/x", folder="any").user("Hi."),
    )
    history = box.history()
    box.talk("/work/shop").user("New.")
    history.refresh()
    projects = [history.conversation(talk.id).project for talk in (renamed, moved, below, alone)]
    assert projects == ["/work/shop", "/work/atlas", "/work/map", "/work/x"]


def test_a_subagent_without_its_parent_is_archived_only_once_it_is_gone(box):
    child = box.talk().subagent().user("Look.").claude("Found.")
    history = box.history()
    assert not history.conversation(child.id).archived
    child.path.unlink()
    history.refresh()
    assert history.conversation(child.id).archived


SETTING = "<command-name>/model</command-name><command-args>claude-opus-large</command-args>"
SKILL = "<command-message>audit</command-message><command-name>/audit</command-name>"


@pytest.mark.parametrize(
    ("prompts", "title"),
    [
        (["Speed up the gannet report.", "Y"], "Speed up the gannet report."),
        (["Y", "@src/", "Speed up the gannet report."], "Speed up the gannet report."),
        ([SETTING, "!ls -l /some/long/folder", "Speed up the gannet report."], "Speed up the gannet report."),
        (["Y"], "Cache the tern totals"),
        ([SKILL, "Y"], "/audit · Cache the tern totals"),
        (["can you fix the failing tests?"], "can you fix the failing tests? · Cache the tern totals"),
        (["集計レポートの表示が遅いので速くしてください"], "集計レポートの表示が遅いので速くしてください"),
    ],
)
def test_a_title_says_what_it_was_about(box, prompts, title):
    talk = box.talk()
    for prompt in prompts:
        talk.user(prompt)
        if prompt != SETTING:
            talk.claude("Yes.")
    run(talk, "git commit -a", "[main 1234567] Cache the tern totals")
    assert box.history().conversation(talk.id).title == title


def test_a_conversation_with_little_in_it_still_has_a_title(box):
    talks = box.talk().user(SETTING), box.talk().user("hi").claude("Hello! How can I help you today?")
    history = box.history()
    titles = [history.conversation(talk.id).title for talk in talks]
    assert titles == ["(only commands, no request)", "hi · Hello! How can I help you today?"]


def test_titles_that_begin_alike_are_told_apart_for_as_long_as_they_clash(box):
    template = "You are working in the monorepo of our warehouse system, on the ticket "
    talks = [box.talk(days_ago=9 - n).user(template + name) for n, name in enumerate(["egret", "heron"])]
    named = [box.talk().user("Hi").append({"type": "custom-title", "customTitle": "Mine"}) for _ in range(2)]
    box.configure("archive = false")
    history = box.history()
    titles = [history.conversation(talk.id).title for talk in talks + named]
    assert titles == [template + "egret", "You are working in the monorepo of our… · heron", "Mine", "Mine"]
    talks[0].path.unlink()
    history.refresh()
    assert history.conversation(talks[1].id).title == template + "heron"


def test_a_plan_handed_over_within_one_file_is_approved_and_not_doubled(box):
    talk = box.talk().user("Think.").tool("ExitPlanMode", {"plan": "# Draft"}, DECLINED, failed=True)
    talk.user(f"Implement the following plan:\n\n{PLAN}").user(f"Implement the following plan:\n\n{PLAN}")
    plans = [(m.text, m.outcome) for m in box.history().messages(talk.id) if m.action == "plan"]
    assert plans == [("# Draft", "approved"), (PLAN, "approved")]


def test_an_append_costs_the_store_no_more_in_a_long_conversation(box, monkeypatch):
    """Counted in SQLite's steps. A result whose call was never stored must not start a search of the whole thread."""
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        sql = connect(*arguments, **options)
        sql.set_progress_handler(lambda: steps.append(1), 10)
        return sql

    def cost(talk):
        steps.clear()
        talk.user("Go on.").tool("Bash", {"command": "git commit"}, "[main 4e1f9ab] Cache the tiles")
        for number in range(20):
            talk.user([{"type": "tool_result", "tool_use_id": f"lost{number}", "content": "done"}])
        history.refresh()
        return len(steps)

    short, long = box.talk().user("Cache the heron tiles."), box.talk().user("Resize the egret icons.")
    for number in range(1500):
        long.user(f"List folder {number}.").tool("Bash", {"command": f"ls {number}"}, "a.py")
    monkeypatch.setattr(sqlite3, "connect", counting)
    history = box.history()
    assert 0 < cost(long) < 1.5 * cost(short)


def test_a_newcomer_to_a_large_group_of_one_title_is_told_apart(box, monkeypatch):
    monkeypatch.setattr(relations, "_MAX_ALIKE", 2)
    history = box.history()
    for days in range(9, 3, -1):
        box.talk(days_ago=days).user("Triage the kudu queue for me.").user(
            f"Begin with shard{days} of the heron topic."
        )
        history.refresh()
    assert len({each.conversation.title for each in history.recent().conversations}) == 6


OLD = "https://github.com/ann/shop/pull/88"


@pytest.mark.parametrize(
    ("command", "output", "numbers"),
    [
        ("gh pr view 90 -q .body && gh pr create --fill", f"Follows {OLD} closely.\n{URL}", [362]),
        ("gh pr create --fill; gh pr list --json url -q .[].url", f"{URL}\n{OLD}", [362]),
        ("gh api repos/a/b/pulls/143/comments/5/replies -f body=Done", f'{{"diff_hunk": "+// {OLD}"}}', []),
        ("gh api repos/a/b/pulls -X GET -f state=open", f'[{{"html_url":"{OLD}"}}]', []),
        ("gh api repos/a/b/pulls -f title=T", f'{{"body":"After {OLD}","html_url":"{URL}"}}', [362]),
        ('gh pr edit 88 --body "Made by gh pr create"', OLD, []),
        ("gh pr edit 88 -F - <<'E'\nRun gh pr create\nE", OLD, []),
        ("gh pr create --fill 2>&1 | tail -2", f"a pull request for x already exists:\n{OLD}", []),
        ("gh pr create --fill || gh pr view --json url -q .url", f"a pull request already exists:\n{OLD}\n{OLD}", []),
        ("git log -1 --format=%b && gh pr create --fill", f"{OLD}\n{URL}", [362]),
        ("gh pr close 88 && tail -1 NOTES; gh pr create --fill", f"{OLD}\n{URL}", [362]),
        ("for b in x y; do gh pr create -H $b --fill | tail -1; done", f"{OLD}\n{URL}", [88, 362]),
        ("gh api repos/a/b/pulls --method=GET -f state=open", f'[{{"html_url":"{OLD}"}}]', []),
        ("gh pr create --dry-run", f"body: see\n{OLD}", []),
        ('echo "Made $(gh pr create --fill)"', f"Made {URL}", [362]),
        ("gh pr view 900 -R a/lib -q .url && gh pr create --fill", f"https://github.com/a/lib/pull/900\n{URL}", [362]),
        ("gh pr create --fill && gh pr view 900 -R a/lib -q .url", f"{URL}\nhttps://github.com/a/lib/pull/900", [362]),
        ("gh pr view 90 -q .body && gh pr create --web", f"{OLD}\nOpening a browser.", []),
        ("gh pr view 90 -q .body; gh pr create 2>&1 | tail -1", f"{OLD}\npull request create failed: none", []),
        (f"git commit -m 'Undo {OLD}' && gh pr create --fill | tail -1", f"[main abcdef1] Undo {OLD}", []),
        ("curl -X POST https://api.github.com/repos/a/b/pulls -d @x", f'{{"html_url": "{URL}"}}', [362]),
        ("curl https://api.github.com/repos/a/b/pulls", f'[{{"html_url": "{OLD}"}}]', []),
        ("gt submit", f"one: {OLD} (updated)\ntwo: {URL} (created)", [362]),
    ],
)
def test_a_pull_request_that_was_only_shown_was_not_made(box, command, output, numbers):
    talk = run(box.talk(), command, output)
    assert [each.number for each in box.history().conversation(talk.id).pull_requests] == numbers


@pytest.mark.parametrize(
    ("steps", "subjects"),
    [
        ([('git -C ../d commit -qm "Round it" && git -C "a b" --no-pager log --oneline', "b40f6a3 Round it")], 1),
        ([("git commit -qm 'Round it'; git show", "commit b40f6a3\nAuthor: A\nDate: D\n\n    Round it\n")], 1),
        ([("git commit -q -m 'Round it' && git rev-parse --short HEAD", "b40f6a3")], 1),
        ([("git commit -qm 'Round it'", ""), ("git log --oneline", "b40f6a3 Round it\n1111111 Older")], 1),
        ([("git commit -qm 'Round it'; git log --oneline", "nothing to commit\nb40f6a3 Round it")], 0),
        ([("git -c user.name='A B' --git-dir .g commit -qm 'Round it'; git.exe -P log", "b40f6a3 Round it")], 1),
        ([('git commit --quiet --message="Round it"; echo "At $(git rev-parse --verify HEAD)"', "At b40f6a3")], 1),
        ([("git commit -q -F - <<'E' && git show -s --format=%h\nRound it\nE", "b40f6a3")], 1),
        ([("git commit -qm 'Round it' >/dev/null && git log -1 --format='%h %an: %s'", "b40f6a3 A: Round it")], 1),
        ([("git commit -qm 'Round it' && git log -1 --format=%H%n%s", "b40f6a3\nRound it")], 1),
        ([("git commit -q -F msg.txt && git log --oneline -2", "b40f6a3 Round it\n1111111 Older")], 1),
        ([("git -C a commit -q --amend --no-edit && git -C a log -n 1 --oneline", "b40f6a3 Round it")], 1),
        ([("git commit -qm 'Round it'", "lint passed"), ("git log --oneline", "b40f6a3 Round it")], 1),
        ([("!git commit -qm 'Round it'", ""), ("!git log --oneline", "b40f6a3 Round it")], 1),
        ([("!git commit -qm 'Round it'", ""), ("git log --oneline", "b40f6a3 Round it")], 1),
        ([("!git commit -qm 'Round it'", "no changes added to commit"), ("git log", "b40f6a3 Round it")], 0),
        ([("git commit -q -F msg.txt; git log --oneline -1", "b40f6a3 Older")], 0),
        ([("git commit -q -F msg.txt || true && git log --oneline -1", "b40f6a3 Older")], 0),
        ([("git -C a commit -q -F msg.txt && git -C b log --oneline -1", "b40f6a3 Older")], 0),
        ([("git commit -q -F msg.txt && git log --oneline -1 main", "b40f6a3 Older")], 0),
        ([("git commit -qm 'Round it' && git rev-parse HEAD~1", "b40f6a3")], 0),
        ([("gh run view 12 --log | grep -A1 'git commit'", "[main b40f6a3] Round it")], 0),
        ([("cd logs && tail commit.log", "[main b40f6a3] Round it")], 0),
        ([("git show HEAD:docs/commit.md", "[main b40f6a3] Round it")], 0),
        ([("cat commit.txt | git commit -F - | tail -3", "[main b40f6a3] Round it")], 1),
        ([("git commit -qm 'Round it'; git log", "b40f6a3 Round it"), ("git log", "b40f6a3c99 Round it")], 1),
        ([("git status", ""), ("git log --oneline", "b40f6a3 Round it")], 0),
    ],
)
def test_a_quiet_commit_is_known_from_what_follows_it(box, steps, subjects):
    talk = box.talk()
    for command, output in steps:
        if command.startswith("!"):
            talk.user(f"<bash-input>{command[1:]}</bash-input>").user(f"<bash-stdout>{output}</bash-stdout>")
        else:
            run(talk, command, output)
    commits = box.history().conversation(talk.id).commits
    assert [(commit.sha, commit.subject) for commit in commits] == [("b40f6a3", "Round it")] * subjects


@pytest.mark.parametrize("log", ["1111111 First\n2222222 Second", "2222222 Second\n1111111 First"])
def test_quiet_commits_are_in_the_order_in_which_they_were_made(box, log):
    talk = run(box.talk(), "git -C a commit -qm First && git -C b commit -qm Second && git log --oneline", log)
    assert [commit.sha for commit in box.history().conversation(talk.id).commits] == ["1111111", "2222222"]
