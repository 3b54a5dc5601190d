"""`recover`, `blame` and `get_conversation(file=…)` as people and Claude meet them."""

import json
import os
import re

import pytest

from history_mcp import InputError
from tests.files.editing import PATH, SECRET, START, Disk, module


def test_recover_prints_the_very_bytes_and_says_beside_them_what_they_are(box):
    text = f"\ufeffcafé \x1b[0m\r\nTOKEN = '{SECRET}'\r\nno line end"
    talk = Disk(box.talk().user("Write it."), None).write(text).talk
    done = box.run("recover", "retry.py", text=False, env={"PYTHONIOENCODING": "cp1252"})
    assert done.stdout == text.replace(SECRET, "[redacted]").encode()
    assert talk.id[:8].encode() in done.stderr and b"on line 2" in done.stderr
    record = json.loads(box.run("show", talk.id, "--file", "retry.py", "--json").stdout)
    assert (record["id"], record["number"], record["exact"], record["masked_lines"]) == (talk.id, 2, False, [2])
    listed = box.run("recover", "retry.py", "--list").stdout
    assert "Asked (#1): Write it." in listed and re.search(rf"2 .* {talk.id[:8]}#2 +write +masked", listed)


def test_recover_writes_only_a_new_file_and_only_a_known_text(box):
    talk = Disk(box.talk(), None).write(START).talk
    assert box.run("recover", PATH, "-o", "new.py").returncode == 0
    assert (box.root / "new.py").read_bytes() == START.encode()
    (box.root / "new.py").write_text("mine")
    assert (box.run("recover", PATH, "-o", "new.py").returncode, (box.root / "new.py").read_text()) == (2, "mine")

    for unusable in ("no-folder/new.py", "."):
        done = box.run("recover", PATH, "-o", unusable)
        assert done.returncode == 2 and "name a new file" in done.stderr
    if os.name == "posix":
        (box.root / "link.py").symlink_to("target.py")
        assert box.run("recover", PATH, "-o", "link.py").returncode == 2
        assert not (box.root / "target.py").exists()

    Disk(talk, "added by hand\n", original=False).edit("by hand", "by Claude")
    done = box.run("recover", PATH, "-o", "other.py")
    assert (done.returncode, done.stdout, (box.root / "other.py").exists()) == (1, "", False)
    assert "--version 2" in done.stderr and f"edited at {talk.id[:8]}#3" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_blame_takes_a_file_however_it_was_saved(box, encoding):
    path = box.root / "retry.py"
    disk = Disk(box.talk(str(box.root)).user("Greet them."), path=path).edit("import time", "GREETING = 'olé, café'")
    path.write_text(disk.text, encoding, newline="\r\n")
    lines = json.loads(box.run("blame", "retry.py:1-2", "--json").stdout)["lines"]
    assert [(each["line"], each["id"], each["number"]) for each in lines] == [(1, disk.talk.id, 2), (2, None, None)]


def test_blame_says_why_and_names_what_is_wrong(box):
    path = box.root / "retry.py"
    path.write_text(Disk(box.talk().user("Wait longer."), path=path).edit("DELAY = 3", "DELAY = 30").text)
    said = box.run("blame", path).stdout
    assert "Asked (#1): Wait longer." in said and "No conversation's edit wrote lines 1, 3-4." in said
    (box.root / "logo.png").write_bytes(b"\x89PNG\0\0\0\1\2")
    for place, cause in (("retry.py:9", "has 5 lines"), ("gone.py", "recover"), (".", "plain"), ("logo.png", "binary")):
        done = box.run("blame", place)
        assert (done.returncode, cause in done.stderr) == (2, True)


@pytest.mark.parametrize("size", [None, 500])
def test_the_pages_of_a_file_join_up(box, size):
    disk = Disk(box.talk(), module(700 if size is None else 30)).edit("* 7\n", "* 70\n")
    history = box.history()
    pages = [history.read(disk.talk.id, file="retry.py", max_chars=size)]
    while pages[-1].cursor:
        pages.append(history.read(disk.talk.id, cursor=pages[-1].cursor))
    assert len(pages) > 1 and all(len(page.text) <= (size or 24_000) for page in pages)
    assert "".join(page.text.partition("\n\n")[2].rpartition("\n")[0] + "\n" for page in pages) == disk.text

    disk.edit("* 8\n", "* 80\n")
    history.refresh()
    assert "* 8\n" in history.read(disk.talk.id, file="retry.py", around=1).text
    for cursor in (pages[0].cursor, "file-AAAA", "file-WzFd"):
        with pytest.raises(InputError):
            history.read(disk.talk.id, cursor=cursor)
