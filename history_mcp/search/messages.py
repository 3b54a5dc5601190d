"""A search with `group="message"`: one hit for each matching message, so that none is left out."""

from dataclasses import replace
from difflib import unified_diff

from history_mcp.core.model import Message, Role
from history_mcp.core.parts import Edit
from history_mcp.search.files.reasons import Reasons
from history_mcp.search.ids import short_id
from history_mcp.search.request import MAX_LIMIT, SearchRequest
from history_mcp.search.results import Excerpt, Hit, Score, SearchResult
from history_mcp.search.searcher import MatchingMessages
from history_mcp.store.storage import Storage

_MESSAGE_CHARS = 20_000  # nearly any message is whole
_REASON_CHARS = 300
_COMPARED_LINES = 400


def list_messages(request: SearchRequest, matching: MatchingMessages, storage: Storage, caller: str) -> SearchResult:
    """A hit's first excerpt is its message. That of an edit has a second: the request that the edit answered."""
    conversations, reasons = storage.conversations(), Reasons(storage)
    ids = matching.ids[request.offset : request.offset + min(request.limit, MAX_LIMIT)]
    messages = storage.messages(ids)

    def excerpts(message: Message) -> tuple[Excerpt, ...]:
        if message.role is not Role.CALL or message.action != "edit":
            return (matching.quote(message, _MESSAGE_CHARS),)
        # A query may match the lines around a change, so only a list without one shows just the change.
        changes = "" if request.query.strip() else " ".join(map(_change, message.parts.edits))
        edit = matching.quote(replace(message, text=changes or message.text), _MESSAGE_CHARS)
        reason = reasons.of(message).message
        return (edit, matching.quote(reason, _REASON_CHARS)) if reason else (edit,)

    hits = [
        Hit(
            rank=rank,
            short_id=short_id(conversations, conversation.id),
            conversation=conversation,
            time=message.time,
            matches=1,
            excerpts=excerpts(message),
            score=Score(),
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


def _change(edit: Edit) -> str:
    """The path, and the lines that were removed and added."""
    if edit.operation == "delete" or edit.too_large:
        return f"{edit.path} ({'too large to keep' if edit.too_large else 'deleted'})"
    old, new = (text.splitlines()[:_COMPARED_LINES] for text in (edit.old, edit.new))
    if edit.operation == "write":
        return f"{edit.path} (whole file) {' '.join(new)}"
    lines = new if edit.operation == "patch" else list(unified_diff(old, new, n=0))[2:]
    removed, added = (" ".join(line[1:] for line in lines if line.startswith(sign)).strip() for sign in "-+")
    return " ".join(filter(None, [edit.path, added and f"(added) {added}", removed and f"(removed) {removed}"]))
