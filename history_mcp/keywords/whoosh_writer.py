"""A Whoosh segment, inverted with numpy and written a term at a time."""

import pickle
import zlib
from array import array
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from whoosh.codec import whoosh3
from whoosh.filedb.compound import CompoundStorage
from whoosh.filedb.filestore import RamStorage
from whoosh.filedb.filetables import OrderedHashWriter
from whoosh.filedb.structfile import StructFile
from whoosh.util.numeric import length_to_byte

from history_mcp.keywords.analysis import MAX_COUNT, token_terms, tokens
from history_mcp.keywords.whoosh_schema import (
    BLOCK_HEAD,
    EXTENT,
    FIELD_KEY,
    LENGTHS,
    MESSAGE_FIELD,
    TERM_INFO,
    TEXT_FIELD,
    VOCABULARY_STARTS,
    VOCABULARY_SUFFIX,
    key_hash,
)

_MAX_TERMS = 120_000
_CACHED_TOKENS = 100_000
_MAX_OCCURRENCES = 2_500_000
_INLINED_POSTINGS = 32  # up to here a block's header would outweigh what compressing it saves
_RECORDS_A_WRITE = 2000
_COMPRESSION = 1
_PICKLE_PROTOCOL = 3  # the most compact that has bytes


class _Inverted(NamedTuple):
    """The postings of all terms in order, end to end."""

    terms: list[bytes]
    starts: NDArray[np.intp]  # of each term's postings
    documents: NDArray[np.uint32]
    counts: NDArray[np.uint8]


class _Numbers(dict[str, bytes]):
    """Numbers terms as they first appear."""

    def __missing__(self, term: str) -> bytes:
        number = self[term] = len(self).to_bytes(4, "little")
        return number


class _TokenCache(dict[bytes, bytes]):
    """The numbers of each token's terms, so that a known token costs no Python code."""

    def __init__(self, numbers: _Numbers) -> None:
        self._numbers = numbers

    def __missing__(self, token: bytes) -> bytes:
        if len(self) >= _CACHED_TOKENS:
            self.clear()
        packed = self[token] = b"".join(map(self._numbers.__getitem__, token_terms(token)))
        return packed


class WhooshWriter:
    """Documents are numbered from 0 as they are added."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._numbers = _Numbers()
        self._cache = _TokenCache(self._numbers)
        self._occurrences = bytearray()  # the number of each term of each document
        self._lengths: list[int] = []
        self._messages: list[int] = []

    def add(self, message: int, text: str) -> int:
        """Add a document, and return its length in terms."""
        numbers = b"".join(map(self._cache.__getitem__, tokens(text)))
        self._occurrences += numbers
        self._lengths.append(len(numbers) // 4)
        self._messages.append(message)
        return self._lengths[-1]

    @property
    def full(self) -> bool:
        """Whether more documents would take too much memory."""
        return len(self._numbers) > _MAX_TERMS or len(self._occurrences) // 4 > _MAX_OCCURRENCES

    def finish(self) -> list[Path]:
        files = RamStorage()
        inverted = self._invert()
        lengths = np.array(list(map(cache(length_to_byte), self._lengths)), np.uint8)
        with files.create_file(self._name + whoosh3.W3Codec.POSTS_EXT) as postings:
            terms = OrderedHashWriter(files.create_file(self._name + whoosh3.W3Codec.TERMS_EXT))
            terms.extras["fieldmap"] = {TEXT_FIELD: 0}
            _add_records(terms, _term_records(inverted, lengths, postings))
            terms.close()
        with files.create_file(f"{self._name}._stored.col") as stored:
            whoosh3.STORED_COLUMN.writer(stored).finish(len(lengths))
        files.files[f"{self._name}._{TEXT_FIELD}_len.col"] = lengths.tobytes()
        files.files[f"{self._name}.{MESSAGE_FIELD}.col"] = np.array(self._messages, ">i8").tobytes()
        files.files[self._name + VOCABULARY_SUFFIX] = _vocabulary(inverted.terms)

        path = self._folder / (self._name + whoosh3.W3Segment.COMPOUND_EXT)
        with path.open("wb") as file:
            CompoundStorage.assemble(StructFile(file), files, files.list())
        return [path]

    def _invert(self) -> _Inverted:
        """One sort of (term, document) pairs gives every posting, and the runs in it their counts."""
        self._cache.clear()
        terms = [term.encode() for term in self._numbers]
        self._numbers.clear()
        order = sorted(range(len(terms)), key=terms.__getitem__)
        bits = len(self._lengths).bit_length()
        kind: type[np.unsignedinteger] = np.uint32 if len(terms).bit_length() + bits <= 32 else np.uint64
        ranks = np.empty(len(terms), kind)
        ranks[order] = np.arange(len(terms), dtype=kind) << bits

        pairs = ranks[np.frombuffer(self._occurrences, "<u4")]
        self._occurrences = bytearray()
        pairs |= np.arange(len(self._lengths), dtype=kind).repeat(self._lengths)
        pairs.sort()
        run_ends = np.ones(len(pairs), np.bool_)
        np.not_equal(pairs[:-1], pairs[1:], out=run_ends[:-1])
        pairs = pairs[run_ends]
        counts = np.diff(np.flatnonzero(run_ends).astype(np.int32), prepend=np.int32(-1)).clip(max=MAX_COUNT)
        starts = pairs.searchsorted(ranks[order])
        pairs &= (1 << bits) - 1
        return _Inverted([terms[at] for at in order], starts, pairs.astype(np.uint32), counts.astype(np.uint8))


def _add_records(terms: Any, records: Iterator[tuple[bytes, bytes]]) -> None:
    """As the writer's `add_all`, which takes a dozen Python calls for each term."""
    while some := list(islice(records, _RECORDS_A_WRITE)):
        packed = [LENGTHS.pack(len(key), len(value)) + key + value for key, value in some]
        places = list(accumulate(map(len, packed[:-1]), initial=terms.tell()))
        terms.dbfile.write(b"".join(packed))
        terms.index.extend(places)
        for (key, _), place in zip(some, places, strict=True):
            hashed = key_hash(key)
            terms.buckets[hashed & 255].append((hashed, place))


def _term_records(inverted: _Inverted, lengths: NDArray[np.uint8], postings: Any) -> Iterator[tuple[bytes, bytes]]:
    """Each term's key and value for the term file. Longer postings are written to their own file as one block."""
    terms, starts, documents, counts = inverted
    if not terms:
        return
    edges = [*starts.tolist(), len(documents)]
    lengths = lengths[documents]
    statistics = zip(
        np.add.reduceat(counts, starts, dtype=np.uint32).tolist(),
        np.minimum.reduceat(lengths, starts).tolist(),
        np.maximum.reduceat(lengths, starts).tolist(),
        np.maximum.reduceat(counts, starts).tolist(),
        strict=True,
    )
    steps = np.diff(documents, prepend=np.uint32(0))
    steps[starts] = documents[starts]
    greatest_steps = np.maximum.reduceat(steps, starts).tolist()
    numbers, weights = documents.data, counts.tobytes()

    for term, (start, end), (total, shortest, longest, heaviest), step in zip(
        terms, pairwise(edges), statistics, greatest_steps, strict=True
    ):
        count, last = end - start, numbers[end - 1]
        inlined = count <= _INLINED_POSTINGS
        info = TERM_INFO.pack(inlined, total, count, shortest, longest, heaviest, numbers[start], last)
        if inlined:
            place = pickle.dumps((tuple(numbers[start:end]), weights[start:end], None), _PICKLE_PROTOCOL)
        else:
            data = pickle.dumps((_narrowed(steps[start:end], step), weights[start:end], None), _PICKLE_PROTOCOL)
            block = pickle.dumps((count, last, heaviest, _COMPRESSION, shortest, longest), _PICKLE_PROTOCOL)
            block += zlib.compress(data, _COMPRESSION)
            place = EXTENT.pack(postings.tell(), BLOCK_HEAD.size + len(block))
            postings.write(BLOCK_HEAD.pack(whoosh3.WHOOSH3_HEADER_MAGIC, -len(block)) + block)
        yield FIELD_KEY + term, info + place


def _narrowed(steps: NDArray[np.uint32], greatest: int) -> "bytes | array[int]":
    """Whoosh only iterates over a block's numbers, so they can be in a form that numpy reads without copying."""
    if greatest < 2**8:
        return steps.astype(np.uint8).tobytes()
    return array("H", steps.astype(np.uint16).tobytes()) if greatest < 2**16 else array("I", steps.tobytes())


def _vocabulary(terms: list[bytes]) -> bytes:
    sizes = np.bincount(
        np.array([term[0] + 1 for term in terms], np.intp), [len(term) + 1 for term in terms], minlength=257
    )
    return VOCABULARY_STARTS.pack(*sizes.cumsum().astype(int).tolist()) + b"\n".join([b"", *terms])
