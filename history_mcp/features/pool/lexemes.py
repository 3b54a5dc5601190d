"""Our terms as tsvectors. PostgreSQL's own parser and dictionaries are never used.

Ranking needs every match with its count, and a tsvector for each message would have a common word read most of the
table. So a *block*, the 64 messages whose ids differ in the last six bits, is indexed together. A lexeme's positions
there are `256 * slot + count`, one for each message that has it, which exactly fills a position's 14 bits. The block's
sorted lexemes are cut into short rows, so a term costs one small read for each block that has it, and no message is
too large for a tsvector.
"""

from base64 import b32encode
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.model import Role, stable_hash
from history_mcp.keywords.analysis import MAX_COUNT, analyze
from history_mcp.keywords.budget import indexed_text, pieces

SLOT_BITS = 6
SLOTS = 1 << SLOT_BITS
TAG_CHARS = 4
_COUNT_BITS = 8
_ROW_BYTES = 600
_WEIGHT_A = 0xC000


class MessageText(NamedTuple):
    message: int
    role: Role
    tool: str
    text: str


class Analysed(NamedTuple):
    lengths: dict[int, int]  # in terms, by message
    rows: list[tuple[int, str]]  # a block, and a tsvector as text


def tag(tenant: str, kind: str) -> str:
    """The prefix of a tenant's lexemes. It keeps notes apart from history, and other tenants out of a search."""
    return kind[0] + b32encode(stable_hash(tenant).to_bytes(8, signed=True))[: TAG_CHARS - 1].decode()


def quoted(lexeme: str) -> str:
    """A lexeme as it is written in a tsvector or a tsquery."""
    return "'" + lexeme.replace("\\", "\\\\").replace("'", "''") + "'"


def analyse(job: tuple[str, Sequence[MessageText]]) -> Analysed:
    """The rows of `terms` for a tag and some texts. It may run in a worker process."""
    start, texts = job
    lengths = {}
    blocks: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for message, role, tool, text in texts:
        counts: Counter[str] = Counter()
        for piece in pieces(indexed_text(role, tool, text)):
            counts.update(analyze(piece))
        lengths[message] = counts.total()
        positions, slot = blocks[message >> SLOT_BITS], message % SLOTS << _COUNT_BITS
        for term, count in counts.items():
            positions[term].append(slot | (count if count < MAX_COUNT else MAX_COUNT))
    return Analysed(lengths, [(block, row) for block, positions in blocks.items() for row in _rows(start, positions)])


def decode(blocks: bytes, positions: bytes) -> tuple[NDArray[np.int64], NDArray[np.uint16]]:
    """Message ids and counts, from one lexeme's entries as `tsvectorsend` gives them after `setweight(…, 'A')`.

    An entry is its number of positions and then those, which their weight tells apart.
    """
    numbers = np.frombuffer(positions, ">u2").astype(np.uint16)
    is_position = numbers >= _WEIGHT_A
    firsts = np.repeat(np.frombuffer(blocks, ">i8").astype(np.int64) << SLOT_BITS, numbers[~is_position])
    packed = numbers[is_position] - np.uint16(_WEIGHT_A)
    return firsts + (packed >> _COUNT_BITS), packed & np.uint16(MAX_COUNT)


def _rows(start: str, positions: dict[str, list[int]]) -> Iterator[str]:
    row: list[str] = []
    size = 0
    for term in sorted(positions):
        row.append(entry := f"{quoted(start + term)}:{','.join(map(str, positions[term]))}")
        if (size := size + len(entry)) > _ROW_BYTES:
            yield " ".join(row)
            row, size = [], 0
    if row:
        yield " ".join(row)
