"""The command line. group.py has the table of commands, and imports each only when it is run."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from history_mcp.cli.streams import discard_output, is_closed_pipe, prepare_streams
from history_mcp.core.errors import FAILED, INTERRUPTED, HistoryError
from history_mcp.core.text import one_line

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
# Our arrays are small, and starting OpenBLAS's threads costs more time and memory than they save.
_DEFAULT_VARIABLES = {"OPENBLAS_NUM_THREADS": "1"}
OWN_VARIABLES = {name: value for name, value in _DEFAULT_VARIABLES.items() if name not in os.environ}


def main() -> NoReturn:
    """Run a command and exit as grep does: 0 if it found something, 1 if not, 2 on an error."""
    os.environ.update(OWN_VARIABLES)
    # Importing makes many objects and no garbage. Searching for some, then and at exit, is a tenth of a short command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    prepare_streams()
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except HistoryError as error:
        status = _fail(str(error))
    except OSError as error:
        status = _explain_or_leave(error)
    gc.freeze()
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    from history_mcp.cli.group import run  # late, so that Ctrl-C is quiet while the package loads

    return run(arguments)


def _explain_or_leave(error: OSError) -> int:
    if is_closed_pipe(error):
        discard_output()
        return 0  # the reader has all that it wanted
    place = f"{error.filename}: " if error.filename else ""
    return _fail(f"{place}{error.strerror or error}; check the path, its permissions and the free space.")


def _fail(message: str) -> int:
    try:
        sys.stdout.flush()
    except OSError:
        discard_output()
    with suppress(OSError):
        print(f"history-mcp: {one_line(message, 1500)}", file=sys.stderr)
    return FAILED
