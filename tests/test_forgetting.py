import shutil
import subprocess

import pytest

from history_mcp.indexer import sync
from tests.support import found, wait_until

HUSH = "hushwordq"


def remaining(box):
    return {each.conversation.id for each in box.history().recent().conversations}


def test_the_text_leaves_every_file_of_ours(box):
    gone = box.talk().user(f"about {HUSH}").claude(HUSH).title(f"The {HUSH} plan")
    gone.tool("Edit", {"file_path": f"/work/{HUSH}.py"}, "ok")
    gone.subagent().user(HUSH).claude(HUSH)
    summary = {"type": "summary", "summary": f"On {HUSH}", "leafUuid": gone.last_uuid}
    kept = box.talk().append(summary).user("heron")
    box.history(index=box.index / "idle").close()
    held = box.history(index=box.index / "held")
    held.watch()
    box.history().close()
    for place in ((), (box.home / "chosen.db",)):
        assert box.run("backup", *place).returncode == 0
    assert HUSH.encode() in box.stored_bytes()

    done = box.run("forget", gone.id[:8], "--yes")
    assert done.returncode == 0, done.stderr
    assert HUSH.encode() not in box.stored_bytes()
    assert found(held, "heron") == found(box.history(index=box.index / "idle"), "heron") == [kept.id]


def test_it_stays_out_until_undone(box):
    gone = box.talk().user(HUSH)
    summary = {"type": "summary", "summary": f"On {HUSH}", "leafUuid": gone.last_uuid}
    holder = box.talk().append(summary).user("heron")
    box.run("forget", gone.id, "--yes")
    gone.user(f"more {HUSH}")
    gone.subagent().user(HUSH)
    holder.path.write_bytes(holder.path.read_bytes().replace(b"heron", b"stork"))
    box.history().refresh(rebuild=True)
    assert HUSH.encode() not in box.stored_bytes()
    assert box.run("forget", "--list").stdout.split() == [gone.id]

    assert "1 conversation read again" in box.run("forget", "--undo", gone.id[:8]).stdout
    conversation = box.history().conversation(gone.id)
    assert (conversation.message_count, conversation.title, conversation.project) == (2, f"On {HUSH}", gone.cwd)


def test_it_stays_out_when_the_store_is_ruined(box):
    gone = box.talk().user(HUSH)
    box.run("forget", gone.id, "--yes")
    (box.home / "history.sqlite3").write_bytes(b"ruined" * 1000)
    assert remaining(box) == set()


@pytest.mark.parametrize(
    ("arguments", "left"),
    [
        (["--project", "shop"], {"blog", "archived"}),
        (["--before", "30d"], {"shop", "archived"}),
        (["--since", "30d"], {"blog"}),
        (["--archived"], {"shop", "blog"}),
        (["--project", "blog", "--until", "30d"], {"shop", "archived"}),
    ],
)
def test_by_project_date_or_archive(box, arguments, left):
    talks = {
        "shop": box.talk("/work/shop").user("one"),
        "blog": box.talk("/work/blog", days_ago=90).user("two"),
        "archived": box.talk("/work/blog").user("three"),
    }
    box.history().close()
    talks["archived"].path.unlink()
    assert box.run("forget", *arguments, "--yes").returncode == 0
    assert remaining(box) == {talks[name].id for name in left}


def test_undo_by_project(box):
    shop, blog = box.talk("/work/shop").user("one"), box.talk("/work/workshop").user("two")
    box.run("forget", shop.id, blog.id, "--yes")
    box.run("forget", "--undo", "--project", "shop")
    assert remaining(box) == {shop.id}


@pytest.mark.parametrize(("answer", "status"), [("", 2), ("\n", 1), ("no\n", 1), ("Y\n", 0)])
def test_it_shows_the_plan_and_asks(box, answer, status):
    talk = box.talk().user("heron plans")
    done = box.run("forget", talk.id, input=answer)
    assert done.returncode == status
    assert "heron plans" in done.stdout
    assert remaining(box) == ({talk.id} if status else set())


@pytest.mark.parametrize("arguments", [[], [""], ["--project", ""], ["--before", " "], ["ffffffff"], ["--undo"]])
def test_a_slip_forgets_nothing(box, arguments):
    talk = box.talk().user("heron")
    done = box.run("forget", *arguments, "--yes")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert remaining(box) == {talk.id}


def test_resumed_copies_are_named(box):
    first = box.talk(days_ago=5).user("heron")
    copy = box.talk().append(first.path.read_bytes()).user("stork")
    assert copy.id in box.run("forget", first.id, "--yes").stdout.partition("hold copies")[2]
    assert found(box.history(), "heron") == [copy.id]


def test_beside_a_watching_process_and_twice(box):
    gone = box.talk().user(HUSH)
    history = box.history(refresh=False)
    with subprocess.Popen([*box.command, "watch"], stdout=subprocess.DEVNULL) as watcher:
        try:
            wait_until(lambda: found(history, HUSH))
            assert [box.run("forget", gone.id, "--yes").returncode for _ in range(2)] == [0, 0]
            assert found(history, HUSH) == []
            assert HUSH.encode() not in box.stored_bytes()
        finally:
            watcher.kill()


def test_a_plan_takes_in_what_a_server_has_yet_to_archive(box, monkeypatch):
    monkeypatch.setattr(sync, "GRACE_SECONDS", 600)
    gone, history = box.talk().user(HUSH), box.history()
    history.watch()
    assert history.catch_up(timeout=None)
    gone.path.unlink()
    assert box.run("forget", "--archived", "--yes").returncode == 0
    assert found(history, HUSH) == []


def test_the_index_of_a_deleted_store_goes_but_another_stores_stays(box):
    gone = box.talk().user(HUSH)
    box.history().close()
    other = box.history(home=box.root / "other", roots=[box.root / "nowhere"]).status().index
    shutil.rmtree(box.home)
    assert box.run("forget", gone.id, "--yes").returncode == 0
    assert HUSH.encode() not in box.stored_bytes()
    assert other.is_dir()


@pytest.mark.parametrize("summary_first", [False, True])
def test_a_summary_of_what_was_said_after_the_forgetting_stays_out(box, summary_first):
    gone = box.talk().user(HUSH)
    box.run("forget", gone.id, "--yes")
    later = gone.record("user", message={"role": "user", "content": f"more {HUSH}"})
    summary = {"type": "summary", "summary": f"On {HUSH}", "leafUuid": later["uuid"]}
    holder = box.talk()
    steps = [lambda: gone.append(later), lambda: holder.append(summary).user("heron")]
    for step in reversed(steps) if summary_first else steps:
        step()
        box.history().close()
    assert HUSH.encode() not in box.stored_bytes() and remaining(box) == {holder.id}
    box.run("forget", "--undo", gone.id)
    assert box.history().conversation(gone.id).title == f"On {HUSH}"
