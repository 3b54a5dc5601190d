"""Chat and embeddings through OpenAI's client library, set up to send only what the settings say, and only there."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import httpx2
import openai

from history_mcp.features.models.endpoint import OPENAI, Endpoint
from history_mcp.features.models.faults import Fault, ServiceError
from history_mcp.features.models.messages import ChatMessage, Reply, Schema
from history_mcp.features.models.settings import ChatTarget, EmbeddingTarget

_MOST_REPLY_BYTES = 2_000_000
_TEMPERATURE = 0.2
_BAD_ENDINGS = {"length": Fault.CUT, "content_filter": Fault.DECLINED, "error": Fault.DOWN}
_WORDS_FOR_TOO_LONG = ("context_length", "context length", "context size", "context window")


def _connect(endpoint: Endpoint, key: str) -> openai.OpenAI:
    """Opens no connection. Its retries are off: callers have their own."""
    # Text goes where the settings say: not on to a redirect, nor through a proxy to this very machine.
    http = openai.DefaultHttpxClient(follow_redirects=False, trust_env=not endpoint.is_loopback)
    return openai.OpenAI(api_key=key, base_url=endpoint.url, max_retries=0, http_client=http)


def _headers_for(endpoint: Endpoint, key: str) -> dict[str, str | openai.Omit]:
    """The library adds an OpenAI account's headers from the environment. They go only where its key goes."""
    if endpoint.key_variable == OPENAI.key_variable or endpoint.url == OPENAI.url:
        return {}
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    withheld = {name: openai.omit for name in ("OpenAI-Organization", "OpenAI-Project", *custom) if name}
    return {name: omit for name, omit in withheld.items() if name.lower() != "authorization"} | {
        "Authorization": f"Bearer {key}"
    }


@contextmanager
def _as_request_errors() -> Iterator[None]:
    """The library's errors, and those of reading a reply of the wrong shape, as ServiceError."""
    try:
        yield
    except openai.APITimeoutError as error:
        raise ServiceError(Fault.SLOW) from error
    except openai.APIConnectionError as error:
        raise ServiceError(Fault.UNREACHABLE) from error
    except openai.APIStatusError as error:
        if error.code == "insufficient_quota":  # a 429 that waiting does not mend
            raise ServiceError(Fault.UNPAID) from error
        raise ServiceError.of_status(error.status_code, error.response.headers) from error
    except (openai.OpenAIError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ServiceError(Fault.GARBLED) from error


class ChatConnection:
    def __init__(self, target: ChatTarget, key: str) -> None:
        self._target = target
        self._client, self._headers = _connect(target.endpoint, key), _headers_for(target.endpoint, key)
        # OpenAI's reasoning models take neither of the older two, and Ollama documents only those.
        self._refused = {"max_tokens", "temperature"} if target.endpoint.url == OPENAI.url else set()
        self._tools_need_no_reasoning = False

    def complete(
        self, messages: Sequence[ChatMessage], tools: Sequence[Schema], schema: Schema | None, deadline: float
    ) -> Reply:
        """Tries once, and again only with a field changed that the server names. Raises ServiceError."""
        with _as_request_errors():
            while True:
                fields = self._optional_fields(tools, schema)
                try:
                    return _reply(self._post({"messages": messages, "tools": tools or openai.omit, **fields}, deadline))
                except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                    said = str(error.body).lower()
                    if any(words in said for words in _WORDS_FOR_TOO_LONG):
                        raise ServiceError(Fault.TOO_LONG) from error
                    if tools and "reasoning_effort" in said and not self._tools_need_no_reasoning:
                        self._tools_need_no_reasoning = True
                        continue
                    said = said.replace("schema", "response_format")
                    if not (named := {name for name in fields if name in said} - {"max_completion_tokens"}):
                        raise
                    self._refused |= named

    def close(self) -> None:
        self._client.close()

    def _optional_fields(self, tools: Sequence[Schema], schema: Schema | None) -> dict[str, Any]:
        length = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        fields: dict[str, Any] = {length: self._target.reply_tokens, "temperature": _TEMPERATURE}
        # Some models reason by default, and over this protocol take tools only when they do not.
        if tools and self._tools_need_no_reasoning:
            fields["reasoning_effort"] = "none"
        if schema:
            described = {"name": "reply", "strict": True, "schema": schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": described}
        return {name: value for name, value in fields.items() if name not in self._refused}

    def _post(self, fields: dict[str, Any], deadline: float) -> bytes:
        """Read piece by piece, since the library would take a reply of any size, however slowly it came."""
        create = self._client.chat.completions.with_streaming_response.create
        seconds, body = max(deadline - time.monotonic(), 0.001), bytearray()
        try:
            with create(
                model=self._target.options.model, timeout=seconds, extra_headers=self._headers, **fields
            ) as response:
                for piece in response.iter_bytes():
                    body += piece
                    if time.monotonic() > deadline:
                        raise ServiceError(Fault.SLOW)
                    if len(body) > _MOST_REPLY_BYTES:
                        raise ServiceError(Fault.GARBLED)
        except httpx2.TimeoutException as error:
            raise ServiceError(Fault.SLOW) from error
        except httpx2.HTTPError as error:
            raise ServiceError(Fault.GARBLED) from error
        return bytes(body)


def _reply(body: bytes) -> Reply:
    whole = json.loads(body)
    choice: Any = next(iter(whole.get("choices") or ()), {})
    # OpenRouter has sent 200 by the time that a provider fails, and puts the real status in the body.
    if error := whole.get("error") or choice.get("error"):
        status = error.get("code")
        raise ServiceError.of_status(status if isinstance(status, int) else 500, {})
    if fault := _BAD_ENDINGS.get(choice.get("finish_reason")):
        raise ServiceError(fault)
    if choice.get("message", {}).get("refusal"):
        raise ServiceError(Fault.DECLINED)
    reply = Reply.model_validate(choice.get("message"))
    if not (reply.text or reply.tool_calls):
        raise ServiceError(Fault.GARBLED)
    return reply


class OpenAIEmbeddingClient:
    """Implements EmbeddingClient."""

    def __init__(self, target: EmbeddingTarget, key: str) -> None:
        self._target = target
        self._client, self._headers = _connect(target.endpoint, key), _headers_for(target.endpoint, key)

    def embed(self, texts: Sequence[str], *, is_query: bool) -> object:
        options = self._target.options
        with _as_request_errors():
            reply = self._client.embeddings.create(
                model=self._target.model,
                input=list(texts),
                dimensions=options.dimensions or openai.omit,
                encoding_format="float",  # not every server has base64
                timeout=options.query_timeout if is_query else options.timeout,
                extra_headers=self._headers,
            )
            # Some servers leave `index` out, or give 0 throughout; their order is then that of the texts.
            places = [item.index or 0 for item in reply.data]
            if any(places) and sorted(places) != list(range(len(texts))):
                raise ServiceError(Fault.GARBLED)
            return [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]

    def close(self) -> None:
        self._client.close()
