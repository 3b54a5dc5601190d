"""Memory's commands: `remember`, `recall`, `ingest` and `dump`."""

import sys
from dataclasses import asdict
from typing import Any

import click

from history_mcp.core.errors import NOT_FOUND
from history_mcp.core.shell import our_command
from history_mcp.features.commands import current_host, json_option
from history_mcp.features.memory import present
from history_mcp.features.memory.access import MemoryAccess
from history_mcp.features.memory.drafts import draft_of
from history_mcp.features.memory.feature import MemoryFeature
from history_mcp.features.memory.files import text_of
from history_mcp.features.memory.hook import hook
from history_mcp.features.memory.recall import Recaller, is_blank
from history_mcp.features.memory.results import Rendered
from history_mcp.views.console import emit, emit_json, progress_bar, remark, wait_for_index

_MOST_INPUT_BYTES = 1_000_000

_category = click.option(
    "-c", "--category", default="", metavar="NAME", help="Such as feedback; or fact, note, document."
)
_collection = click.option("--collection", multiple=True, metavar="NAME", help="Only this one; may be repeated.")


@click.command()
@click.argument("words", nargs=-1, metavar="[TEXT]...")
@click.option("-c", "--category", default="", metavar="NAME", help="feedback, project, reference, or any other.")
@click.option("--source", default="", help="Where it comes from.")
@click.option("--name", default="", help="The note's title.")
@click.option("--fact", nargs=3, metavar="SUBJECT PREDICATE OBJECT", help="Keep a fact; TEXT is then its reason.")
@click.option("--valid-from", default="", metavar="DAY", help="The fact's first day.  [default: today]")
@click.option("--valid-to", default="", metavar="DAY", help="The day it stops holding.")
@click.option("--confidence", default="", metavar="LEVEL", help="0 to 1, or high, medium or low.")
@click.option("--supersede", is_flag=True, help="Close the other values of this subject and predicate.")
@click.option("--replaces", default="", metavar="ID", help="The note or fact that this one replaces.")
@click.option("--retire", default="", metavar="ID", help="A note or fact that no longer holds.")
@click.option("--plain", is_flag=True, help="Keep the text as one note, even if a chat model is set.")
@json_option
def remember(
    words: tuple[str, ...], fact: tuple[str, str, str] | None, plain: bool, as_json: bool, **given: Any
) -> None:
    """Keep a note or a fact.

    With - as TEXT, the text is read from standard input.

    \b
      history-mcp remember -c feedback "Run the tests before each commit"
      history-mcp remember --fact staging runs_on "Postgres 16" --supersede
    """
    text = text_of(sys.stdin.buffer.read(_MOST_INPUT_BYTES)) if words == ("-",) and sys.stdin else " ".join(words)
    draft = draft_of(context=text, **dict(zip(("subject", "predicate", "object"), fact or (), strict=False)), **given)
    _print(_memory().remember(draft, in_shell=True, plain=plain), as_json)


@click.command()
@click.argument("words", nargs=-1, metavar="[QUERY]...")
@_category
@_collection
@click.option("-n", "--limit", type=int, default=8, show_default=True, metavar="N", help="Items to show.")
@click.option("--plain", is_flag=True, help="Only the hits, even if a chat model is set.")
@json_option
def recall(
    words: tuple[str, ...], category: str, collection: tuple[str, ...], limit: int, plain: bool, as_json: bool
) -> None:
    """Search notes, facts and documents.

    With no QUERY it lists the notes and facts, as `dump` does.
    """
    memory = _memory()
    query, recaller = " ".join(words), memory.current().recaller()
    if is_blank(query):
        _print_everything(recaller, category, collection, as_json=as_json)
        return
    recalled = recaller.recall(query, category=category, collection=",".join(collection), limit=limit)
    if memory.assistant and not plain:
        recalled = memory.assistant.answer(recaller, recalled)
    if as_json:
        emit_json(present.recalled_record(recalled))
    else:
        history = current_host().history
        wait_for_index(history.await_index)
        conversations = present.matching_conversations(history, query, f"See `{our_command('search')}`.")
        emit(present.render_recalled(recalled, conversations))
    if not (recalled.answer.text or recalled.memos):
        click.get_current_context().exit(NOT_FOUND)


@click.command()
@click.argument("path", required=False, type=click.Path(readable=False))
@click.argument("category", default="")
@click.option("--collection", default="", metavar="NAME", help="[default: CATEGORY, or else the folder's name]")
@click.option("--remove", is_flag=True, help="Drop PATH, or the collection of that name. The files stay.")
@click.option("-v", "--verbose", is_flag=True, help="Name every file that was skipped.")
@json_option
def ingest(path: str | None, category: str, collection: str, remove: bool, verbose: bool, as_json: bool) -> None:
    """Add a file or a folder to what `recall` searches.

    It is kept current from then on. With no PATH, the collections are listed.
    """
    if path is None and (remove or collection):
        raise click.UsageError("PATH is missing")
    if path is None:
        memory = _memory().current()
        recaller, places = memory.recaller(), memory.places()
        text = present.render_collections(recaller.collections(), places, recaller.notices())
        result = Rendered(text, present.collection_records(recaller.collections(), places))
    elif remove:
        removed = _memory().open().remove(path)
        result = Rendered(f"Dropped the documents from {', '.join(removed)}. The files stay.", {"removed": removed})
    else:
        with progress_bar(after=0.3) as show:
            ingested = _memory().open().ingest(path, category=category, collection=collection, on_progress=show)
        result = Rendered(present.render_ingested(ingested, verbose=verbose), asdict(ingested))
    _print(result, as_json)


@click.command()
@_category
@_collection
@json_option
def dump(category: str, collection: tuple[str, ...], as_json: bool) -> None:
    """Print every note and fact, or a collection's documents."""
    _print_everything(_memory().current().recaller(), category, collection, as_json=as_json)


def _print_everything(recaller: Recaller, category: str, collection: tuple[str, ...], *, as_json: bool) -> None:
    total, memos = recaller.everything(category=category, collection=",".join(collection))
    if as_json:
        emit_json({"items": map(present.memo_record, memos), "notices": recaller.notices()})
        return
    for block in present.whole_blocks(memos):
        emit(block)
    remark(recaller.notices())
    if not total:
        remark([f"Nothing is stored here yet; see `{our_command('remember', '--help')}`."])


def _print(result: Rendered, as_json: bool) -> None:
    if as_json:
        emit_json(result.record)
    else:
        emit(result.text)


def _memory() -> MemoryAccess:
    return current_host().feature(MemoryFeature).access


COMMANDS = (remember, recall, ingest, dump, hook)
