import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from history_mcp.http.access_file import AccessFile
from history_mcp.http.grants import READ_SCOPE, Access, Grants
from history_mcp.http.passphrase import FREE_ATTEMPTS, Passphrase
from history_mcp.http.signing import Signer
from tests.http.harness import CALLBACK, PASSPHRASE, Flow, query_of, refusal, register, rpc
from tests.support import wait_until

INVALID_GRANT = (400, "invalid_grant")


def status(http, tokens):
    return rpc(http, tokens["access_token"]).status_code


def test_discovery_leads_from_a_401_to_the_endpoints(server, http):
    challenge = rpc(http, None).headers["www-authenticate"]
    resource = http.get(challenge.split('resource_metadata="')[1].split('"')[0]).json()
    assert (resource["resource"], resource["authorization_servers"]) == (f"{server.url}/mcp", [server.url])
    metadata = http.get("/.well-known/oauth-authorization-server").json()
    assert metadata["issuer"] == server.url
    assert metadata["registration_endpoint"] == f"{server.url}/register"
    assert metadata["code_challenge_methods_supported"] == ["S256"]
    assert metadata["scopes_supported"] == ["history:read"]


def test_approval_leaves_by_303_and_gives_a_short_lived_jwt_for_this_resource(server, http):
    flow = Flow(http, scope="claudeai offline_access")
    left = flow.answer(flow.page(resource=f"{server.url}/mcp", scope="claudeai offline_access"))
    answer = query_of(left.headers["location"])
    assert left.status_code == 303
    assert left.headers["location"].startswith(f"{CALLBACK}?")
    assert (answer["state"], answer["iss"]) == ("a b&c=é", server.url)
    tokens = flow.redeem(answer["code"], resource=f"{server.url}/mcp").json()
    claims = jwt.decode(tokens["access_token"], options={"verify_signature": False})
    assert (claims["aud"], claims["exp"] - claims["iat"], claims["scope"]) == (f"{server.url}/mcp", 900, "history:read")
    assert status(http, tokens) == 200


def test_a_reused_code_is_refused_and_ends_the_grant(http):
    flow = Flow(http)
    tokens = flow.redeem(code := flow.code()).json()
    assert refusal(flow.redeem(code)) == INVALID_GRANT
    assert status(http, tokens) == 401


def test_a_code_needs_its_verifier_client_redirect_and_resource(http):
    flow, other = Flow(http), Flow(http)
    code = flow.code()
    assert refusal(flow.redeem(code, code_verifier=other.verifier)) == INVALID_GRANT
    assert refusal(other.redeem(code, code_verifier=flow.verifier)) == INVALID_GRANT
    assert refusal(flow.redeem(code, redirect_uri=f"{CALLBACK}/x")) == (400, "invalid_request")
    assert refusal(flow.redeem(code, resource="https://other.example/mcp")) == (400, "invalid_target")
    assert flow.redeem(code).status_code == 200


def test_a_late_code_or_refresh_token_is_refused(server, http):
    flow = Flow(http)
    tokens, code = flow.tokens(), flow.code()
    with server.state.writing() as database:
        database.execute("UPDATE codes SET expires = ?", (int(time.time()) - 1,))
        database.execute("UPDATE grants SET expires = 1 WHERE client IS NOT NULL AND refresh_hash IS NOT NULL")
    assert refusal(flow.redeem(code)) == refusal(flow.refresh(tokens)) == INVALID_GRANT


def test_refresh_tokens_rotate_and_reuse_ends_the_grant(http):
    flow = Flow(http)
    first = flow.tokens()
    assert refusal(Flow(http).refresh(first)) == INVALID_GRANT
    assert refusal(flow.refresh(first, scope="memory:write")) == (400, "invalid_scope")
    third = flow.refresh(flow.refresh(first).json()).json()
    assert status(http, third) == 200
    assert refusal(flow.refresh(first)) == INVALID_GRANT
    assert status(http, third) == 401
    assert refusal(flow.refresh(third)) == INVALID_GRANT


def test_of_simultaneous_uses_one_succeeds(http):
    flow = Flow(http)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(answer.status_code for answer in pool.map(flow.redeem, [flow.code()] * 4)) == [200, 400, 400, 400]


def test_windows_that_refresh_at_once_all_keep_their_access(http):
    flow = Flow(http)
    with ThreadPoolExecutor(4) as pool:
        renewed = [answer.json() for answer in pool.map(flow.refresh, [flow.tokens()] * 4)]
    assert len({tokens["refresh_token"] for tokens in renewed}) == 1
    assert [status(http, tokens) for tokens in (*renewed, flow.refresh(renewed[-1]).json())] == [200] * 5


def test_after_the_grace_a_spent_refresh_token_ends_the_grant(box, monkeypatch):
    monkeypatch.setattr("history_mcp.http.grants.REFRESH_GRACE_SECONDS", 0)
    grants = Grants(AccessFile(box.home))
    grant, code = grants.approve("client", "name", Access([READ_SCOPE], ["default"]), "{}")
    first = grants.redeem(grant, code)
    assert grants.rotate(grant, first) and grants.rotate(grant, first) is None and grants.all() == []


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_revoking_either_token_ends_both(http, kind):
    flow = Flow(http)
    tokens = flow.tokens()
    Flow(http).post("/revoke", token=tokens[kind])
    assert status(http, tokens) == 200
    assert flow.post("/revoke", token=tokens[kind]).status_code == 200
    assert status(http, tokens) == 401
    assert refusal(flow.refresh(tokens)) == INVALID_GRANT


def test_foreign_tokens_are_refused(server, team_server, http):
    flow = Flow(http)
    tokens = flow.tokens()
    claims = jwt.decode(tokens["access_token"], options={"verify_signature": False})
    header = {"kid": jwt.get_unverified_header(tokens["access_token"])["kid"]}

    def signed(issuer, audience):
        return Signer(server.state, issuer).sign(claims, kind="at+jwt", audience=audience, seconds=600)

    assert rpc(http, signed(server.url, claims["aud"])).status_code == 200
    for token in (
        signed(server.url, "https://other.example/mcp"),
        signed("https://other.example", claims["aud"]),
        jwt.encode(claims, Ed25519PrivateKey.generate(), "EdDSA", header),
        jwt.encode(claims, None, "none", header),
        query_of(flow.authorize().headers["location"])["ticket"],
        tokens["refresh_token"],
        team_server.token(),
    ):
        assert rpc(http, token).status_code == 401


def test_an_access_token_expires(serve):
    with serve(access_token_seconds=1).visitor() as http:
        flow = Flow(http)
        tokens = flow.tokens()
        assert wait_until(lambda: status(http, tokens) == 401)
        assert flow.refresh(tokens).status_code == 200


@pytest.mark.parametrize("method", ["client_secret_post", "client_secret_basic"])
def test_a_client_with_a_secret_must_show_it(server, http, method):
    flow = Flow(http, token_endpoint_auth_method=method)
    code, secret = flow.code(), flow.client["client_secret"]
    assert refusal(flow.redeem(code)) == refusal(flow.redeem(code, client_secret="x")) == (401, "invalid_client")
    if method == "client_secret_basic":
        http.auth = (flow.client["client_id"], secret)
    tokens = flow.redeem(code, **({} if http.auth else {"client_secret": secret})).json()
    stored = server.state.path.read_bytes()
    for private in (secret, code, PASSPHRASE, tokens["access_token"], *tokens["refresh_token"].split(".")):
        assert private.encode() not in stored


@pytest.mark.parametrize(
    "uri",
    [
        "javascript:alert(1)",
        "data:text/html,x",
        "http://client.example/callback",
        "http://localhost.client.example/callback",
        "https://claude.ai@client.example/callback",
        "https://client.example/callback#x",
        "https://*.client.example/callback",
        "https://client.example/" + "x" * 600,
    ],
)
def test_a_bad_redirect_cannot_be_registered(http, uri):
    assert refusal(register(http, redirect_uris=[CALLBACK, uri])) == (400, "invalid_redirect_uri")


@pytest.mark.parametrize(
    "change",
    [
        {"redirect_uri": "https://evil.example/callback"},
        {"redirect_uri": "https://client.example:8443/callback"},
        {"redirect_uri": f"{CALLBACK}/more"},
        {"redirect_uri": f"{CALLBACK}?next=x"},
        {"redirect_uri": "http://localhost:5000/other"},
        {"redirect_uri": "http://name@localhost:5000/callback"},
        {"client_id": "<b>unknown</b>"},
        {"code_challenge_method": "plain"},
        {"code_challenge": ""},
        {"response_type": "token"},
        {"resource": "https://other.example/mcp"},
        {"state": "x" * 3000},
    ],
    ids=lambda change: str(change)[:60],
)
def test_a_bad_request_stops_on_our_own_page(http, change):
    response = Flow(http, redirect_uris=[CALLBACK, "http://localhost:4000/callback"]).authorize(**change)
    assert (response.status_code, response.headers.get("location")) == (400, None)
    assert "request cannot be used" in response.text
    assert "<b>" not in response.text


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]"])
def test_a_loopback_redirect_may_change_its_port(http, host):
    flow = Flow(http, redirect_uris=[f"http://{host}:4000/callback"])
    flow.redirect = f"http://{host}:5123/callback"
    location = flow.answer().headers["location"]
    assert location.startswith(f"{flow.redirect}?")
    assert flow.redeem(query_of(location)["code"]).status_code == 200


def test_a_redirect_with_no_path_matches_itself(http):
    flow = Flow(http, redirect_uris=["https://client.example"])
    assert flow.redeem(flow.code()).status_code == 200


@pytest.mark.parametrize("path", ["/authorize", "/consent", "/token", "/revoke"])
def test_a_broken_form_is_the_senders_fault(http, path):
    response = http.post(path, content=b"x", headers={"Content-Type": "multipart/form-data; boundary=z"})
    assert (response.status_code, response.text) == (400, "Invalid multipart data.")


def test_the_form_works_only_from_the_browser_that_loaded_it(server, http):
    flow = Flow(http)
    page = flow.page()
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert flow.answer(page, csrf="é").status_code == 403
    assert flow.answer(page, headers={"Origin": "https://evil.example"}).status_code == 403
    assert flow.answer(page, ticket="a.b.c").status_code == 400
    assert flow.answer(page, headers={"Cookie": "history-mcp-consent=another"}).status_code == 403
    flow.page()  # a second tab does not spoil the first
    assert flow.answer(page, headers={"Origin": server.url}).status_code == 303


def test_grants_clients_and_the_throttle_survive_a_restart(serve):
    server = serve()
    with server.visitor() as http:
        flow = Flow(http)
        tokens, code, page = flow.tokens(), flow.code(), flow.page()
        with ThreadPoolExecutor(8) as pool:
            guesses = pool.map(lambda guess: flow.answer(page, passphrase=guess).status_code, "abcdefgh")
        assert sorted(guesses) == [403] * FREE_ATTEMPTS + [429] * (8 - FREE_ATTEMPTS)
        server.state.set_meta(wait_until=server.state.meta()["wait_until"] + 600)  # however slow the restart
        server.process.kill()
        server.process.wait()
        server.start()

        assert status(http, tokens) == flow.refresh(tokens).status_code == flow.redeem(code).status_code == 200
        waiting = flow.answer(page)
        assert waiting.status_code == 429
        assert "Too many wrong attempts" in waiting.text
        Passphrase(server.state).set(PASSPHRASE)
        assert flow.answer(page).status_code == 303


def test_with_no_passphrase_nothing_can_be_approved(serve):
    with serve(passphrase=False).visitor() as http:
        flow = Flow(http)
        ticket = query_of(flow.authorize().headers["location"])["ticket"]
        assert "history-mcp token passphrase" in flow.page().text
        assert flow.answer(ticket=ticket, passphrase="").status_code == 403


def test_behind_a_tunnel_everything_has_the_public_name(serve):
    public = "https://history.example.com"
    server = serve("--public-url", "HTTPS://History.Example.com:443/mcp/")
    with server.visitor(Host="history.example.com") as http:
        assert http.get("/.well-known/oauth-protected-resource/mcp").json()["resource"] == f"{public}/mcp"
        assert http.get("/.well-known/oauth-authorization-server").json()["token_endpoint"] == f"{public}/token"
        flow = Flow(http)
        assert flow.authorize().headers["location"].startswith(f"{public}/consent?")
        page = flow.page(resource=f"{public}/mcp")
        cookie = page.headers["set-cookie"]
        assert cookie.startswith("__Host-")
        assert "Secure" in cookie
        assert status(http, flow.tokens(page=page, headers={"Cookie": cookie.split(";")[0], "Origin": public})) == 200
    assert f" {public}/mcp " in server.box.run("token", "create").stdout
