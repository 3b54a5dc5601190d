"""Small text files that people edit, however an editor saved them."""

import math

import charset_normalizer

# In order of preference. UTF-16 and UTF-32 need their byte-order mark, and any bytes at all are Latin-1.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "latin_1"]


def decode_text(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16, UTF-32 or Windows-1252, with plain line ends."""
    # The library's ranking, by how natural the text looks, misreads short files of good UTF-8, such as "€5".
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    text = str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n")
