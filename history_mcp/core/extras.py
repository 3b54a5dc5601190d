"""Optional packages. Call `require` before importing one: run.sh then installs it from its lock."""

import importlib
import importlib.util
import sys
import time
from pathlib import Path

from history_mcp.core.environment import InstallError, add_extra
from history_mcp.core.errors import HistoryError
from history_mcp.core.shell import command_line, under_run_sh

# The extras of pyproject.toml, with the top-level modules that each brings.
MODULES = {
    "bedrock": ("boto3",),
    "cohere": ("cohere", "httpx"),
    "memory": ("pathspec", "yaml"),
    "openai": ("openai",),
    "pool": ("psycopg",),
    "remote": ("jwt", "python_multipart", "starlette", "uvicorn"),
    "semantic": ("huggingface_hub", "onnxruntime", "tokenizers"),
    "web": ("starlette", "uvicorn"),
}
RETRY_SECONDS = 300

_failures: dict[str, tuple[float, str]] = {}


class MissingExtraError(HistoryError):
    """An extra is not installed, and could not be."""


def is_installed(extra: str) -> bool:
    """Whether `require` would return at once. Imports and installs nothing."""
    folder = Path(sys.prefix, "extras", extra)
    if str(folder) not in sys.path and folder.is_dir():  # another process installed it after this one began
        sys.path.append(str(folder))
        importlib.invalidate_caches()
    return all(importlib.util.find_spec(module) for module in MODULES[extra])


def require(extra: str) -> None:
    """Make an extra importable, which may take a download. Raises MissingExtraError, at once after a recent failure."""
    if is_installed(extra):
        return
    if not under_run_sh():
        raise MissingExtraError(
            f"The extra '{extra}' is not installed; in a clone of history-mcp, run: {install_command(extra)}"
        )
    failed_at, message = _failures.get(extra, (None, ""))
    if failed_at is not None and time.monotonic() - failed_at < RETRY_SECONDS:
        raise MissingExtraError(message)

    try:
        folder = add_extra(Path(sys.prefix), extra)
    except InstallError as error:
        message = f"The extra '{extra}' is missing: {error}"
        _failures[extra] = (time.monotonic(), message)
        raise MissingExtraError(message) from error
    if not is_installed(extra):
        raise MissingExtraError(f"The extra '{extra}' is damaged; delete {folder} and try again.")


def install_command(extra: str) -> str:
    """For a package that pip or uv installed. An environment of `uv tool` has no pip."""
    if Path(sys.prefix, "uv-receipt.toml").exists():
        return command_line(["uv", "pip", "install", "--python", sys.executable, f".[{extra}]"])
    return command_line([sys.executable, "-m", "pip", "install", f".[{extra}]"])
