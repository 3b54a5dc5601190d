"""Where a service is, and which key may go there."""

import os
import re
from ipaddress import ip_address
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator
from pydantic_core import PydanticCustomError

from history_mcp.core.errors import SettingsError

NO_KEY = "none"  # the libraries insist on a key, and would otherwise send the provider's
_URL_ADVICE = "it should be like https://host/v1, with no key, password or query in it"


class Provider(NamedTuple):
    url: str
    key_variable: str = ""
    url_variables: tuple[str, ...] = ()  # those that the provider's own tools follow


OPENAI = Provider("https://api.openai.com/v1", "OPENAI_API_KEY", ("OPENAI_BASE_URL",))


class Endpoint(NamedTuple):
    url: str
    key_variable: str  # empty if no key is sent

    @classmethod
    def of(cls, provider: Provider, base_url: str, api_key_env: str) -> "Endpoint":
        usual_url = provider.url
        if variable := next(filter(os.environ.get, provider.url_variables), None):
            usual_url = os.environ[variable].strip()
        url = (base_url or usual_url).rstrip("/")
        if url and not _is_plain_url(url):
            raise SettingsError(f"{variable} cannot be used: {_URL_ADVICE}.")
        # A provider's key goes to no other host unless the user says so.
        is_usual = url in (usual_url.rstrip("/"), provider.url)
        return cls(url, api_key_env or (provider.key_variable if is_usual else ""))

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def is_loopback(self) -> bool:
        name = urlsplit(self.url).hostname or ""
        try:
            return ip_address(name).is_loopback
        except ValueError:
            return name == "localhost"

    @property
    def protection(self) -> str:
        """How text travels there, to end a sentence of `status`."""
        is_plain = self.url.lower().startswith("http:") and not self.is_loopback
        return "with secrets masked, unencrypted" if is_plain else "with secrets masked"

    @property
    def key_advice(self) -> str:
        return f"the key is in {self.key_variable}" if self.key_variable else "name the key's variable in api_key_env"

    def key(self) -> str:
        """Raises SettingsError."""
        if not self.key_variable:
            return NO_KEY
        key = os.environ.get(self.key_variable, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise SettingsError(f"{self.key_variable} holds no key for {self.host}; set it where history-mcp starts.")
        return key


def _is_plain_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_web and "@" not in parts.netloc and not re.search(r"[\s?#]", url)


def _checked_url(url: str) -> str:
    if url and not _is_plain_url(url):
        raise PydanticCustomError("url", _URL_ADVICE)
    return url


def _checked_variable(name: str) -> str:
    # Messages repeat this name, so a key pasted here must not pass for one.
    if not re.fullmatch(r"([A-Z_][A-Z0-9_]*)?", name):
        raise PydanticCustomError("variable", "it should be a variable's name, such as MY_API_KEY, not the key")
    return name


BaseUrl = Annotated[str, AfterValidator(_checked_url)]
KeyVariable = Annotated[str, AfterValidator(_checked_variable)]
