"""The page on which the owner approves an OAuth client. There is no login: each approval takes the passphrase."""

import base64
import hashlib
import hmac
import logging
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from anyio import CapacityLimiter, to_thread
from jinja2 import Template
from mcp.server.auth.provider import AuthorizationParams
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from history_mcp.http.access_file import hash_of_secret
from history_mcp.http.clients import Client
from history_mcp.http.grants import READ_SCOPE, WRITE_SCOPE, Access
from history_mcp.http.passphrase import ThrottledError
from history_mcp.http.provider import CONSENT_PATH, OAuthProvider
from history_mcp.http.settings import LOOPBACK_NAMES, RemoteSettings

_STYLE = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
_PAGE = Template(files(__package__).joinpath("consent.html").read_text(encoding="utf-8"), autoescape=True)
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    # No form-action: Chromium applies it to every redirect after the form, and those are the client's to choose.
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, browsers post the form with "Origin: null", which we refuse.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConsentForm:
    ticket: str
    csrf: str
    client_name: str
    host: str  # where the code will be sent
    offers_writing: bool
    offers_chat: bool
    offered_tenants: Sequence[str]
    chosen_tenants: Collection[str]
    chose_writing: bool = False
    chose_chat: bool = False


def consent_page(form: ConsentForm, problem: str = "", status: int = 200) -> HTMLResponse:
    html = _PAGE.render(style=_STYLE, action=CONSENT_PATH, loopback_names=LOOPBACK_NAMES, form=form, problem=problem)
    return HTMLResponse(html, status, _HEADERS)


def refusal_page(reason: str, status: int = 400) -> HTMLResponse:
    return HTMLResponse(_PAGE.render(style=_STYLE, refusal=reason), status, _HEADERS)


class Consent:
    def __init__(self, provider: OAuthProvider, remote: RemoteSettings, scopes: list[str], offers_chat: bool) -> None:
        self._provider, self._passphrase = provider, provider.passphrase
        self._scopes, self._offers_chat = scopes, offers_chat
        self._tenants = tuple(dict.fromkeys(remote.oauth_tenants))
        self._is_secure = remote.origin.startswith("https:")
        self._cookie = "__Host-consent" if self._is_secure else "history-mcp-consent"
        self._one_hash_at_a_time = CapacityLimiter(1)  # each hash takes 64 MB

    async def handle(self, request: Request) -> Response:
        answers = await request.form() if request.method == "POST" else None
        ticket = str((request.query_params if answers is None else answers).get("ticket", ""))
        if not (asked := self._provider.open_ticket(ticket)):
            return refusal_page("This page has expired. Go back to the application and connect again.")
        if not self._passphrase.is_set():
            advice = "Run “history-mcp token passphrase” on the server's machine, then load this page again."
            return refusal_page(f"No passphrase has been set. {advice}", 403)

        client, params = asked
        browser = request.cookies.get(self._cookie) or secrets.token_urlsafe(32)
        form = ConsentForm(
            ticket=ticket,
            csrf=hash_of_secret(f"{browser} {ticket}"),
            client_name=client.client_name or "(no name)",
            host=params.redirect_uri.host or "",
            offers_writing=WRITE_SCOPE in self._scopes and WRITE_SCOPE in (params.scopes or ()),
            offers_chat=self._offers_chat,
            offered_tenants=self._tenants,
            chosen_tenants=self._tenants[:1],
        )
        if answers is not None:
            return await self._decide(client, params, form, answers)
        response = consent_page(form)
        if browser != request.cookies.get(self._cookie):
            response.set_cookie(self._cookie, browser, secure=self._is_secure, httponly=True, samesite="lax")
        return response

    async def _decide(
        self, client: Client, params: AuthorizationParams, form: ConsentForm, answers: FormData
    ) -> Response:
        if not hmac.compare_digest(hash_of_secret(form.csrf), hash_of_secret(str(answers.get("csrf", "")))):
            return refusal_page("The form did not come from this browser. Allow cookies and connect again.", 403)
        if answers.get("decision") != "allow":
            return self._redirect_to_client(params, error="access_denied")

        tenants = [name for name in self._tenants if name in answers.getlist("tenant")]
        writing, chat = form.offers_writing and "write" in answers, form.offers_chat and "chat" in answers
        form = replace(form, chosen_tenants=tenants, chose_writing=writing, chose_chat=chat)
        if not tenants:
            return consent_page(form, "Choose at least one tenant.", 400)
        if refusal := await self._check_passphrase(form, str(answers.get("passphrase", ""))):
            return refusal

        scopes = [READ_SCOPE, WRITE_SCOPE] if form.chose_writing else [READ_SCOPE]
        name = f"{form.client_name[:40]} ({form.host})"
        request = params.model_copy(update={"state": None}).model_dump_json()
        grant, code = self._provider.grants.approve(client.client_id, name, Access(scopes, tenants, chat), request)
        log.info("Grant %s was approved for %s.", grant.id, form.host)
        return self._redirect_to_client(params, code=code)

    async def _check_passphrase(self, form: ConsentForm, attempt: str) -> Response | None:
        try:
            if await to_thread.run_sync(self._passphrase.check, attempt, limiter=self._one_hash_at_a_time):
                return None
        except ThrottledError as error:
            response = consent_page(form, str(error), 429)
            response.headers["Retry-After"] = str(error.seconds)
            return response
        log.warning("A wrong passphrase was tried on the consent page.")
        return consent_page(form, "That is not the passphrase.", 403)

    def _redirect_to_client(self, params: AuthorizationParams, **answer: str) -> Response:
        # 303, because a 307 would post the passphrase to the client.
        return RedirectResponse(self._provider.return_url(params, **answer), 303, {"Cache-Control": "no-store"})
