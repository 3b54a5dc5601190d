"""Commits and pull requests, read from stored calls and their results, and so alike for every agent."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from history_mcp.core.text import one_line
from history_mcp.store.messages import Packed, unpack

_SUBJECT_CHARACTERS = 200
_COMMITTING = re.compile(
    r"(?<![\w=-])commit|\bgit\b[^\n|;&]{0,300} (?:cherry-pick|revert|rebase|merge|ci|cm)\b|\bgt \w"
)
# As git reports one: `[main 4e1f9ab] Subject`, `[detached HEAD 4e1f9ab] …`, `[main (root-commit) 4e1f9ab] …`.
_REPORTED = re.compile(r"^\[\S{1,300}(?: [^\n\]]{1,40})? ([0-9a-f]{7,64})\] (.*)", re.MULTILINE)
_LOGGED = re.compile(r"^([0-9a-f]{7,64}) (?:\(HEAD[^\n)]{0,300}\) )?(.{8,})", re.MULTILINE)
_OPENING = re.compile(
    r"\b(?:pr|mr|pulls) (?:create|new)\b|\bhub pull-request|\bgt (?:submit|ss)\b"
    r"|\bgh api [^\n]{0,200}/pulls\b[^\n]{0,2000}-[fF] "
)
_OPENING_TOOL = re.compile(r"create[_-]?(?:pull|merge)[_-]?request$", re.IGNORECASE)
_PULL_REQUEST = re.compile(
    r"""https?://(?!api\.)[^\s"']{1,300}/(?:pulls?|merge_requests|pull-?requests?)/(\d{1,9})(?![\w#/])"""
)


class _Row(NamedTuple):
    agent: str
    call: str
    role: str
    tool: str
    action: str
    identity: int
    time: int
    body: str | bytes


_ALL_ROWS = (
    f"SELECT {', '.join(_Row._fields)} FROM messages INDEXED BY messages_in_order WHERE conversation = ? "
    "AND role IN ('call', 'output', 'error') AND action IN ('command', 'other') ORDER BY agent, number"
)
_OF_RESULT = "SELECT conversation, id, time, ?, ? FROM messages WHERE conversation = ? AND agent = ? AND identity = ?"


def derive(sql: sqlite3.Connection, key: int, appended: Sequence[Packed] | None) -> None:
    """From the messages that were just appended, or else from all."""
    rows: Iterable[_Row | Packed] = map(_Row._make, sql.execute(_ALL_ROWS, (key,))) if appended is None else appended
    commands: dict[tuple[str, str], str] = {}
    for row in rows:
        if row.role == "call" and row.action == "command":
            commands[row.agent, row.call] = unpack(row.body)
        elif row.role in ("output", "error") and row.action == "command" and row.call:
            command = commands.pop((row.agent, row.call), "") or _command_of(sql, key, row)
            if ("commit" in command or "git" in command or "gt " in command) and _COMMITTING.search(command):
                _add_commits(sql, key, row, command)
            if row.role == "output" and _OPENING.search(command):
                _add_pull_requests(sql, key, row, _PULL_REQUEST.finditer(unpack(row.body)))
        elif row.role == "output" and row.action == "other" and _OPENING_TOOL.search(row.tool):
            _add_pull_requests(sql, key, row, islice(_PULL_REQUEST.finditer(unpack(row.body)), 1))


def _command_of(sql: sqlite3.Connection, key: int, result: _Row | Packed) -> str:
    found = sql.execute(
        "SELECT body FROM messages WHERE conversation = ? AND +agent = ? AND role = 'call' AND call = ? "
        "ORDER BY number DESC LIMIT 1",
        (key, result.agent, result.call),
    ).fetchone()
    return unpack(found[0]) if found else ""


def _add_commits(sql: sqlite3.Connection, key: int, result: _Row | Packed, command: str) -> None:
    """A command that failed may have committed first. A quiet commit shows only in a log that follows it."""
    output = unpack(result.body)
    commits = _REPORTED.findall(output)
    if not commits and result.role == "output" and "git log" in command.partition(" commit ")[2]:
        commits = [(sha, subject) for sha, subject in _LOGGED.findall(output)[:1] if subject in command]
    for sha, subject in commits:
        sql.execute(
            f"INSERT OR IGNORE INTO commits (conversation, message, time, sha, subject) {_OF_RESULT}",
            (sha, one_line(subject, _SUBJECT_CHARACTERS), key, result.agent, result.identity),
        )


def _add_pull_requests(
    sql: sqlite3.Connection, key: int, result: _Row | Packed, addresses: Iterator[re.Match[str]]
) -> None:
    for address in addresses:
        sql.execute(
            f"INSERT OR IGNORE INTO pull_requests (conversation, message, time, number, url) {_OF_RESULT}",
            (int(address[1]), address[0], key, result.agent, result.identity),
        )
