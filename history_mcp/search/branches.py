"""The `branch` filter."""

from difflib import get_close_matches
from typing import NamedTuple

from history_mcp.core.text import quoted
from history_mcp.store.storage import Storage


class BranchMatch(NamedTuple):
    names: list[str]  # as git spells them
    conversations: set[int]  # the keys of those that were ever on one of them
    notices: tuple[str, ...]  # the nearest names, if no branch has the one that was typed


def on_branch(typed: str, storage: Storage) -> BranchMatch:
    """The branch of exactly that name, or else those that differ from it only in case."""
    branches = storage.branches()
    bare = typed.removeprefix("refs/heads/").casefold()
    if names := [typed] if typed in branches else [name for name in branches if name.casefold() == bare]:
        return BranchMatch(names, {key for name in names for key in branches[name]}, ())
    near = [name for name in branches if bare in name.casefold()] or get_close_matches(typed[:200], branches)
    advice = f" The nearest: {', '.join(map(quoted, near[:3]))}." if near else ""
    return BranchMatch([], set(), (f"No conversation was on a branch called {quoted(typed)}.{advice}",))
