import json
import random
import shutil
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from history_mcp.features.pool import outbox
from history_mcp.features.pool.admin import Admin
from history_mcp.features.pool.schema import PoolError
from history_mcp.library import forgetting
from history_mcp.store.rescue import set_aside_and_rescue
from tests.support import found, texts, wait_until


def forget(home, talk):
    with home.open() as history:
        forgetting.forget(history._pipeline, [talk.id])


def replace_store(home, copy=None):
    for path in home.home.glob("history.sqlite3*"):
        path.unlink()
    if copy:
        shutil.copy(copy, home.home / "history.sqlite3")


def test_two_homes_push_and_the_database_is_killed_midway(site, laptop, desktop, monkeypatch):
    monkeypatch.setattr(outbox, "_MESSAGES_A_STEP", 15)
    said = []
    for home in (laptop, desktop):
        for number in range(10):
            talk = home.talk()
            for turn in range(30):
                said.append(f"{home.pool['machine']} heron {number} {turn}")
                talk.user(said[-1])
    shared = laptop.talk().user("on both machines")
    desktop.copy(shared)
    pushers = [home.pusher(home.open()) for home in (laptop, desktop)]
    midway, errors = threading.Barrier(3, timeout=60), []

    def push(pusher):
        try:
            for step, _ in enumerate(pusher.push()):
                if step == 4:
                    midway.wait()
        except PoolError as error:
            errors.append(str(error))

    # Each is stopped within a transaction whose messages are written but not committed.
    with closing(site.connect()) as blocker:
        threads = [threading.Thread(target=push, args=(pusher,)) for pusher in pushers]
        for thread in threads:
            thread.start()
        wait_until(lambda: midway.n_waiting == 2)
        blocker.execute("BEGIN; LOCK claims IN SHARE MODE")
        midway.wait()
        wait_until(lambda: site.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == [(2,)])
        site.cluster.kill()
    for thread in threads:
        thread.join()
    assert len(errors) == 2 and all("cannot be reached" in error for error in errors)
    site.cluster.start()
    assert 0 < len(site.bodies()) < len(said)
    for pusher in pushers:
        list(pusher.push())
    assert site.bodies() == sorted([*said, "on both machines"])
    result = laptop.reader().search("heron")
    assert sum(hit.matches for hit in result.hits) == len(said)
    assert {hit.conversation.machine for hit in result.hits} == {"laptop", "desktop"}
    assert laptop.push() == desktop.push() == 0


def test_processes_that_push_one_store_at_once_double_nothing(site, laptop, monkeypatch):
    monkeypatch.setattr(outbox, "_MESSAGES_A_STEP", 5)
    talk = laptop.talk()
    for number in range(60):
        talk.user(f"{number:02}")
    history = laptop.open()
    threads = [threading.Thread(target=list, args=(laptop.pusher(history).push(),)) for _ in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert site.bodies() == texts(laptop.reader(), talk) == [f"{number:02}" for number in range(60)]


def test_one_conversation_carried_on_differently_on_two_machines(laptop, desktop):
    talk = laptop.talk().user("shared").claude("reply")
    desktop.copy(talk).user("desktop 1").claude("desktop 2").user("desktop 3")
    talk.user("laptop 1").claude("laptop 2")
    assert (laptop.push(), desktop.push()) == (4, 3)
    reader = laptop.reader()
    assert texts(reader, talk) == ["shared", "reply", "laptop 1", "laptop 2", "desktop 1", "desktop 2", "desktop 3"]
    assert [message.number for message in reader.messages(talk.id)] == [*range(1, 8)]
    assert (reader.recent().total, reader.conversation(talk.id).machine) == (1, "desktop")


@pytest.mark.parametrize("goes_on", [[], ["desktop 1"]])
def test_a_message_that_another_machine_lacked_takes_its_place_in_the_middle(laptop, desktop, goes_on):
    talk = laptop.talk().user("one").claude("two").user("three").claude("four")
    twin, lines = desktop.copy(talk), talk.path.read_bytes().splitlines(keepends=True)
    twin.path.write_bytes(b"".join([lines[0], *lines[2:]]))
    for text in goes_on:
        twin.user(text)
    desktop.push(), laptop.push()
    said = ["one", "two", "three", "four", *goes_on]
    assert [(each.number, each.text) for each in laptop.reader().messages(talk.id)] == list(enumerate(said, 1))


@pytest.mark.parametrize("seed", range(3))
def test_copies_with_any_gaps_merge_into_one_thread_in_order(site, laptop, desktop, seed):
    rng, talk, said = random.Random(seed), laptop.talk(), [f"turn {number:02}" for number in range(12)]
    for text in said:
        talk.user(text)
    lines, twin = talk.path.read_bytes().splitlines(keepends=True), desktop.copy(talk)
    for home, path, size in [(laptop, talk.path, 5), (desktop, twin.path, 7), (laptop, talk.path, 9)]:
        path.write_bytes(b"".join(lines[index] for index in sorted(rng.sample(range(12), size))))
        home.push()
        assert site.sql("SELECT count(*) = count(DISTINCT number) FROM messages") == [(True,)]
        assert set(texts(home.open(), talk)) <= set(site.bodies())
    twin.path.write_bytes(b"".join(lines))
    desktop.push()
    assert texts(laptop.reader(), talk) == texts(desktop.open(), talk) and site.bodies() == said


def test_what_one_machine_drops_stays_while_another_holds_it(site, laptop, desktop):
    talk = laptop.talk().user("shared")
    twin = desktop.copy(talk)
    for home, path, left in ((laptop, talk.path, ["shared"]), (desktop, twin.path, [])):
        home.set("archive = false")
        laptop.push(), desktop.push()
        path.unlink()
        home.push()
        assert site.bodies() == left


def test_rewrites_titles_and_archiving_follow(laptop):
    talk = laptop.talk().user("heron").title("First title").user("mistaken zebra").user("egret")
    laptop.push()
    reader = laptop.reader()
    talk.path.write_bytes(talk.path.read_bytes().replace(b"mistaken zebra", b"corrected"))
    talk.title("Second title")
    laptop.push(), reader.refresh()
    assert texts(reader, talk) == ["heron", "corrected", "egret"]
    assert found(reader, "zebra") == [] and found(reader, "heron") == [talk.id]
    talk.path.unlink()
    laptop.push(), reader.refresh()
    assert (reader.conversation(talk.id).title, reader.conversation(talk.id).archived) == ("Second title", True)


@pytest.mark.parametrize("how", ["backup", "file copy", "lost"])
def test_a_store_that_is_behind_the_pool_loses_and_doubles_nothing(site, laptop, how):
    live, old = laptop.talk().user("live 1"), laptop.talk().user("old 1")
    laptop.push()
    copy = None if how == "lost" else laptop.root / "copy.sqlite3"
    if how == "backup":
        assert laptop.run("backup", copy).returncode == 0
    elif how == "file copy":
        shutil.copy(laptop.home / "history.sqlite3", copy)
    live.user("live 2"), old.user("old 2")
    later = laptop.talk().user("later")
    laptop.push()
    old.path.unlink(), later.path.unlink()
    laptop.push()
    replace_store(laptop, copy)
    for number in range(3, 9):  # so that its counters pass the old ones
        live.user(f"live {number}")
    assert laptop.push() == 6
    assert site.bodies() == ["later", *(f"live {number}" for number in range(1, 9)), "old 1", "old 2"]
    laptop.set("secret_patterns = ['live 1']")
    laptop.push()
    assert "live 1" not in site.dump() and len(texts(laptop.reader(), live)) == 8


def test_a_rescue_that_loses_conversations_doubles_and_leaks_nothing(site, laptop):
    laptop.set(exclude_projects="diary")
    talks = laptop.talk().user("heron"), laptop.talk("/work/diary").user("private")
    laptop.push()
    for talk in talks:
        talk.path.unlink()
    store = laptop.settings().store_path
    with closing(sqlite3.connect(store)) as sql, sql:
        sql.execute("DELETE FROM conversations")
    set_aside_and_rescue(store)
    assert laptop.push() == 0 and laptop.open().recent().total == 2
    assert site.bodies() == ["heron"]


def test_a_new_store_that_masks_more_replaces_the_old_text(site, laptop):
    talk = laptop.talk().user("the word is xenopusqq").claude("noted")
    laptop.push()
    replace_store(laptop)
    laptop.set("secret_patterns = ['xenopusqq']")
    laptop.push()
    assert "xenopusqq" not in site.dump()
    assert [text[:5] for text in texts(laptop.reader(), talk)] == ["the w", "noted"]


@pytest.mark.parametrize("prompts_first", [False, True])
def test_bare_prompts_do_not_double_a_transcript(site, laptop, desktop, prompts_first):
    talk = laptop.talk().user("heron").claude("reply")
    desktop.projects.mkdir(parents=True)
    prompt = {
        "display": "heron",
        "timestamp": talk.now.timestamp() * 1000 - 5000,
        "project": talk.cwd,
        "sessionId": talk.id,
    }
    (desktop.claude / "history.jsonl").write_text(json.dumps(prompt) + "\n")
    for home in (desktop, laptop) if prompts_first else (laptop, desktop):
        home.push()
    assert desktop.open().conversation(talk.id).prompts_only
    assert site.bodies() == ["heron", "reply"] and not laptop.reader().conversation(talk.id).prompts_only


def test_forgetting_reaches_the_copy_of_another_machine_and_keeps_it_out(site, laptop, desktop):
    talk = laptop.talk("/work/xenopus").user("xenopus plan").tool("Edit", {"file_path": "/xenopus.py"}, "ok")
    twin, other = desktop.copy(talk).user("more xenopus"), laptop.talk().user("heron")
    laptop.push(), desktop.push()
    reader = desktop.reader()
    assert found(reader, "xenopus") == [talk.id]
    done = laptop.run("forget", talk.id, "--yes")
    assert done.returncode == 0 and "also out of the pool" in done.stdout
    twin.user("yet more xenopus")
    desktop.push(), reader.refresh()
    assert "xenopus" not in site.dump() and talk.id not in site.dump()
    assert [each.conversation.id for each in reader.recent().conversations] == [other.id]
    assert laptop.run("forget", "--undo", talk.id).returncode == 0
    twin.user("at last")
    laptop.push(), desktop.push()
    assert site.bodies().count("xenopus plan") == site.bodies().count("more xenopus") == 1


def test_forgetting_in_an_outage_says_so_and_follows_later(site, laptop):
    talk = laptop.talk().user("xenopus")
    laptop.push()
    site.cluster.kill()
    done = laptop.run("forget", talk.id, "--yes")
    site.cluster.start()
    assert done.returncode == 2 and "still in the pool" in done.stderr and site.bodies() == ["xenopus"]
    assert "changes not yet pushed" in laptop.run("status").stdout
    laptop.push()
    assert site.bodies() == []


def test_forgetting_what_only_the_pool_has(site, laptop, desktop):
    talk = desktop.talk().user("xenopus")
    desktop.push()
    assert "--yes" in laptop.run("pool", "forget", talk.id[:8]).stderr and site.bodies()
    assert laptop.run("pool", "forget", talk.id[:8], "--yes").returncode == 0
    talk.user("again")
    desktop.push()
    assert site.bodies() == []
    assert laptop.run("forget", "--undo", talk.id).returncode == 0
    laptop.push(), desktop.push()
    assert site.bodies() == ["again", "xenopus"]


@pytest.mark.parametrize("how", ["excluded", "deleted", "removed"])
def test_labels_leave_with_the_messages_that_they_quote(site, laptop, desktop, how):
    talk = desktop.talk().user("heron").user("egret")
    desktop.push()
    twin = laptop.copy(talk).user("private xenopus").title("On xenopus")
    laptop.push()
    if how == "removed":
        Admin(laptop.database()).remove_machine("laptop", "default")
    elif how == "excluded":
        laptop.set(exclude_projects="shop"), laptop.push()
    else:
        laptop.set("archive = false"), twin.path.unlink(), laptop.push()
    assert "xenopus" not in site.dump()
    assert site.sql("SELECT machine, title, last_prompt FROM conversations") == [("desktop", "heron", "egret")]
    assert desktop.push() == 0


def test_two_homes_under_one_machines_name_lose_nothing(site):
    first, second = site.home("host", folder="first"), site.home("host", folder="second")
    talk = first.talk().user("shared")
    twin = second.copy(talk).user("in the second")
    talk.user("in the first")  # with the same number and time
    first.push(), second.push()
    assert site.bodies() == ["in the first", "in the second", "shared"]
    assert [(each.name, each.messages) for each in Admin(first.database()).machines()] == [("host", 3)]
    second.set("archive = false"), twin.path.unlink(), second.push()
    assert site.bodies() == ["in the first", "shared"]


def test_projects_go_to_their_tenants_or_nowhere_and_move_with_the_settings(site, laptop):
    for project in ("shop", "billing", "diary", "secret"):
        laptop.talk(f"/work/{project}").user(project)
    laptop.set("exclude_projects = ['secret']", exclude_projects="diary", tenant_projects={"money": ["billing"]})
    laptop.push()
    placed = "SELECT tenant, body FROM messages ORDER BY 2"
    assert site.sql(placed) == [("money", "billing"), ("default", "shop")]
    assert "diary" not in site.dump() and "secret" not in site.dump()
    laptop.set("exclude_projects = ['secret']", exclude_projects="shop", tenant_projects={})
    laptop.push()
    assert site.sql(placed) == [("default", "billing"), ("default", "diary")]


def test_a_link_can_withdraw_a_project_but_not_move_it(site, laptop):
    for project in ("a1", "b2"):
        (laptop.root / project).mkdir()
        laptop.talk(str(laptop.root / project)).user(project)
    laptop.set(exclude_projects=f"{laptop.root}/diary", tenant_projects={"money": [f"{laptop.root}/billing"]})
    laptop.push()
    (laptop.root / "diary").symlink_to("a1"), (laptop.root / "billing").symlink_to("b2")
    time.sleep(1)  # links are looked at once a second
    laptop.push()
    assert site.sql("SELECT tenant, body FROM messages") == [("default", "b2")]


def test_an_excluded_project_keeps_all_that_is_its_own(site, laptop):
    laptop.set(exclude_projects="diary")
    laptop.talk("", folder="-work-diary").user("xenopus with no cwd")
    (notes := laptop.projects / "-work-diary" / "memory").mkdir()
    (notes / "plan.md").write_text("xenopus in Claude's own note\n")
    for name, text in (("diary", "xenopus in a document"), ("handbook", "heron")):
        (folder := laptop.root / name).mkdir()
        (folder / "page.md").write_text(text)
        laptop.run("ingest", folder)
    assert laptop.run("push").returncode == 0
    assert laptop.run("recall", "xenopus").stdout.count("xenopus in") == 2
    assert "heron" in site.bodies() and "xenopus" not in site.dump()
    laptop.set(push_memory=False)
    laptop.run("push")
    assert site.bodies() == []


def test_removing_a_machine(site, laptop, desktop):
    desktop.copy(laptop.talk().user("shared"))
    desktop.talk().user("its own")
    desktop.push(), laptop.push()
    assert "--yes" in laptop.run("pool", "remove", "desktop").stderr and len(site.bodies()) == 2
    assert laptop.run("pool", "remove", "desktop", "--yes").returncode == 0
    assert site.bodies() == ["shared"]
    assert [(each.name, each.messages) for each in Admin(laptop.database()).machines()] == [("laptop", 1)]
    assert [each.conversation.machine for each in laptop.reader().recent().conversations] == ["laptop"]
    assert desktop.push() == 1


def test_the_watcher_pushes_and_rides_out_an_outage(site, laptop, desktop):
    reader = desktop.reader()
    talk = laptop.talk().user("before")
    history = laptop.open()
    history.watch()
    wait_until(lambda: site.bodies() == ["before"])
    site.cluster.kill()
    talk.user("during")
    wait_until(lambda: found(history, "during") == [talk.id])
    with pytest.raises(PoolError, match=r"cannot be reached \(Connection refused\)"):
        reader.refresh()
    site.cluster.start()
    wait_until(lambda: site.bodies() == ["before", "during"])
    talk.path.unlink()
    wait_until(lambda: reader.refresh() or reader.conversation(talk.id).archived)


def test_a_pool_that_was_emptied_is_filled_again(site, laptop):
    talk = laptop.talk().user("heron")
    laptop.push()
    reader = laptop.reader()
    site.sql("DROP SCHEMA history_mcp CASCADE")
    assert laptop.push() == 1
    reader.refresh()
    assert found(reader, "heron") == [talk.id]


def test_two_accounts_on_one_machine_neither_push_nor_read_each_others(site, laptop, desktop):
    private, work = laptop.talk().user("private heron"), laptop.talk().user("work heron")
    folder = laptop.root / "work-account"
    (folder / "projects/-work-shop").mkdir(parents=True)
    work.path = work.path.rename(folder / "projects/-work-shop" / work.path.name)
    at_work = {"CLAUDE_CONFIG_DIR": str(folder)}
    assert laptop.run("index", env=at_work).returncode == 0
    laptop.push()
    assert site.bodies() == ["private heron"]
    for turn in ("first", "second"):  # each account carries on where the other has passed over its messages
        work.user(turn)
        assert laptop.run("index", env=at_work).returncode == laptop.push() == 0
        assert laptop.run("push", env=at_work).returncode == 0
    assert site.bodies() == ["first", "private heron", "second", "work heron"]
    assert found(laptop.reader(), "heron") == [private.id]
    assert set(found(desktop.reader(), "heron")) == {private.id, work.id}


def test_work_in_an_excluded_folder_keeps_a_conversation_out(site, laptop):
    laptop.set(exclude_projects="diary")
    talk = laptop.talk().user("heron")
    laptop.push()
    talk.user("xenopus", cwd="/work/diary")
    laptop.push()
    assert site.bodies() == []


def test_doctor_reports_a_pool_that_is_down(site, laptop):
    assert "answers" in laptop.run("doctor").stdout
    site.cluster.kill()
    report = json.loads(laptop.run("doctor", "--json").stdout)
    assert not report["healthy"] and "cannot be reached" in json.dumps(report)
