"""Splits names and values into words, and tells text that a person wrote from random text."""

import re

_PIECES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_VOWELS = re.compile(r"[aeiouy]{1,3}")

# The consonants that can open and close an English syllable.
_ONSET = r"(?:s?[cpt][lr]?|[bdfg][lr]?|[cpst]hr?|s[kmnqw]|sch|[td]w|w[hr]|kn|[hjklmnqrsvwz])?"
_CODA = r"(?:[lmnr]?(?:[bcdfgkpt]|[cpst]h|st?)?|ck|[cfpx]t|ll|ff|ght?|tch|ngth|r[lmn]|wn|gn|s[kp]|[vwxz])s?"
_OPENS, _JOINS, _CLOSES = re.compile(_ONSET), re.compile(_CODA + _ONSET), re.compile(_CODA)
_SHORT_WORDS = frozenset(["id", "to", "of", "is", "in", "on", "db", "by", "my", "js", "io"])
_LONGEST_WORD = 24

_DATED = re.compile(r"(?:[a-z]+[-_])*20\d\d-[01]\d-[0-3]\d")
_SEPARATORS = re.compile(r"[-_.:/=%]+")
_LABEL_PART = re.compile(r"(?:[A-Z]?[a-z]{1,16}|[A-Z]{1,16})?\d{0,4}|\d{1,8}|1\d{9}(?:\d{3})?|\d{1,3}[a-z]{1,2}")
_LONG_RUNS = re.compile(r"[A-Za-z0-9]{16,}")
_CHANGES = re.compile(r"[a-z][A-Z0-9]|[A-Z][0-9]")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def words_of(text: str) -> list[str]:
    return [piece.lower() for piece in _PIECES.findall(text)]


def looks_random(text: str) -> bool:
    """Whether little of a text reads as words."""
    pieces = words_of(text[:256])
    numbers = [piece for piece in pieces if piece.isdigit()]
    if len(numbers) == 1 and len(numbers[0]) <= 5:  # as in sha256 or Ed25519
        pieces.remove(numbers[0])
    size = sum(map(len, pieces))
    in_words = sum(len(piece) for piece in pieces if _is_word(piece))
    return size >= 6 and (in_words < 0.6 * size or (len(pieces) >= 6 and size < 3 * len(pieces)))


def is_label(text: str) -> bool:
    """Whether a text was typed to name a thing: words, dates and short numbers, with punctuation between them."""
    if _DATED.match(text):
        return True
    parts = _SEPARATORS.split(text)
    if len(parts) < 2 or not all(map(_LABEL_PART.fullmatch, parts)):
        return False
    pieces = [piece for piece in words_of(text) if not piece.isdigit()]
    return 5 * sum(len(piece) for piece in pieces if _is_word(piece)) >= 2 * sum(map(len, pieces)) > 0


def is_generated(text: str) -> bool:
    """A stricter `looks_random`: one long run of letters and digits that keep changing places."""
    return any(len(_CHANGES.findall(run)) >= 3 and looks_random(run) for run in _LONG_RUNS.findall(text))


def _is_word(piece: str) -> bool:
    if len(piece) < 3:
        return piece in _SHORT_WORDS
    if len(piece) > _LONGEST_WORD or not piece.strip("abcdef"):
        return False
    clusters = _VOWELS.split(piece)
    if len(clusters) == 1 or not _OPENS.fullmatch(clusters[0]) or not _CLOSES.fullmatch(clusters[-1]):
        return False
    return all(map(_JOINS.fullmatch, clusters[1:-1]))
