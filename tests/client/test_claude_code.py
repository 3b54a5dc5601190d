"""Inside the real Claude Code: our own copy from npm, cut off from every network, with a stand-in for its model."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.client.model import FILL, WHERE
from tests.offline import npm_program, offline
from tests.support import REPOSITORY

ENVIRONMENTS = Path(sys.prefix).parent  # there is no network to install another from
PLUGIN = "plugin_history-mcp_search"
RULE = "Never touch the walrus table."
QUESTION = "find when we discussed the pelican queue"


@pytest.fixture(scope="session")
def claude():
    return npm_program("@anthropic-ai/claude-code", "claude")


class Person:
    """Their commands get nothing of the environment that the tests run in."""

    def __init__(self, box, claude):
        self.box, self.project, programs = box, box.root.resolve() / "shop", box.root / "programs"
        for folder in (self.project, programs, box.claude):
            folder.mkdir()
        (programs / "claude").symlink_to(claude)
        self.env = {name: value for name, value in box.env.items() if name != "PYTHONPATH"} | {
            "PATH": f"{programs}:{os.defpath}",
            "TMPDIR": str(box.root),
            "HISTORY_MCP_RUN_DIR": str(ENVIRONMENTS.parent),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def run(self, *command, reply="Noted.", server="memory", turns=()):
        env = self.env | {"MODEL_REPLY": reply, "MODEL_SERVER": server, "MODEL_TURNS": json.dumps(turns)}
        beside_model = offline(sys.executable, Path(__file__).with_name("model.py"), *command)
        done = subprocess.run(beside_model, env=env, cwd=self.project, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        outcome = SimpleNamespace(**json.loads(done.stdout))
        assert outcome.status == 0, outcome.said + outcome.log
        return outcome

    def discuss(self):
        """The id of a conversation that is worth finding."""
        session = str(uuid.uuid4())
        prompt, reply = "The pelican queue stalls at night.", "Its consumer never acknowledges."
        self.run("claude", "-p", prompt, "--session-id", session, reply=reply)
        return session

    def ask(self, prompt, *flags, server="memory"):
        """What each tool said, and the requests that the model got."""
        outcome = self.run("claude", "-p", prompt, *flags, server=server)
        assert outcome.said.startswith("{"), outcome.said
        return json.loads(outcome.said), outcome.requests


@pytest.fixture
def person(box, claude):
    return Person(box, claude)


def assert_found(said, session):
    assert f"1. {session[:8]}" in said["search_conversations"]
    assert "never acknowledges" in said["get_conversation"]


def assert_a_rule_outlives_a_compaction(person, server, compacting_prompt):
    """The stand-in's summary is only "Noted.", so the rule can come from nowhere but the hook."""
    turns = ["Move the ledger.", RULE, WHERE, "Copy the rows.", compacting_prompt, "What is next?"]
    outcome = person.run("claude", "-p", server=server, turns=turns)
    sent = json.dumps(outcome.requests[-1])
    assert "has just been compacted" in sent and sent.count(RULE) == 1
    session = json.loads(outcome.said)[-1]["session_id"]
    stored = [message.text for message in person.box.history().messages(session)]
    assert not any("has just been compacted" in text for text in stored)


def test_current_is_right_after_continue_clear_and_compact(person):
    session = person.discuss()
    person.run(REPOSITORY / "run.sh", "setup", "--allow-tools", "--name", "memory")
    turns = [WHERE, "/clear", WHERE, "Good morning.", "/compact", WHERE]
    results = json.loads(person.run("claude", "-p", "--continue", turns=turns).said)
    continued, cleared, compacted = (results[at] for at in (0, 2, 5))
    assert continued["session_id"] == session != cleared["session_id"]
    for result in (continued, cleared, compacted):
        assert f"Id: {result['session_id']}" in json.loads(result["result"])["get_conversation"]


def test_the_hook_that_setup_adds_brings_an_instruction_back_after_an_automatic_compaction(person):
    person.run(REPOSITORY / "run.sh", "setup", "--allow-tools", "--compaction-hook", "--name", "memory")
    assert_a_rule_outlives_a_compaction(person, "memory", FILL)


def test_added_by_hand_it_finds_and_reads_an_exchange_and_setup_does_not_double_it(person):
    session = person.discuss()
    person.run("claude", "mcp", "add", "memory", REPOSITORY / "run.sh")
    assert "Connected" in person.run("claude", "mcp", "list").said
    said, requests = person.ask(QUESTION, "--allowedTools", "mcp__memory")
    assert_found(said, session)
    assert "not orders" in json.dumps(requests[-1])
    assert "mcp__memory__list_recent" not in [tool["name"] for tool in requests[-1]["tools"]]

    person.run(REPOSITORY / "run.sh", "setup", "--allow-tools")
    state = json.loads((person.box.claude / ".claude.json").read_text())
    assert (list(state["mcpServers"]), state["projects"][str(person.project)]["mcpServers"]) == (["memory"], {})
    assert_found(person.ask("/mcp__memory__search the pelican queue")[0], session)

    status = json.loads(person.run(REPOSITORY / "run.sh", "status", "--json").said)
    assert not status["skipped"]  # or this release of Claude Code writes records that we do not know


def test_a_continued_conversation_is_not_its_own_answer(person):
    session = person.discuss()
    person.run("claude", "-p", "Good morning.", "--session-id", asking := str(uuid.uuid4()))
    person.run("claude", "mcp", "add", "memory", REPOSITORY / "run.sh")
    said, _ = person.ask(QUESTION, "--continue", "--allowedTools", "mcp__memory")
    assert_found(said, session)
    assert all("only asks" in line for line in said["search_conversations"].splitlines() if asking[:8] in line)


def test_as_a_plugin_it_is_allowed_by_setup_and_leaves_the_clones_own_files_behind(person, box):
    clone = box.root / "clone"
    for name in (".claude-plugin", "plugin", "history_mcp", "requirements"):
        shutil.copytree(REPOSITORY / name, clone / name, symlinks=True)
    shutil.copy(REPOSITORY / "run.sh", clone)
    for folder in ("index", ".venv"):
        (clone / folder).mkdir()
        (clone / folder / "private").touch()
    session = person.discuss()
    assert "warning" not in person.run("claude", "plugin", "validate", clone).said
    person.run("claude", "plugin", "marketplace", "add", clone)
    person.run("claude", "plugin", "install", "history-mcp@history-mcp")
    (cached,) = box.claude.glob("plugins/cache/*/*/*")
    assert not list(cached.rglob("private"))
    assert "history-mcp" in person.run(cached / "run.sh", "--version").said

    (data := box.claude / "plugins/data/history-mcp-history-mcp").mkdir(parents=True, exist_ok=True)
    (data / ".venv").symlink_to(ENVIRONMENTS)
    person.run(clone / "run.sh", "setup", "--allow-tools")
    said, requests = person.ask(QUESTION, server=PLUGIN)
    assert_found(said, session)
    assert "history-mcp:search-history" in json.dumps(requests[0])
    assert_a_rule_outlives_a_compaction(person, PLUGIN, "/compact")


def test_a_deleted_conversation_is_resumed_from_the_archive_and_goes_on(person, box):
    session = person.discuss()
    person.run(REPOSITORY / "run.sh", "index")
    (transcript,) = box.projects.glob(f"*/{session}.jsonl")
    transcript.unlink()
    for prompt, reply in (("And by day?", "By day it is fine."), ("Thank you.", "Gladly.")):
        resumed = person.run(REPOSITORY / "run.sh", "resume", session[:8], "--", "-p", prompt, reply=reply)
        sent = json.dumps(resumed.requests[-1]["messages"])
        assert sent.count("stalls at night") == sent.count("never acknowledges") == sent.count("And by day?") == 1
    history = box.history()
    assert [message.text for message in history.messages(session)] == [
        "The pelican queue stalls at night.",
        "Its consumer never acknowledges.",
        "And by day?",
        "By day it is fine.",
        "Thank you.",
        "Gladly.",
    ]
    assert [listed.conversation.id for listed in history.recent().conversations] == [session]
