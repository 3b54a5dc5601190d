"""Secrets given away in a sentence: "the password for staging is ...", "here is my API key: ...", "use ... as it"."""

from collections.abc import Iterator

from history_mcp.masking.names import NAME_TAIL, kind_of, name_at
from history_mcp.masking.scanner import Rule, Span, compiled
from history_mcp.masking.values import SecretKind, Value, is_code, is_secret, is_secret_in_prose, read_value, whole_span
from history_mcp.masking.words import is_generated, word_set

_PASSWORD = r"(?:[Pp]ass(?:word|phrase|code|wd|wort)|\bpw)"
_ASIDE = r"(?: (?:for|of|on|to|in|from|I|we|you)(?: [\w.@'/-]+){1,5}?| \([\w .-]+\)| #?\d)?"
_IS = r"(?: (?:is|was|should be|will be|ist|lautet|es)|'s)(?: now| still| just| set to| changed to)?:?"
_LINK = rf"(?:{_IS}| (?:to|be):?|:| -| \?| =)"
_QUOTE = r"""(?:\\*["'`]|\?)"""
_ACCOUNT = r"(?i:user(?:name)?|login|log in as|e-?mail):? [\w.@+-]+(?:,| /| and| with|, and)? (?:the )?"

# Words that describe a password, and so are not the password. Most such words are known by their ending.
_DESCRIBING_END = r"ed|ing|[ai]ble|al|ic|ive|ous|less|ful|ly|[ae]nt|ary|ory|ion|ity|where"
_DESCRIBING = word_set(
    """weak strong short long safe secure insecure unsafe valid right fine good bad okay different there here above
    below public private unique simple complex easy hard clear cleartext stale gone lost known shown chosen forgotten
    stolen written broken taken given sent kept left read reset enough case hash hasher bcrypt scrypt argon manager
    managers fields form forms flow page screen link button box column property attribute parameter param argument arg
    flag variable var header label prompt policy rules check checks strength length toggle mode method grant strategy
    provider change update recovery email store storage entry pair combo inputs values everything nothing something
    anything too that what which then instead again alone only first work works match matches fails"""
)


def _kind_before(text: str, start: int) -> SecretKind | None:
    """The word before counts too, as in "API key" and "access token"."""
    begin, name = name_at(text, start)
    if name.lower() in ("pass", "auth"):
        return None
    word_before = compiled(r"[A-Za-z]+ \Z").search(text, max(0, begin - 16), begin)
    return kind_of(f"{word_before[0] if word_before else ''}{name}".replace(" ", "_"))


def _last_value(text: str, start: int, end: int) -> Value | None:
    """The value in which a trigger ends."""
    return read_value(text, end - len(text[start:end].rsplit(None, 1)[-1].removeprefix("**")))


def _told(text: str, start: int, end: int) -> Iterator[Span]:
    if (
        (kind := _kind_before(text, start))
        and (value := _last_value(text, start, end))
        and is_secret_in_prose(kind, value)
    ):
        yield whole_span(text, value)


def _is_quoted_password(text: str, value: Value) -> bool:
    """Quotes also go round the names of fields and the words of messages, and back quotes round code."""
    if not value.quote or not compiled(r"""\\*["'`”’](?!\w)""").match(text, value.end):
        return False
    is_name = compiled(r"[(<\[]|^\D*(?:[_./]|[a-z][A-Z])\D*$|:$").search(value.head) and is_code(value.head)
    return not is_name and value.head.lower() not in _DESCRIBING and is_secret(SecretKind.PASSWORD, value)


def _quoted(text: str, start: int, end: int) -> Iterator[Span]:
    begin, name = name_at(text, start)
    if text[start:end].split()[-2] == "to":  # and not "rename the password to"
        if not compiled(r"(?i)(?:set|chang|updat|rotat)[\w' ]*\Z").search(text, max(0, begin - 60), begin):
            return
    elif not name.isalpha() and " is" not in text[start:end]:
        return
    if (value := _last_value(text, start, end)) and _is_quoted_password(text, value):
        yield value.start, value.end


def _bare_word(text: str, start: int, end: int) -> Iterator[Span]:
    """With no quotes, a word is the password only if it ends the sentence and does not describe a password."""
    value = _last_value(text, start, end)
    if not value or not compiled(r"[.!]?(?:[ \t]*(?:[\r\n]|\\n|\Z))|[.!] ").match(text, value.end, value.end + 80):
        return
    word = value.head.removesuffix("!")
    if not compiled(r"[A-Za-z][a-z]{5,}").fullmatch(word) or compiled(rf"(?:{_DESCRIBING_END})$").search(word):
        return
    if word.lower() not in _DESCRIBING and is_secret(SecretKind.PASSWORD, value, literal=True):
        yield value.start, value.end


def _nearby(text: str, start: int, end: int) -> Iterator[Span]:
    """A value that comes a few words after a keyword is a secret only if it looks random."""
    kind, value = _kind_before(text, start), _last_value(text, start, end)
    if not kind or not value or not is_generated(value.head):
        return
    if compiled(r"(?i)\b(?:id|commit|hash|sha|fingerprint|digest|checksum|session|request)\b").search(text, start, end):
        return
    if is_secret(SecretKind.TOKEN if kind in (SecretKind.PASSWORD, SecretKind.SECRET) else SecretKind.KEY, value):
        yield whole_span(text, value)


def _named_after(text: str, start: int, end: int) -> Iterator[Span]:
    before = compiled(r"""["'`“‘][^\s"'`]+["'`”’]\Z|\S+\Z""").search(text, max(0, start - 200), start)
    value = read_value(text, before.start()) if before else None
    kind = kind_of("_".join(text[start:end].split()[2:]))
    goes_on = compiled(r"[\w-]| (?!(?:for|of|on|in|to|and|when|if|here|now|please|instead)\b)\w").match(text, end)
    if not value or not kind or goes_on:
        return
    if is_secret_in_prose(kind, value) or (kind is SecretKind.PASSWORD and _is_quoted_password(text, value)):
        yield value.start, value.end


RULES = (
    Rule(rf"{NAME_TAIL}[`*]*{_ASIDE}{_LINK}\**\s+(?:```\w*\n)?\S*[0-9!@#$%^&*]", _told),
    Rule(rf"{_PASSWORD}(?:[`*]*{_ASIDE}(?:{_IS}| to))? {_QUOTE}", _quoted),
    Rule(rf"(?:{_PASSWORD}{_ASIDE}{_IS}|{_ACCOUNT}{_PASSWORD}:?) [A-Za-z]", _bare_word),
    Rule(rf"(?:{_PASSWORD}|[Kk]ey|[Tt]oken|[Ss]ecret),?(?: [A-Za-z']+[,:]?){{1,7}} {_QUOTE}?[\w+/-]*\d", _nearby),
    Rule(rf" (?:as|is) (?:the|my|your|our) (?:[A-Za-z]+ ){{0,2}}(?:{_PASSWORD}|key|token|secret)", _named_after),
)
