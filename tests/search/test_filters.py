import time
from datetime import UTC, datetime, timedelta

import pytest

from history_mcp.core.errors import InputError, NotFoundError


def test_a_project_by_any_name(box, ask):
    main = box.talk("/home/ann/time-tracker").user("A heron.")
    tree = box.talk("/home/ann/time-tracker/.claude/worktrees/fix").user("A heron.")
    namesake = box.talk("C:\\code\\time-tracker").user("A heron.")
    box.talk("/home/ann/tracker").user("A heron.")
    for name in ("/home/ann/time-tracker", "/home/ann/time-tracker/", "-home-ann-time-tracker", "ann/time-tracker"):
        assert ask.matching("heron", project=name) == {main.id, tree.id}, name
    for name in ("time-tracker", " Time-Tracker "):
        assert ask.matching("heron", project=name) == {main.id, tree.id, namesake.id}, name
    for name in ("c:\\code\\time-tracker", "C:/code/time-tracker", "c--code-time-tracker"):
        assert ask.matching("heron", project=name) == {namesake.id}, name
    assert ask.matching("heron", project=tree.cwd) == {tree.id}
    with pytest.raises(NotFoundError, match=r"nearest: [^,]*time-tracker"):
        ask.result("heron", project="time-trakcer")


@pytest.mark.parametrize("folder", ["/work/shop", "/work/shop/src", "/work/shop/.claude/worktrees/new"])
def test_the_current_project(box, ask, monkeypatch, folder):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", folder)
    talk = box.talk("/work/shop").user("A heron.")
    box.talk("/other/shop").user("A heron.")
    assert ask.ids("heron", project=".") == [talk.id]


def test_dates_apply_to_messages_in_local_time(box, ask, monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    time.tzset()
    talk = box.talk()
    talk.now = datetime(2026, 3, 1, 20, tzinfo=UTC)
    talk.user("The early heron.")
    talk.now += timedelta(days=40)
    talk.user("The late egret.")
    assert ask.ids("heron", since="2026-03-02", until="2026-03-02") == ask.ids(since="2026-04") == [talk.id]
    assert ask.ids("heron", until="2026-03-01") == ask.ids("heron", since="2026-04") == []
    assert ask.ids("heron", since="1900", until="2999") == [talk.id]
    assert ask.ids("heron", until="1900") == ask.ids("heron", since="2999") == []
    assert "first on 2026-03-02" in ask.text("heron")


def test_a_file_is_named_by_whole_components(box, ask):
    edit = {"file_path": "/work/shop/src/cart.py", "old_string": "a", "new_string": "b"}
    editor = box.talk(days_ago=1).user("Fix the totals.").tool("Edit", edit, "ok")
    reader = box.talk(days_ago=3).user("Check the totals.").tool("Read", {"file_path": "/work/shop/lib/cart.py"}, "x")
    box.talk().user("Fix the totals in cart.py.").tool("Read", {"file_path": "/work/shop/src/minicart.py"}, "x")
    assert [(hit.conversation.id, hit.file_use) for hit in ask.result(file="cart.py").hits] == [
        (editor.id, "edited"),
        (reader.id, "read"),
    ]
    for name in ("src/cart.py", "./src/cart.py", "src\\cart.py", "/work/shop/src/cart.py"):
        assert ask.ids("totals", file=name, include_tools=False) == [editor.id], name
    assert ask.ids(file="rc/cart.py") == ask.ids(file="cart.py", since="2h") == []
    assert "edited the file" in ask.text(file="cart.py") and "only read the file" in ask.text("totals", file="cart.py")
    assert "#2 Edit call (ok): /work/shop/src/cart.py" in ask.text(file="cart.py")


def test_a_branch(box, ask):
    talk = box.talk().user("A heron.", gitBranch="fix/retry").user("Merged.")
    box.talk().user("A heron.")
    assert ask.ids("heron", branch="fix/retry") == ask.ids(branch="FIX/retry") == [talk.id]
    assert 'The nearest: "fix/retry"' in ask.text("heron", branch="retry")


def test_exclusions_drop_whole_conversations(box, ask):
    later = box.talk().user("A heron.").user("Use Docker again.")
    reply = box.talk().user("A heron.").claude("Try the podman machine.")
    dump = box.talk().user("A heron.").tool("Bash", {"command": "ls"}, "docker")
    assert ask.matching("heron", exclude="docker") == ask.matching("heron", exclude="again") == {reply.id, dump.id}
    assert ask.matching("heron", exclude="docker, podman") == {dump.id}
    assert ask.matching("heron", exclude="docker", include_tools=True) == {reply.id}
    assert ask.matching(exclude='"podman machine" "again docker" dokcer') == {later.id, dump.id}
    assert ask.result("heron", exclude="dock*").total == 2


def test_excluded_projects_count_nowhere(box, ask):
    box.talk("/work/secret").user("Kubernetes and the heron.")
    talk = box.talk().user("The heron.")
    box.history().close()
    box.configure('exclude_projects = ["/work/secret"]')
    assert (ask.ids("heron"), ask.result("heron").stored) == ([talk.id], 1)
    assert ask.result("kuberentes").corrections == {}


@pytest.mark.parametrize("arguments", [{"limit": 0}, {"sort": "best"}, {"exclude": "x" * 5000}])
def test_bad_arguments_are_named(ask, arguments):
    with pytest.raises(InputError, match=f"^{next(iter(arguments))} "):
        ask.result("heron", **arguments)


def test_short_ids_are_unique_and_any_unique_prefix_finds_one(box, ask):
    for session in ("abcdef01-1111", "abcdef01-1211", "abcdef02-1111"):
        box.talk(session=session).user("A heron.")
    assert {hit.short_id for hit in ask.result("heron").hits} == {"abcdef01-11", "abcdef01-12", "abcdef02"}
    assert ask.history.conversation(" ABCDEF02 ").id == "abcdef02-1111"
    with pytest.raises(NotFoundError, match="2 ids start with"):
        ask.history.conversation("abcdef01")


def test_a_folder_above_projects_and_projects_of_one_name(box, ask):
    ours, theirs = (box.talk(f"/home/ann/clients/{client}/site").user("A heron.") for client in ("acme", "bolt"))
    own = box.talk("/home/ann/blog").user("A heron.")
    for name in ("/home/ann/clients", "/home/ann/clients/", "clients", "ann/Clients"):
        assert ask.matching("heron", project=name) == {ours.id, theirs.id}, name
    with pytest.raises(NotFoundError):
        ask.result("heron", project="/home/ann/client")
    names = {hit.conversation.id: hit.project for hit in ask.result("heron").hits}
    assert names == {ours.id: "acme/site", theirs.id: "bolt/site", own.id: "blog"}
    assert " · acme/site · " in ask.text("heron")


def test_days_narrow_the_matches_without_changing_them(box, ask):
    early, late = box.talk(days_ago=20).user("A heron."), box.talk(days_ago=20).user("A heron.")
    first = late.now.astimezone().date()
    late.now += timedelta(days=10)
    last = late.user("The heron again.").now.astimezone().date()
    assert sorted(ask.result("heron", by_day=True).mention_days, key=len) == [{first}, {first, last}]
    assert ask.matching("heron", during=(first, first)) == {early.id, late.id}
    result = ask.result("heron", during=(last, last))
    assert (result.total, [each.text for hit in result.hits for each in hit.excerpts]) == (1, ["The heron again."])
