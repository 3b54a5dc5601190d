"""A query as typed, turned into the words to look for. Only "a phrase" and a trailing * are syntax."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from functools import cached_property

from history_mcp.core.text import flattened
from history_mcp.keywords import analysis
from history_mcp.search.dates import TimeSpan, find_time_phrase
from history_mcp.search.stopwords import FRAMING, STOP_WORDS, THIS_CONVERSATION, is_ordinary, spaced

SHORT_QUERY = 2  # words; a query of so few is a lookup of those words, and a longer one is a question
_SENTENCE_WORDS = 5  # an English sentence of so many words has a stop word
_INFLECTED = re.compile(r"[a-z]{3,}(?:ed|ing|er|est|ly|ness)")
_PHRASE = re.compile(r'["“”„]([^"“”„]*)["“”]')
_NAME_WORDS = 5  # a longer query is a sentence, in which three words are seldom one name
_PULL_REQUEST = re.compile(
    r"(?P<url>[\w.-]+/[\w.-]+/(?:-/)?(?:pull|pull-requests|merge_requests)/(?P<in_url>\d{1,9})\b)"
    r"|(?:\b(?:PR|MR|(?:pull|merge)[ -]request|pull)(?: ?(?:#|no\.? |number )|[ -])?|(?<![\w#&])#)"
    r"(?P<number>\d{1,9})\b",
    re.IGNORECASE,
)
_HASH = re.compile(r"\b[0-9a-f]{7,64}\b")
# What differs between two runs of one failure: line numbers, addresses, timings, times of day and ids of processes.
_VOLATILE = re.compile(
    r"(?<=[A-Za-z]):\d+:\d+|\.[A-Za-z]{1,6}\b(?P<line>:\d+|\(\d+,\d+\))|\b0x[0-9a-f]{2,}\b(?<!\b0x8\w{7})"
    r"|\b(?:line|column|col|goroutine|pid|thread)[ =:#]+(?P<number>\d+)|\b\d+\.\d+ ?(?:[mµn]?s|secs?|seconds)\b"
    r"|(?<=\()\d+ ?m?s(?=\))|(?:\b\d{4}[-/]\d\d[-/]\d\d[T ])?(?<!\d)\d\d:\d\d:\d\d(?:[.,]\d+)?Z?",
    re.IGNORECASE,
)
_TRACE_WORDS = 3  # a query with fewer other words may well be about the number itself
_ID = re.compile(r"(?=[\w-]*\d)\w[\w-]{7,}", re.ASCII)
_SYMBOLS = re.compile(r"(?<!\S)[-/.$@#:]+\w|\w[/:=@?]+\w")  # as in -rf, .env and a/b, but not in a sentence


class Kind(Enum):
    PLAIN = auto()
    COMPOUND = auto()  # hyphenated, or in a script without spaces: its parts anywhere in a message will do
    IDENTIFIER = auto()  # its parts must stand together
    PREFIX = auto()
    PHRASE = auto()


@dataclass(frozen=True, eq=False)
class Keyword:
    """One thing that a query asks for."""

    text: str
    kind: Kind
    words: tuple[analysis.Word, ...]  # several only in a phrase; their places are in `text`
    place: int = 0  # among all the query's words, stop words too
    open_ended: bool = False  # followed by *
    is_pull_request: bool = False  # it is the number of a pull request

    @property
    def whole(self) -> str:
        return self.words[0].whole

    @property
    def is_unspaced(self) -> bool:
        """Whether it is in a script without spaces. Two such characters are indexed as a whole word."""
        return not self.whole or (len(self.text) <= 2 and not self.text.isascii())

    @property
    def is_ordinary(self) -> bool:
        """Whether it is everyday English, and so no typing error even if the history never has it."""
        return self.kind not in (Kind.PREFIX, Kind.PHRASE) and all(map(is_ordinary, self.text.split("-")))

    @property
    def is_distinctive(self) -> bool:
        """Whether it may be a name or a technical term, which a conversation on its topic would have used too."""
        return not (self.is_ordinary or _INFLECTED.fullmatch(self.text))

    @property
    def name(self) -> tuple[Kind, str]:
        """Equal for two keywords that find the same messages."""
        return self.kind, self.whole if self.kind is Kind.PLAIN else analysis.fold(self.text)

    @property
    def pieces(self) -> list[str]:
        """Its smallest parts as typed, without the overlap that scripts without spaces have."""
        pieces, end = [], 0
        for part in (part for word in self.words for part in word.parts):
            pieces.append(self.text[max(end, part.start) : part.end])
            end = part.end
        return pieces

    @property
    def parts(self) -> list[str]:
        """The terms of its parts, without stop words unless it has too little else."""
        parts = [part for word in self.words for part in word.parts]
        meant = [part for part in parts if analysis.joined(self.text[part.start : part.end]) not in STOP_WORDS]
        return list(dict.fromkeys(part.term for part in (meant if len(meant) > 1 else parts)))


@dataclass(frozen=True)
class Query:
    keywords: tuple[Keyword, ...]
    text: str  # without its syntax
    topic: str  # the same without its framing and time phrase
    joins: tuple[tuple[str, tuple[int, ...]], ...] = ()  # neighbours written as one word, and the keywords among them
    period: TimeSpan | None = None
    period_text: str = ""
    also: tuple[tuple[Keyword, ...], ...] = ()  # the keywords of each other wording

    @property
    def names_this_conversation(self) -> bool:
        return bool(THIS_CONVERSATION.search(self.text))

    @property
    def is_question(self) -> bool:
        return len(self.keywords) > SHORT_QUERY or bool(self.also)

    @cached_property
    def is_english(self) -> bool:
        """A guess. Only in English can an ordinary word be told from a distinctive one."""
        words = self.text.lower().split()
        has_stop_word = any(len(word) > 2 and word in STOP_WORDS for word in words)
        return has_stop_word or (len(words) < _SENTENCE_WORDS and self.text.isascii())

    @cached_property
    def has_symbols(self) -> bool:
        """Whether its punctuation is part of what is looked for, as in a flag, a path or a URL."""
        return bool(_SYMBOLS.search(self.text))

    @property
    def pull_requests(self) -> list[tuple[int, str]]:
        """The number of each pull request that the query names, with the end of its URL if that was given."""
        return [(int(at["in_url"] or at["number"]), at["url"] or "") for at in _PULL_REQUEST.finditer(self.text)]

    @property
    def named_pull_requests(self) -> tuple[int, ...]:
        return _named_pull_requests(self.text)

    @property
    def possible_ids(self) -> list[str]:
        words = _ID.findall(self.text)
        return [*words, *(word[-36:] for word in words if len(word) > 36)]  # a file's name may end in a UUID

    @property
    def hashes(self) -> list[str]:
        return _HASH.findall(self.text.lower())


def parse_query(typed: str, now: datetime | None = None, *, literal: bool = False) -> Query:
    """With `literal`, words such as "last week" are looked for like any others."""
    text = _tidy(typed)
    unquoted = _PHRASE.sub(lambda found: "\0" * len(found[0]), text)
    framing = [found.span() for found in FRAMING.finditer(unquoted)]
    time = None if literal else find_time_phrase(unquoted, now)
    timing = [(time.start, time.end)] if time else []
    placed = _keywords(text)

    def outside(spans: list[tuple[int, int]]) -> list[Keyword]:
        return [word for start, word in placed if not any(left <= start < right for left, right in spans)]

    volatile = [found.span(found.lastgroup or 0) for found in _VOLATILE.finditer(unquoted)]
    chosen = _without_stop_words(outside(framing + timing + volatile))
    chosen = chosen if len(chosen) >= _TRACE_WORDS else _without_stop_words(outside(framing + timing))
    # "What did we do yesterday?" is about a time alone. A query that is nothing but such words means them.
    if not chosen and not (time and len(outside(timing)) > 1):
        chosen = _without_stop_words(outside(framing)) or _without_stop_words(outside([])) or outside([])
    numbers = set(map(str, _named_pull_requests(unquoted)))
    distinct: dict[tuple[Kind, str], Keyword] = {}
    for word in chosen:
        is_number = word.kind is Kind.PLAIN and word.text in numbers
        distinct.setdefault(word.name, replace(word, is_pull_request=True) if is_number else word)
    keywords = tuple(distinct.values())
    return Query(
        keywords=keywords,
        text=_without(text, []),
        topic=_without(text, framing + timing if _without_stop_words(outside(framing + timing)) else []),
        joins=_joins([word for _, word in placed], keywords),
        period=time.span if time else None,
        period_text=text[time.start : time.end] if time else "",
    )


def parse_wordings(wordings: Sequence[str], now: datetime) -> Query:
    """The first wording is the query. The others are guesses, so their quotes require nothing."""
    first, *others = [wording for wording in wordings if wording.strip()] or [""]
    also = (parse_query(_PHRASE.sub(r" \1 ", wording), now).keywords for wording in dict.fromkeys(others))
    return replace(parse_query(first, now), also=tuple(filter(None, also)))


def parse_exclusions(typed: str) -> list[Keyword]:
    """Words and phrases, each of which is enough to drop a conversation."""
    return [word for _, word in _keywords(_tidy(typed))]


def _named_pull_requests(text: str) -> tuple[int, ...]:
    """The numbers of pull requests, but not one written as a bare #12, which may as well be an issue or a colour."""
    return tuple(int(at["in_url"] or at["number"]) for at in _PULL_REQUEST.finditer(text) if at[0][0] != "#")


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return " ".join(_PHRASE.sub(r"\1", text).replace("*", " ").split())


def _tidy(typed: str) -> str:
    return unicodedata.normalize("NFC", flattened(typed))


def _keywords(text: str) -> list[tuple[int, Keyword]]:
    """Every word and phrase, with where it starts."""
    found: list[tuple[int, Keyword]] = []
    start = 0
    for index, stretch in enumerate(_PHRASE.split(text)):
        words = tuple(analysis.words(stretch if index % 2 else spaced(stretch)))
        if index % 2 and words:
            is_open = stretch.rstrip().endswith("*") or text.startswith("*", start + len(stretch) + 1)
            found.append((start, Keyword(stretch, Kind.PHRASE, words, len(found), is_open)))
        else:
            for word in words:
                typed = stretch[word.start : word.end]
                is_open = stretch[word.end : word.end + 4].lstrip("_-.")[:2].rstrip(" ,;)?") == "*"
                is_open = is_open and not stretch.endswith("*", 0, word.start)  # *emphasis*
                alone = tuple(analysis.words(typed))[:1] if word.start else (word,)
                if alone:
                    keyword = Keyword(typed, _kind(typed, word, is_open), alone, len(found), is_open)
                    found.append((start + word.start, keyword))
        start += len(stretch) + 1
    return found


def _kind(typed: str, word: analysis.Word, is_open: bool) -> Kind:
    if not word.whole:
        return Kind.COMPOUND
    if is_open:
        return Kind.PREFIX
    if len(word.parts) == 1:
        return Kind.PLAIN
    return Kind.COMPOUND if typed.count("-") == len(word.parts) - 1 == 1 else Kind.IDENTIFIER


def _without_stop_words(words: list[Keyword]) -> list[Keyword]:
    """A stop word in capitals is kept, as in NOT NULL, unless it may be an operator or the whole query is shouted."""
    is_shouted = len(words) > 4 and all(word.text.isupper() for word in words)

    def is_meant(word: Keyword) -> bool:
        if word.kind is not Kind.PLAIN or analysis.joined(word.text) not in STOP_WORDS:
            return True
        return word.text.isupper() and word.text not in ("A", "I", "AND", "OR") and not is_shouted

    return [word for word in words if is_meant(word)]


def _joins(words: list[Keyword], keywords: tuple[Keyword, ...]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """ "audio worklet" may have been written audioworklet, and "send to session" send_to_session."""
    numbers = {keyword.place: number for number, keyword in enumerate(keywords)}
    joins = {}
    for size in (2, 3) if len(words) <= _NAME_WORDS else (2,):
        for start in range(len(words) - size + 1):
            run = words[start : start + size]
            inside = tuple(numbers[word.place] for word in run if word.place in numbers)
            if len(inside) > 1 and all(word.kind is Kind.PLAIN for word in run):
                spelled = [analysis.joined(word.text) for word in run]
                if sum(piece[-1:].isdigit() for piece in spelled) < 2:  # 3 12 is not 312
                    joins[analysis.stem("".join(spelled))] = inside
    return tuple(joins.items())
