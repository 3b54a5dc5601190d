"""OpenCode: every session in one SQLite database, which also holds credentials. Only the sessions' tables are read."""

import os
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.model import FileUse, Role, stable_hash
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.sources.dialogue import Dialogue, DialogueState
from history_mcp.sources.files import open_database
from history_mcp.sources.format import Format, home_of, problem_with, session_id, stamp_at
from history_mcp.sources.jsontext import Record, identifier, integer, load, mapping, objects_in, string, texts_in
from history_mcp.sources.salvage import DAMAGED
from history_mcp.sources.text import Redact
from history_mcp.sources.times import milliseconds

_BYTES_A_ROW = 2_000  # a session's size serves only to plan the work and to show its progress
_MAX_NESTING = 16
_MAX_FILES_A_STEP = 100
_MANY_ROWS = 20_000
_SESSIONS_IN_USE = 20
_REFUSAL = re.compile(r"(?:Error: )?The user (?:rejected permission|dismissed this question|declined)")
_WRAPPER = re.compile(
    r"^(?:</?(?:task_result|task|content|file|entries)(?: [^>\n]*)?>|<(path|type)>.*</\1>|\(End of file[^\n]*\))$\n?",
    re.MULTILINE,
)
_GUTTER = re.compile(r"^\d+[:|] ?", re.MULTILINE)


class _Tables(NamedTuple):
    sessions: str
    messages: str
    parts: str


class _Summary(NamedTuple):
    """What tells whether a session has changed."""

    parent: str
    rows: int
    about: str
    time: int
    changes: str = ""


# Version 2 copies a session to new tables under the same id, and leaves the old rows behind.
_GENERATIONS = (_Tables("session", "message", "part"), _Tables("session_v2", "session_message", "session_part"))


class OpenCode(Format):
    name = "opencode"
    label = "OpenCode"
    version = 3

    def __init__(self) -> None:
        self._summaries: dict[Path, dict[str, _Summary]] = {}

    def resume(self, conversation: str) -> list[str]:
        return ["opencode", "--session", conversation]

    def roots(self, settings: Settings) -> list[Path]:
        folder = home_of("XDG_DATA_HOME", "~/.local/share") / "opencode"
        if named := os.environ.get("OPENCODE_DB", "").strip():
            return [folder / os.path.expanduser(named)]  # noqa: PTH111
        return [folder / "opencode.db", *sorted(folder.glob("opencode-*.db"))]

    def polled(self, root: Path) -> list[Path]:
        return [root, Path(f"{root.resolve()}-wal")]

    def scan(self, root: Path) -> Iterable[Transcript | Problem]:
        try:
            with _snapshot(root) as sql:
                sessions: dict[str, _Summary] = {}
                for tables in _present(sql):
                    sessions |= _summaries(sql, tables, self._summaries.get(root, {}))
        except FileNotFoundError:
            return []
        except OSError as error:
            return [problem_with(str(root), error)]
        self._summaries[root], found = sessions, []
        for name, summary in sessions.items():
            top = name
            for _ in range(_MAX_NESTING):
                top = (sessions[top].parent if top in sessions else "") or top
            size, nanoseconds, stamp = (
                summary.rows * _BYTES_A_ROW,
                summary.time * 1_000_000,
                stable_hash(ascii(summary)),
            )
            place = str(root / name), top, "" if top == name else name, ""
            found.append(Transcript(*place, size, nanoseconds, nanoseconds, f"{size} {stamp}", False, self.name))
        return found

    def is_appended(self, transcript: Transcript) -> bool:
        return False

    def read(self, transcript: Transcript, position: Position, redact: Redact) -> Iterator[Batch]:
        path, reader = Path(transcript.path), _Session(transcript, redact, DialogueState())
        session: Record = {}
        with _snapshot(path.parent) as sql:
            sql.row_factory = sqlite3.Row
            for tables in reversed(_present(sql)):
                if row := sql.execute(f"SELECT * FROM {tables.sessions} WHERE id = ?", (path.name,)).fetchone():
                    session, messages = dict(row), reader.fetch(sql, tables, path.name)
                    if any(message["type"] in ("user", "assistant") for message in messages):
                        break  # else the newer tables hold at most its changes of settings
            if not session:
                raise FileNotFoundError(transcript.path)
            original, copied = _fork(sql, tables, session, messages)
        reader.locate(session.get("directory"))
        title = string(session.get("title"))
        if transcript.agent:
            reader.describe(transcript.agent, title)
        else:
            reader.title("ai", "" if title.startswith("New session - ") else title)
            # `opencode run` has nobody to ask.
            rules = objects_in(reader.value(session.get("permission")))
            reader.batch.automated = {"permission": "question", "pattern": "*", "action": "deny"} in rules
            reader.batch.continues = original
        # An undo only marks its place; the next prompt deletes the rows from there on.
        undone_from = mapping(reader.value(session.get("revert"))).get("messageID")
        for message in messages[copied:]:
            reader.undone |= message["id"] == undone_from
            reader.read(message)
        reader.batch.deletes_undone = True
        yield reader.whole()


@contextmanager
def _snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view, held only while rows are fetched. Raises OSError."""
    log, before = Path(f"{path.resolve()}-wal"), stamp_at(path)
    was_closed = not log.exists()
    try:
        with closing(open_database(path)) as sql:
            sql.execute("BEGIN")
            yield sql
    except sqlite3.Error as error:
        raise OSError(0, f"cannot be read: {error}") from error
    if was_closed and stamp_at(path) != before:
        raise OSError(0, "it changed while it was read")


def _present(sql: sqlite3.Connection) -> list[_Tables]:
    names = {name for (name,) in sql.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    return [
        tables if tables.parts in names else tables._replace(parts="")
        for tables in _GENERATIONS
        if {tables.sessions, tables.messages} <= names
    ]


def _summaries(sql: sqlite3.Connection, tables: _Tables, earlier: dict[str, _Summary]) -> dict[str, _Summary]:
    """A part can change while its session's time stands still, so the times of the rows are looked at too.

    That reads the whole file. In a large one it is done again only for sessions that have changed or were last in use.
    """
    counts, times = Counter[str](), defaultdict[str, list[object]](list)
    for table in filter(None, tables[1:]):
        counts.update(dict(sql.execute(f"SELECT session_id, count(*) FROM {table} GROUP BY 1")))
    query = f"SELECT id, parent_id, time_updated, title, directory, revert FROM {tables.sessions} ORDER BY 3 DESC"
    found = {
        name: _Summary(session_id(parent), counts[name], ascii((parent, updated, *about)), milliseconds(updated))
        for name, parent, updated, *about in sql.execute(query)
        if session_id(name) and counts[name]
    }
    idle = list(found)[_SESSIONS_IN_USE:] if counts.total() > _MANY_ROWS else []
    same = {name: earlier[name] for name in idle if name in earlier and earlier[name][:3] == found[name][:3]}
    wanted = orjson.dumps([name for name in found if name not in same]).decode()
    for table in filter(None, tables[1:]):
        query = (
            f"SELECT session_id, max(time_updated), total(time_updated % 1000000) FROM {table} "
            "WHERE session_id IN (SELECT value FROM json_each(?)) GROUP BY 1"
        )
        for name, *changed in sql.execute(query, (wanted,)):
            times[name] += changed
    for name, changed in times.items():
        time = max(found[name].time, *map(milliseconds, changed[::2]))
        found[name] = found[name]._replace(time=time, changes=ascii(changed))
    return found | same


def _fork(sql: sqlite3.Connection, tables: _Tables, session: Record, messages: list[Record]) -> tuple[str, int]:
    """The session that this one was forked from, and how many of its messages are copies that the other still holds."""
    began = milliseconds(session.get("time_created"))
    older = [message["created"] for message in messages if 0 < milliseconds(message["created"]) < began]
    query = (
        f"SELECT s.id FROM {tables.messages} m JOIN {tables.sessions} s ON s.id = m.session_id "
        "WHERE m.time_created = ? AND s.time_created < ? ORDER BY s.time_created LIMIT 1"
    )
    holder = sql.execute(query, (older[-1], session["time_created"])).fetchone() if older else None
    return session_id(session.get("fork_session_id") or (holder and holder[0])), len(older) if holder else 0


def _plain(path: str) -> str:
    return path.replace("\\", "/").removeprefix("./").lstrip("/").casefold()


class _Session(Dialogue):
    actions = {  # noqa: RUF012
        **dict.fromkeys(("bash", "shell"), "command"),
        **dict.fromkeys(("edit", "multiedit", "write", "patch", "apply_patch"), "edit"),
        **dict.fromkeys(("read", "list", "glob", "grep"), "read"),
        **dict.fromkeys(("task", "subagent"), "agent"),
        "question": "question",
    }
    _step_start = 0

    def fetch(self, sql: sqlite3.Connection, tables: _Tables, session: str) -> list[Record]:
        """A session's messages in order, each with its parts, whichever tables they are in."""
        is_first = tables.sessions == _GENERATIONS[0].sessions
        parts = defaultdict(list)
        if tables.parts:
            query = f"SELECT * FROM {tables.parts} WHERE session_id = ? ORDER BY {'id' if is_first else 'ordinal'}"
            for row in sql.execute(query, (session,)):
                parts[row["message_id"]].append(self._merged(row))
        order = "time_created, id" if is_first else "seq"
        rows = sql.execute(f"SELECT * FROM {tables.messages} WHERE session_id = ? ORDER BY {order}", (session,))
        return [
            self._merged(row) | {"id": row["id"], "created": row["time_created"], "parts": parts[row["id"]]}
            for row in rows
        ]

    def value(self, column: object) -> object:
        try:
            return load(column.encode() if isinstance(column, str) else column) if column else None  # type: ignore[arg-type]
        except (ValueError, TypeError, RecursionError):
            self.batch.skipped[DAMAGED] += 1
            return None

    def _merged(self, row: sqlite3.Row) -> Record:
        return {"type": dict(row).get("type")} | mapping(self.value(row["data"]))

    def read(self, record: Record) -> None:
        name, parts = identifier(record["id"]), [*objects_in(record.get("content")), *record["parts"]]
        self.at(name, record["created"])
        match record.get("role") or record.get("type"):
            case "user":
                typed = [part for part in parts if not part.get("synthetic") and not part.get("ignored")]
                self.prompt(*texts_in([record.get("text"), *(part for part in typed if part.get("type") == "text")]))
            case "shell":
                self.prompt(*(f"!{line}" for line in texts_in(record.get("command"))))
            case "compaction":
                self.note_compaction()
                self.say(Role.RECAP, string(record.get("summary")))
            case "assistant":
                self._count(
                    mapping(record.get("tokens")), record.get("modelID") or mapping(record.get("model")).get("id")
                )
                if record.get("summary") is True:
                    self.note_compaction()
                self._step_start = len(self.batch.entries)
                for number, part in enumerate(parts):
                    self.origin = f"{name} {number}"
                    self._part(part, Role.RECAP if record.get("summary") is True else Role.ASSISTANT)

    def _count(self, tokens: Record, model: object) -> None:
        """Only the total tells whether a version's `output` includes its `reasoning`."""
        given, output, reasoning, total = (
            integer(tokens.get(key)) for key in ("input", "output", "reasoning", "total")
        )
        written, read = (integer(mapping(tokens.get("cache")).get(key)) for key in ("write", "read"))
        output += 0 if total == given + output + written + read else reasoning
        self.count_tokens(self.origin, model, given, output, written, read)

    def _part(self, part: Record, role: Role) -> None:
        state, text = mapping(part.get("state")), string(part.get("text"))
        if part.get("type") == "text" and not part.get("synthetic"):
            self.say(role, text)
        elif part.get("type") == "reasoning" and text != "[REDACTED]":
            self.say(Role.THINKING, text)
        elif part.get("type") == "tool" and state.get("status") not in ("pending", "streaming"):
            # Some providers give every call of a tool the same id.
            self._tool(self.origin, identifier(part.get("tool") or part.get("name")), state)
        elif part.get("type") == "patch":
            self._changed(texts_in(part.get("files")))

    def _changed(self, paths: list[str]) -> None:
        """The files that differ after a step. If it ran no command, its edits name them, or the person changed them."""
        step = self.batch.entries[self._step_start :]
        named = tuple("/" + _plain(use.path) for entry in step for use in entry.files if use.edited)
        paths = [path for path in paths if not f"/{_plain(path)}".endswith(named)][:_MAX_FILES_A_STEP]
        if paths and any(entry.action == "command" for entry in step):
            self.call(self.origin, "patch", "edit", [" ".join(paths)], [FileUse(path, True) for path in paths])
            self.settle(self.origin, "ok")

    def _tool(self, call: str, tool: str, state: Record) -> None:
        if tool == "plan_exit":
            self.plan(call, tool)
        else:
            self.use(call, tool, state.get("input"))
        action, details = self.awaited(call)[1], mapping(state.get("metadata"))
        error = string(mapping(state.get("error")).get("message") or state.get("error"))
        texts = texts_in(state.get("output") or state.get("content"))
        if _REFUSAL.match(error):
            self.answer(call, error.partition("the following feedback:")[2], outcome="declined")
        elif state.get("status") == "error":
            self.finish(call, [error], "failed")
        elif state.get("status") != "completed":
            return
        elif action == "plan":
            self.answer(call, outcome="approved")
        elif action == "question" and isinstance(answers := details.get("answers"), list):
            self.answer(call, *(", ".join(texts_in(answer)) for answer in answers))
        elif action == "command":
            self.finish(call, texts, "failed" if details.get("exit", 0) != 0 else "ok")
        elif tool in ("todowrite", "skill"):  # they give back their own input, or instructions
            self.finish(call, [], "ok")
        else:
            texts = [_WRAPPER.sub("", text) for text in texts] if action in ("read", "agent") else texts
            texts = [_GUTTER.sub("", text) for text in texts] if tool == "read" else texts
            self.finish(call, texts, "ok", details.get("sessionId") if action == "agent" else "")
