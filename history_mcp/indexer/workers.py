"""Child processes for large jobs, which cannot outlive their parent.

multiprocessing would re-import the caller's main module, and leaves a tracker process and semaphores behind a kill.
"""

import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

from history_mcp.core.errors import HistoryError

Item = TypeVar("Item")
Result = TypeVar("Result")

# glibc keeps an arena for each thread, and numpy would start a thread for each core.
_LOW_MEMORY_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}
_NICENESS = 10
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # parsed records hold no cycles, and most are freed before that many gather


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Up to `count` children, started when first needed. With a count of 0, work is done in the calling thread.

    They run at low priority, unless someone waits for them: on a busy machine they would then hardly run.
    """

    def __init__(self, count: int, *, is_awaited: bool = False) -> None:
        self.count = count
        self._niceness = 0 if is_awaited else _NICENESS
        self._children: list[subprocess.Popen[bytes]] = []
        self._free: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
        self._guard = threading.Lock()
        self._closed = False

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order. Items are taken only a little ahead of the results."""
        if not self.count:
            yield from map(function, items)
            return
        running: deque[Future[Result]] = deque()
        threads = ThreadPoolExecutor(self.count)
        try:
            for item in items:
                running.append(threads.submit(self._call, function, item))
                if len(running) >= self.count * 2:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            threads.shutdown(cancel_futures=True)

    def close(self) -> None:
        """End the children at once. Their work is made of transactions, so nothing is left half done."""
        with self._guard:
            self._closed = True
            children, self._children = self._children, []
        for child in children:
            child.kill()
        for child in children:
            child.wait()
            for pipe in (child.stdin, child.stdout):
                with suppress(OSError):
                    assert pipe
                    pipe.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, function: Callable[[Item], Result], item: Item) -> Result:
        child = self._borrow()
        assert child.stdin and child.stdout
        try:
            pickle.dump((function, item), child.stdin, pickle.HIGHEST_PROTOCOL)
            child.stdin.flush()
            failure, result = pickle.load(child.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            child.kill()
            raise HistoryError("An indexing process ended early; check that there is free memory.") from error
        self._free.put(child)
        if failure:
            raise failure
        return result  # type: ignore[no-any-return]

    def _borrow(self) -> subprocess.Popen[bytes]:
        with self._guard:
            if self._closed:
                raise HistoryError("Indexing was stopped; run `index` to go on.")
            with suppress(queue.Empty):
                return self._free.get_nowait()
            search_path = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
            child = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve({self._niceness})"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _LOW_MEMORY_ENVIRONMENT | {"PYTHONPATH": search_path},
                creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0) if self._niceness else 0,
            )
            self._children.append(child)
            return child


def _serve(niceness: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if hasattr(os, "nice"):
        os.nice(niceness)
    # The pipes move off the standard streams. A stray print would garble a reply, and on Windows a library that
    # looks at stdin as it loads would wait for the thread that reads it.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[tuple[Callable[[Any], Any], Any]] = queue.SimpleQueue()
    threading.Thread(target=_read_jobs, args=(requests, jobs.put), daemon=True).start()
    with suppress(OSError):
        while True:
            replies.write(pickle.dumps(_attempt(*jobs.get()), pickle.HIGHEST_PROTOCOL))
            replies.flush()
    os._exit(0)


def _read_jobs(requests: BinaryIO, put: Callable[[Any], None]) -> None:
    """The pipe closes however the parent ends, and this then ends the worker, even in the middle of a job."""
    try:
        while True:
            put(pickle.load(requests))
    finally:
        os._exit(0)


def _attempt(function: Callable[[Any], Any], item: Any) -> tuple[Exception | None, Any]:
    try:
        return None, function(item)
    except Exception as error:  # noqa: BLE001 - raised again in the parent
        return error, None
