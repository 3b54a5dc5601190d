"""The tools as a client sees them, through the SDK's client and a server in this process."""

import json
import logging

import anyio
import pytest
from mcp import Client, MCPError
from mcp.types import INVALID_PARAMS

from history_mcp.app import Application
from history_mcp.core.errors import HistoryError
from history_mcp.core.settings import load_settings
from history_mcp.library.lazy import Lazy
from history_mcp.server.build import INSTRUCTIONS, build_server
from history_mcp.tools.catalogue import HISTORY_TOOLS
from history_mcp.tools.tool import Arguments, Tool


def with_client(server, use, **options):
    """What `use` gets from a client of the server, or the protocol error."""

    async def connect():
        async with Client(server, **options) as client:
            try:
                return await use(client)
            except MCPError as error:
                return error

    return anyio.run(connect)


def call(server, name, **arguments):
    result = with_client(server, lambda client: client.call_tool(name, arguments))
    assert result.structured_content is None and len(result.content) == 1
    return result.is_error, result.content[0].text


def listed(server):
    tools = with_client(server, lambda client: client.list_tools()).tools
    return [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]


def test_four_small_read_only_tools():
    tools = listed(build_server(HISTORY_TOOLS, None))
    assert [tool["name"] for tool in tools] == [
        "search_conversations",
        "get_conversation",
        "list_recent",
        "list_projects",
    ]
    assert all(tool["annotations"]["readOnlyHint"] and "outputSchema" not in tool for tool in tools)
    assert len(json.dumps(tools)) <= 6000 and len(INSTRUCTIONS) < 2048
    assert [" ".join(tool["inputSchema"]["properties"]) for tool in tools] == [
        "query also kind project includeAssistant includeTools limit offset since until branch file exclude sort "
        "source group",
        "sessionId around query outline handoff file includeTools agent cursor maxChars",
        "project branch since until source detail automated limit offset",
        "",
    ]


def test_the_search_is_always_loaded_and_the_others_can_be_found():
    search, *others = listed(build_server(HISTORY_TOOLS, None))
    assert search["_meta"] == {"anthropic/alwaysLoad": True}
    assert all(list(tool["_meta"]) == ["anthropic/searchHint"] for tool in others)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_it_declares_only_what_it_has(mode):
    async def declared(client):
        return client.server_capabilities.model_dump(exclude_none=True)

    capabilities = with_client(build_server(HISTORY_TOOLS, None), declared, mode=mode)
    assert {name for name, value in capabilities.items() if value} == {"tools", "prompts"}


def test_an_unknown_tool_or_prompt_is_a_protocol_error():
    server = build_server(HISTORY_TOOLS, None)
    error = with_client(server, lambda client: client.call_tool("search", {}))
    assert error.code == INVALID_PARAMS and "the tools are search_conversations" in error.message
    assert with_client(server, lambda client: client.get_prompt("find")).code == INVALID_PARAMS


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"question": "the {retry} loop"}, "for: the {retry} loop\n"),
        ({"question": " "}, "list_recent"),
        (None, "list_"),
    ],
)
def test_the_prompt_asks_for_a_search(arguments, expected):
    server = build_server(HISTORY_TOOLS, None)
    (prompt,) = with_client(server, lambda client: client.list_prompts()).prompts
    (message,) = with_client(server, lambda client: client.get_prompt(prompt.name, arguments)).messages
    assert message.role == "user" and expected in message.content.text


def test_either_spelling_and_loose_types_are_taken(box):
    talk = box.talk().user("Port 8080 again.").tool("Bash", {"command": "make"}, "undefined quokka")
    history = box.history()
    server = build_server(HISTORY_TOOLS, lambda: history)
    camel = call(server, "get_conversation", sessionId=talk.id, includeTools=True, maxChars=900)
    assert camel == call(server, "get_conversation", session_id=talk.id, include_tools="true", max_chars="900")
    assert "undefined quokka" in camel[1]
    assert talk.id[:8] in call(server, "search_conversations", query=8080, project=None, limit=None)[1]
    assert talk.id[:8] not in call(server, "search_conversations", query="port", exclude=["zebra", "8080"])[1]
    assert talk.id[:8] in call(server, "search_conversations", query="port", sort="Newest")[1]
    assert "undefined quokka" in call(server, "get_conversation", sessionId=talk.id, around="#3")[1]


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("search_conversations", {"query": "a", "includeAsistant": True}, "did you mean includeAssistant?"),
        ("search_conversations", {"query": "a", "include_tool": True}, "did you mean includeTools?"),
        ("search_conversations", {"q": "a"}, "did you mean query?"),
        ("search_conversations", {"query": "a", "after": "30d"}, "did you mean since?"),
        ("search_conversations", {"query": "a", "zzz" * 9000: 1}, "it takes query, also"),
        ("search_conversations", {"query": "a", "sort": "best"}, "'relevance', 'newest' or 'oldest'"),
        ("search_conversations", {"query": "a", "limit": "many"}, "limit should be a valid integer."),
        ("search_conversations", {"query": "a", "limit": True}, "limit should be"),
        ("search_conversations", {"query": "a", "includeTools": True, "include_tools": False}, "twice"),
        ("search_conversations", {"query": "x" * 100_000}, "limit is 4,000"),
        ("get_conversation", {"id": "abc"}, "did you mean sessionId?"),
        ("get_conversation", {}, "sessionId is required."),
        ("get_conversation", {"sessionId": "../../etc/passwd"}, "No conversation"),
        ("list_recent", {"limit": 10**30}, "limit must be"),
        ("list_projects", {"limit": 3}, "it takes none."),
    ],
)
def test_a_mistake_gets_one_short_line_that_names_the_fix(box, tool, arguments, expected):
    history = box.history(refresh=False)
    failed, text = call(build_server(HISTORY_TOOLS, lambda: history), tool, **arguments)
    assert failed and expected in text and len(text) < 300 and "\n" not in text


def test_output_is_cleaned_and_a_bug_leaks_nothing(caplog):
    def broken(*_):
        raise KeyError("".join(["my private", " query"]))

    tools = [Tool("dirty", "", Arguments, lambda *_: "a\ud83d\x1b[31mb\x00"), Tool("broken", "", Arguments, broken)]
    server = build_server(tools, lambda: None)
    assert call(server, "dirty") == (False, "a\ufffdb")
    with caplog.at_level(logging.ERROR):
        failed, text = call(server, "broken")
    assert failed and "KeyError" in text and "KeyError" in caplog.text and "my private query" not in text + caplog.text


def test_a_server_whose_source_was_updated_says_to_restart():
    tool = Tool("late", "", Arguments, lambda *_: __import__("history_mcp.moved_away"))
    failed, text = call(build_server([tool], lambda: None), "late")
    assert failed and "restart it" in text


def test_a_writing_tool_is_marked_and_can_be_refused():
    def authorize(tool):
        if tool.writes:
            raise HistoryError("No scope for that.")

    server = build_server(
        [Tool("note", "", Arguments, lambda *_: "ok", writes=True)], lambda: None, authorize=authorize
    )
    assert listed(server)[0]["annotations"]["readOnlyHint"] is False
    assert call(server, "note") == (True, "No scope for that.")


def test_a_history_that_cannot_be_opened_is_explained_and_tried_again(box):
    box.talk().user("Hello.")
    box.home.write_text("a file in the folder's place")
    box.opened.append(history := Lazy(lambda: Application(load_settings()).history))
    server = build_server(HISTORY_TOOLS, history)
    failed, text = call(server, "list_projects")
    assert failed and str(box.home) in text
    box.home.unlink()
    history().catch_up(timeout=60)
    assert "/work/shop" in call(server, "list_projects")[1]


def test_every_tool_shows_the_notices(box, monkeypatch):
    talk = box.talk().user("Hello.")
    history = box.history()
    monkeypatch.setattr(history, "_notices", lambda: ("Still indexing: 40%.",))
    server = build_server(HISTORY_TOOLS, lambda: history)
    for name, arguments in [
        ("search_conversations", {"query": "hello"}),
        ("get_conversation", {"sessionId": talk.id}),
        ("get_conversation", {"sessionId": "unknown"}),
        ("list_recent", {}),
        ("list_projects", {}),
    ]:
        assert "Still indexing: 40%." in call(server, name, **arguments)[1]


def test_an_error_names_an_argument_as_the_schema_does(box):
    talk, server = box.talk().user("hello"), build_server(HISTORY_TOOLS, box.history)
    for too_small in (-1, 10):
        failed, text = call(server, "get_conversation", sessionId=talk.id, maxChars=too_small)
        assert failed and "maxChars " in text and "max_chars" not in text
    assert "max_chars" in call(server, "get_conversation", sessionId="max_chars")[1]
