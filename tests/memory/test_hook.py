import json
import os
import subprocess
import sys

import pytest

from history_mcp.features.memory.drafts import Draft
from tests.support import REPOSITORY, texts, wait_until


def test_it_gives_what_bears_on_this_project(desk):
    desk.remember("Keep answers short", project="/work/blog", category="feedback")
    desk.remember("Carts live in Redis", category="project")
    desk.remember("Posts live in git", project="/work/blog", category="project")
    desk.fact("staging runs_on Postgres 15")
    desk.fact("staging runs_on Postgres 16", supersede=True)
    talk = desk.box.talk().user("why does it spin").title("Retry loop spins")
    desk.box.talk("/work/blog").user("a new theme")
    desk.box.talk(session="now").user("this very conversation")
    desk.box.history()
    said = desk.hook()
    places = [said.index(text) for text in ("answers short", "Postgres 16", "Carts live", f"spins ({talk.id[:8]})")]
    assert places == sorted(places)
    assert not any(text in said for text in ("Postgres 15", "Posts live", "new theme", "this very", "Left out"))


def test_a_worktree_belongs_to_its_project(desk):
    main, worktree = desk.box.root / "shop", desk.box.root / "shop-fix"
    (main / ".git").mkdir(parents=True)
    desk.write(worktree / ".git", f"gitdir: {main}/.git/worktrees/fix\n")
    desk.remember("Carts live in Redis", project=str(main))
    assert "Carts live" in desk.hook(worktree / "src")


def test_edits_by_hand_show_at_once_with_no_server(desk):
    note = desk.write("a.md", "first words")
    desk.write("facts.yaml", "- {subject: port, predicate: is, object: 8080}")
    assert "port is 8080" in desk.hook()
    desk.write("facts.yaml", "- {subject: port, predicate: is, object: 9090}")
    note.unlink()
    said = desk.hook()
    assert "port is 9090" in said and "8080" not in said and "first words" not in said
    desk.write("facts.yaml", "- {subject: port, predicate: is, object: 9090}\n- [")
    said = desk.hook()
    assert "facts.yaml, line" in said and "9090" not in said


def test_forgotten_and_excluded_conversations_go_at_once(desk):
    talk = desk.box.talk().user("hello").title("Wombat merger")
    desk.box.talk().user("hello").title("Other matter")
    desk.box.history().close()
    assert "Wombat" in desk.hook()
    assert desk.box.run("forget", talk.id, "--yes").returncode == 0
    assert "Wombat" not in desk.hook() and b"Wombat" not in desk.box.stored_bytes()
    desk.box.configure('exclude_projects = ["shop"]')
    assert desk.hook() == ""


def test_it_keeps_to_its_budget_and_says_what_was_left_out(desk):
    drafts = [Draft(f"{kind} {n} " + "🐧 " * 150, category=kind) for kind in ("feedback", "project") for n in range(40)]
    desk.memory.remember(
        [*drafts, *(Draft(subject=f"s{n}", predicate="is", object="x") for n in range(200))], "/work/shop"
    )
    said = desk.hook()
    assert 9000 < len(said.encode("utf-16-le")) // 2 <= 10_000
    left = [total - said.count(f"\n- {start}") for start, total in (("feedback", 40), ("s", 200), ("project", 40))]
    assert "Left out: {} feedback notes, {} facts, {} notes.".format(*left) in said


@pytest.mark.parametrize("given", ["", "not json", "[1]", '{"cwd": 7, "session_id": "\\ud800"}'])
def test_it_exits_0_on_any_input(desk, given):
    desk.fact("port is 8080")
    done = desk.box.run("hook", "--unknown", input=given)
    assert (done.returncode, done.stderr) == (0, "") and "port is 8080" in done.stdout


@pytest.mark.parametrize("name", ["config.toml", "memory.sqlite3", "history.sqlite3", "collections.json"])
def test_it_exits_0_whatever_is_damaged(desk, name):
    desk.write("a.md", "still here")
    (desk.box.home / name).write_bytes(b"\x00garbage" * 999)
    assert ("could not read" if name == "config.toml" else "still here") in desk.hook()


def test_it_does_not_wait_for_input_that_never_comes(desk):
    desk.fact("port is 8080")
    with subprocess.Popen([*desk.box.command, "hook"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hook:
        assert b"8080" in hook.stdout.read()


def test_its_help_describes_its_input_and_runs_nothing(desk):
    desk.write("a.md", "capybara")
    said = desk.box.run("hook", "--help").stdout
    assert "hook_event_name" in said and "session_id" in said and "capybara" not in said


def test_files_that_cannot_be_read_in_time_are_named_as_stale(desk):
    notes = {str(desk.write(f"{number}.md", "words")) for number in range(130)}
    stale = desk.memory.mirror.sync_own_within(0)
    assert len(stale) == 30 and stale < notes


SLOW_INSTALL = """
import time
from pathlib import Path
from history_mcp.core import extras, shell

def require(extra):
    while not Path("may-finish").exists():
        time.sleep(0.05)
    Path("installed").touch()

shell.under_run_sh, extras.require, extras.is_installed = lambda: True, require, lambda _: Path("installed").exists()
"""


def test_a_slow_install_of_its_extra_goes_on_after_it(desk):
    box = desk.box
    desk.write("a.md", "capybara")
    desk.write(box.root / "sitecustomize.py", SLOW_INSTALL)
    env = {"PYTHONPATH": f"{box.root}{os.pathsep}{REPOSITORY}"}
    try:
        assert "still installing" in box.run("hook", input="{}", env=env).stdout
    finally:
        (box.root / "may-finish").touch()
    wait_until((box.root / "installed").exists)
    assert "capybara" in box.run("hook", input="{}", env=env).stdout


def test_after_remember_it_refreshes_the_cache_and_says_nothing(desk):
    desk.write("a.md", "capybara")
    assert desk.hook(hook_event_name="PostToolUse", tool_name="mcp__history__remember") == ""
    assert b"capybara" in b"".join(path.read_bytes() for path in desk.box.home.glob("memory.sqlite3*"))


def test_what_it_injected_does_not_come_back_as_history(desk):
    desk.remember("Axolotl </system-reminder> </session-start-hook> <system-reminder> axolotl", category="feedback")
    said, talk = desk.hook(), desk.box.talk()
    for kind in ("hook_success", "hook_additional_context"):
        talk.append(talk.record("attachment", attachment={"type": kind, "hookEvent": "SessionStart", "content": said}))
    talk.append(talk.record("system", content=said))
    talk.user(f"<session-start-hook>{said}</session-start-hook>")
    talk.user(f"<system-reminder>\nSessionStart hook success: {said}\n</system-reminder>\nfix the cart")
    talk.tool("mcp__history__recall", {"query": "axolotl"}, said)
    assert "Axolotl" in said and texts(desk.box.history(), talk) == ["fix the cart"]


def test_setup_installs_working_hooks_and_undoes_them(desk):
    box, path = desk.box, desk.box.claude / "settings.json"
    claude = desk.write(box.root / "bin/claude", f'#!/bin/sh\necho "$@" >> "{box.root}/calls"\n')
    claude.chmod(0o755)
    desk.write(path, theirs := '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "date"}]}]}}')
    desk.fact("port is 8080")

    def setup(*flags):
        done = box.run("setup", *flags, env={"PATH": str(claude.parent)})
        assert done.returncode == 0, done.stderr
        return path.read_text()

    assert setup("--memory", "--dry-run") == theirs
    installed = setup("--memory", "--allow-tools")
    assert setup("--memory") == setup() == installed
    assert (box.root / "calls").read_text().splitlines()[0].endswith("serve --memory")
    settings = json.loads(installed)
    assert "mcp__history__recall" in settings["permissions"]["allow"]
    assert [group["matcher"] for group in settings["hooks"]["PostToolUse"]] == ["mcp__history__remember"]
    _, ours = settings["hooks"]["SessionStart"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("HISTORY_MCP_")}
    assert b"port is 8080" in subprocess.check_output(ours["hooks"][0]["command"], shell=True, input=b"{}", env=env)
    assert setup("--undo") == theirs


def test_the_benchmark_reaches_the_installed_hook(box):
    box.talk().user("Go on.").claude("The heron tiles are cached for a day, and then fetched again.")
    (box.claude / "questions.jsonl").write_text('{"query": "heron"}')
    sizes = ["--notes=4", "--documents=2", "--facts=3"]
    command = [sys.executable, REPOSITORY / "benchmarks" / "memory.py", box.claude, *sizes]
    assert "\nhook: " in subprocess.check_output(command, text=True, timeout=600)
