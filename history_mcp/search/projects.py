"""The `project` filter: the many ways to name a folder."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple

from history_mcp.core.errors import NotFoundError
from history_mcp.core.model import Conversation
from history_mcp.core.paths import encoded, normalized, project_key
from history_mcp.core.text import one_line, quoted
from history_mcp.search.memo import Latest

_WORKTREE = re.compile(r"/\.(?:\w+/)?worktrees/")


class _ProjectFolder(NamedTuple):
    path: str
    repository: str
    folders: frozenset[str]  # the encoded folder names that mean this project
    path_key: str  # the same for every spelling of the path
    repository_key: str
    shown: str
    keys: list[int]


def in_project(conversations: Mapping[int, Conversation], name: str, current_project: str) -> set[int]:
    """The keys of a project's conversations, its worktrees' among them. Raises NotFoundError with the nearest names."""
    places = _places(conversations)
    name = name.strip()
    for is_meant in _interpretations(places, name, current_project):
        if meant := [place for place in places if is_meant(place)]:
            paths = {place.path_key for place in meant}
            meant += [place for place in places if place.repository_key in paths]
            return {key for place in meant for key in place.keys}
    if not places:
        return set()
    if normalized(name) == "." and not current_project:
        raise NotFoundError("There is no current project here; name one, or leave project out.")
    if normalized(name) == ".":
        problem, name = f"The current project, {quoted(current_project, 200)}, has no history", current_project
    else:
        problem = f"No project is called {quoted(name)}"
    raise NotFoundError(f"{problem}. The nearest: {', '.join(_nearest(places, name))}. Name one, or leave project out.")


@Latest
def project_names(conversations: Mapping[int, Conversation]) -> dict[int, str]:
    """By a conversation's key, its project's name, with as many folders before it as tell it from its namesakes."""
    places = _places(conversations)
    paths = {place.repository_key or place.shown: normalized(place.shown).split("/") for place in places}
    names: dict[str, str] = {}
    for size in range(1, max(map(len, paths.values()), default=0) + 1):
        tails = {path: "/".join(parts[-size:]) for path, parts in paths.items() if path not in names}
        counts = Counter(tails.values())
        names |= {path: tail for path, tail in tails.items() if counts[tail] == 1}
    return {key: names.get(place.repository_key or place.shown, "") for place in places for key in place.keys}


@Latest
def _places(conversations: Mapping[int, Conversation]) -> list[_ProjectFolder]:
    groups: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for key, each in conversations.items():
        groups[each.project, each.repository or each.project, each.folder].append(key)
    return [
        _ProjectFolder(
            normalized(project),
            normalized(repository),
            frozenset({normalized(folder), encoded(normalized(project)), encoded(normalized(repository))}),
            project_key(project),
            project_key(repository),
            repository or folder,
            keys,
        )
        for (project, repository, folder), keys in groups.items()
    ]


def _interpretations(
    places: list[_ProjectFolder], name: str, current_project: str
) -> Iterator[Callable[[_ProjectFolder], bool]]:
    """Tests for the places that a name may mean, the most literal first."""
    wanted = normalized(name)
    if wanted == ".":
        here = _enclosing(places, current_project)
        yield lambda place: place.repository_key == here
        return
    key = project_key(name)
    yield lambda place: key in (place.path_key, place.repository_key)
    whole = wanted
    if wanted.startswith(("~", "./", "..")):
        whole = normalized(os.path.normpath(os.path.join(current_project, os.path.expanduser(name))))  # noqa: PTH111, PTH118
        yield lambda place: whole in (place.path, place.repository)
    tail = "/" + wanted
    yield lambda place: wanted in place.folders or place.path.endswith(tail) or place.repository.endswith(tail)
    folded = wanted.casefold()
    yield lambda place: any(
        known.casefold() == folded or known.casefold().endswith("/" + folded)
        for known in (place.path, place.repository, *place.folders)
    )
    # A folder that is no project itself stands for all the projects below it.
    above = whole.casefold().rstrip("/") + "/"
    yield (
        lambda place: f"{place.repository}/".casefold().startswith(above) or f"/{above}" in place.repository.casefold()
    )


def _enclosing(places: list[_ProjectFolder], folder: str) -> str | None:
    """The project that a working folder is, is a worktree of, or lies within."""
    repositories = {place.path_key: place.repository_key for place in places}
    repositories |= {place.repository_key: place.repository_key for place in places}
    for path in (normalized(folder), normalized(os.path.realpath(folder))) if folder else ():
        path = path if project_key(path) in repositories else _WORKTREE.split(path)[0]
        while path:
            if project_key(path) in repositories:
                return repositories[project_key(path)]
            # The top of a repository that has no history is not part of whatever folder is above it.
            path = "" if os.path.lexists(f"{path}/.git") else path.rpartition("/")[0]
    return None


def _nearest(places: list[_ProjectFolder], name: str) -> list[str]:
    wanted = normalized(name).casefold()[-200:]
    last_part = wanted.rpartition("/")[2]

    def closeness(path: str) -> float:
        path = normalized(path).casefold()
        known = encoded(normalized(path)) if wanted.startswith("-") else path.rpartition("/")[2]
        return SequenceMatcher(None, last_part, known[-200:]).ratio() + (last_part in path)

    ranked = sorted(
        {place.repository: place.shown for place in places}.values(), key=lambda path: (-closeness(path), path)
    )
    return [one_line(path, 200) for path in ranked[:3]]
