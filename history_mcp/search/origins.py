"""The conversations that a query names: by their id, or by a pull request or a commit that they made."""

from typing import NamedTuple

import numpy as np

from history_mcp.core.model import Conversation
from history_mcp.search.ids import with_id_starting
from history_mcp.search.select import Search


class Origin(NamedTuple):
    made: tuple[str, ...] = ()  # such as "PR #362"
    has_id: bool = False


def find_origins(search: Search) -> dict[int, Origin]:
    """By key. Only conversations that pass the filters count."""
    query, corpus = search.query, search.corpus
    requests, hashes = query.pull_requests, query.hashes
    named = (with_id_starting(corpus.conversations, form) for id in query.possible_ids for form in (id, id.lower()))
    with_id = {each.key for each in named if each}
    if not (requests or hashes or with_id):
        return {}
    keys = np.flatnonzero(corpus.conversations_with(search.selection.rows)).tolist()
    origins = {key: Origin(_made(corpus.conversations[key], requests, hashes), key in with_id) for key in keys}
    return {key: origin for key, origin in origins.items() if any(origin)}


def _made(conversation: Conversation, requests: list[tuple[int, str]], hashes: list[str]) -> tuple[str, ...]:
    names = [
        f"PR #{each.number}"
        for each in conversation.pull_requests
        if any(each.number == number and (not each.url or url.lower() in each.url.lower()) for number, url in requests)
    ]
    names += [
        f"commit {each.sha[:7]}"
        for each in conversation.commits
        if any(each.sha.startswith(typed) or typed.startswith(each.sha) for typed in hashes)
    ]
    return tuple(dict.fromkeys(names))
