"""The command line when it is piped. Each run is a process of its own."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from history_mcp import __version__
from history_mcp.core.results import Progress
from history_mcp.indexer.lock import IndexLock, Note
from tests.support import wait_until

CONVERSATION = {"id", "title", "project", "branch", "started", "ended", "message_count", "last_prompt"}
CONVERSATION |= {"source", "automated", "commits", "pull_requests", "files_edited", "continues", "continued_in"}
CONVERSATION |= {"archived", "prompts_only"}
MESSAGE = {"number", "agent", "role", "tool", "time", "text"}


@pytest.fixture
def talk(box):
    talk = box.talk().user("Why does the café's pelican build need --no-cache after rm -rf out?").title("Pelican build")
    talk.tool("Bash", {"command": "make pelican"}, "stale layer").claude("The layer is stale.")
    talk.subagent().user("Look.").claude("The gecko did it.")
    box.history().close()
    return talk


def hits(done):
    return re.findall(r"^\d+\. (\S+)", done.stdout, re.MULTILINE)


def test_search_is_plain_and_exits_as_grep_does(box, talk):
    found = box.run("search", "pelican", "--explain")
    assert (found.returncode, hits(found), found.stderr) == (0, [talk.id[:8]], "")
    assert "\x1b" not in found.stdout and "**" not in found.stdout and "= keywords" in found.stdout
    missed = box.run("search", "gecko", "--no-assistant")
    assert (missed.returncode, missed.stdout) == (1, "") and "--assistant" in missed.stderr


@pytest.mark.parametrize("words", [["--no-cache"], ["rm", "-rf", "-n", "3"], ["-n3", "--", "--json", "pelican"]])
def test_words_that_look_like_options_can_be_searched_for(box, talk, words):
    assert hits(box.run("search", *words)) == [talk.id[:8]]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["serach"], "did you mean search?"),
        (["search", "x", "--limt", "3"], "did you mean --limit?"),
        (["search", "pelican", "--frobnicate"], "no option --frobnicate"),
        (["search", "x", "--since"], "--since"),
        (["search", "x", "--since", "03/04/2026"], "since"),
        (["recent", "--limit", "0"], "limit"),
        (["show", "ffffffffff"], "No conversation"),
        (["status", "--semantic", "often"], "auto"),
        (["serve", "--port", "80"], "--http"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(box, talk, arguments, expected):
    done = box.run(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1) and expected in done.stderr


def test_a_bad_config_is_one_line(box):
    box.configure("wacther = 'poll'")
    for command in ("status", "serve"):
        done = box.run(command)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "did you mean watcher?" in done.stderr


def test_json_shapes(box, talk):
    def record(*arguments):
        return json.loads(box.run(*arguments, "--json").stdout)

    search = record("search", "pelican", "--project", "shop", "--since=30d", "--sort", "newest", "--exclude", "zebra")
    verdict = {"strength", "total", "first", "last", "never_discussed", "missing", "corrections"}
    assert set(search) == verdict | {"query", "hits", "notices"}
    assert set(search["hits"][0]) == CONVERSATION | {"rank", "matches", "partial", "current", "later", "excerpts"}
    assert set(search["hits"][0]["excerpts"][0]) == MESSAGE | {"outcome", "undone", "follow_up", "command"}
    assert search["hits"][0]["id"] == talk.id
    shown = record("show", talk.id)
    assert set(shown) == CONVERSATION | {"subagents", "messages", "notices"}
    assert [each["role"] for each in shown["messages"]] == ["user", "call", "output", "assistant"]
    assert set(shown["subagents"][0]) == {"agent", "description", "started", "message_count"}
    recent = record("recent")
    assert set(recent) == {"total", "conversations", "notices"} and set(recent["conversations"][0]) == CONVERSATION
    (project,) = record("projects")["projects"]
    assert project == {"path": "/work/shop", "conversations": 1, "last_active": shown["ended"], "worktrees": []}
    status = record("status")
    assert (status["conversations"], status["roots"]) == (1, {str(box.projects): True})


def test_show_in_each_mode(box, talk):
    whole = box.run("show", talk.id[:8]).stdout
    assert "#2 Bash call: make pelican\n" in whole and "stale layer" not in whole and 'agent="a7c41e9"' in whole
    assert "#3 Bash output: stale layer" in box.run("show", talk.id, "--tools").stdout
    assert "#3 Bash output: stale layer" in box.run("show", talk.id, "--around", 2).stdout
    assert "#2 claude: The gecko" in box.run("show", talk.id, "--agent", "a7").stdout
    assert "stale layer" not in box.run("show", talk.id, "--outline").stdout
    assert box.run("show", talk.id, "--query", "zebra").returncode == 1


def test_reading_commands_catch_up_and_flags_beat_the_environment(box, tmp_path):
    box.talk().user("In the default root.")
    box.projects = tmp_path / "other"
    other = box.talk().user("In another root.")
    flags = ["--home", tmp_path / "home", "recent", "--root", box.projects, "--index", tmp_path / "index"]
    assert wait_until(lambda: hits(box.run(*flags))) == [other.id[:8]]
    assert not box.home.exists() and not box.index.exists()


def test_an_empty_history_says_so(box):
    done = box.run("search", "x")
    assert (done.returncode, done.stdout) == (1, "") and "No history yet" in done.stderr
    for command in ("recent", "projects"):
        done = box.run(command)
        assert (done.returncode, done.stderr) == (0, "") and "No history yet" in done.stdout and "doctor" in done.stdout


def test_a_piped_list_says_that_there_is_more(box):
    for topic in ("herons", "egrets", "storks"):
        box.talk().user(topic)
    done = box.run("recent", "-n", "2")
    assert (len(done.stdout.splitlines()), done.stderr) == (2, "3 conversations. Next page: --offset 2\n")
    assert box.run("recent").stderr == ""


def test_a_word_taken_for_query_and_not_for_an_option_is_named(box, talk):
    done = box.run("search", "pelican", "--stale")
    assert hits(done) == [talk.id[:8]] and "--stale is no option" in done.stderr


@pytest.mark.parametrize("words", [[], ["search"], ["service", "install"]])
def test_help_is_also_a_word(box, words):
    assert box.run("help", *words).stdout.startswith(" ".join(["Usage: history-mcp", *words, "[OPTIONS]"]))


def test_index_status_and_version(box, talk):
    assert "1 conversation" in box.run("index", "--rebuild").stdout
    assert re.search(r"^Conversations: +1$", box.run("status").stdout, re.MULTILINE)
    assert box.run("--version").stdout == f"history-mcp {__version__}\n"


def test_watch_indexes_until_it_is_stopped(box):
    with subprocess.Popen([*box.command, "watch"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline() == f"Watching {box.projects}. Ctrl-C stops.\n"
            box.talk().user("A late walrus.")
            history = box.history(refresh=False)
            wait_until(lambda: history.search("walrus").hits)
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0 and process.stderr.read() == ""
        finally:
            process.kill()


def test_a_closed_pipe_and_ctrl_c_are_quiet(box):
    talk = box.talk().user("word " * 200_000)
    box.history().close()
    for stop, status in ((lambda p: p.stdout.close(), 0), (lambda p: p.send_signal(signal.SIGINT), 130)):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        heed_interrupts = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
        with subprocess.Popen([*box.command, "show", talk.id], **pipes, **heed_interrupts) as process:
            process.stdout.read(2000)
            stop(process)
            assert (process.wait(30), process.stderr.read()) == (status, b"")


def test_a_locale_without_our_letters(box, talk):
    box.talk().user("数据库 pelican")
    box.history().close()
    latin = {"env": {"PYTHONIOENCODING": "latin-1"}, "encoding": "latin-1"}
    text = box.run("search", "pelican", **latin).stdout
    assert "café" in text and "??? pelican" in text
    assert "数据库 pelican" in str(json.loads(box.run("recent", "--json", **latin).stdout))
    unset = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "数据库" in box.run("search", "数据库", env=unset, encoding="utf-8").stdout


def test_a_piped_search_imports_nothing_heavy_that_it_can_do_without(box, talk):
    done = box.run("search", "pelican", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert hits(done) and "click" in loaded
    assert not loaded & {"mcp", "pydantic", "rich", "watchdog", "markdown_it", "onnxruntime", "asyncio"}


def test_completion_of_commands_options_and_ids(box, talk):
    script = box.run("completion", "bash").stdout
    assert subprocess.run(["bash", "-n"], input=script, text=True, check=False).returncode == 0

    def complete(*words):
        asking = {"COMP_WORDS": " ".join(["history-mcp", *words]), "COMP_CWORD": str(len(words))}
        done = box.run(env=asking | {"_HISTORY_MCP_COMPLETE": "bash_complete"})
        return [line.partition(",")[2] for line in done.stdout.splitlines()]

    assert complete("sea") == ["search"]
    assert complete("search", "pelican", "--sor") == ["--sort"]
    assert complete("search", "--sort", "n") == ["newest"]
    assert complete("show", talk.id[:2]) == [talk.id[:8]]


def test_help_lists_the_commands_within_80_columns(box):
    text = box.run("--help", env={"COLUMNS": "80"}).stdout
    assert all(f"\n  {name} " in text for name in ("search", "show", "serve", "index", "watch", "status", "export"))
    assert max(map(len, text.splitlines())) <= 80


def test_a_piped_command_finishes_the_build_unless_another_process_has_it(box):
    talks = [box.talk().user(f"the retry loop spins {number} times") for number in range(20)]
    impatient = "import history_mcp.cli as cli, history_mcp.views.console as c; c.SILENT_SECONDS = 0; cli.main()"
    box.command = [sys.executable, "-c", impatient]
    done = box.run("search", "retry", "--json")
    assert (len(json.loads(done.stdout)["hits"]), done.stderr) == (len(talks), "")

    with closing(IndexLock(box.history().status().index)) as lock:
        assert lock.acquire()
        lock.publish(Note(os.getpid(), progress=Progress("reading", 1, 4)))
        assert "still being built (25%" in box.run("search", "retry").stderr
