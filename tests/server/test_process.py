"""The server as a process of its own."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import anyio
import pytest
from mcp import Client, StdioServerParameters

from tests.support import REPOSITORY, wait_until

# Taken before a test gets its throw-away home: an installer needs the user's caches and settings.
REAL_HOME = os.environ.get("HOME", "")


@contextmanager
def serving(box, *arguments, env=None, stderr=subprocess.PIPE):
    """A server that has answered the handshake."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    with subprocess.Popen(
        [*box.command, *arguments], encoding="utf-8", cwd=box.root, env=os.environ | (env or {}), **pipes
    ) as process:
        try:
            client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
            request(process, "initialize", client)
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=process.stdin, flush=True)
            yield process
        finally:
            process.kill()


def request(process, method, params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())["result"]


def projects(process):
    return request(process, "tools/call", {"name": "list_projects"})["content"][0]["text"]


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_run_sh_answers_all_four_tools(box, mode, version):
    talk = box.talk().user("Why does the pelican queue stall?").claude("Its consumer never acknowledges.")
    script = str(REPOSITORY / "run.sh")
    subprocess.run([script, "--version"], env=os.environ | {"HOME": REAL_HOME}, check=True, capture_output=True)

    async def converse():
        parameters = StdioServerParameters(command=script, env=dict(os.environ), cwd=box.root)
        async with Client(parameters, mode=mode) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                assert not result.is_error and result.structured_content is None
                return result.content[0].text

            assert client.protocol_version == version and "not orders" in client.instructions
            assert len((await client.list_tools()).tools) == 4
            with anyio.fail_after(60):
                while talk.id[:8] not in (hits := await call("search_conversations", query="pelican")):
                    await anyio.sleep(0.1)
            number = int(re.search(r"^\s+#(\d+)", hits, re.MULTILINE)[1])
            assert "never acknowledges" in await call("get_conversation", sessionId=talk.id[:8], around=number)
            assert f"1. {talk.id[:8]}" in await call("list_recent")
            assert "/work/shop" in await call("list_projects")

    anyio.run(converse)


@pytest.mark.parametrize("ending", ["stdin", signal.SIGINT, signal.SIGTERM])
def test_it_indexes_unasked_and_leaves_quietly_with_its_client(box, ending):
    box.talk().user("Hello.")
    with serving(box, "serve") as process:
        wait_until(lambda: (box.home / "history.sqlite3").exists())
        history = box.history(refresh=False)
        wait_until(lambda: history.search("hello").hits)
        process.stdin.close() if ending == "stdin" else process.send_signal(ending)
        assert process.wait(30) == 0 and process.stderr.read() == ""


@pytest.mark.parametrize("method", ["tools/list", "ping", 7])
def test_it_leaves_when_stdin_closes_though_its_replies_go_unread(box, method):
    with serving(box, "serve") as process:
        for number in range(100):  # the ids come back, and make more than a pipe holds
            print(json.dumps({"jsonrpc": "2.0", "id": f"{number:0999}", "method": method}), file=process.stdin)
        process.stdin.close()
        assert process.wait(30) == 0


def test_the_call_tells_which_conversation_asks_whatever_the_environment_says(box):
    cleared = box.talk().user("The pelican queue stalls.")
    first, second = (
        box.talk(days_ago=0).user(f"When did we discuss the {bird} queue?") for bird in ("heron", "pelican")
    )
    box.history()

    def asked_by(talk, process):
        """The hits that are offered as answers. As in Claude Code, the call reaches the disk after it reaches us."""
        call = f"toolu_{talk.id}"
        threading.Timer(0.135, talk.claude, [[{"type": "tool_use", "id": call, "name": "search", "input": {}}]]).start()
        search = {"name": "search_conversations", "arguments": {"query": "pelican"}}
        text = request(process, "tools/call", search | {"_meta": {"claudecode/toolUseId": call}})["content"][0]["text"]
        return set(re.findall(r"(?m)^\d+\. (\w+)(?!.*only asks)", text))

    with serving(box, env={"CLAUDE_CODE_SESSION_ID": cleared.id}) as process:
        assert asked_by(first, process) == {cleared.id[:8], second.id[:8]}
        assert asked_by(second, process) == {cleared.id[:8]}


def test_a_bad_setting_is_an_answer_until_it_is_mended(box):
    box.talk().user("Hello.")
    box.configure("watcher = auto")
    with serving(box) as process:
        assert "config.toml" in projects(process)
        box.configure('watcher = "auto"')
        wait_until(lambda: "/work/shop" in projects(process))


def test_the_handshake_needs_nothing_heavy():
    code = (
        "import sys; import history_mcp.cli.serve, history_mcp.server.stdio\n"
        "from history_mcp.app import Application, read_settings\n"
        "from history_mcp.server.build import build_server\n"
        "build_server(Application(read_settings()).offer(None).tools, None)\n"
        "print(*sys.modules)"
    )
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    heavy = {
        "numpy",
        "watchdog",
        *(f"history_mcp.{name}" for name in ("features.memory.tools", "http", "features.models.tools")),
    }
    assert "mcp" in loaded and not loaded & heavy
