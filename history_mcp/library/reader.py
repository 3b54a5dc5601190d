"""The questions that can be asked of a history, over any storage and index."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING

from history_mcp.core.arguments import check_numbers, check_texts, takes_fields_of
from history_mcp.core.errors import NotFoundError
from history_mcp.core.expiring_lock import ExpiringLock
from history_mcp.core.model import UNKNOWN_CALLER, Conversation, Message, Role, Thread
from history_mcp.core.pages import Handoff, OpenThread, Page
from history_mcp.core.results import Project, Recent, Stats
from history_mcp.core.settings import Settings, caller_id
from history_mcp.library.listing import gather_stats, list_projects, list_recent, most_edited
from history_mcp.library.pages.handoff import select_handoff
from history_mcp.library.pages.read import page_size, read_page
from history_mcp.library.pages.selector import ThreadSelector, find_thread
from history_mcp.library.requests import ReadRequest, RecentRequest, StatsRequest
from history_mcp.search.ids import find_conversation
from history_mcp.search.messages import list_messages
from history_mcp.search.request import SearchRequest
from history_mcp.views.pages.handoff import render_handoff

if TYPE_CHECKING:
    from history_mcp.core.index import Index, Meaning
    from history_mcp.search.files.results import BlamedLine, FileVersion, RecoveredFile
    from history_mcp.search.results import SearchResult
    from history_mcp.search.searcher import Searcher
    from history_mcp.store.storage import Storage

_CURRENT_SECONDS = 2.0
_SEARCH_LOCK_SECONDS = 0.2  # longer than nearly any search that only computes


class Reader:
    """Searches and reads conversations. It is safe to share between threads.

    Wherever a `session_id` is asked for, any unique prefix will do, or "current" inside Claude Code. A bad argument
    raises `InputError`, and a name that fits no single conversation, project or subagent raises `NotFoundError`.
    Times carry a time zone.
    """

    def __init__(
        self,
        storage: "Storage",
        index: "Index",
        meaning: "Meaning | None",
        settings: Settings,
        notices: Callable[[], tuple[str, ...]],
    ) -> None:
        self._storage = storage
        self._index = index
        self._meaning = meaning
        self._settings = settings
        self._notices = notices
        self._search_lock = ExpiringLock(_SEARCH_LOCK_SECONDS)

    @takes_fields_of(SearchRequest)
    def search(self, request: SearchRequest) -> "SearchResult":
        """Find conversations by what was said and done in them. The arguments are the tool's, in snake_case."""
        with self._search_lock.held(), self._adding_notices_to_errors():
            notices = self.notices()  # taken first, so that they cover the answer
            result = self._searcher.search(request) if request.group == "conversation" else self._list(request)
        return replace(result, notices=notices + result.notices, is_provisional=bool(notices))

    @takes_fields_of(ReadRequest)
    def read(self, request: ReadRequest) -> Page:
        """One page of a conversation. The arguments are those of `get_conversation`, in snake_case."""
        if request.is_for_file:
            from history_mcp.library.files import file_page  # imported here, so that a search starts faster

            return file_page(self._storage, self.conversation(request.session_id), request, self.notices())
        if request.handoff:
            opened = select_from(self, request.session_id, "").opened
            return render_handoff(self.handoff(opened.conversation.id), opened, page_size(request.max_chars))
        return read_page(request, partial(select_from, self, request.session_id))

    def handoff(self, session_id: str) -> Handoff:
        """What is needed to carry on from a conversation, as whole quotes. `read(handoff=True)` fits them to a page."""
        return select_handoff(self._storage, self.conversation(session_id), self.notices())

    def compactions(self, session_id: str, agent: str = "") -> list[int]:
        """Where a conversation, or one of its subagents, was compacted: the number of the message after each place."""
        return [each.number for each in select_from(self, session_id, agent).compactions()]

    @takes_fields_of(RecentRequest)
    def recent(self, request: RecentRequest) -> Recent:
        """Conversations by the time of their last message, latest first. The arguments are those of `list_recent`."""
        with self._adding_notices_to_errors():
            return list_recent(self._storage, self._settings, request, self.notices())

    @takes_fields_of(StatsRequest)
    def stats(self, request: StatsRequest) -> Stats:
        """Conversations, prompts, commits, pull requests and tokens, under the filters of `recent`."""
        with self._adding_notices_to_errors():
            return gather_stats(self._storage, self._settings, request, self.notices())

    def projects(self) -> list[Project]:
        """Every project, latest first, with its git worktrees grouped under it."""
        return list(list_projects(self._storage.conversations()))

    def conversation(self, session_id: str) -> Conversation:
        """A conversation's title, project, dates and state."""
        check_texts(session_id=session_id)
        with self._adding_notices_to_errors():
            if (session_id or "").strip().lower() == "current":
                return self._calling_conversation()
            return find_conversation(self._storage.conversations(), session_id or "")

    def threads(self, session_id: str) -> list[Thread]:
        """A conversation's subagents, oldest first."""
        return self._storage.threads(self.conversation(session_id).key)

    def messages(
        self,
        session_id: str,
        agent: str = "",
        *,
        start: int = 1,
        backwards: bool = False,
        roles: Collection[Role] | None = None,
    ) -> Iterator[Message]:
        """The messages of a conversation or of one of its subagents, from number `start`. They load as you go."""
        check_texts(agent=agent)
        check_numbers(0, start=start)
        key = self.conversation(session_id).key
        if agent and not next(self._storage.walk(key, agent), None):  # listing all threads for each would be quadratic
            agent = find_thread(self._storage.threads(key), agent).agent
        return self._storage.walk(key, agent, start, backwards=backwards, roles=roles)

    def files_edited(self, session_id: str) -> list[str]:
        """The files that a conversation or its subagents changed, the most often edited first."""
        return list(most_edited(each.path for each in self._storage.edits(self.conversation(session_id).key)))

    def file_versions(self, path: str) -> "list[FileVersion]":
        """A file's versions, oldest first, with those of its copies in the repository's worktrees.

        `path` is the file's path or its last parts. One that fits several files raises `SeveralFilesError`.
        """
        from history_mcp.library.files import list_versions

        return list_versions(self._storage, path)

    def recover(
        self, path: str, *, at: str | None = None, before: str | None = None, version: int | None = None
    ) -> "RecoveredFile":
        """A file's latest known content, or another version. Its `text` is None if that cannot be known.

        Args:
            path: As for `file_versions`.
            at: After a conversation's last change (`ID`), after a message (`ID#N`, `ID/SUBAGENT#N`), or at a time.
            before: Before this conversation's first change.
            version: A `FileVersion.version`, to go with that one's `path`.
        """
        from history_mcp.library.files import recover

        return recover(self._storage, self.conversation, path, at=at, before=before, version=version)

    def blame(self, path: str, text: str, *, until: datetime | None = None) -> "list[BlamedLine]":
        """Who wrote each line of a text of the file at `path`. The file itself is not read, and need not exist.

        With `until`, such as a `FileVersion.time`, later edits do not count.
        """
        from history_mcp.library.files import blame_text

        return blame_text(self._storage, self._index, path, text, until)

    def notices(self) -> tuple[str, ...]:
        """What a user should know before trusting an answer, such as that the index is still being built."""
        return self._notices()

    def _list(self, request: SearchRequest) -> "SearchResult":
        return list_messages(
            request, self._searcher.matching_messages(request), self._storage, caller_id(self._settings)
        )

    def _calling_conversation(self) -> Conversation:
        if (caller := caller_id(self._settings)) in ("", UNKNOWN_CALLER):
            raise NotFoundError("The calling conversation is not known here, so it cannot be current; give its id.")
        # A conversation that has only just begun may be a moment away from being stored.
        deadline = time.monotonic() + _CURRENT_SECONDS
        while not (found := [each for each in self._storage.conversations().values() if each.id == caller]):
            if time.monotonic() > deadline:
                raise NotFoundError("The calling conversation is not in the history; give a conversation's id.")
            time.sleep(0.05)
        return found[0]

    @cached_property
    def _searcher(self) -> "Searcher":
        from history_mcp.search.searcher import Searcher  # it brings numpy, which reading and listing do without

        return Searcher(self._storage, self._index, self._meaning, self._settings)

    @contextmanager
    def _adding_notices_to_errors(self) -> Iterator[None]:
        """Add the notices to a NotFoundError: a name may be unknown only because indexing is behind or failing."""
        try:
            yield
        except NotFoundError as error:
            raise NotFoundError(" ".join([str(error), *self.notices()])) from None


def select_from(reader: Reader, session_id: str, agent: str) -> ThreadSelector:
    """A selector for a subagent's thread, or with an empty `agent` for the main thread."""
    check_texts(agent=agent)
    conversation = reader.conversation(session_id)
    threads = reader._storage.threads(conversation.key)
    opened = OpenThread(conversation, threads, find_thread(threads, agent) if agent else None, reader.notices())
    return ThreadSelector(reader._storage, opened, lambda: reader._searcher)


def glance(reader: Reader, query: str, limit: int) -> "SearchResult":
    """The conversations in which the user said these very words, without excerpts or notices."""
    request = SearchRequest(query, include_assistant=False, include_tools=False, limit=limit, detail="bare")
    with reader._adding_notices_to_errors():
        return reader._searcher.search(request)
