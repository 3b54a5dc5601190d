"""What is particular to Windows: its paths, permissions, batch files and shells."""

import json
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import win32security

from history_mcp.app import read_settings
from history_mcp.core.files import write_file
from history_mcp.core.shell import command_line
from history_mcp.install import hooks
from history_mcp.install.settings_file import SettingsFile
from history_mcp.sources.files import open_regular
from tests.support import found

SCRIPT = Path(sys.executable).with_name("history-mcp.exe")
EVERYBODY = {"S-1-1-0", "S-1-5-11", "S-1-5-32-545"}  # Everyone, Authenticated Users and Users


@pytest.fixture
def claude(box, monkeypatch):
    """A batch file like the one that npm makes. Call this for the folder and the arguments of its last start."""
    (folder := box.root / "npm programs").mkdir()
    (folder / "claude.py").write_text(
        "import json, os, pathlib, sys\n"
        "pathlib.Path(__file__).with_name('call').write_text(json.dumps([os.getcwd(), *sys.argv[1:]]))\n"
        "sys.exit(7 if '--resume' in sys.argv else 0)\n"
    )
    (folder / "claude.cmd").write_text(f'@"{sys.executable}" "%~dp0claude.py" %*\n')
    monkeypatch.setenv("PATH", f"{folder};{os.environ['PATH']}")
    return lambda: json.loads((folder / "call").read_text())


def readers_of(path):
    described = win32security.GetFileSecurity(str(path), win32security.DACL_SECURITY_INFORMATION)
    rules = described.GetSecurityDescriptorDacl()
    return {win32security.ConvertSidToStringSid(rules.GetAce(number)[2]) for number in range(rules.GetAceCount())}


def test_setup_registers_the_installed_command_through_a_batch_file(box, claude):
    talk = box.talk(r"C:\work\shop").user("Why does the retry loop spin?").title("Retry loop spins")
    (box.claude / "settings.json").write_text(json.dumps({"enabledPlugins": {"history-mcp@history-mcp": True}}))
    box.command, home = [str(SCRIPT)], box.root / "José (R&D)"
    done = box.run("setup", "--allow-tools", "--home", home)
    assert done.returncode == 0 and f"1. {talk.id[:8]}" in done.stdout, done.stderr
    assert claude()[-3:] == ["--", str(SCRIPT), "serve"] and f"HISTORY_MCP_HOME={home}" in claude()
    assert "service install" not in done.stdout and "plugin does not run on Windows" in box.run("doctor").stdout

    entry = {"history": {"command": str(SCRIPT), "args": ["serve"]}}
    (box.claude / ".claude.json").write_text(json.dumps({"mcpServers": entry}))
    assert box.run("setup", "--undo").returncode == 0
    assert claude()[1:] == ["mcp", "remove", "--scope", "user", "history"]


def test_resume_runs_the_agent_in_its_folder_and_passes_on_its_status(box, claude):
    (project := box.root / "Café shop").mkdir()
    talk = box.talk(str(project), folder="shop").user("heron")
    assert box.run("resume", talk.id, "--", "fix it & go").returncode == 7
    assert claude() == [str(project), "--resume", talk.id, "fix it & go"]

    printed = box.run("resume", talk.id, "--print", env={"PROMPT": "$P$G"}).stdout.strip()
    assert subprocess.run(printed, shell=True).returncode == 7
    assert claude() == [str(project), "--resume", talk.id]
    assert box.run("resume", talk.id, "--print", env={"PROMPT": ""}).stdout.startswith(f"cd -LiteralPath '{project}';")


def test_cmd_passes_on_what_we_quote_for_it():
    words = ["two words", "a&b|c", "C:\\ends in\\", "(x)^y", "é"]
    line = command_line([sys.executable, "-c", "import json,sys;print(json.dumps(sys.argv[1:]))", *words], shell="cmd")
    assert json.loads(subprocess.run(line, shell=True, capture_output=True).stdout) == words


@pytest.mark.parametrize(
    "pattern",
    [r"C:\Users\José\Private", "c:/users/JOSÉ/private/", r"~\Private", r"%USERPROFILE%\Private", "/c/Users/José/Priv*"],
)
def test_a_project_is_excluded_in_any_spelling(box, monkeypatch, pattern):
    monkeypatch.setenv("USERPROFILE", r"C:\Users\José")
    box.talk(r"c:\Users\José\private\diary").user("hushwordq heron")
    kept = box.talk(r"C:\Users\José\shop").user("heron")
    box.configure(f"exclude_projects = ['{pattern}']")
    assert found(box.history(), "heron") == [kept.id] and b"hushwordq" not in box.stored_bytes()


def test_filters_take_any_spelling(box):
    shop = box.talk(r"C:\Work\Shop").user("heron").tool("Edit", {"file_path": r"C:\Work\Shop\src\Cart.py"}, "Done")
    box.talk(r"D:\Work\Blog").user("heron")
    history = box.history()
    for project in (r"c:\work\shop", "C:/Work/Shop/", r"work\SHOP", "shop"):
        assert found(history, "heron", project=project) == [shop.id]
    for file in (r"src\Cart.py", "src/cart.py", r"c:\work\shop\src\cart.py"):
        assert found(history, "heron", file=file) == [shop.id]


def test_a_root_in_another_spelling_is_the_same_history(box, monkeypatch):
    talk = box.talk().user("heron")
    box.history().close()
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", box.claude.as_posix().swapcase())
    talk.user("stork")
    conversation = (history := box.history()).conversation(talk.id)
    assert (conversation.message_count, conversation.archived, history.status().files) == (2, False, 1)


@pytest.mark.parametrize("was_there", [False, True])
def test_the_store_and_a_backup_are_private(box, was_there):
    box.talk().user("heron")
    (shared := box.root / "shared").mkdir()
    for_all = win32security.ConvertStringSecurityDescriptorToSecurityDescriptor("D:(A;OICI;FA;;;WD)", 1)
    win32security.SetFileSecurity(str(shared), win32security.DACL_SECURITY_INFORMATION, for_all)
    home, index, backup = shared / "home", shared / "index", shared / "backup.sqlite3"
    if was_there:
        home.mkdir()
        assert readers_of(home) & EVERYBODY
    assert box.run("backup", backup, "--home", home, "--index", index).returncode == 0
    assert [path for path in (shared, home, index, backup) if readers_of(path) & EVERYBODY] == [shared]


def test_a_transcript_that_we_have_open_can_be_written_renamed_and_deleted(box):
    talk = box.talk().user("heron")
    with open_regular(talk.path) as file:
        talk.user("stork")
        talk.path.rename(moved := talk.path.with_suffix(".old"))
        moved.unlink()
        assert b"stork" in file.read()


def test_a_file_that_another_has_open_is_replaced_when_it_lets_go_and_is_never_lost(box):
    (path := box.root / "note.md").write_text("old")
    with path.open(), pytest.raises(PermissionError):
        write_file(path, b"new")
    assert [each.read_text() for each in box.root.glob("*note*")] == ["old"]
    threading.Timer(0.2, path.open().close).start()
    write_file(path, b"new")
    assert path.read_text() == "new"


def test_the_service_names_its_alternative(box):
    done = box.run("service", "install")
    assert done.returncode == 2 and f"Task Scheduler run `{SCRIPT} watch`" in done.stderr


def test_setup_offers_no_download_that_the_package_cannot_make(box):
    said = box.run("setup", "--yes", env={"HISTORY_MCP_SEMANTIC": "auto"}).stdout
    assert "It downloads" not in said and "-m pip install '.[semantic]'` in the clone, and then" in said


@pytest.mark.parametrize("git_bash", ["", r"C:\Git\bin\bash.exe"])
def test_the_hook_is_written_for_the_shell_that_runs_it_and_is_found_again(box, monkeypatch, git_bash):
    monkeypatch.setenv("CLAUDE_CODE_GIT_BASH_PATH", git_bash)
    file = SettingsFile(box.claude / "settings.json")
    hooks.add_hooks(file, ["history"], hooks.hook_command(read_settings(home=r"C:\José's"), {}))
    [handler] = file.values["hooks"]["SessionStart"][0]["hooks"]
    if git_bash:
        assert {r"HISTORY_MCP_HOME=C:\José's", str(SCRIPT)} < set(shlex.split(handler["command"]))
    else:
        assert handler["shell"] == "powershell" and r"$env:HISTORY_MCP_HOME='C:\José''s';" in handler["command"]
    hooks.remove_hooks(file)
    assert not file.changed


def test_a_pipe_at_a_console_is_in_the_consoles_code_page(box):
    box.talk().user("The café’s 数据库 pelican")
    script = (
        "import ctypes, subprocess, sys; ctypes.windll.kernel32.SetConsoleOutputCP(850); "
        "subprocess.run(sys.argv[1:], stdout=sys.stdout, stderr=open('CONOUT$', 'w+b', buffering=0))"
    )
    command = [sys.executable, "-c", script, *box.command, "search", "pelican"]
    done = subprocess.run(command, input=b"", capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
    assert "The café's ??? pelican".encode("cp850") in done.stdout, done.stderr


def test_a_console_is_told_to_act_on_colour_codes_and_more_is_not_used(box, monkeypatch):
    talk = box.talk().user("heron")
    (box.root / "more.cmd").write_text(f'@echo paged>"{box.root / "paged"}"\n')
    monkeypatch.setenv("PATH", f"{box.root};{os.environ['PATH']}")
    monkeypatch.delenv("PAGER", raising=False)
    monkeypatch.delenv("TERM", raising=False)
    script = (
        "import os, subprocess, sys; from rich.console import detect_legacy_windows; "
        "keys, screen = open('CONIN$', 'rb', buffering=0), open('CONOUT$', 'wb', buffering=0); "
        "subprocess.run(sys.argv[1:], stdin=keys, stdout=screen, check=True); "
        "os.dup2(screen.fileno(), 1); assert not detect_legacy_windows()"
    )
    command = [sys.executable, "-c", script, *box.command, "show", talk.id]
    done = subprocess.run(command, input=b"", capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
    assert done.returncode == 0 and not (box.root / "paged").exists(), done.stderr


def test_a_note_is_saved_and_starts_a_conversation(box):
    assert (saved := box.run("remember", "-c", "feedback", "Déploys go through marlin")).returncode == 0, saved.stderr
    event = json.dumps({"hook_event_name": "SessionStart", "cwd": str(box.root)})
    assert "Déploys go through marlin" in box.run("recall", "marlin").stdout
    assert "Déploys go through marlin" in box.run("hook", input=event).stdout
