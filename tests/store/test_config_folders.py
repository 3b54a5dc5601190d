"""Accounts that are kept apart by their config folders share a store, and not their conversations."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from history_mcp import NotFoundError
from tests.store.files import recall
from tests.support import REPOSITORY, Box, found


@pytest.fixture
def work(box):
    """A second account, whose one conversation is stored. `env` runs a command as that account."""
    other = Box(box.root / "work")
    other.env = {"CLAUDE_CONFIG_DIR": str(other.claude)}
    other.merger = other.talk("/work/employer").user("The plover merger closes in May.")
    recall(other, other.talk("/work/employer"), "An old plover prompt.", 90)
    assert box.run("index", env=other.env).returncode == 0
    return other


def test_another_account_is_not_shown_or_forgotten_and_status_names_it(box, work):
    own = box.talk().user("My plover photos.")
    history = box.history()
    assert found(history, "plover") == [own.id] and history.recent().total == history.status().messages == 1
    with pytest.raises(NotFoundError):
        history.conversation(work.merger.id)
    assert "merger" not in box.run("search", "mergre").stdout
    assert f"Left out: 2 conversations of {work.claude}" in " ".join(history.status().notices)
    assert "Forgot 1 conversation" in box.run("forget", "--before", "2099", "--yes").stdout
    assert work.merger.id[:8] in box.run("search", "merger", env=work.env).stdout


def test_roots_join_accounts_under_any_spelling(box, work):
    work.merger.path.unlink()
    (link := box.root / "link").symlink_to(work.claude)
    assert len(found(box.history(roots=[box.claude, link]), "plover")) == 2


def test_a_folder_that_is_gone_hides_nothing_even_from_a_running_process(box, work):
    history = box.history()
    assert found(history, "plover") == []
    shutil.rmtree(work.claude)
    assert len(found(history, "plover")) == 2


def test_a_conversation_copied_into_this_account_is_shown(box, work):
    box.talk("/work/employer", session=work.merger.id).append(work.merger.path.read_bytes())
    assert found(box.history(), "plover") == [work.merger.id]


def test_each_account_applies_its_own_archive_setting(box, work):
    work.merger.path.unlink()
    box.history()
    box.run("index", env=work.env | {"HISTORY_MCP_ARCHIVE": "false"})
    assert work.merger.id[:8] not in box.run("search", "merger", env=work.env).stdout


def test_an_upgrade_tells_accounts_apart_before_the_other_has_run(box, store_path):
    shutil.copy(REPOSITORY / "fixtures/stores/format-2.sqlite3", store_path)
    (other := box.root / "work").mkdir()
    with closing(sqlite3.connect(store_path)) as sql, sql:
        query = "SELECT key, id, folder FROM conversations WHERE started AND source = 'claude-code' AND folder != ''"
        key, name, folder = sql.execute(query).fetchone()
        sql.execute("UPDATE sources SET path = NULL")
        path = other / "projects" / folder / f"{name}.jsonl"
        sql.execute("UPDATE sources SET path = ? WHERE conversation = ? AND agent = ''", (bytes(path), key))
    assert not any(each.conversation.source == "claude-code" for each in box.history().recent().conversations)
    assert box.history(roots=[other]).conversation(name)
