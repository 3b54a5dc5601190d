"""Amazon Titan Text Embeddings on Bedrock, which takes one text a request."""

import json
import logging
from collections.abc import Sequence

import boto3
from botocore import exceptions
from botocore.config import Config

from history_mcp.features.models.faults import Fault, ServiceError
from history_mcp.features.models.settings import EmbeddingTarget


class BedrockClient:
    """Implements EmbeddingClient."""

    def __init__(self, target: EmbeddingTarget, key: str) -> None:
        self._target = target
        options = target.options
        logging.getLogger("botocore").setLevel(logging.WARNING)  # its debugging log holds each request's text
        try:
            session = boto3.Session(region_name=options.region or None)
            self._for_texts, self._for_queries = (
                session.client(
                    "bedrock-runtime",
                    endpoint_url=target.endpoint.url or None,
                    config=Config(
                        connect_timeout=min(seconds, 10),
                        read_timeout=seconds,
                        retries={"mode": "standard", "total_max_attempts": 1},
                        proxies={} if target.endpoint.is_loopback else None,
                    ),
                )
                for seconds in (options.timeout, options.query_timeout)
            )
        except (exceptions.BotoCoreError, ValueError) as error:
            raise ServiceError(Fault.NO_CREDENTIALS) from error

    def embed(self, texts: Sequence[str], *, is_query: bool) -> object:
        (text,) = texts
        # The first Titan model takes no field but the text.
        size = {"dimensions": self._target.options.dimensions} if self._target.options.dimensions else {}
        try:
            reply = (self._for_queries if is_query else self._for_texts).invoke_model(
                modelId=self._target.model,
                body=json.dumps({"inputText": text} | size),
                contentType="application/json",
                accept="application/json",
            )
            return [json.loads(reply["body"].read())["embedding"]]
        except (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError) as error:
            raise ServiceError(Fault.SLOW) from error
        except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
            raise ServiceError(Fault.UNREACHABLE) from error
        except exceptions.ClientError as error:
            if error.response.get("Error", {}).get("Code") == "ServiceQuotaExceededException":  # a 400 that passes
                raise ServiceError(Fault.LIMITED) from error
            head = error.response.get("ResponseMetadata", {})
            raise ServiceError.of_status(head.get("HTTPStatusCode", 0), head.get("HTTPHeaders", {})) from error
        except exceptions.BotoCoreError as error:
            raise ServiceError(Fault.NO_CREDENTIALS) from error
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise ServiceError(Fault.GARBLED) from error

    def close(self) -> None:
        self._for_texts.close()
        self._for_queries.close()
