"""Tells from a variable's, field's or flag's name what kind of secret it may hold."""

import re
from functools import lru_cache

from history_mcp.masking.values import SecretKind
from history_mcp.masking.words import looks_random, word_set, words_of

# The RE2 pattern for a name, from the keyword in it that suggests a secret: "PASSWORD_PROD" in DB_PASSWORD_PROD.
NAME_TAIL = (
    r"(?:(?i:pass(?:words?|wd|phrase|code|wort)?|pwd?|psk|secrets?|token|keys?|credentials?|creds|auth|salt|pepper"
    r"|signature|mnemonic|senha|contrase.a)|TOKENS|_PAT|_PIN|_SEED)(?:[A-Z0-9_-][\w-]*)?"
)

_NAME = re.compile(r"[\w.-]{1,80}")
_PASSWORD = re.compile(
    r"\w*(?:passwords?|passwd|passphrase|passcode|passwort)|(?:db|ssh|store|key|require|root|admin|user|smtp)?pass"
    r"|(?:db)?pwd?|psk|senha|contrase|mnemonic"
)
_SECRET = re.compile(r"\w*secrets?|(?:api|access|secret|private|auth|app|master|license)(?:keys?|token)|pepper")
_TOKEN = re.compile(r"\w*tokens?|credentials?|creds|auth|pat|salt|seed")

# Words after the keyword that leave its meaning alone, and words that make the name about something else.
_VARIANTS = word_set(
    "prod production dev development staging stage live test local old new value base data raw plain string str b hex a"
    " confirm confirmation primary secondary backup v"
)
_ABOUT = word_set(
    """id ids name names file filename path dir url uri endpoint type kind length len size count limit min max ttl
    expiry expires expiration hash hashed sha digest checksum fingerprint field label header prefix pattern regex
    policy error message hint arn ref version algorithm alg method mode env var format address vault user username
    domain host provider code down up press stdin at"""
)
_SECRET_KEYS = word_set(
    """api secret access private priv auth app application master license licence encryption encrypt enc signing sign
    client account subscription shared preshared admin service role hmac aes jwt crypto fernet deploy webhook
    unseal recovery"""
)
_SECRET_TOKENS = word_set("api access auth refresh bearer bot private secret personal admin service deploy oauth")
_HARMLESS = word_set(
    """public pub publishable site cache primary foreign sort partition row idempotency object storage query map hash
    dedup dedupe lookup translation page next continuation pagination cursor sync cancellation cancel design max num
    total input output has is use show first second last render multi gpg host routing project issue commit debug
    socket meta led gpio starting change creation action s"""
)


def name_at(text: str, start: int) -> tuple[int, str]:
    """The whole name, and where it begins, whose keyword begins at `start`."""
    before = _NAME.match(text[max(0, start - 80) : start][::-1])
    begin = start - before.end() if before else start
    if begin < start and text[begin - 1 : begin + 1] in ("\\n", "\\t", "\\r"):
        begin += 1
    after = _NAME.match(text, start)
    return begin, text[begin : after.end() if after else start]


@lru_cache(maxsize=2048)
def kind_of(name: str) -> SecretKind | None:
    if name in ("PWD", "OLDPWD", "PASS", "NOPASSWD", "1Password"):
        return SecretKind.TOKEN if name == "PASS" else None
    words = [word for word in words_of(name) if not word.isdigit()]
    while words and words[-1] in _VARIANTS:
        words.pop()
    if not words or words[-1] in _ABOUT or words[:2] == ["public", "key"]:
        return None
    kind = _kind_of_ending(words, in_capitals=name.isupper())
    if kind is None and any(_kind_of_ending(words[:size]) in _CERTAIN for size in range(1, len(words))):
        return None if looks_random(name) else SecretKind.TOKEN  # random text spells "pw" by chance
    return kind


_CERTAIN = (SecretKind.PASSWORD, SecretKind.SECRET)


def _kind_of_ending(words: list[str], *, in_capitals: bool = False) -> SecretKind | None:
    last = words[-1]
    before = words[-2] if len(words) > 1 else ""
    if last == "pin":
        return None if before in _HARMLESS else SecretKind.PIN
    if _PASSWORD.fullmatch(last):
        return (
            None if before in _HARMLESS and (len(last) <= 4 or before in ("has", "is", "use")) else SecretKind.PASSWORD
        )
    if _SECRET.fullmatch(last):
        return SecretKind.SECRET
    if before in _HARMLESS and not (in_capitals and before in ("storage", "primary")):
        return None
    if _TOKEN.fullmatch(last):
        return (
            SecretKind.SECRET
            if last == "token" and (before in _SECRET_TOKENS or (in_capitals and before))
            else SecretKind.TOKEN
        )
    if last in ("key", "keys"):
        return (
            SecretKind.SECRET
            if before in _SECRET_KEYS
            else SecretKind.TOKEN
            if in_capitals and before
            else SecretKind.KEY
        )
    return SecretKind.KEY if last == "signature" and before else None
