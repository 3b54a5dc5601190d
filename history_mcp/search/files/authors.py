"""Which change wrote each line of a text.

A change claims the lines that it added, wherever the text has them. A claim weighs as much as the unbroken run of lines
that the text shares with the change there, so a common line such as `return nil` goes to whoever wrote its neighbours.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from history_mcp.core.model import Conversation, Role
from history_mcp.core.paths import last_part
from history_mcp.masking import MARK
from history_mcp.search.files.changes import Change, sides_of
from history_mcp.search.files.steps import path_key, resolved
from history_mcp.search.files.versions import Files

# Weights are counts of characters, without whitespace.
DISTINCTIVE_WEIGHT = 16  # a line or a run of this weight is seldom written twice in a file by chance
_LEAST_WEIGHT = 5  # of a line that stands alone, and only once in the text
_WEIGHT_ELSEWHERE = 60  # of a run that was written in another file
_FULL_WEIGHT = 400  # a heavier run proves no more
_SHORTEST_FRAGMENT = 8
_MOST_PLACES = 12  # a line that the text has more often starts no run
_MOST_MOVES = 3  # from file to file
_MOST_WRAPPED_LINES = 40  # of a statement or a paragraph that a formatter broke differently


class Claim(NamedTuple):
    change: Change
    weight: int
    is_same_file: bool
    is_verbatim: bool  # false if the line has been reformatted since
    is_move: bool = False  # the conversation took the line from somewhere else

    @property
    def priority(self) -> tuple[object, ...]:
        when = self.change.step.time.timestamp()
        is_sure = not self.change.is_doubtful
        return self.is_same_file, self.is_verbatim, min(self.weight, _FULL_WEIGHT), is_sure, when if is_sure else -when


class Attribution:
    """Gathers the claims on one text, given as its lines without whitespace."""

    def __init__(self, files: Files, lines: Sequence[str], counts: Callable[[Change], bool]) -> None:
        self._files, self._lines, self._counts = files, lines, counts
        self._places: dict[str, list[int]] = defaultdict(list)
        self._unstyled = _without_style(lines)
        self._openings: dict[str, list[int]] = defaultdict(list)
        for place, line in enumerate(lines):
            self._places[line].append(place)
            self._openings[_opening(self._unstyled, place)].append(place)
        self._weights = [0, *accumulate(map(len, lines))]
        self._considered: set[str] = set()
        self._sources: set[str] = set()  # files that lines were moved out of
        self._taken = cache(self._load_taken)
        self._claims: list[list[Claim]] = [[] for _ in lines]

    def consider(self, name: str, is_same_file: Callable[[str, Conversation], bool]) -> None:
        """Weigh the changes to every file with this last component."""
        if name in self._considered:
            return
        self._considered.add(name)
        for key, changes in self._files.changes(name).items():
            for change in filter(self._counts, changes):
                conversation = self._files.conversations[change.step.message.conversation]
                self._weigh(change, is_same_file=is_same_file(key, conversation))

    def best(self) -> list[Claim | None]:
        """For each line, the claim that wins. It is a move only if no conversation wrote the line."""
        for _ in range(_MOST_MOVES):
            best = [self._best(place) for place in range(len(self._lines))]
            if not (names := {last_part(key) for key in self._sources} - self._considered):
                break
            for name in sorted(names):
                self.consider(name, lambda _key, _conversation: False)
        return best

    def rivals(self, best: Sequence[Claim | None]) -> Iterator[tuple[int, Claim]]:
        """The claims that are as heavy as the best on their line, each with that line's place."""
        for place, (winner, claims) in enumerate(zip(best, self._claims, strict=True)):
            for claim in claims:
                if winner and claim.weight >= winner.weight:
                    yield place, claim._replace(is_move=self._moved_from(claim, place) is not None)

    def _weigh(self, change: Change, *, is_same_file: bool) -> None:
        text, (lines, added) = self._lines, self._reformatted(self._completed(change), change.added)
        done: set[tuple[int, int]] = set()
        for index in added:
            places = self._places.get(lines[index], ())
            for place in places if len(places) <= _MOST_PLACES else ():
                if (index, place) in done:
                    continue
                shift, start, end = place - index, index, index + 1
                while start > 0 and start + shift > 0 and lines[start - 1] == text[start + shift - 1]:
                    start -= 1
                while end < len(lines) and end + shift < len(text) and lines[end] == text[end + shift]:
                    end += 1
                done.update((each, each + shift) for each in range(start, end))
                weight = self._weights[end + shift] - self._weights[start + shift]
                is_unique = any(len(self._places[line]) == 1 for line in lines[start:end])
                is_enough_here = end - start == len(text) or (is_unique and weight >= _LEAST_WEIGHT)
                if weight >= _WEIGHT_ELSEWHERE or (is_same_file and is_enough_here):
                    for each in added.keys() & range(start, end):
                        self._claims[each + shift].append(Claim(change, weight, is_same_file, added[each]))

    def _reformatted(self, lines: list[str], added: set[int]) -> tuple[list[str], dict[int, bool]]:
        """A change's lines as the text wraps and punctuates them, and for each added one whether it is as written."""
        if all(lines[index] in self._places for index in added):
            return lines, dict.fromkeys(added, True)
        unstyled, index = _without_style(lines), 0
        result, result_added = list[str](), dict[int, bool]()
        while index < len(lines):
            found = self._find_reformatted(unstyled, index) if lines[index] not in self._places else None
            end, replacement = found or (index + 1, [lines[index]])
            if not added.isdisjoint(range(index, end)):
                result_added |= dict.fromkeys(range(len(result), len(result) + len(replacement)), not found)
            result += replacement
            index = end
        return result, result_added

    def _find_reformatted(self, unstyled: Sequence[str], start: int) -> tuple[int, Sequence[str]] | None:
        """The end of the fewest lines from `start` on that the text has in another style, and the text's lines."""
        places = self._openings.get(_opening(unstyled, start), ())
        for place in places if len(places) <= _MOST_PLACES else ():
            shortest = min(len(unstyled[start]), len(self._unstyled[place]))
            if unstyled[start][:shortest] != self._unstyled[place][:shortest]:
                continue
            ours, theirs = (
                list(accumulate(lines[first : first + _MOST_WRAPPED_LINES]))
                for lines, first in ((unstyled, start), (self._unstyled, place))
            )
            for end, joined in enumerate(ours, start + 1):
                if joined in theirs:
                    return end, self._lines[place : place + theirs.index(joined) + 1]
        return None

    def _completed(self, change: Change) -> list[str]:
        """The change's lines, with a fragment or a masked line replaced by the one line of the text that fits it."""
        lines = list(change.lines)
        for index in change.added:
            line = lines[index]
            if line in self._places or len(line) < _SHORTEST_FRAGMENT:
                continue
            if MARK in line:
                head, tail = line.partition(MARK)[0], line.rpartition(MARK)[2]
                fitting = [each for each in self._places if head and each.startswith(head) and each.endswith(tail)]
            elif change.has_fragments and index in (0, len(lines) - 1):
                fitting = [each for each in self._places if line in each]
            else:
                continue
            lines[index] = fitting[0] if len(fitting) == 1 else line
        return lines

    def _best(self, place: int) -> Claim | None:
        best = None
        for claim in sorted(self._claims[place], key=lambda claim: claim.priority, reverse=True):
            if (source := self._moved_from(claim, place)) is None:
                # A stray copy elsewhere does not explain a move.
                return claim if best is None or claim.is_same_file or self._is_source(claim) else best
            self._sources.add(source)
            best = best or claim._replace(is_move=True)
        return best

    def _is_source(self, claim: Claim) -> bool:
        return path_key(claim.change.step.path) in self._sources

    def _moved_from(self, claim: Claim, place: int) -> str | None:
        """The file from which the claim's conversation took the line. A short line goes with a longer neighbour."""
        nearby = (place + distance * side for distance in range(4) for side in (-1, 1))
        distinctive = (
            self._lines[each]
            for each in nearby
            if 0 <= each < len(self._lines)
            and len(self._lines[each]) >= DISTINCTIVE_WEIGHT
            and claim in self._claims[each]
        )
        step = claim.change.step
        line = next(distinctive, None)
        return self._taken(step.message.conversation, step.message.agent).get(line) if line else None

    def _load_taken(self, key: int, agent: str) -> dict[str, str]:
        """The lines that a thread removed without having written them, each with the file that had it."""
        conversation, written, taken = self._files.conversations[key], Counter[tuple[str, str]](), {}
        for call in self._files.storage.walk(key, agent, roles=[Role.CALL], actions=["edit"]):
            for edit in call.parts.edits if call.outcome == "ok" else ():
                path = path_key(resolved(edit.path, conversation))
                for old, new in sides_of(edit):
                    written.update((path, line) for line in new)
                    for line in old:
                        written[path, line] -= 1
                        if written[path, line] < 0:
                            taken[line] = path
        return taken


def _without_style(lines: Sequence[str]) -> list[str]:
    """Formatters add and drop commas and semicolons, and choose the quotes."""
    return "\n".join(lines).replace(",", "").replace(";", "").replace("'", '"').split("\n")


def _opening(lines: Sequence[str], start: int) -> str:
    """The first characters from a line on, wherever the lines break."""
    return "".join(lines[start : start + DISTINCTIVE_WEIGHT])[:DISTINCTIVE_WEIGHT]
