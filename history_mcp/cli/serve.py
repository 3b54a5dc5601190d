"""`serve`: the MCP server."""

import logging
import os
import stat
from functools import partial

import click

from history_mcp.app import read_settings
from history_mcp.cli.context import current_settings, given_flags
from history_mcp.core.heap import share_one_arena
from history_mcp.core.settings import APP_NAME
from history_mcp.server.stdio import serve_stdio


@click.command()
@click.option("--memory", is_flag=True, help="Add the tools for notes, facts and documents.")
@click.option("--http", is_flag=True, help="Serve over HTTP, to clients that hold a token.")
@click.option("--host", help="The address to bind.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="The port to bind.")
@click.option("--public-url", metavar="URL", help="The address that a tunnel or proxy gives this server.")
def command(memory: bool, http: bool, host: str | None, port: int | None, public_url: str | None) -> None:
    """Serve the MCP tools, and keep the index current."""
    logging.basicConfig(format=f"{APP_NAME}: %(message)s")
    turned_on = ["memory"] * memory
    if http:
        from history_mcp.http.server import serve_http

        share_one_arena()
        serve_http(current_settings(), turned_on, host=host, port=port, public_url=public_url)
    if (host, port, public_url) != (None, None, None):
        raise click.UsageError("--host, --port and --public-url need --http")

    if stat.S_ISCHR(os.fstat(0).st_mode):
        current_settings()  # at a terminal no client will ask, so a bad setting is reported now
    serve_stdio(partial(read_settings, **given_flags()), turned_on)
