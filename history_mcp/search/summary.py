"""What a search says about all of its matches: how many and when, and which words it did not find."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from history_mcp.core.model import Role
from history_mcp.search.corpus import ASSISTANT, TOOLS, Mask, Rows
from history_mcp.search.locate import Folded
from history_mcp.search.matching import Match
from history_mcp.search.order import Ordering
from history_mcp.search.page import Quotes, hits_of
from history_mcp.search.query import Kind
from history_mcp.search.rank import Ranking
from history_mcp.search.results import Hit, Scope, SearchResult
from history_mcp.search.select import Search

_SCOPE_NAMES: dict[int, Scope] = {ASSISTANT: "assistant", TOOLS: "tools"}
_LONG_OUTPUT_TERMS = 300  # the fewest that the indexed part of a cut output is likely to have
_FEW_KEYWORDS = 4  # of a longer query, an ordinary word that is missing is not worth naming


def summarise(search: Search, ordering: Ordering, quotes: Quotes, ranking: Ranking | None) -> SearchResult:
    """`ranking` is None for a search without keywords."""
    request, query, corpus, mentions = search.request, search.query, search.corpus, ordering.mentions

    def dates(keys: Rows | Mask) -> tuple[datetime, ...]:
        seconds = np.sort(mentions.first[keys])[: None if request.detail == "full" else 1]
        return tuple(datetime.fromtimestamp(each, UTC) for each in seconds.tolist())

    total, timeline = int(ordering.matching.sum()), dates(ordering.matching)
    result = SearchResult(
        request,
        hits=hits_of(search, ordering, quotes, ranking),
        strength=ordering.strength,
        total=total,
        partial=len(ordering.order) - total,
        asked=len(ordering.only_asked),
        timeline=timeline,
        first=timeline[0] if total else None,
        last=datetime.fromtimestamp(int(mentions.last[ordering.matching].max()), UTC) if total else None,
        searched=int(corpus.conversations_with(ranking.searched.rows if ranking else search.selection.rows).sum()),
        stored=len(corpus.conversations),
        period=query.period_text,
        notices=tuple(dict.fromkeys(search.selection.notices + (ranking.notices if ranking else ()))),
        approximate=ordering.is_approximate,
        held_back=dates(ordering.held_back),
    )
    if ranking is None:
        return result
    scopes, last = ranking.searched.scopes, query.keywords[-1]
    asked_for = ASSISTANT * bool(request.include_assistant) | TOOLS * bool(request.include_tools)
    result = replace(
        result,
        scopes=_names(scopes),
        widened=() if request.message_kind else _names(scopes & ~asked_for),
        more_in=_names(ranking.more_in | ASSISTANT * bool(len(ordering.held_back))),
        unmade=() if ordering.origins else query.named_pull_requests,
        corrections={each.keyword.text: each.correction for each in ranking.weighted.matches if each.correction},
        completed=last.text if last.kind is Kind.PREFIX and request.query.endswith(last.text) else "",
    )
    return result if ordering.origins else _with_missing_words(result, search, ordering, ranking)


def _with_missing_words(result: SearchResult, search: Search, ordering: Ordering, ranking: Ranking) -> SearchResult:
    corpus, selection, verdict = search.corpus, search.selection, ordering.verdict
    missing = _not_shown(ranking.missing, result.hits)
    unknown = _not_shown([each for each in verdict.unknown if each.is_guess or each in missing], result.hits)
    is_denied = verdict.is_denied and bool(unknown) == bool(verdict.unknown) and not result.total

    outside = corpus.visible & ~ranking.searched.asked & ~selection.filtered
    hidden = [(each, rows) for each in missing if len(rows := each.exact.rows[outside.take(each.exact.rows)])]
    # A phrase's candidates outside the filters have not been read, so they may not have it.
    hidden = [(each, rows) for each, rows in hidden if each.keyword.kind is not Kind.PHRASE]
    filtered_out = [each.keyword.text for each, _ in hidden]
    hiding = [name for name, passes in selection.passing.items() if any(not passes.take(r).all() for _, r in hidden)]
    alone = [name for name in hiding if any(not selection.passing[name].take(rows).any() for _, rows in hidden)]

    is_short = ranking.weighted.own <= _FEW_KEYWORDS
    named = [] if verdict.is_foreign else [each for each in missing if is_short or each.keyword.is_distinctive]
    words = [each.keyword.text for each in (*named, *(unknown if is_denied else ()))]
    is_output = corpus.has_role(Role.OUTPUT) | corpus.has_role(Role.ERROR)
    return replace(
        result,
        missing=tuple(each.keyword.text for each in missing),
        unknown=tuple(word for word in dict.fromkeys(words) if word not in filtered_out),
        never_discussed=is_denied,
        filtered_out=tuple(filtered_out),
        hidden_by=tuple(alone or hiding),
        is_foreign=verdict.is_foreign,
        unindexed=bool(
            words and (ranking.searched.rows & is_output & (corpus.table.length > _LONG_OUTPUT_TERMS)).any()
        ),
    )


def _not_shown(matches: list[Match], hits: tuple[Hit, ...]) -> list[Match]:
    """The keywords that no hit shows. An excerpt from the middle of a long output may have one not indexed."""
    shown = [
        text for hit in hits if not hit.only_asked for text in (hit.conversation.title, *(e.text for e in hit.excerpts))
    ]
    text = Folded("\n".join(shown) if matches else "")
    return [match for match in matches if not (text.terms(match.terms) or text.has(match.keyword))]


def _names(scopes: int) -> tuple[Scope, ...]:
    return tuple(name for scope, name in _SCOPE_NAMES.items() if scope & scopes)
