"""The `token` command and the file behind it."""

import json
import shlex
import shutil
import sqlite3
import time
import unicodedata
from contextlib import closing

import pytest
from mcp.shared.auth import OAuthClientInformationFull

from history_mcp.core.errors import StoreError
from history_mcp.http import clients
from history_mcp.http.access_file import AccessFile
from history_mcp.http.grants import READ_SCOPE, Access, Grants
from history_mcp.http.passphrase import FREE_ATTEMPTS, Passphrase, ThrottledError
from tests.http.harness import CALLBACK, PASSPHRASE, Flow, rpc
from tests.support import REPOSITORY


def test_the_printed_line_connects_and_the_token_is_never_shown_again(server, http):
    words = shlex.split(server.box.run("token", "create", "my laptop", env=server.env).stdout.splitlines()[-1])
    assert words[:9] == f"claude mcp add --scope user --transport http history {server.url}/mcp".split()
    token = words[10].removeprefix("Authorization: Bearer ")
    assert rpc(http, token).status_code == 200
    listed = server.box.run("token", "list", env=server.env).stdout
    assert "my laptop" in listed
    assert token not in listed
    assert token.encode() not in server.box.stored_bytes()
    assert server.state.path.stat().st_mode & 0o777 == 0o600


def test_oauth_grants_are_listed_and_revoked_too(server, http):
    tokens = Flow(http, client_name="Odd\x1b[2J\n\u202ename").tokens()
    listed = json.loads(server.box.run("token", "list", "--json", env=server.env).stdout)[-1]
    assert (listed["kind"], listed["name"]) == ("oauth", "Odd[2J name (client.example)")
    server.box.run("token", "revoke", listed["id"], env=server.env)
    assert rpc(http, tokens["access_token"]).status_code == 401


def test_a_token_names_its_scopes_tenants_and_end(box):
    box.configure('[remote]\ntenant = "shop"')
    plain = json.loads(box.run("token", "create", "--json").stdout)
    assert (plain["scopes"], plain["tenants"], plain["expires"]) == (["history:read"], ["shop"], None)
    box.run("token", "create", "ci", "--write", "--tenant", "A,b", "--tenant", "c", "--days", "2")
    grant = Grants(AccessFile(box.home)).named("CI")
    assert (grant.scopes, grant.tenants) == (("history:read", "memory:write"), ("a", "b", "c"))
    assert grant.expires - grant.created == 2 * 86_400


def test_revoking_never_guesses(box):
    grants = Grants(AccessFile(box.home))
    ids = [grants.create_token("twin", Access([READ_SCOPE], ["default"]))[0].id for _ in range(2)]
    assert ", ".join(ids) in box.run("token", "revoke", "twin").stderr
    assert "No token has that id or name" in box.run("token", "revoke", "").stderr
    assert len(grants.all()) == 2
    box.run("token", "revoke", "--all")
    assert grants.all() == []


@pytest.mark.parametrize("arguments", [["create", "--tenant", ""], ["create", "a\x1bb"], ["passphrase"], ["revoke"]])
def test_bad_input_gets_one_line_and_changes_nothing(box, arguments):
    done = box.run("token", *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert (Grants(AccessFile(box.home)).all(), AccessFile(box.home).meta()) == ([], {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_piped_passphrase_matches_what_is_typed_later(box, encoding):
    assert box.run("token", "passphrase", input=f"{PASSPHRASE}\r\n".encode(encoding), text=False).returncode == 0
    assert Passphrase(AccessFile(box.home)).check(unicodedata.normalize("NFD", PASSPHRASE))


def test_the_wait_doubles_up_to_a_limit_and_success_clears_it(box, monkeypatch):
    now = [1_000_000]
    monkeypatch.setattr(time, "time", lambda: now[0])
    state = AccessFile(box.home)
    passphrase, waits = Passphrase(state), []
    passphrase.set(PASSPHRASE)
    state.set_meta(attempts=FREE_ATTEMPTS - 1)
    for _ in range(6):
        assert not passphrase.check("guess")
        with pytest.raises(ThrottledError) as refused:
            passphrase.check(PASSPHRASE)
        waits.append(refused.value.seconds)
        now[0] += waits[-1]
    assert waits == [30, 60, 120, 240, 480, 900]
    assert [passphrase.check(attempt) for attempt in (PASSPHRASE, "guess", PASSPHRASE)] == [True, False, True]


def test_registrations_are_bounded_and_never_push_out_an_approved_client(box, monkeypatch):
    monkeypatch.setattr(clients, "MAX_UNAPPROVED_CLIENTS", 2)
    state = AccessFile(box.home)
    known = clients.Clients(state)
    for name in "abcde":
        known.register(OAuthClientInformationFull(client_id=name, redirect_uris=[CALLBACK]))
        if name == "a":
            Grants(state).approve("a", "", Access([READ_SCOPE], ["default"]), "{}")
    assert [name for name in "abcde" if known.get(name)] == ["a", "d", "e"]


@pytest.mark.parametrize(
    ("change", "advice"),
    [("user_version = 99", "upgrade this one"), ("application_id = 7", "another program"), (None, "is damaged")],
)
def test_a_newer_foreign_or_damaged_file_is_refused_untouched(box, change, advice):
    path = AccessFile(box.home).path
    if change:
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA {change}")
    else:
        path.write_bytes(b"not a database" * 100)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=advice):
        AccessFile(box.home)
    assert path.read_bytes() == before


@pytest.mark.parametrize("lists_chat", [True, False])
def test_a_file_of_format_1_keeps_its_tokens_their_permissions_and_the_passphrase(box, lists_chat):
    box.home.mkdir()
    path = shutil.copy(REPOSITORY / "fixtures/stores/access-1.sqlite3", box.home / "access.sqlite3")
    if not lists_chat:  # as in the first release, where every token could use the chat model
        with closing(sqlite3.connect(path)) as database:
            database.execute("DROP TABLE without_chat")
    file = AccessFile(box.home)
    grants = [Grants(file).by_token("hmcp_" + digit * 64) for digit in "12"]
    assert [(grant.name, grant.may_chat) for grant in grants] == [("chats", True), ("reads", not lists_chat)]
    assert Passphrase(file).check("four invented words here")
