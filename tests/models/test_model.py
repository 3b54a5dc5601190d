"""OpenAI's own client library against a server that follows the protocol, and fails in every way."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.core.errors import HistoryError, SettingsError
from history_mcp.core.extras import MODULES
from history_mcp.core.settings import load_settings
from history_mcp.features.models.chat.model import ChatModel
from history_mcp.features.models.chat.references import UncheckedAnswer, answer_schema
from history_mcp.features.models.messages import ChatError, cut, parsed, request, size
from history_mcp.features.models.settings import ChatTarget
from tests.models.service import KEY, SECRET, Status, calls, claim, says

HELLO = request("Be brief.", ["Hello"])
SCHEMA = answer_schema({"type": "string"})


def complete(settings, messages=HELLO, **options):
    with ChatModel(settings) as model:
        return model.complete(messages, **options)


def test_a_request_is_masked_bounded_and_carries_the_key(service, connect):
    service.script = [says("<think>hm</think> Hello.")]
    settings = connect("secret_patterns = ['ACME-\\d+']")
    assert complete(settings, request("Be brief.", [f"Use {SECRET}, {KEY} or ACME-42 \ud800"])).text == "Hello."
    (sent,) = service.requests
    assert (sent.path, sent.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert sent.text == "Be brief.\nUse [redacted], [redacted] or [redacted] \ufffd"
    assert (sent.body["model"], sent.body["max_tokens"]) == ("small", 1024)


def test_nothing_of_an_openai_account_goes_to_another_address(service, connect, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private\nauthorization: Bearer private")
    service.otherwise = says("Hello.")
    complete(connect(api_key_env=""))
    complete(connect(api_key_env="", service="openai"))
    complete(connect())
    assert len(service.requests) == 3 and "private" not in str([sent.headers for sent in service.requests])


@pytest.mark.parametrize(
    ("table", "url", "variable", "room"),
    [
        ('service = "OpenAI"', "https://api.openai.com/v1", "OPENAI_API_KEY", 83_712),
        ('service = "openrouter"', "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", 83_712),
        ('base_url = "https://openrouter.ai/api/v1/"', "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", 83_712),
        ('service = "openrouter"\nbase_url = "https://llm.example/v1"', "https://llm.example/v1", "", 83_712),
        ('service = "ollama"\nbase_url = "http://box.example:1/v1"', "http://box.example:1/v1", "", 9216),
        ('service = "LM Studio"', "http://localhost:1234/v1", "", 9216),
    ],
)
def test_each_service_has_its_own_address_and_key(box, table, url, variable, room):
    box.configure(f'[chat]\nmodel = "m"\n{table}')
    target = ChatTarget.load(load_settings())
    assert (*target.endpoint, target.room) == (url, variable, room)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('model = "llama"', "names no service"),
        ('service = "ollama"', "names no model"),
        ('service = "openai"\nmodel = "m"', "OPENAI_API_KEY holds no key"),
        ('service = "openai"\napi_key = "sk-hush"', "did you mean api_key_env"),
        ('service = "openai"\napi_key_env = "sk-hush"', "not the key"),
        ('base_url = "https://me:hush@llm.example/v1"', "no key, password or query"),
        ('service = "ollama"\nmodel = "m"\nreply_tokens = 4000', "a quarter of context_tokens"),
        ('service = "ollama"\ntimeout = nan', "timeout cannot be used"),
    ],
)
def test_a_bad_table_is_refused_without_showing_a_key(box, table, words):
    box.configure(f"[chat]\n{table}")
    with pytest.raises(SettingsError, match=words) as raised:
        ChatModel(load_settings())
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("action", "words", "tries"),
    [
        (Status(429), "limiting the rate", 4),
        (Status(429, retry_after="3600"), "limiting the rate", 1),
        (Status(429, code="insufficient_quota"), "no quota left", 1),
        (Status(402), "no quota left", 1),
        (Status(401), r"refused the credentials.*the key is in TEST_KEY", 1),
        (Status(404), "no such model", 1),
        (Status(307), "no such model or path", 1),
        (Status(400), "refused the request", 1),
        (Status(400, "Too long", "context_length_exceeded"), "lower context_tokens", 1),
        (Status(503), "is failing", 3),
        ({"error": {"code": 429, "message": "upstream"}}, "limiting the rate", 4),
        ({"choices": [{"finish_reason": "error", "error": {"code": 502}, "message": {}}]}, "is failing", 3),
        (says('{"answer": "It is', "length"), "cut the reply short", 1),
        (says("", "content_filter"), "declined", 1),
        (says(None, refusal="I cannot"), "declined", 1),
        ("drop", "cannot be reached", 2),
        *((reply, "malformed", 2) for reply in ("cut", "flood", b"", b"null", b"[]", b"<html>", b'{"choices": [{')),
        *((reply, "malformed", 2) for reply in (says(""), says(None), says("<think>hm</think>"), {"choices": []})),
        *((reply, "malformed", 2) for reply in ({"choices": [7]}, {"choices": 7}, says(None, tool_calls=[{}]))),
        pytest.param(b"[" * 200_000, "malformed", 2, id="deep"),
    ],
)
def test_a_failure_is_explained_and_retried_only_if_that_may_help(service, connect, action, words, tries):
    service.otherwise = action
    with pytest.raises(ChatError, match=words) as raised:
        complete(connect())
    assert len(service.requests) == tries and KEY not in str(raised.value) and raised.value.__cause__ is None


def test_a_rate_limit_is_waited_out(service, connect):
    service.script = [Status(429, retry_after="0.3"), Status(502), says("Hello.")]
    began = time.monotonic()
    assert complete(connect()).text == "Hello."
    assert time.monotonic() - began >= 0.3


@pytest.mark.parametrize("action", ["hang", "trickle"])
def test_the_time_limit_covers_the_whole_reply(service, connect, action):
    service.otherwise = action
    with pytest.raises(ChatError, match="did not answer in time"):
        complete(connect(timeout=0.4))


def test_a_model_that_takes_tools_only_without_reasoning_is_told_so(service, connect):
    def reasoner(request):
        if request.tools and request.body.get("reasoning_effort") != "none":
            return Status(400, "Function tools with reasoning_effort are not supported for it in /v1/chat/completions.")
        return says("fine")

    service.otherwise = reasoner
    tools = [{"type": "function", "function": {"name": "look"}}]
    with ChatModel(connect()) as model:
        assert [model.complete(HELLO, tools=offered).text for offered in (tools, tools, ())] == ["fine"] * 3
    assert [request.body.get("reasoning_effort") for request in service.requests] == [None, "none", "none", None]


def test_a_field_that_the_server_names_in_its_refusal_is_left_out(service, connect):
    def picky(request):
        unknown = [name for name in ("max_tokens", "temperature", "response_format") if name in request.body]
        fenced = 'Here {it} is:\n```json\n{"answer": "Yes", "sources": [1], "confidence": "High"}\n```'
        return Status(400, f"Unsupported parameter: '{unknown[0]}'") if unknown else says(fenced)

    service.otherwise = picky
    with ChatModel(connect()) as model:
        assert model.fill(HELLO, SCHEMA, UncheckedAnswer) == UncheckedAnswer(**claim("Yes", "1"))
        model.fill(HELLO, SCHEMA, UncheckedAnswer)
    assert len(service.requests) == 5 and service.requests[-1].body["max_completion_tokens"] == 1024


def test_the_looser_shapes_of_other_servers_are_read(service, connect):
    loose = calls(("recall", {}))
    loose["choices"][0]["message"] |= {
        "content": [{"type": "text", "text": "Looking."}],
        "tool_calls": [{"function": {"name": "recall", "arguments": {"query": "x"}}}],
    }
    service.script = [loose]
    reply = complete(connect())
    assert (reply.text, reply.tool_calls[0].function.arguments) == ("Looking.", '{"query": "x"}')


def test_a_missing_extra_is_one_line(connect, monkeypatch):
    monkeypatch.setitem(MODULES, "openai", ("no_such_module",))
    with pytest.raises(HistoryError, match="extra 'openai' is not installed"):
        ChatModel(connect())


@given(st.text('{}[]":, \\anewrs1'), st.text(), st.integers(10, 60))
def test_any_reply_can_be_parsed_and_any_text_cut(reply, text, room):
    assert parsed(reply, UncheckedAnswer) is None or "answer" in reply
    assert size(cut(text, room)) <= room and text.startswith(cut(text, room).removesuffix("… (cut)"))
