"""Which batches to merge. Each append makes a small batch, and each batch costs every search a little.

Batches of like size are merged in tiers, so a message is indexed again at most a few times in its life, and no merge
is ever large: a long history is simply many full batches.
"""

from bisect import bisect
from collections.abc import Sequence

from history_mcp.keywords.manifest import IndexedBatch

_TIER_CHARS = (30_000, 250_000, 2_000_000)  # batches above the last are left as they are
_BATCHES_A_TIER = 4
_BUSY_MERGE_CHARS = 1_000_000
_IDLE_MERGE_CHARS = 5_000_000
_WASTED_SHARE = 0.3


def next_merge(batches: Sequence[IndexedBatch], *, idle: bool) -> list[IndexedBatch]:
    """The batches to write again as one; none if the index is tidy."""
    for tier in range(len(_TIER_CHARS)):
        peers = [batch for batch in batches if bisect(_TIER_CHARS, batch.live_size) == tier]
        if len(peers) >= _BATCHES_A_TIER:
            room = _IDLE_MERGE_CHARS if idle else _BUSY_MERGE_CHARS
            group = [
                batch for batch in sorted(peers, key=lambda b: b.live_size) if (room := room - batch.live_size) >= 0
            ]
            if len(group) > 1 and (idle or tier < len(_TIER_CHARS) - 1):
                return group
    wasteful = [batch for batch in batches if len(batch.deleted) > batch.rows * _WASTED_SHARE]
    return wasteful[:1] if idle else []
