"""Damage, kills, full disks and readers racing the writer."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from history_mcp.core.errors import DamagedIndexError, SettingsError
from history_mcp.indexer.follow import Follower
from history_mcp.indexer.workers import Workers
from history_mcp.keywords.local import LocalIndex
from history_mcp.store import Store

FOLLOW = """
import os, resource, signal, sys
from pathlib import Path
from history_mcp.indexer import follow
from history_mcp.indexer.workers import Workers
from history_mcp.store import Store
root = Path(sys.argv[1])
follower = follow.Follower(Store(root / "store.sqlite3"), root / "index")
{fault}
try:
    list(follower.catch_up(Workers(0)))
except OSError:
    sys.exit(28)
"""


def follow_elsewhere(rig, fault):
    command = [sys.executable, "-c", FOLLOW.format(fault=fault), rig.root]
    return subprocess.run(command, check=False).returncode


def needed_files(rig):
    return [path for path in rig.files() if path.suffix != ".toc" or path == max(rig.folder.glob("*.toc"))]


@pytest.mark.parametrize("ruin", [lambda data: data[: len(data) // 2], lambda data: b"\0" * (len(data) // 2), None])
def test_any_ruined_file_is_reported_then_mended(rig, ruin):
    rig.add("heron")
    for number in range(len(needed_files(rig))):
        path = sorted(needed_files(rig), key=lambda path: (path.suffix, path.name))[number]
        if ruin:
            path.write_bytes(ruin(path.read_bytes()))
        elif path.suffix == ".toc":
            continue
        else:
            path.unlink()
        with pytest.raises(DamagedIndexError, match="--rebuild"):
            LocalIndex(rig.folder).snapshot()
        rig.restart()
        rig.follow()
        assert rig.texts("heron") == ["heron"]


def test_garbled_bytes_fail_verification_and_raise_nothing_but_damage(rig):
    rig.add(*(f"heron {number}" for number in range(100)))
    rig.follower.verify()
    (path,) = rig.folder.glob("*.seg")
    sound, chance, noticed = path.read_bytes(), random.Random(0), 0
    for _ in range(40):
        start = chance.randrange(len(sound) - 500)
        path.write_bytes(sound[:start] + chance.randbytes(500) + sound[start + 500 :])
        with pytest.raises(DamagedIndexError):
            rig.follower.verify()
        try:
            snapshot = LocalIndex(rig.folder).snapshot()
            for term in ("heron", *map(str, range(100))):
                assert set(rig.counts(term, snapshot)) <= set(range(1, 101))
                snapshot.terms(term)
        except DamagedIndexError:
            noticed += 1
    assert noticed


def test_files_cut_under_an_open_reader(rig):
    rig.add(*(f"heron {number}" for number in range(1000)))  # more than a reader holds in its buffer
    rig.counts("heron")
    for path in needed_files(rig):
        if path.suffix != ".toc":
            path.write_bytes(b"")
    with pytest.raises(DamagedIndexError):
        rig.counts("heron")


def test_a_folder_deleted_under_the_follower_is_built_again(rig):
    rig.add("heron")
    rig.counts("heron")
    shutil.rmtree(rig.folder)
    assert rig.counts("heron") == {}
    rig.follow()
    assert rig.texts("heron") == ["heron"]
    assert rig.folder.stat().st_mode & 0o777 == 0o700


def test_reset_keeps_the_lock(rig):
    rig.add("heron")
    (rig.folder / "lock").write_text("1")
    rig.follower.reset()
    assert [path.name for path in rig.files() if path.suffix != ".toc"] == ["lock"]


@pytest.mark.parametrize("messages", [["egret"], ["egret", "ibis", "stork"]])
def test_an_index_of_a_store_since_restored_from_a_backup_is_begun_again(rig, messages):
    rig.add("heron", "crane")
    rig.store.close()
    rig.store = Store(rig.root / "restored.sqlite3")
    rig.put(*messages)
    rig.restart()
    rig.follow()
    assert rig.texts("heron") == [] and rig.texts("egret") == ["egret"]


def test_a_kill_before_the_commit_loses_and_leaves_nothing(rig):
    rig.add("heron one")
    before = rig.files()
    rig.put("heron two")
    kill = "follow.commit = lambda *_: os.kill(os.getpid(), signal.SIGKILL)"
    assert follow_elsewhere(rig, kill) == -signal.SIGKILL
    assert len(rig.files()) > len(before) and rig.texts("heron") == ["heron one"]
    rig.restart()
    assert rig.files() == before
    rig.follow()
    assert rig.texts("heron") == ["heron one", "heron two"]


def test_a_full_disk_leaves_the_last_commit_good(rig):
    rig.add("heron one")
    before = rig.files()
    rig.put("heron " + " ".join(random.Random(number).randbytes(8).hex() for number in range(9_000)))
    full = "signal.signal(signal.SIGXFSZ, signal.SIG_IGN); resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    assert follow_elsewhere(rig, full) == 28
    assert rig.files() == before and rig.texts("heron") == ["heron one"]
    rig.follow()
    assert len(rig.counts("heron")) == 2


def test_readers_never_fail_while_the_writer_merges_purges_and_resets(rig):
    stop = threading.Event()

    def read(index):
        while not stop.wait(0.001):
            snapshot = (index or LocalIndex(rig.folder)).snapshot()
            assert len(rig.counts("heron", snapshot)) == len(snapshot.table.message)
            snapshot.terms("h")

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read, index) for index in (rig.index, rig.index, None)]
        try:
            for number in range(18):
                rig.add("heron", f"heron {number}", name=f"talk{number % 10}")
                rig.follower.tidy(idle=True)
                if number == 14:
                    rig.follower.purge(Workers(0))
                    rig.follower.reset()
        finally:
            stop.set()
    assert [reader.result() for reader in readers] == [None] * 3


@pytest.mark.parametrize("fault", ["writable", "foreign"])
def test_a_folder_that_others_control_is_refused(rig, fault, monkeypatch):
    rig.add("heron")
    if fault == "writable":
        rig.folder.chmod(0o777)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: rig.folder.stat().st_uid + 1)
    for attempt in (rig.index.snapshot, lambda: Follower(rig.store, rig.folder)):
        with pytest.raises(SettingsError, match="HISTORY_MCP_INDEX"):
            attempt()
