"""The providers' own client libraries against loopback servers."""

import logging
import time
from email.utils import formatdate

import pytest

from history_mcp.features.models.embeddings import hosted
from history_mcp.features.models.faults import ServiceError
from history_mcp.vectors import MeaningError
from tests.embeddings.servers import KEY
from tests.support import put, wait_until
from tests.vectors.embedded import GARDEN, LOGIN, RETRY

BAD_REPLIES = ["empty", "cut", "half", "html", "null", "other", "fewer", "hollow", "words", "holes", "nan", "drop"]


def only(*services):
    return pytest.mark.parametrize("server", services, indirect=True)


def test_fills_and_searches_by_the_protocol(server, connect):
    embedded = connect().put("a", RETRY, GARDEN, LOGIN)
    embedded.fill()
    assert [embedded.ranked(query)[0] for query in ("payment gateway", "their accounts", "tomato")] == [
        RETRY,
        LOGIN,
        GARDEN,
    ]
    first, last = server.requests[0], server.requests[-1]
    assert KEY in last.authorization
    cohere = {"model": "embed-english-v3.0", "embedding_types": ["float"], "truncate": "END"}
    assert (last.path, last.body) == {
        "openai": (
            "/v1/embeddings",
            {"model": "text-embedding-3-small", "input": ["tomato"], "encoding_format": "float"},
        ),
        "cohere": ("/v2/embed", cohere | {"texts": ["tomato"], "input_type": "search_query"}),
        "bedrock": ("/model/amazon.titan-embed-text-v2:0/invoke", {"inputText": "tomato"}),
    }[server.service]
    assert first.body.get("input_type") == ("search_document" if server.service == "cohere" else None)
    assert f"at 127.0.0.1:{server.server_port}, which is sent your prompts" in embedded.vectors.describe()


def test_batches_are_full_and_within_the_limit_and_no_text_goes_twice(server, connect):
    texts = [f"note {n}" for n in range(140)]
    embedded = connect(batch_size=5000).put("a", *texts).put("copy", *texts[:9])
    embedded.fill()
    assert connect().fill() == []
    assert sorted(server.texts()) == sorted(texts)
    assert len(server.requests[0].texts) == {"openai": 128, "cohere": 96, "bedrock": 1}[server.service]


@only("openai")
def test_a_long_message_is_spread_over_small_batches(server, connect):
    embedded = connect(batch_size=2).put("a", "\n\n".join([RETRY * 6, LOGIN * 6, GARDEN * 7]))
    embedded.fill()
    assert [len(request.texts) for request in server.requests] == [2, 1]
    assert embedded.similar("tomato").offsets.tolist() == [len(RETRY * 6 + LOGIN * 6) + 4]


def test_rides_out_rate_limits_and_passing_failures(server, connect):
    server.script = [503, "cut", *[429] * 6]
    embedded = connect().put("a", GARDEN)
    embedded.fill()
    assert server.texts() == [GARDEN] * 9
    assert embedded.ranked("tomato") == [GARDEN]


def test_waits_as_long_as_it_is_told_and_stops_waiting_when_closed(server, connect):
    server.otherwise, server.retry_after = 429, "100"
    embedded = connect().put("a", GARDEN)
    steps = embedded.vectors.fill(embedded.snapshot())
    wait_until(lambda: next(steps) and server.requests)
    assert [next(steps).done, next(steps).done] == [0, 0]
    embedded.vectors.close()
    with pytest.raises(MeaningError, match="limiting the rate"):
        list(steps)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [({"retry-after": "7"}, 7), ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5), ({"retry-after": "soon"}, 0)],
)
def test_retry_after_as_a_number(headers, seconds):
    assert ServiceError.of_status(429, headers).retry_after == seconds


def test_retry_after_as_a_date():
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert 3000 < ServiceError.of_status(429, headers).retry_after <= 3600


def test_resumes_after_an_outage_without_paying_twice(server, connect):
    server.script, server.otherwise = ["answer"], 503
    embedded = connect(batch_size=1).put("a", RETRY, GARDEN)
    with pytest.raises(MeaningError, match="is failing"):
        embedded.fill()
    assert "paused" in embedded.vectors.describe()
    server.otherwise, server.requests = "answer", []
    connect().fill()
    assert server.texts() == [RETRY]


@only("openai")
def test_a_failed_fill_is_not_tried_again_at_once(server, connect, monkeypatch):
    monkeypatch.setattr("history_mcp.vectors.vectors._FIRST_PAUSE_SECONDS", 600)
    server.otherwise = 401
    embedded = connect().put("a", GARDEN)
    for _ in range(3):
        with pytest.raises(MeaningError, match="the key is in TEST_KEY"):
            embedded.fill()
    assert len(server.requests) == 1
    assert "refused the credentials" in embedded.similar("tomato").notice


def test_no_bad_reply_becomes_a_vector(server, connect):
    embedder = connect().service()
    for reply in BAD_REPLIES:
        server.otherwise = reply
        with pytest.raises(MeaningError, match=r"malformed reply|cannot be reached"):
            embedder.embed([GARDEN, RETRY])
    embedder.close()


def test_lasting_errors_are_not_retried_and_quote_nothing(server, connect, caplog):
    caplog.set_level(logging.DEBUG)
    embedder = connect().service()
    for status, words in {401: "credentials", 403: "credentials", 404: "no such model", 400: "refused the"}.items():
        server.otherwise, server.requests = status, []
        with pytest.raises(MeaningError, match=words) as caught:
            embedder.embed([GARDEN])
        assert len(server.requests) == 1
        assert "tomato" not in f"{caught.value} {caplog.text}"
        assert KEY not in f"{caught.value} {caplog.text}"
    embedder.close()


def test_a_redirect_is_not_followed(server, connect):
    server.otherwise = 307
    with pytest.raises(MeaningError, match="base_url"):
        connect().put("a", GARDEN).fill()
    assert not any("elsewhere" in request.path for request in server.requests)


@only("openai")
def test_an_empty_account_is_not_taken_for_a_rate_limit(server, connect):
    server.otherwise = "unpaid"
    with pytest.raises(MeaningError, match="billing"):
        connect().put("a", GARDEN).fill()
    assert len(server.requests) == 1


@only("bedrock")
def test_a_quota_is_not_taken_for_a_bad_text(server, connect):
    server.script = ["over quota"]
    embedded = connect().put("a", GARDEN)
    embedded.fill()
    assert embedded.ranked("tomato") == [GARDEN]


def test_one_refused_text_does_not_hold_up_the_rest(server, connect):
    server.refused_word = "gateway"
    embedded = connect().put("a", GARDEN, RETRY, LOGIN)
    embedded.fill()
    assert embedded.fill() == []
    assert embedded.ranked("tomato") == [GARDEN, LOGIN]
    assert "keywords only" in embedded.similar("gateway").notice
    assert embedded.similar("accounts").notice == ""


@only("openai")
def test_when_every_request_is_refused_no_text_is_written_off(server, connect):
    server.otherwise = 400
    embedded = connect().put("a", GARDEN, RETRY)
    with pytest.raises(MeaningError, match="check model and dimensions"):
        embedded.fill()
    assert embedded.files() == []


def test_a_silent_server_times_out_the_fill(server, connect):
    server.otherwise = "hang"
    with pytest.raises(MeaningError, match="did not answer in time"):
        connect(timeout=0.1).put("a", GARDEN).fill()


@pytest.mark.parametrize("fault", ["hang", "trickle", 429, "half"])
def test_in_an_outage_search_says_so_and_leaves_the_service_alone(server, connect, fault):
    connect().put("a", GARDEN).fill()
    embedded = connect(query_timeout=0.3)
    server.otherwise, server.requests = fault, []
    for query in ("tomato", "balcony"):
        found = embedded.similar(query)
        assert len(found.rows) == 0
        assert found.notice.startswith("Searched by keywords only. 127.0.0.1")
    assert server.texts() in ([], ["tomato"])


def test_search_recovers_with_the_service(server, connect, monkeypatch):
    monkeypatch.setattr(hosted, "_OUTAGE_SECONDS", 0)
    embedded = connect().put("a", GARDEN)
    embedded.fill()
    server.script = [503]
    assert embedded.ranked("tomato") == []
    assert embedded.ranked("tomato") == [GARDEN]


def test_a_query_is_masked_before_it_is_cut_or_sent(server, connect, monkeypatch):
    monkeypatch.setenv("HISTORY_MCP_SECRET_PATTERNS", r"ACME-\d{20}")
    embedded = connect().put("a", GARDEN)
    embedded.fill()
    embedded.similar("why does ghp_" + "a1B2c3D4e5F6" * 3 + " fail \ud800")
    assert server.texts()[-1] == "why does [redacted] fail ?"
    embedded.similar("word " * 397 + "ACME-" + "7" * 20)
    assert server.texts()[-1].endswith("word [redacted]")


def test_models_and_sizes_never_share_vectors(server, connect):
    variants = [connect().put("a", GARDEN), connect(model="other"), connect(dimensions=512)]
    for embedded in variants:
        assert embedded.ranked("tomato") == []
        embedded.fill()
        assert embedded.ranked("tomato") == [GARDEN]
    assert len(embedded.files()) == len({embedded.vectors.model_name() for embedded in variants}) == 3


@only("openai")
def test_another_model_under_the_same_name_is_refused(server, connect):
    embedded = connect().put("a", GARDEN)
    embedded.fill()
    server.dimensions = 64
    assert "it is another model" in embedded.similar("tomato").notice
    with pytest.raises(MeaningError, match="it is another model"):
        embedded.put("b", RETRY).fill()


@only("openai")
def test_a_text_forgotten_in_flight_is_not_saved(server, connect):
    server.otherwise = "hang"
    embedded = connect().put("a", GARDEN)
    steps = embedded.vectors.fill(embedded.snapshot())
    wait_until(lambda: next(steps) and server.requests)
    put(embedded.store, "a")
    embedded.vectors.purge()
    server.released.set()
    list(steps)
    assert embedded.vectors.describe().endswith("; 0 texts embedded")


@only("openai")
def test_the_product_sends_only_masked_prose_of_visible_projects(server, connect, box, monkeypatch):
    connect()
    box.talk("/work/private").user("the merger plan")
    talk = box.talk().user("water the tomato with ghp_" + "a1B2c3D4e5F6" * 3).claude("Twice a week.")
    talk.tool("Bash", {"command": "ls"}, "seeds.txt")
    box.history()
    monkeypatch.setenv("HISTORY_MCP_EXCLUDE_PROJECTS", "/work/private")
    history = box.history(semantic="auto")
    assert sorted(server.texts()) == ["Twice a week.", "water the tomato with [redacted]"]
    server.otherwise = 503
    result = history.search("tomato")
    assert [hit.conversation.id for hit in result.hits] == [talk.id]
    assert any("keywords only" in notice for notice in result.notices)
