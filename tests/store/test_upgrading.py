"""Opening what an earlier release stored."""

import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from history_mcp import StoreError
from history_mcp.masking import Redactor
from history_mcp.store import schema
from tests.store.files import recall, run_sql
from tests.support import REPOSITORY, found, texts

STORED = "SELECT conversation, agent, number, time, body FROM messages WHERE number ORDER BY 1, 2, 3"

DIE_AFTER = """
import itertools, os, signal, sys
from history_mcp import History
from history_mcp.store import connection

real, seen = connection.sqlite3.connect, itertools.count(1)

def trace(statement):
    if sys.argv[1] in statement and next(seen) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

def connect(*arguments, **options):
    sql = real(*arguments, **options)
    sql.set_trace_callback(trace)
    return sql

connection.sqlite3.connect = connect
History().refresh()
"""


from_each_release = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture
def version():
    return 1


@pytest.fixture
def released(store_path, version):
    shutil.copy(REPOSITORY / f"fixtures/stores/format-{version}.sqlite3", store_path)
    return run_sql(store_path, STORED)


def as_an_older_parser(store_path):
    """It knew nothing of calls, and took a teammate's report for the person's words."""
    with closing(sqlite3.connect(store_path)) as sql, sql:
        sql.execute("UPDATE messages SET parser = 1, action = '', call = '', outcome = ''")
        sql.execute("UPDATE messages SET role = 'user', identity = identity + 1 WHERE role = 'recap'")
        sql.execute("UPDATE readings SET parser = 1, state_parser = 1")


def test_archived_messages_keep_number_and_text_and_get_their_calls(box, store_path, released):
    history = box.history()
    assert run_sql(store_path, STORED) == released
    ids = [each.conversation.id for each in history.recent(limit=50).conversations]
    messages = [message for name in ids for message in history.messages(name)]
    commands = [each for each in messages if each.tool == "Bash" and each.role == "call"]
    assert commands and all(each.action == "command" and each.outcome and each.call for each in commands)
    assert all(each.call in {call.call for call in commands} for each in messages if each.tool == "Bash")
    counter = run_sql(store_path, "SELECT max(id) FROM messages")
    history.refresh()
    assert run_sql(store_path, "SELECT max(id) FROM messages") == counter


def test_the_store_is_copied_first_and_its_old_index_goes(box, store_path, released):
    [(name,)] = run_sql(store_path, "SELECT value FROM meta WHERE key = 'id'")
    (old_index := box.index / f"{name}-whoosh-1").mkdir(parents=True)
    (old_index / "store").write_bytes(bytes(store_path.resolve()))
    box.history()
    (backup,) = (box.home / "backups").iterdir()
    assert run_sql(store_path, "PRAGMA user_version") == [(schema.FORMAT_VERSION,)]
    assert run_sql(backup, "PRAGMA user_version") == [(1,)] and run_sql(backup, STORED) == released
    assert run_sql(store_path, "PRAGMA integrity_check") == [("ok",)] and not old_index.exists()


@from_each_release
@pytest.mark.parametrize(
    ("statement", "count"),
    [
        ("randomblob", 1),  # within the copy
        ("ALTER TABLE", 7),
        ("CREATE TRIGGER", 1),
        ("PRAGMA application_id", 1),  # just before the commit
        ("DELETE FROM messages WHERE id", 9),  # within the upgrade of archived messages
        ("parent = 0", 2),
    ],
)
def test_a_kill_loses_nothing(box, store_path, released, version, statement, count):
    assert subprocess.run([sys.executable, "-c", DIE_AFTER, statement, str(count)]).returncode == -9
    has_columns = run_sql(store_path, "SELECT 1 FROM pragma_table_info('conversations') WHERE name = 'visited'")
    assert run_sql(store_path, "PRAGMA user_version") == [(schema.FORMAT_VERSION if has_columns else version,)]
    box.history()
    assert run_sql(store_path, STORED) == released
    assert run_sql(store_path, "SELECT 1 FROM messages WHERE role = 'call' AND action = ''") == []
    assert not list(box.home.rglob("*.part"))


def test_too_little_room_is_refused_with_how_much_is_needed(box, store_path, released, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=store_path.stat().st_size))
    with pytest.raises(StoreError, match="needs 1 MB of free space, and only 0 MB are free"):
        box.history()
    assert run_sql(store_path, "PRAGMA user_version") == [(1,)] and not (box.home / "backups").exists()


def test_a_branch_that_an_earlier_release_left_unmasked_is_masked(box, store_path):
    shutil.copy(REPOSITORY / "fixtures/stores/format-2.sqlite3", store_path)
    box.configure("secret_patterns = ['wren-[0-9]+']")
    rules = Redactor(["wren-[0-9]+"]).version
    run_sql(store_path, f"UPDATE messages SET redactor = {rules}, branch = iif(branch = '', '', 'wren-1')")
    run_sql(store_path, "UPDATE OR REPLACE branches SET branch = 'wren-1'")
    run_sql(store_path, f"INSERT OR REPLACE INTO meta VALUES ('masked_with', {rules})")
    assert {each.conversation.branch for each in box.history().recent(limit=50).conversations} == {"", "[redacted]"}


@from_each_release
@pytest.mark.parametrize("room", [0.3, 0.95, 1.02])
def test_a_full_disk_is_named_and_loses_nothing(box, store_path, released, room):
    limit = int(store_path.stat().st_size * room)
    done = box.run("index", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert done.returncode == 2 and "space" in done.stderr and done.stderr.count("\n") == 1
    assert run_sql(store_path, STORED) == released
    assert box.run("index").returncode == 0 and run_sql(store_path, STORED) == released
    assert len(list((box.home / "backups").iterdir())) == 1


def test_processes_that_start_together_migrate_once(box, store_path, released):
    running = [subprocess.Popen([*box.command, "index"], stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [each.wait() for each in running] == [0, 0, 0]
    assert run_sql(store_path, STORED) == released and len(list((box.home / "backups").iterdir())) == 1


@pytest.mark.parametrize("fate", ["stays", "moved", "came back", "has a shorter twin"])
def test_a_transcript_is_read_again_and_nothing_is_doubled(box, store_path, fate):
    talk = box.talk().user("heron").tool("Bash", {"command": "make"}, "Exit code 2", failed=True)
    talk.user('<teammate-message teammate_id="audit">\nThe kestrel job leaks.\n</teammate-message>').claude("noted")
    twin = box.talk(session=talk.id, folder="-elsewhere")
    if fate == "has a shorter twin":
        twin.append(talk.path.read_bytes())
    data = talk.user("stork").path.read_bytes()

    def stored():
        with box.history() as history:
            return [(m.number, m.role, m.action, m.outcome, m.text) for m in history.messages(talk.id)]

    fresh = stored()
    if fate in ("moved", "came back"):
        talk.path.unlink()
    if fate == "came back":
        stored()
    as_an_older_parser(store_path)
    if fate in ("moved", "came back"):
        (twin if fate == "moved" else talk).append(data)
    assert stored() == fresh and fresh[1][:4] == (2, "call", "command", "failed")


def test_a_time_in_the_future_is_mended(box, store_path):
    future = {"timestamp": "2099-01-01T00:00:00.000Z"}
    first = box.talk("/work/clock", days_ago=30).user("heron", **future).user("right again")
    last = box.talk("/work/clock", days_ago=20).user("right so far").user("heron", **future)
    archived = box.talk("/work/clock", days_ago=10).user("right then").user("heron")
    recall(box, box.talk("/work/clock"), "typed on a wrong clock", days_ago=-9000)
    box.history().close()
    archived.path.unlink()
    as_an_older_parser(store_path)
    key = f"(SELECT key FROM conversations WHERE id = '{archived.id}')"
    run_sql(store_path, f"UPDATE messages SET time = 4070908800000 WHERE number = 2 AND conversation = {key}")
    history = box.history()
    listed = [each.conversation for each in history.recent().conversations]
    assert [each.id for each in listed[1:]] == [archived.id, last.id, first.id]
    assert listed[0].ended < datetime.now(UTC) + timedelta(minutes=1)
    assert found(history, "heron", since="1d") == [] and texts(history, first) == ["heron", "right again"]
