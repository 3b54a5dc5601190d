"""The interface between stored vectors and whatever computes them: a model on this machine or a hosted service."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.errors import HistoryError

T = TypeVar("T")


class MeaningError(HistoryError):
    """Search by meaning cannot work at present. Keyword search is not affected."""


class RefusedTextError(MeaningError):
    """A service will not take one of the texts, though it may take the others."""


class Embedder(Protocol):
    """Safe to share between threads. Vectors may have any length; failures are MeaningErrors."""

    @property
    def name(self) -> str:
        """Equal for two embedders, on any machines, only if their vectors can be compared."""
        ...

    @property
    def description(self) -> str:
        """What computes the vectors and where text goes, for `status`."""
        ...

    @property
    def batch_size(self) -> int:
        """The most texts that `embed` takes at once."""
        ...

    def load(self) -> None:
        """Do the slow set-up now, if it is not yet done. Opens no connection."""
        ...

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row a text. It runs in the background, at low priority, and retries after a failure."""
        ...

    def embed_query(self, query: str) -> NDArray[np.float32]:
        """One vector. A search is waiting, so this answers or fails quickly."""
        ...

    def close(self) -> None:
        """Give up any waiting, and let go of connections."""
        ...


Service = Callable[[], Embedder]  # opens a hosted model, which takes the local one's place; raises HistoryError


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's threads, this one is not waited for at exit: a download may be minutes from its end."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 - raised again by whoever takes the result
            future.set_exception(error)

    threading.Thread(target=run, name="meaning", daemon=True).start()
    return future
