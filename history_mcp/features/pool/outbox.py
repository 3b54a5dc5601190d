"""What a push reads from this machine's store, apart from the messages' texts."""

import secrets
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

from history_mcp.core.files import write_file
from history_mcp.core.locking import locked
from history_mcp.core.model import FileUse, Role, stable_hash
from history_mcp.features.pool.database import storable
from history_mcp.store import Store
from history_mcp.store.conversations import split_paths
from history_mcp.store.feed import StoredMessage
from history_mcp.store.schema import read_meta
from history_mcp.store.visibility import Visibility, known_config_folders

_IN_LIST = "IN (SELECT value FROM json_each(?))"
_MESSAGES_A_STEP = 2000
_CHARS_A_STEP = 2_000_000


class PushPosition(NamedTuple):
    """The store's counters of messages, of removals and of changes to conversations."""

    message: int
    removal: int
    revision: int


class Labels(NamedTuple):
    """The columns that a conversation has both in a store and in the pool."""

    name: str
    title: str
    project: str
    folder: str
    repository: str
    branch: str
    last_prompt: str
    source: str
    continues: str
    attributes: str
    archived: bool
    prompts_only: bool
    automated: bool


class LocalConversation(NamedTuple):
    """A conversation as the store has it."""

    key: int
    revision: int
    forgotten: bool
    started: int | None  # None if it has no messages
    ended: int | None
    visited: list[str]  # other folders that it worked in
    labels: Labels


class Work(TypedDict, total=False):
    """What a conversation did, as JSON. Times are milliseconds."""

    branches: list[str]
    commits: list[tuple[str, str, int]]
    pull_requests: list[tuple[int, str, int]]


class ConversationDetails(NamedTuple):
    work: Work
    agents: dict[str, str]  # each subagent's description
    asked: list[int]  # ids of the prompts that caused a call to our own tools
    amended: list[int]  # ids of the messages that were changed in place


class Annotations(NamedTuple):
    """What a message has beside its text. Another machine, or an earlier release, may know less of it."""

    time: int
    action: str = ""
    call: str = ""
    outcome: str = ""
    undone: bool = False
    parts: bytes | None = None
    compacted: bool = False
    branch: str = ""
    amended: bool = False  # changed after it was stored, so it may take an `undone` mark back


class Outbox:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.path_hash = stable_hash(str(store.path))  # what format 1 had in place of `home`

    @cached_property
    def home(self) -> int:
        """Identifies the home folder. It survives a restore, and differs between machines with the same name."""
        path = self.store.path.with_name("pool-id")
        with locked(path.with_suffix(".lock")):
            if not path.exists():
                write_file(path, secrets.token_hex(16).encode())
            return stable_hash(f"{path.read_bytes().strip()!r} {self.store.path.name}")

    def head(self) -> PushPosition:
        with self.store.database.connection() as sql:
            revision = int(read_meta(sql, "revision") or 0)
        return PushPosition(*self.store.feed.head(), revision)

    def left_alone(self) -> set[int]:
        """Keys of the conversations of another account, or of a source that is off. They are not ours to push."""
        with self.store.database.reading() as sql:
            return replace(self.store.visibility, excluded=()).hidden_keys(sql)

    def describe_left_alone(self) -> str:
        """A text that changes whenever the rule for `left_alone` does."""
        return "\n".join([*sorted(self._unread_folders()), *sorted(self.store.visibility.sources_off)])

    def other_accounts_ids(self) -> frozenset[str]:
        if not self._unread_folders():
            return frozenset()
        with self.store.database.reading() as sql:
            keys = Visibility(config_folders=self.store.visibility.config_folders).hidden_keys(sql)
        return frozenset(id for (id,) in self._all(f"SELECT id FROM conversations WHERE key {_IN_LIST}", str([*keys])))

    def changed(self, after: int, through: int, limit: int) -> list[LocalConversation]:
        """Conversations in the order of their last change. Those of revision 0 have no order, so they come at once."""
        unnumbered = self._conversations("revision = 0") if after < 0 else []
        condition = "revision > max(?, 0) AND revision <= ? ORDER BY revision LIMIT ?"
        return unnumbered + self._conversations(condition, after, through, limit)

    def conversations(self, keys: Collection[int]) -> list[LocalConversation]:
        return self._conversations(f"key {_IN_LIST}", str(list(keys)))

    def next_messages(self, after: int, through: int) -> tuple[list[StoredMessage], int]:
        """One step's worth of messages, and the id that it reaches."""
        sizes = self.store.feed.sizes(after, through, list(Role), _MESSAGES_A_STEP)
        ids, room = [], _CHARS_A_STEP
        for message, size in sizes:
            if room > 0:
                ids.append(message)
                room -= size
        return self.store.feed.messages(ids), ids[-1] if ids else through

    def details(self, key: int) -> ConversationDetails:
        with self.store.database.connection() as sql:
            work = work_of(sql, key)
        agents = self._all("SELECT agent, description FROM threads WHERE conversation = ?", key)
        asked = self._all("SELECT id FROM messages INDEXED BY messages_asked WHERE asked AND conversation = ?", key)
        amended = self._all(
            "SELECT id FROM messages INDEXED BY messages_amended WHERE amended AND conversation = ?", key
        )
        return ConversationDetails(
            work,
            {storable(agent): storable(description) for agent, description in agents},
            [message for (message,) in asked],
            [message for (message,) in amended],
        )

    def annotations(self, ids: Collection[int]) -> dict[int, Annotations]:
        query = f"SELECT id, {', '.join(Annotations._fields)} FROM messages WHERE id {_IN_LIST}"
        return {message: Annotations(*rest) for message, *rest in self._all(query, str(list(ids)))}

    def usage(self, key: int) -> list[tuple[Any, ...]]:
        columns = "reply, model, time, branch, input, output, cache_write, cache_read"
        return self._all(f"SELECT {columns} FROM usage WHERE conversation = ?", key)

    def successors(self, removed: Iterable[tuple[int, str, str, int, int]]) -> dict[int, int]:
        """Finds removed messages again. Takes rows of pooled id and place, and gives the pooled ids by local id."""
        query = (
            "SELECT messages.id FROM conversations JOIN messages INDEXED BY messages_once ON conversation = key "
            "WHERE conversations.id = ? AND agent = ? AND identity = ? AND number = ?"
        )
        with self.store.database.reading() as sql:
            return {local: pooled for pooled, *place in removed for (local,) in sql.execute(query, place)}

    def file_uses(self, ids: Collection[int]) -> dict[int, list[FileUse]]:
        uses = defaultdict(list)
        for message, path, edited in self._all(
            f"SELECT message, path, edited FROM file_uses WHERE message {_IN_LIST}", str(list(ids))
        ):
            uses[message].append(FileUse(storable(path), bool(edited)))
        return uses

    def evidence(self, ids: Collection[int]) -> dict[int, list[tuple[str, int]]]:
        """The file names and content hashes of each message that has evidence on a file."""
        found = defaultdict(list)
        query = f"SELECT message, name, content FROM file_evidence WHERE message {_IN_LIST}"
        for message, name, content in self._all(query, str(list(ids))):
            found[message].append((name, content))
        return found

    def contents(self, hashes: Collection[int]) -> list[tuple[int, bytes]]:
        return self._all(f"SELECT hash, body FROM file_contents WHERE hash {_IN_LIST}", str(list(hashes)))

    def numbers(self, key: int, agent: str) -> dict[int, int]:
        """The numbers of a thread's messages, by identity."""
        query = "SELECT identity, number FROM messages WHERE conversation = ? AND agent = ? AND number > 0"
        return dict(self._all(query, key, agent))

    def identity(self, message: int) -> int | None:
        return next((each for (each,) in self._all("SELECT identity FROM messages WHERE id = ?", message)), None)

    def id_bounds(self, key: int, through: int) -> list[int]:
        """The lowest and the highest id of a conversation's messages, up to an id. Empty if there are none."""
        query = (
            "SELECT min(id), max(id) FROM messages INDEXED BY messages_in_order "
            "WHERE conversation = ? AND number >= 0 AND id <= ?"
        )
        return [id for id in self._all(query, key, through)[0] if id]

    def counts_after(self, message: int) -> dict[int, int]:
        """How many later messages each conversation has."""
        return dict(
            self._all("SELECT conversation, count(*) FROM messages WHERE id > ? GROUP BY +conversation", message)
        )

    def _unread_folders(self) -> frozenset[str]:
        with self.store.database.connection() as sql:
            return self.store.visibility.unread(known_config_folders(sql))

    def _conversations(self, condition: str, *values: int | str) -> list[LocalConversation]:
        rows = self._all(
            "SELECT key, revision, forgotten, started, ended, visited, id, title, project, folder, repository, branch, "
            "last_prompt, source, coalesce(continues, ''), attributes, archived, prompts_only, automated "
            f"FROM conversations WHERE {condition}",
            *values,
        )
        return [
            LocalConversation(
                key, revision, bool(gone), started, ended, split_paths(visited), Labels._make(map(_label, labels))
            )
            for key, revision, gone, started, ended, visited, *labels in rows
        ]

    def _all(self, query: str, *values: int | str) -> list[Any]:
        with self.store.database.connection() as sql:
            return sql.execute(query, values).fetchall()


def work_of(sql: sqlite3.Connection, key: int) -> Work:
    branches = sql.execute("SELECT branch FROM branches WHERE conversation = ?", (key,))
    commits = sql.execute(
        "SELECT sha, subject, time FROM commits WHERE conversation = ? ORDER BY time, message", (key,)
    )
    pulls = sql.execute("SELECT number, url, time FROM pull_requests WHERE conversation = ?", (key,))
    return Work(
        branches=[storable(branch) for (branch,) in branches],
        commits=[(sha, storable(subject), time) for sha, subject, time in commits],
        pull_requests=[(number, storable(url), time) for number, url, time in pulls],
    )


def _label(value: str | int) -> str | bool:
    return storable(value) if isinstance(value, str) else bool(value)
