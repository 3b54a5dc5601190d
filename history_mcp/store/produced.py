"""Commits and pull requests, read from stored calls and their results, and so alike for every coding agent."""

import re
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from history_mcp.core.parts import SHELL_ESCAPE
from history_mcp.core.text import one_line
from history_mcp.store.messages import Packed, unpack

_SUBJECT_CHARACTERS = 200
_SHORTEST_SUBJECT = 4
_WORD = r"""(?:"[^"\n]{0,500}"|'[^'\n]{0,500}'|[^\s"']){1,500}(?!\S)"""
_GIT = rf"\bgit(?:\.exe)?(?: +(?:-[Cc]|--git-dir|--work-tree) +{_WORD}| +-{_WORD}){{0,8}} +"
_COMMITTING = re.compile(
    r"(?<![\w=-])commit|\bgit\b[^\n|;&]{0,300} (?:cherry-pick|revert|rebase|merge|ci|cm)\b|\bgt \w"
)
# A command that only shows text, with its arguments. A log or a file that it shows may hold git's report of a commit.
_ONLY_SHOWING = re.compile(
    rf"""(?:^|[;&|]) *+(?:cat|grep|rg|head|tail|{_GIT}(?:log|show|grep)) (?:"[^"\n$]*+"|'[^'\n]*+'|[^\n;&|"'$])*""",
    re.MULTILINE,
)
_GIT_COMMIT = re.compile(rf"{_GIT}commit\b(?!-)")
_GIT_LOG = re.compile(rf"{_GIT}(?:log|show)\b")
_GIT_HEAD = re.compile(
    rf"{_GIT}(?:rev-parse (?:-\S+ ){{0,3}}HEAD(?![~^:@])|(?:log|show) [^\n;&|]{{0,40}}%[hH]['\"]?(?![^\s)]))"
)
_SHOWING = re.compile(rf"{_GIT}(?:log|show|rev-parse)\b")
# A log of HEAD, in the same folder, that runs only if the commit was made.
_COMMIT_THEN_LOG = re.compile(
    rf"(?P<git>{_GIT})commit(?: (?!--dry-run|&&|\|){_WORD}(?<!;)){{0,50}} && (?P=git)(?:log|show)"
    r"(?: (?:-(?:n ?)?\d+|HEAD|-s|--(?:oneline|stat|decorate|no-patch|max-count=\d+))){0,6} *(?:$|&&|;|\| *head)"
)
_MESSAGE = re.compile(
    r""" (?:-\w{0,4}m ?|--message[ =])(?:"\$\(cat <<\S{1,40}\n(.+)|"([^"\n$]+)|'([^'\n]+)|([\w.:-]+)(?!\S))"""
    r"""| (?:-\w{0,4}F ?|--file[ =])-.{0,200}?<<.{1,500}\n(.+)"""
)
# As git reports one: `[main 4e1f9ab] Subject`, `[detached HEAD 4e1f9ab] …`, `[main (root-commit) 4e1f9ab] …`.
_REPORTED = re.compile(r"^\[\S{1,300}(?: [^\n\]]{1,40})? ([0-9a-f]{7,64})\] (.*)", re.MULTILINE)
_NO_COMMIT = re.compile(r"nothing (?:added )?to commit|no changes added to commit")
_SHORT_LOG = re.compile(r"^(?:\* )?([0-9a-f]{7,64}) (?:\(HEAD[^\n)]{0,300}\) )?(.+)", re.MULTILINE)
_FULL_LOG = re.compile(r"^commit ([0-9a-f]{7,64}).*\n(?:\w.*\n){1,6}\n {4}(.+)", re.MULTILINE)
_HASH = re.compile(r"^(?:[A-Za-z ]{1,30}[ :=] ?)?([0-9a-f]{7,64})$", re.MULTILINE)  # alone, or after a label
_LEADING_HASH = re.compile(r"^([0-9a-f]{7,64})\b\n?(.+)", re.MULTILINE)  # a log in a format of one's own

# Text that a command only carries: a here-document, or a quoted argument in which no `gh` or `glab` is run.
_CARRIED_TEXT = re.compile(
    r"""<<-?\s*+(['"]?)(\w++)\1(?s:.*?)(?:^\s*+\2$|\Z)"""
    r"""|(?:(?:-[bmt]|--body|--title|--message|body|echo|grep|rg)[ =](?:-\w++ )?)"""
    r"""(?:"(?![^"]{0,80}\$\((?:gh|glab) )(?:[^"\\]|\\.)*"|'[^']*+')""",
    re.MULTILINE,
)
_OPENING = re.compile(
    r"\b(?:pr|mr|pulls) (?:create|new)\b(?![^\n;&|]{0,2000}--(?:dry-run|help|web))"
    r"|\bhub pull-request|\bgt (?:submit|ss)\b"
    r"""|\bgh api (?![^\n;&|]{0,2000}(?:-X|--method)[ =]?GET)"""
    r"""(?=[^\n;&|]{0,200}/pulls["']?\s)(?:[^\n;&|]|(?<=\\)\n){0,2000}?(?:-[fF] |--(?:raw-)?field|--input)"""
    r"""|\bcurl (?=(?:[^\n;&|]|(?<=\\)\n){0,2000}?-X ?POST)(?:[^\n;&|]|(?<=\\)\n){0,2000}?/pulls["']?(?!\S)"""
)
_READING = re.compile(
    r"\b(?:pr|mr|issue) (?!create|new)\w|\bgh (?:api|search) |\bcat [^<]"
    rf"|{_GIT}(?:log|show)\b|(?:^|&&|;) *+(?:curl|head|tail|sed|grep|rg|jq) ",
    re.MULTILINE,
)
_OPENING_TOOL = re.compile(r"create[_-]?(?:pull|merge)[_-]?request$", re.IGNORECASE)
_ADDRESS = r"""(https?://(?!api\.)[^\s"']{1,300}/(?:pulls?|merge_requests|pull-?requests?)/(\d{1,9}))(?![\w#/])"""
_ANYWHERE = re.compile(_ADDRESS)
_ON_OWN_LINE = re.compile(rf"^[ \t]*+{_ADDRESS}[ \t]*+$", re.MULTILINE)
_IN_URL_FIELD = re.compile(rf'\b(?:html_|web_)?url"?: ?"?{_ADDRESS}')
_OPENING_FAILED = re.compile(r"^(?:pull request create failed|GraphQL):", re.MULTILINE)
_NOT_NEW = re.compile(r"^.*already exists.*\n?.*$|^.*\((?:updated|no-op)\)$", re.MULTILINE)


class _MessageRow(NamedTuple):
    agent: str
    call: str
    role: str
    tool: str
    action: str
    identity: int
    body: str | bytes


_ALL_ROWS = (
    f"SELECT {', '.join(_MessageRow._fields)} FROM messages INDEXED BY messages_in_order WHERE conversation = ? "
    "AND role IN ('call', 'output', 'error') AND action IN ('command', 'other') ORDER BY agent, number"
)
_RESULT = "FROM messages WHERE conversation = :key AND agent = :agent AND identity = :identity"
_ADD = "INSERT OR IGNORE INTO {} SELECT conversation, id, time, :first, :second " + _RESULT
_ADD_COMMIT = _ADD.format("commits (conversation, message, time, sha, subject)")
_ADD_PULL_REQUEST = _ADD.format("pull_requests (conversation, message, time, url, number)")
_MESSAGES_BEFORE = (
    "SELECT role, call, outcome, body FROM messages INDEXED BY messages_in_order WHERE conversation = :key "
    f"AND agent = :agent AND number < (SELECT number {_RESULT}) ORDER BY number DESC LIMIT 6"
)


def derive(sql: sqlite3.Connection, key: int, appended: Sequence[Packed] | None) -> None:
    """Add what the messages that were just appended have made. Without those, derive it all again."""
    rows: Iterable[_MessageRow | Packed] = appended or ()
    if appended is None:
        for table in ("commits", "pull_requests"):
            sql.execute(f"DELETE FROM {table} WHERE conversation = ? AND message NOTNULL", (key,))
        rows = map(_MessageRow._make, sql.execute(_ALL_ROWS, (key,)))
    commands: dict[tuple[str, str], str] = {}
    for row in rows:
        result = {"key": key, "agent": row.agent, "identity": row.identity}
        commits, pull_requests = [], []
        if row.role == "call" and row.action == "command":
            commands[row.agent, row.call] = unpack(row.body)
        elif row.role in ("output", "error") and row.action == "command" and row.call:
            command = commands.pop((row.agent, row.call), "") or _command_of(sql, row, result)
            if _may_commit(command):
                commits = _commits(command, unpack(row.body), failed=row.role == "error")
            elif "git" in command and row.role == "output" and _GIT_LOG.search(command):
                commits = _logged(_command_before(sql, row, result), unpack(row.body))
            if any(word in command for word in ("create", "new", "pull", "gt ")) and _OPENING.search(command):
                pull_requests = _opened(command, unpack(row.body), failed=row.role == "error")
        elif row.role == "output" and row.action == "other" and _OPENING_TOOL.search(row.tool):
            output = unpack(row.body)
            pull_requests = (_IN_URL_FIELD.findall(output) or _ANYWHERE.findall(output))[:1]
        for sha, subject in commits:
            sql.execute(_ADD_COMMIT, result | {"first": sha, "second": one_line(subject, _SUBJECT_CHARACTERS)})
        for url, number in pull_requests:
            sql.execute(_ADD_PULL_REQUEST, result | {"first": url, "second": int(number)})


def _may_commit(command: str) -> bool:
    has_word = "commit" in command or "git" in command or "gt " in command  # much faster than the patterns
    return bool(has_word and _COMMITTING.search(command) and _COMMITTING.search(_ONLY_SHOWING.sub(";", command)))


def _command_of(sql: sqlite3.Connection, row: _MessageRow | Packed, result: Mapping[str, object]) -> str:
    if row.tool == SHELL_ESCAPE:
        return next((unpack(body) for role, _, _, body in sql.execute(_MESSAGES_BEFORE, result) if role == "user"), "")
    found = sql.execute(
        "SELECT body FROM messages WHERE conversation = ? AND +agent = ? AND role = 'call' AND call = ? "
        "ORDER BY number DESC LIMIT 1",
        (result["key"], row.agent, row.call),
    ).fetchone()
    return unpack(found[0]) if found else ""


def _command_before(sql: sqlite3.Connection, row: _MessageRow | Packed, result: Mapping[str, object]) -> str:
    """The command just before this one, the model's or the person's, if it went well and showed no commit."""
    earlier = [each for each in sql.execute(_MESSAGES_BEFORE, result) if each[1] != row.call]
    for role, call, outcome, body in earlier[row.tool == SHELL_ESCAPE :]:
        text = unpack(body)
        if role == "error" or (role == "output" and (_REPORTED.search(text) or _NO_COMMIT.search(text))):
            break
        if role == "call" or (role == "user" and not call and text.startswith("!")):
            has_shown = (commit := _GIT_COMMIT.search(text)) and _SHOWING.search(text, commit.end())
            return text if (role == "user" or outcome == "ok") and not has_shown else ""
    return ""


def _commits(command: str, output: str, *, failed: bool) -> list[tuple[str, str]]:
    """Hashes and subjects. A command that failed may have committed first."""
    if (reported := _REPORTED.findall(output)) or failed or _NO_COMMIT.search(output):
        return reported
    if not (commit := _GIT_COMMIT.search(command)):
        return []
    # A quiet commit shows only in a log that follows it, or in the hash of HEAD.
    has_log = _GIT_LOG.search(command, commit.end())
    if has_log and (logged := _logged(command, output)):
        return logged
    if message := _MESSAGE.search(command, commit.end()):
        subject, hashes = "".join(filter(None, message.groups())), _HASH.findall(output)
        if len(hashes) == 1 and _GIT_HEAD.search(command, commit.end()):
            return [(hashes[0], subject)]
        shown = [sha for sha, line in _LEADING_HASH.findall(output) if subject in line]
        if has_log and shown and len(subject) >= _SHORTEST_SUBJECT:
            return [(shown[0], subject)]
    # The message was in a file or a variable, or was kept from before.
    if _COMMIT_THEN_LOG.match(command, commit.start()) and not _GIT_LOG.search(command, 0, commit.start()):
        return (_FULL_LOG.findall(output) or _SHORT_LOG.findall(output))[:1]
    return []


def _logged(command: str, log: str) -> list[tuple[str, str]]:
    """The commits in a log that a command made. Each is known by its subject, which stands whole in the command."""
    count, made = len(_GIT_COMMIT.findall(command)), dict[str, str]()
    plain = command.replace("\\", "")
    for sha, subject in (_FULL_LOG.findall(log) or _SHORT_LOG.findall(log)) if count else ():
        if len(subject) >= _SHORTEST_SUBJECT and any(f"{subject}{end}" in f"{plain}\n" for end in "\"'\n "):
            made.setdefault(subject, sha)
    oldest_first = list(made)[:count][::-1]  # within one log; several logs are ordered by the command
    return [(made[subject], subject) for subject in sorted(oldest_first, key=plain.find)]


def _opened(command: str, output: str, *, failed: bool) -> list[tuple[str, str]]:
    """The addresses and numbers of the pull requests that a command opened, and not of those that it only showed."""
    old = set(_ANYWHERE.findall("\n".join([command, *_NOT_NEW.findall(output)])))
    failed = failed or bool(_OPENING_FAILED.search(output))  # a pipe may hide the exit status
    output = _ANYWHERE.sub(lambda found: "" if found.groups() in old else found[0], output)
    between = _OPENING.split(_CARRIED_TEXT.sub(" ", command))
    if not (count := len(between) - 1):
        return []
    stated = _ON_OWN_LINE.findall(output) or _IN_URL_FIELD.findall(output)[:count]
    if not _READING.search(" ".join(between)):
        return stated or ([] if failed else _ANYWHERE.findall(output))
    if failed or not stated:
        return []
    # A new one has a higher number than any that was there to be read, but only within its repository.
    repository = stated[-1 if _READING.search(between[0]) else 0][0].rpartition("/")[0]
    own = {found for found in stated if count > 1 or found[0].startswith(repository)}
    return sorted(own, key=lambda found: int(found[1]))[-count:]
