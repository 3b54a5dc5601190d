"""Reading the index: Whoosh opens its segments and looks up terms. Their postings are decoded into arrays here."""

import os
import pickle
import sys
import threading
import weakref
import zlib
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from whoosh.codec.whoosh3 import W3Codec
from whoosh.filedb.compound import SubFile
from whoosh.filedb.filestore import FileStorage, RamStorage
from whoosh.filedb.structfile import StructFile
from whoosh.index import TOC
from whoosh.reading import SegmentReader

from history_mcp.keywords.manifest import INDEX_NAME, Contents, damaged, table_of_contents_name
from history_mcp.keywords.whoosh_schema import (
    BLOCK_HEAD,
    EXTENT,
    FIELD_KEY,
    TERM_INFO,
    VOCABULARY_STARTS,
    VOCABULARY_SUFFIX,
)

DocumentCounts = tuple[NDArray[np.intp], NDArray[np.uint8]]


class _SegmentFile(StructFile):  # type: ignore[misc]
    """Whoosh asks this for each of the files that are packed into a segment's one file."""

    def subset(self, offset: int, length: int, name: str) -> StructFile:
        member = StructFile(SubFile(self.file, offset, length), name=name)
        # Whoosh's own `get` goes through five Python calls for each read.
        member.get = partial(_read_at, self.file, offset)
        return member


class _Folder(FileStorage):  # type: ignore[misc]
    """Files are read, not mapped: a mapping would count as our memory, and crash us if its file were cut."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), supports_mmap=False, readonly=True)

    def open_file(self, name: str, **options: Any) -> StructFile:
        return _SegmentFile(Path(self.folder, name).open("rb", buffering=1024), name=name, **options)


class WhooshIndex:
    """One generation of the index. Raises DamagedIndexError."""

    def __init__(self, folder: Path, contents: Contents) -> None:
        self._folder = folder
        # From the bytes whose checksum was verified, since the file itself may have been removed by now.
        verified = RamStorage()
        verified.files[table_of_contents_name(contents.generation)] = contents.data
        try:
            table = TOC.read(verified, INDEX_NAME, contents.generation)
        except Exception as error:
            raise damaged(folder, "its table of contents is in another format") from error
        self._schema = table.schema
        self._segments = {segment.segment_id(): segment for segment in table.segments}

    def open_segment(self, name: str) -> "Segment":
        try:
            return Segment(self._folder, SegmentReader(_Folder(self._folder), self._schema, self._segments[name]))
        except Exception as error:
            raise damaged(self._folder, f"the segment {name} cannot be opened") from error


class Segment:
    """Safe to share between threads, and still readable after its file is deleted. Raises DamagedIndexError."""

    def __init__(self, folder: Path, reader: SegmentReader) -> None:
        self._folder, self._reader = folder, reader
        self._lock = threading.Lock()  # Whoosh seeks and then reads, in one file for the whole segment
        weakref.finalize(self, reader.close)
        self._name, self._documents = reader.segment().segment_id(), reader.doc_count_all()
        self._terms = reader._terms._tindex  # the term file, which Whoosh has opened as a file of hash tables
        self._postings = reader.storage().open_file(self._name + W3Codec.POSTS_EXT)
        self._vocabulary = reader.storage().open_file(self._name + VOCABULARY_SUFFIX)

    def postings(self, term: str) -> DocumentCounts | None:
        try:
            with self._lock:
                if (record := self._terms.get(FIELD_KEY + term.encode(errors="replace"))) is None:
                    return None
                is_inlined, _, size, *_ = TERM_INFO.unpack_from(record)
                rest = record[TERM_INFO.size :]
                data = rest if is_inlined else self._postings.get(*EXTENT.unpack(rest))
            documents, counts = _decode_inlined(data) if is_inlined else _decode_block(data)
            if documents[-1] >= self._documents or not len(documents) == len(counts) == size:
                raise ValueError("postings out of range")
        except Exception as error:
            raise self._damaged() from error
        return documents, counts

    def terms(self, prefix: str) -> list[str]:
        wanted = b"\n" + prefix.encode(errors="replace")
        try:
            with self._lock:
                starts = VOCABULARY_STARTS.unpack(self._vocabulary.get(0, VOCABULARY_STARTS.size))
                start, end = starts[wanted[1] : wanted[1] + 2]
                listing: bytes = self._vocabulary.get(VOCABULARY_STARTS.size + start, end - start) + b"\n"
            if b"\n" in wanted[1:] or (first := listing.find(wanted)) < 0:
                return []
            return listing[first + 1 : listing.index(b"\n", listing.rfind(wanted) + 1)].decode().split("\n")
        except Exception as error:
            raise self._damaged() from error

    def _damaged(self) -> Exception:
        return damaged(self._folder, f"the segment {self._name} cannot be read")


def _read_at(file: BinaryIO, start: int, position: int, length: int) -> bytes:
    if sys.platform != "win32":
        return os.pread(file.fileno(), length, start + position)
    file.seek(start + position)
    return file.read(length)


def _decode_inlined(data: bytes) -> DocumentCounts:
    documents, counts, _values = pickle.loads(data)
    return np.array(sorted(documents), np.intp), np.frombuffer(counts, np.uint8)


def _decode_block(block: bytes) -> DocumentCounts:
    """Our writer puts all of a term's postings in one block: the gaps between its documents, and its counts."""
    stream = BytesIO(block)
    stream.seek(BLOCK_HEAD.size)
    pickle.load(stream)  # the statistics
    gaps, counts, _values = pickle.loads(zlib.decompress(stream.read()))
    return np.add.accumulate(np.asarray(memoryview(gaps), np.intp)), np.frombuffer(counts, np.uint8)
