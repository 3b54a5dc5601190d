"""Calling the chat model, with all text masked, a few retries, and one time limit over them all."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import TYPE_CHECKING, Self

from history_mcp.core.cancelling import check_cancelled
from history_mcp.core.extras import require
from history_mcp.core.settings import Settings
from history_mcp.core.text import clean
from history_mcp.features.models.faults import Fault, ServiceError, retrying
from history_mcp.features.models.messages import ChatError, ChatMessage, M, Reply, Schema, TooHardError, parsed
from history_mcp.features.models.settings import ChatTarget
from history_mcp.masking import MARK, Redactor
from history_mcp.vectors.embedder import in_background

if TYPE_CHECKING:
    from history_mcp.features.models.openai_client import ChatConnection

# Someone is waiting for the reply, so retries are few.
_RETRIES = {Fault.LIMITED: 3, Fault.DOWN: 2, Fault.UNREACHABLE: 1, Fault.GARBLED: 1}
_TOO_HARD = (Fault.REFUSED, Fault.TOO_LONG, Fault.CUT, Fault.GARBLED)
_CANCEL_CHECK_SECONDS = 0.1
_SHORTEST_KEY = 12  # local servers are given a word for a key, such as "ollama"


class ChatModel:
    """For one question or note, and then closed. Raises HistoryError if the settings, key or extra are missing."""

    def __init__(self, settings: Settings) -> None:
        self._target = target = ChatTarget.load(settings)
        self._key, self._redact = target.endpoint.key(), Redactor(settings.secret_patterns)
        self.name, self.room = target.name, target.room
        self._connection = self._connect()

    def mask(self, text: str) -> str:
        """Mask secrets, and the service's own key whatever it looks like."""
        text = clean(text)
        return self._redact(text.replace(self._key, MARK) if len(self._key) >= _SHORTEST_KEY else text)

    def complete(
        self,
        messages: Sequence[ChatMessage],
        *,
        tools: Sequence[Schema] = (),
        schema: Schema | None = None,
        deadline: float = float("inf"),
    ) -> Reply:
        """Every request passes through here, and so through the mask. Raises ChatError."""
        masked = [message | {"content": self.mask(message["content"])} for message in messages]
        deadline = min(deadline, time.monotonic() + self._target.options.timeout)

        def request() -> Reply:
            check_cancelled()
            # The library times each read and not the whole, so a trickling reply would outlast its time-out.
            job = in_background(partial(self._connection.complete, masked, tools, schema, deadline))
            if not _wait_for(job, deadline):
                raise ServiceError(Fault.SLOW)
            return job.result()

        def pause(seconds: float) -> bool:
            until = time.monotonic() + seconds
            return until < deadline and not _wait_for(Future(), until)

        try:
            return retrying(request, _RETRIES, pause)
        except ServiceError as error:
            raise self._explained(error.fault) from None

    def fill(
        self, messages: Sequence[ChatMessage], schema: Schema, shape: type[M], deadline: float = float("inf")
    ) -> M:
        """A reply in JSON. It is checked here, since not every server holds its model to the schema."""
        if (value := parsed(self.complete(messages, schema=schema, deadline=deadline).text, shape)) is None:
            raise self.bad_reply("did not reply in the form that was asked for")
        return value

    def bad_reply(self, what_it_did: str) -> ChatError:
        return ChatError(f"{self.name} {what_it_did}; if that keeps happening, choose a stronger model.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def _connect(self) -> "ChatConnection":
        require("openai")
        try:
            from history_mcp.features.models.openai_client import ChatConnection

            return ChatConnection(self._target, self._key)
        except (ValueError, ImportError, OSError) as error:
            raise ChatError(
                f"The openai client cannot start ({type(error).__name__}); check the proxy and certificate variables."
            ) from None

    def _explained(self, fault: Fault) -> ChatError:
        endpoint = self._target.endpoint
        advice = f" ({endpoint.key_advice})" if fault is Fault.DENIED else ""
        return (TooHardError if fault in _TOO_HARD else ChatError)(f"{endpoint.host} {fault.value}{advice}.")


def _wait_for(job: Future[Reply], deadline: float) -> bool:
    """Whether it was done in time. Raises HistoryError if the call is cancelled meanwhile."""
    while not job.done() and (left := deadline - time.monotonic()) > 0:
        wait([job], min(left, _CANCEL_CHECK_SECONDS))
        check_cancelled()
    return job.done()
