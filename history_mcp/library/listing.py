"""Conversations by time and by project, and what was done in them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from history_mcp.core.model import Conversation, Message, Role
from history_mcp.core.paths import normalized
from history_mcp.core.results import Digest, Project
from history_mcp.core.text import one_line
from history_mcp.search.memo import Latest
from history_mcp.store.storage import Storage

_PROMPT_CHARS = 200


class Period(NamedTuple):
    """A range of time with both its ends. None leaves an end open."""

    first: datetime | None
    last: datetime | None

    def holds(self, time: datetime) -> bool:
        return (self.first or time) <= time <= (self.last or time)


@Latest
def latest_first(conversations: Mapping[int, Conversation]) -> list[Conversation]:
    return sorted(conversations.values(), key=lambda each: (each.ended, each.id), reverse=True)


def was_active(storage: Storage, conversation: Conversation, period: Period) -> bool:
    if period.holds(conversation.ended) or period.holds(conversation.started):
        return True
    spans = bool(period.first and conversation.started < period.first < conversation.ended)
    return spans and any(any(_said(storage, conversation, period, role)) for role in (Role.USER, Role.ASSISTANT))


def digest_of(storage: Storage, conversation: Conversation, period: Period) -> Digest:
    prompts = [each for each in _said(storage, conversation, period, Role.USER) if each.action != "question"][::-1]
    reply = next(_said(storage, conversation, period, Role.ASSISTANT), None)
    # Where it ran on past the period's start or end, the nearest thing said stands for that edge.
    times = [each.time for each in (*prompts, reply) if each]
    times += filter(period.holds, (conversation.started, conversation.ended))
    return Digest(
        asked=tuple(one_line(each.text, _PROMPT_CHARS) for each in prompts),
        commits=tuple(each for each in conversation.commits if period.holds(each.time)),
        pull_requests=tuple(each for each in conversation.pull_requests if period.holds(each.time)),
        files_edited=most_edited(path for path, time in storage.edits(conversation.key) if period.holds(time)),
        last_words=reply.text if reply else "",
        unanswered=bool(prompts) and prompts[-1].number > (reply.number if reply else 0),
        started=min(times, default=conversation.started),
        ended=max(times, default=conversation.ended),
    )


def most_edited(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path for path, _ in Counter(paths).most_common())


def _said(storage: Storage, conversation: Conversation, period: Period, role: Role) -> Iterator[Message]:
    """One speaker's messages of the period that still stand, the latest first."""
    messages = storage.walk(conversation.key, "", conversation.message_count, backwards=True, roles=[role])
    late_enough = takewhile(lambda each: not period.first or each.time >= period.first, messages)
    return (each for each in late_enough if period.holds(each.time) and not each.undone)


def group_projects(conversations: Mapping[int, Conversation]) -> list[Project]:
    """The projects, latest first, each with its worktrees."""
    ordered = latest_first(conversations)
    # Only some of a worktree's conversations may record whose worktree it is.
    owners = {
        normalized(each.project): each.repository for each in ordered if each.repository not in ("", each.project)
    }
    groups: dict[str, list[Conversation]] = defaultdict(list)
    paths: dict[str, str] = {}
    for each in ordered:
        path = owners.get(normalized(each.project)) or each.project or each.folder
        groups[paths.setdefault(normalized(path), path)].append(each)
    return [Project(path, len(held), held[0].ended, _worktrees(path, held)) for path, held in groups.items()]


def _worktrees(repository: str, conversations: list[Conversation]) -> tuple[Project, ...]:
    groups: dict[str, list[Conversation]] = defaultdict(list)
    for each in conversations:
        if each.project and normalized(each.project) != normalized(repository):
            groups[normalized(each.project)].append(each)
    return tuple(Project(held[0].project, len(held), held[0].ended) for held in groups.values())
