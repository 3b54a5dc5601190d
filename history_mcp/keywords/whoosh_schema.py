"""The index as Whoosh sees it: its schema, with our analyzer, and its table of contents."""

from collections.abc import Iterable, Iterator
from hashlib import md5
from struct import Struct
from typing import Any

from whoosh import columns, fields
from whoosh.analysis import Token, Tokenizer
from whoosh.codec import whoosh3
from whoosh.filedb.filestore import RamStorage
from whoosh.index import TOC

from history_mcp.keywords.analysis import words
from history_mcp.keywords.manifest import BATCH_PREFIX, INDEX_NAME

TEXT_FIELD, MESSAGE_FIELD = "text", "message"

# The records of Whoosh 2.7.4's files that we pack and unpack ourselves, to save a dozen Python calls for each term.
FIELD_KEY = b"\0\0"  # starts each key in the term file: the number of our only field
LENGTHS = Struct("!ii")  # of a key and its value, before them
# Inlined?, total weight, documents, least and greatest length, greatest weight, first and last document.
TERM_INFO = Struct("!BfIBBfII")
EXTENT = Struct("!qi")  # the offset and length of a term's postings
BLOCK_HEAD = Struct("!4si")  # a tag, and the block's length: negative in a term's last block, here its only one

# Our own addition to a segment, which Whoosh ignores, since Whoosh lists terms with several Python calls for each.
# It holds where the terms of each first byte start, and then all the terms in order, each after a newline.
VOCABULARY_SUFFIX = ".voc"
VOCABULARY_STARTS = Struct("!257I")


class TermTokenizer(Tokenizer):  # type: ignore[misc]
    """Our analyzer, for Whoosh's own query parser. Every table of contents names this class, by module and name."""

    def __call__(self, value: str, positions: bool = False, chars: bool = False, **options: Any) -> Iterator[Token]:
        token = Token(positions, chars, **options)
        for position, word in enumerate(words(value)):
            # A query needs only a word's smallest parts, so that it finds the word however the parts were joined.
            for span in word.parts if token.mode == "query" else word.spans:
                token.text, token.startchar, token.endchar = span
                token.pos = position
                yield token


def key_hash(key: bytes) -> int:
    """Whoosh's hash of a key in the term file. Its lowest byte picks a hash table, and the rest a slot."""
    return int.from_bytes(md5(key, usedforsecurity=False).digest()[-4:])


def table_of_contents(segments: Iterable[tuple[str, int, set[int]]], generation: int) -> bytes:
    """Whoosh's file that lists an index's segments, from each one's name, number of documents and deleted documents."""
    schema = fields.Schema(
        **{
            TEXT_FIELD: fields.TEXT(analyzer=TermTokenizer(), phrase=False, multitoken_query="and"),
            MESSAGE_FIELD: fields.COLUMN(columns.NumericColumn("q")),
        }
    )
    codec = whoosh3.W3Codec()
    entries = []
    for name, documents, deleted in segments:
        entry = whoosh3.W3Segment(codec, INDEX_NAME, documents, name.removeprefix(BATCH_PREFIX), deleted or None)
        entry.compound = True
        entry._fieldlengths = {}  # totals that Whoosh's own scoring can do without
        entries.append(entry)
    files = RamStorage()
    TOC(schema, entries, generation).write(files, INDEX_NAME)
    (written,) = files.files.values()
    return bytes(written)
