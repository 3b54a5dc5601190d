"""Calls that wait for the model: who may make them, cancelling them, and keeping them alive over HTTP."""

import json
import os
import sys
import threading

import anyio
import psutil
import pytest
from mcp import Client, StdioServerParameters

from history_mcp.http.grants import READ_SCOPE, WRITE_SCOPE
from tests.http.harness import ACCEPT, Flow, Server, bearer, call, rpc
from tests.models.service import calls, claim, says
from tests.support import wait_until

ASK = {"name": "ask", "arguments": {"question": "pelican"}}
ANSWER = calls(("answer", claim("At night.")))
IMPATIENT = (
    "from history_mcp.http import streams; from history_mcp import cli; streams.SILENT_SECONDS = 0.1; cli.main()"
)


@pytest.fixture
def serve(box, connect):
    connect('[ask]\npresets = ["gcloud"]')
    box.talk().user("The pelican queue stalls at night")
    box.history().close()
    servers = []

    def serve(*flags, **options):
        servers.append(server := Server(box, *flags, **options))
        return server, server.visitor()

    yield serve
    for server in servers:
        server.stop()


def test_only_a_token_with_the_permission_spends_the_key(box, service, serve):
    _, http = serve("--memory", passphrase=False)
    plain, allowed = (
        json.loads(box.run("token", "create", "--write", "--json", *more).stdout) for more in ([], ["--chat"])
    )
    assert (plain["chat"], allowed["chat"], allowed["scopes"]) == (False, True, [READ_SCOPE, WRITE_SCOPE])
    assert "read, write and chat" in box.run("token", "list").stdout

    refusal, failed = call(http, plain["token"], "ask", question="pelican")
    assert failed and "token create --chat" in refusal
    assert call(http, plain["token"], "remember", context="Deploys go out on Tuesdays.")[0].startswith("Saved note:")
    assert "\n1. note:" in call(http, plain["token"], "recall", query="deploys")[0]
    assert not service.requests

    service.script = [ANSWER, says(claim("On Tuesdays.", "ref1"))]
    assert call(http, allowed["token"], "ask", question="pelican")[0].startswith("Answer: At night.")
    assert call(http, allowed["token"], "recall", query="deploys")[0].startswith("Answer: On Tuesdays.")


def test_the_consent_page_offers_the_permission(service, serve):
    _, http = serve()
    flow, service.script = Flow(http), [ANSWER]
    assert "use your chat model" in flow.page().text
    assert call(http, flow.tokens()["access_token"], "ask", question="pelican")[1]
    renewed = flow.refresh(flow.tokens(chat="yes"), scope=READ_SCOPE).json()
    assert call(http, renewed["access_token"], "ask", question="pelican")[0].startswith("Answer: At night.")


def test_cancelling_ends_the_command_and_the_research(box, service, connect, gcloud):
    connect('[ask]\npresets = ["gcloud"]\ncommand_timeout = 600\ntimeout = 900')
    gcloud.does("import time; open(here + '/pid', 'w').write(str(os.getpid())); time.sleep(600)")
    service.script = [calls(("run_command", {"command": "gcloud container clusters list"}))]
    pid = gcloud.folder / "pid"

    async def talk():
        parameters = StdioServerParameters(command=sys.executable, args=[*box.command[1:], "serve"], env=os.environ)
        async with Client(parameters) as client:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(client.call_tool, *ASK.values())
                started = int(await anyio.to_thread.run_sync(wait_until, lambda: pid.exists() and pid.read_text()))
                tasks.cancel_scope.cancel()
            await anyio.to_thread.run_sync(wait_until, lambda: not psutil.pid_exists(started))
            assert not (await client.call_tool("list_projects", {})).is_error

    anyio.run(talk)
    assert len(service.requests) == 1


@pytest.mark.parametrize("way", ["notification", "hanging up"])
def test_over_http_a_cancelled_call_asks_no_more(service, serve, way):
    server, http = serve(command=[sys.executable, "-c", IMPATIENT, "serve", "--http"], passphrase=False)
    token, may_reply = server.token(may_chat=True), threading.Event()
    service.script = [lambda _: may_reply.wait(40) and calls(("search_conversations", {"query": "queue"}))]
    service.otherwise = ANSWER
    request = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": ASK}
    with http.stream("POST", "/mcp", json=request, headers=ACCEPT | bearer(token)) as response:
        wait_until(lambda: service.requests)
        if way == "notification":
            notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
            http.post("/mcp", json=notice, headers=ACCEPT | bearer(token))
            assert json.loads(response.read())["error"]["code"] == -32800
    assert rpc(http, token).status_code == 200
    may_reply.set()
    assert call(http, token, "ask", question="heron")[0].startswith("Answer:")
    assert [request.results for request in service.requests] == [[], []]


def test_over_http_a_slow_answer_is_not_silent(service, serve):
    server, http = serve(command=[sys.executable, "-c", IMPATIENT, "serve", "--http"], passphrase=False)
    token, may_reply = server.token(may_chat=True), threading.Event()
    service.otherwise = lambda _: may_reply.wait(40) and ANSWER
    request = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": ASK}
    with http.stream("POST", "/mcp", json=request, headers=ACCEPT | bearer(token)) as response:
        pieces = response.iter_bytes()
        assert next(pieces).isspace() and next(pieces).isspace()
        may_reply.set()
        assert json.loads(b"".join(pieces))["result"]["content"][0]["text"].startswith("Answer: At night.")

    async def ask(mode):
        may_reply.clear()
        async with server.client(token, mode) as client:
            threading.Timer(0.5, may_reply.set).start()
            return (await client.call_tool(*ASK.values())).content[0].text

    assert all(anyio.run(ask, mode).startswith("Answer: At night.") for mode in ("auto", "legacy"))
