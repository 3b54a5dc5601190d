"""What all services have in common: masking, checking replies, and retries, of which a search makes none.

The client libraries' own retries are off. They differ, cannot be interrupted, and give up within seconds, where
rate limits are counted by the minute.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import partial
from importlib import import_module
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.extras import MissingExtraError, is_installed, require
from history_mcp.core.settings import Settings
from history_mcp.features.models.faults import Fault, ServiceError, retrying
from history_mcp.features.models.settings import SERVICES, EmbeddingOptions, EmbeddingTarget
from history_mcp.masking import Redactor
from history_mcp.vectors.embedder import MeaningError, RefusedTextError, in_background

# Each module imports its provider's library, which is an extra.
_CLIENTS = {
    "openai": ("..openai_client", "OpenAIEmbeddingClient"),
    "cohere": (".cohere", "CohereClient"),
    "bedrock": (".bedrock", "BedrockClient"),
}
_RETRIES = {Fault.LIMITED: 8, Fault.UNREACHABLE: 3, Fault.DOWN: 3, Fault.GARBLED: 2, Fault.SLOW: 2}
_LONGEST_PAUSE_SECONDS = 120
# After a query fails, searches go by keywords alone for this long, and do not each wait for the same time-out.
_OUTAGE_SECONDS = 30
_MOST_CHARS = 2000
_PARALLEL_REQUESTS = 4


class EmbeddingClient(Protocol):
    """A connection to one provider."""

    def embed(self, texts: Sequence[str], *, is_query: bool) -> object:
        """The vectors as the service sent them, unchecked. Tries once. Raises ServiceError."""
        ...

    def close(self) -> None: ...


class HostedModel:
    """Implements Embedder. Making one imports no client and opens no connection. Raises HistoryError."""

    def __init__(self, settings: Settings) -> None:
        options = settings.section("embeddings", EmbeddingOptions)
        self._target = target = EmbeddingTarget.of(options)
        self._service, self._mask = options.service, Redactor(settings.secret_patterns)
        self._key = target.endpoint.key()
        self._client: EmbeddingClient | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._outage = (0.0, "")
        self.batch_size = target.batch_size
        # Two servers may give one name to different models.
        size = f"/{options.dimensions}" if options.dimensions else ""
        url = target.endpoint.url
        place = "" if url == SERVICES[options.service].provider.url else f"@{url.partition('://')[2]}"
        self.name = f"{options.service}:{target.model}{size}{place}"
        self.description = (
            f"{target.model} at {target.host}, which is sent your prompts, titles, Claude's replies and recaps, "
            f"any notes and documents in memory, and your queries, {target.endpoint.protection}"
        )

    def load(self) -> None:
        if is_installed(self._service):
            self._client_type()

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        try:
            if self._service != "bedrock":
                return self._request_with_retries(texts)
            vectors: list[NDArray[np.float32]] = []
            for start in range(0, len(texts), _PARALLEL_REQUESTS):
                some = texts[start : start + _PARALLEL_REQUESTS]
                wait(jobs := [in_background(partial(self._request_with_retries, [text])) for text in some])
                vectors += [job.result()[0] for job in jobs]
            return _checked(vectors, len(texts))
        except ServiceError as error:
            raise self._explained(error.fault) from None

    def embed_query(self, query: str) -> NDArray[np.float32]:
        until, message = self._outage
        if time.monotonic() < until:
            raise MeaningError(message)
        self.load()
        # The libraries time each read and not the whole, so a trickling reply would outlast their time-outs.
        job = in_background(partial(self._request, [query], is_query=True))
        try:
            return np.asarray(job.result(self._target.options.query_timeout)[0])
        except TimeoutError:
            fault = Fault.SLOW
        except ServiceError as error:
            fault = error.fault
        failure = self._explained(fault)
        if fault is not Fault.REFUSED:
            self._outage = (time.monotonic() + _OUTAGE_SECONDS, str(failure))
        raise failure

    def close(self) -> None:
        self._closed.set()
        if self._client:
            self._client.close()

    def _request_with_retries(self, texts: Sequence[str]) -> NDArray[np.float32]:
        def pause(seconds: float) -> bool:
            return seconds <= _LONGEST_PAUSE_SECONDS and not self._closed.wait(seconds)

        return retrying(partial(self._request, texts, is_query=False), _RETRIES, pause)

    def _request(self, texts: Sequence[str], *, is_query: bool) -> NDArray[np.float32]:
        # Masked before it is cut, since part of a secret may no longer look like one.
        masked = [self._mask(text.encode(errors="replace").decode())[:_MOST_CHARS] for text in texts]
        return _checked(self._connected().embed(masked, is_query=is_query), len(texts))

    def _connected(self) -> EmbeddingClient:
        with self._lock:
            if self._closed.is_set():
                raise MeaningError("Search by meaning has been shut down.")
            if self._client is None:
                try:
                    require(self._service)
                except MissingExtraError as error:
                    raise MeaningError(str(error)) from error
                try:
                    self._client = self._client_type()(self._target, self._key)
                except (ValueError, ImportError, OSError) as error:
                    raise MeaningError(
                        f"The {self._service} client cannot start ({type(error).__name__}); "
                        "check the proxy and certificate variables."
                    ) from None
            return self._client

    def _client_type(self) -> Callable[[EmbeddingTarget, str], EmbeddingClient]:
        module, name = _CLIENTS[self._service]
        try:
            client: Callable[[EmbeddingTarget, str], EmbeddingClient] = getattr(
                import_module(module, __package__), name
            )
        except ImportError as error:
            raise MeaningError(f"{error.name} does not load; reinstall the extra '{self._service}'.") from error
        return client

    def _explained(self, fault: Fault) -> MeaningError:
        advice = {Fault.SLOW: " or query_timeout", Fault.REFUSED: " and dimensions"}.get(fault, "")
        if fault is Fault.DENIED and self._service != "bedrock":
            advice = f" ({self._target.endpoint.key_advice})"
        kind = RefusedTextError if fault is Fault.REFUSED else MeaningError
        return kind(f"{self._target.host} {fault.value}{advice}.")


def _checked(reply: object, count: int) -> NDArray[np.float32]:
    try:
        vectors = np.asarray(reply)
    except ValueError:
        raise ServiceError(Fault.GARBLED) from None
    is_sound = vectors.dtype.kind in "fi" and vectors.ndim == 2 and len(vectors) == count and vectors.shape[1] > 1
    if not (is_sound and np.abs(vectors).max() < 1e12):  # false for NaN too
        raise ServiceError(Fault.GARBLED)
    return vectors.astype(np.float32)
