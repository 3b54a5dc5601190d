"""What a caller asks of a search, as it was typed."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date
from typing import Annotated, Literal, get_args

from history_mcp.core.arguments import MAX_QUERY_CHARS, About, arguments_of, check_flags, check_numbers, check_texts
from history_mcp.core.errors import InputError
from history_mcp.core.model import SourceName, source_named
from history_mcp.core.text import quoted

Sort = Literal["relevance", "newest", "oldest"]
Group = Literal["conversation", "message"]

KINDS = ("prompt", "reply", "command", "edit", "error", "plan", "declined")
MAX_LIMIT = 100  # hits on a page; a larger limit gets this many, and the offset of the next page
MAX_WORDINGS = 5

# The filters that a list of conversations takes too.
ProjectFilter = Annotated[
    str | None,
    About(
        'A path or its last part; "." is the current project.',
        "NAME",
        short_flag="-p",
        is_filter=True,
        in_browser=True,
        in_ask=True,
    ),
]
SinceFilter = Annotated[
    str | None,
    About(
        "Inclusive, local time: 30d, yesterday, 2026-03 or 2026-03-14.",
        "WHEN",
        is_filter=True,
        in_browser=True,
        in_ask=True,
    ),
]
UntilFilter = Annotated[str | None, About("As since.", "WHEN", is_filter=True, in_browser=True, in_ask=True)]
BranchFilter = Annotated[str | None, About("A git branch.", "NAME", is_filter=True, in_browser=True)]
SourceFilter = Annotated[
    str | None, About(f"One of {', '.join(get_args(SourceName))}.", "AGENT", is_filter=True, in_browser=True)
]


@dataclass(frozen=True)
class SearchRequest:
    """The one declaration of a search's arguments: the library, the tool, the command, the browser and `ask` read it.

    A flag that is None is left to the search. A blank filter is no filter. Raises InputError.
    """

    query: Annotated[
        str,
        About(
            'The user\'s words, an identifier, an error, PR #12 or a commit. Only "a phrase" and a trailing * '
            "are syntax. Optional with a filter.",
            in_ask=True,
        ),
    ] = ""
    _: KW_ONLY
    also: Annotated[
        Sequence[str] | None,
        About("Up to 5 other wordings, in the terms likely used at the time.", "WORDS", in_ask=True),
    ] = ()
    kind: Annotated[str | None, About(f"Only: {', '.join(KINDS)}.", "KIND", is_filter=True, in_browser=True)] = None
    project: ProjectFilter = None
    include_assistant: Annotated[bool | None, About("Claude's words. Default: included.")] = None
    include_tools: Annotated[bool | None, About("Tool calls and output. Default: when needed.")] = None
    limit: Annotated[int, About("Hits to return.", "N", short_flag="-n")] = 20
    offset: Annotated[int, About("Hits to skip.", "N")] = 0
    since: SinceFilter = None
    until: UntilFilter = None
    branch: BranchFilter = None
    file: Annotated[
        str | None,
        About(
            "Only conversations that read or edited it: cart.py, or a folder/.", "PATH", is_filter=True, in_browser=True
        ),
    ] = None
    exclude: Annotated[
        str | None, About("Drop conversations that hold any of these words.", "WORDS", is_filter=True, is_words=True)
    ] = None
    sort: Annotated[Sort, About("oldest finds a first mention.", in_browser=True, in_ask=True)] = "relevance"
    source: SourceFilter = None
    group: Annotated[Group, About("message lists every matching message, in pages.")] = "conversation"
    # For our own callers that show less. "brief" has one excerpt a hit, no `more_in` and only the timeline's start.
    # "bare" has no excerpts either, goes by keywords alone, and finds nothing if one is missing.
    detail: Literal["full", "brief", "bare"] = "full"
    # For the browser.
    typing: bool = False  # the last word may be unfinished: if it is unknown, it is taken as a prefix
    by_day: bool = False  # fill `SearchResult.mention_days`
    during: tuple[date, date] | None = None  # keep only the matches that have a mention on these local days

    def __post_init__(self) -> None:
        object.__setattr__(self, "query", "" if self.query is None else self.query)
        check_texts(query=self.query, **{name: getattr(self, name) for name in _FILTERS})
        check_flags(include_assistant=self.include_assistant, include_tools=self.include_tools)
        check_numbers(1, limit=self.limit)
        check_numbers(0, offset=self.offset)
        if self.sort not in get_args(Sort):
            raise InputError("sort must be relevance, newest or oldest.")
        if self.group not in get_args(Group):
            raise InputError("group must be conversation or message.")
        if self.message_kind not in ("", *KINDS):
            raise InputError(f"There is no kind {quoted(self.message_kind, 40)}; the kinds are {', '.join(KINDS)}.")
        source_named(self.source)
        _check_wordings(self.wordings)

    @property
    def wordings(self) -> Sequence[str]:
        """`also` as a list, though it may be given as one text or as None."""
        return [self.also] if isinstance(self.also, str) else self.also or ()

    @property
    def message_kind(self) -> str:
        """The kind in lower case and in the singular; empty if none was given."""
        typed = (self.kind or "").strip().lower()
        return next((kind for kind in KINDS if typed in (f"{kind}s", f"{kind[:-1]}ies")), typed)

    @property
    def filters(self) -> dict[str, str]:
        """The filters that were given, by name."""
        return {name: value for name in _FILTERS if (value := (getattr(self, name) or "").strip())}


_FILTERS = [each.name for each in arguments_of(SearchRequest) if each.about.is_filter]


def _check_wordings(also: object) -> None:
    if not isinstance(also, list | tuple) or not all(isinstance(wording, str) for wording in also):
        raise InputError("also must be a list of texts, each another wording of the query.")
    if len(also) > MAX_WORDINGS:
        raise InputError(f"also has {len(also):,} wordings and the limit is {MAX_WORDINGS}; keep the likeliest.")
    if (chars := sum(map(len, also))) > MAX_QUERY_CHARS:
        raise InputError(
            f"also has {chars:,} characters and the limit is {MAX_QUERY_CHARS:,}; keep the most telling part."
        )
