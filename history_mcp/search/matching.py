"""Which messages have each of a query's keywords."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice

import numpy as np

from history_mcp.core.index import ROLE_CODES, Postings
from history_mcp.core.model import Role
from history_mcp.keywords import analysis
from history_mcp.keywords.budget import indexed_text
from history_mcp.search.corpus import Corpus, Mask, Rows, times_seen
from history_mcp.search.locate import Folded, needle
from history_mcp.search.query import Keyword, Kind, Query
from history_mcp.search.spelling import completions, distance, guesses, is_foreign, is_slip
from history_mcp.search.stopwords import VERB_FORMS
from history_mcp.store.storage import Storage

MAX_KEYWORDS = 48  # of a longer query, the rarest
_MAX_WITH_GUESSES = 64  # a bit each
MAX_PREFIX_TERMS = 1000
_MAX_CORRECTED = 6
_MAX_IDENTIFIER_CHECKS = 24  # messages read at first, to see whether an identifier's parts stand together
_PASTED_WORDS = 3  # beside so many other words, a phrase is taken for a part of a pasted error
_BATCH = 200
_MAX_TOOL_TERMS_READ = 400_000  # of tool text that is read for a phrase, if the search turned to tool text by itself
_MAX_COUNTED = 400  # candidates for a phrase; of more, not all are read
_MAX_PHRASE_MARKS = 8
# "migrati*" must find the stem "migrat", which is shorter than it.
_ENDINGS = "e s d y l n g t r ed er es ly ng on al le ty nt ce ve ing ion ent ity ble ate tion ment ation"
_NOWHERE = Postings(np.zeros(0, np.intp), np.zeros(0, np.float32))


@dataclass(eq=False)
class Match:
    """Where one keyword is."""

    keyword: Keyword
    exact: Postings  # the messages that have it
    terms: set[str]  # the index's terms for it; a text needs any one
    parts: dict[str, Postings] = field(default_factory=dict)
    loose: Rows = field(default_factory=lambda: _NOWHERE.rows)  # messages with only some of its parts, or parts apart
    doubtful: Rows = field(default_factory=lambda: _NOWHERE.rows)  # rows of `exact` that must be read to be sure
    correction: str = ""
    is_required: bool = False
    is_guess: bool = False  # it comes from `also` alone

    def places(self, text: Folded, *, thorough: bool = False) -> list[tuple[int, int]]:
        """The stretches of a text that have the keyword or, failing that, its parts."""
        kind = self.keyword.kind
        places = [] if kind is Kind.PREFIX else text.terms(self.terms)
        if not places and kind is not Kind.PLAIN:
            places = list(islice(text.phrase(self.keyword), _MAX_PHRASE_MARKS))
        return places or text.terms(self.parts) or (text.terms(self.terms, thorough=True) if thorough else [])

    def starts(self, text: Folded) -> list[int]:
        """Where the keyword starts in a text that has it. It goes by first letters, which is enough for ranking."""
        found = [place for start in self.needles for place in text.starts(start)]
        if found or (self.is_guess and self.keyword.kind is Kind.PLAIN):
            return found
        return [start for start, _ in self.places(text, thorough=not self.is_guess)]

    @cached_property
    def needles(self) -> set[str]:
        if self.keyword.kind is Kind.PLAIN:
            return {Folded(needle(term, 12)).folded for term in self.terms} - {""}
        return set() if self.keyword.kind is Kind.PHRASE else {Folded(self.keyword.text).folded}


class Matcher:
    """Looks up keywords in one corpus, reading messages where the index cannot tell."""

    def __init__(self, corpus: Corpus, storage: Storage) -> None:
        self._corpus = corpus
        self._storage = storage
        self._identifier_checks = _MAX_IDENTIFIER_CHECKS
        self._has_phrase: dict[tuple[Keyword, int], bool] = {}
        self._postings: dict[str, Postings] = {}
        self.joins: list[Postings] = []
        self.notices: list[str] = []

    def match_query(self, query: Query, allowed: Mask) -> list[Match]:
        """A match for each keyword. A match's doubtful messages count as having it until `verify` has read them."""
        names = {keyword.name for keyword in query.keywords}
        others = {word.name: word for wording in query.also for word in wording if word.name not in names}
        every = [*query.keywords, *islice(others.values(), _MAX_WITH_GUESSES * 2)]
        self._corpus.expect(
            chain((term for term, _ in query.joins), *(chain(_forms(word), word.parts) for word in every))
        )
        matches = [self.match(keyword, allowed) for keyword in query.keywords]
        for term, numbers in query.joins if len(matches) <= MAX_KEYWORDS else ():
            if len((joined := self._corpus.snapshot.postings(term)).rows):
                self.joins.append(joined)
                for number in numbers:
                    matches[number].exact = self._union([matches[number].exact, joined])
                    matches[number].terms.add(term)
        if len(matches) > MAX_KEYWORDS:
            matches.sort(key=lambda each: (each.keyword.kind is not Kind.PHRASE, len(each.exact.rows) or np.inf))
            matches = sorted(matches[:MAX_KEYWORDS], key=lambda each: each.keyword.place)
            self.notices.append(f"The query is long; its {MAX_KEYWORDS} rarest words were searched.")
        guessed = [self._match_guess(keyword) for keyword in every[len(query.keywords) :]]
        if len(guessed) > (room := _MAX_WITH_GUESSES - len(matches)):
            guessed = sorted(guessed, key=lambda each: len(each.exact.rows) or np.inf)[:room]
        return matches + guessed

    @cached_property
    def _mcp_terms(self) -> Collection[str]:
        return self._corpus.snapshot.terms("mcp")

    def _match_guess(self, keyword: Keyword) -> Match:
        """Match a keyword that only `also` has, without reading any text.

        It counts where the index has it whole, or has the halves of a compound.
        """
        terms = self._completions(keyword.text) if keyword.kind is Kind.PREFIX else _forms(keyword)
        parts = self._look_up(keyword.parts) if keyword.kind is Kind.COMPOUND else {}
        found = list(self._look_up(terms).values())
        if parts:
            together = np.flatnonzero(self._tally(parts.values()) == len(parts))
            found.append(Postings(together, np.ones(len(together), np.float32)))
        return Match(keyword, self._union(found), terms, parts, is_guess=True)

    def match(self, keyword: Keyword, allowed: Mask) -> Match:
        if keyword.kind is Kind.PHRASE:
            candidates = self._phrase_candidates(keyword)
            return Match(keyword, candidates, set(), doubtful=candidates.rows)
        terms = self._completions(keyword.text) if keyword.kind is Kind.PREFIX else _forms(keyword)
        if keyword.kind is Kind.IDENTIFIER:  # create_issue may be the short name of mcp__tracker__create_issue
            terms |= {term for term in self._mcp_terms if term.endswith(keyword.whole)}
        found = self._look_up(terms)
        match = Match(keyword, self._union(list(found.values())), terms)
        if keyword.kind is Kind.PREFIX:
            # The stem "token" may be from "tokenizer", which "tokeniz*" asks for, or from "tokens".
            start = analysis.joined(keyword.text)[: analysis.MAX_TERM_CHARS]
            sure = self._corpus.mask(*(each.rows for term, each in found.items() if term.startswith(start)))
            match.doubtful = match.exact.rows[~sure.take(match.exact.rows)]
        elif keyword.is_pull_request:
            match.doubtful = match.exact.rows
        if len(keyword.words[0].parts) > 1:
            self._match_parts(match, allowed)
        return match

    def verify(self, match: Match, allowed: Mask, limit: int | None = None) -> None:
        """Read the doubtful messages that are allowed, and drop those that do not have the keyword."""
        if len(rows := match.doubtful[allowed.take(match.doubtful)][:limit]):
            self._drop(match, rows, rows[~self._have_phrase(match.keyword, rows)])

    def verify_all(self, matches: list[Match], allowed: Mask, *, sparing: bool = False) -> None:
        """A hit needs every phrase, so each is looked for only in the conversations that had those before it.

        The quotes in a pasted error are not meant as syntax. So among many other words, a phrase that is nowhere is
        only one more thing that was not found. With `sparing`, the tool text read is limited.
        """
        corpus, possible = self._corpus, allowed
        is_pasted = sum(match.keyword.kind is not Kind.PHRASE for match in matches) >= _PASTED_WORDS
        for match in sorted(matches, key=lambda each: len(each.doubtful)):
            if match.keyword.kind is not Kind.PHRASE:
                self.verify(match, allowed)
                continue
            if sparing:
                self._drop_longest(match, possible)
            self._verify_phrase(match, possible, [each for each in matches if each is not match])
            rows = match.exact.rows[possible.take(match.exact.rows)]
            match.is_required = bool(len(rows)) or not is_pasted
            if match.is_required:
                possible = possible & corpus.rows_of(corpus.conversations_with(rows))

    def _drop_longest(self, match: Match, allowed: Mask) -> None:
        """Give up on the longest candidates. Any long output has the words of a common phrase somewhere."""
        rows = match.doubtful[allowed.take(match.doubtful)]
        rows = rows.take(np.argsort(self._corpus.table.length.take(rows), kind="stable"))
        if len(dropped := rows[np.cumsum(self._corpus.table.length.take(rows)) > _MAX_TOOL_TERMS_READ]):
            self._drop(match, dropped, dropped)
            self.notices.append(
                f"The phrase's words are common, so the {len(dropped):,} longest tool calls and outputs that have them "
                "were not read; include tools to read all."
            )

    def _drop(self, match: Match, settled: Rows, wrong: Rows) -> None:
        match.doubtful = match.doubtful[~self._corpus.mask(settled).take(match.doubtful)]
        kept = ~self._corpus.mask(wrong).take(match.exact.rows)
        match.exact = Postings(match.exact.rows[kept], match.exact.counts[kept])

    def _verify_phrase(self, match: Match, allowed: Mask, others: list[Match]) -> None:
        """Read a phrase's candidates. If its words are common, most messages are candidates, and not all are read.

        Each conversation is then read from both ends as far as its first and last mention, and where it has the
        query's other words. The rest is left out of the count.
        """
        corpus, rows = self._corpus, match.doubtful[allowed.take(match.doubtful)]
        if len(rows) <= _MAX_COUNTED:
            self.verify(match, allowed)
            return
        rows = rows.take(np.argsort(corpus.table.time.take(rows), kind="stable"))
        keys, (read, found) = corpus.table.conversation.take(rows), np.zeros((2, len(rows)), np.bool_)

        def check(wanted: Mask) -> None:
            found[wanted & ~read] = self._have_phrase(match.keyword, rows[wanted & ~read])
            read[wanted] = True

        for turn in (times_seen(keys), times_seen(keys[::-1])[::-1]):
            depth, unsettled = 1, np.ones(len(rows), np.bool_)
            while (unsettled & ~read).any():
                check(unsettled & (turn < depth))
                unsettled &= ~corpus.conversations_with(rows[found & (turn < depth)]).take(keys)
                depth += depth // 2 + 1
        if others:
            shared = corpus.mask(min((each.exact.rows for each in others), key=len)).take(rows)
            check(shared & (np.cumsum(shared) <= _MAX_COUNTED))
        if not read.all():
            self.notices.append("The phrase is common, so a hit may have more matches than are counted.")
        self._drop(match, rows, rows[~found])

    def correct(self, matches: list[Match], known: Mask, allowed: Mask) -> None:
        """Respell the words that no `known` message has, if an `allowed` message has the new spelling."""
        unknown = [
            match
            for match in matches
            if match.keyword.kind not in (Kind.PHRASE, Kind.PREFIX) and not known.take(match.exact.rows).any()
        ]
        unknown = [match for match in unknown if not match.keyword.is_ordinary]
        for match in () if is_foreign(len(unknown), len(matches)) else unknown[:_MAX_CORRECTED]:
            typed = analysis.joined(match.keyword.text)
            # An identifier whose parts are all real words is another name, not a typing error.
            is_name = bool(match.parts) and all(known.take(part.rows).any() for part in match.parts.values())
            slips = () if is_name else guesses(typed, self._corpus.snapshot)
            if not any(self._respell(match, typed, terms, allowed, must_be_slip=True) for terms in slips):
                self._respell(match, typed, completions(typed, self._corpus.snapshot), allowed, must_be_slip=False)

    def _respell(self, match: Match, typed: str, terms: Collection[str], allowed: Mask, *, must_be_slip: bool) -> bool:
        found = self._look_up(sorted(terms))
        usable = [(each.rows[allowed.take(each.rows)], each, term) for term, each in found.items() if len(each.rows)]
        for rows, postings, term in sorted(usable, key=lambda each: -len(each[0]))[:3]:
            shortest = rows.take(np.argsort(self._corpus.table.length.take(rows))[:8])
            spellings = {
                text.text[start:end].lower(): analysis.joined(text.text[start:end])
                for _, text in self._texts(shortest)
                for start, end in text.terms({term}, thorough=True)
            }
            nearest = min(sorted(spellings), key=lambda spelling: distance(typed, spellings[spelling]), default="")
            if nearest and (not must_be_slip or is_slip(typed, spellings[nearest], term)):
                match.correction = nearest
                match.exact = self._union([match.exact, postings])
                match.terms.add(term)
                return True
        return False

    def _match_parts(self, match: Match, allowed: Mask) -> None:
        keyword, corpus = match.keyword, self._corpus
        match.parts = self._look_up(keyword.parts)
        if keyword.kind is Kind.PREFIX:
            last = keyword.words[0].parts[-1].term
            match.parts[last] = self._starting_with(keyword.pieces[-1])
        # A sentence without spaces has pairs that straddle its words, and those need not recur.
        is_sentence = not keyword.whole and len(match.parts) > 3
        have = self._tally(match.parts.values())
        complete = have == len(match.parts)
        complete[match.exact.rows] = False
        together = np.flatnonzero(complete)
        if keyword.kind is not Kind.COMPOUND:
            match.loose = together
            together = self._with_parts_adjacent(match, together[allowed.take(together)], allowed)
        elif not keyword.whole and not is_sentence:
            match.doubtful = together
        match.exact = self._union([match.exact, Postings(together, np.ones(len(together), np.float32))])
        if allowed.take(match.exact.rows).any():
            match.loose = np.flatnonzero(have > len(match.parts) // 2) if is_sentence else match.loose
            match.loose = match.loose[corpus.short.take(match.loose)]
        else:
            match.loose = np.flatnonzero(have >= 2 if is_sentence else have > len(match.parts) // 2)

    def _with_parts_adjacent(self, match: Match, rows: Rows, allowed: Mask) -> Rows:
        """Those of the rows with an identifier's parts that have them in a row, as within a longer identifier.

        Any file has `get` and `id` somewhere, so the likeliest are read first, and only while a third of them match.
        """
        corpus = self._corpus
        rows = rows.take(np.lexsort((corpus.table.length.take(rows), corpus.scope.take(rows))))
        # When there is nothing else to show, it is worth reading further.
        size = self._identifier_checks * (1 if allowed.take(match.exact.rows).any() else 4)
        self._identifier_checks = max(self._identifier_checks - len(rows), 4)
        found = [rows[:0]]
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            found.append(batch[self._have_phrase(match.keyword, batch)])
            if len(found[-1]) * 3 < size:
                break
        return np.concatenate(found)

    def _phrase_candidates(self, keyword: Keyword) -> Postings:
        found = self._look_up({span.term for word in keyword.words for span in word.spans})
        candidates = np.ones(self._corpus.size, np.bool_)
        for word in {tuple(part.term for part in word.parts): word for word in keyword.words}.values():
            parts = [found[part.term] for part in word.parts]
            if keyword.open_ended and word is keyword.words[-1]:
                parts[-1] = self._starting_with(keyword.text[word.parts[-1].start : word.end])
            present = self._tally(parts) == len(parts)
            if word.whole and len(parts) > 1:
                present[found[word.whole].rows] = True
            candidates &= present
        rows = np.flatnonzero(candidates)
        return Postings(rows, np.ones(len(rows), np.float32))

    def _have_phrase(self, keyword: Keyword, rows: Rows) -> Mask:
        """Each distinct text is read once. Calls with one text may be of different tools, so each of those is read."""
        table = self._corpus.table
        is_call = table.role.take(rows) == ROLE_CODES[Role.CALL]
        keys = [(keyword, text) for text in np.where(is_call, rows, table.text_hash.take(rows)).tolist()]
        unread = {row: key for row, key in zip(rows.tolist(), keys, strict=True) if key not in self._has_phrase}
        distinct = np.fromiter({key: row for row, key in unread.items()}.values(), np.intp)
        for row, text in self._texts(distinct):
            self._has_phrase[unread[row]] = text.has(keyword)
        return np.array([self._has_phrase.get(key, False) for key in keys], np.bool_)

    def _texts(self, rows: Rows) -> Iterator[tuple[int, Folded]]:
        """The texts as they are indexed: a call's begins with its tool's name."""
        table = self._corpus.table
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            ids, is_call = table.message.take(batch), table.role.take(batch) == ROLE_CODES[Role.CALL]
            texts = self._storage.texts(ids[~is_call].tolist()) if not is_call.all() else {}
            calls = self._storage.messages(ids[is_call].tolist()) if is_call.any() else {}
            texts |= {id: indexed_text(call.role, call.tool, call.text) for id, call in calls.items()}
            for row, id in zip(batch.tolist(), ids.tolist(), strict=True):
                if id in texts:
                    yield row, Folded(unicodedata.normalize("NFC", texts[id]))

    def _starting_with(self, typed: str) -> Postings:
        return self._union(list(self._look_up(self._completions(typed)).values()))

    def _completions(self, typed: str) -> set[str]:
        prefix = analysis.joined(typed)[: analysis.MAX_TERM_CHARS]
        terms = sorted(self._corpus.snapshot.terms(prefix), key=lambda term: (len(term), term)) if prefix else []
        if len(terms) > MAX_PREFIX_TERMS:
            self.notices.append(f"Only the {MAX_PREFIX_TERMS:,} shortest words with that start were searched.")
        stems = {analysis.stem(prefix + ending) for ending in _ENDINGS.split()}
        return {*terms[:MAX_PREFIX_TERMS], analysis.stem(prefix), *(stem for stem in stems if len(stem) > 3)}

    def _look_up(self, terms: Collection[str]) -> dict[str, Postings]:
        self._corpus.expect(unknown := [term for term in terms if term not in self._postings])
        self._postings.update({term: self._corpus.snapshot.postings(term) for term in unknown})
        return {term: self._postings[term] for term in terms}

    def _tally(self, lists: Iterable[Postings]) -> np.typing.NDArray[np.uint16]:
        """Over rows: in how many of the lists each is."""
        have = np.zeros(self._corpus.size, np.uint16)
        for postings in lists:
            have[postings.rows] += 1
        return have

    def _union(self, lists: list[Postings]) -> Postings:
        lists = [postings for postings in lists if len(postings.rows)]
        if len(lists) < 2:
            return lists[0] if lists else _NOWHERE
        counts = np.zeros(self._corpus.size, np.float32)
        for postings in lists:
            counts[postings.rows] = np.maximum(counts.take(postings.rows), postings.counts)
        rows = np.flatnonzero(counts > 0)
        return Postings(rows, counts.take(rows))


def _forms(keyword: Keyword) -> set[str]:
    """A word's own term, and for an irregular verb those of its other tenses."""
    return {keyword.whole, *map(analysis.stem, VERB_FORMS.get(keyword.whole, ()))} - {""}
