"""Passwords known by their place: after a program's short flag, in SQL, in a login call or in a credentials file."""

from collections.abc import Iterator

from history_mcp.masking.scanner import Rule, Span, compiled, starts_word
from history_mcp.masking.values import SecretKind, is_secret, is_secret_in_prose, read_value, whole_span

# Up to 30 more words of the same command, which may go on after a backslash.
_WORDS = r"(?:(?:[ \t]|\\\r?\n)+[^\s|;&]+){0,30}?(?:[ \t]|\\\r?\n)+"
_REACH = 1024
_QUOTE = r"""\\*["']"""
_STRING = r"""["'][^"'\n]*["']"""
_ARGUMENT = rf"(?:{_STRING}|[\w.$]+|\{{[^{{}}\n]*\}}), *"


def _password_after(
    trigger: str, lead: str = "", *, stops: str = "", sign: str = "", kind: SecretKind = SecretKind.PASSWORD
) -> Rule:
    """A rule for a password after `trigger` and then `lead`. `lead` is tried only if the text `sign` is near."""

    def read(text: str, start: int, end: int) -> Iterator[Span]:
        if text.find(sign, end, end + _REACH) < 0 or (text[start].isalpha() and not starts_word(text, start)):
            return
        if not (found := compiled(lead).match(text, end, end + _REACH)):
            return
        value = read_value(text, found.end(), stops)
        if value and not value.head.startswith("-") and is_secret(kind, value, literal=kind is SecretKind.PASSWORD):
            yield whole_span(text, value)

    return Rule(trigger, read)


def _flag(programs: str, flag: str, rest: str = " +") -> Rule:
    return _password_after(rf"(?:{programs})\b", rf"{_WORDS}{flag}{rest}", sign=flag)


def _piped(text: str, start: int, end: int) -> Iterator[Span]:
    """What `echo` hands to a program that reads a password."""
    echo = compiled(r"echo (?:-n )?(?=[^|\n]{4,80}\|[^|\n]*\Z)").search(text, max(0, start - 256), start)
    user = rf"(?:{_QUOTE})?[\w.-]+:" if text[start:end] == "chpasswd" else ""
    lead = compiled(user).match(text, echo.end()) if echo else None
    if lead and (value := read_value(text, lead.end())) and is_secret(SecretKind.PASSWORD, value, literal=True):
        yield value.start, value.end


def _after_user(text: str, start: int, end: int) -> Iterator[Span]:
    """After a user's name, an unknown program's `-p` may as well be a port, a path or a priority."""
    value = read_value(text, end)
    if value and not compiled(r"[\d.]+[:/]|-").match(value.head) and is_secret_in_prose(SecretKind.PASSWORD, value):
        yield whole_span(text, value)


RULES = (
    _flag(r"mysql(?:dump|admin|import|sh|check)?|mariadb(?:-dump|-admin)?|7za?|unrar", "-p", r"(?=\S)"),
    _flag("sshpass", "-p", " *"),
    _flag(r"(?:docker|podman|buildah|nerdctl|skopeo|oras|registry|az|oc|cf) login|mongo(?:sh|dump|restore)?", "-p"),
    _flag("sqlcmd|bcp|mosquitto_[ps]ub|ipmitool|unzip|zip", "-P"),
    _flag("redis-cli|valkey-cli", "-a"),
    _flag("ldap(?:search|add|modify|delete|whoami|passwd)|add-generic-password", "-w"),
    _flag("snmp(?:bulk)?(?:walk|get|set)", "-A"),
    _flag("snmp(?:bulk)?(?:walk|get|set)", "-X"),
    _flag("xfreerdp", "/p:", ""),
    _flag("ssh-keygen", "-N"),
    _flag("openssl (?:enc|aes|des)", "-k"),
    _flag("lftp", "-u", r" *[^\s,]+,"),
    _password_after("https? (?:-a|--auth) ", rf"(?:{_QUOTE})?[\w.@-]+:"),  # HTTPie
    _flag("smbclient", "-U", r" *[^\s%]+%"),
    _password_after(
        r"curl\b",
        rf"""{_WORDS}(?:-[a-zA-Z]*[uU]|--(?:proxy-)?user)[ =]?(?:{_QUOTE})?[^\s:"']*:(?!//)""",
        sign=":",
    ),
    _password_after("htpasswd", r" +-[A-Za-z]*b[A-Za-z]*(?: +[^\s|>;&]+){1,3} +(?=[^\s|>;&])"),
    _password_after("rabbitmqctl (?:add_user|change_password) ", r"\S+ +"),
    _password_after("ConvertTo-SecureString (?:-String )?"),
    _password_after(r" /[Uu](?:ser|SER):\S+ ", "(?!/)"),  # net use
    _password_after(
        r"(?i:cred(?:ential)?s|login|user(?:name)?/pass(?:word)?)(?::| are| is) [\w.@-]+(?: / |/|:)",
        r"(?=[^\s/]*[A-Za-z])(?=[^\s/]*[\d!#])(?=[^\s/]{6,}(?!\S))",
    ),
    _password_after(r"-pass(?:in|out|word)? pass:"),
    Rule(r"sudo -S|--password-stdin|chpasswd", _piped),
    _password_after(
        r"""IDENTIFIED (?:WITH \w+ )?BY |(?:['"]|user \w+) identified (?:with \w+ )?by """, f"(?={_QUOTE})"
    ),
    _password_after(r"(?:PASSWORD|(?i:(?:with|encrypted|login) password)) ", f"(?={_QUOTE})"),
    _password_after(r"(?:requirepass|masterauth) ", r"(?=\S+[ \t]*(?:[\r\n]|$))"),
    _password_after(r"machine \S+\s+login \S+\s+password "),
    _password_after(r"(?:auth ?= ?|(?:HTTP)?(?:Basic|Digest)Auth|NetworkCredential)\(", rf"{_STRING}, *(?=[\"'])"),
    _password_after(r"\.(?:login|authenticate|signIn)\(|SetBasicAuth\(", rf"{_ARGUMENT}(?=[\"'])"),
    _password_after(r"(?:getConnection|new PDO|mysqli(?:_connect)?|AndPassword)\(", rf"(?:{_ARGUMENT}){{2}}(?=[\"'])"),
    _password_after(
        r"(?:jwt\.(?:sign|verify|encode|decode)|createHmac)\(", rf"{_ARGUMENT}(?=[\"'])", kind=SecretKind.SECRET
    ),
    _password_after(r"(?:login|AUTH) ", r"(?=[\w-]{20})", kind=SecretKind.TOKEN),
    Rule(r" (?:-[uU] ?|--user(?:name)?[ =])\S+ -[pP] ", _after_user),
    _password_after(r":(?:5432|6432|\*):[\w*-]+:[A-Za-z_][\w.-]*:"),  # .pgpass
)
