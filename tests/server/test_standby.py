"""A first start: the real run.sh and server, with an installer that ends only when the test lets it."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

from history_mcp.server import standby
from tests import needs
from tests.server import handshake
from tests.server.handshake import MODERN, OPENING
from tests.support import REPOSITORY, wait_until

SCRIPT = str(REPOSITORY / "run.sh")
NEWER = {"_meta": MODERN["_meta"] | {standby.VERSION_KEY: "2027-01-01"}}
CONVERSATIONS = {
    "a newer client falls back": [
        ("server/discover", NEWER),
        ("server/discover", MODERN),
        ("initialize", OPENING),
        ("tools/list", NEWER),
        ("tools/call", NEWER | {"name": "list_projects"}),
        ("tools/list", {}),
        ("tools/list", {"_meta": {standby.VERSION_KEY: "2026-07-28"}}),
        ("tools/list", {"_meta": MODERN["_meta"] | {standby.VERSION_KEY: 7}}),
        "not JSON",
        *((method, MODERN) for method in ("tools/list", "prompts/list", "ping", "resources/list", "no/such")),
        ("subscriptions/listen", MODERN),
        ("subscriptions/listen", MODERN | {"notifications": {}}),
        ("subscriptions/listen", MODERN | {"notifications": {"promptsListChanged": True, "toolsListChanged": False}}),
        ("subscriptions/listen", MODERN | {"notifications": {"toolsListChanged": True}}),
    ],
    "an older client": [
        ("ping", {}),
        ("server/discover", {}),
        ("tools/list", {}),
        ("initialize", {}),
        ("initialize", OPENING | {"protocolVersion": "2019-01-01"}),
        '{"jsonrpc": "2.0", "method": "notifications/initialized"}',
        ("server/discover", MODERN),
        *((method, {}) for method in ("tools/list", "prompts/list", "resources/list", "subscriptions/listen")),
    ],
}


class Install:
    """Its uv lends the new environment the packages of this one."""

    def __init__(self, root):
        self.folder, self.gate, programs = root / "run", root / "gate", root / "programs"
        programs.mkdir()
        for name in ("cat", "cksum", "sleep"):
            (programs / name).symlink_to(needs.program(name))
        (programs / "python3").symlink_to(Path(sys.executable).resolve())
        (programs / "uv").write_text(f"""#!/bin/sh
            until [ -s '{self.gate}' ] || [ ! -d '{root}' ]; do sleep 0.1; done
            [ "$(cat '{self.gate}')" = works ] || exit 1
            echo '{sysconfig.get_path("purelib")}' > "$(echo "${{4%/bin/python}}"/lib/*/site-packages)/lent.pth"
        """)
        (programs / "uv").chmod(0o755)
        self.env = os.environ | {"PATH": str(programs), "HISTORY_MCP_RUN_DIR": str(self.folder), "PIP_NO_INDEX": "1"}

    def let_end(self, how="works"):
        self.gate.write_text(how)

    def is_done(self):
        return any(self.folder.glob(".venv/server-*/ready"))

    @asynccontextmanager
    async def client(self, *arguments, **options):
        server = StdioServerParameters(command=SCRIPT, args=list(arguments), env=self.env)
        with anyio.fail_after(200):
            async with Client(server, **options) as client:
                yield client


@pytest.fixture
def install(box):
    yield (install := Install(box.root))
    install.let_end("fails")


async def projects(client):
    """The first answer that does not put the caller off."""
    while (text := (await client.call_tool("list_projects")).content[0].text) == standby.STILL_INSTALLING:
        pass
    return text


def send(process, method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())["result"]


def test_the_recorded_handshake_is_current():
    assert json.loads(handshake.PATH.read_text()) == handshake.record(), handshake.__doc__


@pytest.mark.parametrize("requests", CONVERSATIONS.values(), ids=CONVERSATIONS)
def test_the_standby_answers_as_the_real_server_does(install, requests):
    with subprocess.Popen(
        [SCRIPT], env=install.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        early = handshake.exchange(process, requests)
        assert not install.is_done()
        process.terminate()
    real = handshake.real_replies(requests)
    for reply in (*early, *real):
        reply.get("error", {}).pop("message", None)  # each has its own words
    assert early == real


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_client_is_answered_during_the_install_and_its_call_waits(box, install, mode, version):
    box.talk().user("Hello.")
    box.history()

    async def converse():
        async with install.client(mode=mode) as client, anyio.create_task_group() as tasks:
            assert client.protocol_version == version and "not orders" in client.instructions
            early = await client.list_tools(), await client.list_prompts()
            assert len(early[0].tools) == 4 and not install.is_done()
            tasks.start_soon(anyio.to_thread.run_sync, install.let_end)
            assert "/work/shop" in await projects(client)
            assert (await client.list_tools(), await client.list_prompts()) == early

    anyio.run(converse)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_client_hears_of_tools_that_the_settings_add(install, mode):
    async def converse():
        changed = anyio.Event()

        async def on_message(message):
            if getattr(message, "method", "") == "notifications/tools/list_changed":
                changed.set()

        async with install.client("serve", "--memory", mode=mode, message_handler=on_message) as client:
            if mode == "legacy":
                install.let_end()
                await changed.wait()
            else:
                async with client.listen(tools_list_changed=True) as events:
                    install.let_end()
                    await anext(aiter(events))
            assert "remember" in {tool.name for tool in (await client.list_tools()).tools}

    anyio.run(converse)


def test_a_failed_install_is_the_answer_and_the_next_call_tries_again(box, install):
    box.talk().user("Hello.")
    box.history()
    install.let_end("fails")

    async def converse():
        async with install.client() as client:
            assert "installing failed" in await projects(client)
            install.let_end()
            assert "/work/shop" in await projects(client)

    anyio.run(converse)


def test_a_call_that_would_wait_too_long_is_told_why_and_the_install_outlives_the_client(install):
    code = "import sys; from history_mcp.server import standby as s; s.WAIT_SECONDS = 0; s.Standby(sys.argv[1:]).run()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", code, SCRIPT, "serve"]
    with subprocess.Popen(command, env=install.env, text=True, start_new_session=True, **pipes) as process:
        assert send(process, "initialize", **OPENING)["protocolVersion"] == "2025-06-18"
        answer = send(process, "tools/call", name="list_projects")
        assert answer["isError"] and "still installing" in answer["content"][0]["text"]
        os.killpg(process.pid, signal.SIGKILL)
    install.let_end()
    wait_until(install.is_done, 120)


@pytest.mark.parametrize(("how", "status"), [("works", 0), ("fails", 2)])
def test_with_stdin_closed_it_ends_as_the_install_does(install, how, status):
    install.let_end(how)
    done = subprocess.run([SCRIPT], env=install.env, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout, install.is_done()) == (status, "", not status)
    assert "installing" in done.stderr and "Traceback" not in done.stderr
