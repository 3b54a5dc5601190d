"""Paths as records and people write them. They may be from another machine or system, so they are handled as text."""

import re
import unicodedata

MAX_FOLDER_NAME_CHARS = 200  # Claude Code cuts a longer name, and adds a hash

_DRIVE = re.compile(r"[A-Za-z](?=:|--)")  # also as it begins a folder's encoded name
_LONG_PATH_PREFIX = re.compile(r"^//\?/(UNC/)?", re.IGNORECASE)
_WSL_SHARE = re.compile(r"^//wsl(?:\$|\.localhost)/[^/]+", re.IGNORECASE)
_EXTRA_SLASHES = re.compile(r"(?<=[^/])//+|^//+(?=//)")  # a network path keeps its first two
# A Windows drive as WSL and Cygwin, an editor's URL, and Git Bash write it. The last could be a Unix folder, so it is
# taken only for the usual letters. A pattern may have a wildcard for the letter.
_MOUNTED_DRIVE = re.compile(r"/(?:(?:mnt|cygdrive)/|(?=.:|[c-h]/))([A-Za-z*?]):?(?=/|$)")
_NOT_IN_FOLDER_NAME = re.compile("[^A-Za-z0-9]")
# Where apps keep the worktrees that they make and remove, far from the repository. `name` is the repository's.
_APP_WORKTREES = (
    re.compile(r"(?P<home>.*/\.?codex[^/]*/worktrees)/[^/]+/(?P<name>[^/]+)"),
    re.compile(
        r"(?P<home>.*/(?:conductor/workspaces|\.claude-worktrees|\.(?:cursor|windsurf|superset)/worktrees"
        r"|opencode/worktree))/(?P<name>[^/]+)/[^/]+"
    ),
)


def normalized(path: str) -> str:
    """One spelling of a path: forward slashes, none at the end, composed accents, a lower-case drive letter."""
    path = unicodedata.normalize("NFC", path).replace("\\", "/")
    path = path.rstrip("/") or path[:1]
    return path[0].lower() + path[1:] if _DRIVE.match(path) else path


def folded(path: str) -> str:
    """The normalized path, for a comparison that ignores case."""
    return normalized(unicodedata.normalize("NFD", path).casefold())


def project_key(path: str) -> str:
    """The same for every spelling of one folder, also as Windows and WSL each see it. Windows ignores case."""
    path = _EXTRA_SLASHES.sub(lambda extra: "/" if extra.start() else "", normalized(path))
    path = _WSL_SHARE.sub("", _LONG_PATH_PREFIX.sub(lambda prefix: "//" if prefix[1] else "", path))
    if mounted := _MOUNTED_DRIVE.match(path):
        path = f"{mounted[1]}:{path[mounted.end() :]}"
    return folded(path) if path[1:2] == ":" or path.startswith("//") else path


def worktree_group(project: str) -> str:
    """A path that stands for all of an app's worktrees of one repository, and ends in that repository's name.

    Empty if the project is no such worktree.
    """
    path = project.replace("\\", "/")
    found = next(filter(None, (pattern.match(path) for pattern in _APP_WORKTREES)), None) if "work" in path else None
    return f"{project[: found.end('home') + 1]}{found['name']}" if found else ""


def is_unplaced_worktree(project: str, repository: str) -> bool:
    """Whether a project is an app's worktree whose repository is not known, as after the app has removed it."""
    return bool(group := worktree_group(project)) and repository in ("", project, group)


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
