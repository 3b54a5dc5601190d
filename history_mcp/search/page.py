"""The last step of a search: one page of the order becomes hits, with most of the room given to the best."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from history_mcp.core.model import CLAUDES_WORDS, TOOL_TEXT, Message, Role
from history_mcp.search.answers import Quote, choose, replies_to
from history_mcp.search.corpus import OWN, Corpus, Rows, one_of
from history_mcp.search.excerpts import excerpt, is_failure, marks_in, narrowed, opening, what_came_next
from history_mcp.search.fuse import Standing
from history_mcp.search.ids import short_id
from history_mcp.search.meaning import Nearest
from history_mcp.search.passages import Reading, read
from history_mcp.search.rank import Ranking
from history_mcp.search.request import MAX_LIMIT, SearchRequest
from history_mcp.search.results import Excerpt, Hit, Score
from history_mcp.search.select import Selection
from history_mcp.store.storage import Storage

LEADING_HITS = 3  # on a page, these share the room below, by how near each is to the first
SHARED_CHARS = 2100
WIDTH = 140  # of any other hit's one excerpt
_BRIEF_WIDTH = 240
_SHARPNESS = 10
_PARTIAL_HITS_QUOTED = 7  # further down a page, a partial match is only named
_CHARS_A_MESSAGE = 200  # of room, for each message that is considered
_BROWSED = 3  # messages of one kind that are shown for a leading hit

Excerpts = dict[int, tuple[Excerpt, ...] | None]  # by key; None if the conversation has left the store


def page_keys(request: SearchRequest, standing: Standing) -> list[int]:
    end = request.offset + min(request.limit, MAX_LIMIT)
    return [*standing.order[:end].tolist(), *standing.only_asked][request.offset : end]


def page(
    request: SearchRequest,
    standing: Standing,
    excerpts: Excerpts,
    ranking: Ranking | None,
    selection: Selection,
    corpus: Corpus,
) -> tuple[Hit, ...]:
    own = ranking.weighted.matches[: ranking.weighted.own] if ranking else []
    hits: list[Hit] = []
    for key, shown in excerpts.items():
        if shown is None:
            continue
        conversation, only_asked = corpus.conversations[key], key in standing.only_asked
        if only_asked:
            seconds = corpus.table.time[standing.only_asked[key][0]]
        else:
            seconds = (standing.mentions.first if request.sort == "oldest" else standing.mentions.last)[key]
        present = int(ranking.present[key]) if ranking and not only_asked and key not in standing.made else -1
        uses = [touch.edited for touch in selection.touches if touch.conversation == key]
        hits.append(
            Hit(
                rank=request.offset + len(hits) + 1,
                short_id=short_id(corpus.conversations, conversation.id),
                conversation=conversation,
                time=datetime.fromtimestamp(int(seconds), UTC),
                matches=0 if only_asked else int(standing.mentions.count[key]),
                excerpts=shown,
                score=Score() if only_asked else standing.score(key),
                partial=not standing.matching[key],
                lacks=tuple(each.correction or each.keyword.text for n, each in enumerate(own) if not present >> n & 1),
                file_use="edited" if any(uses) else "read" if uses else "",
                only_asked=only_asked,
                made=standing.made.get(key, ()),
            )
        )
    return tuple(hits)


def quote_matches(
    request: SearchRequest, standing: Standing, ranking: Ranking, nearest: Nearest, corpus: Corpus, storage: Storage
) -> Excerpts:
    """The excerpts of a page's conversations. All their messages are read at once."""
    keys = page_keys(request, standing)
    rooms = dict(zip(keys, _rooms(request, standing, keys), strict=True))
    wanted = _to_read(request, standing, ranking, corpus, rooms)
    unread = {row: words for some in wanted.values() for row, words in some.items() if row not in ranking.readings}
    readings = ranking.readings | read(corpus, storage, ranking.weighted, unread)

    found: Excerpts = {}
    for key, room in rooms.items():
        some = {row: readings[row] for row in wanted.get(key, ()) if row in readings}
        if wanted.get(key) and not some:
            found[key] = None
            continue
        title = corpus.conversations[key].title
        some = {row: each for row, each in some.items() if (each.message.role, each.text) != (Role.TITLE, title)}
        chosen = choose(request, ranking, corpus, some, room) if some else []
        shown = list(_excerpts(chosen, some, ranking, room)) if chosen else []
        if room > _BRIEF_WIDTH and shown and is_failure(shown[0]):
            shown = _with_follow_up(request, storage, some[chosen[0].row].message, shown)
        if room and key in nearest.passages and not standing.matching[key] and (not shown or room > _BRIEF_WIDTH):
            row, offset = nearest.passages[key]
            if row not in some:
                shown += [opening(each, _BRIEF_WIDTH, offset) for each in _messages(corpus, storage, [row])]
        if room and request.detail == "full" and not any(each.number for each in shown):
            # A title is no place to read from, so the conversation's opening goes with it.
            first = next(storage.walk(key, roles=[Role.USER]), None)
            shown += [opening(first, WIDTH)] if first else []
        found[key] = tuple(shown)
    return found


def quote_browsed(
    request: SearchRequest, standing: Standing, rows: Rows, selection: Selection, corpus: Corpus, storage: Storage
) -> Excerpts:
    """The last messages of the kind asked for, or the last edit of the file, or else the first prompt."""
    is_listing = bool(selection.kind or selection.touches)
    rows = rows[~corpus.titles.take(rows) & (is_listing | (corpus.scope.take(rows) == OWN))]
    edits = [touch.message for touch in selection.touches if touch.edited]
    approved = [id for id, outcome in selection.outcomes.items() if outcome == "approved"]
    ids, keys = corpus.table.message.take(rows), corpus.table.conversation.take(rows)
    # Of a refusal, the person's reason says more than the call.
    is_telling = one_of(ids, edits + approved) | (corpus.scope.take(rows) == OWN)
    wanted = {}
    for place, key in enumerate(page_keys(request, standing)):
        mine = np.flatnonzero(keys == key)
        mine = mine.take(np.lexsort((-ids.take(mine) if is_listing else ids.take(mine), ~is_telling.take(mine))))
        count = 0 if request.detail == "bare" else _BROWSED if selection.kind and place < LEADING_HITS else 1
        wanted[key] = ids.take(mine[:count]).tolist()
    messages = storage.messages([id for some in wanted.values() for id in some])
    return {
        key: tuple(
            opening(messages[id], _BRIEF_WIDTH if place < LEADING_HITS else WIDTH) for id in some if id in messages
        )
        or (None if some else ())
        for place, (key, some) in enumerate(wanted.items())
    }


def _rooms(request: SearchRequest, standing: Standing, keys: list[int]) -> list[int]:
    """How many characters of excerpts each hit gets."""
    if request.detail == "bare":
        return [0] * len(keys)
    rooms = [
        WIDTH * (place < _PARTIAL_HITS_QUOTED or bool(standing.matching[key]) or key in standing.only_asked)
        for place, key in enumerate(keys)
    ]
    leading = [standing.score(key).total for key in keys[:LEADING_HITS] if key not in standing.only_asked]
    if request.detail == "brief":
        return [_BRIEF_WIDTH] * len(leading) + rooms[len(leading) :]
    claims = [(min(total / (leading[0] or 1), 1) ** _SHARPNESS) / (1 + place) for place, total in enumerate(leading)]
    shared = SHARED_CHARS if standing.strength == "strong" else SHARED_CHARS * 2 // 3
    for place, claim in enumerate(claims):
        rooms[place] += int(shared * claim / (sum(claims) or 1))
    return rooms


def _to_read(
    request: SearchRequest, standing: Standing, ranking: Ranking, corpus: Corpus, rooms: dict[int, int]
) -> dict[int, dict[int, int]]:
    """By key, the rows to quote from and their keywords. Under an order by time, the mention that it goes by leads."""
    evidence = ranking.evidence
    slots = np.flatnonzero(corpus.among(key for key, room in rooms.items() if room).take(evidence.keys))
    rows, keys = evidence.rows.take(slots), evidence.keys.take(slots)
    if request.sort != "relevance":
        times = standing.mentions.first if request.sort == "oldest" else standing.mentions.last
        is_dated = corpus.table.time.take(rows) == times.take(keys)
        kept = is_dated | ~corpus.among(keys[is_dated]).take(keys)
        slots, rows, keys = slots[kept], rows[kept], keys[kept]
    promise = (evidence.scores.take(slots) + evidence.context.take(slots) / 2) * ~corpus.titles.take(rows)
    order = np.lexsort((-promise, keys))
    slots, keys = slots.take(order), keys.take(order)
    starts, ends = (np.searchsorted(keys, list(rooms), side).tolist() for side in ("left", "right"))
    wanted = {}
    for (key, room), start, end in zip(rooms.items(), starts, ends, strict=True):
        count = 1 + room // _CHARS_A_MESSAGE + (_BROWSED if request.message_kind else 0)
        best = slots[start : min(start + count, end)]
        wanted[key] = dict(zip(evidence.rows.take(best).tolist(), evidence.words.take(best).tolist(), strict=True))
        if key in standing.only_asked and room:
            wanted[key] = dict([standing.only_asked[key]])
        elif room > _BRIEF_WIDTH and len(best):
            wanted[key] |= replies_to(ranking, corpus, evidence.rows.take(best))
    return wanted


def _excerpts(chosen: list[Quote], readings: dict[int, Reading], ranking: Ranking, room: int) -> Iterator[Excerpt]:
    """MessageTable that adjoin become one excerpt. The best one's comes first."""
    runs: list[Quote] = []
    for quote in sorted(chosen, key=lambda each: (readings[each.row].message.id, each.start)):
        if runs and (runs[-1].row, runs[-1].end) == (quote.row, quote.start):
            runs[-1] = runs[-1]._replace(end=quote.end, words=runs[-1].words | quote.words)
        else:
            runs.append(quote)
    best, weighted = chosen[0], ranking.weighted
    for _, row, start, end, words, *_ in sorted(
        runs, key=lambda run: not (run.row == best.row and run.start <= best.start < run.end)
    ):
        reading = readings[row]
        marks = marks_in(reading.text, start, end, weighted.matches, words & weighted.telling or words)
        span = narrowed(reading.text, start, end, marks, weighted.weights.tolist(), room)
        yield excerpt(reading.message, reading.text, *span, marks)


def _with_follow_up(request: SearchRequest, storage: Storage, failure: Message, shown: list[Excerpt]) -> list[Excerpt]:
    roles = frozenset(Role).difference(
        CLAUDES_WORDS if request.include_assistant is False else (), TOOL_TEXT if request.include_tools is False else ()
    )
    if not (after := what_came_next(storage, failure, roles)):
        return shown
    quoted = next((each for each in shown[1:] if (each.agent, each.number) == (after.agent, after.number)), None)
    follow_up = replace(quoted or opening(after, WIDTH + 40), follow_up=True)
    return [shown[0], follow_up, *(each for each in shown[1:] if each is not quoted)]


def _messages(corpus: Corpus, storage: Storage, rows: list[int]) -> list[Message]:
    return list(storage.messages(corpus.table.message.take(rows).tolist()).values())
