"""Conversations by time and by project, and what was done in them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile, zip_longest

from history_mcp.core.model import Conversation, Message, Role, nothing_from, source_named
from history_mcp.core.paths import project_key
from history_mcp.core.results import Digest, Listed, Project, Recent, Stats
from history_mcp.core.settings import Settings
from history_mcp.core.text import one_line
from history_mcp.library.activity import Activity, Period
from history_mcp.library.requests import ListFilters, RecentRequest, StatsRequest
from history_mcp.library.stats import count_by, total_of
from history_mcp.search.branches import on_branch
from history_mcp.search.dates import parse_range
from history_mcp.search.ids import short_id
from history_mcp.search.memo import Latest
from history_mcp.search.projects import in_project
from history_mcp.store.storage import Storage

_PROMPT_CHARS = 200
_DEFAULT_LIMIT, _DIGEST_LIMIT = 10, 100


@dataclass(frozen=True)
class _Filtered:
    """The conversations that pass a list's filters, latest first. Each lies at least partly within the period."""

    conversations: list[Conversation]
    period: Period
    branches: list[str]
    notices: tuple[str, ...]


def list_recent(storage: Storage, settings: Settings, request: RecentRequest, notices: tuple[str, ...]) -> Recent:
    stored = storage.conversations()
    filtered = _filter(storage, stored, settings, request)
    period = filtered.period
    found = [
        each
        for each in filtered.conversations
        if period.holds(each.ended) or (request.detail and _was_active(storage, each, period))
    ]
    kept = found if request.automated else [each for each in found if not each.automated] or found
    limit = request.limit or (
        _DIGEST_LIMIT if request.detail and (any(period) or filtered.branches) else _DEFAULT_LIMIT
    )
    shown = (kept[::-1] if request.oldest_first else kept)[request.offset : request.offset + limit]
    activity = Activity(storage, kept, period, filtered.branches) if request.detail else None
    return Recent(
        conversations=[
            Listed(short_id(stored, each.id), each, _digest(storage, each, period, activity) if activity else None)
            for each in shown
        ],
        total=len(kept),
        offset=request.offset,
        stored=len(stored),
        notices=notices + filtered.notices,
        folded=len(found) - len(kept),
        totals=total_of(activity) if activity else None,
    )


def gather_stats(storage: Storage, settings: Settings, request: StatsRequest, notices: tuple[str, ...]) -> Stats:
    stored = storage.conversations()
    filtered = _filter(storage, stored, settings, request)
    activity = Activity(storage, filtered.conversations, filtered.period, filtered.branches)
    rows, total = count_by(activity, request.by, _project_paths(stored) if request.by == "project" else {})
    return Stats(by=request.by, rows=rows, total=total, stored=len(stored), notices=notices + filtered.notices)


@Latest
def list_projects(conversations: Mapping[int, Conversation]) -> list[Project]:
    """The projects, latest first, each with its worktrees."""
    groups: dict[str, list[Conversation]] = defaultdict(list)
    for key, path in _project_paths(conversations).items():
        groups[path].append(conversations[key])
    return [Project(path, len(held), held[0].ended, _worktrees(path, held)) for path, held in groups.items()]


def most_edited(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path for path, _ in Counter(paths).most_common())


@Latest
def _latest_first(conversations: Mapping[int, Conversation]) -> list[Conversation]:
    return sorted(conversations.values(), key=lambda each: (each.ended, each.id), reverse=True)


def _filter(storage: Storage, stored: Mapping[int, Conversation], settings: Settings, given: ListFilters) -> _Filtered:
    filters, period = given.filters, Period(*parse_range(given.since, given.until))
    found = _latest_first(stored)
    branches: list[str] = []
    notices: tuple[str, ...] = ()
    if "project" in filters:
        keys = in_project(stored, filters["project"], settings.current_project)
        found = [each for each in found if each.key in keys]
    if "branch" in filters:
        branches, keys, notices = on_branch(filters["branch"], storage)
        found = [each for each in found if each.key in keys]
    if source := source_named(given.source):
        found = [each for each in found if each.source == source]
        if source not in settings.sources and all(each.source != source for each in stored.values()):
            notices += (nothing_from(source),)
    return _Filtered(list(filter(period.overlaps, found)), period, branches, notices)


def _was_active(storage: Storage, conversation: Conversation, period: Period) -> bool:
    """Whether anything was said within a period that the conversation overlaps."""
    if period.holds(conversation.started):
        return True
    return any(any(_said(storage, conversation, period, role)) for role in (Role.USER, Role.ASSISTANT))


def _digest(storage: Storage, conversation: Conversation, period: Period, activity: Activity) -> Digest:
    """What was done within the period and, if a branch was asked for, on that branch."""

    def counts(time: datetime) -> bool:
        return period.holds(time) and activity.was_on_branch(conversation, time)

    typed = [each for each in _said(storage, conversation, period, Role.USER) if each.action != "question"][::-1]
    # The prompt that led to a branch was typed on another, so a prompt counts if any part of its turn does.
    turn_ends = [each.time for each in typed[1:]]
    prompts = [
        prompt
        for prompt, end in zip_longest(typed, turn_ends)
        if activity.was_on_branch(conversation, prompt.time, end or conversation.ended + timedelta(seconds=1))
    ]
    reply = next((each for each in _said(storage, conversation, period, Role.ASSISTANT) if counts(each.time)), None)
    # Where the conversation ran on past the period's start or end, the nearest thing said stands for that edge.
    times = [each.time for each in (*prompts, reply) if each]
    times += filter(counts, (conversation.started, conversation.ended))
    is_last_asked = bool(prompts) and prompts[-1] is typed[-1]
    return Digest(
        asked=tuple(one_line(each.text, _PROMPT_CHARS) for each in prompts),
        commits=tuple(each for each in conversation.commits if counts(each.time)),
        pull_requests=tuple(each for each in conversation.pull_requests if counts(each.time)),
        files_edited=most_edited(each.path for each in storage.edits(conversation.key) if counts(each.time)),
        last_words=reply.text if reply else "",
        unanswered=is_last_asked and _is_unanswered(storage, conversation, period, prompts[-1]),
        started=min(times, default=conversation.started),
        ended=max(times, default=conversation.ended),
    )


def _is_unanswered(storage: Storage, conversation: Conversation, period: Period, prompt: Message) -> bool:
    last_reply = next(_said(storage, conversation, period, Role.ASSISTANT), None)
    return last_reply is None or last_reply.number < prompt.number


def _said(storage: Storage, conversation: Conversation, period: Period, role: Role) -> Iterator[Message]:
    """One speaker's messages of the period that were not undone, the latest first."""
    messages = storage.walk(conversation.key, "", conversation.message_count, backwards=True, roles=[role])
    late_enough = takewhile(lambda each: not period.first or each.time >= period.first, messages)
    return (each for each in late_enough if period.holds(each.time) and not each.undone)


def _project_paths(conversations: Mapping[int, Conversation]) -> dict[int, str]:
    """Each conversation's project, latest first. A worktree counts as its repository, and a path has one spelling."""
    ordered = _latest_first(conversations)
    # Only some of a worktree's conversations may record whose worktree it is.
    owners = {
        project_key(each.project): each.repository for each in ordered if each.repository not in ("", each.project)
    }
    spellings: dict[str, str] = {}
    paths = {each.key: owners.get(project_key(each.project)) or each.project or each.folder for each in ordered}
    return {key: spellings.setdefault(project_key(path), path) for key, path in paths.items()}


def _worktrees(repository: str, conversations: list[Conversation]) -> tuple[Project, ...]:
    groups: dict[str, list[Conversation]] = defaultdict(list)
    for each in conversations:
        if each.project and project_key(each.project) != project_key(repository):
            groups[project_key(each.project)].append(each)
    return tuple(Project(held[0].project, len(held), held[0].ended) for held in groups.values())
