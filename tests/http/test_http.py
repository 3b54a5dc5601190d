import asyncio
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from history_mcp.http.app import MAX_BODY_BYTES
from history_mcp.http.caller import MAX_SERVICE_CALLS
from history_mcp.http.guard import ANONYMOUS_REQUESTS_PER_MINUTE
from history_mcp.http.streams import MAX_OPEN_REQUESTS
from tests.http.harness import ACCEPT, FOUR_TOOLS, PASSPHRASE, Flow, bearer, call, rpc
from tests.models.service import Service
from tests.support import wait_until

MCP_ROUTES = [("POST", "/mcp"), ("GET", "/mcp"), ("DELETE", "/mcp"), ("POST", "/mcp/"), ("GET", "/sse")]
MCP_ROUTES += [("POST", "/messages/")]
OTHER_PATHS = ["/health", "/authorize", "/consent", "/token", "/register", "/revoke", "/missing"]
OTHER_PATHS += ["/.well-known/oauth-authorization-server", "/.well-known/oauth-protected-resource/mcp"]


def open_stream(stack, http, token):
    """A legacy SSE stream's lines, and the address that takes its messages."""
    lines = stack.enter_context(http.stream("GET", "/sse", headers=bearer(token))).iter_lines()
    return lines, next(line for line in lines if line.startswith("data: ")).removeprefix("data: ")


@pytest.mark.parametrize("mode", ["auto", "legacy", "sse"])
def test_the_same_tools_answer_over_each_transport(server, http, mode):
    token = server.token()
    wait_until(lambda: "#1 user" in call(http, token, "search_conversations", query="gateway")[0])

    async def use():
        async with server.client(token, mode) as client:
            return await client.list_tools(), await client.call_tool("search_conversations", {"query": "retry"})

    listed, found = asyncio.run(use())
    assert {tool.name for tool in listed.tools} == FOUR_TOOLS
    assert "retry loop never sleeps" in found.content[0].text


def test_a_new_conversation_is_found_while_serving(server, http):
    token = server.token()
    server.box.talk().user("rotate the kumquat certificate")
    assert wait_until(lambda: "#1 user" in call(http, token, "search_conversations", query="kumquat")[0])


@pytest.mark.parametrize(("method", "path"), MCP_ROUTES)
def test_every_mcp_route_needs_a_good_token(server, http, method, path):
    revoked = server.token()
    server.grants.revoke(server.grants.by_token(revoked).id)
    for token in (None, "nonsense", "a.b.c", server.token()[:-1], server.token(seconds=-1), revoked):
        response = http.request(method, path, headers=ACCEPT | bearer(token))
        assert response.status_code == 401
        assert f'resource_metadata="{server.url}/.well-known/' in response.headers["www-authenticate"]


def test_a_token_in_the_url_does_not_count(server, http):
    assert rpc(http, None, path=f"/mcp?access_token={server.token()}").status_code == 401


def test_a_stream_belongs_to_the_token_that_opened_it(server, http):
    owner, other = server.token(), server.token()
    with ExitStack() as stack:
        _, address = open_stream(stack, http, owner)
        assert [rpc(http, token, path=address).status_code for token in (None, other, owner)] == [401, 404, 202]


def test_revoking_by_command_holds_at_once_and_ends_open_streams(server, http):
    token = server.token()
    with ExitStack() as stack:
        lines, address = open_stream(stack, http, token)
        assert server.box.run("token", "revoke", server.grants.by_token(token).id, env=server.env).returncode == 0
        assert rpc(http, token).status_code == rpc(http, token, path=address).status_code == 401
        assert not any(line.startswith("data:") for line in lines)


@pytest.mark.parametrize(("method", "path"), MCP_ROUTES + [("GET", path) for path in OTHER_PATHS])
def test_host_and_origin_are_checked_on_every_route(server, http, method, path):
    good = bearer(server.token())
    assert http.request(method, path, headers=good | {"Host": f"evil.example:{server.port}"}).status_code == 421
    for origin in ("https://evil.example", "null", "http://127.0.0.1:1", f"{server.url}.evil.example"):
        assert http.request(method, path, headers=good | {"Origin": origin}).status_code == 403


def test_health_reveals_nothing(http):
    response = http.get("/health")
    assert response.json() == {"status": "ok"}
    assert "server" not in response.headers


@pytest.mark.parametrize("path", ["/mcp", "/messages/", "/register", "/token", "/consent", "/authorize", "/revoke"])
def test_a_large_body_is_refused_declared_or_not(server, http, path):
    headers = ACCEPT | bearer(server.token()) | {"Content-Type": "application/json"}
    body = b" " * (MAX_BODY_BYTES + 1)
    assert http.post(path, content=body, headers=headers).status_code == 413
    assert http.post(path, content=iter([body]), headers=headers).status_code == 413


def test_strangers_are_limited_without_harming_callers(server, http):
    answers = (rpc(http, "guess") for _ in range(ANONYMOUS_REQUESTS_PER_MINUTE * 10))
    assert int(next(answer for answer in answers if answer.status_code == 429).headers["retry-after"]) >= 1
    assert rpc(http, server.token()).status_code == 200
    with server.visitor() as another:
        assert rpc(another, "guess").status_code == 401


def test_each_token_has_its_own_rate(serve):
    server = serve(requests_per_minute=2)
    busy, quiet = server.token(), server.token()
    with server.visitor() as http:
        assert [rpc(http, token).status_code for token in (busy, busy, busy, quiet)] == [200, 200, 429, 200]


def test_open_streams_are_limited_and_given_back(server, http):
    token = server.token()
    with ExitStack() as stack:
        streams = [open_stream(stack, http, token) for _ in range(MAX_OPEN_REQUESTS)]
        assert rpc(http, token).status_code == 429
        assert rpc(http, server.token()).status_code == 200
        streams.clear()
    assert wait_until(lambda: rpc(http, token).status_code == 200)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_ends_open_streams_cleanly(serve, stop):
    server = serve()
    with server.visitor() as http, ExitStack() as stack:
        lines, _ = open_stream(stack, http, server.token())
        greeting = server.log
        server.process.send_signal(stop)
        assert not any(line.startswith("data:") for line in lines)  # a torn stream would raise
        assert server.process.wait(40) == 0
    assert server.log == greeting


def test_a_model_that_hangs_holds_up_neither_searches_nor_stopping(box, serve):
    box.talk().user("the retry loop spins")
    with ExitStack() as stack:
        stack.callback((service := Service()).stop)
        service.otherwise = "hang"
        box.configure(f"[chat]\nbase_url = '{service.url}'\nmodel = 'small'\ntimeout = 100\n")
        server, asking = serve(), {"name": "ask", "arguments": {"question": "retry loop?"}}
        http = stack.enter_context(server.visitor())
        token, callers = server.token(may_chat=True), stack.enter_context(ThreadPoolExecutor(MAX_SERVICE_CALLS))
        answers = [callers.submit(rpc, http, token, "tools/call", asking) for _ in range(MAX_SERVICE_CALLS)]
        wait_until(lambda: len(service.requests) == MAX_SERVICE_CALLS)
        assert "already waiting for the model" in call(http, token, "ask", question="one more?")[0]
        wait_until(lambda: "spins" in call(http, token, "search_conversations", query="retry")[0])
        greeting = server.log
        assert server.stop() == 0
        for reply in (answer.result() for answer in answers):  # one that was being kept alive has sent its status
            assert reply.status_code == 503 or "the server is stopping" in reply.json()["error"]["message"]
        assert server.log == greeting


def test_the_log_holds_no_secret_query_or_history(server, http):
    token, flow = server.token(), Flow(http)
    flow.answer(passphrase="mistyped lantern")
    tokens = flow.tokens()
    call(http, tokens["access_token"], "search_conversations", query="gateway zanzibar")
    with ExitStack() as stack:
        _lines, address = open_stream(stack, http, token)
        for path in ("/mcp", address):
            assert http.post(path, json={"zanzibar": 1}, headers=ACCEPT | bearer(token)).status_code == 400
    assert "wrong passphrase" in server.log
    for private in (
        token,
        tokens["access_token"],
        tokens["refresh_token"],
        PASSPHRASE,
        "lantern",
        "zanzibar",
        "sleeps",
    ):
        assert private not in server.log


def test_a_busy_port_gets_one_line(box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = box.run("serve", "--http", "--port", port)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert f"127.0.0.1:{port}" in line
    assert "choose another with --port" in line


def test_a_bad_url_gets_one_line(box):
    done = box.run("serve", "--http", "--public-url", "history.example.com")
    advice = "write a whole URL, such as https://history.example.com"
    assert (done.returncode, done.stderr) == (2, f"history-mcp: --public-url cannot be used: {advice}.\n")
