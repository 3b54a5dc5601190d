"""The ways in which a request to a service fails, and trying again."""

import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum
from time import time
from typing import TypeVar

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.5


class Fault(Enum):
    """Each value follows the service's name in a message. The service's own words may quote the text or the key."""

    UNREACHABLE = "cannot be reached; check the connection and base_url"
    SLOW = "did not answer in time; try later, or raise timeout"
    DOWN = "is failing; try later"
    GARBLED = "sent an empty or malformed reply; check base_url, or try later"
    LIMITED = "is limiting the rate; try later"
    UNPAID = "has no quota left for this account; check its billing"
    DENIED = "refused the credentials; check them, and their access to the model"
    NO_CREDENTIALS = "needs AWS credentials and a region; set AWS_PROFILE or the AWS keys, and region"
    UNKNOWN = "has no such model or path; check model and base_url"
    REFUSED = "refused the request; check model"
    TOO_LONG = "found the request too long for the model; lower context_tokens"
    CUT = "cut the reply short; raise reply_tokens, or choose another model"
    DECLINED = "declined to answer; reword the text, or choose another model"


_BY_STATUS = {
    400: Fault.REFUSED,
    401: Fault.DENIED,
    402: Fault.UNPAID,
    403: Fault.DENIED,
    408: Fault.SLOW,
    409: Fault.DOWN,
    413: Fault.REFUSED,
    422: Fault.REFUSED,
    424: Fault.DOWN,  # Bedrock: the model failed
    429: Fault.LIMITED,
    498: Fault.DENIED,  # Cohere: an invalid token
}


class ServiceError(Exception):
    def __init__(self, fault: Fault, retry_after: float = 0) -> None:
        super().__init__(fault.value)
        self.fault, self.retry_after = fault, retry_after

    @classmethod
    def of_status(cls, status: int, headers: Mapping[str, str]) -> "ServiceError":
        usual = Fault.GARBLED if status < 300 else Fault.UNKNOWN if status < 499 else Fault.DOWN
        return cls(_BY_STATUS.get(status, usual), _retry_after(headers))


def retrying(request: Callable[[], T], retries: Mapping[Fault, int], pause: Callable[[float], bool]) -> T:
    """Retry as `retries` allows, with doubling pauses. `pause` waits, or returns False to give up."""
    attempt = 0
    while True:
        try:
            return request()
        except ServiceError as error:
            seconds = max(_FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(1, 1.25), error.retry_after)
            if attempt >= retries.get(error.fault, 0) or not pause(seconds):
                raise
        attempt += 1


def _retry_after(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time()
    return 0
