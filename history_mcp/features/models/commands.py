"""`ask`: one question, answered by a chat model."""

from functools import cache, partial

import click

from history_mcp.core.errors import FAILED, NOT_FOUND, SettingsError
from history_mcp.features.commands import current_host, json_option
from history_mcp.features.models import present
from history_mcp.features.models.ask import loop
from history_mcp.features.models.feature import ModelsFeature
from history_mcp.views.console import emit, emit_json, wait_for_index


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="QUESTION...")
@click.option("-p", "--project", metavar="NAME", help="A path or its last part; . is the current project.")
@click.option("--no-commands", is_flag=True, help="Run none of the commands that the settings allow.")
@json_option
def ask(words: tuple[str, ...], project: str | None, no_commands: bool, as_json: bool) -> None:
    """Have a chat model answer a question, with sources.

    It needs a service under [chat] in config.toml, which is sent the question and all that the model reads.
    """
    models = current_host().feature(ModelsFeature)
    settings, memory = models.settings, models.memory
    if not models.has_chat:
        raise SettingsError(
            f'ask needs a chat model; in {settings.config_path}, add [chat] with a service, such as "ollama", and a '
            "model. `search` needs none."
        )
    if not models.assistant.is_used_for("ask"):
        raise SettingsError(f'{settings.config_path}: [chat] use_for leaves out "ask"; add it.')

    history = models.host.history
    wait_for_index(history.await_index)
    has_memory = memory.is_enabled() or memory.access.options().notes.is_dir() or memory.was_used()
    recaller = cache(partial(memory.access.recaller, history)) if has_memory else None
    asked = loop.ask(settings, history, " ".join(words), project=project, recaller=recaller, may_run=not no_commands)
    if as_json:
        emit_json(present.asked_record(asked))
    else:
        emit(present.render_asked(asked))
    if not (asked.answer and asked.answer.references):
        click.get_current_context().exit(NOT_FOUND if asked.answer else FAILED)


COMMANDS = (ask,)
