"""Totals of conversations, prompts, commits, pull requests and tokens. What a fork copied is counted once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from datetime import date, timedelta
from functools import cache
from typing import Literal, NamedTuple

from history_mcp.core.model import Conversation, Tokens
from history_mcp.core.results import StatsGrouping, StatsRow
from history_mcp.library.activity import Activity, milliseconds

_QUARTER_HOUR = 900_000  # milliseconds; no time zone begins a day within one
_TIME_GROUPINGS = ("day", "week", "month")


class _Event(NamedTuple):
    kind: Literal["conversation", "prompt", "commit", "pull request", "tokens"]
    conversation: int
    time: int  # milliseconds since the epoch
    branch: str
    model: str = ""
    tokens: Tokens | None = None


def total_of(activity: Activity) -> StatsRow:
    return _row("", list(_events(activity)), _without_counts(activity))


def count_by(activity: Activity, by: StatsGrouping, projects: Mapping[int, str]) -> tuple[list[StatsRow], StatsRow]:
    """The rows and their total. Rows of time are in order; of others, those with the most output come first."""
    events, uncounted = list(_events(activity)), _without_counts(activity)
    key_of = _key_function(activity, by, projects)
    groups = defaultdict(list)
    for event in events:
        groups[key_of(event)].append(event)
    rows = [_row(key, group, uncounted) for key, group in groups.items() if key is not None]
    rows.sort(key=lambda row: row.key)
    if by not in _TIME_GROUPINGS:
        rows.sort(key=lambda row: (row.tokens.output if row.tokens else 0, row.prompts), reverse=True)
    return rows, _row("", events, uncounted)


def _events(activity: Activity) -> Iterator[_Event]:
    """All that passes the filters. A conversation in which nothing else does is an event of its own."""
    prompts, sums = defaultdict(list), defaultdict(list)
    for prompt in activity.prompts:
        prompts[prompt.conversation].append(prompt)
    for each in activity.token_sums:
        sums[each.conversation].append(each)
    seen: set[Hashable] = set()
    for conversation in activity.conversations:
        key = conversation.key
        named: dict[Hashable, _Event] = {
            each.identity: _Event("prompt", key, each.time, each.branch) for each in prompts[key]
        }
        named |= _produced(activity, conversation)
        events = [event for name, event in named.items() if name not in seen]
        seen.update(named)
        events += [_Event("tokens", key, each.time, each.branch, each.model, each.tokens) for each in sums[key]]
        if passing := [event for event in events if activity.counts(event.time, event.branch)]:
            yield from passing
        elif activity.counts(ended := milliseconds(conversation.ended), conversation.branch):
            yield _Event("conversation", key, ended, conversation.branch)


def _produced(activity: Activity, conversation: Conversation) -> dict[Hashable, _Event]:
    """A conversation's commits by hash, and its pull requests by address."""
    found: dict[Hashable, _Event] = {}
    for commit in conversation.commits:
        time = milliseconds(commit.time)
        found[commit.sha] = _Event("commit", conversation.key, time, activity.branch_at(conversation, time))
    for request in conversation.pull_requests:
        time = milliseconds(request.time)
        found[request.url] = _Event("pull request", conversation.key, time, activity.branch_at(conversation, time))
    return found


def _without_counts(activity: Activity) -> set[int]:
    """The conversations that had replies, but whose tokens were never recorded."""
    counted = {each.conversation for each in activity.token_sums}
    typed = Counter(each.conversation for each in activity.prompts)
    answered = (each for each in activity.conversations if each.prompts_only or each.message_count > typed[each.key])
    # A fork that added no reply has no tokens of its own, though they were recorded.
    counted_ids = {each.id for each in activity.conversations if each.key in counted}
    return {each.key for each in answered if each.key not in counted and each.continues not in counted_ids}


def _key_function(activity: Activity, by: StatsGrouping, projects: Mapping[int, str]) -> Callable[[_Event], str | None]:
    """What names an event's row. None leaves it out of all rows."""
    if by == "project":
        return lambda event: projects[event.conversation]
    if by == "branch":
        return lambda event: event.branch
    if by == "model":
        main_models = _main_models(activity)
        return lambda event: event.model if event.tokens else main_models.get(event.conversation)

    @cache
    def period_of(quarter_hour: int) -> str:
        day = date.fromtimestamp(quarter_hour * _QUARTER_HOUR / 1000)
        if by == "week":
            day -= timedelta(days=day.weekday())
        return day.isoformat()[: 7 if by == "month" else 10]

    return lambda event: period_of(event.time // _QUARTER_HOUR)


def _main_models(activity: Activity) -> dict[int, str]:
    """For each conversation, the model that wrote the most in it. Its prompts and commits go to that model's row."""
    written: Counter[tuple[int, str]] = Counter()
    for each in activity.token_sums:
        written[each.conversation, each.model] += each.tokens.output
    return dict(sorted(written, key=lambda pair: (written[pair], pair)))


def _row(key: str, events: list[_Event], without_counts: set[int]) -> StatsRow:
    kinds = Counter(event.kind for event in events)
    conversations = {event.conversation for event in events}
    tokens = [event.tokens for event in events if event.tokens]
    return StatsRow(
        key=key,
        conversations=len(conversations),
        prompts=kinds["prompt"],
        commits=kinds["commit"],
        pull_requests=kinds["pull request"],
        tokens=Tokens(*map(sum, zip(*tokens, strict=True))) if tokens else None,
        uncounted=len(conversations & without_counts),
    )
