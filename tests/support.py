"""Invented transcripts and throw-away homes."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parent.parent


def wait_until(condition, seconds=150 if sys.platform == "win32" else 40):
    """The condition's first true value. The deadline only stops a hang; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


class Talk:
    """A transcript that grows by one record a call."""

    def __init__(self, path, session, cwd, start, **envelope):
        self.path, self.id, self.cwd, self.now = path, session, cwd, start
        self.envelope = envelope
        self.last_uuid = None

    def record(self, kind, **fields):
        """The next record of the chain, not yet written."""
        self.now += timedelta(seconds=5)
        parent, self.last_uuid = self.last_uuid, str(uuid.uuid4())
        return {
            "type": kind,
            "uuid": self.last_uuid,
            "parentUuid": parent,
            "sessionId": self.id,
            "timestamp": f"{self.now:%Y-%m-%dT%H:%M:%S}.000Z",
            "cwd": self.cwd,
            "gitBranch": "main",
            "isSidechain": False,
            **self.envelope,
            **fields,
        }

    def append(self, data):
        """Write a record as a line, or bytes as they are."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(data if isinstance(data, bytes) else json.dumps(data).encode() + b"\n")
        return self

    def user(self, content, **fields):
        return self.append(self.record("user", message={"role": "user", "content": content}, **fields))

    def claude(self, content, **fields):
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        message = {"role": "assistant", "model": "claude", "content": blocks}
        return self.append(self.record("assistant", message=message, **fields))

    def tool(self, name, arguments, output, *, failed=False, **fields):
        call = f"toolu_{uuid.uuid4().hex}"
        self.claude([{"type": "tool_use", "id": call, "name": name, "input": arguments}])
        result = {"type": "tool_result", "tool_use_id": call, "content": output, "is_error": failed}
        return self.user([result], **fields)

    def title(self, text):
        return self.append({"type": "ai-title", "aiTitle": text, "sessionId": self.id})

    def subagent(self, agent="a7c41e9"):
        path = self.path.parent / self.id / "subagents" / f"agent-{agent}.jsonl"
        return Talk(path, self.id, self.cwd, self.now, isSidechain=True, agentId=agent)


class Box:
    """A home of its own, with a history, a store and an index. `env` is already in force in this process."""

    def __init__(self, root):
        self.root = root
        self.claude, self.home, self.index = root / "claude", root / "data", root / "index"
        self.projects = self.claude / "projects"
        self.env = {
            "HOME": str(root),
            "USERPROFILE": str(root),  # the home on Windows
            "APPDATA": str(root / "AppData/Roaming"),
            "LOCALAPPDATA": str(root / "AppData/Local"),
            "TZ": "UTC",
            "CLAUDE_CONFIG_DIR": str(self.claude),
            "HISTORY_MCP_HOME": str(self.home),
            "HISTORY_MCP_INDEX": str(self.index),
            "HISTORY_MCP_SEMANTIC": "off",
            "PYTHONPATH": str(REPOSITORY),
            "HISTORY_MCP_SOURCE": str(REPOSITORY),
        }
        self.command = [sys.executable, "-m", "history_mcp"]
        self.opened = []

    def talk(self, cwd="/work/shop", *, days_ago=2, session=None, folder=None):
        session = session or str(uuid.uuid4())
        path = self.projects / (folder or re.sub(r"[^A-Za-z0-9]", "-", cwd)) / f"{session}.jsonl"
        return Talk(path, session, cwd, datetime.now(UTC) - timedelta(days=days_ago))

    def configure(self, toml):
        self.home.mkdir(exist_ok=True)
        (self.home / "config.toml").write_text(toml, encoding="utf-8")

    def history(self, *, refresh=True, **flags):
        """The library over this home, closed when the test ends."""
        from history_mcp.app import History

        self.opened.append(history := History(**flags))
        if refresh:
            history.refresh()
        return history

    def run(self, *arguments, env=None, **options):
        """The command line, in a process of its own."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options = {"capture_output": True, "text": True, "timeout": 120, "cwd": self.root} | options
        if options["text"]:
            options.setdefault("encoding", "utf-8")
        return subprocess.run([*self.command, *map(str, arguments)], env=os.environ | (env or {}), **options)

    def stored_bytes(self):
        files = [path for folder in (self.home, self.index) for path in folder.rglob("*") if path.is_file()]
        try:
            return b"".join(path.read_bytes() for path in files)
        except FileNotFoundError:  # a running indexer has merged some, and their text is in a new file
            return self.stored_bytes()


def found(history, query, **options):
    """The ids of the conversations that a search finds, best first."""
    return [hit.conversation.id for hit in history.search(query, **options).hits]


def texts(history, talk, agent=""):
    return [message.text for message in history.messages(talk.id, agent)]


def put(store, name, entries=(), *, project="", title=""):
    """Replace a conversation in a bare store; with no entries, remove it."""
    from history_mcp.store import put_conversation

    with store.database.writing() as sql:
        put_conversation(sql, name, entries, project=project, title=title)


def launcher_of(pid):
    """The process that a test started. On Windows that is the environment's launcher, whose child is Python."""
    with suppress(psutil.Error):
        return psutil.Process(pid).ppid() if pid and sys.platform == "win32" else pid
    return None
