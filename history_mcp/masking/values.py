"""Reads the value that follows a name, and judges whether it is a secret or only code, a placeholder or a word."""

import re
from enum import Enum, auto
from typing import NamedTuple

from history_mcp.masking.scanner import Span, compiled
from history_mcp.masking.words import is_generated, is_label, looks_random, word_set, words_of

# A value is judged by its first characters, which bounds the work for a long one that is no secret.
_HEAD = 256


class SecretKind(Enum):
    """The kind of secret that a name suggests, from the most to the least certain."""

    PASSWORD = auto()  # anything a person may choose
    PIN = auto()  # digits: any other pin is a version or part of a chip
    SECRET = auto()  # api_key, client_secret: made by a machine, or a long phrase
    TOKEN = auto()  # token, auth: a secret only if it looks random
    KEY = auto()  # key, signature: as often a hash or an id


class Value(NamedTuple):
    start: int
    end: int
    head: str
    quote: str


_REFERENCE = re.compile(
    r"""(?x) \$[{(] | \$(?:env:)?(?:[A-Z_][A-Z0-9_]*|[a-z_]+(?:[A-Z][a-z]+)*|\d)(?:$|[./\[:"']|->) | \\+\$
    | \{[{%$\w"'] | \#\{ | %[({] | %\w+%$ | %[sdrv]\b | <.*> | <[A-Za-z_<-]*$ | \[[A-Za-z _-]*(?:\]|$) | @\w+@$
    | [~.]{1,2}/ | /[a-z_.-]+/[a-z_.] | [A-Z]:\\ | [a-z][a-z0-9+]*:// | arn: | (?:env|vault|file|ref|os\.environ)[:/]
    | ENC[\[(] | !(?:Ref|Sub|GetAtt|secret|vault|env)\b | sha(?:1|256|384|512)[-:] | --[a-z] | \(\?"""
)
_BLANKED = re.compile(r"(?i)\*\*\*|x{5}|(?:^|[^a-z0-9])x{3,}(?:$|[^a-z0-9])|•|●|redacted|^\W*$|^(.)\1*$")
_SHORTENED = re.compile(r".{0,19}(?:\.\.\.|…)")
_EXPRESSION = re.compile(r"[&*!@:(\[]*[A-Za-z_$][\w$]*(?:(?:\??\.|->|::)[A-Za-z_$][\w$]*)*[!?]?(?=$|[(\[<{|])")
# After a separator, this begins the next field, argument or tag; anything else is more of a password.
_NEXT_ITEM = r"[\w. -]{1,40}=|[\w.]{1,40}[:,(})]|[/&]|br\b|\s|$"
_NUMBER = re.compile(r"\(?(?:0x[0-9A-Fa-f]{1,16}[UL]*|\d<<\d+|\d+\.\d+(?:\.\d+)?|[~^]\d[\d.]*)\)?")
_HASH_OR_ID = re.compile(r"(?i)(?:0x)?[0-9a-f-]+|[0-9A-HJKMNP-TV-Z]{26}|[a-z]+[_:-][0-9a-f-]+|.+[_-][0-9a-f]{32,}")
_ADDRESS = re.compile(r"0x[0-9A-Fa-f]{40}")  # of a token on a blockchain

_PLACEHOLDER_WORDS = word_set(
    """your yours here example sample placeholder dummy fake mock changeme changeit change replace replaceme insert
    enter paste todo tbd fixme masked hidden removed omitted filtered invalid wrong yourpassword"""
)
# Values made only of these describe a credential and are not one.
_PLAIN_WORDS = word_set(
    """password passwords passwd pass pwd pw passphrase secret secrets token tokens key keys api apikey auth access
    credential credentials user username name new old current confirm my the some test testing db client refresh id
    value val input text data field default hash hashed plain plaintext raw encrypted encoded stored provided given
    str string bytes int integer number bool boolean any object optional option required nullable unknown undefined
    none null nil true false yes no on off empty blank unset set not missing await async function lambda self this
    varchar char type env environment config prompt ask stdin file include omit same origin bearer basic digest
    enabled disabled incorrect correct expired denied failed error ok write read inherit foo bar baz candidate result
    reset forgot login authentication sensitive generated random aws mypassword mypass mysecret secretstr
    securestring admin root guest postgres mysql redis minioadmin passwort kennwort senha wachtwoord"""
)
# A key that says this of itself was made up for a test, or is the name of one.
_STAND_IN_WORDS = word_set("test testing dev development demo local not real valid expired unused stub default")
_LAST_WORDS_OF_NAMES = word_set("key token auth header credentials name id")
_SENTENCE_WORDS = word_set("a an the is are was be must should not to of for or and with at if no cannot please")


def is_placeholder(text: str) -> bool:
    """Whether a text stands in for a secret: a variable, a path, a template's slot, a blanked or made-up value."""
    if _REFERENCE.match(text) or "${" in text or "{{" in text or _BLANKED.search(text) or _SHORTENED.match(text):
        return True
    words = words_of(text)
    if words and _PLAIN_WORDS.issuperset(words):
        return True
    return not _PLACEHOLDER_WORDS.isdisjoint(words) and not looks_random(text)


def read_value(text: str, at: int, stops: str = "") -> Value | None:
    """The quoted or bare value that starts here. A bare one also ends at any character of `stops`."""
    opening = compiled(r"""(?:[bru@]|\$)?(\\{0,7}["'`]|[“‘])(?:["']{2}(?=\w))?""").match(text, at)
    if opening:
        quote, start = opening[1], opening.end()
        closing = re.escape({"“": "”", "‘": "’"}.get(quote, quote))
        body = compiled(rf"(?:(?!{closing})(?:\\[^\n]|[^\r\n]))*")
    else:
        quote, start = "", at
        body = compiled(rf"""(?:[^\s"'`\\\x1b,;&<，。{stops}]|[,;&<](?!{_NEXT_ITEM})|\\(?![nrt"'\\\s]))*""")
    head = body.match(text, start, start + _HEAD)
    if not head or not head[0]:
        return None
    found = head[0] if quote else _without_closers(head[0])
    return Value(start, start + len(found), found, quote) if found else None


def whole_span(text: str, value: Value) -> Span:
    """The span of a secret, which may run on past the head that it was judged by."""
    rest = compiled(r"[\w+/=.~%-]*").match(text, value.end) if len(value.head) > _HEAD - 8 else None
    return value.start, rest.end() if rest else value.end


def _without_closers(bare: str) -> str:
    """Drop the punctuation that belongs to the sentence or the code around a bare value."""
    closers = "".join(closer for opener, closer in ("()", "[]", "{}", "<>") if opener not in bare)
    return bare.rstrip(".,;:" + closers).removesuffix("**")


def is_secret(kind: SecretKind, value: Value, *, literal: bool = False) -> bool:
    """Judge a value. `literal` says that its place holds no code, so that a bare word is not a variable."""
    text = value.head
    if len(text) < _SHORTEST[kind] or is_placeholder(text) or _NUMBER.fullmatch(text):
        return False
    if kind is SecretKind.PIN:
        return text.isdigit()
    if " " in text:
        return kind in (SecretKind.PASSWORD, SecretKind.SECRET) and _is_passphrase(text)
    if not (value.quote or literal) and is_code(text):
        return False
    if _is_constant_name(text) or (value.quote == "`" and "(" in text and is_code(text)):
        return False
    if kind is SecretKind.PASSWORD:
        return text.isascii() or literal or any(map(str.isdigit, text))
    if kind is SecretKind.SECRET:
        return not _is_stand_in(text) and (looks_random(text) or _is_chosen_secret(text, literal=literal))
    if not compiled(r"[\w+/=.~:|%!@#$^&*?-]+").fullmatch(text) or is_label(text) or _ADDRESS.fullmatch(text):
        return False
    if kind is SecretKind.KEY and (_HASH_OR_ID.fullmatch(text) or not compiled(r"[\w+/=-]+").fullmatch(text)):
        return False
    return looks_random(text) and not compiled(r"[\d.:TZ+-]+").fullmatch(text)


_SHORTEST = {SecretKind.PASSWORD: 4, SecretKind.PIN: 4, SecretKind.SECRET: 8, SecretKind.TOKEN: 12, SecretKind.KEY: 20}


def is_secret_in_prose(kind: SecretKind, value: Value) -> bool:
    """Whether a value is a secret even among ordinary words, with no sign to tie it to its name."""
    text = value.head
    if kind is not SecretKind.PASSWORD:
        is_plain = compiled(r"[\w+/=.~-]{16,}").fullmatch(text) and compiled(r"\d").search(text)
        return bool(is_plain) and is_secret(SecretKind.TOKEN if kind is SecretKind.SECRET else SecretKind.KEY, value)
    if len(text) < 6 or not compiled(r"[A-Za-z].*\d|\d.*[A-Za-z]|\w[!@#$%^&*]+\w").search(text):
        return False
    technical = (
        r"(?i)(?:argon2|pbkdf2|sha-?\d|md5|base64|utf-?\d|aes-?\d|oauth|scram|v?\d+[-.+])\S*|\S*(?:\.[a-z]{2,4}|:\d+)"
    )
    if compiled(technical).fullmatch(text) or (compiled(r"[A-Za-z]+_[A-Za-z]").match(text) and not is_generated(text)):
        return False
    return is_secret(kind, value._replace(quote=""))


def _is_constant_name(text: str) -> bool:
    return compiled(r"[A-Z][A-Z0-9]{0,15}(?:_[A-Z0-9]{1,15})+").fullmatch(text) is not None and (
        text.count("_") > 1 or not looks_random(text)
    )


def _is_stand_in(text: str) -> bool:
    """As `test-token-2`, `development_key` and `sk-12345` are."""
    if compiled(r"[a-z]+[_-]12345?6?7?8?9?0?").fullmatch(text):
        return True
    words = [word for word in words_of(text) if not word.isdigit() and word != "v"]
    return is_label(text) and (not _STAND_IN_WORDS.isdisjoint(words) or not _LAST_WORDS_OF_NAMES.isdisjoint(words[-1:]))


def _is_chosen_secret(text: str, *, literal: bool) -> bool:
    """Whether words are a secret that someone made up, and not the name of a header, a setting or a file."""
    if compiled(r"\d\d|\d[A-Za-z]").search(text):
        return True
    return len(text) >= (10 if literal else 16) and not compiled(r"(?i)[./:(]|^x-|[_-]token$").search(text)


def _is_passphrase(text: str) -> bool:
    """Tell a phrase that someone chose from a label, a message, or the code between two strings."""
    if not compiled(r"[\w!@#$%^&*-]+(?: [\w!@#$%^&*-]+)+").fullmatch(text) or not text.isascii():
        return False
    words = text.lower().split()
    if not _SENTENCE_WORDS.isdisjoint(words) or not _PLAIN_WORDS.isdisjoint(set(words) - {"correct", "my"}):
        return False
    if compiled(r"[A-Za-z]\d|\d[A-Za-z!]|\d$").search(text):
        return True
    return text.islower() and text.count(" ") >= 3


def is_code(bare: str) -> bool:
    """Whether a bare value reads as a variable, an attribute, a call or a type."""
    expression = _EXPRESSION.match(bare)
    if not expression:
        return bare[0] in "([{/<=>" and not looks_random(bare)
    name = expression[0]
    if compiled(r"[a-z](?:Key|Token|Secret|Password)$").search(name):  # Ed25519PrivateKey hardly reads as words
        return True
    if len(name) < len(bare):
        return not (compiled(r"\d[A-Za-z]").search(name) and looks_random(bare))
    if compiled(r"[A-Z]?[a-z_]{1,20}(?:\.[A-Z]?[a-z_]{1,20})+|[a-z]{1,12}(?:_[a-z]{1,12})+").fullmatch(name):
        return True
    if not any(map(str.isdigit, name)):
        return not looks_random(name) or (
            len(name) < 12 and not compiled(r"[A-Z]{2}.*[a-z]|[a-z].*[A-Z]{2}").search(name)
        )
    if looks_random(name):
        return False
    if compiled(r"\.[a-z_]{3,}$").search(name):
        return True
    # hunter2 is a password; password2, user1.password and sha256_digest are code.
    unnumbered = compiled(r"(?i)(?:sha|base|utf|oauth|md|[a-z]?int|\b[biuv])\d+|(?<!\d)\d(?!\d)").sub("_", name)
    if any(map(str.isdigit, unnumbered)):
        return False
    return "." in name or "_" in name or not _PLAIN_WORDS.isdisjoint(words_of(unnumbered) or ["int"])
