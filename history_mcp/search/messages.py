"""A search with `group="message"`: one hit for each matching message, so that none is left out."""

from typing import TYPE_CHECKING

from history_mcp.core.model import Message, Role
from history_mcp.search.files.reasons import Reasons
from history_mcp.search.ids import short_id
from history_mcp.search.projects import project_names
from history_mcp.search.request import MAX_LIMIT, SearchRequest
from history_mcp.search.results import Excerpt, Hit, Score, SearchResult
from history_mcp.store.storage import Storage

if TYPE_CHECKING:
    from history_mcp.search.searcher import MatchingMessages

_MESSAGE_CHARS = 20_000  # nearly any message is whole
_REASON_CHARS = 300


def list_messages(request: SearchRequest, matching: "MatchingMessages", storage: Storage, caller: str) -> SearchResult:
    """A hit's first excerpt is its message. That of an edit has a second: the request that the edit answered."""
    conversations, reasons = storage.conversations(), Reasons(storage)
    projects = project_names(conversations)
    ids = matching.ids[request.offset : request.offset + min(request.limit, MAX_LIMIT)]
    messages = storage.messages(ids)

    def excerpts(message: Message) -> tuple[Excerpt, ...]:
        is_edit = message.role is Role.CALL and message.action == "edit"
        quoted = matching.quote(message, _MESSAGE_CHARS)
        reason = reasons.of(message).message if is_edit else None
        return (quoted, matching.quote(reason, _REASON_CHARS)) if reason else (quoted,)

    hits = [
        Hit(
            rank=rank,
            short_id=short_id(conversations, conversation.id),
            conversation=conversation,
            time=message.time,
            matches=1,
            excerpts=excerpts(message),
            score=Score(),
            project=projects[conversation.key],
            is_current=conversation.id == caller,
        )
        for rank, id in enumerate(ids, request.offset + 1)
        # The index trails the store, so a message may have gone.
        if (message := messages.get(id)) and (conversation := conversations.get(message.conversation))
    ]
    return SearchResult(
        request,
        hits=tuple(hits),
        strength="strong" if matching.ids else "none",
        total=len(matching.ids),
        stored=len(conversations),
        missing=matching.missing,
        corrections=matching.corrections,
        notices=matching.notices,
    )
