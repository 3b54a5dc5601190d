"""The conversations in an export, one at a time, whether it is a zip, a folder or JSON. Nothing is unpacked to disk."""

import io
import json
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import IO

from history_mcp.core.errors import InputError
from history_mcp.core.paths import last_part
from history_mcp.core.text import one_line
from history_mcp.sources.exports import conversation_id
from history_mcp.sources.files import open_regular
from history_mcp.sources.format import files_below
from history_mcp.sources.jsontext import Record, load, mapping

MAX_UNPACKED_BYTES = 8_000_000_000
MAX_CONVERSATION_CHARS = 50_000_000
_BLOCK = 1 << 20
_LONGEST_TOKEN = 12  # an error this near the end of the text may only mean that the rest is yet to come

_EXPORT_KEY = re.compile(r'"(?:chat_messages|mapping)"\s*:')
_OBJECT_START = re.compile(r'\{\s*"\w+"\s*:')  # inside a string, these quotes would be escaped
_SUFFIXES = (".json", ".zip")
_BETWEEN = re.compile(r"[\s,\ufeff\x1a]*")
_AGAIN = "download the export again"


Conversations = Iterator[tuple[Record, int]]


class Export:
    """The files that a person named. Going through them raises InputError for anything but a damaged conversation."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._unpacked = 0
        self.unreadable: list[str] = []  # other files of the export, such as uploads, that could not be read

    def conversations(self) -> Conversations:
        """Each conversation, or an empty one in place of a damaged one, and how many characters it took."""
        self._unpacked, self.unreadable = 0, []
        for path in self._paths:
            found = False
            for each in self._in_folder(path) if path.is_dir() else self._in_file(path):
                found = True
                yield each
            if not found:
                damaged = f" Perhaps {self.unreadable[-1]} does, but it is damaged." if self.unreadable else ""
                raise InputError(
                    f"{path} holds no conversation from claude.ai or ChatGPT.{damaged} Name the export's zip, its "
                    "folder or its conversations.json; if you were sent a list of links, download the zips in it."
                )

    def _in_folder(self, folder: Path) -> Conversations:
        for item in files_below(folder, 3):
            if isinstance(item, str) and item.lower().endswith(_SUFFIXES):
                yield from self._unless_attachment(self._in_file(Path(item)), os.path.relpath(item, folder))

    def _in_file(self, path: Path) -> Conversations:
        with _explained(str(path)), open_regular(path) as file:
            yield from self._in_stream(file, str(path), 2)

    def _in_member(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, depth: int) -> Conversations:
        with _explained(name), archive.open(member) as file:
            yield from self._in_stream(file, name, depth)

    def _in_stream(self, stream: IO[bytes], name: str, depth: int) -> Conversations:
        """Reads only forward where it can: going back in a zip's member inflates that member again from its start."""
        file = io.BufferedReader(stream, _BLOCK)  # type: ignore[type-var]
        head = file.peek()
        if not head.startswith(b"PK"):
            encoding = json.detect_encoding(head)
            if _EXPORT_KEY.search(head.decode(encoding, "replace")):
                yield from _JSONList(io.TextIOWrapper(file, encoding, "replace"), name).read()
        elif depth:  # the privacy portal's download is a zip of zips
            with zipfile.ZipFile(file) as archive:
                members = [each for each in archive.infolist() if each.filename.lower().endswith(_SUFFIXES)]
                self._count_unpacked(sum(each.file_size for each in members), name)
                for member in sorted(members, key=attrgetter("header_offset")):
                    inner = self._in_member(archive, member, f"{one_line(member.filename, 80)} in {name}", depth - 1)
                    yield from self._unless_attachment(inner, member.filename)

    def _unless_attachment(self, found: Conversations, name: str) -> Conversations:
        """An export also holds the files that were uploaded. One may be broken, or look like a conversation."""
        is_part = last_part(name).lower().startswith("conversations")
        others: list[tuple[Record, int]] = []  # damaged conversations, if it turns out to be a part of the export
        try:
            for record, size in found:
                if is_part := is_part or bool(conversation_id(record)):
                    yield from (*others, (record, size))
                    others.clear()
                else:
                    others.append(({}, size))
        except InputError:
            if is_part:
                raise
            self.unreadable.append(one_line(name, 80))

    def _count_unpacked(self, size: int, name: str) -> None:
        if self._unpacked + size > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{name} unpacks to more than {MAX_UNPACKED_BYTES // 10**9} GB, the limit for a zip. "
                "If it is a real export, unpack it yourself and import the folder."
            )
        self._unpacked += size


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError) as error:
        raise InputError(f"{name} is a zip that is cut short or damaged; {_AGAIN}.") from error
    except RuntimeError as error:
        raise InputError(f"{name} is encrypted or packed in a rare way; unpack it and import the folder.") from error
    except OSError as error:
        if error.errno is None:  # as bz2 reports damage
            raise InputError(f"{name} is damaged; {_AGAIN}.") from error
        raise InputError(f"{name} cannot be read ({error.strerror or error}); check the path.") from error


class _JSONList:
    """The objects of a huge JSON list, parsed one at a time.

    A streaming parser such as ijson stops for good at one bad byte or half of a surrogate pair. This goes on at the
    next object.
    """

    def __init__(self, file: IO[str], name: str) -> None:
        self._file, self._name = file, name
        self._text, self._at = "", 0
        self._decode = json.JSONDecoder(strict=False).raw_decode

    def read(self) -> Conversations:
        in_list = lost = False
        while mark := self._next_mark():
            if mark == "]" or (mark == "[" and not in_list):
                in_list, self._at = mark == "[", self._at + 1
                continue
            if mark != "{" and not in_list:
                return
            value, size = self._value()
            if size and isinstance(wrapped := value.get("conversations"), list):
                yield from ((mapping(each), size // len(wrapped)) for each in wrapped)
                continue
            is_sound = "mapping" in value or "chat_messages" in value
            if is_sound or not lost:  # an object inside a damaged conversation is not counted again
                yield value, size
            lost = not size or (lost and not is_sound)
            self._at += not size
            if lost and not self._find_object():
                in_list &= not self._text.rstrip().endswith("]")
                break
        if in_list:
            raise self._cut_short()

    def _next_mark(self) -> str:
        while True:
            self._at = found.end() if (found := _BETWEEN.match(self._text, self._at)) else self._at
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> tuple[Record, int]:
        """The value that starts here and its length, which is 0 if it is damaged or too large."""
        while True:
            try:
                value, end = self._decode(self._text, self._at)
                source, self._at = self._text[self._at : end], end
                # Half of a surrogate pair could not be stored.
                return mapping(load(source.encode()) if "\\ud" in source or "\\uD" in source else value), len(source)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
            except (ValueError, RecursionError):
                unfinished = False
            if not unfinished or len(self._text) - self._at > MAX_CONVERSATION_CHARS:
                return {}, 0
            if not self._more():
                raise self._cut_short()

    def _find_object(self) -> bool:
        """Go to the start of the next object, else to the end."""
        while not (found := _OBJECT_START.search(self._text, self._at)):
            self._at = max(self._at, len(self._text) - 200)
            if not self._more():
                self._at = len(self._text)
                return False
        self._at = found.start()
        return True

    def _more(self) -> bool:
        if block := self._file.read(max(_BLOCK, (len(self._text) - self._at) // 2)):
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)

    def _cut_short(self) -> InputError:
        return InputError(f"{self._name} is cut short, so nothing was imported; {_AGAIN}.")
