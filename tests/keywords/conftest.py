import itertools

import pytest

from history_mcp.core.model import Entry, Role
from history_mcp.indexer.follow import Follower
from history_mcp.indexer.workers import Workers
from history_mcp.keywords.local import LocalIndex
from history_mcp.store import Store
from tests.support import put


class Rig:
    """A real store, an index of it, and a reader of that index."""

    def __init__(self, root):
        self.root, self.folder = root, root / "index"
        self.store = Store(root / "store.sqlite3")
        self.restart()
        self.index = LocalIndex(self.folder)
        self._names = (f"talk{number}" for number in itertools.count())

    def restart(self):
        self.follower = Follower(self.store, self.folder)

    def put(self, *messages, name=None, **fields):
        """One conversation. A message is its text, or its role and text."""
        name = name or next(self._names)
        pairs = [(Role.USER, message) if isinstance(message, str) else message for message in messages]
        entries = [Entry(*pair, 1_700_000_000_000, f"{name}-{at}", **fields) for at, pair in enumerate(pairs)]
        put(self.store, name, entries)
        return name

    def follow(self, own_words_only=False):
        return self.follower.index_own_words() if own_words_only else list(self.follower.catch_up(Workers(0)))

    def add(self, *messages, **fields):
        name = self.put(*messages, **fields)
        self.follow()
        return name

    def counts(self, term, snapshot=None):
        """{message id: count}"""
        snapshot = snapshot or self.index.snapshot()
        rows, counts = snapshot.postings(term)
        assert len(set(rows.tolist())) == len(rows)
        return dict(zip(snapshot.table.message[rows].tolist(), counts.tolist(), strict=True))

    def texts(self, term):
        return [passage.text for passage in self.store.feed.messages(self.counts(term))]

    def files(self):
        return sorted(path for path in self.folder.rglob("*") if path.is_file())


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.store.close()
