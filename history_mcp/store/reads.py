"""Reading the local store, for searches (`Storage`) and for its followers (`Feed`)."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import orjson

from history_mcp.core.errors import DamagedStoreError
from history_mcp.core.model import Action, Commit, Conversation, Message, Outcome, PullRequest, Role, Thread
from history_mcp.store.contents import evidence_name, load_contents
from history_mcp.store.database import Database
from history_mcp.store.feed import Head, StoredMessage
from history_mcp.store.messages import file_name, moment, unpack
from history_mcp.store.parts import unpack_parts
from history_mcp.store.schema import SPOKEN_ROLES
from history_mcp.store.storage import KINDS, EditedFile, FileTouch, PromptStamp, TokenSum, link
from history_mcp.store.usage import lacking_tokens, sum_tokens
from history_mcp.store.visibility import Visibility, known_config_folders

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_ROLES = {role.value: role for role in Role}
_MESSAGE = (
    "SELECT id, conversation, agent, number, role, time, body, tool, action, call, outcome, undone, parts, compacted "
    "FROM messages"
)
_IN_LIST = "IN (SELECT value FROM json_each(?))"
_FIRST_FETCH, _LARGEST_FETCH = 8, 64


def _json(values: Collection[int] | Collection[str]) -> str:
    return orjson.dumps(list(values), option=orjson.OPT_SERIALIZE_NUMPY).decode()


def message_from_row(row: tuple[Any, ...]) -> Message:
    """The pool selects the same columns in the same order."""
    message, conversation, agent, number, role, time, body, tool, action, call, outcome, undone, parts, compacted = row
    text = unpack(body)
    return Message(
        message, conversation, agent, number, _ROLES[role], moment(time), text, tool, action, call, outcome,
        bool(undone), unpack_parts(parts, text), bool(compacted),
    )  # fmt: skip


def _conversations(sql: sqlite3.Connection, revision: int) -> dict[int, Conversation | None]:
    """Those that have changed since a revision; None for one that has no messages."""
    commits: dict[int, dict[str, Commit]] = defaultdict(dict)
    pulls: dict[int, list[PullRequest]] = defaultdict(list)
    changed = "conversation IN (SELECT key FROM conversations WHERE revision > ?)"
    for key, sha, subject, time in sql.execute(
        f"SELECT conversation, sha, subject, time FROM commits WHERE {changed} ORDER BY time, message", (revision,)
    ):
        commits[key].setdefault(sha, Commit(sha, subject, moment(time)))
    for key, number, url, time in sql.execute(
        f"SELECT conversation, number, url, time FROM pull_requests WHERE {changed} ORDER BY time, number", (revision,)
    ):
        pulls[key].append(PullRequest(number, url, moment(time)))
    found: dict[int, Conversation | None] = {}
    for row in sql.execute(
        "SELECT key, id, title, project, folder, repository, branch, started, ended, message_count, last_prompt, "
        "archived, prompts_only, source, automated, continues, attributes FROM conversations WHERE revision > ?",
        (revision,),
    ):
        key, name, title, project, folder, repository, branch, started, ended, count, prompt = row[:11]
        archived, prompts_only, source, automated, continues, attributes = row[11:]
        found[key] = None if started is None else Conversation(
            key, name, title, project or folder, folder, repository or project or folder, branch, moment(started),
            moment(ended), count, prompt, archived=bool(archived), prompts_only=bool(prompts_only), source=source,
            automated=bool(automated), commits=tuple(commits.get(key, {}).values()),
            pull_requests=tuple(pulls.get(key, ())), continues=continues, attributes=orjson.loads(attributes),
        )  # fmt: skip
    return found


def again_if_damaged(read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Repeat a read that met damage. The second try is on the rescued store, where rows have the same ids."""

    @wraps(read)
    def reading(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return read(*arguments, **options)
        except DamagedStoreError:
            return read(*arguments, **options)

    return reading


class _Loaded(NamedTuple):
    """The visible conversations, and all that they depend on."""

    store: str = ""
    revision: int = -1
    config_folders: Collection[str] = ()
    unread: frozenset[str] = frozenset()
    conversations: Mapping[int, Conversation] = {}


class LocalStorage:
    """Implements Storage."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._loading = threading.Lock()  # questions that arrive together share one load, and get the same mapping
        self.show_only(Visibility())

    def show_only(self, visibility: Visibility) -> None:
        with self._loading:
            self.visibility = visibility
            self._cached = _Loaded()

    @again_if_damaged
    def conversations(self) -> Mapping[int, Conversation]:
        with self._loading:
            return self._load_conversations()

    def _load_conversations(self) -> Mapping[int, Conversation]:
        cached = self._cached
        with self._database.reading() as sql:
            store, revision = (v for (v,) in sql.execute("SELECT value FROM meta WHERE key IN ('id', 'revision')"))
            is_current = (store, revision) == (cached.store, cached.revision)
            folders = cached.config_folders if is_current else known_config_folders(sql)
            unread = self.visibility.unread(folders)
            if store != cached.store or revision < cached.revision or unread != cached.unread:
                cached = _Loaded()
            elif is_current:
                return cached.conversations
            changed, hidden = _conversations(sql, cached.revision), self.visibility.hidden_keys(sql, cached.revision)
        conversations = dict(cached.conversations)
        for key, each in changed.items():
            if each and key not in hidden:
                conversations[key] = each
            else:
                conversations.pop(key, None)
        link(conversations)
        self._cached = _Loaded(store, revision, folders, unread, conversations)
        return conversations

    @again_if_damaged
    def revision(self, conversation: int | None = None) -> int:
        """A number that grows with each change to a conversation, or with None to any conversation."""
        with self._database.connection() as sql:
            if conversation is None:
                row = sql.execute("SELECT value FROM meta WHERE key = 'revision'").fetchone()
            else:
                row = sql.execute("SELECT revision FROM conversations WHERE key = ?", (conversation,)).fetchone()
        return int(row[0]) if row else 0

    def messages(self, ids: Collection[int]) -> dict[int, Message]:
        return {message.id: message for message in self._fetch(f"{_MESSAGE} WHERE id {_IN_LIST}", _json(ids))}

    @again_if_damaged
    def texts(self, ids: Collection[int]) -> dict[int, str]:
        with self._database.connection() as sql:
            rows = sql.execute(f"SELECT id, body FROM messages WHERE id {_IN_LIST}", (_json(ids),))
            return {message: unpack(body) for message, body in rows}

    def walk(
        self,
        conversation: int,
        agent: str = "",
        start: int = 1,
        *,
        backwards: bool = False,
        roles: Collection[Role] | None = None,
        actions: Collection[Action] | None = None,
    ) -> Iterator[Message]:
        span = "number BETWEEN 1 AND ?" if backwards else "number >= max(?, 1)"
        table, of_roles, wanted = _MESSAGE, f"+role {_IN_LIST}", _json(list(Role) if roles is None else roles)
        if roles and len(roles) == 1 and (only := next(iter(roles))) in SPOKEN_ROLES:
            table += " INDEXED BY messages_spoken"
            of_roles, wanted = f"role IN {SPOKEN_ROLES} AND role = ?", only.value
        of_actions, values = (f"AND +action {_IN_LIST}", [wanted, _json(actions)]) if actions else ("", [wanted])
        query = (
            f"{table} WHERE conversation = ? AND agent = ? AND {span} AND {of_roles} {of_actions} "
            f"ORDER BY number {'DESC' if backwards else 'ASC'} LIMIT ?"
        )
        start, fetch = min(max(start, 0), 1 << 62), _FIRST_FETCH
        while True:
            # No transaction stays open while the caller works: it would keep forgotten text in the log.
            found = self._fetch(query, conversation, agent, start, *values, fetch)
            yield from found
            if len(found) < fetch:
                return
            start, fetch = found[-1].number + (-1 if backwards else 1), min(fetch * 2, _LARGEST_FETCH)

    def compactions(self, conversation: int, agent: str = "") -> list[Message]:
        query = f"{_MESSAGE} WHERE conversation = ? AND compacted AND +agent = ? ORDER BY number"
        return self._fetch(query, conversation, agent)

    @again_if_damaged
    def prompt_stamps(self, conversations: Sequence[int]) -> list[PromptStamp]:
        query = (
            "SELECT conversation, time, branch, identity FROM messages "
            f"WHERE conversation {_IN_LIST} AND agent = '' AND role = 'user' AND action != 'question'"
        )
        with self._database.connection() as sql:
            return list(map(PromptStamp._make, sql.execute(query, (_json(conversations),))))

    @again_if_damaged
    def token_sums(self, conversations: Sequence[int], first: int, last: int) -> list[TokenSum]:
        with self._database.connection() as sql:
            return sum_tokens(sql, conversations, first, last)

    @again_if_damaged
    def lacking_tokens(self, conversations: Sequence[int], margin: int) -> set[int]:
        with self._database.connection() as sql:
            return lacking_tokens(sql, conversations, margin)

    @again_if_damaged
    def threads(self, conversation: int) -> list[Thread]:
        thread = "FROM messages WHERE conversation = threads.conversation AND agent = threads.agent"
        with self._database.connection() as sql:
            rows = sql.execute(
                f"SELECT agent, description, (SELECT time {thread} ORDER BY number LIMIT 1) AS started, "
                f"(SELECT max(number) {thread}) FROM threads WHERE conversation = ? ORDER BY started, agent",
                (conversation,),
            ).fetchall()
        return [Thread(agent, about, moment(started), count) for agent, about, started, count in rows if count]

    @again_if_damaged
    def file_touches(self, name: str) -> list[FileTouch]:
        with self._database.connection() as sql:
            rows = sql.execute(
                "SELECT message, conversation, path, edited FROM file_uses WHERE name = ?", (file_name(name),)
            )
            return [FileTouch(message, key, path, bool(edited)) for message, key, path, edited in rows]

    @again_if_damaged
    def folder_touches(self, name: str) -> list[FileTouch]:
        wanted = name.casefold()
        with self._database.connection() as sql:
            rows = sql.execute(
                "SELECT message, conversation, path, edited FROM file_uses WHERE instr(lower(path), ?)",
                (wanted if name.isascii() else "",),  # SQLite knows the case of no other letters
            )
            return [FileTouch(m, key, path, bool(edited)) for m, key, path, edited in rows if wanted in path.casefold()]

    @again_if_damaged
    def file_evidence(self, name: str) -> list[int]:
        with self._database.connection() as sql:
            rows = sql.execute("SELECT DISTINCT message FROM file_evidence WHERE name = ?", (evidence_name(name),))
            return [message for (message,) in rows]

    @again_if_damaged
    def file_contents(self, hashes: Collection[int]) -> dict[int, str]:
        with self._database.connection() as sql:
            return load_contents(sql, hashes)

    @again_if_damaged
    def of_kind(self, kind: str) -> dict[int, Outcome]:
        with self._database.connection() as sql:
            return dict(sql.execute(f"SELECT id, outcome FROM messages WHERE {KINDS[kind]}"))

    @again_if_damaged
    def edits(self, conversation: int) -> list[EditedFile]:
        with self._database.connection() as sql:
            rows = sql.execute(
                "SELECT path, time, agent, number FROM file_uses JOIN messages ON id = message "
                "WHERE file_uses.conversation = ? AND edited ORDER BY time, agent, number, path",
                (conversation,),
            )
            return [EditedFile(path, moment(time), agent, number) for path, time, agent, number in rows]

    @again_if_damaged
    def branches(self) -> Mapping[str, Collection[int]]:
        found: dict[str, list[int]] = defaultdict(list)
        visible = self.conversations()
        with self._database.connection() as sql:
            for key, branch in sql.execute("SELECT conversation, branch FROM branches"):
                if key in visible:
                    found[branch].append(key)
        return dict(found)

    @again_if_damaged
    def questions(self, current_session: str = "") -> set[int]:
        with self._database.connection() as sql:
            rows = sql.execute(
                "SELECT id FROM messages WHERE asked UNION ALL SELECT * FROM (SELECT id FROM messages WHERE "
                "conversation = (SELECT key FROM conversations WHERE id = ?) AND agent = '' AND role = 'user' "
                "ORDER BY number DESC LIMIT 1)",
                (current_session,),
            )
            return {message for (message,) in rows}

    @again_if_damaged
    def _fetch(self, query: str, *values: int | str) -> list[Message]:
        with self._database.connection() as sql:
            return [message_from_row(row) for row in sql.execute(query, values)]


class StoreFeed:
    """Implements Feed."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def head(self) -> Head:
        with self._database.connection() as sql:
            counters = dict(sql.execute("SELECT name, seq FROM sqlite_sequence"))
        return Head(counters.get("messages", 0), counters.get("removals", 0))

    def sizes(self, after: int, through: int, roles: Collection[Role], limit: int) -> list[tuple[int, int]]:
        query = f"SELECT id, size FROM messages WHERE id > ? AND id <= ? AND role {_IN_LIST} ORDER BY id LIMIT ?"
        with self._database.connection() as sql:
            return sql.execute(query, (int(after), int(through), _json(roles), limit)).fetchall()

    def messages(self, ids: Collection[int]) -> list[StoredMessage]:
        query = (
            "SELECT id, conversation, agent, number, role, time, text_hash, identity, tool, body FROM messages "
            f"WHERE id {_IN_LIST} ORDER BY id"
        )
        with self._database.connection() as sql:
            return [
                StoredMessage._make((*row[:4], _ROLES[row[4]], *row[5:9], unpack(row[9])))
                for row in sql.execute(query, (_json(ids),))
            ]

    def removed(self, after: int, through: int) -> list[int]:
        query = "SELECT message FROM removals WHERE counter > ? AND counter <= ?"
        with self._database.connection() as sql:
            return [message for (message,) in sql.execute(query, (int(after), int(through)))]
