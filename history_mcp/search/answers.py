"""Which passages of a conversation to quote: those likeliest to hold the answer, and not just the question's words."""

import re
from typing import NamedTuple

import numpy as np

from history_mcp.core.model import Role
from history_mcp.search.corpus import Corpus, Rows
from history_mcp.search.passages import PASSAGE_CHARS, Reading
from history_mcp.search.rank import Ranking
from history_mcp.search.request import SearchRequest

# A passage's value is the sum of these, so weighted. Scores are relative to the conversation's best.
WEIGHTS = {
    "passage": 3.5,
    "window": 0.8,
    "exchange": 3.0,
    "prompt": 0.5,
    "thinking": -2.0,
    "recap": -0.3,
    "closes": 0.6,
    "opens": 1.0,
    "explains": 0.25,
    "announces": -0.8,
}
_EXPLAINS = ("cause", "reason", "instead", "rather than", "problem", "issue", "fix", "decid", "chose", "turns out")
_ANNOUNCES = re.compile(r"^.{0,80}\b(?:[Ll]et me|I'll) ")  # a next step, before there is anything to tell
_ANNOUNCEMENT_CHARS = 160
_ANSWERED_EXCHANGES = 2
_WORTH_ADDING = 4.0  # how far a passage's value may be below the best one's
_LABEL_CHARS = 25


class Quote(NamedTuple):
    value: float
    row: int
    start: int
    end: int
    words: int
    is_reply: bool = False  # it is from one of Claude's replies in the best exchange
    announces: bool = False  # and says nothing else


def replies_to(ranking: Ranking, corpus: Corpus, rows: Rows) -> dict[int, int]:
    """The first and last reply in the exchanges of the leading rows, with their keywords, which may be none."""
    evidence, places = ranking.evidence, corpus.place.take(rows)
    exchanges = list(dict.fromkeys(corpus.exchanges.group.take(places[places >= 0]).tolist()))
    replies = []
    for exchange in exchanges[:_ANSWERED_EXCHANGES]:
        some = corpus.replies_in(exchange)
        some = some[ranking.rows.take(some) & ~ranking.asked.take(some)].tolist()
        replies += some[:1] + some[-1:]
    at = np.searchsorted(evidence.rows, replies).clip(max=len(evidence.rows) - 1)
    return dict(zip(replies, (evidence.words.take(at) * (evidence.rows.take(at) == replies)).tolist(), strict=True))


def choose(
    request: SearchRequest, ranking: Ranking, corpus: Corpus, readings: dict[int, Reading], room: int
) -> list[Quote]:
    """Of some messages of one conversation, the best passage, and then those that fit beside it."""
    if len(readings) == 1 and room < PASSAGE_CHARS:
        ((row, reading),) = readings.items()
        return [Quote(0, row, *max(reading.passages, key=lambda each: each.score)[:3])]
    found, everything = _quotes(ranking, corpus, readings), int(ranking.weighted.all_own)
    if request.message_kind == "plan":
        found.sort(key=lambda each: readings[each.row].message.outcome == "rejected")
    # The first is where a reader is sent, so it must be one of the matches.
    first = next((each for each in found if each.words), found[0])
    chosen, seen = [first], {readings[first.row].text[first.start : first.end]}
    room -= first.end - first.start
    for quote in found if request.detail == "full" else ():
        text = readings[quote.row].text[quote.start : quote.end]
        # Beside a passage with all of a query, one with a stray word of it is worth its room only as an answer.
        is_stray = first.words & everything == everything != quote.words & everything and not quote.is_reply
        is_good = quote.value >= first.value - _WORTH_ADDING or quote.is_reply
        if is_good and not (is_stray or quote.announces) and len(text) + _LABEL_CHARS <= room and text not in seen:
            chosen.append(quote)
            seen.add(text)
            room -= len(text) + _LABEL_CHARS
    return chosen


def _quotes(ranking: Ranking, corpus: Corpus, readings: dict[int, Reading]) -> list[Quote]:
    """Every passage of some messages of one conversation, the most valuable first."""
    rows = np.array(list(readings), np.intp)
    places = corpus.place.take(rows)
    windows, exchanges, closes = np.zeros((3, len(rows)))
    if len(prose := np.flatnonzero(places >= 0)):
        at = places.take(prose)
        windows[prose] = np.maximum(
            *(each.take(g.group.take(at)) for g, each in zip(corpus.windows, ranking.windows, strict=True))
        )
        exchanges[prose] = ranking.exchanges.take(corpus.exchanges.group.take(at))
        closes[prose] = corpus.closes.take(at)
    best = max(passage.score for each in readings.values() for passage in each.passages) or 1
    windows, exchanges = ((each / (each.max(initial=0) or 1)).tolist() for each in (windows, exchanges))
    found = []
    for number, (row, reading) in enumerate(readings.items()):
        role = reading.message.role
        shared = {
            "window": windows[number],
            "exchange": exchanges[number],
            "prompt": role is Role.USER,
            "thinking": role is Role.THINKING,
            "recap": role in (Role.RECAP, Role.TASK),
            "closes": closes[number],
            "announces": len(reading.passages) == 1 and role is not Role.USER and bool(_ANNOUNCES.search(reading.text)),
        }
        value = sum(WEIGHTS[name] * each for name, each in shared.items()) - _penalty(reading)
        is_reply = role is Role.ASSISTANT and exchanges[number] == 1 and not shared["announces"]
        announces = bool(shared["announces"]) and len(reading.text) < _ANNOUNCEMENT_CHARS
        for start, end, words, score in reading.passages:
            explains = any(map(reading.text[start:end].lower().__contains__, _EXPLAINS))
            own = WEIGHTS["passage"] * score / best + WEIGHTS["opens"] * (not start) + WEIGHTS["explains"] * explains
            found.append(Quote(value + own, row, start, end, words, is_reply, announces))
    return sorted(found, key=lambda each: (-each.value, readings[each.row].message.id, each.start))


def _penalty(reading: Reading) -> float:
    """What was undone, turned down or failed is seldom what is wanted. A title is already in the hit's heading."""
    message = reading.message
    is_attempt = message.role is Role.CALL or (message.action == "plan" and message.role is Role.RECAP)
    outcome = {"failed": 0.5, "declined": 0.5, "rejected": 1.0}.get(message.outcome, 0) if is_attempt else 0
    return outcome + message.undone + 10 * (message.role is Role.TITLE) - reading.exactness
