"""`search`: find conversations."""

import gc
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import click

from history_mcp.cli import options
from history_mcp.cli.context import caught_up_history
from history_mcp.cli.messages import print_messages
from history_mcp.core.errors import NOT_FOUND
from history_mcp.search.request import SearchRequest
from history_mcp.search.results import Score, SearchResult
from history_mcp.views.console import emit, emit_json, in_terminal, remark
from history_mcp.views.hits import advice, hit_lines, next_offset, shortened, summary
from history_mcp.views.records import search_record

if TYPE_CHECKING:
    from history_mcp.library.reader import Reader

FLAGS = {"assistant": "--assistant", "tools": "--tools"}
_LIKE_AN_OPTION = re.compile(r"--[A-Za-z][\w-]*(?==|$)")
_STRAYS = "history_mcp.strays"


class _QueryCommand(click.Command):
    """What is not exactly one of our options belongs to the query, so `rm -rf` and `--no-cache` need no quoting."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = {
            spelling: parameter
            for parameter in self.get_params(ctx)
            if isinstance(parameter, click.Option)
            for spelling in (*parameter.opts, *parameter.secondary_opts)
        }
        given: list[str] = []
        words: list[str] = []
        rest = iter(args)
        for word in rest:
            if word == "--":
                words += rest
            elif word in known and not known[word].is_flag:
                if (value := next(rest, None)) is None:
                    return super().parse_args(ctx, [*given, word])
                given += [word, value]
            elif (
                word in known
                or (word.startswith("--") and word.partition("=")[0] in known)
                or re.fullmatch(r"-n\d+", word)
            ):
                given.append(word)
            else:
                words.append(word)
                if (stray := _LIKE_AN_OPTION.match(word)) and not ctx.resilient_parsing:
                    _refuse_misspelt(ctx, stray[0], list(known))
                    ctx.meta.setdefault(_STRAYS, []).append(stray[0])
        return super().parse_args(ctx, given + (["--", *words] if words and not ctx.resilient_parsing else []))


@click.command(cls=_QueryCommand)
@click.argument("words", metavar="[QUERY]...", nargs=-1)
@options.declared(
    SearchRequest, query=None, limit={"default": None, "help": "Show this many.  [default: 20; 10 in a terminal]"}
)
@click.option("--explain", is_flag=True, help="Show each hit's score, by which they are sorted, and its parts.")
@options.as_json
def command(words: tuple[str, ...], limit: int | None, explain: bool, as_json: bool, **rest: Any) -> None:
    """Find conversations by words, an error or a question.

    It searches what you and Claude said, and tool calls and output too when that is not enough. Only "a phrase" and
    a trailing * are syntax; a phrase needs quotes of its own: search '"connection pool"'. Put -- before words that
    are also options.
    """
    history = caught_up_history()
    gc.freeze()  # or the imports that follow would set off a collection, which finds nothing and takes 15 ms
    _refuse_unheard_of(history, click.get_current_context().meta.get(_STRAYS, []))
    if limit is None:
        limit = 10 if in_terminal() and not as_json else 20
    # In an ASCII locale, Python hands over the bytes of other letters undecoded.
    query = " ".join(words).encode(errors="surrogateescape").decode(errors="replace")
    result = history.search(query, limit=limit, **rest)
    if as_json:
        emit_json(search_record(result, history.files_edited, explain=explain))
        remark(result.notices)
    elif result.request.group == "message":
        print_messages(result)
    else:
        print_hits(result, explain=explain)
    if not result.hits:
        click.get_current_context().exit(NOT_FOUND)


def print_hits(result: SearchResult, *, explain: bool = False) -> None:
    result = shortened(result)
    above, below = summary(result, FLAGS), list(filter(None, [advice(result, FLAGS), _paging(result)]))
    explanations = [_explanation(hit.score) if explain else "" for hit in result.hits]
    if not result.hits:
        remark([*above, *below])
    elif in_terminal():
        from history_mcp.cli.terminal.hits import draw_hits

        draw_hits(result, above, below, explanations)
    else:
        emit("\n".join([*above, *_plain_hits(result, explanations), *below]))
    remark(result.notices)


def _plain_hits(result: SearchResult, explanations: list[str]) -> Iterator[str]:
    for hit, explanation in zip(result.hits, explanations, strict=True):
        yield from hit_lines(hit, result)
        yield from [f"   {explanation}"] if explanation else []


def _paging(result: SearchResult) -> str:
    listed = result.total + result.partial + result.asked
    if not result.hits:
        return f"There are only {listed:,} hits; use a smaller --offset." if listed else ""
    return f"Next page: --offset {offset}" if (offset := next_offset(result)) else ""


def _explanation(score: Score) -> str:
    """The sum by which the hits are sorted, with the features that make up its first part."""
    features = ", ".join(f"{name} {value:+.3f}" for name, value in score.features.items())
    parts = [f"keywords {score.keywords:.3f}" + f" ({features})" * bool(features)]
    parts += [f"meaning {score.meaning:.3f}", f"recency {score.recency:.3f}"]
    parts += [f"{name} {value:.3f}" for name, value in (("period", score.period), ("origin", score.origin)) if value]
    return f"score {score.total:.3f} = {' + '.join(parts)}"


def _refuse_misspelt(context: click.Context, word: str, known: list[str]) -> None:
    if near := get_close_matches(word[:40], known, n=1, cutoff=0.85):
        context.fail(f"There is no option {word}; did you mean {near[0]}? To search for it, put -- before it.")


def _refuse_unheard_of(history: "Reader", strays: list[str]) -> None:
    """A word that looks like an option and was never written in any conversation is a mistaken option."""
    for word in strays[:10]:
        if not history.search(f'"{word}"', include_assistant=True, include_tools=True, limit=1).total:
            raise click.UsageError(f"There is no option {word[:60]}, and no conversation holds that text")
        remark([f"{word[:60]} is no option of search, so it is part of the query."])
