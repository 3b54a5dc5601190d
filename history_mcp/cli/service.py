"""`service install|status|uninstall`."""

from dataclasses import asdict

import click

from history_mcp.cli import options
from history_mcp.cli.context import current_settings, given_flags
from history_mcp.core.errors import HistoryError
from history_mcp.core.shell import our_command
from history_mcp.install import launcher, service
from history_mcp.views.console import emit_json


@click.group("service")
def command() -> None:
    """Keep archiving and indexing when no window is open.

    Runs `watch` as a systemd user unit, or on macOS as a launchd agent.
    """


@command.command()
@click.option("--dry-run", is_flag=True, help="Print the service's file, and change nothing.")
@click.option("--force", is_flag=True, help="On macOS, go on in a guarded folder: you gave Full Disk Access.")
def install(dry_run: bool, force: bool) -> None:
    """Start the watcher now and at each login, with the settings now in force."""
    settings = current_settings()  # a bad setting is better refused here than in the service's log
    manager, variables = service.find_manager(), launcher.variables(given_flags())
    if not force and (obstacle := service.obstacle(manager, settings)):
        raise HistoryError(f"{obstacle} If you have given it Full Disk Access, add --force.")
    if dry_run:
        click.echo(f"Would write {manager.path} and start it:", err=True)
        click.echo(service.definition(manager, variables), nl=False)
        return
    if backup := service.install(manager, variables):
        click.echo(f"The file that was there is kept as {backup}.")
    click.echo(f"Installed and started {manager.path}.\nIts log: {manager.log}")


@command.command()
@options.as_json
def status(as_json: bool) -> None:
    """Say whether it is installed and running; exit 1 if it is not running."""
    state = service.status(service.find_manager())
    install_again = our_command("service", "install")
    if as_json:
        emit_json(asdict(state))
    elif not state.installed:
        click.echo(f"The service is not installed; to add it, run `{install_again}`.")
    elif state.running:
        click.echo(f"The service is running ({state.path}).\nIts log: {state.log}")
    else:
        click.echo(f"The service is installed ({state.path}) but not running: {state.detail}.")
        click.echo(f"Read `{state.log}`, then run `{install_again}`.")
    click.get_current_context().exit(0 if state.running else 1)


@command.command()
def uninstall() -> None:
    """Stop the watcher and remove its file. The store and the index stay."""
    manager = service.find_manager()
    if not manager.path.exists():
        click.echo("The service is not installed.")
        return
    service.uninstall(manager)
    click.echo(f"Stopped the service and removed {manager.path}.")
