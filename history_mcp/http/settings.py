"""The `[remote]` table of config.toml, and the addresses that follow from it."""

import ipaddress
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AnyHttpUrl, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import PydanticCustomError

from history_mcp.app import HTTP_TABLE, Application
from history_mcp.core.errors import SettingsError
from history_mcp.core.tenants import DEFAULT_TENANT, MAX_TENANTS, Tenant, Tenants, as_list

MCP_PATH = "/mcp"
SSE_PATH = "/sse"
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


def check_origin(text: str) -> str:
    """The scheme, host and port of a URL, as a browser spells them. Raises ValueError."""
    try:
        url = AnyHttpUrl(text.strip())
    except ValidationError:
        raise PydanticCustomError("url", "write a whole URL, such as https://history.example.com") from None
    if url.username or url.password or url.query or url.fragment or (url.path or "").rstrip("/") not in ("", MCP_PATH):
        raise PydanticCustomError("url", "give only the scheme, host and port, such as https://history.example.com")
    if not re.fullmatch(r"[a-z0-9_.-]+|\[[0-9a-f:]+\]", url.host or ""):
        raise PydanticCustomError("url", "name one host, such as https://history.example.com")
    is_usual_port = url.port == (443 if url.scheme == "https" else 80)
    return f"{url.scheme}://{url.host}" + ("" if is_usual_port else f":{url.port}")


def _check_host(host: str) -> str:
    host = host.strip().lower().removeprefix("[").removesuffix("]")
    try:
        check_origin(f"http://{url_host(host)}:1/")
        is_host = "/" not in host
    except ValueError:
        is_host = False
    if not is_host:
        raise PydanticCustomError("host", "give an address or a name with no scheme or port, such as 127.0.0.1")
    return host


def url_host(host: str) -> str:
    """A host as it is written inside a URL."""
    return f"[{host}]" if ":" in host else host


Origin = Annotated[str, AfterValidator(check_origin)]


class RemoteSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    host: Annotated[str, AfterValidator(_check_host)] = "127.0.0.1"
    port: int = Field(default=8765, ge=0, le=65535)
    public_url: Origin | None = None
    allowed_origins: Annotated[tuple[Origin, ...], BeforeValidator(as_list)] = ()
    requests_per_minute: int = Field(default=1200, ge=1, le=10_000_000)
    access_token_seconds: int = Field(default=900, ge=1, le=86_400)
    tenant: Tenant = DEFAULT_TENANT
    oauth_tenants: Tenants = ()

    @classmethod
    def load(cls, app: Application, **flags: Any) -> Self:
        """Flags beat the environment, which beats the table. None means not given. Raises SettingsError."""
        values = app.settings.section(HTTP_TABLE, cls).model_dump(exclude_unset=True)
        pushed_to, others = app.tenants()
        tenant = values.setdefault("tenant", pushed_to or DEFAULT_TENANT)
        values["oauth_tenants"] = values.get("oauth_tenants") or (tenant, *others)[:MAX_TENANTS]
        try:
            return cls.model_validate(values | {name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            flag = str(fault["loc"][0]).replace("_", "-")
            advice = fault["msg"].replace("Input should", "it should")
            raise SettingsError(f"--{flag} cannot be used: {advice}.") from error

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def local_origin(self) -> str:
        """Where this machine itself reaches the server."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return check_origin(f"http://{url_host(host)}:{self.port}")

    @property
    def origin(self) -> str:
        """The address under which clients know the server, and the issuer in OAuth."""
        return self.public_url or self.local_origin

    @property
    def resource(self) -> str:
        """The URL that people give their client, and the audience of access tokens."""
        return self.origin + MCP_PATH

    @property
    def offers_oauth(self) -> bool:
        """A passphrase must not cross a network in the clear."""
        return self.origin.startswith("https:") or AnyHttpUrl(self.origin).host in LOOPBACK_NAMES

    def is_own_resource(self, url: str) -> bool:
        """Whether a client's resource indicator means this server, by either transport."""
        try:
            return check_origin(url.rstrip("/").removesuffix(SSE_PATH)) == self.origin
        except ValueError:
            return False
