"""Totals of conversations, prompts, commits, pull requests and tokens. What a fork copied is counted once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache

from history_mcp.core.model import Conversation, Tokens
from history_mcp.core.results import StatsGrouping, StatsRow
from history_mcp.library.activity import Activity, milliseconds

_QUARTER_HOUR = 900_000  # milliseconds; no time zone begins a day within one
_TIME_GROUPINGS = ("day", "week", "month")

# From a conversation's key, a time, a branch and a model (empty but for tokens) to a row's key. None is in no row.
_RowKey = Callable[[int, int, str, str], str | None]


@dataclass
class _Tally:
    conversations: set[int] = field(default_factory=set)
    prompts: int = 0
    commits: int = 0
    pull_requests: int = 0
    tokens: list[Tokens] = field(default_factory=list)


def total_of(activity: Activity) -> StatsRow:
    return _row("", _count(activity, lambda *_: "").values(), activity.lacking_tokens())


def count_by(activity: Activity, by: StatsGrouping, projects: Mapping[int, str]) -> tuple[list[StatsRow], StatsRow]:
    """The rows and their total. Rows of time are in order; of others, those with the most output come first."""
    tallies, uncounted = _count(activity, _row_key(activity, by, projects)), activity.lacking_tokens()
    rows = [_row(key, [tally], uncounted) for key, tally in tallies.items() if key is not None]
    rows.sort(key=lambda row: row.key)
    if by not in _TIME_GROUPINGS:
        rows.sort(key=lambda row: (row.tokens.output if row.tokens else 0, row.prompts), reverse=True)
    return rows, _row("", tallies.values(), uncounted)


def _count(activity: Activity, row_key: _RowKey) -> dict[str | None, _Tally]:
    tallies: dict[str | None, _Tally] = defaultdict(_Tally)
    thrown_away = _Tally()

    def tally(conversation: int, time: int, branch: str, model: str = "") -> _Tally:
        """The tally that something goes to. What does not pass the filters gets one that is thrown away."""
        if not activity.counts(time, branch):
            return thrown_away
        found = tallies[row_key(conversation, time, branch, model)]
        found.conversations.add(conversation)
        return found

    def tally_at(conversation: Conversation, time: int) -> _Tally:
        return tally(conversation.key, time, activity.branch_at(conversation, time))

    for key, time, branch, model, tokens in activity.token_sums:
        tally(key, time, branch, model).tokens.append(tokens)
    # Of a prompt, commit or pull request that several conversations have, the oldest one's is put in last, and stays.
    newest_first = activity.conversations[::-1]
    newness = {each.key: place for place, each in enumerate(newest_first)}
    prompts = {each.identity: each for each in sorted(activity.prompts, key=lambda each: newness[each.conversation])}
    commits = {commit.sha: (each, commit) for each in newest_first for commit in each.commits}
    requests = {request.url: (each, request) for each in newest_first for request in each.pull_requests}
    for key, time, branch, _ in prompts.values():
        tally(key, time, branch).prompts += 1
    for conversation, commit in commits.values():
        tally_at(conversation, milliseconds(commit.time)).commits += 1
    for conversation, request in requests.values():
        tally_at(conversation, milliseconds(request.time)).pull_requests += 1
    # A conversation with none of these, such as a plain copy, is counted where it ended.
    counted = {key for each in tallies.values() for key in each.conversations}
    for conversation in activity.conversations:
        if conversation.key not in counted:
            tally(conversation.key, milliseconds(conversation.ended), conversation.branch)
    return tallies


def _row_key(activity: Activity, by: StatsGrouping, projects: Mapping[int, str]) -> _RowKey:
    if by == "project":
        return lambda conversation, _time, _branch, _model: projects[conversation]
    if by == "branch":
        return lambda _conversation, _time, branch, _model: branch
    if by == "model":
        main_models = _main_models(activity)
        return lambda conversation, _time, _branch, model: model or main_models.get(conversation)

    @cache
    def period_of(quarter_hour: int) -> str:
        day = date.fromtimestamp(quarter_hour * _QUARTER_HOUR / 1000)
        if by == "week":
            day -= timedelta(days=day.weekday())
        return day.isoformat()[: 7 if by == "month" else 10]

    return lambda _conversation, time, _branch, _model: period_of(time // _QUARTER_HOUR)


def _main_models(activity: Activity) -> dict[int, str]:
    """For each conversation, the model that wrote the most in it. Its prompts and commits go to that model's row."""
    written: Counter[tuple[int, str]] = Counter()
    for each in activity.token_sums:
        written[each.conversation, each.model] += each.tokens.output
    return dict(sorted(written, key=lambda pair: (written[pair], pair)))


def _row(key: str, tallies: Collection[_Tally], without_counts: set[int]) -> StatsRow:
    conversations = {key for each in tallies for key in each.conversations}
    tokens = [counts for each in tallies for counts in each.tokens]
    uncounted = len(conversations & without_counts)
    sums = Tokens(*map(sum, zip(*tokens, strict=True))) if tokens else Tokens(0, 0, 0, 0)
    return StatsRow(
        key=key,
        conversations=len(conversations),
        prompts=sum(each.prompts for each in tallies),
        commits=sum(each.commits for each in tallies),
        pull_requests=sum(each.pull_requests for each in tallies),
        tokens=sums if tokens or not uncounted else None,
        uncounted=uncounted,
    )
