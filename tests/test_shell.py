"""Printed commands, and text files that people edit."""

import shlex
import site
import sys
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.core import shell
from history_mcp.core.encoding import decode_text
from tests.support import REPOSITORY


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("posix", r"""cd 'C:\José'"'"'s shop' && 'C:\my tools\claude' --resume '$5, 50%'"""),
        ("powershell", r"cd -LiteralPath 'C:\José''s shop'; if ($?) { & 'C:\my tools\claude' --resume '$5, 50%' }"),
        ("cmd", r'''cd /d "C:\José's shop" && "C:\my tools\claude" --resume "$5, 50"^%""'''),
    ],
)
def test_a_command_is_quoted_for_each_shell(name, line):
    arguments = [r"C:\my tools\claude", "--resume", "$5, 50%"]
    assert shell.command_line(arguments, folder=r"C:\José's shop", shell=name) == line


def test_powershell_gets_a_double_dash_in_quotes():
    assert shell.command_line(["claude", "--", "serve", "--memory"], shell="powershell") == "claude '--' serve --memory"


@given(st.lists(st.text(), min_size=1))
def test_a_posix_shell_gets_the_arguments_back(arguments):
    assert shlex.split(shell.command_line(arguments, shell="posix")) == arguments


def test_our_command_is_named_as_the_person_has_it(tmp_path, monkeypatch):
    (environment := tmp_path / "server-1").mkdir()
    (environment / "ready").touch()
    monkeypatch.setattr(sys, "prefix", str(environment))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PWD", str(REPOSITORY))
    assert shell.our_command("search", "two words") == "./run.sh search 'two words'"
    monkeypatch.setenv("PWD", str(tmp_path))
    assert shell.our_command("index") == shlex.join([str(REPOSITORY.resolve() / "run.sh"), "index"])
    Path(tmp_path, "history-mcp").symlink_to(REPOSITORY / "run.sh")
    assert shell.our_command("index") == "history-mcp index"


def test_the_script_of_a_user_install_is_found_from_the_clone(tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda name, scheme: str(tmp_path / scheme / name))
    monkeypatch.setattr(site, "ENABLE_USER_SITE", True)
    user = tmp_path / sysconfig.get_preferred_scheme("user")
    (user / "scripts").mkdir(parents=True)
    (script := user / "scripts/history-mcp").touch()
    assert shell.our_program() is None  # it may be another installation's, as pipx's
    (user / "purelib/history_mcp").mkdir(parents=True)
    assert shell.our_program() == script


@given(st.text(st.characters(exclude_characters="\r\ufeff\0", exclude_categories=["Cs"]), max_size=6))
def test_short_good_unicode_is_never_misread(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        assert decode_text(f"€5{text}".encode(encoding)) == f"€5{text}"
        assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["€5", "Müller", "it’s", "# coding: utf-8\nrésumé"])
def test_windows_1252_is_read(text):
    assert decode_text(text.encode("cp1252")) == text
