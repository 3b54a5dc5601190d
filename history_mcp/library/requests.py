"""The arguments of reading, listing and counting, declared once for the library, the tools and the commands.

Each request checks its values, and raises InputError.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, get_args

from history_mcp.core.arguments import About, arguments_of, check_flags, check_numbers, check_texts
from history_mcp.core.errors import InputError
from history_mcp.core.pages import FILE_CURSOR_PREFIX
from history_mcp.core.results import StatsGrouping
from history_mcp.core.text import quoted
from history_mcp.search.request import BranchFilter, ProjectFilter, SinceFilter, SourceFilter, UntilFilter


@dataclass(frozen=True)
class ReadRequest:
    """With the id alone, it asks for the first page of the whole conversation."""

    session_id: Annotated[str, About('An id, any unique prefix, or "current" for this conversation.')]
    _: KW_ONLY
    around: Annotated[int | None, About("The exchange around an excerpt's #N; -1 is the end.")] = None
    query: Annotated[str | None, About("Only the messages that match. With around: which part of a long one.")] = None
    outline: Annotated[bool, About("Each prompt, with the start of its closing reply.")] = False
    handoff: Annotated[bool, About("What is needed to carry on: instructions, plan, todos, files, failures.")] = False
    file: Annotated[str | None, About("A path: that file as this conversation left it, or at around.")] = None
    # With None, a query shows tool text when that matches better than any prose does.
    include_tools: Annotated[bool | None, About("Tool calls and output in full, not one line a call.")] = None
    agent: Annotated[str | None, About("A subagent's id: read its thread.")] = None
    cursor: Annotated[str | None, About("From the last line of an unfinished page.")] = None
    max_chars: Annotated[int | None, About("A smaller page, down to 500.")] = None

    def __post_init__(self) -> None:
        check_texts(query=self.query, agent=self.agent, cursor=self.cursor, file=self.file)
        check_flags(outline=self.outline, handoff=self.handoff, include_tools=self.include_tools)
        check_numbers(-1, around=0 if self.around is None else self.around)
        check_numbers(0, max_chars=0 if self.max_chars is None else self.max_chars)
        if self.outline and (self.words or self.around):
            raise InputError("outline cannot be combined with query or around; ask for one at a time.")
        if self.handoff and (self.outline or self.words or self.around or self.agent or self.cursor):
            raise InputError("handoff cannot be combined with outline, query, around, agent or cursor; give it alone.")
        if self.is_for_file and (self.outline or self.words or self.handoff):
            raise InputError("file cannot be combined with outline, query or handoff; ask for one at a time.")

    @property
    def is_for_file(self) -> bool:
        return bool((self.file or "").strip()) or (self.cursor or "").strip().startswith(FILE_CURSOR_PREFIX)

    @property
    def words(self) -> str:
        """The query; empty if it is blank."""
        return (self.query or "").strip()


@dataclass(frozen=True, kw_only=True)
class ListFilters:
    """They are written as for a search. A blank filter is no filter."""

    project: ProjectFilter = None
    branch: BranchFilter = None
    since: SinceFilter = None
    until: UntilFilter = None
    source: SourceFilter = None

    def __post_init__(self) -> None:
        check_texts(**{each.name: getattr(self, each.name) for each in arguments_of(ListFilters)})

    @property
    def filters(self) -> dict[str, str]:
        """The filters that were given, by name."""
        given = {each.name: (getattr(self, each.name) or "").strip() for each in arguments_of(ListFilters)}
        return {name: value for name, value in given.items() if value}


@dataclass(frozen=True, kw_only=True)
class RecentRequest(ListFilters):
    """`since` and `until` apply to a conversation's last message; with `detail`, to any prompt or reply."""

    detail: Annotated[bool, About("A digest of all active in the range: asked, commits, files, last words.")] = False
    # With False, such runs are only counted, unless there is nothing else. The tool and the command default to that.
    automated: Annotated[bool, About("Also list scripted and scheduled runs.")] = True
    limit: Annotated[int | None, About("Default: 10; with detail and a range, 100.", "N", short_flag="-n")] = None
    offset: Annotated[int, About("How many to skip.", "N")] = 0
    oldest_first: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flags(detail=self.detail, automated=self.automated, oldest_first=self.oldest_first)
        check_numbers(1, limit=1 if self.limit is None else self.limit)
        check_numbers(0, offset=self.offset)


@dataclass(frozen=True)
class StatsRequest(ListFilters):
    """Only what happened within the range of time, and on the branch, is counted."""

    by: Annotated[StatsGrouping, About("What each row stands for.")] = "month"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by not in (choices := get_args(StatsGrouping)):
            raise InputError(f"Totals cannot go by {quoted(str(self.by), 40)}; the choices are {', '.join(choices)}.")
