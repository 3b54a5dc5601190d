"""How another program starts this installation with the settings that are in force now."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from history_mcp.core.settings import ENV_PREFIX, SETTING_NAMES
from history_mcp.core.shell import our_program
from history_mcp.core.system import expand_typed_path
from history_mcp.sources import VARIABLES

_PLACES = (
    *(name for name in VARIABLES if name.endswith(("_HOME", "_DIR"))),
    "HF_HOME",
    "HF_HUB_CACHE",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    *(ENV_PREFIX + name for name in ("HOME", "INDEX", "RUN_DIR")),
)


def command() -> list[str]:
    """The start of a command line that works from any folder and with any PATH."""
    program = our_program()
    return [str(program)] if program else [sys.executable, "-P", "-m", "history_mcp"]


def variables(flags: Mapping[str, Any]) -> dict[str, str]:
    """The variables and flags that choose folders and settings, for a process that will not inherit them.

    Keys of services and addresses of databases are left out: these values end up in other programs' files.
    """
    names = [*_PLACES, *VARIABLES, *(ENV_PREFIX + name.upper() for name in SETTING_NAMES)]
    found = {name: value for name in names if (value := os.environ.get(name, "").strip())}
    for name, value in flags.items():
        found[ENV_PREFIX + name.upper()] = os.pathsep.join(value) if name == "roots" else value
    for name, value in found.items():
        if name in _PLACES:
            found[name] = absolute(value)
        elif name == f"{ENV_PREFIX}ROOTS":
            found[name] = os.pathsep.join(map(absolute, filter(None, value.split(os.pathsep))))
    return found


def absolute(path: str | Path) -> str:
    return os.path.abspath(expand_typed_path(str(path)))  # noqa: PTH100 - never raises, and drops ".."
