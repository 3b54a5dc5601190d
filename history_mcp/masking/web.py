"""Secrets in URLs, connection strings and HTTP headers."""

import binascii
from collections.abc import Iterator

from history_mcp.masking.scanner import Rule, Span, compiled
from history_mcp.masking.values import (
    SecretKind,
    Value,
    is_placeholder,
    is_secret,
    read_value,
    whole_span,
)
from history_mcp.masking.words import looks_random

_HEADER_SIGN = r"""(?:\\*["'])?\]? *[:=,]>? *(?:\\*["'`])?"""
_REACH = 1024


def _user_info(text: str, start: int, end: int) -> Iterator[Span]:
    # People paste passwords with a raw "@", "#" or "/" in them. Digits and then a slash are a port and a path.
    pair = compiled(r"""[^\s:/"'\[]*:(?!\d+[/?#,])([^\s"'`@]+(?:@[^\s"'`@/?,]+)*)@(?=[\w\[$<{/])""")
    if found := pair.match(text, start + 3, start + _REACH):
        password = found[1]
        is_path = compiled(r"^[$\w{}]*\}/|/$|://").search(password)
        if not is_path and not is_placeholder(password) and password != "x-oauth-basic":
            yield found.span(1)
            return
    token = compiled(r"([\w-]{20,})(?::[\w-]*)?@").match(text, start + 3, start + _REACH)
    if token and looks_random(token[1]) and not text.endswith("ssh", 0, start):
        yield token.span(1)


def _bare_pair(text: str, start: int, end: int) -> Iterator[Span]:
    """Go's `user:password@tcp(host)` and Oracle's `user/password@host`."""
    password = compiled(r"[:/]([^\s:/]+)@").search(text, start, min(end, start + _REACH))
    if password and not is_placeholder(password[1]):
        yield password.span(1)


def _authorization(text: str, start: int, end: int) -> Iterator[Span]:
    scheme = compiled(r"[A-Za-z][A-Za-z-]{1,15} +(?=\S)").match(text, end)
    value = read_value(text, scheme.end() if scheme else end)
    if value and (_is_basic_pair(value.head) or is_secret(SecretKind.SECRET if scheme else SecretKind.TOKEN, value)):
        yield whole_span(text, value)


def _after_scheme(text: str, start: int, end: int) -> Iterator[Span]:
    value = read_value(text, text.index(" ", start) + 1)
    if value and (_is_basic_pair(value.head) or (text[start + 1] in "eE" and is_secret(SecretKind.TOKEN, value))):
        yield whole_span(text, value)


def _is_basic_pair(encoded: str) -> bool:
    try:
        decoded = binascii.a2b_base64(encoded, strict_mode=True).decode("ascii")
    except ValueError:
        return False
    return len(decoded) >= 5 and ":" in decoded and decoded.isprintable()


def _cookies(text: str, start: int, end: int) -> Iterator[Span]:
    cookie = compiled(r"""([\w.%-]{1,80})=([^\s;"'`\\]{0,4096})(?:; *)?""")
    at = end
    for _ in range(50):
        if not (found := cookie.match(text, at)):
            return
        is_login = compiled(r"(?i)sess|sid|auth|token|jwt|login|remember").search(found[1])
        if is_secret(SecretKind.SECRET if is_login else SecretKind.TOKEN, Value(*found.span(2), found[2], "")):
            yield found.span(2)
        at = found.end()


def _random_after(text: str, start: int, end: int) -> Iterator[Span]:
    if (value := read_value(text, end)) and len(value.head) >= 16 and is_secret(SecretKind.TOKEN, value):
        yield whole_span(text, value)


RULES = (
    Rule(r"""://[^\s/"'@:]*(?::[^\s"'@:]*)*@""", _user_info),
    Rule(r"""\w:[^\s:/"']+@(?:tcp|unix)\(|(?:oracle:thin:|sqlplus )\w+/[^\s/@]+@""", _bare_pair),
    Rule(rf"(?i:authorization){_HEADER_SIGN}", _authorization),
    Rule(r"(?i:bearer|basic) [\w+/.~-]*[A-Z0-9]", _after_scheme),
    Rule(rf"(?i:cookie)(?:{_HEADER_SIGN}| +[\"'])|-b [\"']", _cookies),
    Rule(r"[?&;](?:sig|[Ss]ignature|code|appid)=|j?sessionid=|(?:PHPSESSID|JSESSIONID|connect\.sid)=", _random_after),
)
