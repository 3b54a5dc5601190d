"""Which batches are in an index, and how far the index has followed its store.

This manifest is appended to Whoosh's table of contents, where Whoosh ignores it. Every file is written once under a
new name, that one too, so a commit is a single rename and never replaces a file that another process has open.
"""

import os
import re
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from struct import Struct
from typing import NamedTuple

import orjson

from history_mcp.core.errors import DamagedIndexError, SettingsError
from history_mcp.core.files import drafting
from history_mcp.core.model import OWN_WORDS, Role
from history_mcp.core.shell import our_command
from history_mcp.core.system import delete_or_empty

INDEX_NAME = "MAIN"  # Whoosh's default
BATCH_PREFIX = f"{INDEX_NAME}_"
# The person's own words are followed apart from the rest, so that they can be indexed first.
ROLE_GROUPS = (OWN_WORDS, frozenset(Role) - OWN_WORDS)

_TABLE_OF_CONTENTS = re.compile(rf"_{INDEX_NAME}_(\d{{1,9}})\.toc")
_TRAILER = Struct("!II")  # where the manifest starts, and the checksum of all before the trailer
_BLOCK_BYTES = 65_536


class IndexedBatch(NamedTuple):
    """Messages that were indexed together: a table with a row for each, and the segments that hold their terms.

    There is one segment and one document a row, unless a huge message or vocabulary had to be split.
    """

    name: str
    rows: int
    lowest: int  # message ids
    highest: int
    size: int  # the work of indexing it again, in characters
    segments: list[int]  # how many documents each holds
    splits: list[tuple[int, int]]  # (row, documents) for the rows with several
    files: dict[str, tuple[int, int]]  # (bytes, crc32) by path within the folder
    deleted: list[int]  # rows

    @property
    def table_name(self) -> str:
        return f"{self.name}.rows"

    @property
    def live_size(self) -> int:
        return self.size * (self.rows - len(self.deleted)) // self.rows


class Manifest(NamedTuple):
    followed: tuple[int, ...] = (0,) * len(ROLE_GROUPS)  # for each role group, the last message id dealt with
    removal: int = 0  # the store's removal counter, as far as it was dealt with
    batches: tuple[IndexedBatch, ...] = ()


class Contents(NamedTuple):
    """A table of contents as it is stored. Equal ones mean an unchanged index."""

    generation: int
    data: bytes


def table_of_contents_name(generation: int) -> str:
    return f"_{INDEX_NAME}_{generation}.toc"


def segment_name(batch_name: str, number: int) -> str:
    return f"{batch_name}s{number}"


def damaged(folder: Path, cause: str) -> DamagedIndexError:
    return DamagedIndexError(
        f"The index in {folder} is damaged ({cause}); `{our_command('index', '--rebuild')}` mends it."
    )


def read_contents(folder: Path) -> Contents | None:
    """The latest table of contents, or None if there is none."""
    while generations := _generations(folder):
        name = table_of_contents_name(generations[-1])
        try:
            return Contents(generations[-1], (folder / name).read_bytes())
        except OSError as error:
            if generations == _generations(folder):  # otherwise a later commit has just removed it
                raise damaged(folder, f"{name}: {error.strerror}") from error
    return None


def decode_manifest(folder: Path, contents: Contents | None) -> Manifest:
    require_private(folder)
    if contents is None:
        return Manifest()
    body, trailer = contents.data[: -_TRAILER.size], contents.data[-_TRAILER.size :]
    start, checksum = _TRAILER.unpack(trailer) if body else (0, None)
    if checksum != zlib.crc32(body):
        raise damaged(folder, "its table of contents is garbled")
    try:
        followed, removal, batches = orjson.loads(body[start:])
        return Manifest(tuple(followed), removal, tuple(IndexedBatch(**batch) for batch in batches))
    except (TypeError, ValueError) as error:
        raise damaged(folder, "its table of contents is in another format") from error


def next_generation(folder: Path) -> int:
    return max(_generations(folder), default=0) + 1


def write_contents(folder: Path, generation: int, for_whoosh: bytes, manifest: Manifest) -> Contents:
    """Commit a manifest, with the table of contents that Whoosh reads."""
    batches = [batch._asdict() for batch in manifest.batches]
    body = for_whoosh + orjson.dumps([manifest.followed, manifest.removal, batches])
    contents = Contents(generation, body + _TRAILER.pack(len(for_whoosh), zlib.crc32(body)))
    # No fsync: the index is disposable, and sizes and checksums show what a power cut left unwritten.
    with drafting(folder / table_of_contents_name(generation), folder / f"{BATCH_PREFIX}draft") as draft:
        draft.write_bytes(contents.data)
    # The one before stays, so that a listing of the folder that overlaps this commit still finds one.
    for older in _generations(folder)[:-2]:
        _remove(folder / table_of_contents_name(older))
    return contents


def sweep(folder: Path, manifest: Manifest, prefix: str = BATCH_PREFIX, *, at_once: bool = False) -> None:
    """Remove the batch files that a manifest does not use. Readers that have them open are not disturbed.

    On Windows such files stay for a later sweep, unless their bytes must go `at_once`.
    """
    used = {name for batch in manifest.batches for name in batch.files}
    for path in list(folder.glob(f"{prefix}*")):
        if path.name not in used:
            delete_or_empty(path) if at_once else _remove(path)


def check_files(folder: Path, batch: IndexedBatch, *, thorough: bool) -> None:
    """Raises DamagedIndexError unless each file has the size, and if thorough the bytes, that it was written with."""
    for name, (size, checksum) in batch.files.items():
        try:
            found = os.stat(f"{folder}/{name}").st_size  # noqa: PTH116 - thrice as fast, and done at each search
            if found != size or (thorough and fingerprint(folder / name)[1] != checksum):
                raise damaged(folder, f"{name} has changed")
        except OSError as error:
            raise damaged(folder, f"{name}: {error.strerror}") from error


def fingerprint(path: Path) -> tuple[int, int]:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
        return file.tell(), checksum


def require_private(folder: Path) -> None:
    """Whoosh's files hold pickles, so they must not come from anyone else."""
    try:
        status = folder.stat()
    except OSError:
        return
    is_open = hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022)
    if is_open and not _is_as_open_as_our_code(folder):
        raise SettingsError(
            f"The index folder {folder} belongs to another user, or others can write to it; delete it, or set "
            "HISTORY_MCP_INDEX to a folder of your own. Under WSL that must be on the Linux disk, such as "
            "~/.cache/history-mcp, and not under /mnt/c. The store can stay where it is."
        )


@cache
def _is_as_open_as_our_code(folder: Path) -> bool:
    """Whether its disk keeps no permissions, as /mnt/c under WSL, and holds this program or the user's home too.

    Whoever could plant a pickle there could as well change the program, or the shell's start-up files.
    """
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            status = os.fstat(probe.fileno())
        return bool(status.st_mode & 0o022) and status.st_dev in (
            Path(__file__).stat().st_dev,
            Path.home().stat().st_dev,
        )
    except OSError:
        return False


def _generations(folder: Path) -> list[int]:
    try:
        names = os.listdir(folder)  # noqa: PTH208 - done at each search, and a Path for each file is slow
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise damaged(folder, f"it cannot be listed: {error.strerror}") from error
    return sorted(int(found[1]) for found in map(_TABLE_OF_CONTENTS.fullmatch, names) if found)


def _remove(path: Path) -> None:
    """Windows refuses while another program, such as a virus scanner, has the file open. A later sweep removes it."""
    with suppress(PermissionError):
        path.unlink(missing_ok=True)
