"""Looking up a query's keywords: in prose first, and in tool text too where that is needed."""

import re
from typing import NamedTuple

import numpy as np

from history_mcp.search.corpus import ASSISTANT, OWN, TOOLS, Corpus, Mask
from history_mcp.search.locate import Folded
from history_mcp.search.matching import Match, Matcher
from history_mcp.search.query import SHORT_QUERY, Kind, Query
from history_mcp.search.select import Search, asked_rows

_READ_BEFORE_WIDENING = 6  # messages that have every keyword
_READ_FOR_ADVICE = 50  # candidates for a phrase, to tell whether a flag would show more
_NOT_LETTERS = bytes(byte for byte in range(128) if not chr(byte).isalnum())


class Searched(NamedTuple):
    """Which messages a search looked at. The masks are over rows."""

    rows: Mask
    scopes: int
    quotable: Mask  # `rows` without `asked`, and with tool text that may be quoted though it makes no hit
    asked: Mask  # requests for a search, and the messages that echo them
    is_prompted: bool  # some prompt has all of the query's keywords together


def look_up(search: Search, matcher: Matcher) -> tuple[list[Match], Searched]:
    """Find the keywords in prose, and in tool text too unless prose already has the query."""
    query, selection, corpus = search.query, search.selection, search.corpus
    widest = selection.rows if selection.wider is None else selection.rows | selection.wider
    matches = matcher.match_query(query, widest)
    own = [match for match in matches if not match.is_guess]
    asked = asked_rows(corpus, selection.questions, [match.exact.rows for match in own])
    if search.request.detail != "bare":
        matcher.correct(own, corpus.visible & ~asked, widest & ~asked)
    rows, scopes = selection.rows, selection.scopes
    matcher.verify_all(own, rows & ~asked)
    is_prompted, is_in_prose = _prose_has_query(search, own, rows & ~asked)
    if selection.wider is not None and (query.also or not is_in_prose):
        rows, scopes = selection.wider, scopes | TOOLS
        matcher.verify_all(own, rows & ~asked, sparing=True)
    for match in own:
        matcher.verify(match, rows & asked)
    # The answer to a question may lie in tool text even where a prompt has all of the question's words.
    quotable = rows if selection.wider is None or not query.is_question else rows | selection.wider
    return matches, Searched(rows, scopes, quotable & ~asked, asked, is_prompted)


def _prose_has_query(search: Search, own: list[Match], allowed: Mask) -> tuple[bool, bool]:
    """Whether a prompt has all the keywords together, and whether any message makes tool text needless.

    Claude retells errors and output in its own words, so beyond a word or two its text must be the query as typed.
    """
    query, corpus = search.query, search.corpus
    for match in own:
        allowed = allowed & corpus.mask(match.exact.rows)
    rows = np.flatnonzero(allowed)
    is_by_person = (corpus.scope.take(rows) == OWN) & ~corpus.automated.take(corpus.table.conversation.take(rows))
    is_short = corpus.short.take(rows) | (len(own) == 1)
    is_prompted, has_few_words = bool((is_by_person & is_short).any()), len(own) <= SHORT_QUERY and bool(is_short.any())
    if not query.has_symbols and (is_prompted or (has_few_words and not is_by_person.any())):
        return is_prompted, True
    chosen = np.lexsort((corpus.table.length.take(rows), ~is_by_person))[:_READ_BEFORE_WIDENING]
    ids = corpus.table.message.take(rows.take(chosen)).tolist()
    texts = {id: Folded(text) for id, text in search.storage.texts(ids).items()} if ids else {}
    as_typed = {id for id, text in texts.items() if has_as_typed(text, query)}
    is_prompted = is_prompted or any(id in as_typed for id, at in zip(ids, chosen, strict=True) if is_by_person[at])
    if query.has_symbols:
        return is_prompted, any(has_with_symbols(text, query) for text in texts.values())
    return is_prompted, bool(as_typed) or has_few_words


def scopes_with_matches(corpus: Corpus, matcher: Matcher, matches: list[Match], unsearched: Mask) -> int:
    """The scopes in which an unsearched message has any of these keywords."""
    found = 0
    for scope in (ASSISTANT, TOOLS) if matches and unsearched.any() else ():
        rows = unsearched & corpus.in_scope(scope)
        for match in matches:
            matcher.verify(match, rows, _READ_FOR_ADVICE)
            found |= scope * bool(rows.take(match.exact.rows).any())
    return found


def has_as_typed(text: Folded, query: Query) -> bool:
    """Whether a text that has all the keywords has the query's words in a row, small words included."""
    if len(query.keywords) == 1 and query.keywords[0].kind is not Kind.PLAIN:
        return True
    wanted, whole = (
        each.encode(errors="replace").translate(None, _NOT_LETTERS) for each in (_typed(query), text.folded)
    )
    return wanted in whole


def has_with_symbols(text: Folded, query: Query) -> bool:
    """Whether a text has a query such as a flag, a path or a URL, with its punctuation."""
    if not (query.has_symbols and (typed := _typed(query))):
        return False
    literal = r"\s+".join(map(re.escape, typed.split())) + r"(?!\w)" * typed[-1].isalnum()
    joined = r"[\w-]" if typed[0] == "-" else r"\w" if typed[0].isalnum() else r"(?!)"
    places = (found.start() for found in re.finditer(literal, text.folded))
    return any(not re.match(joined, text.folded[at - 1 : at]) for at in places)


def _typed(query: Query) -> str:
    return Folded(query.topic.rstrip("?.! ")).folded
