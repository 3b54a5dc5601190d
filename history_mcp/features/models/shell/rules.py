"""The allow-list: which commands may run, decided on parsed arguments.

A command is taken apart, each part is checked against a rule, and the program gets arguments that we put together
again. So it never sees a spelling that we did not understand.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from history_mcp.core.errors import InputError
from history_mcp.core.text import one_line

MAX_COMMAND_CHARS = 2000

# No value can pass for a flag, a file to read, a path upwards or an address to which credentials would be sent.
VALUE = re.compile(r"(?!.*(?:\.\.|:/|[=,:][@/]))[A-Za-z0-9][A-Za-z0-9_.:/@,=+-]{0,255}")

_PROGRAM = re.compile(r"\w[\w.+-]*|/.+")
_FLAG = re.compile(r"(--?[A-Za-z0-9][A-Za-z0-9-]*)(?:=(.+))?")
_PLACEHOLDER = re.compile(r"[A-Z][A-Z_]*")
_RUNS_ANYTHING = re.compile(
    r"(?:ba|da|z|k|c|tc|fi|a|s)?sh|pwsh|powershell|cmd|busybox|env|printenv|sudo|su|doas|xargs|find|nice|nohup|timeout"
    r"|watch|(?:python|perl|ruby|php|lua)[\d.]*|node|deno|bun|npx|uvx?|[gm]?awk|sed|osascript|pass|op|security"
)
_REACHES_CREDENTIALS = re.compile(
    r"secrets?|secretsmanager|keyvault|auth|login|tokens?|credentials?|passwords?|decrypt|config-helper|assume-role.*"
    r"|(?:get|print|show|list|create|export|generate|reset)-.*(?:token|credential|password|secret|key).*"
    r"|configure|(?=\w*_)\w*(?:secret|token|password)\w*",
    re.IGNORECASE,
)
_DANGEROUS_FLAGS = """
    --access-token-file --account --as --configuration --credential-file-override --debug --endpoint-url --flags-file
    --flatten --impersonate-service-account --kubeconfig --log-http --raw --server --show-secrets --show-token --token
    --trace-token --verbosity --with-decryption
"""


@dataclass(frozen=True)
class CommandRule:
    """One command: its words exactly, then so many names and these flags, each at most once."""

    usage: str
    words: tuple[str, ...]
    names: range = range(1)
    flags: Mapping[str, re.Pattern[str] | None] = field(default_factory=dict)  # None for one that takes no value
    required: frozenset[str] = frozenset()
    name_pattern: re.Pattern[str] = VALUE
    is_vetted: bool = False  # we know that its names are only names, whatever they look like
    dropped: frozenset[str] = frozenset()  # flags that are checked, but not passed on
    appended: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # of the user's environment, that it needs
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class AllowedCommand:
    """A command that a rule allows."""

    rule: CommandRule
    arguments: tuple[str, ...]

    @property
    def line(self) -> str:
        """Without the flags that are always appended."""
        return shlex.join(self.arguments)


def allow(rules: Sequence[CommandRule], command: str) -> AllowedCommand:
    """Raises InputError, which tells the model what it may run instead."""
    try:
        if len(command) > MAX_COMMAND_CHARS:
            raise ValueError("it is too long")
        given = shlex.split(command)
    except ValueError as error:
        raise InputError(f"Not run: {str(error).lower()}.") from None
    refusal = "Not run: it is not among the allowed commands."
    for rule in rules:
        if tuple(given[: len(rule.words)]) == rule.words:
            try:
                return AllowedCommand(rule, (*rule.words, *_arguments(rule, iter(given[len(rule.words) :]))))
            except ValueError as error:
                refusal = f"Not run: {error}. Usage: {rule.usage}"
    raise InputError(refusal)


def parse_rule(usage: str) -> CommandRule:
    """From a line such as `kubectl get pods [NAME] [--namespace=VALUE] [--output=wide|name]`. Raises ValueError."""
    words: list[str] = []
    flags: dict[str, re.Pattern[str] | None] = {}
    required, fewest, most = set(), 0, 0
    for part in shlex.split(usage):
        is_optional = part.startswith("[") and part.endswith("]")
        part = part[1:-1] if is_optional else part
        if words and (flag := _FLAG.fullmatch(part)):
            name, value = flag.groups()
            if len(name) > 3 and any(each.startswith(name) for each in _DANGEROUS_FLAGS.split()):
                raise ValueError(f"{name} can reveal or redirect credentials; leave it out")
            flags[name] = _value_pattern(value)
            required |= set() if is_optional else {name}
        elif words and _PLACEHOLDER.fullmatch(part):
            fewest, most = fewest + (not is_optional), most + 1
        elif is_optional or flags or most or not (VALUE if words else _PROGRAM).fullmatch(part):
            raise ValueError(f"{part!r} is not understood; write the command's words, then NAME or [NAME], then flags")
        else:
            words.append(part)
    if not words:
        raise ValueError("it is empty")
    if _RUNS_ANYTHING.fullmatch(words[0].rpartition("/")[2].lower()):
        raise ValueError(f"{words[0]} could run or print anything; name the program itself")
    if any(map(_reaches_credentials, words[1:])):
        raise ValueError("it can print credentials; leave it out")
    return CommandRule(" ".join(usage.split()), tuple(words), range(fewest, most + 1), flags, frozenset(required))


def _value_pattern(value: str | None) -> re.Pattern[str] | None:
    if value is None:
        return None
    return VALUE if _PLACEHOLDER.fullmatch(value) else re.compile("|".join(map(re.escape, value.split("|"))))


def _arguments(rule: CommandRule, given: Iterator[str]) -> list[str]:
    names: list[str] = []
    flags: dict[str, list[str]] = {}
    for part in given:
        if not part.startswith("-"):
            if not rule.name_pattern.fullmatch(part) or (not rule.is_vetted and _reaches_credentials(part)):
                raise ValueError(f"the name {one_line(part, 60)!r} is not allowed")
            names.append(part)
            continue
        flag, equals, value = part.partition("=")
        if flag not in rule.flags or flag in flags:
            raise ValueError(f"{one_line(flag, 60)} is {'given twice' if flag in flags else 'not allowed'}")
        if (pattern := rule.flags[flag]) is None:
            if equals:
                raise ValueError(f"{flag} takes no value")
            flags[flag] = [flag]
        elif pattern.fullmatch(value := value if equals else next(given, "")):
            # Joined, a value cannot be taken for a name. Programs do not agree on `-n=value`.
            flags[flag] = [f"{flag}={value}"] if flag.startswith("--") else [flag, value]
        else:
            raise ValueError(f"the value {one_line(value, 60)!r} is not allowed for {flag}")
    if len(names) not in rule.names:
        raise ValueError("a name is missing" if len(names) < rule.names.start else "there are too many names")
    if missing := sorted(rule.required - flags.keys()):
        raise ValueError(f"{missing[0]} is missing")
    return [*names, *(part for flag, parts in flags.items() if flag not in rule.dropped for part in parts)]


def _reaches_credentials(word: str) -> bool:
    """kubectl, for one, also takes `pods,secrets`, `secret/db` and `secrets.v1`."""
    return any(map(_REACHES_CREDENTIALS.fullmatch, re.split("[,/.:=]", word)))
