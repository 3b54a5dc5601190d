"""Projects that the user keeps out of the store, by pattern."""

import os
import re
import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from history_mcp.core.paths import encoded, folded, is_unplaced_worktree, last_part, project_key, worktree_group
from history_mcp.core.system import expand_typed_path

PATH_HASH = re.compile("[0-9a-f]{64}")

_ENCODED_MOUNT = re.compile("^-mnt-([A-Za-z])(?=-|$)")  # a Windows drive under WSL, in a folder's name
_ENCODED_WSL_SHARE = re.compile(r"^--wsl-(?:localhost)?-[A-Za-z]+(?:-\d+)*")  # and WSL's own disk under Windows


def is_excluded(project: str, patterns: Sequence[str]) -> bool:
    """Whether the patterns cover a project, though either may name it through a symbolic link."""
    if not (patterns and project):
        return False
    return _is_covered(project, with_link_targets(patterns), _this_second())


def may_be_excluded(folder: str, patterns: Sequence[str]) -> bool:
    """Whether the patterns may cover a project of which only an agent's folder name is known.

    In Claude Code's names a dash stands for any character but a letter or a digit. Gemini's may be a hash of the path,
    which could be that of any project.
    """
    if patterns and PATH_HASH.fullmatch(folder):
        return True
    spellings = _with_keys(with_link_targets(patterns))
    names = {folder, _ENCODED_MOUNT.sub(r"\1-", folder), _ENCODED_WSL_SHARE.sub("", folder)}
    return any(may_match(name, spellings) for name in names)


def excluded_owner(project: str, repository: str, patterns: Sequence[str]) -> str:
    """The excluded folder that an app's removed worktree may have belonged to; empty if there is none.

    Git's link went with the worktree, so only the repository's name is left: a pattern ends in it, or covers a folder
    that holds one of that name.
    """
    if not (patterns and is_unplaced_worktree(project, repository)):
        return ""
    name = last_part(worktree_group(project))
    for pattern in patterns:
        folder = _without_last_star(_expanded(pattern).replace("\\", "/").rstrip("/"))
        if fnmatchcase(folded(name), folded(last_part(folder))):
            return f"{folder.rpartition('/')[0]}/{name}"
        if os.path.isdir(inside := os.path.join(_expanded("~"), folder, name)):  # noqa: PTH112, PTH118 - never raises
            return inside
    return ""


def matches(project: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches the path, a folder above it, or trailing parts of either. Case is ignored."""
    path = "/" + folded(project.strip()).strip("/") + "/"
    for pattern in filter(None, (folded(_expanded(each)).rstrip("/") for each in patterns)):
        anchored = f"/{pattern.lstrip('/')}" if pattern.startswith("/") else f"*/{pattern}"
        # "clients/*" is meant to take in "clients" itself, and brackets may be part of a folder's name.
        spellings = {anchored, anchored.replace("[", "[[]")}
        if project and any(fnmatchcase(path, _without_last_star(each) + "/*") for each in spellings):
            return True
    return False


def may_match(folder: str, patterns: Sequence[str]) -> bool:
    """`matches` for an agent's name for a project. There "é" is "-" or "e-", by its Unicode form."""
    forms = {unicodedata.normalize(form, _expanded(pattern)) for pattern in patterns for form in ("NFC", "NFD")}
    flattened = [re.sub(r"[^*?]+", lambda part: encoded(part[0]).replace("-", "/"), each) for each in forms]
    return matches(folder.replace("-", "/"), flattened)


def with_link_targets(patterns: Sequence[str]) -> tuple[str, ...]:
    """The patterns, and each again from wherever a link on its way leads. Agents record the path behind the links."""
    return _with_link_targets(tuple(patterns), _expanded("~"), _this_second())


def _with_keys(patterns: Sequence[str]) -> tuple[str, ...]:
    """Windows and WSL each have a spelling of the same folder."""
    return tuple({*patterns, *(project_key(_expanded(pattern)) for pattern in patterns)})


def _this_second() -> int:
    """Links come and go under a running server, so what is learnt from the disk is kept only for a moment."""
    return int(time.monotonic())


@lru_cache(maxsize=1024)
def _is_covered(project: str, patterns: tuple[str, ...], second: int) -> bool:
    paths, patterns = {project}, _with_keys(patterns)
    if os.path.isabs(project):  # noqa: PTH117 - a Path for each project is slow
        with suppress(OSError, ValueError):  # no path on this machine
            paths.add(os.path.realpath(project))
    return any(matches(path, patterns) for path in {*paths, *map(project_key, paths)})


@lru_cache(maxsize=8)
def _with_link_targets(patterns: tuple[str, ...], home: str, second: int) -> tuple[str, ...]:
    targets: list[str] = []
    for pattern in filter(None, map(_expanded, patterns)):
        # Trailing parts could be anywhere. Links for them are looked for in the home folder.
        whole = Path(home, re.sub(r"^\*+/", "", _without_last_star(pattern.rstrip("/"))) or "/")
        targets += _behind_links(Path(whole.anchor), (*whole.parts[1:], "*"))
    return (*patterns, *sorted(set(targets)))


def _behind_links(folder: Path, parts: Sequence[str]) -> Iterator[str]:
    for child in _children(folder, parts[0]):
        with suppress(OSError, ValueError):
            target = Path(os.path.realpath(child))
            # A link among the projects that leads back above them would take in everything.
            if target != child and (len(parts) > 1 or not folder.is_relative_to(target)):
                yield str(target.joinpath(*parts[1:]))
            if len(parts) > 1:
                yield from _behind_links(target, parts[1:])


def _children(folder: Path, pattern: str) -> list[Path]:
    with suppress(OSError, ValueError):
        if os.path.lexists(folder / pattern):
            return [folder / pattern]
        with os.scandir(folder) as entries:
            folders = [entry.name for entry in entries if entry.is_symlink() or entry.is_dir()]
        return [folder / name for name in folders if fnmatchcase(folded(name), folded(pattern))]
    return []


def _expanded(pattern: str) -> str:
    return expand_typed_path(pattern.strip())


def _without_last_star(pattern: str) -> str:
    return pattern.removesuffix("/**").removesuffix("/*")
