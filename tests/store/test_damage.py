"""A damaged store, and the log that could damage one."""

import random
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from history_mcp.core.model import Entry, Role
from history_mcp.store import Store, connection
from history_mcp.store.rescue import set_aside_and_rescue
from tests.store.files import archived_talks, run_sql
from tests.support import REPOSITORY, found, put, texts

KEPT = (
    "SELECT id, conversation, agent, number, role, time, identity, body FROM messages WHERE number ORDER BY id",
    "SELECT key, id, project, forgotten, archived FROM conversations ORDER BY key",
    "SELECT * FROM file_uses ORDER BY 1, 2",
    "SELECT * FROM threads ORDER BY 1, 2",
    "SELECT * FROM titles ORDER BY 1",
    "SELECT * FROM chains ORDER BY 1",
)


def overwrite(path, start, data):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(data)


def test_a_ruined_store_is_set_aside_and_the_cause_is_shown(box, store_path):
    talk = box.talk().user("heron")
    store_path.write_bytes(ruin := b"\x07garbage" * 1000)
    history = box.history()
    (aside,) = box.home.glob("*damaged*.sqlite3")
    assert aside.read_bytes() == ruin
    assert found(history, "heron") == [talk.id]
    assert aside.name in " ".join(history.search("heron").notices)
    assert aside.name in " ".join(history.status().notices)


def test_a_garbled_schema_is_damage_like_any_other(box, store_path):
    (talk,) = archived_talks(box)
    store_path.write_bytes(store_path.read_bytes().replace(b"CREATE TABLE branches", b"CREATE \xa5ABLE branches"))
    assert found(box.history(), "heron0") == [talk.id]
    assert list(box.home.glob("*damaged*.sqlite3"))


@pytest.mark.parametrize("harm", ["a page", "the end"])
def test_the_archive_is_rescued_from_a_partly_damaged_store(box, store_path, harm):
    archived_talks(box, 60)
    data = bytearray(store_path.read_bytes())
    page = data.index(b"heron30 " + b"and so on " * 30) // 4096 * 4096
    if harm == "a page":
        data[page : page + 4096] = b"\xff" * 4096
    else:
        del data[-3 * 4096 :]
    store_path.write_bytes(data)
    history = box.history(refresh=False)
    history.refresh(rebuild=True)
    assert 55 <= history.recent().total < 60
    assert history.recent().conversations[0].conversation.archived
    (aside,) = box.home.glob("*damaged*.sqlite3")
    assert aside.read_bytes()[page : page + 4096] == data[page : page + 4096]


def test_damage_met_by_a_reader_is_mended_in_the_same_call(box, store_path):
    archived_talks(box, 60)
    data = bytearray(store_path.read_bytes())
    page = run_sql(store_path, "SELECT rootpage FROM sqlite_master WHERE name = 'conversations'")[0][0] - 1
    data[page * 4096 : (page + 1) * 4096] = b"\xff" * 4096
    store_path.write_bytes(data)
    history = box.history(refresh=False)
    assert history.recent().total == 60
    assert "damaged" in " ".join(history.notices())


def test_damage_met_by_status_is_reported_not_raised(box, store_path):
    archived_talks(box)
    [(page,)] = run_sql(store_path, "SELECT rootpage FROM sqlite_master WHERE name = 'readings'")
    with store_path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    assert "set aside" in " ".join(box.history(refresh=False).status().notices)


@pytest.mark.parametrize("zeroed", [16, 100, 512, 4096])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_zeroed_header_costs_nothing(box, store_path, version, zeroed):
    shutil.copy(REPOSITORY / f"fixtures/stores/format-{version}.sqlite3", store_path)
    before = [run_sql(store_path, query) for query in KEPT]
    overwrite(store_path, 0, bytes(zeroed))
    Store(store_path).close()
    assert [run_sql(store_path, query) for query in KEPT] == before and all(before)


def test_long_messages_and_pull_requests_outlive_the_schema_and_every_root_page(box, store_path):
    talks = [box.talk().user(f"heron {n} " + "é and so on " * n * 97) for n in range(40)]
    link = {"type": "pr-link", "sessionId": talks[0].id, "prNumber": 7, "prUrl": "https://github.com/a/b/pull/7"}
    talks[0].append(link)
    with box.history() as history:
        said = [texts(history, talk) for talk in talks]
    shutil.rmtree(box.projects)
    data = store_path.read_bytes()
    for start in range(0, len(data), 4096):
        if not start or data[start] == 5 or b"CREATE TABLE" in data[start : start + 4096]:  # 5 is a table's inner page
            overwrite(store_path, start, bytes(4096))
    history = box.history()
    assert [texts(history, talk) for talk in talks] == said
    assert [each.number for each in history.conversation(talks[0].id).pull_requests] == [7]


def test_parts_tokens_files_and_folders_outlive_the_header(box, store_path):
    talk = box.talk().user("heron").user("stork", cwd="/work/other")
    message = {"id": "m1", "model": "claude", "content": "ok", "usage": {"input_tokens": 3, "output_tokens": 500}}
    talk.append(talk.record("assistant", message=message))
    edit = {"filePath": "/work/shop/a.py", "oldString": "one", "newString": "two", "originalFile": "line one\n"}
    talk.tool(
        "Edit", {"file_path": edit["filePath"], "old_string": "one", "new_string": "two"}, "ok", toolUseResult=edit
    )
    box.history().close()
    queries = [
        *(f"SELECT * FROM {table}" for table in ("usage", "file_contents", "file_evidence")),
        "SELECT id, parts FROM messages WHERE parts NOTNULL",
        "SELECT visited, config_folders FROM conversations",
    ]
    before = [run_sql(store_path, query) for query in queries]
    assert box.run("backup", backup := box.root / "saved").returncode == 0
    overwrite(store_path, 0, bytes(4096))
    Store(store_path).close()
    assert [run_sql(store_path, query) for query in queries] == before and all(before)

    shutil.rmtree(box.home), talk.path.unlink()
    assert box.run("restore", backup).returncode == 0
    assert [run_sql(store_path, query) for query in queries] == before


def test_a_store_is_set_aside_only_once_others_have_closed_it(store_path, monkeypatch):
    """As on Windows, which refuses to rename a file that is open."""

    def replace(path, target, real=Path.replace):
        if any(file.path == str(path) for file in psutil.Process().open_files()):
            raise PermissionError(13, "in use")
        return real(path, target)

    def use_now_and_then():
        while other.id == first_id:
            time.sleep(0.05)

    with closing(Store(store_path)) as store, closing(Store(store_path)) as other:
        put(other, "kept", [Entry(Role.USER, "heron", 1, "a")])
        first_id = store.id
        monkeypatch.setattr(Path, "replace", replace)
        (user := threading.Thread(target=use_now_and_then, daemon=True)).start()
        store.database.mark_damaged()
        assert store.id != first_id
        user.join()
        assert [each.id for each in other.storage.conversations().values()] == ["kept"]


def test_a_rescue_that_was_killed_between_its_renames_is_finished(box, store_path):
    (talk,) = archived_talks(box)
    store_path.rename(store_path.with_suffix(".rescued"))
    store_path.with_suffix(".rescuing").touch()
    assert found(box.history(), "heron0") == [talk.id] and not list(box.home.glob("*.rescu*"))


def test_what_only_the_log_holds_is_rescued_and_what_it_removed_is_not(box, store_path, tmp_path):
    with closing(Store(store_path)) as store:
        put(store, "old", [Entry(Role.USER, "heron", 1, "a")])
    with closing(Store(store_path)) as store:
        put(store, "old")
        put(store, "new", [Entry(Role.USER, "stork", 1, "b")])
        for suffix in ("", "-wal"):
            shutil.copy(f"{store_path}{suffix}", tmp_path / f"copy.sqlite3{suffix}")
    overwrite(tmp_path / "copy.sqlite3", 0, bytes(100))
    set_aside_and_rescue(tmp_path / "copy.sqlite3")
    assert run_sql(tmp_path / "copy.sqlite3", "SELECT body FROM messages") == [("stork",)]


@pytest.mark.parametrize("seed", range(12))
def test_random_damage_costs_only_what_it_touches(store_path, seed):
    rng = random.Random(seed)
    shutil.copy(REPOSITORY / "fixtures/stores/format-2.sqlite3", store_path)
    bodies = {body for (body,) in run_sql(store_path, "SELECT body FROM messages WHERE number")}
    for _ in range(30):
        overwrite(store_path, rng.randrange(store_path.stat().st_size), rng.randbytes(rng.choice([1, 4, 40])))
    set_aside_and_rescue(store_path)
    assert run_sql(store_path, "PRAGMA integrity_check") == [("ok",)]
    assert len(bodies & {body for (body,) in run_sql(store_path, "SELECT body FROM messages")}) > len(bodies) * 0.6


def test_no_checkpoint_runs_beside_a_writer(store_path, monkeypatch):
    """That is when an older SQLite can lose a commit."""
    with closing(Store(store_path)) as store, closing(sqlite3.connect(store_path, isolation_level=None)) as writer:
        with store.database.connection() as sql:
            assert sql.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
        put(store, "first", [Entry(Role.USER, "heron", 1, "a")])
        monkeypatch.setattr(connection, "LONGEST_LOG_BYTES", 1)
        size = store_path.stat().st_size
        put(store, "large", [Entry(Role.USER, "stork " * 50_000, 1, "b")])
        assert store_path.stat().st_size > size + 250_000

        monkeypatch.undo()
        size = store_path.stat().st_size
        put(store, "larger", [Entry(Role.USER, "crane " * 50_000, 1, "c")])
        monkeypatch.setattr(connection, "LONGEST_LOG_BYTES", 1)
        writer.execute("BEGIN IMMEDIATE")
        checkpoint = threading.Thread(target=connection.checkpoint_if_due, args=(store_path,))
        checkpoint.start()
        checkpoint.join(0.3)
        assert store_path.stat().st_size == size
        writer.execute("COMMIT")
        checkpoint.join()
        assert store_path.stat().st_size > size
