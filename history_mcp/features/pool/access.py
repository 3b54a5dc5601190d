"""Opening the pool that the settings name. Tools and commands come through here, since psycopg is an extra."""

from typing import TYPE_CHECKING

from history_mcp.core import extras
from history_mcp.features.base import Host
from history_mcp.features.pool.settings import PoolSettings

if TYPE_CHECKING:
    from history_mcp.features.pool.pool import Pool


def open_pool(host: Host, *, timeout_seconds: int | None = None) -> "Pool":
    """It connects when first used. `timeout_seconds` can only shorten the setting. Raises HistoryError."""
    options = PoolSettings.load(host.settings)
    if timeout_seconds:
        options = options.model_copy(update={"timeout_seconds": min(options.timeout_seconds, timeout_seconds)})
    extras.require("pool")

    from history_mcp.features.pool.pool import Pool

    return Pool(host, options)
