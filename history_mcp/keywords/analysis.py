"""Text to terms, the same way for the index and for queries.

A word is a run of letters and digits, perhaps joined by `_`, `-` or `.`. It gives a term for each of its smallest
parts and for each larger unit, so `self.fetchUserProfile` is found by "user", by `fetch_user_profile` and as it stands.
Scripts written without spaces give each character and each pair of characters.
"""

import re
import threading
import unicodedata
from collections.abc import Iterator
from itertools import chain, pairwise
from operator import add
from typing import NamedTuple

import Stemmer

ANALYZER_VERSION = 2  # names the index's folder: raise it when terms or the index's files change
MAX_TERM_CHARS = 40  # longer terms are cut, in the index and in queries alike
MAX_COUNT = 255  # of a term in one message; BM25 has long since levelled off

_CACHED_TOKENS = 60_000
_CACHED_TOKEN_BYTES = 80
_MAX_IDENTIFIER_CHARS = 120

# Patterns run on a text's shape: an ASCII string of the same length, with three control characters for what
# has no ASCII equivalent: a letter of a script without spaces, a combining mark and an emoji.
_UNSPACED, _MARK, _EMOJI = "\x01", "\x02", "\x03"
_ATOM = r"(?:[CcFfGgJj](?:\+\+|#)(?![A-Za-z])|[A-Za-z0-9]++(?:(?<=[0-9])\.[0-9][A-Za-z0-9]*+)*(?:(?<=[Nn])'[Tt]\b)?)"
_WORD = re.compile(rf"({_ATOM}(?:(?:_++|[-.]){_ATOM})*)(?:'(?i:s|re|ve|ll|d|m)\b)?|(\x01[\x01\x02]*+|\x03)")
_CLUSTER = re.compile(r"[\x01\x03]\x02*+")
_MARKED_LETTER = re.compile(r"([A-Za-z0-9])\x02++")
# From a word down to its parts: at dots, at dashes, at changes of case, and between a name and its number.
_LEVELS = (
    re.compile(r"(?<![0-9])\.|\.(?![0-9])"),
    re.compile(r"[-_]+"),
    re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s(?![a-z])|v[0-9])[a-z])|(?<=[0-9])(?=[A-Z][A-Za-z])"),
)
_NUMBERED = re.compile(r"([A-Za-z]{2,}+|[A-Za-z](?=[0-9]++\.)|[A-Za-z](?:\+\+|#))([0-9.]++)|([0-9.]++)([A-Za-z]{2,}+)")
_VERSION = re.compile(r"[0-9]++\.[0-9]++(?=\.)")
_PLURAL_ACRONYM = re.compile(r"[A-Z]{2,}+s")
_JOINERS = re.compile(r"[-_'’‐‑]+|(?<![0-9])\.|\.(?![0-9])")

_UNSPACED_RANGES = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x11FF),  # Myanmar, Hangul jamo (Georgian, in between, is cased)
    (0x1780, 0x17FF),  # Khmer
    (0x2E80, 0x9FFF),  # kana, Han
    (0xAC00, 0xD7FF),  # Hangul
    (0xF900, 0xFAFF),
    (0xFF66, 0xFFDC),  # half-width kana
    (0x20000, 0x323AF),
)
# Accents, the optional vowel points of Hebrew and Arabic, and invisible characters. Other marks are part of spelling.
_IGNORED = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u1ab0-\u1aff\u1dc0-\u1dff"
    "\u200c\u200d\u2060\u20d0-\u20ff\ufe00-\ufe0f]"
)
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "ħ": "h", "æ": "ae", "œ": "oe"})
_TOKEN_BYTES = bytes(byte if byte > 127 or chr(byte).isalnum() or byte in b"_-.+#'" else 32 for byte in range(256))


class Span(NamedTuple):
    """A term, and the stretch of text that gave it."""

    term: str
    start: int
    end: int


class Word(NamedTuple):
    """A word of a text. A plain word is its own single part."""

    start: int
    end: int
    whole: str  # its term as one word; empty for three or more characters of a script without spaces
    parts: tuple[Span, ...]  # its smallest pieces, in order; overlapping pairs in a script without spaces
    spans: tuple[Span, ...]  # every term that it puts in the index


def fold(text: str) -> str:
    """The text without case, accents or compatibility forms. Its length may change."""
    if text.isascii():
        return text.lower()
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))
    return unicodedata.normalize("NFC", bare.translate(_PLAIN_LETTERS))


def joined(word: str) -> str:
    """A word folded and without its joiners, but not stemmed: what a prefix or a misspelling is compared by."""
    return fold(word) if word.isascii() and word.isalnum() else _JOINERS.sub("", fold(word))


def stem(word: str) -> str:
    """The term for a folded word."""
    if word.isalpha() and word.isascii() and len(word) <= _MAX_IDENTIFIER_CHARS:
        word = _thread.stemmer.stemWord(word)
    return word[:MAX_TERM_CHARS]


def words(text: str) -> Iterator[Word]:
    """The words of a text, with their places. This is the slow, exact way: for queries, phrases and highlights."""
    shape = _shape(text)
    return (_word(text, shape, match) for match in _WORD.finditer(shape))


def analyze(text: str) -> list[str]:
    """Every term of a text, word by word: a word's whole comes before its parts."""
    return list(chain.from_iterable(map(_cache.__getitem__, tokens(text))))


def tokens(text: str) -> list[bytes]:
    """The text cut at ASCII spaces and punctuation, which no word crosses. Tokens repeat, so their terms are cached."""
    return text.encode(errors="replace").translate(_TOKEN_BYTES).split()


def token_terms(token: bytes) -> tuple[str, ...]:
    """The terms of one token, without the cache."""
    bare = token.strip(b".-_'")
    if bare.isdigit() or (bare.isalpha() and bare[1:].islower()):
        return (stem(bare.decode().lower()),)
    text = token.decode()
    shape = _shape(text)
    terms: list[str] = []
    for match in _WORD.finditer(shape):
        run = text[match.start() : match.end()]
        # Chinese and Japanese tokens are whole sentences, which no cache helps with.
        if match[2] and _MARK not in match[2] and fold(run) == run:
            terms += chain(map(add, run, run[1:]), run)
        else:
            terms += [span.term for span in _word(text, shape, match).spans]
    return tuple(terms)


def _word(text: str, shape: str, match: re.Match[str]) -> Word:
    if match[2]:
        return _unspaced_word(text, shape, *match.span())
    start, end = match.span(1)
    parts: list[Span] = []
    spans: list[Span] = []
    _divide(text, shape, start, end, 0, parts, spans)
    return Word(start, end, spans[0].term, tuple(parts), tuple(spans))


def _divide(text: str, shape: str, start: int, end: int, level: int, parts: list[Span], spans: list[Span]) -> None:
    """Add the term for a stretch, then those of its pieces."""
    whole = Span(stem(joined(text[start:end])), start, end)
    spans.append(whole)
    unit = shape[start:end]
    if unit.isdigit() or (unit.isalpha() and unit[1:].islower()):  # most pieces are so, and no pattern cuts them
        parts.append(whole)
        return
    for depth in range(level, len(_LEVELS)):
        if not _LEVELS[depth].search(unit):
            continue
        edges = [0, *chain.from_iterable(cut.span() for cut in _LEVELS[depth].finditer(unit)), len(unit)]
        if depth == len(_LEVELS) - 1 and _is_noise(len(unit), len(edges) // 2):
            break
        for left, right in zip(edges[::2], edges[1::2], strict=True):
            _divide(text, shape, start + left, start + right, depth + 1, parts, spans)
        return
    if numbered := _NUMBERED.fullmatch(unit):
        middle = start + len(numbered[1] or numbered[3])
        _divide(text, shape, start, middle, len(_LEVELS), parts, spans)
        _divide(text, shape, middle, end, len(_LEVELS), parts, spans)
        return
    parts.append(whole)
    # 3.12.1 is also a mention of 3.12, and LLMs of LLM, which the stemmer cannot tell.
    short = version.end() if (version := _VERSION.match(unit)) else 0
    if _PLURAL_ACRONYM.fullmatch(unit):
        short = len(unit) - 1
    if short and (term := stem(joined(text[start : start + short]))) != whole.term:
        spans.append(Span(term, start, start + short))


def _is_noise(length: int, pieces: int) -> bool:
    """Keys and base64 change case every other letter, and their pieces are no words."""
    return length > _MAX_IDENTIFIER_CHARS or (pieces >= 6 and length < pieces * 3.2)


def _unspaced_word(text: str, shape: str, start: int, end: int) -> Word:
    singles = [Span(stem(fold(text[slice(*at.span())])), *at.span()) for at in _CLUSTER.finditer(shape, start, end)]
    pairs = [Span(stem(left.term + right.term), left.start, right.end) for left, right in pairwise(singles)]
    parts = pairs or singles
    return Word(start, end, parts[0].term if len(parts) == 1 else "", tuple(parts), (*pairs, *singles))


def _shape(text: str) -> str:
    shape = text.translate(_shapes)
    return _MARKED_LETTER.sub(lambda match: match[1] * len(match[0]), shape) if _MARK in shape else shape


class _Shapes(dict[int, str]):
    def __missing__(self, code: int) -> str:
        shape = self[code] = self._classify(chr(code))
        return shape

    @staticmethod
    def _classify(char: str) -> str:
        code = ord(char)
        if code < 128:
            return chr(_TOKEN_BYTES[code])
        category = unicodedata.category(char)
        if category[0] == "M" or _IGNORED.match(char) or 0x1160 <= code <= 0x11FF or code in (0xFF9E, 0xFF9F):
            return _MARK
        if category == "So" and (0x2600 <= code <= 0x27BF or 0x1F300 <= code <= 0x1FAFF):
            return _EMOJI
        if category == "Nd":
            return "0"
        if category[0] != "L" and category != "Nl":
            return {"’": "'", "‐": "-", "‑": "-", "＃": "#", "＋": "+", "＿": "_"}.get(char, " ")
        if not (folded := fold(char)).strip() or " " in folded:
            return " "
        if not char.islower() and not char.isupper() and any(low <= code <= high for low, high in _UNSPACED_RANGES):
            return _UNSPACED
        letter = folded if len(folded) == 1 and folded.isascii() and folded.isalpha() else "a"
        return letter.upper() if char.isupper() else letter


class _Cache(dict[bytes, tuple[str, ...]]):
    def __missing__(self, token: bytes) -> tuple[str, ...]:
        terms = token_terms(token)
        if len(token) <= _CACHED_TOKEN_BYTES:
            if len(self) >= _CACHED_TOKENS:
                self.clear()
            self[token] = terms
        return terms


class _PerThread(threading.local):
    """A stemmer must not be shared between threads."""

    def __init__(self) -> None:
        self.stemmer = Stemmer.Stemmer("english", 0)


_shapes = _Shapes()
_cache = _Cache()
_thread = _PerThread()
