import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from history_mcp.app import read_settings
from tests.support import wait_until


@pytest.fixture
def talk(box, stand_ins):
    return box.talk().user("Is the walrus cache worth keeping?")


def doctor(box, *arguments, **options):
    """The findings that are not ok, by check, once what holds for every report is checked."""
    done = box.run("doctor", "--json", *arguments, **options)
    report = json.loads(done.stdout)
    findings = [finding for finding in report["findings"] if finding["level"] != "ok"]
    assert all(finding["fix"] for finding in findings)
    healthy = all(finding["level"] == "note" for finding in findings)
    assert (report["healthy"], done.returncode) == (healthy, 0 if healthy else 1)
    return {finding["check"]: finding for finding in findings if finding["check"] not in ("claude code", "service")}


def test_a_healthy_installation(box, talk):
    talk.subagent().user("Look at the cache.")
    box.talk().append({"type": "file-history-snapshot"})
    assert doctor(box) == {}
    done = box.run("health")
    assert done.returncode == 0
    for part in ("3 files", "1 of subagents", "1 conversation,", "comes of 1 file", "integrity", "No problems"):
        assert part in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize("table", read_settings().known_tables)
def test_a_mistake_in_an_unused_table_is_a_problem(box, talk, table):
    box.configure(f"[{table}]\nzebra = 1")
    assert f"[{table}]: there is no setting 'zebra'" in doctor(box)["settings"]["message"]


def test_no_history_and_a_missing_root(box, stand_ins):
    assert str(box.projects) in doctor(box)["roots"]["message"]
    box.talk().user("Hello.")
    assert "unplugged" in doctor(box, "--root", box.projects, "--root", box.root / "unplugged")["roots"]["message"]


def test_damaged_records_are_a_note_with_their_places_but_not_their_text(box, talk):
    talk.append(b'{"type": "user", "message": {"content": "private wor\n').user("And after it.")
    found = doctor(box)["records"]
    assert (found["level"], len(found["places"])) == ("note", 1)
    assert found["places"][0].startswith(f"{talk.path}:2: ")
    assert "private" not in json.dumps(found)


def test_a_file_that_cannot_be_read_is_a_problem(box, talk):
    os.mkfifo(pipe := talk.path.with_name("0a0a0a0a-0000-4000-8000-000000000000.jsonl"))
    found = doctor(box)["records"]
    assert found["level"] == "problem"
    assert str(pipe) in found["places"][0]


def test_names_the_holder_of_the_lock(box, talk):
    history = box.history()
    history.watch()
    wait_until(lambda: history.status().indexer_pid)
    assert f"Held by process {os.getpid()}" in box.run("doctor").stdout


def test_a_damaged_store_is_left_alone_until_repair_is_asked_for(box, talk):
    box.run("index")
    talk.path.unlink()
    store = box.home / "history.sqlite3"
    with closing(sqlite3.connect(store)) as sql:
        query = "SELECT rootpage FROM sqlite_master WHERE type = 'index' AND tbl_name = 'messages'"
        (page,), (page_size,) = sql.execute(query).fetchone(), sql.execute("PRAGMA page_size").fetchone()
    with store.open("r+b") as file:
        file.seek((page - 1) * page_size)
        file.write(b"\xff" * 64)
    damaged = store.read_bytes()
    assert "--repair" in doctor(box)["store"]["fix"]
    assert store.read_bytes() == damaged

    (aside,) = doctor(box, "--repair")["store"]["places"]
    assert talk.id[:8] in box.run("search", "walrus").stdout
    Path(aside).unlink()
    assert doctor(box) == {}


def test_a_foreign_store_is_a_finding_like_any_other(box, talk):
    box.home.mkdir()
    with closing(sqlite3.connect(box.home / "history.sqlite3")) as sql:
        sql.execute("CREATE TABLE recipes (name)")
    assert "another program's database" in doctor(box)["store"]["message"]


def test_an_index_that_cannot_be_written(box, talk):
    (box.root / "file").touch()
    found = doctor(box, env={"HISTORY_MCP_INDEX": str(box.root / "file" / "index")})
    assert found["index"]["level"] == "problem"


@pytest.mark.parametrize(("minutes_ago", "status"), [(5, 1), (16, 0)])
def test_a_plugin_that_claude_code_has_given_up_on(box, talk, minutes_ago, status):
    (box.claude / "settings.json").write_text('{"enabledPlugins": {"history-mcp@history-mcp": true}}')
    failure = {"plugin:history-mcp:search": {"timestamp": int(time.time() - minutes_ago * 60) * 1000, "id": "02be"}}
    (box.claude / "mcp-needs-auth-cache.json").write_text(json.dumps(failure))
    done = box.run("doctor", "--json")
    assert (done.returncode, "off for 10 more minutes" in done.stdout) == (status, bool(status))


def test_the_model(box, talk):
    assert doctor(box, "--semantic", "auto")["model"]["level"] == "note"
    found = doctor(box, "--semantic", "on", env={"HISTORY_MCP_MODEL": str(box.root / "no-model")})
    assert "holds no model" in found["model"]["message"]


def test_it_names_why_a_transcript_cannot_be_read(box, talk):
    wide = box.talk().user("Saved by Notepad.")
    wide.path.write_bytes(wide.path.read_text().encode("utf-16"))
    [place] = doctor(box)["records"]["places"]
    assert place.startswith(str(wide.path)) and "saved as UTF-16" in place
