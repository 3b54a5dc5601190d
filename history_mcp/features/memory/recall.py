"""Searching and listing memory, over any Storage and Index."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple, cast

from history_mcp.core.arguments import check_length
from history_mcp.core.errors import InputError, NotFoundError
from history_mcp.core.index import Index, Meaning
from history_mcp.core.model import Conversation, Message
from history_mcp.core.settings import Settings
from history_mcp.core.text import one_line
from history_mcp.features.memory.items import OWN_COLLECTION, Item
from history_mcp.features.memory.results import CollectionSummary, Memo, Recalled
from history_mcp.features.memory.values import slug
from history_mcp.search.request import MAX_LIMIT, SearchRequest
from history_mcp.search.results import Hit, SearchResult
from history_mcp.search.searcher import Searcher
from history_mcp.store.storage import Storage

_KINDS = ("fact", "note", "document")
_MOST_SELECTIONS = 8
_NOTE_SECTIONS = 4  # a note with up to so many sections is given whole


class _Catalogue(NamedTuple):
    """The items of one state of the storage, on one day."""

    conversations: Mapping[int, Conversation]
    today: date
    items: dict[int, Item]
    selections: dict[object, "_FilteredStorage"]


class _FilteredStorage:
    """A Storage that shows only some items, so that counts and spelling know nothing of the others."""

    def __init__(self, storage: Storage, shown: Mapping[int, Conversation], remark: str, *others: Any) -> None:
        self._storage, self.shown, self.remarks = storage, shown, (remark,) if remark else ()
        self.searcher = Searcher(cast(Storage, self), *others)

    def conversations(self) -> Mapping[int, Conversation]:
        return self.shown

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)


class Recaller:
    """Safe to share between threads. `collection` is a name, several with commas between, or nothing for all."""

    def __init__(
        self,
        storage: Storage,
        index: Index,
        meaning: Meaning | None,
        settings: Settings,
        notices: Callable[[], tuple[str, ...]],
    ) -> None:
        self._storage, self._searching, self.notices = storage, (index, meaning, settings), notices
        self._latest = _Catalogue({}, date.min, {}, {})

    def recall(self, query: str, *, category: str = "", collection: str = "", limit: int = 8) -> Recalled:
        """The best items, current ones first. Raises InputError, or NotFoundError for an unknown collection."""
        if not 1 <= limit <= MAX_LIMIT:
            raise InputError(f"limit is {limit}; use 1 to {MAX_LIMIT}.")
        if is_blank(query):
            raise InputError("query is empty; give words to look for.")
        request = SearchRequest(query, include_assistant=False, include_tools=False, limit=limit, detail="brief")
        notices, catalogue = self.notices(), self._catalogue()
        selection = self._select(catalogue, category, collection)
        result = selection.searcher.search(request)
        hits = list(result.hits)
        if expired := [hit for hit in hits if not catalogue.items[hit.conversation.key].is_current(catalogue.today)]:
            current = self._select(catalogue, category, collection, current_only=True)
            hits = _current_first(catalogue, current, current.searcher.search(request), expired)
        return Recalled(
            query=query,
            category=category,
            collection=collection,
            memos=tuple(self._memos(catalogue, hits)),
            strength=result.strength,
            total=result.total + result.partial,
            searched=len(selection.shown),
            missing=result.missing,
            corrections=result.corrections,
            notices=notices + selection.remarks + result.notices,
        )

    def everything(self, *, category: str = "", collection: str = "") -> tuple[int, Iterator[Memo]]:
        """How many items there are, and each one whole: current facts, notes, documents, then expired facts.

        Documents are listed only if a category or a collection is named.
        """
        catalogue, collection = self._catalogue(), collection if category or collection else OWN_COLLECTION

        def order(conversation: Conversation) -> tuple[bool, int, float, int]:
            item = catalogue.items[conversation.key]
            return (
                not item.is_current(catalogue.today),
                _KINDS.index(item.kind),
                -conversation.ended.timestamp(),
                -conversation.key,
            )

        shown = sorted(self._select(catalogue, category, collection).shown.values(), key=order)
        return len(shown), (self._whole(catalogue, conversation) for conversation in shown)

    def collections(self) -> list[CollectionSummary]:
        catalogue = self._catalogue()
        groups: dict[str, list[int]] = {}
        for key, item in catalogue.items.items():
            groups.setdefault(item.collection, []).append(key)
        return [
            CollectionSummary(
                name,
                Counter(catalogue.items[key].kind for key in keys),
                Counter(catalogue.items[key].category for key in keys),
                max(catalogue.conversations[key].ended for key in keys),
            )
            for name, keys in sorted(groups.items(), key=lambda group: (group[0] != OWN_COLLECTION, group[0]))
        ]

    def _catalogue(self) -> _Catalogue:
        latest, conversations, today = self._latest, self._storage.conversations(), date.today()
        if latest.conversations is not conversations or latest.today != today:
            items = {
                key: latest.items[key] if latest.conversations.get(key) is each else Item.of(each)
                for key, each in conversations.items()
            }
            latest = self._latest = _Catalogue(conversations, today, items, {})
        return latest

    def _select(
        self, catalogue: _Catalogue, category: str, collection: str, *, current_only: bool = False
    ) -> _FilteredStorage:
        wanted = (category, collection, current_only)
        if selection := catalogue.selections.get(wanted):
            return selection
        items = catalogue.items
        names, unknown = _names("collection", collection, {OWN_COLLECTION, *(i.collection for i in items.values())})
        if unknown:
            raise NotFoundError(unknown)
        items = {key: item for key, item in items.items() if not names or item.collection in names}
        names, unknown = _names("category", category, {*_KINDS, *(item.category for item in items.values())})
        items = {key: item for key, item in items.items() if not names or item.category in names or item.kind in names}
        shown = {
            key: catalogue.conversations[key]
            for key, item in items.items()
            if not current_only or item.is_current(catalogue.today)
        }
        if len(catalogue.selections) >= _MOST_SELECTIONS:
            catalogue.selections.clear()
        return catalogue.selections.setdefault(
            wanted, _FilteredStorage(self._storage, shown, unknown, *self._searching)
        )

    def _memos(self, catalogue: _Catalogue, hits: Sequence[Hit]) -> Iterator[Memo]:
        for hit in hits:
            conversation = hit.conversation
            item = catalogue.items[conversation.key]
            excerpt = next((excerpt for excerpt in hit.excerpts if excerpt.number), None)
            if item.kind != "document" and conversation.message_count <= _NOTE_SECTIONS:
                memo = self._whole(catalogue, conversation)
            else:
                section = next(self._storage.walk(conversation.key, "", excerpt.number if excerpt else 1), None)
                memo = _memo(catalogue, conversation, [section] if section else [])
            if memo.text:  # else it was removed a moment ago
                yield replace(memo, excerpt=excerpt.text if excerpt else "", partial=hit.partial)

    def _whole(self, catalogue: _Catalogue, conversation: Conversation) -> Memo:
        return replace(_memo(catalogue, conversation, list(self._storage.walk(conversation.key))), line=0, heading="")


def is_blank(query: str) -> bool:
    return not query.strip("* \t\r\n")


def _memo(catalogue: _Catalogue, conversation: Conversation, sections: list[Message]) -> Memo:
    item = catalogue.items[conversation.key]
    line, _, heading = (sections[0].tool if sections else "").partition(" ")
    text = "\n\n".join(section.text for section in sections)
    is_current = item.is_current(catalogue.today)
    return Memo(item, text, conversation.ended, is_current, int(line or 0), heading, machine=conversation.machine)


def _current_first(
    catalogue: _Catalogue, current: _FilteredStorage, result: SearchResult, expired: list[Hit]
) -> list[Hit]:
    """Current matches, then expired facts, then what matches only in part. An expired fact brings its successor."""
    items, limit = catalogue.items, result.request.limit
    found = {hit.conversation.key for hit in result.hits}
    by_topic = {items[hit.conversation.key].fingerprint: hit for hit in reversed(expired)}
    successors = [
        replace(by_topic[items[key].fingerprint], conversation=conversation, excerpts=())
        for key, conversation in current.shown.items()
        if items[key].fingerprint in by_topic and key not in found
    ]
    leading: list[Hit] = []
    trailing: list[Hit] = []
    for hit in [*result.hits, *successors[:limit]]:
        is_fact = items[hit.conversation.key].kind == "fact"
        (leading if is_fact or not hit.partial else trailing).append(hit)
    # An expired fact that matches wholly is worth more than current ones that match in part.
    room = limit - min(sum(not hit.partial for hit in expired), limit // 3)
    leading.sort(key=lambda hit: hit.partial and items[hit.conversation.key].fingerprint not in by_topic)
    expired = sorted(expired, key=lambda hit: hit.partial)
    whole = sum(not hit.partial for hit in expired)
    return [*leading[:room], *expired[:whole], *trailing, *expired[whole:]][:limit]


def _names(argument: str, text: str, known: set[str]) -> tuple[set[str], str]:
    """The names in an argument (empty for all), and a sentence on the first one that is not in use."""
    check_length(argument, text)
    names = {slug(name) or name.strip() for name in re.split(r"[,;]", text)} - {""}
    if "*" in names or (names == {"all"} and "all" not in known):
        return set(), ""
    names = {name[:-1] if name not in known and name.removesuffix("s") in known else name for name in names}
    if unknown := sorted(names - known):
        listed = ", ".join(sorted(known)[:40])
        return names, f"No {argument} {one_line(unknown[0], 60)!r} holds anything; leave it out, or use: {listed}."
    return names, ""
