"""A real `serve --http` process, and a client that walks the OAuth flow one request at a time."""

import base64
import hashlib
import html
import itertools
import os
import re
import secrets
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from history_mcp.http.access_file import AccessFile
from history_mcp.http.grants import READ_SCOPE, Access, Grants
from history_mcp.http.passphrase import Passphrase
from tests.support import wait_until

PASSPHRASE = "crème lantern otter brick"
CALLBACK = "https://client.example/callback"
ACCEPT = {"Accept": "application/json, text/event-stream"}
FOUR_TOOLS = {"search_conversations", "get_conversation", "list_recent", "list_projects"}
WITH_MORE_TOOLS = [sys.executable, str(Path(__file__).with_name("more_tools.py"))]

_visitors = itertools.count(1)


class Server:
    def __init__(self, box, *flags, command=None, passphrase=True, **settings):
        self.box, self.flags = box, flags
        self.command = command or [*box.command, "serve", "--http"]
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("CLAUDE", "HISTORY_MCP"))}
        self.env |= box.env | {f"HISTORY_MCP_REMOTE_{name.upper()}": str(value) for name, value in settings.items()}
        self.state = AccessFile(box.home)
        self.grants = Grants(self.state)
        if passphrase and not Passphrase(self.state).is_set():
            Passphrase(self.state).set(PASSPHRASE)
        self.port = 0
        self.start()

    def start(self):
        self.log_path = self.box.root / f"server-{secrets.token_hex(4)}.log"
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [*self.command, *self.flags],
                env=self.env | {"HISTORY_MCP_REMOTE_PORT": str(self.port)},
                cwd=self.box.root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.port = int(wait_until(self._announced)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def _announced(self):
        assert self.process.poll() is None, self.log
        return re.search(r"listening on \S+:(\d+)\)", self.log)

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(40)
        finally:
            self.process.kill()

    @property
    def log(self):
        return self.log_path.read_text()

    def token(self, *, scopes=(READ_SCOPE,), tenants=("default",), seconds=None, may_chat=False):
        return self.grants.create_token("test", Access(scopes, tenants, may_chat), seconds)[1]

    def visitor(self, **headers):
        """A new stranger, as a proxy on this machine would present one."""
        headers = {"X-Forwarded-For": f"2001:db8:{next(_visitors):x}::1"} | headers
        return httpx2.Client(base_url=self.url, headers=headers, timeout=40, trust_env=False)

    @asynccontextmanager
    async def client(self, token, mode="auto"):
        if mode == "sse":
            async with Client(
                sse_client(f"{self.url}/sse", headers=bearer(token), timeout=40), mode="legacy"
            ) as client:
                yield client
        else:
            async with (
                httpx2.AsyncClient(headers=bearer(token), timeout=40, trust_env=False) as http,
                Client(streamable_http_client(f"{self.url}/mcp", http_client=http), mode=mode) as client,
            ):
                yield client


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def rpc(http, token, method="ping", params=None, *, path="/mcp", **headers):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    return http.post(path, json=message, headers=ACCEPT | bearer(token) | headers)


def call(http, token, tool, **arguments):
    """A tool's text, and whether it is an error."""
    result = rpc(http, token, "tools/call", {"name": tool, "arguments": arguments}).json()["result"]
    return result["content"][0]["text"], result.get("isError", False)


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def register(http, **metadata):
    return http.post("/register", json={"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"} | metadata)


class Flow:
    """One registered client, and the browser of the person who connects it."""

    def __init__(self, http, **metadata):
        self.http, self.client = http, register(http, **metadata).json()
        self.redirect = self.client["redirect_uris"][0]
        self.verifier = secrets.token_urlsafe(40)

    def authorize(self, **changes):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        query = {"response_type": "code", "client_id": self.client["client_id"], "redirect_uri": self.redirect}
        query |= {"code_challenge": challenge, "code_challenge_method": "S256", "state": "a b&c=é"}
        return self.http.get("/authorize", params=query | changes)

    def page(self, **changes):
        return self.http.get("/consent", params=query_of(self.authorize(**changes).headers["location"]))

    def answer(self, page=None, headers=None, **changes):
        hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', (page or self.page()).text)
        form = {name: html.unescape(value) for name, value in hidden} | {"decision": "allow", "passphrase": PASSPHRASE}
        return self.http.post("/consent", data=form | changes, headers=headers)

    def code(self, **answers):
        return query_of(self.answer(**answers).headers["location"])["code"]

    def post(self, path, **form):
        return self.http.post(path, data={"client_id": self.client["client_id"]} | form)

    def redeem(self, code, **changes):
        form = {"code": code, "code_verifier": self.verifier, "redirect_uri": self.redirect} | changes
        return self.post("/token", grant_type="authorization_code", **form)

    def refresh(self, tokens, **changes):
        return self.post("/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **changes)

    def tokens(self, **answers):
        return self.redeem(self.code(**answers)).json()


def refusal(response):
    return response.status_code, response.json()["error"]
