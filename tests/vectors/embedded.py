"""A real store with its vectors, and the table of passages that an index would hold for it."""

import shutil
from types import SimpleNamespace

import numpy as np

from history_mcp.app import Application
from history_mcp.core.index import ROLE_CODES, MessageTable
from history_mcp.core.model import Entry, Role
from history_mcp.core.settings import load_settings
from history_mcp.store import Store
from history_mcp.vectors import Vectors
from tests import needs
from tests.support import put

RETRY = "The retry loop never sleeps when the payment gateway is down."
GARDEN = "How often should I water tomato seedlings on a balcony?"
LOGIN = "People are thrown out of their accounts every few minutes."


def install_model(box):
    """As `setup` leaves it."""
    shutil.copytree(needs.model(), folder := box.home / "models" / needs.MODEL.replace("/", "--"))
    return folder


class Embedded:
    def __init__(self, box, store="history.sqlite3", **flags):
        self.settings = load_settings(**{"semantic": "auto"} | flags)
        self.service = Application(self.settings).embedding_service()
        self.store = Store(box.home / store)
        self.vectors = Vectors(self.settings, self.store, self.service)
        box.opened += [self.vectors, self.store]

    def put(self, name, *texts, role=Role.USER, day=0):
        start = 1_700_000_000_000 + day * 86_400_000
        entries = [Entry(role, text, start + 1000 * n, f"{name}-{n}") for n, text in enumerate(texts)]
        put(self.store, name, entries)
        return self

    def messages(self):
        return self.store.feed.messages(range(self.store.feed.head().message + 1))

    def snapshot(self):
        found = self.messages()
        table = MessageTable(
            message=np.array([each.message for each in found], np.int64),
            conversation=np.array([each.conversation for each in found], np.int32),
            time=np.array([each.time // 1000 for each in found], np.uint32),
            role=np.array([ROLE_CODES[each.role] for each in found], np.uint8),
            subagent=np.zeros(len(found), np.bool_),
            length=np.ones(len(found), np.uint32),
            text_hash=np.array([each.text_hash for each in found], np.int64),
            identity=np.array([each.identity for each in found], np.int64),
        )
        return SimpleNamespace(table=table)

    def fill(self):
        return list(self.vectors.fill(self.snapshot()))

    def similar(self, query, allow=lambda text: True):
        allowed = np.array([allow(each.text) for each in self.messages()], np.bool_)
        return self.vectors.similar(query, self.snapshot(), allowed)

    def ranked(self, query, **options):
        """Texts, the closest first."""
        found, messages = self.similar(query, **options), self.messages()
        return [messages[row].text for row in found.rows[np.argsort(-found.scores)]]

    def files(self):
        return sorted((self.settings.home / "vectors").rglob("*.sqlite3"))
