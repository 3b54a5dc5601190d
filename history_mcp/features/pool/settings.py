"""The `[pool]` table of config.toml: where the pool is, and which conversations go to which tenant."""

import re
import socket
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr
from pydantic_core import PydanticCustomError

from history_mcp.core.errors import SettingsError
from history_mcp.core.exclusion import is_excluded, matches, may_be_excluded, may_match, with_link_targets
from history_mcp.core.settings import ENV_PREFIX, Settings
from history_mcp.core.tenants import DEFAULT_TENANT, MAX_TENANTS, Tenant, Tenants, check_tenant

if TYPE_CHECKING:
    from history_mcp.library.pipeline import Pipeline

EXAMPLE_URL = "postgresql://USER@HOST:5432/DATABASE"


class StoreKind(StrEnum):
    """A machine has two stores, and the pool keeps their contents apart."""

    HISTORY = "history"
    MEMORY = "memory"

    @classmethod
    def of(cls, pipeline: "Pipeline") -> "StoreKind":
        return cls.HISTORY if pipeline.store.path == pipeline.settings.store_path else cls.MEMORY


def _check_machine(name: str) -> str:
    if not (name := name.strip()).isprintable() or not 0 < len(name) <= 63:
        raise PydanticCustomError("machine", "a machine's name is one line of up to 63 characters")
    return name


def _check_url(url: SecretStr) -> SecretStr:
    """A password with a bare @ or / would be read as a host or a database, and so be shown in messages."""
    text = url.get_secret_value().strip()
    if text and not re.fullmatch(r"postgres(ql)?://([^@/\s]*@)?[^@\s]*", text):
        advice = f"write it like {EXAMPLE_URL}; a password with @, / or spaces goes in `password`"
        raise PydanticCustomError("url", advice)
    return SecretStr(text)


def _served_tenant(settings: Settings) -> str:
    try:
        return check_tenant(settings.given("remote", "tenant") or DEFAULT_TENANT)
    except ValueError as error:
        raise SettingsError(f"{settings.config_path}: [remote] tenant cannot be used: {error}.") from None


Patterns = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class PoolSettings(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    url: Annotated[SecretStr, AfterValidator(_check_url)] = SecretStr("")
    password: SecretStr = SecretStr("")
    machine: Annotated[str, AfterValidator(_check_machine)] = ""
    tenant: Tenant = ""
    tenant_projects: Annotated[dict[Tenant, Patterns], Field(max_length=MAX_TENANTS)] = {}
    exclude_projects: Patterns = ()
    push: bool = True
    push_memory: bool = True
    serve: bool = False
    read_tenants: Tenants = ()
    timeout_seconds: int = Field(default=30, ge=2, le=3600)

    @classmethod
    def load(cls, settings: Settings) -> Self:
        """The table with its defaults filled in. Raises SettingsError."""
        given = settings.section("pool", cls)
        if not given.url.get_secret_value():
            raise SettingsError(
                f'No pool is set; put url = "{EXAMPLE_URL}" under [pool] in {settings.config_path}, '
                f"or set {ENV_PREFIX}POOL_URL."
            )
        defaults = {
            "machine": given.machine or socket.gethostname().partition(".")[0][:63] or "unnamed",
            "tenant": given.tenant or _served_tenant(settings),
            "exclude_projects": (*settings.exclude_projects, *given.exclude_projects),
        }
        return given.model_copy(update=defaults)

    @property
    def destinations(self) -> tuple[str, ...]:
        """The tenants that this machine pushes to."""
        return tuple(dict.fromkeys([self.tenant, *self.tenant_projects]))

    @property
    def routing(self) -> str:
        """A text that changes whenever the answers of `tenant_of` might."""
        return repr((self.tenant, self.tenant_projects, with_link_targets(self.exclude_projects), self.push_memory))

    def tenant_of(self, kind: StoreKind, paths: Sequence[str], folder: str, visited: Sequence[str]) -> str | None:
        """The tenant for a project with these paths, or None if it stays on this machine.

        Claude Code's name for its `folder` counts only if no path is known. A `visited` folder can keep it here.
        """

        def fits(patterns: tuple[str, ...]) -> bool:
            # Links are not resolved here: a link must not send a project to another tenant.
            return any(matches(path, patterns) for path in paths) if any(paths) else may_match(folder, patterns)

        private = self.exclude_projects
        kept = any(is_excluded(path, private) for path in paths) if any(paths) else may_be_excluded(folder, private)
        kept = kept or any(is_excluded(path, private) for path in visited)
        if kept or (kind is StoreKind.MEMORY and not self.push_memory):
            return None
        return next((tenant for tenant, patterns in self.tenant_projects.items() if fits(patterns)), self.tenant)
