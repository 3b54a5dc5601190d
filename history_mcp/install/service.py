"""`watch` as a service of the user's own: a systemd user unit, or a launchd agent."""

import os
import plistlib
import re
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Protocol

from history_mcp.core.errors import HistoryError
from history_mcp.core.files import write_file
from history_mcp.core.settings import APP_NAME, Settings, make_private_folder
from history_mcp.core.shell import command_line, our_command
from history_mcp.install import launcher
from history_mcp.install.backups import back_up
from history_mcp.install.programs import ProgramError, run

MARK = f"Written by {APP_NAME} service install"
IS_AVAILABLE = sys.platform != "win32"
RESTART_SECONDS = 30
NICENESS = 10
_UNLOAD_SECONDS = 25  # launchd kills a job 20 s after asking it to stop
# macOS asks before a program may read these. It cannot ask on behalf of a launchd job, and so refuses.
_GUARDED_FOLDERS = ("Documents", "Desktop", "Downloads", "Library/Mobile Documents", "Library/CloudStorage")


@dataclass(frozen=True)
class ServiceStatus:
    installed: bool
    running: bool
    detail: str  # the manager's word for the state, or why it could not be asked
    path: str
    log: str  # a command that shows the log


class Manager(Protocol):
    path: Path
    log: str

    def definition(self, command: Sequence[str], variables: Mapping[str, str]) -> bytes: ...

    def start(self) -> None:
        """Start the service now and at each login, in place of any earlier definition."""

    def stop(self) -> None: ...

    def reload(self) -> None:
        """Have the manager notice that the definition's file is gone."""

    def query_status(self) -> tuple[bool, str]:
        """Whether it runs, and the manager's word for its state."""


class Systemd:
    unit = f"{APP_NAME}.service"
    log = f"journalctl --user -u {APP_NAME}"

    def __init__(self) -> None:
        self.path = Path(launcher.absolute(os.environ.get("XDG_CONFIG_HOME") or "~/.config"), "systemd/user", self.unit)

    def definition(self, command: Sequence[str], variables: Mapping[str, str]) -> bytes:
        if re.search(r"""[$"'\\\x00-\x1f\x7f]""", command[0]):  # systemd refuses or misreads these in a program's path
            command = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
        lines = [
            f"# {MARK}",
            "[Unit]",
            "Description=Archive and index Claude Code history",
            "",
            "[Service]",
            "ExecStart=" + " ".join(_quoted(word.replace("$", "$$")) for word in command),
            *("Environment=" + _quoted(f"{name}={value}") for name, value in variables.items()),
            "Restart=on-failure",
            f"RestartSec={RESTART_SECONDS}",
            f"Nice={NICENESS}",
            "UMask=0077",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join([*lines, ""]).encode()

    def start(self) -> None:
        self._control("daemon-reload")
        self._control("enable", self.unit)
        self._control("restart", self.unit)

    def stop(self) -> None:
        self._control("disable", "--now", self.unit)

    def reload(self) -> None:
        self._control("daemon-reload")

    def query_status(self) -> tuple[bool, str]:
        try:
            return True, self._control("is-active", self.unit).strip()
        except ProgramError as error:
            return False, error.said or str(error)

    def _control(self, *arguments: str) -> str:
        return run(["systemctl", "--user", *arguments])


class Launchd:
    label = f"local.{APP_NAME}"

    def __init__(self) -> None:
        library = Path(launcher.absolute("~/Library"))
        self.path = library / "LaunchAgents" / f"{self.label}.plist"
        self._log_path = library / "Logs" / f"{APP_NAME}.log"
        self.log = f"tail ~/Library/Logs/{APP_NAME}.log"
        self._domain = f"gui/{os.getuid()}"

    def definition(self, command: Sequence[str], variables: Mapping[str, str]) -> bytes:
        agent = {
            "Label": self.label,
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(variables),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": RESTART_SECONDS,
            "Nice": NICENESS,
            "Umask": 0o077,
            "StandardOutPath": str(self._log_path),
            "StandardErrorPath": str(self._log_path),
        }
        return plistlib.dumps(agent, sort_keys=False).replace(b"<dict>", f"<!-- {MARK} -->\n<dict>".encode(), 1)

    def start(self) -> None:
        make_private_folder(self._log_path.parent)
        # bootout returns before the old job is gone, and until then its label is refused.
        deadline = time.monotonic() + (0 if self._report() is None else _UNLOAD_SECONDS)
        with suppress(ProgramError):
            self.stop()
        while True:
            try:
                run(["launchctl", "bootstrap", self._domain, str(self.path)])
                return
            except ProgramError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)

    def stop(self) -> None:
        if self._report() is not None:
            run(["launchctl", "bootout", f"{self._domain}/{self.label}"])

    def reload(self) -> None:
        pass

    def query_status(self) -> tuple[bool, str]:
        state = re.search(r"\bstate = (.+)", self._report() or "")
        return (state[1] == "running", state[1]) if state else (False, "not loaded")

    def _report(self) -> str | None:
        try:
            return run(["launchctl", "print", f"{self._domain}/{self.label}"])
        except ProgramError:
            return None


def alternative() -> str:
    """What to do on Windows instead, as the end of a sentence."""
    return f"have Task Scheduler run `{command_line([*launcher.command(), 'watch'], shell='cmd')}` when you log on"


def find_manager() -> Manager:
    if not IS_AVAILABLE:
        raise HistoryError(f"The service does not run on Windows; {alternative()}.")
    launchd = sys.platform == "darwin" or (shutil.which("launchctl") and not shutil.which("systemctl"))
    return Launchd() if launchd else Systemd()


def obstacle(manager: Manager, settings: Settings) -> str:
    """Why the service would not run from where our files are, and what to do; or nothing."""
    guarded = [Path(launcher.absolute("~"), name).resolve() for name in _GUARDED_FOLDERS]
    needed = (Path(launcher.command()[0]).parent, settings.home, settings.index)
    for path, folder in product(needed, guarded) if isinstance(manager, Launchd) else ():
        if path.resolve().is_relative_to(folder):
            return (
                f"macOS does not let a service read {folder}, where {path} is; move it elsewhere, such as "
                f"~/{APP_NAME}, then run `setup` and `service install` again."
            )
    return ""


def definition(manager: Manager, variables: Mapping[str, str]) -> bytes:
    # With this PATH, run.sh finds Python or uv again when an update calls for a new environment.
    path = os.pathsep.join(dict.fromkeys(folder for folder in os.get_exec_path() if Path(folder).is_absolute()))
    try:
        return manager.definition([*launcher.command(), "watch"], {**variables, "PATH": path})
    except ValueError as error:
        raise HistoryError("A path or setting holds characters that a service's file cannot; rename it.") from error


def install(manager: Manager, variables: Mapping[str, str]) -> Path | None:
    """Write the definition and start it. Returns the backup of a file that was there and was not ours."""
    text = definition(manager, variables)
    backup = _keep_if_foreign(manager.path)
    write_file(manager.path, text)
    try:
        manager.start()
    except ProgramError as error:
        raise HistoryError(
            f"{manager.path} is written, but the service has not started: {error}. Run this again from a login "
            f"session, or have something else run `{our_command('watch')}`."
        ) from error
    return backup


def uninstall(manager: Manager) -> None:
    _keep_if_foreign(manager.path)
    try:
        try:
            manager.stop()
        finally:
            manager.path.unlink()
        manager.reload()
    except ProgramError as error:
        raise HistoryError(f"{manager.path} is removed, but {error}; if it still runs, it ends at logout.") from error


def status(manager: Manager) -> ServiceStatus:
    installed = manager.path.exists()
    running, detail = manager.query_status() if installed else (False, "not installed")
    return ServiceStatus(installed, running, detail, str(manager.path), manager.log)


def _keep_if_foreign(path: Path) -> Path | None:
    return back_up(path) if path.is_file() and MARK.encode() not in path.read_bytes() else None


def _quoted(word: str) -> str:
    """One word of a unit file, in which % begins a specifier and a backslash an escape."""
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda control: f"\\x{ord(control[0]):02x}", escaped) + '"'
