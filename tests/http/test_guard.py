"""Bind addresses other than loopback, checked by building the application. No socket is opened."""

import asyncio

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.app import Application
from history_mcp.core.errors import SettingsError
from history_mcp.core.settings import load_settings
from history_mcp.features.base import Offer
from history_mcp.http import guard
from history_mcp.http.access_file import AccessFile
from history_mcp.http.app import build_app
from history_mcp.http.settings import RemoteSettings, check_origin


def ask(box, settings, path="/health", method="GET", **headers):
    """The answer to a request that arrived at 192.0.2.7."""
    app = build_app(Offer([], None), AccessFile(box.home), RemoteSettings(**settings), lambda: False)
    request = httpx2.Request(method, f"http://192.0.2.7:8765{path}", headers=headers)
    return asyncio.run(httpx2.ASGITransport(app).handle_async_request(request))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "desktop.example"])
def test_host_and_origin_are_checked_at_every_bind_address(box, host):
    for name in ("evil.example", "192.0.2.8:8765", "0.0.0.0:8765", "localhost.evil.example", "localhost:1@evil", ""):
        assert ask(box, {"host": host}, Host=name).status_code == 421
    for name in ("192.0.2.7:8765", "LOCALHOST", "[::1]:9000"):
        assert ask(box, {"host": host}, Host=name, Origin=f"http://{name}").status_code == 200
        assert ask(box, {"host": host}, Host=name, Origin="https://evil.example").status_code == 403


def test_a_public_url_admits_its_name_and_only_its_own_origin(box):
    settings, name = {"public_url": "https://history.example.com"}, "history.example.com"
    assert ask(box, {}, Host=name).status_code == 421
    assert ask(box, settings, Host=name, Origin=f"https://{name}").status_code == 200
    assert ask(box, settings, Host=name, Origin=f"http://{name}").status_code == 403
    assert ask(box, settings, Host=f"x.{name}").status_code == 421


def test_an_allowed_origin_may_call_from_a_browser(box):
    origin = "http://localhost:6274"
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    allowed = ask(box, {"allowed_origins": [origin]}, "/mcp", "OPTIONS", Origin=origin, **asking)
    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (200, origin)
    assert ask(box, {}, "/mcp", "OPTIONS", Origin=origin, **asking).status_code == 403


@pytest.mark.parametrize("settings", [{"host": "192.0.2.7"}, {"public_url": "http://desktop.example:8765"}])
def test_oauth_is_off_over_plain_http_beyond_this_machine(box, settings):
    assert ask(box, settings, "/consent").status_code == 404
    assert "resource_metadata" not in ask(box, settings, "/mcp").headers["www-authenticate"]


def test_flags_beat_the_environment_which_beats_the_file(box, monkeypatch):
    box.configure('[remote]\nport = 1\nhost = "::1"\npublic_url = "https://a.example/"\ntenant = "Shop"')
    monkeypatch.setenv("HISTORY_MCP_REMOTE_PORT", "2")
    monkeypatch.setenv("HISTORY_MCP_REMOTE_PUBLIC_URL", "https://b.example")
    remote = RemoteSettings.load(Application(load_settings()), port=3, host=None)
    assert (remote.local_origin, remote.resource, remote.tenant) == ("http://[::1]:3", "https://b.example/mcp", "shop")


@pytest.mark.parametrize(
    "line",
    [
        'public_url = "ftp://a.example"',
        'public_url = "https://a.example/history"',
        'public_url = "https://me:secret@a.example"',
        'host = "localhost:80"',
        'host = "999.1.1.1"',
        'allowed_origins = ["*"]',
        'tenant = "two words"',
        "port = 70000",
    ],
)
def test_a_bad_setting_names_its_place(box, line):
    box.configure(f"[remote]\n{line}")
    with pytest.raises(SettingsError, match=rf"config.toml: \[remote\] {line.split()[0]} cannot be used: \w"):
        RemoteSettings.load(Application(load_settings()))


@given(st.sampled_from(["", "http://", "https://a"]), st.text('a.:/@#?[]1%é\\ \n"', max_size=12))
def test_an_origin_is_refused_or_has_one_plain_spelling(start, rest):
    try:
        origin = check_origin(start + rest)
    except ValueError:
        return
    assert check_origin(origin) == origin
    assert not set(origin) & set('@#?%é\\ \n"')


def test_a_rate_limit_refills_and_forgets_the_quietest(monkeypatch):
    monkeypatch.setattr(guard, "MAX_KEYS", 2)
    now = [0.0]
    limit = guard.RateLimit(2, lambda: now[0])
    assert [limit.take("a") for _ in range(3)] == [0, 0, 30]
    now[0] = 30
    assert [limit.take("a") for _ in range(2)] == [0, 30]
    assert [limit.take(key) for key in "bacade"] == [0, 30, 0, 30, 0, 0]
    assert limit.take("a") == 0


def test_one_ipv6_subscriber_is_one_stranger():
    assert guard.network_of("2001:db8::1") == guard.network_of("2001:db8::2") != guard.network_of("2001:db8:1::1")
    assert guard.network_of("::ffff:192.0.2.7") == "192.0.2.7"
