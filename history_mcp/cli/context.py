"""What commands share: the settings that the flags give, and the history opened with them."""

from typing import Any, get_args

import click

from history_mcp.app import Application, read_settings
from history_mcp.core.setting_values import SemanticMode
from history_mcp.core.settings import Settings
from history_mcp.library.history import ManagedHistory
from history_mcp.views.console import wait_for_index

_FLAGS, _APP = "history_mcp.flags", "history_mcp.app"


def settings_options(*, hidden: bool) -> list[click.Option]:
    def option(names: list[str], about: str, **details: Any) -> click.Option:
        return click.Option(names, help=about, hidden=hidden, expose_value=False, callback=_keep_flag, **details)

    folder = {"type": click.Path(file_okay=False, readable=False), "metavar": "DIR"}
    return [
        option(["--home"], "Holds the store, config.toml and notes.", **folder),
        option(["--index"], "Holds the index.", **folder),
        option(["--root", "--roots", "roots"], "A history to read; may be repeated.", multiple=True, **folder),
        option(["--semantic"], "Search by meaning.", type=click.Choice(get_args(SemanticMode), case_sensitive=False)),
    ]


def given_flags() -> dict[str, Any]:
    """The settings that were given as flags, by their names in Settings."""
    flags: dict[str, Any] = click.get_current_context().meta.setdefault(_FLAGS, {})
    return flags


def current_settings() -> Settings:
    return current_app().settings


def current_app() -> Application:
    """The application as the flags name it, closed when the command ends."""
    context = click.get_current_context()
    if _APP not in context.meta:
        context.meta[_APP] = context.with_resource(Application(read_settings(**given_flags())))
    app: Application = context.meta[_APP]
    return app


def open_history() -> ManagedHistory:
    """The history as it is stored, which may lag behind the transcripts."""
    return current_app().history


def caught_up_history() -> ManagedHistory:
    """The history for a reading command. If it still lags behind the transcripts, its notices say so."""
    history = open_history()
    wait_for_index(history.await_index)
    return history


def _keep_flag(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        flags = context.meta.setdefault(_FLAGS, {})
        flags[option.name] = flags.get(option.name, ()) + value if option.multiple else value
