"""Who is calling a tool over HTTP, and whether they may."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mcp.server.auth.middleware.auth_context import get_access_token

from history_mcp.core.errors import HistoryError
from history_mcp.features.base import Caller
from history_mcp.http.grants import WRITE_SCOPE
from history_mcp.http.provider import GrantedAccess
from history_mcp.library.reader import Reader
from history_mcp.tools.tool import Arguments, Tool

MAX_SERVICE_CALLS = 24  # all tools share anyio's 40 threads


class AccessError(HistoryError):
    """The caller's token does not allow this."""


def current_caller() -> Caller:
    """The caller of the request being served, also from its worker thread. Raises AccessError if there is none."""
    token = get_access_token()
    if not isinstance(token, GrantedAccess):
        raise AccessError("This call carries no token; connect again.")
    return Caller(token.grant.tenants, WRITE_SCOPE in token.scopes, token.grant.may_chat)


def authorize(tool: Tool[Any]) -> None:
    """Raises AccessError."""
    if tool.writes and not current_caller().may_write:
        raise AccessError(
            f"{tool.name} needs the scope {WRITE_SCOPE}, and this token only reads. The server's owner can make one "
            "with `history-mcp token create --write`, or allow writing when approving this client again."
        )


def check_local_access(own_tenant: str, other_tenants: Collection[str]) -> None:
    """The local store mixes tenants, so a caller must have every tenant that is in it. Raises AccessError."""
    tenants = current_caller().tenants
    if own_tenant not in tenants:
        raise AccessError(
            f"This server holds nothing for this token's tenants ({', '.join(tenants)}); "
            "ask its owner for another token."
        )
    if not set(other_tenants) <= set(tenants):
        raise AccessError(
            "This server answers from its own store, which does not keep tenants apart; ask its owner for a token "
            "with all of its tenants, or to set serve = true under [pool]."
        )


def with_service_limit(tools: Sequence[Tool[Any]]) -> list[Tool[Any]]:
    """The same tools, with a limit on calls that wait for a model, so that searches always find a free thread."""
    room = threading.BoundedSemaphore(MAX_SERVICE_CALLS)

    def run(tool: Tool[Any], reader: Reader, arguments: Arguments) -> str:
        if not room.acquire(blocking=False):
            raise HistoryError(f"{MAX_SERVICE_CALLS} calls are already waiting for the model; try again shortly.")
        try:
            return tool.run(reader, arguments)
        finally:
            room.release()

    return [replace(tool, run=partial(run, tool)) if tool.open_world else tool for tool in tools]
