"""Commands that we print for the person to run, quoted for the shell that they use."""

import os
import re
import shlex
import shutil
import site
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from history_mcp.core.settings import APP_NAME

Shell = Literal["posix", "powershell", "cmd"]

# Not `--`: PowerShell drops a bare one on the way to a script, and npm installs `claude` and `codex` as scripts.
_PLAIN_ON_WINDOWS = re.compile(r"--?[A-Za-z][\w-]*|[\w./\\][\w./\\:+-]*", re.ASCII)
_POWERSHELL_QUOTE = re.compile("['‘’‚‛]")  # PowerShell ends a string at any of these


def current_shell() -> Shell:
    """The shell that the person uses. On Windows, Git Bash sets MSYSTEM, and cmd sets PROMPT."""
    if sys.platform != "win32" or os.environ.get("MSYSTEM"):
        return "posix"
    return "cmd" if os.environ.get("PROMPT") else "powershell"


def command_line(arguments: Sequence[str | Path], *, folder: str = "", shell: Shell | None = None) -> str:
    """A line that runs a program with these arguments, after changing to `folder` if one is given."""
    shell = shell or current_shell()
    line = " ".join(quote(str(argument), shell) for argument in arguments)
    if shell == "powershell" and line.startswith("'"):
        line = f"& {line}"  # without the call operator, a quoted program is only a string
    if not folder:
        return line
    if shell == "powershell":  # version 5, which Windows comes with, has no &&
        return f"cd -LiteralPath {quote(folder, shell)}; if ($?) {{ {line} }}"
    option = "/d " if shell == "cmd" else "-- " if folder.startswith("-") else ""
    return f"cd {option}{quote(folder, shell)} && {line}"


def quote(word: str, shell: Shell | None = None) -> str:
    """One argument, written so that the shell passes it on unchanged."""
    shell = shell or current_shell()
    if shell == "posix":
        return shlex.quote(word)
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if shell == "powershell":
        return powershell_string(word)
    # cmd expands %NAME% even inside quotes, so each percent sign stands outside them, escaped.
    # Backslashes are doubled before a quote, which they would otherwise escape.
    pieces = (re.sub(r'(\\+)(?="|$)', r"\1\1", piece).replace('"', '""') for piece in word.split("%"))
    return "^%".join(f'"{piece}"' for piece in pieces)


def powershell_string(text: str) -> str:
    return "'" + _POWERSHELL_QUOTE.sub(r"\g<0>\g<0>", text) + "'"


def startable(program: str, arguments: Sequence[str]) -> str | list[str]:
    """What to give `subprocess` for a program's full path.

    npm installs `claude` and `codex` on Windows as batch files. cmd runs those, and reads arguments by its own rules.
    """
    if not program.lower().endswith((".cmd", ".bat")):
        return [program, *arguments]
    interpreter = quote(os.environ.get("COMSPEC", "cmd.exe"), "cmd")
    line = command_line([program, *arguments], shell="cmd")
    return f'{interpreter} /d /v:off /s /c "{line}"'


def our_command(*arguments: str | Path) -> str:
    """A command of ours as the person would type it here: `history-mcp`, `./run.sh`, or a full path."""
    program = our_program()
    on_path = shutil.which(APP_NAME)
    if program is None or (on_path and Path(on_path).resolve() == program.resolve()):
        return command_line([APP_NAME, *arguments])
    is_here = Path(os.path.realpath(os.environ.get("PWD", "/"))) == program.parent
    return command_line([f"./{program.name}" if is_here else program, *arguments])


def our_program() -> Path | None:
    """The file that starts this installation: run.sh, or the script that pip made. `python -m` may have neither."""
    if under_run_sh():
        return Path(__file__).resolve().parents[2] / "run.sh"
    name = f"{APP_NAME}.exe" if sys.platform == "win32" else APP_NAME
    scheme = sysconfig.get_preferred_scheme("user")  # of `pip install --user`
    # Not by this file's place: `python -m` in the clone runs the clone's code, wherever pip has put the package.
    if not (site.ENABLE_USER_SITE and Path(sysconfig.get_path("purelib", scheme), "history_mcp").is_dir()):
        scheme = sysconfig.get_default_scheme()
    script = Path(sysconfig.get_path("scripts", scheme), name)
    return script if script.is_file() else None


def under_run_sh() -> bool:
    """Whether this Python is one that run.sh built."""
    return Path(sys.prefix).name.startswith("server-") and Path(sys.prefix, "ready").exists()
