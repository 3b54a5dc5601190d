"""The last step of a search: a page of the order becomes hits, and the likeliest answers get most of the characters."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from history_mcp.core.model import CLAUDES_WORDS, TOOL_TEXT, Role
from history_mcp.search.answers import Answers
from history_mcp.search.corpus import OWN, Mask, Rows, by_role, changes, one_of
from history_mcp.search.excerpts import opening, passage_excerpt
from history_mcp.search.fixes import is_failure, steps_to_fix
from history_mcp.search.ids import short_id
from history_mcp.search.later import LaterFinder
from history_mcp.search.meaning import Nearest
from history_mcp.search.order import Ordering
from history_mcp.search.origins import Origin
from history_mcp.search.passages import Passages
from history_mcp.search.projects import project_names
from history_mcp.search.rank import Ranking
from history_mcp.search.request import MAX_LIMIT
from history_mcp.search.results import Excerpt, Hit, Later, Score
from history_mcp.search.select import Search

LEADING_HITS = 5  # on a page, the passages of so many hits share _ROOM
_ROOM = 2600  # characters of quoted passages
_UNLIKELY_ROOM = 400  # for a topic that was probably not discussed: enough to tell, and to ask again
_WIDTH, _WIDER = 140, 240  # of the one excerpt of any other hit
_WIDER_HITS = 3  # where no passages compete, so many hits get the wider excerpt, or several of one kind
_PARTIAL_HITS_QUOTED = 7  # further down a page, a partial match is only named
_LIKELY = 0.3  # the chance of holding the answer, from which a later hit is followed up as the first hit is
# For a hit's one excerpt. A title is already in the hit's heading.
_WORTH_QUOTING = by_role(dict.fromkeys(Role, 0.6) | {Role.USER: 1, Role.ASSISTANT: 0.9, Role.ERROR: 0.9, Role.TITLE: 0})
_ENDS_OF_DAY = (datetime.min.time(), datetime.max.time())


class Quoted(NamedTuple):
    """What is shown of one hit."""

    excerpts: tuple[Excerpt, ...] = ()
    is_leading: bool = False
    later: Later | None = None


Quotes = dict[int, Quoted | None]  # by key; None if the conversation has left the store


def hits_of(search: Search, ordering: Ordering, quotes: Quotes, ranking: Ranking | None) -> tuple[Hit, ...]:
    request, corpus = search.request, search.corpus
    own = ranking.weighted.matches[: ranking.weighted.own] if ranking else []
    hits: list[Hit] = []
    for key, quoted in quotes.items():
        if quoted is None:
            continue
        conversation, only_asked = corpus.conversations[key], key in ordering.only_asked
        if only_asked:
            seconds = corpus.table.time[ordering.only_asked[key][0]]
        else:
            seconds = (ordering.mentions.first if request.sort == "oldest" else ordering.mentions.last)[key]
        present = int(ranking.present[key]) if ranking and not only_asked and key not in ordering.origins else -1
        uses = [touch.edited for touch in search.selection.touches if touch.conversation == key]
        origin = ordering.origins.get(key, Origin())
        hits.append(
            Hit(
                rank=request.offset + len(hits) + 1,
                short_id=short_id(corpus.conversations, conversation.id),
                conversation=conversation,
                time=datetime.fromtimestamp(int(seconds), UTC),
                matches=0 if only_asked else int(ordering.mentions.count[key]),
                excerpts=quoted.excerpts,
                score=Score() if only_asked else ordering.score(key),
                partial=not ordering.matching[key],
                lacks=tuple(each.correction or each.keyword.text for n, each in enumerate(own) if not present >> n & 1),
                file_use="edited" if any(uses) else "read" if uses else "",
                only_asked=only_asked,
                made=origin.made,
                is_named=origin.has_id,
                is_leading=quoted.is_leading,
                later=quoted.later,
                is_current=conversation.id == search.caller,
                project=project_names(corpus.conversations)[key],
            )
        )
    return tuple(hits)


def quote_matches(search: Search, ordering: Ordering, ranking: Ranking, nearest: Nearest) -> Quotes:
    """The likeliest answers of a page's leading hits, and the best match of each other hit."""
    request, keys = search.request, _page_keys(search, ordering)
    if request.detail == "bare":
        return dict.fromkeys(keys, Quoted())
    allowed = _quotable(search, ordering, ranking)
    is_denied = ordering.verdict.is_denied and not ordering.matching.any()
    answers = None if request.detail == "brief" or is_denied else leading_answers(search, ordering, ranking, nearest)
    quotes: Quotes = dict(_quote_answers(search, ordering, ranking, answers)) if answers else {}
    widths = {
        key: _WIDER if request.detail == "brief" and place < _WIDER_HITS else _WIDTH
        for place, key in enumerate(keys)
        if key not in quotes and (place < _PARTIAL_HITS_QUOTED or ordering.matching[key] or key in ordering.only_asked)
    }
    quotes |= _quote_best_matches(search, ordering, ranking, widths, allowed)
    for key, width in widths.items():
        if (quoted := quotes.get(key, Quoted())) and not any(each.number for each in quoted.excerpts):
            quotes[key] = Quoted((*quoted.excerpts, *_without_a_match(search, nearest, key, width)))
    return {key: quotes.get(key, Quoted()) for key in keys}


def leading_answers(search: Search, ordering: Ordering, ranking: Ranking, nearest: Nearest) -> Answers | None:
    count = 1 if ordering.is_unlikely else LEADING_HITS
    keys = [key for key in _page_keys(search, ordering)[:count] if key not in ordering.only_asked]
    allowed = _quotable(search, ordering, ranking)
    if not (search.corpus.rows_in(keys) & allowed & ~search.corpus.titles).any():
        return None
    if search.request.sort == "relevance":
        scores = [ordering.score(key).total * ordering.log_odds for key in keys]
    else:
        scores = [-2.0 * place for place in range(len(keys))]
    return Answers(
        search, ranking, nearest, {key: score - scores[0] for key, score in zip(keys, scores, strict=True)}, allowed
    )


def quote_browsed(search: Search, ordering: Ordering, rows: Rows) -> Quotes:
    """The last messages of the kind asked for, or the last edit of the file, or else the first prompt."""
    request, corpus, selection = search.request, search.corpus, search.selection
    is_listing = bool(request.message_kind or selection.touches)
    rows = rows[~corpus.titles.take(rows) & (is_listing | (corpus.scope.take(rows) == OWN))]
    edits = [touch.message for touch in selection.touches if touch.edited]
    approved = [id for id, outcome in selection.outcomes.items() if outcome == "approved"]
    ids, keys = corpus.table.message.take(rows), corpus.table.conversation.take(rows)
    # Of a refusal, the person's reason says more than the call.
    is_preferred = one_of(ids, edits + approved) | (corpus.scope.take(rows) == OWN)
    wanted = {}
    for place, key in enumerate(_page_keys(search, ordering)):
        mine = np.flatnonzero(keys == key)
        mine = mine.take(np.lexsort((-ids.take(mine) if is_listing else ids.take(mine), ~is_preferred.take(mine))))
        count = _WIDER_HITS if request.message_kind and place < _WIDER_HITS else 1
        wanted[key] = [] if request.detail == "bare" else ids.take(mine[:count]).tolist()
    messages = search.storage.messages([id for some in wanted.values() for id in some])
    quotes: Quotes = {}
    for place, (key, some) in enumerate(wanted.items()):
        shown = [opening(messages[id], _WIDER if place < _WIDER_HITS else _WIDTH) for id in some if id in messages]
        quotes[key] = Quoted(tuple(shown)) if shown or not some else None
    return quotes


def _page_keys(search: Search, ordering: Ordering) -> list[int]:
    start = search.request.offset
    end = start + min(search.request.limit, MAX_LIMIT)
    return [*ordering.order[:end].tolist(), *ordering.only_asked][start:end]


def _quotable(search: Search, ordering: Ordering, ranking: Ranking) -> Mask:
    """The rows that a page may quote. Under an order by time, a hit shows the mention that it is sorted by."""
    allowed, table = ranking.searched.quotable & ~search.copies, search.corpus.table
    if search.request.sort != "relevance":
        times = ordering.mentions.first if search.request.sort == "oldest" else ordering.mentions.last
        sorted_by = search.corpus.rows_of(times)
        allowed &= (table.time == sorted_by) | ((table.time > sorted_by) & (ranking.messages.words == 0))
    if days := search.request.during:
        start, end = (datetime.combine(day, time).timestamp() for day, time in zip(days, _ENDS_OF_DAY, strict=True))
        allowed &= (table.time >= max(start, 0)) & (table.time <= end)
    return allowed


def _quote_answers(
    search: Search, ordering: Ordering, ranking: Ranking, answers: Answers
) -> Iterator[tuple[int, Quoted]]:
    """Each hit that has a passage among the chosen. A fix or a later message leaves less room for the others."""
    first, passages = int(ordering.order[search.request.offset]), answers.passages
    likely = [key for key in set(answers.keys.tolist()) if answers.chances[answers.keys == key].sum() >= _LIKELY]
    follow_ups = {key: _follow_up(search, ordering, ranking, answers, key) for key in {first, *likely}}
    laters = {key: each.later for key, each in follow_ups.items() if each.later}
    said_later = {
        (later.conversation.key, each.number, each.text) for later in laters.values() for each in later.excerpts
    }
    taken = sum(len(text) for *_, text in said_later) + sum(
        len(s.text) for each in follow_ups.values() for s in each.excerpts
    )
    room = _UNLIKELY_ROOM if ordering.is_unlikely else _ROOM
    chosen = answers.choose(room - taken // 2, first)

    def is_said_later(passage: int) -> bool:
        message = passages.messages[int(passages.rows[passage])]
        texts = [text for key, number, text in said_later if (key, number) == (message.conversation, message.number)]
        return bool(texts) and passage_excerpt(passages, passage, passage).text in texts

    for key in dict.fromkeys([first, *answers.keys.take(chosen).tolist()]):
        best = answers.best_match(key)
        mine = [each for each in chosen if answers.keys[each] == key]
        mine = [each for each in mine if not is_said_later(each)]
        if best is None and not mine:
            continue
        lead, *others = _joined(passages, {*mine} if best is None else {*mine, best}, best)
        steps = []
        for step in follow_ups.get(key, Quoted()).excerpts:
            # A step that was also chosen as a likely answer keeps that excerpt, but is shown in the step's place.
            chosen_step = next(
                (each for each in others if (each.agent, each.number) == (step.agent, step.number)), step
            )
            others = [each for each in others if each is not chosen_step]
            steps.append(replace(chosen_step, follow_up=True))
        yield key, Quoted((lead, *steps, *others), is_leading=True, later=laters.get(key))


def _follow_up(search: Search, ordering: Ordering, ranking: Ranking, answers: Answers, key: int) -> Quoted:
    """What followed a hit's best match: for an error the steps to its fix, and otherwise a later message on it."""
    request, passages = search.request, answers.passages
    if (best := answers.best_match(key)) is None:
        return Quoted()
    message = passages.messages[int(passages.rows[best])]
    has_failed = message.role not in CLAUDES_WORDS and is_failure(passage_excerpt(passages, best, best))
    if has_failed and (steps := steps_to_fix(search.storage, message, _roles(search))):
        return Quoted(tuple(steps))
    is_first = request.sort == "relevance" and key == ordering.order[0]
    if not is_first or request.during or len(ranking.weighted.matches) == 1 or ordering.is_unlikely:
        return Quoted()
    return Quoted(later=LaterFinder(search, ranking, ordering, passages, [best, *answers.reply_to(best)]).find())


def _joined(passages: Passages, chosen: set[int], best: int | None) -> list[Excerpt]:
    """Passages that adjoin become one excerpt. The one with `best` comes first, and the rest in the order said."""
    runs: list[list[int]] = []
    for passage in sorted(chosen):
        if runs and runs[-1][-1] == passage - 1 and passages.continues[passage]:
            runs[-1].append(passage)
        else:
            runs.append([passage])
    runs.sort(key=lambda run: (best not in run, passages.messages[int(passages.rows[run[0]])].id))
    return [passage_excerpt(passages, run[0], run[-1]) for run in runs]


def _roles(search: Search) -> frozenset[Role]:
    """The roles that the request's flags allow. `kind` overrides the flags."""
    hides_claude, hides_tools = search.request.include_assistant is False, search.request.include_tools is False
    return frozenset(Role).difference(CLAUDES_WORDS if hides_claude else (), TOOL_TEXT if hides_tools else ())


def _quote_best_matches(
    search: Search, ordering: Ordering, ranking: Ranking, widths: dict[int, int], allowed: Mask
) -> Quotes:
    """One excerpt for each of these conversations, of so many characters, if it has a match."""
    corpus, matched = search.corpus, ranking.matched
    slots = np.flatnonzero(corpus.among(widths).take(matched.keys) & allowed.take(matched.rows))
    scores = matched.scores.take(slots) * _WORTH_QUOTING.take(corpus.table.role.take(matched.rows.take(slots)))
    slots = slots.take(np.lexsort((-scores, matched.keys.take(slots))))
    slots = slots[changes(matched.keys.take(slots))]
    askings = dict(asking for key, asking in ordering.only_asked.items() if key in widths)
    passages = ranking.reader.read(matched.rows.take(slots), askings)
    quotes: Quotes = {}
    for row in (*matched.rows.take(slots).tolist(), *askings):
        key, mine = int(corpus.table.conversation[row]), np.flatnonzero(passages.rows == row)
        if not len(mine):
            quotes[key] = None
        elif (passages.messages[row].role, passages.texts[row].text) != (Role.TITLE, corpus.conversations[key].title):
            best = int(mine[passages.scores.take(mine).argmax()])
            quotes[key] = Quoted((passage_excerpt(passages, best, best, widths[key]),))
    return quotes


def _without_a_match(search: Search, nearest: Nearest, key: int, width: int) -> list[Excerpt]:
    """For a hit by its meaning, its title or its id: the nearest passage, or else its first prompt."""
    if key in nearest.passages:
        row, offset = nearest.passages[key]
        messages = search.storage.messages([int(search.corpus.table.message[row])])
        return [opening(message, _WIDER, offset) for message in messages.values()]
    first = next(search.storage.walk(key, roles=[Role.USER]), None) if search.request.detail == "full" else None
    return [opening(first, width)] if first else []
