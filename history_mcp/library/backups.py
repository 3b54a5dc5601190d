"""Backing up the store and the features' own files, and restoring whatever a backup has that is missing here."""

import os
import shutil
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from history_mcp.core.errors import InputError, StoreError
from history_mcp.core.files import OwnFiles, write_file
from history_mcp.core.locking import locked
from history_mcp.core.settings import make_private_folder
from history_mcp.core.shell import our_command
from history_mcp.store import Store, backups, erasure, restoring

_BESIDE = ".from-backup"


class Restored(NamedTuple):
    conversations: int
    messages: int
    files: int
    set_beside: list[Path]  # the backup's versions of files that have changed since
    to_forget: list[str]  # ids of conversations that are forgotten in the backup, but not in the store
    spared: list[str]  # such conversations that are kept, since the store has their only copy
    was_damaged: bool


def write(store: Store, path: Path | None, own: Mapping[str, OwnFiles]) -> Path:
    """Write a backup to a new file, into an existing folder, or into `backups`. Returns its path."""
    target = backups.default_path(store.path)
    files = (
        backups.SavedFile(place, os.fsencode(file.relative_to(root).as_posix()), file.read_bytes())
        for place, (root, listed) in own.items()
        for file in listed
    )
    try:
        if path:
            target = (path / target.name if path.is_dir() else path).absolute()
        if target.exists():
            raise InputError(f"{target} exists and was left as it is; name a new file.")
        with store.database.connection() as sql:
            backups.write_copy(sql, target, files)
    except OSError as error:
        if any(error.filename == str(file) for _, listed in own.values() for file in listed):
            raise InputError(f"{error.filename} cannot be read ({error.strerror}); mend that and try again.") from error
        raise InputError(f"{target} cannot be written ({error.strerror}); name another place.") from error
    return target


def restore(store: Store, path: Path, own: Mapping[str, OwnFiles]) -> Restored:
    """The backup is only read, and may be of an older format or damaged. If cut short, this can be run again."""
    with _opened(store, path) as (backup, files, was_damaged), backup.database.connection() as saved:
        keys = [key for (key,) in saved.execute("SELECT key FROM conversations WHERE started NOTNULL ORDER BY key")]
        forgotten = erasure.forgotten_ids(saved)
        if not (keys or forgotten or files):
            raise InputError(f"{path} holds nothing to restore; name a file that `{our_command('backup')}` wrote.")
        added = []
        for key in keys:
            with store.database.writing() as sql:
                added.append(restoring.restore(sql, saved, key))
    with store.database.writing() as sql:
        restoring.drop_orphans(sql)
        # Forgetting may have been undone since the backup was made, so a restore never erases an only copy.
        remembered = set(forgotten).difference(erasure.forgotten_ids(sql))
        spared = erasure.only_copies(sql, remembered)
    written, beside = _put_back(files, own)
    return Restored(
        conversations=sum(map(bool, added)),
        messages=sum(added),
        files=written,
        set_beside=beside,
        to_forget=sorted(remembered - spared),
        spared=sorted(spared),
        was_damaged=was_damaged,
    )


@contextmanager
def _opened(store: Store, path: Path) -> Iterator[tuple[Store, list[backups.SavedFile], bool]]:
    """A copy of the backup, migrated or rescued as need be; its files; and whether it was damaged."""
    folder = backups.workspace(store.path)
    copy = folder / store.path.name
    with locked(folder.with_suffix(".lock")):
        try:
            if not path.is_file() or path.samefile(store.path):
                raise InputError(f"{path} is no backup; name a file that `{our_command('backup')}` wrote.")
            shutil.rmtree(folder, ignore_errors=True)
            make_private_folder(folder)
            for suffix in ("", "-wal"):
                with suppress(FileNotFoundError):
                    shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
            files = []
            with suppress(sqlite3.Error, UnicodeError):
                files = backups.saved_files(copy)
            with closing(Store(copy)) as backup:
                was_damaged = bool(backup.check_integrity(set_aside=True)) or backup.was_rescued()
                yield backup, files, was_damaged
        except StoreError as error:
            raise StoreError(str(error).replace(str(copy), str(path))) from error
        except OSError as error:
            raise InputError(f"{path} cannot be read or copied ({error.strerror}); mend that and try again.") from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _put_back(files: Collection[backups.SavedFile], own: Mapping[str, OwnFiles]) -> tuple[int, list[Path]]:
    written, beside = 0, []
    for place, name, data in files:
        below = PurePosixPath(os.fsdecode(name))
        if place not in own or below.is_absolute() or ".." in below.parts:
            continue
        target = own[place].root / below
        try:
            if not target.exists():
                write_file(target, data)
                written += 1
            elif target.read_bytes() != data:
                beside.append(target := target.with_name(target.name + _BESIDE))
                write_file(target, data)
        except OSError as error:
            raise InputError(f"{target} cannot be written ({error.strerror}); mend that and run this again.") from error
    return written, beside
