"""Replacing a file in one step, and reading a small JSON file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from history_mcp.core.encoding import decode_text
from history_mcp.core.errors import SettingsError
from history_mcp.core.settings import make_private_folder
from history_mcp.core.system import make_private, retry_while_in_use

MAX_JSON_BYTES = 5_000_000


class OwnFiles(NamedTuple):
    """Files that cannot be made again, and so belong in a backup."""

    root: Path  # a folder, or the one file
    files: list[Path]


def draft_of(target: Path) -> Path:
    """A fixed name, so that what a killed writer left is found again. It is for one writer at a time."""
    return target.with_name(f".{target.name}.part")


@contextmanager
def drafting(target: Path, draft: Path | None = None, *, like_target: bool = False) -> Iterator[Path]:
    """An empty, private file to fill. It takes the target's place if the block ends well, and is removed if not.

    With `like_target`, it gets an existing target's mode, or on Windows the usual permissions of its folder.
    """
    draft = draft or draft_of(target)
    try:
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        if not (like_target := like_target and target.exists()):
            make_private(draft)
        yield draft
        if like_target:
            draft.chmod(target.stat().st_mode)
        retry_while_in_use(lambda: draft.replace(target))
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, data: bytes) -> None:
    """For a user's own file: durable, through any link, and with its mode kept. A new file is private."""
    target = path.resolve()
    make_private_folder(target.parent)
    unique = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    with drafting(target, unique, like_target=True) as draft, draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def read_json(path: Path, limit: int = MAX_JSON_BYTES) -> tuple[bytes | None, dict[str, Any]]:
    """A file's bytes (None if there is no file) and the object in them. Raises SettingsError."""
    try:
        if path.exists() and (not path.is_file() or path.stat().st_size > limit):
            raise SettingsError(f"{path} is not a text file of at most {limit // 10**6} MB; move it away.")
        data = path.read_bytes()
        text = decode_text(data)
        values = json.loads(text) if text.strip() else {}
    except FileNotFoundError:
        return None, {}
    except OSError as error:
        raise SettingsError(f"{path} cannot be read ({error.strerror}); check its permissions.") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid JSON, and was left alone ({error}); mend it first.") from error
    if not isinstance(values, dict):
        raise SettingsError(f"{path} does not hold a JSON object, and was left alone; mend it first.")
    return data, values
