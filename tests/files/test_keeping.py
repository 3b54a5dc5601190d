"""Kept files go wherever their messages go, and take little room."""

import shutil
import sqlite3
import zlib
from contextlib import closing

import pytest

from history_mcp import NotFoundError
from tests.files.editing import PATH, START, Disk, module


def kept(box):
    with closing(sqlite3.connect(box.home / "history.sqlite3")) as sql:
        return [zlib.decompress(body).decode() for (body,) in sql.execute("SELECT body FROM file_contents")]


def archived(box, text=START):
    disk = Disk(box.talk().user("Tune it."), text).edit("DELAY = 3", "DELAY = 4")
    assert box.run("index").returncode == 0
    disk.talk.path.unlink()
    assert box.run("index").returncode == 0
    return disk


def test_a_text_is_kept_once_and_none_that_edits_or_a_read_give(box):
    history, text = box.history(), module(30)
    for _ in range(2):
        disk = Disk(box.talk(), text)
        for number in range(1, 6):
            disk.edit(f"* {number}\n", f"* {number}00\n")
            history.refresh()
    Disk(box.talk(), START, "/work/shop/cart.py").read().edit("DELAY = 3", "DELAY = 4")
    history.refresh()
    assert kept(box) == [text]
    assert history.recover("cart.py").version.exact


def test_a_text_goes_with_the_last_conversation_that_needs_it(box):
    one, other = (Disk(box.talk()).edit("DELAY = 3", f"DELAY = {delay}") for delay in (4, 5))
    assert box.run("forget", one.talk.id, "--yes").returncode == 0
    assert (box.run("recover", PATH).stdout, kept(box)) == (other.text, [START])
    assert box.run("forget", other.talk.id, "--yes").returncode == 0
    assert (box.run("recover", PATH).returncode, kept(box)) == (1, [])


def test_an_excluded_project_shows_no_file(box):
    archived(box)
    box.configure('exclude_projects = ["/work/shop"]')
    history = box.history()
    with pytest.raises(NotFoundError):
        history.recover(PATH)
    assert not any(line.author for line in history.blame(PATH, "RETRIES = 3\nDELAY = 4\n"))


def test_a_new_pattern_masks_an_archived_file(box):
    disk = archived(box, f"{START}HOST = 'heron-7.internal'\n")
    box.configure("secret_patterns = ['heron-\\d']")
    found = box.history().recover(PATH)
    assert (found.text, found.version.masked_lines) == (disk.text.replace("heron-7", "[redacted]"), (6,))
    assert not any("heron" in text for text in kept(box))


def test_a_backup_brings_the_file_back(box):
    disk = archived(box)
    assert box.run("backup", backup := box.root / "saved.sqlite3").returncode == 0
    shutil.rmtree(box.home)
    assert box.run("restore", backup).returncode == 0
    assert box.run("recover", PATH).stdout == disk.text


def test_a_rescue_brings_the_file_back(box):
    disk = archived(box)
    with (box.home / "history.sqlite3").open("r+b") as file:
        file.write(bytes(4096))
    assert box.run("recover", PATH).stdout == disk.text
