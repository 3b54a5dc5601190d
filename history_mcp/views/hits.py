"""A search result as the tool's text. The sentences also serve the terminal, which has other names for the flags."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from history_mcp.core.model import DEFAULT_SOURCE, TOOL_TEXT, Role
from history_mcp.core.text import counted, day, minute, one_line
from history_mcp.search.results import Excerpt, Hit, Later, Scope, SearchResult
from history_mcp.views.lists import NO_HISTORY, project_name
from history_mcp.views.transcript import marks, speaker

TOOL_FLAGS: Mapping[str, str] = {"assistant": "includeAssistant", "tools": "includeTools"}
TWENTY_HITS = 8000  # characters
MAX_CHARS = 24_000

_SCOPES: dict[Scope, str] = {"assistant": "Claude's replies", "tools": "tool calls and output"}
_FILE_USES = {"edited": "edited the file", "read": "only read the file", "wrote": "wrote it", "moved": "only moved it"}
_PARTIALS_AFTER_A_MATCH = 3
# On a first page that has no complete match.
_NEAREST_LISTED, _NEAREST_QUOTED = 6, 3
_CLOSE_HITS_LISTED, _CLOSE_SCORE = 10, 0.7  # further hits are named if they have this share of the best score
_WORTH_LISTING = 0.55  # of the best score
_LACKS_NAMED = 2  # a hit that lacks more words than this is far from the query, and naming them tells nothing
_CUTS_IN_ORDER = ((1, 200), (1, 130), (0, 200), (1, 0), (0, 110))  # a line of a hit, and the characters it may keep


def render_hits(result: SearchResult) -> str:
    result = shortened(result)
    head = [*(one_line(notice, 400) for notice in result.notices), *summary(result)]
    foot = " ".join(filter(None, [advice(result), *_next_steps(result)]))
    budget = min(max(TWENTY_HITS, len(result.hits) * TWENTY_HITS // 20), MAX_CHARS)
    blocks = [hit_lines(hit, result) for hit in result.hits]
    body = _fitted(blocks, budget - sum(len(line) + 1 for line in head) - len(foot))
    return "\n".join([*head, *body, *filter(None, [foot])])


def hit_lines(hit: Hit, result: SearchResult) -> list[str]:
    """A hit's heading and excerpts. Quoted text has no marks in it, so that a path or a command can be copied."""
    return [_heading(hit, result), *(f"   {label}: {each.text}" for label, each in labelled_excerpts(hit))]


def labelled_excerpts(hit: Hit) -> list[tuple[str, Excerpt]]:
    """A hit's excerpts, and after them any later message on its topic."""
    labelled = [(excerpt_label(each, hit), each) for each in hit.excerpts]
    if later := hit.later:
        labelled += [(later_label(later, each, hit), each) for each in later.excerpts]
    return labelled


def shortened(result: SearchResult) -> SearchResult:
    """The hits that a page of text shows. Few partial ones are worth reading, and one `only_asked` hit is enough."""
    hits = [hit for hit in result.hits if not hit.only_asked]
    if result.request.query.strip() and not result.request.offset and hits:
        best, *_ = hits
        # The answer to a question is in the best hits, however many others have its words.
        if result.request.sort == "relevance" and (result.request.wordings or len(result.request.query.split()) > 2):
            least = best.score.total * _WORTH_LISTING
            hits = hits[:_NEAREST_LISTED] + [hit for hit in hits[_NEAREST_LISTED:] if hit.score.total >= least]
        if result.total and not result.approximate:
            partials = [place for place, hit in enumerate(hits) if hit.partial and not hit.is_leading]
            hits = hits[: min(partials[_PARTIALS_AFTER_A_MATCH:], default=None)]
        else:
            # Unless passages were chosen as likely answers, the nearest hits show what they do have.
            quoted = 0 if best.is_leading else _NEAREST_QUOTED
            close_hits = sum(hit.score.total >= best.score.total * _CLOSE_SCORE for hit in hits[:_CLOSE_HITS_LISTED])
            listed = max(close_hits, _NEAREST_LISTED) if result.total else _NEAREST_LISTED
            hits = [
                hit if place < quoted or hit.is_leading else replace(hit, excerpts=(), lacks=(), matches=0)
                for place, hit in enumerate(hits[:listed])
            ]
    asking = [hit for hit in result.hits[len(hits) : len(hits) + 1] if hit.only_asked]
    return replace(result, hits=(*hits, *asking))


def next_offset(result: SearchResult) -> int:
    """Where the next page starts; 0 after the last."""
    last = result.hits[-1]
    return last.rank if last.rank < result.total + result.partial + result.asked and not last.only_asked else 0


def summary(result: SearchResult, flags: Mapping[str, str] = TOOL_FLAGS) -> list[str]:
    """The lines above the hits: how good the match is, when it was, and what the search did by itself."""
    if not result.stored:
        return [NO_HISTORY]
    notes = [
        f"No {_words([typed])} anywhere; searched for {_words([meant])}." for typed, meant in result.corrections.items()
    ]
    if result.unmade and result.hits:
        notes.append(f"None of these is known to have made PR #{result.unmade[0]}.")
    notes += _missing_words(result) if result.searched else []
    # A question always searches tool text, so that is mentioned only if a hit leads with it.
    is_tool_text = [each.role in TOOL_TEXT for hit in result.hits for each in hit.excerpts[:1]]
    if "tools" in result.widened and any(is_tool_text) and result.total and not result.approximate:
        notes.append(f"Widened to {_listed(('tools',), flags)}.")
    if result.held_back:
        since = f", first on {day(result.held_back[0])}" if result.first and result.held_back[0] < result.first else ""
        notes.append(f"In {counted(len(result.held_back), 'other conversation')} only Claude says it{since}.")
    if result.period and result.hits:
        notes.append(f"{_words([result.period])} favours that time and hides no other.")
    return [_verdict(result), *filter(None, [" ".join(notes)])]


def advice(result: SearchResult, flags: Mapping[str, str] = TOOL_FLAGS) -> str:
    """What would show more, if anything."""
    sentences = []
    if result.more_in:
        sentences.append(f"More in {_listed(result.more_in, flags)}.")
    if result.strength == "none" and result.stored:
        tries = ["fewer filters"] if result.request.filters else []
        if result.request.query.strip() and result.searched:
            tries.append("the words without quotes" if '"' in result.request.query else "other words")
            tries.append("a word's start with *")
        sentences.append(f"Try {', or '.join(tries)}." if tries else "")
    return " ".join(filter(None, sentences))


def remarks(hit: Hit, result: SearchResult) -> list[str]:
    """What is said in brackets after a hit's title."""
    conversation = hit.conversation
    lacks = [one_line(word, 24) for word in hit.lacks if word not in result.missing]
    askings = result.total + result.partial + result.asked - hit.rank
    notes = [
        "this conversation" if hit.is_current else "",
        "has this id" if hit.is_named else "",
        f"only asks about it{f', like {askings:,} more' if askings else ''}" if hit.only_asked else "",
        f"made {', '.join(hit.made[:3])}" if hit.made else "",
        "" if not hit.matches or hit.partial else f"{hit.matches:,} matches" if hit.matches > 1 else "1 match",
        "by meaning" if hit.score.meaning and not hit.score.keywords else "",
        f"lacks {', '.join(lacks)}" if 0 < len(lacks) <= _LACKS_NAMED and hit.matches and hit.partial else "",
        "words far apart" if hit.partial and hit.matches and not hit.lacks and not result.period else "",
        "at another time" if hit.partial and hit.score.period and not (hit.matches or hit.score.meaning) else "",
        _FILE_USES.get(hit.file_use, ""),
        "prompts only" if conversation.prompts_only else "archived" if conversation.archived else "",
        "automated" if conversation.automated else "",
        one_line(conversation.source, 24) if conversation.source != DEFAULT_SOURCE else "",
        f"on {one_line(conversation.machine, 24)}" if conversation.machine else "",
    ]
    return list(filter(None, notes))


def excerpt_label(excerpt: Excerpt, hit: Hit) -> str:
    """The message's number and speaker, what became of it, and its thread and date if not the conversation's."""
    notes = [f'agent="{one_line(excerpt.agent, 80)}"'] if excerpt.agent else []
    notes += ["ok"] if excerpt.role is Role.CALL and excerpt.outcome == "ok" else []
    notes += marks(excerpt)
    if excerpt.number and day(excerpt.time) != day(hit.conversation.started):
        notes.append(day(excerpt.time))
    label = (
        f"#{max(excerpt.number, 1)} {'then ' if excerpt.follow_up else ''}{speaker(excerpt, hit.conversation.source)}"
    )
    return f"{label} ({', '.join(notes)})" if notes else label


def later_label(later: Later, excerpt: Excerpt, hit: Hit) -> str:
    """When and where a hit's topic was taken up again, with the message's number and speaker."""
    first = hit.excerpts[0].time if hit.excerpts else hit.time
    is_elsewhere = later.conversation.key != hit.conversation.key
    place = f", in {one_line(later.short_id, 200)} ({later.reason})" if is_elsewhere else ""
    agent = f' (agent="{one_line(excerpt.agent, 80)}")' if excerpt.agent else ""
    who = speaker(excerpt, later.conversation.source)
    return f"Taken up again {_duration(excerpt.time - first)} later{place}, #{excerpt.number} {who}{agent}"


def start_of(hit: Hit, result: SearchResult) -> str:
    """The day on which a hit's conversation began, and the time too if another hit began on that day."""
    started = hit.conversation.started
    shares_day = any(other is not hit and day(other.conversation.started) == day(started) for other in result.hits)
    return minute(started) if shares_day else day(started)


def _duration(length: timedelta) -> str:
    minutes = max(round(length.total_seconds() / 60), 1)
    if minutes < 120:
        return counted(minutes, "minute")
    return counted(minutes // 60, "hour") if minutes < 48 * 60 else counted(minutes // (24 * 60), "day")


def _missing_words(result: SearchResult) -> list[str]:
    notes = []
    if result.filtered_out:
        filters = result.request.filters
        hiding = ", ".join(f"{name}={_words([filters[name]])}" for name in result.hidden_by)
        notes.append(f"{_words(result.filtered_out)} can be found without {hiding}.")
    if result.is_foreign and not result.total:
        notes.append("Most of these words are in no conversation: was it held in another language?")
    if not result.unknown:
        return notes
    if result.is_provisional:
        return [*notes, f"Not found so far: {_words(result.unknown)}."]
    if result.unindexed:
        return [*notes, f"Not found: {_words(result.unknown)} (the middle of a very long output is not searched)."]
    is_narrowed = result.request.exclude or len(result.scopes) < len(_SCOPES)
    return [*notes, f"Found nowhere{' in what was searched' if is_narrowed else ''}: {_words(result.unknown)}."]


def _weak_verdict(result: SearchResult) -> str:
    if result.is_unwritten:
        return "no edit that was searched wrote this code. These moved it, wrote it elsewhere or have its words."
    if result.period and not any(hit.matches or hit.score.meaning for hit in result.hits):
        return "no conversation was held at that time. These are the nearest."
    if result.is_provisional:
        return "so far no conversation has enough of these words together, but not all are indexed."
    if result.never_discussed:
        return "this was probably never discussed."
    return (
        "no conversation has enough of these words together. These are the nearest; if none answers, try other words."
    )


def _verdict(result: SearchResult) -> str:
    filters = ", ".join(f"{name}={_words([value])}" for name, value in result.request.filters.items())
    if result.first and result.last:
        verb = "matches" if result.total == 1 else "match"
        extent = " most of it" if result.approximate else ""
        dates = f"first on {day(result.first)}, last on {day(result.last)}"
        return f"{counted(result.total, 'conversation')} {verb}{extent}; {dates}"
    if result.strength == "weak":
        return f"Weak match: {_weak_verdict(result)}"
    if not result.searched:
        return f"Nothing found: none of {counted(result.stored, 'conversation')} " + (
            f"passes the filters ({filters})." if filters else "is indexed yet."
        )
    where = ", ".join(["the user's words", "titles", *(_SCOPES[scope] for scope in result.scopes)])
    where = "messages of one kind" if result.request.message_kind else where
    subject = f" for {_words([result.request.query], 120)}" if result.request.query.strip() else ""
    return f"Nothing found{subject} in {counted(result.searched, 'conversation')} ({where}{filters and '; '}{filters})."


def _next_steps(result: SearchResult) -> list[str]:
    listed = result.total + result.partial + result.asked
    if not result.hits:
        return [f"offset={result.request.offset} is past the last of {counted(listed, 'hit')}."] if listed else []
    steps = []
    if offset := next_offset(result):
        steps.append(f"Next page: offset={offset}.")
    best = result.hits[0]
    if not best.only_asked:
        arguments = f'sessionId="{one_line(best.short_id, 200)}"'
        if excerpt := next((excerpt for excerpt in best.excerpts if excerpt.number), None):
            arguments += f', agent="{one_line(excerpt.agent, 80)}"' * bool(excerpt.agent) + f", around={excerpt.number}"
        steps.append(f"Read one: get_conversation({arguments})")
    return steps


def _heading(hit: Hit, result: SearchResult) -> str:
    title = one_line(hit.conversation.title, 50 if hit.partial and hit.rank > 3 else 80)
    project = one_line(hit.project, 60) or project_name(hit.conversation)
    fields = [one_line(hit.short_id, 255), start_of(hit, result), project, title]
    notes = "; ".join(remarks(hit, result))
    return f"{hit.rank}. {' · '.join(filter(None, fields))}{f' ({notes})' if notes else ''}"


def _fitted(blocks: list[list[str]], budget: int) -> list[str]:
    """Every hit keeps its heading. From the last hit up, each kind of line is cut in turn until all fit."""
    excess = sum(len(line) + 1 for block in blocks for line in block) - budget
    later_excerpts = ((place, 0) for place in range(max(map(len, blocks), default=0) - 1, 1, -1))
    for place, room in (*later_excerpts, *_CUTS_IN_ORDER):
        for block in reversed(blocks):
            if excess > 0 and place < len(block) and len(line := block[place]) > room:
                block[place] = line[: room - 1] + "…" if room else ""
                excess -= len(line) - len(block[place])
    return [line for block in blocks for line in block if line]


def _listed(scopes: tuple[Scope, ...], flags: Mapping[str, str]) -> str:
    return " and ".join(f"{_SCOPES[scope]} ({flags[scope]})" for scope in scopes)


def _words(words: list[str] | tuple[str, ...], limit: int = 40) -> str:
    more = f" and {len(words) - 8} more" if len(words) > 8 else ""
    return ", ".join(line if '"' in (line := one_line(word, limit)) else f'"{line}"' for word in words[:8]) + more
