"""Small text files that people edit, however an editor saved them."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

# In order of preference. UTF-16 and UTF-32 need their byte-order mark, and any bytes at all are Latin-1.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "latin_1"]


def decode_text(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16, UTF-32 or Windows-1252, with plain line ends."""
    return str(_best_decoding(data)).replace("\r\n", "\n").replace("\r", "\n")


def encode_like(before: bytes, text: str) -> bytes:
    """A file's new text, in the encoding and line ends that it had. In UTF-8 if that encoding lacks a letter."""
    decoding = _best_decoding(before)
    line_end = "\r\n" if "\r\n" in str(decoding) else "\r" if "\r" in str(decoding) else "\n"
    text = ("\ufeff" if decoding.bom else "") + text.replace("\n", line_end)
    byte_order = ("_le" if before.startswith(b"\xff") else "_be") if decoding.encoding in _ENCODINGS[:2] else ""
    try:
        return text.encode(decoding.encoding + byte_order)
    except UnicodeEncodeError:
        return text.encode()


def _best_decoding(data: bytes) -> "CharsetMatch":
    import charset_normalizer  # heavy, and most commands decode nothing

    # The library's ranking, by how natural the text looks, misreads short files of good UTF-8, such as "€5".
    decodings = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    return min(decodings, key=lambda decoding: _ENCODINGS.index(decoding.encoding))
