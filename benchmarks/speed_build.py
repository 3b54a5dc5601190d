"""Watching a first build from outside: its memory, and what its index holds at each moment."""

import sqlite3
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil
from client import RUN_SH, Home, Server
from speed_floors import timed

from history_mcp.core.model import OWN_WORDS
from history_mcp.keywords.manifest import Manifest, decode_manifest, read_contents

MB = 1_000_000
Question = dict[str, Any]

_SAMPLE_SECONDS = 0.05
_SECONDS_BETWEEN_SEARCHES = 0.1
_RESTING_SHARE = 0.03  # of a core
_PATIENCE = 20  # a server that takes this many times as long as `index` is stuck


class Build(NamedTuple):
    seconds: float
    own_words_seconds: float
    peak_bytes: int
    disk_bytes: int
    messages: int


class ServedBuild(NamedTuple):
    search_seconds: list[float]
    peak_bytes: int
    resting_bytes: int


class Observer:
    """Samples the summed resident memory of a process and its children, and how far own words are indexed."""

    def __init__(self, pid: int, home: Home, start: float) -> None:
        self.peak_bytes = 0
        self.own_words: list[tuple[float, int]] = []  # (seconds, the last message id followed)
        self._process, self._home, self._start = psutil.Process(pid), home, start
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._sample()

    def _run(self) -> None:
        while not self._stop.wait(_SAMPLE_SECONDS):
            self._sample()

    def _sample(self) -> None:
        with suppress(psutil.Error):
            self.peak_bytes = max(self.peak_bytes, resident_bytes(self._process))
        self.own_words.append((time.perf_counter() - self._start, manifest_of(self._home).followed[0]))


def resident_bytes(process: psutil.Process) -> int:
    own = process.memory_info().rss
    # Between fork and exec a child shows its parent's command line, and its parent's memory a second time.
    children = [child for child in process.children(recursive=True) if child.cmdline() != process.cmdline()]
    return own + sum(child.memory_info().rss for child in children)


def cpu_seconds(server: Server) -> float:
    return sum(psutil.Process(server.process.pid).cpu_times()[:4])


def wait_for_rest(server: Server) -> None:
    while True:
        before = cpu_seconds(server)
        time.sleep(1)
        if cpu_seconds(server) - before < _RESTING_SHARE and not psutil.Process(server.process.pid).children():
            return


def manifest_of(home: Home) -> Manifest:
    folder = next((path for path in home.index.glob("*") if path.is_dir()), home.index)
    return decode_manifest(folder, read_contents(folder))


def indexed_messages(home: Home) -> int:
    return sum(batch.rows - len(batch.deleted) for batch in manifest_of(home).batches)


def first_build(home: Home) -> Build:
    """`index` into an empty home."""
    start = time.perf_counter()
    process = subprocess.Popen([RUN_SH, "index"], env=home.env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    with Observer(process.pid, home, start) as observer:
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, process.args)
        seconds = time.perf_counter() - start
    with closing(sqlite3.connect(home.data / "history.sqlite3")) as sql:
        roles = ", ".join("?" * len(OWN_WORDS))
        (last,) = sql.execute(f"SELECT max(id) FROM messages WHERE role IN ({roles})", [*OWN_WORDS]).fetchone()
    own_words_seconds = next(at for at, followed in observer.own_words if followed >= (last or 0))
    disk_bytes = sum(path.stat().st_size for path in _files(home.data, home.index))
    return Build(seconds, own_words_seconds, observer.peak_bytes, disk_bytes, indexed_messages(home))


def search_while_building(home: Home, questions: list[Question], like: Build) -> ServedBuild:
    """A server on an empty home, asked until all is indexed."""
    times: list[float] = []
    start = time.perf_counter()
    with home.serve() as server, Observer(server.process.pid, home, start) as observer:
        for question in cycle(questions):
            times.append(timed(lambda question=question: server.call("search_conversations", **question)))
            if indexed_messages(home) >= like.messages:
                break
            if time.perf_counter() - start > _PATIENCE * like.seconds:
                raise TimeoutError("the server did not finish its first build; is the history changing?")
            time.sleep(_SECONDS_BETWEEN_SEARCHES)
        wait_for_rest(server)
        return ServedBuild(times, observer.peak_bytes, resident_bytes(psutil.Process(server.process.pid)))


def _files(*folders: Path) -> Iterator[Path]:
    return (path for folder in folders for path in folder.rglob("*") if path.is_file())
