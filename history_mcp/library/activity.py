"""What happened in some conversations, and on which branch: the facts that totals and digests are made from."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from history_mcp.core.model import Conversation
from history_mcp.store.messages import LATEST_TIME
from history_mcp.store.storage import Storage

_COUNTS_MARGIN = 1_800_000  # milliseconds; a reply's token counts are recorded within this time of the reply


class Period(NamedTuple):
    """A range of time with both its ends. None leaves an end open."""

    first: datetime | None
    last: datetime | None

    def holds(self, time: datetime) -> bool:
        return (self.first or time) <= time <= (self.last or time)

    def overlaps(self, conversation: Conversation) -> bool:
        started, ended = conversation.started, conversation.ended
        return started <= (self.last or started) and ended >= (self.first or ended)


def milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1000)


class Activity:
    """The prompts and tokens of some conversations, within a period. `branches` is empty unless they are a filter."""

    def __init__(
        self, storage: Storage, conversations: Sequence[Conversation], period: Period, branches: Collection[str]
    ) -> None:
        # What a fork copied is counted for the original, which is the older, or at the same start the shorter.
        self.conversations = sorted(conversations, key=lambda each: (each.started, each.ended, each.id))
        self.branches = branches
        self.first = milliseconds(period.first) if period.first else 0
        self.last = milliseconds(period.last) if period.last else LATEST_TIME
        keys = [each.key for each in self.conversations]
        self.prompts = storage.prompt_stamps(keys)
        self.token_sums = storage.token_sums(keys, self.first, self.last)
        self._storage = storage

    def lacking_tokens(self) -> set[int]:
        """The conversations with replies whose tokens were never recorded."""
        # Only conversations whose token counts do not span their whole time are looked up.
        times = defaultdict(list)
        for summed in self.token_sums:
            times[summed.conversation].append(summed.time)
        doubtful = [
            each.key
            for each in self.conversations
            if not (known := times.get(each.key))
            or max(min(known) - milliseconds(each.started), milliseconds(each.ended) - max(known)) > _COUNTS_MARGIN
        ]
        prompts_only = {each.key for each in self.conversations if each.prompts_only}
        return prompts_only | self._storage.lacking_tokens(doubtful, _COUNTS_MARGIN)

    def counts(self, time: int, branch: str) -> bool:
        """Whether something that happened at this time and on this branch passes the filters."""
        return self.first <= time <= self.last and (not self.branches or branch in self.branches)

    def branch_at(self, conversation: Conversation, time: int) -> str:
        log = self._branch_logs[conversation.key]
        return log[max(bisect_right(log, time, key=itemgetter(0)) - 1, 0)][1]

    def was_on_branch(self, conversation: Conversation, start: datetime, end: datetime | None = None) -> bool:
        """Whether a conversation was on the filter's branch at `start`, or came onto it before `end`."""
        log = self._branch_logs[conversation.key] if self.branches else []
        # With no record of when it was on the branch, all of the conversation has to stand for that time.
        times = [time for time, branch in log if branch in self.branches]
        if not times or self.branch_at(conversation, milliseconds(start)) in self.branches:
            return True
        return end is not None and any(milliseconds(start) <= time < milliseconds(end) for time in times)

    @cached_property
    def _branch_logs(self) -> dict[int, list[tuple[int, str]]]:
        """For each conversation, the times at which its branch is known, in order."""
        logs = defaultdict(list, {each.key: [(milliseconds(each.ended), each.branch)] for each in self.conversations})
        for stamps in (self.prompts, self.token_sums):
            for stamp in stamps:
                logs[stamp.conversation].append((stamp.time, stamp.branch))
        return {key: sorted(log) for key, log in logs.items()}
