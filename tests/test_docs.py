"""The manual's examples run, its links lead somewhere, and nothing is left out of it."""

import os
import re
import subprocess
import sys
import tomllib

import click
import pytest

import history_mcp
from history_mcp.app import find_features, read_settings
from history_mcp.cli import group
from history_mcp.core.settings import SETTING_NAMES
from history_mcp.features.memory import options as memory_options
from history_mcp.http.settings import RemoteSettings
from tests.support import REPOSITORY

PAGES = {
    path: path.read_text("utf-8")
    for pattern in ("README.md", "CHANGELOG.md", "benchmarks/README.md", "docs/*.md")
    for path in sorted(REPOSITORY.glob(pattern))
}
README = PAGES[REPOSITORY / "README.md"]
MANUAL = "\n".join(PAGES.values())
TABLES = {name: shape for feature in find_features() for name, shape in feature.table_shapes().items()}
TABLES["remote"] = RemoteSettings


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def shell(script, **env):
    return subprocess.run(
        ["sh", "-ec", script], cwd=REPOSITORY, env=os.environ | env, capture_output=True, text=True, timeout=280
    )


def test_the_readmes_first_command_searches(box):
    search, run_tests = blocks(README, "sh")[0].splitlines()
    done = shell(f"./run.sh index && {search}", CLAUDE_CONFIG_DIR="fixtures/demo")
    assert "1. 6513270e" in done.stdout, done.stderr
    assert run_tests.split("#")[0].strip() in (REPOSITORY / ".ci" / "run").read_text().splitlines()


def test_the_readmes_session_prints_what_it_shows(box):
    """An ellipsis stands for anything."""
    (session,) = blocks(README, "console")
    lines = session.splitlines()
    done = shell("\n".join(line[2:] for line in lines if line.startswith("$ ")), TMPDIR=str(box.root))
    shown = "\n".join(line for line in lines if not line.startswith("$ "))
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(".*".join(map(re.escape, shown.split("…"))), done.stdout, re.DOTALL), done.stdout


def test_the_librarys_example_runs(monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(REPOSITORY / "fixtures" / "demo"))
    (example,) = blocks(PAGES[REPOSITORY / "docs" / "reference.md"], "python")
    printed = subprocess.check_output([sys.executable, "-c", example], text=True)
    assert printed.startswith("6513270e Retry loop")
    assert printed.endswith("prompts in /home/demo/infra\n")


def test_every_example_of_settings_loads(box):
    examples = [text for text in blocks(MANUAL, "toml") if "mcp_servers" not in text]
    assert len(examples) > 5
    for example in examples:
        box.configure(example)
        for name in set(TABLES) & set(tomllib.loads(example)):
            read_settings().section(name, TABLES[name])
        assert memory_options.load_options(read_settings()).notes.is_absolute()


def commands():
    for name in group.group.list_commands(None):
        command = group.group.get_command(None, name)
        yield name, command
        yield from ((f"{name} {inner}", each) for inner, each in getattr(command, "commands", {}).items())


def test_every_command_and_flag_is_documented():
    missing = [name for name, _ in commands() if not re.search(rf"(`|history-mcp |run\.sh ){name}\b", MANUAL)]
    for name, command in commands():
        options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
        flags = [max(option.opts, key=len) for option in options]
        missing += [f"{name} {flag}" for flag in flags if not re.search(rf"{flag}(?![\w-])", MANUAL)]
    assert missing == []


def test_every_setting_is_documented():
    page = PAGES[REPOSITORY / "docs" / "reference.md"]
    assert [name for name in (*SETTING_NAMES, *(f"[{name}]" for name in TABLES)) if f"`{name}`" not in page] == []
    assert set(TABLES) == set(read_settings().known_tables)
    keys = [(name, key) for name in TABLES for key in TABLES[name].model_fields]
    assert [(name, key) for name, key in keys if not re.search(rf"`{key}`|^{key} =", MANUAL, re.MULTILINE)] == []


def test_the_whole_library_is_documented():
    page = PAGES[REPOSITORY / "docs" / "reference.md"]
    methods = [name for name in dir(history_mcp.History) if not name.startswith("_")]
    assert [name for name in [*history_mcp.__all__, *methods] if f"`{name}" not in page] == []
    assert all(getattr(history_mcp, name).__doc__ for name in history_mcp.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / name).resolve() if name else page
        headings = re.findall(r"^#+ (.+)", PAGES.get(target, ""), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(f"{name}#{anchor}")
    assert broken == []
    assert page == REPOSITORY / "README.md" or f"({page.relative_to(REPOSITORY).as_posix()})" in README


def test_the_architecture_page_names_real_files():
    paths = re.findall(r"`([\w/-]+/(?:[\w-]+\.\w+)?)`", PAGES[REPOSITORY / "docs/architecture.md"])
    folders = (REPOSITORY, REPOSITORY / "history_mcp")
    assert len(paths) > 40 and [path for path in paths if not any((each / path).exists() for each in folders)] == []
