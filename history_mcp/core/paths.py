"""Paths as records and people write them. They may be from another machine or system, so they are handled as text."""

import re
import unicodedata

MAX_FOLDER_NAME_CHARS = 200  # Claude Code cuts a longer name, and adds a hash

_DRIVE = re.compile(r"[A-Za-z](?=:|--)")  # also as it begins a folder's encoded name
_NETWORK_PREFIX = re.compile(r"^(?://\?/UNC|/)/wsl(?:\$|\.localhost)/[^/]+|^//\?/", re.IGNORECASE)
# A Windows drive as WSL and Cygwin, an editor's URL, and Git Bash write it. The last could be a Unix folder, so it is
# taken only for the usual letters.
_MOUNTED_DRIVE = re.compile(r"/(?:(?:mnt|cygdrive)/|(?=.:|[c-h]/))([A-Za-z]):?(?=/|$)")
_NOT_IN_FOLDER_NAME = re.compile("[^A-Za-z0-9]")


def normalized(path: str) -> str:
    """One spelling of a path: forward slashes, none at the end, composed accents, a lower-case drive letter."""
    path = unicodedata.normalize("NFC", path).replace("\\", "/")
    path = path.rstrip("/") or path[:1]
    return path[0].lower() + path[1:] if _DRIVE.match(path) else path


def folded(path: str) -> str:
    """The normalized path, for a comparison that ignores case."""
    return normalized(unicodedata.normalize("NFD", path).casefold())


def project_key(path: str) -> str:
    """The same for every spelling of one folder, also as Windows and WSL each see it. A Windows drive ignores case."""
    path = _NETWORK_PREFIX.sub("", normalized(path))
    if mounted := _MOUNTED_DRIVE.match(path):
        path = f"{mounted[1]}:{path[mounted.end() :]}"
    return folded(path) if path[1:2] == ":" else path


def last_part(path: str) -> str:
    """The name of the file or folder, as it was written."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


def encoded(path: str) -> str:
    """A dash for each character but ASCII letters and digits. Claude Code counts in UTF-16, so an emoji gets two."""
    return _NOT_IN_FOLDER_NAME.sub(lambda other: "--" if other[0] > "\uffff" else "-", path)


def folder_name(project: str) -> str:
    """What Claude Code calls the folder of a project's transcripts, without the hash that ends a long name."""
    return encoded(unicodedata.normalize("NFC", project))[:MAX_FOLDER_NAME_CHARS]


def is_folder_of(folder: str, project: str) -> bool:
    return folder[:MAX_FOLDER_NAME_CHARS].lower() == folder_name(project).lower()
