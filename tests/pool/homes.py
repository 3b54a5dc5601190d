"""Machines that share one real database."""

import json
import os
import subprocess

import psycopg

from history_mcp.app import Application
from history_mcp.core.settings import load_settings
from history_mcp.features.pool.access import open_pool
from history_mcp.features.pool.database import PoolDatabase
from history_mcp.features.pool.pusher import Pusher
from history_mcp.features.pool.settings import PoolSettings, StoreKind
from tests.support import Box

TENANT_TABLES = [
    "tenants",
    "stores",
    "usage",
    "conversations",
    "messages",
    "claims",
    "forgettings",
    "file_uses",
    "file_contents",
    "file_evidence",
    "terms",
    "vectors",
]


def edit(talk, path, before):
    """Add an edit whose record holds the file as it was before."""
    arguments = {"file_path": path, "old_string": "RETRIES = 50", "new_string": "RETRIES = 5"}
    details = {"filePath": path, "oldString": "RETRIES = 50", "newString": "RETRIES = 5", "originalFile": before}
    return talk.tool("Edit", arguments, "Updated.", toolUseResult=details)


class Site:
    """An empty database, and the homes that use it."""

    name = "history"

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.opened = []
        self.sql("DROP SCHEMA IF EXISTS history_mcp CASCADE")

    def url(self, user="postgres"):
        return self.cluster.url(self.name, user)

    def connect(self, user="postgres"):
        return psycopg.connect(self.url(user), autocommit=True, options="-c search_path=history_mcp,public")

    def sql(self, query, *values):
        """As the superuser, who sees every row."""
        with self.connect() as sql:
            result = sql.execute(query, values or None)
            return result.fetchall() if result.description else None

    def bodies(self):
        return sorted(body for (body,) in self.sql("SELECT body FROM messages"))

    def dump(self):
        return "\n".join(row for table in TENANT_TABLES for (row,) in self.sql(f"SELECT t::text FROM {table} t"))

    def home(self, machine, **pool):
        return Home(self, machine, **pool)

    def close(self):
        for each in reversed(self.opened):
            each.close()


class Home(Box):
    def __init__(self, site, machine, folder=None, **pool):
        (root := site.folder / (folder or machine)).mkdir()
        super().__init__(root)
        self.site, self.pool, self.semantic = site, {"url": site.url(), "machine": machine}, "off"
        self.set(**pool)

    def set(self, top="", **pool):
        self.pool |= pool

        def written(value):
            if isinstance(value, dict):
                return "{" + ", ".join(f"{name} = {written(each)}" for name, each in value.items()) + "}"
            return json.dumps(value)

        self.configure(f"{top}\n[pool]\n" + "".join(f"{key} = {written(value)}\n" for key, value in self.pool.items()))

    def settings(self):
        return load_settings(home=self.home, index=self.index, roots=[self.projects], semantic=self.semantic)

    def open(self):
        self.site.opened.append(app := Application(self.settings()))
        return app.history

    def database(self):
        self.site.opened.append(database := PoolDatabase(PoolSettings.load(self.settings())))
        return database

    def pusher(self, history):
        history.refresh()
        pipeline = history._pipeline
        options = PoolSettings.load(pipeline.settings)
        return Pusher(self.database(), options, pipeline.store, StoreKind.HISTORY, pipeline.vectors)

    def push(self):
        """How many messages were new to the pool."""
        with Application(self.settings()).history as history:
            pusher = self.pusher(history)
            list(pusher.push()), list(pusher.push_vectors())
        return pusher.added_messages

    def reader(self, *tenants):
        pool = open_pool(app := Application(self.settings()))
        self.site.opened += [app, pool]
        (reader := pool.reader(tenants or ["default"])).refresh()
        return reader

    def run(self, *arguments, env=None, **options):
        return super().run(*arguments, env=self.env | (env or {}), **options)

    def start(self, *arguments):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*self.command, *arguments], env=os.environ | self.env, text=True, **pipes)

    def copy(self, talk):
        """The same transcript on this machine, to be carried on here."""
        twin = self.talk(talk.cwd, session=talk.id).append(talk.path.read_bytes())
        twin.now, twin.last_uuid = talk.now, talk.last_uuid
        return twin
