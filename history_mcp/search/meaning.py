"""How near each conversation is to a query in meaning."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.index import Similarities
from history_mcp.search.corpus import OWN, Corpus, Floats, Mask, Rows, top

RELATED = 0.3  # the cosine from which two texts are about the same kind of thing
PARAPHRASE = 0.5  # the cosine at which one text says much the same as another; it scores 1
_SAYS_THE_SAME = 0.6  # of the way from an unrelated message's cosine to 1
REPLY_WEIGHT = 0.9  # Claude often says what the person only pointed at, so its words count nearly in full
_SOFTNESS = 0.05  # a message this much further off than the nearest adds about a third as much
_FAR = 0.7  # of the lowest cosine that an approximate search gave, for the messages that it passed over
_MAX_PASSAGES = 100
_MAX_CONVERSATIONS = 20  # everything is somewhat near to anything, so meaning alone brings only the nearest


@dataclass
class Nearest:
    scores: Floats  # over conversations
    passages: dict[int, tuple[int, int]] = field(default_factory=dict)  # by key: a row to show, and where in it
    similar: Similarities | None = None
    unrelated: float = 0.0  # the cosine of an unrelated message, which differs from one model to another

    @property
    def has_paraphrase(self) -> bool:
        """Whether some message says much the same as the query."""
        return bool(self.similar and self._closeness(self.similar.scores).max(initial=0) >= _SAYS_THE_SAME)

    @property
    def notices(self) -> tuple[str, ...]:
        return (self.similar.notice,) if self.similar and self.similar.notice else ()

    def of_rows(self, corpus: Corpus, rows: Rows) -> tuple[Floats, Rows]:
        """For each of these messages, how close its nearest chunk is, from 0 to 1, and where that chunk starts."""
        if self.similar is None:
            return np.zeros(len(rows)), np.zeros(len(rows), np.intp)
        cosines, offsets = np.zeros(corpus.size, np.float32), np.zeros(corpus.size, np.intp)
        cosines[self.similar.rows], offsets[self.similar.rows] = self.similar.scores, self.similar.offsets
        return self._closeness(cosines.take(rows)), offsets.take(rows)

    def _closeness(self, cosines: Floats) -> Floats:
        return np.asarray((cosines - self.unrelated).clip(0) / max(1 - self.unrelated, 0.01))


def nearest(corpus: Corpus, similar: Similarities | None, showable: Mask) -> Nearest:
    """Messages that are not `showable` may add to a conversation's score, but cannot make it a hit."""
    if not similar or not len(similar.rows):
        return Nearest(np.zeros(corpus.key_count), similar=similar)
    rows = np.concatenate((similar.rows, similar.far))
    cosines = np.concatenate((similar.scores, np.full(len(similar.far), _FAR * similar.scores.min())))
    cosines = cosines * np.where(corpus.scope.take(rows) == OWN, 1, REPLY_WEIGHT)
    keys = corpus.table.conversation.take(rows)
    scores = _pooled(cosines, keys, corpus.key_count) / PARAPHRASE
    result = Nearest(scores, similar=similar, unrelated=float(np.sort(cosines)[len(cosines) // 4]))

    related = np.flatnonzero((similar.scores >= RELATED) & showable.take(similar.rows))
    related = related.take(top(cosines.take(related), _MAX_PASSAGES))
    for at in related.tolist():
        if len(result.passages) < _MAX_CONVERSATIONS:
            result.passages.setdefault(int(keys[at]), (int(rows[at]), int(similar.offsets[at])))
    return result


def _pooled(cosines: Floats, keys: NDArray[np.int32], key_count: int) -> Floats:
    """A soft maximum of each conversation's cosines, lowered by their number: one of many may be near by chance."""
    counts = np.bincount(keys, minlength=key_count)
    has_vectors = counts > 0
    sums = np.bincount(keys, np.exp(cosines / _SOFTNESS), key_count)[has_vectors]
    some = np.maximum(_SOFTNESS * np.log(sums / counts[has_vectors]), 0)
    # A conversation that has no vectors yet is taken to be as near as most are, so that it loses nothing by it.
    pooled = np.full(key_count, np.median(some))
    pooled[has_vectors] = some
    return pooled
