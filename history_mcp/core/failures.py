"""Telling from a command and its output that a run went wrong, whatever its exit status says."""

import re
from itertools import pairwise

from history_mcp.core.batch import Batch
from history_mcp.core.model import Role
from history_mcp.core.paths import last_part

# In lower case. A line that holds one of these is worth keeping, indexing and quoting before the lines around it.
ERROR_WORDS = (
    *("error", "err!", "fail", "exception", "traceback", "fatal", "panic", "critical", "assert", "abort", "killed"),
    *("segmentation", "denied", "refused", "cannot", "can't", "unable", "not found", "no such", "undefined"),
    *("invalid", "timed out", "warn", "✗", "✘", "❌"),
)

# How test runners, compilers, linters and shells say that they have failed. Each pattern matches from a line's start.
_FAILURE_LINES = (
    r"\s*(?:--- )?FAIL(?:ED|URE|URES)?(?:[:!\s]|$)",  # Go, Jest, pytest, unittest, Gradle, PHPUnit
    r"(?:panic|fatal|Fatal error|PHP Fatal error): |Traceback \(most recent call last\)|thread '.*' .{0,20}panicked",
    r"(?:error(?:\[\w+\])?|Error|ERROR|[A-Z]\w+(?:Error|Exception)): |ERROR (?:collecting|at setup|task)",
    r"\S+?(?::\d+(?::\d+)?:|\(\d+,\d+\):|:\d+:\d+ -) (?:fatal )?error\b",  # C, mypy, TypeScript, C#, Swift
    r"\S+\.go:\d+:\d+: ",  # Go's compiler and linters do not say "error"
    r"npm (?:ERR!|error)|\s*ELIFECYCLE|g?make(?:\[\d+\])?: \*\*\*|BUILD FAILED|Build FAILED|\[INFO\] BUILD FAILURE",
    r"test result: FAILED|Failed! |Found [1-9]\d* errors?\b|✖ [1-9]\d* problems? \([1-9]|# fail [1-9]",
    r"[=\s]*(?:Tests?:?|Test Files|Test Suites:)?\s*(?:\d+ \w+[,|\s]+)*[1-9]\d* (?:failed|failing|failures?|errors?)\b",
    r"(?:\S+: )+(?:line \d+: \S+: )?(?:command not found|not found$)",
)
# Task runners put a task's name before each line, as in `[lint] ` or `web:test: `.
_FAILURE_LINE = re.compile(rf"^(?:\[[\w:@/.-]+\] |[\w@/-]+:[\w-]+: )??(?:{'|'.join(_FAILURE_LINES)})", re.MULTILINE)
_ENDS_CHARS = 20_000  # a failure line stands at the start or the end of an output
_LONGEST_LINE_CHARS = 300
_MAX_AWAITED = 64

_HERE_DOCUMENT = re.compile(r"<<-?\s*(['\"]?)(\w+)\1.*?^\s*\2$", re.DOTALL | re.MULTILINE)
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*+'|\d?>&\d|&>|\|\||&&|\|&?|[;\n(){}>]|[^\s"'|&;(){}>]++""")
_ENDS_ARGUMENTS = re.compile(r"[|)}<>]|&>|\d>&")
_STATUS_DROPPED = frozenset({"|", "|&", "||", ";", "\n"})
_STEP_STARTS = frozenset({"&&", "||", ";", "\n", "(", "{", "do", "then", "else"})
_WRAPPERS = frozenset({"if", "!", "time", "timeout", "sudo", "env", "command", "nice", "exec"})
# These print text that is not their own, in which a failure may be an old one, or only a word.
_VIEWERS = frozenset(
    {"cat", "head", "tail", "less", "bat", "zcat", "strings", "type", "get-content", "diff", "find", "xargs", "git"}
    | {"grep", "egrep", "rg", "ag", "sed", "awk", "jq", "yq", "select-string", "sqlite3", "psql"}
    | {"curl", "wget", "gh", "glab", "docker", "kubectl", "journalctl", "ssh"}
)
_SETUP_COMMANDS = frozenset(
    {"cd", "pushd", "popd", "pwd", "ls", "mkdir", "rm", "cp", "mv", "touch", "wc", "which", "echo", "printf", "sleep"}
    | {"export", "source", ".", "set", "true", "false", "for", "while", "done", "fi", "[", "test"}
)


def mark_hidden_failures(batch: Batch, awaited: list[str]) -> None:
    """Mark as failed the runs that ended well only because a pipe or a later step replaced their status.

    `awaited` holds the calls of such commands whose results are still to come. Pass the same list with each batch.
    """
    failed = set()
    for entry in batch.entries:
        if entry.action != "command" or not entry.call:
            continue
        if entry.role is Role.CALL:
            if may_hide_failure(entry.parts.command):
                awaited.append(entry.call)
        elif entry.call in awaited:
            awaited.remove(entry.call)
            if entry.role is Role.OUTPUT and entry.outcome == "ok" and reports_failure(entry.text):
                entry.role, entry.outcome = Role.ERROR, "failed"
                failed.add((entry.agent, entry.call))
    del awaited[:-_MAX_AWAITED]
    batch.outcomes += [(agent, call, "failed") for agent, call in failed]  # a call's last outcome is the one kept


def may_hide_failure(command: str) -> bool:
    """Whether a command runs a program, such as a test, whose exit status is then replaced by a later step's."""
    tokens = _tokens(command)
    if _STATUS_DROPPED.isdisjoint(tokens):
        return False
    programs = {words[0] for words in _steps(tokens)} - _SETUP_COMMANDS
    # After `make > log; tail log`, what the viewer prints is the run's own output.
    return bool(programs - _VIEWERS) and (programs.isdisjoint(_VIEWERS - {"git"}) or _writes_a_log(tokens))


def reports_failure(output: str) -> bool:
    """Whether a run's output has a line by which common tools say that they have failed."""
    ends = output if len(output) <= 2 * _ENDS_CHARS else f"{output[:_ENDS_CHARS]}\n{output[-_ENDS_CHARS:]}"
    return any(_FAILURE_LINE.match(line, 0, _LONGEST_LINE_CHARS) for line in ends.split("\n"))


def steps_of(command: str) -> list[list[str]]:
    """The words of each program that a command starts, without those that only prepare or filter."""
    return [words for words in _steps(_tokens(command)) if words[0] not in _SETUP_COMMANDS]


def _tokens(command: str) -> list[str]:
    return _TOKEN.findall(_HERE_DOCUMENT.sub("", command[:_ENDS_CHARS]).replace("\\\n", " ").strip())


def _steps(tokens: list[str]) -> list[list[str]]:
    """The first program of each pipeline, by its name in lower case, with its arguments."""
    steps: list[list[str]] = []
    is_start, is_argument = True, False
    for token in tokens:
        if token in _STEP_STARTS:
            is_start, is_argument = True, False
        elif is_start and not (token in _WRAPPERS or "=" in token or token[0] in "-\"'0123456789"):
            steps.append(["true" if token[0] in "#)}" else last_part(token).lower() or token])
            is_start, is_argument = False, True
        elif is_argument := is_argument and not _ENDS_ARGUMENTS.match(token):
            steps[-1].append(token)
    return steps


def _writes_a_log(tokens: list[str]) -> bool:
    return any(sign in (">", "&>") and target != "/dev/null" for sign, target in pairwise(tokens))
