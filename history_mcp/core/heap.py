"""Keeping a long-lived process small under glibc, whose allocator holds on to what was freed."""

import ctypes
import sys
from contextlib import suppress

_M_ARENA_MAX = -8


def share_one_arena() -> None:
    """Each thread would otherwise keep its own peak for good: an eighth of an idle server. Call before starting any."""
    _call("mallopt", _M_ARENA_MAX, 1)


def release_free_memory() -> None:
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):  # another C library
            getattr(ctypes.CDLL(None), name)(*arguments)
