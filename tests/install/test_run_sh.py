"""run.sh with real pip and uv, on a copy whose locks hold tiny local packages and whose program only reports."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests import needs
from tests.support import REPOSITORY, wait_until

REPORT = """
import json, os, subprocess, sys
import dependency
from history_mcp.core import extras

notice = None
if "--pool" in sys.argv:
    sys.stdin.readline()
    for _ in range(2):
        try:
            extras.require("pool")
        except extras.MissingExtraError as error:
            notice = str(error)
child = "import history_mcp, importlib.util as u; print(history_mcp.__file__, bool(u.find_spec('psycopg')))"
print(json.dumps({
    "arguments": sys.argv[1:], "pid": os.getpid(), "prefix": sys.prefix, "stdin": sys.stdin.read(),
    "cwd": os.getcwd(), "index": os.environ["HISTORY_MCP_DEFAULT_INDEX"], "version": dependency.VERSION,
    "pool": extras.is_installed("pool"), "notice": notice,
    "child": subprocess.check_output([sys.executable, "-P", "-c", child], text=True).strip(),
}))
"""


class Clone:
    def __init__(self, root):
        self.source, self.wheels, self.programs = root / "my 100% clone", root / "wheels", root / "programs"
        self.script = self.source / "run.sh"
        modules = (f"history_mcp/core/{name}.py" for name in ("errors", "extras", "environment", "shell"))
        for name in ("run.sh", *modules):
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, self.source / name)
        (self.source / "history_mcp/__init__.py").touch()
        (self.source / "history_mcp/core/settings.py").write_text("APP_NAME = 'history-mcp'")  # without its packages
        (self.source / "history_mcp/__main__.py").write_text(REPORT)
        for folder in (self.wheels, self.programs, self.source / "requirements"):
            folder.mkdir()
        for name in ("cat", "cksum", "readlink"):
            (self.programs / name).symlink_to(needs.program(name))
        (self.programs / "python3").symlink_to(Path(sys.executable).resolve())
        self.lock("base", "dependency", 1)
        self.lock("pool", "psycopg", 1)
        self.env = {"PATH": str(self.programs), "HOME": str(root), "PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}
        self.env |= dict.fromkeys(("PIP_FIND_LINKS", "UV_FIND_LINKS"), str(self.wheels))

    def with_uv(self):
        (self.programs / "uv").symlink_to(find_uv_bin())
        return self

    def program(self, name, script):
        (self.programs / name).unlink(missing_ok=True)
        (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / name).chmod(0o755)

    def lock(self, lock, name, version):
        (self.source / "requirements" / f"{lock}.txt").write_text(f"{name}=={version}\n")
        with zipfile.ZipFile(self.wheels / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            about = f"{name}-{version}.dist-info"
            wheel.writestr(f"{name}.py", f"VERSION = {version}")
            wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{about}/RECORD", f"{name}.py,,\n")

    def start(self, *arguments, script=None, env=None, **options):
        """With a command, unless `()` is given: a first `serve` goes through the standby, which has its own tests."""
        arguments = [word for word in arguments or ["report"] if word != ()]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [script or self.script, *arguments]
        return subprocess.Popen(command, env=self.env | (env or {}), text=True, **pipes, **options)

    def run(self, *arguments, **options):
        return report(self.start(*arguments, **options))


def report(process):
    out, errors = process.communicate("first line\nsecond line\n", timeout=120)
    assert process.returncode == 0, errors
    return json.loads(out) | {"stderr": errors}


def failure(process):
    out, errors = process.communicate(timeout=120)
    assert (process.returncode, out) == (2, "")
    assert "Traceback" not in errors
    return errors.splitlines()[-1]


@pytest.fixture
def clone(box):
    return Clone(box.root.resolve())


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_first_start_leaves_stdin_and_stdout_alone_and_ends_in_exec(clone, installer):
    process = (clone.with_uv() if installer == "uv" else clone).start()
    seen = report(process)
    assert (seen["arguments"], seen["pid"], seen["stdin"]) == (["report"], process.pid, "first line\nsecond line\n")
    assert seen["index"] == str(clone.source / "index")
    assert seen["child"] == f"{clone.source}/history_mcp/__init__.py False"
    assert next(Path(seen["prefix"]).rglob("dependency-1.dist-info/INSTALLER")).read_text().strip() == installer

    seen = clone.run("--pool")
    assert (seen["pool"], seen["notice"]) == (True, None)
    assert seen["child"].endswith("True")
    seen = report(process := clone.start(()))
    assert (seen["arguments"], seen["pid"], seen["pool"]) == (["serve"], process.pid, True)


def test_a_built_environment_needs_no_installer_python_or_home(clone, box):
    clone.with_uv().run()
    shutil.rmtree(clone.wheels)
    (clone.programs / "uv").unlink()
    (clone.programs / "python3").unlink()
    seen = clone.run("search", "two words", "", env={"HOME": str(box.root / "elsewhere"), "PYTHONHOME": "/nowhere"})
    assert (seen["arguments"], seen["stderr"]) == (["search", "two words", ""], "")


def test_works_through_links_from_any_folder_and_after_a_move(clone, box):
    clone.with_uv().run()
    (project := box.root.resolve() / "project" / "bin").mkdir(parents=True)
    moved = clone.source.rename(clone.source.with_name("moved: here"))
    (project / "first").symlink_to(f"../../{moved.name}/run.sh")
    (box.root / "linked-bin").symlink_to(project)
    (box.root / "second").symlink_to("linked-bin/first")
    seen = clone.run(script="../second", cwd=project.parent, env={"CDPATH": str(box.root)})
    assert (seen["cwd"], seen["index"], seen["stderr"]) == (str(project.parent), str(moved / "index"), "")
    assert seen["child"].startswith(str(moved))
    assert clone.run("run.sh", script="/bin/sh", cwd=moved)["index"] == str(moved / "index")


def test_neither_the_folder_nor_pythonpath_shadows_an_import(clone, box):
    (project := box.root / "project").mkdir()
    for name in ("json", "dependency", "history_mcp", "sqlite3", "venv", "pip"):
        (project / f"{name}.py").write_text("raise SystemExit('shadowed')")
    assert clone.run(cwd=project, env={"PYTHONPATH": f".:{project}"})["version"] == 1


def test_several_starts_at_once_install_once(clone):
    clone.with_uv()
    reports = [report(process) for process in [clone.start() for _ in range(5)]]
    assert sum("installing" in seen["stderr"] for seen in reports) == 1


def test_a_killed_install_is_begun_again(clone, box):
    clone.program("uv", f': > "{box.root}/began"; exec {needs.program("sleep")} 60')
    process = clone.start(start_new_session=True)
    wait_until((box.root / "began").exists)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    (clone.programs / "uv").unlink()
    assert clone.with_uv().run()["version"] == 1


def test_a_failed_install_is_one_line_and_can_be_tried_again(clone):
    (clone.wheels / "dependency-1-py3-none-any.whl").unlink()
    line = failure(clone.start())
    assert "No matching distribution found for dependency" in line
    assert "check the network" in line
    clone.lock("base", "dependency", 1)
    assert clone.with_uv().run()["version"] == 1


def test_pip_takes_over_when_uv_fails(clone):
    clone.program("uv", "exit 1")
    assert clone.run("--pool")["pool"]


def test_a_failed_extra_is_a_notice_and_is_not_tried_at_every_call(clone):
    (clone.wheels / "psycopg-1-py3-none-any.whl").unlink()
    seen = clone.with_uv().run("--pool")
    assert not seen["pool"]
    assert "The extra 'pool' is missing" in seen["notice"]
    assert seen["stderr"].count("installing the extra") == 1


def test_a_running_server_takes_up_an_extra_that_another_installed(clone):
    clone.with_uv().run()
    running = clone.start("--pool")
    clone.run("--pool")
    seen = report(running)
    assert (seen["pool"], seen["stderr"]) == (True, "")


def test_new_locks_get_a_new_environment_and_the_old_one_goes_weeks_later(clone):
    first = Path(clone.with_uv().run()["prefix"])
    clone.lock("base", "dependency", 2)
    seen = clone.run()
    assert seen["version"] == 2
    assert (first / "ready").exists()
    for days, environment in ((60, first), (30, Path(seen["prefix"]))):
        os.utime(environment / "ready", (time.time() - days * 86400,) * 2)
    clone.lock("base", "dependency", 3)
    clone.run()
    assert not first.exists()
    assert Path(seen["prefix"]).exists()


def test_an_environment_whose_python_is_gone_is_built_again(clone):
    python = Path(clone.with_uv().run()["prefix"], "bin", "python")
    python.unlink()
    python.symlink_to("/nowhere/python")
    assert "installing" in clone.run()["stderr"]


def test_finds_a_newer_python_behind_an_old_python3(clone):
    clone.with_uv()
    (clone.programs / "python3").rename(clone.programs / "python3.12")
    clone.program("python3", "exit 1")
    assert clone.run()["version"] == 1


def with_changes(change):
    """A script that is this Python, after a line of code has changed what its `-c` learns about it."""
    code = f"import sqlite3, sys, sysconfig; {change}; sys.argv = sys.argv[3:]; exec(sys.argv[0])"
    return f"exec '{Path(sys.executable).resolve()}' -c '{code}' \"$@\""


OLD_SQLITE = "sqlite3.sqlite_version_info = (3, 34, 1); sqlite3.sqlite_version = str(3.34)"


@pytest.mark.parametrize(
    "flaw",
    [
        OLD_SQLITE,
        "sys.version_info = (3, 15, 0)",
        "sys.implementation.name = str()",
        "sysconfig.get_config_var = lambda name: 1",
    ],
    ids=["old SQLite", "too new", "not CPython", "free-threaded"],
)
def test_passes_over_a_python_that_cannot_run_it_or_would_need_a_compiler(clone, box, flaw):
    (later := box.root / "later").mkdir()
    (clone.with_uv().programs / "python3").rename(later / "python3")
    clone.program("python3", with_changes(f"{flaw}; sys._base_executable = str()"))
    assert clone.run(env={"PATH": f"{clone.programs}:{later}"})["version"] == 1


def test_a_python_without_wheels_is_the_last_resort(clone):
    clone.program("python3", with_changes("sys.version_info = (3, 15, 0)"))
    assert clone.run()["version"] == 1


def test_says_what_to_install_when_sqlite_is_too_old(clone):
    clone.program("python3", with_changes(OLD_SQLITE))
    assert "SQLite 3.34, and 3.35 is needed; install uv" in failure(clone.start())


def test_a_clone_made_with_autocrlf_starts(clone, box):
    shutil.copy(REPOSITORY / ".gitattributes", clone.source)
    git = [needs.program("git"), "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "core.autocrlf=true"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"], ["clone", ".", box.root / "second"]):
        subprocess.run([*git, *arguments], cwd=clone.source, check=True, capture_output=True)
    assert clone.with_uv().run(script=box.root / "second" / "run.sh")["version"] == 1


def test_says_so_when_there_is_no_python(clone):
    clone.program("python3", "exit 1")
    assert "no Python 3.11 or newer" in failure(clone.start())


def test_run_dir_keeps_the_environment_and_index_out_of_the_clone(clone, box):
    data = box.root.resolve() / "plugin data" / "history"
    seen = clone.with_uv().run(env={"HISTORY_MCP_RUN_DIR": str(data)})
    assert (Path(seen["prefix"]).parent, seen["index"]) == (data / ".venv", str(data / "index"))
    assert not (clone.source / ".venv").exists()
    assert data.stat().st_mode & 0o777 == 0o700

    (box.root / "file").touch()
    assert "HISTORY_MCP_RUN_DIR" in failure(clone.start(env={"HISTORY_MCP_RUN_DIR": str(box.root / "file")}))


def test_under_git_bash_it_names_the_command_that_installs_on_windows():
    done = subprocess.run(
        [REPOSITORY / "run.sh"], env=os.environ | {"MSYSTEM": "MINGW64"}, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (2, "") and "py -m pip install ." in done.stderr
