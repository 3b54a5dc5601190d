"""Builds the environments of run.sh from the locks in requirements/.

run.sh runs this file as a script before anything is installed, so it imports only the standard library. Each step
ends in one atomic mark or rename: a build that was killed is begun again, and is never mistaken for a whole one.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
READY = "ready"
LOCKS = {"server": "base", "test": "dev"}
SUPERSEDED_SECONDS = 14 * 24 * 3600  # servers started before an update go on using the old environment
MAX_CAUSE_CHARS = 200

# Read at each start of the environment's Python, workers included. Unlike PYTHONPATH, it does not reach other
# programs that we start. The caller's PYTHONPATH goes last, so that it shadows nothing.
STARTUP = f"""\
import os, sys; sys.path.sort(key=set(map(os.path.abspath, os.getenv("PYTHONPATH", "").split(":"))).__contains__)
import os, sys; sys.path.insert(0, os.getenv("HISTORY_MCP_SOURCE", {str(SOURCE)!a}))
import sys; sys.dont_write_bytecode = False
"""


class InstallError(Exception):
    """A step of a build failed. The message is one line."""


def build(environment: Path) -> None:
    """Make the environment, whose name begins with its kind, unless another process just did."""
    kind = environment.name.partition("-")[0]
    python = environment / "bin" / "python"
    with _EnvironmentBuilder.lock(environment) as builder:
        if (environment / READY).exists() and python.exists():
            return
        _say(f"installing the {kind} environment in {environment} (once)")
        shutil.rmtree(environment, ignore_errors=True)
        builder.run(sys.executable, "-I", "-m", "venv", "--without-pip", environment)
        builder.install(python, LOCKS[kind])
        packages = _site_packages(environment)
        (packages / "startup.pth").write_text(STARTUP)
        # Bytecode is cached as modules are imported. Whoosh is compiled now, because it warns when it first is.
        builder.run(python, "-I", "-W", "ignore", "-m", "compileall", "-q", "-j", "2", packages / "whoosh")
        # And the SDK, whose first import would take longer than a handshake may.
        with suppress(InstallError):
            builder.run(python, "-I", "-c", "import anyio._backends._asyncio, click, mcp.server.stdio")
        (environment / READY).touch()
        _remove_superseded(environment.parent, kind)


def add_extra(environment: Path, name: str) -> Path:
    """Install an extra into a folder of its own, which no running server reads until it is whole, and return it."""
    folder = environment / "extras" / name
    with _EnvironmentBuilder.lock(environment) as builder:
        if not folder.is_dir():
            _say(f"installing the extra '{name}' (once)")
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            builder.install(environment / "bin" / "python", name, "--target", partial)
            partial.rename(folder)
        packages = _site_packages(environment)
        draft = packages / f"extra-{name}.partial"
        draft.write_text(os.path.relpath(folder, packages) + "\n")
        draft.replace(draft.with_suffix(".pth"))
    return folder


class _EnvironmentBuilder:
    """Runs the steps of one build under an environment's lock."""

    def __init__(self, log: Path, descriptor: int) -> None:
        self._log = log
        self._descriptor = descriptor

    @classmethod
    @contextmanager
    def lock(cls, environment: Path) -> Iterator["_EnvironmentBuilder"]:
        import fcntl

        path = environment.with_suffix(".log")
        try:
            for folder in reversed(environment.parents):
                if not folder.is_dir():
                    folder.mkdir(mode=0o700, exist_ok=True)
            with path.open("ab") as log:
                fcntl.flock(log, fcntl.LOCK_EX)
                yield cls(path, log.fileno())
        except OSError as error:
            advice = "free some space, or name a writable folder in HISTORY_MCP_RUN_DIR"
            raise InstallError(f"{error.filename or environment}: {error.strerror}; {advice}.") from error

    def run(self, *command: str | Path) -> None:
        # The log is also the lock. A step that outlives us thus holds it, and no second build runs into its files.
        start = self._log.stat().st_size
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        log, folder = self._descriptor, self._log.parent
        if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder, env=env):
            cause = _cause(self._log.read_bytes()[start:].decode(errors="replace"))
            raise InstallError(f"installing failed ({cause}); check the network and try again, or read {self._log}.")

    def install(self, python: Path, lock: str, *options: str | Path) -> None:
        """With uv if it is there. Pip, which may know of a mirror that uv does not, is the second try."""
        options = ("--no-deps", "--requirement", SOURCE / "requirements" / f"{lock}.txt", *options)
        if uv := shutil.which("uv"):
            try:
                return self.run(Path(uv).absolute(), "pip", "install", "--python", python, *options)
            except InstallError:
                _say("uv failed; trying pip")
                options = (*options, "--ignore-installed", "--upgrade")
        quick = ("--no-compile", "--no-user", "--no-input", "--disable-pip-version-check", "--retries", "2")
        return self.run(*self._pip(python), "install", *quick, *options)

    def _pip(self, python: Path) -> list[str | Path]:
        """The system's pip can fill an environment from outside, which saves the seconds that ensurepip takes."""
        try:
            self.run(python.resolve(), "-I", "-c", "import pip; assert pip.__version__ >= '22.3'")
            return [python.resolve(), "-I", "-m", "pip", "--python", python]
        except InstallError:
            try:
                self.run(python, "-I", "-m", "ensurepip")
            except InstallError as error:
                advice = "install uv, or your system's package for pip (python3-pip on Debian)"
                raise InstallError(f"{python.resolve()} has no pip; {advice}. See {self._log}.") from error
            return [python, "-I", "-m", "pip"]


def _cause(output: str) -> str:
    """The last line of an installer's output that names an error, without any password in a mirror's address."""
    lines = [line.strip() for line in output.splitlines() if line.strip()] or ["no output"]
    cause = next((line for line in reversed(lines) if line.lower().startswith("error")), lines[-1])
    return re.sub(r"//[^/@\s]+@", "//", cause)[:MAX_CAUSE_CHARS]


def _site_packages(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))


def _remove_superseded(folder: Path, kind: str) -> None:
    built = sorted((mark.stat().st_mtime, mark.parent) for mark in folder.glob(f"{kind}-*/{READY}"))
    for (_, environment), (superseded, _) in pairwise(built):
        if time.time() - superseded > SUPERSEDED_SECONDS:
            (environment / READY).unlink()
            shutil.rmtree(environment, ignore_errors=True)
            environment.with_suffix(".log").unlink(missing_ok=True)


def _say(message: str) -> None:
    with suppress(OSError):  # an install goes on after its client has left
        print(f"history-mcp: {message}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1]))
    except InstallError as failure:
        _say(str(failure))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
