"""Guesses at what a word that is found nowhere was meant to be.

The index holds stems, so the word is edited as typed and each edit is stemmed. A short word is one letter away from
many other real words, so the shorter it is, the fewer kinds of slip (typing error) are considered.
"""

import re
from collections.abc import Iterator
from string import ascii_lowercase

from history_mcp.core.index import Snapshot
from history_mcp.keywords.analysis import MAX_TERM_CHARS, stem

# The shortest word, as typed, for each kind of slip.
_SWAPPED, _DROPPED, _ADDED_OR_WRONG, _TWO_SLIPS = 4, 5, 6, 9
_SURE_LETTERS = 2  # slips are rare this early in a word, and it narrows the terms to look through
_MAX_COMPARED, _MAX_COMPLETIONS = 500, 20
_MOST_SLIPS, _FOREIGN_SHARE = 2, 0.5  # of a query's keywords
_SHORTEST_HASH = 7
_SHORT_STEM = 4
_INFLECTION = re.compile(r"(?:ing|ed|es|e|s)$")


def guesses(word: str, snapshot: Snapshot) -> Iterator[set[str]]:
    """Sets of terms that a folded word may be a slip for, the likelier first. Some of them may not be indexed."""
    if not (word.isalpha() and _SWAPPED <= len(word) <= MAX_TERM_CHARS):
        return
    start = word[:_SURE_LETTERS]
    known = set(snapshot.terms(start))
    edits = set(_edits(word))
    yield {stem(edit) for edit in edits if edit.startswith(start)} & known
    yield {stem(edit) for edit in edits if not edit.startswith(start)}
    if len(word) >= _TWO_SLIPS:
        near = sorted(each for each in known if each.startswith(word[:4]) and abs(len(each) - len(word)) <= 4)
        yield {each for each in near[:_MAX_COMPARED] if _is_two_slips(word, each)}


def completions(word: str, snapshot: Snapshot) -> set[str]:
    """The terms that half an identifier or a short hash is the start of, and those that abbreviate a long hash."""
    word = word[:MAX_TERM_CHARS]
    if len(word) < _SHORTEST_HASH or word.isdigit():
        return set()
    is_hash = not word.strip("0123456789abcdef")
    shorter = {word[:end] for end in range(_SHORTEST_HASH, len(word))} if is_hash else set()
    return shorter.union(sorted(snapshot.terms(word))[:_MAX_COMPLETIONS])


def is_foreign(unknown: int, keywords: int) -> bool:
    """Whether so many of a query's keywords are in no message that it must be in another language than the history."""
    return unknown > _MOST_SLIPS and unknown >= keywords * _FOREIGN_SHARE


def is_slip(word: str, spelling: str, term: str) -> bool:
    """Whether a real word explains a guess. Stemming an edit can lead astray: "recipie" has the stem of "recipient"."""
    forms = [spelling]
    if len(term) > _SHORT_STEM:
        base = _INFLECTION.sub("", spelling)
        forms += [base + ending for ending in ("", "e", "s", "es", "ed", "ing")]
    return any(distance(word, form) <= 1 for form in forms) or _is_two_slips(word, term)


def _is_two_slips(word: str, term: str) -> bool:
    is_long = len(word) >= _TWO_SLIPS and len(term) >= _TWO_SLIPS - 1 and term.isalpha()
    return is_long and min(distance(stem(word), term), distance(word, term)) <= 2


def distance(typed: str, meant: str) -> int:
    """The letters added, dropped, changed or swapped between two words."""
    older: list[int] = []
    previous = list(range(len(meant) + 1))
    for i, letter in enumerate(typed):
        row = [i + 1]
        for j, other in enumerate(meant):
            cost = min(previous[j] + (letter != other), previous[j + 1] + 1, row[j] + 1)
            if i and j and letter == meant[j - 1] and other == typed[i - 1]:
                cost = min(cost, older[j - 1] + 1)
            row.append(cost)
        older, previous = previous, row
    return previous[-1]


def _edits(word: str) -> Iterator[str]:
    letters = ascii_lowercase if word.isascii() else _alphabet(word)
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        if len(tail) > 1:
            yield head + tail[1] + tail[0] + tail[2:]
        if not at:
            continue  # another first letter nearly always makes another word
        if len(word) >= _DROPPED:
            yield from (head + letter + tail for letter in letters)
        if tail and (len(word) >= _ADDED_OR_WRONG or (len(word) >= _DROPPED and head[-1] == tail[0])):
            yield head + tail[1:]
        if tail and len(word) >= _ADDED_OR_WRONG:
            yield from (head + letter + tail[1:] for letter in letters)


def _alphabet(word: str) -> str:
    """The letters that lie near a word's own in Unicode."""
    middle = sorted(map(ord, word))[len(word) // 2]
    return "".join(letter for letter in map(chr, range(max(middle - 32, 0), middle + 33)) if letter.islower())
