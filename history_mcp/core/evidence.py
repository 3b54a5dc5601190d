"""What a record shows of a file's content, beside the edit itself. Versions are rebuilt from this and checked by it."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from hashlib import sha1
from typing import Literal, Self

MAX_FILE_CHARS = 1_000_000  # of one file or edit that is kept whole
MAX_FILE_BYTES = 4 * MAX_FILE_CHARS  # a larger file has too many characters, whatever they are
BYTE_ORDER_MARK = "\ufeff"

EvidenceKind = Literal[
    "before",  # the whole file, just before the call
    "after",  # the whole file, just after it
    "copy",  # the whole file, from the coding agent's own backup
    "read",  # lines that a tool read: all of them, unless `first_line` is set
    "listing",  # like "read", but taken from numbered output, which may not show that it was cut short
    "hunk",  # the checksum of some lines just after the call, from its patch
    "edit",  # a replacement as it was made, where the person or the tool altered the call's
    "unseen",  # the coding agent noted that the file may not be as the thread last read it
]
Gap = Literal["", "absent", "too large", "binary"]  # why a whole file has no text


@dataclass(frozen=True, slots=True)
class Evidence:
    """What one record shows of one file.

    `text` is masked. It is None where the call's edits give it, and in a loaded `Message` wherever it is stored
    apart: `Storage.file_contents` then has it under `hash`.
    """

    path: str
    kind: EvidenceKind
    text: str | None = None
    hash: int = 0  # `content_hash` of the whole masked file, or a hunk's `lines_checksum`
    first_line: int = 0  # counts from 1
    line_count: int = 0  # of a hunk; for part of a file that was read, of the whole file if that is known
    gap: Gap = ""
    time: int = 0  # when a copy was made, in milliseconds, if that was not at its message
    old: str = ""  # of an edit
    new: str = ""
    replace_all: bool = False

    def masked(self, mask: Callable[[str], str]) -> Self:
        text = self.text and mask(self.text)
        is_new = text is not None and text != self.text and self.hash
        text_hash = content_hash(text or "") if is_new else self.hash
        return replace(self, path=mask(self.path), text=text, hash=text_hash, old=mask(self.old), new=mask(self.new))


def content_hash(text: str) -> int:
    """Seven bytes: the store uses it as a row's id, and a rescue reads no longer ones."""
    return int.from_bytes(sha1(text.encode(errors="replace"), usedforsecurity=False).digest()[:7])


def lines_checksum(lines: Iterable[str]) -> int:
    """Ignores whitespace, since patches show tabs as spaces. It is too short to give away a secret in the lines."""
    bare = "\n".join("".join(line.split()) for line in lines).removeprefix(BYTE_ORDER_MARK)
    return zlib.crc32(bare.encode(errors="replace")) & 0xFFFF
