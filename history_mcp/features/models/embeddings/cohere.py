"""Cohere's Embed API, version 2."""

from collections.abc import Sequence
from typing import Any

import cohere
import httpx
from cohere.core.api_error import ApiError

from history_mcp.features.models.faults import Fault, ServiceError
from history_mcp.features.models.settings import EmbeddingTarget


class CohereClient:
    """Implements EmbeddingClient."""

    def __init__(self, target: EmbeddingTarget, key: str) -> None:
        self._target = target
        self._http = httpx.Client(follow_redirects=False, trust_env=not target.endpoint.is_loopback)
        self._client = cohere.ClientV2(key, base_url=target.endpoint.url, max_retries=0, httpx_client=self._http)

    def embed(self, texts: Sequence[str], *, is_query: bool) -> object:
        options = self._target.options
        size: dict[str, Any] = {"output_dimension": options.dimensions} if options.dimensions else {}
        seconds = options.query_timeout if is_query else options.timeout
        try:
            return self._client.embed(
                model=self._target.model,
                texts=list(texts),
                input_type="search_query" if is_query else "search_document",
                embedding_types=["float"],
                truncate="END",
                request_options={"timeout": seconds},
                **size,
            ).embeddings.float_
        except httpx.TimeoutException as error:
            raise ServiceError(Fault.SLOW) from error
        except httpx.HTTPError as error:
            raise ServiceError(Fault.UNREACHABLE) from error
        except ApiError as error:
            raise ServiceError.of_status(error.status_code or 0, error.headers or {}) from error
        except Exception as error:  # the library's errors for a reply of the wrong shape share no root
            raise ServiceError(Fault.GARBLED) from error

    def close(self) -> None:
        self._http.close()
