"""Failures that a user can mend. Each message is one line that names the cause and the next step."""

import traceback
from pathlib import Path

# Exit codes, as grep's.
NOT_FOUND, FAILED, INTERRUPTED = 1, 2, 130


class HistoryError(Exception):
    """The root of every error that this package raises on purpose."""


class SettingsError(HistoryError):
    """A flag, environment variable or `config.toml` entry cannot be used."""


class InputError(HistoryError, ValueError):
    """An argument, such as a query, date or cursor, cannot be used."""


class NotFoundError(HistoryError, LookupError):
    """No single conversation, project or thread goes by the given name."""


class StoreError(HistoryError):
    """The store cannot be opened, read or written."""


class DamagedStoreError(StoreError):
    """The store's file is corrupt."""


class DamagedIndexError(HistoryError):
    """The index cannot be read. The indexer answers this by building it again."""


def describe_bug(error: Exception) -> str:
    """Only the kind and the place: the message of an unforeseen error may quote history."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
