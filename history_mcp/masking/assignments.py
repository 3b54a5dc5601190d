"""Secrets known by the name that they are given: in .env, JSON, YAML, TOML, XML, source code, queries and flags."""

from collections.abc import Iterator

from history_mcp.masking.names import NAME_TAIL, kind_of, name_at
from history_mcp.masking.scanner import Rule, Span, compiled
from history_mcp.masking.values import SecretKind, Value, is_secret, is_secret_in_prose, read_value, whole_span

_QUOTE = r"""\\*["'`]"""
_BREAK = r"(?:\r?\n|\\n)(?: *\d+(?:\t|\?))?"  # with the next line's number, as file viewers print it
_TYPE = r"(?:: *&?(?:'static )?[A-Za-z][\w.\[\]<>?]*(?: \| None)? | string |\[\d*\] ?)"
_SIGN = r"(?:=>|===?|!==?|[:?]?=|:|<-)"
_WRAPPER = (
    r"(?:Some|Secret(?:Str|String|Bytes)?(?:::new)?|String::from|(?:aws|pulumi)\.String|\[\]byte|(?:to\.)?[Pp]tr)"
)


def _assigned(text: str, start: int, end: int) -> Iterator[Span]:
    begin, name = name_at(text, start)
    kind = kind_of(name)
    if kind is None or (text.endswith(("--- ", "::"), 0, begin) and "=" not in text[start:end]):
        # --- PASS: TestLogin; "AWS::IAM::AccessKey": ...
        return
    before = text[begin - 1 : begin]
    sign = text[begin + len(name) : end]
    if before == "{" and sign == ":" and text.startswith(("-", "="), end):  # ${PASSWORD:-fallback}
        yield from _literal_after(text, start, end + 1, stops="}")
        return
    if sign.startswith(":") and (before in ("/", ":") or text.startswith(":", end)):
        return  # /etc/passwd: not found; arn:aws:...:secret:name; Token::new
    value = read_value(text, end)
    if value is None:
        return
    if value.head in ("|", "|-", ">-"):
        block = compiled(r"[|>]-?\r?\n(?: *\d+[\t→])? +(?=\S+(?:\r?\n|$))").match(text, end, end + 512)
        value = read_value(text, block.end()) if block else None
    elif sign == ":" and not value.quote and not compiled(r"\d").search(value.head):
        kind = SecretKind.KEY  # a scope or a channel, such as secrets:read
    if kind is SecretKind.KEY and before in ("?", "&") and "." not in name:
        kind = SecretKind.TOKEN
    if value and _is_verb(text, begin, name, sign) and not is_secret_in_prose(kind, value):
        return
    if value and is_secret(kind, value, literal=_holds_no_code(text, begin, name, sign, value)):
        yield whole_span(text, value)


def _is_verb(text: str, begin: int, name: str, sign: str) -> bool:
    """As in "these would pass: ...", where a word comes before it."""
    return name == "pass" and sign.startswith(":") and bool(compiled(r"[a-z] ").match(text, max(0, begin - 2), begin))


def _holds_no_code(text: str, begin: int, name: str, sign: str, value: Value) -> bool:
    """Whether an assignment is laid out as only settings files, queries and command lines lay them out."""
    if value.quote:
        return name.isupper()
    if not compiled(r"[^\W_][^.(\[_]*").fullmatch(value.head) or text.startswith((",", ")"), value.end):
        return sign == "=" and name.isupper() and not compiled(r"[\w.]+(?:[(\[]|\.\w+$)|\w+_").match(value.head)
    lead = text[max(0, begin - 60) : begin]
    if sign == "=" and (name.isupper() or name.startswith("-") or lead.endswith((";", "?", "&", "-literal="))):
        return True
    if not compiled(r"[ \t]*(?:#|\r|\n|\\n|\Z)").match(text, value.end, value.end + 60):
        return False
    if compiled(r"[a-z]+[A-Z][A-Za-z]*|(?:[A-Z][a-z]+){2,}").fullmatch(value.head):
        return False
    begins_line = compiled(r"(?:^|\n|\\n|\d[\t→])[ \t+-]*\Z").search(lead) is not None
    if name == "secret" and "-" in value.head:  # how Kubernetes and Helm refer to a secret
        return False
    return begins_line and sign.rstrip() in (":", "=") and len(value.head) >= 6


def _literal_after(text: str, start: int, end: int, stops: str = "") -> Iterator[Span]:
    """For triggers that end just where a value that cannot be code begins."""
    kind = kind_of(name_at(text, start)[1])
    if kind and (value := read_value(text, end, stops)) and is_secret(kind, value, literal=True):
        yield whole_span(text, value)


def _element(text: str, start: int, end: int) -> Iterator[Span]:
    """A closing tag tells `<password>x</password>` from the placeholder `<password>@host`."""
    content = compiled(r"\s*([^<>\s]+?)\s*(?:\]\]>)?</").match(text, end, end + 512)
    kind = kind_of(name_at(text, start)[1]) if content else None
    if content and kind and is_secret(kind, Value(*content.span(1), content[1], ""), literal=True):
        yield content.span(1)


def _string_after(text: str, start: int, end: int) -> Iterator[Span]:
    """For triggers that end with the quote that opens a string."""
    kind = kind_of(name_at(text, start)[1])
    opening = start + len(text[start : end - 1].rstrip("\\"))
    if kind and (value := read_value(text, opening)) and is_secret(kind, value):
        yield whole_span(text, value)


def _argument_after(text: str, start: int, end: int) -> Iterator[Span]:
    """In `("password", "email")` the second string is one more name, so it has to look like more than a word."""
    begin, name = name_at(text, start)
    is_call = text[begin + len(name) : end].startswith("(")
    if is_call and not compiled(r"(?:^|\.)(?:set|with|check|verify|hash)|\.(?:password|token|apiKey)$").search(name):
        return
    if text.endswith("/", 0, begin) or (name.isalpha() and name.islower() and text.endswith(", ", 0, begin - 1)):
        return  # a path, or a word in the middle of a list
    for first, last in _string_after(text, start, end):
        if compiled(r"[\d!@#]").search(text, first, last) and not compiled(r"[a-z]+_[a-z]").match(text, first):
            yield first, last


def _spaced(text: str, start: int, end: int) -> Iterator[Span]:
    """`ENV TOKEN x`, `aws_secret_access_key x`, `password x` and table rows: only space or a bar comes between."""
    begin, name = name_at(text, start)
    kind = kind_of(name)
    gap = compiled(r"(?:[`*]* +\|)?[ \t]+").match(text, begin + len(name), end)
    if kind is None or gap is None or name.lower() in ("pass", "pw", "pwd", "auth"):
        return
    if (value := read_value(text, gap.end())) and is_secret_in_prose(kind, value):
        yield whole_span(text, value)


def _flag(text: str, start: int, end: int) -> Iterator[Span]:
    name = name_at(text, start)[1]
    kind = kind_of(name) if name.startswith("-") and not name.startswith(("--no-", "--ask-")) else None
    if kind is None or not (value := read_value(text, end)) or value.head.startswith("-"):
        return
    # In a help text the flag is followed by a word in capitals or by a sentence.
    is_help = compiled(r"[A-Z_]+|[A-Z][a-z]+|[a-z]{1,5}|options?|argument|parameter|instead|requires").fullmatch(
        value.head
    )
    if (value.quote or not is_help) and is_secret(kind, value, literal=kind is SecretKind.PASSWORD):
        yield whole_span(text, value)


RULES = (
    Rule(rf"{NAME_TAIL}(?:{_QUOTE}\]?|\*\*)?[ \t]*{_SIGN}(?:\*\* )?[ \t]*", _assigned),
    # password: str = "x"; env.PASSWORD || "x"; "password":\n "x"; "api_keys": ["x"]
    Rule(
        rf"{NAME_TAIL}(?:{_TYPE}= *|(?:{_QUOTE}[)\]])? (?:\|\||\?\?|or) |(?:{_QUOTE})? ?[:=] ?(?:[(\[]?{_BREAK}\s*|\[))"
        rf"{_QUOTE}",
        _string_after,
    ),
    # password = SecretStr("x"); getByLabel("Password").fill("x")
    Rule(
        rf"{NAME_TAIL}(?:(?:{_QUOTE})?(?:{_TYPE})? ?{_SIGN} *{_WRAPPER}|\]?{_QUOTE}\)\.(?:fill|type|send_?[kK]eys))"
        rf"\({_QUOTE}",
        _string_after,
    ),
    # variable "password" { default = "x" }; gh secret set TOKEN --body "x"
    Rule(
        rf'{NAME_TAIL}(?:" \{{(?:\s+(?:type|description|sensitive) *=.*)*\s+default *= *| (?:--body|-b|--value) )"',
        _string_after,
    ),
    # define('DB_PASSWORD', 'x'); setPassword("x")
    Rule(rf"{NAME_TAIL}(?:{_QUOTE}\)?, *(?:default=)?|\(){_QUOTE}", _argument_after),
    # <password>x</password>; key="ApiKey" value="x"; name: PASSWORD, value: x
    Rule(rf"{NAME_TAIL}(?:{_QUOTE})?(?:>(?:<!\[CDATA\[)?|</key>\s*<string>)", _element),
    Rule(
        rf"{NAME_TAIL}(?:{_QUOTE})?,?(?:{_BREAK})?\s*(?:{_QUOTE})?(?:Parameter)?[Vv]alue(?:{_QUOTE})? ?[:=] ?",
        _literal_after,
    ),
    Rule(rf"{NAME_TAIL}(?:[`*]* +\|)?[ \t]+[^\s=:|]*[0-9!@#$%^&*]", _spaced),
    Rule(rf"-[a-z]*{NAME_TAIL}[ \t]+", _flag),
)
