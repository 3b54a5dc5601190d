"""How near each conversation is to a query in meaning."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.index import Similarities
from history_mcp.search.corpus import OWN, Corpus, Floats, Mask, Rows, top

RELATED = 0.3  # the cosine from which two texts are about the same kind of thing
PARAPHRASE = 0.5  # the cosine at which one text says much the same as another; it scores 1
REPLY_WEIGHT = 0.9  # Claude often says what the person only pointed at, so its words count nearly in full
_SOFTNESS = 0.05  # a message this much further off than the nearest adds about a third as much
_FAR = 0.7  # of the lowest cosine that an approximate search gave, for the messages that it passed over
_MAX_PASSAGES = 100
_MAX_CONVERSATIONS = 20  # everything is somewhat near to anything, so meaning alone brings only the nearest


@dataclass
class Nearest:
    scores: Floats  # over conversations
    passages: dict[int, tuple[int, int]] = field(default_factory=dict)  # by key: a row to show, and where in it
    closest: float = 0.0  # the highest cosine of any message
    similar: Similarities | None = None

    @property
    def notices(self) -> tuple[str, ...]:
        return (self.similar.notice,) if self.similar and self.similar.notice else ()

    def of_rows(self, corpus: Corpus, rows: Rows) -> tuple[Floats, Rows]:
        """For each of these messages, the cosine of its nearest chunk (0 if unknown) and where that chunk starts."""
        if self.similar is None:
            return np.zeros(len(rows)), np.zeros(len(rows), np.intp)
        cosines, offsets = np.zeros(corpus.size, np.float32), np.zeros(corpus.size, np.intp)
        cosines[self.similar.rows], offsets[self.similar.rows] = self.similar.scores, self.similar.offsets
        return cosines.take(rows), offsets.take(rows)


def nearest(corpus: Corpus, similar: Similarities | None, showable: Mask) -> Nearest:
    """Messages that are not `showable` may add to a conversation's score, but cannot make it a hit."""
    if not similar or not len(similar.rows):
        return Nearest(np.zeros(corpus.key_count), similar=similar)
    rows = np.concatenate((similar.rows, similar.far))
    cosines = np.concatenate((similar.scores, np.full(len(similar.far), _FAR * similar.scores.min())))
    cosines = cosines * np.where(corpus.scope.take(rows) == OWN, 1, REPLY_WEIGHT)
    keys = corpus.table.conversation.take(rows)
    result = Nearest(
        _pooled(cosines, keys, corpus.key_count) / PARAPHRASE, closest=float(cosines.max()), similar=similar
    )

    related = np.flatnonzero((similar.scores >= RELATED) & showable.take(similar.rows))
    related = related.take(top(cosines.take(related), _MAX_PASSAGES))
    for at in related.tolist():
        if len(result.passages) < _MAX_CONVERSATIONS:
            result.passages.setdefault(int(keys[at]), (int(rows[at]), int(similar.offsets[at])))
    return result


def _pooled(cosines: Floats, keys: NDArray[np.int32], key_count: int) -> Floats:
    """A soft maximum for each conversation: several near messages beat one, and a long one has many chances of one."""
    counts = np.bincount(keys, minlength=key_count)
    has_vectors = counts > 0
    sums = np.bincount(keys, np.exp(cosines / _SOFTNESS), key_count)[has_vectors]
    some = np.maximum(_SOFTNESS * np.log(sums / np.sqrt(counts[has_vectors])), 0)
    # A conversation that has no vectors yet is taken to be as near as most are, so that it loses nothing by it.
    pooled = np.full(key_count, np.median(some))
    pooled[has_vectors] = some
    return pooled
