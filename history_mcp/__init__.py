"""Search and read your Claude Code history. What is named in `__all__` is the whole public API.

Names load on first use, so that a hook or `--version` does not pay for the index.
"""

from importlib import import_module

from history_mcp.core import __version__ as __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from history_mcp.app import History
    from history_mcp.core.errors import HistoryError, InputError, NotFoundError, SettingsError, StoreError
    from history_mcp.core.model import Commit, Conversation, Message, PullRequest, Role, Thread, Tokens
    from history_mcp.core.pages import Handoff, Page, Quote
    from history_mcp.core.results import Digest, Listed, Progress, Project, Recent, Stats, StatsRow, Status
    from history_mcp.search.files.results import (
        Author,
        BlamedLine,
        FileVersion,
        Reason,
        RecoveredFile,
        SeveralFilesError,
    )
    from history_mcp.search.results import Excerpt, Hit, Later, SearchResult

__all__ = [
    "Author",
    "BlamedLine",
    "Commit",
    "Conversation",
    "Digest",
    "Excerpt",
    "FileVersion",
    "Handoff",
    "History",
    "HistoryError",
    "Hit",
    "InputError",
    "Later",
    "Listed",
    "Message",
    "NotFoundError",
    "Page",
    "Progress",
    "Project",
    "PullRequest",
    "Quote",
    "Reason",
    "Recent",
    "RecoveredFile",
    "Role",
    "SearchResult",
    "SettingsError",
    "SeveralFilesError",
    "Stats",
    "StatsRow",
    "Status",
    "StoreError",
    "Thread",
    "Tokens",
]

_MODULES = ("core.errors", "core.model", "core.results", "core.pages", "search.results", "search.files.results", "app")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
