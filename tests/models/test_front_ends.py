"""Real servers and commands, with and without a service."""

import json
import os
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from tests.http.harness import Server
from tests.models.service import KEY, Status, answers, calls, claim, says
from tests.support import found

PRESET = '[ask]\npresets = ["gcloud"]'
LIST = ("run_command", {"command": "gcloud container clusters list"})
FOUR_TOOLS = ["search_conversations", "get_conversation", "list_recent", "list_projects"]
TUESDAYS = {"entries": [{"sentences": [1], "kind": "project"}, {"sentences": [2], "kind": "ephemeral"}]}

# Python loads this in the server and in every Python that it starts. It notes and refuses each use of a network.
WATCH = """\
import sys
def watch(event, arguments):
    uses_network = event.startswith(("socket.get", "socket.connect", "socket.bind", "socket.send"))
    if uses_network or (event == "import" and arguments[0] in ("openai", "history_mcp.features.models.chat")):
        with open({log!r}, "a") as log:
            print(event, arguments[0] if event == "import" else "", file=log)
        if uses_network:
            raise OSError("no network")
sys.addaudithook(watch)
"""


def converse(box, *wanted, flags=(), env=None):
    """The tools of a server over stdio, and its answers. The server has ended when this returns."""

    async def talk():
        arguments = [*box.command[1:], "serve", *flags]
        parameters = StdioServerParameters(command=sys.executable, args=arguments, env=os.environ | (env or {}))
        async with Client(parameters) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            return tools, [(await client.call_tool(name, arguments)).content[0].text for name, arguments in wanted]

    return anyio.run(talk)


@pytest.fixture
def talk(box):
    return box.talk().user("The pelican queue stalls at night").claude("Its consumer never acknowledges.")


def test_the_default_configuration_opens_no_connection(box, talk, service, connect):
    (box.root / "sitecustomize.py").write_text(WATCH.format(log=str(log := box.root / "network.log")))
    log.touch()
    # A key and an address in the environment are not a choice of service.
    env = {"PYTHONPATH": f"{box.root}:{box.env['PYTHONPATH']}", "HISTORY_MCP_SEMANTIC": ""}
    env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": service.url}
    history = [("search_conversations", {"query": "pelican"}), ("get_conversation", {"sessionId": talk.id})]
    tools, texts = converse(box, *history, ("list_recent", {}), ("list_projects", {}), env=env)
    assert list(tools) == FOUR_TOOLS and all("shop" in text for text in texts)
    memory = [("remember", {"context": "Deploys go out on Tuesdays."}), ("recall", {"query": "deploys"})]
    assert "Tuesdays" in converse(box, *memory, flags=["--memory"], env=env)[1][1]
    for command in (["index"], ["status"], ["search", "pelican"], ["recall", "deploys"], ["remember", "More."]):
        assert box.run(*command, env=env).returncode == 0
    assert log.read_text() == ""
    refused = box.run("ask", "why", env=env)
    assert refused.returncode == 2 and "ask needs a chat model" in refused.stderr
    assert not service.requests and "socket." not in log.read_text() and "import openai" not in log.read_text()

    connect()  # the watch does see a connection when there is one
    assert "cannot be reached" in box.run("ask", "why", env=env).stdout
    assert "import history_mcp.features.models" in log.read_text() and "socket." in log.read_text()


def test_the_three_tools_over_stdio(box, talk, service, connect, gcloud):
    connect(PRESET)
    service.script = [says(TUESDAYS), says(claim("On Tuesdays.", "ref1")), Status(401)]
    service.script += [calls(LIST, ("recall", {"query": "deploys"})), answers("Europe.", "prod-europe", "Tuesdays")]
    tools, (filed, named, answered, hits, listed, asked) = converse(
        box,
        ("remember", {"context": "Deploys go out on Tuesdays. Back in five."}),
        ("remember", {"context": "Ask Ops first.", "name": "Ops"}),
        ("recall", {"query": "when do we ship?"}),
        ("recall", {"query": "deploys"}),
        ("recall", {}),
        ("ask", {"question": "Which clusters run in prod?"}),
        flags=["--memory"],
    )
    assert [name for name, tool in tools.items() if tool.annotations.open_world_hint] == ["recall", "remember", "ask"]
    assert "Saved note:project/" in filed and "Back in five" in filed and named.startswith("Saved note:note/ops ")
    assert answered.startswith("Answer: On Tuesdays.") and listed.startswith("All that is stored")
    assert "plain hits" in hits and "Deploys go out on Tuesdays." in hits and KEY not in hits
    assert "[2] note:project/" in asked and asked.endswith("Ran: gcloud container clusters list (exit 0)")


def test_over_http_no_command_is_offered_or_run(box, talk, service, connect, gcloud):
    connect(PRESET)
    service.script = [calls(LIST), answers("At night.", "pelican")]
    box.history().close()
    server = Server(box, passphrase=False)

    async def ask():
        async with server.client(server.token(may_chat=True)) as client:
            described = (await client.list_tools()).tools[-1].description
            return described, (await client.call_tool("ask", {"question": "pelican queue"})).content[0].text

    try:
        described, text = anyio.run(ask)
    finally:
        server.stop()
    assert text.startswith("Answer: At night.") and "commands" not in described
    assert "gcloud" not in str(service.requests[0].body) and "no such tool" in service.requests[1].results[0]
    assert not gcloud.calls()


def test_the_commands(box, talk, service, connect, gcloud):
    connect(PRESET)
    service.script = [says(TUESDAYS), says(claim("On Tuesdays.", "ref1"))]
    filed = json.loads(box.run("remember", "--json", "Deploys go out on Tuesdays. Back in five.").stdout)
    assert (filed["action"], len(filed["entries"]), filed["dropped"]) == ("saved", 1, ["Back in five."])
    assert json.loads(box.run("recall", "--json", "ship").stdout)["answer"]["sources"][0]["id"] == filed["id"]
    assert box.run("remember", "--plain", "Back in five.").stdout.startswith("Saved note:")
    assert "\n1. note:project" in box.run("recall", "--plain", "deploys").stdout and len(service.requests) == 2

    service.script = [calls(LIST), answers("Europe.", "prod-europe", "pelican"), calls(("answer", claim("Unknown.")))]
    done = box.run("ask", "--json", "pelican", "clusters")
    asked = json.loads(done.stdout)
    assert done.returncode == 0 and asked["commands"] == [{"command": LIST[1]["command"], "outcome": "exit 0"}]
    assert (asked["answer"]["sources"][1]["id"], asked["answer"]["sources"][1]["messages"]) == (talk.id, [1])
    assert box.run("ask", "--no-commands", "clusters").returncode == 1
    assert service.requests[-1].tools == ["search_conversations", "get_conversation", "recall", "answer"]


def test_status_says_what_goes_where_and_asks_nobody(box, service, connect):
    connect(PRESET, use_for="ask, recall", base_url="http://llm.example/v1")
    said = " ".join(box.history().status().chat)
    assert "small at llm.example is sent, with secrets masked, unencrypted: recall's queries" in said
    assert "the preset gcloud" in said and "to remember" not in said and KEY not in said
    connect(api_key_env="UNSET")
    assert "UNSET holds no key" in box.history().status().chat[-1] and not service.requests
    assert "\nChat: " in box.run("status").stdout and "chat model" not in box.run("index").stderr


@pytest.mark.parametrize("tool", ["mcp__history__ask", "mcp__plugin_history-mcp_history__ask"])
def test_a_call_to_ask_does_not_come_back_as_history(box, tool):
    box.talk().user("Look it up.").tool(tool, {"question": "Why the ibex?"}, "Answer: The walrus did it.")
    history = box.history()
    assert found(history, "look") and not found(history, "ibex walrus", include_tools=True, include_assistant=True)
